"""Replaces one field of a JSON value or an Arrow column, without re-encoding the other fields."""

import json
import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.base.errors import GneissError
from gneiss_core.documents.layout import FieldPath

JSON_WHITESPACE = " \t\r\n"
DELIMITER = re.compile(r"[ \t\r\n]*[{:,]?[ \t\r\n]*")
DECODER = json.JSONDecoder(parse_int=str)  # Python limits the digits of an int.
LIST_TEXT_ERROR = "The text is a list of turns or paragraphs, so cuts cannot be put back. Join it first."


def replace_json_text(source: str, path: FieldPath, text: str) -> str:
    """Return the valid JSON `source` with `text` at `path`. Of duplicate keys, the last is used, as in the reader."""
    start, end = len(source) - len(source.lstrip(JSON_WHITESPACE)), len(source.rstrip(JSON_WHITESPACE))
    for key in path:
        if source[start] != "[":
            *_, (start, end) = _find_member_values(source, start, key)
    if source[start] == "[":
        raise GneissError(LIST_TEXT_ERROR)
    return source[:start] + json.dumps(text, ensure_ascii=source[start:end].isascii()) + source[end:]


def replace_json_members(source: str, key: str, value_json: str) -> str | None:
    """Return the JSON object `source` with `value_json` under every top-level `key`, or None if it has no such key."""
    spans = list(_find_member_values(source, 0, key))
    for start, end in reversed(spans):
        source = source[:start] + value_json + source[end:]
    return source if spans else None


def _find_member_values(source: str, offset: int, key: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each value under `key` in the object that starts at `offset`."""
    while source[offset := _skip_delimiter(source, offset)] != "}":
        name, offset = DECODER.raw_decode(source, offset)
        start = _skip_delimiter(source, offset)
        _, offset = DECODER.raw_decode(source, start)
        if name == key:
            yield start, offset


def _skip_delimiter(source: str, offset: int) -> int:
    match = DELIMITER.match(source, offset)
    assert match is not None
    return match.end()


def replace_column_texts(values: pa.Array, path: FieldPath, texts: Mapping[int, str]) -> pa.Array:
    """Return `values` in the same type, with `texts` at `path`. The keys of `texts` are ascending row indices."""
    if isinstance(values.type, pa.JsonType):
        sources = {row: replace_json_text(values.storage[row].as_py(), path, text) for row, text in texts.items()}
        return pa.ExtensionArray.from_storage(values.type, replace_column_texts(values.storage, (), sources))
    if pa.types.is_struct(values.type):
        children = [
            replace_column_texts(values.field(index), path[1:], texts) if field.name == path[0] else values.field(index)
            for index, field in enumerate(values.type)
        ]
        return pa.StructArray.from_arrays(children, fields=list(values.type), mask=values.is_null())
    if pa.types.is_nested(values.type):
        raise GneissError(LIST_TEXT_ERROR)
    if pa.types.is_dictionary(values.type):
        return replace_column_texts(values.dictionary_decode(), path, texts).dictionary_encode().cast(values.type)
    is_replaced = np.zeros(len(values), bool)
    is_replaced[list(texts)] = True
    return pc.replace_with_mask(values, pa.array(is_replaced), pa.array(texts.values(), values.type))
