"""Turns what a user names or uploads into a list of files to read."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from gneiss_core.base.access import HOST, Access
from gneiss_core.base.errors import GneissError
from gneiss_core.base.hub_client import HUB_PREFIX
from gneiss_core.base.names import column
from gneiss_core.base.storage import expanded
from gneiss_core.documents.containers import Allowance
from gneiss_core.documents.corpus_files import HIDDEN, ORDER, OUR_OUTPUT, STATE, corpus_files, in_order, passed_over
from gneiss_core.documents.hub_datasets import hub_sources
from gneiss_core.documents.inspection import Inspector, TableGroup
from gneiss_core.documents.planner import get_name_family
from gneiss_core.documents.remote import remote_sources, web_source
from gneiss_core.documents.sources import WEB, Source, printable
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.documents.text_selection import ColumnProfile

MOST_FAMILIES = 200
JOB_OUTPUTS = ("kept", "dropped", "documents")


class Inputs(NamedTuple):
    sources: list[Source]
    notes: list[str]  # on what was passed over


def is_remote(location: str) -> bool:
    return "://" in location.removeprefix("file://")


def find_sources(inputs: Iterable[str | Source], access: Access = HOST, output: str = "") -> Inputs:
    """The job's own `output` folder is not entered, so that a rerun finds just what the first run did."""
    sources, notes = found = Inputs([], [])
    avoided = frozenset([expanded(output.removeprefix("file://")).resolve()] if output else [])
    addresses: dict[str, str] = {}
    for item in inputs:
        if isinstance(item, Source):
            sources.append(item)
            continue
        access.require_host("name paths or addresses")
        if item.startswith(HUB_PREFIX) and not item.startswith(f"{HUB_PREFIX}buckets/"):
            sources += hub_sources(item, notes)
        elif item.lower().startswith(WEB):
            sources.append(source := web_source(item))
            if addresses.setdefault(source.name, item) != item:
                raise GneissError(f"Two addresses differ only after {source.name}. Download them under two names.")
        elif is_remote(item):
            sources += remote_sources(item, notes)
        else:
            sources += _local_sources(item.removeprefix("file://"), notes, avoided)
    return found


def _local_sources(location: str, notes: list[str], avoided: frozenset[Path]) -> list[Source]:
    """A file, a folder or a glob. A path that exists is taken literally, even with brackets in it."""
    root = expanded(location)
    if location and os.path.lexists(root) and not root.is_dir():
        if _is_being_written(root, _redirections()):
            raise GneissError(f"{printable(location)} is also where the output goes. Write to another file.")
        return [Source.from_path(root)]
    matches = [root]
    if not (location and root.is_dir()):
        path, root = root, next((parent for parent in root.parents if os.path.isdir(parent)), Path())  # noqa: PTH112
        pattern = str(path.relative_to(root)) if location else ""
        matches = sorted(root / match for match in glob.glob(pattern, root_dir=root, recursive=True))  # noqa: PTH207
        if not matches:
            raise GneissError(f"There is no file or folder at {printable(location)!r}.")
        between = {folder for parent in {match.parent for match in matches} for folder in (parent, *parent.parents)}
        matches += [f / ORDER for f in between if f != root and f.is_relative_to(root) and (f / ORDER).exists()]
    paths = [
        path
        for match in matches
        for path in (in_order(_walk(match, avoided - {root.resolve()}), Path.as_posix) if match.is_dir() else [match])
    ]
    outputs, skip = _redirections(), len(root.parts)
    files = {
        printable("/".join(path.parts[skip:]))
        + ("/" if path.name[0] == "." and path.is_dir() else ""): Source.from_path(path)
        for path in paths
        if not _is_being_written(path, outputs)
    }
    names = {source: name for name, source in files.items()}
    if (resolved := root.resolve()).name in JOB_OUTPUTS and (resolved.parent / ORDER).exists():
        sources = [source for name, source in files.items() if not HIDDEN.search(name)]
    else:
        sources = corpus_files(files, notes, root.as_posix() if matches == [root] else None)
        outputs_of_jobs = tuple(name.removesuffix(ORDER) for name in files if name.endswith(ORDER))
        others = [source for source in sources if not names[source].startswith(outputs_of_jobs)]
        if scored := dict.fromkeys(_list_scored_beside_unscored(others)):
            notes.append(passed_over([names[source] for source in scored], OUR_OUTPUT))
            sources = [source for source in sources if source not in scored]
    if not sources:
        raise GneissError(f"{printable(location)!r} holds no files to read.")
    return sources


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Follows links to folders, but not in circles. A hidden folder is given, and not entered."""
    real = folder.resolve()
    if real not in above:
        for path in folder.iterdir():
            if path.is_dir() and not path.name.startswith("."):
                yield from _walk(path, above | {real})
            else:
                yield folder / ORDER if path.name == STATE and (folder / ORDER).exists() else path


def _redirections() -> list[os.stat_result]:
    """The files that this process writes its output and messages to."""
    with suppress(OSError):
        return [status for status in map(os.fstat, (1, 2)) if stat.S_ISREG(status.st_mode)]
    return []


def _is_being_written(path: Path, outputs: list[os.stat_result]) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), output) for output in outputs)
    return False


def _list_scored_beside_unscored(sources: list[Source]) -> list[Source]:
    """Return what `gneiss score` wrote, if another file is known to be unscored. One file stands for its family."""
    families: dict[str, list[Source]] = {}
    for source in sources if len(sources) > 1 else []:
        families.setdefault(get_name_family(source.name), []).append(source)
    rarest_first = islice(sorted(families.values(), key=len), MOST_FAMILIES)
    scored = {source for family in rarest_first if _is_scored(family[0]) for source in family if _is_scored(source)}
    has_unscored = scored and any(_is_scored(source) is False for source in sources if source not in scored)
    return [source for source in sources if source in scored] if has_unscored else []


def _profile_column_names(table: pa.Table) -> TableGroup:
    return TableGroup({(name,): ColumnProfile(False) for name in table.column_names}, [])


def _is_scored(source: Source) -> bool | None:
    """Return None for a file that has no readable row."""
    inspector = Inspector(ReadOptions(), Allowance(), _profile_column_names)
    try:
        inspection = inspector.inspect(source)
    except GneissError:  # Our own output is never ambiguous.
        return False
    if inspection is None or inspection.layout.format not in ("text", "zip", "tar", "xlsx"):
        return (column("models"),) in inspection.group.profile if inspection and inspection.group else None
    return False if source.size else None
