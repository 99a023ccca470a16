"""Finds the thresholds that keep a given share of a sample, as a whole or slice by slice."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress, islice

import numpy as np

from gneiss_core.analysis.counting import Unit, count_where, grouped
from gneiss_core.analysis.gate_effects import gate_effects
from gneiss_core.analysis.intervals import Floats
from gneiss_core.analysis.ladders import Indices, Ladder, ladders
from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.slices import FEWEST_DOCUMENTS, slice_numbers, slice_sizes
from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import QUALITY_CLASSIFIERS
from gneiss_core.base.wording import counted, listed, percent
from gneiss_core.ensemble.setting import MOST_SLICES, Setting
from gneiss_core.ensemble.sql import IS_EMPTY, kept_sql
from gneiss_core.samples.sample import Sample, per_sample
from gneiss_core.samples.sample_slice import slice_of
from gneiss_core.signals.catalogue import Signal

MOST = 0.9  # of what is dropped, for one cause to be named alone
SLICES_NAMED, SLICES_EXPLAINED = 12, 2


@dataclass(frozen=True)
class Solution:
    setting: Setting
    moved: tuple[str, ...]
    share: float
    shortfall: str | None  # why the target is out of reach, if it is
    notes: tuple[str, ...] = ()


def usual_levers(setting: Setting) -> tuple[str, ...]:
    """The quality thresholds that the rule uses, or else its first threshold."""
    used = setting.used_thresholds
    return tuple(name for name in QUALITY_CLASSIFIERS if name in used) or tuple(used)[:1]


@per_sample(4096)
def solve(
    sample: Sample,
    setting: Setting,
    target: float,
    unit: Unit,
    moved: tuple[str, ...] = (),
    within: Signal | None = None,
    at_least: float | None = None,
) -> Solution:
    """Moves thresholds at equal quantiles, to keep as nearly as possible this share.

    `within` a category, every slice keeps it; or else the whole does, and every slice `at_least` another share.
    """
    moved = tuple(dict.fromkeys(moved)) or usual_levers(setting)
    for name in moved:
        setting.require_threshold(name)
    start = setting.without_slices_of(moved)
    if within and not start.by_slice(within):
        start = start.changed(slices=None)
    sample.prepare(start)
    if not grouped(sample)[unit][0]:
        raise GneissError("This sample has no token counts. Give the budget in documents.")
    if within:
        solution = _solve_slices(sample, start, target, unit, moved, within, at_least)
    else:
        (ladder,) = ladders(sample, start, moved, unit)
        level, share, in_reach = _closest(ladder, target)
        solved = start.changed(thresholds=start.thresholds | ladder.thresholds_at(level))
        solution = Solution(
            solved, moved, share, None if in_reach else _shortfall(sample, solved, moved, unit, share, target)
        )
    if solution.setting == setting:
        return solution
    return replace(solution, setting=solution.setting.marked_as_changed().changed(tuned_on=sample.info.models))


def solve_alike(sample: Sample, setting: Setting, target: float, unit: Unit) -> Solution:
    """Slice by slice, if that is how its usual thresholds are set."""
    is_sliced = setting.slices and any(map(setting.slices_with_own, usual_levers(setting)))
    return solve(sample, setting, target, unit, (), setting.slices.category if setting.slices and is_sliced else None)


def _closest(ladder: Ladder, target: float, is_a_floor: bool = False) -> tuple[int, float, bool]:
    """The level, the share that it keeps, and whether the target is in reach."""
    totals, wanted = ladder.totals, target * ladder.size
    lowest, highest = np.nanmin(totals), np.nanmax(totals)
    misses = np.abs(totals - wanted)
    if is_a_floor and highest >= wanted:
        misses[totals < wanted] = np.nan
    level = ladder.nearest_to_now(np.flatnonzero(misses == np.nanmin(misses)))
    in_reach = wanted <= highest if is_a_floor else lowest <= round(wanted) <= highest
    return level, float(totals[level] / max(ladder.size, 1)), bool(in_reach)


def _solve_slices(
    sample: Sample,
    start: Setting,
    target: float,
    unit: Unit,
    moved: tuple[str, ...],
    category: Signal,
    floor: float | None,
) -> Solution:
    sizes = slice_sizes(sample, category)
    values = sizes["value"][sizes["documents"] >= FEWEST_DOCUMENTS].tolist()
    if len(values) > MOST_SLICES:
        raise GneissError(f"A setting can have {MOST_SLICES:,} slices, and {category.title} has {len(values):,}.")
    codes = sample.query(f"SELECT coalesce({slice_numbers(sample, category, values)}, 0) AS code FROM signals")[
        "code"
    ].to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes, minlength=len(values) + 1).cumsum()[:-1])
    rest, *slices = ladders(sample, start, moved, unit, groups)
    found = [_closest(ladder, target if floor is None else floor, floor is not None) for ladder in slices]
    is_own = np.ones(len(values), bool)
    if floor is None:  # the overall thresholds are for whatever is not listed, if there is enough of that to go by
        overall = rest if len(groups[0]) >= FEWEST_DOCUMENTS else ladders(sample, start, moved, unit)[0]
        level, is_total_in_reach = _closest(overall, target)[0], True
    else:
        (overall,) = ladders(sample, start, moved, unit)
        floors = np.array([0, *(share * ladder.size for (_, share, _), ladder in zip(found, slices, strict=True))])
        level, is_total_in_reach = _level_above_floors(overall, codes, floors, target)
        is_own = (np.bincount(codes, overall.kept_at(level), len(floors)) < floors.round())[1:]

    thresholds = dict(start.by_slice(category))
    for value, ladder, (own_level, _, _) in compress(zip(values, slices, found, strict=True), is_own):
        thresholds[value] = thresholds.get(value, {}) | ladder.thresholds_at(own_level)
    solved = start.changed(thresholds=start.thresholds | overall.thresholds_at(level)).with_slices(category, thresholds)
    share = float(retention(sample, [solved])[f"{unit}_share"][0])

    missed = {value: kept for value, (_, kept, in_reach) in zip(values, found, strict=True) if not in_reach}
    shortfalls = [_slices_shortfall(sample, solved, moved, unit, category, missed, floor or target)] if missed else []
    if not is_total_in_reach and floor and share > target:
        shortfalls.append(f"With {percent(floor)} of every slice, no less than {percent(share)} of {unit} is kept.")
    elif not is_total_in_reach:
        shortfalls.append(_shortfall(sample, solved, moved, unit, share, target))
    return Solution(
        solved, moved, share, " ".join(shortfalls) or None, _notes(sample, category, len(sizes) - len(values))
    )


def _level_above_floors(ladder: Ladder, codes: Indices, floors: Floats, target: float) -> tuple[int, bool]:
    """The common level at which the total is met, given that no slice falls below its floor."""
    levels, wanted = np.flatnonzero(~np.isnan(ladder.totals)), target * ladder.size

    @cache
    def total(level: int) -> float:
        return float(np.maximum(np.bincount(codes, ladder.kept_at(level), len(floors)), floors).sum())

    levels = levels if total(levels[0]) <= total(levels[-1]) else levels[::-1]
    place = bisect.bisect_left(levels, wanted, key=total)
    best = min(levels[max(place - 1, 0) : place + 1], key=lambda level: abs(total(level) - wanted))
    return int(best), total(levels[0]) <= round(wanted) <= total(levels[-1])


def _notes(sample: Sample, category: Signal, small: int) -> tuple[str, ...]:
    missing = count_where(sample, f"{category.column} IS NULL")
    others = [f"{counted(small, 'slice')} of under {FEWEST_DOCUMENTS} documents"] if small else []
    others += [f"{counted(missing, 'document')} with no {category.title}"] if missing else []
    return (f"The overall thresholds hold for {listed(others)}.",) if others else ()


def _slices_shortfall(
    sample: Sample,
    solved: Setting,
    moved: Sequence[str],
    unit: Unit,
    category: Signal,
    missed: dict[str, float],
    target: float,
) -> str:
    """The largest slices come first."""
    named = [f"{value} ({percent(share)})" for value, share in islice(missed.items(), SLICES_NAMED)]
    more = [counted(len(missed) - len(named), "other")] if len(missed) > len(named) else []
    sentences = [f"The rest of the rule keeps these slices from {percent(target)}: {listed([*named, *more])}."]
    for value, share in islice(missed.items(), SLICES_EXPLAINED):
        if getattr((part := slice_of(sample, category, value)).info, unit):
            why = _shortfall(part, solved.for_slice(value), moved, unit, share, target)
            sentences.append(f"In {value}, {why[0].lower()}{why[1:]}")
    return " ".join(sentences)


def _shortfall(sample: Sample, extreme: Setting, moved: Sequence[str], unit: Unit, share: float, target: float) -> str:
    too_few, whole = share < target, grouped(sample)[unit][0]
    levers = listed([extreme.definitions[name].title for name in moved])
    reach = f"Moving {levers} can keep {'no more' if too_few else 'no less'} than {percent(share)} of {unit}"
    if too_few and target > 1:
        return f"{reach}: the budget is more than the whole corpus."
    effects = gate_effects(sample, extreme).set_index("gate").loc[list(extreme.gates_in_rule)]
    amounts = effects[f"{'removes' if too_few else 'rescues'}_{unit}"]
    amounts = amounts.drop([extreme.definitions[name].gate for name in moved], errors="ignore")
    # No threshold helps a document that lacks the signal, and several gates may each be in its way.
    lacking = _dropped_for_lack(sample, extreme, unit) if too_few else {}
    cause = max(lacking, key=lacking.__getitem__, default="")
    lack = f"{percent(lacking[cause] / whole)} of {unit} {cause}, and fail at any threshold." if cause else ""
    if cause and lacking[cause] >= MOST * (1 - share) * whole:
        return f"{reach}, because {lack}"
    if not amounts.any():
        return f"{reach}, because the other documents' verdicts do not depend on it. {lack}".strip()
    limiting = effects["title"][amounts.index[amounts == amounts.max()]].tolist()
    verb = ("drop" if too_few else "keep") + ("s" if len(limiting) == 1 else "")
    limit = f"The limit is set by {listed(limiting)}, which still {verb} {percent(amounts.max() / whole)}."
    return f"{reach}. {limit} {lack}".strip()


def _dropped_for_lack(sample: Sample, setting: Setting, unit: Unit) -> dict[str, int]:
    """How much is dropped that is empty, or has no value for a signal, by a phrase that says so."""
    lacks = {"are empty": IS_EMPTY}
    for signal in setting.signals:
        lacks[f"have no {signal.title}"] = f"{signal.column} IS NULL AND NOT {IS_EMPTY}"
    groups = grouped(sample, kept=kept_sql(setting), **{f"lack {n}": sql for n, sql in enumerate(lacks.values())})
    amounts = (int(groups[unit][groups[f"lack {n}"] & ~groups["kept"]].sum()) for n in range(len(lacks)))
    return {words: amount for words, amount in zip(lacks, amounts, strict=True) if amount}
