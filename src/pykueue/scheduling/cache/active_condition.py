"""The Active condition of a queue: whether it can admit Workloads, and if not, why."""

from collections.abc import Iterator

from pykueue.api import kueue_messages
from pykueue.api.records.queues import ClusterQueue
from pykueue.core.decisions import ActiveCondition
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import MISSING, ClusterQueueState, LocalQueueState
from pykueue.scheduling.reasons import Cause, Obstacle

_LOCAL_REASONS = {
    Cause.NO_LOCAL_QUEUE: "LocalQueueDoesNotExist",
    Cause.LOCAL_QUEUE_STOPPED: "Stopped",
    Cause.NO_CLUSTER_QUEUE: "ClusterQueueDoesNotExist",
    Cause.CLUSTER_QUEUE_INACTIVE: "ClusterQueueIsInactive",
}


def cluster_queue_condition(
    record: ClusterQueue | None, objects: ClusterObjects, cohort_problem: ActiveCondition | None
) -> ActiveCondition:
    """Return a ClusterQueue's condition. `cohort_problem` is what is wrong with its tree."""
    if record is None:
        return MISSING
    faults = list(_faults(record, objects))
    if cohort_problem:
        faults.append((cohort_problem.reason, cohort_problem.message))
    if not faults:
        return ActiveCondition(True, "Ready", kueue_messages.CAN_ADMIT)
    first_reason, _ = faults[0]
    return ActiveCondition(False, first_reason, "; ".join(message for _, message in faults))


def _faults(record: ClusterQueue, objects: ClusterObjects) -> Iterator[tuple[str, str]]:
    """Yield a reason and a message for each thing that makes a ClusterQueue inactive."""
    spec, checks = record.spec, objects.checks
    if record.meta.deleting:
        yield "Terminating", f"the {kueue_messages.TERMINATING}"
    if spec.stop_policy != "None":
        yield "Stopped", f"it {kueue_messages.STOPPED} by the stopPolicy {spec.stop_policy}"
    if missing := [name for name in spec.flavors if name not in objects.flavors]:
        yield "FlavorNotFound", _it(kueue_messages.MISSING_FLAVORS, missing)
    if missing := [name for name in sorted(spec.checks) if name not in checks]:
        yield "AdmissionCheckNotFound", _it(kueue_messages.MISSING_CHECKS, missing)
    if idle := [name for name in sorted(spec.checks) if name in checks and not checks[name].active]:
        yield "AdmissionCheckInactive", _it(kueue_messages.INACTIVE_CHECKS, idle)
    for flavor in spec.flavors:
        topology = objects.topology_of(flavor)
        if topology and topology not in objects.topologies:
            message = kueue_messages.MISSING_TOPOLOGY.format(topology=topology, flavor=flavor)
            yield "TopologyNotFound", message


def _it(fragment: str, names: list[str]) -> str:
    return f"it {fragment.format(names=','.join(names))}"


def local_queue_obstacle(
    local_queue: LocalQueueState, queue: ClusterQueueState | None
) -> Obstacle | None:
    """Return what keeps every Workload of a LocalQueue from being evaluated, if anything does."""
    if local_queue.record is None or queue is None:
        return Obstacle(Cause.NO_LOCAL_QUEUE, local_queue.key[1])
    if local_queue.record.stop_policy != "None":
        return Obstacle(Cause.LOCAL_QUEUE_STOPPED, local_queue.key[1])
    if queue.record is None:
        return Obstacle(Cause.NO_CLUSTER_QUEUE, queue.name)
    if not queue.active_condition.active:
        return Obstacle(Cause.CLUSTER_QUEUE_INACTIVE, queue.name, queue.active_condition.message)
    return None


def local_queue_condition(obstacle: Obstacle | None) -> ActiveCondition:
    if obstacle is None:
        return ActiveCondition(True, "Ready", kueue_messages.CAN_SUBMIT)
    reason = _LOCAL_REASONS[obstacle.cause]
    if obstacle.cause is Cause.LOCAL_QUEUE_STOPPED:
        return ActiveCondition(False, reason, kueue_messages.LOCAL_QUEUE_STOPPED)
    return ActiveCondition(False, reason, f"{kueue_messages.CANNOT_SUBMIT}: {obstacle}")
