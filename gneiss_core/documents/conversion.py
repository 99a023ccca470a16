"""The one conversion of a column to numbers or categories. export/column_sql.py applies the same patterns in SQL."""

import re
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gneiss_core.documents.columns import python_values, to_json

WHITESPACE = " \t\r\n"
# Matched in lower case, without surrounding whitespace.
NUMBER_PATTERN = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?$"
NULL_TEXTS = ("", "na", "n/a", "nan", "-nan", "null", "none", "\\n")
BOOLEAN_TEXTS = ("false", "true")
# How writers spell one value differently. 007, 1.10 and a hash such as 1e15 are none of these.
ZERO_FRACTION_PATTERN = r"^(-?[0-9]+)\.0+$"
SCIENTIFIC_PATTERN = r"^-?[0-9](\.[0-9]+)?[eE][-+][0-9]{1,3}$"
CAPITALIZED_BOOLEAN_PATTERN = "^(True|TRUE|False|FALSE)$"
VARIANT = re.compile(f"{ZERO_FRACTION_PATTERN}|{SCIENTIFIC_PATTERN}|{CAPITALIZED_BOOLEAN_PATTERN}")
MIN_VECTORIZED_VALUES = 200  # Arrow compiles a pattern at each call, which takes as long as matching this many.
NUMBER_TYPE_TESTS = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)


class ParsedNumbers(NamedTuple):
    values: pa.ChunkedArray  # float64; null where a value is missing or invalid
    invalid_rows: NDArray[np.intp]


def as_strings(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if not isinstance(values.type, pa.JsonType):
        try:
            return values.cast(pa.large_string())
        except pa.ArrowException:
            pass
    strings = [v if v is None or isinstance(v, str) else to_json(v).decode() for v in python_values(values)]
    return pa.chunked_array([strings], pa.large_string())


def parse_numbers(values: pa.ChunkedArray) -> ParsedNumbers:
    """Strings are parsed, since that is all a CSV holds. Anything but a finite number or a null is invalid."""
    if any(is_type(values.type) for is_type in NUMBER_TYPE_TESTS):
        numbers = _cast_to_doubles(values).to_numpy()
        is_null = np.isnan(numbers)
    else:
        strings = _normalize_number_texts(values)
        parsed = pc.if_else(pc.match_substring_regex(strings, NUMBER_PATTERN), strings, None).cast(pa.float64())
        numbers = pc.coalesce(parsed, pc.index_in(strings, pa.array(BOOLEAN_TEXTS)).cast(pa.float64())).to_numpy()
        is_null = pc.is_in(strings, pa.array(NULL_TEXTS)).to_numpy()
    is_unusable = ~np.isfinite(numbers)
    return ParsedNumbers(
        pa.chunked_array([pa.array(numbers, mask=is_unusable)]), np.flatnonzero(is_unusable & ~is_null)
    )


def as_numbers(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return parse_numbers(values).values


def describe_invalid_numbers(name: str, values: pa.ChunkedArray, rows: NDArray[np.intp]) -> dict[int, str]:
    """Return an error message for each of `rows`, which `parse_numbers` found invalid in the column `name`."""
    messages = {}
    for row, value in zip(rows.tolist(), python_values(values.take(rows)) if len(rows) else (), strict=True):
        advice = f". Name one item by its index, as in {name + '.0'!r}" if isinstance(value, list) else ""
        messages[row] = f"the column {name!r} must hold numbers such as 0.95, and holds {str(value)[:40]!r}{advice}"
    return messages


def holds_numbers(values: pa.ChunkedArray) -> bool:
    """By its type or, for strings, because most of the cells that are filled parse."""
    if pa.types.is_floating(values.type) or pa.types.is_integer(values.type) or pa.types.is_decimal(values.type):
        return True
    if pa.types.is_nested(values.type) or pa.types.is_boolean(values.type):
        return False
    strings = _normalize_number_texts(values)
    filled_count = len(strings) - pc.is_in(strings, pa.array(NULL_TEXTS)).to_numpy().sum()
    return bool(2 * pc.match_substring_regex(strings, NUMBER_PATTERN).to_numpy().sum() > filled_count)


def as_categories(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `normalize_category` of each value. An empty text is null, since a CSV cannot tell the two apart."""
    strings = as_strings(values)
    if len(distinct := pc.unique(strings)) >= MIN_VECTORIZED_VALUES:
        distinct = distinct.filter(pc.match_substring_regex(distinct, f"^$|{VARIANT.pattern}"))
    if not (variants := [text for text in distinct.to_pylist() if text == "" or (text and VARIANT.match(text))]):
        return strings
    indices = pc.index_in(strings, pa.array(variants, strings.type))
    normalized = pa.array((normalize_category(text) or None for text in variants), strings.type)
    return pc.if_else(indices.is_valid(), pc.take(normalized, indices), strings)


def normalize_category(text: str) -> str:
    """Return one spelling for a value, whichever format stored it: 2020.0 is 2020, 1e+3 is 1000 and True is true."""
    if re.fullmatch(SCIENTIFIC_PATTERN, text) and np.isfinite(number := float(text)):
        text = format(Decimal(repr(number)), "f")
    if match := re.fullmatch(ZERO_FRACTION_PATTERN, text):
        return match[1]
    return text.lower() if re.fullmatch(CAPITALIZED_BOOLEAN_PATTERN, text) else text


def by_frequency(strings: pa.ChunkedArray) -> pa.Table:
    """The distinct `values` and their `counts`, the commonest first."""
    frequencies = pa.Table.from_struct_array(pc.value_counts(strings.drop_null()))
    return frequencies.sort_by([("counts", "descending"), ("values", "ascending")])


def _normalize_number_texts(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.ascii_lower(pc.ascii_trim(as_strings(values).fill_null(""), WHITESPACE))


def _cast_to_doubles(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    """A float32 becomes the number that it prints as. Merely widened, its 0.7 would lie below a cut-off of 0.7."""
    if pa.types.is_float16(numbers.type):  # Arrow prints these with a float32's digits
        numbers = pa.chunked_array([numbers.to_numpy().astype(str)], pa.string())
    elif pa.types.is_float32(numbers.type):
        numbers = numbers.cast(pa.string())
    return numbers.cast(pa.float64(), safe=False)
