"""Reads a stranger's files in a watched process, always a batch ahead of the server.

A file of two kilobytes can decode to gigabytes within one call of a library, before any count of bytes could stop it.
"""

import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import psutil

from gneiss_core.base.errors import GneissError
from gneiss_core.base.processes import module_process
from gneiss_core.documents.containers import Allowance

# Beside what it unpacks to, the process holds the upload itself, its libraries and a decoder's working copies.
HEADROOM = 2
POLL_SECONDS = 0.02


def watched[Item](batches: Iterator[Item], twin: Callable[[], Iterator[Item]], allowance: Allowance) -> Iterator[Item]:
    """Takes each batch only once `twin`, which gives the same ones and can be pickled, has got through it."""
    went_over = threading.Event()
    process = psutil.Popen(**module_process(__name__), stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while process.memory_info().rss <= HEADROOM * allowance.limit:
                time.sleep(POLL_SECONDS)
            went_over.set()
            process.kill()

    with process:
        try:
            threading.Thread(target=watch, daemon=True).start()
            with suppress(BrokenPipeError), process.stdin as pipe:
                pickle.dump(twin, pipe)
            for _, batch in zip(iter(lambda: process.stdout.read(1), b""), batches, strict=False):
                yield batch
            if process.wait():
                raise (
                    allowance.refusal() if went_over.is_set() else GneissError("This upload is too damaged to be read.")
                )
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    yield from batches  # to its end, where it may have a fault to report


if __name__ == "__main__":
    with suppress(GneissError):  # the server meets the same fault, and reports it
        for _ in pickle.load(sys.stdin.buffer)():
            print(end=".", flush=True)
