"""CSV and TSV, where a malformed record costs only itself, however many lines it has.

Every cell stays a string, because a file cannot say whether NA, null or 007 is meant as text.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.base.kernels import Bytes, Offsets
from gneiss_core.base.wording import counted
from gneiss_core.documents.formats import record_kernels as kernels
from gneiss_core.documents.formats.byte_search import allocate_bytes
from gneiss_core.documents.formats.byte_window import ByteWindow
from gneiss_core.documents.formats.chunks import Block, BlockSize, Chunk, Chunks, Mask
from gneiss_core.documents.formats.decoding import UNDECODABLE, open_as_utf8
from gneiss_core.documents.formats.formulas import unguarded
from gneiss_core.documents.formats.record_kernels import CELL_COUNT, END, EXTENT, LINE, START
from gneiss_core.documents.layout import Dialect, FileLayout
from gneiss_core.documents.problems import Problem
from gneiss_core.documents.text_column import too_large

QUOTING_CODES = {"double": kernels.DOUBLE_QUOTING, "backslash": kernels.BACKSLASH_QUOTING, "none": kernels.NO_QUOTING}
PHYSICAL_LINE = re.compile(rb"[^\r\n]+(?:\r\n?|\n|\Z)|\r\n?|\n")
# After a malformed quote, this many lines that look like records show that the cell has ended.
RESYNC_RECORD_COUNT = 200


class ScannedRecords(NamedTuple):
    data: Bytes
    records: Offsets  # the columns are listed in record_kernels
    malformed: list[Problem]
    offset: int  # of `data` in the stream
    malformed_starts: list[tuple[int, int]]  # the line and the offset in the stream


def read_delimited(stream: IO[bytes], layout: FileLayout, block_size: BlockSize) -> Iterator[Block | Problem]:
    if layout.dialect is None:  # The file has no record.
        return
    stream, column_count = open_as_utf8(stream, layout.encoding), len(layout.columns)
    stream.read(layout.first_offset)
    header_line = layout.first_line if layout.has_header else 0
    for data, records, malformed, *_ in scan_records(
        stream, layout.dialect, column_count, layout.first_line, block_size
    ):
        records = records[(records[:, EXTENT] > 0) & (records[:, LINE] > header_line)]
        is_valid = has_column_count(records, column_count)
        for line, cell_count in records[~is_valid][:, [LINE, CELL_COUNT]].tolist():
            reason = f"{counted(cell_count, 'cell')} in a table of {counted(column_count, 'column')}"
            malformed.append(Problem(message=f"the row is malformed ({reason})", line=line))
        yield from sorted(malformed, key=lambda problem: problem.line or 0)
        if len(records := records[is_valid]):
            yield Block(records[:, LINE], partial(_decode_block, data, records, layout.dialect, layout.columns))


def has_column_count(records: Offsets, column_count: int) -> Mask:
    """Empty cells after the last column are allowed."""
    return (records[:, EXTENT] <= column_count) & (column_count <= records[:, CELL_COUNT])


def scan_records(
    stream: IO[bytes], dialect: Dialect, column_count: int, line: int, block_size: BlockSize
) -> Iterator[ScannedRecords]:
    """Locate the records of a UTF-8 stream that starts at `line`. A `column_count` of 0 means unknown."""
    window = ByteWindow(stream, block_size.byte_count)
    while not window.is_exhausted:
        records = np.empty((min(block_size.row_count, len(window.data)), kernels.RECORD_FIELD_COUNT), np.int64)
        malformed: list[Problem] = []
        starts: list[tuple[int, int]] = []
        count, stop, status = 0, window.block_end, kernels.MALFORMED
        while status == kernels.MALFORMED and len(malformed) < block_size.row_count:
            status, window.position, line, added_count = _scan(
                window, window.position, stop, line, records[count:], dialect, column_count
            )
            count += added_count
            if status == kernels.MALFORMED or (status == kernels.INCOMPLETE and window.is_full):
                resumption = _find_next_record(window, dialect, column_count)
                if resumption is None:
                    status = kernels.INCOMPLETE
                    break
                starts.append((line, window.offset + window.position))
                window.position, line_count = resumption
                span = f" in lines {line:,} to {line + line_count - 1:,}" if line_count > 1 else ""
                malformed.append(Problem(message=f"the row is malformed (unbalanced quotes{span})", line=line))
                line, status = line + line_count, kernels.MALFORMED
        if is_too_long := status == kernels.INCOMPLETE and window.is_full:
            malformed.append(Problem(message=too_large(), line=line))
        yield ScannedRecords(window.data, records[:count], malformed, window.offset, starts)
        if is_too_long:
            window.skip_line()
            line += 1
        elif not window.is_final and (status == kernels.INCOMPLETE or window.position == len(window.data)):
            window.refill()


def _scan(
    window: ByteWindow, position: int, stop: int, line: int, records: Offsets, dialect: Dialect, column_count: int
) -> tuple[int, int, int, int]:
    quotings = np.array([QUOTING_CODES[quoting] for quoting in dialect.quotings], np.int64)
    syntax = (ord(dialect.delimiter or "\n"), quotings, dialect.skips_initial_space, column_count)
    return kernels.scan_csv(window.data, position, stop, window.is_final, line, records, *syntax)


def _find_next_record(window: ByteWindow, dialect: Dialect, column_count: int) -> tuple[int, int] | None:
    """Return the end and the line count of the malformed record at the window's position, or None to read more.

    Either a cell holds a bare quote, and a later line closes that cell, or a quote is never closed, and the lines
    that follow are records. The next line with an unpaired quote tells which.
    """
    delimiter = re.escape(dialect.delimiter or "\n").encode()
    opens_cell = re.compile(rb'(?:[^"]*%s *)?"(?:"")*(?!"|%s|\r?$)' % (delimiter, delimiter))
    opens_later_cell = re.compile(rb'[^"]*%s"' % delimiter)  # even one that starts with a line break or a delimiter
    closes_cell = re.compile(rb'(?<!")(?:"")*"(?:%s|\r?$)' % delimiter)
    record = np.empty((1, kernels.RECORD_FIELD_COUNT), np.int64)
    first_line, candidate, record_count, other_count = b"", None, 0, 0
    for index, match in enumerate(PHYSICAL_LINE.finditer(window.data.data, window.position)):
        first_line = first_line or match[0]
        if index == 0 or not (text := match[0]).strip():
            continue
        here = (match.start(), index)
        status = _scan(window, match.start(), match.start() + 1, 0, record, dialect, column_count)[0]
        if status == kernels.INCOMPLETE:
            return candidate or here if window.is_full else None
        is_record = status == kernels.COMPLETE and (not column_count or has_column_count(record, column_count)[0])
        is_unpaired = text.count(b'"') % 2 == 1
        if (opens_cell.match(text) and (is_record or is_unpaired)) or (
            is_record
            and is_unpaired
            and column_count > 1
            and _resembles_record(text, first_line, dialect)
            and opens_later_cell.match(text)
        ):
            return candidate or here
        if is_unpaired and closes_cell.search(text):
            candidate, record_count, other_count = None, 0, 0
        elif is_record and _resembles_record(text, first_line, dialect):
            candidate, record_count = candidate or here, record_count + 1
            if record_count == RESYNC_RECORD_COUNT:
                return candidate
        elif candidate and (other_count := other_count + 1) > 2 * record_count:
            candidate, record_count, other_count = None, 0, 0
    return (candidate or (len(window.data), index + 1)) if window.is_final else None


def _resembles_record(line: bytes, first_line: bytes, dialect: Dialect) -> bool:
    """Whether `line` starts with a number as the malformed record does, or else has no delimiter before a space."""
    if dialect.delimiter is None:
        return True
    number = re.compile(rb"\d+%s" % re.escape(dialect.delimiter.encode()))
    if number.match(first_line):
        return bool(number.match(line))
    return dialect.skips_initial_space or f"{dialect.delimiter} ".encode() not in line


def decode_cells(data: Bytes, records: Offsets, dialect: Dialect, column_count: int) -> pa.Array:
    """Return the first `column_count` cells of each record, row by row, as one binary array."""
    output = allocate_bytes(int((records[:, END] - records[:, START]).sum()))
    syntax = (ord(dialect.delimiter or "\n"), dialect.skips_initial_space, dialect.is_gneiss_output, column_count)
    offsets = kernels.decode_csv(data, records, *syntax, output)
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, output))])


def _decode_block(
    data: Bytes, records: Offsets, dialect: Dialect, columns: tuple[str, ...], mask: Mask | None
) -> Chunks:
    records = records if mask is None else records[mask]
    cells = decode_cells(data, records, dialect, len(columns))
    try:
        cells = cells.cast(pa.string())
    except pa.ArrowInvalid:
        is_valid = np.array([_is_utf8(data[start:end]) for start, end in records[:, [START, END]].tolist()])
        for line in records[~is_valid, LINE].tolist():
            yield Problem(message=f"{UNDECODABLE}; if the encoding is wrong, pass --encoding", line=line)
        records, cells = records[is_valid], cells.filter(is_valid.repeat(len(columns))).cast(pa.string())
    values = [cells.take(np.arange(index, len(cells), len(columns))) for index in range(len(columns))]
    if dialect.is_gneiss_output:
        values = list(map(_remove_formula_guards, values))
    yield Chunk(pa.table(values, list(columns)), records[:, LINE].copy())


def _is_utf8(data: Bytes) -> bool:
    with suppress(UnicodeDecodeError):
        str(data.data, "utf-8")
        return True
    return False


def _remove_formula_guards(cells: pa.Array) -> pa.Array:
    may_be_guarded = pc.starts_with(cells, "'")
    replacements = pa.array(map(unguarded, cells.filter(may_be_guarded).to_pylist()), pa.string())
    return pc.replace_with_mask(cells, may_be_guarded, replacements)
