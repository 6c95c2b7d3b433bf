"""TrainJobs. Each scenario plays Trainer, and JobSet's controller where it needs pods."""

import json

import pytest

from e2e.support import kinds
from e2e.support.basics import (
    GPU,
    charged,
    manager_acts,
    pod_sets,
    reaches,
    refused,
    scripted,
    usage,
    waits,
)
from e2e.support.more_kinds import (
    POOL,
    SPOT,
    more_crds,  # noqa: F401
    preempt,
    report,
    roomy_queue,
    start,
    steering_queue,
    submit,
    suspended,
    with_more,
)
from e2e.support.more_kinds.trainjob import (
    TRAINER,
    make_job,
    make_jobset,
    patched,
    runtime,
    runtime_patch,
    step,
    train_job,
)
from e2e.support.neighbours import policy
from e2e.support.topology import RACK, Site
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, QUEUE
from pykueue.sandbox.bundle import SAMPLES

pytestmark = with_more
ONLY_NODES = {"jobs": ("node",)}


def nodes_only(world, **pod_spec):
    return runtime(world, step("node", "trainer", 2, **pod_spec))


def test_a_trainjobs_own_size_and_resources_replace_those_of_its_runtime(world):
    roomy_queue(world)
    local = runtime(world, kind="TrainingRuntime")
    each = {"requests": {"cpu": "500m"}, "limits": {GPU: "2"}}
    spec = train_job(local, trainer={"numNodes": 3, "resourcesPerNode": each})
    workload = start(world, submit(world, "TrainJob", spec))
    assert pod_sets(workload) == [("dataset-initializer", 1), ("node", 3)]
    assert (charged(workload, 0), charged(workload, 1)) == ({"cpu": 1}, {"cpu": 1.5, GPU: 6})


def test_a_trainjobs_own_patches_choose_the_flavor_and_are_left_alone(world):
    for zone in ("east", "west"):
        world.flavor(zone, nodeLabels={"example.com/zone": zone})
    world.queue(quotas={"east": {"cpu": 10}, "west": {"cpu": 10}})
    west = {"nodeSelector": {"example.com/zone": "west"}}
    own = runtime_patch("example.com/user", "node", {"spec": west})
    job = submit(world, "TrainJob", train_job(runtime(world), runtimePatches=[own]))
    workload = start(world, job)
    given = [a["flavors"]["cpu"] for a in workload["status"]["admission"]["podSetAssignments"]]
    assert given == [world.name("east"), world.name("west")]
    assert world.kube.get(job)["spec"]["runtimePatches"][0] == own
    world.set_active(workload, False)
    eventually(lambda: suspended(world.kube.get(job)))
    report(world, job, "stopped")
    eventually(lambda: not patched(world.kube.get(job)["spec"]))
    assert world.kube.get(job)["spec"]["runtimePatches"][0] == own


def test_a_trainjobs_patches_are_not_touched_while_its_jobs_are_active(world):
    """Trainer's webhook would refuse the write."""
    steering_queue(world)
    job = submit(world, "TrainJob")
    workload = start(world, job)
    before = world.kube.get(job)["spec"]["runtimePatches"]
    world.set_active(workload, False)
    eventually(lambda: suspended(world.kube.get(job)))
    consistently(lambda: world.kube.get(job)["spec"]["runtimePatches"] == before)


def test_a_trainjob_gives_back_the_quota_of_an_initializer_that_has_succeeded(world):
    queue = roomy_queue(world)
    job = submit(world, "TrainJob")
    workload = start(world, job)
    report(world, job, "running", done=("dataset-initializer",))
    eventually(lambda: usage(world, queue) == {"cpu": 4})
    reclaimable = world.status(workload)["reclaimablePods"]
    assert reclaimable == [{"name": "dataset-initializer", "count": 1}]


@pytest.mark.beyond
def test_a_flavors_tolerations_are_added_to_those_of_the_runtime(world):
    """A patch replaces the whole list, and Kueue's has only the flavor's."""
    steering_queue(world)
    own = {"key": "example.com/gpu-node", "operator": "Exists"}
    job = submit(world, "TrainJob", train_job(nodes_only(world, tolerations=[own])))
    start(world, job, **ONLY_NODES)
    assert patched(world.kube.get(job)["spec"])["node"]["spec"]["tolerations"] == [own, SPOT]


def test_a_trainjob_without_a_runtime_is_refused(world):
    roomy_queue(world)
    with refused(world.name("missing")):
        submit(world, "TrainJob", {"runtimeRef": {"name": world.name("missing")}})


@pytest.mark.beyond
def test_an_edit_of_the_runtime_wakes_a_waiting_trainjob_and_spares_a_running_one(world):
    queue = roomy_queue(world)
    shared = runtime(world, numNodes=50)
    job = submit(world, "TrainJob", train_job(shared))
    waits(world, world.workload_of(job), seconds=0)
    world.kube.patch(shared, {"spec": {"mlPolicy": {"numNodes": 3}}})
    workload = start(world, job)
    world.kube.patch(shared, {"spec": {"mlPolicy": {"numNodes": 4}}})
    manager_acts(world)
    world.kube.delete(shared)
    manager_acts(world)
    eventually(lambda: usage(world, queue) == {"cpu": 7})
    assert "Stopped" not in world.event_reasons(job) and not suspended(world.kube.get(job))
    report(world, job, "succeeded")
    reaches(world, workload, "Finished", True, "Succeeded")


