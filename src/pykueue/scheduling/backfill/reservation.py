"""One advance reservation: when its Workload will fit, and what is spare beside it.

If its start is known, what is spare is what will be left over then. If not, the Workload is to
start once the work *ahead* of it has ended: that which ran when it became overdue, and its queue's
older Workloads. All other work has *passed* it, and together may use only what it does not request.

For example, a queue of 10 GPUs runs jobs without limits, and reserves for a job of 8. Those that
pass it may have 2 GPUs between them. Any more that come free are held.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple, Self

from pykueue.api.records.workload import Usage
from pykueue.core.turns import yielding
from pykueue.scheduling.backfill.node_plans import NodePlan
from pykueue.scheduling.backfill.options import Option
from pykueue.scheduling.backfill.outlook import NOW, UNKNOWN, Outlooks, Requester
from pykueue.scheduling.cache.state import ClusterQueueState, WorkloadInfo
from pykueue.scheduling.quota import FlavorResource, QuotaNode, Share


class Choice(NamedTuple):
    """An option, with its nodes if it needs any."""

    option: Option
    nodes: NodePlan | None = None


class Precedence(NamedTuple):
    """The order of reservations. Of two that want the same room, the lower goes first."""

    negated_priority: int
    borrows: bool
    queued_since: float
    uid: str


def quota_start(requester: Requester, usage: Usage, outlooks: Outlooks) -> float:
    """Return when a ClusterQueue can get all these amounts: `NOW`, a moment, or `UNKNOWN`."""
    starts = (outlooks.by_limits(fr).earliest(requester, n) for fr, n in usage.items())
    return max(starts, default=NOW)


def place_in_line(info: WorkloadInfo) -> tuple[int, float, float, str]:
    """Return the key that orders, or has ordered, a queue's Workloads for its reservation."""
    workload, ordered = info.workload, info.rank or info.reservation
    assert ordered
    return -workload.priority, workload.queued_since, ordered.queued_at, info.uid


