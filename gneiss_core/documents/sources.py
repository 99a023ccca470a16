"""One file to read, wherever it is."""

import glob
import io
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, takewhile
from pathlib import Path
from typing import IO, Any, NamedTuple, Self
from urllib.parse import unquote

from gneiss_core.base.access import HOST, Access
from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import count_common_prefix
from gneiss_core.base.wording import size
from gneiss_core.documents.layout import FileLayout

PARTITION = re.compile(r"([^=]+)=(.*)")
NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
WEB = ("https://", "http://")


class InputLost(GneissError):
    """A file could not be fetched, or changed while it was read. That is never damage, and ends the job."""


class ParquetPart(NamedTuple):
    """Of a remote Parquet file, a sample reads only some row groups."""

    footer: Any
    row_groups: tuple[int, ...]

    @property
    def rows(self) -> int:
        return sum(self.footer.row_group(group).num_rows for group in self.row_groups)

    @property
    def first_rows(self) -> tuple[int, ...]:
        sizes = (self.footer.row_group(group).num_rows for group in range(self.footer.num_row_groups))
        starts = list(accumulate(sizes, initial=1))
        return tuple(starts[group] for group in self.row_groups)


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    size: int
    open: Callable[[], IO[bytes]]
    path: Path | None = None
    uploader: Access | None = None  # who uploaded it, since that decides its limits
    part: ParquetPart | None = None
    version: str = ""  # anything that changes when the file does
    open_ranges: Callable[[], IO[bytes]] | None = None  # for a remote file: without reading ahead
    layout: FileLayout | None = None  # once the planner has inspected it
    # What the planner fetched of a remote file, by offset and length, so that the reader need not fetch it again.
    fetched_ranges: dict[tuple[int, int], bytes] = field(default_factory=dict, repr=False)
    is_being_inspected: bool = False

    @property
    def is_remote(self) -> bool:
        return "://" in self.name and not self.uploader

    @property
    def is_untrusted(self) -> bool:
        """Whether a visitor uploaded it, so that it must be decoded under a memory limit."""
        return self.uploader is not None and self.uploader.is_shared

    @property
    def is_parquet(self) -> bool:
        """By its name."""
        return self.name.lower().endswith(".parquet")

    @property
    def address(self) -> str:
        """The same from any working folder."""
        return printable(os.path.abspath(self.path)) if self.path else self.name  # noqa: PTH100 - links keep their names

    @property
    def stamp(self) -> str:
        return f"{self.size} {self.version}"

    @property
    def partitions(self) -> dict[str, str | None]:
        return parse_partitions(str(self.path or self.name))

    def for_inspection(self) -> Self:
        """Parquet needs only ranges. A web file is downloaded whole, and `open_ranges` keeps it for `open`."""
        is_ranged = self.is_parquet or self.name.lower().startswith(WEB)
        return replace(self, open=(is_ranged and self.open_ranges) or self.open, is_being_inspected=True)

    def start(self, length: int) -> bytes:
        """For a look at the file. Reading it will report any fault."""
        with suppress(Exception), (self.open_ranges or self.open)() as file:
            return file.read(length)
        return b""

    def require_unchanged(self) -> None:
        if self.path and Source.from_path(self.path).stamp != self.stamp:
            raise InputLost(f"{self.name} changed while it was being read. Run it again once the file is complete.")

    @classmethod
    def from_path(cls, path: Path) -> Self:
        name, path = printable(str(path)), path.absolute()
        length = version = 0
        with suppress(OSError):  # a broken link is reported when it is opened
            status = path.stat()
            length, version = status.st_size, status.st_mtime_ns
        return cls(name, length, partial(_open_file, path), path, version=str(version))

    @classmethod
    def from_upload(cls, name: str, content: bytes, uploader: Access = HOST) -> Self:
        if len(content) > uploader.upload_bytes:
            raise GneissError(
                f"An upload can be up to {size(uploader.upload_bytes)}, and {name} is {size(len(content))}."
            )
        return cls(name, len(content), partial(io.BytesIO, content), uploader=uploader)


def parse_partitions(path: str) -> dict[str, str | None]:
    """Return the columns that Hive's layout keeps in the directories just above a file, such as lang=en."""
    directories = re.split(r"[/\\]", path)[-2::-1] if "=" in path else []
    pairs = [match.groups() for match in takewhile(bool, map(PARTITION.fullmatch, directories)) if match]
    return {unquote(k): None if v == NO_PARTITION_VALUE else printable(unquote(v)) for k, v in reversed(pairs)}


def _open_file(path: Path) -> IO[bytes]:
    if path.exists() and not path.is_file():  # opening it could wait for ever
        raise ValueError("it is a pipe or a device, which only the command line reads, when it is named by itself")
    return path.open("rb")


def with_short_names(sources: Sequence[Source]) -> list[Source]:
    """Names from the folder that the local files share, so that a sample does not record where it was made."""
    folders = [source.path.parent for source in sources if source.path]
    shared = os.path.commonpath(folders) if len({folder.anchor for folder in folders}) == 1 else None
    return [
        replace(s, name=printable(s.path.relative_to(shared).as_posix() if shared else s.path.name)) if s.path else s
        for s in sources
    ]


def suggest_glob(included: Sequence[Source], excluded: Sequence[Source]) -> str | None:
    """Return a glob that matches the `included` files and none of the `excluded`, if a simple one does."""
    if not all(source.path or source.is_remote for source in included):
        return None
    paths, others = ([s.path.as_posix() if s.path else s.name for s in group] for group in (included, excluded))
    directory = paths[0][: count_common_prefix(paths)].rpartition("/")[0]
    name = paths[0].rpartition("/")[2]
    suffix = name[max(len(name) - count_common_prefix(path[::-1] for path in paths), 0) :]
    last_parts = ["*", f"*{''.join(suffix.partition('.')[1:])}", f"*{suffix}"]
    last_parts += [re.sub(r"\d+", digits, name) for digits in ("*", "*[0-9]")]
    for pattern in (f"{glob.escape(directory)}/{depth}{part}" for part in last_parts for depth in ("", "**/")):
        matches = re.compile(glob.translate(pattern, recursive=True, include_hidden=True, seps="/")).match
        if all(map(matches, paths)) and not any(map(matches, others)):
            return pattern
    return None


def printable(name: str) -> str:
    """File names are bytes, and need not be valid text."""
    return name.encode(errors="backslashreplace").decode()
