"""The logic of the admission webhooks, for Kueue's own kinds and for jobs and pods.

Kueue's kinds are defaulted and validated by `api/validation`, and other kinds by their
integrations. A webhook sometimes needs an object that the store lacks, such as the parent of a job
that was created a moment ago. The engine does no I/O, so `review` then returns a `Read`. The caller
makes that read, and calls `review` again.

A review changes nothing and reads only the store, unless `reads_scheduler` says otherwise. So it
may run while another call of the engine has stopped at a yield point (`core/turns.py`).
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.cron_jobs import CRON_JOB
from pykueue.api.faults import Fault
from pykueue.api.kinds import LOCAL_QUEUE, POD, WORKLOAD, WORKLOAD_PRIORITY_CLASS, AnyKind, Kind
from pykueue.api.objects import Key, Obj, clone, dig, ensure, merged
from pykueue.api.records.meta import Meta
from pykueue.api.settings import Settings
from pykueue.api.validation import default_object, object_warnings, validate_object
from pykueue.api.validation.own_annotations import stray_key_warnings
from pykueue.controllers.extensions import (
    edits_time_limit,
    job_extension_faults,
    workload_extension_faults,
)
from pykueue.controllers.live_pods.edits import edit_faults
from pykueue.controllers.scheduler_sync import SchedulerSync
from pykueue.core.default_limits import with_default_limit
from pykueue.core.requests import Read, Write
from pykueue.core.slices import workload_named
from pykueue.core.view import R, View
from pykueue.engine.disabled_fields import disabled_annotations, without_disabled_fields
from pykueue.integrations.contract import UNKNOWN_USER, Integration, Review, UserInfo
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.integrations.managed import asks_to_be_queued
from pykueue.integrations.pods.shapes import exceeds
from pykueue.integrations.priority import workload_class_faults

_NOT_ELASTIC = (
    f"{names.ELASTIC_JOB_ANNOTATION} has no effect, since the feature gate "
    "ElasticJobsViaWorkloadSlices is off: a resize requeues the job"
)


class ReviewResult(NamedTuple):
    """A webhook's answer: the object with its defaults, the reasons to deny it, and warnings."""

    obj: Obj
    faults: tuple[Fault, ...] = ()
    warnings: tuple[str, ...] = ()
    # Those of the warnings that say it cannot start. The scheduler's own reason replaces them.
    obstacles: tuple[str, ...] = ()


class _NotInStore(Exception):
    """Ends a review that needs an object which the store lacks, and which may yet exist."""

    def __init__(self, read: Read) -> None:
        self.read = read


def reads_scheduler(kind_name: str, group: str, obj: Obj, old: Obj | None, mutating: bool) -> bool:
    """Return whether a review reads the scheduler, as that of a resize or an extension does."""
    if mutating or old is None:
        return False
    if edits_time_limit(obj, old, is_workload=(group, kind_name) == (names.GROUP, WORKLOAD.name)):
        return True
    is_pod = (group, kind_name) == (POD.group, POD.name)
    return is_pod and exceeds(POD.parse(obj).requests, POD.parse(old).requests)


