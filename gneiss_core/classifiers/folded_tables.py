"""The tables that the kernel reads: several folded models merged side by side, and their form on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import Bytes, Offsets, map_texts, read_only, text_buffers
from gneiss_core.classifiers.folding import FoldedModel
from gneiss_core.classifiers.kernel import (
    LANES,
    SLOT_FLOATS,
    Keys,
    Sums,
    Weights,
    insert_words,
    score_texts,
    text_terms,
)
from gneiss_core.classifiers.losses import sigmoid

# A full table is small but slow on unknown words, so only a large one is filled. The frequent words,
# which every model has, go in while it is still empty, and stay one probe away.
SPARE_SLOTS, MAX_LOAD = 1_000_000, 0.9


class Terms(NamedTuple):
    """What each word, and each run of words that starts with it, adds to its text's log-odds."""

    data: Bytes
    firsts: Offsets  # each text's first word; its last is the end of the text, which fastText scores like a word
    spans: Offsets
    keys: Keys
    values: Sums


@dataclass(frozen=True)
class FoldedTables:
    vocabulary: Weights
    reach: Bytes
    ngram_weights: Weights
    ngram_plan: Offsets

    @classmethod
    def merge(cls, models: Sequence[FoldedModel]) -> Self:
        """Model i gets lane i."""
        assert 0 < len(models) <= LANES
        tables: list[np.ndarray] = [*_merge_words(models), *_merge_ngrams(models)]
        return cls(*map(read_only, tables))

    @property
    def arrays(self) -> tuple[Weights, Bytes, Weights, Offsets]:
        return self.vocabulary, self.reach, self.ngram_weights, self.ngram_plan

    def probabilities(self, texts: pa.Array, workers: int | None = None) -> Sums:
        """P(hq) for each text and lane."""
        return sigmoid(
            finite(map_texts(lambda data, offsets: score_texts(data, offsets, *self.arrays), texts, workers))
        )

    def terms(self, texts: pa.Array, lane: int) -> Terms:
        steps = read_only(self.ngram_plan[self.ngram_plan[:, 3] >> lane & 1 == 1])
        nothing = read_only(np.zeros(0, np.int32)), read_only(np.zeros(3, np.int64))
        data, offsets = text_buffers(texts)
        return Terms(
            data, *text_terms(data, offsets, *self.arrays[:3], steps, *nothing, lane, np.ones((len(texts), 1)))
        )

    def unmerge(self, lane: int) -> FoldedModel:
        """The model in one lane, so that a set can gain or lose a model without the original files."""
        weights = self.vocabulary[:, 2 + lane]
        known = ~np.isnan(weights)
        steps = [step for step in self.ngram_plan.tolist() if step[3] >> lane & 1]
        length, buckets, first_row, _ = steps[-1] if steps else (1, 0, 0, 0)
        keys = self.vocabulary.view(np.uint64)[:, 0][known]
        ngram_weights = self.ngram_weights[first_row : first_row + buckets, lane].copy()
        return FoldedModel(keys, read_only(weights[known]), ngram_weights, length)

    def save(self, folder: Path) -> None:
        for table in fields(self):
            np.save(folder / f"{table.name}.npy", getattr(self, table.name))

    @classmethod
    def open(cls, folder: Path) -> Self:
        tables = cls(*(mapped(folder / f"{table.name}.npy") for table in fields(cls)))
        if not tables._stay_in_bounds():
            raise GneissError(f"The folded tables in {folder} are damaged: their shapes do not agree.")
        return tables

    def _stay_in_bounds(self) -> bool:
        """The kernel checks no index, and relies on this."""
        expected: list[tuple[np.ndarray, type, int]] = [
            (self.vocabulary, np.float32, SLOT_FLOATS),
            (self.ngram_weights, np.float32, LANES),
            (self.ngram_plan, np.int64, 4),
        ]
        return (
            all(t.dtype == kind and t.shape[1:] == (n,) and t.flags.c_contiguous for t, kind, n in expected)
            and self.reach.dtype == np.uint8
            and self.reach.shape == (len(self.vocabulary),)
            and len(self.vocabulary) > 0
            and all(  # each lane's n-grams are of every length up to its longest
                (lengths := self.ngram_plan[self.ngram_plan[:, 3] >> lane & 1 == 1, 0].tolist())
                == list(range(2, len(lengths) + 2))
                for lane in range(LANES)
            )
            and all(
                2 <= length <= len(self.ngram_plan) + 1 and 0 <= first < first + size <= len(self.ngram_weights)
                for length, size, first, _ in self.ngram_plan.tolist()
            )
        )


def mapped(path: Path) -> NDArray[Any]:
    """Ready at once, and every process shares one copy."""
    try:
        return read_only(np.load(path, mmap_mode="r"))
    except Exception as error:  # NumPy parses the header as Python, and passes on whatever that raises
        raise GneissError(f"The folded tables in {path.parent} are damaged: {error}") from error


def finite(sums: Sums) -> Sums:
    if not np.isfinite(sums).all():
        raise GneissError("The folded tables are damaged: they give scores that are not numbers.")
    return sums


def empty_vocabulary(slots: int, floats: int) -> tuple[Weights, Bytes]:
    vocabulary = np.full((slots, floats), np.nan, np.float32)
    vocabulary[:, :2] = 0
    return vocabulary, np.zeros(slots, np.uint8)


def _merge_words(models: Sequence[FoldedModel]) -> tuple[Weights, Bytes]:
    keys = np.concatenate([model.word_keys for model in models])
    keys.sort()
    distinct = 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))
    del keys
    slots = 1 + int(max(distinct / MAX_LOAD, distinct + min(2 * distinct, SPARE_SLOTS)))
    vocabulary, reach = empty_vocabulary(slots, SLOT_FLOATS)
    for lane, model in enumerate(models):
        insert_words(vocabulary, reach, model.word_keys, model.word_weights[:, None], lane)
    return vocabulary, reach


def _merge_ngrams(models: Sequence[FoldedModel]) -> tuple[Weights, Offsets]:
    """Models with equally many buckets send an n-gram to the same bucket, so they share its row."""
    bucket_counts = sorted({len(model.ngram_weights) for model in models})
    weights = np.zeros((sum(bucket_counts), LANES), np.float32)
    plan, first_row = [], 0
    for buckets in bucket_counts:
        sharing = {lane: model for lane, model in enumerate(models) if len(model.ngram_weights) == buckets}
        for lane, model in sharing.items():
            weights[first_row : first_row + buckets, lane] = model.ngram_weights
        for length in range(2, max(model.word_ngrams for model in sharing.values()) + 1):
            lanes = sum(1 << lane for lane, model in sharing.items() if model.word_ngrams >= length)
            plan.append((length, buckets, first_row, lanes))
        first_row += buckets
    return weights, np.array(plan, np.int64).reshape(-1, 4)
