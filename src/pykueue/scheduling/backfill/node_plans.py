"""When and where the pods of a reserved Workload will fit on the nodes.

Running Workloads are taken off the nodes in a `Trial`, in the order of their ends, and a binary
search finds the fewest after which the pods can be placed. Those of every ClusterQueue count, since
queues can share nodes without sharing quota.

If the Workloads that have a time limit are not enough, nothing tells which will end first. Then all
batch work is taken off in the order of `drain_order`, so that the domain which is nearest to free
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
from pykueue.scheduling.topology.draining import drain_order, held_slots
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
        if quota_at == NOW and (placed := self._place(info, option)):
            slots = self._nodes.slots_for(info.workload, info.demand, placed)
            return NodePlan(NOW, placed, slots, slots)
        running, nodes = self._batch_work, self._nodes
        if quota_at != UNKNOWN:
            timed = running[: bisect_left(running, UNKNOWN, key=_ends_at)]
            first = bisect_right(timed, quota_at, key=_ends_at)
            if found := self._place_after_fewest(info, option, timed, first):
                count, placed = found
                start = max(quota_at, timed[count - 1].ends_at) if count else quota_at
                gone = yielding(timed[: bisect_right(timed, start, key=_ends_at)])
                freed = (slot for each in gone for slot in nodes.slots_of(each.info.uid))
                slots = nodes.slots_for(info.workload, info.demand, placed)
                return NodePlan(start, placed, slots, held_slots(slots, freed))
        order = drain_order(nodes.capacity_report, info.workload, info.demand, option.pod_sets)
        in_order = sorted_in_turns(running, key=lambda r: order.key(nodes.slots_of(r.info.uid)))
        if found := self._place_after_fewest(info, option, in_order, 0):
            slots = nodes.slots_for(info.workload, info.demand, found[1])
            return NodePlan(UNKNOWN, found[1], slots, slots, order.least_occupied)
        return None

    def _place_after_fewest(
        self, info: WorkloadInfo, option: Option, running: Sequence[Reservation], least: int
    ) -> tuple[int, tuple[PodSetAssignment, ...]] | None:
        """Return how many of the first Workloads must be gone, and the placement after that."""
        savepoints: list[int] = []  # There is one before each Workload that is taken off.

        def fits_without(count: int) -> bool:
            for each in yielding(running[len(savepoints) : count]):
                savepoints.append(trial.savepoint())
                self._nodes.try_usage(trial, each.info.uid, -1)
            if count < len(savepoints):
                trial.roll_back(savepoints[count])
                del savepoints[count:]
            return self._nodes.fits(info.workload, info.demand, option.pod_sets)

        with Trial() as trial:
            # Few are mostly enough, so the steps begin small.
            low = enough = least
            while not fits_without(enough):
                if enough == len(running):
                    return None
                low, enough = enough + 1, min(len(running), 2 * enough - least + 1)
            count = bisect_left(range(enough), True, low, key=fits_without)
            placed = self._place(info, option) if fits_without(count) else None
        return (count, placed) if placed else None

    def _place(self, info: WorkloadInfo, option: Option) -> tuple[PodSetAssignment, ...] | None:
        placed = self._nodes.place(info.workload, info.demand, option.pod_sets)
        return None if isinstance(placed, PlacementFailure) else placed
