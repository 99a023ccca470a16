"""95% intervals for shares and totals.

Token counts are heavy-tailed: a few long documents hold much of the mass, and a sample that happens to miss
them looks more certain than it is. So each end of a token interval is worked out as if one more long document
had been drawn and had fallen on that side. "Long" is the length of the document that the average token is in.

Documents that were drawn in clusters, such as row groups, can be alike. The spread between the clusters then gives a
second interval, by Korn and Graubard's effective sample size, and each end is the wider of the two.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Z = 1.959964
# Student's t in place of Z, by the number of clusters. One cluster says nothing of the others.
T = np.fromstring(
    "inf inf 12.706 4.303 3.182 2.776 2.571 2.447 2.365 2.306 2.262 2.228 2.201 2.179 2.160 2.145 2.131 "
    "2.120 2.110 2.101 2.093 2.086 2.080 2.074 2.069 2.064 2.060 2.056 2.052 2.048 2.045 2.042 2.040",
    sep=" ",
)


class Estimate(NamedTuple):
    share: Floats
    low: Floats
    high: Floats


def wilson_interval(part: Floats, whole: Floats) -> Estimate:
    with np.errstate(invalid="ignore", divide="ignore"):
        share = part / whole
        low, high = _wilson(share, whole)
    return Estimate(share, np.minimum(low, share), np.maximum(high, share))


def weighted_share_interval(part: Floats, part_squares: Floats, whole: Floats, whole_squares: Floats) -> Estimate:
    """For a share of tokens, from the sums of the token counts and of their squares."""
    rest, rest_squares = whole - part, np.maximum(whole_squares - part_squares, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        long = whole_squares / whole
        low = 1 - _upper_end(rest + long, rest_squares + long**2, part, part_squares)
        high = _upper_end(part + long, part_squares + long**2, rest, rest_squares)
        return Estimate(part / whole, low, high)


def mean_interval(part: float, part_squares: float, documents: float, long: float) -> tuple[float, float]:
    """For the kept tokens per document drawn. It is worked out on a log scale, since such a mean is skewed."""

    def end(tokens: float, squares: float, sign: int) -> float:
        relative_variance = max(squares / tokens**2 - 1 / documents, 0) if tokens else 0
        return float(tokens / documents * np.exp(sign * Z * np.sqrt(relative_variance)))

    return end(part, part_squares, -1), end(part + long, part_squares + long**2, +1)


def allowing_for_clusters(estimate: Estimate, parts: Floats, wholes: Floats) -> Estimate:
    """`parts` and `wholes` have a column for each cluster, and none if there are no clusters."""
    if not parts.shape[-1]:
        return estimate
    share, margin = estimate.share, _margin(parts, wholes)
    with np.errstate(invalid="ignore", divide="ignore"):
        size = np.where(np.isinf(margin), 1e-12, share * (1 - share) * (Z / margin) ** 2)
        low, high = _wilson(share, size)
    return Estimate(share, np.fmin(estimate.low, low), np.fmax(estimate.high, high))


def mean_allowing_for_clusters(ends: tuple[float, float], parts: Floats, wholes: Floats) -> tuple[float, float]:
    if not parts.any():
        return ends
    mean = parts.sum() / wholes.sum()
    factor = np.exp(_margin(parts, wholes) / mean)
    return min(ends[0], float(mean / factor)), max(ends[1], float(mean * factor))


def _margin(parts: Floats, wholes: Floats) -> Floats:
    """Of the ratio of two sums, from how it moves as each cluster is left out in turn."""
    wholes = np.broadcast_to(wholes, parts.shape)
    part, whole = parts.sum(axis=-1, keepdims=True), wholes.sum(axis=-1, keepdims=True)
    count = np.count_nonzero(wholes, axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        moves = (part - parts) / (whole - wholes) - part / whole
        return np.where(count > 1, T[count] * np.sqrt((moves**2).sum(axis=-1) * (count - 1) / count), np.inf)


def _upper_end(part: Floats, part_squares: Floats, rest: Floats, rest_squares: Floats) -> Floats:
    """Wilson's, for the number of equal documents that would give the same variance as these unequal ones."""
    share = part / (part + rest)
    variance = (part_squares * (1 - share) ** 2 + rest_squares * share**2) / (part + rest) ** 2
    return np.where(rest > 0, _wilson(share, share * (1 - share) / variance)[1], share)


def _wilson(share: Floats, size: Floats) -> tuple[Floats, Floats]:
    centre, spread = share + Z**2 / (2 * size), Z * np.sqrt(share * (1 - share) / size + Z**2 / (4 * size**2))
    return ((centre - spread) / (1 + Z**2 / size)).clip(0, 1), ((centre + spread) / (1 + Z**2 / size)).clip(0, 1)
