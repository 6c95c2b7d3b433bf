"""The rules that tell a Workload to stop: eviction, deactivation and stop policies.

Stopping a job takes time, and several parties: the lifecycle, the job's integration, the job's own
controller and the kubelets. So an eviction is only a signal. `evict` sets the Evicted condition,
and leaves the admission as it is. The integration sees the condition and stops the pods, and then
`quota.release_when_stopped` releases the quota. The condition stays true until the next
reservation.

Every eviction goes through `evict`, including those that `checks.py` and `readiness.py` ask for. So
each is counted in `status.schedulingStats`, and each resets the checks that were Ready.

A deactivation is an eviction after which the Workload is not requeued until a person has
`spec.active` set to true, by hand or through `resuming.py`. A person deactivates a Workload by
setting that field to false. When the manager does it, the cause has to be stored too, but spec and
status cannot change in one write. As in Kueue, the DeactivationTarget condition carries the cause
from one write to the next, which also makes the sequence safe against a restart. For example, when
an admission check rejects a Workload:

1. `mark_for_deactivation` sets DeactivationTarget, with the reason AdmissionCheck.
2. `step.py` sees that condition, and sets `spec.active` to false.
3. `evict_if_inactive` sets Evicted with the reason DeactivatedDueToAdmissionCheck, and removes
   DeactivationTarget.
4. When the pods have stopped, the quota is released, and Requeued is set to false.
"""

from pykueue.api import kueue_messages
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.workload import (
    DEACTIVATED,
    DEACTIVATED_DUE_TO,
    DEACTIVATION_TARGET,
    DEVICE_REQUESTS_CHANGED,
    EVICTED,
    PREEMPTED,
    REQUEUED,
    Workload,
)
from pykueue.core.decisions import Evict
from pykueue.core.preemptor import name_preemptor
from pykueue.core.requests import Event
from pykueue.lifecycle.status_builder import StatusBuilder

# After an eviction for one of these reasons, the release of the quota also requeues the Workload.
REQUEUED_AT_ONCE = ("Preempted", "NodeFailures", DEVICE_REQUESTS_CHANGED)
# How long a job may run too many pods before it is deactivated.
_SECONDS_TO_SCALE_DOWN = 5


def evict(
    builder: StatusBuilder, reason: str, message: str, cause: str = "", event_message: str = ""
) -> None:
    """Set the Evicted condition, and count the eviction. The quota stays reserved.

    `cause` is the underlying cause of `status.schedulingStats`. For a deactivation it also becomes
    part of the condition's reason. No event is posted for a Workload that has no quota.
    """
    full_reason = DEACTIVATED_DUE_TO + cause if reason == DEACTIVATED and cause else reason
    builder.remove_condition(EVICTED)  # so that this eviction gets its own transition time
    builder.set_condition(EVICTED, True, full_reason, message)
    counts = builder.workload.evictions
    builder.update(
        evictions={**counts, (reason, cause): counts.get((reason, cause), 0) + 1},
        unhealthy_nodes=(),
    )
    reset_ready_checks(builder)
    if builder.workload.admission:
        builder.add_event(f"EvictedDueTo{full_reason}", event_message or message)


def reset_ready_checks(builder: StatusBuilder) -> None:
    """Reset the Ready checks to Pending, since a check passes a Workload for one reservation."""
    checks = builder.workload.checks
    builder.update(checks=tuple(c.reset(builder.now) if c.state == "Ready" else c for c in checks))


def apply_eviction_decision(builder: StatusBuilder, decision: Evict) -> None:
    """Evict a Workload as the scheduler decided, and set Preempted if it is a victim."""
    message, by = decision.message, decision.preemption
    if by is None:
        evict(builder, decision.reason, message)
        return
    told = name_preemptor(message, builder.stored, by.preemptor, by.cluster_queue)
    evict(builder, decision.reason, message, event_message=told)
    builder.set_condition(PREEMPTED, True, by.reason, message)
    _add_preemption_events(builder, by.preemptor, message)


def _add_preemption_events(builder: StatusBuilder, preemptor: Workload, message: str) -> None:
    """Add an event about the preemption for the victim, and one for the preemptor.

    Both go with the victim's write, so the preemptor's event never reports an eviction that failed.
    """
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
    """Set the DeactivationTarget condition, and return True.

    If the Workload is marked already, keep the first cause and return False.
    """
    marked = builder.workload.is_true(DEACTIVATION_TARGET)
    return not marked and builder.set_condition(DEACTIVATION_TARGET, True, cause, message)


def deactivate_if_too_many_pods(builder: StatusBuilder) -> None:
    """Mark a Workload for deactivation if its job keeps running far more pods than were admitted.

    A plain eviction would not help, because the job would do the same after its next admission.
    """
    too_many, owner = builder.context.too_many_pods, builder.context.owner
    if owner and owner.outdated:
        return  # the job itself was scaled up, and is being stopped to be queued at its new size
    if too_many is None or not builder.workload.may_run_pods:
        return
    if builder.is_due(too_many.since + _SECONDS_TO_SCALE_DOWN):
        builder.evidence = too_many.evidence
        mark_for_deactivation(builder, "TooManyPods", too_many.cause)


def evict_if_inactive(builder: StatusBuilder) -> None:
    """Evict a Workload whose `spec.active` is false, unless it is evicted already.

    A DeactivationTarget condition replaces an earlier eviction, so that its cause is not lost. The
    backoff and the checks are reset, so that a reactivated Workload starts afresh.
    """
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
    """Evict an admitted Workload if its LocalQueue or ClusterQueue is set to HoldAndDrain."""
    if builder.workload.running_since is None or builder.workload.is_true(EVICTED):
        return
    local, cluster = builder.context.local_queue, builder.context.cluster_queue
    if local and local.stop_policy == "HoldAndDrain":
        evict(builder, "LocalQueueStopped", "The LocalQueue is stopped")
    elif cluster and cluster.spec.stop_policy == "HoldAndDrain":
        evict(builder, "ClusterQueueStopped", "The ClusterQueue is stopped")


def evict_if_outgrown(builder: StatusBuilder) -> None:
    """Evict a Workload whose next pods would get more devices than it has quota for."""
    difference, workload = builder.context.outgrown, builder.workload
    if difference and workload.has_quota_reservation and not workload.must_release_quota:
        evict(builder, DEVICE_REQUESTS_CHANGED, f"Evicted to be queued again, because {difference}")
