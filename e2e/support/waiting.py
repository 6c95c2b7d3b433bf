"""Assertions that poll. A check passes when it returns something true."""

import inspect
import time
from collections.abc import Callable
from typing import Any

from pykueue.sandbox.errors import SandboxError


def eventually(check: Callable[[], Any], timeout: float = 30) -> Any:
    """Return the check's first true result. A failed assertion or request is tried again."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while True:
        try:
            if result := check():
                return result
            last = repr(result)
        except (AssertionError, SandboxError) as error:
            last = str(error)
        if time.monotonic() > deadline:
            raise AssertionError(f"not true in {timeout}s: {_source(check)} (last: {last})")
        time.sleep(pause)
        pause = min(1.5 * pause, 0.15)  # most checks hold at once; long waits should cost little


def consistently(check: Callable[[], Any], seconds: float = 2) -> None:
    """Assert that the check stays true for this many seconds."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        result = check()
        assert result, f"did not stay true for {seconds}s: {_source(check)} (gave {result!r})"
        time.sleep(0.1)


def _source(check: Callable[[], Any]) -> str:
    try:
        return " ".join(inspect.getsource(check).split())[:300]
    except (OSError, TypeError):
        return repr(check)
