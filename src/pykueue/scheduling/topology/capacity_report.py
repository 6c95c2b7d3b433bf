"""Capacity and its users by domain, for `pykueue why` and `pykueue top`.

Nothing here is cached, so each call passes over all the nodes. Placement does not use it.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Node
from pykueue.api.records.workload import Workload
from pykueue.api.topology_assignment import DomainValues
from pykueue.scheduling.topology.flavor_trees import FlavorTrees
from pykueue.scheduling.topology.node_usage import Account, FlavorDomain
from pykueue.scheduling.topology.placed_workloads import PlacedWorkloads
from pykueue.scheduling.topology.request import PODS, Unplaceable
from pykueue.scheduling.topology.tree import path_of


class DomainResources(NamedTuple):
    """The names of a domain's nodes, and their allocatable and free resources."""

    nodes: list[str]
    total: Counter[str]
    free: Counter[str]


class CapacityUser(NamedTuple):
    """Who uses how much of one resource in one location."""

    # None for pods that no admission covers.
    workload: Workload | None
    # The name of a node. For vacant slots in a wider lowest domain, that domain's own value.
    where: str
    amount: int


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

    def domains(self, flavor: str) -> dict[DomainValues, DomainResources]:
        """Return the flavor's domains of every level, each parent before its children."""
        found: dict[DomainValues, DomainResources] = {}
        for path, node in self._nodes(flavor, ()):
            free = {name: self._free(node, name) for name in node.allocatable}
            for depth in range(1, len(path) + 1):
                domain = found.setdefault(path[:depth], DomainResources([], Counter(), Counter()))
                domain.nodes.append(node.meta.name)
                domain.total.update(node.allocatable)
                domain.free.update(free)
        for flavor_domain, vacant in self._usage.totals[Account.DOMAIN_SLOTS].items():
            if (
                isinstance(flavor_domain, FlavorDomain)
                and flavor_domain.flavor == flavor
                and flavor_domain.values in found
            ):
                self._subtract(found, flavor_domain.values, vacant)
        return found

    def free_by_node(self, flavor: str, domain: DomainValues, resource: str) -> list[int]:
        """Return the free amount on each node of a domain, leaving out DOMAIN_SLOTS."""
        return [self._free(node, resource) for _, node in self._nodes(flavor, domain)]

    def users(self, flavor: str, domain: DomainValues, resource: str) -> list[CapacityUser]:
        """Return who uses a resource in a domain, the largest amount first."""
        names = {node.meta.name: None for _, node in self._nodes(flavor, domain)}
        users = [
            CapacityUser(None, name, self._usage.used(Account.NON_TAS_PODS, name).get(resource, 0))
            for name in names
        ]
        for placed in self._workloads.by_key.values():
            used: Counter[str] = Counter()
            for entry in placed.entries():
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
            workload = placed.reserved.workload if placed.reserved else None
            users += (CapacityUser(workload, where, amount) for where, amount in used.items())
        return sorted(
            (user for user in users if user.amount), key=lambda user: (-user.amount, user.where)
        )

    def _nodes(self, flavor: str, domain: DomainValues) -> Iterator[tuple[DomainValues, Node]]:
        """Return the flavor's nodes in a domain with their paths, in order. `()` means all."""
        record, levels = self._trees.flavors.get(flavor), self.levels(flavor)
        nodes = self._usage.nodes
        paths = ((path_of(node, record, levels), name) for name, node in nodes.items())
        inside = sorted(
            (path, name) for path, name in paths if path and path[: len(domain)] == domain
        )
        return ((path, nodes[name]) for path, name in inside)

    def _free(self, node: Node, resource: str) -> int:
        return max(0, self._usage.free(node.meta.name, resource, empty=False))

    @staticmethod
    def _subtract(
        domains: dict[DomainValues, DomainResources], leaf: DomainValues, amounts: Amounts
    ) -> None:
        """Take the vacant slots of a leaf from what is free in the leaf and in its ancestors."""
        taken = {name: min(amount, domains[leaf].free[name]) for name, amount in amounts.items()}
        for depth in range(1, len(leaf) + 1):
            domains[leaf[:depth]].free.subtract(taken)
