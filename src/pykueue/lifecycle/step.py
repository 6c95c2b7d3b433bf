"""Decide the next write to one Workload. This is the reconcile function of its controller.

In Kueue, the scheduler, the Workload controller and each job's reconciler all write a Workload's
status. In pykueue only `next_step` does, so they cannot race. The other two hand in what they know,
as part of a `WorkloadContext`:

- The scheduler hands in a *decision*: reserve this quota, evict, or amend this admission with more
  pods or other nodes. If it has evaluated the Workload and found no room, it hands in a pending
  reason. It reserves quota only for *queued* Workloads: pending ones that no backoff, check or
  `Requeued=False` keeps out.
- The integration that manages the Workload's *owner* (a job, a pod, a pod group or a serving object
  such as a StatefulSet) hands in a report of facts: the work has ended, its pods have stopped, they
  are ready, the job is paused, and so on. `context.owner` is that report, and its field `owner` is
  the object that events are posted on. There is no report if another controller runs the pods.
  That controller then removes the admission after an eviction, as it does under Kueue.

`next_step` does no I/O and keeps no state. It returns at most one write, and the time at which to
call it again. The write carries the resourceVersion that it was decided on. After that write, and
whenever an input changes, the function is called again with the stored Workload. So a transition
that needs several writes takes several steps, and a restart between two of them loses nothing.

**Which write comes next.** The first of these that has something to write ends the step:

1. Set the Finished condition, if the owner reports that the work has ended, or if the Workload is a
   slice whose replacement has quota (see `slices.py`).
2. Remove the finalizer, if the Workload is finished, or if it or its owner is going away and the
   pods have stopped. If the Workload has an owner that no integration manages, that is left to the
   owner's controller.
3. If the Workload is finished, delete it once its retention period is over, after removing any
   finalizer of ours that is left. A Workload that is finished, or is being deleted, never gets past
   this point, so it is never queued or admitted again.
4. Set `spec.active` to false, if an earlier step has set the DeactivationTarget condition. Or else
   remove the ID of a stop that the job's owner may no longer undo (see `resuming.py`).
5. Annotate a Workload that serves, if only its owner shows that. Or else store the default time
   limit of one that the scheduler has decided to admit (see `time_limit.py`).
6. Run all of `_RULES`, and write the status if they changed it. For a Workload that is and stays
   queued, that waits until the scheduler has evaluated it, which saves a write.
7. Update `status.reclaimablePods`, first from the annotation of a slice that has shrunk. Or else
   grant an extension of the time limit.
8. Set `spec.active` to true, if the job's owner has resumed a stop for a limit.
9. Delete the job of a Workload that pykueue deactivated, once its retention period is over.

**The status rules.** Unlike the list above, the rules of item 6 do not stop at the first that
applies. All of them run, in order, on one `StatusBuilder`. Each sees the changes of those before
it, and all changes go out in one write. That is why a Workload without admission checks gets its
quota and is admitted in a single write. The comments in `_RULES` give the reasons for the order.

**Invariants.**

- Eviction does not release quota. It only sets the Evicted condition, on which the integration
  stops the pods. The quota is released in a later step, when the owner reports that they have
  stopped.
- Watches lag, so that report may be stale. A report therefore comes with `evidence`: the reads of
  the job and its pods that would bear it out. A write that releases quota because of the report
  passes those on as `Plan.read_first`. The engine does those reads against the API server, calls
  `next_step` again, and sends the write only if it is still wanted. Reclaimable pods need no reads,
  since a pod that has finished for good stays so.
- Only a person reactivates a Workload. Item 8 does it for one who may not edit the Workload.
- No state is a dead end, unless the Workload is finished or being deleted. From any other
  combination of conditions, including those that Kueue or a person left behind, the steps lead back
  to running, provided that there is quota, checks pass, and a person reactivates what was
  deactivated.

**Example.** A running Job is preempted, and later admitted again. Each row is one call.

  What is new in the context        The write
  --------------------------------  -------------------------------------------------------------
  the scheduler decides to evict    Evicted=True, Preempted=True. The quota is still reserved.
  the Job is suspended, pods live   None.
  the owner reports "stopped"       After the reads: status.admission is removed,
                                    QuotaReserved=False, Admitted=False, Requeued=True.
  the scheduler finds no room       The message of QuotaReserved says what is lacking.
  the scheduler decides to reserve  status.admission, QuotaReserved=True, Admitted=True,
                                    Evicted=False, Preempted=False.
"""

