"""TrainJobs and their runtimes, and what Trainer would write for them."""

from typing import Any

from e2e.support.basics import container
from e2e.support.kinds import conditions, create_child, open_crd, replicated_job
from e2e.support.more_kinds.kind import Kind
from e2e.support.world import PREFIX, World, template
from pykueue.api.objects import Obj, clone, dig, ensure, merged

TRAINER = "trainer.kubeflow.org/v1alpha1"
PATCH_MANAGER = PREFIX + "manager"


def step(name: str, ancestor: str, cpu: Any = 1, **pod_spec: Any) -> Obj:
    """Return a runtime's replicated job, whose one container has the same name."""
    pod = template(containers=[container(name, {"cpu": str(cpu)})], **pod_spec)
    job = replicated_job(name, 1, pod)
    job["template"]["metadata"] = {
        "labels": {"trainer.kubeflow.org/trainjob-ancestor-step": ancestor}
    }
    return job


def runtime(world: World, *steps: Obj, kind: str = "ClusterTrainingRuntime", **policy: Any) -> Obj:
    """Create a runtime. By default it fetches data, and then trains on two nodes of two CPUs."""
    steps = steps or (
        step("dataset-initializer", "dataset-initializer"),
        step("node", "trainer", 2),
    )
    spec = {"mlPolicy": policy or {"numNodes": 2, "torch": {}}}
    spec["template"] = {"spec": {"replicatedJobs": list(steps)}}
    return world.make(kind, "runtime", api=TRAINER, **spec)


def train_job(runtime: Obj, **fields: Any) -> Obj:
    reference = {"apiGroup": "trainer.kubeflow.org", "kind": runtime["kind"]}
    return {"runtimeRef": reference | {"name": runtime["metadata"]["name"]}} | fields


def runtime_patch(manager: str, job: str, pod: Obj) -> Obj:
    jobs = [{"name": job, "template": {"spec": {"template": pod}}}]
    return {
        "manager": manager,
        "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}},
    }


def patched(spec: Obj) -> dict[str, Obj]:
    """Return what the manager's one entry of `runtimePatches` adds to each replicated job."""
    (entry,) = (each for each in spec["runtimePatches"] if each["manager"] == PATCH_MANAGER)
    return _patches_of(entry)


def _patches_of(entry: Obj) -> dict[str, Obj]:
    jobs = dig(entry, "trainingRuntimeSpec", "template", "spec", "replicatedJobs") or ()
    return {each["name"]: each["template"]["spec"]["template"] for each in jobs}


def make_jobset(world: World, job: Obj, runtime: Obj) -> Obj:
    """Create the JobSet of a TrainJob whose runtime has only `node`, as Trainer would."""
    spec, (node,) = (
        world.kube.get(job)["spec"],
        clone(runtime)["spec"]["template"]["spec"]["replicatedJobs"],
    )
    count = dig(spec, "trainer", "numNodes") or runtime["spec"]["mlPolicy"]["numNodes"]
    pod = node["template"]["spec"]["template"]
    for entry in spec["runtimePatches"]:
        pod = merged(pod, _patches_of(entry).get("node", {}))
    node["template"]["spec"] |= {"parallelism": count, "completions": count, "template": pod}
    jobset = {"replicatedJobs": [node], "suspend": spec["suspend"]}
    return create_child(world, job, "JobSet", jobset, job["metadata"]["name"], queue=None)


def make_job(world: World, jobset: Obj) -> Obj:
    """Create the one Job of such a JobSet, as its controller would."""
    spec, name = jobset["spec"]["replicatedJobs"][0]["template"]["spec"], jobset["metadata"]["name"]
    labels = {"jobset.sigs.k8s.io/jobset-name": name, "jobset.sigs.k8s.io/job-index": "0"}
    ensure(spec, "template", "metadata", "labels").update(labels)
    spec["template"]["spec"]["restartPolicy"] = "OnFailure"
    return create_child(world, jobset, "Job", spec, f"{name}-node-0", queue=None)


def _status(spec: Obj, phase: str, done: tuple[str, ...] = (), jobs: tuple[str, ...] = ()) -> Obj:
    """It counts Jobs, not pods. Those in `done` have succeeded."""
    zeros = dict.fromkeys(("active", "ready", "suspended", "succeeded", "failed"), 0)
    counted = {"running": ("active", "ready"), "starting": ("active",), "stopped": ("suspended",)}
    entries = [
        zeros
        | dict.fromkeys(("succeeded",) if name in done else counted.get(phase, (phase,)), 1)
        | {"name": name}
        for name in jobs or ("dataset-initializer", "node")
    ]
    end = {"succeeded": {"Complete": True}, "failed": {"Failed": True}}.get(phase, {})
    return {"jobsStatus": entries, "conditions": conditions(Suspended=phase == "stopped", **end)}


TRAIN_JOB = Kind(
    "TrainJob",
    TRAINER,
    sample=lambda world: train_job(runtime(world)),
    pod_sets=[("dataset-initializer", 1), ("node", 2)],
    status=_status,
    templates=lambda spec: list(patched(spec).values()),
    child="JobSet",
    other_crds=(
        open_crd("TrainingRuntime", TRAINER),
        open_crd("ClusterTrainingRuntime", TRAINER, "Cluster"),
    ),
)
