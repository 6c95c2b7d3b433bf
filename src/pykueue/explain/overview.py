"""The rows of `pykueue top`: quota by cohort and ClusterQueue, and free room by topology domain.

The rows are JSON, as the visibility API serves them. `cli/tables.py` lays them out.

Both overviews read their figures at once, and return an iterator that formats them. The cluster may
change while that is consumed, so the engine need not wait for it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pykueue.api.kinds import CLUSTER_QUEUE, RESOURCE_FLAVOR
from pykueue.api.objects import Obj, without_blanks
from pykueue.api.quantity import format_amount
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.times import earliest, format_time
from pykueue.api.topology_assignment import DomainValues
from pykueue.core.turns import sorted_in_turns, yield_point, yielding
from pykueue.explain.answer import LOCAL_QUEUES_BY_NAMESPACE
from pykueue.explain.sources import ExplainSources
from pykueue.scheduling.quota import FlavorResource, QuotaNode
from pykueue.scheduling.topology.capacity_report import DomainResources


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
    """Return a row for each cohort and ClusterQueue, parents before their children.

    With a namespace, show only the ClusterQueues that its LocalQueues point to, and the cohorts
    above them.
    """
    visible = _cluster_queues_of(sources, namespace) if namespace else None
    rows: list[Obj] = []
    for root in _by_name(node for node in sources.scheduler.quota_nodes() if node.parent is None):
        yield_point()
        if visible is None or any(_is_among(node, visible) for node in root.subtree()):
            _, of_tree = _subtree(sources, root, visible)
            rows += of_tree
    return (row | {"resources": list(map(_formatted, row["resources"]))} for row in rows)


def topology_rows(sources: ExplainSources, namespace: str = "") -> Iterator[Obj]:
    """Return a row for each flavor that has a topology, followed by a row for each of its domains.

    The rows show only the resources that some ClusterQueue has quota for. With a namespace, only
    the ClusterQueues that its LocalQueues point to count.
    """
    visible = _cluster_queues_of(sources, namespace) if namespace else None
    covered: dict[str, set[str]] = {}
    for queue in yielding(sources.view.all(CLUSTER_QUEUE)):
        if visible is not None and queue.meta.name not in visible:
            continue
        for group in queue.spec.resource_groups:
            for name in group.flavors:
                covered.setdefault(name, set()).update(group.resources)
    report = sources.scheduler.capacity_report
    capacities = [
        (flavor, capacity)
        for name, resources in sorted(covered.items())
        if resources
        and (flavor := sources.view.get(RESOURCE_FLAVOR, ("", name)))
        and (capacity := report.capacity(name, sorted(resources)))
    ]
    return (
        _domain_row(flavor, capacity.levels, domain)
        for flavor, capacity in capacities
        for domain in capacity.domains()
    )


OVERVIEWS = {"quota": quota_rows, "topology": topology_rows}


def _domain_row(flavor: ResourceFlavor, levels: DomainValues, domain: DomainResources) -> Obj:
    path = list(domain.values)
    amounts = [
        {
            "resource": resource,
            "capacity": format_amount(resource, total),
            "free": format_amount(resource, domain.free[resource]),
        }
        for resource, total in domain.total.items()
    ]
    level = {"level": levels[len(path) - 1]} if path else {}
    where = {"flavor": flavor.meta.name, "topology": flavor.topology, "path": path} | level
    return where | {"nodes": domain.nodes, "resources": amounts}


def _cluster_queues_of(sources: ExplainSources, namespace: str) -> set[str]:
    """Return the names of the ClusterQueues that a namespace's LocalQueues point to."""
    return {each.cluster_queue for each in sources.view.find(LOCAL_QUEUES_BY_NAMESPACE, namespace)}


def _is_among(node: QuotaNode, queues: set[str]) -> bool:
    return node.kind == "ClusterQueue" and node.name in queues


def _by_name(nodes: Iterable[QuotaNode]) -> list[QuotaNode]:
    return sorted_in_turns(nodes, key=lambda node: (node.name, node.kind))


def _subtree(
    sources: ExplainSources, node: QuotaNode, visible: set[str] | None
) -> tuple[_Totals, list[Obj]]:
    """Return the totals of a node's subtree, and its rows.

    The totals cover every queue. The rows cover only the `visible` queues, or all if that is None.
    """
    yield_point()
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
    since = sources.scheduler.waiting_since(name)
    used = Counter(report.reserved_usage)
    totals.add(
        _Totals(used=used, admitted=report.admitted, waiting=report.pending, waiting_since=since)
    )
    return None if report.active_condition.active else report.active_condition.reason


def _amounts(
    node: QuotaNode, key: FlavorResource, totals: _Totals
) -> tuple[FlavorResource, dict[str, int]]:
    """Return a flavor and resource, with a row's quota, usage, borrowing and limit for it."""
    # A cohort's `subtree_quota` leaves out what lending limits keep back for the queues below it,
    # while the row shows all their nominal quota. So the difference is added to the limit.
    quota, pooled = totals.quota[key], node.subtree_quota.get(key, 0)
    return key, {
        "quota": quota,
        "used": totals.used[key],
        "borrowed": max(0, node.usage.get(key, 0) - pooled) if node.parent else 0,
        "limit": node.potential_available(key) + quota - pooled,
    }


def _formatted(figures: tuple[FlavorResource, dict[str, int]]) -> Obj:
    (flavor, resource), amounts = figures
    shown = {name: format_amount(resource, amount) for name, amount in amounts.items()}
    return {"flavor": flavor, "resource": resource} | shown
