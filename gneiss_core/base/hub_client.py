"""Files on the Hugging Face Hub in few requests, and its failures in words."""

import io
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from gneiss_core.base.errors import GneissError

HUB_PREFIX = "hf://"
TIMEOUT_SECONDS = 60
MOST_WAITS, LONGEST_WAIT_SECONDS = 6, 600
# A gap that is quicker to read through than to ask for the rest anew.
LONGEST_SKIP = 1 << 20

STATUS_MEANINGS = {
    401: "the hub wants a valid sign-in (401), or has no such repository. Check the name, and set HF_TOKEN to a token",
    402: "the hub asks for payment (402)",
    403: "the hub refuses access (403). If the repository is gated, accept its terms on its page and set HF_TOKEN; "
    "a proxy may also be blocking it",
    404: "the hub has no such repository or file (404)",
    429: "the hub is limiting requests (429). Wait a few minutes, or set HF_TOKEN for a higher limit",
}


def hub_failure(error: BaseException | None) -> str | None:
    """Why a request failed, or None if this error is not about the hub. The client wraps its errors in others."""
    import httpx2
    from huggingface_hub import constants, errors

    while error is not None:
        if isinstance(error, errors.HfHubHTTPError):
            status = error.response.status_code
            meaning = STATUS_MEANINGS.get(status, f"the hub answered with error {status}. Try again later")
            said = (error.server_message or "").strip().rstrip(".")[:300]
            return f"{meaning}. The server says: {said}" if said else meaning
        if isinstance(error, errors.OfflineModeIsEnabled):
            return "HF_HUB_OFFLINE is set, which forbids downloads"
        if isinstance(error, httpx2.TransportError):
            return f"there is no connection to {constants.ENDPOINT}. Check the network, and HF_ENDPOINT if it is set"
        error = error.__cause__
    return None


@contextmanager
def explaining_failures(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if reason := hub_failure(error):
            raise GneissError(f"Cannot {action}: {reason}.") from error
        raise


@contextmanager
def hub_response(method: str, url: str, **headers: str) -> Iterator[Any]:
    """If the hub limits requests, this waits for as long as it says."""
    from huggingface_hub import get_session, hf_raise_for_status
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    headers = {**build_hf_headers(), "accept-encoding": "identity", **headers}
    for waits in range(MOST_WAITS + 1):
        with get_session().stream(
            method, url, headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS
        ) as reply:
            told = re.search(r"\bt=(\d+)", f"{reply.headers.get('ratelimit')} t={reply.headers.get('retry-after')}")
            if reply.status_code != 429 or waits == MOST_WAITS or not told:
                if not reply.is_success:
                    reply.read()
                hf_raise_for_status(reply)
                yield reply
                return
        time.sleep(min(int(told[1]) + 1, LONGEST_WAIT_SECONDS))


class HubFile(io.RawIOBase):
    """One request serves all the reads that follow each other. If `is_exact`, each fetches just its own bytes."""

    def __init__(self, url: str, size: int, is_exact: bool = False) -> None:
        self._url, self._size, self._is_exact = url, size, is_exact
        self._position = self._arrived = 0
        self._transfer = ExitStack()
        self._pieces: Iterator[bytes] | None = None
        self._piece = memoryview(b"")  # what has arrived last

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, stop = self._position, min(self._position + len(buffer), self._size)
        is_in_reach = -len(self._piece) <= start - self._arrived <= LONGEST_SKIP
        if start < stop and (self._is_exact or self._pieces is None or not is_in_reach):
            self._transfer.close()
            span = f"bytes={start}-{stop - 1 if self._is_exact else ''}"
            reply = self._transfer.enter_context(hub_response("GET", self._url, range=span))
            self._pieces, self._piece = reply.iter_bytes(), memoryview(b"")
            self._arrived = start if reply.status_code == 206 else 0  # a mirror may send the whole file
        while self._position < stop:
            if self._position >= self._arrived:
                self._piece = memoryview(next(self._pieces or iter(()), b""))
                self._arrived += len(self._piece)
                if not self._piece:
                    raise OSError("the transfer ended early")
            else:
                part = self._piece[self._position - self._arrived :][: stop - self._position]
                buffer[self._position - start : self._position - start + len(part)] = part
                self._position += len(part)
        return self._position - start

    def close(self) -> None:
        self._transfer.close()
        super().close()
