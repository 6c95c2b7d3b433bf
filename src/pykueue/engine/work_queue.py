"""What is to be looked at next, in order of urgency."""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import TypeAlias

from pykueue.api.objects import Key
from pykueue.core.reconciler import Hooks, Reconciler, Urgency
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


class WorkQueue:
    """A task is in one lane at most, so changes that come close together cost one look."""

    def __init__(self) -> None:
        self._queues: list[OrderedDict[WorkItem, float]] = [OrderedDict() for _ in Urgency]
        self._urgency_of: dict[WorkItem, Urgency] = {}
        self._timers: list[tuple[float, int, WorkItem]] = []
        self._wake_at: dict[WorkItem, float] = {}
        self._order = count()
        self._queue_status_went_last = False

    def add(self, item: WorkItem, urgency: Urgency, since: float = 0) -> None:
        previous = self._urgency_of.get(item)
        if previous is not None and previous <= urgency:
            return
        # One that is owed a status write keeps its place for that, whatever else comes up.
        if previous is not None and previous < Urgency.QUEUE_STATUS:
            del self._queues[previous][item]
        self._urgency_of[item] = urgency
        self._queues[urgency].setdefault(item, since)

    def pop(self, urgency: Urgency) -> WorkItem:
        item, _ = self._queues[urgency].popitem(last=False)
        if self._urgency_of.get(item) is urgency:
            del self._urgency_of[item]
        return item

    def has(self, urgency: Urgency) -> bool:
        return bool(self._queues[urgency])

    def deferred_since(self) -> float | None:
        since = min(self._since(Urgency.QUEUE_STATUS), self._since(Urgency.PENDING_REASON))
        return None if since == inf else since

    def pop_deferred(self, overdue: float) -> WorkItem:
        """The oldest. But figures from before `overdue` get every other turn beside a backlog."""
        since = self._since(Urgency.QUEUE_STATUS)
        is_oldest = since <= self._since(Urgency.PENDING_REASON)
        cuts_in = since <= overdue and not self._queue_status_went_last
        self._queue_status_went_last = is_oldest or cuts_in
        return self.pop(Urgency.QUEUE_STATUS if is_oldest or cuts_in else Urgency.PENDING_REASON)

    def _since(self, urgency: Urgency) -> float:
        return next(iter(self._queues[urgency].values()), inf)

    def set_timer(self, item: WorkItem, moment: float | None) -> None:
        """Replaces the task's earlier timer."""
        if moment is None:
            self._wake_at.pop(item, None)
        elif self._wake_at.get(item) != moment:
            self._wake_at[item] = moment
            heapq.heappush(self._timers, (moment, next(self._order), item))

    def next_wake(self) -> float | None:
        while self._timers:
            moment, _, item = self._timers[0]
            if self._wake_at.get(item) == moment:
                return moment
            heapq.heappop(self._timers)  # This timer was replaced or cancelled.
        return None

    def take_due(self, now: float) -> list[WorkItem]:
        due = []
        while (moment := self.next_wake()) is not None and moment <= now:
            _, _, item = heapq.heappop(self._timers)
            del self._wake_at[item]
            due.append(item)
        return due
