"""What a scenario works with: a namespace of its own, builders, and questions about state.

Builders create the object and return it. Cluster-scoped objects go by short names ("a", "spot");
`world.name(short)` is the real one. Extra keyword arguments become fields of the object's spec,
and `labels` and `annotations` go on its metadata.
"""

import contextlib
import re
import secrets
from typing import Any

import httpx

from e2e.support.recording import Recording
from e2e.support.waiting import consistently, eventually
from pykueue.api.objects import Obj
from pykueue.sandbox.client import RequestError, now, ref
from pykueue.sandbox.cluster import Cluster
from pykueue.sandbox.manager import ManagerProcess
from pykueue.sandbox.nodes import node

PREFIX = "kueue.x-k8s.io/"
QUEUE = PREFIX + "queue-name"
KUEUE_V1BETA1 = PREFIX + "v1beta1"


def template(
    requests: Obj | None = None,
    annotations: Obj | None = None,
    labels: Obj | None = None,
    **spec: Any,
) -> Obj:
    """Return a pod template with one container, which asks for one CPU by default."""
    requests = {"cpu": "1"} if requests is None else requests
    extended = {name: amount for name, amount in requests.items() if "/" in name}
    resources = {"requests": requests} | ({"limits": extended} if extended else {})
    container = {"name": "main", "image": "sleep:1", "resources": resources}
    return {
        "metadata": {"annotations": annotations or {}, "labels": labels or {}},
        "spec": {"containers": [container]} | spec,
    }


def condition(obj: Obj, kind: str) -> Obj:
    """Return an object's condition of this type, or {}."""
    return next((c for c in obj.get("status", {}).get("conditions", []) if c["type"] == kind), {})


def is_true(obj: Obj, kind: str) -> bool:
    return condition(obj, kind).get("status") == "True"


def scrape(manager: ManagerProcess, token: str | None = None) -> httpx.Response:
    """GET /metrics over HTTPS, as the cluster's admin unless another token is given."""
    token = manager.cluster.token if token is None else token
    url = f"https://127.0.0.1:{manager.ports['metrics']}/metrics"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.get(url, headers=headers, verify=False, trust_env=False, timeout=20)


