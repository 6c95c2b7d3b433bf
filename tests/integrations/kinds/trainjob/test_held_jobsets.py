"""A running TrainJob whose every update Trainer's webhook refuses, for want of its runtime."""

import pytest

from pykueue.core.observer import Observer
from pykueue.core.requests import Outcome, Result, Write
from pykueue.explain import answer_why
from tests.builders import NAMESPACE, PREFIX
from tests.integrations.jobs.operators import run
from tests.integrations.kinds.trainjob.operators import (
    OFF,
    ON,
    TrainerCluster,
    nodes,
    runtime,
    train_job,
)

MANAGED = PREFIX + "managed"
ACKNOWLEDGED = {"status": {"conditions": [{"type": "Suspended", "status": "True"}]}}


class RefusingCluster(TrainerCluster):
    def __init__(self):
        super().__init__(observer=Observer())

    def answer(self, request):
        is_update = isinstance(request, Write) and not request.subresource
        if is_update and request.kind.name == "TrainJob" and not self.get(runtime()):
            return Result(Outcome.REFUSED, message="the runtime must be created first")
        return super().answer(request)

    def is_held(self, job):
        jobset = self.jobset(job)
        return jobset["spec"]["suspend"] and MANAGED in jobset["metadata"].get("labels", {})

    def acknowledge(self, job):
        self.report(job, node="")
        self.patch(self.jobset(job), ACKNOWLEDGED)


@pytest.fixture
def cluster():
    return RefusingCluster()


def running_without_runtime(cluster, size=2):
    job = cluster.create(runtime(), train_job())
    cluster.delete(runtime())
    cluster.apply_jobset(job, nodes(size))
    return cluster.report(job), cluster.workload_of(job)


@pytest.mark.parametrize("how", ["deactivated", "deleted"])
def test_it_is_stopped_through_its_jobset_and_keeps_its_quota_until_then(cluster, how):
    job, workload = running_without_runtime(cluster)
    child = cluster.make_job(job)
    pod = run(cluster, child)
    cluster.wait(60)
    assert not cluster.jobset(job)["spec"]["suspend"]
    cluster.patch(workload, OFF) if how == "deactivated" else cluster.delete(workload)
    cluster.wait(11)
    assert cluster.runs(job) and cluster.is_held(job) and cluster.get(child)["spec"]["suspend"]
    cluster.acknowledge(job)
    assert cluster.record(workload).has_quota_reservation
    cluster.delete(pod)
    assert not (cluster.get(workload) and cluster.record(workload).has_quota_reservation)
    cluster.apply_jobset(job)
    assert cluster.is_held(job)


def test_its_quota_waits_for_the_jobsets_controller(cluster):
    job, workload = running_without_runtime(cluster)
    cluster.patch(workload, OFF)
    cluster.wait(60)
    assert cluster.is_held(job) and cluster.record(workload).has_quota_reservation
    cluster.acknowledge(job)
    assert not cluster.record(workload).has_quota_reservation


def test_one_without_a_jobset_loses_its_quota_and_a_later_jobset_is_held(cluster):
    job, workload = running_without_runtime(cluster)
    cluster.delete(cluster.jobset(job))
    cluster.patch(workload, OFF)
    assert cluster.record(workload).has_quota_reservation
    cluster.wait(11)
    assert not cluster.record(workload).has_quota_reservation
    cluster.apply_jobset(job)
    assert cluster.is_held(job)


def test_one_whose_jobset_is_larger_than_its_admission_is_stopped_too(cluster):
    job, workload = running_without_runtime(cluster, size=5)
    cluster.patch(workload, OFF)
    cluster.wait(11)
    cluster.acknowledge(job)
    assert cluster.is_held(job) and not cluster.record(workload).has_quota_reservation


def test_no_update_ends_the_hold_but_the_next_start_does(cluster):
    job, workload = running_without_runtime(cluster)
    cluster.patch(workload, OFF)
    cluster.wait(11)
    cluster.acknowledge(job)
    bare = {"metadata": {"labels": None, "annotations": None}, "spec": {"suspend": False}}
    cluster.patch(cluster.jobset(job), bare, settle=False)
    assert cluster.is_held(job)
    cluster.patch(workload, ON)
    cluster.wait(60)
    assert cluster.is_held(job) and not cluster.record(workload).has_quota_reservation

    cluster.create(runtime())
    cluster.wait(90)
    jobset = cluster.jobset(job)
    assert cluster.record(workload).is_admitted and cluster.runs(job)
    assert not jobset["spec"]["suspend"] and MANAGED not in jobset["metadata"].get("labels", {})


def test_why_names_the_runtime_that_a_held_job_waits_for(cluster):
    job, workload = running_without_runtime(cluster)
    cluster.patch(workload, OFF)
    cluster.wait(11)
    cluster.acknowledge(job)
    cluster.patch(workload, ON)
    sources, key = cluster.engine.explain_sources, (NAMESPACE, "demo")
    answer = answer_why(sources, cluster.kind_of(job), key, cluster.now, lambda _: True)
    assert "ClusterTrainingRuntime" in answer.headline and "does not exist" in answer.headline


def test_the_jobset_of_a_job_that_can_be_suspended_is_not_held(cluster):
    job = cluster.create(runtime(), train_job())
    cluster.apply_jobset(job)
    cluster.patch(cluster.workload_of(job), OFF)
    cluster.wait(60)
    assert not cluster.runs(job) and not cluster.is_held(job)
