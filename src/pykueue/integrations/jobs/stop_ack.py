"""How long a suspended job's controller is waited for.

Quota comes back on the controller's word that it will make no more pods. That word never comes if
the controller has rejected the job or is down. So once such a job has no live pod, it gets an
annotation with the time, which a restart does not lose. Ten seconds later the silence counts as
the answer. Most jobs never get the annotation, since a controller answers before its pods are gone.
"""

from pykueue.api import names
from pykueue.api.objects import Obj, dig, ensure
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.times import format_time, parse_optional_time
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.integrations.jobs.kind import JobKind
from pykueue.integrations.liveness import Liveness

TIMEOUT_SECONDS = 10


def is_acknowledged(kind: JobKind, job: Unstructured) -> bool:
    """No controller answers for a job that never ran, or for one that is being deleted."""
    return job.meta.generation == 1 or job.meta.deleting or kind.has_stopped(job.body)


def has_timed_out(meta: Meta, now: float) -> bool:
    """The controller has had its time to answer."""
    deadline = _deadline(meta, now)
    return deadline is not None and deadline <= now


def times_out_at(meta: Meta, now: float) -> float | None:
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
    """For a suspended job whose controller is waited for."""
    if _deadline(job.meta, now) is not None:
        return Plan(wake_at=times_out_at(job.meta, now) or pods.changes_at)
    if pods.any_live:
        return Plan(wake_at=pods.changes_at)
    return _annotate(kind, job, format_time(now))


def clear_timer(kind: JobKind, job: Unstructured) -> Plan:
    running = names.UNANSWERED_ANNOTATION in job.meta.annotations
    return _annotate(kind, job, None) if running else Plan()


def drop_timer(job: Obj) -> None:
    """The time is that of one suspension, so it goes in the write that suspends or resumes."""
    (job["metadata"].get("annotations") or {}).pop(names.UNANSWERED_ANNOTATION, None)


def keep_timer(job: Obj, old: Obj) -> None:
    """No update by a user shortens the wait, or begins it anew."""
    drop_timer(job)
    if since := dig(old, "metadata", "annotations", names.UNANSWERED_ANNOTATION):
        ensure(job, "metadata", "annotations")[names.UNANSWERED_ANNOTATION] = since


def _annotate(kind: JobKind, job: Unstructured, value: str | None) -> Plan:
    change = {"metadata": {"annotations": {names.UNANSWERED_ANNOTATION: value}}}
    return Plan((requests.patch(kind.api, job.meta, change),))
