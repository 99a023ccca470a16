"""Classifiers that the user adds. They score beside whichever set is in use, or in place of their namesake."""

import errno
import random
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from gneiss_core.base.access import HOST, Access
from gneiss_core.base.errors import GneissError
from gneiss_core.base.hub_client import HUB_PREFIX
from gneiss_core.base.names import CLASSIFIERS, check_added_name, confidence_name, label_name
from gneiss_core.base.progress import Progress, Step, silent
from gneiss_core.base.storage import discard, expanded, home, put_in_place, scratch_folder
from gneiss_core.classifiers import fetching
from gneiss_core.classifiers.installing import write_classifier
from gneiss_core.classifiers.model_file import ModelFile, read_model_file
from gneiss_core.classifiers.model_set import MANIFEST, Manifest, ModelSet
from gneiss_core.classifiers.published import Published
from gneiss_core.classifiers.usage import Usage, usage_of

MAX_BACKOFF_SECONDS = 0.05


def _root() -> Path:
    return home() / "models" / "added"


def _check_name(name: str) -> None:
    if name not in CLASSIFIERS:
        check_added_name(name)


def names() -> list[str]:
    """Damaged ones too, so that they can be removed."""
    return sorted(path.name for path in _root().glob("[!.]*"))


def _manifests() -> list[Manifest]:
    return [Manifest.read(path) for path in sorted(_root().glob(f"[!.]*/{MANIFEST}"))]


def fingerprints() -> dict[str, str]:
    return {name: digest for manifest in _manifests() for name, digest in manifest.provenance.fingerprints.items()}


def usages() -> dict[str, Usage]:
    return {name: usage for manifest in _manifests() for name, usage in manifest.usages.items()}


def add(
    location: str | Path,
    name: str,
    access: Access = HOST,
    *,
    positive: Sequence[str] = (),
    prepare: Sequence[str] | None = None,
    progress: Progress = silent,
) -> list[str]:
    """From a file, or from hf://owner/repository[@revision]/file. Returns notes on how it will be used."""
    access.require_host("add models")
    require_free_name(name)
    with open_model_file(location, access, progress) as (file, download), scratch_folder(_root()) as scratch:
        usage, notes = usage_of(file, name, positive, prepare)  # if this fails, a download stays for the next try
        progress(Step("Folding and checking", 0, 0))
        write_classifier(file, name, usage, "added", scratch / name)
        _commit_classifier(scratch / name, name)
        if download:
            fetching.free(download)
    return notes


def _commit_classifier(temporary_directory: Path, name: str) -> None:
    """Move `temporary_directory` to `name`, or raise GneissError if a concurrent call took it or a clashing name.

    No lock is needed. A rename fails if its target is a non-empty directory, and a clash is seen after the rename
    by at least one of the two callers, which rolls back and retries.
    """
    target = _root() / name
    while True:
        require_free_name(name)
        try:
            put_in_place(temporary_directory, target)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY) and not target.exists():
                raise
        else:
            if not _find_clashing_name(name):
                return
            target.replace(temporary_directory)
        time.sleep(random.uniform(0, MAX_BACKOFF_SECONDS))


def require_free_name(name: str) -> None:
    _check_name(name)
    if name == "characters":  # not in RESERVED, since a stored setting may have a gate of that name
        raise GneissError(f"The name {name!r} is taken by Gneiss Lab. Choose another.")
    if (_root() / name).exists():
        raise GneissError(f"There is already an added classifier called {name!r}. Remove it first.")
    if other := _find_clashing_name(name):
        raise GneissError(f"The columns of {name!r} would clash with those of {other!r}. Choose another name.")


def _find_clashing_name(name: str) -> str | None:
    for other in (*names(), *CLASSIFIERS):
        if name in (label_name(other), confidence_name(other)) or other in (label_name(name), confidence_name(name)):
            return other
    return None


def suggested_name(location: str | Path) -> str:
    """The file's own name, or its repository's if that says nothing."""
    path = Path(location)
    if str(location).startswith(HUB_PREFIX):
        published = Published.parse_uri(str(location))
        path = Path(published.repository, published.file)
    stem = path.parent.name if path.stem == "model" and path.parent.name else path.stem
    name = "_".join(re.findall("[a-z0-9]+", stem.lower()))[:40].strip("_")
    try:
        require_free_name(name)
    except GneissError:
        if name not in names():  # If it is, the error says to remove that classifier.
            return f"model_{name}"[:40].strip("_")
    return name


@contextmanager
def open_model_file(
    location: str | Path, access: Access = HOST, progress: Progress = silent
) -> Iterator[tuple[ModelFile, fetching.Download | None]]:
    """A download is locked for the whole block, so that a concurrent `add` cannot delete it while it is read."""
    access.require_host("add models")
    if not str(location).startswith(HUB_PREFIX):
        yield read_model_file(expanded(location)), None
        return
    published = Published.parse_uri(str(location))
    (download_directory := _root().with_name("downloads")).mkdir(parents=True, exist_ok=True)
    progress(Step("Asking the hub", 0, 0))
    download = fetching.plan_download(published, download_directory)
    with ExitStack() as stack:
        # A soft lock would outlive a killed process. Without flock, the checksum detects interleaved writes.
        with suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(download_directory / "lock", fallback_to_soft=False))
        fetching.require_space([download], download_directory)
        fetching.fetch(download, "Downloading", progress)
        yield read_model_file(download.path), download


def remove(name: str, access: Access = HOST) -> None:
    access.require_host("remove models")
    _check_name(name)
    discard(_root() / name)


def with_added(models: ModelSet, wanted: Collection[str] | None = None) -> ModelSet:
    have = fingerprints()
    for name in wanted or ():
        if name not in have:
            raise GneissError(f"There is no added classifier called {name!r}. Add it with `gneiss models add`.")
    return replace(
        models, added=tuple(ModelSet.open(_root() / name) for name in have if wanted is None or name in wanted)
    )
