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

SERVICES = [statefulset, deployment, leaderworkerset]
READY = {"status": {"readyReplicas": 1}}


def queue_of(obj):
    return obj["metadata"].get("labels", {}).get(QUEUE)


@pytest.mark.parametrize("make", [*SERVICES, job, pod])
def test_an_edit_of_an_older_object_changes_nothing_else(make):
    stage = PodCluster()
    older = stage.patch(stage.create(make(queue=None)), READY)
    stage.queue("default")
    edited = stage.patch(older, {"metadata": {"annotations": {"team": "a"}}})
    assert (queue_of(edited), edited["spec"]) == (None, older["spec"])
    assert stage.workloads() == []
    assert queue_of(stage.create(make(name="newer", queue=None))) == "default"


def test_an_older_statefulset_scales_and_rolls_and_its_new_pods_are_queued_one_by_one():
    stage = PodCluster()
    older = stage.create(statefulset(queue=None, replicas=1))
    stage.sync(older)
    stage.patch(older, READY)
    stage.queue("default")
    stage.patch(older, {"spec": {"replicas": 2, "template": template(cpu=2)}})
    assert (stage.sync(older), stage.charged()) == (["web-0", "web-1"], 2)
    for name in ("web-0", "web-1"):
        stage.delete(stage.pod(name))
        stage.let_stop()
        stage.sync(older)
    assert (stage.run(), stage.charged()) == (["web-0", "web-1"], 4)


def test_an_older_leaderworkerset_gets_whole_new_groups():
    stage = PodCluster()
    older = stage.create(leaderworkerset(queue=None))
    stage.sync(older)
    stage.queue("default")
    stage.patch(older, {"spec": {"replicas": 2}})
    stage.sync(older)
    stage.patch(statefulset("llm-1"), {"spec": {"ordinals": {"start": 1}}})  # as its operator does
    assert stage.run() == ["llm-0", "llm-0-1", "llm-1", "llm-1-1"]
    assert stage.charged() == 2


@pytest.mark.parametrize("make", SERVICES)
def test_a_manifest_that_replaces_a_defaulted_service_need_not_name_the_queue(make):
    stage = PodCluster()
    stage.queue("default")
    made = stage.patch(stage.create(make(queue=None)), READY)
    assert queue_of(stage.move(made, None)) == "default"


@pytest.mark.parametrize("make", SERVICES)
def test_where_all_must_be_queued_an_edit_puts_an_older_service_in_the_default_queue(make):
    stage = PodCluster(manage_jobs_without_queue_name=True)
    older = stage.patch(stage.create(make(queue=None), webhooks=False), READY)
    stage.queue("default")
    assert queue_of(stage.patch(older, {"spec": {"replicas": 3}})) == "default"


@pytest.mark.parametrize("make", [statefulset, leaderworkerset])
def test_the_pods_that_ran_before_it_are_never_stopped(make):
    stage = PodCluster()
    older = stage.create(make(queue=None))
    stage.sync(older)
    stage.create(pod(queue=None))
    running = stage.run()
    stage.queue("default", cpu=0)
    for name in running:
        stage.patch(stage.pod(name), {"metadata": {"labels": {"team": "a"}}})
    stage.wait(3600)
    assert (stage.run(), stage.stopping(), stage.workloads()) == (running, [], [])
