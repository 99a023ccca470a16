"""Takes the text out of the column that holds the documents."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.base.wording import size
from gneiss_core.documents.columns import python_values
from gneiss_core.documents.layout import FieldPath

MAX_DOCUMENT_BYTES = 64_000_000


def extract_texts(table: pa.Table, path: FieldPath | None) -> tuple[pa.Array, dict[int, str]]:
    """The text of every row, and for each row whose text is unusable, why."""
    if not path or path[0] not in table.column_names:
        return pa.nulls(len(table), pa.large_string()), {}
    values = table[path[0]]
    with suppress(pa.ArrowException):
        nested = pc.struct_field(values, list(path[1:])) if path[1:] else values
        if is_text_type(nested.type):
            texts = nested.cast(pa.large_string()).combine_chunks()
            texts.validate(full=True)  # Parquet readers do not check that text is UTF-8
            if (pc.max(pc.binary_length(texts)).as_py() or 0) <= MAX_DOCUMENT_BYTES:
                return texts, {}
    return _extract_row_by_row(values, path[1:])


def _extract_row_by_row(values: pa.ChunkedArray, fields: Sequence[str]) -> tuple[pa.Array, dict[int, str]]:
    texts: list[str | None] = []
    faults, rows = {}, None
    with suppress(UnicodeError):
        rows = python_values(values)
    for row in range(len(values)):
        try:
            text = _text_at(rows[row] if rows else python_values(values.slice(row, 1))[0], fields)
            if text and len(text.encode()) > MAX_DOCUMENT_BYTES:
                raise ValueError(too_large())
            texts.append(text)
        except ValueError as error:
            faults[row] = "the text is not valid UTF-8" if isinstance(error, UnicodeError) else str(error)
            texts.append(None)
    return pa.array(texts, pa.large_string()), faults


def _text_at(value: Any, fields: Sequence[str], is_listed: bool = False) -> str | None:
    """Turns and paragraphs are joined by line breaks."""
    if isinstance(value, list):
        return "\n".join(text for item in value if (text := _text_at(item, fields, True)) is not None)
    if isinstance(value, dict) and fields:
        return _text_at(value.get(fields[0]), fields[1:], is_listed)
    if value is None or value != value:  # pandas writes a missing text as NaN
        return None
    if isinstance(value, dict) or fields or (is_listed and not isinstance(value, str | bytes)):
        raise ValueError(f"it has no text there, but {'an object' if isinstance(value, dict) else repr(value)[:40]}")
    return value.decode() if isinstance(value, bytes) else str(value)


def lacks(row: Any, path: Sequence[str]) -> bool:
    """Whether a row has no such key, which is not the same as an empty text."""
    if not path or row is None:
        return False
    if isinstance(row, list):
        return bool(row) and all(lacks(item, path) for item in row)
    return not isinstance(row, dict) or path[0] not in row or lacks(row[path[0]], path[1:])


def too_large() -> str:
    return f"the document is over the limit of {size(MAX_DOCUMENT_BYTES)}"


def is_text_type(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.null())


def label(path: FieldPath) -> str:
    return ".".join(path)
