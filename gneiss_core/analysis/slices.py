"""What a setting does to the mix: how much it keeps of each topic, length, web domain or category."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.analysis.counting import TOKEN_COUNT, UNITS, Unit, grouped, totals, with_shares
from gneiss_core.base.names import TOPICS, digest
from gneiss_core.base.wording import counted
from gneiss_core.documents.conversion import as_categories, as_strings
from gneiss_core.ensemble.presets import distinct_titles
from gneiss_core.ensemble.recipe_gates import gate_title
from gneiss_core.ensemble.setting import MOST_SLICES, Setting, Slices
from gneiss_core.ensemble.sql import gate_sql, kept_sql, slice_column, slice_number_sql
from gneiss_core.samples.sample import Sample, per_sample
from gneiss_core.signals.catalogue import TOKENS, Signal, own_category, score_of

TOPIC, LENGTH, DOMAIN = "Key topic", "Length", "Web domain"
COLUMN_PREFIX = "Column: "
DIMENSION_IDS = {TOPIC: "topic", LENGTH: "length", DOMAIN: "domain"}
COLUMN_ID_PREFIX, OTHERS_ID, NO_TOPIC_ID = "column.", "others", "no_topic"
NO_VALUE_ID = "value."  # and the prefix of every other value's ID
LENGTH_BOUNDS = (100, 250, 500, 1000, 2500, 10_000)
MAX_SLICES = 25
FEWEST_DOCUMENTS = 30  # for a slice to say much
HARDEST_HIT, DIMENSIONS_SEARCHED, MOST_SEARCHED = 5, 4, 250
MAX_CATEGORY_BYTES = 100
HOST = r"^\s*(?:[a-zA-Z][a-zA-Z0-9+.-]*:)?(?://)?(?:[^/@?#]*@)?(?:[wW]{3}\.)?(?P<host>[^/:?#\s]+)"


def dimensions(sample: Sample) -> list[str]:
    """The ways in which this sample can be sliced."""
    offered = {TOPIC: bool(_topics(sample)), LENGTH: bool(sample.info.tokens), DOMAIN: bool(sample.address_column)}
    return [*(name for name, possible in offered.items() if possible), *categories(sample)]


def categories(sample: Sample) -> dict[str, Signal]:
    """Classifiers' top labels, and the documents' own columns, by the names that they are offered under."""
    labels = {signal.title: signal for signal in sample.info.signals if signal.kind == "category"}
    return labels | {dimension_of(signal): signal for signal in map(own_category, category_columns(sample))}


@per_sample(4)
def category_columns(sample: Sample) -> list[str]:
    """Columns of short values that repeat."""
    names = []
    for name, values in sample.preview.items():
        if not pa.types.is_nested(values.type) and values.nbytes < MAX_CATEGORY_BYTES * len(values):
            distinct_count, value_count = _count_values(values)
            # The preview is too small to show that a thousand values repeat.
            if value_count / 2 < distinct_count < min(value_count, MOST_SLICES):
                distinct_count, value_count = _count_values(sample.field(name))
            if 0 < distinct_count <= max(value_count / 2, 1):
                names.append(name)
    return names


def _count_values(values: pa.ChunkedArray) -> tuple[int, int]:
    strings = as_categories(values)
    return pc.count_distinct(strings).as_py(), pc.count(strings).as_py()


def get_category_id(category: Signal) -> str:
    return category.name if category.own_column is None else COLUMN_ID_PREFIX + category.own_column


def find_category(sample: Sample, category_id: str) -> Signal:
    return sample.category(category_id.removeprefix(COLUMN_ID_PREFIX))


def get_dimension_id(sample: Sample, dimension: str) -> str:
    if dimension.startswith(COLUMN_PREFIX):
        return COLUMN_ID_PREFIX + dimension.removeprefix(COLUMN_PREFIX)
    return DIMENSION_IDS.get(dimension) or get_category_id(categories(sample)[dimension])


def find_dimension(sample: Sample, dimension_id: str) -> str:
    built_in = (dimension for dimension in dimensions(sample) if DIMENSION_IDS.get(dimension) == dimension_id)
    return next(built_in, None) or dimension_of(find_category(sample, dimension_id))


def topic_conditions(sample: Sample, setting: Setting) -> dict[str, str]:
    """By topic ID. A document can be in several topics."""
    joined = [topic for topic in setting.topics if topic not in TOPICS and topic in setting.gates]
    inside = {topic: f"coalesce({gate_sql(setting, topic)}, false)" for topic in [*_topics(sample), *joined]}
    return inside | {NO_TOPIC_ID: f"NOT ({' OR '.join(inside.values())})"} if inside else {}


def get_topic_title(topic_id: str) -> str:
    return "No key topic" if topic_id == NO_TOPIC_ID else gate_title(topic_id)


@per_sample(8)
def slice_sizes(sample: Sample, category: Signal) -> pd.DataFrame:
    """Each `value` that occurs, the largest first."""
    sizes = grouped(sample, value=sample.column_of(category)).dropna(subset="value")
    return sizes.sort_values(["documents", "value"], ascending=[False, True], ignore_index=True)


def slice_numbers(sample: Sample, category: Signal, values: Sequence[str]) -> str:
    """The column that a setting with these slices would use."""
    if not values:
        return "NULL::SMALLINT"
    numbered = Slices(column=category.own_column, classifier=category.model, thresholds={value: {} for value in values})
    return sample.numbered(slice_column(numbered), category, slice_number_sql(numbered, "value"))


def dimension_called(sample: Sample, name: str) -> str:
    """From a column's name, or a name that the app shows."""
    if known := next((dimension for dimension in dimensions(sample) if dimension.lower() == name.lower()), None):
        return known
    return dimension_of(sample.category(name))


