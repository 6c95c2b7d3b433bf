"""The rules of `waitForPodsReady`: the PodsReady condition, its two timeouts and their backoff.

A timeout evicts the whole Workload. That suits a job, whose pods need each other and are created
again. But it would take down the healthy replicas of a serving object, and destroy a bare Pod for
good. So while a timeout has its default value, it spares those two, and also a Workload whose
external controller never sets PodsReady. There is one exception: a serving object that has not been
fully ready since its admission is evicted once none of its pods has been ready, or been created,
for a whole start timeout. A timeout that an admin has set spares nothing.
"""

from typing import NamedTuple

from pykueue.api.records.workload import (
    ADMITTED,
    PODS_READY,
    RETRIES_EXCEEDED,
    WAITING_FOR_REPLACEMENT,
    Workload,
)
from pykueue.api.settings import PodsReadySettings
from pykueue.lifecycle.eviction import evict, mark_for_deactivation
from pykueue.lifecycle.status_builder import StatusBuilder, WorkloadContext

_WAIT_FOR_START = "WaitForStart"
_WAIT_FOR_RECOVERY = "WaitForRecovery"
_READY = "All pods reached readiness and the workload is running"
_RECOVERING = "At least one pod has failed, waiting for recovery"
_MAX_DOUBLINGS = 64  # keeps the backoff from overflowing a float


class Timeout(NamedTuple):
    """The eviction that is to come unless all of a Workload's pods become ready."""

    at: float
    setting: str  # the field of waitForPodsReady that sets it
    is_last: bool  # no retry is left, so the Workload is deactivated


def has_been_ready(workload: Workload) -> bool:
    """Return whether all of a Workload's pods have been ready at once since its admission."""
    ready = workload.conditions.get(PODS_READY)
    return ready is not None and (ready.is_true or ready.reason == _WAIT_FOR_RECOVERY)


def next_timeout(workload: Workload, context: WorkloadContext, now: float) -> Timeout | None:
    """Return the timeout that would evict a Workload if its pods stayed as they are, if any."""
    builder, settings = StatusBuilder(workload, context, now), context.settings.pods_ready
    if settings is None or not workload.may_run_pods:
        return None
    sync_pods_ready(builder)
    cause, deadline = _deadline(builder, settings)
    if deadline is None:
        return None
    last_ready_at = context.owner.last_ready_at if context.owner else None
    if cause == _WAIT_FOR_START and settings.timeout_is_default and last_ready_at == now:
        return None  # A replica is ready, and puts the deadline off for as long as it stays so.
    setting = "timeout" if cause == _WAIT_FOR_START else "recoveryTimeout"
    return Timeout(deadline, setting, is_last=_has_no_retry_left(workload, settings))


def mark_waiting_for_start(builder: StatusBuilder) -> None:
    """Set PodsReady to false with the reason WaitForStart, unless it has that reason already."""
    if builder.reason_of(PODS_READY) != _WAIT_FOR_START:
        builder.set_condition(
            PODS_READY, False, _WAIT_FOR_START, "Not all pods are ready or succeeded"
        )


def _should_be_running(builder: StatusBuilder) -> bool:
    """Return whether the Workload's pods may run, and its owner wants them to."""
    owner = builder.context.owner
    stopping = owner and (owner.on_hold or owner.outdated or owner.departing)
    return builder.workload.may_run_pods and not stopping


def sync_pods_ready(builder: StatusBuilder) -> None:
    """Make the PodsReady condition follow the owner's report.

    The condition is left alone while the pods are being stopped, since they are not failing then.
    """
    owner, workload = builder.context.owner, builder.workload
    if owner is None or builder.context.settings.pods_ready is None:
        return
    if not (workload.is_admitted and builder.stored.is_admitted):
        mark_waiting_for_start(builder)
    elif not _should_be_running(builder):
        return
    elif owner.ready and not workload.is_true(PODS_READY):
        reason = "Recovered" if builder.reason_of(PODS_READY) == _WAIT_FOR_RECOVERY else "Started"
        builder.set_condition(PODS_READY, True, reason, _READY)
    elif not owner.ready and workload.is_true(PODS_READY):
        builder.set_condition(PODS_READY, False, _WAIT_FOR_RECOVERY, _RECOVERING)
    elif PODS_READY not in workload.conditions:
        mark_waiting_for_start(builder)


