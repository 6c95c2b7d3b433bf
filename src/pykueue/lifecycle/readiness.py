"""`waitForPodsReady`: the PodsReady condition, its timeouts and their backoff.

A timeout evicts the whole Workload. That suits a job, whose pods need each other and are made
again. It takes down the healthy replicas of a service, and destroys a bare Pod, so those are
spared unless an admin has asked for the timeout.
"""

from pykueue.api.records.workload import ADMITTED, PODS_READY, WAITING_FOR_REPLACEMENT
from pykueue.api.settings import PodsReadySettings
from pykueue.lifecycle.eviction import evict, mark_for_deactivation
from pykueue.lifecycle.status_builder import StatusBuilder

_WAIT_FOR_START = "WaitForStart"
_WAIT_FOR_RECOVERY = "WaitForRecovery"
_READY = "All pods reached readiness and the workload is running"
_RECOVERING = "At least one pod has failed, waiting for recovery"
_MAX_DOUBLINGS = 64


def mark_waiting_for_start(draft: StatusBuilder) -> None:
    if draft.reason_of(PODS_READY) != _WAIT_FOR_START:
        draft.set_condition(
            PODS_READY, False, _WAIT_FOR_START, "Not all pods are ready or succeeded"
        )


def _should_be_running(draft: StatusBuilder) -> bool:
    owner = draft.context.owner
    stopping = owner and (owner.on_hold or owner.outdated or owner.departing)
    return draft.workload.may_run_pods and not stopping


def sync_pods_ready(draft: StatusBuilder) -> None:
    owner, workload = draft.context.owner, draft.workload
    if owner is None or draft.context.settings.pods_ready is None:
        return
    if not (workload.is_admitted and draft.stored.is_admitted):
        mark_waiting_for_start(draft)
    elif not _should_be_running(draft):
        return
    elif owner.ready and not workload.is_true(PODS_READY):
        reason = "Recovered" if draft.reason_of(PODS_READY) == _WAIT_FOR_RECOVERY else "Started"
        draft.set_condition(PODS_READY, True, reason, _READY)
    elif not owner.ready and workload.is_true(PODS_READY):
        draft.set_condition(PODS_READY, False, _WAIT_FOR_RECOVERY, _RECOVERING)
    elif PODS_READY not in workload.conditions:
        mark_waiting_for_start(draft)


def sync_waiting_for_replacement(draft: StatusBuilder) -> None:
    owner = draft.context.owner
    if owner and owner.awaits_replacement:
        draft.set_condition(WAITING_FOR_REPLACEMENT, True, *owner.awaits_replacement)
    elif owner and draft.workload.is_true(WAITING_FOR_REPLACEMENT):
        draft.set_condition(WAITING_FOR_REPLACEMENT, False, PODS_READY, "No pods need replacement")


def enforce_pods_ready_timeouts(draft: StatusBuilder) -> None:
    settings = draft.context.settings.pods_ready
    if settings is None or not _should_be_running(draft) or draft.workload.is_true(PODS_READY):
        return
    if draft.reason_of(PODS_READY) == _WAIT_FOR_RECOVERY:
        cause, deadline = _WAIT_FOR_RECOVERY, _recovery_deadline(draft, settings)
    else:
        cause, deadline = _WAIT_FOR_START, _start_deadline(draft, settings)
    if deadline is not None and draft.is_due(deadline):
        _time_out(draft, settings, cause)


def _start_deadline(draft: StatusBuilder, settings: PodsReadySettings) -> float | None:
    owner, workload = draft.context.owner, draft.workload
    since = draft.changed_at(ADMITTED)
    if owner is None:
        # Another controller runs its pods. If that one never reports on them, they may be well.
        unreported = bool(workload.meta.owners) and PODS_READY not in workload.conditions
        return None if unreported and settings.timeout_is_default else since + settings.timeout
    # One that was admitted while the feature was off gets its whole time from when it came on.
    since = max(since, draft.changed_at(PODS_READY))
    if not settings.timeout_is_default:
        return since + settings.timeout
    return None if owner.irreplaceable else max(since, owner.last_ready_at or 0) + settings.timeout


def _recovery_deadline(draft: StatusBuilder, settings: PodsReadySettings) -> float | None:
    owner = draft.context.owner
    spared = owner is not None and (owner.irreplaceable or owner.last_ready_at is not None)
    if not settings.recovery_timeout or (spared and settings.recovery_timeout_is_default):
        return None
    return draft.changed_at(PODS_READY) + settings.recovery_timeout


def _time_out(draft: StatusBuilder, settings: PodsReadySettings, cause: str) -> None:
    earlier = draft.workload.requeue_count or 0
    if settings.backoff_limit is not None and earlier >= settings.backoff_limit:
        why = "exceeding the maximum number of re-queuing retries"
        mark_for_deactivation(draft, "RequeuingLimitExceeded", why)
        return
    delay = min(settings.backoff_base * 2 ** min(earlier, _MAX_DOUBLINGS), settings.backoff_max)
    meta = draft.workload.meta
    message = f"Exceeded the PodsReady timeout {meta.namespace}/{meta.name}"
    evict(draft, "PodsReadyTimeout", message, cause)
    draft.update(requeue_count=earlier + 1, requeue_at=int(draft.now + delay))
