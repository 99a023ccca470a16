"""The filters of the Documents page, as SQL and as the parameters of an address."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, TypeAdapter, ValidationError, field_validator

from gneiss_core.analysis.browsing import range_conditions
from gneiss_core.analysis.gate_effects import reasons
from gneiss_core.analysis.slices import (
    COLUMN_PREFIX,
    DIMENSION_IDS,
    TOPIC,
    categories,
    dimension_of,
    dimensions,
    get_category_id,
    get_topic_title,
    slice_sizes,
    topic_conditions,
)
from gneiss_core.base.errors import GneissError
from gneiss_core.base.storage import first_complaint
from gneiss_core.base.wording import exact, listed
from gneiss_core.documents.conversion import normalize_category
from gneiss_core.documents.text_column import label
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import text_sql
from gneiss_core.samples.labels import Labels
from gneiss_core.samples.sample import ROW, Sample, per_sample
from gneiss_core.signals.catalogue import Signal, own_category, own_signal

MARKS_ID, TOPIC_ID = "marks", DIMENSION_IDS[TOPIC]
MARK_TITLES = {"good": "Good", "bad": "Bad", "unmarked": "Unmarked"}
MOST_VALUES = 200


class FieldFilter(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    field: str  # an ID from `list_filter_fields`
    values: tuple[str, ...] = ()
    contains: str = ""
    low: float | None = None
    high: float | None = None

    def __bool__(self) -> bool:
        return bool(self.values or self.contains) or (self.low, self.high) != (None, None)


_FIELDS = TypeAdapter(tuple[FieldFilter, ...])


class Filters(BaseModel, frozen=True):
    search: str = ""
    verdict: Literal["kept", "dropped"] | None = None
    reason: str | None = None  # a value of gneiss_reason
    fields: tuple[FieldFilter, ...] = ()

    @field_validator("verdict", mode="before")
    @classmethod
    def _ignore_case(cls, verdict: str | None) -> str | None:
        return verdict and verdict.lower()

    def with_field(self, new: FieldFilter) -> Filters:
        others = (old for old in self.fields if old.field != new.field)
        return self.model_copy(update={"fields": tuple(filter(None, (*others, new)))})

    def to_parameters(self) -> dict[str, str]:
        where = {"where": _FIELDS.dump_json(self.fields, exclude_defaults=True).decode()} if self.fields else {}
        return self.model_dump(exclude={"fields"}, exclude_defaults=True) | where

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, str]) -> Self:
        try:
            named = {name: parameters[name] for name in ("search", "verdict", "reason") if name in parameters}
            return cls.model_validate({**named, "fields": _FIELDS.validate_json(parameters.get("where", "[]"))})
        except ValidationError as error:
            raise GneissError(f"The filters cannot be read: {first_complaint(error)}.") from error


class FilterField(NamedTuple):
    title: str
    signal: Signal | None = None


@per_sample(1)
def list_filter_fields(sample: Sample) -> dict[str, FilterField]:
    """Return, by ID, all that can be filtered by, but the text itself."""
    texts = set(map(label, sample.text_paths))
    columns = (
        own_signal(n) if n in sample.numeric_columns else own_category(n) for n in sample.preview if n not in texts
    )
    return {
        **{signal.name: FilterField(signal.title, signal) for signal in sample.info.signals},
        **({TOPIC_ID: FilterField(TOPIC)} if TOPIC in dimensions(sample) else {}),
        **{get_category_id(signal): FilterField(dimension_of(signal), signal) for signal in columns},
        MARKS_ID: FilterField("Your marks"),
    }


def list_filter_values(sample: Sample, setting: Setting, field_id: str) -> dict[str, str] | None:
    """Return the titles of the values to choose from, by ID. None for a field of numbers or of free text."""
    if field_id == MARKS_ID:
        return MARK_TITLES
    if field_id == TOPIC_ID:
        return {topic: get_topic_title(topic) for topic in topic_conditions(sample, setting)}
    signal = list_filter_fields(sample).get(field_id, FilterField("")).signal
    if signal in categories(sample).values() and signal:
        return {value: value for value in slice_sizes(sample, signal)["value"][:MOST_VALUES]}
    return None


def resolve_titles(sample: Sample, setting: Setting, filters: Filters) -> Filters:
    """A URL may name a field, a value or a reason by its title. Return `filters` with IDs only."""
    field_ids = {field.title: field_id for field_id, field in list_filter_fields(sample).items()}
    fields = []
    for field_filter in filters.fields:
        field_id = field_ids.get(field_filter.field, field_filter.field)
        value_ids = {title: value for value, title in (list_filter_values(sample, setting, field_id) or {}).items()}
        values = tuple(value_ids.get(value, value) for value in field_filter.values)
        fields.append(field_filter.model_copy(update={"field": field_id, "values": values}))
    reason_ids = dict(reasons(sample, setting)[["title", "id"]].to_numpy()) if filters.reason else {}
    return filters.model_copy(
        update={"fields": tuple(fields), "reason": reason_ids.get(filters.reason, filters.reason)}
    )


def describe_filter(sample: Sample, setting: Setting, field_filter: FieldFilter) -> str:
    bounds = (("at least", field_filter.low), ("at most", field_filter.high))
    parts = [f"{words} {exact(bound)}" for words, bound in bounds if bound is not None]
    if field_filter.values:
        titles = list_filter_values(sample, setting, field_filter.field) or {}
        parts.append(f"is {listed([titles.get(value, value) for value in field_filter.values], 'or')}")
    parts += [f"contains {field_filter.contains}"] if field_filter.contains else []
    field = list_filter_fields(sample).get(field_filter.field, FilterField(field_filter.field))
    return f"{field.title.removeprefix(COLUMN_PREFIX)} {listed(parts)}"


def field_condition(sample: Sample, setting: Setting, labels: Labels, field_filter: FieldFilter) -> str:
    """Nothing matches a field that this sample lacks."""
    if field_filter.field in (MARKS_ID, TOPIC_ID):
        known = _mark_conditions(labels) if field_filter.field == MARKS_ID else topic_conditions(sample, setting)
        return " OR ".join(known.get(value, "false") for value in field_filter.values) or "true"
    if (signal := list_filter_fields(sample).get(field_filter.field, FilterField("")).signal) is None:
        return "false"
    name = sample.column_of(signal)
    if signal.kind != "category":
        return " AND ".join(range_conditions(signal, field_filter.low, field_filter.high)) or "false"
    if field_filter.values:
        return f"{name} IN ({', '.join(text_sql(normalize_category(value)) for value in field_filter.values)})"
    return f"contains(lower({name}), lower({text_sql(field_filter.contains)}))"


def _mark_conditions(labels: Labels) -> dict[str, str]:
    good, bad = (
        f"{ROW} IN (SELECT unnest('{[row for row, m in labels.marks.items() if m.is_good == side]}'::BIGINT[]))"
        for side in (True, False)
    )
    return dict(zip(MARK_TITLES, (good, bad, f"NOT ({good} OR {bad})"), strict=True))
