"""The axis on which a signal is shown: its range, its histogram bins and the stops of its sliders."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Scale:
    title: str
    stops: tuple[float, ...]
    edges: tuple[float, ...]  # of the histogram; one more bin at each end takes whatever lies beyond
    ticks: tuple[float, ...]
    is_logit: bool = False

    def position(self, values: ArrayLike) -> NDArray[Any]:
        """Where values are drawn. One beyond the range is drawn in the middle of the end bin."""
        low, second, *_, high = self.stretch(self.edges)
        half_bin = (second - low) / 2
        return self.stretch(values).clip(low - half_bin, high + half_bin)

    @property
    def bin_bounds(self) -> NDArray[Any]:
        """The positions between which each bin is drawn, the two end bins included."""
        edges = self.stretch(self.edges)
        return np.concatenate([[2 * edges[0] - edges[1]], edges, [2 * edges[-1] - edges[-2]]])

    @property
    def domain(self) -> list[float]:
        return [float(bound) for bound in self.bin_bounds[[0, -1]]]

    def stretch(self, values: ArrayLike) -> NDArray[Any]:
        values = np.asarray(values, np.float64)
        with np.errstate(divide="ignore"):
            return np.log10(values) - np.log10(1 - values) if self.is_logit else values


def steps(first: int, last: int, step: int, per_unit: int = 1) -> tuple[float, ...]:
    return tuple(count / per_unit for count in range(first, last + 1, step))


@cache
def probability_scale(name: str) -> Scale:
    """GneissWeb's thresholds lie far below 0.5, and confident topics near 1, so both ends are stretched."""
    small = [
        float(f"{digits}e{power}") for power in range(-6, -2) for digits in (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)
    ]
    stops = (*small, 0.1, 0.125, *steps(15, 85, 5, 100), 0.875, 0.9, *(round(1 - p, 7) for p in reversed(small)))
    edges = tuple(1 / (1 + 10**-odds) for odds in steps(-25, 25, 1, 5))
    return Scale(name, stops, edges, (0.0001, 0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 0.9999), is_logit=True)
