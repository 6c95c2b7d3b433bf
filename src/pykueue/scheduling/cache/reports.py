"""The figures of queues and cohorts, for their status, their metrics and the visibility API."""

from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush, heapreplace
from math import inf
from typing import NamedTuple

from pykueue.api import kueue_messages
from pykueue.api.records.workload import Usage, Workload
from pykueue.core.decisions import ActiveCondition, QueueReport
from pykueue.core.turns import yield_point, yielding
from pykueue.scheduling.cache.active_condition import local_queue_condition
from pykueue.scheduling.cache.pending import QueueRank
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    EquivalenceClass,
    LocalQueueState,
    QueueTotals,
    WorkloadInfo,
    add_amounts,
)
from pykueue.scheduling.quota import FlavorResource, QuotaNode


class CohortReport(NamedTuple):
    """A cohort's place in its tree, and its figures."""

    parent: str | None
    root: str | None  # None in or under a cycle of cohorts, or below the top of too deep a tree.
    weighted_share: int | None  # None without fair sharing.
    subtree_quota: Usage  # Its nominal quota, and what its children lend.
    nominal_quota: Usage  # The sum over itself and all below it, whatever they may lend.
    reserved_usage: Usage  # The sum over all ClusterQueues below it.
    admitted: int


def cluster_queue_report(queue: ClusterQueueState, fair_sharing: bool) -> QueueReport:
    condition = queue.active_condition
    if not condition.active:
        cause = condition.message.removeprefix("it ")
        condition = condition._replace(message=f"{kueue_messages.CANNOT_ADMIT}: {cause}.")
    share = queue.share().rounded if fair_sharing else None
    return _report(condition, queue.totals)._replace(weighted_share=share)


def local_queue_report(local_queue: LocalQueueState) -> QueueReport:
    history = local_queue.history.status() if local_queue.history else None
    return _report(local_queue_condition(local_queue.obstacle), local_queue.totals)._replace(
        usage_history=history
    )


def cohort_report(cohort: QuotaNode, fair_sharing: bool) -> CohortReport:
    all_totals = [node.totals for node in cohort.subtree() if isinstance(node, ClusterQueueState)]
    reserved: dict[FlavorResource, int] = {}
    for totals in yielding(all_totals):
        add_amounts(reserved, totals.reserved_usage)
    nominal: Counter[FlavorResource] = Counter()
    for node in yielding(cohort.subtree()):
        for key, quota in node.quotas.items():
            nominal[key] += quota.nominal
    root = cohort.root()
    return CohortReport(
        cohort.named_parent.name if cohort.named_parent else None,
        None if root.named_parent else root.name,
        cohort.share().rounded if fair_sharing else None,
        dict(cohort.subtree_quota),
        nominal,
        reserved,
        sum(totals.admitted for totals in all_totals),
    )


def pending_in_order(queue: ClusterQueueState) -> Iterator[Workload]:
    """Yield a ClusterQueue's pending Workloads in queue order. The queue must not change meanwhile.

    Each equivalence class is in order already, so the classes are merged, and only as far as the
    caller reads. `heapq.merge` would order all the classes in one step, with no yield point.
    """
    heap: list[tuple[float, QueueRank[WorkloadInfo], Iterator[QueueRank[WorkloadInfo]]]] = []
    for eq_class in yielding(queue.classes()):
        if not eq_class.scales_up:
            ranks = iter(eq_class.ranks)
            first = next(ranks)
            score, _ = queue.sort_key(first.info)
            heappush(heap, (score, first, ranks))
    while heap:
        yield_point()
        score, rank, ranks = heap[0]
        yield rank.info.workload
        if following := next(ranks, None):
            heapreplace(heap, (score, following, ranks))
        else:
            heappop(heap)


def earliest_wait(eq_class: EquivalenceClass, since: float) -> float:
    """Return when the longest wait in a class began, or `since` if that is earlier.

    No wait begins before the time that orders the Workload. So the search leaves each priority at
    the first Workload that is ordered too late, which is nearly always the second.
    """
    if eq_class.scales_up:
        return min(since, eq_class.first.workload.scaling_up_since or inf)
    ranks = eq_class.ranks
    rest: Iterator[QueueRank[WorkloadInfo]] = iter(ranks)
    searched = None  # the last priority, negated, of which nothing earlier is left
    while rank := next(rest, None):
        yield_point()
        if rank.negated_priority == searched:
            rest = ranks.irange(rank._replace(queued_at=inf))
        elif rank.queued_at < since:
            since = min(since, rank.info.workload.queued_since)
        else:
            searched = rank.negated_priority
    return since


def _report(condition: ActiveCondition, totals: QueueTotals) -> QueueReport:
    return QueueReport(
        condition,
        pending=totals.pending,
        inadmissible=totals.inadmissible if condition.active else totals.pending,
        reserving=totals.reserving,
        admitted=totals.admitted,
        reserved_usage=dict(totals.reserved_usage),
        admitted_usage=dict(totals.admitted_usage),
        pending_requests=dict(totals.requests),
    )
