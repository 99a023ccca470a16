"""Tracks, for each input file, whether the columns and values that a setting names occur in it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import counted, first_few
from gneiss_core.documents.fields import find_field
from gneiss_core.documents.reader import Batch
from gneiss_core.ensemble.setting import Setting
from gneiss_core.signals.catalogue import own_signal
from gneiss_core.signals.own_columns import find_number_errors, read_signal

MAX_LISTED_VALUES = 5


class ColumnAudit(BaseModel):
    """Of one file. A batch of JSON rows can lack a key that the file has, so only the whole file tells."""

    absent_columns: list[str] = Field(default_factory=list)
    null_counts: dict[str, int] = Field(default_factory=dict)  # by gate column
    unseen_values: dict[str, list[str]] = Field(default_factory=dict)  # by the title of their category

    @classmethod
    def start(cls, setting: Setting, other_columns: Sequence[str] = ()) -> Self:
        unseen_values = {category.title: list(values) for category, values in setting.named_values.items()}
        return cls(absent_columns=sorted({*setting.own_columns, *other_columns}), unseen_values=unseen_values)

    def update(self, setting: Setting, table: pa.Table, scored: pa.Table | None = None) -> None:
        """`scored` has the signals of `table`. Without it, classifiers' labels are not looked for."""
        self.absent_columns = [name for name in self.absent_columns if find_field(table, name) is None]
        for name in setting.gate_columns:
            self.null_counts[name] = self.null_counts.get(name, 0) + read_signal(table, own_signal(name)).null_count
        for category in setting.named_values:
            if category.own_column is None and scored is None:
                self.unseen_values[category.title] = []
            elif unseen := self.unseen_values[category.title]:
                values = scored[category.column] if category.own_column is None else read_signal(table, category)  # type: ignore[index]
                seen = set(pc.unique(values).to_pylist())
                self.unseen_values[category.title] = [value for value in unseen if value not in seen]

    def get_error(self, setting: Setting, file_name: str) -> str | None:
        """Return why the file cannot be filtered, if it lacks a column that a gate requires."""
        for gate_name, column in setting.required_columns.items():
            if column in self.absent_columns:
                return (
                    f"There is no column {column!r} in {file_name}, and the gate {gate_name!r} needs it. "
                    'Add the column, or give that gate "on_missing": "drop" or "keep".'
                )
        return None

    def require_columns(self, setting: Setting, file_name: str) -> None:
        if error := self.get_error(setting, file_name):
            raise GneissError(error)


def audit_batches(
    setting: Setting, batches: Iterable[tuple[Batch, pa.Table | None]], audits: dict[str, ColumnAudit]
) -> Iterator[tuple[Batch, pa.Table]]:
    """Pass `batches` through and fill `audits`, by file name. Raise as soon as a file is known to lack a column."""
    for file_name, file_batches in groupby(batches, lambda pair: pair[0].file):
        audit = audits.setdefault(file_name, ColumnAudit.start(setting))
        for batch, scored in file_batches:
            audit.update(setting, batch.table, scored)
            if batch.has_fixed_schema:
                audit.require_columns(setting, file_name)
            yield batch, scored
        audit.require_columns(setting, file_name)


def list_absent_columns(setting: Setting, table: pa.Table) -> list[str]:
    return [name for name in setting.required_columns.values() if find_field(table, name) is None]


def require_valid_table(setting: Setting, table: pa.Table, table_name: str) -> None:
    """Raise unless every row of `table`, which stands alone, can be given a verdict."""
    ColumnAudit(absent_columns=list_absent_columns(setting, table)).require_columns(setting, table_name)
    for row, error in find_number_errors(setting.gate_columns, table).items():
        raise GneissError(f"Cannot score row {row} of {table_name}: {error}.")


def summarize_audits(setting: Setting, audits: Mapping[str, ColumnAudit]) -> list[str]:
    """Return notes on the `audits` of all files with documents, by file name. Raise if a column is in none of them."""
    notes, absent_in = [], dict[str, list[str]]()
    for file_name, audit in audits.items():
        audit.require_columns(setting, file_name)
        for name in audit.absent_columns:
            absent_in.setdefault(name, []).append(file_name)
    for name, file_names in sorted(absent_in.items()):
        if len(file_names) == len(audits) and name not in setting.gate_columns:
            raise GneissError(f"This needs a column called {name!r}, and no input has one.")
        others = f" and {counted(len(file_names) - 1, 'other file')}" if file_names[1:] else ""
        notes.append(
            f"There is no column {name!r} in {file_names[0]}{others}, so their documents have no value for it."
        )
    null_counts = sum((Counter(audit.null_counts) for audit in audits.values()), Counter[str]())
    notes += [describe_null_values(setting, name, count) for name, count in null_counts.items()]
    for category, values in setting.named_values.items() if audits else ():
        unseen = set(values).intersection(*(audit.unseen_values.get(category.title, ()) for audit in audits.values()))
        notes += [describe_unseen_values(category.title, [v for v in values if v in unseen])] if unseen else []
    return notes


def describe_null_values(setting: Setting, column: str, document_count: int) -> str:
    is_kept = any(gate.column == column and gate.on_missing == "keep" for gate in setting.added_gates.values())
    effect = "are not dropped for that" if is_kept else "fail its gate at any threshold"
    return f"Documents with no value for {column!r} {effect}: {document_count:,}."


def describe_unseen_values(category_title: str, values: Sequence[str]) -> str:
    names = first_few(list(map(repr, values)), MAX_LISTED_VALUES)
    return f"The setting names {counted(len(values), 'value')} of {category_title!r} that no document has: {names}."
