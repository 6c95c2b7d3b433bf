"""The keys that are to be reconciled, in order of urgency, and the timers that enqueue them.

In controller-runtime each controller has a queue and workers of its own. Here all controllers share
one thread and one budget of requests, so they share one work queue too. Otherwise an edit of a
ClusterQueue with 10,000 pending Workloads could put 10,000 status writes ahead of the next
admission. The work queue is a FIFO queue for each `Urgency`, and follows these rules:

- Adding an item that is already there with the same or a higher urgency does nothing. So changes
  that come close together cost one reconcile.
- Adding it with a higher urgency moves it to the back of that queue.
- But an item never loses its place in one of the two deferred queues. It is then in two queues at
  once. Without this, an item that is changed all the time would never get to write.

For example, a pending Workload's plan is deferred at 0 s, so its item goes into PENDING_REASON. At
1 s the Workload is edited, and the item is added to PENDING_WORKLOAD as well. It is reconciled, and
its new plan is deferred again. The item still counts as having waited since 0 s.
"""

import heapq
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import TypeAlias

from pykueue.api.objects import Key
from pykueue.core.reconciler import Hooks, Reconciler, Urgency
from pykueue.core.turns import yield_point
from pykueue.core.view import View


@dataclass(frozen=True, slots=True, eq=False)
class Controller:
    """A reconciler, with the options under which the engine runs it."""

    reconciler: Reconciler
    hooks: Hooks = field(default_factory=Hooks)
    # For an integration: the Workloads to reconcile too whenever one of its keys is affected.
    affected_workloads: Callable[[Hashable, View], Iterable[Key]] | None = None


# A controller and one of its keys.
WorkItem: TypeAlias = tuple[Controller, Hashable]


class _Fifo:
    """Distinct items in order, each with the time since which it has been deferred.

    An OrderedDict would do, but it hashes all its keys again whenever it grows: 50 ms for 200,000.
    """

    def __init__(self) -> None:
        self.since: dict[WorkItem, float] = {}
        self._order: deque[WorkItem] = deque()
        self._removed: Counter[WorkItem] = Counter()  # how many of its first places are void

    def add(self, item: WorkItem, since: float) -> None:
        """Append an item, unless it is there already."""
        if item not in self.since:
            self.since[item] = since
            self._order.append(item)

    def first(self) -> WorkItem:
        return self._order[0]

    def remove(self, item: WorkItem) -> None:
        del self.since[item]
        if item == self._order[0]:
            self._order.popleft()
        else:
            self._removed[item] += 1
        while self._removed and self._order[0] in self._removed:
            void = self._order.popleft()
            self._removed[void] -= 1
            if not self._removed[void]:
                del self._removed[void]
            yield_point()
        if not self.since:  # A dict keeps the table of its greatest size until it is cleared.
            self.since.clear()
            self._removed.clear()


class WorkQueue:
    """One FIFO queue of items for each urgency, and at most one timer for each item."""

    def __init__(self) -> None:
        self._queues = [_Fifo() for _ in Urgency]
        self._urgency_of: dict[WorkItem, Urgency] = {}  # the highest, if it is in two queues
        # This heap also has replaced timers. Only those that agree with `_wake_at` count.
        self._timers: list[tuple[float, int, WorkItem]] = []
        self._wake_at: dict[WorkItem, float] = {}
        self._order = count()  # breaks ties in the heap
        self._queue_status_went_last = False

    def add(self, item: WorkItem, urgency: Urgency, since: float = 0) -> None:
        """Enqueue an item. For a deferred urgency, `since` is when the item began to wait."""
        previous = self._urgency_of.get(item)
        if previous is not None and previous <= urgency:
            return
        # An item keeps its place in a deferred queue.
        if previous is not None and previous < Urgency.QUEUE_STATUS:
            self._queues[previous].remove(item)
        self._urgency_of[item] = urgency
        self._queues[urgency].add(item, since)

    def pop(self, urgency: Urgency) -> WorkItem:
        """Remove and return the oldest item of an urgency, which must have one."""
        item = self._queues[urgency].first()
        self._queues[urgency].remove(item)
        if self._urgency_of.get(item) is urgency:
            del self._urgency_of[item]
            if not self._urgency_of:
                self._urgency_of.clear()  # This frees its table.
        return item

    def has(self, urgency: Urgency) -> bool:
        return bool(self._queues[urgency].since)

    def deferred_since(self) -> float | None:
        """Return when the oldest deferred item began to wait, or None if there is none."""
        since = min(self._since(Urgency.QUEUE_STATUS), self._since(Urgency.PENDING_REASON))
        return None if since == inf else since

    def pop_deferred(self, overdue: float) -> WorkItem:
        """Remove and return the next deferred item, which is normally the oldest.

        A queue's status must not wait behind the messages of thousands of pending Workloads. So if
        it has waited since `overdue` or longer, it goes every other time.
        """
        since = self._since(Urgency.QUEUE_STATUS)
        is_oldest = since <= self._since(Urgency.PENDING_REASON)
        cuts_in = since <= overdue and not self._queue_status_went_last
        self._queue_status_went_last = is_oldest or cuts_in
        return self.pop(Urgency.QUEUE_STATUS if is_oldest or cuts_in else Urgency.PENDING_REASON)

    def _since(self, urgency: Urgency) -> float:
        queue = self._queues[urgency]
        return queue.since[queue.first()] if queue.since else inf

    def set_timer(self, item: WorkItem, moment: float | None) -> None:
        """Set an item's timer, in place of any earlier one. None cancels the timer."""
        if moment is None:
            self._wake_at.pop(item, None)
        elif self._wake_at.get(item) != moment:
            self._wake_at[item] = moment
            heapq.heappush(self._timers, (moment, next(self._order), item))

    def next_wake(self) -> float | None:
        """Return the time of the earliest timer, or None if none is set."""
        while self._timers:
            moment, _, item = self._timers[0]
            if self._wake_at.get(item) == moment:
                return moment
            heapq.heappop(self._timers)  # This timer was replaced or cancelled.
            yield_point()
        return None

    def take_due(self, now: float) -> list[WorkItem]:
        """Clear the timers that have expired, and return their items for the caller to enqueue."""
        due = []
        while (moment := self.next_wake()) is not None and moment <= now:
            _, _, item = heapq.heappop(self._timers)
            del self._wake_at[item]
            due.append(item)
            yield_point()
        return due
