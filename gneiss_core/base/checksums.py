"""Detects damage to stored files, without reading them at every start."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from isal import isal_zlib

from gneiss_core.base.errors import GneissError
from gneiss_core.base.storage import Record

CHECKSUMS, LAST_CHECK = "checksums.json", "last-check"
# A disk can fail without touching a file's times.
RECHECK_SECONDS = 7 * 24 * 3600
# File times are coarse, so a change just after a check could leave them as they were.
SETTLED_SECONDS = 2
BLOCK_BYTES = 1 << 22


class _Checksums(Record):
    kind = "list of checksums"

    crc32: dict[str, int]


def seal(folder: Path, names: Iterable[str]) -> None:
    _Checksums(crc32={name: _crc32(folder / name) for name in names}).write(folder / CHECKSUMS)


def verify(folder: Path, names: Iterable[str]) -> None:
    """Files are read again only if they have changed. Those of a release that kept no checksums get them now."""
    names = sorted(names)
    try:
        statuses = [(folder / name).stat() for name in names]
    except OSError as error:
        raise GneissError(f"{folder} is damaged or was deleted: {error.filename} is missing.") from error
    state = repr([(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses])
    with suppress(OSError, ValueError):
        check = folder / LAST_CHECK
        if check.read_text() == state and time.time() - check.stat().st_mtime < RECHECK_SECONDS:
            return
    if (folder / CHECKSUMS).exists():
        expected = _Checksums.read(folder / CHECKSUMS).crc32
        for name in names:
            if _crc32(folder / name) != expected.get(name):
                raise GneissError(f"{folder / name} is damaged: it has changed since it was written.")
    with suppress(OSError):  # the folder may be read-only
        if not (folder / CHECKSUMS).exists():
            seal(folder, names)
        if all(time.time() - status.st_ctime > SETTLED_SECONDS for status in statuses):
            (folder / LAST_CHECK).write_text(state)


def _crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            checksum = isal_zlib.crc32(block, checksum)
    return checksum
