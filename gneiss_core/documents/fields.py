"""Finds the input's own columns, and the fields and list items within them, by their dotted paths."""

import re
from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import listed
from gneiss_core.documents.columns import OTHER_FIELDS, array_of, common_and_rare_keys, python_values

MAX_FIELD_DEPTH = 10
INDEX_PATTERN = re.compile(r"0|[1-9][0-9]{0,8}")


def flattened(table: pa.Table, requested: Collection[str] = ()) -> dict[str, pa.ChunkedArray]:
    """A nested field is called by its path. List items, and the rare ones of very many keys, must be `requested`."""
    fields: dict[str, pa.ChunkedArray] = {}
    for top, column in zip(table.column_names, table.columns, strict=True):
        for name, values in _iter_fields(top, column, requested):
            if name in fields and top == OTHER_FIELDS:  # It is rare in only some of the rows' files.
                values = coalesce_fields(fields[name], values)
            elif name in fields:  # The column "a.b" takes precedence over the field b of the column a.
                values = coalesce_fields(values, fields[name]) if name == top else coalesce_fields(fields[name], values)
            fields[name] = values
    return fields


def coalesce_fields(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    """Unlike Arrow's `coalesce`, this accepts any two types."""
    pairs = zip(python_values(first), python_values(second), strict=True)
    return pa.chunked_array([array_of([fallback if value is None else value for value, fallback in pairs])])


def may_hold_field(column: str, path: str) -> bool:
    return column == OTHER_FIELDS or _is_prefix(column, path)


def find_matching_fields(table: pa.Table, path: str) -> dict[str, pa.ChunkedArray]:
    """Return the fields whose paths equal `path` in any letter case, an exact match first."""
    indices = [index for index, name in enumerate(table.column_names) if may_hold_field(name, path)]
    fields = flattened(table.select(sorted(indices, key=lambda i: table.field(i).name == OTHER_FIELDS)), [path])
    return {name: fields[name] for name in sorted(fields, key=path.__ne__) if name.lower() == path.lower()}


def find_field(table: pa.Table, path: str) -> pa.ChunkedArray | None:
    """Return the field `path`, or else the one that differs from it only in letter case."""
    matches = find_matching_fields(table, path)
    if len(matches) > 1 and path not in matches:
        raise GneissError(f"The column {path!r} could be {listed(list(map(repr, matches)), 'or')}. Use its exact name.")
    return next(iter(matches.values()), None)


def _is_prefix(prefix: str, path: str) -> bool:
    return f"{path}.".lower().startswith(f"{prefix}.".lower())


def _iter_fields(
    name: str, values: pa.ChunkedArray, requested: Collection[str]
) -> Iterator[tuple[str, pa.ChunkedArray]]:
    if pa.types.is_struct(values.type):
        for field, inner in zip(values.type, values.flatten(), strict=True):
            yield from _iter_fields(f"{name}.{field.name}", inner, requested)
        return
    yield name, values
    keys = {path[len(name) + 1 :].partition(".")[0] for path in requested if _is_prefix(name, path)}
    indices = [int(key) for key in keys if INDEX_PATTERN.fullmatch(key)]
    if isinstance(values.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        for index in indices:
            has_item = pc.greater(pc.list_value_length(values), index).fill_null(False).to_numpy()
            items = pc.list_flatten(pc.list_slice(values.filter(has_item), index, index + 1, 1, False))
            yield from _iter_fields(
                f"{name}.{index}", items.take(pa.array(has_item.cumsum() - 1, mask=~has_item)), requested
            )
    # One odd value makes a JSON column of a nested one, and must not hide the fields of the other rows.
    elif isinstance(values.type, pa.JsonType) and name.count(".") < MAX_FIELD_DEPTH:
        objects = [
            {str(i): value[i] for i in indices if i < len(value)} if isinstance(value, list) else value
            for value in python_values(values)
        ]
        objects = [value if isinstance(value, dict) else {} for value in objects]
        prefix, (common, rare) = "" if name == OTHER_FIELDS else f"{name}.", common_and_rare_keys(objects)
        for key in [*common, *(key for key in rare if any(_is_prefix(prefix + key, path) for path in requested))]:
            yield from _iter_fields(
                prefix + key, pa.chunked_array([array_of([o.get(key) for o in objects])]), requested
            )
