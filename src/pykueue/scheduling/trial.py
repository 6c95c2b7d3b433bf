"""The one way to try something out on the scheduler's live totals.

The scheduler often asks "what if": would this Workload fit without those victims, or what would
this queue's share be with one more admission? Kueue answers on a snapshot, which it copies for each
cycle. A copy costs as much as the cluster is large, so pykueue changes the live totals instead, and
then changes them back. One change that is not undone would overbook a queue or a node for good.

So every temporary change goes through a `Trial`, which logs it, and undoes the whole log when its
`with` block ends, whether by a return or by an exception:

    with Trial() as trial:
        trial.apply(queue.charge, victim_usage, -1)
        fits = queue.has_room(preemptor_usage)
    # Here the victim is charged again.

A change is a function that adds something to a total if its sign is +1, and takes it off if its
sign is -1. The log has these calls and not the old values, so a lasting change that is made while
a trial is open survives the trial. A cycle relies on that: it admits Workloads while the earmarks
of its trial stand. Trials may be nested.

A change must happen whole or not at all. So it does anything that could raise first, and ends with
plain arithmetic.
"""

from collections.abc import Callable
from typing import Any, Self, TypeVar

from pykueue.core.turns import yield_point

T = TypeVar("T")


class Trial:
    """A context manager that undoes, in reverse order, every change that was applied through it."""

    __slots__ = ("_log",)

    def __init__(self) -> None:
        self._log: list[tuple[Callable[[Any, int], None], Any, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.roll_back(0)

    def apply(self, change: Callable[[T, int], None], what: T, sign: int = 1) -> None:
        """Call `change(what, sign)` now, and `change(what, -sign)` when the trial ends."""
        change(what, sign)
        self._log.append((change, what, sign))

    def savepoint(self) -> int:
        """Return a mark to which `roll_back` can go back."""
        return len(self._log)

    def roll_back(self, savepoint: int) -> None:
        """Undo the changes that were applied since the savepoint, and keep the earlier ones."""
        log = self._log
        while len(log) > savepoint:
            change, what, sign = log.pop()
            change(what, -sign)
            if not len(log) % 256 and log:  # Nearly all logs are short, and need no yield point.
                yield_point()
