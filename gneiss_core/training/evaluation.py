"""How well scores separate two classes."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from gneiss_core.signals.scale import probability_scale

SCALE = probability_scale("Confidence in hq")


def roc_auc(is_positive: NDArray[np.bool_], scores: NDArray[np.float64]) -> float:
    """The chance that a positive outscores a negative, with ties as half."""
    positives, negatives = is_positive.sum(), (~is_positive).sum()
    ranks = pd.Series(scores).rank().to_numpy()
    return float((ranks[is_positive].sum() - positives * (positives + 1) / 2) / (positives * negatives))


class Point(BaseModel):
    threshold: float
    precision: float
    recall: float


class Evaluation(BaseModel):
    roc_auc: float
    curve: list[Point]  # at each slider stop that keeps anything
    positive_counts: list[int]  # in the bins of the probability scale
    negative_counts: list[int]

    @classmethod
    def of(cls, is_positive: NDArray[np.bool_], scores: NDArray[np.float64]) -> Self:
        curve = [
            Point(threshold=stop, precision=is_positive[above].mean(), recall=above[is_positive].mean())
            for stop in SCALE.stops
            if (above := scores > stop).any()
        ]
        positive, negative = (
            np.bincount(np.searchsorted(SCALE.edges, scores[side]), minlength=len(SCALE.edges) + 1).tolist()
            for side in (is_positive, ~is_positive)
        )
        return cls(
            roc_auc=roc_auc(is_positive, scores), curve=curve, positive_counts=positive, negative_counts=negative
        )
