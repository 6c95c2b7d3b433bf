"""Builds TrainJobs, and plays Trainer and JobSet's controller with the rules of their webhooks."""

from pykueue.api.objects import clone, dig, ensure, merged
from pykueue.core.requests import Write
from pykueue.integrations.registry import built_in_frameworks
from tests import builders
from tests.builders import NAMESPACE, PREFIX, queued
from tests.engine.harness import Cluster
from tests.integrations.jobs.test_children import controlled

TRAINER, JOBSETS = "trainer.kubeflow.org/v1alpha1", "jobset.x-k8s.io/v1alpha2"
STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
MANAGER = PREFIX + "manager"
SPOT = {"key": "spot", "operator": "Exists"}
QUOTA = {"cpu": 20, "memory": "100Gi", "example.com/gpu": 16}
ON, OFF = {"spec": {"active": True}}, {"spec": {"active": False}}


def stage(name="node", step="trainer", cpu=2, pod=None, job=None, **fields):
    pod = pod or builders.template(cpu)
    pod["spec"]["containers"][0]["name"] = name if name.endswith("initializer") else "node"
    template = {"metadata": {"labels": {STEP: step} if step else {}}}
    return {"name": name, "template": template | {"spec": {"template": pod} | (job or {})}} | fields


def runtime(*stages, policy=None, kind="ClusterTrainingRuntime", name="torch", **spec):
    """Build a runtime. By default it trains on two nodes of two CPUs."""
    spec = {"template": {"spec": {"replicatedJobs": list(stages or [stage()])} | spec}}
    spec |= {} if policy is False else {"mlPolicy": policy or {"numNodes": 2, "torch": {}}}
    return builders.obj(TRAINER, kind, name, None if "Cluster" in kind else NAMESPACE, spec=spec)


def train_job(name="demo", queue="main", **spec):
    return queued(TRAINER, "TrainJob", name, queue, **{"runtimeRef": {"name": "torch"}} | spec)


def patch(pod, name="node", manager="example.com/user", **job_template):
    stages = [{"name": name, "template": {"spec": {"template": pod}} | job_template}]
    spec = {"template": {"spec": {"replicatedJobs": stages}}}
    return {"manager": manager, "trainingRuntimeSpec": spec}


def pod_of(stage):
    return stage["template"]["spec"]["template"]


def patches_of(entry):
    stages = dig(entry, "trainingRuntimeSpec", "template", "spec", "replicatedJobs") or ()
    return {each["name"]: pod_of(each) for each in stages}


class TrainerCluster(Cluster):
    """A cluster with the flavors `spot` and `fixed`, where Trainer's webhook checks our writes."""

    def __init__(self, **settings):
        super().__init__(**{"frameworks": tuple(built_in_frameworks())} | settings)
        self.create(builders.flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[SPOT]))
        self.create(builders.flavor("fixed", nodeLabels={"zone": "b"}))
        self.queue(quotas={"spot": QUOTA, "fixed": QUOTA})

    def answer(self, request):
        if isinstance(request, Write) and request.kind.name == "TrainJob":
            old = self.api.get(request.kind, request.key)
            new = merged(old, request.body)
            if new["spec"].get("runtimePatches") != old["spec"].get("runtimePatches"):
                assert old["spec"]["suspend"] or new["spec"]["suspend"]
                stages = dig(self.jobset(old), "status", "replicatedJobsStatus") or ()
                assert not any(each["active"] for each in stages)
        return super().answer(request)

    def fill(self):
        """Take all the quota, and return the Workloads that have it."""
        return [self.create(builders.workload(name, cpu=20)) for name in ("one", "two")]

    def close_spot(self):
        queue = builders.cluster_queue(quotas={"fixed": QUOTA})
        self.patch(queue, {"spec": {"resourceGroups": queue["spec"]["resourceGroups"]}})

    def sizes(self, job):
        """Return the count of each pod set, and the CPUs of its first container."""
        return {
            each["name"]: (each["count"], int(dig(first, "resources", "requests", "cpu")))
            for each in self.workload_of(job)["spec"]["podSets"]
            for first in each["template"]["spec"]["containers"][:1]
        }

    def runs(self, job):
        return not self.get(job)["spec"]["suspend"]

    def injected(self, job):
        (entry,) = (e for e in self.get(job)["spec"]["runtimePatches"] if e["manager"] == MANAGER)
        return patches_of(entry)

    def jobset(self, job):
        return self.get(builders.obj(JOBSETS, "JobSet", job["metadata"]["name"], NAMESPACE))

    def apply_jobset(self, job, *stages):
        """Make or update the job's JobSet from these stages, as Trainer does.

        By default it has the two nodes of `runtime`, with a variable that one of Trainer's adds.
        """
        job, stages = self.get(job), [clone(each) for each in stages or [nodes(2)]]
        for entry in job["spec"]["runtimePatches"]:
            for each in stages:
                pod = merged(pod_of(each), patches_of(entry).get(each["name"], {}))
                env = {"env": [{"name": "PET_NNODES", "value": "2"}]}
                pod["spec"]["containers"] = [pod_of(each)["spec"]["containers"][0] | env]
                each["template"]["spec"]["template"] = pod
        spec = {"replicatedJobs": stages, "suspend": job["spec"]["suspend"]}
        if jobset := self.jobset(job):
            return self.patch(jobset, {"spec": spec})
        return self.create(controlled(queued(JOBSETS, "JobSet", "demo", None, **spec), job))

    def make_job(self, job):
        """Make the Job of the JobSet's first stage, as JobSet's controller does."""
        jobset = self.jobset(job)
        spec = clone(jobset["spec"]["replicatedJobs"][0]["template"]["spec"])
        ensure(spec, "template", "metadata", "labels")["jobset.sigs.k8s.io/jobset-name"] = "demo"
        labels = {"jobset.sigs.k8s.io/replicatedjob-name": "node"}
        child = queued("batch/v1", "Job", "demo-node-0", None, labels, **spec)
        return self.create(controlled(child, jobset))

    def report(self, job, condition=None, **stages):
        """Write the status of the job and of any JobSet. `stages` give each one's true counter."""
        zeros = dict.fromkeys(("active", "ready", "succeeded", "failed"), 0)
        counts = [
            zeros | {"name": name.replace("_", "-")} | dict.fromkeys(state.split(), 1)
            for name, state in (stages or {"node": "" if condition else "active ready"}).items()
        ]
        conditions = [{"type": condition, "status": "True"}] if condition else []
        if jobset := self.jobset(job):
            self.patch(jobset, {"status": {"replicatedJobsStatus": counts}})
        return self.patch(job, {"status": {"conditions": conditions, "jobsStatus": counts}})


def nodes(count, cpu=2, **fields):
    """Build the stage `node` of a JobSet."""
    return stage(cpu=cpu, job={"parallelism": count, "completions": count}, **fields)
