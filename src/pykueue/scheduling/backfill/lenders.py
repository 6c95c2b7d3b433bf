"""Whether other ClusterQueues keep busy with the quota that a Workload must borrow.

What a queue is owed is never held from it. If it keeps starting work there, a Workload that needs
that quota may never fit, and to hold the rest for it would leave its own queue idle for good. So a
Workload has no reservation while it would have to wait for work that another queue was owed, and
started long after the Workload became overdue.

For example, a job needs all 8 GPUs of A and B, and is overdue at 12:00 after a wait of 1 h. If B
starts a job at 12:30, the reserved start moves to its end. If B starts the next at 14:00, A's other
jobs may use its quota again until that one has ended.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter

from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.scheduling.backfill.options import Option
from pykueue.scheduling.backfill.outlook import NOW, UNKNOWN, Outlook, Outlooks, Requester
from pykueue.scheduling.backfill.reservation import quota_start
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation
from pykueue.scheduling.quota import FlavorResource

# "Long after" is the queue's reserve-after, but at least this.
LEAST_PATIENCE_SECONDS = 600

_reserved_at = attrgetter("reserved_at")


class Lenders:
    """Valid until a Workload of the tree next gains or loses quota."""

    def __init__(self, outlooks: Outlooks, now: float, *, fair_sharing: bool) -> None:
        self._outlooks, self._now, self._fair_sharing = outlooks, now, fair_sharing

    def in_the_way(
        self, requester: Requester, option: Option, overdue_at: float
    ) -> tuple[ClusterQueueState, ...]:
        """Return the busy queues, if the Workload cannot fit beside their late work."""
        queue, outlooks = requester.queue, self._outlooks
        late = overdue_at + max(queue.spec.annotations.reserve_after or 0, LEAST_PATIENCE_SECONDS)
        for fr, amount in option.usage.items() if late <= self._now else ():
            lasting = outlooks.serving_only(fr)
            needs_lender = amount > lasting.headroom(requester, by_demand=True)
            borrows = amount > lasting.headroom(requester._replace(may_borrow=False))
            if not (needs_lender or (borrows and self._fair_sharing)):
                continue
            start = quota_start(requester, option.usage, outlooks)
            if start == NOW:
                break
            running = self._running[bisect_right(self._running, late, key=_reserved_at) :]
            owed = self._owed(queue, fr, [each for each in running if each.ends_at >= start], start)
            if amount > lasting.headroom(requester) - owed.total() and not self._fits_beside(
                requester, fr, amount, owed
            ):
                return tuple(owed)
        return ()

    @cached_property
    def _running(self) -> list[Reservation]:
        queues = (node for node in self._outlooks.nodes if isinstance(node, ClusterQueueState))
        ranks = (rank for queue in queues for rank in queue.reservations)
        batch_work = (rank.reservation for rank in ranks if not rank.reservation.is_serving)
        return sorted_in_turns(batch_work, key=_reserved_at)

    def _owed(
        self,
        ours: ClusterQueueState,
        fr: FlavorResource,
        running: Sequence[Reservation],
        start: float,
    ) -> Counter[ClusterQueueState]:
        """Return how much of some work's usage each other queue has a right to."""
        used = Counter[ClusterQueueState]()
        for each in yielding(running):
            if each.queue is not ours:
                used[each.queue] += each.usage.get(fr, 0)
        # A fair share counts only where no short job could fill the gap in the meantime.
        if not (self._fair_sharing and start == UNKNOWN):
            path = list(ours.path())
            for queue in yielding(used):
                if queue.nearest_covering(fr, 0) in path:
                    used[queue] = min(used[queue], queue.subtree_quota.get(fr, 0))
        return +used

    def _fits_beside(
        self,
        requester: Requester,
        fr: FlavorResource,
        amount: int,
        owed: Counter[ClusterQueueState],
    ) -> bool:
        beside = Outlook(self._outlooks.nodes, fr, lambda q: q.serving_usage.get(fr, 0) + owed[q])
        return amount <= beside.headroom(requester)
