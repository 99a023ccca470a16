"""Files on the web, and on any fsspec file system, such as s3:// or gs://."""

import glob
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any, cast
from urllib.parse import urlsplit

from gneiss_core.base.errors import GneissError
from gneiss_core.base.storage import writable_home
from gneiss_core.base.urls import redact_secrets, redact_url
from gneiss_core.documents.corpus_files import corpus_files, in_order
from gneiss_core.documents.sources import InputLost, Source

# File systems name these differently. Any of them changes when a file does.
VERSION_FIELDS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "modify", "created")
WEB_TIMEOUT_SECONDS = 60


@contextmanager
def reaching(location: str) -> Iterator[None]:
    """Each file system has errors of its own, and needs a package of its own."""
    try:
        yield
    except GneissError:
        raise
    except Exception as error:
        reason = redact_secrets(str(error) or type(error).__name__, location)
        raise GneissError(f"Cannot use {redact_url(location)}: {reason}") from None


def file_system(location: str) -> tuple[Any, str]:
    """A fresh one, because some cannot be shared between threads, and others remember stale listings."""
    import fsspec

    system, path = fsspec.url_to_fs(location, skip_instance_cache=True)
    return system, path


def files_of(listing: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Without the empty objects that stand for folders in an object store."""
    folders = {name.rpartition("/")[0] for name in listing}
    return {
        name: entry
        for name, entry in listing.items()
        if entry["type"] == "file" and (entry["size"] or not (name.endswith(("/", "_$folder$")) or name in folders))
    }


def format_remote_name(location: str, system: Any, path: str) -> str:
    """Return the URL of `path` on the file system of `location`, without credentials.

    fsspec leaves the host out of a path on ftp, sftp, smb and webhdfs, and the outer file out of a chained URL.
    """
    first, *outer = (
        map(redact_url, location.split("::")) if "://" in location.partition("::")[2] else [redact_url(location)]
    )
    name: str = system.unstrip_protocol(path)
    protocol, _, rest = name.partition("://")
    if rest.startswith("/") and protocol != "memory":
        name = f"{protocol}://{urlsplit(first).netloc}{rest}"
    return "::".join([name, *outer])


def remote_sources(location: str, notes: list[str]) -> list[Source]:
    with reaching(location):
        system, path = file_system(location)
        if glob.has_magic(path):
            found = files_of(system.glob(path, detail=True))
        else:  # On FTP, `find` takes a file for a directory.
            is_file = not path.endswith("/") and system.isfile(path) and system.size(path)
            found = files_of({path: system.info(path)} if is_file else system.find(path, detail=True))
    root = re.split(r"[*?\[]", path)[0].rpartition("/")[0] if glob.has_magic(path) else path.rstrip("/")
    files = {}
    for name in in_order(found):
        version = next(({field: str(found[name][field])} for field in VERSION_FIELDS if field in found[name]), {})
        opener = partial(_open, location, name, found[name]["size"], version)
        source = Source(
            format_remote_name(location, system, name),
            found[name]["size"],
            opener,
            version="".join(version.values()),
            open_ranges=partial(opener, cache_type="none"),
        )
        files[name.removeprefix(f"{root}/")] = source
    directory = None if glob.has_magic(path) else format_remote_name(location, system, root)
    if not (sources := [*files.values()] if list(found) == [path] else corpus_files(files, notes, directory)):
        raise GneissError(f"There are no files at {format_remote_name(location, system, path)}.")
    return sources


def _open(location: str, path: str, size: int, version: dict[str, str], **options: str) -> IO[bytes]:
    stream = file_system(location)[0].open(path, "rb", **options)
    now = getattr(stream, "details", {})
    if now.get("size", size) != size or str(now.get("ETag", "")).strip('"') not in (
        "",
        version.get("ETag", "").strip('"'),
    ):
        raise InputLost(f"{path} changed while it was being read. Run it again once the file is complete.")
    return cast(IO[bytes], stream)


def web_source(address: str) -> Source:
    """Not every server sends parts of a file, so it is downloaded whole when it is opened."""
    name = redact_url(address)
    with reaching(name), _response(address) as response:
        headers = response.headers
    version = headers.get("etag") or headers.get("last-modified", "")
    download = _Download(address)
    size = int(headers.get("content-length", 0))
    return Source(name, size, download.open, version=version, open_ranges=partial(download.open, is_kept=True))


@contextmanager
def _response(address: str) -> Iterator[Any]:
    import httpx2

    plain = {"accept-encoding": "identity"}
    with httpx2.stream("GET", address, headers=plain, follow_redirects=True, timeout=WEB_TIMEOUT_SECONDS) as response:
        if not response.is_success:
            raise OSError(f"the server answered {response.status_code} {response.reason_phrase}.")
        if response.headers.get("content-type", "").startswith("text/html"):
            raise OSError("it is a web page. Give the address of the data file itself.")
        yield response


class _Download:
    """A copy on disk, which can be kept for the next `open`, so that planning costs no second download."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._copy: IO[bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Download, (self._url,)

    def open(self, is_kept: bool = False) -> IO[bytes]:
        if self._copy is None:
            with ExitStack() as on_failure, _response(self._url) as response:
                copy: IO[bytes] = on_failure.enter_context(tempfile.TemporaryFile(dir=writable_home()))
                copy.writelines(response.iter_bytes())
                on_failure.pop_all()
            self._copy = copy
        copy, self._copy = self._copy, self._copy if is_kept else None
        copy.seek(0)
        return open(copy.fileno(), "rb", closefd=False) if is_kept else copy
