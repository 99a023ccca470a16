"""Writes tables of documents as Parquet, JSON Lines or CSV."""

import bz2
import csv
import io
import lzma
import re
from collections.abc import Iterable
from compression import zstd
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Self

import lz4.frame
import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import is_our_column
from gneiss_core.base.storage import atomic
from gneiss_core.documents.columns import python_rows, python_values, to_json
from gneiss_core.documents.compressions import COMPRESSION_SUFFIXES
from gneiss_core.documents.formats.formulas import guarded
from gneiss_core.documents.sources import Source
from gneiss_core.documents.spool import Spool, coalesced

FORMATS = {".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv"}
COMPRESSORS: dict[str, Any] = {
    # Four times as fast as zlib. Reading stays with zlib, because ISA-L loses the last rows before a break.
    ".gz": lambda path: igzip.open(path, "wb", compresslevel=1),  # type: ignore[no-untyped-call]
    ".zst": lambda path: zstd.open(path, "wb", level=1),
    ".xz": lambda path: lzma.open(path, "wb", preset=1),  # noqa: SIM115 - the writer closes it
    ".bz2": lambda path: bz2.open(path, "wb"),  # noqa: SIM115
    ".lz4": lambda path: lz4.frame.open(path, "wb"),
}
LONG_VALUE_BYTES = 200


def output_format(path: Path) -> str:
    name = Path(path.name.lower())
    is_compressed = name.suffix in COMPRESSORS
    found = FORMATS.get(name.with_suffix("").suffix if is_compressed else name.suffix)
    if found is None or (is_compressed and found == "parquet"):
        raise GneissError(
            f"Cannot tell which format to write from the name {path.name!r}. "
            "End it in .parquet, .jsonl or .csv; the last two may be followed by .gz, .zst, .xz, .bz2 or .lz4."
        )
    return found


def require_writable(path: Path, inputs: Iterable[Source]) -> None:
    """Checks an output before any work is done."""
    output_format(path)
    if path.is_dir():
        raise GneissError(f"{path} is a folder. Name a file to write.")
    if path.exists() and any(source.path and source.path.resolve() == path.resolve() for source in inputs):
        raise GneissError(f"{path} is also an input. Write to another file.")


def names_format(name: str, suffix: str) -> bool:
    """Whether a file name already says that the file is in the format of this suffix."""
    stem, dot, last = re.sub(r"\.(nd)?json\b", ".jsonl", name.lower()).rpartition(".")
    return (stem + COMPRESSION_SUFFIXES.get(dot + last, dot + last)).endswith(suffix)


class TableWriter:
    """Writes tables to a file in the format that its name says.

    Parquet and CSV need all the columns before the first row. Unless the tables are known to have one
    schema, they wait on disk beside the file until the writer is closed.
    """

    def __init__(self, path: Path, has_one_schema: bool = False, rows_per_group: int | None = None) -> None:
        self.path, self._format, self._rows_per_group = path, output_format(path), rows_per_group
        self._spool = None if has_one_schema or self._format == "jsonl" else Spool(path.with_name(f"{path.name}.spool"))
        self._files = ExitStack()
        self._sink: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._files:
            if self._spool and not error_type:
                for table in coalesced(self._spool.tables()):
                    self._write(table.select(sorted(table.column_names, key=is_our_column)))

    def write(self, table: pa.Table) -> None:
        (self._spool.append if self._spool else self._write)(table)

    def write_lines(self, lines: Iterable[bytes]) -> None:
        """Rows that are JSON already."""
        self._stream().write(b"".join(line if line.endswith(b"\n") else line + b"\n" for line in lines))

    def _write(self, table: pa.Table) -> None:
        if self._format == "jsonl":
            write_json_lines([table], self._stream())
        elif self._format == "csv":
            with_header = self._sink is None
            self._stream().write(_as_csv(table, with_header))
        else:
            self._sink = self._sink or self._files.enter_context(_parquet_writer(self.path, table))
            if len(table):
                self._sink.write_table(table, self._rows_per_group)

    def _stream(self) -> Any:
        if self._sink is None:
            opener = COMPRESSORS.get(self.path.suffix.lower(), lambda plain: plain.open("wb"))
            self._sink = self._files.enter_context(opener(self.path))
        return self._sink


def _parquet_writer(path: Path, first: pa.Table) -> pq.ParquetWriter:
    """Documents do not repeat, so a dictionary or statistics of their text would only cost time."""
    short = [name for name in first.column_names if first[name].nbytes <= LONG_VALUE_BYTES * len(first)]
    return pq.ParquetWriter(path, first.schema, use_dictionary=short, write_statistics=short, write_page_checksum=True)


def write_file(tables: Iterable[pa.Table], path: Path) -> None:
    """The file appears whole or not at all."""
    with atomic(path) as draft, TableWriter(draft) as writer:
        for table in tables:
            writer.write(table)


def write_json_lines(tables: Iterable[pa.Table], stream: IO[bytes]) -> None:
    for table in tables:
        stream.write(b"\n".join([*map(to_json, python_rows(table)), b""]))


def _as_csv(table: pa.Table, with_header: bool) -> bytes:
    """For spreadsheets: with a byte-order mark, and an apostrophe before text that would run as a formula."""
    text = io.StringIO()
    writer = csv.writer(text)
    if with_header:
        text.write("\ufeff")
        writer.writerow(map(_cell, table.column_names))
    writer.writerows(zip(*(map(_cell, python_values(values)) for values in table.columns), strict=True))
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list | bytes):
        return to_json(value).decode()
    return guarded(value) if isinstance(value, str) else value
