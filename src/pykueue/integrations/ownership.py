"""Chains of owners, in which only the topmost queued object gets a Workload.

Jobs create other jobs: a JobSet creates Jobs, and a RayJob a RayCluster. A child runs on its
ancestor's quota, so it must not be queued a second time. But anyone can write an owner reference,
and a job that could name any owner would skip its queue. `Ownership.queued_ancestor` therefore
walks up the controller references under these rules:

- A link counts only if the owner exists with that UID, and its kind creates such children.
- An owner that already has a Workload ends the walk, and is the answer. Otherwise the answer is the
  topmost owner that asks to be queued and has pods of its own to queue.
- The walk cannot read a kind that pykueue does not queue. It crosses such an owner by what lies on
  both sides: an AppWrapper names the objects that it wraps, and the pod templates of a started job
  name its Workload, as do all templates that are copied from them.
- An owner whose kind is in `externalFrameworks` ends the walk. It is the answer if it has a
  Workload, or if jobs without a queue name are managed too.
- Spark's executors are controlled by the driver pod, and count as children of the driver's job.
- A cycle has no top, so each of its members is queued itself.

For example, with AppWrappers and Jobs enabled but not JobSets, and a queue label on w:

    AppWrapper w  ->  JobSet s  ->  Job j  ->  Pod p

From p the walk reaches j, which exists and may create pods. It cannot read s, but finds s among the
components of w. So w is the queued ancestor of both j and p. A Job that named j as its controller
would be queued itself, since Jobs create no Jobs.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from pykueue.api.kinds import POD, AnyKind
from pykueue.api.objects import Obj
from pykueue.api.records.meta import Meta, OwnerReference, Unstructured
from pykueue.api.settings import Settings
from pykueue.core.ordering import Ordering
from pykueue.core.requests import Read
from pykueue.core.slices import workload_named
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, WORKLOADS_BY_OWNER, Index, View
from pykueue.integrations.contract import Lookup, Review
from pykueue.integrations.kinds.appwrapper import WRAPPERS_BY_COMPONENT, AppWrapper
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.managed import asks_to_be_queued
from pykueue.integrations.pod_set_info import workload_named_in

_GroupKind: TypeAlias = tuple[str, str]

_POD, _JOB, _RAY_CLUSTER = ("", "Pod"), ("batch", "Job"), ("ray.io", "RayCluster")
_REPLICA_SET, _STATEFUL_SET = ("apps", "ReplicaSet"), ("apps", "StatefulSet")
_JOBSET = "jobset.x-k8s.io", "JobSet"
_TRAINING = "PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob"
# What each kind's controller creates. A kind that is not listed may create any but its own.
# Every job may have pods, since those are compared with its admission one by one.
_CHILD_KINDS: dict[_GroupKind, set[_GroupKind]] = {
    **{("kubeflow.org", kind): {_POD} for kind in _TRAINING},
    ("kubeflow.org", "MPIJob"): {_POD, _JOB},
    _JOBSET: {_POD, _JOB},
    ("trainer.kubeflow.org", "TrainJob"): {_POD, _JOBSET},
    ("ray.io", "RayJob"): {_POD, _JOB, _RAY_CLUSTER},
    ("ray.io", "RayService"): {_POD, _RAY_CLUSTER},
    _RAY_CLUSTER: {_POD, _JOB},
    _JOB: {_POD},
    ("sparkoperator.k8s.io", "SparkApplication"): {_POD},
    ("apps", "Deployment"): {_REPLICA_SET},
    _REPLICA_SET: {_POD},
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): {_STATEFUL_SET},
    _STATEFUL_SET: {_POD},
    _POD: {_STATEFUL_SET},  # a LeaderWorkerSet's leader owns the StatefulSet of its workers
}
_LONGEST_CHAIN = 10  # how many owners are followed
_DEEPEST_TEMPLATE = 8  # how many levels of a spec are searched for pod templates


class GenericJob(NamedTuple):
    """A job of any kind that can be suspended, together with the adapter for its kind."""

    kind: JobKind
    record: Unstructured


_ChildTest: TypeAlias = Callable[[GenericJob], bool]


class Ownership:
    """Answers questions about the owners and children of objects, for the kinds that are queued."""

    def __init__(self, kinds: Iterable[AnyKind], settings: Settings) -> None:
        """`kinds` are all the kinds that the integrations queue, the serving kinds included."""
        self._settings = settings
        self._kinds = {_group_kind(kind): kind for kind in kinds}
        adapters = {_group_kind(kind.api): kind for kind in enabled_kinds(settings)}
        self._jobs = {name: kind for name, kind in adapters.items() if name in self._kinds}
        self._with_drivers = {name for name, kind in self._jobs.items() if kind.has_driver_pod}
        parts = (name.split(".", 2) for name in settings.external_frameworks)
        self._external = {(group, kind) for kind, _, group in parts}

    @property
    def kinds(self) -> list[AnyKind]:
        """The queued kinds, which are the only owners that can be read."""
        return list(self._kinds.values())

    @property
    def job_kinds(self) -> list[AnyKind]:
        """The queued kinds that wait by being suspended."""
        return [kind.api for kind in self._jobs.values()]

    def is_job(self, owner: OwnerReference) -> bool:
        """Return whether the owner is of a queued kind that waits by being suspended."""
        return _owner_group_kind(owner) in self._jobs

    def is_child(self, meta: Meta) -> bool:
        """Return whether the object's controller is of a queued or an external kind."""
        owner = meta.controller
        return owner is not None and (
            self.watches(owner) or _owner_group_kind(owner) in self._external
        )

    def watches(self, owner: OwnerReference) -> bool:
        """Return whether the owner is of a queued kind, and so is in the store."""
        return _owner_group_kind(owner) in self._kinds

    def has_parent(self, review: Review) -> bool:
        """Return whether an owner decides if the object is queued, so no default queue applies.

        Unlike `queued_ancestor`, this is also true if the parent chose not to be queued.
        """
        meta = Meta.parse(review.obj)
        if (owner := meta.controller) is None:
            return False
        if _owner_group_kind(owner) in self._external:
            return True
        parent = self._parent(meta, _group_kind(review.kind), review.lookup)
        if parent and self._runs_pods(owner, parent):
            return True
        return self.queued_ancestor_of_review(review) is not None

    def queued_ancestor_of_review(self, review: Review) -> OwnerReference | None:
        """Return `queued_ancestor` for the object in a webhook."""
        meta = Meta.parse(review.obj)
        return self.queued_ancestor(meta, review.view, review.lookup, review.kind, review.obj)

    def queued_ancestor(
        self, meta: Meta, view: View, lookup: Lookup, kind: AnyKind = POD, body: Obj | None = None
    ) -> OwnerReference | None:
        """Return the topmost owner whose Workload covers the object, or None if there is none.

        `kind` and `body` are the object's own. A pod needs no `body`, as it names its Workload in
        its metadata. The module's docstring has the rules.
        """
        topmost = None  # the highest owner so far that asks to be queued
        child_kind = _group_kind(kind)
        visited = {meta.uid}
        workload_name = workload_named_in(meta.annotations)
        if kind is POD:
            meta = self.driver_of(meta, lookup) or meta
        while (owner := meta.controller) and len(visited) <= _LONGEST_CHAIN:
            if _owner_group_kind(owner) in self._external:
                # Its Workload shows that it is queued, so we need no right to read its kind.
                queued = view.find(WORKLOADS_BY_OWNER, owner.uid)
                return owner if queued or self._settings.manage_jobs_without_queue_name else topmost
            if not self.watches(owner) and _can_create(_owner_group_kind(owner), child_kind):
                workload_name = named_workload(body) or workload_name
                above = self._ancestor_beyond(owner, meta.namespace, workload_name, view)
                return above if above and above.uid not in visited else topmost
            parent = self._parent(meta, child_kind, lookup)
            if parent is None:
                break
            if owner.uid in visited:
                return None  # a cycle has no top, so each of its members is queued itself
            if view.find(WORKLOADS_BY_CONTROLLER, owner.uid):
                return owner  # it has a Workload, whatever owner it has been given since
            meta, body, child_kind = parent.meta, parent.body, _owner_group_kind(owner)
            visited.add(meta.uid)
            if asks_to_be_queued(meta, self._settings) and self._runs_pods(owner, parent):
                topmost = owner
        return topmost

    def driver_of(self, pod: Meta, lookup: Lookup) -> Meta | None:
        """Return the pod that controls this one, if that is the driver pod of a job."""
        owner = pod.controller
        if not (self._with_drivers and owner and POD.is_kind_of(owner)):
            return None
        driver = lookup(POD, (pod.namespace, owner.name))
        job = driver.meta.controller if driver and driver.meta.uid == owner.uid else None
        return (
            driver.meta if driver and job and _owner_group_kind(job) in self._with_drivers else None
        )

    def read_missing_parent(self, kind: AnyKind, meta: Meta, view: View) -> Read | None:
        """Return a read of the object's controller, if that may be its parent but is missing.

        The controller is then either gone or not yet seen, and only a read can tell which.
        """
        owner, child = meta.controller, _group_kind(kind)
        if (
            owner is None
            or not self.watches(owner)
            or not _can_create(_owner_group_kind(owner), child)
        ):
            return None
        read = Read(
            self._kinds[_owner_group_kind(owner)], meta.namespace, owner.name, basis=owner.uid
        )
        return None if self._parent(meta, child, view.get) else read

    def find_job(
        self, owner: OwnerReference | None, namespace: str, view: View
    ) -> GenericJob | None:
        """Return the owner as a job, if it exists and waits by being suspended."""
        kind = owner and self._jobs.get(_owner_group_kind(owner))
        record = self._get_owner(owner, namespace, view.get) if owner and kind else None
        return GenericJob(kind, record) if kind and record else None

    def children(self, kind: AnyKind, meta: Meta, view: View) -> Iterator[GenericJob]:
        """Return the jobs that the object has created, and that have no Workload of their own."""
        return self._children(_group_kind(kind), meta.uid, view)

    def children_that(
        self, test: _ChildTest, kind: AnyKind, meta: Meta, view: View
    ) -> Iterator[GenericJob]:
        """Return those of `children` that pass a test, without a pass over the others.

        The test may depend only on the child, and must be defined once, at module level.
        """
        for name in _child_kinds_among(_group_kind(kind), tuple(self._jobs)):
            child_kind = self._jobs[name]
            for record in _passing(child_kind, test).of(view, meta.uid):
                if not view.find(WORKLOADS_BY_CONTROLLER, record.meta.uid):
                    yield GenericJob(child_kind, record)

    def siblings(self, meta: Meta, view: View) -> Iterator[GenericJob]:
        """Return all child jobs of the object's controller, which need not be readable itself."""
        owner = meta.controller
        return self._children(_owner_group_kind(owner), owner.uid, view) if owner else iter(())

    def _children(self, kind: _GroupKind, uid: str, view: View) -> Iterator[GenericJob]:
        for name in _child_kinds_among(kind, tuple(self._jobs)):
            for record in view.find(index_by_controller(self._kinds[name]), uid):
                if not view.find(WORKLOADS_BY_CONTROLLER, record.meta.uid):
                    yield GenericJob(self._jobs[name], record)

    def _ancestor_beyond(
        self, owner: OwnerReference, namespace: str, workload_name: str | None, view: View
    ) -> OwnerReference | None:
        """Return the queued job above an owner that cannot be read.

        `workload_name` is the Workload that the pods below that owner name, if any.
        """
        if _group_kind(AppWrapper.api) in self._kinds:
            for wrapper in view.find(WRAPPERS_BY_COMPONENT, (namespace, owner.kind, owner.name)):
                if asks_to_be_queued(wrapper.meta, self._settings):
                    return AppWrapper.api.owner_reference(wrapper.meta, controller=True)
        workload = workload_named((namespace, workload_name), view) if workload_name else None
        if workload is None or not self.is_child(workload.meta):
            return None
        job = workload.meta.controller
        return (
            job if job and _can_create(_owner_group_kind(job), _owner_group_kind(owner)) else None
        )

    def _parent(self, meta: Meta, child: _GroupKind, lookup: Lookup) -> Unstructured | None:
        """Return the object's controller, if it exists and its kind creates such children."""
        owner = meta.controller
        if owner is None or not _can_create(_owner_group_kind(owner), child):
            return None
        return self._get_owner(owner, meta.namespace, lookup)

    def _get_owner(
        self, owner: OwnerReference, namespace: str, lookup: Lookup
    ) -> Unstructured | None:
        kind = self._kinds.get(_owner_group_kind(owner))
        record: Unstructured | None = lookup(kind, (namespace, owner.name)) if kind else None
        return record if record and record.meta.uid == owner.uid else None

    def _runs_pods(self, owner: OwnerReference, record: Unstructured) -> bool:
        """Return False for a job with nothing to queue, whose children must be queued themselves.

        A RayJob on an existing cluster is one: it has no Workload that could cover its submitter.
        """
        kind = self._jobs.get(_owner_group_kind(owner))
        return kind is None or kind.has_own_pods(record.body)


