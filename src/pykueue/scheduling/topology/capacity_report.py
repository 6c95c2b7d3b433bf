"""Capacity and its users by domain, for `pykueue why` and `pykueue top`.

The figures come from the flavor's `DomainTree`, in which the nodes of a domain are one range.
Placement does not use this module.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from heapq import nsmallest
from itertools import repeat
from typing import NamedTuple

from pykueue.api.objects import EMPTY
from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Node
from pykueue.api.records.workload import Workload
from pykueue.api.topology_assignment import DomainValues
from pykueue.core.turns import sorted_in_turns, spans, yielding
from pykueue.scheduling.topology.flavor_trees import FlavorTrees
from pykueue.scheduling.topology.node_usage import Account, FlavorDomain, hostname
from pykueue.scheduling.topology.placed_workloads import PlacedWorkload, PlacedWorkloads
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.topology.request import PODS, Unplaceable


class DomainResources(NamedTuple):
    """The number of a domain's nodes, and their allocatable and free resources."""

    # The domain's label values from the widest level down, or () for the whole flavor.
    values: DomainValues
    nodes: int
    total: Amounts
    free: Amounts


class DomainSummary(NamedTuple):
    """What one domain has left for a pod set."""

    # The domain's label values, from the widest level down to its own.
    values: DomainValues
    # How many of the pod set's pods fit.
    pods: int
    # The free amount of one resource, on the nodes that the pods may use.
    free: int


class CapacityUser(NamedTuple):
    """Who uses how much of one resource in one location."""

    # None for pods that no admission covers.
    workload: Workload | None
    # The name of a node. For vacant slots in a wider lowest domain, that domain's own value.
    where: str
    amount: int


class FlavorCapacity(NamedTuple):
    """A copy of one flavor's figures, which is quick to take and does not change afterwards."""

    levels: DomainValues
    # The nodes in the order of the tree, and the label values of each.
    nodes: Sequence[Node]
    paths: Sequence[DomainValues]
    # By resource, the free amount on each node. It is negative where a node is overcommitted.
    free: Mapping[str, Sequence[int]]
    # What vacant slots take in domains that are wider than a node.
    vacant: Mapping[DomainValues, Amounts]

    def without_room_on(self, positions: Collection[int]) -> "FlavorCapacity":
        """Return the figures with nothing free on the nodes at these positions."""
        free = {name: list(column) for name, column in self.free.items()}
        for column in free.values():
            for at in yielding(positions):
                column[at] = 0
        return self._replace(free=free)

    def domains(self) -> Iterator[DomainResources]:
        """Yield the whole flavor and then its domains in order, each parent before its children."""
        total: dict[str, list[int]] = {name: [] for name in self.free}
        free: dict[str, list[int]] = {name: [] for name in self.free}
        for name, column in self.free.items():
            for span in spans(range(len(self.nodes))):
                total[name] += (self.nodes[at].allocatable.get(name, 0) for at in span)
                free[name] += map(max, column[span.start : span.stop], repeat(0))
        taken = self._taken_by_vacant_slots(free)
        for values, nodes in yielding(self._subtree((), range(len(self.nodes)))):
            window, less = slice(nodes.start, nodes.stop), taken.get(values, EMPTY)
            yield DomainResources(
                values,
                len(nodes),
                total={name: sum(column[window]) for name, column in total.items()},
                free={name: sum(free[name][window]) - less.get(name, 0) for name in free},
            )

    def _subtree(self, values: DomainValues, nodes: range) -> Iterator[tuple[DomainValues, range]]:
        """Yield a domain and those below it, each with the positions of its nodes."""
        yield values, nodes
        start = nodes.start
        while start < nodes.stop and len(values) < len(self.levels):
            child = self.paths[start][: len(values) + 1]
            stop = _positions(self.paths, child, range(start, nodes.stop)).stop
            yield from self._subtree(child, range(start, stop))
            start = stop

    def _taken_by_vacant_slots(
        self, free: Mapping[str, Sequence[int]]
    ) -> Mapping[DomainValues, Counter[str]]:
        """Return what vacant slots take of each domain. They take no more than is free there."""
        taken: dict[DomainValues, Counter[str]] = defaultdict(Counter)
        for values, amounts in yielding(self.vacant.items()):
            nodes = _positions(self.paths, values, range(len(self.paths)))
            for name, column in free.items():
                left = sum(column[nodes.start : nodes.stop]) - taken[values][name]
                for depth in range(len(values) + 1):
                    taken[values[:depth]][name] += min(amounts.get(name, 0), left)
        return taken


