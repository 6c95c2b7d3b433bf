"""How long running work may go on, and how much it may grow, without delaying a reservation.

Both are judged as an admission would be (see `holds.py`). Work that is still there at the reserved
start must fit into what is spare then, of quota and on the nodes, unless its queue is owed the
quota. If the start is unknown, nothing of the reserved request is spare.

For example, a queue has 8 GPUs, and two jobs of 3 that end at 12:00 and 13:00. A job of 5 has the
reservation, from 12:00. The first job cannot be extended, and the second can.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pykueue.api.quantity import Amounts
from pykueue.api.records.workload import Usage
from pykueue.core.extensions import DelayedReservation
from pykueue.core.turns import yielding
from pykueue.scheduling.backfill.holds import is_owed
from pykueue.scheduling.backfill.outlook import NOW, UNKNOWN
from pykueue.scheduling.backfill.reservation import AdvanceReservation
from pykueue.scheduling.backfill.reservations import AdvanceReservations
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation
from pykueue.scheduling.quota import FlavorResource
from pykueue.scheduling.topology.cache import TopologyCache
from pykueue.scheduling.topology.node_usage import Account, UsageEntry
from pykueue.scheduling.topology.request import PODS
from pykueue.scheduling.trial import Trial


class LatestEnd(NamedTuple):
    """By when a running Workload must have released its quota, its grace period included."""

    moment: float
    delayed: DelayedReservation


class RunningWorkload:
    """A Workload that has quota, beside the reservations of its tree. No `Trial` may be open."""

    def __init__(
        self,
        running: Reservation,
        reservations: AdvanceReservations,
        nodes: TopologyCache,
        topology_queues: Iterable[ClusterQueueState],
    ) -> None:
        self._running, self._nodes, self._topology_queues = running, nodes, topology_queues
        self._tree = reservations.of_tree(running.queue.tree)

    def latest_end(self) -> LatestEnd | None:
        """Return how far it may be extended, or None if no reservation limits that.

        Its priority does not matter, since the reserved start was worked out from its limit.
        """
        ends_at = self._running.ends_at
        counting_on_it = (
            each
            for each in self._tree.by_queue.values()
            if each.start != NOW and ends_at <= each.start and ends_at < UNKNOWN
        )
        ends = (
            LatestEnd(ends_at if each.start == UNKNOWN else each.start, _delayed(each))
            for each in yielding(counting_on_it)
            if self._needs_its_end(each)
        )
        return min(ends, key=lambda end: end.moment, default=None)

    def delayed_by_growth(
        self, more: Usage, node: str | None, on_node: Amounts
    ) -> DelayedReservation | None:
        """Return a reservation that could start later if one of its pods grew.

        The Workload would be charged `more`, and the pod would take `on_node` more of its node.
        """
        running = self._running
        # An entry counts as a pod, and this one is there already.
        growth = [UsageEntry(Account.BOUND_PODS, node, {**on_node, PODS: -1}, 1)] if node else []
        for each in yielding(self._tree.by_queue.values()):
            if running.priority > each.priority or running.ends_at <= each.start < UNKNOWN:
                continue
            bound = [fr for fr, n in more.items() if n > 0 and not self._is_owed(each, fr, n)]
            if any(more[fr] > each.spare(running.queue, fr) for fr in bound if fr in each.usage):
                return _delayed(each)
            if bound and growth and self._takes_its_nodes(each, growth):
                return _delayed(each)
        return None

    def _needs_its_end(self, reservation: AdvanceReservation) -> bool:
        bound = [fr for fr in self._running.usage if not self._is_owed(reservation, fr, 0)]
        if any(self._needs_its_quota(reservation, fr) for fr in bound if fr in reservation.usage):
            return True
        return bool(bound) and self._takes_its_nodes(reservation)

    def _needs_its_quota(self, reservation: AdvanceReservation, fr: FlavorResource) -> bool:
        if reservation.start == UNKNOWN:
            return reservation.free_now(fr) < reservation.usage[fr]
        return self._running.usage[fr] > reservation.spare(self._running.queue, fr)

    def _is_owed(self, reservation: AdvanceReservation, fr: FlavorResource, more: int) -> bool:
        fair_sharing = self._tree.fair_sharing
        return is_owed(self._running.queue, fr, more, reservation, fair_sharing=fair_sharing)

    def _takes_its_nodes(
        self, reservation: AdvanceReservation, growth: Sequence[UsageEntry] = ()
    ) -> bool:
        """Say whether the reserved pods would lack nodes at their start, with this one there."""
        plan, nodes = reservation.nodes, self._nodes
        if plan is None:
            return False
        if reservation.start == UNKNOWN:
            places = {slot.where for slot in plan.slots}
            return any(slot.where in places for slot in nodes.slots_of(self._running.info.uid))
        option = next(each.option for each in reservation.choices if each.nodes is plan)
        others = (
            rank.reservation for queue in self._topology_queues for rank in queue.reservations
        )
        with Trial() as trial:
            for other in yielding(others):
                if other.ends_at <= reservation.start and other.info is not self._running.info:
                    nodes.try_usage(trial, other.info.uid, -1)
            nodes.try_slots(trial, growth)
            info = reservation.info
            return not nodes.fits(info.workload, info.demand, option.pod_sets)


def _delayed(reservation: AdvanceReservation) -> DelayedReservation:
    start = reservation.start if NOW < reservation.start < UNKNOWN else None
    return DelayedReservation(reservation.info.workload, reservation.queue.name, start)
