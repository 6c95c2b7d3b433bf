"""What the mutating webhook preserves of a queued job when an update would change it.

A manifest knows nothing of the admission. Applying it again replaces whole lists, such as a
RayCluster's worker groups, and `kubectl replace` replaces everything. The reconciler would stop
such a job and start it again. So the webhook puts the admission back, and no pod is created from a
template that lacks its flavor. It cannot do that for an update that renames a pod set or
contradicts the admission.

Nor may an update resume a job. Its pods would run uncharged until the reconciler had stopped it,
and then for as long a grace period as they ask for. A manifest's `suspend: true` does not stop a
running job either, unless the manifest also changes the pods or the labels that queue the job.
"""

from contextlib import suppress
from typing import Any

from pykueue.api import json_text, names
from pykueue.api.objects import Obj, clone, dig, ensure, merge_patch
from pykueue.api.records.meta import Meta
from pykueue.api.records.workload import Workload
from pykueue.integrations.jobs import injection, stop_ack
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.pod_set_info import PodSetInfoConflict
from pykueue.integrations.validation import prebuilt_workload
from pykueue.integrations.workloads import keeps_or_extends_limit, raises_time_limit

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def keep_admission(kind: JobKind, sent: Obj, old: Obj, workload: Workload | None) -> Obj:
    """Return the job to store in place of the one that was sent. Raises MalformedJob."""
    # The API server ignores the status of an update, and some kinds find their pod sets in it.
    job = clone(sent | {"status": old.get("status")})
    record = (
        injection.read_or_infer_record(kind, old, workload)
        if injection.is_injected(kind, old)
        else None
    )
    # An update that drops both the injection and its record has replaced the whole object.
    replaced = (
        kind.is_injected(old) and not kind.is_injected(job) and not injection.read_record(job)
    )
    if replaced:
        _default_again(kind, job, old)
    kind.keep_injected(job, old)
    injection.write_record(job, record)
    stop_ack.keep_timer(job, old)
    if record:
        _put_back(kind, job, old, record)
        # A manifest has the full size, which must not undo a partial admission.
        for field in record.resized.keys() & kind.size_fields:
            asked = {"spec": {field: record.resized[field].asked}}
            if _contains(sent, asked) and (replaced or _is_applied(sent, asked)):
                job["spec"][field] = old["spec"].get(field)
    # An update that also changes the queueing labels is left for the validating webhook.
    if kind.is_suspended(job) != kind.is_suspended(old) and not _is_relabelled(job, old, workload):
        job = _with_old_suspension(kind, job, old, replaced)
    if kind.resubmits(job, old):
        _suspend_resubmission(kind, job, old, workload)
    del job["status"]
    return job | {field: sent[field] for field in sent.keys() & {"status"}}


def _suspend_resubmission(kind: JobKind, job: Obj, old: Obj, workload: Workload | None) -> None:
    """Suspend, in place, a job that its operator would run anew without quota for those pods.

    A job that had ended also names its Workload, which is finished and must make way for another.
    """
    has_ended = kind.ending(old) is not None
    if has_ended and workload:
        ensure(job, "metadata", "annotations")[names.RERUN_ANNOTATION] = workload.meta.uid
    if has_ended or not (kind.is_suspended(job) or _has_same_pods(kind, job, old)):
        kind.set_suspended(job, True)


def _default_again(kind: JobKind, job: Obj, old: Obj) -> None:
    """Repeat the defaults that the job got on its creation, which its manifest lacks too."""
    kind.default(job)
    kind.set_suspended(job, kind.is_suspended(job))
    if dig(old, "metadata", "labels", names.QUEUE_LABEL) == names.DEFAULT_LOCAL_QUEUE:
        ensure(job, "metadata", "labels").setdefault(names.QUEUE_LABEL, names.DEFAULT_LOCAL_QUEUE)


