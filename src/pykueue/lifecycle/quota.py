"""The rules that reserve quota for a Workload, admit it, and release its quota.

A Workload is charged for as long as it has `status.admission` and is not finished. The scheduler
may give released quota to someone else at once. So if the admission were removed while pods still
run, the cluster would run more than its quota. If it were never removed, the quota would be lost.

Quota is reserved only on a decision of the scheduler (`apply_decision`). The Workload is admitted
when, in addition, all its checks are Ready and its topology assignment is complete
(`admit_when_checks_are_ready`). Only then may pods start.

Two rules remove an admission:

- `release_if_queue_is_unavailable` is for a Workload that is not admitted yet, and whose queue is
  stopped or gone. No pod has started, so the quota is released at once. A slice that has inherited
  pods is left out (see `slices.py`).
- `release_when_stopped` is for every other case. It needs both a reason to release (the Workload is
  evicted, or its job has changed or wants no quota for now) and the integration's report that the
  pods have stopped. Its write waits for reads that bear this report out.

If no integration manages the job, there is no such report. That Workload keeps its quota after an
eviction until its own controller removes the admission. Quota also comes back when a Workload
finishes, is deleted or has reclaimable pods: see `step.py`.

For example, a Job with one admission check runs for 300 s, and is then preempted:

  Step                            admission  QuotaReserved  Admitted  Evicted  Requeued
  the scheduler reserves quota    set        True
  the check becomes Ready         set        True           True
  the scheduler evicts it         set        True           True      True
  its pods have stopped 20 s on   removed    False          False     True     True

The eviction also resets the check to Pending, and the release adds 320 s to the execution time.
"""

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
from pykueue.lifecycle.slices import take_over_run
from pykueue.lifecycle.status_builder import StatusBuilder
from pykueue.lifecycle.time_limit import is_as_decided
from pykueue.lifecycle.waiting import restart_wait


def apply_decision(builder: StatusBuilder) -> None:
    """Apply the scheduler's decision to reserve quota, to amend the admission or to evict.

    The decision is ignored if the Workload's spec or admission has changed since the scheduler saw
    it, or if it no longer makes sense. The scheduler then decides again.
    """
    decision, workload = builder.context.decision, builder.workload
    if decision is None or decision.workload.admission != workload.admission:
        return
    owner = builder.context.owner
    unedited = decision.workload.meta.generation == workload.meta.generation
    match decision:
        case Reserve() if workload.is_queued and not cannot_use_quota(owner):
            replaced = builder.context.replaced
            is_too_late = builder.context.outgrown or (replaced and replaced.must_release_quota)
            # Without its base, it would take quota of which the scheduler has checked only a part.
            has_lost_base = decision.replaces is not None and replaced is None
            if is_as_decided(workload, decision) and not (is_too_late or has_lost_base):
                _reserve(builder, decision)
        case Amend() if unedited and not workload.must_release_quota:
            builder.update(admission=decision.admission, unhealthy_nodes=decision.unhealthy_nodes)
        case Evict() if decision.preemption and _has_begun_its_min_run_time(builder, decision):
            pass
        case Evict() if unedited and not workload.is_true(EVICTED):
            apply_eviction_decision(builder, decision)
    builder.carries_decision = builder.workload is not workload


def _has_begun_its_min_run_time(builder: StatusBuilder, decision: Evict) -> bool:
    """Say whether a victim that waited for its checks has been admitted since it was chosen."""
    queue, is_new = builder.context.cluster_queue, not decision.workload.is_admitted
    is_protected = queue is not None and queue.spec.annotations.min_run_time > 0
    return is_protected and is_new and builder.workload.is_admitted


def _reserve(builder: StatusBuilder, decision: Reserve) -> None:
    """Set the admission and QuotaReserved, and end the conditions of an earlier eviction."""
    workload, queue = builder.workload, decision.admission.cluster_queue
    builder.update(admission=decision.admission, resource_requests={})
    _drop_old_pod_set_updates(builder)
    builder.set_condition(
        QUOTA_RESERVED, True, QUOTA_RESERVED, f"Quota reserved in ClusterQueue {queue}"
    )
    if workload.is_true(ADMITTED):  # another controller removed the admission, but not this
        builder.remove_condition(ADMITTED)
    for kind in (EVICTED, PREEMPTED):
        if workload.is_true(kind):
            previously = f"Previously: {workload.conditions[kind].message}"
            builder.set_condition(kind, False, QUOTA_RESERVED, previously)
    if PODS_READY in workload.conditions:
        mark_waiting_for_start(builder)
    take_over_run(builder)
    waited = max(0, builder.now - workload.queued_since)
    message = f"Quota reserved in ClusterQueue {queue}, wait time since queued was {waited:.0f}s"
    builder.add_event(QUOTA_RESERVED, message)


