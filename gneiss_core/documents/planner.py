"""Decides how an input is read, once, before any row is scored."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Self, cast

import pyarrow as pa
from pydantic import BaseModel

from gneiss_core.base.progress import Progress, Step, silent
from gneiss_core.base.storage import Record
from gneiss_core.base.wording import counted, first_few
from gneiss_core.documents.containers import Allowance
from gneiss_core.documents.detection import has_cell_suffix
from gneiss_core.documents.formats.prose import Split
from gneiss_core.documents.inspection import Inspection, Inspector, TableGroup, TableGrouper, format_first_rows
from gneiss_core.documents.layout import FieldPath, FileLayout
from gneiss_core.documents.sources import Source, suggest_glob
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.documents.text_column import label
from gneiss_core.documents.text_selection import (
    ANY_COLUMN,
    TextColumnError,
    find_candidate_paths,
    find_requested_paths,
    get_named_path,
    is_named,
    list_prose,
    may_choose,
    profile_table,
)

# Every part of a job chooses the text column from these, so their number is fixed. A remote file costs requests.
MAX_LOCAL_FILES, MAX_REMOTE_FILES = 1000, 8
MAX_ARCHIVE_BYTES, SMALL_FILE_BYTES = 1 << 30, 1 << 20
NAMES_SHOWN = 4


class LayoutGroup(BaseModel, frozen=True, extra="forbid"):
    layout: FileLayout
    files: tuple[str, ...]


class StoredPlan(Record):
    kind = "plan of an input"

    text_columns: tuple[str, ...]
    split: Split
    encoding: str | None
    file_count: int
    layouts: tuple[LayoutGroup, ...]  # of the files that were inspected


@dataclass(frozen=True)
class InputPlan:
    """Each inspected source has its `layout`. Any other gets one from `plan_file`, which chooses no new text column."""

    sources: Sequence[Source]
    options: ReadOptions
    text_columns: tuple[str, ...] = ()  # A table's text is in the first of these that it has.
    has_other_prose: bool = False  # whether another column could have been the text

    def select(self, sources: Sequence[Source]) -> Self:
        return replace(self, sources=sources)

    def complete(self, progress: Progress = silent) -> Self:
        """Inspect the other local files, except small ones that are not CSV or Excel, and so have only one reading."""
        remaining = [
            source
            for source in self.sources
            if source.path and not source.layout and (source.size >= SMALL_FILE_BYTES or has_cell_suffix(source.name))
        ]
        inspector = Inspector(self._fixed_options, Allowance.for_sources(remaining), self._summarize_by_name)
        planned = {}
        for index, source in enumerate(remaining):
            progress(Step("Inspecting", index, len(remaining), "files"))
            if inspection := inspector.inspect(source):
                if self.options.requires_text and inspection.group and _lacks_text(inspection):
                    raise inspection.group.create_error(inspection, (), self.text_columns)
                planned[source] = replace(source, layout=_complete_layout(inspection))
        return self.select([planned.get(source, source) for source in self.sources])

    def plan_file(self, source: Source, raw: IO[bytes], allowance: Allowance) -> FileLayout:
        """Return the layout of a file that was not inspected. `find_text_path` gives its text column."""
        inspector = Inspector(self._fixed_options, Allowance(allowance.limit), None)
        return _complete_layout(inspector.inspect_stream(source, raw))

    @property
    def _fixed_options(self) -> ReadOptions:
        return replace(self.options, text_columns=_extend_request(self.text_columns, self.options.text_columns))

    def _summarize_by_name(self, table: pa.Table) -> TableGroup:
        if text_path := self.find_text_path(table):
            return TableGroup({}, [], text_path=text_path)
        return TableGroup(profile_table(table), format_first_rows(table))

    def find_text_path(self, table: pa.Table) -> FieldPath | None:
        """Return the planned column or else a usual one, by name alone."""
        with suppress(TextColumnError):
            return get_named_path(table, self._fixed_options.text_columns)
        return None

    def to_record(self) -> StoredPlan:
        groups: dict[str, list[Source]] = {}
        for source in self.sources:
            if source.layout:
                groups.setdefault(source.layout.model_dump_json(), []).append(source)
        return StoredPlan(
            text_columns=self.text_columns,
            split=self.options.split,
            encoding=self.options.encoding,
            file_count=len(self.sources),
            layouts=tuple(LayoutGroup(layout=g[0].layout, files=tuple(s.name for s in g)) for g in groups.values()),  # type: ignore[arg-type]
        )


def _extend_request(chosen: Sequence[str], requested: Sequence[str]) -> tuple[str, ...]:
    names = dict.fromkeys(name for name in [*requested, *chosen] if name != ANY_COLUMN)
    return (*names, ANY_COLUMN) if may_choose(requested) else tuple(names)


def plan_input(
    sources: Sequence[Source],
    options: ReadOptions | None = None,
    progress: Progress = silent,
    earlier_columns: Sequence[str] = (),
) -> InputPlan:
    """Return the plan for `sources`, or raise an error that names the option to pass.

    `earlier_columns` are the text columns of a job that is being continued. They are kept wherever a table has one.
    """
    options = options or ReadOptions()
    requested = _extend_request(earlier_columns, options.text_columns) if earlier_columns else options.text_columns
    allowance = Allowance.for_sources(sources)
    inspector = Inspector(replace(options, text_columns=requested), allowance, TableGrouper())
    results = _inspect_sources(sources, inspector, progress)
    if any(source.is_untrusted for source in sources):
        from gneiss_core.documents.watched_reading import watched

        results = watched(results, partial(_inspect_sources, sources, inspector, silent), allowance)
    inspections = {source: inspection for source, inspection in results if inspection}
    groups: dict[TableGroup, Inspection] = {}
    for table in (table for inspection in inspections.values() for table in inspection.walk()):
        if table.group:
            groups.setdefault(table.group, table)
    text_paths = _choose_text_paths(groups, inspector.options)
    if options.requires_text:
        _require_text(inspections, inspector)
    planned = [
        replace(source, layout=_complete_layout(inspections[source])) if source in inspections else source
        for source in sources
    ]
    has_other_prose = any(path != group.text_path for group in groups for path in list_prose(group.profile))
    return InputPlan(
        planned, options, tuple(dict.fromkeys([*earlier_columns, *map(label, text_paths)])), has_other_prose
    )


def _inspect_sources(
    sources: Sequence[Source], inspector: Inspector, progress: Progress
) -> Iterator[tuple[Source, Inspection | None]]:
    """Inspect the first file of each family of names, then the second of each, and so on, up to the limits."""
    family_counts: Counter[str] = Counter()
    ranks = {}
    for source in sources:
        ranks[source] = family_counts[family := get_name_family(source.name)]
        family_counts[family] += 1
    ranked = sorted(sources, key=ranks.__getitem__)
    local = [source for source in ranked if not source.is_remote][:MAX_LOCAL_FILES]
    remote = [source for source in ranked if source.is_remote][:MAX_REMOTE_FILES]
    archive_bytes, inspector.member_budget = 0, MAX_LOCAL_FILES if local else MAX_REMOTE_FILES
    named_families = set()
    for index, source in enumerate([*local, *remote]):
        if source.is_remote and get_name_family(source.name) in named_families:
            continue
        progress(Step("Inspecting", index, len(local) + len(remote), "files"))
        inspection = inspector.inspect(source.for_inspection() if source.is_remote else source)
        if inspection and inspection.parts and (archive_bytes := archive_bytes + source.size) > MAX_ARCHIVE_BYTES:
            inspector.member_budget = 0
        if inspection and inspection.group and inspection.group.has_named_text(inspector.options.text_columns):
            named_families.add(get_name_family(source.name))
        yield source, inspection


def get_name_family(name: str) -> str:
    """Shards of one family differ only in their numbers and hashes."""
    return re.sub(r"[0-9a-f]{8,}|\d+", "", name)


def _choose_text_paths(groups: dict[TableGroup, Inspection], options: ReadOptions) -> list[FieldPath]:
    """Set each group's `text_path`. Return them so ordered that each group's is the first that it has.

    `groups` has the first table of each.
    """
    requested = options.text_columns
    for group in groups:
        paths = find_candidate_paths(group.profile, requested, not options.requires_text)
        if len(paths) > 1 and options.requires_text:
            raise group.create_error(groups[group], paths, requested)
        group.text_path = paths[0] if len(paths) == 1 else None
    chosen = list(dict.fromkeys(group.text_path for group in groups if group.text_path))
    chosen.sort(key=lambda path: sum(path in g.profile and g.text_path not in (path, None) for g in groups))
    for group in groups:
        present = [path for path in chosen if path in group.profile]
        group.text_path = group.text_path or next(iter(present), None)
        is_requested = bool(find_requested_paths(group.profile, requested))
        is_consistent = present[:1] == [group.text_path] and all(is_named(label(path), ()) for path in present[1:])
        if present and may_choose(requested) and not is_requested and not is_consistent and options.requires_text:
            raise group.create_error(groups[group], present, requested)
    return chosen


def _lacks_text(table: Inspection) -> bool:
    return table.group is not None and table.group.text_path is None


def _require_text(inspections: dict[Source, Inspection], inspector: Inspector) -> None:
    """Raise if a file has no text column. A sheet or an archive's member without one is reported by the reader."""
    tables = [table for inspection in inspections.values() for table in inspection.walk()]
    has_text = any(table.layout.text_path or (table.group and table.group.text_path) for table in tables)
    lacking = list(filter(_lacks_text, tables))
    lacking_sources = [source for source, inspection in inspections.items() if _lacks_text(inspection)]
    if not (lacking_sources if has_text else lacking):
        return
    first = inspections[lacking_sources[0]] if has_text else lacking[0]
    error = cast(TableGroup, first.group).create_error(first, (), inspector.options.text_columns)
    if has_text:
        names = first_few([source.name for source in lacking_sources], NAMES_SHOWN)
        pattern = suggest_glob([s for s in inspections if s not in lacking_sources], lacking_sources)
        question = f"There is no text column in {counted(len(lacking_sources), 'file')}: {names}. {error.question}"
        advice = f"To read only the other files, pass {pattern!r} as the input." if pattern else "Leave such files out."
        raise TextColumnError(f"{question} {advice}", error.candidates, error.preview, advice="")
    for name, reason in inspector.unsupported.items():
        raise TextColumnError(f"Cannot read {name}: {reason}. {error.question}", error.candidates, error.preview, "")
    raise error


def _complete_layout(inspection: Inspection) -> FileLayout:
    update: dict[str, object] = {}
    if inspection.group:
        update["text_path"] = inspection.group.text_path
    if inspection.parts:
        update["parts"] = {name: _complete_layout(part) for name, part in inspection.parts.items()}
    return inspection.layout.model_copy(update=update)
