"""Turns a report of the scheduler into a patch of a queue's or a cohort's status.

Each function returns an empty plan if the stored status is already right.
"""

from collections.abc import Iterable

from pykueue.api.kinds import CLUSTER_QUEUE, COHORT, LOCAL_QUEUE, AnyKind
from pykueue.api.objects import Obj, merge_patch
from pykueue.api.quantity import format_amount
from pykueue.api.records.meta import parse_conditions, updated_condition
from pykueue.api.records.queues import ClusterQueue, Cohort, LocalQueue, ResourceGroup
from pykueue.api.records.workload import Usage
from pykueue.api.validation.own_annotations import ignored_settings
from pykueue.core import requests
from pykueue.core.decisions import QueueReport
from pykueue.core.reconciler import Plan

_ACTIVE = "Active"


def cluster_queue_status(queue: ClusterQueue, report: QueueReport, now: float) -> Plan:
    """Plan the update of a ClusterQueue's usage, counts, share and Active condition."""
    groups, in_cohort = queue.spec.resource_groups, queue.spec.cohort is not None
    status = {
        "flavorsReservation": _flavors(groups, report.reserved_usage, can_borrow=in_cohort),
        "flavorsUsage": _flavors(groups, report.admitted_usage, can_borrow=in_cohort),
        "fairSharing": _share(report.weighted_share),
    }
    if ignored := ignored_settings(CLUSTER_QUEUE.name, queue.meta):
        active = report.active_condition
        message = " ".join([f"{active.message.removesuffix('.')}.", *ignored])
        report = report._replace(active_condition=active._replace(message=message))
    return _queue_plan(CLUSTER_QUEUE, queue, status, report, now)


def local_queue_status(
    queue: LocalQueue, cluster_queue: ClusterQueue | None, report: QueueReport, now: float
) -> Plan:
    """Plan the update of a LocalQueue's usage, counts, usage history and Active condition."""
    groups = cluster_queue.spec.resource_groups if cluster_queue else ()
    status: Obj = {
        "flavorsReservation": _flavors(groups, report.reserved_usage),
        "flavorsUsage": _flavors(groups, report.admitted_usage),
    }
    if report.usage_history is not None:
        status["fairSharing"] = report.usage_history
    return _queue_plan(LOCAL_QUEUE, queue, status, report, now)


def cohort_status(cohort: Cohort, weighted_share: int | None) -> Plan:
    """Plan the update of a Cohort's weighted share. None removes it."""
    share = _share(weighted_share)
    if share == cohort.status.get("fairSharing"):
        return Plan()
    patch = {"status": {"fairSharing": share}}
    return Plan((requests.patch(COHORT, cohort.meta, patch, "status"),), deferrable=True)


def _queue_plan(
    kind: AnyKind, queue: ClusterQueue | LocalQueue, status: Obj, report: QueueReport, now: float
) -> Plan:
    """Add the counts and the Active condition to `status`, and plan a patch of what differs.

    The patch is deferrable unless the Active condition changes.
    """
    conditions = parse_conditions({"status": queue.status})
    old = conditions.get(_ACTIVE)
    new = updated_condition(old, _ACTIVE, *report.active_condition, queue.meta, now)
    if new != old:
        status["conditions"] = [each.to_obj() for each in {**conditions, _ACTIVE: new}.values()]
    status["pendingWorkloads"] = report.pending
    status["reservingWorkloads"] = report.reserving
    status["admittedWorkloads"] = report.admitted
    stored = {name: queue.status[name] for name in status if name in queue.status}
    patch = merge_patch(stored, status)
    if not patch:
        return Plan()
    return Plan(
        (requests.patch(kind, queue.meta, {"status": patch}, "status"),), deferrable=new == old
    )


def _share(weighted_share: int | None) -> Obj | None:
    return None if weighted_share is None else {"weightedShare": weighted_share}


def _flavors(
    groups: Iterable[ResourceGroup], usage: Usage, can_borrow: bool | None = None
) -> list[Obj] | None:
    """Return the usage of every flavor and resource in `groups`, in the form of the status.

    `can_borrow` is None for a LocalQueue, whose entries have no `borrowed`.
    """
    entries = []
    for flavor, quotas in (pair for group in groups for pair in group.flavors.items()):
        resources = []
        for name in sorted(quotas):
            total = usage.get((flavor, name), 0)
            entry = {"name": name, "total": format_amount(name, total)}
            if can_borrow is not None:
                borrowed = max(0, total - quotas[name].nominal) if can_borrow else 0
                entry["borrowed"] = format_amount(name, borrowed)
            resources.append(entry)
        entries.append({"name": flavor, "resources": resources})
    return entries or None
