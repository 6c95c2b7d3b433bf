"""The rows of `pykueue top`: quota by cohort and ClusterQueue, and free room by topology domain.

The rows are JSON, as the visibility API serves them. `cli/tables.py` lays them out.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE
from pykueue.api.objects import Obj, without_blanks
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import REQUEUED, Workload
from pykueue.api.times import earliest, format_time
from pykueue.explain.capacity import free_capacity
from pykueue.explain.sources import ExplainSources
from pykueue.scheduling.quota import FlavorResource, QuotaNode


@dataclass(slots=True)
class _Totals:
    """The sums for a cohort or a ClusterQueue, and for everything below it."""

    quota: Counter[FlavorResource] = field(default_factory=Counter)
    used: Counter[FlavorResource] = field(default_factory=Counter)
    admitted: int = 0
    waiting: int = 0
    waiting_since: float | None = None

    def add(self, other: "_Totals") -> None:
        self.quota.update(other.quota)
        self.used.update(other.used)
        self.admitted += other.admitted
        self.waiting += other.waiting
        self.waiting_since = earliest(self.waiting_since, other.waiting_since)


def quota_rows(sources: ExplainSources, namespace: str = "") -> Iterator[Obj]:
    """Yield a row for each cohort and ClusterQueue, parents before their children.

    With a namespace, yield only the ClusterQueues that its LocalQueues point to, and the cohorts
    above them. Each cohort tree is read in one go, so the caller may let the cluster change between
    two rows.
    """
    visible = _cluster_queues_of(sources, namespace) if namespace else None
    for root in _by_name(node for node in sources.scheduler.quota_nodes() if node.parent is None):
        if visible is None or any(_is_among(node, visible) for node in root.subtree()):
            _, rows = _subtree(sources, root, visible)
            yield from rows


def topology_rows(sources: ExplainSources, namespace: str = "") -> Iterator[Obj]:
    """Yield a row for each flavor that has a topology, followed by a row for each of its domains.

    The rows show only the resources that some ClusterQueue has quota for. With a namespace, only
    the ClusterQueues that its LocalQueues point to count.
    """
    visible = _cluster_queues_of(sources, namespace) if namespace else None
    covered: dict[str, set[str]] = {}
    for queue in sources.view.all(CLUSTER_QUEUE):
        if visible is not None and queue.meta.name not in visible:
            continue
        for group in queue.spec.resource_groups:
            for flavor in group.flavors:
                covered.setdefault(flavor, set()).update(group.resources)
    for tree in free_capacity(sources):
        if resources := sorted(covered.get(tree["flavor"], ())):
            domains = [
                _whole_flavor(tree["domains"]),
                *sorted(tree["domains"], key=lambda d: d["values"]),
            ]
            yield from (_domain_row(tree, domain, resources) for domain in domains)


OVERVIEWS = {"quota": quota_rows, "topology": topology_rows}


def _whole_flavor(domains: list[Obj]) -> Obj:
    """Add the domains of the top level up to one domain with an empty path."""
    whole: Obj = {"values": [], "nodes": 0, "capacity": Counter(), "free": Counter()}
    for domain in domains:
        if len(domain["values"]) == 1:
            whole["nodes"] += domain["nodes"]
            whole["capacity"].update(domain["capacity"])
            whole["free"].update(domain["free"])
    return whole


def _domain_row(tree: Obj, domain: Obj, resources: list[str]) -> Obj:
    path = list(domain["values"])
    amounts = [
        {"resource": resource}
        | {f: format_amount(resource, domain[f].get(resource, 0)) for f in ("capacity", "free")}
        for resource in resources
    ]
    level = {"level": tree["levels"][len(path) - 1]} if path else {}
    where = {"flavor": tree["flavor"], "topology": tree["topology"], "path": path} | level
    return where | {"nodes": domain["nodes"], "resources": amounts}


def _cluster_queues_of(sources: ExplainSources, namespace: str) -> set[str]:
    """Return the names of the ClusterQueues that a namespace's LocalQueues point to."""
    queues = sources.view.all(LOCAL_QUEUE)
    return {queue.cluster_queue for queue in queues if queue.meta.namespace == namespace}


def _is_among(node: QuotaNode, queues: set[str]) -> bool:
    return node.kind == "ClusterQueue" and node.name in queues


def _by_name(nodes: Iterable[QuotaNode]) -> list[QuotaNode]:
    return sorted(nodes, key=lambda node: (node.name, node.kind))


def _subtree(
    sources: ExplainSources, node: QuotaNode, visible: set[str] | None
) -> tuple[_Totals, list[Obj]]:
    """Return the totals of a node's subtree, and its rows.

    The totals cover every queue. The rows cover only the `visible` queues, or all if that is None.
    """
    totals = _Totals(quota=Counter({key: quota.nominal for key, quota in node.quotas.items()}))
    below: list[Obj] = []
    for child in _by_name(child for child in node.children if child.parent is node):
        child_totals, rows = _subtree(sources, child, visible)
        totals.add(child_totals)
        below += rows
    inactive = (
        _add_queue_totals(sources, node.name, totals) if node.kind == "ClusterQueue" else None
    )
    if not (visible is None or below or _is_among(node, visible)):
        return totals, []
    optional = {
        "parent": node.parent.name if node.parent else None,
        "inactive": inactive,
        "waitingSince": format_time(totals.waiting_since) if totals.waiting_since else None,
    }
    keys = sorted(totals.quota.keys() | totals.used.keys())
    row = {"kind": node.kind, "name": node.name} | without_blanks(optional)
    row |= {"admitted": totals.admitted, "waiting": totals.waiting}
    return totals, [row | {"resources": [_amounts(node, key, totals) for key in keys]}, *below]


def _add_queue_totals(sources: ExplainSources, name: str, totals: _Totals) -> str | None:
    """Add a ClusterQueue's figures to `totals`. If it is inactive, return the reason."""
    report = sources.scheduler.cluster_queue_report(name)
    since = min(map(_queued_at, sources.scheduler.pending(name)), default=None)
    used = Counter(report.reserved_usage)
    totals.add(
        _Totals(used=used, admitted=report.admitted, waiting=report.pending, waiting_since=since)
    )
    return None if report.active_condition.active else report.active_condition.reason


def _queued_at(workload: Workload) -> float:
    """Return when a Workload was last requeued, or else when it was created."""
    requeued = workload.conditions.get(REQUEUED)
    return requeued.changed_at if requeued else workload.meta.created_at


def _amounts(node: QuotaNode, key: FlavorResource, totals: _Totals) -> Obj:
    """Return a row's quota, usage, borrowing and limit for one flavor and resource."""
    # A cohort's `subtree_quota` leaves out what lending limits keep back for the queues below it,
    # while the row shows all their nominal quota. So the difference is added to the limit.
    quota, pooled = totals.quota[key], node.subtree_quota.get(key, 0)
    amounts = {
        "quota": quota,
        "used": totals.used[key],
        "borrowed": max(0, node.usage.get(key, 0) - pooled) if node.parent else 0,
        "limit": node.potential_available(key) + quota - pooled,
    }
    flavor, resource = key
    shown = {name: format_amount(resource, amount) for name, amount in amounts.items()}
    return {"flavor": flavor, "resource": resource} | shown
