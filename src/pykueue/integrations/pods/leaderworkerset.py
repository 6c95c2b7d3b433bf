"""The adapter for LeaderWorkerSet, which has a group of pods for each leader.

A LeaderWorkerSet owns a StatefulSet of the leaders, and each leader pod owns a StatefulSet of its
workers.
"""

from collections.abc import Mapping
from typing import Any

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Meta, Record, Unstructured
from pykueue.api.volumes import STATEFUL_SET
from pykueue.core.view import View
from pykueue.integrations import workloads
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.serving_kind import LWS_NAME, LWS_PREFIX, UNKNOWN_OWNER, ServingKind
from pykueue.integrations.pods.serving_objects import LEADER_WORKER_SET, replicas
from pykueue.integrations.pods.workload_pods import PodContext

_GROUP_INDEX = LWS_PREFIX + "group-index"
_WORKER_INDEX = LWS_PREFIX + "worker-index"
_LEADER_NAME = LWS_PREFIX + "leader-name"
_LEADER, _WORKER = "leader", "worker"
_LONGEST_CHAIN = 4  # from a worker: its StatefulSet, its leader, the leaders' StatefulSet, the set


def group_size(spec: Mapping[str, Any]) -> int:
    size: int = spec["leaderWorkerTemplate"].get("size") or 1
    return size


def roles(spec: Mapping[str, Any]) -> list[tuple[str, Obj, int]]:
    """Return the name, template and count of each pod set of a group."""
    group, size = spec["leaderWorkerTemplate"], group_size(spec)
    if group.get("leaderTemplate") is None:
        return [(names.DEFAULT_POD_SET, group["workerTemplate"], size)]
    return [(_LEADER, group["leaderTemplate"], 1), (_WORKER, group["workerTemplate"], size - 1)]


class LeaderWorkerSets(ServingKind):
    """The serving kind with one Workload of a fixed size for each replica."""

    kind = LEADER_WORKER_SET
    resizes = False

    def groups(self, serving_object: Unstructured, view: View) -> range:
        # The leaders' StatefulSet shows the surge of a rollout, however maxSurge is written.
        leaders = view.get(STATEFUL_SET, serving_object.meta.key)
        owner = leaders and leaders.meta.controller
        surging = (
            replicas(leaders) if leaders and owner and owner.uid == serving_object.meta.uid else 0
        )
        return range(max(replicas(serving_object), surging))

    def workload_name(self, meta: Meta, group: int) -> str:
        return workloads.workload_name(self.kind, meta._replace(name=f"{meta.name}-{group}"))

    def pod_sets(self, serving_object: Unstructured, context: PodContext) -> list[Obj]:
        pod_sets = []
        for name, template, count in roles(serving_object.body["spec"]):
            request = context.topology_request(template, None if name == _LEADER else _WORKER_INDEX)
            pod_sets.append(
                workloads.pod_set(
                    name, count, _without_per_pod_keys(template), topology_request=request
                )
            )
        return pod_sets

    def group_of_workload(self, meta: Meta) -> int | None:
        # Without the annotation, the number is in the name: leaderworkerset-NAME-GROUP-HASH.
        in_name = meta.name.rpartition("-")[0].rpartition("-")[2]
        return pod_meta.whole_number(meta.annotations.get(pod_meta.GROUP_INDEX, in_name))

    def group_of_pod(self, pod: Pod) -> int | None:
        return pod_meta.whole_number(pod.meta.labels.get(_GROUP_INDEX))

    def rank(self, pod: Pod, serving_object: Unstructured | None) -> int:
        return pod_meta.whole_number(pod.meta.labels.get(_WORKER_INDEX)) or 0

    def top_owner_uid(self, pod: Pod, view: View) -> str | None:
        meta = pod.meta
        for _ in range(_LONGEST_CHAIN):
            owner = meta.controller
            if owner is None:
                return None
            if self.kind.is_kind_of(owner):
                return owner.uid
            key = meta.namespace, owner.name
            parent: Record | None = (
                view.get(POD, key) if POD.is_kind_of(owner) else view.get(STATEFUL_SET, key)
            )
            if parent is None or parent.meta.uid != owner.uid:
                break
            meta = parent.meta
        return UNKNOWN_OWNER

    def pod_annotations(self, pod: Pod, serving_object: Unstructured) -> Mapping[str, str]:
        pod_sets = roles(serving_object.body["spec"])
        is_worker = _LEADER_NAME in pod.meta.annotations  # only a worker names its leader
        role, _, _ = pod_sets[-1] if is_worker else pod_sets[0]
        return {
            pod_meta.ROLE: role,
            pod_meta.GROUP_SIZE: str(group_size(serving_object.body["spec"])),
        }

    def workload_annotations(self, group: int) -> Mapping[str, str]:
        return {pod_meta.GROUP_INDEX: str(group)}

    def pod_labels(
        self, name: str, group: int, serving_object: Unstructured | None
    ) -> Mapping[str, str]:
        return {LWS_NAME: name, _GROUP_INDEX: str(group)}


def _without_per_pod_keys(template: Obj) -> Obj:
    """Return the template without the keys that its controller sets for each pod."""
    metadata = template.get("metadata") or {}
    kept = {
        field: {
            key: value
            for key, value in (metadata.get(field) or {}).items()
            if key == LWS_NAME or not key.startswith(LWS_PREFIX)
        }
        for field in ("labels", "annotations")
    }
    return template | {"metadata": kept}
