"""Opens what wraps a file's content, a compression or an archive, within a limit on the unpacked bytes."""

import io
import math
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any, Self, cast

from gneiss_core.base.errors import GneissError
from gneiss_core.base.storage import free_name
from gneiss_core.base.wording import size
from gneiss_core.documents.compressions import DECOMPRESSORS
from gneiss_core.documents.corpus_files import corpus_files, in_order, remove_webdataset_companions
from gneiss_core.documents.layout import FileLayout
from gneiss_core.documents.sources import Source, printable

MAX_NESTING = 4
BUFFER_BYTES = 1 << 16


class UnpackedTooMuch(GneissError):
    """It ends the whole reading, and not only that of one file."""


@dataclass
class Allowance:
    """How many bytes the uploads may unpack to."""

    limit: float = math.inf
    spent: int = 0

    @classmethod
    def for_sources(cls, sources: Iterable[Source]) -> Self:
        return cls(min((source.uploader.unpacked_bytes for source in sources if source.uploader), default=math.inf))

    def require(self, count: int) -> None:
        if self.spent + count > self.limit:
            raise self.refusal()

    def refusal(self) -> UnpackedTooMuch:
        return UnpackedTooMuch(f"An upload can unpack to {size(self.limit)}, and this one is over that limit.")

    def spend(self, count: int) -> None:
        self.require(count)
        self.spent += count


class _Metered(io.RawIOBase):
    """Counts the bytes of `stream`, and never closes it. It does not read ahead, so an error loses no earlier byte."""

    def __init__(self, stream: Any, allowance: Allowance) -> None:
        self._readinto, self._allowance = getattr(stream, "readinto1", stream.readinto), allowance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._readinto(buffer)
        self._allowance.spend(count)
        return count


def _is_unpacked(raw: IO[bytes], compressions: Sequence[str]) -> bool:
    return bool(compressions) or isinstance(raw, zipfile.ZipExtFile)


@contextmanager
def open_stream(raw: IO[bytes], compressions: Sequence[str], allowance: Allowance) -> Iterator[IO[bytes]]:
    """The decompressed content of `raw`, from its start."""
    raw.seek(0)
    with ExitStack() as stack:
        stream = raw
        for suffix in compressions:
            inner = stream if stream is raw else io.BufferedReader(_Metered(stream, Allowance()))
            stream = stack.enter_context(DECOMPRESSORS[suffix](inner))
        metered = _Metered(stream, allowance if _is_unpacked(raw, compressions) else Allowance())
        yield cast(IO[bytes], io.BufferedReader(metered, BUFFER_BYTES))


@contextmanager
def open_seekable(raw: IO[bytes], compressions: Sequence[str], allowance: Allowance) -> Iterator[IO[bytes]]:
    """A seek restarts a compressed stream, so formats with random access get a decompressed copy."""
    if not _is_unpacked(raw, compressions):
        raw.seek(0)
        yield raw
        return
    with open_stream(raw, compressions, allowance) as stream, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


@dataclass
class Archive:
    """Members are read in place. Nothing is extracted, so their names never become paths."""

    members: list[Source] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_damaged: bool = False  # Members may be missing from the list.


@contextmanager
def open_archive(name: str, raw: IO[bytes], layout: FileLayout, allowance: Allowance, depth: int) -> Iterator[Archive]:
    if depth == MAX_NESTING:
        raise ValueError(f"archives are nested more than {MAX_NESTING} deep")
    archive = Archive()
    with open_seekable(raw, layout.compressions, allowance) as stream, ExitStack() as stack:
        entries: list[tuple[str, int, Any]]
        if layout.format == "zip":
            zip_file = stack.enter_context(zipfile.ZipFile(stream))
            entries = [
                (m.filename, m.file_size, partial(zip_file.open, m)) for m in zip_file.infolist() if not m.is_dir()
            ]
            counted_bytes = 0
        else:
            tar_file = stack.enter_context(_TarFile.open(fileobj=stream, mode="r:", ignore_zeros=True))
            members, archive.is_damaged = tar_file.list_files()
            entries = [
                (printable(m.name.removeprefix("./")), m.size, partial(tar_file.extractfile, m)) for m in members
            ]
            counted_bytes = 0 if stream is raw else tar_file.offset  # A sparse member has more than was unpacked.
        allowance.require(sum(byte_count for _, byte_count, _ in entries) - counted_bytes)
        files: dict[str, Source] = {}
        for path, byte_count, opener in in_order(entries, lambda entry: entry[0]):
            if path in files:
                archive.notes.append(f"In {name}, several members are called {path}, and each was read.")
                path = free_name("copy", lambda prefix, path=path: f"{prefix}/{path}" in files) + f"/{path}"  # type: ignore[misc]
            files[path] = Source(f"{name}/{path}", byte_count, opener, layout=layout.parts.get(f"{name}/{path}"))
        if layout.format == "tar":
            files = remove_webdataset_companions(name, files, archive.notes)
        archive.members = corpus_files(files, archive.notes)
        yield archive


class _TarHeader(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        """`ignore_zeros` also hides invalid headers and a missing end, so they are recorded here."""
        try:
            header = super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                archive.is_terminated = True
            elif not isinstance(error, tarfile.EmptyHeaderError):  # type: ignore[attr-defined]
                archive.has_invalid_header = True
            raise
        archive.is_terminated = False
        return header


class _TarFile(tarfile.TarFile):
    tarinfo = _TarHeader
    is_terminated = has_invalid_header = False

    def list_files(self) -> tuple[list[tarfile.TarInfo], bool]:
        """Return the regular files, and whether the archive is damaged."""
        members: list[tarfile.TarInfo] = []
        try:
            members.extend(filter(tarfile.TarInfo.isfile, self))
        except tarfile.ReadError:
            return members, True
        return members, self.has_invalid_header or not self.is_terminated