def dimension_of(category: Signal) -> str:
    return category.title if category.own_column is None else COLUMN_PREFIX + category.own_column


def slices(
    sample: Sample,
    setting: Setting,
    dimension: str,
    unit: Unit,
    most: int = MAX_SLICES,
    topic_setting: Setting | None = None,
) -> pd.DataFrame:
    """A row a slice, with what is kept of it. Lengths are in order; otherwise those that lose most come first.

    The thresholds of `topic_setting`, by default `setting`, decide which documents are in a key topic.
    """
    sample.prepare(setting)
    kept = kept_sql(setting)
    if dimension == TOPIC:
        conditions = topic_conditions(sample, topic_setting or setting)
        names = {topic: get_topic_title(topic) for topic in conditions}
        keys = {f"topic {index}": sql for index, sql in enumerate(conditions.values())}
        groups = grouped(sample, kept=kept, **keys)
        members, sqls = groups[list(keys)].to_numpy(bool).T, list(keys.values())
    else:
        code, names = _length_codes() if dimension == LENGTH else _category_codes(sample, dimension, unit, most)
        groups = grouped(sample, kept=kept, code=code)
        members = groups["code"].to_numpy() == np.arange(len(names))[:, None]
        sqls = [f"{code} = {index}" for index in range(len(names))]
    whole, counts = totals(groups, members), totals(groups, members & groups["kept"].to_numpy())
    result = with_shares(
        pd.DataFrame({"id": names.keys(), "title": names.values(), "condition": sqls}).join(counts), sample, whole
    )
    result["size"] = whole[unit]
    for name in UNITS:
        result[f"{name}_in"], result[f"{name}_lost"] = whole[name], whole[name] - counts[name]
        result[f"{name}_before"] = whole[name] / groups[name].sum()
        result[f"{name}_after"] = counts[name] / groups[name][groups["kept"]].sum()
    result = result[whole["documents"] > 0]
    if dimension != LENGTH:
        result = result.sort_values([f"{unit}_share", "size"], ascending=[True, False])
    return result.reset_index(drop=True)


def mix(
    sample: Sample, settings: Sequence[Setting], dimension: str, unit: Unit, most: int = MAX_SLICES
) -> pd.DataFrame:
    """The slices of each setting in turn, the largest first. The first setting defines the key topics."""
    parts = []
    for name, setting in zip(distinct_titles(settings), settings, strict=True):
        rows = slices(sample, setting, dimension, unit, most, settings[0]).rename(columns={"title": "slice"})
        rows.insert(0, "setting", name)
        parts.append(rows if dimension == LENGTH else rows.sort_values(["size", "slice"], ascending=[False, True]))
    return pd.concat(parts, ignore_index=True)


