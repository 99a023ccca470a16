"""Identifies the documents behind a figure by IDs, so that a URL can hold them. Their SQL is derived again."""

from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from gneiss_core.analysis import gate_effects
from gneiss_core.analysis.classifier_pairs import list_rank_gaps
from gneiss_core.analysis.counting import Subset, Unit
from gneiss_core.analysis.retention import agreement, verdict_subset
from gneiss_core.analysis.slices import MAX_SLICES, MOST_SEARCHED, find_category, find_dimension, slices
from gneiss_core.base.errors import GneissError
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.samples.sample_slice import slice_of

type SubsetKind = Literal["verdict", "flow", "reason", "combination", "gate", "slice", "agreement", "rank_gap"]


@dataclass(frozen=True)
class SliceId:
    category_id: str
    value: str


@dataclass(frozen=True)
class SubsetQuery:
    kind: SubsetKind
    row_id: str  # in the `id` column of that kind's table
    by: str = ""  # separated by a space: a slice's dimension ID and unit, or the two classifiers of a rank gap
    setting: Setting | None = None  # None for the one in use
    other_setting: Setting | None = None  # of an agreement
    scope: SliceId | None = None

    @property
    def depends_on_verdict(self) -> bool:
        return self.kind not in ("slice", "rank_gap")


def resolve_subset(sample: Sample, setting_in_use: Setting, query: SubsetQuery) -> Subset:
    setting = query.setting or setting_in_use
    sample.prepare(setting)
    if query.scope:
        part = slice_of(sample, find_category(sample, query.scope.category_id), query.scope.value)
        inner = resolve_subset(part, setting.for_slice(part.value), replace(query, setting=None, scope=None))
        return Subset(setting, f"{part.value}: {inner.title}", f"{part.condition} AND ({inner.condition})")
    if query.kind == "verdict":
        return verdict_subset(sample, setting, query.row_id == "kept")
    for rows in _list_tables(sample, setting, query):
        for row in rows[(rows["id"] == query.row_id) & (rows["condition"] != "")].to_dict("records"):
            return Subset(setting, row["title"], row["condition"])
    raise GneissError(f"The list {query.row_id[:80]!r} has no documents in this sample under this setting.")


def _list_tables(sample: Sample, setting: Setting, query: SubsetQuery) -> list[pd.DataFrame]:
    match query.kind:
        case "flow":
            return [gate_effects.flow(sample, setting)]
        case "reason":
            return [gate_effects.reasons(sample, setting)]
        case "combination":
            return [gate_effects.combinations(sample, setting)]
        case "gate":
            return [gate_effects.list_gate_changes(gate_effects.without_each_gate(sample, setting))]
        case "agreement":
            return [agreement(sample, setting, query.other_setting or setting)]
        case "rank_gap":
            return [list_rank_gaps(sample, *query.by.partition(" ")[::2])]
    dimension, _, ranking_unit = query.by.rpartition(" ")
    unit: Unit = "tokens" if ranking_unit == "tokens" else "documents"
    return [slices(sample, setting, find_dimension(sample, dimension), unit, n) for n in (MAX_SLICES, MOST_SEARCHED)]
