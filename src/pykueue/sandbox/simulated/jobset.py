"""Plays the JobSet v0.12 controller, whose Jobs the real Job controller then runs.

A Job exists from the moment that its dependencies are met, suspended if the JobSet is. A resume
merges the JobSet's node selector, tolerations and so on into the Jobs that exist, and takes nothing
out of them. So a Job keeps its last flavor unless the queue removes that.
"""

from collections.abc import Iterator

from pykueue.api.objects import Key, Obj, clone, dig, ensure
from pykueue.sandbox.client import Client
from pykueue.sandbox.simulated.conditions import true_condition, with_condition
from pykueue.sandbox.simulated.informer import (
    Informer,
    Worker,
    create_for,
    is_deleted,
    is_owned_by,
    key,
    owner_reference,
    warn,
)

LABEL = "jobset.sigs.k8s.io/"
# The fields of a pod template that may change while its JobSet is suspended.
MUTABLE_MAPS = ("metadata", "labels"), ("metadata", "annotations"), ("spec", "nodeSelector")
MUTABLE_LISTS = ("spec", "tolerations"), ("spec", "schedulingGates")


class JobSetOperator:
    """Creates, suspends, resumes and deletes the Jobs of each JobSet, and writes its status."""

    def __init__(self, kube: Client, sets: Informer, jobs: Informer) -> None:
        self._kube, self._sets, self._jobs = kube, sets, jobs
        self._worker = Worker(self._reconcile)
        sets.listeners.append(lambda _, jobset: self._worker.add(key(jobset)))
        jobs.listeners.append(self._on_job)

    def _on_job(self, _: str, job: Obj) -> None:
        if name := dig(job, "metadata", "labels", LABEL + "jobset-name"):
            self._worker.add((job["metadata"]["namespace"], name))

    def _reconcile(self, item: Key) -> None:
        jobset = self._sets.objects.get(item)
        if not jobset or is_deleted(jobset):
            return
        if ignored := list(_unsupported(jobset)):
            warn(self._kube, jobset, "NotSimulated", f"The sandbox ignores {', '.join(ignored)}.")
        namespace, name = item
        labelled = self._jobs.labelled(namespace, LABEL + "jobset-name", name)
        owned = [job for job in labelled if is_owned_by(job, jobset)]
        current = [job for job in owned if _attempt_of(job) >= _restarts(jobset)]
        status = jobset_status(jobset, current)
        for job in owned:
            is_over = _has_ended(jobset) and not true_condition(job, "Complete", "Failed")
            if (is_over or _attempt_of(job) < _restarts(jobset)) and not is_deleted(job):
                self._kube.delete(job, "Foreground")
        if not (_has_ended({"status": status}) or status["restarts"] > _restarts(jobset)):
            self._sync_jobs(jobset, {key(job): job for job in owned}, status)
        if status != jobset.get("status"):
            path = self._kube.path(jobset, "status")
            self._kube.request("PUT", path, json=jobset | {"status": status})

    def _sync_jobs(self, jobset: Obj, existing: dict[Key, Obj], status: Obj) -> None:
        if _is_suspended(jobset):
            for each in existing.values():
                if not (_is_suspended(each) or true_condition(each, "Complete", "Failed")):
                    self._kube.patch(each, {"spec": {"suspend": True}})
        for wanted in wanted_jobs(jobset, status):
            job = existing.get(key(wanted))
            if job is None:
                create_for(self._kube, jobset, wanted)
            elif _is_suspended(job) and not (_is_suspended(jobset) or is_deleted(job)):
                self._resume(job, wanted["spec"]["template"])

    def _resume(self, job: Obj, template: Obj) -> None:
        if dig(job, "status", "startTime"):
            # Kubernetes refuses to edit the template of a Job that has one.
            job = self._kube.patch(job, {"status": {"startTime": None}}, "status")
        job = clone(job)
        own = job["spec"]["template"]
        for part, field in MUTABLE_MAPS:
            ensure(own, part, field).update(dig(template, part, field) or {})
        for part, field in MUTABLE_LISTS:
            had = own[part].get(field) or []
            own[part][field] = had + [e for e in dig(template, part, field) or () if e not in had]
        job["spec"]["suspend"] = False
        self._kube.request("PUT", self._kube.path(job), json=job)


def _is_suspended(obj: Obj) -> bool:
    return bool(obj["spec"].get("suspend"))


def _has_ended(jobset: Obj) -> bool:
    return true_condition(jobset, "Completed", "Failed") is not None


def _restarts(jobset: Obj) -> int:
    return dig(jobset, "status", "restarts") or 0


def _attempt_of(job: Obj) -> int:
    return int(job["metadata"]["labels"].get(LABEL + "restart-attempt", 0))


def _unsupported(jobset: Obj) -> Iterator[str]:
    for path in "failurePolicy.rules", "ttlSecondsAfterFinished", "volumeClaimPolicies":
        if dig(jobset["spec"], *path.split(".")) not in (None, []):
            yield path
    if dig(jobset, "metadata", "annotations", f"alpha.{LABEL}exclusive-topology"):
        yield "exclusive placement"


