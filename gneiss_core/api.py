"""The functions at the top of the package, for notebooks and scripts."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from gneiss_core.analysis import solver
from gneiss_core.analysis import sweep as sweeping
from gneiss_core.analysis.amounts import parse_amount, parse_corpus_size, parse_share, share_of_corpus
from gneiss_core.analysis.counting import for_people, usual_unit
from gneiss_core.analysis.learnt import learnt_terms, stored_terms
from gneiss_core.analysis.retention import retention, tied_to
from gneiss_core.analysis.slices import dimension_called, mix
from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import all_cores
from gneiss_core.base.provenance import COLUMNS, OFFICIAL, STARTER
from gneiss_core.base.storage import first_complaint, home, scratch_folder, writable_home
from gneiss_core.charts import comparison, tuning, words
from gneiss_core.charts.mix import mix_chart
from gneiss_core.charts.style import Chart
from gneiss_core.classifiers.choice import choice_parts, installed_state, open_models
from gneiss_core.classifiers.explanation import extremes
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.corpus.byte_tokenizer import GPT2, ByteTokenizer
from gneiss_core.corpus.deduplicating import LOST, with_texts
from gneiss_core.corpus.repeats import DEFAULT_LENGTH, RepeatRemover, tokenized
from gneiss_core.documents.columns import python_values, table_from_frame
from gneiss_core.documents.finding import find_sources
from gneiss_core.documents.formats.prose import Split
from gneiss_core.documents.frames import as_frame
from gneiss_core.documents.layout import FieldPath
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.documents.text_column import extract_texts
from gneiss_core.documents.text_selection import describe_doubt, find_candidate_paths, profile_table
from gneiss_core.documents.writers import write_file
from gneiss_core.ensemble.column_audit import ColumnAudit, summarize_audits
from gneiss_core.ensemble.deciding import ScoringRun, score_and_decide
from gneiss_core.ensemble.presets import DEFAULT_SETTING, PRESETS
from gneiss_core.ensemble.setting import MOST_SLICES, Setting
from gneiss_core.export.pipelines import recipe_of
from gneiss_core.samples import loading
from gneiss_core.samples.building import DEFAULT_SIZE, extend_sample
from gneiss_core.samples.sample import Sample
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.catalogue import STANDARD
from gneiss_core.signals.recipe import Recipe
from gneiss_core.signals.scorer import ModelScorer, Scorer, open_scorer

Location = str | os.PathLike[str]
SettingChoice = Setting | Location
ROWS_AT_ONCE = 4096
TextColumn = str | Sequence[str] | None


@dataclass(frozen=True)
class Result:
    """Figures, and the chart that the app draws from them. A notebook shows the chart."""

    table: pd.DataFrame
    chart: Chart

    def _repr_mimebundle_(self, *arguments: Any, **options: Any) -> Any:
        return self.chart._repr_mimebundle_(*arguments, **options)


def _models(choice: Location) -> ModelSet:
    return _cached_models(os.fspath(choice), installed_state(os.fspath(choice)))


@lru_cache(maxsize=2)
def _cached_models(choice: str, state: str) -> ModelSet:
    return open_models(choice)


def load_setting(choice: SettingChoice = DEFAULT_SETTING) -> Setting:
    """A preset, a setting saved in the app, or a setting file."""
    return choice if isinstance(choice, Setting) else Workspace(home()).setting(os.fspath(choice))


def score(
    documents: Any,
    models: Location = OFFICIAL,
    setting: SettingChoice = DEFAULT_SETTING,
    text_column: TextColumn = None,
    split: Split = "file",
    mapping: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A copy of the documents with the columns that `gneiss score` adds.

    They are a text, a list of texts or rows, a pandas, polars or Arrow table, a batch of `datasets`, or a Path to read.
    `encoding` is that of a CSV or plain text file, and is detected by default.
    """
    recipe, chosen = _recipe(models, text_column, split, mapping, encoding), load_setting(setting)
    scorer = (
        open_scorer(recipe.models, mapping) if recipe.models == COLUMNS or mapping else ModelScorer(_models(models))
    )
    if isinstance(documents, os.PathLike):
        run = ScoringRun(find_sources([os.fspath(documents)]), recipe, scorer, chosen, all_cores())
        with scratch_folder(writable_home()) as scratch:
            write_file(run, scratch / "scored.parquet")
            table = pq.read_table(scratch / "scored.parquet")
        if run.reader.unreadable:
            warnings.warn(f"{run.reader.unreadable} The first is {run.reader.unreadable.problems[0]}.", stacklevel=2)
        scored: pd.DataFrame = table.to_pandas()
        scored.attrs["notes"] = run.notes
        return scored
    return _score_frame(as_frame(documents), recipe, scorer, chosen)


