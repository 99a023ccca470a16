"""The output folder, on a local disk or any fsspec file system. Whatever appears in it is whole."""

import errno
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from gneiss_core.base.errors import GneissError
from gneiss_core.base.storage import Record, expanded, put_in_place, scratch_folder
from gneiss_core.base.urls import redact_url
from gneiss_core.documents.corpus_files import STATE
from gneiss_core.documents.remote import file_system, files_of, format_remote_name, reaching
from gneiss_core.documents.sources import Source

PARTIAL_FILE = re.compile(rf"{re.escape(STATE)}/partial([^/]*)/")


class Part(NamedTuple):
    """One of several jobs that share an output folder."""

    number: int = 0
    of: int = 1

    @property
    def suffix(self) -> str:
        return f"-{self.number}-of-{self.of}" if self.of > 1 else ""


@dataclass
class OutputFolder:
    location: str
    part: Part = field(default_factory=Part)

    def __post_init__(self) -> None:
        self._url = self.location.removeprefix("file://")
        if self.is_local:
            self._url = str(expanded(self._url).resolve())
        self.location = redact_url(self._url)  # for messages

    def __reduce__(self) -> tuple[Any, ...]:
        return OutputFolder, (self._url, self.part)

    @property
    def _partial(self) -> str:
        return f"{STATE}/partial{self.part.suffix}"

    @property
    def is_local(self) -> bool:
        return "://" not in self._url

    @cached_property
    def _place(self) -> tuple[Any, str]:
        with reaching(self._url):
            system, root = file_system(self._url)
        return system, root.rstrip("/")

    @contextmanager
    def _at(self, relative: str = "") -> Iterator[tuple[Any, str]]:
        system, root = self._place
        with nullcontext() if self.is_local else reaching(self._url):
            system.invalidate_cache()
            yield system, f"{root}/{relative}".rstrip("/")

    def holds(self, source: Source) -> bool:
        if source.path:
            return self.is_local and source.path.resolve().is_relative_to(self.location)
        with self._at() as (system, root):
            return source.name.startswith(f"{format_remote_name(self._url, system, root)}/")

    def listing(self) -> dict[str, int]:
        """The size of every file, by its path in the folder."""
        with self._at() as (system, root):
            found = files_of(system.find(root, detail=True))
        return {
            name.removeprefix(f"{root}/"): entry["size"]
            for name, entry in found.items()
            if name != root or entry["size"]
        }

    def has(self, relative: str) -> bool:
        with self._at(relative) as (system, path):
            return bool(system.exists(path))

    def read[Stored: Record](self, relative: str, kind: type[Stored]) -> Stored:
        with self._at(relative) as (system, path):
            return kind.parse(system.cat_file(path).decode(errors="replace"), f"{self.location}/{relative}")

    def write(self, relative: str, record: Record) -> None:
        with self.scratch() as scratch:
            (scratch / "record").write_text(record.as_json(), encoding="utf-8")
            self.publish({relative: scratch / "record"})

    def remove(self, relative: str) -> None:
        with self._at(relative) as (system, path):
            if system.exists(path):
                system.rm_file(path)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with scratch_folder(
            Path(self.location, self._partial) if self.is_local else Path(tempfile.gettempdir())
        ) as folder:
            yield folder

    def publish(self, drafts: Mapping[str, Path]) -> None:
        """Moves these files to their paths in the folder."""
        with self._at() as (system, root):
            for folder in {f"{root}/{relative}".rpartition("/")[0] for relative in drafts}:
                system.makedirs(folder, exist_ok=True)
            for relative, draft in drafts.items():
                if self.is_local:
                    put_in_place(draft, Path(root, relative))
                    continue
                # An object store shows an upload only once it is whole, but other file systems do not.
                system.makedirs(f"{root}/{self._partial}", exist_ok=True)
                partial = f"{root}/{self._partial}/{uuid.uuid4().hex}"
                system.put_file(str(draft), partial)
                system.mv(partial, f"{root}/{relative}")

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Keep a second run of this part out, where files can be locked, and delete what killed runs left."""
        if not self.is_local:
            for name in self.listing():
                if (match := PARTIAL_FILE.match(name)) and self._may_clear(match[1]):
                    self.remove(name)
            yield
            return
        (state := Path(self.location, STATE)).mkdir(parents=True, exist_ok=True)
        with ExitStack() as locks:
            try:
                locks.enter_context(self._lock_part(self.part.suffix))
            except Timeout as error:
                raise GneissError(f"Another job is writing to {self.location}.") from error
            for directory in state.glob("partial*"):
                if self._may_clear(suffix := directory.name.removeprefix("partial")):
                    with suppress(Timeout), nullcontext() if suffix == self.part.suffix else self._lock_part(suffix):
                        shutil.rmtree(directory, ignore_errors=True)
            yield

    def _may_clear(self, part_suffix: str) -> bool:
        """The other parts of this job may be running, and each clears its own files."""
        return part_suffix == self.part.suffix or not part_suffix.endswith(f"-of-{self.part.of}")

    @contextmanager
    def _lock_part(self, part_suffix: str) -> Iterator[None]:
        """Without `flock`, as on Lustre, there is no lock: a marker file would outlive a killed job."""
        with ExitStack() as locks:
            try:
                locks.enter_context(
                    FileLock(Path(self.location, STATE, f"lock{part_suffix}"), 0, fallback_to_soft=False)
                )
            except OSError as error:
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
            yield
