"""The annotation in which a start records what it injected into a job.

A stop must undo the start. Kueue does that by copying the templates back from the Workload. But the
Workload may be gone or, after a backup, be another one, and the copy would undo the user's later
edits. So a start writes an `InjectionRecord` into the job, in the same write that injects and
unsuspends, and a stop removes exactly what is recorded there. The webhook reads the same record to
put back what an update would strip, and the reconciler to notice that an update did.

For example, a Job asks for 4 pods with the selector `disk: ssd`. It is admitted with 3, on a flavor
with the labels `disk: ssd` and `pool: spot`. Leaving out our own labels and annotations:

    {"reservation": "1735689600 spot", "generation": 2,
     "podSets": {"main": {"added": {"nodeSelector": {"pool": "spot"}},
                          "own": {"nodeSelector": {"disk": "ssd"}}}},
     "resized": {"parallelism": {"asked": 4, "granted": 3}}}

`own` is what the admission needs but the user had already written. While the Job runs, its template
must keep both `added` and `own`. A stop removes only `added`, and sets the parallelism back to 4 if
it is still 3.

Kueue and earlier releases of pykueue record nothing. What they injected is inferred from the
Workload, which has the templates as they were before the start. Kueue also leaves our record in
place when it stops a job and starts it again. So a record names its quota reservation, and under
another reservation the Workload is consulted as well.

The fields of the models below are the JSON keys in running jobs, so they must not be renamed.
"""

from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError
from pydantic.alias_generators import to_camel

from pykueue.api.objects import Obj, clone, dig, ensure
from pykueue.api.records.workload import QUOTA_RESERVED, Workload
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.pod_set_info import PodSetInfo, info_in, remove_info, workload_named_in

# Snapshots leave this annotation out, since an admission check can put any text into it.
ANNOTATION = "pykueue/added-at-start"


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)


class _Entries(_Model):
    """A PodSetInfo without its count, as it is stored."""

    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    tolerations: tuple[dict[str, str | int | None], ...] = ()
    gates: tuple[str, ...] = ()

    @classmethod
    def of(cls, info: PodSetInfo) -> "_Entries":
        return cls.model_validate(info._asdict())

    def to_info(self) -> PodSetInfo:
        return PodSetInfo(**vars(self))


class _PodSetRecord(_Model):
    added: _Entries  # what the start added, and a stop removes
    own: _Entries = _Entries()  # what the admission needs too, but the user had written


class _Resize(_Model):
    """A size that a partial admission lowered."""

    asked: NonNegativeInt
    granted: NonNegativeInt


class InjectionRecord(_Model):
    """What one start did to a job."""

    reservation: str = ""  # see `_reservation_id`
    generation: int = 0  # the job's `metadata.generation` right after the start
    pod_sets: dict[str, _PodSetRecord] = {}
    resized: dict[str, _Resize] = {}  # by field of the job's spec

    def required_infos(self) -> dict[str, PodSetInfo]:
        """Return what each pod set must have while the job runs. The counts are not filled in."""
        return {
            name: pod_set.own.to_info().plus(pod_set.added.to_info())
            for name, pod_set in self.pod_sets.items()
        }

    def is_present_in(self, kind: JobKind, job: Obj) -> bool:
        """Return whether the job's templates still have every required entry."""
        templates = kind.injected_templates(job)
        return all(
            info.minus(info_in(templates.get(name, {}))).is_empty
            for name, info in self.required_infos().items()
        )

    def is_for_reservation_of(self, workload: Workload) -> bool:
        """Return whether the record was made under the Workload's present quota reservation."""
        return self.reservation == _reservation_id(workload)


def is_injected(kind: JobKind, job: Obj) -> bool:
    """Return whether the job has been started, by us or by Kueue, and not restored since."""
    return dig(job, "metadata", "annotations", ANNOTATION) is not None or kind.is_injected(job)


