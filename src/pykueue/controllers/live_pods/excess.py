"""Computes what a Workload's live pods request beyond its admission.

The admission gives each pod set a number of slots of equal size. Each pod is counted against one
pod set. Then, for each resource, the excess has two parts:

- Growth: whatever a pod requests beyond the size of a slot.
- Surplus: if there are more pods than slots, what the extra pods request, up to the size of a slot.
  The smallest pods are taken to be the extra ones.

The excess is never negative. A vacant slot or a pod that has shrunk offsets nothing, because the
job may at any moment create a pod that needs the whole slot.

For example, a pod set has 2 slots of 2 CPUs, and three pods run with 3, 2 and 1 CPUs. The growth is
1 CPU, from the first pod. The surplus is 1 CPU, which is the third pod. So the Workload is charged
4 + 2 CPUs. If only the first and the third pod ran, they would request 4 CPUs in all, but the
excess would still be 1 CPU.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from pykueue.api import names
from pykueue.api.objects import EMPTY
from pykueue.api.quantity import Amounts
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.cluster import Pod
from pykueue.api.records.queues import ClusterQueue
from pykueue.api.records.workload import Usage, Workload


def is_charged(pod: Pod) -> bool:
    """Return whether a live pod counts against its Workload's slots.

    A pod behind one of our gates does not, as we ungate it only when a slot is free.
    """
    return names.TOPOLOGY_GATE not in pod.gates and names.ELASTIC_GATE not in pod.gates


class LivePodShape(NamedTuple):
    """A pod's pod set and requests. Even a large job has few shapes, so we count pods by shape."""

    pod_set: str  # empty if its label is missing
    requests: tuple[tuple[str, int], ...]
    devices: tuple[tuple[str, int], ...] = ()  # what its ResourceClaims are charged

    @classmethod
    def of(cls, pod: Pod) -> "LivePodShape":
        pod_set = pod.meta.labels.get(names.POD_SET_LABEL, "")
        return cls(pod_set, tuple(pod.requests.items()), tuple(pod.devices.items()))


ShapeCounts: TypeAlias = Mapping[LivePodShape, int]
# What a pod with these requests is charged, if it takes a slot of this assignment.
ChargeOf: TypeAlias = Callable[[Amounts, PodSetAssignment], Amounts]


class Excess(NamedTuple):
    """How far the live pods of one Workload exceed its admission."""

    usage: Usage = EMPTY  # what is charged on top of the admission
    surplus_pods: int = 0  # the number beyond the slots, including terminating pods
    growth: Mapping[LivePodShape, Usage] = EMPTY  # what one pod of a shape has beyond a slot


NO_EXCESS = Excess()


class _PodSetSlots:
    """The slots of one pod set, and the live pods that are counted against them."""

    def __init__(self, assignment: PodSetAssignment, slots: int, charge_of: ChargeOf) -> None:
        self.assignment, self._charge_of = assignment, charge_of
        self.vacancies = slots  # negative if there are more pods than slots
        self.slot = assignment.slot
        self.pods: list[tuple[LivePodShape, Amounts, int]] = []  # shape, requests and count

    def charge_for(self, shape: LivePodShape) -> Amounts:
        """Return what one pod of a shape is charged in all."""
        charge = {**self._charge_of(dict(shape.requests), self.assignment), "pods": 1}
        for resource, amount in shape.devices:
            charge[resource] = charge.get(resource, 0) + amount
        return charge

    def take(self, shape: LivePodShape, count: int) -> None:
        """Count `count` pods of one shape against the slots, even if too few are vacant."""
        self.pods.append((shape, self.charge_for(shape), count))
        self.vacancies -= count

    def distance(self, shape: LivePodShape) -> tuple[int, int]:
        """Count the resources in which a pod is larger than a slot, and in which it is smaller."""
        requests = self.charge_for(shape)
        differences = [requests.get(name, 0) - amount for name, amount in self.slot.items()]
        larger = sum(1 for difference in differences if difference > 0)
        smaller = sum(1 for difference in differences if difference < 0)
        return larger, smaller

    def surplus(self, resource: str) -> int:
        """Return what the pods without a slot request of a resource, each up to a slot's size."""
        slot, left, total = self.slot.get(resource, 0), -self.vacancies, 0
        sizes = [(min(requests.get(resource, 0), slot), count) for _, requests, count in self.pods]
        for amount, count in sorted(sizes):
            total += amount * max(0, min(count, left))
            left -= count
        return total


def excess_of(
    workload: Workload, shapes: ShapeCounts, queue: ClusterQueue | None, charge_of: ChargeOf
) -> Excess:
    """Return the excess of a Workload whose charged live pods have these shapes.

    A Workload without quota has no excess. Its pods are a matter for `violations.py`.
    """
    assignments = workload.admission.assignments if workload.admission else ()
    if not (workload.has_quota_reservation and assignments and shapes):
        return NO_EXCESS
    pod_sets = {
        each.name: _PodSetSlots(each, workload.slot_count(each), charge_of) for each in assignments
    }
    _distribute(shapes, pod_sets)
    usage: Counter[tuple[str, str]] = Counter()
    growth: dict[LivePodShape, dict[tuple[str, str], int]] = {}
    for pod_set in pod_sets.values():
        for shape, requests, count in pod_set.pods:
            for resource, amount in requests.items():
                more = amount - pod_set.slot.get(resource, 0)
                if more > 0 and (flavor := _flavor(resource, pod_set.assignment, queue)):
                    usage[flavor, resource] += more * count
                    growth.setdefault(shape, {})[flavor, resource] = more
        if pod_set.vacancies < 0:
            for resource, flavor in pod_set.assignment.flavors.items():
                usage[flavor, resource] += pod_set.surplus(resource)
    surplus_pods = sum(max(0, -pod_set.vacancies) for pod_set in pod_sets.values())
    if not (usage or surplus_pods):
        return NO_EXCESS
    return Excess(
        {key: amount for key, amount in usage.items() if amount > 0}, surplus_pods, growth
    )


def _distribute(shapes: ShapeCounts, pod_sets: Mapping[str, _PodSetSlots]) -> None:
    """Count each pod against the pod set that its label names.

    Pods whose label names no pod set come last, and fill the vacant slots that they resemble most.
    Any that are left over go to the most similar pod set.
    """
    for shape in sorted(shapes, key=lambda each: (each.pod_set not in pod_sets, each)):
        count = shapes[shape]
        if shape.pod_set in pod_sets:
            pod_sets[shape.pod_set].take(shape, count)
            continue
        nearest = sorted(pod_sets.values(), key=lambda each: each.distance(shape))
        for pod_set in nearest:
            if (taken := min(count, pod_set.vacancies)) > 0:
                pod_set.take(shape, taken)
                count -= taken
        if count:
            nearest[0].take(shape, count)


def _flavor(resource: str, assignment: PodSetAssignment, queue: ClusterQueue | None) -> str | None:
    """Return the flavor to charge for a resource, or None if no quota covers the resource.

    A resource that the admission lacks goes to the admitted flavor of its resource group, or else
    to that group's first flavor.
    """
    if resource in assignment.flavors:
        return assignment.flavors[resource]
    if queue is None:
        return None
    for group in queue.spec.resource_groups:
        if resource in group.resources:
            assigned = (name for name in assignment.flavors.values() if name in group.flavors)
            return next(assigned, None) or next(iter(group.flavors), None)
    return None
