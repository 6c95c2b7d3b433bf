"""A LocalQueue named `default` takes new objects, and leaves older ones as they are."""

import pytest

from tests.builders import QUEUE, job, template
from tests.integrations.pods.pod_cluster import (
    PodCluster,
    deployment,
    leaderworkerset,
    pod,
    statefulset,
)

SERVING_OBJECTS = [statefulset, deployment, leaderworkerset]
READY = {"status": {"readyReplicas": 1}}


def queue_of(obj):
    return obj["metadata"].get("labels", {}).get(QUEUE)


@pytest.mark.parametrize("make", [*SERVING_OBJECTS, job, pod])
def test_an_edit_of_an_older_object_changes_nothing_else(make):
    cluster = PodCluster()
    older = cluster.patch(cluster.create(make(queue=None)), READY)
    cluster.queue("default")
    edited = cluster.patch(older, {"metadata": {"annotations": {"team": "a"}}})
    assert (queue_of(edited), edited["spec"]) == (None, older["spec"])
    assert cluster.workloads() == []
    assert queue_of(cluster.create(make(name="newer", queue=None))) == "default"


def test_an_older_statefulset_scales_and_rolls_and_its_new_pods_are_queued_one_by_one():
    cluster = PodCluster()
    older = cluster.create(statefulset(queue=None, replicas=1))
    cluster.sync(older)
    cluster.patch(older, READY)
    cluster.queue("default")
    cluster.patch(older, {"spec": {"replicas": 2, "template": template(cpu=2)}})
    assert (cluster.sync(older), cluster.charged()) == (["web-0", "web-1"], 2)
    for name in ("web-0", "web-1"):
        cluster.delete(cluster.pod(name))
        cluster.let_stop()
        cluster.sync(older)
    assert (cluster.run(), cluster.charged()) == (["web-0", "web-1"], 4)


def test_an_older_leaderworkerset_gets_whole_new_groups():
    cluster = PodCluster()
    older = cluster.create(leaderworkerset(queue=None))
    cluster.sync(older)
    cluster.queue("default")
    cluster.patch(older, {"spec": {"replicas": 2}})
    cluster.sync(older)
    cluster.patch(
        statefulset("llm-1"), {"spec": {"ordinals": {"start": 1}}}
    )  # as its operator does
    assert cluster.run() == ["llm-0", "llm-0-1", "llm-1", "llm-1-1"]
    assert cluster.charged() == 2


@pytest.mark.parametrize("make", SERVING_OBJECTS)
def test_a_manifest_that_replaces_a_defaulted_serving_object_need_not_name_the_queue(make):
    cluster = PodCluster()
    cluster.queue("default")
    made = cluster.patch(cluster.create(make(queue=None)), READY)
    assert queue_of(cluster.move(made, None)) == "default"


@pytest.mark.parametrize("make", SERVING_OBJECTS)
def test_where_all_must_be_queued_an_edit_gives_an_older_serving_object_the_default_queue(make):
    cluster = PodCluster(manage_jobs_without_queue_name=True)
    older = cluster.patch(cluster.create(make(queue=None), webhooks=False), READY)
    cluster.queue("default")
    assert queue_of(cluster.patch(older, {"spec": {"replicas": 3}})) == "default"


@pytest.mark.parametrize("make", [statefulset, leaderworkerset])
def test_the_pods_that_ran_before_it_are_never_stopped(make):
    cluster = PodCluster()
    older = cluster.create(make(queue=None))
    cluster.sync(older)
    cluster.create(pod(queue=None))
    running = cluster.run()
    cluster.queue("default", cpu=0)
    for name in running:
        cluster.patch(cluster.pod(name), {"metadata": {"labels": {"team": "a"}}})
    cluster.wait(3600)
    assert (cluster.run(), cluster.stopping(), cluster.workloads()) == (running, [], [])