def is_injected_for_another(kind: JobKind, job: Obj, workload: Workload) -> bool:
    """Return whether one of the job's templates names another Workload, or another chain."""
    templates = kind.injected_templates(job).values()
    named = {workload_named_in(dig(each, "metadata", "annotations")) for each in templates}
    return bool(named - {None, workload.pods_key[1]})


def read_record(job: Obj) -> InjectionRecord | None:
    """Return the record in the job's annotation, or None if that is missing or malformed."""
    text = dig(job, "metadata", "annotations", ANNOTATION)
    try:
        return InjectionRecord.model_validate_json(text) if text else None
    except ValidationError:
        return None


def write_record(job: Obj, record: InjectionRecord | None) -> None:
    """Put the record into the job's annotation, in place. None removes the annotation."""
    if record:
        text = record.model_dump_json(by_alias=True, exclude_defaults=True)
        ensure(job, "metadata", "annotations")[ANNOTATION] = text
    else:
        (job["metadata"].get("annotations") or {}).pop(ANNOTATION, None)


def injected_copy(
    kind: JobKind, job: Obj, workload: Workload, infos: Mapping[str, PodSetInfo]
) -> Obj:
    """Return a copy of the job with the infos and their record. Raises PodSetInfoConflict."""
    after = clone(job)
    kind.inject(after, infos)
    record = _record_of_difference(kind, job, after, workload, infos)
    record.generation = job["metadata"].get("generation", 1) + 1
    write_record(after, record)
    return after


def restored_copy(kind: JobKind, job: Obj, workload: Workload | None) -> Obj:
    """Return a copy of the job without what its start injected, but with the user's edits since."""
    body, record = clone(job), read_record(job)
    if record:
        for name, template in kind.templates(body).items():
            if name in record.pod_sets:
                remove_info(template, record.pod_sets[name].added.to_info())
        for field in record.resized.keys() & kind.size_fields:
            if body["spec"].get(field) == record.resized[field].granted:
                body["spec"][field] = record.resized[field].asked
    kind.restore(body, None if _is_complete(record, kind, job, workload) else workload)
    write_record(body, None)
    return body


def read_or_infer_record(
    kind: JobKind, job: Obj, workload: Workload | None
) -> InjectionRecord | None:
    """Return the record of an injected job. If it is missing or stale, use the Workload."""
    record = read_record(job)
    if workload is None or _is_complete(record, kind, job, workload):
        return record
    return _record_of_difference(kind, restored_copy(kind, job, workload), job, workload, {})


def _is_complete(
    record: InjectionRecord | None, kind: JobKind, job: Obj, workload: Workload | None
) -> bool:
    """Return whether there is a record, and no sign that Kueue has started the job since."""
    if record is None or workload is None or workload.admission is None:
        return record is not None
    return record.is_for_reservation_of(workload) or is_injected_for_another(kind, job, workload)


def _reservation_id(workload: Workload) -> str:
    """Identify the Workload's quota reservation by its time and flavors. Empty without one."""
    reserved = workload.conditions.get(QUOTA_RESERVED)
    if workload.admission is None or reserved is None:
        return ""
    return " ".join((str(int(reserved.changed_at)), *sorted(workload.admission.flavors)))


def _record_of_difference(
    kind: JobKind, before: Obj, after: Obj, workload: Workload, needed: Mapping[str, PodSetInfo]
) -> InjectionRecord:
    """Return the record of a start that turned `before` into `after`, and required `needed`."""
    record, originals = (
        InjectionRecord(reservation=_reservation_id(workload)),
        kind.injected_templates(before),
    )
    for name, template in kind.injected_templates(after).items():
        added = info_in(template).minus(info_in(originals.get(name, {})))
        own = needed.get(name, added).minus(added)
        record.pod_sets[name] = _PodSetRecord(added=_Entries.of(added), own=_Entries.of(own))
    for field in kind.size_fields:
        asked, granted = before["spec"].get(field, 1), after["spec"].get(field, 1)
        if asked != granted:
            record.resized[field] = _Resize(asked=asked, granted=granted)
    return record
