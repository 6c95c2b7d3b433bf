"""The pending Workloads of one ClusterQueue, kept so that finding the head costs little.

The problem
-----------
Kueue keeps a heap and a list of inadmissible Workloads, and moves the list back to the heap when
quota is released. If each Workload were then evaluated, with 100,000 pending every job that ends
would cost 100,000 evaluations, nearly all of which fail again.

The approach
------------
The Workloads of one LocalQueue that request the same form an *equivalence class*. Only the first of
a class is evaluated. Those behind it request the same with no higher priority, so they would fare
no better. A Workload that fails for a reason of its own, such as its volumes, is moved to a class
by itself.

A class that does not fit becomes inadmissible with *triggers*, which say what would have to change
for it to fit. Any one trigger is enough. The classes that have the same trigger share a bucket, in
queue order. To find the head, `PendingWorkloads.head` tests the trigger of each bucket once, and
takes the earliest Workload of the buckets that pass. So its cost grows with the number of different
triggers, and not with the number of Workloads.

Where no single amount tells when a class will fit, as when it may preempt or lacks nodes, its
trigger is `When.ON_RELEASE`. That does not pass by itself: the first cycle after a release changes
it to `When.NOW`. The invariant is that, after this, a class which could start has a trigger that
passes. A trigger may pass in vain, which costs one evaluation. An edit of a ClusterQueue, a cohort
or a flavor resets the triggers in each tree that it affects.

An example
----------
A BestEffortFIFO queue without preemption has 3 unused GPUs. In its one LocalQueue, 5,000 pending
Workloads want 8 GPUs each and 200 want 4, which makes two classes. Two evaluations make both
inadmissible, with the triggers "8 GPUs are available" and "4 GPUs are available". A job ends and
releases 2 GPUs. Now the second trigger passes, so the head is the first of the 200. Nothing is done
for the 5,000.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from sortedcontainers import SortedList

from pykueue.scheduling.quota import FlavorResource

W = TypeVar("W")


class QueueRank(NamedTuple, Generic[W]):
    """A Workload's place in queue order. UIDs are unique, so `info` is never compared."""

    negated_priority: int
    queued_at: float
    uid: str
    info: W


class When(Enum):
    """The triggers that name no amount."""

    NOW = auto()
    # At the next release of any quota in the tree of cohorts, or of nodes.
    ON_RELEASE = auto()


class WhenAvailable(NamedTuple):
    """The trigger that passes while the ClusterQueue could get this amount without preemption."""

    flavor_resource: FlavorResource
    amount: int


Trigger: TypeAlias = When | WhenAvailable

EVALUATE_NOW: tuple[Trigger, ...] = (When.NOW,)
"""The triggers of a class that is not inadmissible. Code tests for this very tuple with `is`."""


class HasPastUsage(Protocol):
    """What the order of pending Workloads needs of a LocalQueue."""

    @property
    def past_usage(self) -> float: ...


class PendingWorkloads(Generic[W]):
    """The buckets of one ClusterQueue.

    A class is filed by the rank of its first Workload, under each of its triggers. So remove a
    class before either changes, and add it again afterwards.
    """

    def __init__(self, by_usage: bool = False) -> None:
        # True under admission fair sharing, where the LocalQueue that has used least goes first.
        self.by_usage = by_usage
        self._buckets: dict[tuple[Trigger, HasPastUsage | None], SortedList[QueueRank[W]]] = {}

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def add(
        self, first: QueueRank[W], triggers: Iterable[Trigger], local_queue: HasPastUsage
    ) -> None:
        for key in self._keys(triggers, local_queue):
            if key not in self._buckets:
                self._buckets[key] = SortedList()
            self._buckets[key].add(first)

    def remove(
        self, first: QueueRank[W], triggers: Iterable[Trigger], local_queue: HasPastUsage
    ) -> None:
        for key in self._keys(triggers, local_queue):
            self._buckets[key].remove(first)
            if not self._buckets[key]:
                del self._buckets[key]

    def head(self, available: Callable[[FlavorResource], int]) -> W | None:
        """Return the first Workload in queue order that is worth evaluating."""
        firsts = [
            (local_queue.past_usage if local_queue else 0, ranks[0])
            for (trigger, local_queue), ranks in self._buckets.items()
            if trigger is When.NOW
            or (
                isinstance(trigger, WhenAvailable)
                and available(trigger.flavor_resource) >= trigger.amount
            )
        ]
        if not firsts:
            return None
        _, rank = min(firsts)
        return rank.info

    def awaiting_release(self) -> list[W]:
        """Return the first Workload of each class that has the trigger `When.ON_RELEASE`."""
        return [
            rank.info
            for (trigger, _), ranks in self._buckets.items()
            if trigger is When.ON_RELEASE
            for rank in ranks
        ]

    def _keys(
        self, triggers: Iterable[Trigger], local_queue: HasPastUsage
    ) -> list[tuple[Trigger, HasPastUsage | None]]:
        # Past usage keeps changing the order of LocalQueues, so each then has buckets of its own.
        return [(trigger, local_queue if self.by_usage else None) for trigger in triggers]
