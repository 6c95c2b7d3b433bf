"""How queues and cohorts stand, read from running totals."""

from typing import NamedTuple

from pykueue.api import kueue_messages
from pykueue.api.records.workload import Usage
from pykueue.core.decisions import ActiveCondition, QueueReport
from pykueue.scheduling.cache.active_condition import local_queue_condition
from pykueue.scheduling.cache.quota import FlavorResource, QuotaNode
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    LocalQueueState,
    QueueTotals,
    add_amounts,
)


class CohortReport(NamedTuple):
    parent: str | None
    root: str | None  # None in or under a cycle
    weighted_share: int | None  # None without fair sharing
    subtree_quota: Usage  # its own, and what those below it lend
    reserved_usage: Usage  # of all the ClusterQueues below it
    admitted: int


def cluster_queue_report(queue: ClusterQueueState, fair_sharing: bool) -> QueueReport:
    activity = queue.active_condition
    if not activity.active:
        cause = activity.message.removeprefix("it ")
        activity = activity._replace(message=f"{kueue_messages.CANNOT_ADMIT}: {cause}.")
    share = queue.share().rounded if fair_sharing else None
    return _report(activity, queue.totals)._replace(weighted_share=share)


def local_queue_report(local: LocalQueueState) -> QueueReport:
    history = local.history.status() if local.history else None
    return _report(local_queue_condition(local.obstacle), local.totals)._replace(
        usage_history=history
    )


def cohort_report(cohort: QuotaNode, fair_sharing: bool) -> CohortReport:
    tallies = [node.totals for node in cohort.subtree() if isinstance(node, ClusterQueueState)]
    reserved: dict[FlavorResource, int] = {}
    for tally in tallies:
        add_amounts(reserved, tally.reserved_usage)
    *_, root = cohort.path()
    return CohortReport(
        cohort.named_parent.name if cohort.named_parent else None,
        None if root.named_parent else root.name,
        cohort.share().rounded if fair_sharing else None,
        dict(cohort.subtree_quota),
        reserved,
        sum(tally.admitted for tally in tallies),
    )


def _report(activity: ActiveCondition, tally: QueueTotals) -> QueueReport:
    return QueueReport(
        activity,
        pending=tally.pending,
        inadmissible=tally.inadmissible if activity.active else tally.pending,
        reserving=tally.reserving,
        admitted=tally.admitted,
        reserved_usage=dict(tally.reserved_usage),
        admitted_usage=dict(tally.admitted_usage),
        pending_requests=dict(tally.requests),
    )
