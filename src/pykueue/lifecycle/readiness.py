"""`waitForPodsReady`: the PodsReady condition, its timeouts and their backoff."""

from pykueue.api.records.workload import ADMITTED, PODS_READY, WAITING_FOR_REPLACEMENT
from pykueue.api.settings import PodsReadySettings
from pykueue.lifecycle.draft import Draft
from pykueue.lifecycle.eviction import evict, mark_for_deactivation

_WAIT_FOR_START = "WaitForStart"
_WAIT_FOR_RECOVERY = "WaitForRecovery"
_MOST_DOUBLINGS = 64


def await_start(draft: Draft) -> None:
    if draft.reason(PODS_READY) != _WAIT_FOR_START:
        draft.set(PODS_READY, False, _WAIT_FOR_START, "Not all pods are ready or succeeded")


def _should_be_running(draft: Draft) -> bool:
    owner = draft.situation.owner
    stopping = owner and (owner.hold or owner.outdated or owner.departing)
    return draft.workload.may_run and not stopping


def follow_pods(draft: Draft) -> None:
    owner, workload = draft.situation.owner, draft.workload
    if owner is None or draft.situation.settings.pods_ready is None:
        return
    if not (workload.is_admitted and draft.stored.is_admitted):
        await_start(draft)
    elif not _should_be_running(draft):
        return
    elif owner.ready and not workload.has(PODS_READY):
        reason = "Recovered" if draft.reason(PODS_READY) == _WAIT_FOR_RECOVERY else "Started"
        draft.set(PODS_READY, True, reason, "All pods are ready or have succeeded")
    elif not owner.ready and workload.has(PODS_READY):
        draft.set(PODS_READY, False, _WAIT_FOR_RECOVERY, "At least one pod is no longer ready")


def follow_replacements(draft: Draft) -> None:
    owner = draft.situation.owner
    if owner and owner.awaits_replacement:
        draft.set(WAITING_FOR_REPLACEMENT, True, *owner.awaits_replacement)
    elif owner and draft.workload.has(WAITING_FOR_REPLACEMENT):
        draft.set(WAITING_FOR_REPLACEMENT, False, PODS_READY, "No pods need replacement")


def enforce_timeouts(draft: Draft) -> None:
    settings = draft.situation.settings.pods_ready
    if settings is None or not _should_be_running(draft) or draft.workload.has(PODS_READY):
        return
    if draft.reason(PODS_READY) != _WAIT_FOR_RECOVERY:
        if draft.is_due(draft.since(ADMITTED) + settings.timeout):
            _time_out(draft, settings, _WAIT_FOR_START)
    elif settings.recovery_timeout and draft.is_due(
        draft.since(PODS_READY) + settings.recovery_timeout
    ):
        _time_out(draft, settings, _WAIT_FOR_RECOVERY)


def _time_out(draft: Draft, settings: PodsReadySettings, cause: str) -> None:
    earlier = draft.workload.requeue_count or 0
    if settings.backoff_limit is not None and earlier >= settings.backoff_limit:
        why = f"using up its {settings.backoff_limit} retries for pods that are not ready"
        mark_for_deactivation(draft, "RequeuingLimitExceeded", why)
        return
    delay = min(settings.backoff_base * 2 ** min(earlier, _MOST_DOUBLINGS), settings.backoff_max)
    meta = draft.workload.meta
    message = f"Exceeded the PodsReady timeout {meta.namespace}/{meta.name}"
    evict(draft, "PodsReadyTimeout", message, cause)
    draft.change(requeue_count=earlier + 1, requeue_at=int(draft.now + delay))
