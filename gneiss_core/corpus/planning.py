"""Names the shards, and works out from an output folder which of them are still to do."""

import heapq
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from gneiss_core.base.batching import batched
from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import count_common_prefix, digest
from gneiss_core.base.progress import Progress
from gneiss_core.base.storage import InvalidRecord
from gneiss_core.corpus.output_folder import OutputFolder, Part
from gneiss_core.corpus.receipts import Receipt
from gneiss_core.corpus.shards import ELSEWHERE, RECEIPTS, Shard, Task, Work, receipts_of, require_same_order
from gneiss_core.documents.corpus_files import ORDER, STATE
from gneiss_core.documents.planner import InputPlan, StoredPlan, plan_input
from gneiss_core.documents.sources import Source
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.documents.text_selection import may_choose

WRITTEN_SUFFIX = re.compile(r"(\.parquet|\.jsonl(\.gz(ip)?|\.zstd?|\.xz|\.bz2|\.lz4)?)+$")
INPUT_PLAN = f"{STATE}/plan.json"
TASK_BYTES, TASK_SHARDS = 2_000_000, 250
FEWEST_TASKS = 16  # so that every worker gets some


def name_shards(input_plan: InputPlan, earlier: Mapping[str, str]) -> list[Shard]:
    """Outputs mirror the inputs' paths below the folder that they share, so equal file names stay apart.

    An input that an `earlier` run has named keeps that name, though the shared folder may now be another.
    """
    sources = list({source.address: source for source in input_plan.sources}.values())
    paths = [[part for part in re.split(r"[/\\:]+", s.address) if part.strip(".")] for s in sources]
    folders = [path[: -1 - len(source.partitions)] for path, source in zip(paths, sources, strict=True)]
    shared = count_common_prefix(folders)
    names = [earlier.get(s.address) or _join_visibly(path[shared:]) for s, path in zip(sources, paths, strict=True)]
    # a.csv becomes a.csv.parquet, which may be an input too; and some disks ignore case.
    stems = [WRITTEN_SUFFIX.sub("", name.lower()) for name in names]
    uses = Counter(stems)
    return [
        Shard(
            input_plan.select([source]),
            name if uses[stem] == 1 or source.address in earlier else f"{digest(source.address)[:8]}/{name}",
        )
        for source, name, stem in zip(sources, names, stems, strict=True)
    ]


def _join_visibly(parts: Sequence[str]) -> str:
    """Readers skip hidden files and directories, and so would skip the output of a hidden input."""
    return "/".join(part.lstrip(".") for part in parts)


def tasks_of(shards: Sequence[Shard]) -> list[Task]:
    """Small shards go together, so that they share a query and a list of receipts."""
    small = [shard for shard in shards if shard.source.size < TASK_BYTES]
    large = [[shard] for shard in shards if shard.source.size >= TASK_BYTES]
    enough = (TASK_BYTES, min(len(small) // FEWEST_TASKS, TASK_SHARDS))
    return [*batched(small, lambda shard: (shard.source.size, 1), enough), *large]


def share_of(shards: Sequence[Shard], part: Part) -> list[Shard]:
    """Each shard, the largest first, goes to the part with the fewest bytes. Every part works out the same shares."""
    loads, mine = [(0, number) for number in range(part.of)], set()
    for shard in sorted(shards, key=lambda shard: (-shard.source.size, shard.name)):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + shard.source.size + 1, number))
        if number == part.number:
            mine.add(shard.name)
    return [shard for shard in shards if shard.name in mine]


def require_ours_or_empty(output: OutputFolder) -> None:
    # Another part may have begun while the folder was being listed.
    if any(not name.startswith(f"{STATE}/") for name in output.listing()) and not output.has(ORDER):
        raise GneissError(f"{output.location} already holds other files. Name a new or empty folder.")


def outside(sources: Sequence[Source], output: OutputFolder) -> list[Source]:
    """An output folder may lie within an input folder, and must not be read on the next run."""
    if not (others := [source for source in sources if not output.holds(source)]):
        raise GneissError(f"The inputs are inside {output.location}. Write to another folder.")
    return others


def plan_job_input(
    sources: Sequence[Source], options: ReadOptions, output: OutputFolder, progress: Progress
) -> InputPlan:
    """A job that is continued keeps its text columns, whichever inputs were added since."""
    has_output = any(not name.startswith(f"{STATE}/") for name in output.listing())
    earlier_columns = output.read(INPUT_PLAN, StoredPlan).text_columns if has_output and output.has(INPUT_PLAN) else ()
    return plan_input(sources, options, progress, earlier_columns if may_choose(options.text_columns) else ())


def complete_plans(shards: Sequence[Shard], input_plan: InputPlan, progress: Progress) -> list[Shard]:
    """Each part does this for its own `shards`, so that the cost is shared."""
    sources = input_plan.select([shard.source for shard in shards]).complete(progress).sources
    return [
        shard if source is shard.source else Shard(input_plan.select([source]), shard.name)
        for shard, source in zip(shards, sources, strict=True)
    ]


