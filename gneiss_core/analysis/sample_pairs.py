"""Two samples under one setting: how far they differ, and why."""

from collections.abc import Sequence

import pandas as pd

from gneiss_core.analysis.counting import Unit, grouped
from gneiss_core.analysis.gate_effects import reasons
from gneiss_core.analysis.scales import signal_scale
from gneiss_core.analysis.slices import DOMAIN, LENGTH, MOST_SEARCHED, TOPIC, dimensions, slices
from gneiss_core.analysis.sweep import rank_sql
from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import listed
from gneiss_core.ensemble.recipe_gates import Threshold
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.signals.catalogue import TOKENS, Signal
from gneiss_core.signals.scale import Scale


def require_comparable(a: Sample, b: Sample, setting: Setting) -> None:
    if others := a.info.models.differences(b.info.models, [*setting.signals, TOKENS]):
        raise GneissError(
            f"{a.info.name!r} and {b.info.name!r} were scored by different models ({listed(others)}). "
            "Rescore one of them on the Samples page."
        )
    for sample in (a, b):
        sample.prepare(setting)


def distributions(samples: Sequence[Sample], signal: Signal, unit: Unit) -> tuple[Scale, pd.DataFrame]:
    """On the first one's scale: each `sample`'s `share` in each `bin`."""
    scale, parts = signal_scale(samples[0], signal), []
    for sample in samples:
        groups = grouped(sample, bin=rank_sql(Threshold("", signal, ">", 0, ""), scale.edges))
        shares = (groups.set_index("bin")[unit] / groups[unit].sum()).reindex(range(len(scale.edges) + 1), fill_value=0)
        parts.append(shares.rename("share").reset_index().assign(sample=sample.info.name))
    return scale, pd.concat(parts, ignore_index=True)


def change_by_reason(a: Sample, b: Sample, setting: Setting, unit: Unit) -> pd.DataFrame:
    """The share that each reason drops of each. The `change`s add up to the change in the share that is kept."""
    first, second = (reasons(sample, setting).set_index("title")[f"{unit}_share"] for sample in (a, b))
    both = pd.concat({"a": first, "b": second}, axis="columns").fillna(0)
    return _largest_first(both.assign(change=both["a"] - both["b"]))


def change_by_slice(a: Sample, b: Sample, setting: Setting, dimension: str, unit: Unit) -> pd.DataFrame:
    """Each slice's part in the change: `by_size`, as it grew or shrank, and `by_rate`, as its kept share did."""
    first, second = (slices(s, setting, dimension, unit, MOST_SEARCHED).groupby("title").first() for s in (a, b))
    sizes = pd.concat({"a": first[f"{unit}_before"], "b": second[f"{unit}_before"]}, axis="columns").fillna(0)
    rates = pd.concat({"a": first[f"{unit}_share"], "b": second[f"{unit}_share"]}, axis="columns")
    rates = rates.ffill(axis="columns").bfill(axis="columns").fillna(0)
    usual = (sizes * rates).sum().mean()
    by_size = (sizes["b"] - sizes["a"]) * (rates.mean(axis="columns") - usual)
    by_rate = sizes.mean(axis="columns") * (rates["b"] - rates["a"])
    return _largest_first(pd.DataFrame({"by_size": by_size, "by_rate": by_rate, "change": by_size + by_rate}))


def shared_dimensions(a: Sample, b: Sample) -> list[str]:
    """Not the key topics, which overlap, so that their parts would not add up."""
    return sorted(
        (name for name in dimensions(a) if name in dimensions(b) and name != TOPIC), key=(LENGTH, DOMAIN).__contains__
    )


def _largest_first(changes: pd.DataFrame) -> pd.DataFrame:
    return changes.sort_values("change", key=abs, ascending=False).rename_axis("title").reset_index()
