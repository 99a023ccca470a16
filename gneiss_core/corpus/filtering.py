"""What `gneiss filter` does to a shard."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import compress, groupby
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import column
from gneiss_core.base.provenance import Provenance, models_behind, require_same_models
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.corpus.filter_records import Count, FilterOrder, FilterReceipt, FilterReport, Mix, ShardReport, Totals
from gneiss_core.corpus.shards import Draft
from gneiss_core.documents.reader import Batch
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.ensemble.column_audit import ColumnAudit, list_absent_columns, summarize_audits
from gneiss_core.ensemble.deciding import scored_batches
from gneiss_core.ensemble.rounding import rounding_notes
from gneiss_core.ensemble.setting import Setting
from gneiss_core.signals.catalogue import TOKENS, Signal, category_called
from gneiss_core.signals.from_columns import ColumnScorer
from gneiss_core.signals.from_text import signals_of
from gneiss_core.signals.own_columns import with_own_columns
from gneiss_core.signals.recipe import Recipe
from gneiss_core.signals.scorer import ModelScorer, Scorer

MOST_VALUES = 10_000
Scored = Iterable[tuple[Batch, pa.Table]]


@dataclass(frozen=True)
class Filtering:
    order: FilterOrder
    models: ModelSet | None
    receipt_type = FilterReceipt

    @classmethod
    def of(
        cls,
        setting: Setting,
        recipe: Recipe,
        scorer: Scorer,
        dropped: bool = False,
        scores: bool = False,
        by: str | None = None,
    ) -> Self:
        models = scorer.models if isinstance(scorer, ModelScorer) else None
        if models:
            setting.require_usable(models.provenance, scorer.signals)
            models = (
                models
                if scores
                else models.only(models_behind([*setting.signals, category_called(by or "", scorer.signals)]))
            )
        order = FilterOrder(
            setting=setting,
            models=models.provenance if models else None,
            mapping=recipe.mapping,
            text_column=recipe.text_columns,
            split=recipe.split,
            encoding=recipe.encoding,
            with_dropped=dropped,
            with_scores=scores,
            by=by,
        )
        return cls(order, models)

    @property
    def read_options(self) -> ReadOptions:
        return self.order.recipe.read_options(self.order.setting.gate_columns, keep_lines=True)

    def run(self, drafts: Sequence[Draft], pool: Executor, workers: int) -> Iterator[FilterReceipt]:
        setting = self.order.setting
        for draft, scorer, scored in self._scored(drafts, pool, workers):
            by_reason: dict[str, Count] = {}
            by_slice: dict[bool, dict[str, Count]] = {True: {}, False: {}}
            audit = ColumnAudit.start(setting, [] if self.order.by is None else [self.order.by])
            for batch, table in scored:
                self._write(draft, batch, table)
                _count(table[column("reason")], table, by_reason)
                if self.order.by is not None:
                    self._count_slices(batch, table, category_called(self.order.by, scorer.signals), by_slice)
                audit.update(setting, batch.table, table)
            if self.order.by is not None and category_called(self.order.by, scorer.signals).own_column is None:
                audit.absent_columns = [name for name in audit.absent_columns if name != self.order.by]
            error = audit.get_error(setting, draft.shard.source.name) if draft.files else None
            if error:
                draft.files.clear()
            yield FilterReceipt(
                **draft.finish(*scorer.notes, *rounding_notes(setting, scorer.rounded)),
                models=scorer.provenance if draft.files else None,
                by_reason=by_reason,
                kept_by_slice=by_slice[True],
                lost_by_slice=by_slice[False],
                error=error,
                **dict(audit),
            )

    def _scored(self, drafts: Sequence[Draft], pool: Executor, workers: int) -> Iterator[tuple[Draft, Scorer, Scored]]:
        """Models score all the shards as one stream. Scores from columns are worked out for each shard alone."""
        owners: deque[Draft] = deque()
        wanted = None if self.order.with_scores else [*self.order.setting.signals, TOKENS]
        if wanted and self.models and self.order.by:
            wanted.append(category_called(self.order.by, signals_of(self.models)))

        def batches(some: Iterable[Draft]) -> Iterator[Batch]:
            for draft in some:
                for batch in draft.batches():
                    owners.append(draft)
                    yield batch
                    if batch.has_fixed_schema and list_absent_columns(self.order.setting, batch.table):
                        break  # The shard will be left unfinished.

        for together in [drafts] if self.models else [[draft] for draft in drafts]:
            scorer: Scorer = (
                ModelScorer(self.models, wanted=wanted) if self.models else ColumnScorer(self.order.mapping)
            )
            stream = scored_batches(batches(together), scorer, self.order.setting, pool, workers)
            yield from ((draft, scorer, scored) for draft, scored in groupby(stream, lambda _: owners.popleft()))
            yield from ((draft, scorer, ()) for draft in together if not draft.reader.documents)

    def _count_slices(
        self, batch: Batch, scored: pa.Table, category: Signal, tallies: dict[bool, dict[str, Count]]
    ) -> None:
        values = with_own_columns(scored, [batch.table], [category])[category.column].fill_null("")
        for is_kept, tally in tallies.items():
            theirs = pc.equal(scored[column("kept")], is_kept)
            _count(values.filter(theirs), scored.select([TOKENS.column]).filter(theirs), tally)
            if len(tally) > MOST_VALUES:
                raise GneissError(
                    f"--by takes a column of up to {MOST_VALUES:,} values, and {self.order.by!r} has more."
                )

    def _write(self, draft: Draft, batch: Batch, scored: pa.Table) -> None:
        kept, with_scores = scored[column("kept")], self.order.with_scores
        if batch.raw_lines is not None and not with_scores:
            draft.writer("kept", batch).write_lines(compress(batch.raw_lines, kept.to_pylist()))
        else:
            draft.write("kept", batch, (scored if with_scores else batch.table).filter(kept))
        if self.order.with_dropped:
            reason = column("reason")
            own = batch.table.select([name for name in batch.table.column_names if name.lower() != reason])
            dropped = scored if with_scores else own.append_column(reason, scored[reason])
            draft.write("dropped", batch, dropped.filter(pc.invert(kept)))

    def models_of(self, receipts: Sequence[FilterReceipt]) -> Provenance | None:
        origins = {receipt.models for receipt in receipts if receipt.models}
        require_same_models(origins, self.order.setting.signals)
        return min(origins, key=str, default=self.order.models)

    def concluding_notes(self, receipts: Sequence[FilterReceipt]) -> list[str]:
        return summarize_audits(self.order.setting, {receipt.input: receipt for receipt in receipts if receipt.files})

    def report(self, receipts: Sequence[FilterReceipt], notes: list[str]) -> FilterReport:
        return FilterReport(
            setting=self.order.setting,
            models=self.models_of(receipts),
            totals=Totals.of(receipts),
            mix=None if self.order.by is None else Mix.of(receipts),
            notes=notes,
            shards=[
                ShardReport(input=r.input, files=list(r.files), totals=Totals.of([r]), unreadable=r.unreadable)
                for r in receipts
            ],
        )


def _count(keys: pa.ChunkedArray, scored: pa.Table, tally: dict[str, Count]) -> None:
    encoded = keys.combine_chunks().dictionary_encode()
    codes, tokens = encoded.indices.to_numpy(), scored[TOKENS.column].fill_null(0).to_numpy()
    for key, documents, total in zip(
        encoded.dictionary.to_pylist(), np.bincount(codes), np.bincount(codes, tokens), strict=True
    ):
        count = Count(documents=int(documents), tokens=int(total))
        tally[key] = tally[key] + count if key in tally else count
