"""Documents that a person looks at, with their signals: pasted, uploaded, or from a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.analysis.inspection import Inspection, inspect, reason_title
from gneiss_core.base.errors import GneissError
from gneiss_core.base.provenance import Provenance
from gneiss_core.base.wording import size
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.documents.fields import find_matching_fields, flattened
from gneiss_core.documents.problems import Unreadable
from gneiss_core.documents.reader import Reader, what_was_scored
from gneiss_core.documents.sampling import FILE, LINE, sampled_texts
from gneiss_core.documents.sources import Source
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import number_sql
from gneiss_core.ensemble.verdicts import verdicts
from gneiss_core.samples.sample import ROW, Sample
from gneiss_core.signals.catalogue import Signal
from gneiss_core.signals.from_text import score_texts, signal_table, signals_of
from gneiss_core.signals.own_columns import find_number_errors, with_own_columns

MAX_PASTED_BYTES = 10_000_000
MAX_LISTED = 2000
SNIPPET_CHARACTERS = 160


@dataclass(frozen=True, eq=False)
class ScoredDocuments:
    texts: pa.Array
    places: list[str]
    signals: pa.Table
    models: Provenance
    available: tuple[Signal, ...]  # the signals that these models gave
    tables: Sequence[pa.Table]  # the documents' own columns, in order
    rows: Sequence[int] = ()  # in their sample
    unreadable: Unreadable = field(default_factory=Unreadable)
    has_more: bool = False
    notes: Sequence[str] = ()
    sample: Sample | None = None

    def __len__(self) -> int:
        return len(self.texts)

    def text(self, index: int) -> str:
        return self.texts[index].as_py() or ""

    def signals_for(self, setting: Setting) -> list[Signal]:
        """A pasted text has no columns of its own. It fails a gate on one, and the verdict says why."""
        return [*self.available, *(s for s in setting.signals if s.own_column is not None)]

    def obstacle(self, setting: Setting) -> str | None:
        for table in self.tables if self.sample is None else ():  # A sample checks its whole columns.
            for error in find_number_errors(setting.gate_columns, table).values():
                return f"In these documents, {error}."
        return setting.obstacle(self.models, self.signals_for(setting))

    def inspect(self, index: int, setting: Setting) -> Inspection:
        return inspect(self._with_own_columns(setting).slice(index, 1), setting, self.available)

    def overview(self, setting: Setting) -> pd.DataFrame:
        """A row a document, with columns named for people."""
        kept, reasons = verdicts(self._with_own_columns(setting), setting).to_pydict().values()
        starts = pc.utf8_slice_codeunits(self.texts.fill_null(""), 0, SNIPPET_CHARACTERS).to_pylist()
        return pd.DataFrame(
            {
                "Verdict": [["Kept" if is_kept else "Dropped"] for is_kept in kept],
                "Document": [" ".join(start.split()) for start in starts],
                **{signal.title: self.signals[signal.column].to_pandas() for signal in self.available},
                "Reason": ["" if is_kept else reason_title(why) for is_kept, why in zip(kept, reasons, strict=True)],
                "From": self.places,
            }
        )

    def _with_own_columns(self, setting: Setting) -> pa.Table:
        tables = self.tables
        if self.sample and any(len(find_matching_fields(tables[0], name)) > 1 for name in setting.own_columns):
            # Only the whole sample tells which spelling each row's file has.
            tables = [pa.table({name: self.sample.field(name).take(list(self.rows)) for name in setting.own_columns})]
        return with_own_columns(self.signals, tables, setting.signals)


def read_pasted(text: str, models: ModelSet) -> ScoredDocuments:
    encoded = text.encode(errors="replace")
    if len(encoded) > MAX_PASTED_BYTES:
        raise GneissError(
            f"Pasted text can be up to {size(MAX_PASTED_BYTES)}, and this is {size(len(encoded))}. Upload it as a file."
        )
    texts = pa.array([encoded], pa.large_string())
    no_columns = pa.table([texts], ["text"]).select([])
    return ScoredDocuments(
        texts, ["Pasted"], score_texts(texts, models), models.provenance, signals_of(models), [no_columns]
    )


def read_files(sources: Sequence[Source], options: ReadOptions, models: ModelSet) -> ScoredDocuments:
    """The first documents only: a table of more would be no use to pick from."""
    reader = Reader.from_sources(sources, options)
    batches, tables = [], []
    places: list[str] = []
    for batch in reader:
        batches.append(batch)
        tables.append(batch.table[: MAX_LISTED - len(places)])
        places += [f"{batch.file}, line {line}" for line in batch.lines[: MAX_LISTED + 1]]
        if len(places) > MAX_LISTED:
            break
    texts = pa.concat_arrays([batch.texts for batch in batches])[:MAX_LISTED]
    return ScoredDocuments(
        texts,
        places[:MAX_LISTED],
        score_texts(texts, models),
        models.provenance,
        signals_of(models),
        tables,
        unreadable=reader.unreadable,
        has_more=len(places) > MAX_LISTED,
        notes=[*what_was_scored(reader.scored), *reader.notes],
    )


def stored_signals(sample: Sample, rows: Sequence[int]) -> pa.Table:
    wanted = pa.table({ROW: pa.array(rows, pa.int64())})
    within = f"{ROW} BETWEEN {min(rows, default=0)} AND {max(rows, default=0)}"
    found = (
        sample.query(f"FROM signals WHERE {within} AND {ROW} IN (FROM wanted)", wanted=wanted)
        .set_index(ROW)
        .loc[list(rows)]
    )
    return signal_table({s: pa.Array.from_pandas(found[s.column]) for s in sample.info.signals}, len(rows))


def read_rows(sample: Sample, rows: Sequence[int]) -> ScoredDocuments:
    """With the scores that the sample holds."""
    info, documents = sample.info, sample.documents(rows)
    signals = stored_signals(sample, rows)
    fields = flattened(documents)
    addresses = fields[sample.address_column].to_pylist() if sample.address_column else [None] * len(rows)
    origins = zip(addresses, documents[FILE].to_pylist(), documents[LINE].to_pylist(), strict=True)
    places = [str(address or f"{file}, line {line}") for address, file, line in origins]
    return ScoredDocuments(
        sampled_texts(documents), places, signals, info.models, info.signals, [documents], rows, sample=sample
    )


def percentiles(sample: Sample, reading: ScoredDocuments, document: Inspection) -> dict[Signal, float]:
    """The share of a sample that scores lower, for each signal that both got from the same model."""
    shared = [
        signal
        for signal in document.signals
        if signal.kind != "category"
        and signal in sample.info.signals
        and not sample.info.models.differences(reading.models, [signal])
    ]
    if not shared:
        return {}
    shares = ", ".join(f"avg(({s.column} < {number_sql(document.signals[s])})::INT)" for s in shared)
    found = sample.query(f"SELECT {shares} FROM signals").iloc[0]
    return {signal: float(share) for signal, share in zip(shared, found, strict=True) if pd.notna(share)}