from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.records.workload import DEACTIVATION_TARGET, FINISHED, Workload
from pykueue.core import requests
from pykueue.core.owner import FAILED_TO_START
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Write
from pykueue.lifecycle import (
    checks,
    eviction,
    pending,
    provisioning,
    quota,
    readiness,
    resuming,
    slices,
    time_limit,
    waiting,
)
from pykueue.lifecycle.status_builder import StatusBuilder, WorkloadContext
from pykueue.lifecycle.status_write import reclaimable_write, status_write

_RULES = (
    # This reads conditions that a reservation would replace, and sets the time that it reports.
    waiting.restart_wait_if_let_in_by_others,
    # The scheduler's decision comes next, and the rules below act on the admission that it sets.
    # It is dropped if the Workload has been edited or deactivated since the scheduler saw it.
    quota.apply_decision,
    # The rules below must know that a slice has pods, even if it is not admitted.
    slices.note_inherited_pods,
    # Which admission checks apply depends on the flavors just assigned. They must be listed before
    # the rule that admits, which would otherwise find no check to wait for.
    checks.sync_with_cluster_queue,
    # These reasons to stop come before the rule that admits, which skips a Workload that has to
    # stop. Deactivation comes before draining, so that its reason is the one shown if both apply.
    checks.apply_retry_or_rejection,
    eviction.evict_if_inactive,
    eviction.evict_if_queue_drains,
    eviction.evict_if_outgrown,
    eviction.deactivate_if_too_many_pods,
    # This is for a Workload that has quota but is not admitted yet. It has no pods to wait for.
    quota.release_if_queue_is_unavailable,
    # A check that becomes Ready here admits the Workload in the same write.
    provisioning.answer_checks,
    quota.admit_when_checks_are_ready,
    # This keeps the WaitingForReplacementPods condition of a pod group up to date.
    readiness.sync_waiting_for_replacement,
    # A release waits for reads, and those must not delay an eviction. So this rule does nothing if
    # a rule above has changed anything: that is written first, and the release in the next step.
    # The rules below that evict have nothing to do once the quota is released.
    quota.release_when_stopped,
    # PodsReady is brought up to date before its timeouts, so pods that have just become ready are
    # not evicted. The maximum execution time comes before those timeouts too, so a Workload that
    # has passed both is deactivated, and not requeued with a backoff.
    readiness.sync_pods_ready,
    time_limit.enforce_time_limit,
    readiness.enforce_pods_ready_timeouts,
    # A release adds to the accumulated execution time, so this reset has to follow it.
    time_limit.reset_exceeded_execution_time,
    # Only now is it known whether a scale-up has to wait.
    waiting.record_scale_up,
    # The last two are for a Workload without quota. One puts it back in its queue when nothing
    # keeps it out any more. The other writes why it waits, given all that the rules above did.
    pending.requeue,
    pending.record_pending_reason,
)


class Step(NamedTuple):
    """What `next_step` returns."""

    plan: Plan
    # True if the plan's write contains the scheduler's decision.
    carries_decision: bool = False
    # True if the next step is to write the decision. If there was one and both of these are false,
    # the caller discards it, and the scheduler considers the Workload afresh.
    keeps_decision: bool = False


