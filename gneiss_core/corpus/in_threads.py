"""Runs tasks on threads: a few that read and write, and one a core that does the work."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from gneiss_core.base.progress import Cancelled
from gneiss_core.corpus.output_folder import OutputFolder
from gneiss_core.corpus.receipts import Receipt
from gneiss_core.corpus.shards import Advance, Task, Work, run_task

# Reading and writing a shard take one thread, which can feed about this many that score.
WORKERS_PER_SHARD = 3


def run_in_threads[Finished: Receipt](
    work: Work[Finished], tasks: Sequence[Task], output: OutputFolder, cores: int, advance: Advance
) -> Iterator[Finished]:
    # With at least two at once, the cores have work while one is starting or ending.
    at_once = min(max(-(-cores // WORKERS_PER_SHARD), 2), cores, len(tasks))
    each = min(max(-(-cores // at_once), 2), cores)
    stopping, working = threading.Event(), ThreadPoolExecutor(cores)

    def advance_unless_stopping(byte_count: int) -> None:
        if stopping.is_set():
            raise Cancelled
        advance(byte_count)

    def run(task: Task) -> list[Finished]:
        return run_task(work, task, output, working, each, advance_unless_stopping)

    with working, ThreadPoolExecutor(at_once) as readers:
        try:
            yield from chain.from_iterable(readers.map(run, tasks, buffersize=64 * at_once))
        finally:
            stopping.set()
