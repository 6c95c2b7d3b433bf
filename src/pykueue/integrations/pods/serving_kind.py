"""What the serving kinds have in common: an object makes the Workloads, and pods come and go."""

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
UNKNOWN_OWNER = "?"  # stands for the UID at the top of a chain of owners that cannot be followed


class ServingKey(NamedTuple):
    kind: Kind[Unstructured]
    namespace: str
    name: str


class ServingKind(ABC):
    """A service has numbered groups of pods, each with a Workload."""

    kind: Kind[Unstructured]
    resizes: bool  # a group's size can change under its admission

    @abstractmethod
    def groups(self, serving_object: Unstructured, view: View) -> range:
        """The groups that it is to have now."""

    @abstractmethod
    def workload_name(self, meta: Meta, group: int) -> str: ...

    @abstractmethod
    def pod_sets(self, serving_object: Unstructured, context: PodContext) -> list[Obj]: ...

    @abstractmethod
    def group_of_workload(self, meta: Meta) -> int | None: ...

    @abstractmethod
    def group_of_pod(self, pod: Pod) -> int | None: ...

    @abstractmethod
    def rank(self, pod: Pod, serving_object: Unstructured | None) -> int:
        """Its place in its group, from 0. It is wanted if that is within the group's size."""

    @abstractmethod
    def top_owner_uid(self, pod: Pod, view: View) -> str | None:
        """The UID of the service that controls a pod. None for an orphan."""

    @abstractmethod
    def pod_annotations(self, pod: Pod, serving_object: Unstructured) -> Mapping[str, str]:
        """Its role, and whatever else Kueue expects on such a pod."""

    @abstractmethod
    def workload_annotations(self, group: int) -> Mapping[str, str]: ...

    @abstractmethod
    def pod_labels(
        self, name: str, group: int, serving_object: Unstructured | None
    ) -> Mapping[str, str]:
        """Labels that narrow a search for a group's pods."""

    def is_queued(self, serving_object: Unstructured, context: PodContext) -> bool:
        return (
            template_framework(serving_object.body) == FRAMEWORK_BY_KIND[self.kind]
            and not serving_object.meta.deleting
            and is_managed(serving_object.meta, context.view.get, context.settings)
        )


def kind_annotation(kind: Kind[Unstructured]) -> str:
    return f"{kind.api_version}, Kind={kind.name}"


def serving_key_of_workload(workload: Workload) -> ServingKey | None:
    """The annotations outlast the owner reference. Older releases of Kueue did not write them."""
    meta, annotations = workload.meta, workload.meta.annotations
    if annotations.get(names.GROUP_WORKLOAD_ANNOTATION) != "true":
        return None
    for kind in (STATEFUL_SET, LEADER_WORKER_SET):
        if annotations.get(pod_meta.OWNER_KIND) == kind_annotation(kind) and annotations.get(
            pod_meta.OWNER_NAME
        ):
            return ServingKey(kind, meta.namespace, annotations[pod_meta.OWNER_NAME])
        for owner in filter(kind.is_kind_of, meta.owners):
            if meta.name.startswith(f"{kind.name.lower()}-{owner.name}-"):
                return ServingKey(kind, meta.namespace, owner.name)
    return None


def serving_key_of_pod(pod: Pod) -> ServingKey | None:
    meta, framework = pod.meta, pod_meta.parent_framework(pod.meta)
    if framework == pod_meta.LEADER_WORKER_SET_FRAMEWORK and LWS_NAME in meta.labels:
        return ServingKey(LEADER_WORKER_SET, meta.namespace, meta.labels[LWS_NAME])
    owner = meta.controller if framework == pod_meta.STATEFUL_SET_FRAMEWORK else None
    if owner and STATEFUL_SET.is_kind_of(owner):
        return ServingKey(STATEFUL_SET, meta.namespace, owner.name)
    return None


def is_assignable(pod: Pod) -> bool:
    """Once started, a pod stays with the Workload that it is charged to."""
    return not pod_meta.is_ended_or_deleting(pod) and (
        pod_meta.is_gated(pod) or workload_key(pod) is None
    )


def belongs_to(workload: Workload, serving_object: Unstructured) -> bool:
    uid, meta = serving_object.meta.uid, workload.meta
    return meta.labels.get(names.JOB_UID_LABEL) == uid or any(o.uid == uid for o in meta.owners)


WORKLOADS_BY_SERVING_KEY = Index(
    WORKLOAD, lambda w: [key] if (key := serving_key_of_workload(w)) else []
)
ASSIGNABLE_PODS_BY_SERVING_KEY = Index(
    POD, lambda pod: [key] if (key := serving_key_of_pod(pod)) and is_assignable(pod) else []
)
