"""Lets long work stop part way, and go on later from the same place.

The engine shares one thread with the webhooks, the probes and the Lease. A *turn* is a stretch of
work between two chances for those to run. Most calls of the engine fit in one. But a cycle over a
thousand ClusterQueues does not, nor does an edit that affects 100,000 Workloads.

So each loop that can grow with the cluster calls `yield_point`. A caller that cares about turns
runs the work as a `Resumable`, and says when a turn is over:

    cycle = Resumable(lambda: engine.advance(now, room))
    while not cycle.run_turn(is_over):
        ...  # Serve a webhook, or renew the Lease.
    requests = cycle.result

For every other caller a yield point does nothing. The work itself cannot tell the difference, and
so comes to the same result, as long as both sides keep a rule:

- The caller changes nothing that the work reads, until the work has ended. Watch events wait.
- At a yield point the store is whole, since webhooks read it between turns. The scheduler need not
  be, and may be in the middle of a `Trial`.

The work keeps its place in a greenlet, which is a call stack of its own. A generator would do too,
but every function between the caller and the loop would then have to be one.
"""

from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import islice
from typing import Any, Generic, TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")

# So many items take a millisecond or two to sort, or to pass over with simple arithmetic.
ITEMS_AT_A_TIME = 1000


class _Stack(greenlet):
    """The greenlet of a `Resumable`."""

    is_over: Callable[[], bool]


class Resumable(Generic[T]):
    """A call that runs in turns. `result` is set when it has returned."""

    result: T

    def __init__(self, call: Callable[[], T]) -> None:
        self._stack = _Stack(call)

    def run_turn(self, is_over: Callable[[], bool]) -> bool:
        """Run until the call returns, or until `is_over` is true at a yield point.

        Return whether the call has returned. An exception of the call is raised here.
        """
        stack = self._stack
        stack.is_over, stack.parent = is_over, getcurrent()
        returned = stack.switch()
        if stack.dead:
            self.result = returned
        return stack.dead


def yield_point() -> None:
    """End the turn here if it is over. Outside a `Resumable`, do nothing."""
    stack = getcurrent()
    if type(stack) is _Stack and stack.is_over():
        assert stack.parent is not None
        stack.parent.switch()


def yielding(items: Iterable[T]) -> Iterator[T]:
    """Iterate, with a yield point before each item."""
    for item in items:
        yield_point()
        yield item


def spans(whole: range) -> Iterator[range]:
    """Cut a range into short ones, with a yield point before each.

    This is for loops whose steps are so cheap that a yield point in each would slow them down.
    """
    for start in range(0, len(whole), ITEMS_AT_A_TIME):
        yield_point()
        yield whole[start : start + ITEMS_AT_A_TIME]


def sorted_in_turns(items: Iterable[T], key: Callable[[T], Any] | None = None) -> list[T]:
    """Return what `sorted` would, with yield points if there are many items."""
    remaining: Iterator[Any] = iter(items)
    runs = []
    while len(run := sorted(islice(remaining, ITEMS_AT_A_TIME), key=key)) == ITEMS_AT_A_TIME:
        runs.append(run)
        yield_point()
    if not runs:
        return run
    merged, result = merge(*runs, run, key=key), []
    while part := list(islice(merged, ITEMS_AT_A_TIME)):
        result += part
        yield_point()
    return result
