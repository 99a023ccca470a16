"""Datasets on the Hugging Face Hub."""

import glob
import posixpath
from functools import partial
from typing import Any, cast

from gneiss_core.base.errors import GneissError
from gneiss_core.base.hub_client import HUB_PREFIX, TIMEOUT_SECONDS, HubFile, explaining_failures
from gneiss_core.base.urls import redact_secrets, redact_url
from gneiss_core.documents.corpus_files import corpus_files, in_order
from gneiss_core.documents.sources import Source

FINEWEB = f"{HUB_PREFIX}datasets/HuggingFaceFW/fineweb/sample/10BT"


def hub_sources(location: str, notes: list[str]) -> list[Source]:
    """List the files at one commit, and read them there, so that a later push cannot change them."""
    from huggingface_hub import HfApi, HfFileSystem, hf_hub_url

    hub = HfFileSystem(skip_instance_cache=True)
    try:
        with explaining_failures(f"read {redact_url(location)}"):
            named = cast(Any, hub.resolve_path(location))
            repository = {"repo_id": named.repo_id, "repo_type": named.repo_type}
            commit = HfApi().repo_info(**repository, revision=named.revision, timeout=TIMEOUT_SECONDS).sha
            root = named.unresolve().removesuffix(named.path_in_repo).rstrip("/")
            pinned_root = f"{root.partition('@')[0]}@{commit}"
            pinned = f"{pinned_root}/{named.path_in_repo}"
            found = hub.glob(pinned, detail=True) if glob.has_magic(pinned) else hub.find(pinned, detail=True)
    except (FileNotFoundError, NotImplementedError, ValueError) as error:
        reason = redact_secrets(str(error), location)
        raise GneissError(f"{redact_url(location)!r} is not a hub path such as {FINEWEB}: {reason}") from error
    assert isinstance(found, dict)
    entries = {path.removeprefix(f"{pinned_root}/"): entry for path, entry in found.items() if entry["type"] == "file"}
    shared = posixpath.commonpath(map(posixpath.dirname, entries)) if entries and named.path_in_repo else ""
    files = {}
    for path in in_order(entries):
        url, size = hf_hub_url(filename=path, **repository, revision=commit), entries[path]["size"]
        whole, ranges = (cast(Any, partial(HubFile, url, size, is_exact)) for is_exact in (False, True))
        version = entries[path].get("blob_id") or ""
        files[path.removeprefix(f"{shared}/")] = Source(
            f"{HUB_PREFIX}{root}/{path}", size, whole, version=version, open_ranges=ranges
        )
    directory = None if named.path_in_repo else HUB_PREFIX + root
    if not (sources := [*files.values()] if len(files) == 1 else corpus_files(files, notes, directory, True)):
        raise GneissError(f"There are no files at {location}.")
    return sources
