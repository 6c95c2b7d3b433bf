"""The nodes, and what is taken on them. Nothing here depends on a flavor or a Topology."""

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
from pykueue.scheduling.topology.pod_affinity import PodTraits
from pykueue.scheduling.topology.request import PODS, PodShape

K = TypeVar("K")
V = TypeVar("V")


class Account(IntEnum):
    NON_TAS_PODS = 0  # by node name: pods that no placement covers, so no preemption removes
    BOUND_PODS = 1  # by node name: placed pods that have reached their node
    HOST_SLOTS = 2  # by hostname label: places that await their pods
    DOMAIN_SLOTS = 3  # by Area: the same, where the lowest level is wider than a node
    BEING_PLACED = 4  # by node name: earlier pod sets of the Workload that is being placed
    CLAIM_MOUNTS = 5  # by Mount: the claims that pods mount, or will


class FlavorDomain(NamedTuple):
    """A flavor's nodes that have these values for these labels."""

    flavor: str
    levels: tuple[str, ...]
    values: DomainValues


class ClaimMount(NamedTuple):
    claim: Key
    workload: str  # empty for a pod that no placement covers


class UsageEntry(NamedTuple):
    account: Account
    where: Hashable
    per_pod: Amounts  # what one pod takes, beside its one of the node's `pods`
    pods: int
    traits: PodTraits | None = None
    shape: PodShape | None = None  # in an Area, to tell which of its nodes the pods can take


def hostname(node: Node) -> str:
    return node.meta.labels.get(names.HOSTNAME_LABEL, "")


class NodeUsage:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        # Admissions name a node by its hostname label, which need not be its name, nor be unique.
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

    def set_node(self, name: str, node: Node | None) -> None:
        old = self.nodes.pop(name, None)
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

    def apply(self, entry: UsageEntry, sign: int) -> None:
        account, pods, traits = self.totals[entry.account], sign * entry.pods, entry.traits
        if isinstance(entry.where, ClaimMount):
            _add(self.mounts, entry.where.claim, entry.where.workload, pods)
            return
        if entry.shape:
            # Equal pods land together, unless each Workload's have a limit of their own.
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
        return self.totals[account].get(where, EMPTY)

    def free(self, name: str, resource: str, empty: bool) -> int:
        """What is left on a node, before Areas. With `empty`, as if no Workload held any of it."""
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
    inner = counts.get(key) or counts.setdefault(key, Counter())
    if total := inner.pop(item, 0) + amount:
        inner[item] = total
    elif not inner:
        del counts[key]
