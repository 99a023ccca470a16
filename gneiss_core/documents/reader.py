"""The one reader behind the app and the command line. It executes an InputPlan, and yields batches of documents.

Whatever cannot be read is recorded in `Reader.unreadable`, and reading goes on.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import IO, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Progress, Step, silent
from gneiss_core.base.wording import listed
from gneiss_core.documents.containers import Allowance, UnpackedTooMuch, open_archive, open_seekable
from gneiss_core.documents.fetching import fetched
from gneiss_core.documents.formats.chunks import Block, BlockSize, Chunk, Mask, convert_rows
from gneiss_core.documents.formats.spreadsheets import open_sheets, read_sheet
from gneiss_core.documents.layout import FieldPath, FileLayout, list_layout_notes
from gneiss_core.documents.planner import InputPlan, plan_input
from gneiss_core.documents.problems import Problem, Unreadable, create_nothing_read_error, describe_read_error
from gneiss_core.documents.sources import InputLost, Source
from gneiss_core.documents.tables import (
    ReadOptions,
    TableItems,
    format_sheet_name,
    read_table,
    rename_duplicate_columns,
)
from gneiss_core.documents.text_column import extract_texts, label, lacks

PLAIN_TEXT = {
    "file": "each file of plain text",
    "line": "each line of plain text",
    "paragraph": "each paragraph of plain text",
}
ONLY_TEXT_COLUMN = "the only column of prose, 'text'"
FATAL_ERRORS = (UnpackedTooMuch, InputLost)


@dataclass(frozen=True)
class Batch:
    """Rows of one file with all their columns, and the text of each."""

    table: pa.Table
    texts: pa.Array
    text_path: FieldPath | None
    file: str
    lines: NDArray[np.int64]
    raw_lines: list[bytes] | None = None  # of JSON Lines, on request, so that they can be written back untouched
    stays_as: str | None = None  # the suffix of the file's own format, if it is Parquet or JSON Lines
    partitions: tuple[str, ...] = ()  # the columns that come from the names of its folders

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def has_fixed_schema(self) -> bool:
        """If so, no later batch of its file has other columns."""
        return self.stays_as == ".parquet"

    @property
    def size(self) -> int:
        return int(self.table.get_total_buffer_size() + self.texts.get_total_buffer_size())

    def filter(self, mask: Mask) -> Batch:
        if mask.all():
            return self
        raw_lines = self.raw_lines and list(compress(self.raw_lines, mask))
        table, texts = self.table.filter(mask), self.texts.filter(mask)
        return replace(self, table=table, texts=texts, lines=self.lines[mask], raw_lines=raw_lines)


class RowBlock(NamedTuple):
    """Rows that may not be decoded yet.

    `read` takes a mask of those to decode, or None for all, and yields each batch with its rows' indices in the block.
    Its problems must be passed to `Reader.record_lost_rows`.
    """

    row_count: int
    read: Callable[[Mask | None], Iterator[tuple[NDArray[np.int64], Batch] | Problem]]
    byte_count: int = 0  # of all its rows, decoded
    is_detached: bool = False  # If so, `read` may run on another thread, after later blocks were yielded.
    is_decoded: bool = False


class _Table(NamedTuple):
    """A file, sheet or archive member, with the input file that holds it."""

    name: str
    text_path: FieldPath | None
    stays_as: str | None
    partitions: Mapping[str, str | None]


class Reader:
    def __init__(self, plan: InputPlan, progress: Progress = silent, enough: int | None = None) -> None:
        """Once it has given `enough` documents, it opens no further file."""
        self.plan, self._progress, self._enough = plan, progress, enough or math.inf
        self.files_read = self.documents = 0
        self.unreadable = Unreadable()
        self.notes: list[str] = []
        self.scored: dict[str, str] = {}  # in words, each thing that was taken for the text, with the first such file
        self._allowance = Allowance.for_sources(plan.sources)
        self._done_bytes, self._total_bytes = 0, sum(source.size for source in plan.sources)

    @classmethod
    def from_sources(
        cls, sources: Sequence[Source], options: ReadOptions | None = None, progress: Progress = silent
    ) -> Self:
        return cls(plan_input(sources, options, progress).complete(progress), progress)

    def __iter__(self) -> Iterator[Batch]:
        """Raises NothingRead if there is not one document to give."""
        if not self._is_untrusted:
            return self._read_batches()
        from gneiss_core.documents.watched_reading import watched

        twin = copy(self)
        twin._progress = silent
        return watched(self._read_batches(), twin._read_batches, self._allowance)

    def read_blocks(self) -> Iterator[RowBlock]:
        """For callers that decode only some rows. They must call `require_documents` afterwards."""
        return map(_wrap_batch, self) if self._is_untrusted else self._read_blocks()

    def record_lost_rows(self, problem: Problem) -> None:
        self.unreadable.add(problem)
        self.documents -= problem.rows or 0

    def require_documents(self) -> None:
        if self.documents <= 0:
            raise create_nothing_read_error([source.name for source in self.plan.sources], self.unreadable)

    @property
    def _is_untrusted(self) -> bool:
        return any(source.is_untrusted for source in self.plan.sources)

    def _read_batches(self) -> Iterator[Batch]:
        for block in self._read_blocks():
            for item in block.read(None):
                if isinstance(item, Problem):
                    self.record_lost_rows(item)
                else:
                    yield item[1]
        self.require_documents()

    def _read_blocks(self) -> Iterator[RowBlock]:
        start = 0
        self._report_progress(0)
        for source in self.plan.sources:
            position = start
            for table, item, offset in self._read_source(source, depth=0):
                span = (position, position := start + min(offset, source.size))
                if isinstance(item, Block):
                    self.documents += len(item.lines)
                    read = partial(self._read_block, table, item, span)
                    yield RowBlock(len(item.lines), read, item.byte_count, item.is_detached)
                else:
                    for result in [item] if isinstance(item, Problem) else self._check_rows(table, item):
                        if isinstance(result, Problem):
                            self.unreadable.add(result.model_copy(update={"file": table.name}))
                        else:
                            self.documents += len(result)
                            yield _wrap_batch(result)
                self._report_progress(position)
            self.files_read += 1
            self._report_progress(start := start + source.size)
            if self.documents >= self._enough:
                break

    def _report_progress(self, done_bytes: int) -> None:
        self._done_bytes = max(self._done_bytes, done_bytes)
        self._progress(Step("Reading", self._done_bytes, self._total_bytes))

    def _read_source(self, source: Source, depth: int) -> Iterator[tuple[_Table, Block | Chunk | Problem, int]]:
        """Yield each item with its table, and the offset in `source` that reading has reached."""
        partitions = source.partitions
        try:
            with fetched(source) as raw:
                layout = source.layout or self.plan.plan_file(source, raw, self._allowance)
                for table, item in self._read_tables(source, raw, layout, depth):
                    fraction = item.end_fraction if isinstance(item, Block) and not layout.parts else None
                    offset = raw.tell() if fraction is None else int(fraction * source.size)
                    yield table._replace(partitions={**partitions, **table.partitions}), item, offset
        except FATAL_ERRORS:
            raise
        except Exception as error:  # each decoder has exceptions of its own, and none may cost the other files
            yield _Table(source.name, None, None, {}), Problem(message=describe_read_error(error), rows=None), 0

    def _read_tables(
        self, source: Source, raw: IO[bytes], layout: FileLayout, depth: int
    ) -> Iterator[tuple[_Table, Block | Chunk | Problem]]:
        if layout.format in ("zip", "tar"):
            with open_archive(source.name, raw, layout, self._allowance, depth) as archive:
                self.notes += archive.notes
                for member in archive.members:
                    # An archive is one shard, whatever its members are.
                    for table, item, _ in self._read_source(member, depth + 1):
                        yield table._replace(stays_as=None), item
            if archive.is_damaged:
                raise ValueError("the tar archive is damaged or cut off")
        elif layout.format == "xlsx":
            self.notes += list_layout_notes(source.name, layout)
            with open_seekable(raw, layout.compressions, self._allowance) as stream, open_sheets(stream) as sheets:
                for title, sheet in layout.parts.items():
                    chunks = convert_rows(read_sheet(sheets[title], sheet), BlockSize())
                    yield from self._read_table(format_sheet_name(source.name, layout, title), sheet, chunks)
        else:
            items = read_table(source, raw, layout, self.plan.options, self._allowance, BlockSize())
            yield from self._read_table(source.name, layout, items)

    def _read_table(
        self, name: str, layout: FileLayout, items: TableItems
    ) -> Iterator[tuple[_Table, Block | Chunk | Problem]]:
        suffixes = {"parquet": ".parquet", "jsonl": "".join([".jsonl", *layout.compressions[:1]])}
        table = _Table(name, layout.text_path, suffixes.get(layout.format), {})
        self.notes += list_layout_notes(name, layout)
        is_resolved = table.text_path is not None
        for item in items:
            # If the plan has no column for this table, its first rows give the names to look it up among.
            for result in item.decode(None) if isinstance(item, Block) and not is_resolved else [item]:
                if isinstance(result, Chunk) and not is_resolved:
                    table, is_resolved = (
                        table._replace(text_path=self.plan.find_text_path(rename_duplicate_columns(result.table))),
                        True,
                    )
                    if not table.text_path and self.plan.options.requires_text:
                        columns = listed(list(map(repr, result.table.column_names[:30])))
                        message = f"no text column was found among {columns}. Name it with --text-column"
                        yield table, Problem(message=message, rows=None)
                        return
                if table.text_path:
                    is_plain = layout.format == "text"
                    title = (
                        PLAIN_TEXT[self.plan.options.split] if is_plain else f"the column {label(table.text_path)!r}"
                    )
                    is_obvious = table.text_path == ("text",) and not is_plain and not self.plan.has_other_prose
                    self.scored.setdefault(ONLY_TEXT_COLUMN if is_obvious else title, name)
                yield table, result

    def _read_block(
        self, table: _Table, block: Block, span: tuple[int, int], mask: Mask | None
    ) -> Iterator[tuple[NDArray[np.int64], Batch] | Problem]:
        lines = block.lines
        for result in self._decode_block(table, block, mask):
            if isinstance(result, Problem):
                yield result.model_copy(update={"file": table.name})
                continue
            indices = result.lines - lines.start if isinstance(lines, range) else np.searchsorted(lines, result.lines)
            yield indices, result
            self._report_progress(span[0] + (span[1] - span[0]) * int(indices[-1] + 1) // len(lines))

    def _decode_block(self, table: _Table, block: Block, mask: Mask | None) -> Iterator[Batch | Problem]:
        remaining_count = len(block.lines) if mask is None else int(mask.sum())
        try:
            for chunk in block.decode(mask):
                for result in [chunk] if isinstance(chunk, Problem) else self._check_rows(table, chunk):
                    remaining_count -= (result.rows or 0) if isinstance(result, Problem) else len(result)
                    yield result
        except FATAL_ERRORS:
            raise
        except Exception as error:
            yield Problem(message=describe_read_error(error), rows=max(remaining_count, 0))

    def _check_rows(self, table: _Table, chunk: Chunk) -> Iterator[Batch | Problem]:
        """Yield a problem for each unusable row of `chunk`, and then a batch of the others."""
        rows, path, row_faults = rename_duplicate_columns(chunk.table), table.text_path, self.plan.options.row_faults
        texts, faults = extract_texts(rows, path)
        if path and chunk.get_row:
            blank = pc.indices_nonzero(pc.equal(pc.binary_length(texts).fill_null(0), 0)).to_pylist()
            faults = {row: f"it has no {label(path)!r}" for row in blank if lacks(chunk.get_row(row), path)} | faults
        added = {name: value for name, value in table.partitions.items() if name not in rows.column_names}
        for name, value in added.items():
            rows = rows.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(rows)))
        if row_faults:
            try:
                faults = row_faults(rows, texts if path else None) | faults
            except GneissError as error:
                yield Problem(message=describe_read_error(error), line=int(chunk.lines[0]), rows=len(rows))
                return
        if path and path[0] in rows.column_names and rows[path[0]].type in (pa.binary(), pa.large_binary()):
            rows = rows.set_column(rows.column_names.index(path[0]), path[0], texts)  # or JSON would get base64
        is_usable = np.ones(len(rows), bool)
        for row, fault in sorted(faults.items()):
            yield Problem(message=fault, line=int(chunk.lines[row]))
            is_usable[row] = False
        if is_usable.any():
            raw_lines = chunk.raw_lines if table.stays_as else None
            batch = Batch(rows, texts, path, table.name, chunk.lines, raw_lines, table.stays_as, tuple(added))
            yield batch.filter(is_usable)


def _wrap_batch(batch: Batch) -> RowBlock:
    def read(mask: Mask | None) -> Iterator[tuple[NDArray[np.int64], Batch]]:
        yield (np.arange(len(batch)), batch) if mask is None else (np.flatnonzero(mask), batch.filter(mask))

    return RowBlock(len(batch), read, is_decoded=True)


def what_was_scored(scored: Mapping[str, str]) -> list[str]:
    """A note, from `Reader.scored`."""
    things = [f"{thing} (as in {file})" if len(scored) > 1 else thing for thing, file in scored.items()]
    return [f"Took the text from {listed(things)}."] if scored.keys() - {ONLY_TEXT_COLUMN} else []
