"""Raising an exception at a chosen call inside the scheduler."""

import sys
from contextlib import contextmanager
from inspect import CO_GENERATOR
from pathlib import Path

from pykueue.scheduling.topology.node_usage import NodeUsage
from pykueue.scheduling.trial import Trial

# A Trial requires these to run to their end: the undoing, and the arithmetic on the totals.
_INDIVISIBLE = {Trial.roll_back.__code__, NodeUsage.apply.__code__}


class Injected(Exception):
    pass


@contextmanager
def injecting(package, strikes):
    """Raise Injected at the first call into `package` for whose frame `strikes` is true."""
    folder = str(Path(package.__file__).parent)

    def trace(frame, event, argument):
        if frame.f_code.co_filename.startswith(folder) and _may_fail(frame) and strikes(frame):
            raise Injected

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)


def _may_fail(frame):
    if frame.f_code.co_flags & CO_GENERATOR:
        return False  # A generator is also entered to be closed, where Python ignores exceptions.
    if Trial.__exit__.__code__ in (frame.f_code, frame.f_back.f_code):
        return False  # This is the undoing itself.
    caller = frame.f_back
    while caller and caller.f_code not in _INDIVISIBLE:
        caller = caller.f_back
    return caller is None
