"""How long running work may go on, and how much it may grow, without delaying a reservation."""

from collections.abc import Iterator
from typing import NamedTuple

from pykueue.api.records.workload import Usage, Workload
from pykueue.core.turns import yielding
from pykueue.scheduling.backfill.holds import is_owed
from pykueue.scheduling.backfill.outlook import NOW, UNKNOWN
from pykueue.scheduling.backfill.reservation import AdvanceReservation
from pykueue.scheduling.backfill.reservations import AdvanceReservations
from pykueue.scheduling.cache.state import Reservation
from pykueue.scheduling.topology.cache import TopologyCache


class LatestEnd(NamedTuple):
    """By when a running Workload must have released its quota, its grace period included."""

    moment: float
    reserved_for: Workload
    cluster_queue: str


def latest_end(
    reservations: AdvanceReservations, nodes: TopologyCache, running: Reservation
) -> LatestEnd | None:
    """Return how far a running Workload may be extended, or None if no reservation limits that.

    Its priority does not matter, since the reserved start was worked out from its limit.
    """
    tree = reservations.of_tree(running.queue.tree)
    ends = []
    for each in yielding(tree.by_queue.values()):
        if each.start == NOW or running.ends_at > each.start:
            continue  # The reservation does not count on its end.
        bound = [
            fr
            for fr in running.usage
            if not is_owed(running.queue, fr, 0, each, fair_sharing=tree.fair_sharing)
        ]
        needs_quota = any(_needs(each, running, fr) for fr in bound if fr in each.usage)
        if needs_quota or (bound and _share_nodes(each, nodes, running)):
            moment = running.ends_at if each.start == UNKNOWN else each.start
            ends.append(LatestEnd(moment, each.info.workload, each.queue.name))
    return min(ends, key=lambda end: end.moment, default=None)


def delayed_by_growth(
    reservations: AdvanceReservations, nodes: TopologyCache, running: Reservation, more: Usage
) -> Iterator[AdvanceReservation]:
    """Yield the reservations that more usage by a running Workload's pods could delay."""
    queue, tree = running.queue, reservations.of_tree(running.queue.tree)
    for each in yielding(tree.by_queue.values()):
        if running.priority > each.priority or running.ends_at <= each.start < UNKNOWN:
            continue
        bound = {
            fr: amount
            for fr, amount in more.items()
            if amount > 0 and not is_owed(queue, fr, amount, each, fair_sharing=tree.fair_sharing)
        }
        needs_quota = any(n > each.spare(queue, fr) for fr, n in bound.items() if fr in each.usage)
        if needs_quota or (bound and _share_nodes(each, nodes, running)):
            yield each


def _needs(reservation: AdvanceReservation, running: Reservation, fr: tuple[str, str]) -> bool:
    if reservation.start == UNKNOWN:
        return reservation.free_now(fr) < reservation.usage[fr]
    return running.usage[fr] > reservation.spare(running.queue, fr)


def _share_nodes(
    reservation: AdvanceReservation, nodes: TopologyCache, running: Reservation
) -> bool:
    places = {slot.where for slot in reservation.nodes.slots} if reservation.nodes else set()
    return any(slot.where in places for slot in nodes.slots_of(running.info.uid))
