"""Parquet and Arrow IPC."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, groupby, pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gneiss_core.base.access import VISITOR
from gneiss_core.base.batching import BATCH_BYTES, BATCH_ROWS, batched
from gneiss_core.documents.columns import storable
from gneiss_core.documents.containers import Allowance
from gneiss_core.documents.formats.chunks import Block, BlockSize, Chunk, Chunks, Mask
from gneiss_core.documents.formats.parquet_pages import find_paged_column, take_strings
from gneiss_core.documents.problems import Problem
from gneiss_core.documents.sources import Source

# Repeated texts are stored once, so a row group's size says too little about the size of its rows.
FIRST_BATCH_ROWS = 2048
BUFFER_BYTES = 1 << 20


def _join_small_chunks(chunks: Chunks, block_size: BlockSize) -> Chunks:
    def measure(chunk: object) -> tuple[int, int]:
        return (chunk.table.nbytes, len(chunk.table)) if isinstance(chunk, Chunk) else (0, 1)

    for run in batched(chunks, measure, (block_size.byte_count // 2, block_size.row_count)):
        yield from (problem for problem in run if isinstance(problem, Problem))
        if small := [chunk for chunk in run if isinstance(chunk, Chunk)]:
            yield Chunk(pa.concat_tables(chunk.table for chunk in small), np.concatenate([c.lines for c in small]))


def read_parquet(
    stream: IO[bytes], source: Source, is_reopenable: bool, allowance: Allowance, block_size: BlockSize
) -> Iterator[Block]:
    """Yield a block for each run of row groups. With `is_reopenable`, `source.open()` gives the bytes of `stream`."""
    footer = source.part.footer if source.part else pq.read_metadata(stream)
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    allowance.require(sum(group.total_byte_size for group in groups))
    first_rows = list(accumulate((group.num_rows for group in groups), initial=1))
    open_file: Any = partial(nullcontext, stream)
    if is_reopenable:  # Arrow reads its own files without the GIL.
        open_file = partial(pa.OSFile, bytes(source.path)) if source.path else source.open
    decoder = _RowGroupDecoder(open_file, footer, first_rows, source.is_remote, allowance, block_size)
    indices = source.part.row_groups if source.part else range(len(groups))
    done_rows, total_rows = 0, sum(groups[index].num_rows for index in indices)
    for _, adjacent in groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
        for run in batched(
            (index for _, index in adjacent), lambda i: (groups[i].total_byte_size, groups[i].num_rows), block_size
        ):
            if lines := range(first_rows[run[0]], first_rows[run[-1] + 1]):
                done_rows += len(lines)
                byte_count = sum(groups[index].total_byte_size for index in run)
                yield Block(lines, partial(decoder.decode, run), byte_count, is_reopenable, done_rows / total_rows)


@dataclass
class _RowGroupDecoder:
    open_file: Callable[[], AbstractContextManager[Any]]
    footer: pq.FileMetaData
    first_rows: list[int]
    is_remote: bool
    allowance: Allowance
    block_size: BlockSize
    max_row_count: int = FIRST_BATCH_ROWS  # of a batch; it follows the size of the rows that were decoded last

    def decode(self, indices: Sequence[int], mask: Mask | None) -> Chunks:
        # A small buffer streams a giant row group too. A remote one takes one request, unless only its start is needed.
        is_preview = self.block_size.row_count < BATCH_ROWS
        is_large = self.footer.row_group(indices[0]).total_byte_size > BATCH_BYTES
        is_prefetched = self.is_remote and not (is_preview and is_large)
        with self.open_file() as stream:
            file = pq.ParquetFile(
                stream,
                metadata=self.footer,
                buffer_size=0 if is_prefetched else BUFFER_BYTES,
                pre_buffer=is_prefetched,
                page_checksum_verification=True,
            )
            masks = (
                None if mask is None else mask[start - self.first_rows[indices[0]] : end - self.first_rows[indices[0]]]
                for start, end in pairwise(self.first_rows[indices[0] : indices[-1] + 2])
            )
            chunks = chain.from_iterable(map(partial(self._decode_group, file, stream), indices, masks, strict=True))
            yield from chunks if is_preview else _join_small_chunks(chunks, self.block_size)

    def _decode_group(self, file: pq.ParquetFile, stream: Any, index: int, mask: Mask | None) -> Chunks:
        group, (first_row, end) = self.footer.row_group(index), self.first_rows[index : index + 2]
        if mask is not None and not mask.any():
            return
        byte_limit, row_limit = self.block_size
        stored_bytes = max(group.total_byte_size, 1)
        step = max(min(self.max_row_count, row_limit, byte_limit * group.num_rows // stored_bytes), 1)
        # Arrow copies a dictionary into every batch, so a large one is read with as many times the rows.
        dictionaries = {field.name for field in file.schema_arrow if pa.types.is_dictionary(field.type)}
        batch_rows = step * (1 + _count_stored_bytes(group, dictionaries) // byte_limit)
        if self.allowance.limit <= VISITOR.unpacked_bytes:
            # A stranger's file may repeat one value, as large as its whole row group, in every row.
            batch_rows = max(min(batch_rows, int(self.allowance.limit) // 4 // stored_bytes), 1)
        row = first_row
        try:
            if mask is not None and not mask.all():
                tables = _select_rows(file, stream, index, batch_rows, mask)
            else:
                tables = (pa.Table.from_batches([b]) for b in file.iter_batches(batch_rows, [index], use_threads=False))
            lines = np.flatnonzero(mask) + first_row if mask is not None else None
            for batch in tables:
                for start in range(0, len(batch), step):
                    table = storable(batch.slice(start, step))
                    self.allowance.spend(byte_count := table.nbytes)
                    self.max_row_count = byte_limit * len(table) // max(byte_count, 1)
                    if lines is None:
                        table_lines = np.arange(row, row + len(table))
                    else:
                        table_lines, lines = lines[: len(table)], lines[len(table) :]
                    row = int(table_lines[-1]) + 1
                    yield Chunk(table, table_lines)
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):  # the disk's fault, and not the file's
                raise
            message = f"rows {row:,} to {end - 1:,} are damaged ({str(error).splitlines()[0]})"
            yield Problem(message=message, line=row, rows=end - row)


def _select_rows(file: pq.ParquetFile, stream: Any, index: int, batch_rows: int, mask: Mask) -> Iterator[pa.Table]:
    """Yield the rows of row group `index` that are in `mask`. Arrow would decode every value of the largest column."""
    schema, group = file.schema_arrow, file.metadata.row_group(index)
    paged = find_paged_column(file, group) if isinstance(stream, pa.OSFile) else None
    names = None if paged is None else [name for name in schema.names if name != file.schema.column(paged).name]
    batches = file.iter_batches(batch_rows, [index], names, use_threads=False)
    if paged is not None:
        definition = file.schema.column(paged)
        pages = take_strings(stream, group.column(paged), definition.max_definition_level, mask)
        position = schema.get_field_index(definition.name)
    pending: list[pa.Array] = []
    start = 0
    for batch in batches:
        table = storable(pa.Table.from_batches([batch]))
        table, start = table.filter(batch_mask := mask[start : start + len(batch)]), start + len(batch)
        if paged is not None and (row_count := int(batch_mask.sum())):
            while sum(map(len, pending)) < row_count:
                pending.append(next(pages))
            values, field = pa.chunked_array(pending), schema.field(position)
            table, pending = (
                table.add_column(position, field, values[:row_count].cast(field.type)),
                values[row_count:].chunks,
            )
        yield table


def _count_stored_bytes(group: pq.RowGroupMetaData, names: set[str]) -> int:
    columns = map(group.column, range(group.num_columns if names else 0))
    return sum(column.total_uncompressed_size for column in columns if column.path_in_schema in names)


def read_arrow(stream: IO[bytes], is_stream_layout: bool, allowance: Allowance, block_size: BlockSize) -> Chunks:
    """Both IPC layouts: the stream that `datasets` saves, and the file, also called Feather."""
    if is_stream_layout:
        batches = pa.ipc.open_stream(stream)
    else:
        file = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
        batches = map(file.get_batch, range(file.num_record_batches))

    def split_batches() -> Chunks:
        row = 1
        for batch in batches:
            batch.validate(full=True)  # IPC buffers are used as they come, offsets included
            table = storable(pa.Table.from_batches([batch]))
            allowance.spend(table.nbytes)
            step = max(block_size.byte_count * len(table) // max(table.nbytes, 1), 1)
            for start in range(0, len(table), step):
                piece = storable(table.slice(start, step))
                yield Chunk(piece, np.arange(row, row + len(piece)))
                row += len(piece)

    return _join_small_chunks(split_batches(), block_size)
