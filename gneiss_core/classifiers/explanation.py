"""Each word's exact share of a classifier's logit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gneiss_core.classifiers.folded_tables import Terms
from gneiss_core.classifiers.kernel import run_identity
from gneiss_core.classifiers.usage import Usage

END_OF_TEXT = "(end of text)"


@dataclass(frozen=True)
class Explanation:
    """Word i is data[starts[i]:ends[i]]. The last is the end of the text, which fastText scores like a word."""

    data: bytes
    starts: np.ndarray
    ends: np.ndarray
    found: Terms

    @property
    def terms(self) -> np.ndarray:
        """terms[i, n] is what the run of n + 1 words that starts with word i adds to the logit."""
        return self.found.values

    @property
    def logit(self) -> float:
        return float(self.terms.sum())

    @property
    def contributions(self) -> np.ndarray:
        """For each word: its own term, and an equal part of each pair or longer run that it is in."""
        runs = (np.convolve(self.terms[:, n], np.full(n + 1, 1 / (n + 1))) for n in range(self.terms.shape[1]))
        return np.asarray(sum(shares[: len(self.terms)] for shares in runs))

    @property
    def unread(self) -> str:
        """What follows a literal </s>, where fastText stops."""
        return self.data[self.ends[-1] :].decode()

    def word(self, index: int) -> str:
        return self.data[self.starts[index] : self.ends[index]].decode() or END_OF_TEXT

    def strongest(self, count: int) -> pd.DataFrame:
        return strongest_terms(self.found, count)[["term", "times", "contribution"]]


def strongest_terms(terms: Terms, count: int) -> pd.DataFrame:
    """The words and runs that add most and those that take most away, each with all its occurrences."""
    return pd.concat(strongest_by_length(terms, count)).pipe(extremes, count)


def strongest_by_length(terms: Terms, count: int) -> Iterator[pd.DataFrame]:
    identities = terms.keys
    for n in range(min(terms.values.shape[1], len(terms.keys))):
        if n:
            identities = run_identity(identities[:-1], terms.keys[n:])
        group, distinct = pd.factorize(identities)
        first = np.empty(len(distinct), np.int64)
        first[group[::-1]] = np.arange(len(group))[::-1]
        sums, times = np.bincount(group, terms.values[: len(group), n]), np.bincount(group)
        best = extremes(
            pd.DataFrame({"identity": distinct, "first": first, "times": times, "contribution": sums}), count
        )
        spans = (terms.spans[word : word + n + 1] for word in best["first"])
        words = [" ".join(terms.data[a:b].tobytes().decode() or END_OF_TEXT for a, b in run) for run in spans]
        yield best.assign(term=words, words=n + 1)


def extremes(terms: pd.DataFrame, count: int) -> pd.DataFrame:
    raising, lowering = terms[terms["contribution"] > 0], terms[terms["contribution"] < 0]
    ends = raising.nlargest(count, "contribution"), lowering.nsmallest(count, "contribution")
    return pd.concat(ends, ignore_index=True)


def explanation_of(text: str, terms: Terms, usage: Usage) -> Explanation:
    """`terms` are of the prepared text. Each word is traced back to the characters that it came from."""
    starts, ends = terms.spans.T
    if usage.prepare:
        distinct, which = np.unique(np.frombuffer(text.encode("utf-32-le"), np.uint32), return_inverse=True)
        lengths = [(len(c.encode()), len(usage.prepared(c).encode())) for c in map(chr, distinct)]
        before, after = np.vstack([(0, 0), np.reshape(lengths, (-1, 2))[which]]).astype(int).cumsum(axis=0).T
        starts, ends = before[np.searchsorted(after, starts, "right") - 1], before[np.searchsorted(after, ends)]
    return Explanation(text.encode(), starts, ends, terms)
