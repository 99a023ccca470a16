"""Opens the table in a file with the format reader that its layout names."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Annotated

import pyarrow as pa
from pydantic import AfterValidator, Field

from gneiss_core.documents.columns import distinct_names
from gneiss_core.documents.containers import Allowance, open_seekable, open_stream
from gneiss_core.documents.formats.chunks import Block, BlockSize, Chunk, Row, Rows, convert_rows
from gneiss_core.documents.formats.columnar import read_arrow, read_parquet
from gneiss_core.documents.formats.decoding import normalize_encoding, open_as_utf8, open_text
from gneiss_core.documents.formats.delimited import read_delimited
from gneiss_core.documents.formats.json_lines import read_json_lines, read_line_rows
from gneiss_core.documents.formats.json_values import extract_rows, read_json_values
from gneiss_core.documents.formats.prose import Split, read_text, read_wet
from gneiss_core.documents.layout import FileLayout
from gneiss_core.documents.problems import Problem
from gneiss_core.documents.sources import Source
from gneiss_core.documents.text_selection import may_choose

# Stored only if it was given, so that a record without it is unchanged.
EncodingOption = Annotated[
    str | None, AfterValidator(lambda name: name and normalize_encoding(name)), Field(exclude_if=lambda name: not name)
]
MIN_REOPENED_BYTES = 1 << 16  # A smaller Parquet file is decoded in less time than a second open takes.
type TableItems = Iterator[Block | Chunk | Problem]


@dataclass(frozen=True)
class ReadOptions:
    text_columns: tuple[str, ...] = ()  # a file's text is in the first of these that it has
    split: Split = "file"
    encoding: str | None = None  # of CSV and plain text; None to detect it
    text_is_optional: bool = False  # a file of scores need not carry the documents
    keep_lines: bool = False
    # Given a table and its texts, what else makes a row unusable.
    row_faults: Callable[[pa.Table, pa.Array | None], dict[int, str]] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoding", self.encoding and normalize_encoding(self.encoding))

    @property
    def requires_text(self) -> bool:
        return not self.text_is_optional or not may_choose(self.text_columns)


def read_table(
    source: Source, raw: IO[bytes], layout: FileLayout, options: ReadOptions, allowance: Allowance, size: BlockSize
) -> TableItems:
    """Yield the records of a file that is neither an archive nor a workbook."""
    if layout.format in ("parquet", "arrow"):
        with open_seekable(raw, layout.compressions, allowance) as stream:
            if layout.format == "arrow":
                yield from read_arrow(stream, False, allowance, size)
            else:
                is_reopenable = (
                    stream is raw and bool(source.path or source.uploader) and source.size >= MIN_REOPENED_BYTES
                )
                yield from read_parquet(stream, source, is_reopenable, allowance, size)
        return
    with open_stream(raw, layout.compressions, allowance) as stream:
        if layout.format == "arrow_stream":
            yield from read_arrow(stream, True, allowance, size)
        elif layout.format == "csv":
            yield from read_delimited(stream, layout, size)
        elif layout.format == "jsonl" and not layout.orientation:
            yield from read_json_lines(
                open_as_utf8(stream, layout.encoding), layout.text_path, options.keep_lines, size
            )
        else:
            yield from convert_rows(_read_rows(source.name, stream, layout, options.split, size), size)


def _read_rows(name: str, stream: IO[bytes], layout: FileLayout, split: Split, size: BlockSize) -> Rows:
    match layout.format:
        case "wet":
            rows = read_wet(stream)
        case "text":
            rows = read_text(open_text(stream, layout.encoding), name, split)
        case "jsonl":
            rows = read_line_rows(open_as_utf8(stream, layout.encoding), size)
        case _:
            rows = read_json_values(open_text(stream, layout.encoding))
    for row in rows:
        yield from extract_rows(row, layout) if layout.orientation and isinstance(row, Row) else [row]


def rename_duplicate_columns(table: pa.Table) -> pa.Table:
    is_distinct = len(set(table.column_names)) == table.num_columns
    return table if is_distinct else table.rename_columns(distinct_names(table.column_names))


def format_sheet_name(file_name: str, layout: FileLayout, title: str) -> str:
    return f"{file_name}, sheet {title}" if len(layout.parts) + len(layout.skipped_sheets) > 1 else file_name
