"""The checksum that the hub publishes for a file: a SHA-256 for a file in LFS, and a Git blob ID for any other."""

import hashlib
import posixpath
import re
from pathlib import Path

from gneiss_core.base.errors import GneissError
from gneiss_core.base.hub_client import hub_response
from gneiss_core.classifiers.published import Published

CHECKSUM = re.compile("[0-9a-f]{64}|[0-9a-f]{40}")
BLOB_ID_LENGTH = 40


def fetch_checksum(published: Published) -> str:
    """Raise GneissError if the endpoint publishes none, since the download could not be verified."""
    from huggingface_hub import constants

    with hub_response("HEAD", published.url) as response:
        # A plain ETag is not used: a mirror's can look like a checksum without being one.
        etags = [step.headers.get("x-linked-etag", "").strip('"') for step in (*response.history, response)]
    checksum = next(filter(CHECKSUM.fullmatch, etags), None) or _fetch_listed_checksum(published)
    if not (checksum and CHECKSUM.fullmatch(checksum)):
        raise GneissError(
            f"Cannot verify {published}: {constants.ENDPOINT} gives no checksum for it, in X-Linked-Etag or in the "
            "repository's file listing. Set HF_ENDPOINT to another mirror, or download the file yourself and use "
            "`gneiss models add`."
        )
    return checksum


def _fetch_listed_checksum(published: Published) -> str | None:
    """Uses the directory listing, because a read-only mirror rejects the POST request of `get_paths_info`."""
    from huggingface_hub import HfApi, RepoFile
    from huggingface_hub.errors import HfHubHTTPError

    directory = posixpath.dirname(published.file) or None
    try:
        for entry in HfApi().list_repo_tree(published.repository, directory, revision=published.revision):
            if isinstance(entry, RepoFile) and entry.path == published.file:
                return entry.lfs.sha256 if entry.lfs else entry.blob_id
    except HfHubHTTPError as error:
        if error.response.status_code not in (404, 405, 501):  # the statuses of a mirror without the API
            raise
    except ValueError, KeyError, TypeError:  # the response is not a file listing
        pass
    return None


def matches_checksum(path: Path, checksum: str) -> bool:
    if len(checksum) == BLOB_ID_LENGTH:
        hasher = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
    else:
        hasher = hashlib.sha256()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hasher).hexdigest() == checksum
