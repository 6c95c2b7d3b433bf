"""The decision to evict a victim, with the message that Kueue gives a preempted Workload."""

from pykueue.api import kueue_messages, names
from pykueue.core.decisions import Evict, PreemptedBy
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation, WorkloadInfo


def eviction_of(
    victim: Reservation, reason: str, preemptor: WorkloadInfo, queue: ClusterQueueState
) -> Evict:
    """Build the eviction. `reason` is the Preempted condition's, and `queue` the preemptor's."""
    workload = preemptor.workload
    message = kueue_messages.PREEMPTED.format(
        uid=workload.meta.uid,
        job_uid=workload.meta.labels.get(names.JOB_UID_LABEL) or "UNKNOWN",
        cause=kueue_messages.PREEMPTION_CAUSES[reason],
        preemptor_path=_path(queue),
        preemptee_path=_path(victim.queue),
    )
    preempted_by = PreemptedBy(reason, workload, queue.name)
    return Evict(victim.info.workload, "Preempted", message, preempted_by)


def _path(queue: ClusterQueueState) -> str:
    """Name a ClusterQueue from its root cohort down, as in /lab/research/vision."""
    return "".join(f"/{node.name}" for node in reversed(list(queue.path())))
