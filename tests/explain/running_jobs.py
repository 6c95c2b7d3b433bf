"""A cluster in which the test plays the Job controller, kube-scheduler and the kubelet."""

from pykueue.api import names
from pykueue.api.objects import merged
from pykueue.api.times import format_time
from pykueue.explain import answer_why
from tests import builders as b
from tests.engine.harness import Cluster

CONTROLLER_UID = "batch.kubernetes.io/controller-uid"
NO_ROOM = "0/4 nodes are available: 4 Insufficient nvidia.com/gpu."
STARTING = {"phase": "Pending"}
RUNS = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class ClusterWithPods(Cluster):
    def shows_pods(self, workload):
        return True

    def why(self, obj, may_name=lambda _: True):
        return why(self, obj, may_name)

    def pod_of(self, job, name, status, node="n0", settle=True):
        """Create a pod from a Job's template as it is now."""
        job = self.get(job)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "controller": True}
        owner |= {"name": job["metadata"]["name"], "uid": job["metadata"]["uid"]}
        pod = from_template(job["spec"]["template"], name, owner)
        pod = merged(pod, {"metadata": {"labels": {CONTROLLER_UID: owner["uid"]}}})
        return self.create(placed(pod, status, node), webhooks=False, settle=settle)

    def replica_of(self, deployment, name, status=RUNS):
        """Create a pod of a Deployment, and give it a status if it is let through its gate."""
        set_name = f"{deployment['metadata']['name']}-1a"
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set_name, "uid": "rs"}
        pod = from_template(deployment["spec"]["template"], name, owner | {"controller": True})
        return self.start(self.create(pod), status)

    def start(self, pod, status):
        if self.get(pod)["spec"].get("schedulingGates"):
            return pod
        return self.patch(pod, placed({}, status, "n0"), webhooks=False)

    def acknowledge_stop(self, job):
        status = {"conditions": [{"type": "Suspended", "status": "True"}], "startTime": None}
        return self.patch(job, {"status": status})

    def events(self, obj, reason):
        self.wait(3)
        uid = obj["metadata"]["uid"]
        about = (each for each in self.api.events if each["involvedObject"]["uid"] == uid)
        return [each for each in about if each["reason"] == reason]


def why(cluster, obj, may_name=lambda _: True):
    """Return the answer as JSON, with all its lines under "text"."""
    key = obj["metadata"]["namespace"], obj["metadata"]["name"]
    sources = cluster.engine.explain_sources
    found = answer_why(sources, cluster.kind_of(obj), key, cluster.now, may_name).to_obj()
    first = f"{found['verdict']}: {found['headline']}"
    return found | {"text": "\n".join([first, *found["details"]])}


def from_template(template, name, owner):
    pod = b.obj("v1", "Pod", name, b.NAMESPACE, spec=template["spec"])
    return merged(pod, {"metadata": template["metadata"] | {"ownerReferences": [owner]}})


def placed(pod, status, node):
    has_node = not any(each["type"] == "PodScheduled" for each in status.get("conditions", ()))
    return merged(pod, {"status": status, "spec": {"nodeName": node if has_node else None}})


def unschedulable(at=None, message=NO_ROOM, reason="Unschedulable"):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    stamp = {"lastTransitionTime": format_time(at)} if at else {}
    return {"phase": "Pending", "conditions": [condition | stamp]}


def container_waits(reason, message="", phase="Pending", field="containerStatuses"):
    state = {"waiting": {"reason": reason, "message": message}}
    return {"phase": phase, field: [{"name": "main", "state": state}]}


def succeeded(at):
    ready = {"type": "Ready", "status": "False", "lastTransitionTime": format_time(at)}
    return {"phase": "Succeeded", "conditions": [ready]}


def job(name="job", cpu=1, priority=None, labels=None, **fields):
    labels = (labels or {}) | ({names.PRIORITY_CLASS_LABEL: priority} if priority else {})
    return b.job(name, labels=labels, pod=b.template(cpu), **fields)


def deployment(replicas, queue="main"):
    return b.queued("apps/v1", "Deployment", "llm", queue, replicas=replicas, template=b.template())


def in_namespace(namespace, *objects):
    return [merged(each, {"metadata": {"namespace": namespace}}) for each in objects]
