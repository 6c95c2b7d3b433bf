"""A user who edits their own jobs stays within the queue's quota, and on its flavor."""

import pytest

from e2e.support.basics import edit_pods, manager_acts, refused, set_suspend, suspended, uids
from e2e.support.serving import group_workload, member
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, QUEUE, template

POOL = "example.com/pool"


@pytest.mark.parametrize("first", ["job", "pod group"])
def test_a_job_that_names_the_workload_of_running_work_does_not_start(world, first):
    world.queue(cpu=1)
    if first == "job":
        workload = world.workload_of(world.job("first"))
    else:
        member(world, "a", 1)
        workload = group_workload(world)
    pods = world.runs(1)
    labels = {PREFIX + "prebuilt-workload-name": workload["metadata"]["name"]}
    second = world.job("second", labels=labels)
    eventually(lambda: "WorkloadNotFound" in world.event_reasons(second))
    consistently(lambda: uids(world.running()) == uids(pods), 2)


def test_a_waiting_job_cannot_leave_a_default_queue_or_start_by_hand(world):
    world.queue("default", cpu=1)
    job = world.job(queue=None, pod=template({"cpu": "500"}))
    world.workload_of(job)
    with refused("must not be removed"):
        world.kube.patch(job, {"metadata": {"labels": {QUEUE: None}}})
    assert suspended(set_suspend(world, job, False))
    assert not world.pods()


def test_a_running_job_cannot_drop_its_flavor_or_the_record_of_it(world):
    world.node("a", {POOL: world.name("a")}, {"cpu": "4"})
    world.flavor(nodeLabels={POOL: world.name("a")})
    world.queue()
    job = world.pytorchjob()
    pods, started = world.runs(1), world.kube.get(job)
    world.kube.patch(job, {"metadata": {"annotations": None}})
    edited = edit_pods(world, job, nodeSelector=None)
    assert edited["spec"] == started["spec"]
    assert edited["metadata"]["annotations"] == started["metadata"]["annotations"]
    manager_acts(world)
    assert uids(world.running()) == uids(pods)
