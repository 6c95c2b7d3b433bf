"""TrainJobs with real Jobs and pods, under the simulated Trainer and JobSet of `pykueue sandbox`.

The plane that other scenarios share has neither, so this module has a whole sandbox of its own.
"""

import re
import subprocess

from e2e.support.basics import container, reaches, refused, state, usage
from e2e.support.waiting import consistently, eventually
from e2e.support.whole_sandbox import cluster, manager  # noqa: F401
from e2e.support.world import PREFIX, QUEUE, template
from pykueue.sandbox.bundle import ROOT, SAMPLES
from pykueue.sandbox.client import ref
from pykueue.sandbox.nodes import RACK

GROUP = "cloud.provider.com/node-group"
STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
OF_NODE = "jobset.sigs.k8s.io/replicatedjob-name=node"


def pykueue(world, *words):
    command = ["pykueue", *words, f"--namespace={world.namespace}"]
    environment = world.cluster.environment()
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout


def step(name, ancestor=None, script=None, job=None, **fields):
    """Return a runtime's replicated job, whose pods request one CPU."""
    pod = template(annotations=script, containers=[container(name, {"cpu": "1"})])
    metadata = {"labels": {STEP: ancestor} if ancestor else {}}
    spec = {"template": pod} | (job or {})
    return {"name": name, "template": {"metadata": metadata, "spec": spec}} | fields


def runtime(world, *steps, policy=None, **spec):
    spec["replicatedJobs"] = list(steps or [step("node", "trainer")])
    policy = policy or {"numNodes": 2, "torch": {}}
    return world.make("TrainingRuntime", "runtime", mlPolicy=policy, template={"spec": spec})


def train(world, of, name="train", queue="main", labels=None, **spec):
    reference = {"kind": of["kind"], "name": of["metadata"]["name"]}
    labels = ({QUEUE: queue} if queue else {}) | (labels or {})
    return world.make("TrainJob", name, labels=labels, runtimeRef=reference, **spec)


def patch(pod, job="node"):
    jobs = [{"name": job, "template": {"spec": {"template": pod}}}]
    spec = {"template": {"spec": {"replicatedJobs": jobs}}}
    return {"manager": "example.com/user", "trainingRuntimeSpec": spec}


def counts(world, job):
    entries = world.status(job).get("jobsStatus", [])
    return {e["name"]: {field for field in e if field != "name" and e[field]} for e in entries}


def groups(pods):
    return {pod["spec"]["nodeSelector"][GROUP] for pod in pods}


def two_flavors(world):
    for name in ("cpu", "tas-group"):
        world.flavor(name, nodeLabels={GROUP: name})
    quotas = {"cpu": {"cpu": 2}, "tas-group": {"cpu": 2}}
    return world.queue(quotas=quotas, preemption={"withinClusterQueue": "LowerPriority"})


def test_the_sample_runs_is_paused_and_resumed_and_finishes(world):
    files = [f"--filename={SAMPLES / name}" for name in ("queues.yaml", "trainjob.yaml")]
    world.cluster.kubectl("apply", f"--namespace={world.namespace}", *files)
    [job] = world.kube.list("TrainJob", world.namespace)
    name = f"trainjob/{job['metadata']['name']}"
    workload = world.admitted(world.workload_of(job))
    size = workload["spec"]["podSets"][-1]["count"]
    world.runs(size, OF_NODE)
    eventually(lambda: "RUNNING" in pykueue(world, "why", name))

    pykueue(world, "pause", name)
    reaches(world, workload, "QuotaReserved", False)
    assert not world.running() and world.has(job, "Suspended")
    pykueue(world, "resume", name)
    for pod in world.runs(size, OF_NODE):
        world.end_pod(pod)
    reaches(world, workload, "Finished", True, "Succeeded")
    assert "Complete" in world.cluster.kubectl("get", name, f"--namespace={world.namespace}")
    assert len(world.workloads()) == 1


def test_the_manuals_trainjob_runs_and_its_command_ends_it(world):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/sandbox.md").read_text("utf-8"))
    [create] = (block for block in blocks if "kind: TrainJob" in block)
    [end] = (block for block in blocks if "jobset-name=first" in block)

    def run(block):
        script = block.replace("kubectl", f"kubectl --namespace={world.namespace}")
        subprocess.run(["sh", "-ec", script], env=world.cluster.environment(), check=True)

    run(f"kubectl apply -f {SAMPLES}/queues.yaml\n{create}")
    world.runs(2)
    run(end)
    reaches(world, ref("TrainJob", "first", world.namespace), "Complete", True)


def test_a_trainjob_waits_and_then_runs_on_its_flavor_with_the_sandboxs_own_runtime(world):
    world.flavor(nodeLabels={GROUP: "tas-group"})
    queue = world.queue(quotas={"default": {"nvidia.com/gpu": 16}})
    shipped = ref("ClusterTrainingRuntime", "torch-distributed")
    trainer = {"numNodes": 2, "resourcesPerNode": {"limits": {"nvidia.com/gpu": 8}}}
    first = train(world, shipped, "first", trainer=trainer)
    pods = world.runs(2)
    second = train(world, shipped, "second", trainer=trainer)
    assert groups(pods) == {"tas-group"}
    eventually(lambda: usage(world, queue) == {"nvidia.com/gpu": 16})
    eventually(lambda: counts(world, first) == {"node": {"active", "ready"}})
    eventually(lambda: counts(world, second) == {"node": {"suspended"}})
    reaches(world, world.workload_of(first), "PodsReady", True)
    for pod in pods:
        world.end_pod(pod)
    world.runs(2, "jobset.sigs.k8s.io/jobset-name=second")
    assert state(world.kube.get(first), "Complete") == ("True", "AllJobsCompleted")
    eventually(lambda: state(world.kube.get(second), "Suspended") == ("False", "Resumed"))


