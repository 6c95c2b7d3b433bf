"""Telling a Workload to stop: eviction, deactivation and stop policies."""

from pykueue.api import kueue_messages
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.workload import DEACTIVATION_TARGET, EVICTED, PREEMPTED, REQUEUED, Workload
from pykueue.core.decisions import Evict
from pykueue.core.requests import Event
from pykueue.lifecycle.status_builder import StatusBuilder

DEACTIVATED = "Deactivated"
DEACTIVATED_DUE_TO = DEACTIVATED + "DueTo"
REQUEUED_AT_ONCE = ("Preempted", "NodeFailures")
_SECONDS_TO_SCALE_DOWN = 5


def evict(draft: StatusBuilder, reason: str, message: str, cause: str = "") -> None:
    """The quota stays until the pods have stopped."""
    shown = DEACTIVATED_DUE_TO + cause if reason == DEACTIVATED and cause else reason
    draft.remove_condition(EVICTED)  # each eviction has a time of its own
    draft.set_condition(EVICTED, True, shown, message)
    counts = draft.workload.evictions
    draft.update(
        evictions={**counts, (reason, cause): counts.get((reason, cause), 0) + 1},
        unhealthy_nodes=(),
    )
    reset_ready_checks(draft)
    if draft.workload.admission:
        draft.add_event(f"EvictedDueTo{shown}", message)


def reset_ready_checks(draft: StatusBuilder) -> None:
    """A check's approval is for one reservation only."""
    checks = draft.workload.checks
    draft.update(checks=tuple(c.reset(draft.now) if c.state == "Ready" else c for c in checks))


def apply_eviction_decision(draft: StatusBuilder, decision: Evict) -> None:
    evict(draft, decision.reason, decision.message)
    if decision.preemption:
        draft.set_condition(PREEMPTED, True, decision.preemption.reason, decision.message)
        _announce_preemption(draft, decision.preemption.preemptor, decision.message)


def _announce_preemption(draft: StatusBuilder, preemptor: Workload, message: str) -> None:
    """Both events go with the victim's write, so the preemptor's never tells of one that failed."""
    victim, meta = draft.stored, draft.stored.meta
    priorities = "; ".join(
        kueue_messages.EFFECTIVE_PRIORITY.format(role=role, priority=workload.priority)
        for role, workload in (("preemptor", preemptor), ("preemptee", victim))
    )
    draft.add_event("Preempted", f"{message}; {priorities}")
    queue = victim.admission.cluster_queue if victim.admission else ""
    note = kueue_messages.PREEMPTED_WORKLOAD.format(
        namespace=meta.namespace, name=meta.name, uid=meta.uid, queue=queue
    )
    draft.events.append(
        Event(WORKLOAD, preemptor.meta, "PreemptedWorkload", f"{note}; {priorities}")
    )


def mark_for_deactivation(draft: StatusBuilder, cause: str, message: str) -> bool:
    """Status and spec cannot change in one write, so the cause is stored first."""
    marked = draft.workload.is_true(DEACTIVATION_TARGET)
    return not marked and draft.set_condition(DEACTIVATION_TARGET, True, cause, message)


def deactivate_if_too_many_pods(draft: StatusBuilder) -> None:
    """Only the job's owner can mend that, so it is not queued again by itself."""
    overrun, owner = draft.context.too_many_pods, draft.context.owner
    if owner and owner.outdated:
        return  # it was scaled up in the open, and is being stopped to be queued for its new size
    if (
        overrun
        and draft.workload.may_run_pods
        and draft.is_due(overrun.since + _SECONDS_TO_SCALE_DOWN)
    ):
        draft.evidence = overrun.evidence
        mark_for_deactivation(draft, "TooManyPods", overrun.cause)


def evict_if_inactive(draft: StatusBuilder) -> None:
    """Evict an inactive Workload, and wipe what would count against it once reactivated."""
    workload = draft.workload
    if workload.active:
        return
    target = workload.conditions.get(DEACTIVATION_TARGET)
    requeued_since = workload.admission is None and workload.is_true(REQUEUED)
    message = "The workload is deactivated"
    if target and target.is_true:
        evict(draft, DEACTIVATED, f"{message} due to {target.message}", target.reason)
    elif requeued_since or not workload.is_true(EVICTED):
        evict(draft, DEACTIVATED, message)
    if workload.admission is None and draft.workload is not workload:
        eviction = draft.workload.conditions[EVICTED]
        draft.set_condition(REQUEUED, False, eviction.reason, eviction.message)
    draft.remove_condition(DEACTIVATION_TARGET)
    checks = draft.workload.checks
    draft.update(
        requeue_count=None,
        requeue_at=None,
        checks=tuple(c if c.state == "Pending" else c.reset(draft.now) for c in checks),
    )


def evict_if_queue_drains(draft: StatusBuilder) -> None:
    if not draft.workload.is_admitted or draft.workload.is_true(EVICTED):
        return
    local, cluster = draft.context.local_queue, draft.context.cluster_queue
    if local and local.stop_policy == "HoldAndDrain":
        evict(draft, "LocalQueueStopped", "The LocalQueue is stopped")
    elif cluster and cluster.spec.stop_policy == "HoldAndDrain":
        evict(draft, "ClusterQueueStopped", "The ClusterQueue is stopped")
