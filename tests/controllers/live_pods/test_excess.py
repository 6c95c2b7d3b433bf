"""What live pods request beyond their admission is charged, and honest work is never stopped."""

from fractions import Fraction

import pytest

from pykueue.api.settings import Transformation
from tests import builders
from tests.controllers.live_pods.live_pod_cluster import (
    LivePodCluster,
    sized,
    with_sidecar,
    without_metadata,
)
from tests.explain.test_why import ask, text
from tests.integrations.jobs.operators import template_of
from tests.integrations.pods.pod_cluster import GRACE, member, pod, pod_from, statefulset
from tests.planning.helpers import plan, snapshot, summary

HOUR, GPU = 3600, "example.com/gpu"


def test_a_sidecar_is_charged_past_the_quota_and_stops_nothing(cluster):
    cluster.queue(cpu=2)
    job = cluster.create(builders.job(pods=2))
    for name in "ab":
        cluster.add_pod(job, name, with_sidecar(template_of(job), cpu="500m"))
    cluster.wait(HOUR)
    assert (cluster.usage(), cluster.stopping(), cluster.is_admitted(job)) == (3, [], True)
    assert cluster.event_reasons(cluster.workload_of(job)).count("ExcessCharged") == 1


def test_the_excess_keeps_other_work_waiting_until_its_pod_has_stopped(cluster):
    cluster.queue(cpu=2)
    job = cluster.create(builders.job())
    cluster.add_pod(job, "a", with_sidecar(template_of(job), cpu="1"))
    other = cluster.create(builders.job("other"))
    assert not cluster.is_admitted(other)
    cluster.restart()
    cluster.settle()
    assert cluster.usage() == 2 and not cluster.is_admitted(other)
    cluster.end(cluster.pod("a"), "Failed")
    assert cluster.is_admitted(other)


def test_a_preemptor_counts_on_its_victims_excess(cluster):
    cluster.queue(cpu=3, preemption={"withinClusterQueue": "LowerPriority"})
    small = cluster.create(builders.workload("small", priority=5))
    job = cluster.running_job()
    cluster.resize("job-0", 2)
    cluster.create(builders.workload("urgent", cpu=2, priority=9))
    assert not cluster.is_admitted(job) and cluster.record(small).may_run_pods


def test_neither_a_vacant_slot_nor_a_shrunk_pod_offsets_a_larger_one(cluster):
    cluster.queue(cpu=9)
    job = cluster.create(builders.job(pods=3, pod=builders.template(2)))
    cluster.add_pod(job, "a"), cluster.add_pod(job, "b")
    cluster.resize("a", 1), cluster.resize("b", 3)
    assert cluster.usage() == 7


@pytest.mark.parametrize("make", [builders.job, builders.pytorchjob])
def test_a_replacement_is_charged_beside_the_pod_that_is_leaving_until_that_is_lost(cluster, make):
    cluster.queue(cpu=1)
    job = cluster.running_job(make=make)
    cluster.delete(cluster.pod("job-0"))
    cluster.add_pod(job, "next")
    assert cluster.usage() == 2
    cluster.wait(2 * GRACE + 1)
    assert (cluster.usage(), cluster.stopping(), cluster.is_admitted(job)) == (1, ["job-0"], True)


def test_a_surge_of_as_many_pods_again_is_charged_and_left_alone(cluster):
    cluster.queue(cpu=2)
    job = cluster.running_job(2, builders.pytorchjob)
    cluster.add_pod(job, "surge-0"), cluster.add_pod(job, "surge-1")
    cluster.wait(HOUR)
    assert (cluster.usage(), cluster.stopping(), cluster.is_admitted(job)) == (4, [], True)


def test_pods_without_a_pod_set_label_fill_the_pod_sets_that_they_resemble(cluster):
    """Older releases of Kueue put that label on no pod."""
    cluster.queue(cpu=9)
    job = builders.pytorchjob(pods=2)
    job["spec"]["pytorchReplicaSpecs"]["Master"] = {"template": builders.template(4)}
    job = cluster.create(job)
    for name, cpu in {"a": 1, "b": 4, "c": 1}.items():
        cluster.add_pod(job, name, builders.template(cpu), webhooks=False)
    assert cluster.usage() == 6
    cluster.add_pod(job, "helper", builders.template("250m"), webhooks=False)
    assert cluster.usage() == Fraction(25, 4)


