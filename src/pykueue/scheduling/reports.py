"""How queues and cohorts stand, read from running totals."""

from typing import NamedTuple

from pykueue.api import fragments
from pykueue.api.decisions import Activity, QueueReport
from pykueue.api.records.workload import Usage
from pykueue.scheduling.activity import local_activity
from pykueue.scheduling.quota import QuotaNode, Slot
from pykueue.scheduling.state import Local, Queue, Tally, add_amounts


class CohortReport(NamedTuple):
    parent: str | None
    root: str | None  # None in or under a cycle
    weighted_share: int | None  # None without fair sharing
    subtree_quota: Usage  # its own, and what those below it lend
    reserved_usage: Usage  # of all the ClusterQueues below it
    admitted: int


def cluster_queue_report(queue: Queue, fair_sharing: bool) -> QueueReport:
    activity = queue.activity
    if not activity.active:
        cause = activity.message.removeprefix("it ")
        activity = activity._replace(message=f"{fragments.CANNOT_ADMIT}: {cause}.")
    share = queue.share().rounded if fair_sharing else None
    return _report(activity, queue.tally)._replace(weighted_share=share)


def local_queue_report(local: Local) -> QueueReport:
    history = local.history.status() if local.history else None
    return _report(local_activity(local.obstacle), local.tally)._replace(usage_history=history)


def cohort_report(cohort: QuotaNode, fair_sharing: bool) -> CohortReport:
    tallies = [node.tally for node in cohort.subtree() if isinstance(node, Queue)]
    reserved: dict[Slot, int] = {}
    for tally in tallies:
        add_amounts(reserved, tally.reserved_usage)
    *_, root = cohort.path()
    return CohortReport(
        cohort.named_parent.name if cohort.named_parent else None,
        None if root.named_parent else root.name,
        cohort.share().rounded if fair_sharing else None,
        dict(cohort.total),
        reserved,
        sum(tally.admitted for tally in tallies),
    )


def _report(activity: Activity, tally: Tally) -> QueueReport:
    return QueueReport(
        activity,
        pending=tally.pending,
        inadmissible=tally.parked if activity.active else tally.pending,
        reserving=tally.reserving,
        admitted=tally.admitted,
        reserved_usage=dict(tally.reserved_usage),
        admitted_usage=dict(tally.admitted_usage),
        pending_requests=dict(tally.requests),
    )
