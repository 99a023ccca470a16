"""Runs tasks of many tiny shards in processes. Their time goes to Python itself, which threads cannot share out."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any

from gneiss_core.base.errors import GneissError
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.corpus.output_folder import OutputFolder
from gneiss_core.corpus.receipts import Receipt
from gneiss_core.corpus.shards import Advance, Task, Work, run_task_in_worker

# Opened again and not sent, so that all the processes map one copy.
ForkingPickler.register(ModelSet, lambda models: (ModelSet.open, (models.folder, models.added)))
_work: list[Work[Any]] = []


def run_in_processes[Finished: Receipt](
    work: Work[Finished], tasks: Sequence[Task], output: OutputFolder, processes: int, advance: Advance
) -> Iterator[Finished]:
    try:
        with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start, (work,)) as pool:
            for task, receipts in zip(
                tasks, pool.map(partial(_run, output=output), tasks, buffersize=processes), strict=True
            ):
                advance(sum(shard.source.size for shard in task))
                yield from receipts
    except BrokenExecutor as error:
        raise GneissError(
            "A worker was stopped, most likely for lack of memory. Run it again with fewer --workers to continue."
        ) from error


def _start(work: Work[Any]) -> None:
    """The parent holds the folder's lock, so a worker must not outlive it."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    _work.append(work)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run(task: Task, output: OutputFolder) -> list[Any]:
    return run_task_in_worker(_work[0], task, output, cores=1)
