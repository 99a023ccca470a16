"""Amounts as people type them, and a sample's result projected to a corpus."""

import re
from typing import NamedTuple

import pandas as pd

from gneiss_core.analysis.counting import Unit, by_cluster, grouped
from gneiss_core.analysis.intervals import mean_allowing_for_clusters, mean_interval
from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import compact, with_margin
from gneiss_core.samples.sample import Sample

MULTIPLES = {
    "": 1,
    "k": 1e3,
    "thousand": 1e3,
    "m": 1e6,
    "million": 1e6,
    "b": 1e9,
    "billion": 1e9,
    "t": 1e12,
    "trillion": 1e12,
}
AMOUNT = re.compile(
    r"(?:keep )?(\d{1,3}(?:,\d{3})+|\d*\.?\d+(?:e\d{1,2})?) ?"
    rf"(%|{'|'.join(MULTIPLES)}) ?(?:of )?(?:the )?(tokens?|documents?|docs?)?"
)


class Amount(NamedTuple):
    number: float
    unit: Unit
    is_share: bool = False

    def __str__(self) -> str:
        return f"{self.number * 100:g}% of {self.unit}" if self.is_share else f"{compact(self.number)} {self.unit}"


def parse_amount(text: str, unit_of_shares: Unit = "tokens") -> Amount:
    """A count that names no unit, such as 15 T, is one of tokens wherever it is typed."""
    match = AMOUNT.fullmatch(" ".join(text.lower().split()))
    if not match:
        raise GneissError(
            f"Cannot read {text[:40]!r} as an amount. Write it like 40% of tokens, 2 T tokens or 5 M documents."
        )
    number, multiple, noun = float(match[1].replace(",", "")), match[2], match[3]
    noun_or_default = noun or (unit_of_shares if multiple == "%" else "tokens")
    unit: Unit = "tokens" if noun_or_default.startswith("t") else "documents"
    if not multiple and noun is None:
        raise GneissError(f"{match[1]} of what? Write {match[1]}% or {match[1]} {unit}.")
    if multiple == "%" and number > 100:
        raise GneissError(f"A share cannot be over 100%, and this is {number:g}%.")
    return Amount(number / 100, unit, True) if multiple == "%" else Amount(number * MULTIPLES[multiple], unit)


def parse_share(text: str) -> float:
    match = re.fullmatch(r"\s*(\d*\.?\d+(?:e-\d+)?) ?(%?)\s*", text)
    if not match or (share := float(match[1]) / (100 if match[2] else 1)) > 1 or (share == 1 and not match[2]):
        raise GneissError(f"Cannot read {text[:40]!r} as a share. Write it like 5% or 0.05.")
    return share


def parse_corpus_size(text: str) -> Amount:
    size = parse_amount(text)
    if size.is_share or not 1 <= size.number <= 1e18:
        raise GneissError("The size of a corpus is a count, such as 15 T tokens or 25 B documents.")
    return size


def corpus_size(sample: Sample, typed: Amount | None) -> Amount:
    return typed or Amount(sample.info.corpus_documents, "documents")


def share_of_corpus(budget: Amount, sample: Sample, typed: Amount | None) -> float:
    """A budget in documents or tokens is a share of the corpus, and so the same share of the sample."""
    if budget.is_share:
        return budget.number
    size, counts = corpus_size(sample, typed), {"documents": sample.info.documents, "tokens": sample.info.tokens}
    if not sample.info.tokens and "tokens" in (budget.unit, size.unit):
        raise GneissError("This sample has no token counts. Give the amounts in documents.")
    return budget.number / (size.number * counts[budget.unit] / counts[size.unit])


class Projection(NamedTuple):
    kept: float
    low: float
    high: float
    unit: Unit
    corpus: Amount

    def __str__(self) -> str:
        margin = max(self.kept - self.low, self.high - self.kept)
        amount = (
            with_margin(self.kept, margin, self.unit)
            if margin < 1e18
            else f"very roughly {compact(self.kept)} {self.unit}"
        )
        return f"{amount} from a corpus of {self.corpus}"


def project(sample: Sample, kept: pd.Series[float], unit: Unit, typed: Amount | None) -> Projection | None:
    """None if the sample is the whole corpus. A corpus measured in tokens is projected in tokens."""
    size = corpus_size(sample, typed)
    if (not typed and size.number == sample.info.documents) or (size.unit == "tokens" and not sample.info.tokens):
        return None
    if (size.unit, unit) == ("documents", "tokens") and sample.info.tokens:
        # The corpus's own number of tokens is an estimate too, so this is a mean and not a share.
        whole = grouped(sample)
        ends = mean_interval(
            kept["tokens"], kept["squares"], sample.info.documents, whole["squares"][0] / sample.info.tokens
        )
        clusters = by_cluster(kept.to_frame().T, "tokens")[0], by_cluster(whole, "documents")[0]
        low, high = mean_allowing_for_clusters(ends, *clusters)
        return Projection(
            size.number * kept["tokens"] / sample.info.documents, size.number * low, size.number * high, unit, size
        )
    share, low, high = (size.number * kept[f"{size.unit}_{end}"] for end in ("share", "low", "high"))
    return Projection(share, low, high, size.unit, size)
