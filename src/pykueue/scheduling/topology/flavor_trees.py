"""Owns the node usage, and keeps each flavor's cached tree and capacities true to it.

There are three layers, each derived from the one before: `NodeUsage` for the cluster, a
`DomainTree` for each flavor, and a `DomainCapacity` for each shape of pod on that tree. The last
two are built on first use, and can be dropped between placements without loss.

A change of usage only marks the nodes that it touches as stale in each tree. The recount waits
until that flavor is next asked about, so a burst of pod events costs little. A tree is dropped when
a node joins it, leaves it or changes its domain, and all trees are dropped when a flavor or a
Topology changes.

This is also where changes are turned into `freed_flavors`, which tells the scheduler whose
inadmissible Workloads to try again.
"""

from collections.abc import Iterable

from pykueue.api.records.cluster import Node
from pykueue.api.records.meta import same_but_for_meta
from pykueue.api.records.queues import ResourceFlavor, Topology
from pykueue.api.topology_assignment import DomainValues
from pykueue.core.turns import yield_point
from pykueue.scheduling.topology.domain_capacity import CapacityKey, DomainCapacity
from pykueue.scheduling.topology.node_usage import Account, NodeUsage, UsageEntry
from pykueue.scheduling.topology.request import Unplaceable
from pykueue.scheduling.topology.tree import DomainTree, path_of
from pykueue.scheduling.trial import Trial

# The limit for each flavor. The capacity that was used least recently is dropped first.
MAX_CACHED_CAPACITIES = 32


class FlavorTrees:
    """The node usage, the flavors and Topologies, and all that is cached on top of them."""

    def __init__(self) -> None:
        self.usage = NodeUsage()
        # This counts the changes to what the nodes could give Workloads at best.
        self.version = 0
        # This changes when room comes free, or is taken by a pod that no Workload has placed.
        self.usage_version = 0
        self.flavors: dict[str, ResourceFlavor] = {}
        # The flavors in which something that did not fit may fit now. `TopologyCache` empties this.
        self.freed_flavors: set[str] = set()
        # The flavors in which a placement failed because of claims or pod affinity. The cause may
        # lie on the nodes of another flavor, or on no node at all.
        self.flavors_blocked_by_pods: set[str] = set()
        # The levels of each Topology, by its name.
        self._topologies: dict[str, DomainValues] = {}
        self._trees: dict[str, DomainTree] = {}
        self._capacities: dict[str, dict[CapacityKey, DomainCapacity]] = {}

    def levels(self, flavor: ResourceFlavor) -> DomainValues:
        """Return the levels of the flavor's Topology, or raise `Unplaceable` if it has none."""
        levels = self._topologies.get(flavor.topology or "")
        if not levels:
            raise Unplaceable(f"its Topology {flavor.topology} does not exist")
        return levels

    def tree(self, flavor: str) -> DomainTree:
        """Return the flavor's tree. Its free resources may be stale until `refresh` is called."""
        if flavor not in self._trees:
            levels = self.levels(self.flavors[flavor])
            self._trees[flavor] = DomainTree(flavor, levels, self.usage, self.flavors)
            self._capacities[flavor] = {}
        return self._trees[flavor]

    def refresh(self, tree: DomainTree) -> None:
        """Bring a tree's free resources up to date, and tell its capacities what has changed."""
        if changed := tree.refresh():
            capacities = self._capacities[tree.flavor.meta.name]
            for cached in list(capacities.values()):
                cached.stale |= changed
                if cached.is_outdated:
                    del capacities[cached.key]
                    yield_point()

    def capacity(self, tree: DomainTree, key: CapacityKey) -> DomainCapacity:
        """Bring the tree up to date, and return its capacity for one shape of pod.

        The result is true until the usage next changes.
        """
        self.refresh(tree)
        capacities = self._capacities[tree.flavor.meta.name]
        capacity = capacities.pop(key, None) or DomainCapacity(tree, key)
        capacity.refresh()
        capacities[key] = capacity
        if len(capacities) > MAX_CACHED_CAPACITIES:
            del capacities[next(iter(capacities))]
        return capacity

    def apply(self, entries: Iterable[UsageEntry], sign: int, frees: bool = False) -> None:
        """Add entries to the usage (`sign` is +1) or take them off (-1), as a lasting change.

        With `frees`, the flavors that the entries touch are added to `freed_flavors`.
        """
        for entry in entries:
            yield_point()
            self.usage.apply(entry, sign)
            if (
                frees
                and self.flavors_blocked_by_pods
                and (entry.traits or entry.account is Account.CLAIM_MOUNTS)
            ):
                self.wake_blocked_flavors()
            for flavor, tree in self._trees.items():
                if tree.mark_stale(entry.account, entry.where):
                    self.usage_version += frees or entry.account is Account.NON_TAS_PODS
                    if frees:
                        self.freed_flavors.add(flavor)

    def try_out(self, trial: Trial, entries: Iterable[UsageEntry], sign: int) -> None:
        """Add or remove usage until the trial ends. That requeues no pending Workload."""
        for entry in entries:
            yield_point()
            trial.apply(self._try_entry, entry, sign)

    def _try_entry(self, entry: UsageEntry, sign: int) -> None:
        # The totals change last, so that an exception leaves them as they were.
        for tree in self._trees.values():
            tree.mark_stale(entry.account, entry.where)
        self.usage.apply(entry, sign)

    def try_node(self, trial: Trial, new: Node) -> None:
        """Until the trial ends, give a node another state. Its labels must stay the same."""
        trial.apply(self._try_node, (self.usage.nodes[new.meta.name], new))

    def _try_node(self, records: tuple[Node, Node], sign: int) -> None:
        old, new = records[::sign]
        for tree in self._trees.values():
            if path_of(new, tree.flavor, tree.levels):
                tree.update_node(old, new)
        self.usage.nodes[new.meta.name] = new

    def wake_blocked_flavors(self) -> None:
        """Count the flavors that claims or pod affinity have blocked as freed."""
        self.freed_flavors |= self.flavors_blocked_by_pods
        self.flavors_blocked_by_pods.clear()

    def set_node(self, name: str, new: Node | None) -> bool:
        """Add, replace or remove a node, and return whether that can affect a placement.

        A heartbeat cannot.
        """
        old = self.usage.nodes.get(name)
        if old and new and same_but_for_meta(old, new) and old.meta.labels == new.meta.labels:
            self.usage.nodes[name] = new  # so that the older record can be freed
            return False
        self.version += 1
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
        """Add, replace or remove a flavor, and return whether more than its metadata changed."""
        old = self.flavors.pop(name, None)
        if new:
            self.flavors[name] = new
        if same_but_for_meta(old, new):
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
        """Drop every cached tree and capacity, and count every flavor with a Topology as freed.

        A change to one flavor drops them all, because its DOMAIN_SLOTS also count in the trees of
        other flavors that share its nodes.
        """
        self.freed_flavors.update(
            self._trees, (name for name, flavor in self.flavors.items() if flavor.topology)
        )
        self.usage_version += 1
        self._trees.clear()
        self._capacities.clear()
