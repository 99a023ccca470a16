"""The labels of each row of a label column, whose values may be single labels, lists or joined strings."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.base.errors import GneissError
from gneiss_core.documents.columns import array_of
from gneiss_core.documents.conversion import as_categories, as_strings, by_frequency

NO_SEPARATOR = "none"
COMMON_SEPARATORS = ",;|/\t\n"
QUOTED_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# What pandas writes to CSV for a list, ['a', 'b'], and for a NumPy array, ['a' 'b'].
PYTHON_LIST = re.compile(rf"\[\s*(?:{QUOTED_STRING}[,\s]*)+\]")


def normalize_labels(values: Iterable[Any]) -> list[str]:
    """Return `values` as trimmed categories, with "" for a null."""
    strings = as_strings(pa.chunked_array([array_of(list(values))]))
    return list(as_categories(pc.utf8_trim_whitespace(strings)).fill_null("").to_pylist())


class RowLabels:
    """Each distinct value is parsed once. `as_strings` gives a list as a JSON array."""

    def __init__(self, column: pa.ChunkedArray, separator: str | None) -> None:
        self._values = as_strings(column)
        frequencies = by_frequency(self._values).to_pydict()
        self._row_counts = dict(zip(frequencies["values"], frequencies["counts"], strict=True))
        items = {value: _parse_items(value, separator) for value in self._row_counts}
        labels = iter(normalize_labels(chain.from_iterable(items.values())))
        self._labels = {value: sorted(set(islice(labels, len(items[value]))) - {""}) for value in items}

    def count_rows(self) -> Counter[str]:
        """Return the number of rows that have each label."""
        row_counts: Counter[str] = Counter()
        for value, labels in self._labels.items():
            row_counts.update(dict.fromkeys(labels, self._row_counts[value]))
        return row_counts

    def match_any(self, labels: Iterable[str]) -> pa.ChunkedArray:
        """Return a mask of the rows that have at least one of `labels`."""
        requested = set(labels)
        matches = [value for value, row_labels in self._labels.items() if not requested.isdisjoint(row_labels)]
        return pc.is_in(self._values, pa.array(matches, self._values.type))

    def require_unambiguous(self, named_labels: Collection[str], column_name: str) -> None:
        """Raise GneissError if another label would yield one of `named_labels` when split at a common separator."""
        other_labels = [label for label in self.count_rows() if label not in named_labels]
        for separator in COMMON_SEPARATORS:
            candidates = [(label, part) for label in other_labels for part in _split_joined(label, separator)]
            for (label, _), part in zip(candidates, normalize_labels(part for _, part in candidates), strict=True):
                if part in named_labels:
                    raise GneissError(
                        f"The value {label!r} in {column_name!r} may be one label, or several that include "
                        f"{part!r}. Set the label separator (--label-separator) to {separator!r} to split "
                        f"such values, or to {NO_SEPARATOR} to keep them whole."
                    )


def _parse_items(value: str, separator: str | None) -> list[Any]:
    if (text := value.strip()).startswith("["):
        with suppress(ValueError, RecursionError):
            return list(json.loads(text))
        if PYTHON_LIST.fullmatch(text):
            with suppress(SyntaxError, ValueError):
                return [ast.literal_eval(item) for item in re.findall(QUOTED_STRING, text)]
    return _split_joined(text, separator) if separator and separator != NO_SEPARATOR else [value]


def _split_joined(text: str, separator: str) -> list[str]:
    """DuckDB writes a list as [a, b], and PostgreSQL as {a,"b c"}."""
    if text[:1] + text[-1:] in ("[]", "{}"):
        return [part.strip().strip("'\"") for part in text[1:-1].split(separator)]
    return text.split(separator)
