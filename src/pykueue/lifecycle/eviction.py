"""Telling a Workload to stop: eviction, deactivation and stop policies."""

from pykueue.api import kueue_messages
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.workload import DEACTIVATED as DEACTIVATED
from pykueue.api.records.workload import DEACTIVATED_DUE_TO as DEACTIVATED_DUE_TO
from pykueue.api.records.workload import DEACTIVATION_TARGET, EVICTED, PREEMPTED, REQUEUED, Workload
from pykueue.core.decisions import Evict
from pykueue.core.requests import Event
from pykueue.lifecycle.status_builder import StatusBuilder

REQUEUED_AT_ONCE = ("Preempted", "NodeFailures")
_SECONDS_TO_SCALE_DOWN = 5


def evict(builder: StatusBuilder, reason: str, message: str, cause: str = "") -> None:
    """The quota stays until the pods have stopped."""
    full_reason = DEACTIVATED_DUE_TO + cause if reason == DEACTIVATED and cause else reason
    builder.remove_condition(EVICTED)  # each eviction has a time of its own
    builder.set_condition(EVICTED, True, full_reason, message)
    counts = builder.workload.evictions
    builder.update(
        evictions={**counts, (reason, cause): counts.get((reason, cause), 0) + 1},
        unhealthy_nodes=(),
    )
    reset_ready_checks(builder)
    if builder.workload.admission:
        builder.add_event(f"EvictedDueTo{full_reason}", message)


def reset_ready_checks(builder: StatusBuilder) -> None:
    """A check's approval is for one reservation only."""
    checks = builder.workload.checks
    builder.update(checks=tuple(c.reset(builder.now) if c.state == "Ready" else c for c in checks))


def apply_eviction_decision(builder: StatusBuilder, decision: Evict) -> None:
    evict(builder, decision.reason, decision.message)
    if decision.preemption:
        builder.set_condition(PREEMPTED, True, decision.preemption.reason, decision.message)
        _add_preemption_events(builder, decision.preemption.preemptor, decision.message)


def _add_preemption_events(builder: StatusBuilder, preemptor: Workload, message: str) -> None:
    """Both events go with the victim's write, so the preemptor's never tells of one that failed."""
    victim, meta = builder.stored, builder.stored.meta
    priorities = "; ".join(
        kueue_messages.EFFECTIVE_PRIORITY.format(role=role, priority=workload.priority)
        for role, workload in (("preemptor", preemptor), ("preemptee", victim))
    )
    builder.add_event("Preempted", f"{message}; {priorities}")
    queue = victim.admission.cluster_queue if victim.admission else ""
    note = kueue_messages.PREEMPTED_WORKLOAD.format(
        namespace=meta.namespace, name=meta.name, uid=meta.uid, queue=queue
    )
    builder.events.append(
        Event(WORKLOAD, preemptor.meta, "PreemptedWorkload", f"{note}; {priorities}")
    )


def mark_for_deactivation(builder: StatusBuilder, cause: str, message: str) -> bool:
    """Status and spec cannot change in one write, so the cause is stored first."""
    marked = builder.workload.is_true(DEACTIVATION_TARGET)
    return not marked and builder.set_condition(DEACTIVATION_TARGET, True, cause, message)


def deactivate_if_too_many_pods(builder: StatusBuilder) -> None:
    """Only the job's owner can mend that, so it is not queued again by itself."""
    too_many, owner = builder.context.too_many_pods, builder.context.owner
    if owner and owner.outdated:
        return  # the job itself was scaled up, and is being stopped to be queued at its new size
    if too_many is None or not builder.workload.may_run_pods:
        return
    if builder.is_due(too_many.since + _SECONDS_TO_SCALE_DOWN):
        builder.evidence = too_many.evidence
        mark_for_deactivation(builder, "TooManyPods", too_many.cause)


def evict_if_inactive(builder: StatusBuilder) -> None:
    """Evict an inactive Workload, and wipe what would count against it once reactivated."""
    workload = builder.workload
    if workload.active:
        return
    target = workload.conditions.get(DEACTIVATION_TARGET)
    # Evicted stays true until the next reservation, so it may be left over from before a requeue.
    requeued_since = workload.admission is None and workload.is_true(REQUEUED)
    if target and target.is_true:
        message = kueue_messages.DEACTIVATED_DUE_TO_MESSAGE.format(detail=target.message)
        evict(builder, DEACTIVATED, message, cause=target.reason)
    elif requeued_since or not workload.is_true(EVICTED):
        evict(builder, DEACTIVATED, kueue_messages.DEACTIVATED_MESSAGE)
    evicted_just_now = builder.workload is not workload
    if evicted_just_now and workload.admission is None:
        # No release will follow to set this, and `requeue` needs it to record the reactivation.
        eviction = builder.workload.conditions[EVICTED]
        builder.set_condition(REQUEUED, False, eviction.reason, eviction.message)
    builder.remove_condition(DEACTIVATION_TARGET)
    checks = builder.workload.checks
    builder.update(
        requeue_count=None,
        requeue_at=None,
        checks=tuple(c if c.state == "Pending" else c.reset(builder.now) for c in checks),
    )


def evict_if_queue_drains(builder: StatusBuilder) -> None:
    if not builder.workload.is_admitted or builder.workload.is_true(EVICTED):
        return
    local, cluster = builder.context.local_queue, builder.context.cluster_queue
    if local and local.stop_policy == "HoldAndDrain":
        evict(builder, "LocalQueueStopped", "The LocalQueue is stopped")
    elif cluster and cluster.spec.stop_policy == "HoldAndDrain":
        evict(builder, "ClusterQueueStopped", "The ClusterQueue is stopped")
