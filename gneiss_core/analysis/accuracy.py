"""Precision and recall against labels: of settings, along a sweep, and the thresholds that the labels suggest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.analysis.browsing import nearest_rows
from gneiss_core.analysis.counting import by_cluster, grouping_sql
from gneiss_core.analysis.intervals import allowing_for_clusters, wilson_interval
from gneiss_core.analysis.sweep import kept_at, slider_stops, sweep_keys
from gneiss_core.base.names import JUDGE_COLUMN
from gneiss_core.base.wording import counted, percent
from gneiss_core.documents.conversion import as_categories, as_numbers, by_frequency, normalize_category
from gneiss_core.ensemble.presets import distinct_titles
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import IS_EMPTY, kept_sql
from gneiss_core.samples.labels import ColumnLabels, Labels
from gneiss_core.samples.sample import ROW, Sample, per_sample

# With fewer of either kind, an interval is wider than 35 points.
ENOUGH_OF_EACH = 30


@dataclass(frozen=True, eq=False)
class Truth:
    """The labelled rows of a sample, and why figures from them may not hold."""

    sample: Sample
    table: pa.Table  # gneiss_row, is_good
    good: int
    bad: int
    caveats: list[str]
    column: str | None  # of the sample, if it gives labels

    def __bool__(self) -> bool:
        return self.good + self.bad > 0

    def caveats_for(self, settings: Sequence[Setting]) -> list[str]:
        is_circular = any(self.column in setting.own_columns for setting in settings)
        circular = "A rule with a gate on the column that gives the labels is judged against itself."
        return [*self.caveats, circular] if is_circular else self.caveats

    def grouped(self, **keys: str) -> pd.DataFrame:
        measures = {"labelled": "count(*)", "good": "count_if(is_good)::BIGINT"}
        sql = grouping_sql(self.sample, keys, measures, f"signals JOIN truth USING ({ROW})")
        return self.sample.query(sql, truth=self.table)


@per_sample(8)
def truth_of(sample: Sample, labels: Labels, only_random: bool = False) -> Truth:
    source = None if only_random else labels.from_column
    verdicts = np.full(sample.info.documents, np.nan) if source is None else _column_verdicts(sample, source).copy()
    covered = np.count_nonzero(~np.isnan(verdicts))
    marks = {
        row: m
        for row, m in labels.marks.items()
        if 0 <= row < len(verdicts) and (m.origin == "random" or not only_random)
    }
    verdicts[list(marks)] = [mark.is_good for mark in marks.values()]
    rows = np.flatnonzero(~np.isnan(verdicts))
    good, bad = int(np.nansum(verdicts)), int(np.sum(verdicts == 0))

    caveats = []
    if only_random and (labels.from_column or len(marks) < len(labels.marks)):
        caveats.append(f"Only the {counted(len(marks), 'mark')} of the random draw count, as chosen on the Label tab.")
    if min(good, bad) < ENOUGH_OF_EACH:
        caveats.append(
            f"{good:,} good and {bad:,} bad labels are too few for these figures to hold. "
            f"Aim for {ENOUGH_OF_EACH} of each."
        )
    if len(rows) < len(verdicts):
        if chosen := sum(mark.origin != "random" for mark in marks.values()):
            caveats.append(
                f"The labels are not a random draw: {chosen:,} of {len(rows):,} were picked in another way. "
                "The figures describe only these documents."
            )
        if source is not None:
            caveats.append(
                f"The column labels {percent(covered / len(verdicts))} of the sample, which may not be a random draw."
            )
    if source is not None and source.column == JUDGE_COLUMN:
        caveats.append("These labels are model-labelled, so the figures measure agreement with that model.")
    return Truth(
        sample,
        pa.table({ROW: rows, "is_good": verdicts[rows] == 1}),
        good,
        bad,
        caveats,
        source.column if source else None,
    )


@per_sample(4)
def _column_verdicts(sample: Sample, source: ColumnLabels) -> np.ndarray:
    """1 for good, 0 for bad, NaN for neither."""
    if source.good_from is not None and source.bad_up_to is not None:
        numbers = as_numbers(sample.field(source.column)).to_numpy()
        return np.select([numbers >= source.good_from, numbers <= source.bad_up_to], [1.0, 0.0], np.nan)
    strings = as_categories(sample.field(source.column)).fill_null("")
    is_good = pc.is_in(strings, pa.array(map(normalize_category, source.good_values), pa.large_string())).to_numpy()
    return np.where(pc.equal(strings, "").to_numpy(), np.nan, is_good)


def column_values(sample: Sample, name: str, most: int = 100) -> list[str]:
    """The commonest values of a column, to choose the good ones from."""
    return [value for value in by_frequency(as_categories(sample.field(name)))["values"][:most].to_pylist() if value]


def _scores(is_kept: np.ndarray, groups: pd.DataFrame, truth: Truth) -> pd.DataFrame:
    kept, kept_good = (is_kept @ groups[name].to_numpy(float) for name in ("labelled", "good"))
    labelled, good = by_cluster(groups, "labelled"), by_cluster(groups, "good")
    estimates = {
        "precision": allowing_for_clusters(wilson_interval(kept_good, kept), is_kept @ good, is_kept @ labelled),
        "recall": allowing_for_clusters(
            wilson_interval(kept_good, np.full_like(kept, truth.good)), is_kept @ good, good.sum(axis=0)
        ),
    }
    columns = {f"{name}_{end}": values for name, found in estimates.items() for end, values in found._asdict().items()}
    return pd.DataFrame(columns | {"f1": 2 * kept_good / np.maximum(kept + truth.good, 1)})


def accuracy(truth: Truth, settings: Sequence[Setting]) -> pd.DataFrame:
    """A row a setting. Precision is the good share of what is kept, and recall the kept share of what is good."""
    for setting in settings:
        truth.sample.prepare(setting)
    verdicts = {f"kept_{index}": kept_sql(setting) for index, setting in enumerate(settings)}
    groups = truth.grouped(**verdicts)
    scores = _scores(groups[list(verdicts)].to_numpy(bool).T, groups, truth)
    return scores.assign(setting=distinct_titles(settings))


def accuracy_sweep(truth: Truth, setting: Setting, threshold: str) -> pd.DataFrame:
    truth.sample.prepare(setting)
    stops = slider_stops(truth.sample, setting, threshold)
    groups = truth.grouped(**sweep_keys(setting, threshold, stops))
    return _scores(kept_at(groups, np.arange(len(stops))), groups, truth).assign(threshold=stops)


@per_sample(8)
def suggestions(sample: Sample, truth: Truth, setting: Setting) -> pd.DataFrame:
    """For each threshold, the nearest slider stop with the best F1, if it beats the current one. The best first."""
    rows = []
    for name, definition in setting.used_thresholds.items():
        curve = accuracy_sweep(truth, setting, name)
        now = int(np.searchsorted(curve["threshold"], setting.thresholds[name]))
        best = np.flatnonzero(curve["f1"] == curve["f1"].max())
        if now not in best:
            rows.append({"name": name, "title": definition.title, **curve.iloc[best[np.abs(best - now).argmin()]]})
    return pd.DataFrame(rows).sort_values("f1", ascending=False, ignore_index=True) if rows else pd.DataFrame()


def next_random_row(sample: Sample, done: Sequence[int]) -> int | None:
    """The order is fixed by the row numbers alone, so it is the same in every tab and after a restart."""
    found = sample.query(
        f"SELECT {ROW} FROM signals WHERE NOT {IS_EMPTY} AND {ROW} NOT IN (FROM done) ORDER BY hash({ROW} + 1) LIMIT 1",
        done=pa.table({ROW: pa.array(done, pa.int64())}),
    )
    return next(iter(found[ROW].tolist()), None)


def next_near_row(sample: Sample, setting: Setting, threshold: str, done: Sequence[int]) -> int | None:
    """From each side of the threshold in turn."""
    rows, seen = chain(*zip_longest(*nearest_rows(sample, setting, threshold, len(done) + 1))), set(done)
    return next((row for row in rows if row is not None and row not in seen), None)