def next_step(workload: Workload, context: WorkloadContext, now: float) -> Step:
    """Return the next write for a stored Workload, if any, and when to look at it again.

    `now` is in seconds since the epoch, like every time in the engine.
    """
    builder = StatusBuilder(workload, context, now)
    owner = context.owner
    if owner and owner.valid_until is not None:
        # The report changes at that time with no event, as when a pod's grace period runs out.
        builder.is_due(owner.valid_until)  # Asking sets the time at which to wake.
    write = _next_write(builder)
    # A write that leaves a queued Workload queued is only informative, so the engine may send more
    # urgent writes first. One that starts a wait would store a wrong time if it were deferred.
    status_changed = builder.workload is not workload  # A change replaces the builder's record.
    stays_queued = workload.is_queued and builder.workload.is_queued
    same_wait = workload.queued_since == builder.workload.queued_since
    deferrable = status_changed and stays_queued and same_wait
    plan = Plan(
        writes=(write,) if write else (),
        read_first=builder.evidence,
        events=time_limit.refusal_events(builder),
        wake_at=builder.wake_at,
        deferrable=deferrable,
    )
    return Step(plan, builder.carries_decision, builder.keeps_decision)


def _next_write(builder: StatusBuilder) -> Write | None:
    """Return the first write that is due, in the order of the list at the top of this module."""
    if (
        write := _finish(builder)
        or slices.finish_if_replaced(builder)
        or _remove_finalizer(builder)
    ):
        return write
    if builder.stored.is_finished:
        return _delete_finished(builder)
    if builder.stored.meta.deleting:
        return None
    return (
        _deactivate(builder)
        or resuming.drop_outdated_stop_id(builder)
        or time_limit.annotate_if_serving(builder)
        or time_limit.store_decided_limit(builder)
        or _update_status(builder)
        or slices.store_annotated_reclaimable(builder)
        or _update_reclaimable_pods(builder)
        or time_limit.grant_extension(builder)
        or resuming.reactivate_if_resumed(builder)
        or _delete_deactivated_owner(builder)
    )


def _finish(builder: StatusBuilder) -> Write | None:
    """Set the Finished condition if the owner reports that the work has ended.

    A finished Workload keeps `status.admission` but is no longer charged, so this write frees
    quota, and waits for the owner's reads.
    """
    owner, meta = builder.context.owner, builder.stored.meta
    if owner is None or owner.ended is None or builder.stored.is_finished:
        return None
    if meta.deleting and owner.stopped and names.IN_USE_FINALIZER in meta.finalizers:
        return None  # removing the finalizer will make the Workload vanish
    builder.set_condition(FINISHED, True, owner.ended.reason, owner.ended.message)
    builder.evidence = owner.evidence
    if owner.owner:
        message = f"Workload '{meta.namespace}/{meta.name}' is declared finished"
        builder.events.append(Event(*owner.owner, "FinishedWorkload", message))
    return status_write(builder.stored, builder.workload, builder.events)


def _remove_finalizer(builder: StatusBuilder) -> Write | None:
    """Remove the in-use finalizer if it is no longer needed.

    The finalizer keeps a deleted Workload in existence, and so keeps its quota charged, for as long
    as its pods may run. A finished Workload is not charged, and needs no finalizer.
    """
    workload, owner = builder.stored, builder.context.owner
    if names.IN_USE_FINALIZER not in workload.meta.finalizers:
        return None
    if owner is None:
        # No integration manages this Workload. If it has an owner reference all the same, the
        # controller of that owner removes the finalizer.
        needed = bool(workload.meta.owners) or not (workload.meta.deleting or workload.is_finished)
    else:
        # An owner is departing if it is gone, is being deleted or has ended.
        going = workload.meta.deleting or owner.departing
        needed = not (workload.is_finished or (going and owner.stopped))
    if needed:
        return None
    if owner and workload.has_quota_reservation:
        builder.evidence = owner.evidence
    return requests.set_finalizer(WORKLOAD, workload.meta, names.IN_USE_FINALIZER, present=False)


