"""The rows of `pykueue top`: quota by cohort and ClusterQueue, and free room by topology domain.

The rows are JSON, as the visibility API serves them. `cli/tables.py` lays them out.

Both overviews read their figures at once, and return an iterator that formats them. The cluster may
change while that is consumed, so the engine need not wait for it.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pykueue.api.kinds import CLUSTER_QUEUE, COHORT, RESOURCE_FLAVOR, AnyKind
from pykueue.api.objects import EMPTY, Obj, without_blanks
from pykueue.api.quantity import format_amount, format_amounts
from pykueue.api.times import earliest, format_time
from pykueue.api.validation.own_annotations import ignored_settings
from pykueue.controllers.in_use import WORKLOADS_BY_RESERVATION
from pykueue.core.turns import sorted_in_turns, yield_point, yielding
from pykueue.explain.answer import LOCAL_QUEUES_BY_NAMESPACE, Question
from pykueue.explain.capacity import provisioned_flavors
from pykueue.explain.held_room import reservation_to_obj
from pykueue.explain.provisioning import awaits_autoscaler
from pykueue.explain.sources import ExplainSources
from pykueue.explain.top.domains import FlavorDomains, placement_names
from pykueue.explain.top.unqueued import UnqueuedUse
from pykueue.scheduling.cache.state import add_amounts
from pykueue.scheduling.quota import FlavorResource, QuotaNode


@dataclass(slots=True)
class _Totals:
    """The sums for a cohort or a ClusterQueue, and for everything below it."""

    quota: Counter[FlavorResource] = field(default_factory=Counter)
    used: Counter[FlavorResource] = field(default_factory=Counter)
    admitted: int = 0
    provisioning: int = 0  # the Workloads that have quota, and wait for the autoscaler
    waiting: int = 0  # the pending Workloads that could ever start
    never: int = 0  # the other pending Workloads
    wanted: Counter[str] = field(default_factory=Counter)  # what `waiting` ask for, by resource
    waiting_since: float | None = None

    def add(self, other: "_Totals") -> None:
        self.quota.update(other.quota)
        self.used.update(other.used)
        self.admitted += other.admitted
        self.provisioning += other.provisioning
        self.waiting += other.waiting
        self.never += other.never
        self.wanted.update(other.wanted)
        self.waiting_since = earliest(self.waiting_since, other.waiting_since)


def quota_rows(
    sources: ExplainSources, namespace: str = "", *, names_all: bool = True
) -> Iterator[Obj]:
    """Return a row for each cohort and ClusterQueue, parents before their children.

    With a namespace, show only the ClusterQueues that its LocalQueues point to, and the cohorts
    above them. Without `names_all`, only the jobs of that namespace are named.
    """
    visible = _cluster_queues_of(sources, namespace) if namespace else None
    question = Question(sources, now=0, namespace=namespace, may_name=lambda _: names_all)
    reader, unqueued = _TreeReader(question, visible), UnqueuedUse(sources)
    rows: list[Obj] = []
    for root in _by_name(node for node in sources.scheduler.quota_nodes() if node.parent is None):
        yield_point()
        if visible is None or any(_is_among(node, visible) for node in root.subtree()):
            _, of_tree = reader.subtree(root)
            rows += of_tree
    return (
        row | {"resources": [_formatted(each, unqueued) for each in row["resources"]]}
        for row in rows
    )


def topology_rows(
    sources: ExplainSources, namespace: str = "", *, names_all: bool = True
) -> Iterator[Obj]:
    """Return a row for each flavor that has a topology, followed by a row for each of its domains.

    The rows show only the resources that some ClusterQueue has quota for. With a namespace, only
    the ClusterQueues that its LocalQueues point to count. Without `names_all`, only the jobs of
    that namespace are named.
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
    question = Question(sources, now=0, namespace=namespace, may_name=lambda _: names_all)
    flavors = []
    for name, resources in sorted(covered.items()):
        counted_as = placement_names(resources, sources.settings)
        flavor = sources.view.get(RESOURCE_FLAVOR, ("", name)) if resources else None
        if flavor and (
            capacity := report.capacity(name, [*sorted(resources), *counted_as.values()])
        ):
            flavors.append(FlavorDomains(flavor, capacity, counted_as, question))
    unqueued = UnqueuedUse(sources)
    return (row for each in flavors for row in each.rows(unqueued))


OVERVIEWS: Mapping[str, Callable[..., Iterator[Obj]]] = {
    "quota": quota_rows,
    "topology": topology_rows,
}


