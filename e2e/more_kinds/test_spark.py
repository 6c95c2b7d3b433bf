"""SparkApplication. Each scenario plays the operator, and the driver that creates the executors."""

import json
import subprocess

import pytest
import yaml

from e2e.support.basics import GPU, PRIORITY, amounts, charged, container, reaches, refused, usage
from e2e.support.more_kinds import (
    POOL,
    more_crds,  # noqa: F401
    preempt,
    report,
    roomy_queue,
    start,
    steering,
    steering_queue,
    submit,
    suspended,
    with_more,
)
from e2e.support.more_kinds.spark import SPARK_APPLICATION, spark_application, spark_submit
from e2e.support.operations import account
from e2e.support.plans import saved
from e2e.support.topology import RACK, REQUIRED, Site
from e2e.support.waiting import consistently, eventually
from e2e.support.world import QUEUE
from pykueue.sandbox.bundle import SAMPLES

pytestmark = with_more
KIND = "SparkApplication"
DISK = {"example.com/disk": "fast"}


def running(world, spec=None):
    """Return a job, its Workload and its three pods, which run on a node of the flavor."""
    world.node("worker", POOL | DISK, {"cpu": "10", "memory": "10Gi", "pods": "10"})
    job = submit(world, KIND, spec)
    workload = start(world, job)
    pods = spark_submit(world, job)
    world.runs(3)
    return job, workload, pods


def manifest(world, spec, name="demo"):
    return world.build(KIND, name, {QUEUE: "main"}, api=SPARK_APPLICATION.api, **spec)


def test_the_sample_is_charged_what_it_says(world):
    roomy_queue(world)
    world.make("LocalQueue", "lq", clusterQueue=world.name("main"))
    world.cluster.kubectl("apply", f"-n{world.namespace}", f"-f{SAMPLES}/sparkapplication.yaml")
    workload = world.admitted(eventually(world.workloads)[0])
    assert charged(workload, 0) == amounts({"cpu": 1, "memory": "1433Mi"})
    assert charged(workload, 1) == amounts({"cpu": 4, "memory": f"{2 * 5734}Mi"})


def test_gpus_and_sidecars_are_charged_and_the_node_selector_reaches_both_roles(world):
    steering_queue(world)
    executor = {"coreRequest": "1", "instances": 4, "sidecars": [container("log", {"cpu": "250m"})]}
    executor["gpu"] = {"name": GPU, "quantity": 2}
    job = submit(world, KIND, spark_application(None, executor, nodeSelector=DISK))
    executors = charged(start(world, job), 1)
    assert (executors["cpu"], executors[GPU]) == (5, 8)
    started = world.kube.get(job)
    assert [selector for selector, _, _ in steering(started)] == [DISK | POOL] * 2
    assert not started["spec"].get("nodeSelector"), "the operator refuses a selector in both places"
    consistently(lambda: not suspended(world.kube.get(job)), 1)


def test_client_mode_dynamic_allocation_and_kubernetes_units_are_refused(world):
    roomy_queue(world)
    with refused("mode"):
        submit(world, KIND, spark_application(mode="client"))
    with refused("dynamicAllocation"):
        submit(world, KIND, spark_application(dynamicAllocation={"enabled": True}))
    with refused("spark.dynamicAllocation.enabled"):
        submit(
            world, KIND, spark_application(sparkConf={"spark.dynamicAllocation.enabled": "true"})
        )
    with refused("Java's units"):
        submit(world, KIND, spark_application({"memory": "4Gi"}))


def test_the_charge_is_what_the_pods_will_request(world):
    roomy_queue(world)
    driver, executor = {"cores": 2, "memory": "2g"}, {"cores": 3, "memory": "10g", "instances": 2}
    workload = start(world, submit(world, KIND, spark_application(driver, executor)))
    assert charged(workload, 0) == amounts({"cpu": 2, "memory": "2432Mi"})
    assert charged(workload, 1) == amounts({"cpu": 6, "memory": "22Gi"})


def test_quota_is_kept_while_the_operator_is_suspending(world):
    steering_queue(world)
    job = submit(world, KIND)
    start(world, job)
    urgent = preempt(world, job)
    report(world, job, "suspending")
    world.stays_pending(urgent, seconds=3)
    report(world, job, "stopped")
    world.admitted(urgent)


def test_the_pods_are_not_queued_again_and_the_executors_keep_the_quota_after_the_driver(world):
    queue = steering_queue(world)
    reaches(
        world, world.make("LocalQueue", "default", clusterQueue=world.name("main")), "Active", True
    )
    job, _, (driver, *_) = running(world)
    assert len(world.workloads()) == 1
    eventually(lambda: usage(world, queue) == amounts({"cpu": 5, "memory": "2688Mi"}))
    urgent = preempt(world, job)
    world.kube.delete(driver)  # The garbage collector deletes the executors once it is gone.
    report(world, job, "stopped")
    world.admitted(urgent)
    assert not [pod for pod in world.pods() if pod["status"]["phase"] == "Running"]


