"""Plays the controller of Kubeflow Trainer v2.2: one JobSet for each TrainJob, and its status.

The JobSet is the runtime's template with the TrainJob's patches and sizes. It exists even while the
TrainJob is suspended, and is left alone while both run. No container runs, so the environment, keys
and host files that the ML frameworks need are left out.
"""

import time
from typing import Any

from pykueue.api.objects import Key, Obj, clone, dig, ensure
from pykueue.api.times import parse_time
from pykueue.sandbox.client import Client, RequestError, ref
from pykueue.sandbox.simulated.conditions import true_condition, with_condition
from pykueue.sandbox.simulated.informer import (
    Informer,
    Worker,
    is_deleted,
    is_owned_by,
    key,
    owner_reference,
    warn,
)

MANAGED_BY = "trainer.kubeflow.org/trainjob-controller"
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_NODE = "node"  # the name of the training container and, under MPI, of the workers' Job
# The lists of a patch that are merged by a key. Any other replaces the runtime's.
_MERGE_KEYS = {"volumeMounts": "mountPath"} | dict.fromkeys(
    ("containers", "initContainers", "env", "volumes", "imagePullSecrets", "schedulingGates"),
    "name",
)


class TrainerOperator:
    """Applies the JobSet of each TrainJob, and copies its status back."""

    def __init__(self, kube: Client, jobs: Informer, sets: Informer) -> None:
        self._kube, self._jobs, self._sets = kube, jobs, sets
        self._worker = Worker(self._reconcile)
        for informer in jobs, sets:
            informer.listeners.append(lambda _, obj: self._worker.add(key(obj)))

    def _reconcile(self, item: Key) -> None:
        job, jobset = self._jobs.objects.get(item), self._sets.objects.get(item)
        if not job or is_deleted(job) or job["spec"]["managedBy"] != MANAGED_BY:
            return
        jobset = jobset if jobset and is_owned_by(jobset, job) else None
        status = job_status(job, jobset, time.time())
        has_ended = true_condition({"status": status}, "Complete", "Failed")
        try:
            if not has_ended and (
                not jobset or job["spec"]["suspend"] or jobset["spec"]["suspend"]
            ):
                self._apply_jobset(job)
        finally:
            if status != job.get("status"):
                path = self._kube.path(job, "status")
                self._kube.request("PUT", path, json=job | {"status": status})
        if jobset and has_ended and has_ended["reason"] == "DeadlineExceeded":
            self._kube.delete(jobset)
        elif not has_ended and (deadline := _deadline(job, status["conditions"])):
            self._worker.add_later(item, deadline - time.time())

    def _apply_jobset(self, job: Obj) -> None:
        try:
            runtime = self._kube.get(runtime_of(job))
            if runtime["spec"].get("podGroupPolicy"):
                warn(self._kube, job, "NotSimulated", "The sandbox ignores podGroupPolicy.")
            self._kube.apply(wanted_jobset(job, runtime), manager="trainer")
        except RequestError as error:
            warn(self._kube, job, "TrainJobResourcesCreationFailed", error.message)
            raise


def runtime_of(job: Obj) -> Obj:
    """Return a reference to the TrainJob's runtime."""
    named = job["spec"]["runtimeRef"]
    return ref(named["kind"], named["name"], job["metadata"]["namespace"])


def patched_jobs(patch: Obj) -> list[Obj]:
    """Return what one entry of `runtimePatches` says of each replicated job."""
    return dig(patch, "trainingRuntimeSpec", "template", "spec", "replicatedJobs") or []