class Reviewer:
    """Answers webhook requests, and checks our own writes, which skip our webhooks."""

    def __init__(
        self,
        integrations: Iterable[Integration],
        sync: SchedulerSync,
        settings: Settings,
        view: View,
    ) -> None:
        self._sync, self._settings, self._view = sync, settings, view
        self._integrations: dict[tuple[str, str], list[tuple[AnyKind, Integration]]] = {}
        for integration in integrations:
            for kind in integration.reviewed_kinds:
                self._integrations.setdefault((kind.group, kind.name), []).append(
                    (kind, integration)
                )
        self._job_kinds = {(k.api.group, k.api.name): k for k in enabled_kinds(settings)}
        self.kinds = [kind for (kind, _), *_ in self._integrations.values()]

    def review(
        self,
        kind_name: str,
        group: str,
        obj: Obj,
        old: Obj | None,
        mutating: bool,
        fetched: Mapping[Read, Obj | None],
        user: UserInfo = UNKNOWN_USER,
    ) -> ReviewResult | Read:
        """Default an object if `mutating` is set, and otherwise validate it.

        `obj` is not changed. An object of a kind that is not enabled passes as it is.

        If a `Read` is returned, make it, and call again with its answer in `fetched`: the object,
        or None if there is none.
        """

        def lookup(kind: Kind[R], key: Key) -> R | None:
            record, read = self._view.get(kind, key), Read(kind, *key)
            if record is not None:
                return record
            if read not in fetched:
                raise _NotInStore(read)
            found = fetched[read]
            return kind.parse(without_disabled_fields(found, self._settings)) if found else None

        obj = clone(obj) if mutating else obj
        stray = () if mutating else tuple(stray_key_warnings(obj, old))
        if group == names.GROUP and mutating:
            default_object(obj, old, self._settings)
            if kind_name == WORKLOAD.name and old is None:
                obj = with_default_limit(obj, self._view, is_ours=False)
            return ReviewResult(obj)
        if group == names.GROUP:
            current = self._current_slice(old) if kind_name == WORKLOAD.name and old else None
            found = validate_object(obj, old, self._settings, current)
            if kind_name == WORKLOAD.name:
                found += workload_class_faults(obj, old, self._view)
                if old and not found and edits_time_limit(obj, old, is_workload=True):
                    found += workload_extension_faults(obj, old, self._sync)
            return ReviewResult(obj, tuple(found), (*object_warnings(obj, old), *stray))
        if (group, kind_name) == (CRON_JOB.group, CRON_JOB.name):
            misplaced = () if mutating else CRON_JOB.parse(obj).label_warnings()
            return ReviewResult(obj, warnings=(*misplaced, *stray))
        faults: list[Fault] = []
        entries = self._integrations.get((group, kind_name), ())
        hidden = disabled_annotations(obj, self._settings)
        obj = without_disabled_fields(obj, self._settings)
        old = old and without_disabled_fields(old, self._settings)
        try:
            for kind, integration in entries:
                review = Review(kind, obj, old, self._view, lookup, user)
                if mutating:
                    integration.default(review)
                else:
                    faults += integration.validate(review)
            if (group, kind_name) == (POD.group, POD.name) and not mutating:
                review = Review(POD, obj, old, self._view, lookup, user)
                faults += edit_faults(review, self._sync, self._settings)
        except _NotInStore as missing:
            return missing.read
        if old and not (mutating or faults) and edits_time_limit(obj, old, is_workload=False):
            faults += job_extension_faults(obj, old, self._view, self._sync)
        if names.ELASTIC_JOB_ANNOTATION in hidden and not mutating:
            stray += (_NOT_ELASTIC,)
        job_kind = None if mutating else self._job_kinds.get((group, kind_name))
        if job_kind and asks_to_be_queued(Meta.parse(obj), self._settings):
            stray += tuple(job_kind.warnings(obj, old))
        if hidden:  # Put these back, or the webhook would remove them from the object.
            ensure(obj, "metadata", "annotations").update(hidden)
        missing_names = tuple(self._missing_names(obj, old)) if entries and not mutating else ()
        return ReviewResult(obj, tuple(faults), (*missing_names, *stray), obstacles=missing_names)

    def _current_slice(self, workload: Obj) -> str | None:
        """Return the name of the unfinished slice that a Workload's elastic job runs on, if any."""
        metadata = workload["metadata"]
        first = dig(metadata, "annotations", names.FIRST_SLICE_ANNOTATION)
        found = workload_named((metadata["namespace"], first), self._view) if first else None
        return found.meta.name if found and not found.is_finished else None

    def _missing_names(self, obj: Obj, old: Obj | None) -> Iterator[str]:
        """Warn of a label that newly names a missing LocalQueue or WorkloadPriorityClass.

        That is allowed, since the object may be created later, but it is usually a typo. A pod
        that a controller made gets no warning, since the object that it was made from got one.
        """
        if obj.get("kind") == POD.name and dig(obj, "metadata", "ownerReferences"):
            return
        namespace = dig(obj, "metadata", "namespace") or ""
        for label, kind, scope in (
            (names.QUEUE_LABEL, LOCAL_QUEUE, namespace),
            (names.PRIORITY_CLASS_LABEL, WORKLOAD_PRIORITY_CLASS, ""),
        ):
            name = dig(obj, "metadata", "labels", label)
            is_new = name and name != dig(old, "metadata", "labels", label)
            if is_new and self._view.is_loaded(kind) and not self._view.get(kind, (scope, name)):
                yield f"{kind.name} {name!r} does not exist: this will wait until it is created"

    def own_faults(self, write: Write) -> list[Fault]:
        """Default the pod sets in one of our writes, in place, and return their faults.

        This stands in for the Workload webhook. A write without pod sets has no faults.
        """
        if write.kind is not WORKLOAD or not dig(write.body, "spec", "podSets"):
            return []
        identity = {"kind": WORKLOAD.name, "metadata": {"name": write.key[1]}}
        obj = write.body if write.verb == "create" else merged(identity, write.body)
        default_object(obj, None, self._settings)
        return validate_object(obj, None, self._settings)