def admit_when_checks_are_ready(builder: StatusBuilder) -> None:
    """Set Admitted on a Workload that has quota, once every admission check is Ready.

    It is not admitted while it must release its quota, while its ClusterQueue is missing, or while
    its topology assignment waits for the second pass.
    """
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
        reserved_at = builder.changed_at(QUOTA_RESERVED)
        waited = max(0, builder.now - reserved_at) if builder.stored.admission else 0
        detail = f"wait time since reservation was {waited:.0f}s"
        if (since := workload.running_since) is not None:  # It goes on with an earlier slice's run.
            builder.backdate(ADMITTED, since)
            builder.remove_condition(PODS_READY)  # Its new pods could not start before.
            detail = "and the job's new pods may start"
        builder.add_event(ADMITTED, f"Admitted by ClusterQueue {queue}, {detail}")


def release_if_queue_is_unavailable(builder: StatusBuilder) -> None:
    """Release the quota of a Workload that is not admitted, if its queue is stopped or gone.

    Such a Workload has no pods yet, so there is nothing to wait for.
    """
    workload, context = builder.stored, builder.context
    if workload.admission is None or builder.workload.running_since is not None:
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
    """Release the quota of an evicted, on-hold or outdated Workload once its pods have stopped.

    This is the only rule that removes the admission of a Workload that may have had pods. It also
    shrinks the admission of a serving object that has been scaled down.
    """
    owner, stored = builder.context.owner, builder.stored
    if owner is None or stored.admission is None or builder.workload is not stored:
        return  # other changes are written first, so that they do not wait for the reads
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
    """Remove the admission, and set QuotaReserved to false with this reason and message.

    After a preemption or a node failure the Workload is requeued in the same write. After any other
    eviction Requeued is false, until `pending.requeue` finds that nothing keeps the Workload out.
    """
    workload = builder.workload
    builder.update(admission=None, unhealthy_nodes=())
    builder.set_condition(QUOTA_RESERVED, False, reason, message)
    reset_ready_checks(builder)
    _drop_old_pod_set_updates(builder)
    if (since := workload.running_since) is not None:
        spent = max(0, int(builder.now - since))
        builder.remove_condition(ADMITTED)  # It may be false already, and needs a new time.
        builder.update(past_execution_seconds=(workload.past_execution_seconds or 0) + spent)
        builder.set_condition(ADMITTED, False, "NoReservation", "The workload has no reservation")
    if workload.is_true(EVICTED):
        eviction = workload.conditions[EVICTED]
        at_once = workload.active and eviction.reason in REQUEUED_AT_ONCE
        builder.remove_condition(REQUEUED)  # waiting times count from this release
        builder.set_condition(REQUEUED, at_once, eviction.reason, eviction.message)
    elif reason != ON_HOLD:
        restart_wait(builder, "QuotaReleased", message)


def _drop_old_pod_set_updates(builder: StatusBuilder) -> None:
    """Remove the podSetUpdates of the checks that are Pending.

    An eviction resets a check but leaves its updates, since restoring the job's template needs
    them. Once the quota is released, or reserved anew, they are out of date.
    """
    builder.update(
        checks=tuple(
            check._replace(pod_set_updates=()) if check.state == "Pending" else check
            for check in builder.workload.checks
        )
    )


def _shrink(builder: StatusBuilder, counts: Mapping[str, int]) -> bool:
    """Lower the admission to these pod counts, by pod set, and return whether that changed it."""
    admission = builder.workload.admission
    if admission:
        shrunk = (
            _shrunk_assignment(each, counts.get(each.name, each.count))
            for each in admission.assignments
        )
        builder.update(admission=admission._replace(assignments=tuple(shrunk)))
    return builder.workload.admission != admission


def _shrunk_assignment(assignment: PodSetAssignment, count: int) -> PodSetAssignment:
    """Return the assignment for at most `count` pods, with usage and domains cut to match."""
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
