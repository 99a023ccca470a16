"""Runs the shards as Ray tasks."""

import logging
import os
import platform
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from gneiss_core.base.errors import GneissError, as_user_error
from gneiss_core.base.wording import counted, first_few
from gneiss_core.corpus.output_folder import OutputFolder
from gneiss_core.corpus.receipts import Receipt
from gneiss_core.corpus.shards import Advance, ShardsFailed, Task, Work, run_task_in_worker

LOCAL = "local"
RAY_MAX_PYTHON = (3, 14)  # matches the marker on the `ray` extra in pyproject.toml
RETRIES = 3  # of a task whose worker was lost
NAMES_SHOWN = 10


def run_on_ray[Finished: Receipt](
    address: str,
    work: Work[Finished],
    tasks: Sequence[Task],
    output: OutputFolder,
    workers: int | None,
    advance: Advance,
) -> Iterator[Finished]:
    """A task that fails for good does not stop the others. It is named once they have ended."""
    ray = _connect(address, workers)
    failures: dict[str, str] = {}
    try:
        node_cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        # Few tasks get several cores each, but no more than every node has.
        cores = max(min(sum(node_cores) // len(tasks), *filter(None, node_cores), workers or 1000), 1)
        # Ray copies an object to a node once, and the node's workers map its arrays from shared memory.
        stored = ray.put(work)
        remote = ray.remote(num_cpus=cores, max_retries=RETRIES)(_run)
        waiting = {remote.remote(task, [stored], output, cores): task for task in tasks}
        while waiting:
            (ready,), _ = ray.wait(list(waiting))
            task, outcome = waiting.pop(ready), _outcome(ray, ready)
            advance(sum(shard.source.size for shard in task))
            if isinstance(outcome, str):
                failures |= dict.fromkeys((shard.source.name for shard in task), outcome)
            else:
                yield from outcome
    finally:
        ray.shutdown()
    if failures:
        names = first_few(list(failures), NAMES_SHOWN)
        causes = " ".join(list(dict.fromkeys(failures.values()))[:3])
        raise ShardsFailed(f"Ray could not finish {counted(len(failures), 'shard')}: {names}. {causes}")


def _outcome(ray: Any, ready: Any) -> Any:
    try:
        return ray.get(ready)
    except (ray.exceptions.RayTaskError, ray.exceptions.RaySystemError) as error:
        return f"{str(error).strip().splitlines()[-1]} Check that every node has this release of Gneiss Lab."
    except ray.exceptions.RayError:
        return f"Its worker was lost {RETRIES + 1} times, most likely for lack of memory."


def _connect(address: str, workers: int | None) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == LOCAL:
        # Despite its name, this is what keeps a one-machine Ray on loopback on every system.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ImportError as error:
        if sys.version_info[:2] > RAY_MAX_PYTHON:
            raise GneissError(
                f"--ray needs Ray, which has no build for Python {platform.python_version()}. "
                f"Install Gneiss Lab with its `ray` extra on Python {'.'.join(map(str, RAY_MAX_PYTHON))}."
            ) from error
        raise GneissError("--ray needs Ray. Install it with: pip install 'ray[client]'") from error
    options: dict[str, Any] = {"num_cpus": workers, "include_dashboard": False} if address == LOCAL else {}
    try:
        ray.init(address, logging_level=logging.ERROR, **options)
    except (ConnectionError, ValueError, RuntimeError, ImportError) as error:
        raise GneissError(f"Cannot connect to Ray at {address}: {error}") from error
    return ray


def _run(task: Task, stored: list[Any], output: OutputFolder, cores: int) -> list[Any] | str:
    """The user's errors come back as text, so that Ray does not bury them in a traceback."""
    try:
        return run_task_in_worker(_work(stored[0]), task, output, cores)
    except (GneissError, OSError) as error:
        return str(as_user_error(error))


@lru_cache(maxsize=1)
def _work(stored: Any) -> Any:
    """Once a worker, because unpickling compiles the tokenizer."""
    import ray

    return ray.get(stored)
