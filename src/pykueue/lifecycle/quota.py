"""Taking quota, being admitted, and giving quota back."""

from collections.abc import Mapping

from pykueue.api.records.admission import PodSetAssignment
from pykueue.api.records.workload import (
    ADMITTED,
    EVICTED,
    ON_HOLD,
    PODS_READY,
    PREEMPTED,
    QUOTA_RESERVED,
    REQUEUED,
)
from pykueue.api.topology_assignment import decode, encode
from pykueue.core.decisions import Amend, Evict, Reserve
from pykueue.core.owner import cannot_use_quota
from pykueue.lifecycle.eviction import REQUEUED_AT_ONCE, apply_eviction_decision, reset_ready_checks
from pykueue.lifecycle.readiness import mark_waiting_for_start
from pykueue.lifecycle.status_builder import StatusBuilder


def apply_decision(builder: StatusBuilder) -> None:
    """Only if the Workload is still as the scheduler saw it. If not, it decides again."""
    decision, workload = builder.context.decision, builder.workload
    if decision is None or decision.workload.admission != workload.admission:
        return
    owner = builder.context.owner
    unedited = decision.workload.meta.generation == workload.meta.generation
    match decision:
        case Reserve() if unedited and workload.is_queued and not cannot_use_quota(owner):
            _reserve(builder, decision)
        case Amend() if unedited and not workload.must_release_quota:
            builder.update(admission=decision.admission, unhealthy_nodes=decision.unhealthy_nodes)
        case Evict() if unedited and not workload.is_true(EVICTED):
            apply_eviction_decision(builder, decision)
    builder.carries_decision = builder.workload is not workload


def _reserve(builder: StatusBuilder, decision: Reserve) -> None:
    workload, queue = builder.workload, decision.admission.cluster_queue
    queued_at = (
        builder.changed_at(REQUEUED) if workload.is_true(REQUEUED) else workload.meta.created_at
    )
    builder.update(admission=decision.admission, resource_requests={})
    _drop_old_pod_set_updates(builder)
    builder.set_condition(
        QUOTA_RESERVED, True, QUOTA_RESERVED, f"Quota reserved in ClusterQueue {queue}"
    )
    if workload.is_true(ADMITTED):  # its last owner removed the admission and left this
        builder.remove_condition(ADMITTED)
    for kind in (EVICTED, PREEMPTED):
        if workload.is_true(kind):
            previously = f"Previously: {workload.conditions[kind].message}"
            builder.set_condition(kind, False, QUOTA_RESERVED, previously)
    if PODS_READY in workload.conditions:
        mark_waiting_for_start(builder)
    waited = max(0, builder.now - queued_at)
    message = f"Quota reserved in ClusterQueue {queue}, wait time since queued was {waited:.0f}s"
    builder.add_event(QUOTA_RESERVED, message)


def admit_when_checks_are_ready(builder: StatusBuilder) -> None:
    workload = builder.workload
    if workload.admission is None or workload.is_true(ADMITTED) or workload.must_release_quota:
        return
    if builder.context.cluster_queue is None or workload.admission.awaits_topology:
        return
    if all(check.state == "Ready" for check in workload.checks):
        queue = workload.admission.cluster_queue
        builder.set_condition(
            QUOTA_RESERVED, True, QUOTA_RESERVED, f"Quota reserved in ClusterQueue {queue}"
        )
        builder.set_condition(ADMITTED, True, ADMITTED, "The workload is admitted")
        waited = (
            max(0, builder.now - builder.changed_at(QUOTA_RESERVED))
            if builder.stored.admission
            else 0
        )
        message = f"Admitted by ClusterQueue {queue}, wait time since reservation was {waited:.0f}s"
        builder.add_event(ADMITTED, message)


def release_if_queue_is_unavailable(builder: StatusBuilder) -> None:
    """A Workload that was never admitted has no pods, so its quota can go back at once."""
    workload, context = builder.stored, builder.context
    if workload.admission is None or workload.is_true(ADMITTED):
        return
    local, cluster = context.local_queue, context.cluster_queue
    local_name = f"LocalQueue {workload.queue_name}"
    cluster_name = f"ClusterQueue {workload.admission.cluster_queue}"
    if local is None or local.meta.deleting:
        _release(builder, "Inadmissible", f"{local_name} is terminating or missing")
    elif local.stop_policy != "None":
        _release(builder, "Inadmissible", f"{local_name} is stopped")
    elif cluster is None or cluster.meta.deleting:
        _release(builder, "Inadmissible", f"{cluster_name} is terminating or missing")
    elif cluster.spec.stop_policy != "None":
        _release(builder, "Inadmissible", f"{cluster_name} is stopped")


def release_when_stopped(builder: StatusBuilder) -> None:
    """The one rule that frees the quota of a Workload that may have had pods and is not over."""
    owner, stored = builder.context.owner, builder.stored
    if owner is None or stored.admission is None or builder.workload is not stored:
        return  # what else has changed is written first, since this needs reads
    if owner.stopped and (stored.is_true(EVICTED) or owner.outdated or owner.on_hold):
        builder.evidence = owner.evidence
        if owner.on_hold:
            _release(builder, ON_HOLD, owner.on_hold)
        elif stored.is_true(EVICTED):
            _release(builder, "Pending", stored.conditions[EVICTED].message)
        else:
            _release(builder, "Pending", "The job has changed, and is queued again as it is now")
    elif owner.shrink_to and _shrink(builder, owner.shrink_to):
        builder.evidence = owner.evidence


def _release(builder: StatusBuilder, reason: str, message: str) -> None:
    workload = builder.workload
    builder.update(admission=None, unhealthy_nodes=())
    builder.set_condition(QUOTA_RESERVED, False, reason, message)
    reset_ready_checks(builder)
    _drop_old_pod_set_updates(builder)
    if workload.is_true(ADMITTED):
        spent = max(0, int(builder.now - builder.changed_at(ADMITTED)))
        builder.update(past_execution_seconds=(workload.past_execution_seconds or 0) + spent)
        builder.set_condition(ADMITTED, False, "NoReservation", "The workload has no reservation")
    if workload.is_true(EVICTED):
        eviction = workload.conditions[EVICTED]
        at_once = workload.active and eviction.reason in REQUEUED_AT_ONCE
        builder.remove_condition(REQUEUED)  # waiting times count from this release
        builder.set_condition(REQUEUED, at_once, eviction.reason, eviction.message)


def _drop_old_pod_set_updates(builder: StatusBuilder) -> None:
    """They outlast an eviction, since restoring a job's template needs them."""
    builder.update(
        checks=tuple(
            check._replace(pod_set_updates=()) if check.state == "Pending" else check
            for check in builder.workload.checks
        )
    )


def _shrink(builder: StatusBuilder, counts: Mapping[str, int]) -> bool:
    admission = builder.workload.admission
    if admission:
        shrunk = (
            _shrunk_assignment(each, counts.get(each.name, each.count))
            for each in admission.assignments
        )
        builder.update(admission=admission._replace(assignments=tuple(shrunk)))
    return builder.workload.admission != admission


def _shrunk_assignment(assignment: PodSetAssignment, count: int) -> PodSetAssignment:
    if count >= assignment.count:
        return assignment
    usage = {
        resource: -(-amount * count // assignment.count)  # rounded up
        for resource, amount in assignment.usage.items()
    }
    topology = None
    if assignment.topology and count:
        topology = encode(decode(assignment.topology).truncated(count))
    return assignment._replace(count=count, usage=usage, topology=topology)
