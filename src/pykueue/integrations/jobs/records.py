"""What the store keeps of a job.

Most jobs of a cluster have ended or are in no queue, and their pod templates are most of their
size. Nothing compares or edits those templates. So the record of such a job is a `TrimmedJob`, in
which each template has only Kueue's labels and annotations, and what its pods request. It still
shows whether the job is suspended, how it ended, how many pods it has and how to select them.

A job that has ended never needs more. Any other may come to need its templates without a change of
its own: its namespace gets the labels of a managed one, or it turns out to have a Workload. The
reconciler then asks for a read of the job, and does nothing else until `JobRecords.is_incomplete`
has let the answer replace the record, although its version is the same.

An adapter that is installed from another package may read any field, so its jobs stay whole.
"""

from collections.abc import Collection
from typing import Any

from pykueue.api import names
from pykueue.api.kinds import NAMESPACE, AnyKind
from pykueue.api.objects import EMPTY, Key, Obj, dig
from pykueue.api.records.meta import Meta, Record, Unstructured, without_bookkeeping
from pykueue.api.records.packed import CONTAINER_LISTS
from pykueue.api.settings import Settings
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, View
from pykueue.integrations.jobs import injection
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.managed import asks_to_be_queued, in_managed_namespace
from pykueue.integrations.ownership import named_workload

_METADATA_FIELDS = ("name", "generation", "creationTimestamp", "deletionTimestamp")
_LONGEST_NAME = 253  # Longer text in a spec is a script or a file, which no adapter of ours reads.
_LONGEST_FLAG = 5  # An adapter may read another project's annotation, if it is true or false.


class TrimmedJob(Unstructured):
    """A job without the bulk of its templates. No write may be made from them."""

    __slots__ = ()


class JobRecords:
    """Makes the records of the enabled kinds of job."""

    def __init__(self, kinds: Collection[JobKind], settings: Settings) -> None:
        self._kinds = {kind.api: kind for kind in kinds if not kind.needs_whole_job}
        self._readers = {related: kind.api for kind in kinds for related in kind.related_kinds}
        self._settings = settings

    def parse(self, kind: AnyKind, obj: Obj, view: View) -> Record:
        """Return the record to store for an object of any kind."""
        job_kind = self._kinds.get(kind)
        if job_kind is None:
            record: Record = kind.parse(obj)
            return record
        meta = Meta.parse(obj)
        if _has_ended(job_kind, obj) or not (
            needs_templates(meta, view, self._settings)
            or _is_child_to_edit(meta, obj)
            or self._is_read_by_parent(kind, meta)
        ):
            body = _trimmed_job(obj)
            if injection.ANNOTATION in meta.annotations:
                kept = {k: v for k, v in meta.annotations.items() if k != injection.ANNOTATION}
                meta = meta._replace(annotations=kept or EMPTY)
            return TrimmedJob(meta, body)
        return Unstructured(meta, without_bookkeeping(obj))

    def _is_read_by_parent(self, kind: AnyKind, meta: Meta) -> bool:
        """Return whether the job's templates show what its parent runs, as a TrainJob's do."""
        reader, owner = self._readers.get(kind), meta.controller
        return reader is not None and owner is not None and reader.is_kind_of(owner)

    def is_incomplete(self, kind: AnyKind, key: Key, view: View) -> bool:
        """Return whether the stored record of an object lacks templates that are now needed."""
        job = view.get(kind, key)
        return (
            isinstance(job, TrimmedJob)
            and needs_templates(job.meta, view, self._settings)
            and not _has_ended(self._kinds[kind], job.body)
        )


def needs_templates(meta: Meta, view: View, settings: Settings) -> bool:
    """Return whether a job that has not ended has a Workload, or may be about to get one."""
    if asks_to_be_queued(meta, settings):
        # The watch of namespaces may lag, and most that have such jobs are managed.
        is_unknown = view.get(NAMESPACE, ("", meta.namespace)) is None
        if is_unknown or in_managed_namespace(meta, view.get, settings):
            return True
    return view.count(WORKLOADS_BY_CONTROLLER, meta.uid) > 0


def _has_ended(kind: JobKind, job: Obj) -> bool:
    try:
        return kind.ending(job) is not None
    except (AttributeError, KeyError, TypeError):
        return False  # The job must be stored all the same. Its reconciler reports the fault.


def _is_child_to_edit(meta: Meta, job: Obj) -> bool:
    """Return whether `ChildJobs` may have to restore the job's templates, or inject into them."""
    return meta.controller is not None and (
        names.SUSPENDED_WITH_OWNER_ANNOTATION in meta.annotations or bool(named_workload(job))
    )


def _trimmed_job(job: Obj) -> Obj:
    metadata = _only(job["metadata"], _METADATA_FIELDS)
    if annotations := dig(job, "metadata", "annotations"):
        metadata["annotations"] = {
            key: value
            for key, value in annotations.items()
            if (_is_kueues(key) and key != injection.ANNOTATION) or len(value) <= _LONGEST_FLAG
        }
    rest = {k: _trimmed(v) for k, v in job.items() if k not in ("metadata", "status")}
    return rest | {"metadata": metadata} | _only(job, ("status",))


def _trimmed(value: Any) -> Any:
    """Return a part of a job with each pod template in it trimmed, and without long texts."""
    if type(value) is list:
        return [_trimmed(child) for child in value]
    if type(value) is dict:
        return _trimmed_template(value) or {key: _trimmed(child) for key, child in value.items()}
    return "" if type(value) is str and len(value) > _LONGEST_NAME else value


def _trimmed_template(template: Obj) -> Obj | None:
    """Return a trimmed pod template, or None if this is no well-formed template."""
    spec = template.get("spec")
    if type(spec) is not dict or "containers" not in spec:
        return None
    try:
        kept, metadata = _only(spec, ("resources", "resourceClaims", "overhead")), {}
        for field in CONTAINER_LISTS:
            if containers := spec.get(field):
                kept[field] = [_only(each, ("resources", "restartPolicy")) for each in containers]
        for field in ("labels", "annotations"):
            entries = dig(template, "metadata", field) or {}
            if ours := {key: value for key, value in entries.items() if _is_kueues(key)}:
                metadata[field] = ours
    except (AttributeError, TypeError):
        return None
    return template | {"metadata": metadata, "spec": kept}


def _is_kueues(key: str) -> bool:
    """Return whether a label or an annotation is Kueue's or pykueue's."""
    return "kueue" in key


def _only(obj: Obj, fields: tuple[str, ...]) -> Obj:
    return {field: obj[field] for field in fields if field in obj}
