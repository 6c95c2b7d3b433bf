"""Why a Workload is pending, as data, and the condition message that is written from that."""

from collections.abc import Hashable, Sequence
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from pykueue.api import kueue_messages
from pykueue.api.device_faults import DeviceFault
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import Workload
from pykueue.core.decisions import PendingReason
from pykueue.scheduling.quota import Limit
from pykueue.scheduling.requests import PodSetRequest
from pykueue.scheduling.topology.placement_failure import PlacementFailure

MAX_OBSTACLES_SHOWN = 8


class Cause(StrEnum):
    """The kinds of obstacle. Each value is a message, with fields of `Obstacle` in braces.

    A message that changes only in its figures is not written again. See
    `kueue_messages.differ_only_in_figures`.
    """

    NO_LOCAL_QUEUE = kueue_messages.NO_LOCAL_QUEUE
    LOCAL_QUEUE_STOPPED = kueue_messages.INACTIVE_LOCAL_QUEUE + ": it is stopped by its stopPolicy"
    NO_CLUSTER_QUEUE = kueue_messages.NO_CLUSTER_QUEUE
    CLUSTER_QUEUE_INACTIVE = kueue_messages.INACTIVE_CLUSTER_QUEUE + ": {detail}"
    NAMESPACE = (
        kueue_messages.OTHER_NAMESPACE + ": see the namespaceSelector of ClusterQueue {subject}"
    )
    INVALID = "{detail}"
    DEVICES = "pod set {subject}: {device_fault.for_condition}"
    NOT_COVERED = kueue_messages.UNAVAILABLE_RESOURCE
    TAINT = kueue_messages.UNTOLERATED_TAINT
    SELECTOR = kueue_messages.NODE_AFFINITY + " or selector, as its nodes have {detail}"
    LABEL_CONFLICT = "flavor {flavor} cannot be combined with flavor {subject}, as {detail}"
    TOPOLOGY_MISMATCH = "it cannot use flavor {flavor}: {detail}"
    TOO_BIG = kueue_messages.INSUFFICIENT_QUOTA
    QUOTA = kueue_messages.INSUFFICIENT_UNUSED_QUOTA + " when checked, for a request of {asked}"
    NODES_BUSY = "too little is free on the nodes of flavor {flavor} [when checked: {detail}]"
    NODES_LACKING = "insufficient nodes: {detail}"
    RESERVED = (
        "the {resource} in flavor {flavor} is held for a Workload that has waited for the "
        "pykueue/reserve-after of ClusterQueue {subject}, which this one could delay"
    )
    RESERVED_NODES = (
        "the nodes of flavor {flavor} that have room are held for a Workload that has waited for "
        "the pykueue/reserve-after of ClusterQueue {subject}, which this one could delay"
    )
    PREEMPTING = kueue_messages.PENDING_PREEMPTION
    PREEMPTION_LOOP = (
        "it preempts no more for now, because those evictions were going round in circles"
    )
    MIN_RUN_TIME = (
        "it can preempt others once they have had the pykueue/min-run-time of their ClusterQueue "
        "[when checked: by {detail}]"
    )
    KEPT_FOR_PREEMPTOR = (
        "the room that it needs is kept for a Workload of ClusterQueue {subject}, which waits to "
        "preempt others"
    )
    MAY_NOT_BORROW = "it may not borrow, since WorkloadPriorityClass {subject} is not preemptible"
    EARMARKED = kueue_messages.NO_LONGER_FITS + ": the room that it needs is held for that one"
    BEHIND = "waiting behind the head of ClusterQueue {subject}"
    PODS_NOT_READY = kueue_messages.PODS_NOT_READY


_INADMISSIBLE = (
    Cause.NO_LOCAL_QUEUE,
    Cause.LOCAL_QUEUE_STOPPED,
    Cause.NO_CLUSTER_QUEUE,
    Cause.CLUSTER_QUEUE_INACTIVE,
    Cause.DEVICES,
)


