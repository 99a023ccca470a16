"""Runs `gneiss` in a fork of a process that has imported the large libraries, which halves its start-up time.

None of our own modules is preloaded. A test of start-up itself, or of a variable that a library reads on import,
must use `subprocess`.
"""

import atexit
import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module

PRELOADED_MODULES = ("typer", "pydantic.main", "pandas", "pyarrow.compute", "pyarrow.parquet", "pyarrow.dataset")
APP_MODULES = ("altair", "streamlit.web.cli", "uvicorn", "starlette.applications")
MAX_REQUEST_BYTES = 1 << 17


@cache
def connect_to_server(is_app):
    client, server = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with server:
        # The only other threads are those of jemalloc and OpenBLAS, which both handle a fork.
        command = [sys.executable, "-P", "-Wignore:This process", __file__, str(server.fileno()), *APP_MODULES * is_app]
        process = subprocess.Popen(command, pass_fds=[server.fileno()], stdin=subprocess.DEVNULL)
    atexit.register(lambda: (client.close(), process.wait()))
    return client


class ForkedProcess:
    """Has the methods of `subprocess.Popen` that the tests use. `stdout` and `stderr` are open files."""

    def __init__(self, command, stdout, stderr, env, cwd):
        self.returncode, (self._status, remote) = None, socket.socketpair(type=socket.SOCK_SEQPACKET)
        with remote:
            request = json.dumps([command, env, str(cwd)]).encode()
            descriptors = [remote.fileno(), stdout.fileno(), stderr.fileno()]
            socket.send_fds(connect_to_server(command[1:2] == ["app"]), [request], descriptors)
        self.pid = int(self._status.recv(32))

    def wait(self, timeout=None):
        if self.returncode is None and select.select([self._status], [], [], timeout)[0]:
            with self._status:
                self.returncode = int(self._status.recv(32))
        return self.returncode

    def poll(self):
        return self.wait(0)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def serve_requests(connection):
    """Return the request in each forked child, with its output redirected. The server itself exits."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, descriptors, *_ = socket.recv_fds(connection, MAX_REQUEST_BYTES, 3)
        if not request:
            sys.exit()
        if os.fork() == 0:
            connection.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if pid := os.fork():
                os.write(descriptors[0], b"%d" % pid)
                os.write(descriptors[0], b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                os._exit(0)
            os.dup2(descriptors[1], 1)
            os.dup2(descriptors[2], 2)
            return json.loads(request)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    for name in (*PRELOADED_MODULES, *sys.argv[2:]):
        import_module(name)
    import_module("numba").njit(lambda: 0)()  # Its first use loads the compiler's tables.
    sys.argv, environment, directory = serve_requests(socket.socket(fileno=int(sys.argv[1])))
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(directory)
    sys.exit(import_module("gneiss_core.cli").main())
