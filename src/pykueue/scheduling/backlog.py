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

from pykueue.api.decisions import Wait
from pykueue.scheduling.asks import Ask
from pykueue.scheduling.quota import Slot

if TYPE_CHECKING:
    from pykueue.scheduling.state import Entry, Local

Rank: TypeAlias = "tuple[int, float, str, Entry]"
"""Negated priority, the time it was queued and its UID, which settles every comparison."""


class Until(Enum):
    NOW = auto()
    RELEASE = auto()  # of any quota in the tree, or of nodes


Trigger: TypeAlias = Until | tuple[Slot, int]
"""When a lane is worth judging. A pair means once that much of the slot is available."""

AWAKE: tuple[Trigger, ...] = (Until.NOW,)


class Aim(Enum):
    START = auto()
    GROW = auto()  # its one Workload runs already, so it does not count as pending
    REST = auto()  # in a backoff, say: they count as pending, and are never judged


class Lane:
    __slots__ = ("aim", "asks", "local", "ranks", "shape", "triggers", "wait")

    def __init__(self, local: Local, shape: Hashable, asks: tuple[Ask, ...], aim: Aim) -> None:
        self.local, self.shape, self.asks, self.aim = local, shape, asks, aim
        self.ranks: SortedList[Rank] = SortedList()
        # Any one of them will do. With none, only an edit wakes it.
        self.triggers = () if aim is Aim.REST else AWAKE
        self.wait: Wait | None = None

    @property
    def first(self) -> Entry:
        return self.ranks[0][3]

    @property
    def grows(self) -> bool:
        return self.aim is Aim.GROW

    @property
    def is_parked(self) -> bool:
        return self.triggers is not AWAKE

    def __iter__(self) -> Iterator[Entry]:
        return (rank[3] for rank in self.ranks)


class Backlog:
    """Holds each lane by its first Workload, so remove a lane before that changes."""

    def __init__(self, by_usage: bool = False) -> None:
        self.by_usage = by_usage
        self._buckets: dict[tuple[Trigger, Local | None], SortedList[Rank]] = {}

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def add(self, lane: Lane) -> None:
        for key in self._keys(lane):
            if key not in self._buckets:
                self._buckets[key] = SortedList()
            self._buckets[key].add(lane.ranks[0])

    def remove(self, lane: Lane) -> None:
        for key in self._keys(lane):
            self._buckets[key].remove(lane.ranks[0])
            if not self._buckets[key]:
                del self._buckets[key]

    def head(self, available: Callable[[Slot], int]) -> Entry | None:
        """The first Workload in queue order that is worth judging."""
        firsts = [
            (local.score if local else 0, ranks[0])
            for (trigger, local), ranks in self._buckets.items()
            if trigger is Until.NOW
            or (isinstance(trigger, tuple) and available(trigger[0]) >= trigger[1])
        ]
        return min(firsts)[1][3] if firsts else None

    def awaiting_release(self) -> list[Entry]:
        return [
            rank[3]
            for (trigger, _), ranks in self._buckets.items()
            if trigger is Until.RELEASE
            for rank in ranks
        ]

    def _keys(self, lane: Lane) -> list[tuple[Trigger, Local | None]]:
        # Under admission fair sharing the order of LocalQueues keeps changing, so each has its own.
        return [(trigger, lane.local if self.by_usage else None) for trigger in lane.triggers]
