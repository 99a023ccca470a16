"""Counts of documents and tokens, and their shares of a sample with 95% intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gneiss_core.analysis.intervals import Floats, allowing_for_clusters, weighted_share_interval, wilson_interval
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import CLUSTER, Sample, per_sample
from gneiss_core.signals.catalogue import TOKENS, own_signal

Unit = Literal["documents", "tokens"]
UNITS: tuple[Unit, ...] = ("documents", "tokens")

TOKEN_COUNT = f"coalesce({TOKENS.column}, 0)"
# The sum of squared token counts is all that the intervals need beyond the counts.
MEASURES = {
    "documents": "count(*)",
    "tokens": f"coalesce(sum({TOKEN_COUNT}), 0)::BIGINT",
    "squares": f"coalesce(sum({TOKEN_COUNT}::DOUBLE * {TOKEN_COUNT}), 0)",
}
# A sample that was drawn in clusters also has each count by cluster, in columns such as `tokens@3`.
IN_CLUSTER = "@"


@dataclass(frozen=True)
class Subset:
    """The documents behind a number, and the setting that gave it. The condition is SQL of our own making."""

    setting: Setting
    title: str
    condition: str


def usual_unit(sample: Sample) -> Unit:
    return "tokens" if sample.info.tokens else "documents"


def grouped(sample: Sample, **keys: str) -> pd.DataFrame:
    """The measures for each combination of these SQL expressions that occurs."""
    return grouped_in(sample, "signals", **keys)


def grouped_in(sample: Sample, rows: str, /, **keys: str) -> pd.DataFrame:
    return _grouped(sample, rows, tuple(keys.items())).copy()


@per_sample(128)
def _grouped(sample: Sample, rows: str, keys: tuple[tuple[str, str], ...]) -> pd.DataFrame:
    return sample.query(grouping_sql(sample, dict(keys), MEASURES, rows))


def grouping_sql(sample: Sample, keys: Mapping[str, str], measures: Mapping[str, str], rows: str) -> str:
    selection = ", ".join(f'{sql} AS "{name}"' for name, sql in {**keys, **measures}.items())
    if not sample.clusters:
        positions = ", ".join(str(position + 1) for position in range(len(keys)))
        return f"SELECT {selection} FROM {rows} GROUP BY {positions or '()'}"
    sums = [f'"{name}"' for name in keys]
    for name in measures:
        if name == "squares":
            sums.append(f"sum({name}) AS {name}")
        else:
            sums.append(f"sum({name})::BIGINT AS {name}")
            sums += [f'sum({name} * ({CLUSTER} = {n})::INT) AS "{name}{IN_CLUSTER}{n}"' for n in range(sample.clusters)]
    positions = ", ".join(str(position + 1) for position in range(len(keys) + 1))
    return (
        f"SELECT {', '.join(sums)} FROM (SELECT {CLUSTER}, {selection} FROM {rows} GROUP BY {positions}) GROUP BY ALL"
    )


def by_cluster(counts: pd.DataFrame, measure: str) -> Floats:
    names = [name for name in counts.columns if name.startswith(measure + IN_CLUSTER)]
    return counts[names].to_numpy(float) if names else np.empty((len(counts), 0))


def count_where(sample: Sample, condition: str) -> int:
    groups = grouped(sample, holds=condition)
    return int(groups["documents"][groups["holds"]].sum())


def without_value(sample: Sample, name: str) -> int:
    """How many documents have no number in this column of theirs."""
    return count_where(sample, f"{sample.column_of(own_signal(name))} IS NULL")


def totals(groups: pd.DataFrame, members: ArrayLike) -> pd.DataFrame:
    """The measures of several sets of groups. `members` has a row for each, which says which groups are in it."""
    names = [name for name in groups.columns if name.partition(IN_CLUSTER)[0] in MEASURES]
    sums = np.asarray(members, float).reshape(-1, len(groups)) @ groups[names].to_numpy(float)
    return pd.DataFrame(
        {name: sum_.astype(np.int64) if name in UNITS else sum_ for name, sum_ in zip(names, sums.T, strict=True)}
    )


def with_shares(counts: pd.DataFrame, sample: Sample, whole: pd.DataFrame | None = None) -> pd.DataFrame:
    """Adds documents_share, _low and _high, and the same for tokens. By default, shares are of the whole sample."""
    whole = grouped(sample) if whole is None else whole
    part, of = ({measure: frame[measure].to_numpy(float) for measure in MEASURES} for frame in (counts, whole))
    estimates = {
        "documents": wilson_interval(part["documents"], of["documents"]),
        "tokens": weighted_share_interval(part["tokens"], part["squares"], of["tokens"], of["squares"]),
    }
    columns: dict[str, Floats] = {}
    for unit in UNITS:
        estimate = allowing_for_clusters(estimates[unit], by_cluster(counts, unit), by_cluster(whole, unit))
        columns |= {f"{unit}_{end}": values for end, values in estimate._asdict().items()}
    return pd.concat([counts, pd.DataFrame(columns, counts.index)], axis="columns")


def for_people(counts: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that only serve further work."""
    return counts.drop(columns=counts.filter(regex=f"condition$|^id$|^squares$|^bin$|{IN_CLUSTER}").columns)
