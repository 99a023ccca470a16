"""Runs fastText's training in a process of its own, which can be watched and cancelled, and gives its memory back."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from gneiss_core.base.errors import GneissError
from gneiss_core.base.processes import module_process
from gneiss_core.base.progress import Progress, Step, silent

POLL_SECONDS = 0.2


def fit(lines: Path, output: Path, options: dict[str, Any], progress: Progress = silent) -> None:
    """`options` are those of fasttext.train_supervised, and must name `epoch`."""
    command = module_process(__name__, json.dumps([str(lines), str(output), options]))
    # fastText prints no progress on one thread. But it reads its file once for the words and once an epoch.
    total = lines.stat().st_size * (1 + options["epoch"])
    with subprocess.Popen(
        **command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout is not None
        try:
            process.stdout.readline()  # it has loaded its libraries
            start = _bytes_read(process.pid)
            while process.poll() is None:
                done = _bytes_read(process.pid)
                progress(Step("Training", done - start, total, "steps") if done and start else Step("Training", 0, 0))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
        except BaseException:
            process.kill()
            raise
        complaint = process.stdout.read().decode(errors="replace").strip().rpartition("\n")[2]
    if process.returncode:
        raise GneissError(f"fastText could not train: {complaint or 'it was stopped, most likely for lack of memory'}")


def _bytes_read(pid: int) -> int:
    """0 on macOS, which does not tell."""
    with suppress(psutil.Error, AttributeError):
        counters = psutil.Process(pid).io_counters()
        return int(getattr(counters, "read_chars", counters.read_bytes))
    return 0


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    import fasttext

    threading.Thread(target=_exit_with_parent, daemon=True).start()
    source, target, chosen = json.loads(sys.argv[1])
    print(flush=True)
    fasttext.train_supervised(source, verbose=0, **chosen).save_model(target)
