"""A scored sample: its signals in DuckDB, its documents left on disk."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cached_property, lru_cache, partial, wraps
from pathlib import Path
from typing import Annotated, Any, cast

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import Field, model_validator

from gneiss_core.base.checksums import verify
from gneiss_core.base.database import connect
from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import all_cores
from gneiss_core.base.names import column, digest, is_our_column
from gneiss_core.base.progress import Progress, Step
from gneiss_core.base.provenance import Provenance
from gneiss_core.base.storage import Record
from gneiss_core.base.wording import counted, listed
from gneiss_core.documents.conversion import describe_invalid_numbers, holds_numbers, parse_numbers
from gneiss_core.documents.fields import coalesce_fields, find_matching_fields, flattened, may_hold_field
from gneiss_core.documents.layout import FieldPath
from gneiss_core.documents.planner import StoredPlan
from gneiss_core.documents.problems import Unreadable
from gneiss_core.documents.sampling import FILE, LINE, TEXT_PATH, sampled_texts
from gneiss_core.documents.selection import Clusters
from gneiss_core.ensemble.editing import list_decisive_columns
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import IS_EMPTY, slice_column, slice_number_sql
from gneiss_core.signals.catalogue import STANDARD, Signal, category_called, score_of
from gneiss_core.signals.own_columns import convert_to_signal
from gneiss_core.signals.recipe import Recipe

INFO_FILE, DOCUMENTS_FILE, SIGNALS_FILE = "sample.json", "documents.parquet", "signals.parquet"
ROW = column("row")
CLUSTER = "cluster"
PREVIEW_GROUPS = 8
OPEN_SAMPLES = 4
# More clusters than this are pooled at random, which keeps their variance and bounds the cost of a query.
MOST_CLUSTERS = 32
MAX_ERROR_FRACTION = 0.25  # of the values under a gate


class SampleInfo(Record):
    kind = "sample"

    format: int = 3
    name: str
    created: datetime
    origin: str
    seed: int
    # Shared by the copies that rescoring makes, so that they share their labels.
    documents_id: str
    documents: int
    tokens: int
    has_text: bool
    corpus_documents: int
    corpus_is_estimated: bool = False
    models: Provenance
    signals: tuple[Signal, ...]
    rounded: tuple[str, ...] = ()
    unreadable: Unreadable = Unreadable()
    notes: tuple[str, ...] = ()
    clusters: Clusters | None = None  # None if each document was drawn by itself
    recipe: Recipe | None = None  # None in format 1
    input_plan: StoredPlan | None = Field(default=None, exclude_if=lambda plan: plan is None)  # from format 3
    later_files: tuple[Annotated[str, Field(pattern=r"^[\w-]+\.parquet$")], ...] = ()  # of signals that were added

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: Any) -> Any:
        """It noted that documents came in clusters, but not where the row groups began; and it only named signals."""
        if isinstance(fields, dict) and fields.get("format") == 1:
            is_clustered = "Neighbouring documents can be alike" in str(fields.get("notes"))
            added = Provenance.model_validate(fields.get("models")).added
            signals = [score_of(name) if name in added else name for name in fields.get("signals") or ()]
            return fields | {"format": 2, "clusters": {} if is_clustered else None, "signals": signals}
        return fields


class Sample:
    """Its contents never change, so one instance serves every visitor and can key a cache."""

    def __init__(self, folder: Path, info: SampleInfo) -> None:
        self.folder, self.info = folder, info
        self.caches: dict[object, Any] = {}
        self._attached: set[str] = set()
        self._beyond_preview: dict[str, bool] = {}
        self._number_errors: dict[str, tuple[int, str]] = {}
        self._lock = threading.Lock()

    @staticmethod
    def open(folder: Path) -> Sample:
        info = SampleInfo.read(folder / INFO_FILE)
        free_deleted_samples()
        with _opening:
            sample = _open_samples.pop(folder, None)
            _open_samples[folder] = sample = sample if sample and sample.info == info else Sample(folder, info)
            if len(_open_samples) > OPEN_SAMPLES:
                _open_samples.pop(next(iter(_open_samples))).caches.clear()
        return sample

    def close(self) -> None:
        """Frees its memory now, though a tab may still refer to it."""
        with self._lock:
            self.caches.clear()
            self._attached.clear()
            for name in ("_database", "preview", "clusters"):
                self.__dict__.pop(name, None)

    def verify(self) -> None:
        """The documents can be gigabytes, so they have a checksum for each page in place of this."""
        try:
            verify(self.folder, [SIGNALS_FILE, *self.info.later_files])
        except GneissError as error:
            raise GneissError(f"The sample {self.info.name!r} cannot be used, so load it again. {error}") from error

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        self.verify()
        database = connect()
        with self._reading(), ExitStack() as files:
            sources: dict[str, str] = {}  # A later file replaces the columns of a classifier that was retrained.
            for number, name in enumerate([SIGNALS_FILE, *self.info.later_files]):
                file = files.enter_context(pq.ParquetFile(self.folder / name))
                sources |= dict.fromkeys(file.schema_arrow.names, f"file{number}")
                database.register(
                    f"file{number}", pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
                )
            current = {ROW, *(signal.column for signal in (*STANDARD, *self.info.signals))}
            columns = ", ".join(f"{source}.{name}" for name, source in sources.items() if name in current)
            joined = " POSITIONAL JOIN ".join(f"file{number}" for number in range(1 + len(self.info.later_files)))
            database.execute(f"CREATE TABLE signals AS SELECT {columns} FROM {joined}")
        return database

    def query(self, sql: str, **tables: pa.Table | pd.DataFrame) -> pd.DataFrame:
        """Runs SQL over `signals`, which has gneiss_row and a column for each signal, and any tables given."""
        with self._lock:
            cursor = self._database.cursor()
        with cursor:
            for name, table in tables.items():
                cursor.register(name, table)
            return cursor.execute(sql).df()

    def attach(self, name: str, values: pa.ChunkedArray | pa.Array, expression: str = "value") -> None:
        """Adds a column to `signals`, in memory only."""
        with self._lock, self._database.cursor() as cursor:
            if name not in self._attached:
                cursor.register("attached", pa.table({"value": values}))
                cursor.execute(
                    f"CREATE OR REPLACE TABLE signals AS SELECT signals.*, {expression} AS {name} "
                    "FROM signals POSITIONAL JOIN attached"
                )
                self._attached.add(name)

    def remembered(self, expression: str) -> str:
        """A column of `signals` that holds this slow expression's value, a small integer. It is filled on first use."""
        name = f"remembered_{digest(expression)}"
        with self._lock, self._database.cursor() as cursor:
            if name not in self._attached:
                cursor.execute(f"ALTER TABLE signals ADD COLUMN IF NOT EXISTS {name} SMALLINT")
                cursor.execute(f"UPDATE signals SET {name} = {expression}")
                self._attached.add(name)
        return name

    def column_of(self, signal: Signal) -> str:
        """In `signals`. One of the documents' own columns is loaded first."""
        if signal.own_column is not None and signal.column not in self._attached:
            self.attach(
                signal.column,
                convert_to_signal(self.field(signal.own_column), signal),
                "value" if signal.kind == "category" else f"CASE WHEN NOT {IS_EMPTY} THEN value END",
            )
        return signal.column

    @cached_property
    def clusters(self) -> int:
        """How many values the column `cluster` has. There is none if each document was drawn by itself."""
        if self.info.clusters is None:
            return 0
        places = pd.DataFrame({name: self.field(name).to_pandas() for name in (FILE, LINE)})
        codes, count = np.zeros(len(places), np.int64), 0
        for file, lines in places.groupby(FILE)[LINE]:
            parts = np.searchsorted(self.info.clusters.get(str(file), ()), lines, side="right")
            drawn, codes[lines.index] = np.unique(parts, return_inverse=True)
            codes[lines.index] += count
            count += len(drawn)
        pools = np.random.default_rng(0).permutation(count) % MOST_CLUSTERS
        self.attach(CLUSTER, pa.array(pools[codes], pa.int8()))
        return min(count, MOST_CLUSTERS)

    @cached_property
    def preview(self) -> dict[str, pa.ChunkedArray]:
        """The documents' own columns, from rows spread through the sample."""
        with self._documents_file() as file:
            groups = np.unique(np.linspace(0, file.num_row_groups - 1, PREVIEW_GROUPS).astype(int)).tolist()
            fields = flattened(file.read_row_groups(groups))
        return {name: values for name, values in fields.items() if not is_our_column(name)}

    @cached_property
    def numeric_columns(self) -> list[str]:
        return [name for name, values in self.preview.items() if holds_numbers(values)]

    @cached_property
    def address_column(self) -> str | None:
        return next((name for name in self.preview if name.lower().rpartition(".")[2] in ("url", "uri", "u")), None)

    @cached_property
    def text_paths(self) -> list[FieldPath]:
        """Where the documents keep their text."""
        return [tuple(path) for stored in pc.unique(self.field(TEXT_PATH)).to_pylist() if (path := json.loads(stored))]

    def signals_for(self, setting: Setting) -> list[Signal]:
        return [*self.info.signals, *(s for s in setting.signals if s.own_column and self._has_field(s.own_column))]

    def _has_field(self, name: str) -> bool:
        """The preview may miss a key that few rows have."""
        if name not in self.preview and name not in self._beyond_preview:
            try:
                self._beyond_preview[name] = bool(self.field(name))
            except GneissError:
                self._beyond_preview[name] = False
        return self._beyond_preview.get(name, True)

    def obstacle(self, setting: Setting) -> str | None:
        if absent := [repr(name) for name in setting.own_columns if not self._has_field(name)]:
            return f"It needs a column called {listed(absent)}, and there is none."
        for name in setting.gate_columns:
            # `gneiss filter` keeps no such row. The counts here agree with it only if a null could not be kept either.
            error_count, first_error = self.count_number_errors(name)
            is_rare = error_count <= MAX_ERROR_FRACTION * self.info.documents
            if error_count and not (is_rare and name in list_decisive_columns(setting)):
                return f"In {counted(error_count, 'document')}, {first_error}."
        return setting.obstacle(self.info.models, self.info.signals)

    def count_number_errors(self, name: str) -> tuple[int, str]:
        """Return how many values of the column `name` are neither numbers nor null, and the first error message."""
        if name not in self._number_errors:
            rows = parse_numbers(values := self.field(name)).invalid_rows
            self._number_errors[name] = len(rows), "".join(describe_invalid_numbers(name, values, rows[:1]).values())
        return self._number_errors[name]

    def prepare(self, setting: Setting) -> None:
        """Raises unless the setting can be applied, and loads any of the documents' own columns that it uses."""
        if obstacle := self.obstacle(setting):
            raise GneissError(f"The setting {setting.name!r} cannot be used. {obstacle}")
        for signal in setting.signals:
            self.column_of(signal)
        if slices := setting.slices:
            self.numbered(slice_column(slices), slices.category, slice_number_sql(slices, "value"))

    def numbered(self, name: str, category: Signal, expression: str) -> str:
        """Adds a column with a small integer for each `value` of a category. It is worked out once a value."""
        source = self.column_of(category)
        with self._lock, self._database.cursor() as cursor:
            if name not in self._attached:
                values = f"SELECT value, {expression} AS number FROM (SELECT DISTINCT {source} AS value FROM signals)"
                cursor.execute(f"ALTER TABLE signals ADD COLUMN IF NOT EXISTS {name} SMALLINT")
                cursor.execute(f"UPDATE signals SET {name} = number FROM ({values}) WHERE {source} = value")
                self._attached.add(name)
        return name

    def category(self, name: str) -> Signal:
        signal = category_called(name, self.info.signals)
        if signal.own_column is not None and not self._has_field(name):
            known = listed([*(s.name for s in self.info.signals if s.kind == "category"), *self.preview][:30])
            raise GneissError(f"The sample {self.info.name!r} has no column called {name!r}. It has {known}.")
        return signal

    def field(self, name: str) -> pa.ChunkedArray:
        """One of the documents' own columns, whole. Each input file may spell `name` in another letter case."""
        with self._documents_file() as file:
            fields = find_matching_fields(
                file.read([c for c in file.schema_arrow.names if may_hold_field(c, name)]), name
            )
        if not fields:
            raise GneissError(f"The sample {self.info.name!r} has no column called {name!r}.")
        values, *variants = fields.values()
        for variant in variants:
            files = self.field(FILE)
            is_resolved = pc.is_in(files, pc.unique(files.filter(values.is_valid()))).to_numpy()
            values = coalesce_fields(values, variant.take(pa.array(np.arange(len(files)), mask=is_resolved)))
        return values

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """All the documents in order, a few hundred at a time."""
        with self._documents_file() as file:
            yield from (file.read_row_group(group, columns) for group in range(file.num_row_groups))

    def map_texts[Result](
        self,
        function: Callable[[pa.Array], Result],
        stage: str,
        progress: Progress,
        groups: Sequence[int] | None = None,
    ) -> Iterator[Result]:
        """On all cores, a few hundred documents at a time and in order."""
        columns, groups = [*{path[0] for path in self.text_paths}, TEXT_PATH], groups or range(self.row_groups)

        def run(group: int) -> Result:
            with self._documents_file() as file:
                return function(sampled_texts(file.read_row_group(group, columns, use_threads=False)))

        with ThreadPoolExecutor(all_cores()) as pool:
            for group, result in zip(groups, pool.map(run, groups, buffersize=2 * all_cores()), strict=True):
                yield result
                progress(Step(stage, int(self._group_starts[group + 1]), self.info.documents, "documents"))

    @property
    def row_groups(self) -> int:
        return int(self._footer.num_row_groups)

    def spread_groups(self, byte_count: int) -> list[int]:
        """Row groups from all through the sample that hold about this much."""
        count = min(max(self.row_groups * byte_count // max(self.unpacked_bytes, 1), 1), self.row_groups)
        return [int(group) for group in np.linspace(0, self.row_groups - 1, count)]

    def documents(self, rows: Sequence[int]) -> pa.Table:
        """These rows, in this order, with all their columns. Only the row groups that hold them are read."""
        with self._documents_file() as file:
            groups = (np.searchsorted(self._group_starts, rows, side="right") - 1).tolist()
            tables = {group: file.read_row_group(group) for group in set(groups)}
            starts = self._group_starts
            pieces = [tables[group].slice(row - starts[group], 1) for row, group in zip(rows, groups, strict=True)]
            return pa.concat_tables(pieces) if pieces else file.schema_arrow.empty_table()

    @cached_property
    def _footer(self) -> pq.FileMetaData:
        return pq.read_metadata(self.folder / DOCUMENTS_FILE)

    @cached_property
    def unpacked_bytes(self) -> int:
        stored = sum(self._footer.row_group(group).total_byte_size for group in range(self._footer.num_row_groups))
        return int(stored + 8 * len(self.info.signals) * self.info.documents)

    @cached_property
    def _group_starts(self) -> np.ndarray:
        return np.cumsum([0, *(self._footer.row_group(g).num_rows for g in range(self._footer.num_row_groups))])

    @contextmanager
    def _documents_file(self) -> Iterator[pq.ParquetFile]:
        with (
            self._reading(),
            pq.ParquetFile(
                self.folder / DOCUMENTS_FILE, metadata=self._footer, page_checksum_verification=True
            ) as file,
        ):
            yield file

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException, duckdb.Error) as error:
            raise GneissError(f"The sample {self.info.name!r} is damaged or was deleted: {error}") from error


_open_samples: dict[Path, Sample] = {}  # the most recently used last
_opening = threading.Lock()


def free_deleted_samples() -> None:
    with _opening:
        for folder in [folder for folder in _open_samples if not folder.exists()]:
            _open_samples.pop(folder).close()


def per_sample[Function: Callable[..., Any]](size: int) -> Callable[[Function], Function]:
    """Like lru_cache, for a function of a sample. The results are kept in the sample, and go when it does."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def cached(sample: Sample, *arguments: Any, **named: Any) -> Any:
            if (own := sample.caches.get(function)) is None:
                own = sample.caches[function] = lru_cache(size)(partial(function, sample))
            return own(*arguments, **named)

        return cast(Function, cached)

    return decorate