class Obstacle(NamedTuple):
    """One reason why a Workload cannot start. `str` gives its message."""

    cause: Cause
    # The queue, taint, class, pod set or other flavor that it is about, or a number of victims.
    subject: str = ""
    detail: str = ""
    pod_set: str = ""
    flavor: str = ""
    resource: str = ""
    # The request, including `earlier`, which is what earlier pod sets take of the same flavor. If
    # growth is too big, both also include what it has already.
    requested: int = 0
    available: int = 0
    earlier: int = 0
    # The settings that cause a shortage. They are filled in only for an Explanation.
    limits: tuple[Limit, ...] = ()
    placement_failure: PlacementFailure | None = None
    device_fault: DeviceFault | None = None

    @property
    def identity(self) -> Hashable:
        """A key that is equal when two scans of the flavors have met the same obstacle."""
        where = self.pod_set, self.flavor, self.resource
        return self.cause, self.subject, self.detail, where, self.requested

    def __str__(self) -> str:
        amounts = {
            "asked": self.requested,
            "available": self.available,
            "missing": self.requested - self.available,
            "earlier": self.earlier,
            "own": self.requested - self.earlier,
        }
        shown = {name: format_amount(self.resource, amount) for name, amount in amounts.items()}
        return self.cause.value.format_map(self._asdict() | shown)


class Explanation(NamedTuple):
    """How a pending Workload stands now. If it has no obstacles, it is about to be admitted."""

    cluster_queue: str | None
    obstacles: tuple[Obstacle, ...]
    could_ever_fit: bool  # Waiting can help it. See `prospects.py`.
    requests: tuple[PodSetRequest, ...] = ()  # Empty if its queues are missing or inactive.
    victims: tuple[Workload, ...] = ()  # Those that it has preempted, or would preempt.
    ahead: tuple[Workload, ...] = ()  # Those that must start, or be ready, before it.
    head_never_fits: bool = False  # It is behind a head that can never start.
    # The Workloads that it would preempt but for their min-run-time, and when the last has had it.
    protected: tuple[Workload, ...] = ()
    may_preempt_at: float | None = None
    awaits_nodes: bool = False  # It would not fit on the nodes as they are, even if nothing ran.
    # If it is growth, the Workload that it adds to. `requests` then has only the further pods.
    base: Workload | None = None


def device_obstacle(requests: Sequence[PodSetRequest], lasting: bool = False) -> Obstacle | None:
    """Return why the devices of a pod set cannot be charged, for the first of which that is so."""
    for pod_set, demand, *_ in requests:
        if demand.device_fault and not (lasting and demand.device_fault.may_pass):
            return Obstacle(Cause.DEVICES, pod_set.name, device_fault=demand.device_fault)
    return None


def pending_reason_for(obstacles: Sequence[Obstacle]) -> PendingReason:
    """Write the reason and message of a QuotaReserved condition that is False.

    The obstacles of each pod set come first, and then those of the whole Workload.
    """
    of_pod_sets = [each for each in obstacles if each.pod_set]
    shown, parts = of_pod_sets[:MAX_OBSTACLES_SHOWN], []
    for pod_set, own in groupby(shown, key=lambda each: each.pod_set):
        parts.append(
            f"{kueue_messages.NO_FLAVORS.format(pod_set=pod_set)} {'; '.join(map(str, own))}"
        )
    if len(shown) < len(of_pod_sets):
        parts.append(f"and {len(of_pod_sets) - len(shown)} more")
    general = [str(each) for each in obstacles if not each.pod_set]
    joint = ". " if obstacles[-1].cause is Cause.PREEMPTING else "; "
    message = joint.join(filter(None, ("; ".join(parts), *general)))
    cause = obstacles[0].cause
    if cause in _INADMISSIBLE:
        return PendingReason("Inadmissible", message)
    return PendingReason("Waiting" if cause is Cause.PODS_NOT_READY else "Pending", message)
