"""What a Workload's live pods request beyond its admission."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from pykueue.api import names
from pykueue.api.effective_requests import quota_requests
from pykueue.api.objects import EMPTY
from pykueue.api.quantity import Amounts
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.cluster import Pod
from pykueue.api.records.queues import ClusterQueue
from pykueue.api.records.workload import Usage, Workload
from pykueue.api.settings import Settings


class LivePodShape(NamedTuple):
    """All that matters of a pod here. The pods of a large job have only a few shapes."""

    pod_set: str  # empty if its label is missing
    requests: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, pod: Pod) -> "LivePodShape":
        return cls(pod.meta.labels.get(names.POD_SET_LABEL, ""), tuple(pod.requests.items()))


ShapeCounts: TypeAlias = Mapping[LivePodShape, int]


class Excess(NamedTuple):
    usage: Usage = EMPTY
    surplus_pods: int = 0  # beyond the slots, those that are terminating included
    growth: Mapping[LivePodShape, Usage] = EMPTY  # what one such pod requests beyond one slot


NO_EXCESS = Excess()


class _PodSetSlots:
    """One assignment, and the live pods that are counted against it."""

    def __init__(self, assignment: PodSetAssignment, slots: int) -> None:
        self.assignment, self.vacancies = assignment, slots
        count = max(1, assignment.count)
        self.slot = {name: -(-amount // count) for name, amount in assignment.usage.items()}
        self.pods: list[tuple[LivePodShape, Amounts, int]] = []

    def take(self, shape: LivePodShape, requests: Amounts, count: int) -> None:
        self.pods.append((shape, requests, count))
        self.vacancies -= count

    def distance(self, requests: Amounts) -> tuple[int, int]:
        """In how many resources such a pod is larger than a slot, and in how many it is smaller."""
        differences = [requests.get(name, 0) - amount for name, amount in self.slot.items()]
        larger = sum(1 for difference in differences if difference > 0)
        smaller = sum(1 for difference in differences if difference < 0)
        return larger, smaller

    def surplus(self, resource: str) -> int:
        """What the pods without a slot request, up to the size of one. They are the smallest."""
        slot, left, total = self.slot.get(resource, 0), -self.vacancies, 0
        sizes = [(min(requests.get(resource, 0), slot), count) for _, requests, count in self.pods]
        for amount, count in sorted(sizes):
            total += amount * max(0, min(count, left))
            left -= count
        return total


def excess_of(
    workload: Workload, shapes: ShapeCounts, queue: ClusterQueue | None, settings: Settings
) -> Excess:
    """A vacant slot and a pod that has shrunk offset nothing: the next pod may need it all."""
    assignments = workload.admission.assignments if workload.admission else ()
    if not (workload.has_quota_reservation and assignments and shapes):
        return NO_EXCESS
    pod_sets = {each.name: _PodSetSlots(each, workload.slot_count(each)) for each in assignments}
    _distribute(shapes, pod_sets, settings)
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


def _distribute(
    shapes: ShapeCounts, pod_sets: Mapping[str, _PodSetSlots], settings: Settings
) -> None:
    """Pods without a pod set's label fill the vacancies that they resemble most."""
    for shape in sorted(shapes, key=lambda each: (each.pod_set not in pod_sets, each)):
        count = shapes[shape]
        requests = {**quota_requests(dict(shape.requests), settings), "pods": 1}
        if shape.pod_set in pod_sets:
            pod_sets[shape.pod_set].take(shape, requests, count)
            continue
        nearest = sorted(pod_sets.values(), key=lambda each: each.distance(requests))
        for pod_set in nearest:
            if (taken := min(count, pod_set.vacancies)) > 0:
                pod_set.take(shape, requests, taken)
                count -= taken
        if count:
            nearest[0].take(shape, requests, count)


def _flavor(resource: str, assignment: PodSetAssignment, queue: ClusterQueue | None) -> str | None:
    """A resource that was not asked for goes with its group. None if no quota covers it."""
    if resource in assignment.flavors:
        return assignment.flavors[resource]
    if queue is None:
        return None
    for group in queue.spec.resource_groups:
        if resource in group.resources:
            assigned = (name for name in assignment.flavors.values() if name in group.flavors)
            return next(assigned, None) or next(iter(group.flavors), None)
    return None
