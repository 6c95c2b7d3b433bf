"""What a LeaderWorkerSet's StatefulSets and status should be, given its pods."""

import hashlib
import json
import math

from pykueue.api.objects import Obj, clone, dig
from pykueue.sandbox.client import ref
from pykueue.sandbox.simulated.informer import is_deleted, key, owner_reference
from pykueue.sandbox.simulated.kubelet import is_ready

LWS = "leaderworkerset.sigs.k8s.io/"
REVISION = LWS + "template-revision-hash"


def group_size(lws: Obj) -> int:
    return int(lws["spec"]["leaderWorkerTemplate"]["size"])


def revision(lws: Obj) -> str:
    """Return a hash of the templates, which changes when a rollout is needed."""
    text = json.dumps(lws["spec"]["leaderWorkerTemplate"], sort_keys=True)
    return hashlib.sha1(text.encode()).hexdigest()[:10]


def is_live_leader(pod: Obj) -> bool:
    index: str | None = pod["metadata"]["labels"].get(LWS + "worker-index")
    return index == "0" and not is_deleted(pod)


def _statefulset(
    lws: Obj, owner: Obj, template: Obj, selector: Obj, annotations: Obj, **spec: object
) -> Obj:
    """Return a StatefulSet that is owned by `owner` and named after it."""
    namespace, name = key(owner)
    template = clone(template)
    meta = template.setdefault("metadata", {})
    meta["labels"] = meta.get("labels", {}) | selector | {REVISION: revision(lws)}
    meta["annotations"] = (
        meta.get("annotations", {}) | annotations | {LWS + "size": str(group_size(lws))}
    )
    obj = ref("StatefulSet", name, namespace)
    labels = {label: value for label, value in selector.items() if "worker-index" not in label}
    obj["metadata"]["labels"] = labels | {REVISION: revision(lws)}
    obj["metadata"]["ownerReferences"] = [owner_reference(owner) | {"blockOwnerDeletion": True}]
    obj["spec"] = spec | {
        "serviceName": lws["metadata"]["name"],
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": selector},
        "template": template,
    }
    return obj


def _rollout(lws: Obj, current: Obj | None, members: list[Obj]) -> tuple[int, int]:
    """Return how many leaders to have, and how many must keep their old template for now."""
    replicas = lws["spec"].get("replicas", 1)
    limits = lws["spec"].get("rolloutStrategy", {}).get("rollingUpdateConfiguration", {})
    surge = limits.get("maxSurge", 0)
    if isinstance(surge, str):
        surge = math.ceil(replicas * int(surge.rstrip("%")) / 100)
    if not current or not surge:
        return replicas, 0
    meta, most = current["metadata"], replicas + min(surge, replicas)
    surging = current["spec"]["replicas"] > int(meta["annotations"][LWS + "replicas"])
    renewed = {
        int(index)
        for index, pods in _groups(members).items()
        if sum(is_ready(pod) and _is_updated(lws, pod) for pod in pods) == group_size(lws)
    }
    started = surging or meta["labels"][REVISION] != revision(lws)
    if not started or renewed >= set(range(replicas)):
        return replicas, 0
    may_replace = limits.get("maxUnavailable", 1) not in (0, "0%") or renewed
    return most, 0 if may_replace else replicas


def _groups(members: list[Obj]) -> dict[str, list[Obj]]:
    """Return the pods by their group index."""
    groups: dict[str, list[Obj]] = {}
    for pod in members:
        groups.setdefault(pod["metadata"]["labels"][LWS + "group-index"], []).append(pod)
    return groups


def _is_updated(lws: Obj, pod: Obj) -> bool:
    return bool(pod["metadata"]["labels"][REVISION] == revision(lws))


def leader_set(lws: Obj, current: Obj | None, members: list[Obj]) -> Obj:
    """Return the StatefulSet of leaders as it should be, given its `current` state and the pods."""
    group, replicas = lws["spec"]["leaderWorkerTemplate"], lws["spec"].get("replicas", 1)
    selector = {LWS + "name": lws["metadata"]["name"], LWS + "worker-index": "0"}
    template = group.get("leaderTemplate") or group["workerTemplate"]
    count, kept = _rollout(lws, current, members)
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"partition": kept}}
    wanted = _statefulset(lws, lws, template, selector, {}, replicas=count, updateStrategy=strategy)
    wanted["metadata"]["annotations"] = {LWS + "replicas": str(replicas)}
    return wanted


def progress(leaders: Obj) -> tuple[object, ...]:
    """Return the fields of the leaders' StatefulSet whose change calls for a patch."""
    meta, spec = leaders["metadata"], leaders["spec"]
    partition = spec["updateStrategy"]["rollingUpdate"]["partition"]
    asked = meta["annotations"][LWS + "replicas"]
    return asked, meta["labels"][REVISION], spec["replicas"], partition


def worker_set(lws: Obj, leader: Obj) -> Obj:
    """Return the StatefulSet of one leader pod's workers."""
    labels = leader["metadata"]["labels"]
    selector = {LWS + label: labels[LWS + label] for label in ("name", "group-index", "group-key")}
    template = lws["spec"]["leaderWorkerTemplate"]["workerTemplate"]
    annotations = {LWS + "leader-name": leader["metadata"]["name"]}
    spec = {"replicas": group_size(lws) - 1, "ordinals": {"start": 1}}
    return _statefulset(lws, leader, template, selector, annotations, **spec)


def set_status(lws: Obj, members: list[Obj], leaders: Obj | None) -> dict[str, int]:
    """Return the counts of groups for the LeaderWorkerSet's status."""
    groups = _groups(members)
    return {
        "replicas": (leaders or {}).get("status", {}).get("replicas", 0),
        "readyReplicas": sum(
            sum(map(is_ready, pods)) == group_size(lws) for pods in groups.values()
        ),
        "updatedReplicas": sum(
            sum(_is_updated(lws, pod) for pod in pods) == group_size(lws)
            for pods in groups.values()
        ),
    }


def unsupported(lws: Obj) -> list[str]:
    """Return the settings of a LeaderWorkerSet that the simulator ignores."""
    spec, group = lws["spec"], lws["spec"]["leaderWorkerTemplate"]
    used = {
        "subGroupPolicy": group.get("subGroupPolicy"),
        "volumeClaimTemplates": group.get("volumeClaimTemplates"),
        "RecreateGroupAfterStart": group.get("restartPolicy") == "RecreateGroupAfterStart",
        "partition": dig(spec, "rolloutStrategy", "rollingUpdateConfiguration", "partition"),
    }
    return [setting for setting, value in used.items() if value]
