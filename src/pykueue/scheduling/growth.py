"""Growth: more pods on top of the quota that running work has, which is its *base*.

There are two cases, and the scheduler treats them alike until it has a decision to return:

    What grows       The Workload that asks    Its base                     The decision
    a StatefulSet    its only one              its own reservation          Amend
    an elastic job   a replacement slice       the slice that it replaces   Reserve, of all pods

Either way the new admission has two parts. One is *kept* from the base, with its flavors and nodes.
The other is requested, on those same flavors, and is all that an evaluation looks for. A pod set
that gets smaller offsets nothing, since its surplus pods may still run.

For example, a slice has a head and 2 workers of 1 CPU each, and its replacement has 5 workers. The
head and 2 workers are kept, and 3 workers are requested. The admission is for 6 CPUs. Until the
base is finished, the replacement is charged only the 3 CPUs that it adds (`usage_beyond`).
"""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.objects import EMPTY
from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.workload import PodSet, Usage, Workload
from pykueue.api.topology_assignment import Placement, decode, encode
from pykueue.scheduling.requests import PodSetRequest


class Growth(NamedTuple):
    """What a Workload keeps of its base, and what it requests beyond that."""

    kept: tuple[PodSetAssignment, ...]  # one for each pod set
    requests: tuple[PodSetRequest, ...]  # only for the pod sets that need more
    in_place: bool = False  # The base is the Workload's own reservation.

    @property
    def kept_usage(self) -> Usage:
        return _usage_of(self.kept)

    def assignments(self, added: Mapping[str, PodSetAssignment]) -> tuple[PodSetAssignment, ...]:
        """Return the whole admission, given what the requests were assigned, by pod set."""
        return tuple(_extended(each, added.get(each.name)) for each in self.kept)


def growth_in_place(workload: Workload, demand: Sequence[EffectiveRequests]) -> Growth:
    """Return the growth of a running StatefulSet's Workload."""
    assert workload.admission
    requests = []
    for pod_set, each in zip(workload.pod_sets, demand, strict=True):
        current = workload.admission.assignment(pod_set.name)
        if current and (more := workload.scale_up_counts.get(pod_set.name)):
            sized = _as_admitted(each, current) if each.resource_claims else each
            requests.append(PodSetRequest(pod_set, sized, more, more, current.flavors))
    return Growth(workload.admission.assignments, tuple(requests), in_place=True)


def _as_admitted(demand: EffectiveRequests, assignment: PodSetAssignment) -> EffectiveRequests:
    """Return a demand with the size of the slots that the pod set has.

    Its claim templates may have been replaced. But an admission has only a sum for all its slots,
    so if they differed in size, larger pods could take every one of them unnoticed.
    """
    if not assignment.count:
        return demand
    quota = {name: amount for name, amount in assignment.slot.items() if name != "pods"}
    return demand._replace(quota=quota)


def growth_by_replacement(
    workload: Workload, demand: Sequence[EffectiveRequests], base: Workload
) -> Growth:
    """Return the growth that a pending slice asks for, beyond the slice that it replaces."""
    kept, requests = [], []
    for pod_set, each in zip(workload.pod_sets, demand, strict=True):
        wanted = workload.count_after_reclaim(pod_set)
        kept.append(_slots_of(base, pod_set.name, wanted))
        request = _request_beyond(kept[-1], pod_set, each, wanted)
        if request.pods or request.for_kept_slots or not kept[-1].flavors:
            requests.append(request)
    return Growth(tuple(kept), tuple(requests))


def _request_beyond(
    kept: PodSetAssignment, pod_set: PodSet, demand: EffectiveRequests, wanted: int
) -> PodSetRequest:
    """Return what a pod set of a replacement needs beside its kept slots.

    Its pods may differ in size from the base's, as after an edit of a LimitRange. Any of them can
    take any slot, so all slots get the larger size.
    """
    old = kept.slot if kept.count else EMPTY
    larger = {name: n for name, n in old.items() if n > demand.quota.get(name, 0)}
    larger.pop("pods", None)
    demand = demand._replace(quota={**demand.quota, **larger}) if larger else demand
    lacking = {name: n * kept.count - kept.usage.get(name, 0) for name, n in demand.quota.items()}
    more, lacking = wanted - kept.count, {name: n for name, n in lacking.items() if n > 0}
    if (more or lacking) and kept.count and "pods" not in kept.usage:
        lacking["pods"] = kept.count  # The ClusterQueue may have come to cover that resource.
    return PodSetRequest(pod_set, demand, more, more, kept.flavors, lacking, may_grow=True)


def _slots_of(workload: Workload, pod_set: str, most: int = sys.maxsize) -> PodSetAssignment:
    """Return a pod set's assignment, cut down to the slots that it still has, or to `most`."""
    assignment = workload.admission.assignment(pod_set) if workload.admission else None
    if assignment is None:
        return PodSetAssignment(pod_set, 0, EMPTY, EMPTY)
    count = min(workload.slot_count(assignment), most)
    if count == assignment.count:
        return assignment
    usage = {name: -(-n * count // assignment.count) for name, n in assignment.usage.items()}
    if count:  # Only the second pass knows which of the domains are vacant.
        return assignment._replace(count=count, usage=usage)
    return PodSetAssignment(pod_set, 0, assignment.flavors, usage)


def _extended(kept: PodSetAssignment, more: PodSetAssignment | None) -> PodSetAssignment:
    if more is None:
        return kept
    flavors = {**kept.flavors, **more.flavors}
    usage = {name: kept.usage.get(name, 0) + more.usage.get(name, 0) for name in flavors}
    return kept._replace(count=kept.count + more.count, flavors=flavors, usage=usage)


def _usage_of(assignments: Sequence[PodSetAssignment]) -> Counter[tuple[str, str]]:
    usage: Counter[tuple[str, str]] = Counter()
    for each in assignments:
        usage.update({(f, name): each.usage.get(name, 0) for name, f in each.flavors.items()})
    return usage


def usage_beyond(replacement: Workload, base: Workload) -> Usage:
    """Return what a replacement that has quota adds to its base's charge, pod set by pod set."""
    usage = Counter(replacement.excess)
    for name in replacement.slots:
        usage += _usage_of([_slots_of(replacement, name)]) - _usage_of([_slots_of(base, name)])
    return dict(usage)


def placed_beyond(
    assignments: Sequence[PodSetAssignment], base: Workload
) -> tuple[PodSetAssignment, ...]:
    """Return the assignments with only those slots on nodes that a base does not have."""
    return tuple(_without_slots_of(each, _slots_of(base, each.name)) for each in assignments)


def _without_slots_of(ours: PodSetAssignment, theirs: PodSetAssignment) -> PodSetAssignment:
    if not (ours.topology and theirs.topology):
        return ours
    placement = decode(ours.topology)
    added = placement.by_domain - decode(theirs.topology).by_domain
    rest = Placement(placement.levels, tuple(added.items()))
    return ours._replace(topology=encode(rest) if added else None)