def test_the_executors_of_a_failed_driver_are_given_a_deadline(world):
    steering_queue(world)
    job, workload, (driver, *executors) = running(world)
    world.end_pod(driver, exit_code=137)
    report(world, job, "failed")
    for pod in executors:
        eventually(lambda pod=pod: world.kube.get(pod)["spec"].get("activeDeadlineSeconds"))
        assert not world.has(workload, "Finished")
        world.end_pod(pod, exit_code=1)
    reaches(world, workload, "Finished", True, "Failed")


def test_the_executors_are_placed_in_one_rack(world):
    site = Site(world, {f"b/r{n // 2}/n{n}": {"cpu": 3, "memory": "9Gi"} for n in range(1, 4)})
    executor = {
        "coreRequest": "2",
        "memory": "512m",
        "instances": 2,
        "annotations": {REQUIRED: RACK},
    }
    job = submit(world, KIND, spark_application(None, executor))
    workload = start(world, job)
    spark_submit(world, job)
    world.runs(3)
    nodes = site.node_by_pod()
    assert {nodes["exec-1"], nodes["exec-2"]} == {"n2", "n3"}
    world.set_active(workload, False)
    eventually(lambda: suspended(world.kube.get(job)))
    report(world, job, "stopped")
    eventually(lambda: world.kube.get(job)["spec"]["executor"] == executor)


@pytest.mark.parametrize("how", ["apply", "apply --server-side", "replace"])
def test_a_manifest_that_is_sent_again_does_not_make_the_operator_submit_again(world, how):
    steering_queue(world)
    sent = manifest(world, spark_application(nodeSelector=DISK))
    text = yaml.safe_dump(sent)
    world.cluster.kubectl(*how.replace("replace", "create").split(), "-f-", stdin=text)
    start(world, world.kube.get(sent))
    before = world.kube.get(sent)
    world.cluster.kubectl(*how.split(), "-f-", stdin=text)
    after = world.kube.get(sent)
    assert after["metadata"]["generation"] == before["metadata"]["generation"]


def test_an_edit_runs_an_ended_application_again_only_once_it_is_admitted_again(world):
    roomy_queue(world)
    job = submit(world, KIND)
    first = start(world, job)
    report(world, job, "succeeded")
    reaches(world, first, "Finished", True)
    blocker = world.admitted(world.workload("blocker", cpu=10))
    assert suspended(world.kube.patch(job, {"spec": {"arguments": ["--day=2"]}}))
    report(world, job, "invalidating")
    report(world, job, "stopped")
    eventually(lambda: world.workload_of(job)["metadata"]["uid"] != first["metadata"]["uid"])
    world.stays_pending(world.workload_of(job))
    world.finish(blocker)
    eventually(lambda: not suspended(world.kube.get(job)))


def test_the_commands_know_the_kind_under_the_shipped_roles(world, tmp_path):
    def pykueue(role, *words):
        command = ["pykueue", *words, f"--kubeconfig={configs[role]}"]
        environment = world.cluster.environment()
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done.stdout or done.stderr

    configs = {
        role: world.cluster.write_kubeconfig(
            world.name(role), account(world, role, f"kueue-batch-{role}-role", role == "admin")
        )
        for role in ("user", "admin")
    }
    steering_queue(world)
    world.priority_class("high", 9)
    job, workload, pods = running(world, spark_application(sparkConf={"spark.key": "hunter2"}))
    name = "sparkapplication/demo", f"-n{world.namespace}"
    eventually(lambda: "3 of 3 pods running" in pykueue("user", "why", *name))
    assert name[0] in pykueue("user", "jobs", name[1])

    config = world.manager.configuration() | {"featureGates": {SPARK_APPLICATION.gate: True}}
    snapshot = tmp_path / "snapshot.json"
    pykueue("admin", "snapshot", snapshot, "--config", saved(tmp_path / "config.json", config))
    assert "hunter2" not in snapshot.read_text()
    assert "3 of 3 pods running" in pykueue("user", "why", *name, "--from", snapshot)
    urgent = manifest(world, spark_application({"cores": 6}), "urgent")
    urgent["metadata"]["labels"][PRIORITY] = world.name("high")
    file = saved(tmp_path / "urgent.json", urgent)
    found = json.loads(pykueue("admin", "plan", "--from", snapshot, "-f", file, "-o", "json"))
    effects = [[each["object"] for each in found[field]] for field in ("starts", "evicts")]
    assert effects == [["sparkapplication/urgent"], ["sparkapplication/demo"]]

    pykueue("user", "pause", *name)
    eventually(lambda: suspended(world.kube.get(job)))
    world.kube.delete(pods[0])
    report(world, job, "stopped")
    reaches(world, workload, "QuotaReserved", False)
    pykueue("user", "resume", *name)
    eventually(lambda: not suspended(world.kube.get(job)))


def test_a_misspelt_field_of_the_template_does_not_keep_the_job_from_starting(world):
    """The operator's CRD keeps whatever a template has."""
    roomy_queue(world)
    template = {"spec": {"containers": [{"name": "spark-kubernetes-driver", "environment": "x"}]}}
    start(world, submit(world, KIND, spark_application({"template": template})))
