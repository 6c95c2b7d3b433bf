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


def apply_decision(draft: StatusBuilder) -> None:
    """Only if the Workload is still as the scheduler saw it. If not, it decides again."""
    decision, workload = draft.context.decision, draft.workload
    if decision is None or decision.workload.admission != workload.admission:
        return
    unedited = decision.workload.meta.generation == workload.meta.generation
    match decision:
        case Reserve() if (
            unedited and workload.is_queued and not cannot_use_quota(draft.context.owner)
        ):
            _reserve(draft, decision)
        case Amend() if unedited and not workload.must_release_quota:
            draft.update(admission=decision.admission, unhealthy_nodes=decision.unhealthy_nodes)
        case Evict() if unedited and not workload.is_true(EVICTED):
            apply_eviction_decision(draft, decision)
    draft.carries_decision = draft.workload is not workload


def _reserve(draft: StatusBuilder, decision: Reserve) -> None:
    workload, queue = draft.workload, decision.admission.cluster_queue
    queued_at = (
        draft.changed_at(REQUEUED) if workload.is_true(REQUEUED) else workload.meta.created_at
    )
    draft.update(admission=decision.admission, resource_requests={})
    _drop_old_pod_set_updates(draft)
    draft.set_condition(
        QUOTA_RESERVED, True, QUOTA_RESERVED, f"Quota reserved in ClusterQueue {queue}"
    )
    if workload.is_true(ADMITTED):  # its last owner removed the admission and left this
        draft.remove_condition(ADMITTED)
    for kind in (EVICTED, PREEMPTED):
        if workload.is_true(kind):
            previously = f"Previously: {workload.conditions[kind].message}"
            draft.set_condition(kind, False, QUOTA_RESERVED, previously)
    if PODS_READY in workload.conditions:
        mark_waiting_for_start(draft)
    waited = max(0, draft.now - queued_at)
    message = f"Quota reserved in ClusterQueue {queue}, wait time since queued was {waited:.0f}s"
    draft.add_event(QUOTA_RESERVED, message)


def admit_when_checks_are_ready(draft: StatusBuilder) -> None:
    workload = draft.workload
    if workload.admission is None or workload.is_true(ADMITTED) or workload.must_release_quota:
        return
    if draft.context.cluster_queue is None or workload.admission.awaits_topology:
        return
    if all(check.state == "Ready" for check in workload.checks):
        queue = workload.admission.cluster_queue
        draft.set_condition(
            QUOTA_RESERVED, True, QUOTA_RESERVED, f"Quota reserved in ClusterQueue {queue}"
        )
        draft.set_condition(ADMITTED, True, ADMITTED, "The workload is admitted")
        waited = (
            max(0, draft.now - draft.changed_at(QUOTA_RESERVED)) if draft.stored.admission else 0
        )
        message = f"Admitted by ClusterQueue {queue}, wait time since reservation was {waited:.0f}s"
        draft.add_event(ADMITTED, message)


def release_if_queue_is_unavailable(draft: StatusBuilder) -> None:
    """A Workload that was never admitted has no pods, so its quota can go back at once."""
    workload, situation = draft.stored, draft.context
    if workload.admission is None or workload.is_true(ADMITTED):
        return
    local, cluster = situation.local_queue, situation.cluster_queue
    local_name = f"LocalQueue {workload.queue_name}"
    cluster_name = f"ClusterQueue {workload.admission.cluster_queue}"
    if local is None or local.meta.deleting:
        _release(draft, "Inadmissible", f"{local_name} is terminating or missing")
    elif local.stop_policy != "None":
        _release(draft, "Inadmissible", f"{local_name} is stopped")
    elif cluster is None or cluster.meta.deleting:
        _release(draft, "Inadmissible", f"{cluster_name} is terminating or missing")
    elif cluster.spec.stop_policy != "None":
        _release(draft, "Inadmissible", f"{cluster_name} is stopped")


def release_when_stopped(draft: StatusBuilder) -> None:
    """The one rule that frees the quota of a Workload that may have had pods and is not over."""
    owner, stored = draft.context.owner, draft.stored
    if owner is None or stored.admission is None or draft.workload is not stored:
        return  # what else has changed is written first, since this needs reads
    if owner.stopped and (stored.is_true(EVICTED) or owner.outdated or owner.on_hold):
        draft.evidence = owner.evidence
        if owner.on_hold:
            _release(draft, ON_HOLD, owner.on_hold)
        elif stored.is_true(EVICTED):
            _release(draft, "Pending", stored.conditions[EVICTED].message)
        else:
            _release(draft, "Pending", "The job has changed, and is queued again as it is now")
    elif owner.shrink_to and _shrink(draft, owner.shrink_to):
        draft.evidence = owner.evidence


def _release(draft: StatusBuilder, reason: str, message: str) -> None:
    workload = draft.workload
    draft.update(admission=None, unhealthy_nodes=())
    draft.set_condition(QUOTA_RESERVED, False, reason, message)
    reset_ready_checks(draft)
    _drop_old_pod_set_updates(draft)
    if workload.is_true(ADMITTED):
        spent = max(0, int(draft.now - draft.changed_at(ADMITTED)))
        draft.update(past_execution_seconds=(workload.past_execution_seconds or 0) + spent)
        draft.set_condition(ADMITTED, False, "NoReservation", "The workload has no reservation")
    if workload.is_true(EVICTED):
        eviction = workload.conditions[EVICTED]
        at_once = workload.active and eviction.reason in REQUEUED_AT_ONCE
        draft.remove_condition(REQUEUED)  # waiting times count from this release
        draft.set_condition(REQUEUED, at_once, eviction.reason, eviction.message)


def _drop_old_pod_set_updates(draft: StatusBuilder) -> None:
    """They outlast an eviction, since restoring a job's template needs them."""
    draft.update(
        checks=tuple(
            check._replace(pod_set_updates=()) if check.state == "Pending" else check
            for check in draft.workload.checks
        )
    )


def _shrink(draft: StatusBuilder, counts: Mapping[str, int]) -> bool:
    admission = draft.workload.admission
    if admission:
        fewer = (_fewer(each, counts.get(each.name, each.count)) for each in admission.assignments)
        draft.update(admission=admission._replace(assignments=tuple(fewer)))
    return draft.workload.admission != admission


def _fewer(assignment: PodSetAssignment, count: int) -> PodSetAssignment:
    if count >= assignment.count:
        return assignment
    usage = {
        resource: -(-amount * count // assignment.count)
        for resource, amount in assignment.usage.items()
    }
    topology = None
    if assignment.topology and count:
        topology = encode(decode(assignment.topology).truncated(count))
    return assignment._replace(count=count, usage=usage, topology=topology)
