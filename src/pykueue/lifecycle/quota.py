"""Taking quota, being admitted, and giving quota back."""

from collections.abc import Mapping

from pykueue.api.decisions import Amend, Evict, Reserve
from pykueue.api.records.admission import Assignment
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
from pykueue.lifecycle.draft import Draft
from pykueue.lifecycle.eviction import REQUEUED_AT_ONCE, carry_out_eviction, withdraw_approvals
from pykueue.lifecycle.owner import is_held
from pykueue.lifecycle.readiness import await_start


def carry_out_decision(draft: Draft) -> None:
    """Only if the Workload is still as the scheduler saw it. If not, it decides again."""
    decision, workload = draft.situation.decision, draft.workload
    if decision is None or decision.workload.admission != workload.admission:
        return
    unedited = decision.workload.meta.generation == workload.meta.generation
    match decision:
        case Reserve() if unedited and workload.is_queued and not is_held(draft.situation.owner):
            _reserve(draft, decision)
        case Amend() if unedited and not workload.is_leaving:
            draft.change(admission=decision.admission, unhealthy_nodes=decision.unhealthy_nodes)
        case Evict() if unedited and not workload.has(EVICTED):
            carry_out_eviction(draft, decision)
    draft.carries_decision = draft.workload is not workload


def _reserve(draft: Draft, decision: Reserve) -> None:
    workload, queue = draft.workload, decision.admission.cluster_queue
    queued_at = draft.since(REQUEUED) if workload.has(REQUEUED) else workload.meta.created_at
    draft.change(admission=decision.admission, shown_requests={})
    _drop_old_pod_set_updates(draft)
    draft.set(QUOTA_RESERVED, True, QUOTA_RESERVED, f"Quota reserved in ClusterQueue {queue}")
    if workload.has(ADMITTED):  # its last owner removed the admission and left this
        draft.unset(ADMITTED)
    for kind in (EVICTED, PREEMPTED):
        if workload.has(kind):
            previously = f"Previously: {workload.conditions[kind].message}"
            draft.set(kind, False, QUOTA_RESERVED, previously)
    if PODS_READY in workload.conditions:
        await_start(draft)
    waited = max(0, draft.now - queued_at)
    message = f"Quota reserved in ClusterQueue {queue}, wait time since queued was {waited:.0f}s"
    draft.announce(QUOTA_RESERVED, message)


def admit_when_cleared(draft: Draft) -> None:
    workload = draft.workload
    if workload.admission is None or workload.has(ADMITTED) or workload.is_leaving:
        return
    if draft.situation.cluster_queue is None or workload.admission.awaits_topology:
        return
    if all(check.state == "Ready" for check in workload.checks):
        queue = workload.admission.cluster_queue
        draft.set(QUOTA_RESERVED, True, QUOTA_RESERVED, f"Quota reserved in ClusterQueue {queue}")
        draft.set(ADMITTED, True, ADMITTED, "The workload is admitted")
        waited = max(0, draft.now - draft.since(QUOTA_RESERVED)) if draft.stored.admission else 0
        message = f"Admitted by ClusterQueue {queue}, wait time since reservation was {waited:.0f}s"
        draft.announce(ADMITTED, message)


def cancel_reservation_of_closed_queue(draft: Draft) -> None:
    """A Workload that was never admitted has no pods, so its quota can go back at once."""
    workload, situation = draft.stored, draft.situation
    if workload.admission is None or workload.has(ADMITTED):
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


def release_when_stopped(draft: Draft) -> None:
    """The one rule that frees the quota of a Workload that may have had pods and is not over."""
    owner, stored = draft.situation.owner, draft.stored
    if owner is None or stored.admission is None or draft.workload is not stored:
        return  # what else has changed is written first, since this needs reads
    if owner.stopped and (stored.has(EVICTED) or owner.outdated or owner.hold):
        draft.evidence = owner.evidence
        if owner.hold:
            _release(draft, ON_HOLD, owner.hold)
        elif stored.has(EVICTED):
            _release(draft, "Pending", stored.conditions[EVICTED].message)
        else:
            _release(draft, "Pending", "The job has changed, and is queued again as it is now")
    elif owner.shrink_to and _shrink(draft, owner.shrink_to):
        draft.evidence = owner.evidence


def _release(draft: Draft, reason: str, message: str) -> None:
    workload = draft.workload
    draft.change(admission=None, unhealthy_nodes=())
    draft.set(QUOTA_RESERVED, False, reason, message)
    withdraw_approvals(draft)
    _drop_old_pod_set_updates(draft)
    if workload.has(ADMITTED):
        spent = max(0, int(draft.now - draft.since(ADMITTED)))
        draft.change(past_execution_seconds=(workload.past_execution_seconds or 0) + spent)
        draft.set(ADMITTED, False, "NoReservation", "The workload has no reservation")
    if workload.has(EVICTED):
        eviction = workload.conditions[EVICTED]
        at_once = workload.active and eviction.reason in REQUEUED_AT_ONCE
        draft.unset(REQUEUED)  # waiting times count from this release
        draft.set(REQUEUED, at_once, eviction.reason, eviction.message)


def _drop_old_pod_set_updates(draft: Draft) -> None:
    """They outlast an eviction, since restoring a job's template needs them."""
    draft.change(
        checks=tuple(
            check._replace(pod_set_updates=()) if check.state == "Pending" else check
            for check in draft.workload.checks
        )
    )


def _shrink(draft: Draft, counts: Mapping[str, int]) -> bool:
    admission = draft.workload.admission
    if admission:
        fewer = (_fewer(each, counts.get(each.name, each.count)) for each in admission.assignments)
        draft.change(admission=admission._replace(assignments=tuple(fewer)))
    return draft.workload.admission != admission


def _fewer(assignment: Assignment, count: int) -> Assignment:
    if count >= assignment.count:
        return assignment
    usage = {
        resource: -(-amount * count // assignment.count)
        for resource, amount in assignment.usage.items()
    }
    topology = None
    if assignment.topology and count:
        topology = encode(decode(assignment.topology).first(count))
    return assignment._replace(count=count, usage=usage, topology=topology)