class CapacityReport:
    """A read-only view of the node usage, in terms of one flavor's domains."""

    def __init__(self, trees: FlavorTrees, workloads: PlacedWorkloads) -> None:
        self._trees, self._usage, self._workloads = trees, trees.usage, workloads

    def levels(self, flavor: str) -> DomainValues:
        """Return the levels of the flavor's Topology, or none if either of the two is missing."""
        try:
            return self._trees.levels(self._trees.flavors[flavor])
        except (KeyError, Unplaceable):
            return ()

    def capacity(self, flavor: str, resources: Collection[str]) -> FlavorCapacity | None:
        """Return the flavor's figures for these resources, or None if it has no Topology."""
        if not self.levels(flavor):
            return None
        tree = self._trees.tree(flavor)
        self._trees.refresh(tree)
        nodes: list[Node] = []
        for span in spans(range(len(tree.node_names))):
            nodes += map(self._usage.nodes.__getitem__, tree.node_names[span.start : span.stop])
        free = {name: list(tree.column(name, empty=False)) for name in resources}
        vacant = {
            where.values: dict(amounts)
            for where, amounts in yielding(self._usage.totals[Account.DOMAIN_SLOTS].items())
            if isinstance(where, FlavorDomain) and where.flavor == flavor
        }
        return FlavorCapacity(tree.levels, nodes, tree.paths, free, vacant)

    def roomiest(self, failure: PlacementFailure, resource: str, count: int) -> list[DomainSummary]:
        """Return the domains in which most of a failure's pods fit, and then most is free.

        A domain without a node that the pods may use is left out.
        """
        key, level = failure.counted, failure.counted_level
        if key is None:
            return []
        tree = self._trees.tree(failure.flavor)
        capacity, matches = self._trees.capacity(tree, key), tree.matches(key.pod.node_filter)
        found = []
        for domain in yielding(range(tree.width(level))):
            nodes, values = tree.nodes(tree.leaves(level, domain)), tree.path(level, domain)
            is_usable = any(matches.allowed[nodes.start : nodes.stop])
            if is_usable and failure.required_domain in ((), values):
                columns = (tree.free(resource, key.empty, matches, span) for span in spans(nodes))
                free = sum(sum(map(max, column, repeat(0))) for column in columns)
                found.append(DomainSummary(values, capacity.pods[level][domain], free))
        return nsmallest(count, yielding(found), key=lambda each: (-each.pods, -each.free))

    def taken_on(self, node: str) -> Counter[str]:
        """Return what the pods on a node request, whether or not its flavor has a Topology."""
        taken = Counter(self._usage.used(Account.NON_TAS_PODS, node))
        taken.update(self._usage.used(Account.BOUND_PODS, node))
        return taken

    def node_names(self, flavor: str, domain: DomainValues) -> list[str]:
        """Return the names of a domain's nodes, in the order of the tree."""
        tree = self._trees.tree(flavor)
        nodes = _positions(tree.paths, domain, range(len(tree.paths)))
        return tree.node_names[nodes.start : nodes.stop]

    def free_on(self, node: str, resource: str) -> int:
        """Return the free amount on a node, leaving out DOMAIN_SLOTS."""
        return max(0, self._usage.free(node, resource, empty=False))

    def used_on(self, node: str, resources: Iterable[str]) -> Amounts:
        """Return what pods and their slots take on a node, even if it can take no more."""
        places = (
            (Account.NON_TAS_PODS, node),
            (Account.BOUND_PODS, node),
            (Account.HOST_SLOTS, hostname(self._usage.nodes[node])),
        )
        used = [self._usage.used(*place) for place in places]
        return {name: sum(each.get(name, 0) for each in used) for name in resources}

    def workloads_on(self, nodes: Collection[str]) -> dict[str, dict[str, Workload]]:
        """Return the Workloads that have a pod or a slot on each of these nodes, by UID."""
        found: dict[str, dict[str, Workload]] = defaultdict(dict)
        busy = {name: None for name in yielding(nodes) if self._has_workloads(name)}
        for workload, used in self._use_by_workload(busy, PODS) if busy else ():
            if workload:
                for node in used:
                    found[node][workload.meta.uid] = workload
        return found

    def _has_workloads(self, node: str) -> bool:
        host = hostname(self._usage.nodes[node])
        return bool(
            self._usage.used(Account.BOUND_PODS, node) or self._usage.used(Account.HOST_SLOTS, host)
        )

    def users(self, flavor: str, domain: DomainValues, resource: str) -> list[CapacityUser]:
        """Return who uses a resource in a domain, the largest amount first."""
        names = dict.fromkeys(self.node_names(flavor, domain))
        users = [
            CapacityUser(None, name, amount)
            for name in yielding(names)
            if (amount := self._usage.used(Account.NON_TAS_PODS, name).get(resource))
        ]
        for workload, used in self._use_by_workload(names, resource, flavor, domain):
            users += (CapacityUser(workload, at, amount) for at, amount in used.items() if amount)
        return sorted_in_turns(users, key=lambda user: (-user.amount, user.where))

    def _use_by_workload(
        self, names: Collection[str], resource: str, flavor: str = "", domain: DomainValues = ()
    ) -> Iterator[tuple[Workload | None, Counter[str]]]:
        """Yield what Workloads use on these nodes, and by their vacant slots in this domain."""
        hosts = {hostname(self._usage.nodes[name]) for name in yielding(names)}.union(names)
        for placed in yielding(self._workloads.by_key.values()):
            if not _may_use(placed, hosts):
                continue
            used: Counter[str] = Counter()
            for entry in yielding(placed.entries()):
                where = entry.where
                amount = entry.pods * (1 if resource == PODS else entry.per_pod.get(resource, 0))
                if isinstance(where, FlavorDomain):
                    if where.flavor == flavor and where.values[: len(domain)] == domain:
                        used[where.values[-1]] += amount
                elif entry.account in (Account.BOUND_PODS, Account.HOST_SLOTS):
                    node = str(where)
                    if entry.account is Account.HOST_SLOTS:
                        node = self._usage.node_names_by_host.get(where, (node,))[0]
                    if node in names:
                        used[node] += amount
            yield placed.reserved.workload if placed.reserved else None, used


def _may_use(placed: PlacedWorkload, hosts: Container[object]) -> bool:
    """Rule out most Workloads that have nothing on these nodes, without making their entries."""
    return any(
        slot.where in hosts or slot.account is Account.DOMAIN_SLOTS
        for slot in placed.slots.values()
    ) or any(pod.node is None or pod.node in hosts for pod in placed.pods.values())


def _positions(paths: Sequence[DomainValues], domain: DomainValues, within: range) -> range:
    """Return the positions of a domain's nodes, given the sorted label values of all nodes."""
    depth = len(domain)
    start = bisect_left(paths, domain, within.start, within.stop)
    return range(start, bisect_right(paths, domain, start, within.stop, key=lambda p: p[:depth]))
