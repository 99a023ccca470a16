"""What the whole ensemble keeps as one or two thresholds move, from one grouped query.

A threshold is in just one comparison. So each document has only two possible verdicts: the one it gets
while its signal is above the threshold, and the one it gets otherwise. The query counts documents by
those two verdicts and by how many of the candidate thresholds they are above. That holds for any rule,
monotonic or not. It does not mention the threshold's own value, so moving its slider asks nothing new.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gneiss_core.analysis.counting import grouped, totals, with_shares
from gneiss_core.analysis.scales import scale_of
from gneiss_core.ensemble.recipe_gates import Threshold
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import kept_sql, number_sql
from gneiss_core.samples.sample import Sample, per_sample
from gneiss_core.signals.scale import Scale

HEAT_MAP_SIDE = 25


@dataclass(frozen=True)
class Sweep:
    threshold: str
    value: float
    scale: Scale
    curve: pd.DataFrame  # threshold, the measures and their shares; the current value is among the rows
    groups: pd.DataFrame  # by their rank in the grid and their two verdicts
    grid: NDArray[np.float64]

    @property
    def current(self) -> pd.Series[float]:
        return self.curve.iloc[int(np.searchsorted(self.curve["threshold"].to_numpy(), self.value))]

    @cached_property
    def histogram(self) -> pd.DataFrame:
        """With the columns bin, low, high, kept, documents and tokens."""
        rank = self.groups["rank"].to_numpy()
        is_kept = kept_at(self.groups, np.searchsorted(self.grid, [self.value]))[0]
        has_signal = rank >= 0
        bins = np.searchsorted(np.searchsorted(self.grid, self.scale.edges), rank[has_signal])
        bounds = np.array([-math.inf, *self.scale.edges, math.inf])
        sums = np.zeros((len(bounds) - 1, 2, 2), np.int64)
        counts = np.column_stack([self.groups["documents"], self.groups["tokens"]])
        np.add.at(sums, (bins, is_kept[has_signal].astype(int)), counts[has_signal])
        index, kept = np.nonzero(sums[:, :, 0])
        documents, tokens = sums[index, kept].T
        edges = {"bin": index, "low": bounds[index], "high": bounds[index + 1]}
        return pd.DataFrame({**edges, "kept": kept == 1, "documents": documents, "tokens": tokens})


def slider_stops(sample: Sample, setting: Setting, threshold: str) -> list[float]:
    return sorted({*scale_of(sample, setting, threshold).stops, setting.thresholds[threshold]})


def possible_verdicts(setting: Setting, thresholds: Sequence[str]) -> dict[str, str]:
    """SQL for a document's verdict on each side of these thresholds: `v01` is below the first and above the second."""
    return {
        "v" + "".join(sides): kept_sql(
            setting,
            {name: -math.inf if side == "1" else math.inf for name, side in zip(thresholds, sides, strict=True)},
        )
        for sides in product("01", repeat=len(thresholds))
    }


def sweep_keys(setting: Setting, threshold: str, grid: Sequence[float]) -> dict[str, str]:
    return {"rank": rank_sql(setting.definitions[threshold], tuple(grid)), **possible_verdicts(setting, [threshold])}


def kept_at(groups: pd.DataFrame, positions: NDArray[np.intp]) -> NDArray[np.bool_]:
    """For each of these positions in the grid, which groups are kept."""
    return np.where(groups["rank"].to_numpy() > positions[:, None], groups["v1"], groups["v0"])


def sweep(sample: Sample, setting: Setting, threshold: str) -> Sweep:
    sample.prepare(setting)
    value, scale = setting.thresholds[threshold], scale_of(sample, setting, threshold)
    definition, verdicts = setting.definitions[threshold], tuple(possible_verdicts(setting, [threshold]).items())
    stops = tuple(slider_stops(sample, setting, threshold))
    return Sweep(threshold, value, scale, *_curve_and_groups(sample, definition, scale, stops, verdicts))


@per_sample(16)
def _curve_and_groups(
    sample: Sample, threshold: Threshold, scale: Scale, stops: tuple[float, ...], verdicts: tuple[tuple[str, str], ...]
) -> tuple[pd.DataFrame, pd.DataFrame, NDArray[np.float64]]:
    fixed = sorted({*scale.stops, *scale.edges})
    ranks = sample.remembered(rank_sql(threshold, tuple(fixed)))
    if typed := tuple(set(stops) - set(fixed)):
        ranks = f"{ranks} + greatest({rank_sql(threshold, typed)}, 0)"
    grid, groups = np.union1d(fixed, stops), grouped(sample, rank=ranks, **dict(verdicts))
    curve = totals(groups, kept_at(groups, np.searchsorted(grid, stops)))
    curve.insert(0, "threshold", stops)
    return with_shares(curve, sample), groups, grid


def heat_map(sample: Sample, setting: Setting, across: str, down: str) -> pd.DataFrame:
    """A row for each pair of values, in the columns `across` and `down`. The current pair is among them."""
    sample.prepare(setting)
    grids = {}
    for name in (across, down):
        stops = scale_of(sample, setting, name).stops
        grids[name] = sorted({*stops[:: math.ceil(len(stops) / HEAT_MAP_SIDE)], setting.thresholds[name]})
    ranks = {key: rank_sql(setting.definitions[name], tuple(grids[name])) for key, name in (("x", across), ("y", down))}
    groups = grouped(sample, **ranks, **possible_verdicts(setting, [across, down]))
    x_above, y_above = (
        groups[key].to_numpy() > np.arange(len(grids[name]))[:, None] for key, name in (("x", across), ("y", down))
    )
    cells = pd.MultiIndex.from_product([grids[across], grids[down]], names=["across", "down"]).to_frame(index=False)
    if_above, if_below = (np.where(y_above, groups[f"v{side}1"], groups[f"v{side}0"]) for side in (1, 0))
    return with_shares(cells.join(totals(groups, np.where(x_above[:, None], if_above, if_below))), sample)


@lru_cache(maxsize=64)
def rank_sql(threshold: Threshold, grid: tuple[float, ...]) -> str:
    """How many values of a sorted grid a document is above, by binary search; -1 without the signal."""
    signal = threshold.signal.column

    def search(values: Sequence[float], passed: int) -> str:
        if not values:
            return str(passed)
        middle = len(values) // 2
        higher, lower = search(values[middle + 1 :], passed + middle + 1), search(values[:middle], passed)
        return f"CASE WHEN {signal} {threshold.above} {number_sql(values[middle])} THEN {higher} ELSE {lower} END"

    return f"CASE WHEN {signal} IS NULL THEN -1 ELSE {search(grid, 0)} END"
