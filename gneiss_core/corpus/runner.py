"""A whole run over a corpus, or one part of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from gneiss_core.base.errors import GneissError, as_user_error
from gneiss_core.base.kernels import all_cores
from gneiss_core.base.progress import Progress, Step, silent
from gneiss_core.base.wording import counted
from gneiss_core.corpus import planning
from gneiss_core.corpus.in_processes import run_in_processes
from gneiss_core.corpus.in_threads import run_in_threads
from gneiss_core.corpus.on_ray import run_on_ray
from gneiss_core.corpus.output_folder import OutputFolder
from gneiss_core.corpus.receipts import Receipt
from gneiss_core.corpus.shards import Advance, Shard, ShardsFailed, Task, Work, require_same_order
from gneiss_core.documents.finding import Inputs
from gneiss_core.documents.problems import Unreadable, create_nothing_read_error
from gneiss_core.documents.reader import what_was_scored
from gneiss_core.documents.sources import InputLost

REPORT = "report.json"
CONTINUES = "The finished shards are kept, and the same command continues from them."
# Starting a process takes as long as filtering this many tiny shards.
SHARDS_PER_PROCESS = 1000
CROWDED_TASK = 50


@dataclass(frozen=True)
class Outcome[Finished: Receipt]:
    """Of this part's shards, or of all if it was the last part to finish."""

    receipts: list[Finished]
    notes: list[str]
    shards_left: int  # to other parts

    @property
    def unreadable(self) -> Unreadable:
        total = Unreadable()
        for receipt in self.receipts:
            total.extend(receipt.unreadable)
        return total


def run_corpus[Finished: Receipt](
    work: Work[Finished],
    inputs: Inputs,
    output: OutputFolder,
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> Outcome[Finished]:
    planning.require_ours_or_empty(output)
    sources = planning.outside(inputs.sources, output)
    input_plan = planning.plan_job_input(sources, work.read_options, output, progress)
    with output.exclusively():
        shards, receipts = planning.plan(input_plan, work, output)
        mine = planning.share_of(shards, output.part)
        pending = planning.complete_plans([shard for shard in mine if shard.name not in receipts], input_plan, progress)
        total = sum(shard.source.size for shard in mine)
        done = total - sum(shard.source.size for shard in pending)

        def advance(byte_count: int) -> None:
            nonlocal done
            done += byte_count
            progress(Step("Working", done, total))

        try:
            if len(receipts) < len(shards):
                output.remove(REPORT)  # its presence says that the run is complete
            if tasks := planning.tasks_of(pending):
                run = partial(run_on_ray, ray) if ray else _run_here
                receipts |= {receipt.name: receipt for receipt in run(work, tasks, output, workers, advance)}
            return _conclude(work, shards, {shard.name: receipts[shard.name] for shard in mine}, output, inputs.notes)
        except (InputLost, ShardsFailed) as error:
            raise GneissError(f"{error} {CONTINUES}") from error
        except OSError as error:
            raise GneissError(f"Cannot write to {output.location}. {as_user_error(error)} {CONTINUES}") from error


def _run_here[Finished: Receipt](
    work: Work[Finished], tasks: Sequence[Task], output: OutputFolder, workers: int | None, advance: Advance
) -> Iterator[Finished]:
    cores = workers or all_cores()
    crowded = [task for task in tasks if len(task) >= CROWDED_TASK]
    if (processes := min(cores, sum(map(len, crowded)) // SHARDS_PER_PROCESS)) > 1:
        yield from run_in_processes(work, crowded, output, processes, advance)
        tasks = [task for task in tasks if len(task) < CROWDED_TASK]
    if tasks:
        yield from run_in_threads(work, tasks, output, cores, advance)


def _conclude[Finished: Receipt](
    work: Work[Finished], shards: Sequence[Shard], mine: dict[str, Finished], output: OutputFolder, on_inputs: list[str]
) -> Outcome[Finished]:
    listing = output.listing()
    if not all(receipt.is_published(listing) for receipt in mine.values()):
        raise GneissError(f"Some shards are missing from {output.location}. Every node must see the same folder there.")
    if errors := [receipt.error for receipt in mine.values() if receipt.error]:
        raise ShardsFailed(f"Left {counted(len(errors), 'shard')} unfinished. {errors[0]}")
    every = mine
    if output.part.of > 1 or not output.is_local:
        require_same_order(work.order, output)  # Two jobs can claim a new directory at the same moment.
        every = planning.published_receipts(shards, work, output) | mine
    left = len(shards) - len(every)
    receipts = list(mine.values()) if left else [every[shard.name] for shard in shards]
    scored = {thing: file for receipt in reversed(receipts) for thing, file in receipt.scored.items()}
    notes = list(dict.fromkeys([*on_inputs, *(note for r in receipts for note in r.notes), *what_was_scored(scored)]))
    if not left:
        if not any(receipt.files for receipt in receipts):
            unreadable = Outcome(receipts, notes, left).unreadable
            raise create_nothing_read_error([shard.source.name for shard in shards], unreadable)
        notes += work.concluding_notes(receipts)
        output.write(REPORT, work.report(receipts, notes))
    return Outcome(receipts, notes, left)
