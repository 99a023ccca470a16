"""Does a job's work on a large shard, or on several small ones together. Threads, processes and Ray all come here."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import tokenizers

from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Progress, Step
from gneiss_core.base.storage import InvalidRecord, Record, file_stem
from gneiss_core.base.wording import listed
from gneiss_core.corpus.output_folder import OutputFolder
from gneiss_core.corpus.receipts import Order, Receipt, Receipts
from gneiss_core.documents.corpus_files import ORDER, STATE
from gneiss_core.documents.planner import InputPlan
from gneiss_core.documents.problems import NothingRead
from gneiss_core.documents.reader import Batch, Reader
from gneiss_core.documents.sources import Source
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.documents.writers import TableWriter, names_format

RECEIPTS = f"{STATE}/receipts"
ELSEWHERE = "Write to another folder, or delete this one first."


@dataclass(frozen=True)
class Shard:
    plan: InputPlan  # of its one source
    name: str  # its path in the output, perhaps without the suffix

    @property
    def source(self) -> Source:
        return self.plan.sources[0]


Task = Sequence[Shard]
Advance = Callable[[int], None]  # is told of each further number of bytes that have been read


class ShardsFailed(GneissError):
    """Running the same command again takes them up."""


class Draft:
    """A shard on its way from its input to its outputs, which are in the input's format where that can be."""

    def __init__(self, shard: Shard, reader: Reader, stem: Path, cleanup: ExitStack) -> None:
        self.shard, self.reader, self._stem = shard, reader, stem
        self._open = cleanup.enter_context(ExitStack())
        self._writers: dict[str, TableWriter] = {}
        self.files: dict[str, Path] = {}  # by their paths in the output folder

    def batches(self) -> Iterator[Batch]:
        with suppress(NothingRead):  # an empty shard is no fault, and the reader records a bad one
            yield from self.reader

    def write(self, folder: str, batch: Batch, table: pa.Table) -> None:
        # Partitions are in the output's path, and readers refuse a column that is in both.
        self.writer(folder, batch).write(table.drop_columns(batch.partitions) if batch.partitions else table)

    def writer(self, folder: str, batch: Batch) -> TableWriter:
        if folder not in self._writers:
            suffix = batch.stays_as or ".parquet"
            name = self.shard.name if names_format(self.shard.name, suffix) else self.shard.name + suffix
            path = self.files[f"{folder}/{name}"] = Path(f"{self._stem}-{folder}{suffix}")
            self._writers[folder] = self._open.enter_context(TableWriter(path, batch.has_fixed_schema))
        return self._writers[folder]

    def finish(self, *notes: str) -> dict[str, Any]:
        """The fields that every receipt has."""
        self._open.close()
        return {
            "name": self.shard.name,
            "input": self.shard.source.address,
            "version": self.shard.source.stamp,
            "files": {relative: path.stat().st_size for relative, path in self.files.items()},
            "unreadable": self.reader.unreadable,
            "notes": [*self.reader.notes, *notes],
            "scored": self.reader.scored,
        }


class Work[Finished: Receipt](Protocol):
    """What is done to each shard. It is pickled for other processes and machines."""

    @property
    def order(self) -> Order: ...

    @property
    def receipt_type(self) -> type[Finished]: ...

    @property
    def read_options(self) -> ReadOptions: ...

    def run(self, drafts: Sequence[Draft], pool: Executor, workers: int) -> Iterator[Finished]: ...

    def concluding_notes(self, receipts: Sequence[Finished]) -> list[str]:
        """Raises if the shards together show that the run was wrong."""

    def report(self, receipts: Sequence[Finished], notes: list[str]) -> Record: ...


def run_task[Finished: Receipt](
    work: Work[Finished], task: Task, output: OutputFolder, pool: Executor, workers: int, advance: Advance
) -> list[Finished]:
    receipts: list[Finished] = []
    with output.scratch() as scratch, ExitStack() as cleanup:
        drafts = {
            shard.name: Draft(shard, Reader(shard.plan, _in_steps(advance)), scratch / str(n), cleanup)
            for n, shard in enumerate(task)
        }
        try:
            for receipt in work.run(list(drafts.values()), pool, workers):
                receipts.append(receipt)
        finally:
            if receipts:
                # The receipts go first, so that every output in the folder can be traced to its input.
                name = file_stem("\0".join(receipt.name for receipt in receipts))
                if not output.is_local:  # There is no lock, so another job may have claimed the directory since.
                    require_same_order(work.order, output)
                checkpoint = receipts_of(work)(job_fingerprint=work.order.fingerprint, shards=receipts)
                output.write(f"{RECEIPTS}/{name}.json", checkpoint)
                output.publish({name: path for r in receipts for name, path in drafts[r.name].files.items()})
    return receipts


def require_same_order(order: Order, output: OutputFolder) -> None:
    try:
        differences = order.differences(output.read(ORDER, type(order)))
    except InvalidRecord:
        differences = ["kind of job"]
    if differences:
        raise GneissError(f"{output.location} holds output from another {listed(differences)}. {ELSEWHERE}")


def receipts_of[Finished: Receipt](work: Work[Finished]) -> type[Receipts[Finished]]:
    return Receipts[work.receipt_type]  # type: ignore[name-defined]


def run_task_in_worker[Finished: Receipt](
    work: Work[Finished], task: Task, output: OutputFolder, cores: int
) -> list[Finished]:
    """In a process that does nothing else."""
    tokenizers.set_max_threads(1)
    with ThreadPoolExecutor(cores) as pool:
        return run_task(work, task, output, pool, cores, lambda _: None)


def _in_steps(advance: Advance) -> Progress:
    done = 0

    def progress(step: Step) -> None:
        nonlocal done
        advance(step.done - done)
        done = step.done

    return progress