def _cluster_queues_of(sources: ExplainSources, namespace: str) -> set[str]:
    """Return the names of the ClusterQueues that a namespace's LocalQueues point to."""
    return {each.cluster_queue for each in sources.view.find(LOCAL_QUEUES_BY_NAMESPACE, namespace)}


def _is_among(node: QuotaNode, queues: set[str]) -> bool:
    return node.kind == "ClusterQueue" and node.name in queues


def _by_name(nodes: Iterable[QuotaNode]) -> list[QuotaNode]:
    return sorted_in_turns(nodes, key=lambda node: (node.name, node.kind))


class _TreeReader:
    """Reads the scheduler's figures into rows, whose amounts `_formatted` has yet to format."""

    def __init__(self, question: Question, visible: set[str] | None) -> None:
        self._question, sources = question, question.sources
        self._reservations = sources.scheduler.reservation_questions()
        self._scheduler, self._view, self._visible = sources.scheduler, sources.view, visible
        self._prospects = sources.scheduler.prospects()
        self._fair_sharing = bool(sources.settings.fair_sharing)

    def subtree(self, node: QuotaNode) -> tuple[_Totals, list[Obj]]:
        """Return the totals of a node's subtree, and its rows.

        The totals cover every queue. The rows cover only the visible queues, or all if that is
        None.
        """
        yield_point()
        totals = _Totals(quota=Counter({key: quota.nominal for key, quota in node.quotas.items()}))
        below: list[Obj] = []
        for child in _by_name(child for child in node.children if child.parent is node):
            child_totals, rows = self.subtree(child)
            totals.add(child_totals)
            below += rows
        is_queue = node.kind == "ClusterQueue"
        inactive = self._add_queue_totals(node.name, totals) if is_queue else None
        if not (self._visible is None or below or _is_among(node, self._visible)):
            return totals, []
        reservation = self._reservations.of_queue(node.name) if is_queue else None
        optional = {
            "reservation": reservation and reservation_to_obj(reservation, self._question),
            "parent": node.parent.name if node.parent else None,
            "inactive": inactive,
            "provisioning": totals.provisioning or None,
            "ignoredAnnotations": self._ignored_annotations(node),
            "waitingSince": format_time(totals.waiting_since) if totals.waiting_since else None,
        }
        row: Obj = {"kind": node.kind, "name": node.name} | without_blanks(optional)
        row |= {"admitted": totals.admitted, "waiting": totals.waiting, "never": totals.never}
        if self._fair_sharing:
            row["weightedShare"] = node.share().rounded
        keys = sorted(totals.quota.keys() | totals.used.keys())
        row["wanted"] = format_amounts({name: n for _, name in keys if (n := totals.wanted[name])})
        return totals, [row | {"resources": [_amounts(node, key, totals) for key in keys]}, *below]

    def _ignored_annotations(self, node: QuotaNode) -> list[str] | None:
        kind: AnyKind = CLUSTER_QUEUE if node.kind == CLUSTER_QUEUE.name else COHORT
        record = self._view.get(kind, ("", node.name))
        return (ignored_settings(kind.name, record.meta) or None) if record else None

    def _add_queue_totals(self, name: str, totals: _Totals) -> str | None:
        """Add a ClusterQueue's figures to `totals`. If it is inactive, return the reason."""
        report, waiting = self._scheduler.cluster_queue_report(name), self._prospects.in_line(name)
        totals.used.update(report.reserved_usage)
        totals.admitted, totals.waiting = report.admitted, waiting
        totals.never = report.pending - waiting
        queue = self._view.get(CLUSTER_QUEUE, ("", name))
        if queue and provisioned_flavors(queue.spec, self._view):
            reserving = yielding(self._view.find(WORKLOADS_BY_RESERVATION, name))
            totals.provisioning = sum(awaits_autoscaler(each, self._view) for each in reserving)
        totals.waiting_since = self._scheduler.waiting_since(name)
        for eq_class in yielding(self._prospects.classes_in_line(name)):
            for request in eq_class.requests:
                pods = request.pods * len(eq_class.ranks)
                add_amounts(totals.wanted, {**request.demand.quota, "pods": 1}, pods)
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


def _formatted(figures: tuple[FlavorResource, dict[str, int]], unqueued: UnqueuedUse) -> Obj:
    (flavor, resource), amounts = figures
    if outside := unqueued.by_flavor.get(flavor, EMPTY).get(resource):
        amounts = amounts | {"unqueued": outside}
    shown = {name: format_amount(resource, amount) for name, amount in amounts.items()}
    return {"flavor": flavor, "resource": resource} | shown
