"""What StatefulSets and LeaderWorkerSets share: the object has the Workloads, not its pods."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD, WORKLOAD, Kind
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.volumes import STATEFUL_SET
from pykueue.core.view import Index, View
from pykueue.integrations.managed import is_managed
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.serving_objects import (
    FRAMEWORK_BY_KIND,
    LEADER_WORKER_SET,
    template_framework,
)
from pykueue.integrations.pods.workload_pods import PodContext, workload_key

LWS_PREFIX = "leaderworkerset.sigs.k8s.io/"
LWS_NAME = LWS_PREFIX + "name"
UNKNOWN_OWNER = "?"  # in place of a UID, for a chain of owners that cannot be followed


class ServingKey(NamedTuple):
    """Names a serving object. As a reconcile key, it stands for the upkeep of that object."""

    kind: Kind[Unstructured]
    namespace: str
    name: str


class ServingKind(ABC):
    """The adapter for a kind whose objects have numbered groups of pods, each with a Workload."""

    kind: Kind[Unstructured]
    resizes: bool  # a group's size can change under its admission

    @abstractmethod
    def groups(self, serving_object: Unstructured, view: View) -> range:
        """Return the numbers of the groups that the object is to have now."""

    @abstractmethod
    def workload_name(self, meta: Meta, group: int) -> str:
        """Return the name for a new Workload of this group."""

    @abstractmethod
    def pod_sets(self, serving_object: Unstructured, context: PodContext) -> list[Obj]:
        """Return the `spec.podSets` of one group's Workload."""

    @abstractmethod
    def group_of_workload(self, meta: Meta) -> int | None:
        """Return the number of a Workload's group, or None if it cannot be told."""

    @abstractmethod
    def group_of_pod(self, pod: Pod) -> int | None:
        """Return the number of a pod's group, or None if it cannot be told."""

    @abstractmethod
    def rank(self, pod: Pod, serving_object: Unstructured | None) -> int:
        """Return the pod's position in its group, from 0. A wanted pod's is below the size."""

    @abstractmethod
    def top_owner_uid(self, pod: Pod, view: View) -> str | None:
        """Return the UID of the serving object at the top of the pod's chain of controllers.

        Return None for an orphan, and UNKNOWN_OWNER if the chain cannot be followed.
        """

    @abstractmethod
    def pod_annotations(self, pod: Pod, serving_object: Unstructured) -> Mapping[str, str]:
        """Return the pod's role, and the other annotations that Kueue expects on such a pod."""

    @abstractmethod
    def workload_annotations(self, group: int) -> Mapping[str, str]:
        """Return the annotations that say which group a Workload is for."""

    @abstractmethod
    def pod_labels(
        self, name: str, group: int, serving_object: Unstructured | None
    ) -> Mapping[str, str]:
        """Return labels that narrow a read of a group's pods. `name` is the serving object's."""

    def is_queued(self, serving_object: Unstructured, context: PodContext) -> bool:
        """Return whether the object is managed, is not being deleted, and has its pods gated."""
        return (
            template_framework(serving_object.body) == FRAMEWORK_BY_KIND[self.kind]
            and not serving_object.meta.deleting
            and is_managed(serving_object.meta, context.view.get, context.settings)
        )


def kind_annotation(kind: Kind[Unstructured]) -> str:
    """Return a kind as Kueue writes it in the annotation `job-owner-gvk`."""
    return f"{kind.api_version}, Kind={kind.name}"


def serving_key_of_workload(workload: Workload) -> ServingKey | None:
    """Return the StatefulSet or LeaderWorkerSet that a Workload was created for, if any.

    The annotations are read first, since they outlast the owner reference. Older releases of Kueue
    did not write them.
    """
    meta, annotations = workload.meta, workload.meta.annotations
    if annotations.get(names.GROUP_WORKLOAD_ANNOTATION) != "true":
        return None
    for kind in (STATEFUL_SET, LEADER_WORKER_SET):
        if annotations.get(pod_meta.OWNER_KIND) == kind_annotation(kind) and annotations.get(
            pod_meta.OWNER_NAME
        ):
            return ServingKey(kind, meta.namespace, annotations[pod_meta.OWNER_NAME])
        for owner in filter(kind.is_kind_of, meta.owners_other_than_pods):
            if meta.name.startswith(f"{kind.name.lower()}-{owner.name}-"):
                return ServingKey(kind, meta.namespace, owner.name)
    return None


def serving_key_of_pod(pod: Pod) -> ServingKey | None:
    """Return the StatefulSet or LeaderWorkerSet that a pod claims to be of. Nothing is verified."""
    meta, framework = pod.meta, pod_meta.parent_framework(pod.meta)
    if framework == pod_meta.LEADER_WORKER_SET_FRAMEWORK and LWS_NAME in meta.labels:
        return ServingKey(LEADER_WORKER_SET, meta.namespace, meta.labels[LWS_NAME])
    owner = meta.controller if framework == pod_meta.STATEFUL_SET_FRAMEWORK else None
    if owner and STATEFUL_SET.is_kind_of(owner):
        return ServingKey(STATEFUL_SET, meta.namespace, owner.name)
    return None


def is_assignable(pod: Pod) -> bool:
    """Return whether the pod may be assigned to a Workload. A started pod keeps the one it has."""
    return not pod_meta.is_ended_or_deleting(pod) and (
        pod_meta.is_gated(pod) or workload_key(pod) is None
    )


def belongs_to(workload: Workload, serving_object: Unstructured) -> bool:
    """Return whether the Workload is this very object's, and not a predecessor's."""
    uid, meta = serving_object.meta.uid, workload.meta
    return meta.labels.get(names.JOB_UID_LABEL) == uid or uid in meta.owner_uids


WORKLOADS_BY_SERVING_KEY = Index(
    WORKLOAD, lambda w: [key] if (key := serving_key_of_workload(w)) else []
)
ASSIGNABLE_PODS_BY_SERVING_KEY = Index(
    POD, lambda pod: [key] if (key := serving_key_of_pod(pod)) and is_assignable(pod) else []
)