@pytest.mark.beyond
def test_a_waiting_trainjob_is_charged_for_its_jobset_when_its_runtime_shrinks(world):
    """JobSet's webhook refuses the smaller size, so the pods would still be the old ones."""
    roomy_queue(world)
    blocker = world.admitted(world.workload("blocker", cpu=10))
    shared = nodes_only(world)
    job = submit(world, "TrainJob", train_job(shared))
    make_jobset(world, job, shared)
    world.kube.patch(shared, {"spec": {"mlPolicy": {"numNodes": 1}}})
    manager_acts(world)
    world.finish(blocker)
    assert charged(start(world, job, **ONLY_NODES)) == {"cpu": 4}


@pytest.mark.beyond
def test_a_preemptor_waits_for_the_pods_of_a_trainjob_whose_operators_are_down(world):
    steering_queue(world)
    world.node("spot", POOL, {"cpu": 10})
    slow = step("node", "trainer", 2)
    slow["template"]["spec"]["template"]["metadata"] = scripted(stop_seconds=4)["metadata"]
    shared = runtime(world, slow)
    job = submit(world, "TrainJob", train_job(shared))
    start(world, job, **ONLY_NODES)
    jobset = make_jobset(world, job, shared)
    make_job(world, jobset)
    assert {pod["spec"]["nodeName"] for pod in world.runs(2)} == {world.name("spot")}
    urgent = preempt(world, job)
    eventually(lambda: kinds.suspended(world.kube.get(jobset)))
    world.stays_pending(urgent)
    world.admitted(urgent)
    assert not world.pods()


def test_a_trainjob_that_trainers_webhook_guards_is_preempted_through_its_jobset(world):
    """The webhook refuses every update once the runtime is gone, and Trainer resumes the JobSet."""
    steering_queue(world)
    world.node("spot", POOL, {"cpu": 10})
    own = runtime(world, step("node", "trainer", 2), kind="TrainingRuntime")
    job = submit(world, "TrainJob", train_job(own))
    workload = start(world, job, **ONLY_NODES)
    jobset = make_jobset(world, job, own)
    make_job(world, jobset)
    world.runs(2)
    updates = {"apiGroups": ["trainer.kubeflow.org"], "resources": ["trainjobs"]}
    with policy(world, response={"allowed": False}, rule=updates):
        world.kube.delete(own)
        urgent = world.workload("urgent", cpu=10, priority=10)
        eventually(lambda: not world.pods())
        kinds.report(world, jobset, "stopped")
        world.admitted(urgent)
        held = world.kube.patch(jobset, {"spec": {"suspend": False}})
        assert kinds.suspended(held) and not suspended(world.kube.get(job))
        assert world.kube.patch(jobset, {"spec": {"suspend": False}}) == held
        world.finish(urgent)
        world.stays_pending(workload)
    runtime(world, step("node", "trainer", 2), kind="TrainingRuntime")
    eventually(lambda: suspended(world.kube.get(job)))
    report(world, job, "stopped", **ONLY_NODES)
    world.admitted(workload)
    eventually(lambda: not kinds.suspended(world.kube.get(jobset)))
    assert not suspended(world.kube.get(job))


def test_the_nodes_of_a_trainjob_fill_one_rack_in_the_order_of_their_ranks(world):
    Site(world, {"b1/r1/n1": 2, "b1/r2/n2": 2, "b1/r2/n3": 2, "b1/r2/n4": 2})
    shared = nodes_only(world)
    one_rack = {"metadata": {"annotations": {PREFIX + "podset-required-topology": RACK}}}
    own = runtime_patch("example.com/user", "node", one_rack)
    job = submit(
        world, "TrainJob", train_job(shared, trainer={"numNodes": 3}, runtimePatches=[own])
    )
    start(world, job, **ONLY_NODES)
    make_job(world, make_jobset(world, job, shared))
    pods = sorted(world.runs(3), key=lambda pod: pod["metadata"]["name"])
    assert [pod["spec"]["nodeName"] for pod in pods] == [world.name(f"n{n}") for n in "234"]


@pytest.mark.beyond
def test_a_manifest_that_is_sent_again_leaves_the_patches_as_they_were(world):
    steering_queue(world)
    own = runtime_patch("example.com/user", "node", {"spec": {"tolerations": [{"key": "mine"}]}})
    spec = train_job(runtime(world), runtimePatches=[own])
    manifest = world.build("TrainJob", "demo", api=TRAINER, labels={QUEUE: "main"}, **spec)

    def send(*command):
        world.cluster.kubectl(*command, "--validate=false", "-f-", stdin=json.dumps(manifest))
        return world.kube.get(manifest)

    job = send("apply")
    try:
        start(world, job)
        started = world.kube.get(job)["spec"]
        assert send("apply")["spec"] == started
        manifest["spec"]["suspend"] = True
        for command in ("apply", "replace", "apply --server-side --force-conflicts"):
            assert send(*command.split())["spec"] == started, command
        manager_acts(world)
        assert "Stopped" not in world.event_reasons(job)
    finally:
        world.kube.delete(job)


def test_the_sample_is_charged_what_it_says(world):
    queue = world.queue("lq", quotas={"default": {"cpu": 9, "memory": "36Gi"}})
    sample = "-f", str(SAMPLES / "trainjob.yaml"), "--namespace", world.namespace
    world.cluster.kubectl("apply", *sample)
    try:
        (job,) = world.kube.list("TrainJob", world.namespace, api=TRAINER)
        start(world, job)
        eventually(lambda: usage(world, queue).get("cpu") == 7)
        report(world, job, "running", done=("dataset-initializer",))
        eventually(lambda: usage(world, queue).get("cpu") == 6)
    finally:
        world.cluster.kubectl("delete", *sample)