class World:
    """One scenario's access to the sandbox. `close` deletes what the scenario created."""

    def __init__(self, cluster: Cluster, manager: ManagerProcess) -> None:
        self.cluster, self.manager, self.kube = cluster, manager, cluster.kube
        self._suffix = secrets.token_hex(3)
        self._created: list[Obj] = []
        self._recordings: list[Recording] = []
        self.namespace = self.name("test")
        self.make("Namespace", "test")

    def name(self, short: str) -> str:
        """Return the real name of a cluster-scoped object, which is unique to this scenario."""
        return f"{short}-{self._suffix}"

    def create(self, obj: Obj) -> Obj:
        """Create any object, to be deleted when the scenario ends."""
        created = self.kube.create(obj)
        self._created.append(created)
        return created

    def build(
        self, kind: str, name: str, labels: Obj | None = None, annotations: Obj | None = None,
        api: str | None = None, **spec: Any,
    ) -> Obj:  # fmt: skip
        """Return an object without creating it."""
        obj = ref(kind, name, self.namespace, api)
        if not self.kube.resource(kind, obj["apiVersion"])["namespaced"]:
            obj["metadata"] = {"name": self.name(name)}
        obj["metadata"] |= {"labels": labels or {}, "annotations": annotations or {}}
        return obj | ({"spec": spec} if spec else {})

    def make(self, kind: str, name: str, **fields: Any) -> Obj:
        return self.create(self.build(kind, name, **fields))

    def watch(self, kind: str, api: str | None = None) -> Recording:
        """Record every event of a kind from now on."""
        path = self.kube.collection(kind, self.namespace, api)
        self._recordings.append(Recording(self.kube, path))
        return self._recordings[-1]

    def close(self) -> None:
        for recording in self._recordings:
            recording.close()
        for obj in reversed(self._created):
            with contextlib.suppress(RequestError, httpx.HTTPError):
                self.kube.delete(obj)

    # Queues

    def flavor(self, name: str = "default", **spec: Any) -> Obj:
        return self.make("ResourceFlavor", name, **spec)

    def resource_group(self, quotas: Obj) -> Obj:
        """Return a resource group for quotas such as {"spot": {"cpu": 4}}.

        In place of a number, a quota may be {"nominalQuota": 4, "lendingLimit": 1}.
        """
        flavors = [
            {
                "name": self.name(flavor),
                "resources": [
                    {"name": resource} | (q if isinstance(q, dict) else {"nominalQuota": q})
                    for resource, q in resources.items()
                ],
            }
            for flavor, resources in quotas.items()
        ]
        return {"coveredResources": list(next(iter(quotas.values()))), "flavors": flavors}

    def queue(
        self, name: str = "main", cpu: Any = 4, quotas: Obj | None = None,
        cohort: str | None = None, active: bool = True, **spec: Any,
    ) -> Obj:  # fmt: skip
        """Create a ClusterQueue, the flavors that it lacks, and a LocalQueue called `name`.

        With `active=False` no flavor is created, and the call does not wait for the queues.
        """
        quotas = quotas or {"default": {"cpu": cpu}}
        for flavor in quotas:
            if active and not self.kube.find(ref("ResourceFlavor", self.name(flavor))):
                self.flavor(flavor)
        spec = {"namespaceSelector": {}, "resourceGroups": [self.resource_group(quotas)]} | spec
        spec |= {"cohortName": self.name(cohort)} if cohort else {}
        queue = self.make("ClusterQueue", name, **spec)
        local = self.make("LocalQueue", name, clusterQueue=self.name(name))
        if active:
            eventually(lambda: self.has(queue, "Active") and self.has(local, "Active"))
        return queue

    def priority_class(self, name: str, value: int) -> Obj:
        return self.create(self.build("WorkloadPriorityClass", name) | {"value": value})

    def node(self, name: str, labels: Obj, capacity: Obj, **spec: Any) -> Obj:
        return self.create(node(self.name(name), labels, capacity, **spec))

    # Work

    def workload(
        self, name: str, queue: str = "main", cpu: Any = 1, count: int = 1,
        requests: Obj | None = None, **spec: Any,
    ) -> Obj:  # fmt: skip
        """Create a bare Workload. After an eviction it keeps its quota until `release`."""
        pod = template(requests or {"cpu": cpu}, restartPolicy="Never")
        sets = [{"name": "main", "count": count, "template": pod}]
        return self.make("Workload", name, **{"queueName": queue, "podSets": sets} | spec)

    def job(
        self, name: str = "job", queue: str | None = "main", pods: int = 1,
        pod: Obj | None = None, **fields: Any,
    ) -> Obj:  # fmt: skip
        pod = pod or template()
        pod = pod | {"spec": {"restartPolicy": "Never"} | pod["spec"]}
        spec = {"parallelism": pods, "completions": pods, "template": pod}
        return self._queued("Job", name, queue, spec | fields)

    def pod(
        self, name: str = "pod", queue: str | None = "main", pod: Obj | None = None, **fields: Any
    ) -> Obj:
        pod = pod or template()
        for field in ("labels", "annotations"):
            fields[field] = pod["metadata"][field] | fields.get(field, {})
        return self._queued("Pod", name, queue, {"restartPolicy": "Never"} | pod["spec"] | fields)

    def statefulset(self, name: str = "web", queue: str | None = "main", **fields: Any) -> Obj:
        return self._replicated("StatefulSet", name, queue, serviceName=name, **fields)

    def deployment(self, name: str = "web", queue: str | None = "main", **fields: Any) -> Obj:
        return self._replicated("Deployment", name, queue, **fields)

    def leaderworkerset(
        self, name: str = "llm", queue: str | None = "main", replicas: int = 1, size: int = 2,
        worker: Obj | None = None, leader: Obj | None = None, **fields: Any,
    ) -> Obj:  # fmt: skip
        group = {"size": size, "workerTemplate": worker or template()}
        group |= {"leaderTemplate": leader} if leader else {}
        rollout = {"maxSurge": 0, "maxUnavailable": 1, "partition": 0}
        spec = {
            "replicas": replicas,
            "leaderWorkerTemplate": group,
            "rolloutStrategy": {"type": "RollingUpdate", "rollingUpdateConfiguration": rollout},
        }
        return self._queued("LeaderWorkerSet", name, queue, spec | fields)

    def pytorchjob(
        self, name: str = "train", queue: str | None = "main", workers: int = 1,
        master: bool = False, pod: Obj | None = None, **fields: Any,
    ) -> Obj:  # fmt: skip
        role = {"restartPolicy": "Never", "template": pod or template()}
        roles = {"Worker": role | {"replicas": workers}}
        roles |= {"Master": role | {"replicas": 1}} if master else {}
        return self._queued("PyTorchJob", name, queue, {"pytorchReplicaSpecs": roles} | fields)

    def _replicated(
        self, kind: str, name: str, queue: str | None, replicas: int = 2,
        pod: Obj | None = None, **fields: Any,
    ) -> Obj:  # fmt: skip
        pod = pod or template()
        meta = pod["metadata"] | {"labels": pod["metadata"]["labels"] | {"app": name}}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
        return self._queued(
            kind, name, queue, spec | {"template": pod | {"metadata": meta}} | fields
        )

    def _queued(self, kind: str, name: str, queue: str | None, fields: Obj) -> Obj:
        labels = ({QUEUE: queue} if queue else {}) | fields.pop("labels", {})
        return self.make(kind, name, labels=labels, **fields)

    # Actions

    def set_active(self, workload: Obj, active: bool) -> None:
        self.kube.patch(workload, {"spec": {"active": active}})

    def set_condition(self, obj: Obj, kind: str, status: bool, reason: str = "ByScenario") -> None:
        self.kube.update(obj, lambda fresh: _put_condition(fresh, kind, status, reason), "status")

    def finish(self, workload: Obj) -> None:
        self.set_condition(workload, "Finished", True, "Succeeded")

    def release(self, workload: Obj) -> None:
        """Do for an evicted bare Workload what a job's controller does once its pods are gone."""
        eventually(lambda: self.has(workload, "Evicted"))
        self.kube.update(workload, release_quota, "status")

    def end_pod(self, pod: Obj, exit_code: int = 0) -> None:
        script = {"sim/run-seconds": "0", "sim/exit-code": str(exit_code)}
        self.kube.patch(pod, {"metadata": {"annotations": script}})

    # Questions

    def has(self, obj: Obj, kind: str) -> bool:
        return is_true(self.kube.get(obj), kind)

    def status(self, obj: Obj) -> Obj:
        return self.kube.get(obj).get("status", {})

    def workloads(self, owner: Obj | None = None) -> list[Obj]:
        def owned(workload: Obj) -> bool:
            owners = workload["metadata"].get("ownerReferences", [])
            return not owner or any(o["uid"] == owner["metadata"]["uid"] for o in owners)

        return list(filter(owned, self.kube.list("Workload", self.namespace)))

    def workload_of(self, owner: Obj) -> Obj:
        """Wait until the owner has exactly one Workload."""
        return eventually(lambda: found[0] if len(found := self.workloads(owner)) == 1 else None)

    def pods(self, labels: str = "") -> list[Obj]:
        return self.kube.list("Pod", self.namespace, labels)

    def running(self, labels: str = "") -> list[Obj]:
        """Return the pods that run and are not being deleted."""
        alive = [pod for pod in self.pods(labels) if not pod["metadata"].get("deletionTimestamp")]
        return [pod for pod in alive if pod["status"]["phase"] == "Running"]

    def placement(self, workload: Obj, pod_set: int = 0) -> dict[tuple[str, ...], int]:
        """Return a pod set's topology assignment as a pod count for each domain."""
        assignment = workload["status"]["admission"]["podSetAssignments"][pod_set]
        placed = {}
        for part in assignment["topologyAssignment"]["slices"]:
            for i in range(part["domainCount"]):
                domain = tuple(_level_value(level, i) for level in part["valuesPerLevel"])
                counts = part["podCounts"]
                placed[domain] = (
                    counts["universal"] if "universal" in counts else counts["individual"][i]
                )
        return placed

    def event_reasons(self, obj: Obj) -> set[str]:
        events = self.kube.list("Event", obj["metadata"].get("namespace", "default"))
        return {
            e["reason"] for e in events if e["involvedObject"].get("uid") == obj["metadata"]["uid"]
        }

    def metric(self, name: str, **labels: str) -> float | None:
        """Return the sum of the samples with these labels, or None if there is none."""
        samples = re.findall(rf"^{name}(?:{{(.*)}})? (\S+)$", scrape(self.manager).text, re.M)
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        values = [float(v) for have, v in samples if all(w in have.split(",") for w in wanted)]
        return sum(values) if values else None

    # Expectations

    def admitted(self, *workloads: Obj) -> Obj:
        """Wait until all are admitted, and return the last as it is now."""
        for workload in workloads:
            eventually(lambda w=workload: self.has(w, "Admitted") and not self.has(w, "Evicted"))
        return self.kube.get(workloads[-1])

    def stays_pending(self, *workloads: Obj, seconds: float = 2) -> None:
        consistently(lambda: not any(self.has(w, "QuotaReserved") for w in workloads), seconds)

    def runs(self, count: int, labels: str = "") -> list[Obj]:
        """Wait until exactly this many pods run."""
        eventually(lambda: len(self.running(labels)) == count)
        return self.running(labels)


def release_quota(workload: Obj) -> None:
    """Edit an evicted Workload's status in place, so that it releases its quota."""
    workload["status"].pop("admission", None)
    _put_condition(workload, "QuotaReserved", False, "Pending")
    _put_condition(workload, "Admitted", False, "NoReservation")
    reason = condition(workload, "Evicted")["reason"]
    _put_condition(workload, "Requeued", reason == "Preempted", reason)


def _level_value(level: Obj, index: int) -> str:
    if "universal" in level:
        return level["universal"]
    each = level["individual"]
    return each.get("prefix", "") + each["roots"][index] + each.get("suffix", "")


def _put_condition(obj: Obj, kind: str, status: bool, reason: str) -> None:
    new = {"type": kind, "status": str(status), "reason": reason, "message": ""}
    new["lastTransitionTime"] = now()
    others = [c for c in obj.setdefault("status", {}).get("conditions", []) if c["type"] != kind]
    obj["status"]["conditions"] = [*others, new]
