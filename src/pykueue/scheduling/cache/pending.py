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

A class that does not fit becomes inadmissible with a `Trigger`, which says what would have to
change for it to fit. There are two kinds:

- `When.AVAILABLE` names amounts, one for each flavor. The class can be the head while any of them
  is unused, and is not held from it by an advance reservation.
- `When.ON_RELEASE` is for a class whose chances no unused amount tells, as when it may preempt or
  lacks nodes. Any release in the tree of cohorts requeues all such classes, and they are then heads
  one after another, as in Kueue. A requeue moves no class. It only sets a cursor back to the start:
  the classes from the cursor on are the requeued ones. This trigger names amounts too, if it can.
  While all of them are out of reach the class needs no evaluation, and the cursor just moves on
  (`scheduling/passing_over.py`).

Each kind has a `RankedList`, which finds the first class with a small enough amount without looking
at the others. The invariant is that a class which could start is new, has an amount available, or
is requeued by the next cycle. A trigger may pass in vain, which costs one evaluation. An edit of a
ClusterQueue, a cohort or a flavor resets the triggers in each tree that it affects.

An example
----------
A BestEffortFIFO queue without preemption has 3 unused GPUs. In its one LocalQueue, 5,000 pending
Workloads want 8 GPUs each and 200 want 4, which makes two classes. Two evaluations make both
inadmissible, with the triggers "8 GPUs are available" and "4 GPUs are available". A job ends and
releases 2 GPUs. Now the second trigger passes, so the head is the first of the 200. Nothing is done
for the 5,000.
"""

from enum import Enum, auto
from heapq import merge
from itertools import islice, repeat
from math import inf
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from sortedcontainers import SortedList

from pykueue.scheduling.cache.ranked_list import (
    END,
    START,
    Accepts,
    FlavorAmounts,
    Position,
    RankedList,
)

W = TypeVar("W")


class QueueRank(NamedTuple, Generic[W]):
    """A Workload's place in queue order. UIDs are unique, so `info` is never compared."""

    negated_priority: int
    # `FIRST` with an advance reservation, else its time limit under ShortestFirst, and else 0.
    within_priority: float
    queued_at: float
    uid: str
    info: W
    # For how long it may keep quota. It is 0 unless its tree has advance reservations.
    duration: float = 0


FIRST = -inf


class When(Enum):
    """The kinds of trigger."""

    NOW = auto()
    # While the ClusterQueue could get one of the amounts without preemption.
    AVAILABLE = auto()
    # At the next release of any quota in the tree of cohorts, or of nodes.
    ON_RELEASE = auto()


class Trigger(NamedTuple):
    """What gets an equivalence class evaluated."""

    when: When
    # The class cannot start unless it gets one of these. Under ON_RELEASE there may be none known.
    amounts: FlavorAmounts = ()


EVALUATE_NOW = Trigger(When.NOW)
"""The trigger of a class that is not inadmissible. Code tests for this very object with `is`."""
ON_EDIT = Trigger(When.AVAILABLE)
"""The trigger that never passes, so that only an edit gets the class evaluated again."""

Place: TypeAlias = tuple[float, Position]
"""A place in a ClusterQueue's order: the past usage of a LocalQueue, or 0, and then a position."""
LAST_PLACE: Place = (inf, END)


class HasPastUsage(Protocol):
    """What the order of pending Workloads needs of a LocalQueue."""

    @property
    def past_usage(self) -> float: ...


class _BeforeAllUsage:
    """Under admission fair sharing, stands for the LocalQueue of the reserved Workload."""

    past_usage = -1.0


BEFORE_ALL_USAGE = _BeforeAllUsage()


class _Classes(Generic[W]):
    """Equivalence classes by their kind of trigger, each filed by its first Workload's rank."""

    __slots__ = ("cursor", "local_queue", "now", "on_release", "passed_early", "when_available")

    def __init__(self, local_queue: HasPastUsage | None) -> None:
        self.local_queue = local_queue
        self.now: SortedList[QueueRank[W]] = SortedList()
        self.when_available = RankedList[QueueRank[W]]()
        self.on_release = RankedList[QueueRank[W]]()
        self.cursor = END  # The classes of `on_release` from here on are requeued.
        # Classes that were turned down ahead of the cursor, and join `on_release` at a requeue.
        self.passed_early: dict[QueueRank[W], FlavorAmounts] = {}

    @property
    def past_usage(self) -> float:
        return self.local_queue.past_usage if self.local_queue else 0

    def position_of(self, place: Place) -> Position:
        """Return where a place in the ClusterQueue's order lies among these classes."""
        past_usage, position = place
        if self.past_usage == past_usage:
            return position
        return END if self.past_usage < past_usage else START

    def move_cursor(self, position: Position) -> None:
        """Move the cursor on to a position, or to the end if no class is left from there."""
        if position > self.cursor:
            self.cursor = position if self.on_release.first(position) else END


