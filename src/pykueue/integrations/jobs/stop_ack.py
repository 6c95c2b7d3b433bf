"""The wait for a suspended job's controller to acknowledge the stop.

Quota is released when the controller says that it will create no more pods. It never says so if it
has rejected the job or is down. So if a suspended job has no live pod and no such answer yet, we
start a timer: an annotation with the time, which a restart does not lose. Ten seconds later the
stop counts as acknowledged. Most jobs never get the annotation, since a controller answers before
its pods are gone.
"""

from pykueue.api import names
from pykueue.api.objects import Obj, dig, ensure
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.times import format_time, parse_optional_time
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.liveness import Liveness

TIMEOUT_SECONDS = 10


def is_acknowledged(kind: JobKind, job: Unstructured) -> bool:
    """Return whether the controller has acknowledged the suspension, or does not need to.

    No acknowledgement is needed for a job that never ran, and none comes for one that is being
    deleted.
    """
    return job.meta.generation == 1 or job.meta.deleting or kind.has_stopped(job.body)


def has_timed_out(meta: Meta, now: float) -> bool:
    """Return whether the job has a timer that has run out."""
    deadline = _deadline(meta, now)
    return deadline is not None and deadline <= now


def times_out_at(meta: Meta, now: float) -> float | None:
    """Return when the job's timer runs out, or None if no timer is running."""
    deadline = _deadline(meta, now)
    return deadline if deadline is not None and now < deadline else None


def _deadline(meta: Meta, now: float) -> float | None:
    try:
        since = parse_optional_time(meta.annotations.get(names.UNANSWERED_ANNOTATION))
    except ValueError:
        return None
    # A time far ahead, written past the webhook, would keep the quota until then.
    return None if since is None or since > now + TIMEOUT_SECONDS else since + TIMEOUT_SECONDS


def start_timer(kind: JobKind, job: Unstructured, pods: Liveness, now: float) -> Plan:
    """Start the timer of a suspended job once it has no live pod, or say when to look again."""
    if _deadline(job.meta, now) is not None:
        return Plan(wake_at=times_out_at(job.meta, now) or pods.changes_at)
    if pods.any_live:
        return Plan(wake_at=pods.changes_at)
    return _annotate(kind, job, format_time(now))


def clear_timer(kind: JobKind, job: Unstructured) -> Plan:
    """Return the plan that removes the job's timer, if it has one."""
    running = names.UNANSWERED_ANNOTATION in job.meta.annotations
    return _annotate(kind, job, None) if running else Plan()


def drop_timer(job: Obj) -> None:
    """Remove the timer in place. It is for one stop, so every suspend and resume drops it."""
    (job["metadata"].get("annotations") or {}).pop(names.UNANSWERED_ANNOTATION, None)


def keep_timer(job: Obj, old: Obj) -> None:
    """Give an updated job its old timer, so that no user can shorten the wait or begin it anew."""
    drop_timer(job)
    if since := dig(old, "metadata", "annotations", names.UNANSWERED_ANNOTATION):
        ensure(job, "metadata", "annotations")[names.UNANSWERED_ANNOTATION] = since


def _annotate(kind: JobKind, job: Unstructured, value: str | None) -> Plan:
    change = {"metadata": {"annotations": {names.UNANSWERED_ANNOTATION: value}}}
    return Plan((requests.patch(kind.api, job.meta, change),))
