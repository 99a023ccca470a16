"""Finds the header among the parsed records at the top of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from gneiss_core.documents.columns import distinct_names
from gneiss_core.documents.layout import FileLayout
from gneiss_core.documents.text_selection import (
    PHRASE_MARKS,
    PREVIEW_CHARACTERS,
    FilePreview,
    TextColumnError,
    is_named,
    profile_texts,
)

MAX_TITLE_RECORDS = 30
MAX_NAME_LENGTH = 200  # A survey's question can be this long.
NAME = re.compile(r"(?=.{0,64}\Z)(\S+ +){0,4}\S*(?<![.!。])")
VALUE = re.compile(r"[-+]?[\d.,:/ T-]*\d(e[-+]?\d+)?|\w+://\S+")  # a number, a date or a URL


class Record(NamedTuple):
    line: int
    cells: list[str]  # stripped; none for a blank record
    offset: int = 0  # in a CSV file
    is_well_quoted: bool = True  # Every quote encloses a cell or is escaped in one.

    @property
    def extent(self) -> int:
        return max((position for position, cell in enumerate(self.cells, 1) if cell), default=len(self.cells[:1]))


class Role(Enum):
    NAMED_HEADER = auto()  # It names the text column.
    HEADER = auto()  # It differs from the records below it, as names do from values.
    POSSIBLE_HEADER = auto()  # Its cells could be names, and nothing says that they are not.
    AMBIGUOUS = auto()
    DATA = auto()

    @property
    def is_header(self) -> bool:
        return self in (Role.NAMED_HEADER, Role.HEADER, Role.POSSIBLE_HEADER)


def locate_table(records: Sequence[Record], requested: Sequence[str]) -> tuple[int, Role]:
    """Return the index and role of the table's first record. `records` starts with one that is not blank.

    That is the first, unless it is a title: short, and narrower than a header below it, or set off by a blank record.
    """
    first_role = _classify(records[0], records[1:], requested)
    title_extent = 0
    for index, record in enumerate(records[: MAX_TITLE_RECORDS if first_role != Role.NAMED_HEADER else 0]):
        is_wider = record.extent > title_extent
        if index and record.cells and (is_wider or (record.extent == title_extent and not records[index - 1].cells)):
            role = _classify(record, records[index + 1 :], requested)
            extents = Counter(below.extent for below in records[index + 1 :] if below.cells)
            is_as_wide_as_rows = all(extent <= record.extent for extent, _ in extents.most_common(1))
            role = role if is_as_wide_as_rows else Role.DATA
            if is_wider and role in (Role.NAMED_HEADER, Role.HEADER):
                return index, role
            if role == Role.NAMED_HEADER:
                may_be_header = first_role.is_header and " " not in "".join(records[0].cells)
                is_requested = _is_requested(record, requested)
                return index, Role.AMBIGUOUS if may_be_header and not is_requested else role
        if max(map(len, record.cells), default=0) > MAX_NAME_LENGTH:
            break
        title_extent = max(title_extent, record.extent)
    return 0, first_role


def _is_requested(record: Record, requested: Sequence[str]) -> bool:
    names = [name for name in requested if name != "*"]
    return bool(names) and any(is_named(cell, names) for cell in record.cells)


def _classify(record: Record, records_below: Sequence[Record], requested: Sequence[str]) -> Role:
    cells = record.cells
    if _is_requested(record, requested):
        return Role.NAMED_HEADER
    columns = [[text for other in records_below for text in other.cells[i : i + 1] if text] for i in range(len(cells))]
    pairs = [(cell, column) for cell, column in zip(cells, columns, strict=True) if cell]
    are_names = all(NAME.fullmatch(cell) or VALUE.fullmatch(cell) for cell, _ in pairs)
    is_sentence = any(cell.endswith((".", "!", "。")) and " " in cell for cell in cells)
    is_too_long = any(len(cell) > MAX_NAME_LENGTH for cell in cells)
    named_columns = [profile_texts(column) for cell, column in pairs if is_named(cell, requested)]
    if named_columns and (are_names or (named_columns[0].has_marks(PHRASE_MARKS) and not is_too_long)):
        return Role.NAMED_HEADER
    above_values = [cell for cell, column in pairs if all(map(VALUE.fullmatch, column)) and (column or not are_names)]
    has_name_above_values = any(c for c, column in pairs if c in above_values and column and not VALUE.fullmatch(c))
    # The answer `column_2` to an earlier question means that there is no header.
    is_answered = any(cell and f"column_{position}" in requested for position, cell in enumerate(cells, 1))
    if not pairs or (is_answered and not has_name_above_values) or (not record.is_well_quoted and not are_names):
        return Role.DATA
    if [cell for cell, _ in pairs] == list(map(str, range(len(pairs)))) and all(cells[1:]):
        return Role.HEADER  # pandas numbers unnamed columns.
    looks_like_header = has_name_above_values or any(
        NAME.fullmatch(cell) and not VALUE.fullmatch(cell) and profile_texts(column).has_marks(PHRASE_MARKS)
        for cell, column in pairs
    )
    if is_too_long or any(map(VALUE.fullmatch, above_values)):
        return Role.AMBIGUOUS if has_name_above_values or (looks_like_header and not is_too_long) else Role.DATA
    if looks_like_header and not is_sentence:
        return Role.HEADER
    return Role.POSSIBLE_HEADER if are_names else Role.AMBIGUOUS


def plan_columns(
    file_name: str, layout: FileLayout, records: Sequence[Record], index: int, role: Role, column_count: int
) -> FileLayout:
    """Return `layout` with the columns of the table that starts at `records[index]`, or raise if `role` is in doubt."""
    first = records[index]
    numbered = distinct_names([""] * column_count)
    if role == Role.AMBIGUOUS:
        raise _ask_about_header(file_name, layout, records, index, numbered)
    if role == Role.DATA:
        return layout.model_copy(update={"columns": tuple(numbered), "first_line": first.line})
    return layout.model_copy(
        update={
            "columns": tuple(distinct_names(first.cells)),
            "first_line": first.line,
            "has_header": True,
            "title_line_count": sum(bool(record.cells) for record in records[:index]),
        }
    )


def _ask_about_header(
    file_name: str, layout: FileLayout, records: Sequence[Record], index: int, numbered: list[str]
) -> TextColumnError:
    """Each reading gives the columns other names, so the name of the text column answers both questions."""
    rows = [[cell[:PREVIEW_CHARACTERS] for cell in record.cells] for record in records if record.cells]
    below = [record.cells for record in records[index + 1 :] if record.cells]
    profiles = [
        profile_texts([text for cells in below or rows for text in cells[i : i + 1]]) for i in range(len(numbered))
    ]
    longest = max(range(len(profiles)), key=lambda i: profiles[i].character_count)
    header, first = ("".join(record.cells[longest : longest + 1]) for record in (records[index], records[0]))
    header = header or numbered[longest]
    other, reading = (first, f"line {records[0].line} is") if index else (numbered[longest], "there is none")
    return TextColumnError(
        f"In {file_name}, line {records[index].line} may or may not be the header. "
        f"If it is, the longest texts are in the column {header!r}; if {reading}, in {other!r}.",
        {header: profiles[longest].first_text, other: header[:PREVIEW_CHARACTERS]},
        FilePreview(file_name, layout, [dict(zip(numbered, cells, strict=False)) for cells in rows[:5]]),
    )
