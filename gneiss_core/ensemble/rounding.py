"""Thresholds that scores of three decimals cannot decide."""

from collections.abc import Collection, Mapping

from gneiss_core.base.wording import exact
from gneiss_core.ensemble.setting import Setting
from gneiss_core.signals.dpk_columns import ROUNDING_STEPS


def undecidable_ranges(setting: Setting, rounded: Collection[str]) -> dict[str, tuple[float, float]]:
    """The thresholds that lie inside a step of a rounded signal, each with the ends of that step."""
    ranges = {}
    for name, threshold in setting.used_thresholds.items():
        if threshold.signal.name in rounded and (value := _inside_a_step(setting, name)) is not None:
            ranges[name] = step_around(value)
    return ranges


def step_around(value: float) -> tuple[float, float]:
    low = int(value * ROUNDING_STEPS)
    return (value, value) if round(value, 3) == value else (low / ROUNDING_STEPS, (low + 1) / ROUNDING_STEPS)


def _inside_a_step(setting: Setting, name: str) -> float | None:
    every = [setting.thresholds, *(setting.slices.thresholds.values() if setting.slices else ())]
    return next((some[name] for some in every if name in some and round(some[name], 3) != some[name]), None)


def at_step_end(setting: Setting, names: Collection[str], end: int) -> Setting:
    def moved(thresholds: Mapping[str, float]) -> dict[str, float]:
        return {name: step_around(value)[end] if name in names else value for name, value in thresholds.items()}

    if slices := setting.slices:
        setting = setting.with_slices(
            slices.category, {value: moved(some) for value, some in slices.thresholds.items()}
        )
    return setting.changed(thresholds=moved(setting.thresholds))


def rounding_notes(setting: Setting, rounded: Collection[str]) -> list[str]:
    return [
        f"The file has {setting.definitions[name].title} scores to three decimals only, so it cannot tell "
        f"on which side of {exact(_inside_a_step(setting, name) or 0)} "
        f"a document between {exact(low)} and {exact(high)} lies."
        for name, (low, high) in undecidable_ranges(setting, rounded).items()
    ]
