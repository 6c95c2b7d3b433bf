"""Which nodes to drain for a Workload that does not fit yet, and how much to hold on them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import inf
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.quantity import Amounts
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.workload import Workload
from pykueue.api.topology_assignment import DomainValues
from pykueue.core.turns import yielding
from pykueue.scheduling.topology.capacity_report import CapacityReport
from pykueue.scheduling.topology.node_usage import FlavorDomain, UsageEntry
from pykueue.scheduling.topology.request import PODS, resolve_request

_Key = tuple[float, DomainValues, float, DomainValues]
_LAST: _Key = inf, (), inf, ()


class DrainOrder(NamedTuple):
    """The order in which to count on running Workloads to end.

    A domain's *cost* is how many of the pods' places in it are occupied, counting a place that is
    partly free as a fraction. The cheapest domain comes first, and in it the cheapest nodes.
    """

    by_leaf: Mapping[Hashable, _Key]
    least_occupied: float  # The cheapest domain's cost for each pod.

    def key(self, slots: Iterable[UsageEntry]) -> _Key:
        """Return the key of a running Workload."""
        leaves = (s.where.values if isinstance(s.where, FlavorDomain) else s.where for s in slots)
        return min((self.by_leaf.get(leaf, _LAST) for leaf in leaves), default=_LAST)


def drain_order(
    report: CapacityReport,
    workload: Workload,
    demand: Sequence[EffectiveRequests],
    assignments: Sequence[PodSetAssignment],
) -> DrainOrder:
    """Return the order that suits the Workload's largest pod set."""
    pod_sets = zip(workload.pod_sets, demand, assignments, strict=True)
    choices = (
        (assignment.count, flavor, pod_set, requests)
        for pod_set, requests, assignment in pod_sets
        for flavor in assignment.flavors.values()
        if report.levels(flavor)
    )
    largest = max(choices, key=lambda choice: choice[0], default=None)
    if largest is None:
        return DrainOrder({}, 1)
    pods, flavor, pod_set, requests = largest
    per_pod = {PODS: 1} | {name: amount for name, amount in requests.node.items() if amount}
    capacity = report.capacity(flavor, per_pod)
    assert capacity
    request = resolve_request(pod_set, capacity.levels)
    depth = 0 if request.unconstrained else request.level + 1

    # For each domain: its free places, the cost of the next place on each node, and all places.
    free: Counter[DomainValues] = Counter()
    places: Counter[DomainValues] = Counter()
    next_costs: dict[DomainValues, list[float]] = defaultdict(list)
    node_costs: dict[DomainValues, float] = {}
    # Vacant slots in a domain of several nodes are taken to fill those in order.
    vacant = {leaf: Counter(amounts) for leaf, amounts in yielding(capacity.vacant.items())}
    for at, (node, path) in enumerate(yielding(zip(capacity.nodes, capacity.paths, strict=True))):
        most = min(node.allocatable.get(name, 0) // each for name, each in per_pod.items())
        left = {name: capacity.free[name][at] for name in per_pod}
        if slots := vacant.get(path):
            left, vacant[path] = Counter(left) - slots, slots - Counter(left)
        room = max(0, min(left[name] / each for name, each in per_pod.items()))
        if node.ready and not node.cordoned:
            free[path[:depth]] += int(room)
            places[path[:depth]] += most
            if room < most:
                next_costs[path[:depth]].append(1 - room % 1)
                node_costs[path] = min(node_costs.get(path, 1), 1 - room % 1)

    def cost(domain: DomainValues) -> float:
        lacking = max(0, pods - free[domain])
        cheapest = sorted(next_costs[domain])[:lacking]
        return sum(cheapest) + lacking - len(cheapest) if places[domain] >= pods else pods + 1

    costs = {domain: cost(domain) for domain in yielding(places)}
    by_host = capacity.levels[-1] == names.HOSTNAME_LABEL
    by_leaf: dict[Hashable, _Key] = {
        path[-1] if by_host else path: (costs[path[:depth]], path[:depth], node_cost, path)
        for path, node_cost in yielding(node_costs.items())
    }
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
