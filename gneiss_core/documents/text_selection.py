"""Chooses the text column, from the names of the columns and a profile of their first rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import pyarrow as pa

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import is_our_column
from gneiss_core.base.wording import listed
from gneiss_core.documents.columns import python_values
from gneiss_core.documents.layout import FieldPath, FileLayout
from gneiss_core.documents.text_column import is_text_type, label

TEXT_NAMES = ("text", "contents", "content", "raw_content", "body")
FULLER_NAMES = (*TEXT_NAMES, "article", "full_text", "fulltext", "body_text", "selftext")
ANY_COLUMN = "*"  # among named columns: in a file that has none of them, find it
INSPECTED_ROWS, INSPECTED_DEPTH = 200, 10
# URLs and hashes can be long too, but prose has spaces, or a script that needs none.
PROSE_MARKS, PHRASE_MARKS = 8, 3
TEASER_FRACTION, LONG_TEXT = 1 / 3, 200
PREVIEW_CHARACTERS = 300
ADVICE = "Name the text column with --text-column, or text_column in Python."


class FilePreview(NamedTuple):
    file_name: str
    layout: FileLayout
    first_rows: list[dict[str, str]]


class TextColumnError(GneissError):
    """The user has to name the column. `candidates` has the start of each candidate's first value."""

    def __init__(
        self, question: str, candidates: dict[str, str], preview: FilePreview | None = None, advice: str = ADVICE
    ) -> None:
        super().__init__(f"{question} {advice}".rstrip())
        self.question, self.candidates, self.preview = question, candidates, preview


class ColumnProfile(NamedTuple):
    """Totals over the non-empty texts of a field, so that the profiles of several files can be added."""

    is_text: bool  # False if it holds something else, such as numbers
    text_count: int = 0
    character_count: int = 0
    mark_count: int = 0  # spaces and UTF-8 continuation bytes
    first_text: str = ""

    def merge(self, other: Self) -> ColumnProfile:
        counts = (a + b for a, b in zip(self[1:4], other[1:4], strict=True))
        is_text = bool(self.text_count or other.text_count) or (self.is_text and other.is_text)
        return ColumnProfile(is_text, *counts, self.first_text or other.first_text)  # type: ignore[call-arg, arg-type]

    @property
    def mean_length(self) -> float:
        return self.character_count / max(self.text_count, 1)

    def has_marks(self, min_mean: int) -> bool:
        return self.mark_count >= min_mean * max(self.text_count, 1)


type TableProfile = dict[FieldPath, ColumnProfile]


def profile_table(table: pa.Table) -> TableProfile:
    head = table.slice(0, INSPECTED_ROWS)
    return {
        path: ColumnProfile(False) if texts is None else profile_texts(texts)
        for name in table.column_names
        if not is_our_column(name)
        for path, texts in _iter_leaves((name,), _get_inspected_values(head[name]))
    }


def profile_texts(texts: Sequence[str]) -> ColumnProfile:
    filled = [text for text in texts if text.strip()]
    starts = "".join(text[:1000] for text in filled)
    mark_count = starts.count(" ") + len(starts.encode(errors="replace")) - len(starts)
    return ColumnProfile(True, len(filled), sum(map(len, filled)), mark_count, "".join(filled[:1])[:PREVIEW_CHARACTERS])


def is_named(name: str, requested: Sequence[str]) -> bool:
    """Whether `name` is a requested text column or, where the choice is open, a usual one."""
    usual = TEXT_NAMES if may_choose(requested) else ()
    return name.strip().lower() in {*usual, *(column.strip().lower() for column in requested if column != ANY_COLUMN)}


def may_choose(requested: Sequence[str]) -> bool:
    return not requested or ANY_COLUMN in requested


def find_requested_paths(profile: TableProfile, requested: Sequence[str]) -> list[FieldPath]:
    """Return the fields that match the first name in `requested` that matches any."""
    for name in requested:
        exact = [path for path in profile if label(path) == name]
        loose = [path for path in profile if label(path).strip().lower() == name.strip().lower()]
        if paths := exact or loose or [path for path in list_prose(profile) if label(path).startswith(f"{name}.")]:
            return paths
    return []