class PendingWorkloads(Generic[W]):
    """The equivalence classes of one ClusterQueue.

    A class is filed by its trigger and the rank of its first Workload. So remove a class before
    either changes, and add it again afterwards. `is_available` says whether a Workload could get an
    amount of a flavor's resource without preemption.
    """

    def __init__(self, is_available: Accepts[QueueRank[W]], by_usage: bool = False) -> None:
        # True under admission fair sharing, where the LocalQueue that has used least goes first.
        self.by_usage = by_usage
        self._is_available = is_available
        # Past usage keeps changing the order of LocalQueues, so each then has an entry of its own.
        self._classes: dict[HasPastUsage | None, _Classes[W]] = {}

    def __bool__(self) -> bool:
        return bool(self._classes)

    def usage_of(self, rank: QueueRank[W], local_queue: HasPastUsage) -> HasPastUsage | None:
        """Return what has the past usage that orders a Workload, or None if none does."""
        if not self.by_usage:
            return None
        return BEFORE_ALL_USAGE if rank.within_priority == FIRST else local_queue

    def add(self, first: QueueRank[W], trigger: Trigger, local_queue: HasPastUsage) -> None:
        if trigger == ON_EDIT:
            return
        key = self.usage_of(first, local_queue)
        classes = self._classes.get(key) or self._classes.setdefault(key, _Classes(key))
        if trigger.when is When.NOW:
            classes.now.add(first)
        elif trigger.when is When.AVAILABLE:
            classes.when_available.add(first, trigger.amounts, first.duration)
        else:
            classes.on_release.add(first, trigger.amounts, first.duration)

    def remove(self, first: QueueRank[W], trigger: Trigger, local_queue: HasPastUsage) -> None:
        if trigger == ON_EDIT:
            return
        key = self.usage_of(first, local_queue)
        classes = self._classes[key]
        if trigger.when is When.NOW:
            classes.now.remove(first)
        elif trigger.when is When.AVAILABLE:
            classes.when_available.remove(first)
        elif classes.passed_early.pop(first, None) is None:
            classes.on_release.remove(first)
        if not (
            classes.now or classes.when_available or classes.on_release or classes.passed_early
        ):
            del self._classes[key]

    def requeue(self) -> None:
        """Requeue every class that has the trigger `When.ON_RELEASE`."""
        for classes in self._classes.values():
            while classes.passed_early:
                first, amounts = classes.passed_early.popitem()
                classes.on_release.add(first, amounts, first.duration)
            classes.cursor = START if classes.on_release else END

    def is_requeued(self, first: QueueRank[W], local_queue: HasPastUsage) -> bool:
        """Say whether a class with the trigger `When.ON_RELEASE` is requeued."""
        classes = self._classes[self.usage_of(first, local_queue)]
        return first >= classes.cursor and first not in classes.passed_early

    def pass_over(self, first: QueueRank[W], local_queue: HasPastUsage) -> None:
        """Have a class with the trigger `When.ON_RELEASE` wait for the next requeue."""
        if not self.is_requeued(first, local_queue):
            return
        classes = self._classes[self.usage_of(first, local_queue)]
        if classes.on_release.first(classes.cursor) is first:
            # No UID lies between this one and itself with a NUL appended.
            classes.move_cursor((*first[:3], first.uid + "\0"))
        else:  # It is a preemptor that was evaluated out of turn, or has lost its first Workload.
            classes.passed_early[first] = classes.on_release.remove(first)

    def head(self) -> W | None:
        """Return the first Workload in queue order whose trigger passes."""
        firsts = self._firsts_not_requeued()
        for classes in self._classes.values():
            if rank := classes.on_release.first(classes.cursor):
                firsts.append((classes.past_usage, rank))
        return min(firsts)[1].info if firsts else None

    def first_to_evaluate(self, in_reach: Accepts[QueueRank[W]]) -> Place:
        """Return the place of the first head to come, but for requeued ones out of reach."""
        firsts = self._firsts_not_requeued()
        for classes in self._classes.values():
            if rank := classes.on_release.find(in_reach, classes.cursor):
                firsts.append((classes.past_usage, rank))
        return min(firsts, default=LAST_PLACE)

    def requeued_before(self, place: Place) -> int:
        """Return how many requeued classes come before a place."""
        return sum(
            classes.on_release.count(classes.cursor, classes.position_of(place))
            for classes in self._classes.values()
        )

    def place_after(self, count: int) -> Place:
        """Return the place of the requeued class that has `count` others before it."""
        places = (
            zip(repeat(classes.past_usage), classes.on_release.ranks(classes.cursor))
            for classes in self._classes.values()
        )
        return next(islice(merge(*places), count, None), LAST_PLACE)

    def pass_over_before(self, place: Place) -> None:
        """Move the cursor past every requeued class that comes before a place."""
        for classes in self._classes.values():
            classes.move_cursor(classes.position_of(place))

    def _firsts_not_requeued(self) -> list[tuple[float, QueueRank[W]]]:
        """Return the first class with `When.NOW`, and the first that has an amount available."""
        firsts = []
        for classes in self._classes.values():
            if classes.now:
                firsts.append((classes.past_usage, classes.now[0]))
            if classes.when_available and (rank := classes.when_available.find(self._is_available)):
                firsts.append((classes.past_usage, rank))
        return firsts
