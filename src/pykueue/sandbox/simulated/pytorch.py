"""Plays training-operator v1.9 for PyTorchJobs: pods while not suspended, and the job's status."""

from pykueue.api.objects import Key, Obj, clone, dig
from pykueue.sandbox.client import Client, now
from pykueue.sandbox.simulated.conditions import true_condition
from pykueue.sandbox.simulated.informer import (
    Informer,
    Worker,
    create_for,
    is_deleted,
    key,
    owner_reference,
)

LABEL = "training.kubeflow.org/"
_COUNTED_AS = {"Running": "active", "Succeeded": "succeeded", "Failed": "failed"}


class PyTorchOperator:
    """Creates and deletes the pods of each PyTorchJob, and writes its status."""

    def __init__(self, kube: Client, jobs: Informer, pods: Informer) -> None:
        self._kube, self._jobs, self._pods = kube, jobs, pods
        self._worker = Worker(self._reconcile)
        jobs.listeners.append(lambda _, job: self._worker.add(key(job)))
        pods.listeners.append(self._on_pod)

    def _on_pod(self, _: str, pod: Obj) -> None:
        if name := dig(pod, "metadata", "labels", LABEL + "job-name"):
            self._worker.add((pod["metadata"]["namespace"], name))

    def _reconcile(self, item: Key) -> None:
        job = self._jobs.objects.get(item)
        if not job or is_deleted(job) or true_condition(job, "Succeeded", "Failed"):
            return
        namespace, job_name = item
        owned = self._pods.labelled(namespace, LABEL + "job-name", job_name)
        have = {key(pod): pod for pod in owned}
        want = {key(pod): pod for pod in wanted_pods(job)}
        for name, pod in have.items():
            if (name not in want or is_replaced(pod)) and not is_deleted(pod):
                self._kube.delete(pod)
        for name in sorted(want.keys() - have.keys()):
            create_for(self._kube, job, want[name])
        status = job_status(job, owned)
        if status != job.get("status"):
            self._kube.request("PUT", self._kube.path(job, "status"), json=job | {"status": status})


def _suspended(job: Obj) -> bool:
    return bool(dig(job, "spec", "runPolicy", "suspend"))


def _chief(job: Obj) -> str:
    return "Master" if "Master" in job["spec"]["pytorchReplicaSpecs"] else "Worker"


def is_replaced(pod: Obj) -> bool:
    """Return whether a pod has failed and its role's restartPolicy asks for another."""
    failed = pod["status"].get("phase") == "Failed"
    return bool(failed and pod["spec"]["restartPolicy"] != "Never")


def wanted_pods(job: Obj) -> list[Obj]:
    """Return the pods that the job should have: one for each replica, or none while suspended."""
    if _suspended(job):
        return []
    namespace, name = key(job)
    pods = []
    for role, spec in job["spec"]["pytorchReplicaSpecs"].items():
        for index in range(spec.get("replicas", 1)):
            pod: Obj = clone(spec["template"]) | {"apiVersion": "v1", "kind": "Pod"}
            pod["spec"]["restartPolicy"] = spec.get("restartPolicy", "OnFailure")
            meta = pod.setdefault("metadata", {})
            meta |= {"name": f"{name}-{role.lower()}-{index}", "namespace": namespace}
            meta["ownerReferences"] = [owner_reference(job)]
            meta["labels"] = meta.get("labels", {}) | {
                LABEL + "operator-name": "pytorchjob-controller",
                LABEL + "job-name": name,
                LABEL + "replica-type": role.lower(),
                LABEL + "replica-index": str(index),
            }
            if role == _chief(job) and index == 0:
                meta["labels"][LABEL + "job-role"] = "master"
            pods.append(pod)
    return pods


def job_status(job: Obj, pods: list[Obj]) -> Obj:
    """Return the job's conditions and counts. The master decides, or else the workers do."""
    roles, suspended = job["spec"]["pytorchReplicaSpecs"], _suspended(job)
    counts: dict[str, dict[str, int]] = {role: {} for role in roles}
    for pod in pods:
        field = _COUNTED_AS.get(pod["status"].get("phase"))
        count = counts.get(pod["metadata"]["labels"][LABEL + "replica-type"].capitalize())
        if field and count is not None and not is_deleted(pod) and not is_replaced(pod):
            count[field] = count.get(field, 0) + 1
    chief = _chief(job)
    state = {
        "Created": True,
        "Suspended": suspended,
        "Running": not suspended and "active" in counts[chief],
        "Succeeded": counts[chief].get("succeeded", 0) >= roles[chief].get("replicas", 1) > 0,
        "Failed": any("failed" in count for count in counts.values()),
    }
    old = {c["type"]: c for c in job.get("status", {}).get("conditions", [])}
    conditions = [
        old[kind]
        if old.get(kind, {}).get("status") == str(true)
        else {"type": kind, "status": str(true), "lastTransitionTime": now()}
        | {"reason": f"PyTorchJob{kind}", "message": f"PyTorchJob {kind.lower()}: {true}"}
        for kind, true in state.items()
        if true or kind in old
    ]
    # kubectl shows the last condition as the state.
    conditions.sort(key=lambda condition: condition["status"] == "True")
    return {"conditions": conditions, "replicaStatuses": counts}