def test_a_preempted_trainjob_keeps_its_quota_until_its_pods_stop_and_moves_to_another_flavor(
    world,
):
    two_flavors(world)
    job = train(world, runtime(world, step("node", "trainer", {"sim/stop-seconds": "4"})))
    assert groups(world.runs(2)) == {"cpu"}
    pod = template({"cpu": "2"}, nodeSelector={GROUP: "cpu"})
    urgent = world.workload("urgent", priority=9, podSets=[{"name": "main", "template": pod}])
    eventually(lambda: world.has(job, "Suspended"))
    world.admitted(urgent)
    assert not [
        p for p in world.pods() if groups([p]) == {"cpu"} and p["status"]["phase"] == "Running"
    ]
    assert groups(world.runs(2)) == {"tas-group"}


def test_an_initializer_runs_first_and_gives_its_quota_back(world):
    queue = world.queue(cpu=3)
    after = [{"name": "dataset-initializer", "status": "Complete"}]
    steps = (
        step("dataset-initializer", "dataset-initializer"),
        step("node", "trainer", dependsOn=after),
    )
    job = train(world, runtime(world, *steps))
    [pod] = world.runs(1)
    consistently(lambda: not world.pods(OF_NODE), 1)
    world.end_pod(pod)
    world.runs(2, OF_NODE)
    eventually(lambda: usage(world, queue) == {"cpu": 2})
    assert counts(world, job)["dataset-initializer"] == {"succeeded"}


def test_a_trainjobs_pods_are_placed_by_topology(world):
    levels = [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]
    topology = world.make("Topology", "racks", levels=levels)["metadata"]["name"]
    world.flavor(nodeLabels={GROUP: "tas-group"}, topologyName=topology)
    world.queue(quotas={"default": {"nvidia.com/gpu": 64}})
    one_rack = patch({"metadata": {"annotations": {PREFIX + "podset-required-topology": RACK}}})
    trainer = {"numNodes": 4, "resourcesPerNode": {"limits": {"nvidia.com/gpu": 8}}}
    train(world, runtime(world), trainer=trainer, runtimePatches=[one_rack])
    assert len({pod["spec"]["nodeName"].rpartition("-")[0] for pod in world.runs(4)}) == 1


def test_under_mpi_the_launcher_is_one_of_the_nodes_and_decides_the_end(world):
    world.queue(cpu=3)
    policy = {"numNodes": 1, "mpi": {"runLauncherAsNode": True}}
    success = {"operator": "All", "targetReplicatedJobs": ["launcher"]}
    steps = step("launcher", "trainer"), step("node")
    job = train(
        world, runtime(world, *steps, policy=policy, successPolicy=success), trainer={"numNodes": 3}
    )
    world.runs(2, OF_NODE)
    world.end_pod(*world.runs(1, "jobset.sigs.k8s.io/replicatedjob-name=launcher"))
    reaches(world, world.workload_of(job), "Finished", True, "Succeeded")
    assert not world.running()


def test_a_failed_job_is_restarted_as_often_as_the_runtime_allows(world):
    world.queue()
    once = step("node", "trainer", job={"backoffLimit": 0})
    of = runtime(world, once, failurePolicy={"maxRestarts": 1})
    job = train(world, of, trainer={"numNodes": 1})
    for attempt in range(2):
        world.end_pod(*world.runs(1, f"jobset.sigs.k8s.io/restart-attempt={attempt}"), exit_code=1)
    reaches(world, world.workload_of(job), "Finished", True, "Failed")
    assert state(world.kube.get(job), "Failed") == ("True", "ReachedMaxRestarts")


def test_a_trainjob_fails_at_its_deadline(world):
    world.queue()
    job = train(world, runtime(world), activeDeadlineSeconds=3)
    reaches(world, job, "Failed", True, "DeadlineExceeded")
    reaches(world, world.workload_of(job), "Finished", True, "Failed")
    assert not world.running()


def test_trainers_webhook_refuses_what_the_real_one_does(world):
    with refused("does not exist"):
        train(world, ref("ClusterTrainingRuntime", "missing"), queue=None)
    of = runtime(world)
    with refused("no replicated job 'other'"):
        train(world, of, queue=None, runtimePatches=[patch({}, "other")])
    job = train(world, of, queue=None)
    eventually(lambda: "active" in counts(world, job).get("node", ()))
    change = {"runtimePatches": [patch({"spec": {"nodeSelector": {GROUP: "cpu"}}})]}
    with refused("only if the TrainJob is or becomes suspended"):
        world.kube.patch(job, {"spec": change})
    with refused("'node' is active"):
        world.kube.patch(job, {"spec": change | {"suspend": True}})
    world.kube.patch(job, {"spec": {"suspend": True}})
    eventually(lambda: counts(world, job) == {"node": {"suspended"}})
    edited = world.kube.patch(job, {"spec": change | {"suspend": False}})
    assert edited["spec"]["runtimePatches"][0]["time"]
    eventually(lambda: groups(world.runs(2)) == {"cpu"})


def test_a_jobset_is_queued_itself_and_is_told_what_is_ignored(world):
    world.queue()
    fields = {"replicatedJobs": [step("node", replicas=2)], "ttlSecondsAfterFinished": 5}
    jobset = world.make("JobSet", "set", labels={QUEUE: "main"}, **fields)
    world.runs(2)
    assert len(world.workloads()) == 1
    eventually(lambda: "NotSimulated" in world.event_reasons(jobset))
    with refused("spec.replicatedJobs"):
        world.kube.patch(jobset, {"spec": {"replicatedJobs": [step("node", replicas=3)]}})
