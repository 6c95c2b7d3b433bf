"""Which time limit a Workload has, and whether it is work that ends at all."""

from pykueue.api.records.queues import ClusterQueueSpec
from pykueue.api.records.workload import Workload

_SERVING_OWNERS = ("StatefulSet", "LeaderWorkerSet")


def is_serving(workload: Workload) -> bool:
    """Say whether a Workload runs until someone stops it."""
    return any(owner.kind in _SERVING_OWNERS for owner in workload.meta.owners_other_than_pods)


def limit_if_admitted(workload: Workload, queue: ClusterQueueSpec) -> int | None:
    """Return the time limit that a pending Workload will have once this ClusterQueue admits it."""
    if workload.max_execution_seconds is not None or is_serving(workload):
        return workload.max_execution_seconds
    return queue.annotations.default_time_limit
