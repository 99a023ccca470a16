"""Tells the documents in a folder or archive from what tools leave beside them."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import first_few
from gneiss_core.documents.compressions import DECOMPRESSORS, detect_compression, remove_compression_suffixes
from gneiss_core.documents.dataset_card import list_files_outside_default_config
from gneiss_core.documents.sources import Source

Files = Mapping[str, Source]  # by their paths below the folder

STATE = ".gneiss"  # in the output folder of a job
ORDER = f"{STATE}/terms.json"
OUR_OUTPUT = "as Gneiss Lab's own output"
# These keep deleted and replaced rows in their files, and only a log tells which rows are live.
TABLE_LOGS = {
    "Delta": re.compile(r"(^|/)_delta_log/"),
    "Hudi": re.compile(r"(^|/)\.hoodie/"),
    "Iceberg": re.compile(r"(^|/)metadata/[^/]+\.metadata\.json$"),
}
HIDDEN = re.compile(r"(^|/)\.")
HOUSEKEEPING = re.compile(
    r"(^|/)(\.|~\$|__macosx/|_temporary/|_spark_metadata/|_(started|committed)_)|_\$folder\$$|(^|/)(_success|_metadata|"
    r"_common_metadata|thumbs\.db|desktop\.ini|dataset_(info|infos|dict)\.json|state\.json|cache-[0-9a-f]{16}.*\.arrow)$"
)
BESIDE_SHARDS = re.compile(
    r"(^|/)(readme|license|licence|notice|(md5|sha\d*|check)sums?)(\.(md|txt|rst))?$|"
    r"\.(md5|sha\d*|crc|lock|log|py|sh|ya?ml|png|jpe?g|svg)$"
)
PROSE = re.compile(r"\.(txt|md)$")
MAYBE_A_LIST = re.compile(r"\.(txt|paths|lst)$|(^|/)[^./]+$")
LIST_ENTRY = re.compile(rb"([0-9a-f]{32,} +\*?)?[!-z]*[./][!-z]*")
MOST_LOOKS = 20
TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".arrow", ".feather", ".xlsx", ".wet")
NAMES_SHOWN = 8


def in_order[Entry](entries: Iterable[Entry], name: Callable[[Entry], str] = str) -> list[Entry]:
    return sorted(entries, key=lambda entry: (name(entry).lower().split("/"), name(entry)))


def corpus_files(files: Files, notes: list[str], root: str | None = None, is_repository: bool = False) -> list[Source]:
    """Return those that hold documents, and name the others in `notes`.

    `root` is the directory that the user named, if `files` is all that it holds, and not the matches of a glob.
    """
    for kind, log in TABLE_LOGS.items():
        if any(map(log.search, files)):
            raise GneissError(
                f"This is a {kind} table, whose files also hold rows that were deleted or replaced. "
                "Write its current rows to a folder of plain Parquet files, and name that."
            )
    left = dict(files)

    def pass_over(names: Iterable[str], reason: str) -> None:
        if unwanted := [name for name in names if left.pop(name, None)]:
            notes.append(passed_over(unwanted, reason))

    snapshots = _current_snapshots(files)
    pass_over([name for name in files if _is_spare_copy(name, snapshots)], "as copies in the Hugging Face cache")
    outputs = tuple(name.removesuffix(ORDER) for name in files if name.endswith(ORDER))
    housekeeping = [
        name for name in left if (HIDDEN if outputs and name.startswith(outputs) else HOUSEKEEPING).search(name.lower())
    ]
    if outputs:
        is_all_ours = all(name.startswith(outputs) for name in left.keys() - housekeeping)
        wanted = tuple(
            f"{output}{part}"
            for output in outputs
            for part in ("kept/", "documents/")
            if is_all_ours and any(name.startswith(output + part) for name in left)
        )
        ours = [name for name in left if name.startswith(outputs) and not name.startswith(wanted)]
        for name in ours:
            del left[name]
        notes.append(passed_over([f"all but {name}" for name in wanted] or list(outputs), OUR_OUTPUT))
    unsaved = _left_by_datasets(files)
    rest = {name: left[name] for name in left.keys() - housekeeping - set(unsaved) if not name.startswith(outputs)}
    pass_over(in_order([*housekeeping, *unsaved, *_beside_shards(rest)]), "as no part of the corpus")
    for directory in (list(snapshots.values()) or [""]) if root is not None else []:
        below = [name.removeprefix(directory) for name in left if name.startswith(directory)]
        card, location = files.get(f"{directory}README.md"), f"{root}/{directory}"
        unselected = list_files_outside_default_config(below, card, location, is_repository or bool(snapshots))
        pass_over([directory + name for name in unselected], "as outside the dataset's default configuration")
    return list(left.values())


def passed_over(names: list[str], reason: str) -> str:
    return f"Passed over {first_few(names, NAMES_SHOWN)}, {reason}."


def _current_snapshots(files: Files) -> dict[str, str]:
    """For each repository in a Hugging Face cache, by its folder, the folder of the revision to read."""
    revisions: dict[str, set[str]] = {}
    for name in files:
        if "snapshots/" in name and (found := re.match(r"(|.*/)snapshots/([0-9a-f]{40})/", name)):
            revisions.setdefault(found[1], set()).add(found[2])
    current = {}
    for root, commits in revisions.items():
        main = files.get(f"{root}refs/main")
        chosen = commits & {main.start(40).decode(errors="replace")} if main else set()
        if len(chosen or commits) > 1:
            raise GneissError(f"The Hugging Face cache holds several revisions. Name one folder in {root}snapshots.")
        current[root] = f"{root}snapshots/{min(chosen or commits)}/"
    return current


def _is_spare_copy(name: str, snapshots: Mapping[str, str]) -> bool:
    return any(name.startswith(root) and not name.startswith(current) for root, current in snapshots.items())


def _left_by_datasets(files: Files) -> list[str]:
    """`save_to_disk` lists its shards. Others beside them are from a `map`, or from an earlier saving."""
    unsaved = []
    for name in (name for name in files if name.rpartition("/")[2] == "state.json"):
        folder = name.removesuffix("state.json")
        with suppress(ValueError, LookupError, TypeError):
            saved = {folder + entry["filename"] for entry in json.loads(files[name].start(1 << 24))["_data_files"]}
            beside = (other for other in files if other == folder + other.rpartition("/")[2])
            unsaved += [other for other in beside if other.endswith(".arrow") and other not in saved]
    return unsaved


def _beside_shards(files: Files) -> list[str]:
    """Beside shards a README describes the data. Among other prose files, it is a document like them."""
    extras = {name for name in files if BESIDE_SHARDS.search(name.lower())}
    if all(PROSE.search(name.lower()) for name in files.keys() - extras):
        return [name for name in extras if not PROSE.search(name.lower())] if len(extras) < len(files) else []
    extras |= {name for name in files if name.endswith("metadata.json") and b'"job details"' in files[name].start(4096)}
    lists = [name for name in files.keys() - extras if MAYBE_A_LIST.search(remove_compression_suffixes(name.lower()))]
    extras |= {name for name in lists if len(lists) <= MOST_LOOKS and _is_list_of_names(files[name])}
    return list(extras) if len(extras) < len(files) else []


def _is_list_of_names(source: Source) -> bool:
    start = source.start(4096)
    if compression := detect_compression(start):
        with suppress(Exception), source.open() as file:
            start = DECOMPRESSORS[compression](file).read1(4096)
    lines = start.splitlines()[: -1 if len(start) == 4096 else None]
    return bool(lines) and all(LIST_ENTRY.fullmatch(line.strip()) for line in lines if line.strip())


def remove_webdataset_companions(archive_name: str, files: dict[str, Source], notes: list[str]) -> dict[str, Source]:
    """WebDataset keeps a sample in members of one stem. Where one of them is text, the others describe it."""
    stems = {name.removesuffix(".txt") for name in files if name.endswith(".txt")}
    companions = {
        name: stem
        for name in files
        if not name.endswith(".txt")
        and (stem := str(PurePosixPath(remove_compression_suffixes(name)).with_suffix(""))) in stems
    }
    is_one_sample = len(set(companions.values())) == 1
    for index, (name, stem) in enumerate(companions.items()):
        suffix = remove_compression_suffixes(name).removeprefix(stem)
        is_metadata = suffix == ".json" and (not is_one_sample or re.search(r"\d", stem))
        is_metadata = is_metadata and (index >= MOST_LOOKS or _is_one_json_object(files[name]))
        if suffix in TABLE_SUFFIXES and not is_metadata:
            raise GneissError(
                f"{archive_name} holds the table {name} beside {stem}.txt, which may be a document or a description. "
                "Extract the archive, and name the files to read."
            )
    if companions:
        notes.append(passed_over(in_order(companions), "as companions of the texts"))
    return {name: source for name, source in files.items() if name not in companions}


def _is_one_json_object(source: Source) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(source.start(1 << 20)), dict)
    return False
