"""What is to be looked at next, in order of urgency."""

import heapq
from collections import OrderedDict
from collections.abc import Hashable
from enum import IntEnum
from itertools import count
from math import inf
from typing import TypeAlias

from pykueue.api.view import Reconciler

Task: TypeAlias = tuple[Reconciler, Hashable]


class Lane(IntEnum):
    DECISIONS = 0  # admissions and evictions
    WORKLOADS = 1
    OWNERS = 2  # starting and stopping jobs, finalizers, a queue's Active condition
    BACKLOG = 3  # queued Workloads, of which one edit of a queue can wake thousands
    FIGURES = 4  # of queues. From here on the lanes are lazy.
    REASONS = 5  # why a Workload waits


class Agenda:
    """A task is in one lane at most, so changes that come close together cost one look."""

    def __init__(self) -> None:
        self._lanes: list[OrderedDict[Task, float]] = [OrderedDict() for _ in Lane]
        self._lane_of: dict[Task, Lane] = {}
        self._timers: list[tuple[float, int, Task]] = []
        self._wake_at: dict[Task, float] = {}
        self._order = count()
        self._figures_went_last = False

    def add(self, task: Task, lane: Lane, since: float = 0) -> None:
        if self._lane_of.get(task, len(Lane)) <= lane:
            return
        previous = self._lane_of.get(task)
        # One that is owed a status write keeps its place for that, whatever else comes up.
        if previous is not None and previous < Lane.FIGURES:
            del self._lanes[previous][task]
        self._lane_of[task] = lane
        self._lanes[lane].setdefault(task, since)

    def pop(self, lane: Lane) -> Task:
        task, _ = self._lanes[lane].popitem(last=False)
        if self._lane_of.get(task) is lane:
            del self._lane_of[task]
        return task

    def has(self, lane: Lane) -> bool:
        return bool(self._lanes[lane])

    def lazy_since(self) -> float | None:
        since = min(self._since(Lane.FIGURES), self._since(Lane.REASONS))
        return None if since == inf else since

    def pop_lazy(self, overdue: float) -> Task:
        """The oldest. But figures from before `overdue` get every other turn beside a backlog."""
        cuts_in = self._since(Lane.FIGURES) <= overdue and not self._figures_went_last
        self._figures_went_last = cuts_in or self._since(Lane.FIGURES) <= self._since(Lane.REASONS)
        return self.pop(Lane.FIGURES if self._figures_went_last else Lane.REASONS)

    def _since(self, lane: Lane) -> float:
        return next(iter(self._lanes[lane].values()), inf)

    def wake(self, task: Task, moment: float | None) -> None:
        """Replaces the task's earlier timer."""
        if moment is None:
            self._wake_at.pop(task, None)
        elif self._wake_at.get(task) != moment:
            self._wake_at[task] = moment
            heapq.heappush(self._timers, (moment, next(self._order), task))

    def next_wake(self) -> float | None:
        while self._timers and self._wake_at.get(self._timers[0][2]) != self._timers[0][0]:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else None

    def take_due(self, now: float) -> list[Task]:
        due = []
        while (moment := self.next_wake()) is not None and moment <= now:
            due.append(heapq.heappop(self._timers)[2])
            del self._wake_at[due[-1]]
        return due
