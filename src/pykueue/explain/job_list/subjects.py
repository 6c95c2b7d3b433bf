"""Finds the objects that get a row: those that people submit, and would name to `why`.

Most are found through their Workloads. The pods of a Deployment stand for the Deployment, and the
groups of a LeaderWorkerSet for that. A Workload stands for itself if it has no job that the manager
can read. Then come the objects that should have a Workload and have none, such as a Job whose
priority class is misspelt. What a queued job has created gets no row.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple, TypeVar

from pykueue.api.kinds import POD, WORKLOAD, AnyKind
from pykueue.api.objects import Key, Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import OwnerReference, Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import selects
from pykueue.core.turns import spans, yielding
from pykueue.explain.owners import ownership_of
from pykueue.explain.slices import stands_for_job
from pykueue.explain.sources import ExplainSources
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.integrations.managed import is_managed
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.deployment import deployment_key
from pykueue.integrations.pods.serving_objects import DEPLOYMENT
from pykueue.integrations.pods.workload_pods import QUEUED_PODS_BY_WORKLOAD, workload_key

R = TypeVar("R", bound=Record)


class Subject(NamedTuple):
    """The object that a row is about."""

    kind: AnyKind
    record: Record
    name: str  # as in `job/train`

    @classmethod
    def of(cls, kind: AnyKind, record: Record) -> "Subject":
        return cls(kind, record, kind.object_name(record.meta.name))


class Subjects:
    """Notes the objects of a namespace when it is made. The store may change while it is read."""

    def __init__(
        self, sources: ExplainSources, namespace: str, selector: Obj | None, with_finished: bool
    ) -> None:
        self._sources, self._view, self._selector = sources, sources.view, selector
        self._with_finished = with_finished
        self._job_kinds = {kind.api: kind for kind in enabled_kinds(sources.settings)}
        self._ownership = ownership_of(sources)
        queued = self._ownership.kinds
        readable: list[AnyKind] = [*queued, POD] if POD in sources.kinds else queued
        self._kinds = {(kind.group, kind.name): kind for kind in readable}
        self.workloads = _equal_ones_together(_in_namespace(self._view.all(WORKLOAD), namespace))
        self._objects = {kind: _in_namespace(self._view.all(kind), namespace) for kind in readable}
        self._seen: set[str | Key] = set()  # UIDs, and the Workload keys of pod groups

    def __iter__(self) -> Iterator[Subject | None]:
        """Yield a subject or None for each object that is looked at, so that a reader can pause."""
        ended: set[str] = set()
        for workload in yielding(self.workloads):
            if workload.is_superseded:
                yield None
            elif workload.is_finished and not self._with_finished:
                ended.update(owner.uid for owner in workload.meta.owners_other_than_pods)
                yield None
            else:
                yield self._if_wanted(self._subject_of(workload))
        for kind, records in self._objects.items():
            for record in yielding(records):
                uid = record.meta.uid
                is_known = uid in self._seen or (uid in ended and kind in self._job_kinds)
                yield None if is_known else self._if_wanted(self._without_workload(kind, record))

    def _if_wanted(self, subject: Subject | None) -> Subject | None:
        if subject is None or subject.record.meta.uid in self._seen:
            return None
        self._seen.add(subject.record.meta.uid)
        if self._selector is None:
            return subject
        labelled: list[Record] = [subject.record]
        if subject.kind is WORKLOAD and POD in self._sources.kinds:
            labelled += self._view.find(QUEUED_PODS_BY_WORKLOAD, subject.record.meta.key)
        matches = (selects(self._selector, each.meta.labels) for each in yielding(labelled))
        # The pods of a group stand for it, and a negation must not select it by its Workload.
        if len(labelled) > 1:
            next(matches)
        return subject if any(matches) else None

    def _subject_of(self, noted: Workload) -> Subject | None:
        workload = self._view.get(WORKLOAD, noted.meta.key)
        if workload is None or not stands_for_job(workload, self._view):
            return None
        owner = workload.job
        if owner and (owner.group, owner.kind) not in self._kinds:
            return Subject(WORKLOAD, workload, workload.job_name)  # another controller's job
        job = self._find(owner, workload.meta.namespace) if owner else None
        if job and isinstance(job.record, Pod):
            return self._deployment_of(job.record) or job
        return job or Subject.of(WORKLOAD, workload)

    def _find(self, owner: OwnerReference, namespace: str) -> Subject | None:
        kind = self._kinds[owner.group, owner.kind]
        record = self._view.get(kind, (namespace, owner.name))
        return Subject.of(kind, record) if record and record.meta.uid == owner.uid else None

    def _deployment_of(self, pod: Pod) -> Subject | None:
        key = deployment_key(pod) if DEPLOYMENT in self._sources.kinds else None
        deployment = self._view.get(DEPLOYMENT, key) if key else None
        return Subject.of(DEPLOYMENT, deployment) if deployment else None

    def _without_workload(self, kind: AnyKind, noted: Record) -> Subject | None:
        """Return an object as a subject if it is to be queued by itself."""
        record = self._view.get(kind, noted.meta.key)
        if isinstance(record, Pod):
            return Subject.of(kind, record) if self._awaits_own_workload(record) else None
        if not isinstance(record, Unstructured) or record.meta.deleting:
            return None
        if not is_managed(record.meta, self._view.get, self._sources.settings):
            return None
        job_kind, view = self._job_kinds.get(kind), self._view
        if job_kind and not job_kind.has_own_pods(record.body):
            return None
        if self._ownership.queued_ancestor(record.meta, view, view.get, kind, record.body):
            return None
        return Subject.of(kind, record)

    def _awaits_own_workload(self, pod: Pod) -> bool:
        """Say whether a bare pod has no Workload yet. Of a group, only the first pod counts."""
        if not pod_meta.is_waiting(pod) or pod_meta.has_serving_workload(pod):
            return False
        key = workload_key(pod)
        if key is None or key in self._seen or self._view.get(WORKLOAD, key):
            return False
        self._seen.add(key)
        return self._deployment_of(pod) is None


def _equal_ones_together(workloads: list[Workload]) -> list[Workload]:
    """Reorder Workloads so that those that can share an evaluation fall into the same part."""
    groups: dict[object, list[Workload]] = {}
    for each in yielding(workloads):
        shapes = ((pod_set.shape, pod_set.count) for pod_set in each.pod_sets)
        groups.setdefault((each.local_queue, each.priority, *shapes), []).append(each)
    return list(chain.from_iterable(groups.values()))


def _in_namespace(records: Iterable[R], namespace: str) -> list[R]:
    everywhere = list(records)
    if not namespace:
        return everywhere
    found: list[R] = []
    for span in spans(range(len(everywhere))):
        found += (r for r in everywhere[span.start : span.stop] if r.meta.namespace == namespace)
    return found