def test_the_pods_of_a_child_count_even_if_they_are_seen_before_it(cluster):
    cluster.queue(cpu=9)
    parent = builders.queued("kubeflow.org/v2beta1", "MPIJob", "mpi", "main")
    parent["spec"] = {"mpiReplicaSpecs": {"Launcher": {"template": builders.template()}}}
    parent = cluster.create(parent)
    child = cluster.create(pod_from(builders.job(queue=None), "x", parent) | JOB)
    cluster.add_pod(child, "a", without_metadata(builders.template(3)), webhooks=False)
    assert cluster.usage() == 3
    cluster.restart()
    cluster.settle()
    assert cluster.usage() == 3


JOB = {"apiVersion": "batch/v1", "kind": "Job"}


def test_a_resource_that_was_not_asked_for_is_charged_to_a_flavor_that_covers_it(cluster):
    cluster.create(*map(builders.flavor, ("first", "gpus")))
    amounts = {"first": {"cpu": 0, "memory": 0}, "default": {"cpu": 4, "memory": "4Gi"}}
    groups = [builders.resource_group(each) for each in (amounts, {"gpus": {GPU: 4}})]
    cluster.queue(resourceGroups=groups)
    job = cluster.create(builders.job())
    sidecar = {"memory": "1Gi", GPU: "1", "example.com/free": "1"}
    cluster.add_pod(job, "a", with_sidecar(template_of(job), **sidecar))
    assert cluster.usage(resource="memory") == 2**30
    assert cluster.usage(resource=GPU, flavor="gpus") == 1


def test_the_excess_is_transformed_and_counts_pods():
    credits = "example.com/credits"
    cluster = LivePodCluster(
        transformations=(Transformation("cpu", {credits: Fraction(10)}, True),)
    )
    cluster.queue(quotas={"default": {credits: 100, "pods": 9}})
    job = cluster.running_job()
    cluster.resize("job-0", 2)
    cluster.add_pod(job, "surge")
    assert (cluster.usage(resource=credits), cluster.usage(resource="pods")) == (30, 2)


def test_the_pods_that_we_gate_are_charged_as_they_run(cluster):
    cluster.queue(cpu=20)
    cluster.create(pod("alone"), member("a"), member("b"))
    cluster.sync(cluster.create(statefulset(replicas=1)))
    assert cluster.usage() == 4
    for name in ("alone", "a", "web-0"):
        cluster.patch(cluster.pod(name), sized(3))
    cluster.wait(HOUR)
    assert (cluster.usage(), cluster.stopping()) == (10, [])


@pytest.mark.parametrize("quota", [0, "100m"])
def test_to_lower_the_quota_stops_no_pod_with_a_sidecar(cluster, quota):
    cluster.queue(quotas={"default": {"cpu": 2, "memory": "1Gi"}})
    job = cluster.create(builders.job())
    cluster.add_pod(job, "a", with_sidecar(template_of(job), cpu="1", memory="64Mi"))
    groups = [builders.resource_group({"default": {"cpu": quota, "memory": 0}})]
    cluster.patch(builders.cluster_queue(), {"spec": {"resourceGroups": groups}})
    cluster.wait(HOUR)
    assert cluster.stopping() == []


def test_why_and_plan_know_of_the_excess(cluster):
    cluster.queue(cpu=3, preemption={"withinClusterQueue": "LowerPriority"})
    cluster.create(builders.priority_class("high", 9))
    job = cluster.running_job()
    cluster.resize("job-0", 3)
    assert "Its live pods request 2 cpu more than that" in text(ask(cluster, job))
    assert summary(plan(snapshot(cluster), builders.job("next"))) == {"waits": ["job/next"]}
    urgent = builders.job("urgent", pods=3, labels={builders.PREFIX + "priority-class": "high"})
    effects = summary(plan(snapshot(cluster), urgent))
    assert (effects["starts"], effects["evicts"]) == (["job/urgent"], ["job/job"])
