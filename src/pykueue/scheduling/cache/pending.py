"""The waiting Workloads of one ClusterQueue, kept so that finding the head costs little.

Workloads of one shape in one LocalQueue form a lane. Only the first of a lane is ever judged: those
behind it ask for the same with no better claim. A lane that does not fit is parked under the
conditions that could change that. Lanes with the same condition share a bucket, so one test of a
condition passes over all of them, however many they are.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING, TypeAlias

from sortedcontainers import SortedList

from pykueue.core.decisions import PendingReason
from pykueue.scheduling.cache.quota import FlavorResource
from pykueue.scheduling.requests import PodSetRequest

if TYPE_CHECKING:
    from pykueue.scheduling.cache.state import LocalQueueState, WorkloadInfo

QueueRank: TypeAlias = "tuple[int, float, str, WorkloadInfo]"
"""Negated priority, the time it was queued and its UID, which settles every comparison."""


class When(Enum):
    NOW = auto()
    ON_RELEASE = auto()  # of any quota in the tree, or of nodes


Trigger: TypeAlias = When | tuple[FlavorResource, int]
"""When a lane is worth judging. A pair means once that much of the slot is available."""

EVALUATE_NOW: tuple[Trigger, ...] = (When.NOW,)


class PendingFor(Enum):
    ADMISSION = auto()
    GROWTH = auto()  # its one Workload runs already, so it does not count as pending
    REQUEUE = auto()  # in a backoff, say: they count as pending, and are never judged


class EquivalenceClass:
    __slots__ = (
        "key",
        "local_queue",
        "pending_for",
        "pending_reason",
        "ranks",
        "requests",
        "triggers",
    )

    def __init__(
        self,
        local_queue: LocalQueueState,
        key: Hashable,
        requests: tuple[PodSetRequest, ...],
        pending_for: PendingFor,
    ) -> None:
        self.local_queue, self.key, self.requests, self.pending_for = (
            local_queue,
            key,
            requests,
            pending_for,
        )
        self.ranks: SortedList[QueueRank] = SortedList()
        # Any one of them will do. With none, only an edit wakes it.
        self.triggers = () if pending_for is PendingFor.REQUEUE else EVALUATE_NOW
        self.pending_reason: PendingReason | None = None

    @property
    def first(self) -> WorkloadInfo:
        return self.ranks[0][3]

    @property
    def grows(self) -> bool:
        return self.pending_for is PendingFor.GROWTH

    @property
    def is_inadmissible(self) -> bool:
        return self.triggers is not EVALUATE_NOW

    def __iter__(self) -> Iterator[WorkloadInfo]:
        return (rank[3] for rank in self.ranks)


class PendingWorkloads:
    """Holds each lane by its first Workload, so remove a lane before that changes."""

    def __init__(self, by_usage: bool = False) -> None:
        self.by_usage = by_usage
        self._buckets: dict[tuple[Trigger, LocalQueueState | None], SortedList[QueueRank]] = {}

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def add(self, eq_class: EquivalenceClass) -> None:
        for key in self._keys(eq_class):
            if key not in self._buckets:
                self._buckets[key] = SortedList()
            self._buckets[key].add(eq_class.ranks[0])

    def remove(self, eq_class: EquivalenceClass) -> None:
        for key in self._keys(eq_class):
            self._buckets[key].remove(eq_class.ranks[0])
            if not self._buckets[key]:
                del self._buckets[key]

    def head(self, available: Callable[[FlavorResource], int]) -> WorkloadInfo | None:
        """The first Workload in queue order that is worth judging."""
        firsts = [
            (local_queue.past_usage if local_queue else 0, ranks[0])
            for (trigger, local_queue), ranks in self._buckets.items()
            if trigger is When.NOW
            or (isinstance(trigger, tuple) and available(trigger[0]) >= trigger[1])
        ]
        return min(firsts)[1][3] if firsts else None

    def awaiting_release(self) -> list[WorkloadInfo]:
        return [
            rank[3]
            for (trigger, _), ranks in self._buckets.items()
            if trigger is When.ON_RELEASE
            for rank in ranks
        ]

    def _keys(self, eq_class: EquivalenceClass) -> list[tuple[Trigger, LocalQueueState | None]]:
        # Under admission fair sharing the order of LocalQueues keeps changing, so each has its own.
        return [
            (trigger, eq_class.local_queue if self.by_usage else None)
            for trigger in eq_class.triggers
        ]
