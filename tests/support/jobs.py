"""Running launchers and ranks, where possible in a network namespace that has only loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from typing import NamedTuple

_HOLD_NAMESPACE = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, UP_AND_RUNNING = 0x8914, 0x41
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
print("ready", flush=True)
sys.stdin.read()
"""


class Ended(NamedTuple):
    status: int
    output: str


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Jobs(ExitStack):
    """Whatever it started is ended with it."""

    def __init__(self):
        super().__init__()
        self._logs, self._prefix = {}, []

    def isolate(self):
        user = [] if os.geteuid() == 0 else ["--map-root-user"]
        with suppress(OSError):
            command = ["unshare", *user, "--net", sys.executable, "-c", _HOLD_NAMESPACE]
            holder = self.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            if holder.stdout.readline():
                self._prefix = [
                    "nsenter",
                    "-t",
                    str(holder.pid),
                    "-n",
                    *(["-U", "--preserve-credentials"] if user else []),
                ]
        return self

    @property
    def is_isolated(self):
        return bool(self._prefix)

    def start(self, command, env, cwd=None):
        log = self.enter_context(tempfile.TemporaryFile("a+"))  # noqa: SIM115
        process = subprocess.Popen(
            [*self._prefix, *map(str, command)],
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        self._logs[process] = log
        self.callback(self._end, process)
        return process

    @staticmethod
    def _end(process):
        if process.poll() is None:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def output(self, process):
        return os.pread(self._logs[process].fileno(), 1 << 20, 0).decode(errors="replace")

    def wait(self, *processes, timeout=180):
        return [Ended(process.wait(timeout), self.output(process)) for process in processes]
