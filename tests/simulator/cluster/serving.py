"""Models of the controllers of StatefulSets, LeaderWorkerSets and Deployments."""

from collections import Counter

from tests.simulator import raw
from tests.simulator.cluster.controller import (
    Controller,
    child,
    pod_from,
    reference,
    revision,
    status_calls,
)
from tests.simulator.cluster.server import delete, patch
from tests.simulator.raw import LWS

_HASH = "pod-template-hash"
_REVISION = "controller-revision-hash"


def _ready(pods):
    return sum(raw.is_active(pod) and raw.has(pod, "Ready") for pod in pods)


class StatefulSetController(Controller):
    name = "statefulset-controller"
    kinds = ("StatefulSet", "Pod")

    def calls(self):
        for stateful_set in self.server.all("StatefulSet"):
            if not raw.deleting(stateful_set):
                yield from self._sync(stateful_set)

    def selects(self, owner, selector, pod):
        return raw.matches(pod, selector) and raw.name(pod).rpartition("-")[0] == raw.name(owner)

    def _sync(self, stateful_set):
        spec, name = stateful_set["spec"], raw.name(stateful_set)
        pods = yield from self.adopt_and_release(stateful_set, spec["selector"]["matchLabels"])
        current = revision(spec["template"])
        surplus = {raw.name(pod): pod for pod in pods}
        first = raw.at(spec, "ordinals", "start") or 0
        in_order, blocked = spec["podManagementPolicy"] == "OrderedReady", False
        for ordinal in range(first, first + spec["replicas"]):
            pod_name = f"{name}-{ordinal}"
            pod = self.server.get("Pod", raw.beside(stateful_set, pod_name))
            ours = surplus.pop(pod_name, None)
            if pod is None and not blocked:
                labels = {"apps.kubernetes.io/pod-index": str(ordinal), _REVISION: current}
                labels |= _indexes(spec["template"], ordinal)
                yield pod_from(spec["template"], stateful_set, pod_name, labels)
            elif ours and raw.has_ended(pod) and not raw.deleting(pod):
                yield delete(pod)
            blocked = blocked or (in_order and not (ours and _ready([pod])))
        if not blocked:
            yield from (delete(pod) for pod in surplus.values() if not raw.deleting(pod))
        old = [pod for pod in pods if raw.label(pod, _REVISION) != current]
        if old and not surplus:
            last = max(old, key=raw.name)
            later = [pod for pod in pods if raw.name(pod) > raw.name(last)]
            waits = _ready(later) < len(later) or len(pods) < spec["replicas"]
            if not raw.deleting(last) and not waits:
                yield delete(last)
        generation = stateful_set["metadata"]["generation"]
        status = {"updateRevision": current, "observedGeneration": generation}
        if LWS + "name" not in spec["selector"]["matchLabels"]:
            status |= {"replicas": len(pods), "readyReplicas": _ready(pods) or None}
        yield from status_calls(stateful_set, status)


def _indexes(template, ordinal):
    """Return the labels that the LeaderWorkerSet's own webhook gives a pod."""
    if raw.label(template, LWS + "name") is None:
        return {}
    is_leader = raw.label(template, LWS + "worker-index") == "0"
    return {LWS + ("group-index" if is_leader else "worker-index"): str(ordinal)}


class LeaderWorkerSetController(Controller):
    """Makes one StatefulSet for the leaders, and one for each leader's workers."""

    name = "lws-controller"
    kinds = ("LeaderWorkerSet", "StatefulSet", "Pod")

    def calls(self):
        for lws in self.server.all("LeaderWorkerSet"):
            if not raw.deleting(lws):
                yield from self._sync(lws)

    def _sync(self, lws):
        name, group = raw.name(lws), lws["spec"]["leaderWorkerTemplate"]
        leaders = self.server.get("StatefulSet", raw.key(lws))
        template = group.get("leaderTemplate") or group["workerTemplate"]
        selector = {LWS + "name": name, LWS + "worker-index": "0"}
        wanted = _stateful_set(lws, name, template, selector, replicas=lws["spec"]["replicas"])
        if leaders is None:
            yield wanted
            return
        if raw.controller_uid(leaders) != raw.uid(lws):
            if not raw.owners(leaders) and not raw.deleting(leaders):
                yield patch(leaders, {"metadata": {"ownerReferences": [reference(lws)]}})
            return
        if raw.patched(leaders["spec"], wanted.body["spec"]) != leaders["spec"]:
            yield patch(leaders, {"spec": wanted.body["spec"]})
        pods = self.owned("Pod", leaders)
        for leader in pods:
            if not raw.deleting(leader):
                yield from self._sync_group(name, group, leader)
        yield from status_calls(lws, {"readyReplicas": _ready(pods)})

    def _sync_group(self, name, group, leader):
        workers = self.server.get("StatefulSet", raw.key(leader))
        if workers is None:
            index = raw.label(leader, LWS + "group-index")
            selector = {LWS + "name": name, LWS + "group-index": index}
            annotations = {"metadata": {"annotations": {LWS + "leader-name": raw.name(leader)}}}
            template = raw.patched(group["workerTemplate"], annotations)
            size = {"replicas": group["size"] - 1, "ordinals": {"start": 1}}
            yield _stateful_set(leader, raw.name(leader), template, selector, **size)
        elif raw.controller_uid(workers) == raw.uid(leader):
            lost = any(map(raw.deleting, self.owned("Pod", workers)))
            if lost and group["restartPolicy"] == "RecreateGroupOnPodRestart":
                yield delete(leader, "Foreground")


def _stateful_set(owner, name, template, selector, **spec):
    spec["template"] = raw.patched(template, {"metadata": {"labels": selector}})
    spec |= {"selector": {"matchLabels": selector}, "podManagementPolicy": "Parallel"}
    labels = {LWS + "name": selector[LWS + "name"]}
    return child(owner, "apps/v1", "StatefulSet", name, spec, labels)


class DeploymentController(Controller):
    """Also acts as the ReplicaSet controller, and replaces all pods of a revision at once."""

    name = "deployment-controller"
    kinds = ("Deployment", "ReplicaSet", "Pod")

    def __init__(self, server):
        super().__init__(server)
        self._serials = Counter()

    def calls(self):
        for deployment in self.server.all("Deployment"):
            if not raw.deleting(deployment):
                yield from self._sync(deployment)

    def _sync(self, deployment):
        spec, name = deployment["spec"], raw.name(deployment)
        current = f"{name}-{revision(spec['template'])}"
        if not self.server.get("ReplicaSet", raw.beside(deployment, current)):
            copied = {field: spec[field] for field in ("selector", "template")}
            yield child(deployment, "apps/v1", "ReplicaSet", current, copied)
        for orphan in self.server.all("ReplicaSet"):
            ours = raw.key(orphan).startswith(raw.key(deployment))
            if ours and not raw.owners(orphan) and not raw.deleting(orphan):
                yield patch(orphan, {"metadata": {"ownerReferences": [reference(deployment)]}})
        for replica_set in self.owned("ReplicaSet", deployment):
            wanted = spec["replicas"] if raw.name(replica_set) == current else 0
            labels = spec["selector"]["matchLabels"] | {_HASH: raw.name(replica_set)}
            active = list(
                filter(raw.is_active, (yield from self.adopt_and_release(replica_set, labels)))
            )
            yield from map(delete, active[wanted:])
            for _ in range(wanted - len(active)):
                self._serials[name] += 1
                yield pod_from(
                    spec["template"], replica_set, f"{name}-{self._serials[name]}", labels
                )