def plan[Finished: Receipt](
    input_plan: InputPlan, work: Work[Finished], output: OutputFolder
) -> tuple[list[Shard], dict[str, Finished]]:
    """Claims the folder. Returns all the shards, and the receipts that still stand, by shard name."""
    listing = output.listing()
    is_in_use = output.part.of > 1 or any(not name.startswith(f"{STATE}/") for name in listing)
    if is_in_use and output.has(ORDER):
        require_same_order(work.order, output)
    else:
        for name in listing if output.part.of == 1 else ():
            if name.startswith(f"{RECEIPTS}/"):  # they have no output left, and may be of another order
                output.remove(name)
        listing = {}
    output.write(ORDER, work.order)
    output.write(INPUT_PLAN, input_plan.to_record())
    stored = _read_checkpoints(work, output, listing)
    for name in chain.from_iterable([*files, name] for name, files in stored.foreign_files.items()):
        output.remove(name)
        listing.pop(name, None)
    receipts = [receipt for receipt in stored.receipts if receipt.files]
    # Up to format 2, the name of an input on ftp, sftp, smb or webhdfs had no host.
    with_hosts = {re.sub(r"://[^/]*", "://", s.address): s.address for s in input_plan.sources if s.is_remote}
    receipts = [r.model_copy(update={"input": with_hosts[r.input]}) if r.input in with_hosts else r for r in receipts]
    shards = name_shards(input_plan, {receipt.input: receipt.name for receipt in receipts})
    current = {shard.name: shard.source for shard in shards}
    if stored.has_corrupt:
        _require_known_outputs(listing, current, output)
    finished = {r.name: r for r in receipts if _still_stands(r, current.get(r.name), listing, output.location)}
    to_redo = {shard.name for shard in share_of(shards, output.part)} - finished.keys()
    for outdated in (name for receipt in receipts if receipt.name in to_redo for name in receipt.files):
        output.remove(outdated)
    return shards, finished


def published_receipts[Finished: Receipt](
    shards: Sequence[Shard], work: Work[Finished], output: OutputFolder
) -> dict[str, Finished]:
    """What all the parts have done so far. Of two tries at a shard, the one that read more counts."""
    listing, stamps = output.listing(), {shard.name: shard.source.stamp for shard in shards}
    if (stored := _read_checkpoints(work, output, listing)).foreign_files:
        raise GneissError(f"Another job wrote to {output.location} at the same time. Run this again once it has ended.")
    receipts = sorted(stored.receipts, key=lambda r: (bool(r.files), not r.unreadable))
    return {r.name: r for r in receipts if stamps.get(r.name) == r.version and r.is_published(listing) and not r.error}


@dataclass
class _Checkpoints[Finished: Receipt]:
    receipts: list[Finished] = field(default_factory=list)
    foreign_files: dict[str, list[str]] = field(default_factory=dict)  # the outputs of another job, by checkpoint
    has_corrupt: bool = False


def _read_checkpoints[Finished: Receipt](
    work: Work[Finished], output: OutputFolder, listing: dict[str, int]
) -> _Checkpoints[Finished]:
    """A corrupt checkpoint is left out, so that its shards are processed again."""
    stored, fingerprints = _Checkpoints[Finished](), (work.order.fingerprint, None)
    for name in sorted(name for name in listing if name.startswith(f"{RECEIPTS}/")):
        try:
            checkpoint = output.read(name, receipts_of(work))
        except InvalidRecord:
            stored.has_corrupt = True
            continue
        if checkpoint.job_fingerprint in fingerprints:
            stored.receipts += checkpoint.shards
        else:
            stored.foreign_files[name] = [
                file for receipt in checkpoint.shards for file in receipt.files if file in listing
            ]
    return stored


def _require_known_outputs(listing: Collection[str], shard_names: Collection[str], output: OutputFolder) -> None:
    """Without its checkpoint, an output that no current shard would replace could duplicate rows."""
    stems = {WRITTEN_SUFFIX.sub("", name) for name in shard_names}
    for name in listing:
        directory, _, path = name.partition("/")
        if path and directory != STATE and WRITTEN_SUFFIX.sub("", path) not in stems:
            raise GneissError(
                f"A checkpoint in {output.location} is corrupt, and no input accounts for {name}. {ELSEWHERE}"
            )


def _still_stands(receipt: Receipt, source: Source | None, listing: dict[str, int], location: str) -> bool:
    if source is None or source.address != receipt.input:
        raise GneissError(f"{location} holds output from another list of inputs, with {receipt.input}. {ELSEWHERE}")
    is_unchanged = source.stamp == receipt.version
    if not is_unchanged and not receipt.unreadable:  # a shard with faults may be mended and run again
        raise GneissError(f"{receipt.input} has changed since it was read into {location}. {ELSEWHERE}")
    lost_many = any(problem.rows != 1 for problem in receipt.unreadable.problems)  # worth another try
    return is_unchanged and not lost_many and receipt.is_published(listing)