def sync_waiting_for_replacement(builder: StatusBuilder) -> None:
    """Make the WaitingForReplacementPods condition of a pod group follow the owner's report."""
    owner = builder.context.owner
    if owner and owner.awaits_replacement:
        reason, message = owner.awaits_replacement
        builder.set_condition(WAITING_FOR_REPLACEMENT, True, reason, message)
    elif owner and builder.workload.is_true(WAITING_FOR_REPLACEMENT):
        builder.set_condition(
            WAITING_FOR_REPLACEMENT, False, PODS_READY, "No pods need replacement"
        )


def enforce_pods_ready_timeouts(builder: StatusBuilder) -> None:
    """Evict a Workload whose pods have not started, or have not recovered, in time."""
    settings = builder.context.settings.pods_ready
    if settings is None:
        return
    cause, deadline = _deadline(builder, settings)
    if deadline is not None and builder.is_due(deadline):
        _time_out(builder, settings, cause)


def _deadline(builder: StatusBuilder, settings: PodsReadySettings) -> tuple[str, float | None]:
    """Return what the pods are awaited for, and the deadline if one applies."""
    if not _should_be_running(builder) or builder.workload.is_true(PODS_READY):
        return "", None
    if builder.reason_of(PODS_READY) == _WAIT_FOR_RECOVERY:
        return _WAIT_FOR_RECOVERY, _recovery_deadline(builder, settings)
    return _WAIT_FOR_START, _start_deadline(builder, settings)


def _has_no_retry_left(workload: Workload, settings: PodsReadySettings) -> bool:
    limit = settings.backoff_limit
    return limit is not None and (workload.requeue_count or 0) >= limit


def _start_deadline(builder: StatusBuilder, settings: PodsReadySettings) -> float | None:
    """Return when the pods must first be ready, or None if this Workload is spared."""
    owner, workload = builder.context.owner, builder.workload
    since = builder.changed_at(ADMITTED)
    if owner is None:
        # Another controller runs the pods. If it never sets PodsReady, they may still be healthy.
        unreported = bool(workload.meta.owners) and PODS_READY not in workload.conditions
        return None if unreported and settings.timeout_is_default else since + settings.timeout
    # A Workload that was admitted while the feature was off gets the whole timeout from the moment
    # at which the feature came on, which is when it got its PodsReady condition.
    since = max(since, builder.changed_at(PODS_READY))
    if not settings.timeout_is_default:
        return since + settings.timeout
    return None if owner.irreplaceable else max(since, owner.last_ready_at or 0) + settings.timeout


def _recovery_deadline(builder: StatusBuilder, settings: PodsReadySettings) -> float | None:
    """Return when the pods must be ready again, or None if no such timeout applies."""
    owner = builder.context.owner
    spared = owner is not None and (owner.irreplaceable or owner.last_ready_at is not None)
    if not settings.recovery_timeout or (spared and settings.recovery_timeout_is_default):
        return None
    return builder.changed_at(PODS_READY) + settings.recovery_timeout


def _time_out(builder: StatusBuilder, settings: PodsReadySettings, cause: str) -> None:
    """Evict the Workload with a backoff, or mark it for deactivation if it has no retry left."""
    earlier_requeues = builder.workload.requeue_count or 0
    if _has_no_retry_left(builder.workload, settings):
        detail = "exceeding the maximum number of re-queuing retries"
        mark_for_deactivation(builder, RETRIES_EXCEEDED, detail)
        return
    delay = min(
        settings.backoff_base * 2 ** min(earlier_requeues, _MAX_DOUBLINGS), settings.backoff_max
    )
    meta = builder.workload.meta
    message = f"Exceeded the PodsReady timeout {meta.namespace}/{meta.name}"
    evict(builder, "PodsReadyTimeout", message, cause)
    builder.update(requeue_count=earlier_requeues + 1, requeue_at=int(builder.now + delay))
