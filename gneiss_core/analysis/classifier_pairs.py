"""One classifier against another."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gneiss_core.analysis.counting import Unit
from gneiss_core.analysis.retention import agreement
from gneiss_core.analysis.solver import solve
from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.ensemble.presets import PRESETS, classifier_alone
from gneiss_core.samples.sample import ROW, Sample, per_sample
from gneiss_core.signals.catalogue import Signal, score_of
from gneiss_core.signals.scale import probability_scale

DISAGREEMENTS = 30


@dataclass(frozen=True)
class Pair:
    correlation: float  # of ranks
    density: pd.DataFrame  # the bins `a` and `b`, and their `documents`
    far_apart: tuple[list[int], list[int]]  # the rows that A ranks furthest above B, and the reverse


@per_sample(8)
def classifier_pair(sample: Sample, a: Signal, b: Signal) -> Pair:
    scores = sample.query(f"SELECT {ROW}, {a.column} AS a, {b.column} AS b FROM signals WHERE a + b IS NOT NULL")
    ranks = scores.set_index(ROW).rank()
    lead, edges = ranks["a"] - ranks["b"], probability_scale("").edges
    bins = {name: np.searchsorted(edges, scores[name]) for name in "ab"}
    density = pd.DataFrame(bins).value_counts().rename("documents").reset_index()
    is_varied = len(ranks) > 1 and (ranks.nunique() > 1).all()
    above, below = (side[side > 0].nlargest(DISAGREEMENTS).index.tolist() for side in (lead, -lead))
    return Pair(float(ranks["a"].corr(ranks["b"])) if is_varied else math.nan, density, (above, below))


def list_rank_gaps(sample: Sample, first_name: str, second_name: str) -> pd.DataFrame:
    """Return a row for the documents that each of two classifiers ranks furthest above the other, if there are any."""
    first, second = pair = score_of(first_name), score_of(second_name)
    is_scored = all(signal in sample.info.signals for signal in pair)
    sides = zip(classifier_pair(sample, *pair).far_apart, (pair, (second, first)), strict=True) if is_scored else ()
    rows = [
        (high.name, f"Where {high.title} is furthest above {low.title}", f"{ROW} IN ({', '.join(map(str, rows))})")
        for rows, (high, low) in sides
        if rows
    ]
    return pd.DataFrame(rows, columns=["id", "title", "condition"])


class Overlap(NamedTuple):
    thresholds: tuple[float, float]
    shares: tuple[float, float]  # ties can keep them from being equal
    both: float


@per_sample(32)
def overlap(sample: Sample, a: Signal, b: Signal, share: float, unit: Unit) -> Overlap:
    """When each alone keeps this share."""
    solved = []
    for signal in (a, b):
        alone = classifier_alone(signal.name) if signal.name not in CLASSIFIERS else PRESETS[signal.name]
        solved.append(solve(sample, alone, share, unit))
    first, second = (solution.setting for solution in solved)
    both = agreement(sample, first, second)[f"{unit}_share"][0]
    return Overlap((first.thresholds[a.name], second.thresholds[b.name]), (solved[0].share, solved[1].share), both)