def match_remainder(rows: pd.DataFrame) -> pd.Series[bool]:
    """Among many slices, the other slices together and the documents without a value can dwarf each single one."""
    return rows["id"].isin([OTHERS_ID, NO_VALUE_ID]) & (OTHERS_ID in set(rows["id"]))


def hardest_hit(sample: Sample, setting: Setting, unit: Unit, among: Sequence[str] = ()) -> pd.DataFrame:
    """The slices of which least is kept, if they are large enough to tell. By default, of the likeliest dimensions."""
    if not among and setting.slices:
        among = [dimension_of(setting.slices.category)]
    named = [name for name, s in categories(sample).items() if s.own_column not in sample.numeric_columns]
    found = []
    for dimension in among or named[:DIMENSIONS_SEARCHED] or dimensions(sample)[:2]:
        rows = slices(sample, setting, dimension, unit, MOST_SEARCHED)
        rows = rows[(rows["documents_in"] >= FEWEST_DOCUMENTS) & ~rows["id"].isin([OTHERS_ID, NO_VALUE_ID])]
        found.append(
            rows.assign(
                dimension=dimension.removeprefix(COLUMN_PREFIX), dimension_id=get_dimension_id(sample, dimension)
            )
        )
    if not found:
        return pd.DataFrame()
    return pd.concat(found).sort_values([f"{unit}_share", "size"], ascending=[True, False], ignore_index=True)[
        :HARDEST_HIT
    ]


def _topics(sample: Sample) -> list[str]:
    return [topic for topic in TOPICS if score_of(topic) in sample.info.signals]


def _length_codes() -> tuple[str, dict[str, str]]:
    code = " + ".join(f"({TOKENS.column} >= {bound})::INT" for bound in LENGTH_BOUNDS)
    between = [f"{low:,} to {high - 1:,} tokens" for low, high in pairwise(LENGTH_BOUNDS)]
    names = [f"Under {LENGTH_BOUNDS[0]} tokens", *between, f"{LENGTH_BOUNDS[-1]:,} tokens or more", "Empty"]
    return f"coalesce({code}, {len(names) - 1})", dict(
        zip(["0", *map(str, LENGTH_BOUNDS), "empty"], names, strict=True)
    )


@per_sample(32)
def _category_codes(sample: Sample, dimension: str, unit: Unit, most: int) -> tuple[str, dict[str, str]]:
    """Numbers the largest values, so that queries compare numbers and never hold the user's text."""
    if dimension == DOMAIN:
        addresses = as_strings(sample.field(sample.address_column or ""))
        values = pc.utf8_lower(pc.struct_field(pc.extract_regex(addresses, HOST), "host"))
    elif dimension.startswith(COLUMN_PREFIX):
        values = as_categories(sample.field(dimension.removeprefix(COLUMN_PREFIX)))
    else:
        labels = sample.query(f"SELECT {categories(sample)[dimension].column} AS label FROM signals")["label"]
        values = pa.table({"label": pa.array(labels, pa.large_string())})["label"]
    values = values.fill_null("")
    weights = sample.query(f"SELECT {TOKEN_COUNT if unit == 'tokens' else 1} AS weight FROM signals")["weight"]
    sizes = pa.table({"value": values, "weight": weights}).group_by("value").aggregate([("weight", "sum")])
    largest = sizes.sort_by([("weight_sum", "descending"), ("value", "ascending")])["value"][:most]
    code = f"code_{unit}_{most}_{digest(dimension)}"
    sample.attach(code, pc.index_in(values, largest.combine_chunks()).fill_null(len(largest)))
    others = f"({counted(len(sizes) - len(largest), 'other')})"
    return code, {NO_VALUE_ID + value: value or "(none)" for value in largest.to_pylist()} | {OTHERS_ID: others}
