"""Builds Arrow tables from loose rows and reconciles their types, without changing a value.

Where one column holds values of several types, such as 7 and "seven", it becomes a JSON column.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pydantic_core

from gneiss_core.base.errors import GneissError

JSON = pa.json_(pa.large_string())
CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError)
# Arrow cannot store much more, so a column that is nested deeper becomes a JSON column.
MAX_DEPTH = 30
# A column for each key would cost rows times keys. Past this many, the rare keys share one JSON column.
MAX_WIDTH, RARE_SHARE = 500, 0.01
OTHER_FIELDS = "gneiss_other_fields"
LARGE_DICTIONARY = 1000


def to_json(value: Any) -> bytes:
    return pydantic_core.to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=str)


def table_from_rows(rows: Sequence[dict[str, Any]]) -> pa.Table:
    names, rare = common_and_rare_keys(rows)
    columns = {name: array_of([row.get(name) for row in rows]) for name in names}
    if rare:
        columns[OTHER_FIELDS] = _json_array([{k: v for k, v in row.items() if k in rare} or None for row in rows])
    return pa.table(columns)


def common_and_rare_keys(rows: Sequence[dict[str, Any]]) -> tuple[list[str], set[str]]:
    counts = Counter(chain.from_iterable(rows))
    rare = (
        {key for key, count in counts.items() if count < RARE_SHARE * len(rows)} if len(counts) > MAX_WIDTH else set()
    )
    return [key for key in counts if key not in rare], rare


def gathered(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """With these columns among its other fields."""
    moved = [name for name in table.column_names if name in {*names, OTHER_FIELDS}]
    rows = [{k: v for k, v in row.items() if v is not None} or None for row in python_rows(table.select(moved))]
    return table.drop_columns(moved).append_column(OTHER_FIELDS, _json_array(rows))


def table_from_frame(frame: Any) -> pa.Table:
    """Of a pandas DataFrame, whose columns may hold any Python object."""
    try:
        columns = [
            array_of(values.where(values.notna(), None).tolist()) if values.dtype == object else pa.array(values)
            for _, values in frame.items()
        ]
    except ValueError as error:
        raise GneissError(f"The documents hold text that is not valid Unicode: {error}") from error
    return pa.table(columns, distinct_names(map(str, frame.columns)))


def python_values(values: pa.Array | pa.ChunkedArray) -> list[Any]:
    if isinstance(values.type, pa.JsonType):
        return [value and json.loads(value) for value in values.to_pylist()]
    if pa.types.is_timestamp(values.type) and values.type.unit == "ns":
        return [value and value.isoformat() for value in values.to_pylist()]  # a datetime has no nanoseconds
    if (printed := _retyped(values.type, "float", pa.string())) != values.type:  # as `parse_numbers` does
        values = values.cast(printed).cast(_retyped(values.type, "float", pa.float64()))
    return list(values.to_pylist())


def storable(table: pa.Table) -> pa.Table:
    """Without the types that Arrow can read, but cannot filter or write."""
    for index, field in enumerate(table.schema):
        if _depth(field.type) > MAX_DEPTH:
            table = table.set_column(index, field.name, _json_array(table.column(index).to_pylist()))
        elif (
            plain := _retyped(_retyped(field.type, "string_view", pa.string()), "binary_view", pa.binary())
        ) != field.type:
            table = table.set_column(index, field.name, table.column(index).cast(plain))
        if has_large_dictionary(values := table.column(index)):
            table = table.set_column(index, table.field(index), _own_dictionary(values))
    return table


def has_large_dictionary(values: pa.ChunkedArray) -> bool:
    """Every slice of such a column carries all the values of its file."""
    return pa.types.is_dictionary(values.type) and any(len(c.dictionary) > LARGE_DICTIONARY for c in values.chunks)


def _own_dictionary(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """With only the values that occur, in their old order."""
    chunks = []
    for chunk in values.chunks:
        used = pc.unique(chunk.indices).drop_null().sort()
        indices = pc.index_in(chunk.indices, used).cast(values.type.index_type)
        chunks.append(pa.DictionaryArray.from_arrays(indices, chunk.dictionary.take(used), ordered=values.type.ordered))
    return pa.chunked_array(chunks, values.type)


@lru_cache(maxsize=1024)
def _retyped(kind: pa.DataType, old: str, new: pa.DataType) -> pa.DataType:
    """With one type in place of another, at any depth."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_retyped(field.type, old, new)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        listed = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return listed(kind.value_field.with_type(_retyped(kind.value_type, old, new)))
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _retyped(kind.value_type, old, new), kind.ordered)
    return new if str(kind) == old else kind


