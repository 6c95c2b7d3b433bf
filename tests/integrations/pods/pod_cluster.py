"""The in-memory cluster, in which a test plays the kubelet and the controllers that create pods."""

from pykueue.api.kinds import POD
from pykueue.api.objects import clone, dig, merged
from pykueue.api.records.workload import Workload
from tests import builders
from tests.builders import NAMESPACE, PREFIX, QUEUE, template
from tests.engine.harness import Cluster

GATE = {"name": PREFIX + "admission"}
MANAGED = PREFIX + "managed"
GROUP = PREFIX + "pod-group-name"
TOTAL = PREFIX + "pod-group-total-count"
SERVING = {PREFIX + "pod-group-serving": "true"}
PAUSED = "pykueue/paused"
LWS = "leaderworkerset.sigs.k8s.io/"
GRACE = 30


def pod(name="pod", queue="main", cpu=1, labels=None, annotations=None, **spec):
    spec = template(cpu, **spec)["spec"]
    return builders.queued("v1", "Pod", name, queue, labels, annotations, **spec)


def member(name, total=2, cpu=1, annotations=None, **fields):
    notes = {TOTAL: str(total)} | (annotations or {})
    return pod(name, cpu=cpu, labels={GROUP: "team"}, annotations=notes, **fields)


def statefulset(name="web", queue="main", replicas=2, pod=None, kind="StatefulSet", **fields):
    spec = {"replicas": replicas, "template": pod or template()} | fields
    return builders.queued("apps/v1", kind, name, queue, **spec)


def deployment(**fields):
    return statefulset(kind="Deployment", **fields)


def leaderworkerset(name="llm", queue="main", replicas=1, size=2, leader=None, **fields):
    group = {"size": size, "workerTemplate": template()}
    group |= {"leaderTemplate": leader} if leader else {}
    api, spec = "leaderworkerset.x-k8s.io/v1", {"replicas": replicas, "leaderWorkerTemplate": group}
    return builders.queued(api, "LeaderWorkerSet", name, queue, **spec | fields)


def owned(obj, owner):
    meta = owner["metadata"]
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    reference |= {"name": meta["name"], "uid": meta["uid"]}
    return merged(obj, {"metadata": {"ownerReferences": [reference]}})


