"""Numba kernels that find the records of CSV and JSON Lines in a buffer of UTF-8."""

import numpy as np

from gneiss_core.base.kernels import Bytes, Offsets, helper, kernel
from gneiss_core.documents.formats.byte_search import copy_bytes, find_any

LF, CR, SPACE, QUOTE, BACKSLASH = b'\n\r "\\'
DOUBLE_QUOTING, BACKSLASH_QUOTING, NO_QUOTING = range(3)
COMPLETE, INCOMPLETE, MALFORMED = range(3)
# The columns of a table of records. EXTENT counts cells up to the last non-empty one, and is 0 for a blank record.
START, END, LINE, CELL_COUNT, EXTENT, QUOTING = range(6)
RECORD_FIELD_COUNT = 6


@helper
def _is_blank(data: Bytes, start: int, end: int) -> bool:
    while start < end and (data[start] == SPACE or 9 <= data[start] <= CR):
        start += 1
    return start == end


@kernel
def scan_lines(
    data: Bytes, position: int, stop: int, is_final: bool, line: int, records: Offsets
) -> tuple[int, int, int]:
    """Fill `records` with the non-blank lines before `stop`. Return the next position and line, and the count."""
    count = 0
    while position < stop and count < len(records):
        end = find_any(data, position, len(data), (LF,))
        if end == len(data) and not is_final:
            break
        end = min(end + 1, len(data))
        if not _is_blank(data, position, end):
            records[count, START], records[count, END], records[count, LINE] = position, end, line
            count += 1
        position, line = end, line + 1
    return position, line, count


@helper
def _parse_record(
    data: Bytes,
    position: int,
    is_final: bool,
    delimiter: int,
    quoting: int,
    skips_space: bool,
    keeps_line_endings: bool,
    output: Bytes,
    output_offset: int,
    cell_ends: Offsets,
) -> tuple[int, int, int, int, int]:
    """Return the status, end, line count, cell count and extent of the CSV record at `position`.

    Its first `len(cell_ends)` cells are unescaped into `output`. Without a delimiter, pass LF.
    """
    end, line_count, cell_count, extent, is_blank = len(data), 1, 0, 0, True
    escape = BACKSLASH if quoting == BACKSLASH_QUOTING else QUOTE
    while True:
        is_written = cell_count < len(cell_ends)
        while skips_space and position < end and data[position] == SPACE:
            position += 1
        cell_start = position
        if quoting != NO_QUOTING and position < end and data[position] == QUOTE:
            position, is_blank = position + 1, False
            while True:
                stop = find_any(data, position, end, (QUOTE, LF, CR, escape))
                if stop + 1 >= end and not is_final:
                    return INCOMPLETE, end, 0, 0, 0
                if stop == end:
                    return MALFORMED, end, 0, 0, 0
                if is_written:
                    output_offset = copy_bytes(output, output_offset, data, position, stop)
                byte, following = int(data[stop]), int(data[stop + 1]) if stop + 1 < end else -1
                position = stop + 1
                if (byte == QUOTE and following == QUOTE) or (byte == BACKSLASH and following in (QUOTE, BACKSLASH)):
                    byte, position = following, position + 1
                elif byte == QUOTE:
                    break
                elif byte == CR and following == LF:
                    if not keeps_line_endings:
                        continue
                elif byte != BACKSLASH:
                    byte, line_count = byte if keeps_line_endings else LF, line_count + 1
                if is_written:
                    output[output_offset] = byte
                    output_offset += 1
            is_filled = position - cell_start > 2
        else:
            position = find_any(data, position, end, (delimiter, LF, CR))
            is_filled = not _is_blank(data, cell_start, position)
            if is_written:
                output_offset = copy_bytes(output, output_offset, data, cell_start, position)
        if is_written:
            cell_ends[cell_count] = output_offset
        cell_count += 1
        if is_filled:
            extent, is_blank = cell_count, False
        if not is_final and (position == end or (position + 1 == end and data[position] == CR)):
            return INCOMPLETE, end, 0, 0, 0
        if position == end or data[position] == LF or data[position] == CR:
            is_crlf = position + 1 < end and data[position] == CR and data[position + 1] == LF
            return COMPLETE, min(position + 1 + is_crlf, end), line_count, cell_count, max(extent, int(not is_blank))
        if data[position] != delimiter:
            return MALFORMED, position, 0, 0, 0
        position += 1


@kernel
def scan_csv(
    data: Bytes,
    position: int,
    stop: int,
    is_final: bool,
    line: int,
    records: Offsets,
    delimiter: int,
    quotings: Offsets,
    skips_space: bool,
    column_count: int,
) -> tuple[int, int, int, int]:
    """Fill `records` with those that start before `stop`. Return the status, next position and line, and the count.

    The scan ends early at a record that is incomplete, or whose quotes are malformed under every quoting.
    """
    no_output, no_cells, count = np.empty(0, np.uint8), np.empty(0, np.int64), 0
    while position < stop and count < len(records):
        best, best_quoting = (MALFORMED, 0, 0, 0, 0), 0
        for quoting in quotings:
            parsed = _parse_record(
                data, position, is_final, delimiter, quoting, skips_space, False, no_output, 0, no_cells
            )
            status, _, _, cell_count, extent = parsed
            is_valid = status == COMPLETE and (extent == 0 or extent <= column_count <= cell_count)
            if is_valid or status == INCOMPLETE or quoting == quotings[0]:
                best, best_quoting = parsed, quoting
            if is_valid or status == INCOMPLETE:
                break
        status, end, line_count, cell_count, extent = best
        if status == COMPLETE and line_count > 1 and cell_count < column_count:
            last = end - 1 - (data[end - 2] == CR)
            if data[last - 1] == QUOTE and data[last - 2] == delimiter:
                status = MALFORMED  # The quote that ends it may open a cell of the next record.
        if status != COMPLETE:
            return status, position, line, count
        for field, value in enumerate((position, end, line, cell_count, extent, best_quoting)):
            records[count, field] = value
        position, line, count = end, line + line_count, count + 1
    return COMPLETE, position, line, count


@kernel
def decode_csv(
    data: Bytes,
    records: Offsets,
    delimiter: int,
    skips_space: bool,
    keeps_line_endings: bool,
    column_count: int,
    output: Bytes,
) -> Offsets:
    """Unescape the first `column_count` cells of each record into `output`, and return the cells' offsets."""
    offsets = np.zeros(len(records) * column_count + 1, np.int64)
    for row in range(len(records)):
        first = row * column_count
        cell_ends = offsets[first + 1 : first + 1 + column_count]
        start, quoting = records[row, START], records[row, QUOTING]
        _parse_record(
            data, start, True, delimiter, quoting, skips_space, keeps_line_endings, output, offsets[first], cell_ends
        )
    return offsets
