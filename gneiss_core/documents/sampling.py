"""A uniform sample of any number of documents, in little memory.

Every row draws a random key, and the sample is the readable rows with the smallest keys. Only a row that could still be
among them is decoded, and then waits on disk. Where rows can be counted first, that is little more than the sample.
Of N rows that cannot, it is about size * (1 + ln(N / size)).
"""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gneiss_core.base.kernels import all_cores
from gneiss_core.base.names import column
from gneiss_core.base.progress import Progress, silent
from gneiss_core.documents.columns import has_large_dictionary
from gneiss_core.documents.planner import InputPlan
from gneiss_core.documents.problems import Problem
from gneiss_core.documents.reader import Batch, Reader, RowBlock
from gneiss_core.documents.sources import Source
from gneiss_core.documents.spool import Spool, coalesced
from gneiss_core.documents.text_column import extract_texts

# Where each sampled row came from. Shards can differ in where they keep the text.
FILE, LINE, TEXT_PATH = column("file"), column("line"), column("text_path")
# Counting lines reads a file twice, which is cheap only while it stays in the page cache.
MAX_COUNTED_BYTES = 4 << 30
MAX_BUFFERED_BYTES = 64 << 20  # of the rows that a thread decodes from one block
SPARE_FRACTION, SPARE_ROWS = 0.002, 100  # decoded beyond the sample, to replace malformed rows

type Keys = NDArray[np.float64]
type Candidates = Iterable[tuple[Keys, pa.Table] | Problem]


class Draw:
    """Reads the input of `plan`. `tables()` then gives the sampled rows, in the order of the input."""

    def __init__(
        self,
        plan: InputPlan,
        size: int,
        seed: int,
        scratch: Path,
        progress: Progress = silent,
        enough: int | None = None,
    ) -> None:
        bound = _compute_key_bound(plan, size + int(size * SPARE_FRACTION) + SPARE_ROWS, seed)
        for attempt, cutoff in enumerate(dict.fromkeys([bound, 1.0])):
            self.reader, self._cutoff = Reader(plan, progress, enough), cutoff
            self._spool = Spool(scratch / f"candidates-{attempt}.arrows")
            self._keys: list[Keys] = []
            self.has_undecoded_rows = False
            self.size = self._collect(size, seed)
            if self.size == size:  # If not, more rows than the spares were malformed.
                break
        for source in plan.sources[: self.reader.files_read]:
            source.require_unchanged()  # Threads decode a block after the reader has left its file.
        self.reader.require_documents()

    def _collect(self, size: int, seed: int) -> int:
        smallest, pending_count = [np.empty(0)], 0
        for candidates in self._decode_candidates(seed):
            for item in candidates:
                if isinstance(item, Problem):
                    self.reader.record_lost_rows(item)
                    continue
                keys, table = item
                self._spool.append(table)
                self._keys.append(keys)
                smallest.append(keys)
                if (pending_count := pending_count + len(keys)) > size // 8:
                    smallest, pending_count = [self._tighten(np.concatenate(smallest), size)], 0
        return len(self._tighten(np.concatenate(smallest), size))

    def _decode_candidates(self, seed: int) -> Iterator[Candidates]:
        """Yield, in order, the rows of each block whose keys are within the cut-off."""
        random = np.random.default_rng(seed)
        pending: deque[Future[Candidates]] = deque()
        with ThreadPoolExecutor(all_cores()) as pool:
            for block in self.reader.read_blocks():
                keys = random.random(block.row_count)
                mask = keys <= self._cutoff
                self.has_undecoded_rows |= not block.is_decoded and not mask.all()
                if not mask.any():
                    continue
                candidates = _read_candidates(block, keys, mask)
                is_threaded = block.is_detached and block.byte_count * mask.mean() <= MAX_BUFFERED_BYTES
                if is_threaded:
                    pending.append(pool.submit(list, candidates))
                while len(pending) > (all_cores() if is_threaded else 0):
                    yield pending.popleft().result()
                if not is_threaded:
                    yield candidates
            yield from (future.result() for future in pending)

    def _tighten(self, keys: Keys, size: int) -> Keys:
        if len(keys) >= size:
            keys = np.partition(keys, size - 1)[:size]
            self._cutoff = keys.max()
        return keys

    def tables(self) -> Iterator[pa.Table]:
        masks = (keys <= self._cutoff for keys in self._keys)
        tables = (t if mask.all() else t.filter(mask) for t, mask in zip(self._spool.tables(), masks, strict=True))
        return (table for table in coalesced(tables) if len(table))


def _read_candidates(block: RowBlock, keys: Keys, mask: NDArray[np.bool_]) -> Candidates:
    for item in block.read(mask):
        yield item if isinstance(item, Problem) else (keys[item[0]], _with_origin(item[1]))


def _compute_key_bound(plan: InputPlan, count: int, seed: int) -> float:
    """Return a key that the `count` smallest do not exceed, from the rows that can be counted without decoding them.

    If the input has at least N rows, its keys include the first N that `seed` gives.
    """
    sources = list(filter(_is_countable, plan.sources))
    scanned_bytes = np.cumsum([0 if s.layout and s.layout.format == "parquet" else s.size for s in sources])
    sources = [
        source for source, _ in takewhile(lambda p: p[1] <= MAX_COUNTED_BYTES, zip(sources, scanned_bytes, strict=True))
    ]
    row_count = sum(block.row_count for block in Reader(plan.select(sources)).read_blocks())
    random, smallest, bound = np.random.default_rng(seed), np.empty(0), 1.0
    for start in range(0, row_count if row_count > count else 0, step := max(count, 1 << 20)):
        keys = random.random(min(step, row_count - start))
        smallest = np.partition(np.concatenate([smallest, keys[keys <= bound]]), count - 1)[:count]
        bound = float(smallest[-1])
    return bound


def _is_countable(source: Source) -> bool:
    layout = source.layout
    if not layout or source.is_remote or source.is_untrusted:
        return False
    is_plain = not layout.compressions and layout.encoding == "utf-8" and not layout.orientation
    return is_plain and layout.format in ("parquet", "jsonl", "csv")


def _with_origin(batch: Batch) -> pa.Table:
    table = batch.table.drop_columns([name for name in batch.table.column_names if name in (FILE, LINE, TEXT_PATH)])
    for index, values in enumerate(table.columns):
        if has_large_dictionary(values):  # or each of the sample's small row groups would store it
            table = table.set_column(index, table.field(index).name, values.cast(values.type.value_type))
    table = table.append_column(FILE, pa.repeat(batch.file, len(batch))).append_column(LINE, pa.array(batch.lines))
    return table.append_column(TEXT_PATH, pa.repeat(json.dumps(batch.text_path or []), len(batch)))


def text_runs(table: pa.Table) -> Iterator[tuple[pa.Table, pa.Array | None]]:
    """Sampled rows in runs that keep their text in the same column, each with its texts if it has any."""
    runs = pc.run_end_encode(table[TEXT_PATH].combine_chunks())
    ends = runs.run_ends.to_pylist()
    for start, end, stored in zip([0, *ends], ends, runs.values.to_pylist(), strict=False):
        rows, path = table.slice(start, end - start), tuple(json.loads(stored))
        yield rows, extract_texts(rows, path)[0] if path else None


def sampled_texts(table: pa.Table) -> pa.Array:
    pieces = [pa.nulls(len(rows), pa.large_string()) if texts is None else texts for rows, texts in text_runs(table)]
    return pa.chunked_array(pieces, pa.large_string()).combine_chunks()