def wanted_jobs(jobset: Obj, status: Obj) -> Iterator[Obj]:
    """Yield the Jobs whose turn has come, by `dependsOn` and the startup policy."""
    spec, counts = jobset["spec"], {each["name"]: each for each in status["replicatedJobsStatus"]}
    replicas = {each["name"]: each["replicas"] for each in spec["replicatedJobs"]}
    in_order = dig(spec, "startupPolicy", "startupPolicyOrder") == "InOrder"

    def has_reached(name: str, state: str) -> bool:
        fields = ("succeeded",) if state == "Complete" else ("ready", "succeeded", "failed")
        return name in counts and sum(counts[name][field] for field in fields) >= replicas[name]

    for replicated in spec["replicatedJobs"]:
        if all(has_reached(on["name"], on["status"]) for on in replicated.get("dependsOn", ())):
            yield from (_job(jobset, replicated, index) for index in range(replicated["replicas"]))
            if in_order and not (_is_suspended(jobset) or has_reached(replicated["name"], "Ready")):
                return


def _job(jobset: Obj, replicated: Obj, index: int) -> Obj:
    namespace, name = key(jobset)
    job: Obj = clone(replicated["template"]) | {"apiVersion": "batch/v1", "kind": "Job"}
    identity = {
        LABEL + "jobset-name": name,
        LABEL + "jobset-uid": jobset["metadata"]["uid"],
        LABEL + "replicatedjob-name": replicated["name"],
        LABEL + "replicatedjob-replicas": str(replicated["replicas"]),
        LABEL + "job-index": str(index),
        LABEL + "restart-attempt": str(_restarts(jobset)),
    }
    for obj in job, job["spec"]["template"]:
        for field in "labels", "annotations":
            ensure(obj, "metadata", field).update(identity)
    job["metadata"] |= {"name": f"{name}-{replicated['name']}-{index}", "namespace": namespace}
    job["metadata"]["ownerReferences"] = [owner_reference(jobset)]
    job["spec"]["suspend"] = _is_suspended(jobset)
    return job


def jobset_status(jobset: Obj, jobs: list[Obj]) -> Obj:
    """Return the JobSet's status from the Jobs of its present attempt. It counts Jobs, not pods."""
    spec, restarts = jobset["spec"], _restarts(jobset)
    counts = [_counts(replicated["name"], jobs) for replicated in spec["replicatedJobs"]]
    conditions = dig(jobset, "status", "conditions") or []
    if _has_ended(jobset):
        pass
    elif any(count["failed"] for count in counts):
        if restarts < (dig(spec, "failurePolicy", "maxRestarts") or 0):
            restarts += 1
        else:
            reason = "ReachedMaxRestarts" if "failurePolicy" in spec else "FailedJobs"
            conditions = with_condition(conditions, "Failed", reason, "A Job has failed")
    elif _has_succeeded(spec, counts):
        message = "The Jobs have completed"
        conditions = with_condition(conditions, "Completed", "AllJobsCompleted", message)
    elif _is_suspended(jobset):
        message = "The Jobs are suspended"
        conditions = with_condition(conditions, "Suspended", "SuspendedJobs", message)
    else:
        message = "The Jobs are resumed"
        conditions = with_condition(conditions, "Suspended", "ResumeJobs", message, status=False)
    status = {"conditions": conditions, "replicatedJobsStatus": counts}
    status |= {"restarts": restarts, "restartsCountTowardsMax": restarts}
    ending = true_condition({"status": status}, "Completed", "Failed")
    return status | ({"terminalState": ending["type"]} if ending else {})


def _counts(name: str, jobs: list[Obj]) -> Obj:
    own = [job for job in jobs if job["metadata"]["labels"][LABEL + "replicatedjob-name"] == name]
    unfinished = [job for job in own if not true_condition(job, "Complete", "Failed")]
    return {
        "name": name,
        "active": sum(bool(job["status"].get("active")) for job in unfinished),
        "ready": sum(map(_is_ready, unfinished)),
        "suspended": sum(map(_is_suspended, unfinished)),
        "succeeded": sum(bool(true_condition(job, "Complete")) for job in own),
        "failed": sum(bool(true_condition(job, "Failed")) for job in own),
    }


def _is_ready(job: Obj) -> bool:
    spec, status = job["spec"], job["status"]
    pods: int = min(spec["parallelism"], spec.get("completions", spec["parallelism"]))
    return bool(status.get("ready", 0) + status.get("succeeded", 0) >= pods)


def _has_succeeded(spec: Obj, counts: list[Obj]) -> bool:
    targets = dig(spec, "successPolicy", "targetReplicatedJobs")
    pairs = zip(spec["replicatedJobs"], counts, strict=True)
    counted = [(each, count) for each, count in pairs if not targets or each["name"] in targets]
    succeeded: int = sum(count["succeeded"] for _, count in counted)
    is_any = dig(spec, "successPolicy", "operator") == "Any"
    return succeeded >= max(1, 1 if is_any else sum(each["replicas"] for each, _ in counted))
