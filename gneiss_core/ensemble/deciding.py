"""Batches of documents with their signals and verdicts added."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from gneiss_core.base.batching import batched
from gneiss_core.base.names import column
from gneiss_core.base.progress import Progress, silent
from gneiss_core.base.provenance import Provenance
from gneiss_core.documents.columns import cut_like
from gneiss_core.documents.finding import Inputs
from gneiss_core.documents.reader import Batch, Reader, what_was_scored
from gneiss_core.ensemble.column_audit import ColumnAudit, audit_batches, summarize_audits
from gneiss_core.ensemble.rounding import rounding_notes
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.verdicts import verdicts
from gneiss_core.signals.catalogue import BUILT_IN
from gneiss_core.signals.own_columns import with_own_columns
from gneiss_core.signals.recipe import Recipe
from gneiss_core.signals.scorer import ModelScorer, Scorer

# However few its rows, a batch takes about as much memory as this many short ones.
FEWEST_ROWS = 100


def with_verdicts(
    tables: Sequence[pa.Table], signals: pa.Table, setting: Setting, models: Provenance
) -> list[pa.Table]:
    """Each table's own columns, then ours, which replace any from an earlier run. `signals` runs through them all."""
    decided = verdicts(with_own_columns(signals, tables, setting.signals), setting)
    unasked = {signal.column for signal in BUILT_IN.values() if signal.is_on_request and signal not in setting.signals}
    signals = signals.drop_columns([name for name in signals.column_names if name in unasked])
    ours = _side_by_side(signals, decided).append_column(column("models"), pa.repeat(str(models), len(signals)))
    replaced = set(ours.column_names)
    return [
        _side_by_side(table.select([name for name in table.column_names if name.lower() not in replaced]), added)
        for table, added in zip(tables, cut_like(ours, tables), strict=True)
    ]


def _side_by_side(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table([*left.columns, *right.columns], schema=pa.schema([*left.schema, *right.schema]))


def score_and_decide(
    tables: Sequence[pa.Table], texts: pa.Array | None, scorer: Scorer, setting: Setting
) -> list[pa.Table]:
    """Adds verdicts once it is clear that the setting suits the scores. A column that a table lacks has no values."""
    signals = scorer.score(tables[0], texts)  # only a ColumnScorer reads the table, and it is given one at a time
    setting.require_usable(scorer.provenance, scorer.signals)
    return with_verdicts(tables, signals, setting, scorer.provenance)


def scored_batches(
    batches: Iterable[Batch], scorer: Scorer, setting: Setting, pool: Executor, workers: int
) -> Iterator[tuple[Batch, pa.Table]]:
    """In order. Whole batches go to the pool, so that reading and writing go on while it scores."""
    if isinstance(scorer, ModelScorer):
        scorer = replace(scorer, workers=1)
        runs = batched(batches, lambda batch: (batch.size, max(len(batch), FEWEST_ROWS)))
    else:  # it learns about the columns as it goes, so it must see each batch, in order
        runs, workers = ([batch] for batch in batches), 1

    def score(run: list[Batch]) -> Iterator[tuple[Batch, pa.Table]]:
        texts = run[0].texts if len(run) == 1 else pa.concat_arrays([batch.texts for batch in run])
        tables = score_and_decide([batch.table for batch in run], texts if run[0].text_path else None, scorer, setting)
        return zip(run, tables, strict=True)

    return chain.from_iterable(map(score, runs) if workers == 1 else pool.map(score, runs, buffersize=workers))


class ScoringRun:
    """Every row of some files in order, with its scores and verdict. `notes` are complete once it has been read."""

    def __init__(
        self, inputs: Inputs, recipe: Recipe, scorer: Scorer, setting: Setting, cores: int, progress: Progress = silent
    ) -> None:
        self.reader = Reader.from_sources(inputs.sources, recipe.read_options(setting.gate_columns), progress)
        self.notes = [*inputs.notes, *scorer.notes]
        self._scorer, self._setting, self._cores = scorer, setting, cores

    def __iter__(self) -> Iterator[pa.Table]:
        setting, audits = self._setting, dict[str, ColumnAudit]()
        with ThreadPoolExecutor(self._cores) as pool:
            scored = scored_batches(self.reader, self._scorer, setting, pool, self._cores)
            yield from (table for _, table in audit_batches(setting, scored, audits))
        self.notes += [
            *self.reader.notes,
            *what_was_scored(self.reader.scored),
            *summarize_audits(setting, audits),
            *rounding_notes(self._setting, self._scorer.rounded),
        ]
