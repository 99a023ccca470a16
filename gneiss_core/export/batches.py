"""An Arrow batch in, a scored batch out: what Spark, datatrove, Ray Data and the like are given."""

import os
from collections.abc import Sequence
from functools import cache

import pyarrow as pa

from gneiss_core.base.errors import GneissError
from gneiss_core.base.provenance import OFFICIAL, models_behind
from gneiss_core.base.storage import home
from gneiss_core.classifiers.choice import open_models
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.documents.columns import storable
from gneiss_core.documents.text_column import extract_texts
from gneiss_core.documents.text_selection import TextColumnError, get_named_path
from gneiss_core.ensemble.column_audit import require_valid_table
from gneiss_core.ensemble.deciding import score_and_decide
from gneiss_core.ensemble.presets import DEFAULT_SETTING
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.catalogue import TOKENS
from gneiss_core.signals.recipe import Recipe
from gneiss_core.signals.scorer import ModelScorer


def score_batch[Batch: (pa.RecordBatch, pa.Table)](
    batch: Batch,
    models: str | os.PathLike[str] = OFFICIAL,
    setting: Setting | str | os.PathLike[str] = DEFAULT_SETTING,
    text_column: str | Sequence[str] | None = None,
    workers: int = 1,
) -> Batch:
    """The batch with the columns that `gneiss score` adds. Signals that the setting does not use are null.

    The text is in `text_column`, or else in a column with a usual name, so a verdict never depends on the batch.
    The models, and a setting that is named, are loaded once a process.
    """
    chosen: Setting = setting if isinstance(setting, Setting) else _setting(os.fspath(setting))
    require_valid_table(chosen, table := storable(pa.table(batch)), "this batch")
    scored = score_table(table, os.fspath(models), chosen, text_column, workers)
    if isinstance(batch, pa.Table):
        return scored
    return pa.record_batch(
        [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in scored.columns], scored.schema
    )


def score_table(
    table: pa.Table, models: str, setting: Setting, text_column: str | Sequence[str] | None, workers: int
) -> pa.Table:
    """The caller must check the columns of the gates in `setting`."""
    opened, usual_columns = _models(models)
    try:
        path = get_named_path(table, [text_column] if isinstance(text_column, str) else text_column or usual_columns)
    except TextColumnError as error:
        raise GneissError(f"In this batch, {error.question}. Name it with text_column.") from None
    texts, faults = extract_texts(table, path)
    for row, fault in faults.items():
        raise GneissError(f"Cannot score row {row} of this batch: {fault}.")
    scorer = ModelScorer(opened.only(models_behind(setting.signals)), workers, [*setting.signals, TOKENS])
    return score_and_decide([table], texts, scorer, setting)[0]


@cache
def _models(choice: str) -> tuple[ModelSet, tuple[str, ...]]:
    return open_models(choice), Recipe(models=choice).with_bundled_options().text_columns


@cache
def _setting(choice: str) -> Setting:
    return Workspace(home()).setting(choice)
