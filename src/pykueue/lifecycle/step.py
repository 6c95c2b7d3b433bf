"""The one function from a Workload's state to its next step. Every state has an answer."""

from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.records.workload import DEACTIVATION_TARGET, FINISHED, Workload
from pykueue.core import requests
from pykueue.core.owner import FAILED_TO_START
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Write
from pykueue.lifecycle import checks, eviction, pending, quota, readiness, time_limit
from pykueue.lifecycle.status_builder import StatusBuilder, WorkloadContext
from pykueue.lifecycle.status_write import reclaimable_write, status_write

# Each rule sees what the ones before it changed, and all their changes go out in one write.
_RULES = (
    quota.apply_decision,
    checks.sync_with_cluster_queue,
    checks.apply_retry_or_rejection,
    eviction.evict_if_inactive,
    eviction.evict_if_queue_drains,
    eviction.deactivate_if_too_many_pods,
    quota.release_if_queue_is_unavailable,
    quota.admit_when_checks_are_ready,
    readiness.sync_waiting_for_replacement,
    quota.release_when_stopped,
    readiness.sync_pods_ready,
    time_limit.enforce_time_limit,
    readiness.enforce_pods_ready_timeouts,
    time_limit.reset_exceeded_execution_time,
    pending.requeue,
    pending.record_wait_reason,
)


class Step(NamedTuple):
    plan: Plan
    carries_decision: bool = False  # the plan's write holds the scheduler's decision


def next_step(workload: Workload, context: WorkloadContext, now: float) -> Step:
    builder = StatusBuilder(workload, context, now)
    owner = context.owner
    if owner and owner.valid_until is not None:
        builder.is_due(owner.valid_until)  # asked only to set the time at which to wake
    write = _next_write(builder)
    # A write that leaves a queued Workload queued only says why it waits, which is not urgent.
    status_changed = builder.workload is not workload
    deferrable = status_changed and workload.is_queued and builder.workload.is_queued
    plan = Plan(
        writes=(write,) if write else (),
        read_first=builder.evidence,
        wake_at=builder.wake_at,
        deferrable=deferrable,
    )
    return Step(plan, builder.carries_decision)


def _next_write(builder: StatusBuilder) -> Write | None:
    if write := _finish(builder) or _remove_finalizer(builder):
        return write
    if builder.stored.is_finished:
        return _delete_finished(builder)
    if builder.stored.meta.deleting:
        return None
    return (
        _deactivate(builder)
        or _update_status(builder)
        or _update_reclaimable_pods(builder)
        or _delete_deactivated_owner(builder)
    )


def _finish(builder: StatusBuilder) -> Write | None:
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
    """The finalizer keeps a Workload, and so its charge, for as long as its pods may run."""
    workload, owner = builder.stored, builder.context.owner
    if names.IN_USE_FINALIZER not in workload.meta.finalizers:
        return None
    if owner is None:
        # If it has an owner that we do not know, that owner's controller removes the finalizer.
        needed = bool(workload.meta.owners) or not (workload.meta.deleting or workload.is_finished)
    else:
        going = workload.meta.deleting or owner.departing
        needed = not (workload.is_finished or (going and owner.stopped))
    if needed:
        return None
    if owner and workload.has_quota_reservation:
        builder.evidence = owner.evidence
    return requests.set_finalizer(WORKLOAD, workload.meta, names.IN_USE_FINALIZER, present=False)


def _deactivate(builder: StatusBuilder) -> Write | None:
    """The only write to `spec.active`, and it only ever turns it off."""
    workload = builder.stored
    if workload.active and workload.is_true(DEACTIVATION_TARGET):
        return requests.patch(WORKLOAD, workload.meta, {"spec": {"active": False}})
    return None


def _update_status(builder: StatusBuilder) -> Write | None:
    for rule in _RULES:
        rule(builder)
    old, new = builder.stored, builder.workload
    # One that has not been judged yet is likely to be admitted next, in a write that says it all.
    premature = old.is_queued and new.is_queued and builder.context.wait is None
    if new == old or premature:
        builder.workload = old
        return None
    return status_write(old, new, builder.events)


def _update_reclaimable_pods(builder: StatusBuilder) -> Write | None:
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
    retention, meta = builder.context.settings.retain_finished, builder.stored.meta
    if retention is None:
        return None
    if meta.owners and builder.reason_of(FINISHED) == FAILED_TO_START:
        return None  # its job would get a new Workload, and fail to start again and again
    if builder.context.has_live_pods:
        return None  # the Workload may be the only evidence that those pods belong to a queue
    if not builder.is_due(builder.changed_at(FINISHED) + retention):
        return None
    if names.IN_USE_FINALIZER in meta.finalizers:
        return requests.set_finalizer(WORKLOAD, meta, names.IN_USE_FINALIZER, present=False)
    event = Event(WORKLOAD, meta, "Deleted", "Deleted finished workload due to elapsed retention")
    return None if meta.deleting else requests.delete(WORKLOAD, meta, [event])


def _delete_deactivated_owner(builder: StatusBuilder) -> Write | None:
    retention, report = builder.context.settings.retain_deactivated, builder.context.owner
    if retention is None or report is None or report.owner is None or builder.stored.active:
        return None
    kind, meta = report.owner
    if kind is not POD and builder.stored.meta.controller is None:
        return None  # a serving object, which has other Workloads or will want this one again
    evicted = builder.stored.eviction
    if evicted is None or evicted.deactivation_cause is None or meta.deleting:
        return None
    if not builder.is_due(evicted.evicted_at + retention):
        return None
    event = Event(kind, meta, "Deleted", "Deleted job: deactivation retention period expired")
    return requests.delete(kind, meta, [event])
