"""The read that finds the pods of a job, even those that the watch has not shown yet.

That read comes before each release of quota, so it should return no pods of other jobs. It must
also miss none of the job's own, whoever started them. A pod names its Workload only in an
annotation, which a list cannot select by. So the selector is the first of these that is known:

1. The label `pykueue/job-uid`, if the job was started with it. A start injects it only where the
   job's pods have no label of their own to tell them apart, as with a RayJob.
2. The labels that the job's controller gives its pods (`JobKind.pod_selector`).
3. The same, as far as they follow from the Workload, for a job that is gone.
4. The names of the pod sets, which other jobs may have too.

By the time of the read, the job may have been deleted, or restored and so have lost our label. So
its selector is remembered from before that, for as long as the Workload has quota. A restart
forgets it, which only makes the read wider. The reads of many jobs share one request (see
`engine/shared_lists.py`).
"""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD, WORKLOAD, AnyKind
from pykueue.api.objects import dig
from pykueue.api.records.meta import Meta, Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import Labels
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Read
from pykueue.core.view import Index, View
from pykueue.integrations.kinds.kind import JobKind, MalformedJob
from pykueue.integrations.pod_set_info import PodSetInfo
from pykueue.integrations.workloads import workload_name


def _job_uid(workload: Workload) -> str | None:
    """Return the UID of the Workload's job. An orphaned Workload has it only as a label."""
    owner = workload.meta.controller
    return owner.uid if owner else workload.meta.labels.get(names.JOB_UID_LABEL)


_RESERVED_BY_JOB_UID = Index(
    WORKLOAD, lambda workload: [_job_uid(workload)] if workload.has_quota_reservation else []
)


def with_uid_label(info: PodSetInfo, kind: JobKind, job: Unstructured) -> PodSetInfo:
    """Add the job's UID to what is injected for it, if its pods need that label."""
    if kind.has_unique_pod_selector(job.body):
        return info
    return info.plus(PodSetInfo(labels={names.POD_JOB_UID_LABEL: job.meta.uid}))


class _Remembered(NamedTuple):
    job_uid: str
    selector: str


class StartedPods:
    """Makes the reads. It is a reconciler only in order to hear of changes, and has no keys."""

    def __init__(self, enabled: Iterable[JobKind], disabled: Iterable[JobKind]) -> None:
        self._enabled = {kind.api: kind for kind in enabled}
        self._all = (*self._enabled.values(), *disabled)
        self._remembered: dict[str, _Remembered] = {}  # by the Workload's UID
        self.kinds: tuple[AnyKind, ...] = (WORKLOAD, *self._enabled)

    def read(self, workload: Workload, kind: JobKind, job: Unstructured) -> Read:
        """Return the read of the pods that were started under a job's Workload."""
        selector = self._recall(workload)
        selector = _selector_of(kind, job) if selector is None else selector
        return _read(workload, selector, job.meta.resource_version)

    def read_without_job(self, workload: Workload) -> Read:
        """Return the same read for a Workload whose job is gone or cannot be read."""
        return _read(workload, self._recall(workload) or self._selector_by_name(workload), None)

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        if isinstance(old, Workload):
            if not (isinstance(new, Workload) and new.has_quota_reservation):
                self._remembered.pop(old.meta.uid, None)
        elif isinstance(old, Unstructured) and not (
            new and new.meta.generation == old.meta.generation
        ):
            for workload in view.find(_RESERVED_BY_JOB_UID, old.meta.uid):
                self._remember(workload, self._enabled[kind], old, deleted=new is None)
        return ()

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        return Plan()

    def _remember(
        self, workload: Workload, kind: JobKind, job: Unstructured, deleted: bool
    ) -> None:
        """Keep the selector of a job's first run under the reservation, which suits later ones."""
        with suppress(MalformedJob):
            if self._recall(workload) is None and (deleted or kind.is_injected(job.body)):
                selector = _selector_of(kind, job)
                self._remembered[workload.meta.uid] = _Remembered(job.meta.uid, selector)

    def _recall(self, workload: Workload) -> str | None:
        found = self._remembered.get(workload.meta.uid)
        # A prebuilt Workload may have been adopted by another job since.
        return found.selector if found and found.job_uid == _job_uid(workload) else None

    def _selector_by_name(self, workload: Workload) -> str:
        for kind in self._all:
            if name := _job_name(kind.api, workload):
                return _as_text(kind.pod_selector_by_name(name, workload))
        return ""


def _selector_of(kind: JobKind, job: Unstructured) -> str:
    """Return the narrowest selector that the job itself shows, or "" if it shows none."""
    body, uid = job.body, job.meta.uid
    with suppress(MalformedJob):
        templates = kind.injected_templates(body).values()
        if {dig(each, "metadata", "labels", names.POD_JOB_UID_LABEL) for each in templates} == {
            uid
        }:
            return _as_text({names.POD_JOB_UID_LABEL: uid})
    return _as_text(kind.pod_selector(body))


def _job_name(kind: AnyKind, workload: Workload) -> str | None:
    """Return the name of the Workload's job, if that is of this kind."""
    meta = workload.meta
    if owner := meta.controller:
        return owner.name if kind.is_kind_of(owner) else None
    # An orphaned Workload's own name has the job's, and a hash that shows whether we read it right.
    name = meta.name.removeprefix(f"{kind.name.lower()}-").rpartition("-")[0]
    job = Meta(meta.namespace, name, _job_uid(workload) or "", resource_version=0)
    return name if workload_name(kind, job) == meta.name else None


def _as_text(labels: Labels) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def _read(workload: Workload, selector: str, basis: Hashable) -> Read:
    pod_sets = ",".join(pod_set.name for pod_set in workload.pod_sets)
    selector = selector or f"{names.POD_SET_LABEL} in ({pod_sets})"
    return Read(POD, workload.meta.namespace, "", selector, (workload.meta.resource_version, basis))
