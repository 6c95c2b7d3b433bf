"""Chains of owners, in which only the topmost queued object gets a Workload.

Anyone can write an owner reference, so a link counts only if the owner exists and its kind makes
such children. We can read only the kinds that we queue. A chain is followed across any other kind
by what lies on both sides of it: an AppWrapper names the objects that it wraps, and the pod
templates of a started job name its Workload, as do all that are copied from them.
"""

from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from pykueue.api import names
from pykueue.api.kinds import POD, WORKLOAD, AnyKind
from pykueue.api.objects import Obj
from pykueue.api.records.meta import Meta, OwnerReference, Unstructured
from pykueue.api.settings import Settings
from pykueue.core.requests import Read
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, WORKLOADS_BY_OWNER, Index, View
from pykueue.integrations.contract import Lookup, Review
from pykueue.integrations.jobs.appwrapper import WRAPPERS_BY_COMPONENT, AppWrapper
from pykueue.integrations.jobs.catalog import enabled_kinds
from pykueue.integrations.jobs.kind import JobKind
from pykueue.integrations.managed import asks_to_be_queued

_GroupKind: TypeAlias = tuple[str, str]

_POD, _JOB, _RAY_CLUSTER = ("", "Pod"), ("batch", "Job"), ("ray.io", "RayCluster")
_REPLICA_SET, _STATEFUL_SET = ("apps", "ReplicaSet"), ("apps", "StatefulSet")
_TRAINING = "PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob"
# What each kind's controller makes. A kind that is not listed may make any kind but its own.
# Every job may have pods, since those are compared with its admission one by one.
_CHILD_KINDS: dict[_GroupKind, set[_GroupKind]] = {
    **{("kubeflow.org", kind): {_POD} for kind in _TRAINING},
    ("kubeflow.org", "MPIJob"): {_POD, _JOB},
    ("jobset.x-k8s.io", "JobSet"): {_POD, _JOB},
    ("ray.io", "RayJob"): {_POD, _JOB, _RAY_CLUSTER},
    _RAY_CLUSTER: {_POD, _JOB},
    _JOB: {_POD},
    ("apps", "Deployment"): {_REPLICA_SET},
    _REPLICA_SET: {_POD},
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): {_STATEFUL_SET},
    _STATEFUL_SET: {_POD},
    _POD: {_STATEFUL_SET},  # a LeaderWorkerSet's leader owns the StatefulSet of its workers
}
_LONGEST_CHAIN = 10
_DEEPEST_TEMPLATE = 8


class GenericJob(NamedTuple):
    kind: JobKind
    record: Unstructured


