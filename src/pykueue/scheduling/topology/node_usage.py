"""The nodes, and the totals of what is in use on them.

The problem. A topology assignment takes capacity on a node before any pod exists, and the pod can
stay there after its Workload is gone. Pods that pykueue never placed take capacity too. Several
flavors may select one node, and a flavor or its Topology may be deleted and made again while work
runs. Through all this, a node's capacity must be given out only once.

The approach. There is one `NodeUsage` for the whole cluster. It is keyed by node and not by a
position in some flavor's tree, so all flavors see each other's usage, and the trees can be thrown
away and rebuilt from it. It only adds up: callers hand it a `UsageEntry` with the sign +1, and
later the same amounts with -1. `placed_workloads` decides which entries exist, so that nothing is
counted twice.

A slot is the place of one pod in a topology assignment, and is vacant until a pod is bound in it.
Capacity is counted in five accounts, because usage differs in how well its location is known, and
in whether preemption could free it:

    Account        What it counts                        Keyed by        Counts with `empty`?
    NON_TAS_PODS   bound pods that have no slot          node name       yes
    BOUND_PODS     bound pods that have a slot           node name       no
    HOST_SLOTS     vacant slots that name a node         hostname label  no
    DOMAIN_SLOTS   vacant slots that name, say, a rack   FlavorDomain    no
    BEING_PLACED   earlier pod sets of the Workload      node name       yes
                   whose placement is being computed

`empty` asks what would be free if no Workload had quota reserved. The scheduler uses it to tell
a Workload that preemption or waiting could help from one that cannot fit at all. Non-TAS pods
would still be there, and a Workload's own pod sets would still compete with each other.
BEING_PLACED exists only inside a `Trial`, which undoes it when the computation ends.

A sixth account, CLAIM_MOUNTS, takes no capacity. It records who mounts each PersistentVolumeClaim,
since a ReadWriteOncePod claim can serve only one pod.

Example. A node has 8 CPUs. A DaemonSet's pod takes 1. A Workload has three slots of 2 CPUs there,
and one of its pods is bound so far:

    NON_TAS_PODS 1, BOUND_PODS 2, HOST_SLOTS 4:   free is 1, and with `empty` it is 7

When the second pod is bound, 2 CPUs move from HOST_SLOTS to BOUND_PODS, and 1 is still free.

Invariants:

- The totals are the sum of the entries that were added and not yet removed. A total of zero is
  deleted, so nothing is left of a Workload or a pod that has gone.
- An entry may name a node that does not exist. It takes effect if the node appears, so events may
  come in any order.
- `free` leaves out DOMAIN_SLOTS, because kube-scheduler has yet to pick those pods' nodes.
  `DomainTree` subtracts them on top, from the nodes that it expects them to go to.
- Changes go through `FlavorTrees`, which tells the cached trees what is stale.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from enum import IntEnum
from typing import NamedTuple, TypeVar

from pykueue.api import names
from pykueue.api.host_ports import WHOLE_PORT, is_host_port
from pykueue.api.objects import EMPTY, Key
from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Node
from pykueue.api.topology_assignment import DomainValues
from pykueue.core.turns import yielding
from pykueue.scheduling.topology.pod_affinity import PodTraits
from pykueue.scheduling.topology.request import PODS, PodShape

K = TypeVar("K")
V = TypeVar("V")


class Account(IntEnum):
    """The kinds of usage. The module's docstring says why they are kept apart."""

    # Bound pods without a slot, by node name. Some never had a topology assignment, and others have
    # outlived theirs. They count even with `empty`.
    NON_TAS_PODS = 0
    # Bound pods that have a slot, by node name.
    BOUND_PODS = 1
    # Vacant slots, by hostname label. An ungated pod that is pinned to a host, is not yet bound and
    # has lost its slot also counts here.
    HOST_SLOTS = 2
    # Vacant slots where the lowest level is wider than a node, by FlavorDomain.
    DOMAIN_SLOTS = 3
    # The earlier pod sets of the Workload that is being placed, by node name.
    BEING_PLACED = 4
    # The claims that pods mount or will mount, by ClaimMount.
    CLAIM_MOUNTS = 5


class FlavorDomain(NamedTuple):
    """A lowest domain that is wider than a node: the flavor's nodes with these label values.

    It carries its own levels, so it still names the same nodes after the Topology has changed.
    """

    flavor: str
    levels: tuple[str, ...]
    values: DomainValues


class ClaimMount(NamedTuple):
    """A PersistentVolumeClaim, and the Workload whose pods mount it."""

    claim: Key
    # The Workload's name, or "" for a non-TAS pod.
    workload: str


class UsageEntry(NamedTuple):
    """Some equal pods, or vacant slots for them, in one location and one account."""

    account: Account
    # A node name, a hostname label, a FlavorDomain or a ClaimMount, depending on the account.
    where: Hashable
    # What one pod takes, host ports included. It also takes one of the node's `pods`, which
    # `NodeUsage.apply` adds.
    per_pod: Amounts
    pods: int
    # The pods' labels and anti-affinity, for the affinity rules of other pods.
    traits: PodTraits | None = None
    # Set only in DOMAIN_SLOTS, to tell which of the domain's nodes the pods can go to.
    shape: PodShape | None = None


def hostname(node: Node) -> str:
    """Return the node's hostname label, or "" if it has none."""
    return node.meta.labels.get(names.HOSTNAME_LABEL, "")


