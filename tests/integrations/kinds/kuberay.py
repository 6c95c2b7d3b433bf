"""A model of what KubeRay 1.6 and 1.7 do with a RayService and with any RayCluster."""

import json
from itertools import count

from pykueue.api.objects import clone, dig, merge_patch
from tests.integrations.jobs.running_jobs import controlled_by

HASH, GROUPS = "ray.io/hash-without-replicas-and-workers-to-delete", "ray.io/num-worker-groups"
ACTIVE, PENDING = "activeServiceStatus", "pendingServiceStatus"
RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class KubeRay:
    """Acts when `run` is called, until nothing is left to do. Ungated pods run at once."""

    def __init__(self, cluster, release="1.7"):
        self.cluster, self.release = cluster, release
        self.can_serve = True  # whether a pending cluster's applications ever come up
        self.made = []  # the names of the clusters that it has created
        self._numbers = count()

    def run(self):
        for _ in range(30):
            before = self._versions()
            for service in self.all("RayService"):
                self._service(service)
            for ray in self.all("RayCluster"):
                self._pods(ray)
            if self._versions() == before:
                return
        raise AssertionError("KubeRay and the manager do not come to rest")

    def all(self, kind):
        stub = {"apiVersion": "ray.io/v1", "kind": kind}
        return list(self.cluster.api.all(self.cluster.kind_of(stub)))

    def running(self, ray=None):
        pods = self._pods_of(ray) if ray else self.cluster.pods()
        return [pod for pod in pods if not pod["spec"].get("schedulingGates")]

    def gated(self):
        return [pod for pod in self.cluster.pods() if pod["spec"].get("schedulingGates")]

    def child(self, parent, name, spec, **notes):
        """Create a cluster that inherits its parent's labels and annotations."""
        self.made.append(name)
        return self.cluster.create(_child(self.cluster.get(parent), name, spec, notes))

    def _versions(self):
        objects = [*self.all("RayService"), *self.all("RayCluster"), *self.cluster.pods()]
        return [each["metadata"]["resourceVersion"] for each in objects]

    def _pods_of(self, ray, group=None):
        wanted = {"ray.io/cluster": ray["metadata"]["name"]}
        wanted |= {"ray.io/group": group} if group else {}
        pods = self.cluster.pods()
        return [pod for pod in pods if wanted.items() <= pod["metadata"]["labels"].items()]

    def _pods(self, ray):
        spec, names = ray["spec"], [each["metadata"]["name"] for each in self.all("RayCluster")]
        for pod in self.cluster.pods():  # as the garbage collector would
            if pod["metadata"]["labels"]["ray.io/cluster"] not in names:
                self.cluster.delete(pod)
        for pod in self._pods_of(ray) if spec.get("suspend") else ():
            self.cluster.delete(pod)
        head = spec["headGroupSpec"] | {"groupName": "headgroup", "replicas": 1}
        for group in (head, *spec["workerGroupSpecs"]):
            wanted = 0 if spec.get("suspend") else group["replicas"] * group.get("numOfHosts", 1)
            pods = self._pods_of(ray, group["groupName"])
            # With the autoscaler, only the workers that it names are removed.
            named = dig(group, "scaleStrategy", "workersToDelete") or ()
            keeps = spec.get("enableInTreeAutoscaling")
            surplus = (
                [p for p in pods if p["metadata"]["name"] in named] if keeps else pods[wanted:]
            )
            for pod in surplus:
                self.cluster.delete(pod)
            for _ in range(wanted - len(pods) + len(surplus)):
                self._create_pod(ray, group)
        self._set_status(ray, {"state": "suspended" if spec.get("suspend") else "ready"})

    def _create_pod(self, ray, group):
        pod = clone(group["template"]) | {"apiVersion": "v1", "kind": "Pod", "status": RUNNING}
        meta = pod.setdefault("metadata", {})
        name = ray["metadata"]["name"]
        meta["labels"] = meta.get("labels", {}) | {"ray.io/cluster": name}
        meta["labels"]["ray.io/group"] = group["groupName"]
        meta["name"] = f"{name}-{group['groupName']}-{next(self._numbers):03}".lower()
        meta |= {"namespace": ray["metadata"]["namespace"], "ownerReferences": controlled_by(ray)}
        self.cluster.create(pod, webhooks=False)

    def _set_status(self, obj, status):
        stored = self.cluster.get(obj)
        if stored and (change := merge_patch(stored.get("status") or {}, status)):
            self.cluster.patch(obj, {"status": change})

    def _hash(self, spec):
        spec = clone(spec)
        for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
            for field in ("replicas", "minReplicas", "maxReplicas"):
                group.pop(field, None)
            for field in ("tolerations", "schedulingGates"):
                group["template"]["spec"].pop(field, None)
        if self.release == "1.7":
            spec.pop("suspend", None)
        return str(hash(json.dumps(spec, sort_keys=True)))

    def _notes(self, spec):
        return {HASH: self._hash(spec), GROUPS: str(len(spec["workerGroupSpecs"]))}

    def _service(self, service):
        config, status = service["spec"]["rayClusterConfig"], clone(service.get("status") or {})
        clusters = {each["metadata"]["name"]: each for each in self.all("RayCluster")}
        if service["spec"].get("suspend"):
            for each in (*clusters.values(), *self.cluster.pods()):
                self.cluster.delete(each)
            self._set_status(service, {"conditions": [{"type": "Suspended", "status": "True"}]})
            return
        names = {field: dig(status, field, "rayClusterName") for field in (ACTIVE, PENDING)}
        active, pending = clusters.get(names[ACTIVE]), clusters.get(names[PENDING])
        if names[PENDING] and not pending:
            self.child(service, names[PENDING], config, **self._notes(config))
            return
        if (ray := pending or active) and self._update_in_place(service, ray):
            return
        if any(not self._pods_of(each, "headgroup") for each in (active, pending) if each):
            return  # It fails here, before it has written the status.
        if pending and self.can_serve and len(self.running(pending)) == len(self._pods_of(pending)):
            status = {ACTIVE: status[PENDING]}
            active = pending
        elif not ray or ray["metadata"]["annotations"][HASH] != self._hash(config):
            status[PENDING] = {"rayClusterName": f"demo-{next(self._numbers):03}"}
        ready = {"type": "Ready", "status": str(bool(active))}
        status["conditions"] = [ready | {"observedGeneration": service["metadata"]["generation"]}]
        self._set_status(service, status)

    def _update_in_place(self, service, ray):
        config = service["spec"]["rayClusterConfig"]
        toggled = bool(config.get("suspend")) != bool(ray["spec"].get("suspend"))
        if GROUPS in ray["metadata"]["annotations"] and not (toggled and self.release == "1.6"):
            return False
        goal = _child(service, ray["metadata"]["name"], config, self._notes(config))
        if self.release == "1.7":
            goal["spec"]["suspend"] = ray["spec"].get("suspend")
        copied = {field: goal["metadata"][field] for field in ("labels", "annotations")}
        after = ray | {"spec": goal["spec"], "metadata": ray["metadata"] | copied}
        self.cluster.patch(ray, merge_patch(ray, after))
        return True


def _child(parent, name, spec, notes):
    meta = parent["metadata"]
    metadata = {
        "name": name,
        "namespace": meta["namespace"],
        "labels": dict(meta["labels"]),
        "annotations": (meta.get("annotations") or {}) | notes,
        "ownerReferences": controlled_by(parent),
    }
    ray = {"apiVersion": "ray.io/v1", "kind": "RayCluster"}
    return ray | {"metadata": metadata, "spec": clone(spec)}
