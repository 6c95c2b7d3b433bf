"""Running counts of the vacant slots in a Workload's topology assignments.

A slot is the place of one pod in a domain. It is taken by each live pod that is past the topology
gate and pinned to that domain. The counts follow the pods one change at a time, so that to ungate
one pod costs the same in a Workload of any size. They are built again when the admission changes.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import TypeAlias

from pykueue.api import names
from pykueue.api.objects import Obj
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload
from pykueue.api.topology_assignment import DomainValues, decode, has_surplus_slots, pinned_domain
from pykueue.core.turns import yielding
from pykueue.core.view import View
from pykueue.integrations.pod_buckets import PodBuckets, Pods
from pykueue.integrations.topology.ranks import rank_of


class PodSetSlots:
    """The slots of one pod set. Written out in order, they belong to ranks 0, 1, 2 and so on."""

    def __init__(self, workload: Workload, assignment: PodSetAssignment, first_index: int) -> None:
        assert assignment.topology
        self.has_surplus = has_surplus_slots(workload, assignment)
        self.placement, self.size = decode(assignment.topology), assignment.count
        self._request, self._first_index = _request(workload, assignment.name), first_index
        self.by_rank: list[DomainValues] = []  # the domain of each rank's own slot
        self._vacant: Counter[DomainValues] = Counter()  # negative where there are too many pods
        for values, pods in yielding(self.placement.domains):
            self.by_rank += [values] * pods
            self._vacant[values] += pods
        self._domains = list(self._vacant)
        self._position = {values: at for at, values in enumerate(self._domains)}
        self._with_vacancy = [at for values, at in self._position.items() if self._vacant[values]]
        self.hosts = {values[-1] for values in self._domains}
        self.vacancies = len(self.by_rank)
        self._pods_by_rank: Counter[int] = Counter()
        self.ranks_without_pod = set(range(self.size))

    def rank(self, pod: Pod) -> int | None:
        return rank_of(pod, self._request, self.size, self._first_index)

    def has_domain(self, values: DomainValues) -> bool:
        return values in self._position

    def vacant_in(self, values: DomainValues) -> int:
        return self._vacant[values]

    def vacant_domains(self) -> Iterator[DomainValues]:
        """Yield the domains that have a vacant slot, in the assignment's order."""
        return map(self._domains.__getitem__, self._with_vacancy)

    def count(self, values: DomainValues, rank: int | None, change: int) -> None:
        """Count a pod that takes a slot (1), or that gives it up (-1)."""
        if rank is not None and rank < self.size:
            self._pods_by_rank[rank] += change
            if self._pods_by_rank[rank]:
                self.ranks_without_pod.discard(rank)
            else:
                self.ranks_without_pod.add(rank)
        if (at := self._position.get(values)) is None:
            return
        before = self._vacant[values]
        after = self._vacant[values] = before - change
        self.vacancies += max(0, after) - max(0, before)
        if before <= 0 < after:
            insort(self._with_vacancy, at)
        elif after <= 0 < before:
            del self._with_vacancy[bisect_left(self._with_vacancy, at)]


_TakenSlot: TypeAlias = tuple[PodSetSlots, DomainValues, int | None]


class WorkloadSlots(PodBuckets):
    """The summary of the pods that name a Workload, with the slots that they take."""

    def __init__(self) -> None:
        super().__init__()
        self.by_pod_set: Mapping[str, PodSetSlots] = {}  # replaced when the admission changes
        self._basis: object = None

    def update(self, workload: Workload, first_ordinal: int | None, view: View, now: float) -> Pods:
        """Bring the counts up to date, and return the pods that take a slot.

        `first_ordinal` is that of the Workload's StatefulSet, if it has one.
        """
        basis: tuple[object, ...] = workload.admission, workload.pod_sets, first_ordinal
        if workload.is_elastic:
            basis += (workload.reclaimable,)
        if basis != self._basis:
            self.by_pod_set = {
                each.name: PodSetSlots(
                    workload,
                    each,
                    _first_index(workload, each) if first_ordinal is None else first_ordinal,
                )
                for each in topology_assignments(workload)
            }
            self._reconsider()
        self._basis = basis
        return self._all(view, now).where(self._takes_slot)

    def _takes_slot(self, pod: Pod) -> bool:
        return pod.is_live(self._now) and names.TOPOLOGY_GATE not in pod.gates

    def _traits(self, pod: Pod) -> Hashable:
        return pod_set_of(pod), names.TOPOLOGY_GATE in pod.gates

    def _tally(self, pod: Pod) -> _TakenSlot | None:
        slots = self.by_pod_set.get(pod_set_of(pod))
        if slots is None or not self._takes_slot(pod):
            return None
        return slots, pinned_domain(pod, slots.placement.levels), slots.rank(pod)

    def _count(self, tally: _TakenSlot, change: int) -> None:
        slots, values, rank = tally
        slots.count(values, rank, change)


def pod_set_of(pod: Pod) -> str:
    return pod.meta.labels.get(names.POD_SET_LABEL, "")


def topology_assignments(workload: Workload | None) -> list[PodSetAssignment]:
    """Return the Workload's pod set assignments that have a topology assignment."""
    assignments = workload.admission.assignments if workload and workload.admission else ()
    return [assignment for assignment in assignments if assignment.topology]


def _request(workload: Workload, name: str) -> Obj:
    pod_set = workload.pod_set(name)
    return (pod_set and pod_set.topology_request) or {}


def _first_index(workload: Workload, assignment: PodSetAssignment) -> int:
    """Return the index label of the pod set's rank 0.

    A leader and its workers are numbered together, with the leader first.
    """
    group = _request(workload, assignment.name).get("podSetGroupName")
    members = [
        a
        for a in topology_assignments(workload)
        if _request(workload, a.name).get("podSetGroupName") == group
    ]
    leader = min(members, key=lambda member: member.count)
    return leader.count if group and leader.name != assignment.name else 0
