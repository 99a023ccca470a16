"""Looks into one file for the planner: its layout, and the first rows of each table in it."""

import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any, NamedTuple, cast

import pyarrow as pa
import pyarrow.parquet as pq

from gneiss_core.base.errors import GneissError
from gneiss_core.documents.columns import python_rows
from gneiss_core.documents.containers import Allowance, open_archive, open_seekable
from gneiss_core.documents.detection import Unsupported, detect_layout
from gneiss_core.documents.fetching import fetched
from gneiss_core.documents.formats.chunks import Block, BlockSize, Chunk, convert_rows
from gneiss_core.documents.formats.spreadsheets import iter_sheet_cells, open_sheets, read_sheet
from gneiss_core.documents.header_detection import Record, Role, locate_table, plan_columns
from gneiss_core.documents.layout import FieldPath, FileLayout
from gneiss_core.documents.sources import Source
from gneiss_core.documents.tables import (
    ReadOptions,
    TableItems,
    format_sheet_name,
    read_table,
    rename_duplicate_columns,
)
from gneiss_core.documents.text_column import label
from gneiss_core.documents.text_selection import (
    INSPECTED_ROWS,
    PREVIEW_CHARACTERS,
    FilePreview,
    TableProfile,
    TextColumnError,
    describe_doubt,
    get_candidate_texts,
    is_named,
    profile_table,
)

PREVIEW_SIZE = BlockSize(1 << 20, INSPECTED_ROWS)
MAX_PROFILES_PER_SCHEMA = 16
PREVIEW_ROWS, PREVIEW_COLUMNS = 5, 30


@dataclass(eq=False)
class TableGroup:
    """The inspected tables that have the same fields. They share one choice of text column."""

    profile: TableProfile
    first_rows: list[dict[str, str]]
    text_path: FieldPath | None = None

    def has_named_text(self, requested: Sequence[str]) -> bool:
        """If so, more rows would not change the choice. Only a column that is chosen by its values gains from them."""
        named = (column for path, column in self.profile.items() if is_named(label(path), requested))
        return self.text_path is not None or any(column.text_count for column in named)

    def create_error(self, table: Inspection, paths: Sequence[FieldPath], requested: Sequence[str]) -> TextColumnError:
        name, layout, *_ = table
        question = f"In {name}, {describe_doubt(self.profile, paths, requested)}."
        candidates = get_candidate_texts(self.profile, paths)
        return TextColumnError(question, candidates, FilePreview(name, layout, self.first_rows))


class TableGrouper:
    def __init__(self) -> None:
        self.groups: dict[frozenset[FieldPath], TableGroup] = {}
        self._by_schema: dict[pa.Schema, TableGroup] = {}
        self._schema_counts: Counter[pa.Schema] = Counter()

    def __call__(self, table: pa.Table) -> TableGroup:
        schema = table.schema.remove_metadata()
        self._schema_counts[schema] += not any(isinstance(kind, pa.JsonType) for kind in schema.types)
        if self._schema_counts[schema] <= MAX_PROFILES_PER_SCHEMA:
            profile = profile_table(table)
            if group := self.groups.get(frozenset(profile)):
                group.profile = {path: column.merge(profile[path]) for path, column in group.profile.items()}
            else:
                group = self.groups[frozenset(profile)] = TableGroup(profile, format_first_rows(table))
            self._by_schema[schema] = group
        return self._by_schema[schema]


def format_first_rows(table: pa.Table) -> list[dict[str, str]]:
    with suppress(UnicodeError):
        rows = python_rows(table.select(range(min(table.num_columns, PREVIEW_COLUMNS)))[:PREVIEW_ROWS])
        return [{k: "" if v is None else str(v)[:PREVIEW_CHARACTERS] for k, v in row.items()} for row in rows]
    return []


class Inspection(NamedTuple):
    """A file, sheet or archive member. `group` is None if no row of it was read."""

    name: str
    layout: FileLayout
    group: TableGroup | None = None
    parts: dict[str, Inspection] = {}  # noqa: RUF012 - never changed

    def walk(self) -> Iterator[Inspection]:
        yield self
        for part in self.parts.values():
            yield from part.walk()


