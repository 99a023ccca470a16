"""What every format yields, and the batching of formats that are read a row at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gneiss_core.base.batching import BATCH_BYTES, BATCH_ROWS, batched
from gneiss_core.documents.columns import table_from_rows
from gneiss_core.documents.formats.decoding import UNDECODABLE
from gneiss_core.documents.problems import Problem

type Mask = NDArray[np.bool_]


class BlockSize(NamedTuple):
    byte_count: int = BATCH_BYTES
    row_count: int = BATCH_ROWS


class Chunk(NamedTuple):
    table: pa.Table
    lines: NDArray[np.int64]  # where each row starts, from 1; in binary formats, its number
    raw_lines: list[bytes] | None = None
    # A row as it was parsed, by its index, since a table cannot tell a missing key from a null.
    get_row: Callable[[int], dict[str, Any]] | None = None


class Block(NamedTuple):
    """Records that are located but not decoded. `decode` takes a mask of those to decode, or None for all."""

    lines: Sequence[int] | NDArray[np.int64]  # strictly increasing
    decode: Callable[[Mask | None], Iterator[Chunk | Problem]]
    byte_count: int = 0  # of the decoded rows, if that can exceed the block size
    # If so, `decode` may run on another thread, after the file was closed.
    is_detached: bool = True
    end_fraction: float | None = None  # of the file, where the position in the stream does not tell the progress


class Row(NamedTuple):
    line: int
    values: dict[str, Any]
    size: int
    raw_line: bytes = b""


type Chunks = Iterator[Chunk | Problem]
type Rows = Iterator[Row | Problem]


def convert_rows(rows: Iterable[Row | Problem], block_size: BlockSize) -> Chunks:
    for run in batched(rows, lambda row: (row.size if isinstance(row, Row) else 0, 1), block_size):
        yield from (problem for problem in run if isinstance(problem, Problem))
        yield from _convert_run([row for row in run if isinstance(row, Row)])


def _convert_run(rows: list[Row]) -> Chunks:
    if not rows:
        return
    values = [row.values for row in rows]
    try:
        table = table_from_rows(values)
    except ValueError as error:
        # Arrow refuses lone surrogates, which is also what undecodable bytes have become. Find their rows.
        if len(rows) == 1:
            message = "it is nested too deeply" if "depth" in str(error) else UNDECODABLE
            yield Problem(message=message, line=rows[0].line)
        else:
            yield from _convert_run(rows[: len(rows) // 2])
            yield from _convert_run(rows[len(rows) // 2 :])
    else:
        raw_lines = [row.raw_line for row in rows] if rows[0].raw_line else None
        yield Chunk(table, np.array([row.line for row in rows], np.int64), raw_lines, values.__getitem__)
