"""What live pods request beyond their admission is charged, and honest work is never stopped."""

from fractions import Fraction

import pytest

from pykueue.api.settings import Transformation
from tests import builders
from tests.controllers.live_pods.scene import Scene, sized, unmarked, with_sidecar
from tests.explain.test_why import ask, text
from tests.integrations.jobs.operators import template_of
from tests.integrations.pods.pod_cluster import GRACE, member, pod, pod_from, statefulset
from tests.planning.helpers import plan, snapshot, summary

HOUR, GPU = 3600, "example.com/gpu"


def test_a_sidecar_is_charged_past_the_quota_and_stops_nothing(scene):
    scene.queue(cpu=2)
    job = scene.create(builders.job(pods=2))
    for name in "ab":
        scene.add_pod(job, name, with_sidecar(template_of(job), cpu="500m"))
    scene.wait(HOUR)
    assert (scene.usage(), scene.stopping(), scene.is_admitted(job)) == (3, [], True)
    assert scene.event_reasons(scene.workload_of(job)).count("ExcessCharged") == 1


def test_the_excess_keeps_other_work_waiting_until_its_pod_has_stopped(scene):
    scene.queue(cpu=2)
    job = scene.create(builders.job())
    scene.add_pod(job, "a", with_sidecar(template_of(job), cpu="1"))
    other = scene.create(builders.job("other"))
    assert not scene.is_admitted(other)
    scene.restart()
    scene.settle()
    assert scene.usage() == 2 and not scene.is_admitted(other)
    scene.end(scene.pod("a"), "Failed")
    assert scene.is_admitted(other)


def test_a_preemptor_counts_on_its_victims_excess(scene):
    scene.queue(cpu=3, preemption={"withinClusterQueue": "LowerPriority"})
    small = scene.create(builders.workload("small", priority=5))
    job = scene.running_job()
    scene.resize("job-0", 2)
    scene.create(builders.workload("urgent", cpu=2, priority=9))
    assert not scene.is_admitted(job) and scene.record(small).may_run_pods


def test_neither_a_vacant_slot_nor_a_shrunk_pod_offsets_a_larger_one(scene):
    scene.queue(cpu=9)
    job = scene.create(builders.job(pods=3, pod=builders.template(2)))
    scene.add_pod(job, "a"), scene.add_pod(job, "b")
    scene.resize("a", 1), scene.resize("b", 3)
    assert scene.usage() == 7


@pytest.mark.parametrize("make", [builders.job, builders.pytorchjob])
def test_a_replacement_is_charged_beside_the_pod_that_is_leaving_until_that_is_lost(scene, make):
    scene.queue(cpu=1)
    job = scene.running_job(make=make)
    scene.delete(scene.pod("job-0"))
    scene.add_pod(job, "next")
    assert scene.usage() == 2
    scene.wait(2 * GRACE + 1)
    assert (scene.usage(), scene.stopping(), scene.is_admitted(job)) == (1, ["job-0"], True)


def test_a_surge_of_as_many_pods_again_is_charged_and_left_alone(scene):
    scene.queue(cpu=2)
    job = scene.running_job(2, builders.pytorchjob)
    scene.add_pod(job, "surge-0"), scene.add_pod(job, "surge-1")
    scene.wait(HOUR)
    assert (scene.usage(), scene.stopping(), scene.is_admitted(job)) == (4, [], True)


def test_pods_that_bear_no_marks_fill_the_pod_sets_that_they_resemble(scene):
    """Older releases of Kueue marked none."""
    scene.queue(cpu=9)
    job = builders.pytorchjob(pods=2)
    job["spec"]["pytorchReplicaSpecs"]["Master"] = {"template": builders.template(4)}
    job = scene.create(job)
    for name, cpu in {"a": 1, "b": 4, "c": 1}.items():
        scene.add_pod(job, name, builders.template(cpu), webhooks=False)
    assert scene.usage() == 6
    scene.add_pod(job, "helper", builders.template("250m"), webhooks=False)
    assert scene.usage() == Fraction(25, 4)


