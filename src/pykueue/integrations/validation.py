"""The validation of the labels and annotations that every queued kind shares."""

from collections.abc import Iterator

from pykueue.api import kueue_messages, names
from pykueue.api.faults import Fault
from pykueue.api.records.meta import Meta
from pykueue.api.syntax import at, dns_subdomain_fault
from pykueue.api.time_limits import has_default_limit
from pykueue.api.validation.admission_gates import admission_gate_faults
from pykueue.core.view import WORKLOADS_BY_OWNER
from pykueue.integrations.contract import Review
from pykueue.integrations.managed import has_default_queue
from pykueue.integrations.priority import protection_faults
from pykueue.integrations.workloads import (
    keeps_or_extends_limit,
    max_execution_seconds,
    raises_time_limit,
)

_FIXED_WHILE_RUNNING = (names.QUEUE_LABEL, names.PREBUILT_WORKLOAD)


def label_field(key: str) -> str:
    return f"metadata.labels[{key}]"


def annotation_field(key: str) -> str:
    return f"metadata.annotations[{key}]"


def prebuilt_workload(meta: Meta) -> str | None:
    """Return the name of the prebuilt Workload that the object asks for, by annotation or label."""
    key = names.PREBUILT_WORKLOAD
    return meta.annotations.get(key) or meta.labels.get(key) or None


def own_time_limit(meta: Meta) -> int | None:
    """Return the time limit in the object's label, unless its Workload does not follow that."""
    return None if prebuilt_workload(meta) else max_execution_seconds(meta.labels)


def label_faults(
    review: Review, running: bool, *, has_workload: bool, may_be_elastic: bool = False
) -> Iterator[Fault]:
    """Yield the invalid values, and on an update the forbidden changes, of Kueue's labels.

    Annotations are checked too. `running` forbids the changes that would need a new admission.
    `has_workload` says that the object is queued itself, and not through its parent or its pods.
    """
    meta = Meta.parse(review.obj)
    yield from _value_faults(meta)
    yield from _on_limit_faults(review, meta)
    old = Meta.parse(review.old) if review.old else None
    if meta.is_elastic and not (may_be_elastic or (old and old.is_elastic)):
        yield Fault(
            annotation_field(names.ELASTIC_JOB_ANNOTATION),
            f"{kueue_messages.KIND_NOT_ELASTIC} a {review.kind.name}: remove the annotation",
        )
    yield from admission_gate_faults(meta.annotations, old.annotations if old else None)
    if old:
        yield from _change_faults(review, old, meta, running)
    if old and running:
        yield from _time_limit_faults(review, old, meta, has_workload)
    if old and running and has_workload:
        key = names.PRIORITY_CLASS_LABEL
        before, after = old.labels.get(key), meta.labels.get(key)
        if before and after:
            yield from protection_faults(label_field(key), before, after, review.view)


def _value_faults(meta: Meta) -> Iterator[Fault]:
    for key in (names.QUEUE_LABEL, names.PREBUILT_WORKLOAD):
        if key in meta.labels and (fault := dns_subdomain_fault(meta.labels[key])):
            yield Fault(label_field(key), fault)
    prebuilt = meta.annotations.get(names.PREBUILT_WORKLOAD)
    if prebuilt and (fault := dns_subdomain_fault(prebuilt)):
        yield Fault(annotation_field(names.PREBUILT_WORKLOAD), fault)
    key = names.MAX_EXECUTION_TIME_LABEL
    if key in meta.labels and max_execution_seconds(meta.labels) is None:
        yield Fault(label_field(key), "must be a whole number of seconds greater than 0")
    if meta.annotations.get(names.PAUSED_ANNOTATION, "true") not in ("true", "false"):
        yield Fault(annotation_field(names.PAUSED_ANNOTATION), 'must be "true" or "false"')


def _on_limit_faults(review: Review, meta: Meta) -> Iterator[Fault]:
    key = names.ON_LIMIT_ANNOTATION
    if key not in meta.annotations:
        return
    if (review.kind.group, review.kind.name) != ("batch", "Job"):
        yield Fault(
            annotation_field(key), f"is for Jobs, and not for a {review.kind.name}: remove it"
        )
    elif meta.annotations[key] not in ("Fail", "Stop"):
        yield Fault(annotation_field(key), 'must be "Fail" or "Stop"')


def _time_limit_faults(review: Review, old: Meta, new: Meta, has_workload: bool) -> Iterator[Fault]:
    """Refuse all changes to the time limit of a running object, but for an extension.

    A lower limit mostly comes from a manifest that predates an extension, and would stop the job.
    But a label that is ahead of the stored limit, since it was not granted, may go back to that.
    """
    key = names.MAX_EXECUTION_TIME_LABEL
    if old.labels.get(key) == new.labels.get(key):
        return
    problem: str | None
    if not has_workload or prebuilt_workload(new):
        problem = (
            "field is immutable while it runs, and has no effect here: "
            "the limit is that of its parent, of its pods or of its prebuilt Workload"
        )
    elif raises_time_limit(old.labels, new.labels):
        return
    else:
        problem = _lower_limit_problem(review, old, new)
    yield from at(label_field(key), problem)


def _lower_limit_problem(review: Review, old: Meta, new: Meta) -> str | None:
    """Check a time limit label that is added, lowered or removed while the object runs."""
    owned = review.view.find(WORKLOADS_BY_OWNER, old.uid)
    running = [workload for workload in owned if workload.has_quota_reservation]
    if running and all(keeps_or_extends_limit(new.labels, each) for each in running):
        return None
    stored = max((each.max_execution_seconds or 0 for each in running), default=0)
    least = stored or max_execution_seconds(old.labels)
    if not least:
        return "field is immutable while it runs without a limit: stop it first"
    remedy = f"give {least} or more"
    if any(map(has_default_limit, running)):
        remedy = f"give more than its ClusterQueue's default of {least}"
    return f"can only be raised while it runs: {remedy}, or stop it first"


def _change_faults(review: Review, old: Meta, new: Meta, running: bool) -> Iterator[Fault]:
    for key in _FIXED_WHILE_RUNNING:
        if running and old.labels.get(key) != new.labels.get(key):
            yield Fault(label_field(key), "field is immutable while it runs: stop it first")
    key = names.PREBUILT_WORKLOAD
    if running and old.annotations.get(key) != new.annotations.get(key):
        yield Fault(annotation_field(key), "field is immutable while it runs: stop it first")
    key = names.QUEUE_LABEL
    if old.labels.get(key) and not new.labels.get(key) and has_default_queue(review):
        yield Fault(label_field(key), "must not be removed in a namespace with a default queue")
    key = names.PRIORITY_CLASS_LABEL
    if old.labels.get(key) and not new.labels.get(key):
        yield Fault(label_field(key), "cannot be removed: name another class instead")
    elif running and new.labels.get(key) and not old.labels.get(key):
        yield Fault(label_field(key), "cannot be added while it runs: stop it first")