class NodeUsage:
    """Every node of the cluster, and the sum of the usage entries that have been applied."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        # Admissions name a node by its hostname label, which need not be its name, nor be unique.
        # HOST_SLOTS count in full on every node that has the label.
        self.node_names_by_host: dict[Hashable, tuple[str, ...]] = {}
        # `totals[account][where][resource]` is the amount in use. Zeros are left out.
        self.totals: list[dict[Hashable, dict[str, int]]] = [{} for _ in Account]
        # For each FlavorDomain, its vacant slots by the shape of their pods.
        self.shapes_by_domain: dict[Hashable, Counter[tuple[PodShape, PodTraits | None]]] = {}
        # For each claim, its mounts by the name of their Workload ("" for non-TAS pods).
        self.mounts: dict[Key, Counter[str]] = {}
        # For pod affinity: how many pods and vacant slots with these traits are where.
        self.locations: dict[PodTraits, Counter[tuple[Account, Hashable]]] = {}
        # The keys of `locations` that have anti-affinity terms, as an ordered set.
        self.with_anti_affinity: dict[PodTraits, None] = {}
        # The names of the nodes, by some label keys and then their values. It is filled on demand.
        self._names_by_labels: dict[tuple[str, ...], dict[tuple[str | None, ...], list[str]]] = {}

    def set_node(self, name: str, node: Node | None) -> None:
        """Add or replace a node, or remove it if `node` is None. Its usage stays as it is."""
        old = self.nodes.pop(name, None)
        if self._names_by_labels and not (old and node and old.meta.labels == node.meta.labels):
            self._names_by_labels.clear()
        if old and (host := hostname(old)):
            self.node_names_by_host[host] = tuple(
                other for other in self.node_names_by_host[host] if other != name
            )
            if not self.node_names_by_host[host]:
                del self.node_names_by_host[host]
        if node:
            self.nodes[name] = node
            if host := hostname(node):
                self.node_names_by_host[host] = (*self.node_names_by_host.get(host, ()), name)

    def nodes_with_hostname(self, host: str) -> list[Node]:
        return [self.nodes[name] for name in self.node_names_by_host.get(host, ())]

    def nodes_in(self, levels: tuple[str, ...], values: DomainValues) -> list[Node]:
        """Return the nodes of any flavor that have these values for these label keys."""
        if levels not in self._names_by_labels:
            index: dict[tuple[str | None, ...], list[str]] = {}
            for name, node in yielding(self.nodes.items()):
                index.setdefault(tuple(map(node.meta.labels.get, levels)), []).append(name)
            self._names_by_labels[levels] = index
        return [self.nodes[name] for name in self._names_by_labels[levels].get(values, ())]

    def apply(self, entry: UsageEntry, sign: int) -> None:
        """Add an entry to the totals (`sign` is +1) or take it off them (-1)."""
        account, pods, traits = self.totals[entry.account], sign * entry.pods, entry.traits
        if isinstance(entry.where, ClaimMount):
            _add(self.mounts, entry.where.claim, entry.where.workload, pods)
            return
        if entry.shape:
            # Slots of one shape are pooled across Workloads. But a limit on the pods per node
            # applies to each pod set by itself, so such slots are kept apart by their traits.
            limited_by = traits if entry.shape.max_per_node else None
            _add(self.shapes_by_domain, entry.where, (entry.shape, limited_by), pods)
        if traits:
            _add(self.locations, traits, (entry.account, entry.where), pods)
            if traits.anti_affinity and traits in self.locations:
                self.with_anti_affinity[traits] = None
            elif traits.anti_affinity:
                del self.with_anti_affinity[traits]
        totals = account.setdefault(entry.where, {})
        for resource, amount in (*entry.per_pod.items(), (PODS, 1)):
            if total := totals.pop(resource, 0) + amount * pods:
                totals[resource] = total
        if not totals:
            del account[entry.where]

    def used(self, account: Account, where: Hashable) -> Mapping[str, int]:
        """Return the amounts that one account has in one location."""
        return self.totals[account].get(where, EMPTY)

    def free(self, name: str, resource: str, empty: bool) -> int:
        """Return what is left of a resource on a node, leaving out DOMAIN_SLOTS.

        The result is negative if the node is overcommitted, and 0 if it is not Ready or is
        cordoned. With `empty`, the pods and slots of Workloads do not count.
        """
        node = self.nodes[name]
        if not node.ready or node.cordoned:
            return 0
        # This runs for every node, and unpacking is faster than indexing by Account.
        non_tas_pods, bound_pods, host_slots, _, being_placed, _ = self.totals
        left: int = node.allocatable.get(resource) or (WHOLE_PORT if is_host_port(resource) else 0)
        left -= non_tas_pods.get(name, EMPTY).get(resource, 0)
        left -= being_placed.get(name, EMPTY).get(resource, 0)
        if not empty:
            left -= bound_pods.get(name, EMPTY).get(resource, 0)
            left -= host_slots.get(hostname(node), EMPTY).get(resource, 0)
        return left


def _add(counts: dict[K, Counter[V]], key: K, item: V, amount: int) -> None:
    """Add to `counts[key][item]`, and delete whatever that leaves at zero or empty."""
    inner = counts.get(key) or counts.setdefault(key, Counter())
    if total := inner.pop(item, 0) + amount:
        inner[item] = total
    elif not inner:
        del counts[key]
