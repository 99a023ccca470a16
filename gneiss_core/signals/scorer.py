"""Where the signals of a batch come from: its text, or its columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Progress, silent
from gneiss_core.base.provenance import COLUMNS, Provenance
from gneiss_core.classifiers.choice import open_models
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.signals.catalogue import EFLAW, Signal
from gneiss_core.signals.from_columns import ColumnScorer
from gneiss_core.signals.from_text import score_texts, signals_of


class Scorer(Protocol):
    @property
    def provenance(self) -> Provenance: ...

    @property
    def signals(self) -> tuple[Signal, ...]:
        """The signals that it gives. The other columns are null."""

    @property
    def rounded(self) -> tuple[str, ...]:
        """The signals that are known to three decimals only."""

    @property
    def notes(self) -> tuple[str, ...]: ...

    def score(self, table: pa.Table, texts: pa.Array | None) -> pa.Table:
        """`texts` is None for a file of scores that has no text column."""


@dataclass(frozen=True)
class ModelScorer:
    models: ModelSet
    workers: int | None = None
    wanted: Collection[Signal] | None = None  # None for all that the models give
    rounded: tuple[str, ...] = ()

    @property
    def provenance(self) -> Provenance:
        return self.models.provenance

    @property
    def signals(self) -> tuple[Signal, ...]:
        # EFLAW comes with the test for blank text, and its being null is what marks an empty document.
        return tuple(s for s in signals_of(self.models) if self.wanted is None or s in self.wanted or s == EFLAW)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.models.manifest.notes

    def score(self, table: pa.Table, texts: pa.Array | None) -> pa.Table:
        return score_texts(texts, self.models, self.workers, self.signals)


def open_scorer(
    models: str, mapping: Mapping[str, str] | None = None, workers: int | None = None, progress: Progress = silent
) -> ModelScorer | ColumnScorer:
    if models == COLUMNS:
        return ColumnScorer(mapping)
    if mapping:
        raise GneissError("Columns can be mapped to signals only with --models columns.")
    return ModelScorer(open_models(models, progress), workers)
