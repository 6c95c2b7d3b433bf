"""Telling a Workload to stop: eviction, deactivation and stop policies."""

from pykueue.api import fragments
from pykueue.api.decisions import Evict
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.workload import DEACTIVATION_TARGET, EVICTED, PREEMPTED, REQUEUED, Workload
from pykueue.api.requests import Event
from pykueue.lifecycle.draft import Draft

DEACTIVATED = "Deactivated"
DEACTIVATED_BY_US = DEACTIVATED + "DueTo"
REQUEUED_AT_ONCE = ("Preempted", "NodeFailures")
_SECONDS_TO_SCALE_DOWN = 5


def evict(draft: Draft, reason: str, message: str, cause: str = "") -> None:
    """The quota stays until the pods have stopped."""
    shown = DEACTIVATED_BY_US + cause if reason == DEACTIVATED and cause else reason
    draft.unset(EVICTED)  # each eviction has a time of its own
    draft.set(EVICTED, True, shown, message)
    counts = draft.workload.evictions
    draft.change(
        evictions={**counts, (reason, cause): counts.get((reason, cause), 0) + 1},
        unhealthy_nodes=(),
    )
    withdraw_approvals(draft)
    if draft.workload.admission:
        draft.announce(f"EvictedDueTo{shown}", message)


def withdraw_approvals(draft: Draft) -> None:
    """A check's approval is for one reservation only."""
    checks = draft.workload.checks
    draft.change(checks=tuple(c.reset(draft.now) if c.state == "Ready" else c for c in checks))


def carry_out_eviction(draft: Draft, decision: Evict) -> None:
    evict(draft, decision.reason, decision.message)
    if decision.preemption:
        draft.set(PREEMPTED, True, decision.preemption.reason, decision.message)
        _announce_preemption(draft, decision.preemption.preemptor, decision.message)


def _announce_preemption(draft: Draft, preemptor: Workload, message: str) -> None:
    """Both events go with the victim's write, so the preemptor's never tells of one that failed."""
    victim, meta = draft.stored, draft.stored.meta
    priorities = "; ".join(
        fragments.EFFECTIVE_PRIORITY.format(role=role, priority=workload.priority)
        for role, workload in (("preemptor", preemptor), ("preemptee", victim))
    )
    draft.announce("Preempted", f"{message}; {priorities}")
    queue = victim.admission.cluster_queue if victim.admission else ""
    note = fragments.PREEMPTED_WORKLOAD.format(
        namespace=meta.namespace, name=meta.name, uid=meta.uid, queue=queue
    )
    draft.events.append(
        Event(WORKLOAD, preemptor.meta, "PreemptedWorkload", f"{note}; {priorities}")
    )


def mark_for_deactivation(draft: Draft, cause: str, message: str) -> bool:
    """Status and spec cannot change in one write, so the cause is stored first."""
    marked = draft.workload.has(DEACTIVATION_TARGET)
    return not marked and draft.set(DEACTIVATION_TARGET, True, cause, message)


def follow_overrun(draft: Draft) -> None:
    """Only the job's owner can mend that, so it is not queued again by itself."""
    overrun, owner = draft.situation.overrun, draft.situation.owner
    if owner and owner.outdated:
        return  # it was scaled up in the open, and is being stopped to be queued for its new size
    if overrun and draft.workload.may_run and draft.is_due(overrun.since + _SECONDS_TO_SCALE_DOWN):
        draft.evidence = overrun.evidence
        mark_for_deactivation(draft, "TooManyPods", overrun.cause)


def follow_deactivation(draft: Draft) -> None:
    """Evict an inactive Workload, and wipe what would count against it once reactivated."""
    workload = draft.workload
    if workload.active:
        return
    target = workload.conditions.get(DEACTIVATION_TARGET)
    requeued_since = workload.admission is None and workload.has(REQUEUED)
    message = "The workload is deactivated"
    if target and target.holds:
        evict(draft, DEACTIVATED, f"{message} due to {target.message}", target.reason)
    elif requeued_since or not workload.has(EVICTED):
        evict(draft, DEACTIVATED, message)
    if workload.admission is None and draft.workload is not workload:
        eviction = draft.workload.conditions[EVICTED]
        draft.set(REQUEUED, False, eviction.reason, eviction.message)
    draft.unset(DEACTIVATION_TARGET)
    checks = draft.workload.checks
    draft.change(
        requeue_count=None,
        requeue_at=None,
        checks=tuple(c if c.state == "Pending" else c.reset(draft.now) for c in checks),
    )


def follow_drain(draft: Draft) -> None:
    if not draft.workload.is_admitted or draft.workload.has(EVICTED):
        return
    local, cluster = draft.situation.local_queue, draft.situation.cluster_queue
    if local and local.stop_policy == "HoldAndDrain":
        evict(draft, "LocalQueueStopped", "The LocalQueue is stopped")
    elif cluster and cluster.spec.stop_policy == "HoldAndDrain":
        evict(draft, "ClusterQueueStopped", "The ClusterQueue is stopped")
