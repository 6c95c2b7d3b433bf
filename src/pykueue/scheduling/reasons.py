"""Why a Workload waits, as data, and the condition message that is written from it."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from pykueue.api import kueue_messages
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import Workload
from pykueue.core.decisions import PendingReason
from pykueue.scheduling.cache.quota import Limit
from pykueue.scheduling.requests import PodSetRequest
from pykueue.scheduling.topology.placement_failure import PlacementFailure

MAX_OBSTACLES_SHOWN = 8


class Cause(StrEnum):
    """Each value is its message. See `fragments.say_the_same` for figures that move with usage."""

    NO_LOCAL_QUEUE = kueue_messages.NO_LOCAL_QUEUE
    LOCAL_QUEUE_STOPPED = kueue_messages.INACTIVE_LOCAL_QUEUE + ": it is stopped by its stopPolicy"
    NO_CLUSTER_QUEUE = kueue_messages.NO_CLUSTER_QUEUE
    CLUSTER_QUEUE_INACTIVE = kueue_messages.INACTIVE_CLUSTER_QUEUE + ": {detail}"
    NAMESPACE = (
        kueue_messages.OTHER_NAMESPACE + ": see the namespaceSelector of ClusterQueue {subject}"
    )
    INVALID = "{detail}"
    NOT_COVERED = kueue_messages.UNAVAILABLE_RESOURCE
    TAINT = kueue_messages.UNTOLERATED_TAINT
    SELECTOR = kueue_messages.NODE_AFFINITY + " or selector, as its nodes have {detail}"
    LABEL_CONFLICT = "flavor {flavor} cannot be combined with flavor {subject}, as {detail}"
    TOPOLOGY_MISMATCH = "it cannot use flavor {flavor}: {detail}"
    TOO_BIG = kueue_messages.INSUFFICIENT_QUOTA
    QUOTA = kueue_messages.INSUFFICIENT_UNUSED_QUOTA + " when checked, for a request of {asked}"
    NODES_BUSY = "too little is free on the nodes of flavor {flavor} [when checked: {detail}]"
    NODES_LACKING = "insufficient nodes: {detail}"
    PREEMPTING = kueue_messages.PENDING_PREEMPTION
    PREEMPTION_LOOP = (
        "it preempts no more for now, because those evictions were going round in circles"
    )
    EARMARKED = kueue_messages.NO_LONGER_FITS + ": the room that it needs is held for that one"
    BEHIND = "waiting behind the head of ClusterQueue {subject}"
    PODS_NOT_READY = kueue_messages.PODS_NOT_READY


_INADMISSIBLE = (
    Cause.NO_LOCAL_QUEUE,
    Cause.LOCAL_QUEUE_STOPPED,
    Cause.NO_CLUSTER_QUEUE,
    Cause.CLUSTER_QUEUE_INACTIVE,
)


class Obstacle(NamedTuple):
    cause: Cause
    subject: str = ""  # the queue, taint or other flavor that it is about, or how many victims
    detail: str = ""
    pod_set: str = ""
    flavor: str = ""
    resource: str = ""
    requested: int = 0  # with what earlier pod sets take of the same flavor
    available: int = 0
    limit: Limit | None = None  # only in an Explanation
    placement_failure: PlacementFailure | None = None
    earlier: int = 0  # the part of `asked` that earlier pod sets take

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
    """How a waiting Workload stands now. With no obstacles, it is about to be admitted."""

    cluster_queue: str | None
    obstacles: tuple[Obstacle, ...]
    could_ever_fit: bool  # as queues and nodes are configured, if nothing else ran
    requests: tuple[PodSetRequest, ...] = ()  # none if its queues keep it from being judged
    victims: tuple[Workload, ...] = ()  # those that it has preempted, or would
    ahead: tuple[Workload, ...] = ()  # those that it must let go first


def pending_reason_for(obstacles: Sequence[Obstacle]) -> PendingReason:
    """The obstacles of each pod set come first, and then those of the whole Workload."""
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
