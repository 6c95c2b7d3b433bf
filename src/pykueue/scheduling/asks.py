"""What a Workload asks for, and where that puts it in its queue."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import orjson

from pykueue.api.demand import PodDemand
from pykueue.api.objects import EMPTY
from pykueue.api.records.workload import EVICTED, PREEMPTED, PodSet, Workload
from pykueue.api.settings import Settings

_NODE_CHOICE = ("nodeSelector", "affinity", "tolerations")


class Ask(NamedTuple):
    """The pods of one set that want quota."""

    pod_set: PodSet
    demand: PodDemand
    pods: int
    fewest: int  # below `pods` only under partial admission
    flavors: Mapping[str, str] = EMPTY  # by resource: those that it may not change


def first_asks(
    workload: Workload, demand: Sequence[PodDemand], settings: Settings
) -> tuple[Ask, ...]:
    asks = []
    for pod_set, each in zip(workload.pod_sets, demand, strict=True):
        fewest = pods = workload.needed(pod_set)
        if pod_set.min_count is not None and settings.enabled("PartialAdmission"):
            fewest = min(pods, pod_set.min_count)
        asks.append(Ask(pod_set, each, pods, fewest))
    return tuple(asks)


def growth_asks(workload: Workload, demand: Sequence[PodDemand]) -> tuple[Ask, ...]:
    """The pods that a running Workload wants to add, on the flavors that it has."""
    asks = []
    for pod_set, each in zip(workload.pod_sets, demand, strict=True):
        held = workload.admission.assignment(pod_set.name) if workload.admission else None
        if held and (more := workload.growth.get(pod_set.name)):
            asks.append(Ask(pod_set, each, more, more, held.flavors))
    return tuple(asks)


def shape_of(asks: Sequence[Ask]) -> Hashable:
    """Equal for requests that would be judged alike, whatever their images or labels."""
    return orjson.dumps([_judged_parts(ask) for ask in asks], default=dict)


def _judged_parts(ask: Ask) -> object:
    pod_set, demand = ask.pod_set, ask.demand
    # Amounts go in as text, because they may be too large for 64 bits.
    amounts = repr((demand.quota, demand.node))
    choice = demand.fault or [pod_set.spec.get(field) for field in _NODE_CHOICE]
    return pod_set.name, ask.pods, ask.fewest, amounts, choice, pod_set.topology_request


def queued_at(workload: Workload, settings: Settings) -> float:
    """The time that orders Workloads of equal priority. Some evictions send one to the back."""
    if workload.has(EVICTED):
        evicted = workload.conditions[EVICTED]
        by_eviction = settings.pods_ready is None or settings.pods_ready.requeue_by == "Eviction"
        timed_out = evicted.reason == "PodsReadyTimeout"
        if evicted.reason == "AdmissionCheck" or (timed_out and by_eviction):
            return evicted.changed_at
    if workload.has(PREEMPTED) and not settings.enabled("PrioritySortingWithinCohort"):
        preempted = workload.conditions[PREEMPTED]
        if preempted.reason == "InCohortReclaimWhileBorrowing":
            return preempted.changed_at + 0.001  # behind a preemptor of the same second
    return workload.meta.created_at
