"""What time limits mean to the scheduler: a pending Workload's place, and a running one's end.

A Workload keeps its quota for what is left of its time limit, and then for its pods' grace period.
The limit counts from when it is Admitted. Nothing says when admission checks will be ready, so
until then its end is not known. A replacement slice goes on with its base's run, and ends with it.
"""

from collections.abc import Hashable
from math import inf

from pykueue.api.queue_annotations import QueueAnnotations
from pykueue.api.records.queues import ClusterQueueSpec
from pykueue.api.records.workload import EVICTED, Workload
from pykueue.api.settings import Settings
from pykueue.api.time_limits import limit_if_admitted
from pykueue.core.decisions import Evict, Reserve
from pykueue.scheduling.cache.pending import FIRST, QueueRank
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    LocalQueueState,
    Timing,
    WorkloadInfo,
)
from pykueue.scheduling.requests import queued_at


def timing_of(queue: ClusterQueueState) -> Timing | None:
    """Return the settings that order a queue's Workloads by time, or None if it has none."""
    own, has_reservations = queue.spec.annotations, bool(queue.tree.reserving_queues)
    if not (own.shortest_first or has_reservations):
        return None
    limits = QueueAnnotations(default_time_limit=own.default_time_limit)
    return Timing(
        ClusterQueueSpec(checks=queue.spec.checks, annotations=limits),
        shortest_first=own.shortest_first,
        reserves=queue in queue.tree.reserving_queues,
        backfills=has_reservations,
    )


def place_in_queue(
    info: WorkloadInfo, local_queue: LocalQueueState, settings: Settings
) -> tuple[QueueRank[WorkloadInfo], Hashable]:
    """Return a pending Workload's rank, and what time adds to the key of its equivalence class."""
    workload, timing = info.workload, local_queue.timing
    ordered_at = queued_at(workload, settings, is_replacement=info.replaces is not None)
    if timing is None:
        return QueueRank(-workload.priority, 0, ordered_at, info.uid, info), None
    if workload.admission:
        left = inf
    elif info.replaces:
        left = _time_left(workload, workload.max_execution_seconds)
    else:
        left = _time_left(workload, limit_if_admitted(workload, timing.spec))
    within_priority = left if timing.shortest_first else 0
    duration = inf if timing.spec.checks else left + workload.grace_seconds
    key: tuple[Hashable, ...] = left, duration
    if timing.reserves:
        # The first of a class has to be the one that has waited longest.
        since = workload.queued_since
        key += workload.priority, None if since == ordered_at else since
        if info.reserved_in:
            within_priority, key = FIRST, (*key, info.uid)
    rank = QueueRank(-workload.priority, within_priority, ordered_at, info.uid, info, duration)
    return rank if timing.backfills else rank._replace(duration=0), key


def end_of(info: WorkloadInfo, queue: ClusterQueueSpec, now: float) -> float:
    """Return by when a Workload that has quota will have released it, or infinity."""
    workload, decision = info.workload, info.decision
    stop = inf
    if workload.admission is None:
        base = decision.replaces if isinstance(decision, Reserve) else None
        if base and (since := base.running_since):
            stop = since + _time_left(base, workload.max_execution_seconds)
        elif isinstance(decision, Reserve) and not queue.checks:
            stop = int(info.decided_at) + _time_left(workload, decision.time_limit)
    else:
        if workload.max_execution_seconds and (since := workload.running_since):
            stop = since + _time_left(workload, workload.max_execution_seconds)
        if workload.must_release_quota or isinstance(decision, Evict):
            stop = min(stop, workload.true_since(EVICTED) or int(now))
    return stop + workload.grace_seconds if stop < inf else inf


def _time_left(workload: Workload, limit: int | None) -> float:
    return inf if limit is None else max(0, limit - (workload.past_execution_seconds or 0))
