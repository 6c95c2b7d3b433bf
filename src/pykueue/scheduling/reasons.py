"""Why a Workload waits, as data, and the condition message that is written from it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from pykueue.api.decisions import Wait
from pykueue.api.quantity import format_amount
from pykueue.api.records.workload import Workload
from pykueue.scheduling.asks import Ask
from pykueue.scheduling.quota import Limit
from pykueue.scheduling.topology.misfit import Misfit

MOST_OBSTACLES_SHOWN = 8


class Cause(StrEnum):
    # Each value is its message. None holds a figure that moves with usage, since every change of
    # a message is a write for each Workload that shows it.
    NO_LOCAL_QUEUE = "LocalQueue {subject} does not exist"
    LOCAL_QUEUE_STOPPED = "LocalQueue {subject} is stopped"
    NO_CLUSTER_QUEUE = "ClusterQueue {subject} does not exist"
    CLUSTER_QUEUE_INACTIVE = "ClusterQueue {subject} is inactive: {detail}"
    NAMESPACE = "the namespaceSelector of ClusterQueue {subject} does not select this namespace"
    INVALID = "{detail}"
    NOT_COVERED = "pod set {pod_set} asks for {resource}, which the ClusterQueue has no quota for"
    TAINT = "pod set {pod_set} does not tolerate the taint {subject} of flavor {flavor}"
    SELECTOR = (
        "the node selector or affinity of pod set {pod_set} rules out flavor {flavor}, whose nodes "
        "have {detail}"
    )
    TOPOLOGY_MISMATCH = "pod set {pod_set} cannot use flavor {flavor}: {detail}"
    TOO_BIG = (
        "insufficient quota for {resource} in flavor {flavor}: pod set {pod_set} brings the "
        "request to {asked}, and the ClusterQueue can never have more than {available}"
    )
    QUOTA = (
        "insufficient unused quota for {resource} in flavor {flavor}: pod set {pod_set} brings "
        "the request to {asked}"
    )
    NODES_BUSY = "pod set {pod_set} does not fit on what is free of the nodes of flavor {flavor}"
    NODES_LACKING = "insufficient nodes: {detail}"
    PREEMPTING = "waiting for preempted Workloads to stop"
    FEUD = "it preempts no more for now, because those evictions were going round in circles"
    PROMISED = "the room that it needs is held for a Workload that goes first"
    BEHIND = "waiting behind the head of ClusterQueue {subject}"
    PODS_NOT_READY = "waiting for the pods of all admitted Workloads to be ready"


_INADMISSIBLE = (
    Cause.NO_LOCAL_QUEUE,
    Cause.LOCAL_QUEUE_STOPPED,
    Cause.NO_CLUSTER_QUEUE,
    Cause.CLUSTER_QUEUE_INACTIVE,
)


class Obstacle(NamedTuple):
    cause: Cause
    subject: str = ""  # the queue or taint that it is about
    detail: str = ""
    pod_set: str = ""
    flavor: str = ""
    resource: str = ""
    asked: int = 0  # with what earlier pod sets take of the same flavor
    available: int = 0
    limit: Limit | None = None  # only in an Explanation
    misfit: Misfit | None = None

    def __str__(self) -> str:
        amounts = {
            "asked": format_amount(self.resource, self.asked),
            "available": format_amount(self.resource, self.available),
        }
        return self.cause.value.format_map(self._asdict() | amounts)


class Explanation(NamedTuple):
    """How a waiting Workload stands now. With no obstacles, it is about to be admitted."""

    cluster_queue: str | None
    obstacles: tuple[Obstacle, ...]
    could_ever_fit: bool  # as queues and nodes are configured, if nothing else ran
    asks: tuple[Ask, ...] = ()  # none if its queues keep it from being judged
    victims: tuple[Workload, ...] = ()  # those that it has preempted, or would
    ahead: tuple[Workload, ...] = ()  # those that it must let go first


def wait_for(obstacles: Sequence[Obstacle]) -> Wait:
    parts = [str(obstacle) for obstacle in obstacles[:MOST_OBSTACLES_SHOWN]]
    if len(obstacles) > MOST_OBSTACLES_SHOWN:
        parts.append(f"and {len(obstacles) - MOST_OBSTACLES_SHOWN} more")
    cause = obstacles[0].cause
    if cause in _INADMISSIBLE:
        return Wait("Inadmissible", "; ".join(parts))
    return Wait("Waiting" if cause is Cause.PODS_NOT_READY else "Pending", "; ".join(parts))
