"""Every total that some thresholds can reach when they move together.

At level k, each threshold fails the k documents that do worst on its signal, so all move at equal quantiles.
A document's verdict can change only at the levels where a threshold passes it. Adding up those changes gives the
exact total at every level.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gneiss_core.analysis.counting import TOKEN_COUNT, Unit
from gneiss_core.analysis.intervals import Floats
from gneiss_core.analysis.sweep import possible_verdicts
from gneiss_core.base.kernels import all_cores
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import kept_sql, number_sql
from gneiss_core.samples.sample import Sample

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Ladder:
    """For one group of documents. Signals with an upper limit are negated, so that higher always passes."""

    setting: Setting
    moved: tuple[str, ...]
    values: Floats  # a row a threshold
    rungs: Floats  # the same, sorted, of the documents that have them all
    changes_at: Indices  # for each document, the levels at which its verdict can change, in order
    kept: Floats  # its kept weight before the first of those, and after each
    size: float

    @property
    def totals(self) -> Floats:
        """By level; NaN for one that no thresholds give."""
        levels = self.rungs.shape[1] + 1
        changes = np.bincount(self.changes_at.ravel(), np.diff(self.kept, axis=0).ravel(), levels + 1)
        totals = self.kept[0].sum() + changes[:levels].cumsum()
        for name, rungs in zip(self.moved, self.rungs, strict=True):
            lowest, highest, is_strict = self._limits(name)
            if is_strict and len(rungs) and rungs[0] == lowest:  # such as a probability of exactly 0
                totals[0] = np.nan
            if not is_strict:
                totals[1:][rungs == highest] = np.nan
        return np.asarray(totals)

    def kept_at(self, level: int) -> Floats:
        return np.asarray(np.take_along_axis(self.kept, (self.changes_at <= level).sum(axis=0)[None], 0)[0])

    def nearest_to_now(self, levels: Indices) -> int:
        name = self.moved[0]
        now = _sign(self.setting, name) * self.setting.thresholds[name]
        return int(
            levels[
                np.abs(
                    levels - np.searchsorted(self.rungs[0], now, "right" if self._limits(name)[2] else "left")
                ).argmin()
            ]
        )

    def thresholds_at(self, level: int) -> dict[str, float]:
        return {name: self._value_at(level, index, name) for index, name in enumerate(self.moved)}

    def _limits(self, name: str) -> tuple[float, float, bool]:
        definition, sign = self.setting.definitions[name], _sign(self.setting, name)
        lowest, highest = sorted((0, sign)) if definition.signal.is_probability else (-math.inf, math.inf)
        return lowest, highest, "=" not in definition.operator

    def _value_at(self, level: int, index: int, name: str) -> float:
        """The current value if it lies in this level's gap between documents, or else the roundest number that does."""
        (lowest, highest, is_strict), sign = self._limits(name), _sign(self.setting, name)
        current, values = sign * self.setting.thresholds[name], self.values[index]
        low = float(self.rungs[index, level - 1]) if level else -math.inf
        high = float(np.min(values, where=values > low, initial=math.inf))
        # Gaps are open at one end.
        low, high = (low, math.nextafter(high, -math.inf)) if is_strict else (math.nextafter(low, math.inf), high)
        low, high = max(low, lowest), min(high, highest)
        if low <= current <= high:
            return sign * current
        nearest = low if current < low else high
        for digits in range(-1, 330):
            for candidate in (round(nearest + nudge * 10.0**-digits, digits) for nudge in (0, 1, -1)):
                if low <= candidate <= high:
                    return sign * candidate + 0.0
        return sign * nearest


def _sign(setting: Setting, name: str) -> int:
    return 1 if setting.definitions[name].operator.startswith(">") else -1


def ladders(
    sample: Sample,
    setting: Setting,
    moved: tuple[str, ...],
    unit: Unit,
    groups: Sequence[Indices | slice] = (slice(None),),
) -> list[Ladder]:
    """One for each group of rows. The groups must not overlap."""
    signals = [f"{_sign(setting, name)} * {setting.definitions[name].signal.column}::DOUBLE" for name in moved]
    if (
        len(moved) == 1
    ):  # it need only stop at documents whose verdict it decides, which leaves room for rounder numbers
        signals = [f"CASE WHEN {' != '.join(possible_verdicts(setting, moved).values())} THEN {signals[0]} END"]
    rows = sample.query(f"SELECT {', '.join(signals)}, {TOKEN_COUNT if unit == 'tokens' else 1}::DOUBLE FROM signals")
    *columns, weights = (rows.iloc[:, index].to_numpy(float) for index in range(rows.shape[1]))
    values, passed_at, rungs = np.array(columns), np.zeros((len(moved), len(rows)), np.int32), []
    with ThreadPoolExecutor(all_cores()) as pool:
        for group in groups:
            is_on = ~np.isnan(values[:, group]).any(axis=0)
            climb = partial(_climb, is_on=is_on)
            theirs, levels = zip(*(pool.map if len(is_on) > 50_000 else map)(climb, values[:, group]), strict=True)
            rungs.append(np.array(theirs))
            passed_at[:, group] = levels
    changes_at = passed_at.copy()
    for last in reversed(range(len(moved))):  # few rows of many columns, which np.sort is slow at
        for row in range(last):
            pair = changes_at[row : row + 2]
            pair[:] = pair.min(axis=0), pair.max(axis=0)
    kept = _verdicts(sample, setting, moved, passed_at, changes_at) * weights
    return [
        Ladder(setting, moved, values[:, group], theirs, changes_at[:, group], kept[:, group], weights[group].sum())  # type: ignore[arg-type]
        for group, theirs in zip(groups, rungs, strict=True)
    ]


def _climb(signal: Floats, is_on: NDArray[np.bool_]) -> tuple[Floats, Indices]:
    """The rungs, and the first level at which each document fails."""
    order = np.argsort(signal)  # searching in order is several times faster
    in_order, levels = signal[order], np.empty(len(signal), np.intp)
    rungs = in_order[is_on[order]]
    levels[order] = np.searchsorted(rungs, in_order) + 1
    return rungs, levels


def _verdicts(
    sample: Sample, setting: Setting, moved: Sequence[str], passed_at: NDArray[np.int32], changes_at: NDArray[np.int32]
) -> NDArray[np.bool_]:
    """Each document's verdict at level 0, and at each level where it can change."""
    sides, verdicts = {}, []
    for stage, level in enumerate([0, *changes_at]):
        overrides = {}
        for index, name in enumerate(moved):
            sides[f"passes_{stage}_{index}"] = passed_at[index] > level
            opened, closed = (number_sql(end * _sign(setting, name) * math.inf) for end in (-1, 1))
            overrides[name] = f"(CASE WHEN passes_{stage}_{index} THEN {opened} ELSE {closed} END)"
        verdicts.append(f"{kept_sql(setting, overrides)} AS kept_{stage}")
    found = sample.query(f"SELECT {', '.join(verdicts)} FROM signals POSITIONAL JOIN sides", sides=pa.table(sides))
    return found.to_numpy(bool).T
