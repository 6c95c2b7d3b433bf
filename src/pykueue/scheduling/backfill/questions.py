"""Questions about advance reservations, for `why`, `top` and the metrics. None changes anything."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.scheduling.backfill.conditions import StartConditions
from pykueue.scheduling.backfill.lenders import Lenders
from pykueue.scheduling.backfill.options import options_of, requester_of
from pykueue.scheduling.backfill.outlook import UNKNOWN, Outlooks
from pykueue.scheduling.backfill.reservation import AdvanceReservation, place_in_line, quota_start
from pykueue.scheduling.backfill.reservations import AdvanceReservations
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    Reservation,
    WorkloadInfo,
)
from pykueue.scheduling.prospects import could_ever_fit


class Without(StrEnum):
    """Why a Workload has no reservation. Each value is the `cause` in the JSON of `why`."""

    NOT_OVERDUE = "NotOverdue"
    TAKEN = "Taken"
    STRICT_FIFO = "StrictFIFO"
    SERVING_WORK = "ServingWork"
    BUSY_LENDER = "BusyLender"
    NODES = "Nodes"


class Standing(NamedTuple):
    """How a Workload that has no reservation stands in the line for one."""

    cause: Without
    overdue_at: float
    place: int  # From 1, among the Workloads that have none either.
    busy_lenders: Sequence[ClusterQueueState] = ()


class ReservationQuestions:
    """Answers until the scheduler is next told of a change."""

    def __init__(
        self,
        objects: ClusterObjects,
        hierarchy: Hierarchy,
        infos: Mapping[str, WorkloadInfo],
        reservations: AdvanceReservations,
    ) -> None:
        self._objects, self._hierarchy = objects, hierarchy
        self._infos, self._reservations = infos, reservations

    def of_queue(self, name: str) -> AdvanceReservation | None:
        queue = self._hierarchy.queues.get(name)
        return self._reservations.of_queue(queue) if queue else None

    def of_workload(self, uid: str) -> AdvanceReservation | None:
        info = self._infos.get(uid)
        found = self._reservations.of_queue(info.reserved_in) if info and info.reserved_in else None
        return found if found and found.info is info else None

    def of_tree(self, member: AdvanceReservation) -> list[AdvanceReservation]:
        """Return a reservation, and the others in its tree of cohorts."""
        return list(self._reservations.of_tree(member.queue.tree).by_queue.values())

    def on_nodes(self) -> list[AdvanceReservation]:
        return self._reservations.on_nodes()

    def conditions(self, reservation: AdvanceReservation) -> StartConditions:
        return StartConditions(self._objects, self._hierarchy, reservation)

    def awaited(self, reservation: AdvanceReservation) -> list[Reservation]:
        """Return the running work whose end gives a reservation its start, the most telling first.

        If the start is unknown, that is the work in its way of which the end is not known.
        """
        start, queue = reservation.start, reservation.queue
        if reservation.nodes and start != self._quota_start(reservation):
            queues = list(self._hierarchy.topology_queues)
        else:
            queues = [n for n in queue.root().subtree() if isinstance(n, ClusterQueueState)]
        places = {slot.where for slot in reservation.nodes.slots} if reservation.nodes else ()
        frs = {fr for fr, amount in reservation.usage.items() if reservation.free_now(fr) < amount}

        def is_on_its_nodes(running: Reservation) -> bool:
            slots = self._objects.nodes.slots_of(running.info.uid) if places else ()
            return any(slot.where in places for slot in slots)

        ranks = yielding(rank for each in queues for rank in each.reservations)
        ending = [r.reservation for r in ranks if r.reservation.ends_at == start]
        found = [
            ((not on_nodes, each.queue is not queue, each.reserved_at, each.info.uid), each)
            for each in yielding(ending)
            if not each.is_serving
            and ((on_nodes := is_on_its_nodes(each)) or not frs.isdisjoint(each.usage))
        ]
        in_order = [each for _, each in sorted_in_turns(found, key=lambda pair: pair[0])]
        # A rule about other pods can make it wait for work that has none of its room.
        return in_order if in_order or start == UNKNOWN else ending

    def standing(self, uid: str, now: float) -> Standing | None:
        """Return how a Workload stands, or None unless it waits for a queue's reservation."""
        info = self._infos.get(uid)
        eq_class = info.equivalence_class if info else None
        queue = eq_class.local_queue.queue if eq_class else None
        reserve_after = queue.spec.annotations.reserve_after if queue else None
        if not (info and eq_class and eq_class.wait and queue) or reserve_after is None:
            return None
        if info.reserved_in:
            return None
        overdue_at = info.workload.queued_since + reserve_after
        standing = Standing(Without.TAKEN, overdue_at, 1 + sum(self._counts_ahead(queue, info)))
        requester, outlooks = requester_of(self._objects, queue, info), _outlooks(queue)
        options = list(options_of(self._objects, requester, eq_class, outlooks))
        if not options:
            return standing._replace(cause=Without.SERVING_WORK)
        if overdue_at > now:
            return standing._replace(cause=Without.NOT_OVERDUE)
        if queue.spec.strict_fifo and queue.waits[0].negated_priority < -info.workload.priority:
            return standing._replace(cause=Without.STRICT_FIFO)
        lenders = Lenders(outlooks, now, fair_sharing=bool(self._objects.settings.fair_sharing))
        if all(busy := [lenders.in_the_way(requester, each, overdue_at) for each in options]):
            return standing._replace(cause=Without.BUSY_LENDER, busy_lenders=busy[0])
        if queue.reserved_for and place_in_line(queue.reserved_for) < place_in_line(info):
            return standing
        return standing._replace(cause=Without.NODES)

    def _counts_ahead(self, queue: ClusterQueueState, info: WorkloadInfo) -> Iterator[int]:
        """Yield how many Workloads of each class have a better claim to the next reservation."""
        ours = place_in_line(info)
        for wait in yielding(queue.waits):
            eq_class = wait.equivalence_class
            if place_in_line(eq_class.first) >= ours:
                return
            if not eq_class.first.reserved_in and could_ever_fit(self._objects, eq_class):
                yield bisect_left(eq_class.ranks, ours, key=lambda rank: place_in_line(rank.info))

    def _quota_start(self, reservation: AdvanceReservation) -> float:
        requester = requester_of(self._objects, reservation.queue, reservation.info)
        return quota_start(requester, reservation.usage, _outlooks(reservation.queue))


def _outlooks(queue: ClusterQueueState) -> Outlooks:
    return Outlooks(queue.root().subtree(), queue.tree)