def _depth(kind: pa.DataType) -> int:
    return sum(1 for _ in _levels(kind))


def _levels(kind: pa.DataType) -> Iterator[list[pa.DataType]]:
    level = [kind]
    while level := [outer.field(index).type for outer in level for index in range(outer.num_fields)]:
        yield level


def python_rows(table: pa.Table) -> list[dict[str, Any]]:
    names = table.column_names
    rows = [dict(zip(names, row, strict=True)) for row in zip(*map(python_values, table.columns), strict=True)]
    if OTHER_FIELDS in names and table[OTHER_FIELDS].type == JSON:
        for row in rows:
            row |= row.pop(OTHER_FIELDS) or {}
    return rows


def cut_like(whole: pa.Table, parts: Sequence[pa.Table]) -> list[pa.Table]:
    """A table that has a row for each row of these parts, in pieces that match them."""
    return [whole[start:end] for start, end in pairwise(accumulate(map(len, parts), initial=0))]


def distinct_names(names: Iterable[str]) -> list[str]:
    """Header cells as column names: trimmed, and numbered where they are blank or repeat."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        name = name.strip() or f"column_{position}"
        while name in taken:
            name = f"{name}_{position}"
        taken[name] = None
    return list(taken)


def common_schema(first: pa.Schema, second: pa.Schema) -> pa.Schema:
    """Every column of either, in a type that can hold the values of both."""
    types = dict(zip(first.names, first.types, strict=True))
    for field in second:
        types[field.name] = _common_type(types.get(field.name, field.type), field.type)
    return pa.schema(types)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Raises `Misfit` if a value would change, such as an integer that is too large for a float."""
    present = set(table.column_names)
    columns = [
        _cast(table[field.name], field) if field.name in present else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


class Misfit(Exception):
    def __init__(self, column: str) -> None:
        self.column = column


def array_of(values: list[Any]) -> pa.Array:
    with suppress(*CONVERSION_ERRORS):
        kind = pa.infer_type(values)
        if _depth(kind) <= MAX_DEPTH and not _is_sparse(kind, values) and _is_faithful(kind, values):
            return pa.array(values)
    return _json_array(values)


def _is_sparse(kind: pa.DataType, values: list[Any]) -> bool:
    fields = sum(map(len, _levels(kind)))
    return fields > MAX_WIDTH and fields * len(values) > len(to_json(values))


def _is_faithful(kind: pa.DataType, values: list[Any]) -> bool:
    """Arrow quietly turns true into 1.0 among floats and 5 into a date among dates, and Parquet cannot store {}."""
    present = [value for value in values if value is not None]
    if pa.types.is_struct(kind):
        return len(kind) > 0 and all(_is_faithful(f.type, [value.get(f.name) for value in present]) for f in kind)
    if pa.types.is_list(kind):
        return _is_faithful(kind.value_type, [item for value in present for item in value])
    types = set(map(type, present))
    return len(types) <= 1 or types == {int, float}


def _json_array(values: list[Any]) -> pa.Array:
    return pa.array([None if value is None else to_json(value).decode() for value in values], JSON)


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    if first == second:
        return first
    first, second = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (first, second))
    if pa.types.is_null(first) or pa.types.is_null(second):
        return second if pa.types.is_null(first) else first
    try:
        schemas = [pa.schema({"value": kind}) for kind in (first, second)]
        both = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        widths = [sum(map(len, _levels(kind))) for kind in (both, first, second)]
        return JSON if widths[0] > MAX_WIDTH + min(widths[1:]) else both
    except CONVERSION_ERRORS:
        return JSON


def _cast(values: pa.ChunkedArray, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    if values.type == field.type:
        return values
    if field.type == JSON:
        return _json_array(python_values(values))
    try:
        return values.cast(field.type)
    except CONVERSION_ERRORS as error:
        raise Misfit(field.name) from error
