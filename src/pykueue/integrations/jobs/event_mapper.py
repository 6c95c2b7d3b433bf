"""Maps a watch event to the jobs that must be reconciled, as a controller-runtime handler does."""

from collections.abc import Hashable, Iterable, Iterator

from pykueue.api import names
from pykueue.api.kinds import (
    NAMESPACE,
    POD,
    RESOURCE_FLAVOR,
    WORKLOAD,
    WORKLOAD_PRIORITY_CLASS,
    AnyKind,
)
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core.slices import workload_named
from pykueue.core.turns import yielding
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, Index, View
from pykueue.integrations import priority
from pykueue.integrations.jobs.records import TrimmedJob
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.ownership import named_workload
from pykueue.integrations.validation import prebuilt_workload

_RESERVED_BY_FLAVOR = Index(
    WORKLOAD, lambda wl: sorted(wl.admission.flavors) if wl.admission and not wl.is_finished else ()
)


def _dependencies(job: Unstructured) -> Iterator[Hashable]:
    """Yield what a job depends on: its namespace, class, controller's UID and Workloads' keys."""
    meta = job.meta
    yield NAMESPACE, meta.namespace
    if name := meta.labels.get(names.PRIORITY_CLASS_LABEL):
        yield WORKLOAD_PRIORITY_CLASS, name
    if owner := meta.controller:
        yield owner.uid
        if name := named_workload(job.body):  # its queued ancestor may be further up
            yield meta.namespace, name
    if name := prebuilt_workload(meta):
        yield meta.namespace, name


def _seen_by_dependants(record: Record) -> tuple[object, ...]:
    """Return the parts of a namespace or an owner whose change matters to the jobs under it."""
    return (
        record.meta.labels,
        record.meta.generation,
        record.meta.deleting,
        isinstance(record, TrimmedJob),
    )


def _only_reclaims(old: Workload, new: Workload) -> bool:
    """Return whether a change is only to the reclaimable pods, which concern no child job."""
    meta = old.meta._replace(resource_version=new.meta.resource_version)
    return old.reclaimable != new.reclaimable and new == old._replace(
        meta=meta, reclaimable=new.reclaimable
    )


def _owners_of(pod: Pod) -> tuple[object, ...]:
    return pod.workload, pod.meta.controller


def _elastic_state(pod: Record | None) -> object:
    """Return what an elastic job reads of a pod, or None for a pod of any other job."""
    if not isinstance(pod, Pod):
        return None
    is_gated = names.ELASTIC_GATE in pod.gates
    is_elastic = is_gated or names.FIRST_SLICE_ANNOTATION in pod.meta.annotations
    return (is_gated, pod.ready) if is_elastic else None


class EventMapper:
    """Finds the jobs of one kind that a change to some object concerns."""

    def __init__(self, kind: JobKind) -> None:
        self._kind, self._api = kind, kind.api
        self._by_dependency = Index(kind.api, _dependencies)
        self._by_uid = Index(kind.api, lambda job: [job.meta.uid])

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Key]:
        """Return the jobs to reconcile. `old` is None on creation, `new` on deletion."""
        records = [record for record in (old, new) if record]
        if kind is self._api:
            return [records[0].meta.key, *self._dependants(records[0].meta.uid, view)]
        if not view.all(self._api):
            return ()
        if kind is WORKLOAD:
            if isinstance(old, Workload) and isinstance(new, Workload) and _only_reclaims(old, new):
                return self._controller(new)  # A JobSet has such a change for each of its Jobs.
            versions = (each for each in records if isinstance(each, Workload))
            return dict.fromkeys(key for each in versions for key in self._of_workload(each, view))
        if kind is POD:
            return self._of_pod(old, new, view)
        if kind is RESOURCE_FLAVOR or kind in priority.KINDS:
            return self._waiting_for(kind, records[0].meta.name, view) if old is None else ()
        # What is left is a namespace, one of the `related_kinds`, or a job's child or ancestor.
        parents = [key for record in records for key in self._controller(record)]
        parents += self._kind.jobs_affected_by(kind, old, new, view)
        if old and new and _seen_by_dependants(old) == _seen_by_dependants(new):
            return parents
        meta = records[0].meta
        if kind is NAMESPACE:
            return self._dependants((NAMESPACE, meta.name), view)
        workloads = (each.pods_key for each in view.find(WORKLOADS_BY_CONTROLLER, meta.uid))
        below = (key for each in (meta.uid, *workloads) for key in self._dependants(each, view))
        return dict.fromkeys((*parents, *below))

    def _waiting_for(self, kind: AnyKind, name: str, view: View) -> list[Key]:
        """Return the jobs that may have needed a new flavor to start, or a new priority class.

        A new leader presents every flavor and class as new, so this must not be all the jobs.
        """
        if kind is RESOURCE_FLAVOR:
            reserved = yielding(view.find(_RESERVED_BY_FLAVOR, name))
            return [key for workload in reserved for key in self._controller(workload)]
        if kind is WORKLOAD_PRIORITY_CLASS:
            return self._dependants((kind, name), view)
        # A PriorityClass is named in the templates, and is read only to create a Workload.
        whole = (
            job.meta for job in yielding(view.all(self._api)) if not isinstance(job, TrimmedJob)
        )
        return [meta.key for meta in whole if not view.count(WORKLOADS_BY_CONTROLLER, meta.uid)]

    def _dependants(self, dependency: Hashable, view: View) -> list[Key]:
        return [job.meta.key for job in yielding(view.find(self._by_dependency, dependency))]

    def _controller(self, record: Record) -> list[Key]:
        """Return the object's controller in a list, if that is a job of this kind."""
        owner = record.meta.controller
        return (
            [(record.meta.namespace, owner.name)] if owner and self._api.is_kind_of(owner) else []
        )

    def _of_workload(self, workload: Workload, view: View) -> Iterator[Key]:
        """Yield a Workload's job or former job, that job's children, and the jobs that name it."""
        yield from self._controller(workload)
        yield from self._dependants(workload.pods_key, view)
        if owner := workload.meta.controller:
            yield from self._dependants(owner.uid, view)
        elif not workload.meta.owners and (uid := workload.meta.labels.get(names.JOB_UID_LABEL)):
            yield from (job.meta.key for job in view.find(self._by_uid, uid))

    def _of_pod(self, old: Record | None, new: Record | None, view: View) -> list[Key]:
        """Return a pod's jobs, if it stops, changes owner or outlives its job.

        Other changes wake nobody, since readiness is read from the job's own status. But an elastic
        job also ungates its pods, and counts the ready ones.
        """
        pod = new or old
        if not isinstance(pod, Pod):
            return []
        keys = self._jobs_of(pod, view)
        if isinstance(old, Pod) and _owners_of(old) != _owners_of(pod):
            return keys + self._jobs_of(old, view)  # its former job is concerned too
        if new is None or pod.has_ended or pod.meta.deleting:
            return keys
        if _elastic_state(old) != _elastic_state(pod):
            return keys
        jobs = (view.get(self._api, key) for key in keys)
        return [job.meta.key for job in jobs if job and self._kind.ending(job.body)]

    def _jobs_of(self, pod: Pod, view: View) -> list[Key]:
        workload = workload_named(pod.workload, view)
        return self._controller(pod) + (self._controller(workload) if workload else [])