@dataclass
class Inspector:
    options: ReadOptions
    allowance: Allowance
    summarize: Callable[[pa.Table], TableGroup] | None  # None to read no row
    member_budget: int = 0  # how many more members of archives to inspect
    unsupported: dict[str, str] = field(default_factory=dict)  # the reason, by file name
    parquet_groups: dict[pa.Schema, TableGroup | None] = field(default_factory=dict)

    def inspect(self, source: Source, depth: int = 0) -> Inspection | None:
        """Return None for a file that is damaged or unsupported, which the reader will report."""
        try:
            with fetched(source) as raw:
                return self.inspect_stream(source, raw, depth)
        except Unsupported as error:
            self.unsupported[source.name] = str(error)
        except GneissError:
            raise
        except Exception:  # Each decoder has its own exceptions.
            pass
        return None

    def inspect_stream(self, source: Source, raw: IO[bytes], depth: int = 0) -> Inspection:
        name, options = source.name, self.options
        layout = detect_layout(name, raw, options.text_columns, options.encoding, self.allowance)
        if layout.format == "text":
            return Inspection(name, layout.model_copy(update={"text_path": ("text",)}))
        if layout.format == "zip":
            with open_seekable(raw, layout.compressions, self.allowance) as stream, zipfile.ZipFile(stream) as archive:
                if "xl/workbook.xml" in (names := set(archive.namelist())):
                    self.allowance.require(sum(member.file_size for member in archive.infolist()))
                    return self._inspect_workbook(name, stream, layout.model_copy(update={"format": "xlsx"}))
                if names & {"[Content_Types].xml", "mimetype"}:
                    raise Unsupported("an office document or e-book")
        if layout.format not in ("zip", "tar"):
            return Inspection(name, layout, self._find_group(source, raw, layout) if self.summarize else None)
        parts = {}
        if self.member_budget > 0:
            with open_archive(name, raw, layout, self.allowance, depth) as opened:
                members = opened.members[: self.member_budget]
                self.member_budget -= len(members)
                parts = {member.name: part for member in members if (part := self.inspect(member, depth + 1))}
        return Inspection(name, layout, parts=parts)

    def _find_group(self, source: Source, raw: IO[bytes], layout: FileLayout) -> TableGroup | None:
        """Parquet's first rows cost whole pages, so they are not read if the file's schema already has a named text."""
        has_schema = layout.format == "parquet" and source.path and not layout.compressions
        group = self.parquet_groups.get(schema := pq.read_schema(raw).remove_metadata() if has_schema else None)
        if not (has_schema and group and group.has_named_text(self.options.text_columns)):
            items = read_table(source, raw, layout, self.options, self.allowance, PREVIEW_SIZE)
            group = self.parquet_groups[schema] = self._summarize_first_rows(items)
        return group

    def _inspect_workbook(self, name: str, stream: IO[bytes], layout: FileLayout) -> Inspection:
        with open_sheets(stream) as sheets:
            tops = {title: records for title, sheet in sheets.items() if (records := _read_first_records(sheet))}
            starts = {title: locate_table(records, self.options.text_columns) for title, records in tops.items()}
            titles = [title for title, (_, role) in starts.items() if role == Role.NAMED_HEADER] or list(starts)
            blank = FileLayout(format="sheet")
            skipped = tuple(title for title in starts if title not in titles)
            layout = layout.model_copy(update={"parts": dict.fromkeys(titles, blank), "skipped_sheets": skipped})
            parts = {}
            for title in titles:
                sheet_name, column_count = format_sheet_name(name, layout, title), max(r.extent for r in tops[title])
                sheet = plan_columns(sheet_name, blank, tops[title], *starts[title], column_count)
                group = self._summarize_first_rows(convert_rows(read_sheet(sheets[title], sheet), PREVIEW_SIZE))
                parts[title] = Inspection(sheet_name, sheet, group)
        return Inspection(name, layout, parts=parts)

    def _summarize_first_rows(self, items: TableItems) -> TableGroup | None:
        if self.summarize is None:
            return None
        with closing(cast(Any, items)):
            for item in items:
                for chunk in item.decode(None) if isinstance(item, Block) else [item]:
                    if isinstance(chunk, Chunk) and len(chunk.table):
                        return self.summarize(rename_duplicate_columns(chunk.table))
        return None


def _read_first_records(sheet: Any) -> list[Record]:
    rows = islice(iter_sheet_cells(sheet), INSPECTED_ROWS // 2)
    strings = ((line, ["" if cell is None else str(cell).strip() for cell in cells]) for line, cells in rows)
    return [Record(line, cells if any(cells) else []) for line, cells in strings]