def wanted_jobset(job: Obj, runtime: Obj) -> Obj:
    template, policy = clone(runtime["spec"]["template"]), runtime["spec"].get("mlPolicy") or {}
    metadata, replicated = template.get("metadata") or {}, template["spec"]["replicatedJobs"]
    for patch in job["spec"].get("runtimePatches", ()):
        metadata = _merged(
            metadata, dig(patch, "trainingRuntimeSpec", "template", "metadata") or {}
        )
        changes = {each["name"]: each for each in patched_jobs(patch)}
        replicated = [_merged(each, changes.get(each["name"], {})) for each in replicated]
    for each in replicated:
        _size(each, job["spec"].get("trainer") or {}, policy)
    namespace, name = key(job)
    jobset = ref("JobSet", name, namespace)
    jobset["metadata"] |= {field: metadata.get(field) or {} for field in ("labels", "annotations")}
    jobset["metadata"]["ownerReferences"] = [owner_reference(job)]
    own = {"replicatedJobs": replicated, "suspend": job["spec"]["suspend"]}
    return jobset | {"spec": template["spec"] | own}


def _merged(value: Any, patch: Any, field: str = "") -> Any:
    """Apply a strategic merge patch that has passed through Go, which drops what is empty."""
    if isinstance(value, dict) and isinstance(patch, dict):
        given = {name: each for name, each in patch.items() if each not in (None, [], {})}
        return value | {name: _merged(value.get(name), each, name) for name, each in given.items()}
    if (by := _MERGE_KEYS.get(field)) and isinstance(value, list):
        changes = {each[by]: each for each in patch}
        return [_merged(each, changes.pop(each[by], {})) for each in value] + [*changes.values()]
    return patch


def _size(replicated: Obj, trainer: Obj, policy: Obj) -> None:
    """Give a replicated job its number of pods and the TrainJob's own settings, in place."""
    step = dig(replicated, "template", "metadata", "labels", _STEP)
    spec, mpi = replicated["template"]["spec"], policy.get("mpi")
    launcher_trains = bool(mpi and mpi.get("runLauncherAsNode"))
    count = (
        policy.get("numNodes", 1) if step == "trainer" and policy else spec.get("parallelism", 1)
    )
    if "numNodes" in trainer and (
        step == "trainer" if mpi is None else replicated["name"] == _NODE
    ):
        count = max(1, trainer["numNodes"] - 1) if launcher_trains else trainer["numNodes"]
    spec["parallelism"] = spec["completions"] = count
    if step in ("trainer", "dataset-initializer", "model-initializer"):
        replicated["replicas"] = 1
    for container in ensure(spec, "template", "spec")["containers"]:
        if container["name"] != _NODE:
            continue
        if step == "trainer":
            container |= {f: trainer[f] for f in ("image", "command", "args") if f in trainer}
        trains = step == "trainer" or (launcher_trains and replicated["name"] == _NODE)
        if trains and trainer.get("resourcesPerNode"):
            container["resources"] = trainer["resourcesPerNode"]


def job_status(job: Obj, jobset: Obj | None, now: float) -> Obj:
    """Return the TrainJob's conditions, and its JobSet's counts of Jobs."""
    old, suspended = job.get("status") or {}, job["spec"]["suspend"]
    reason = "Suspended" if suspended else "Resumed"
    message = f"The TrainJob is {reason.lower()}"
    conditions = old.get("conditions", [])
    conditions = with_condition(conditions, "Suspended", reason, message, status=suspended)
    if ending := true_condition(jobset or {}, "Completed", "Failed"):
        kind = "Complete" if ending["type"] == "Completed" else "Failed"
        conditions = with_condition(conditions, kind, ending["reason"], ending["message"])
    elif not true_condition(job, "Complete") and now >= (_deadline(job, conditions) or now + 1):
        message = "The TrainJob has run for its activeDeadlineSeconds"
        conditions = with_condition(conditions, "Failed", "DeadlineExceeded", message)
    counts = dig(jobset, "status", "replicatedJobsStatus") or old.get("jobsStatus", [])
    return {"conditions": conditions, "jobsStatus": counts}


def _deadline(job: Obj, conditions: list[Obj]) -> float | None:
    """Return when a running TrainJob fails. Each resume begins the count anew."""
    seconds: int | None = job["spec"].get("activeDeadlineSeconds")
    if not seconds or job["spec"]["suspend"]:
        return None
    resumed = (c["lastTransitionTime"] for c in conditions if c["type"] == "Suspended")
    return parse_time(next(resumed, job["metadata"]["creationTimestamp"])) + seconds