def _texts_of(frame: pd.DataFrame, table: pa.Table, options: ReadOptions) -> tuple[FieldPath | None, pa.Array]:
    profile = profile_table(table)
    paths = find_candidate_paths(profile, options.text_columns, not options.requires_text)
    if len(paths) != 1 and options.requires_text:
        doubt = describe_doubt(profile, paths, options.text_columns)
        raise GneissError(f"In this table, {doubt}. Name it with text_column.")
    path = paths[0] if len(paths) == 1 else None
    texts, faults = extract_texts(table, path)
    if options.row_faults:
        faults |= options.row_faults(table, texts if path else None)
    for row, fault in faults.items():
        raise GneissError(f"Cannot use the row {frame.index.tolist()[row]!r}: {fault}.")
    return path, texts


def _score_frame(frame: pd.DataFrame, recipe: Recipe, scorer: Scorer, setting: Setting) -> pd.DataFrame:
    table = table_from_frame(frame)
    path, texts = _texts_of(frame, table, recipe.read_options(setting.gate_columns))
    (scored,) = score_and_decide([table], texts if path else None, scorer, setting)
    (audit := ColumnAudit.start(setting)).update(setting, table, scored)
    notes = summarize_audits(setting, {"this table": audit})
    ours = scored.column_names[scored.column_names.index(STANDARD[0].column) :]
    added = scored.select(ours).to_pandas().set_axis(frame.index)
    result = pd.concat([frame.loc[:, [str(name).lower() not in added for name in frame.columns]], added], axis=1)
    result.attrs["notes"] = notes
    return result


def _recipe(
    models: Location,
    text_column: TextColumn,
    split: Split,
    mapping: Mapping[str, str] | None,
    encoding: str | None = None,
) -> Recipe:
    columns = (text_column,) if isinstance(text_column, str) else tuple(text_column or ())
    try:
        return Recipe(
            models=os.fspath(models), text_columns=columns, split=split, encoding=encoding, mapping=dict(mapping or {})
        ).with_bundled_options()
    except ValidationError as error:
        raise GneissError(first_complaint(error)) from None


def dedup(
    documents: Any, length: int = DEFAULT_LENGTH, tokenizer: Location = GPT2, text_column: TextColumn = None
) -> pd.DataFrame:
    """A copy of the documents without their repeated passages, and with `repeated_characters`."""
    frame, opened = as_frame(documents), ByteTokenizer.open(os.fspath(tokenizer))
    table, remover = table_from_frame(frame), RepeatRemover(opened, length)
    path, texts = _texts_of(frame, table, _recipe(STARTER, text_column, "file", None).read_options())
    changed: dict[int, str] = {}
    lost = np.zeros(len(frame), np.int64)
    for start in range(0, len(frame), ROWS_AT_ONCE):
        new, lost[start : start + ROWS_AT_ONCE] = remover.remove(tokenized(texts[start : start + ROWS_AT_ONCE], opened))
        changed |= {start + row: text for row, text in new.items()}
    result = frame.assign(**{LOST: lost})
    if path and changed:
        values = python_values(with_texts(table, path, changed, lost)[path[0]].take(list(changed)))
        place = table.column_names.index(path[0])
        column = result.iloc[:, place].astype(
            object if frame.dtypes.iloc[place] == "category" else frame.dtypes.iloc[place]
        )
        column.iloc[list(changed)] = pd.Series(values, dtype=column.dtype).to_numpy()
        result.isetitem(place, cast(Any, column))
    return result


