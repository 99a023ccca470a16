"""Documents that are already in Python, as a pandas DataFrame."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from gneiss_core.base.errors import GneissError


def as_frame(documents: Any) -> pd.DataFrame:
    if hasattr(documents, "to_pandas"):  # polars, Arrow and `datasets`
        documents = documents.to_pandas()
    if isinstance(documents, pd.DataFrame):
        return documents
    if isinstance(documents, Mapping):
        columns = dict(documents)
        if not all(map(pd.api.types.is_list_like, columns.values())):
            return pd.DataFrame([columns])  # one row
        if len({len(values) for values in columns.values()}) > 1:
            raise GneissError("The columns of this batch differ in length.")
        return pd.DataFrame({name: list(values) for name, values in columns.items()})
    if not isinstance(documents, Iterable):
        raise GneissError(f"Cannot score a {type(documents).__name__}. Pass texts, rows or a table.")
    items: list[Any] = [documents] if isinstance(documents, str | bytes) else list(documents)
    if items and all(isinstance(item, Mapping) for item in items):
        if len({frozenset(item) for item in items}) > 1:
            raise GneissError("These rows differ in their keys. Make a DataFrame of them, if a missing text is empty.")
        return pd.DataFrame([dict(item) for item in items])
    for item in items:
        if not (isinstance(item, str | bytes | list) or pd.isna(item) is True):
            raise GneissError(f"Cannot score a {type(item).__name__} as a text.")
    return (
        documents.to_frame("text")
        if isinstance(documents, pd.Series)
        else pd.DataFrame({"text": pd.Series(items, dtype=object)})
    )