class Ownership:
    def __init__(self, kinds: Iterable[AnyKind], settings: Settings) -> None:
        """`kinds` are the ones that our integrations queue."""
        self._settings = settings
        self._kinds = {_group_kind(kind): kind for kind in kinds}
        adapters = {_group_kind(kind.api): kind for kind in enabled_kinds(settings)}
        self._jobs = {name: kind for name, kind in adapters.items() if name in self._kinds}
        parts = (name.split(".", 2) for name in settings.external_frameworks)
        self._external = {(group, kind) for kind, _, group in parts}

    @property
    def kinds(self) -> list[AnyKind]:
        return list(self._kinds.values())

    @property
    def job_kinds(self) -> list[AnyKind]:
        """Those that wait by being suspended."""
        return [kind.api for kind in self._jobs.values()]

    def is_job(self, owner: OwnerReference) -> bool:
        return _owner_group_kind(owner) in self._jobs

    def is_child(self, meta: Meta) -> bool:
        """Its controller is of a kind that we, or an external framework, can queue."""
        owner = meta.controller
        return owner is not None and (
            self.watches(owner) or _owner_group_kind(owner) in self._external
        )

    def watches(self, owner: OwnerReference) -> bool:
        return _owner_group_kind(owner) in self._kinds

    def has_parent(self, review: Review) -> bool:
        """Whether it is queued is its owner's choice, so it gets no default queue."""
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
        meta = Meta.parse(review.obj)
        return self.queued_ancestor(meta, review.view, review.lookup, review.kind, review.obj)

    def queued_ancestor(
        self, meta: Meta, view: View, lookup: Lookup, kind: AnyKind = POD, body: Obj | None = None
    ) -> OwnerReference | None:
        """The topmost owner whose Workload covers this object. A pod needs no `body`."""
        topmost = None  # the highest owner so far that asks to be queued
        child_kind = _group_kind(kind)
        visited = {meta.uid}
        workload_name = meta.annotations.get(names.WORKLOAD_ANNOTATION)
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
                return owner  # whatever that one has since been made to name as its own owner
            meta, body, child_kind = parent.meta, parent.body, _owner_group_kind(owner)
            visited.add(meta.uid)
            if asks_to_be_queued(meta, self._settings) and self._runs_pods(owner, parent):
                topmost = owner
        return topmost

    def read_missing_parent(self, kind: AnyKind, meta: Meta, view: View) -> Read | None:
        """The read of a controller that could have made it, but has not been seen, or is gone."""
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
        """The owner, if it exists and waits by being suspended."""
        kind = owner and self._jobs.get(_owner_group_kind(owner))
        record = self._get_owner(owner, namespace, view.get) if owner and kind else None
        return GenericJob(kind, record) if kind and record else None

    def children(self, kind: AnyKind, meta: Meta, view: View) -> Iterator[GenericJob]:
        """The jobs that it has made, and that run on its quota."""
        return self._children(_group_kind(kind), meta.uid, view)

    def siblings(self, meta: Meta, view: View) -> Iterator[GenericJob]:
        """The children of its controller, which we need not be able to read."""
        owner = meta.controller
        return self._children(_owner_group_kind(owner), owner.uid, view) if owner else iter(())

    def _children(self, kind: _GroupKind, uid: str, view: View) -> Iterator[GenericJob]:
        for name in _child_kinds_among(kind, tuple(self._jobs)):
            for record in view.find(_by_controller(self._kinds[name]), uid):
                if not view.find(WORKLOADS_BY_CONTROLLER, record.meta.uid):
                    yield GenericJob(self._jobs[name], record)

    def _ancestor_beyond(
        self, owner: OwnerReference, namespace: str, workload_name: str | None, view: View
    ) -> OwnerReference | None:
        """The queued job beyond an owner that we cannot read."""
        if _group_kind(AppWrapper.api) in self._kinds:
            for wrapper in view.find(WRAPPERS_BY_COMPONENT, (namespace, owner.kind, owner.name)):
                if asks_to_be_queued(wrapper.meta, self._settings):
                    return AppWrapper.api.owner_reference(wrapper.meta, controller=True)
        workload = view.get(WORKLOAD, (namespace, workload_name)) if workload_name else None
        if workload is None or not self.is_child(workload.meta):
            return None
        job = workload.meta.controller
        return (
            job if job and _can_create(_owner_group_kind(job), _owner_group_kind(owner)) else None
        )

    def _parent(self, meta: Meta, child: _GroupKind, lookup: Lookup) -> Unstructured | None:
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
        """A RayJob on an existing cluster has no Workload that could cover its submitter."""
        kind = self._jobs.get(_owner_group_kind(owner))
        return kind is None or kind.has_own_pods(record.body)


def named_workload(body: Obj | None) -> str | None:
    """The Workload that a pod template anywhere in the object's spec was started under."""
    return next(_named_workloads(body.get("spec"), _DEEPEST_TEMPLATE), None) if body else None


def _named_workloads(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(value.get("metadata"), dict):
        annotations = value["metadata"].get("annotations")
        name = isinstance(annotations, dict) and annotations.get(names.WORKLOAD_ANNOTATION)
        if isinstance(name, str):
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
def _by_controller(kind: AnyKind) -> Index[Unstructured]:
    def controllers(job: Unstructured) -> list[Hashable]:
        return [owner.uid for owner in job.meta.owners if owner.controller]

    return Index(kind, controllers)


def _owner_group_kind(owner: OwnerReference) -> _GroupKind:
    return owner.group, owner.kind


def _group_kind(kind: AnyKind) -> _GroupKind:
    return kind.group, kind.name
