"""The rules for a Workload without quota: putting it back in its queue, and saying why it waits."""

from collections.abc import Mapping

from pykueue.api import kueue_messages, names
from pykueue.api.quantity import Amounts
from pykueue.api.records.workload import (
    ADMITTED,
    DEACTIVATED,
    DEACTIVATION_TARGET,
    GATED,
    INHERITED_PODS,
    ON_HOLD,
    QUOTA_RESERVED,
    REQUEUED,
    Workload,
)
from pykueue.core.decisions import PendingReason
from pykueue.lifecycle.eviction import REQUEUED_AT_ONCE
from pykueue.lifecycle.status_builder import StatusBuilder
from pykueue.lifecycle.waiting import restart_wait

_RESUMED = "The workload is no longer on hold"
_RESTARTED = "The {} was restarted after being stopped"


def requeue(builder: StatusBuilder) -> None:
    """Put an evicted Workload back in its queue, by clearing its backoff and setting Requeued.

    Whatever the eviction was for, only three things keep the Workload out: it is deactivated, its
    backoff has not ended, or the queue that drained it is still stopped.
    """
    workload = builder.workload
    if builder.stored.admission or not workload.active or workload.is_true(DEACTIVATION_TARGET):
        return
    if workload.requeue_at is not None and not builder.is_due(workload.requeue_at):
        return
    builder.update(requeue_at=None)
    if not workload.is_false(REQUEUED):
        return
    local, cluster = builder.context.local_queue, builder.context.cluster_queue
    match builder.reason_of(REQUEUED) or "":
        case "LocalQueueStopped":
            if local is None or local.stop_policy == "None":
                builder.set_condition(
                    REQUEUED, True, "LocalQueueRestarted", _RESTARTED.format("LocalQueue")
                )
        case "ClusterQueueStopped":
            if cluster is None or cluster.spec.stop_policy == "None":
                builder.set_condition(
                    REQUEUED, True, "ClusterQueueRestarted", _RESTARTED.format("ClusterQueue")
                )
        # A preemption or a node failure leaves Requeued false only if the Workload was inactive.
        case reason if reason.startswith((DEACTIVATED, *REQUEUED_AT_ONCE)):
            builder.set_condition(REQUEUED, True, "Reactivated", "The workload was reactivated")
        case _:
            builder.set_condition(
                REQUEUED, True, "BackoffFinished", "The workload backoff was finished"
            )


def record_pending_reason(builder: StatusBuilder) -> None:
    """Make the QuotaReserved condition of a Workload without quota say why it has none.

    The reason OnHold comes first, then an admission gate, and then the scheduler's reason.
    """
    workload, owner, pending = (
        builder.workload,
        builder.context.owner,
        builder.context.pending_reason,
    )
    stored = builder.stored.conditions.get(QUOTA_RESERVED)
    was_gated = stored is not None and stored.reason == GATED
    gates = workload.meta.annotations.get(names.ADMISSION_GATED_BY_ANNOTATION)
    if was_gated and not gates:
        builder.add_event(
            "AdmissionGateCleared", "Admission gate cleared, workload is now admissible"
        )
    if workload.admission:
        return
    if workload.is_true(ADMITTED) or builder.reason_of(ADMITTED) == INHERITED_PODS:
        builder.set_condition(ADMITTED, False, "NoReservation", "The workload has no reservation")
    if owner and owner.on_hold:
        builder.set_condition(QUOTA_RESERVED, False, ON_HOLD, owner.on_hold)
    elif workload.is_on_hold:
        if owner and not owner.outdated:
            builder.set_condition(QUOTA_RESERVED, False, "Pending", _RESUMED)
            restart_wait(builder, "Resumed", _RESUMED)
    elif gates:
        if builder.set_condition(QUOTA_RESERVED, False, GATED, f"Admission is gated by: {gates}"):
            builder.add_event(GATED, f"Workload admission is gated by: {gates}")
    elif pending and workload.is_queued and builder.stored.is_queued:
        message = _stable_message(builder.stored, pending)
        if builder.set_condition(QUOTA_RESERVED, False, pending.reason, message):
            builder.add_event("Pending", pending.message, warning=True)
        if pending.was_evaluated:
            builder.update(
                resource_requests=_total_requests(workload, builder.context.pod_requests)
            )
    elif was_gated or workload.is_true(QUOTA_RESERVED):
        builder.set_condition(QUOTA_RESERVED, False, "Pending", "The workload waits for quota")


def _stable_message(workload: Workload, pending: PendingReason) -> str:
    """Return the scheduler's message, or the stored one if only its figures are out of date.

    Figures such as "2 more needed" move with every admission, and following them would cost a write
    to each pending Workload. They are renewed when the rest of the message changes, or the
    Workload's spec is edited.
    """
    stored = workload.conditions.get(QUOTA_RESERVED)
    if stored is None or stored.generation != workload.meta.generation:
        return pending.message
    if kueue_messages.differ_only_in_figures(stored.message, pending.message):
        return stored.message
    return pending.message


def _total_requests(workload: Workload, each_pod: tuple[Amounts, ...]) -> Mapping[str, Amounts]:
    """Return `status.resourceRequests`: what all the pods of each pod set request together."""
    return {
        pod_set.name: {
            name: amount * workload.count_after_reclaim(pod_set) for name, amount in amounts.items()
        }
        for pod_set, amounts in zip(workload.pod_sets, each_pod, strict=False)
    }
