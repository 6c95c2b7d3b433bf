"""What a pending Workload requests, and the time that gives it its place in the queue."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import orjson

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.objects import EMPTY
from pykueue.api.quantity import Amounts
from pykueue.api.records.workload import EVICTED, PREEMPTED, PodSet, Workload
from pykueue.api.settings import Settings
from pykueue.core.slices import first_created_at

_NODE_CHOICE = ("nodeSelector", "affinity", "tolerations")


class PodSetRequest(NamedTuple):
    """The pods of one pod set that need quota. `demand` is what one of them requests."""

    pod_set: PodSet
    demand: EffectiveRequests
    pods: int
    min_pods: int  # Less than `pods` only under partial admission.
    flavors: Mapping[str, str] = EMPTY  # The flavors that growth must stay on, by resource.
    # What growth needs beside its new pods, to bring the slots that it keeps to the same size.
    for_kept_slots: Amounts = EMPTY
    may_grow: bool = False  # It may get more pods later, on the flavors that it is given now.


def admission_requests(
    workload: Workload, demand: Sequence[EffectiveRequests], settings: Settings
) -> tuple[PodSetRequest, ...]:
    """Return the requests of a Workload that has no quota, less its reclaimable pods."""
    requests, is_elastic = [], workload.is_elastic
    for pod_set, each in zip(workload.pod_sets, demand, strict=True):
        min_pods = pods = workload.count_after_reclaim(pod_set)
        if pod_set.min_count is not None and settings.enabled("PartialAdmission"):
            min_pods = min(pods, pod_set.min_count)
        requests.append(PodSetRequest(pod_set, each, pods, min_pods, may_grow=is_elastic))
    return tuple(requests)


def fewest_pods_request(requests: Sequence[PodSetRequest], resource: str) -> int:
    """Return how much of a resource these pod sets need with their fewest pods."""
    return sum(
        each.min_pods * (1 if resource == "pods" else each.demand.quota.get(resource, 0))
        for each in requests
    )


def equivalence_key(requests: Sequence[PodSetRequest]) -> Hashable:
    """Return a key that is equal for requests that would be evaluated alike.

    Images, commands and labels make no difference to it.
    """
    # The bytes that orjson returns keep a buffer of 4 KiB, which text does not.
    return orjson.dumps([_evaluated_parts(request) for request in requests], default=dict).decode()


def _evaluated_parts(request: PodSetRequest) -> object:
    pod_set, demand = request.pod_set, request.demand
    # Amounts go in as text, because they may be too large for 64 bits.
    amounts = repr((demand.quota, demand.node, demand.node_devices, demand.device_fault))
    node_choice = demand.fault or [pod_set.scheduling_spec.get(field) for field in _NODE_CHOICE]
    return (
        pod_set.name,
        request.pods,
        request.min_pods,
        request.may_grow and not request.pods,
        amounts,
        node_choice,
        pod_set.topology_request,
    )


def queued_at(workload: Workload, settings: Settings, *, is_replacement: bool = False) -> float:
    """Return the time that orders Workloads of equal priority.

    It is the creation time, except after the evictions that send a Workload to the back. An
    elastic job keeps that of its first slice, so that it does not become newer by growing. Only the
    growth itself waits behind the Workloads that came before it.
    """
    if workload.is_true(EVICTED):
        evicted = workload.conditions[EVICTED]
        by_eviction = settings.pods_ready is None or settings.pods_ready.requeue_by == "Eviction"
        timed_out = evicted.reason == "PodsReadyTimeout"
        if evicted.reason == "AdmissionCheck" or (timed_out and by_eviction):
            return evicted.changed_at
    if workload.is_true(PREEMPTED) and not settings.enabled("PrioritySortingWithinCohort"):
        preempted = workload.conditions[PREEMPTED]
        if preempted.reason == "InCohortReclaimWhileBorrowing":
            return preempted.changed_at + 0.001  # This is behind a preemptor of the same second.
    return workload.meta.created_at if is_replacement else first_created_at(workload)
