"""JSON Lines. A stray byte or a syntax error costs only its line."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pydantic_core

from gneiss_core.base.kernels import Bytes, Offsets
from gneiss_core.documents.columns import table_from_rows, to_json
from gneiss_core.documents.formats.byte_search import allocate_bytes
from gneiss_core.documents.formats.byte_window import ByteWindow
from gneiss_core.documents.formats.chunks import Block, BlockSize, Chunk, Chunks, Mask, Row, Rows, convert_rows
from gneiss_core.documents.formats.json_kernel import split_json_texts
from gneiss_core.documents.formats.record_kernels import END, LINE, START, scan_lines
from gneiss_core.documents.layout import FieldPath
from gneiss_core.documents.problems import Problem
from gneiss_core.documents.text_column import too_large

MIN_SPLIT_BYTES = 1 << 19  # A smaller block does not repay loading the kernel.
PLACEHOLDER = "\0gneiss"
PLACEHOLDER_JSON = to_json(PLACEHOLDER)


def read_json_lines(
    stream: IO[bytes], text_path: FieldPath | None, keep_lines: bool, block_size: BlockSize
) -> Iterator[Block | Problem]:
    text_key = text_path[0] if text_path and len(text_path) == 1 else None
    for item in _scan_lines(stream, block_size):
        if isinstance(item, Problem):
            yield item
        else:
            yield Block(item[1][:, LINE], partial(_decode_block, *item, text_key, keep_lines))


def read_line_rows(stream: IO[bytes], block_size: BlockSize) -> Rows:
    for item in _scan_lines(stream, block_size):
        yield from [item] if isinstance(item, Problem) else _parse_lines(*item, keep_lines=False)


def _scan_lines(stream: IO[bytes], block_size: BlockSize) -> Iterator[tuple[Bytes, Offsets] | Problem]:
    window, line = ByteWindow(stream, block_size.byte_count), 1
    if window.data[:3].tobytes() == codecs.BOM_UTF8:
        window.position = 3
    while not window.is_exhausted:
        records, stop = np.empty((min(block_size.row_count, len(window.data)), LINE + 1), np.int64), window.block_end
        window.position, line, count = scan_lines(window.data, window.position, stop, window.is_final, line, records)
        if count:
            yield window.data, records[:count].copy()
        is_incomplete = window.position < stop and count < len(records)
        if is_incomplete and window.is_full:
            yield Problem(message=too_large(), line=line)
            window.skip_line()
            line += 1
        elif not window.is_final and (is_incomplete or window.position == len(window.data)):
            window.refill()


def _decode_block(data: Bytes, records: Offsets, text_key: str | None, keep_lines: bool, mask: Mask | None) -> Chunks:
    records = records if mask is None else records[mask]
    is_large = (records[:, END] - records[:, START]).sum() >= MIN_SPLIT_BYTES
    if text_key is not None and is_large and (table := _decode_with_split_texts(data, records, text_key)) is not None:
        view = data.data
        raw_lines = [view[start:end].tobytes() for start, end, _ in records.tolist()] if keep_lines else None
        yield Chunk(table, records[:, LINE], raw_lines)
    else:
        yield from convert_rows(_parse_lines(data, records, keep_lines), BlockSize(len(data) + 1, len(records)))


def _decode_with_split_texts(data: Bytes, records: Offsets, text_key: str) -> pa.Table | None:
    """Decode the texts straight into Arrow, without the GIL. Return None unless every line is valid and has one."""
    byte_count = int((records[:, END] - records[:, START]).sum())
    texts, others = allocate_bytes(byte_count), allocate_bytes(byte_count + len(records) * len(PLACEHOLDER_JSON) + 2)
    offsets = np.zeros(len(records) + 1, np.int32)
    key, placeholder = (np.frombuffer(value, np.uint8) for value in (to_json(text_key), PLACEHOLDER_JSON))
    if not (length := split_json_texts(data, records, key, placeholder, texts, offsets, others)):
        return None
    with suppress(ValueError):
        rows = pydantic_core.from_json(others[:length].tobytes(), cache_strings="keys")
        if len(rows) == len(records) and all(type(row) is dict and row.get(text_key) == PLACEHOLDER for row in rows):
            column = pa.Array.from_buffers(pa.string(), len(rows), [None, pa.py_buffer(offsets), pa.py_buffer(texts)])
            column.validate(full=True)
            table = table_from_rows(rows)
            return table.set_column(table.column_names.index(text_key), text_key, column)
    return None


def _parse_lines(data: Bytes, records: Offsets, keep_lines: bool) -> Rows:
    view = data.data
    for start, end, line in records.tolist():
        raw_line = view[start:end].tobytes()
        try:
            value = pydantic_core.from_json(raw_line, cache_strings="keys")
            yield create_row(value, line, end - start, raw_line if keep_lines else b"")
        except ValueError as error:
            yield Problem(message=_describe_error(error), line=line)


def create_row(value: Any, line: int, size: int, raw_line: bytes = b"") -> Row | Problem:
    if isinstance(value, str):
        value = {"text": value}
    if isinstance(value, dict) and value:
        return Row(line, value, size, raw_line)
    return Problem(message="it has no fields" if value == {} else "expected a JSON object", line=line)


def _describe_error(error: Exception) -> str:
    if "invalid unicode code point" in str(error):
        return "it is not valid UTF-8, which JSON must be"
    if "surrogate" in str(error) or "end of hex escape" in str(error):
        return "it holds a lone surrogate, which is no character"
    return f"it is not valid JSON ({re.sub(r'line [0-9]+ ', '', str(error))})"
