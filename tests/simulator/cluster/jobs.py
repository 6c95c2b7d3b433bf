"""Models of the controllers of Jobs and PyTorchJobs, and of whoever runs a bare Workload."""

from collections import Counter, defaultdict

from tests.simulator import raw
from tests.simulator.cluster.controller import Controller, pod_from, status_calls
from tests.simulator.cluster.server import delete, patch

_TRAINING = "training.kubeflow.org/"


class JobController(Controller):
    name = "job-controller"
    kinds = ("Job", "Pod")

    def __init__(self, server):
        super().__init__(server)
        self._serials = Counter()
        self._outcomes = defaultdict(dict)  # by job and pod

    def calls(self):
        for job in self.server.all("Job"):
            if not raw.is_over(job) and not raw.is_ignored(job):
                yield from self._sync(job)

    def _sync(self, job):
        spec = job["spec"]
        pods = yield from self.adopt_and_release(job, spec["selector"]["matchLabels"])
        outcomes = self._outcomes[raw.uid(job)]
        for pod in pods:
            if raw.has_ended(pod) and not raw.deleting(pod):
                outcomes[raw.uid(pod)] = pod["status"]["phase"]
        succeeded = sum(phase == "Succeeded" for phase in outcomes.values())
        failed = len(outcomes) - succeeded > spec["backoffLimit"]
        suspended = raw.is_suspended(job)
        failed = failed or (not suspended and self._is_past_deadline(job))
        wanted = max(0, min(spec["parallelism"], spec["completions"] - succeeded))
        wanted = 0 if suspended or failed else wanted
        active = [pod for pod in pods if raw.is_active(pod)]
        status, states = {"succeeded": succeeded or None}, {}
        if not raw.deleting(job):
            active.sort(key=_progress, reverse=True)
            yield from map(delete, active[wanted:])
            active = active[:wanted]
            for _ in range(wanted - len(active)):
                self._serials[raw.key(job)] += 1
                name = f"{raw.name(job)}-{self._serials[raw.key(job)]}"
                yield pod_from(spec["template"], job, name, {})
            states["Suspended"] = suspended
        if not suspended and not raw.at(job, "status", "startTime"):
            status["startTime"] = self.server.timestamp()
        if not active and raw.at(job, "status", "startTime"):
            if failed:
                states |= {"FailureTarget": True, "Failed": True}
            elif succeeded >= spec["completions"]:
                states |= {"SuccessCriteriaMet": True, "Complete": True}
                status["completionTime"] = self.server.timestamp()
        status["active"] = len(active) or None
        status["ready"] = sum(raw.has(pod, "Ready") for pod in active)
        status["conditions"] = self.with_conditions(job, states) or None
        yield from status_calls(job, status)

    def _is_past_deadline(self, job):
        started, limit = raw.at(job, "status", "startTime"), job["spec"].get(raw.DEADLINE)
        return bool(started and limit) and self.server.now >= raw.moment(started) + limit


def _progress(pod):
    """A Job that shrinks deletes the pods that have got least far, and of those the newest."""
    return "nodeName" in pod["spec"], pod["status"]["phase"] == "Running", raw.has(pod, "Ready")


class PyTorchOperator(Controller):
    name = "pytorch-operator"
    kinds = ("PyTorchJob", "Pod")

    def calls(self):
        for job in self.server.all("PyTorchJob"):
            if not (raw.is_over(job) or raw.deleting(job) or raw.is_ignored(job)):
                yield from self._sync(job)

    def _sync(self, job):
        suspended, name = raw.is_suspended(job), raw.name(job)
        pods = yield from self.adopt_and_release(job, {_TRAINING + "job-name": name})
        have = {raw.name(pod): pod for pod in pods}
        counts, phases = {}, []
        for role, spec in job["spec"]["pytorchReplicaSpecs"].items():
            for index in range(0 if suspended else spec["replicas"]):
                pod = have.pop(pod_name := f"{name}-{role.lower()}-{index}", None)
                phases.append(pod["status"]["phase"] if pod and not raw.deleting(pod) else None)
                counts[role] = counts.get(role, 0) + (phases[-1] == "Running")
                if not self.server.get("Pod", raw.beside(job, pod_name)):
                    labels = {_TRAINING + "job-name": name, _TRAINING + "replica-index": str(index)}
                    yield pod_from(spec["template"], job, pod_name, labels)
        yield from (delete(pod) for pod in have.values() if not raw.deleting(pod))
        master = phases[0] if phases else None
        states = {"Suspended": suspended, "Running": master == "Running"}
        states |= {"Succeeded": master == "Succeeded", "Failed": "Failed" in phases}
        roles = job["spec"]["pytorchReplicaSpecs"]
        replicas = {role: {"active": counts.get(role, 0)} for role in roles}
        status = {"conditions": self.with_conditions(job, states), "replicaStatuses": replicas}
        yield from status_calls(job, status)


class WorkloadOwner(Controller):
    """Runs bare Workloads. Having no pods, it reports PodsReady and releases quota at once."""

    name = "workload-owner"
    kinds = ("Workload",)

    def calls(self):
        for workload in self.server.all("Workload"):
            if not raw.has_quota_reservation(workload) or not raw.is_bare(workload):
                continue
            if raw.has(workload, "Evicted"):
                states = {"QuotaReserved": False, "Admitted": False, "PodsReady": False}
                status = {"admission": None, "conditions": self.with_conditions(workload, states)}
            elif raw.has(workload, "Admitted") and not raw.has(workload, "PodsReady"):
                status = {"conditions": self.with_conditions(workload, {"PodsReady": True})}
            else:
                continue
            yield patch(workload, {"status": status}, "status", self.name)