def explain(text: str, classifier: str = "quality", models: Location = OFFICIAL) -> Result:
    """Each word's share of a classifier's log-odds, and a chart of the strongest."""
    opened = _models(models)
    if classifier not in (known := opened.classifiers):
        raise GneissError(f"There is no classifier called {classifier!r}. This set has {', '.join(known)}.")
    found = opened.explain(text, classifier)
    table = pd.DataFrame({"word": map(found.word, range(len(found.starts))), "contribution": found.contributions})
    return Result(table, words.strongest_words_figure(found.strongest(10)).chart())


def learnt(sample: Sample, classifier: str = "quality") -> Result:
    """The words and pairs that raise and lower a classifier's scores most, over a whole sample."""
    table = stored_terms(sample, classifier) if classifier in sample.info.models.fingerprints else None
    if table is None:
        table = learnt_terms(sample, _models(recipe_of(sample).models), classifier)
    return Result(table, words.strongest_words_figure(extremes(table, 15)).chart())


def add_signals(sample: Sample) -> Sample:
    """Scores a saved sample with the classifiers that have been added since, and returns it."""
    return extend_sample(sample, _models(choice_parts(recipe_of(sample).models)[0]))


def load_sample(
    name: str,
    inputs: Location | Sequence[Location] | None = None,
    models: Location = OFFICIAL,
    size: int = DEFAULT_SIZE,
    seed: int = 0,
    text_column: TextColumn = None,
    split: Split = "file",
    mapping: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Sample:
    """Opens a saved sample, or "Demo". With `inputs`, it draws, scores and saves a new one."""
    if inputs is None:
        return Workspace(home()).sample_or_demo(name, lambda: _models(models))
    locations = [os.fspath(inputs)] if isinstance(inputs, str | os.PathLike) else [os.fspath(item) for item in inputs]
    request = loading.SampleRequest(locations, name, _recipe(models, text_column, split, mapping, encoding), size, seed)
    sample = loading.load_sample(request, Workspace(home()))
    if sample.info.unreadable:
        warnings.warn(f"{sample.info.unreadable} See sample.info.unreadable.problems.", stacklevel=2)
    return sample


def sweep(sample: Sample, threshold: str, setting: SettingChoice = DEFAULT_SETTING) -> Result:
    """What the whole rule keeps at each value of one threshold."""
    chosen = load_setting(setting)
    chosen.require_threshold(threshold)
    swept = sweeping.sweep(sample, chosen, threshold)
    chart = tuning.distribution_figure(swept).chart().properties(width=640) & tuning.sweep_figure(
        swept
    ).chart().properties(width=640)
    return Result(for_people(swept.curve), chart.resolve_scale(color="independent"))


def solve(
    sample: Sample,
    budget: str,
    setting: SettingChoice = DEFAULT_SETTING,
    move: str | Sequence[str] | None = None,
    corpus: str | None = None,
    within: str | None = None,
    at_least: str | float | None = None,
) -> solver.Solution:
    """The setting that comes closest to a budget such as "40% of tokens". By default both quality thresholds move.

    `within` a column, every slice keeps that share; or else the whole does, and every slice `at_least` another.
    """
    if at_least is not None and within is None:
        raise GneissError("A share to keep at least of every slice needs a column to slice within.")
    amount = parse_amount(budget)
    target = share_of_corpus(amount, sample, parse_corpus_size(corpus) if corpus else None)
    moved = (move,) if isinstance(move, str) else tuple(move or ())
    category, floor = (
        None if within is None else sample.category(within),
        None if at_least is None else parse_share(str(at_least)),
    )
    found = solver.solve(sample, load_setting(setting), target, amount.unit, moved, category, floor)
    return replace(found, setting=tied_to(sample, found.setting))


def compare(sample: Sample, settings: Sequence[SettingChoice] = (), by: str | None = None) -> Result:
    """What each setting keeps; by default, each preset that the sample allows. `by` a column, a row a slice too."""
    chosen = [*map(load_setting, settings)] or [preset for preset in PRESETS.values() if not sample.obstacle(preset)]
    if by is None:
        kept = retention(sample, chosen)
        return Result(for_people(kept), comparison.retention_chart(kept).properties(width=640))
    dimension, unit = dimension_called(sample, by), usual_unit(sample)
    table = for_people(mix(sample, chosen, dimension, unit, MOST_SLICES)).drop(columns="size")
    return Result(table, mix_chart(mix(sample, chosen, dimension, unit), unit).properties(width=640))
