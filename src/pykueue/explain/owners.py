"""Finds the job of a Workload in the store."""

from collections.abc import Mapping
from typing import NamedTuple

from pykueue.api.kinds import POD, AnyKind
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.core.view import WORKLOADS_BY_OWNER, View
from pykueue.explain.sources import ExplainSources
from pykueue.integrations.jobs.records import TrimmedJob
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.integrations.kinds.kind import JobKind, MalformedJob
from pykueue.integrations.ownership import Ownership
from pykueue.integrations.pods.deployment import PODS_BY_DEPLOYMENT, deployment_key
from pykueue.integrations.pods.serving_objects import DEPLOYMENT, FRAMEWORK_BY_KIND


class StoredJob(NamedTuple):
    """A job that is queued by suspending it, with the adapter for its kind."""

    kind: JobKind
    record: Unstructured


def job_of(workload: Workload, sources: ExplainSources) -> StoredJob | None:
    """Return the job that controls a Workload. A pod or a serving object is no job."""
    owner = workload.meta.controller
    for kind in enabled_kinds(sources.settings) if owner else ():
        if owner and kind.api.is_kind_of(owner):
            record = sources.view.get(kind.api, (workload.meta.namespace, owner.name))
            if record is None or record.meta.uid != owner.uid:
                return None
            return StoredJob(kind.for_job(record.body, sources.view), record)
    return None


def ownership_of(sources: ExplainSources) -> Ownership:
    """Return what finds the parents and the children of the objects that are queued."""
    enabled: list[AnyKind] = [each.api for each in enabled_kinds(sources.settings)]
    enabled += FRAMEWORK_BY_KIND
    return Ownership([kind for kind in enabled if kind in sources.kinds], sources.settings)


def counts_of_elastic_job(workload: Workload, sources: ExplainSources) -> Mapping[str, int]:
    """Return how many pods a running elastic job wants now, by pod set, or nothing if unknown."""
    job = job_of(workload, sources)
    if job is None or isinstance(job.record, TrimmedJob):
        return {}
    children = ownership_of(sources).children(job.kind.api, job.record.meta, sources.view)
    try:
        return job.kind.running_counts(job.record.body, [each.record.body for each in children])
    except MalformedJob:
        return {}


class QueuedObject(NamedTuple):
    """The object that a user labels and pauses: a job, a serving object or a single Pod."""

    kind: AnyKind
    meta: Meta

    @property
    def name(self) -> str:
        return self.kind.object_name(self.meta.name)


def queued_object_of(workload: Workload, sources: ExplainSources) -> QueuedObject | None:
    """Return the object behind a Workload. A pod group or a bare Workload has none."""
    if job := job_of(workload, sources):
        return QueuedObject(job.kind.api, job.record.meta)
    owner, view = workload.job, sources.view
    kinds: list[AnyKind] = [POD, *FRAMEWORK_BY_KIND]
    watched = (each for each in kinds if each in sources.kinds)
    kind = next((each for each in watched if owner and each.is_kind_of(owner)), None)
    record = view.get(kind, (workload.meta.namespace, owner.name)) if kind and owner else None
    if kind is None or record is None:
        return None
    if isinstance(record, Pod) and (key := deployment_key(record)):
        deployment = view.get(DEPLOYMENT, key) if DEPLOYMENT in sources.kinds else None
        return QueuedObject(DEPLOYMENT, deployment.meta) if deployment else None
    return QueuedObject(kind, record.meta)


def workloads_of_object(found: QueuedObject, view: View) -> list[Workload]:
    """Return an object's unfinished Workloads, those that have quota first."""
    uids = [found.meta.uid]
    if found.kind is DEPLOYMENT:
        uids = [pod.meta.uid for pod in view.find(PODS_BY_DEPLOYMENT, found.meta.key)]
    owned = (each for uid in yielding(uids) for each in view.find(WORKLOADS_BY_OWNER, uid))
    unfinished = (each for each in owned if not each.is_finished)
    return sorted_in_turns(unfinished, key=lambda each: (not each.admission, each.meta.name))