def pod_from(source, name, owner, labels=None):
    """Return the pod that a controller would create from a template."""
    metadata = {"name": name, "namespace": NAMESPACE, "labels": labels or {}}
    made = merged(clone(source), {"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
    return owned(made, owner)


def name_of(obj):
    return obj["metadata"]["name"]


def uid_of(obj):
    return obj["metadata"]["uid"]


def is_gated(obj):
    return GATE in (obj["spec"].get("schedulingGates") or ())


def is_deleted(obj):
    return "deletionTimestamp" in obj["metadata"]


class PodCluster(Cluster):
    """A cluster in which pods start and end only when the test says so.

    A running pod that is deleted goes on running until `end` or `let_stop`.
    """

    def run(self):
        """Start every pod that has no gate. Returns the names of all that run."""
        for each in self.pods():
            if not each["spec"].get("schedulingGates") and not dig(each, "status", "phase"):
                status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                change = {"metadata": {"deletionGracePeriodSeconds": GRACE}, "status": status}
                self.patch(each, change | {"spec": {"nodeName": "node"}}, False, False)
        self.settle()
        return self.names(lambda each: dig(each, "status", "phase") == "Running")

    def end(self, each, phase="Succeeded"):
        """End a pod as its kubelet would."""
        stored = dig(self.get(each), "status", "conditions") or ()
        conditions = [condition for condition in stored if condition["type"] != "Ready"]
        change = {"metadata": {"deletionGracePeriodSeconds": None}}
        self.patch(each, change | {"status": {"phase": phase, "conditions": conditions}}, False)

    def let_stop(self, phase="Failed"):
        """End every pod that is deleted and still runs."""
        for name in self.stopping():
            self.end(self.pod(name), phase)

    def sync(self, owner):
        """Make and delete pods as a StatefulSet's or a LeaderWorkerSet's controllers would."""
        owner = self.get(owner)
        if owner["kind"] == "LeaderWorkerSet":
            self._sync_groups(owner)
        else:
            first = dig(owner, "spec", "ordinals", "start") or 0
            self._sync_pods(owner, range(first, first + owner["spec"]["replicas"]))
        return self.run()

    def _sync_pods(self, owner, ordinals, index_label=None):
        wanted = {f"{name_of(owner)}-{ordinal}": str(ordinal) for ordinal in ordinals}
        for each in self.pods():
            mine = uid_of(owner) in [r["uid"] for r in each["metadata"].get("ownerReferences", ())]
            if mine and name_of(each) not in wanted:
                self.delete(each)
        for name, ordinal in wanted.items():
            if not self.pod(name):
                labels = {index_label: ordinal} if index_label else {}
                self.create(pod_from(owner["spec"]["template"], name, owner, labels))

    def _sync_groups(self, lws):
        group, name = lws["spec"]["leaderWorkerTemplate"], name_of(lws)
        count = lws["spec"]["replicas"] + int(lws["metadata"].get("labels", {}).get("surge", 0))
        source = group.get("leaderTemplate") or group["workerTemplate"]
        leaders = self._part(name, lws, source, count, {LWS + "name": name}, {})
        self._sync_pods(leaders, range(count), LWS + "group-index")
        for each in self.pods():
            if int(each["metadata"]["labels"][LWS + "group-index"]) >= count:
                self.delete(each)
        for index in range(count):
            leader = self.pod(f"{name}-{index}")
            labels = {LWS + "name": name, LWS + "group-index": str(index)}
            notes = {LWS + "leader-name": name_of(leader)}
            size = group["size"] - 1
            workers = self._part(
                name_of(leader), leader, group["workerTemplate"], size, labels, notes
            )
            self._sync_pods(workers, range(1, group["size"]), LWS + "worker-index")

    def _part(self, name, owner, source, replicas, labels, annotations):
        marked = merged(source, {"metadata": {"labels": labels, "annotations": annotations}})
        part = owned(statefulset(name, None, replicas, marked, labels=labels), owner)
        return self.patch(part, part) if self.get(part) else self.create(part)

    def pod(self, name):
        return self.api.get(POD, (NAMESPACE, name))

    def names(self, test=bool):
        return sorted(name_of(each) for each in self.pods() if test(each))

    def gated(self):
        return self.names(is_gated)

    def stopping(self):
        return self.names(lambda each: is_deleted(each) and each["status"]["phase"] == "Running")

    def with_finalizer(self):
        """Return the names of the pods that still have our finalizer."""
        return self.names(lambda each: MANAGED in each["metadata"].get("finalizers", ()))

    def charged(self):
        """Return the whole CPUs that are reserved for all Workloads."""
        records = [Workload.parse(each) for each in self.workloads()]
        return (
            sum(sum(each.quota_usage().values()) for each in records if each.has_quota_reservation)
            // 1000
        )

    def sizes(self, workload):
        return {each.name: each.count for each in self.record(workload).pod_sets}

    def set_active(self, workload, active):
        self.patch(workload, {"spec": {"active": active}})

    def set_quota(self, cpu):
        groups = [builders.resource_group({"default": {"cpu": cpu}})]
        self.patch(builders.cluster_queue(), {"spec": {"resourceGroups": groups}})

    def drain(self, policy="HoldAndDrain"):
        self.patch(builders.cluster_queue(), {"spec": {"stopPolicy": policy}})

    def scale(self, owner, replicas):
        self.patch(owner, {"spec": {"replicas": replicas}}, webhooks=False)
        return self.sync(owner)

    def move(self, obj, queue):
        return self.patch(obj, {"metadata": {"labels": {QUEUE: queue}}})

    def pause(self, obj, value="true"):
        return self.patch(obj, {"metadata": {"annotations": {PAUSED: value}}})
