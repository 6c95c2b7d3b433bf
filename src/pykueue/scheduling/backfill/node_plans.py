"""When and where the pods of a reserved Workload will fit on the nodes.

Running Workloads are taken off the nodes in a `Trial`, in the order of their ends, and a binary
search finds the fewest after which the pods can be placed. Those of every ClusterQueue count, since
queues can share nodes without sharing quota. The search begins where a count of the free resources
says that the pods may first fit (`Shortage`), and mostly ends there.

If the Workloads that have a time limit are not enough, nothing tells which will end first. Then all
batch work is taken off in the order of `DrainOrder`, so that the domain which is nearest to free
is drained. Nothing new goes to that domain, so it stays the nearest until another overtakes it.

For example, a gang needs a whole rack. Rack r1 is empty at 12:00 and r2 at 14:00, so the gang gets
r1. If no job has a limit, it gets the rack in which least is running.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from pykueue.api.records.admission import PodSetAssignment
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.scheduling.backfill.options import Option
from pykueue.scheduling.backfill.outlook import NOW, UNKNOWN
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation, WorkloadInfo
from pykueue.scheduling.requests import equivalence_key
from pykueue.scheduling.topology.cache import TopologyCache
from pykueue.scheduling.topology.draining import DrainOrder, FirstFit, Shortage, held_slots
from pykueue.scheduling.topology.node_usage import UsageEntry
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.trial import Trial

_ends_at = attrgetter("ends_at")


class NodePlan(NamedTuple):
    """The nodes of a reservation."""

    start: float
    pod_sets: tuple[PodSetAssignment, ...]
    slots: list[UsageEntry]
    held: list[UsageEntry]  # The part of the slots that no Workload frees by the start.
    occupied: float = 0  # With an unknown start, the share of the slots that is not yet free.


class NodePlans:
    """Valid until the nodes, or the Workloads on them, next change."""

    def __init__(self, nodes: TopologyCache, queues: Iterable[ClusterQueueState]) -> None:
        self._nodes, self._queues = nodes, queues
        self._known: dict[Hashable, NodePlan | None] = {}

    def plan(self, info: WorkloadInfo, option: Option, quota_at: float) -> NodePlan | None:
        """Plan for a Workload that has its quota at a moment. Return None if it would never fit.

        No `Trial` may be open.
        """
        assert info.equivalence_class
        # Many queues may reserve for equal Workloads.
        key = (
            equivalence_key(info.equivalence_class.requests),
            *(tuple(each.flavors.items()) for each in option.pod_sets),
            None if self._nodes.is_placed_like_its_equals(info.workload) else info.uid,
            quota_at,
        )
        if key not in self._known:
            self._known[key] = self._plan(info, option, quota_at)
        return self._known[key]

    @cached_property
    def _batch_work(self) -> list[Reservation]:
        """The Workloads that will end, in that order."""
        ranks = (rank for queue in self._queues for rank in queue.reservations)
        running = (rank.reservation for rank in ranks if not rank.reservation.is_serving)
        return sorted_in_turns(running, key=lambda each: (each.ends_at, each.info.uid))

    def _plan(self, info: WorkloadInfo, option: Option, quota_at: float) -> NodePlan | None:
        nodes = self._nodes
        placed = nodes.place(info.workload, info.demand, option.pod_sets)
        if isinstance(placed, PlacementFailure):
            shortage = nodes.shortage(placed)
        elif quota_at in (NOW, UNKNOWN):
            slots = nodes.slots_for(info.workload, info.demand, placed)
            return NodePlan(quota_at, placed, slots, slots)
        else:
            shortage = None
        if quota_at != UNKNOWN and (plan := self._by_limits(info, option, quota_at, shortage)):
            return plan
        order = shortage.drain_order() if shortage else DrainOrder({}, 1)
        running = sorted_in_turns(self._batch_work, key=lambda each: order.key(self._slots(each)))
        if found := self._place_after_fewest(info, option, running, 0):
            slots = nodes.slots_for(info.workload, info.demand, found[1])
            return NodePlan(UNKNOWN, found[1], slots, slots, order.least_occupied)
        return None

    def _by_limits(
        self, info: WorkloadInfo, option: Option, quota_at: float, shortage: Shortage | None
    ) -> NodePlan | None:
        """Plan on the ends of the Workloads that have a time limit, if they are enough."""
        timed = self._batch_work[: bisect_left(self._batch_work, UNKNOWN, key=_ends_at)]
        first_fit = shortage.first_fit(map(self._slots, timed)) if shortage else FirstFit(0)
        if first_fit is None:
            return None

        def ended_with(count: int) -> tuple[float, list[Reservation]]:
            start = max(quota_at, timed[count - 1].ends_at) if count else quota_at
            return start, timed[: bisect_right(timed, start, key=_ends_at)]

        (start, gone), hosts, found = ended_with(first_fit.ended), first_fit.hosts, None
        least = len(gone)
        if hosts is not None:  # Nearly always, it is enough to take off that domain's Workloads.
            gone = [r for r in yielding(gone) if any(s.where in hosts for s in self._slots(r))]
            found = self._place_after_fewest(info, option, gone, len(gone))
        if found is None:
            found = self._place_after_fewest(info, option, timed, least)
            if found is None:
                return None
            start, gone = ended_with(found[0])
        slots = self._nodes.slots_for(info.workload, info.demand, found[1])
        freed = (slot for each in yielding(gone) for slot in self._slots(each))
        return NodePlan(start, found[1], slots, held_slots(slots, freed))

    def _slots(self, running: Reservation) -> Iterable[UsageEntry]:
        return self._nodes.slots_of(running.info.uid)

    def _place_after_fewest(
        self, info: WorkloadInfo, option: Option, running: Sequence[Reservation], least: int
    ) -> tuple[int, tuple[PodSetAssignment, ...]] | None:
        """Return how many of the first Workloads must be gone, and the placement after that."""
        savepoints: list[int] = []  # There is one before each Workload that is taken off.

        def remove_first(count: int) -> None:
            for each in yielding(running[len(savepoints) : count]):
                savepoints.append(trial.savepoint())
                self._nodes.try_usage(trial, each.info.uid, -1)
            if count < len(savepoints):
                trial.roll_back(savepoints[count])
                del savepoints[count:]

        def fits_without(count: int) -> bool:
            remove_first(count)
            return self._nodes.fits(info.workload, info.demand, option.pod_sets)

        with Trial() as trial:
            # Few are mostly enough, so the steps begin small.
            low = enough = least
            while not fits_without(enough):
                if enough == len(running):
                    return None
                low, enough = enough + 1, min(len(running), 2 * enough - least + 1)
            count = bisect_left(range(enough), True, low, key=fits_without)
            remove_first(count)
            placed = self._nodes.place(info.workload, info.demand, option.pod_sets)
        return None if isinstance(placed, PlacementFailure) else (count, placed)
