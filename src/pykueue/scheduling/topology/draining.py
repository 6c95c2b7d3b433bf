"""Which nodes to drain for a Workload that does not fit yet, and how much to hold on them."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from math import inf
from typing import NamedTuple

from pykueue.api.host_ports import is_host_port
from pykueue.api.quantity import Amounts
from pykueue.api.topology_assignment import DomainValues
from pykueue.core.turns import spans, yielding
from pykueue.scheduling.topology.flavor_trees import FlavorTrees
from pykueue.scheduling.topology.node_usage import FlavorDomain, UsageEntry
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.topology.request import PODS

_Key = tuple[float, DomainValues, float, DomainValues]
_LAST: _Key = inf, (), inf, ()


class DrainOrder(NamedTuple):
    """The order in which to count on running Workloads to end, if nothing says when they will.

    A domain's *cost* is how many of the pods' places in it are occupied, counting a place that is
    partly free as a fraction. The cheapest domain comes first, and in it the cheapest nodes.
    """

    by_leaf: Mapping[Hashable, _Key]
    least_occupied: float  # The cheapest domain's cost for each pod.

    def key(self, slots: Iterable[UsageEntry]) -> _Key:
        """Return the key of a running Workload."""
        leaves = (s.where.values if isinstance(s.where, FlavorDomain) else s.where for s in slots)
        return min((self.by_leaf.get(leaf, _LAST) for leaf in leaves), default=_LAST)


class FirstFit(NamedTuple):
    """How many Workloads must end at least, and the hosts of the domain that then has room."""

    ended: int
    hosts: Container[Hashable] | None = None  # None stands for all.


class Shortage:
    """The free room for a pod set that does not fit, as plain numbers.

    It only counts resources, which is far cheaper than placement. So its answers are proposals.
    """

    def __init__(self, trees: FlavorTrees, failure: PlacementFailure) -> None:
        assert failure.counted
        self._tree = tree = trees.tree(failure.flavor)
        trees.refresh(tree)
        self._shape, self._wanted = failure.counted.pod, failure.wanted
        self._depth = tree.levels.index(failure.level) + 1 if failure.level else 0
        matches = tree.matches(self._shape.node_filter)
        self._allowed = matches.allowed
        self._free: dict[str, list[int]] = {name: [] for name, _ in self._shape.requests}
        self._fitting: list[int] = []
        for nodes in spans(range(len(tree.node_names))):
            columns = [tree.free(name, False, matches, nodes) for name in self._free]
            for column, more in zip(self._free.values(), columns, strict=True):
                column += more
            self._fitting += self._shape.count_fitting(columns)
        self._by_domain: Counter[DomainValues] = Counter()
        for nodes in spans(range(len(tree.node_names))):
            for at in filter(self._fitting.__getitem__, nodes):
                self._by_domain[tree.paths[at][: self._depth]] += self._fitting[at]

    def first_fit(self, endings: Iterable[Iterable[UsageEntry]]) -> FirstFit | None:
        """Given the slots of Workloads in the order of their ends, say when the pods may fit."""
        tree, depth, requests = self._tree, self._depth, self._shape.requests
        if not tree.ends_at_hostname or max(self._by_domain.values(), default=0) >= self._wanted:
            return FirstFit(0)
        positions = {path[-1]: at for at, path in enumerate(tree.paths)}
        free = [(name, each, list(self._free[name])) for name, each in requests]
        fitting, by_domain = list(self._fitting), self._by_domain.copy()
        for ended, slots in enumerate(yielding(endings), 1):
            for slot in slots:
                if isinstance(slot.where, FlavorDomain):
                    return FirstFit(ended - 1)  # Its nodes are not known.
                at = positions.get(str(slot.where))
                if at is None or not self._allowed[at]:
                    continue
                fits = self._wanted
                for name, each, column in free:
                    column[at] += slot.pods * (1 if name == PODS else slot.per_pod.get(name, 0))
                    fits = min(fits, column[at] // each)
                if fits > fitting[at]:
                    domain = tree.paths[at][:depth]
                    by_domain[domain] += fits - fitting[at]
                    fitting[at] = fits
                    if by_domain[domain] >= self._wanted:
                        hosts = {path[-1] for path in tree.paths if path[:depth] == domain}
                        return FirstFit(ended, hosts if depth else None)
        return None

    def drain_order(self) -> DrainOrder:
        tree, depth, pods = self._tree, self._depth, self._wanted
        # For each domain, all its places for a pod, and the cost of the next place on each node.
        places: Counter[DomainValues] = Counter()
        next_costs: dict[DomainValues, list[float]] = defaultdict(list)
        node_costs: dict[DomainValues, float] = {}
        for at, path in enumerate(yielding(tree.paths)):
            allocatable, requests = tree.node(at).allocatable, self._shape.requests
            most = min(allocatable.get(n, 0) // each for n, each in requests if not is_host_port(n))
            room = max(0, min(self._free[name][at] / each for name, each in requests))
            if self._allowed[at]:
                places[path[:depth]] += most
                if room < most:
                    next_costs[path[:depth]].append(1 - room % 1)
                    node_costs[path] = min(node_costs.get(path, 1), 1 - room % 1)

        def cost(domain: DomainValues) -> float:
            lacking = max(0, pods - self._by_domain[domain])
            cheapest = sorted(next_costs[domain])[:lacking]
            return sum(cheapest) + lacking - len(cheapest) if places[domain] >= pods else pods + 1

        costs = {domain: cost(domain) for domain in yielding(places)}
        by_leaf: dict[Hashable, _Key] = {}
        for path, node_cost in yielding(node_costs.items()):
            leaf = path[-1] if tree.ends_at_hostname else path
            by_leaf[leaf] = costs[path[:depth]], path[:depth], node_cost, path
        return DrainOrder(by_leaf, min(costs.values(), default=pods) / max(1, pods))


def held_slots(slots: Sequence[UsageEntry], freed: Iterable[UsageEntry]) -> list[UsageEntry]:
    """Return what some slots need beyond the slots that are freed in the same places."""
    places = {slot.where for slot in slots}
    freed_at: dict[Hashable, list[UsageEntry]] = defaultdict(list)
    for entry in yielding(freed):
        if entry.where in places:
            freed_at[entry.where].append(entry)
    credits = {where: _total(entries) for where, entries in yielding(freed_at.items())}
    held = []
    for slot in yielding(slots):
        if isinstance(slot.where, FlavorDomain):
            # The nodes within the domain are not known, so only a whole pod's place counts.
            gained = sum(
                each.pods * _times(slot.per_pod, each.per_pod)
                for each in freed_at.pop(slot.where, ())
            )
            held += [slot._replace(pods=slot.pods - gained)] if slot.pods > gained else []
        else:
            needed, credit = _total([slot]), credits.get(slot.where, Counter())
            left, credits[slot.where] = needed - credit, credit - needed
            left[PODS] -= 1  # An entry takes one of the node's pods by itself.
            held.append(slot._replace(per_pod=left, pods=1))
    return held


def _total(entries: Iterable[UsageEntry]) -> Counter[str]:
    total: Counter[str] = Counter()
    for entry in entries:
        for name, amount in (*entry.per_pod.items(), (PODS, 1)):
            total[name] += amount * entry.pods
    return total


def _times(pod: Amounts, room: Amounts) -> int:
    return min((room.get(name, 0) // amount for name, amount in pod.items() if amount), default=1)
