"""The one function from a Workload's state to its next step. Every state has an answer."""

from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.records.workload import DEACTIVATION_TARGET, EVICTED, FINISHED, Workload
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


def next_step(workload: Workload, situation: WorkloadContext, now: float) -> Step:
    draft = StatusBuilder(workload, situation, now)
    owner = situation.owner
    if owner and owner.valid_until is not None:
        draft.is_due(owner.valid_until)
    write = _finish(draft) or _drop_finalizer(draft)
    if write is None and workload.is_finished:
        write = _delete_finished(draft)
    elif write is None and not workload.meta.deleting:
        write = _deactivate(draft) or _update_status(draft) or _reclaim(draft)
        write = write or _delete_deactivated_owner(draft)
    lazy = workload.is_queued and draft.workload.is_queued and draft.workload is not workload
    plan = Plan((write,) if write else (), draft.evidence, wake_at=draft.wake_at, deferrable=lazy)
    return Step(plan, draft.carries_decision)


def _finish(draft: StatusBuilder) -> Write | None:
    owner, meta = draft.context.owner, draft.stored.meta
    if owner is None or owner.ended is None or draft.stored.is_finished:
        return None
    if meta.deleting and owner.stopped and names.IN_USE_FINALIZER in meta.finalizers:
        return None  # it is about to go anyway
    draft.set_condition(FINISHED, True, *owner.ended)
    draft.evidence = owner.evidence
    if owner.owner:
        message = f"Workload '{meta.namespace}/{meta.name}' is declared finished"
        draft.events.append(Event(*owner.owner, "FinishedWorkload", message))
    return status_write(draft.stored, draft.workload, draft.events)


def _drop_finalizer(draft: StatusBuilder) -> Write | None:
    """The finalizer keeps a Workload, and so its charge, for as long as its pods may run."""
    workload, owner = draft.stored, draft.context.owner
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
        draft.evidence = owner.evidence
    return requests.set_finalizer(WORKLOAD, workload.meta, names.IN_USE_FINALIZER, False)


def _deactivate(draft: StatusBuilder) -> Write | None:
    """The only write to `spec.active`, and it only ever turns it off."""
    workload = draft.stored
    if workload.active and workload.is_true(DEACTIVATION_TARGET):
        return requests.patch(WORKLOAD, workload.meta, {"spec": {"active": False}})
    return None


def _update_status(draft: StatusBuilder) -> Write | None:
    for rule in _RULES:
        rule(draft)
    old, new = draft.stored, draft.workload
    # One that has not been judged yet is likely to be admitted next, in a write that says it all.
    premature = old.is_queued and new.is_queued and draft.context.wait is None
    if new == old or premature:
        draft.workload = old
        return None
    return status_write(old, new, draft.events)


def _reclaim(draft: StatusBuilder) -> Write | None:
    workload, owner = draft.stored, draft.context.owner
    if owner is None or owner.reclaimable is None:
        return None
    if not draft.context.settings.enabled("ReclaimablePods"):
        return None
    # Quota that was given back may be someone else's by now.
    floor = workload.reclaimable if workload.admission else {}
    counts = {
        each.name: min(
            each.count, max(owner.reclaimable.get(each.name, 0), floor.get(each.name, 0))
        )
        for each in workload.pod_sets
    }
    counts = {name: count for name, count in counts.items() if count}
    stored = {name: count for name, count in workload.reclaimable.items() if count}
    return None if counts == stored else reclaimable_write(workload, counts)


def _delete_finished(draft: StatusBuilder) -> Write | None:
    retention, meta = draft.context.settings.retain_finished, draft.stored.meta
    # Without it, a job that cannot start would be queued and admitted again and again.
    is_needed = bool(meta.owners) and draft.reason_of(FINISHED) == FAILED_TO_START
    is_needed |= draft.context.has_live_pods  # it may be all that says that they were queued
    if retention is None or is_needed or not draft.is_due(draft.changed_at(FINISHED) + retention):
        return None
    if names.IN_USE_FINALIZER in meta.finalizers:
        return requests.set_finalizer(WORKLOAD, meta, names.IN_USE_FINALIZER, False)
    event = Event(WORKLOAD, meta, "Deleted", "Deleted finished workload due to elapsed retention")
    return None if meta.deleting else requests.delete(WORKLOAD, meta, [event])


def _delete_deactivated_owner(draft: StatusBuilder) -> Write | None:
    retention, report = draft.context.settings.retain_deactivated, draft.context.owner
    if retention is None or report is None or report.owner is None or draft.stored.active:
        return None
    kind, meta = report.owner
    if kind is not POD and draft.stored.meta.controller is None:
        return None  # a serving object, which has other Workloads or will want this one again
    by_us = (draft.reason_of(EVICTED) or "").startswith(eviction.DEACTIVATED_DUE_TO)
    if not by_us or meta.deleting or not draft.is_due(draft.changed_at(EVICTED) + retention):
        return None
    event = Event(kind, meta, "Deleted", "Deleted job: deactivation retention period expired")
    return requests.delete(kind, meta, [event])