def test_the_pods_of_a_child_count_even_if_they_are_seen_before_it(scene):
    scene.queue(cpu=9)
    parent = builders.queued("kubeflow.org/v2beta1", "MPIJob", "mpi", "main")
    parent["spec"] = {"mpiReplicaSpecs": {"Launcher": {"template": builders.template()}}}
    parent = scene.create(parent)
    child = scene.create(pod_from(builders.job(queue=None), "x", parent) | JOB)
    scene.add_pod(child, "a", unmarked(builders.template(3)), webhooks=False)
    assert scene.usage() == 3
    scene.restart()
    scene.settle()
    assert scene.usage() == 3


JOB = {"apiVersion": "batch/v1", "kind": "Job"}


def test_a_resource_that_was_not_asked_for_is_charged_to_a_flavor_that_covers_it(scene):
    scene.create(*map(builders.flavor, ("first", "gpus")))
    amounts = {"first": {"cpu": 0, "memory": 0}, "default": {"cpu": 4, "memory": "4Gi"}}
    groups = [builders.resource_group(each) for each in (amounts, {"gpus": {GPU: 4}})]
    scene.queue(resourceGroups=groups)
    job = scene.create(builders.job())
    sidecar = {"memory": "1Gi", GPU: "1", "example.com/free": "1"}
    scene.add_pod(job, "a", with_sidecar(template_of(job), **sidecar))
    assert scene.usage(resource="memory") == 2**30
    assert scene.usage(resource=GPU, flavor="gpus") == 1


def test_the_excess_is_transformed_and_counts_pods():
    credits = "example.com/credits"
    scene = Scene(transformations=(Transformation("cpu", {credits: Fraction(10)}, True),))
    scene.queue(quotas={"default": {credits: 100, "pods": 9}})
    job = scene.running_job()
    scene.resize("job-0", 2)
    scene.add_pod(job, "surge")
    assert (scene.usage(resource=credits), scene.usage(resource="pods")) == (30, 2)


def test_the_pods_that_we_gate_are_charged_as_they_run(scene):
    scene.queue(cpu=20)
    scene.create(pod("alone"), member("a"), member("b"))
    scene.sync(scene.create(statefulset(replicas=1)))
    assert scene.usage() == 4
    for name in ("alone", "a", "web-0"):
        scene.patch(scene.pod(name), sized(3))
    scene.wait(HOUR)
    assert (scene.usage(), scene.stopping()) == (10, [])


@pytest.mark.parametrize("quota", [0, "100m"])
def test_to_lower_the_quota_stops_no_pod_with_a_sidecar(scene, quota):
    scene.queue(quotas={"default": {"cpu": 2, "memory": "1Gi"}})
    job = scene.create(builders.job())
    scene.add_pod(job, "a", with_sidecar(template_of(job), cpu="1", memory="64Mi"))
    groups = [builders.resource_group({"default": {"cpu": quota, "memory": 0}})]
    scene.patch(builders.cluster_queue(), {"spec": {"resourceGroups": groups}})
    scene.wait(HOUR)
    assert scene.stopping() == []


def test_why_and_plan_know_of_the_excess(scene):
    scene.queue(cpu=3, preemption={"withinClusterQueue": "LowerPriority"})
    scene.create(builders.priority_class("high", 9))
    job = scene.running_job()
    scene.resize("job-0", 3)
    assert "Its live pods request 2 cpu more than that" in text(ask(scene, job))
    assert summary(plan(snapshot(scene), builders.job("next"))) == {"waits": ["job/next"]}
    urgent = builders.job("urgent", pods=3, labels={builders.PREFIX + "priority-class": "high"})
    effects = summary(plan(snapshot(scene), urgent))
    assert (effects["starts"], effects["evicts"]) == (["job/urgent"], ["job/job"])
