"""Capacity and its users, domain by domain, for people to read. Each call passes over the nodes."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Node
from pykueue.api.records.workload import Workload
from pykueue.api.topology_assignment import Values
from pykueue.scheduling.topology.ask import PODS, Unplaceable
from pykueue.scheduling.topology.forest import Forest
from pykueue.scheduling.topology.ledger import Account, Area
from pykueue.scheduling.topology.tenants import Tenants
from pykueue.scheduling.topology.tree import path_of


class Capacity(NamedTuple):
    nodes: list[str]
    total: Counter[str]
    free: Counter[str]


class Occupant(NamedTuple):
    workload: Workload | None  # None for pods that no admission covers
    where: str  # a node, or the lowest domain if that is wider
    amount: int


class Survey:
    def __init__(self, forest: Forest, tenants: Tenants) -> None:
        self._forest, self._ledger, self._tenants = forest, forest.ledger, tenants

    def levels(self, flavor: str) -> Values:
        """None at all if it has no topology."""
        try:
            return self._forest.levels(self._forest.flavors[flavor])
        except (KeyError, Unplaceable):
            return ()

    def domains(self, flavor: str) -> dict[Values, Capacity]:
        """Those of every level, each parent before its children."""
        found: dict[Values, Capacity] = {}
        for path, node in self._nodes(flavor, ()):
            free = {name: self._free(node, name) for name in node.allocatable}
            for depth in range(1, len(path) + 1):
                domain = found.setdefault(path[:depth], Capacity([], Counter(), Counter()))
                domain.nodes.append(node.meta.name)
                domain.total.update(node.allocatable)
                domain.free.update(free)
        for area, coming in self._ledger.books[Account.AREA].items():
            if isinstance(area, Area) and area.flavor == flavor and area.values in found:
                self._take(found, area.values, coming)
        return found

    def free_by_node(self, flavor: str, domain: Values, resource: str) -> list[int]:
        return [self._free(node, resource) for _, node in self._nodes(flavor, domain)]

    def occupants(self, flavor: str, domain: Values, resource: str) -> list[Occupant]:
        """The largest first."""
        names = {node.meta.name: None for _, node in self._nodes(flavor, domain)}
        found = [
            Occupant(None, name, self._ledger.taken(Account.STRANGERS, name).get(resource, 0))
            for name in names
        ]
        for tenant in self._tenants.by_key.values():
            taken: Counter[str] = Counter()
            for account, where, each, pods, *_ in tenant.entries():
                amount = pods * (1 if resource == PODS else each.get(resource, 0))
                if isinstance(where, Area):
                    if where.flavor == flavor and where.values[: len(domain)] == domain:
                        taken[where.values[-1]] += amount
                elif account in (Account.BOUND, Account.HOST):
                    hosts = self._ledger.hosts.get(where, ()) if account is Account.HOST else ()
                    node = hosts[0] if hosts else str(where)
                    taken[node] += amount if node in names else 0
            workload = tenant.holding.workload if tenant.holding else None
            found += (Occupant(workload, where, amount) for where, amount in taken.items())
        return sorted((each for each in found if each.amount), key=lambda o: (-o.amount, o.where))

    def _nodes(self, flavor: str, domain: Values) -> Iterator[tuple[Values, Node]]:
        record, levels = self._forest.flavors.get(flavor), self.levels(flavor)
        nodes = self._ledger.nodes
        paths = ((path_of(node, record, levels), name) for name, node in nodes.items())
        inside = sorted(
            (path, name) for path, name in paths if path and path[: len(domain)] == domain
        )
        return ((path, nodes[name]) for path, name in inside)

    def _free(self, node: Node, resource: str) -> int:
        return max(0, self._ledger.free(node.meta.name, resource, empty=False))

    @staticmethod
    def _take(domains: dict[Values, Capacity], leaf: Values, amounts: Amounts) -> None:
        taken = {name: min(amount, domains[leaf].free[name]) for name, amount in amounts.items()}
        for depth in range(1, len(leaf) + 1):
            domains[leaf[:depth]].free.subtract(taken)
