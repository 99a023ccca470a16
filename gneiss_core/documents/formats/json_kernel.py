"""Splits the text out of each line of JSON, so that the parser handles only the short remainder."""

import numpy as np
from numpy.typing import NDArray

from gneiss_core.base.kernels import Bytes, Offsets, helper, kernel
from gneiss_core.documents.formats.byte_search import copy_bytes, find_any
from gneiss_core.documents.formats.record_kernels import BACKSLASH, END, QUOTE, SPACE, START

OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET, COLON, COMMA, UNICODE_ESCAPE = b"{}[]:,u"
# By the byte after a backslash; 0 if that is no escape of one character.
ESCAPES = np.zeros(256, np.uint8)
ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
HEX_DIGITS = np.full(256, -1, np.int64)
HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@helper
def _skip_spaces(data: Bytes, position: int, end: int) -> int:
    while position < end and data[position] == SPACE:
        position += 1
    return position


@helper
def _find_value(data: Bytes, position: int, end: int, key: Bytes) -> int:
    """Return the offset of the opening quote of the string under the top-level `key`, which has quotes, or -1."""
    position = _skip_spaces(data, position, end)
    if position == end or data[position] != OPEN_BRACE:
        return -1
    depth, position = 1, position + 1
    while depth:
        start = find_any(data, position, end, (QUOTE, OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET))
        if start == end:
            return -1
        position = start + 1
        if data[start] != QUOTE:
            depth += 1 if data[start] == OPEN_BRACE or data[start] == OPEN_BRACKET else -1
            continue
        position = find_any(data, position, end, (QUOTE, BACKSLASH))
        while position + 1 < end and data[position] != QUOTE:
            position = find_any(data, position + 2, end, (QUOTE, BACKSLASH))
        position = min(position + 1, end)
        matched_count = 0
        while matched_count < min(position - start, len(key)) and data[start + matched_count] == key[matched_count]:
            matched_count += 1
        colon = _skip_spaces(data, position, end)
        if depth == 1 and matched_count == len(key) and colon < end and data[colon] == COLON:
            value = _skip_spaces(data, colon + 1, end)
            return value if value < end and data[value] == QUOTE else -1
    return -1


@helper
def _parse_code_unit(data: Bytes, position: int, end: int) -> int:
    r"""Return the value of the \uXXXX at `position`, or a negative number."""
    if position + 6 > end or data[position] != BACKSLASH or data[position + 1] != UNICODE_ESCAPE:
        return -1
    value = 0
    for index in range(position + 2, position + 6):
        value = value << 4 | HEX_DIGITS[data[index]]
    return value


@helper
def _unescape_string(data: Bytes, position: int, end: int, output: Bytes, offset: int) -> tuple[int, int]:
    """Copy the string whose content starts at `position`. Return the ends in `data`, -1 if invalid, and in `output`."""
    while True:
        stop = find_any(data, position, end, (QUOTE, BACKSLASH))
        if stop + 1 >= end:
            return -1, offset
        offset = copy_bytes(output, offset, data, position, stop)
        if data[stop] == QUOTE:
            return stop + 1, offset
        code_point, position = int(ESCAPES[data[stop + 1]]), stop + 2
        if not code_point:
            code_point, position = _parse_code_unit(data, stop, end), stop + 6
            low = _parse_code_unit(data, position, end) if 0xD800 <= code_point < 0xDC00 else -1
            if 0xDC00 <= low < 0xE000:
                code_point, position = 0x10000 + (code_point - 0xD800 << 10) + low - 0xDC00, position + 6
            if code_point < 0 or 0xD800 <= code_point < 0xE000:
                return -1, offset
        continuation_count = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)
        output[offset] = (0, 0xC0, 0xE0, 0xF0)[continuation_count] | code_point >> 6 * continuation_count
        for index in range(continuation_count):
            output[offset + 1 + index] = 0x80 | code_point >> 6 * (continuation_count - 1 - index) & 0x3F
        offset += 1 + continuation_count


@helper
def _has_control_byte(data: Bytes) -> bool:
    is_found = False
    for index in range(len(data)):  # With no early exit, LLVM vectorises it.
        is_found |= data[index] < SPACE
    return is_found


@kernel
def split_json_texts(
    data: Bytes,
    records: Offsets,
    key: Bytes,
    placeholder: Bytes,
    texts: Bytes,
    offsets: NDArray[np.int32],
    others: Bytes,
) -> int:
    """Unescape each record's string under `key` into `texts` and `offsets`.

    Write the records to `others` as one JSON array, with `placeholder` for that string. Return the array's length, or 0
    if a record has no such string or an invalid one.
    """
    length = 0
    for row in range(len(records)):
        start, end = records[row, START], records[row, END]
        value_start = _find_value(data, start, end, key)
        if value_start < 0:
            return 0
        value_end, offsets[row + 1] = _unescape_string(data, value_start + 1, end, texts, offsets[row])
        if value_end < 0 or _has_control_byte(data[value_start:value_end]):
            return 0
        others[length] = COMMA if row else OPEN_BRACKET
        length = copy_bytes(others, length + 1, data, start, value_start)
        length = copy_bytes(others, length, placeholder, 0, len(placeholder))
        length = copy_bytes(others, length, data, value_end, end)
    others[length] = CLOSE_BRACKET
    return length + 1