class AdvanceReservation:
    """Valid until a Workload of the tree next gains or loses quota.

    Its figures are worked out when they are first read, since in a full cohort few are.
    """

    def __init__(
        self,
        info: WorkloadInfo,
        requester: Requester,
        choices: Sequence[Choice],
        outlooks: Outlooks,
    ) -> None:
        self.info, self.priority = info, info.workload.priority
        self._place = place_in_line(info)
        self._requester, self.queue = requester, requester.queue
        self.path = list(self.queue.path())
        self.choices, self._outlooks = choices, outlooks
        reserve_after = self.queue.spec.annotations.reserve_after or 0
        self._overdue_at = int(info.workload.queued_since + reserve_after)
        self._slack: dict[tuple[QuotaNode, FlavorResource, float, bool], float] = {}
        self._shares: dict[QuotaNode, Share] = {}

    def has_inputs_of(self, other: Self) -> bool:
        """Say whether two reservations differ only if the tree's usage has changed in between."""
        return (self._place, self._requester, self.choices) == (
            other._place,
            other._requester,
            other.choices,
        )

    @cached_property
    def _chosen(self) -> tuple[float, Choice]:
        """The earliest choice, or if no start is known the one of which most is free."""
        timed = [(self._start_of(choice), choice) for choice in self.choices]
        earliest = min(timed, key=lambda pair: pair[0])
        if earliest[0] != UNKNOWN or len(timed) == 1:
            return earliest
        # A choice that has been held stays clear of passing work, and so is not given up for one
        # that is not.
        return UNKNOWN, min(self.choices, key=lambda c: (not self._is_clear(c), self._occupied(c)))

    def _start_of(self, choice: Choice) -> float:
        if choice.nodes:
            return choice.nodes.start
        return quota_start(self._requester, choice.option.usage, self._outlooks)

    def _is_clear(self, choice: Choice) -> bool:
        """Say whether a choice fits beside the work that has passed the Workload."""
        return all(
            amount - self._older[fr]
            <= self._outlooks.admitted_since(fr).headroom(self._requester, -self._overdue_at)
            for fr, amount in choice.option.usage.items()
        )

    @cached_property
    def _older(self) -> Counter[FlavorResource]:
        """The usage of those that were admitted since it is overdue, and yet are ahead of it."""
        usage = Counter[FlavorResource]()
        for rank in yielding(self.queue.reservations):
            each = rank.reservation
            is_late = each.reserved_at >= self._overdue_at and not each.is_serving
            if is_late and each.priority >= self.priority:
                _, *age = place_in_line(each.info)
                if tuple(age) < self._place[1:]:
                    usage.update(each.usage)
        return usage

    def _occupied(self, choice: Choice) -> float:
        """Return the largest share of a choice's request that is not free."""
        shares = (
            1 - self._outlooks.by_limits(fr).headroom(self._requester) / amount
            for fr, amount in choice.option.usage.items()
        )
        return max([0, *shares, choice.nodes.occupied if choice.nodes else 0])

    @cached_property
    def start(self) -> float:
        """When the Workload fits at the latest: `NOW`, a moment, or `UNKNOWN`."""
        return self._chosen[0]

    @cached_property
    def usage(self) -> Usage:
        return self._chosen[1].option.usage

    @cached_property
    def nodes(self) -> NodePlan | None:
        return self._chosen[1].nodes

    @cached_property
    def precedence(self) -> Precedence:
        borrows = any(
            self._usage_with_it(self.queue, fr) > self.queue.subtree_quota.get(fr, 0)
            for fr in self.usage
        )
        return Precedence(-self.priority, borrows, self.info.workload.queued_since, self.info.uid)

    @property
    def outline(self) -> Hashable:
        """A value that changes when the reservation may hold less from some Workload."""
        slots = self.nodes.slots if self.nodes else ()
        return self.start, self.precedence, *self.usage, *((s.where, s.pods) for s in slots)

    def shared_with(self, queue: QuotaNode) -> QuotaNode:
        """Return the lowest node that is above or is both this ClusterQueue and another."""
        while queue.parent and queue not in self.path:
            queue = queue.parent
        return queue

    def is_sure_of(self, fr: FlavorResource, moment: float) -> bool:
        """Say whether the Workload fits even if all other queues use their own quota."""
        outlook = self._outlooks.by_limits(fr)
        return self.usage[fr] <= outlook.headroom(self._requester, moment, by_demand=True)

    def free_now(self, fr: FlavorResource) -> int:
        """Return how much of the Workload's request is free for it already."""
        return max(0, min(self.usage[fr], self._outlooks.by_limits(fr).headroom(self._requester)))

    def spare(self, queue: ClusterQueueState, fr: FlavorResource) -> float:
        """Return how much a ClusterQueue may take beyond the start, and not delay the Workload."""
        shared = self.shared_with(queue)
        beside_request = self._left(queue, shared, fr, NOW, by_demand=False)
        if self.start == NOW or beside_request == inf:
            return beside_request
        spare = self._left(queue, shared, fr, self.start, by_demand=False)
        if spare > beside_request and self.queue.parent and self._needs_no_lender(fr):
            # A lender may want its idle quota back, and would then take the Workload's room. Even
            # so, to hold more than the request would let one Workload idle a whole cohort.
            sure = self._left(queue, shared, fr, self.start, by_demand=True)
            spare = min(spare, sure)
        return max(beside_request, spare)

    def share_of(self, shared: QuotaNode) -> Share:
        """Return the share that its branch of a cohort will have when the Workload starts."""
        if shared not in self._shares:
            branch = self.path[self.path.index(shared) - 1]
            change = {
                fr: self._usage_with_it(branch, fr) - branch.usage.get(fr, 0) for fr in self.usage
            }
            self._shares[shared] = branch.share(change)
        return self._shares[shared]

    def _usage_with_it(self, node: QuotaNode, fr: FlavorResource) -> int:
        if self.start != UNKNOWN:
            return self._outlooks.by_limits(fr).usage(node, self.start) + self.usage[fr]
        # It will take the place of some of the running work, and nothing says of whose.
        lasting = self._outlooks.serving_only(fr).usage(node, NOW)
        return max(lasting + self.usage[fr], self._outlooks.by_limits(fr).usage(node, NOW))

    def _needs_no_lender(self, fr: FlavorResource) -> bool:
        outlook = self._outlooks.serving_only(fr)
        return self.usage[fr] <= outlook.headroom(self._requester, by_demand=True)

    def _left(
        self,
        queue: ClusterQueueState,
        shared: QuotaNode,
        fr: FlavorResource,
        moment: float,
        *,
        by_demand: bool,
    ) -> float:
        outlook, amount = self._outlooks.by_limits(fr), self.usage[fr]
        key = shared, fr, moment, by_demand
        if moment == UNKNOWN:
            outlook, moment = self._outlooks.admitted_since(fr), -self._overdue_at
            amount -= self._older[fr]  # This outlook counts them, but they will be gone.
        if key not in self._slack:
            least = max(1, amount)
            slack = outlook.slack(self._requester, least, shared, moment, by_demand=by_demand)
            self._slack[key] = max(0, slack + (least - amount if shared is self.queue else 0))
        return self._slack[key] + outlook.unshared(queue, shared, moment, by_demand=by_demand)