def _deactivate(builder: StatusBuilder) -> Write | None:
    """Set `spec.active` to false if the Workload has the DeactivationTarget condition.

    Spec and status cannot change in one write. So a rule first stores the cause in that condition,
    this write follows, and in a third step `evict_if_inactive` evicts the Workload with that cause.
    """
    workload = builder.stored
    if workload.active and workload.is_true(DEACTIVATION_TARGET):
        return requests.patch(WORKLOAD, workload.meta, resuming.deactivation_patch(workload))
    return None


def _update_status(builder: StatusBuilder) -> Write | None:
    """Run all the rules, and return the write of the new status if they changed it."""
    for rule in _RULES:
        rule(builder)
    old, new = builder.stored, builder.workload
    # A queued Workload that the scheduler has not evaluated yet may well get quota next. Its other
    # changes, such as a new list of checks, go out with that write or with its pending reason.
    premature = old.is_queued and new.is_queued and builder.context.pending_reason is None
    if new == old or premature:
        builder.workload = old
        return None
    return status_write(old, new, builder.events)


def _update_reclaimable_pods(builder: StatusBuilder) -> Write | None:
    """Record how many pods of each pod set have finished for good, which releases their quota.

    This is a write of its own, because Kueue keeps that field under a separate field manager.
    """
    workload, owner = builder.stored, builder.context.owner
    if owner is None or owner.reclaimable is None:
        return None
    if not builder.context.settings.enabled("ReclaimablePods"):
        return None
    # While quota is reserved no count may fall, since the released part may be in use by now.
    floor = workload.reclaimable if workload.admission else {}
    counts = {}
    for pod_set in workload.pod_sets:
        reported = max(owner.reclaimable.get(pod_set.name, 0), floor.get(pod_set.name, 0))
        if count := min(reported, pod_set.count):
            counts[pod_set.name] = count
    stored = {name: count for name, count in workload.reclaimable.items() if count}
    return None if counts == stored else reclaimable_write(workload, counts)


def _delete_finished(builder: StatusBuilder) -> Write | None:
    """Delete a finished Workload once the retention period `afterFinished` is over."""
    retention, meta = builder.context.settings.retain_finished, builder.stored.meta
    if retention is None:
        return None
    if meta.owners and builder.reason_of(FINISHED) == FAILED_TO_START:
        return None  # its job would get a new Workload, and fail to start again and again
    if builder.context.has_live_pods:
        return None  # the Workload may be the only evidence that those pods belong to a queue
    if builder.context.is_needed_by_chain:
        return None
    if not builder.is_due(builder.changed_at(FINISHED) + retention):
        return None
    if names.IN_USE_FINALIZER in meta.finalizers:  # Another controller has not removed it in time.
        return requests.set_finalizer(WORKLOAD, meta, names.IN_USE_FINALIZER, present=False)
    event = Event(WORKLOAD, meta, "Deleted", "Deleted finished workload due to elapsed retention")
    return None if meta.deleting else requests.delete(WORKLOAD, meta, [event])


def job_deleted_at(workload: Workload, context: WorkloadContext) -> float | None:
    """Return when `afterDeactivatedByKueue` is over for a Workload's job, if it applies.

    It does only if the manager did the deactivation. A job that a person deactivated stays.
    """
    retention, report = context.settings.retain_deactivated, context.owner
    if retention is None or report is None or report.owner is None or workload.active:
        return None
    kind, meta = report.owner
    if kind is not POD and workload.meta.controller is None:
        # The owner is a serving object, which has other Workloads or will want this one again.
        return None
    evicted = workload.eviction
    if evicted is None or evicted.deactivation_cause is None or meta.deleting:
        return None
    return evicted.evicted_at + retention


def _delete_deactivated_owner(builder: StatusBuilder) -> Write | None:
    """Delete the job of a deactivated Workload once its retention period is over."""
    moment, report = job_deleted_at(builder.stored, builder.context), builder.context.owner
    if moment is None or report is None or report.owner is None or not builder.is_due(moment):
        return None
    kind, meta = report.owner
    event = Event(kind, meta, "Deleted", "Deleted job: deactivation retention period expired")
    return requests.delete(kind, meta, [event])
