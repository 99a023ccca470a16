"""Fetches a published file from the hub, or finds it in the user's Hugging Face cache."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gneiss_core.base.errors import GneissError
from gneiss_core.base.hub_client import HubFile, explaining_failures
from gneiss_core.base.progress import Progress, Step
from gneiss_core.base.storage import file_stem
from gneiss_core.base.wording import size
from gneiss_core.classifiers.hub_checksums import fetch_checksum, matches_checksum
from gneiss_core.classifiers.published import Published

# While a set is being rebuilt, its old tables, its new ones and the folded models between them are all on disk.
FOLDED_SHARE = 0.15
BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class Download:
    published: Published
    path: Path
    size: int
    url: str | None = None  # None for a file in the user's cache, which is not ours to delete
    checksum: str = ""

    @property
    def missing_bytes(self) -> int:
        return self.size - (self.path.stat().st_size if self.path.exists() else 0)


def plan_download(published: Published, folder: Path) -> Download:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(published.repository, published.file, revision=published.revision)
    if isinstance(cached, str):
        return Download(published, Path(cached), Path(cached).stat().st_size)
    with explaining_failures(f"download {published}"):
        metadata = hub.get_hf_file_metadata(published.url, timeout=30)
        if metadata.size is None or not metadata.etag:
            raise GneissError(f"Cannot download {published}: {hub.constants.ENDPOINT} does not answer as a hub does.")
        pinned = published._replace(revision=metadata.commit_hash or published.revision)
        checksum = fetch_checksum(pinned)
    # Named for its version, so that a download is never continued with the bytes of a newer file.
    path = folder / file_stem(str(published)) / file_stem(checksum) / Path(published.file).name
    return Download(published, path, metadata.size, pinned.url, checksum)


def require_space(downloads: Sequence[Download], folder: Path) -> None:
    """Each download is freed before the next starts, so only the largest counts."""
    needed = max((d.missing_bytes for d in downloads), default=0) + FOLDED_SHARE * sum(d.size for d in downloads)
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise GneissError(
            f"This needs {size(needed)} of free space in {folder}, which has {size(free)}. "
            "Free some, or set GNEISS_HOME to a folder on another disk."
        )


def fetch(download: Download, stage: str, progress: Progress) -> None:
    """Continues an interrupted download, which hf_hub_download would start from nothing."""
    import httpx2

    if download.url is None:
        return
    download.path.parent.mkdir(parents=True, exist_ok=True)
    with explaining_failures(f"download {download.published}"), download.path.open("ab") as file:
        while (start := file.tell()) < download.size:
            progress(Step(stage, start, download.size))
            try:
                with HubFile(download.url, download.size) as remote:
                    remote.seek(start)
                    while block := remote.read(BLOCK_BYTES):
                        file.write(block)
                        progress(Step(stage, file.tell(), download.size))
            except httpx2.TransportError:
                if file.tell() == start:  # a connection that broke after some progress is made again
                    raise
    if not matches_checksum(download.path, download.checksum):
        free(download)
        raise GneissError(f"{download.published} arrived damaged: its checksum is wrong. Try again.")


def free(download: Download) -> None:
    if download.url:
        shutil.rmtree(download.path.parents[1], ignore_errors=True)
