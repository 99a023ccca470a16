"""The input's own columns as signals, for the gates and slices that users add."""

from collections.abc import Iterable, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.documents.conversion import as_categories, as_numbers, describe_invalid_numbers, parse_numbers
from gneiss_core.documents.fields import find_field
from gneiss_core.signals.catalogue import STANDARD, Signal


def with_own_columns(signals: pa.Table, documents: Sequence[pa.Table], requested: Iterable[Signal]) -> pa.Table:
    """Null where the column is missing. A number is also null for an empty document, which no gate may keep."""
    for signal in requested:
        if signal.own_column is not None:
            is_empty = reduce(pc.and_, (signals[standard.column].is_null() for standard in STANDARD))
            chunks = [chunk for table in documents for chunk in read_signal(table, signal).chunks]
            values = pa.chunked_array(chunks, signal.arrow_type)
            signals = signals.append_column(
                signal.column, values if signal.kind == "category" else pc.if_else(is_empty, None, values)
            )
    return signals


def read_signal(table: pa.Table, signal: Signal) -> pa.ChunkedArray:
    values = find_field(table, signal.own_column or "")
    return convert_to_signal(pa.chunked_array([pa.nulls(len(table))]) if values is None else values, signal)


def convert_to_signal(values: pa.ChunkedArray, signal: Signal) -> pa.ChunkedArray:
    return as_categories(values).cast(signal.arrow_type) if signal.kind == "category" else as_numbers(values)


def find_number_errors(columns: Iterable[str], table: pa.Table) -> dict[int, str]:
    """Return an error message for each row that holds neither a number nor a null in one of `columns`."""
    errors: dict[int, str] = {}
    for name in columns:
        if (values := find_field(table, name)) is not None:
            errors |= describe_invalid_numbers(name, values, parse_numbers(values).invalid_rows)
    return errors
