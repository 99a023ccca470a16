"""Where work is kept, and how it is written so that a crash never leaves half of it."""

import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import ClassVar, Self

import platformdirs
from filelock import FileLock
from pydantic import BaseModel, ConfigDict, ValidationError

from gneiss_core.base.errors import GneissError

MAX_NAME_LENGTH = 80
SCRATCH_PREFIX = ".partial-gneiss-"
SCRATCH_LOCK, SCRATCH_IS_LOCKED = ".lock", ".locked"
ABANDONED_SECONDS = 7 * 24 * 3600


def expanded(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser() raises on an unknown user


def home() -> Path:
    """The folder that holds models, samples and settings."""
    return expanded(os.environ.get("GNEISS_HOME") or platformdirs.user_data_dir("gneiss-lab"))


def writable_home() -> Path:
    """For caches and scratch. If the home is read-only, as in many containers, they last as long as the process."""
    with suppress(OSError):
        home().mkdir(parents=True, exist_ok=True)
    return home() if os.access(home(), os.W_OK) and home().is_dir() else Path(_temporary_home().name)


@cache
def _temporary_home() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="gneiss-")


def checked_name(name: str) -> str:
    """A name that a user gave to something, with its white space tidied."""
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise GneissError(f"A name needs 1 to {MAX_NAME_LENGTH} characters; this one has {len(name)}.")
    return name


def free_name(wish: str, is_taken: Callable[[str], bool]) -> str:
    names = (wish if number == 1 else f"{wish} {number}" for number in count(1))
    return next(name for name in names if not is_taken(name))


def readable_stem(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "item"


def file_stem(name: str) -> str:
    """A file name that is safe on every system and differs for any two names."""
    return f"{readable_stem(name)}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:10]}"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder that is removed afterwards. The system's own temporary folder may be in memory."""
    parent.mkdir(parents=True, exist_ok=True)
    for leftover in list_abandoned_scratch(parent):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=parent) as name, ExitStack() as held:
        folder = Path(name)
        with suppress(OSError, NotImplementedError):  # not every file system has locks
            held.enter_context(FileLock(folder / SCRATCH_LOCK, thread_local=False, fallback_to_soft=False))
            (folder / SCRATCH_IS_LOCKED).touch()
            held.callback((folder / SCRATCH_IS_LOCKED).unlink, missing_ok=True)
        yield folder


def list_abandoned_scratch(parent: Path) -> list[Path]:
    abandoned = []
    for directory in parent.glob(f"{SCRATCH_PREFIX}*"):
        with suppress(OSError, NotImplementedError):
            abandoned += [directory] if _is_abandoned(directory) else []
    return abandoned


def _is_abandoned(scratch: Path) -> bool:
    """Its process was killed, which released the lock. Raises Timeout, an OSError, while it is in use."""
    if not (scratch / SCRATCH_IS_LOCKED).exists():
        return time.time() - scratch.stat().st_mtime > ABANDONED_SECONDS
    with FileLock(scratch / SCRATCH_LOCK, timeout=0):
        return True


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """A path at which to write a file or a folder. It becomes `target` only if the block succeeds."""
    with scratch_folder(target.parent) as scratch:
        draft = scratch / target.name
        yield draft
        put_in_place(draft, target)


def put_in_place(draft: Path, target: Path) -> None:
    for path in filter(Path.is_file, draft.rglob("*")) if draft.is_dir() else [draft]:
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    draft.replace(target)


def discard(folder: Path) -> None:
    """Deletes a folder. It is moved aside first, so that a crash cannot leave half of it in place."""
    if folder.exists():
        with scratch_folder(folder.parent) as scratch:
            folder.rename(scratch / "discarded")


class NewerFormat(GneissError):
    """What a later release stored is not damaged, and must stay as it is."""


class InvalidRecord(GneissError):
    """A file is damaged, or is a record of another kind."""


class _Versioned(BaseModel):
    format: int = 1


class Record(_Versioned):
    """A small JSON file with a format version."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    kind: ClassVar[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.parse(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))
        except OSError as error:
            raise GneissError(f"Cannot read the {cls.kind} {path}: {error.strerror}.") from error

    @classmethod
    def parse(cls, text: str, origin: str) -> Self:
        try:
            found, known = _Versioned.model_validate_json(text).format, cls.model_fields["format"].default
            if found > known:
                raise NewerFormat(
                    f"{origin} is a {cls.kind} in format {found}, and this release reads up to format {known}. "
                    "Upgrade Gneiss Lab to open it."
                )
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise InvalidRecord(f"{origin} is not a valid {cls.kind}: {first_complaint(error)}") from error

    def as_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    def write(self, path: Path) -> None:
        with atomic(path) as draft:
            draft.write_text(self.as_json(), encoding="utf-8")


def first_complaint(error: ValidationError) -> str:
    complaint = error.errors()[0]
    place = ".".join(map(str, complaint["loc"]))
    message = complaint["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