def find_candidate_paths(profile: TableProfile, requested: Sequence[str], is_optional: bool = False) -> list[FieldPath]:
    """Return the text column, or several that it could be, or none. If `is_optional`, it needs a usual name."""
    if (paths := find_requested_paths(profile, requested)) or not may_choose(requested):
        return paths
    prose, usual = list_prose(profile), _list_usual(profile)
    top_level: list[FieldPath] = [path for path in usual if len(path) == 1]
    usual_prose = [path for path in top_level if path in prose] or [path for path in usual if path in prose]
    if named := find_requested_paths(profile, ["text"]) or usual_prose:
        return list(dict.fromkeys(named + _list_fuller(profile, named[0], is_optional)))
    if is_optional:
        return top_level or usual
    if top_level or prose:
        return top_level + prose
    filled = [path for path, column in profile.items() if column.text_count]
    return usual or (filled if len(filled) == 1 and profile[filled[0]].has_marks(PHRASE_MARKS) else [])


def get_named_path(table: pa.Table, requested: Sequence[str]) -> FieldPath:
    """Return the requested column, or else the usual one. Which one that is never depends on the table's values."""
    if requested and requested[0] in table.column_names and is_text_type(table[requested[0]].type):
        return (requested[0],)
    profile = profile_table(table)
    paths = find_requested_paths(profile, requested)
    if not paths and may_choose(requested):
        usual = _list_usual(profile)
        paths = find_requested_paths(profile, ["text"]) or [path for path in usual if len(path) == 1] or usual
        paths += [path for path in usual if len(paths) == 1 and path in _list_fuller(profile, paths[0], True)]
    if len(paths) != 1:
        names = requested if not may_choose(requested) else TEXT_NAMES
        raise TextColumnError(describe_doubt(profile, paths, names), {})
    return paths[0]


def describe_doubt(profile: TableProfile, paths: Sequence[FieldPath], requested: Sequence[str]) -> str:
    if paths:
        return f"the text could be in {listed([repr(label(path)) for path in paths], 'or')}"
    expected = "of prose" if may_choose(requested) else f"called {listed(list(map(repr, requested)), 'or')}"
    return f"there is no column {expected} among {listed([repr(label(path)) for path in profile][:30]) or 'none'}"


def get_candidate_texts(profile: TableProfile, paths: Sequence[FieldPath]) -> dict[str, str]:
    """Return the first text of each of `paths`. Without any, of each field that has text, prose first."""
    paths = paths or [*list_prose(profile), *(path for path, column in profile.items() if column.text_count)]
    return {label(path): profile[path].first_text for path in paths}


def list_prose(profile: TableProfile) -> list[FieldPath]:
    return [path for path, column in profile.items() if column.has_marks(PROSE_MARKS)]


def _list_usual(profile: TableProfile) -> list[FieldPath]:
    return [path for path, column in profile.items() if column.is_text and is_named(path[-1], ())]


def _list_fuller(profile: TableProfile, named: FieldPath, allows_empty: bool) -> list[FieldPath]:
    """Return the columns of prose beside which the column `named` looks empty, or like a teaser."""
    column = profile[named]
    if not column.text_count and not allows_empty:
        return list_prose(profile)
    is_fragment = column.text_count and not column.has_marks(PROSE_MARKS)
    return [
        path
        for path in list_prose(profile)
        if column.mean_length < TEASER_FRACTION * profile[path].mean_length
        and (path[-1].strip().lower() in FULLER_NAMES or (is_fragment and profile[path].mean_length >= LONG_TEXT))
    ]


def _get_inspected_values(values: pa.ChunkedArray) -> list[Any]:
    if is_text_type(values.type):
        return [value and value[:4000].decode(errors="ignore") for value in values.cast(pa.large_binary()).to_pylist()]
    with suppress(UnicodeError):
        if pa.types.is_nested(values.type) or isinstance(values.type, pa.JsonType):
            return python_values(values)
    return [None if values.null_count == len(values) else 0]


def _iter_leaves(path: FieldPath, values: list[Any]) -> Iterator[tuple[FieldPath, list[str] | None]]:
    """`values` has one for each row. The items of a list stand in for the list."""
    rows = [list(_iter_items(value)) for value in values]
    objects = [[item for item in row if isinstance(item, dict)] for row in rows]
    strings = ["\n".join(found) for row in rows if (found := [item for item in row if isinstance(item, str)])]
    if strings or not any(objects):
        yield path, strings if strings or not any(rows) else None
    if len(path) < INSPECTED_DEPTH:
        children: dict[str, list[list[Any]]] = {}
        for row in objects:
            for field in dict.fromkeys(field for item in row for field in item):
                children.setdefault(field, []).append([item.get(field) for item in row])
        for field, inner in children.items():
            yield from _iter_leaves((*path, field), inner)


def _iter_items(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _iter_items(item)
    elif value is not None:
        yield value.decode(errors="ignore") if isinstance(value, bytes) else value