def _with_old_suspension(kind: JobKind, job: Obj, old: Obj, replaced: bool) -> Obj:
    """Undo an update's change to the suspend flag, unless it suspends the job on purpose.

    It is on purpose if it comes from a patch, or from a manifest that also changes the pods.
    """
    as_before = clone(job)
    kind.set_suspended(as_before, kind.is_suspended(old))
    if kind.is_suspended(old):
        return as_before
    from_manifest = replaced or _is_applied(job, merge_patch(as_before, job))
    return as_before if from_manifest and _has_same_pods(kind, job, old) else job


def _put_back(kind: JobKind, job: Obj, old: Obj, record: injection.InjectionRecord) -> None:
    """Inject the recorded infos again, in place, if the update has stripped any.

    An update that renames a pod set or contradicts the admission is left as it is, and the
    reconciler then stops the job.
    """
    same_sets = {role.name for role in kind.roles(job)} == {role.name for role in kind.roles(old)}
    recorded = kind.injected_templates(job).keys() <= record.pod_sets.keys()
    if not (same_sets and recorded) or record.is_present_in(kind, job):
        return
    again = clone(job)
    kind.restore(again, None)
    with suppress(PodSetInfoConflict):
        kind.inject(again, record.required_infos())
        for field in job.get("spec", {}).keys() & kind.size_fields:
            again["spec"][field] = job["spec"][field]
        job.update(again)


def _has_same_pods(kind: JobKind, job: Obj, old: Obj) -> bool:
    roles, earlier = kind.roles(job), kind.roles(old)
    return len(roles) == len(earlier) and all(
        role.name == was.name
        and (role.count == was.count or kind.is_elastic(old))
        and kind.same_pods(role.template.get("spec") or {}, was.template.get("spec") or {})
        for role, was in zip(roles, earlier, strict=True)
    )


def _is_relabelled(job: Obj, old: Obj, workload: Workload | None) -> bool:
    """Return whether an update changes the labels in a way for which a job must be suspended.

    An extension does not. Nor does another limit after one: that is mostly the manifest from before
    the extension, which the validating webhook must refuse even if it says `suspend: true`.
    """
    after, before, key = Meta.parse(job), Meta.parse(old), names.MAX_EXECUTION_TIME_LABEL
    if _queueing_labels(after) != _queueing_labels(before):
        return True
    was_extended = workload and names.EXTENDED_LIMIT_ANNOTATION in workload.meta.annotations
    if was_extended or raises_time_limit(before.labels, after.labels):
        return False
    if workload and workload.is_admitted and keeps_or_extends_limit(after.labels, workload):
        return False
    return after.labels.get(key) != before.labels.get(key)


def _queueing_labels(job: Meta) -> tuple[object, ...]:
    """Return what a job's labels say about its queueing that cannot change while it runs."""
    has_class = bool(job.labels.get(names.PRIORITY_CLASS_LABEL))
    return prebuilt_workload(job), has_class, job.labels.get(names.QUEUE_LABEL)


def _is_applied(job: Obj, change: Obj) -> bool:
    """Return whether the change comes from `kubectl apply`, on the client or the server side."""
    with suppress(ValueError):
        text = dig(job, "metadata", "annotations", _LAST_APPLIED) or ""
        if _contains(json_text.decode(text.encode()), change):
            return True
    entries = job["metadata"].get("managedFields") or ()
    return any(e.get("operation") == "Apply" and _owns(e.get("fieldsV1"), change) for e in entries)


def _contains(obj: Any, change: Any) -> bool:
    """Return whether an object has every value of a merge patch."""
    if not isinstance(change, dict):
        return bool(obj == change)
    inner = obj if isinstance(obj, dict) else {}
    return all(_contains(inner.get(field), value) for field, value in change.items())


def _owns(fields: Any, change: Any) -> bool:
    """Return whether a `fieldsV1` set of a field manager covers every field of a merge patch."""
    if fields is None or not isinstance(change, dict):
        return fields is not None
    return all(_owns(fields.get(f"f:{field}"), value) for field, value in change.items())
