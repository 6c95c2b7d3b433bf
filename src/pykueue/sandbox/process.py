"""Child processes that cannot outlive this one, and loopback ports for them."""

import errno
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from pykueue.sandbox import cleanup
from pykueue.sandbox.errors import SandboxError

LOOPBACK = "127.0.0.1"
_reserved_ports: list[socket.socket] = []


def free_port() -> int:
    """Return a free TCP port below the ephemeral range, where no outgoing connection can take it.

    The UDP port of the same number stays bound for the life of this process. That keeps other
    sandboxes from choosing the port while its server is down.
    """
    while True:
        address = LOOPBACK, random.SystemRandom().randrange(12000, 32000)
        marker = socket.socket(type=socket.SOCK_DGRAM)
        try:
            marker.bind(address)
            socket.create_server(address).close()
        except OSError as error:
            marker.close()
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            _reserved_ports.append(marker)
            return address[1]


def python_module(name: str) -> list[str]:
    """Return the command that runs an installed module, ignoring the working directory."""
    return [sys.executable, "-P", "-m", name]


class Process:
    """A server with a log file, which can be stopped and started again."""

    def __init__(
        self, name: str, argv: Sequence[str], log: Path, env: Mapping[str, str], group: int
    ) -> None:
        self.name, self.argv, self.log = name, argv, log
        self._env, self._group = env, group
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                self.argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._env,
                process_group=self._group,
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def send(self, number: int) -> None:
        """Send a signal."""
        self._child.send_signal(number)

    def stop(self, number: int = signal.SIGKILL, timeout: float = 20) -> int:
        """Send a signal, wait for the process to end, and return its exit code."""
        self.send(number)
        return self._child.wait(timeout)

    def require_running(self) -> None:
        """Raise SandboxError, with the end of the log, if the process has exited."""
        if not self.running:
            code = self._child.returncode
            raise SandboxError(f"{self.name} exited with {code}. Its log ends:\n{self.tail()}")

    def tail(self, characters: int = 4000) -> str:
        """Return the end of the log."""
        return self.log.read_text(errors="replace")[-characters:]


class Workspace:
    """A private folder and a process group. Both go when it is closed or this process ends."""

    def __init__(self, logs: Path | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="pykueue-sandbox-"))
        self._cleanup = subprocess.Popen(
            [sys.executable, "-I", "-S", cleanup.__file__, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        self.logs = logs or self.folder / "logs"
        self.logs.mkdir(exist_ok=True)
        self._processes: list[Process] = []

    def run(self, name: str, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Process:
        """Start a process in the group, with a log file named after it and `env` added."""
        # A proxy cannot reach our loopback, and an enclosing cluster's variables would mislead.
        inherited = {
            variable: value
            for variable, value in os.environ.items()
            if not variable.lower().endswith("_proxy")
            and not variable.startswith(("KUBERNETES_", "ETCD_"))
        }
        log = self.logs / f"{name}.log"
        process = Process(name, argv, log, {**inherited, **(env or {})}, self._cleanup.pid)
        self._processes.append(process)
        return process

    def close(self) -> None:
        for process in reversed(self._processes):
            process.stop()
        self._cleanup.communicate()
