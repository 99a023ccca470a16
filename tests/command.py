import os
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryFile

from tests.fork_server import ForkedProcess

GNEISS = str(Path(sys.executable).with_name("gneiss"))
TIMEOUT_SECONDS = 180


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def gneiss(*arguments, status=0, preexec_fn=None, **environment):
    command = [GNEISS, *map(str, arguments)]
    if environment or preexec_fn or "--ray" in arguments or sys.platform != "linux":
        options = {"env": os.environ | environment, "timeout": TIMEOUT_SECONDS, "preexec_fn": preexec_fn}
        result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    else:
        result = run_forked(command)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def run_forked(command):
    with TemporaryFile("w+", encoding="utf-8") as stdout, TemporaryFile("w+", encoding="utf-8") as stderr:
        process = ForkedProcess(command, stdout, stderr, dict(os.environ), Path.cwd())
        if process.wait(TIMEOUT_SECONDS) is None:
            process.kill()
            raise subprocess.TimeoutExpired(command, TIMEOUT_SECONDS)
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(command, process.returncode, stdout.read(), stderr.read())
