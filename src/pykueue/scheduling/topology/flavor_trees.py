"""The trees and tallies of all flavors, kept true to the ledger."""

from collections.abc import Iterable

from pykueue.api.records.cluster import Node
from pykueue.api.records.queues import ResourceFlavor, Topology
from pykueue.api.topology_assignment import DomainValues
from pykueue.scheduling.topology.domain_capacity import CapacityKey, DomainCapacity
from pykueue.scheduling.topology.node_usage import Account, NodeUsage, UsageEntry
from pykueue.scheduling.topology.request import Unplaceable
from pykueue.scheduling.topology.tree import DomainTree, path_of
from pykueue.scheduling.trial import Trial

MAX_CACHED_CAPACITIES = 32  # for each flavor; the least recently used makes way


class FlavorTrees:
    def __init__(self) -> None:
        self.usage = NodeUsage()
        self.flavors: dict[str, ResourceFlavor] = {}
        # Flavors in which something that did not fit may fit now.
        self.freed_flavors: set[str] = set()
        # Flavors in which pods, perhaps on the nodes of other flavors, have kept others out.
        self.flavors_blocked_by_pods: set[str] = set()
        self._topologies: dict[str, DomainValues] = {}
        self._trees: dict[str, DomainTree] = {}
        self._capacities: dict[str, dict[CapacityKey, DomainCapacity]] = {}

    def levels(self, flavor: ResourceFlavor) -> DomainValues:
        levels = self._topologies.get(flavor.topology or "")
        if not levels:
            raise Unplaceable(f"its Topology {flavor.topology} does not exist")
        return levels

    def tree(self, flavor: str) -> DomainTree:
        if flavor not in self._trees:
            levels = self.levels(self.flavors[flavor])
            self._trees[flavor] = DomainTree(flavor, levels, self.usage, self.flavors)
            self._capacities[flavor] = {}
        return self._trees[flavor]

    def capacity(self, tree: DomainTree, key: CapacityKey) -> DomainCapacity:
        """True until the ledger next changes."""
        capacities = self._capacities[tree.flavor.meta.name]
        if changed := tree.refresh():
            for cached in list(capacities.values()):
                cached.stale |= changed
                if cached.is_outdated:
                    del capacities[cached.key]
        capacity = capacities.pop(key, None) or DomainCapacity(tree, key)
        capacity.refresh()
        capacities[key] = capacity
        if len(capacities) > MAX_CACHED_CAPACITIES:
            del capacities[next(iter(capacities))]
        return capacity

    def apply(self, entries: Iterable[UsageEntry], sign: int, frees: bool = False) -> None:
        for entry in entries:
            self.usage.apply(entry, sign)
            if (
                frees
                and self.flavors_blocked_by_pods
                and (entry.traits or entry.account is Account.CLAIM_MOUNTS)
            ):
                self.wake_blocked_flavors()
            for flavor, tree in self._trees.items():
                if tree.mark_stale(entry.account, entry.where) and frees:
                    self.freed_flavors.add(flavor)

    def try_out(self, trial: Trial, entries: Iterable[UsageEntry], sign: int) -> None:
        """Add or remove usage until the trial ends. That requeues no pending Workload."""
        for entry in entries:
            trial.apply(self._try_entry, entry, sign)

    def _try_entry(self, entry: UsageEntry, sign: int) -> None:
        # The totals change last, so that an exception leaves them as they were.
        for tree in self._trees.values():
            tree.mark_stale(entry.account, entry.where)
        self.usage.apply(entry, sign)

    def wake_blocked_flavors(self) -> None:
        self.freed_flavors |= self.flavors_blocked_by_pods
        self.flavors_blocked_by_pods.clear()

    def set_node(self, name: str, new: Node | None) -> bool:
        """Returns whether anything that matters here has changed, which a heartbeat has not."""
        old = self.usage.nodes.get(name)
        if old and new and _same_but_for_meta(old, new) and old.meta.labels == new.meta.labels:
            self.usage.nodes[name] = new  # so that the older record can be freed
            return False
        self.usage.set_node(name, new)
        self.wake_blocked_flavors()
        for flavor, tree in list(self._trees.items()):
            before, after = (path_of(node, tree.flavor, tree.levels) for node in (old, new))
            if before or after:
                self.freed_flavors.add(flavor)
                if not (old and new and before == after and tree.update_node(old, new)):
                    del self._trees[flavor], self._capacities[flavor]
        return True

    def set_flavor(self, name: str, new: ResourceFlavor | None) -> bool:
        old = self.flavors.pop(name, None)
        if new:
            self.flavors[name] = new
        if _same_but_for_meta(old, new):
            return False
        self.drop_all_trees()
        return True

    def set_topology(self, name: str, new: Topology | None) -> None:
        old = self._topologies.pop(name, None)
        if new:
            self._topologies[name] = new.levels
        if old != (new and new.levels):
            self.drop_all_trees()

    def drop_all_trees(self) -> None:
        """Every tree goes, since one flavor's Areas count in the trees of others."""
        self.freed_flavors.update(
            self._trees, (name for name, flavor in self.flavors.items() if flavor.topology)
        )
        self._trees.clear()
        self._capacities.clear()


def _same_but_for_meta(
    old: Node | ResourceFlavor | None, new: Node | ResourceFlavor | None
) -> bool:
    if old is None or new is None:
        return old is new
    return old._replace(meta=new.meta) == new
