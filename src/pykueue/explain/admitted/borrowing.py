"""Which running work borrows, and who could take that quota back.

Borrowing is a fact about a ClusterQueue: its usage is above its nominal quota. To say what one
Workload borrows, the excess is put down to the Workloads that a reclaim would take first, in the
scheduler's own order of victims. Non-preemptible Workloads come last.

The others are not safe for that. A victim search passes over a Workload that would not help the
preemptor, such as one in the wrong rack, and goes on to the next for as long as the queue borrows.
So a Workload is *exposed* if it uses anything of which its queue borrows.

For example, a queue with 8 GPUs runs an old job of 6 and a new one of 4. The new job borrows 2,
the old one nothing, and both are exposed.
"""

from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise, takewhile
from typing import NamedTuple

from pykueue.api.objects import EMPTY
from pykueue.api.records.workload import Usage, Workload
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.explain.sources import ExplainSources
from pykueue.scheduling.cache.protection import FOR_EVER
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation
from pykueue.scheduling.quota import FlavorResource, QuotaNode


class Reclaimer(NamedTuple):
    """A ClusterQueue whose policy lets it preempt work of a queue that borrows."""

    cluster_queue: str
    needs_higher_priority: bool


class QueueBorrowing:
    """What one ClusterQueue borrows now. It is valid until the scheduler's state changes."""

    def __init__(self, sources: ExplainSources, cluster_queue: str) -> None:
        node = sources.scheduler.quota_of(cluster_queue)
        self._queue = node if isinstance(node, ClusterQueueState) and node.parent else None
        self._scheduler = sources.scheduler
        self._fair_sharing = bool(sources.settings.fair_sharing)
        # The queue's usage above its nominal quota.
        self.total: Usage = _above_quota(self._queue) if self._queue else EMPTY

    def by_workload(self) -> Mapping[str, Usage]:
        """Return what each Workload borrows, by UID. Those that borrow nothing are left out."""
        left, borrowed = dict(self.total), {}
        for reservation in self._in_victim_order() if left else ():
            usage = reservation.usage.items()
            if part := {fr: min(n, left[fr]) for fr, n in usage if n > 0 and fr in left}:
                borrowed[reservation.info.uid] = part
                left = {fr: rest for fr, n in left.items() if (rest := n - part.get(fr, 0))}
            if not left:
                break
        return borrowed

    def has_protected_borrowers(self, borrowers: Collection[str]) -> bool:
        """Say whether a reclaim would have to pass over some of these Workloads, given by UID."""
        return any(map(self._scheduler.protected_until, yielding(borrowers)))

    def exposed(self, workload: Workload) -> Usage:
        """Return the part of `total` that is in the flavors and resources of a Workload."""
        usage = workload.quota_usage()
        return {fr: amount for fr, amount in self.total.items() if usage.get(fr)}

    def reclaimers(self, exposed: Collection[FlavorResource]) -> list[Reclaimer]:
        """Return the other ClusterQueues that could preempt for any of these, by name."""
        if self._queue is None or not exposed:
            return []
        return sorted_in_turns(
            Reclaimer(other.name, other.spec.reclaim_within_cohort != "Any")
            for cohort, other in _within_reach(self._queue, exposed)
            if self._could_reclaim(other, cohort, exposed)
        )

    def _could_reclaim(
        self, queue: ClusterQueueState, cohort: QuotaNode, exposed: Collection[FlavorResource]
    ) -> bool:
        wanted = [fr for fr in exposed if fr in queue.quotas]
        if queue.spec.reclaim_within_cohort == "Never" or not wanted:
            return False
        if self._fair_sharing or queue.spec.borrow_within_cohort != "Never":
            return True
        # Otherwise it can take back only quota that is its own, or that of a cohort on its side.
        side = takewhile(lambda node: node is not cohort, queue.path())
        return any(node.subtree_quota.get(fr) for node in side for fr in wanted)

    def _in_victim_order(self) -> Iterator[Reservation]:
        assert self._queue
        reservations = (rank.reservation for rank in yielding(self._queue.reservations))
        last = []
        for reservation in self._queue.in_order_of_past_usage(reservations):
            if reservation.protected_until == FOR_EVER:
                last.append(reservation)
            else:
                yield reservation
        yield from last


def _above_quota(node: QuotaNode) -> Usage:
    over = {fr: used - node.subtree_quota.get(fr, 0) for fr, used in node.usage.items()}
    return {fr: amount for fr, amount in over.items() if amount > 0}


def _within_reach(
    queue: ClusterQueueState, exposed: Collection[FlavorResource]
) -> Iterator[tuple[QuotaNode, ClusterQueueState]]:
    """Yield the queues that this one borrows from, each with the cohort that the two share.

    A cohort that stays within its own quota shields the queues in it from those outside.
    """
    for branch, cohort in pairwise(queue.path()):
        if not branch.borrows_any(exposed):
            return
        for child in yielding(cohort.children):
            for node in yielding(child.subtree() if child is not branch else ()):
                if isinstance(node, ClusterQueueState):
                    yield cohort, node
