"""Waiting for a server to come up."""

import time
from collections.abc import Callable

from pykueue.sandbox.errors import SandboxError
from pykueue.sandbox.process import Process


def wait_until(
    ready: Callable[[], object], what: str, process: Process | None = None, timeout: float = 120
) -> None:
    """Poll until `ready` returns something true, or raise SandboxError after `timeout` seconds.

    The error names `what` was awaited, and quotes the log of `process`.
    """
    deadline = time.monotonic() + timeout
    while not ready():
        if time.monotonic() > deadline:
            log = f" The log of {process.name} ends:\n{process.tail()}" if process else ""
            raise SandboxError(f"Gave up waiting for {what} after {timeout:g} seconds.{log}")
        time.sleep(0.1)