def named_workload(body: Obj | None) -> str | None:
    """Return the Workload that a pod template anywhere in the object's spec was started under."""
    return next(_named_workloads(body.get("spec"), _DEEPEST_TEMPLATE), None) if body else None


def _named_workloads(value: Any, depth: int) -> Iterator[str]:
    metadata = value.get("metadata") if isinstance(value, dict) else None
    if isinstance(metadata, dict) and (name := workload_named_in(metadata.get("annotations"))):
        yield name
    if depth and isinstance(value, dict | list) and "containers" not in value:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _named_workloads(inner, depth - 1)


def _can_create(owner: _GroupKind, child: _GroupKind) -> bool:
    return child in _CHILD_KINDS[owner] if owner in _CHILD_KINDS else child != owner


@cache
def _child_kinds_among(owner: _GroupKind, kinds: tuple[_GroupKind, ...]) -> list[_GroupKind]:
    return [kind for kind in kinds if _can_create(owner, kind)]


@cache
def index_by_controller(kind: AnyKind) -> Index[Unstructured]:
    """Return the index of a kind's objects by the UID of their controller."""

    def controllers(job: Unstructured) -> list[Hashable]:
        return [owner.uid for owner in job.meta.owners if owner.controller]

    return Index(kind, controllers)


@cache
def _passing(kind: JobKind, test: _ChildTest) -> Ordering[Unstructured]:
    """Return the ordering of a controller's jobs that leaves out those that fail a test."""

    def rank(job: Unstructured) -> int | None:
        try:
            return 0 if test(GenericJob(kind, job)) else None
        except Exception:
            return 0  # A rank must not raise. Whoever reads this job next meets the fault.

    return Ordering(index_by_controller(kind.api), rank)


def _owner_group_kind(owner: OwnerReference) -> _GroupKind:
    return owner.group, owner.kind


def _group_kind(kind: AnyKind) -> _GroupKind:
    return kind.group, kind.name
