"""Which of the runtime, the JobSet and the Workload describes a TrainJob's pods."""

import pytest

from pykueue.api.objects import clone
from pykueue.core.view import Unwatched
from pykueue.integrations.kinds.trainjob.runtimes import CLUSTER_TRAINING_RUNTIME
from tests import builders
from tests.builders import template
from tests.integrations.kinds.trainjob.operators import (
    OFF,
    ON,
    TrainerCluster,
    nodes,
    patch,
    runtime,
    stage,
    train_job,
)

FIVE_NODES = {"spec": {"mlPolicy": {"numNodes": 5}}}
OTHER_STAGES = {"spec": runtime(stage("extra", None), stage("renamed", cpu=9))["spec"]}


def test_a_waiting_job_follows_its_runtime_until_it_has_a_jobset(cluster):
    job = cluster.create(runtime(policy={"numNodes": 50}), train_job())
    workload = cluster.workload_of(job)
    assert not cluster.runs(job)
    cluster.patch(runtime(), FIVE_NODES)
    assert cluster.runs(job) and cluster.sizes(job) == {"node": (5, 2)}
    assert cluster.workload_of(job)["metadata"]["uid"] == workload["metadata"]["uid"]


@pytest.mark.parametrize("has_jobset", [True, False])
def test_a_job_without_its_runtime_lets_others_pass_and_starts_when_it_is_back(cluster, has_jobset):
    blockers = cluster.fill()
    job = cluster.create(runtime(), train_job())
    if has_jobset:
        cluster.apply_jobset(job)
        cluster.report(job, "Suspended")
    cluster.delete(runtime())
    later = cluster.create(builders.workload("later", cpu=20))
    cluster.delete(blockers[0])
    assert cluster.record(later).is_admitted
    cluster.delete(blockers[1])
    assert not cluster.record(cluster.workload_of(job)).has_quota_reservation
    cluster.patch(job, {"metadata": {"labels": {"edits": "are-allowed"}}})
    cluster.create(runtime())
    assert cluster.runs(job)


def test_a_queued_job_goes_on_by_its_workload_while_runtimes_cannot_be_listed(cluster):
    blockers = cluster.fill()
    job = cluster.create(runtime(), train_job())
    cluster.engine.set_unwatched(CLUSTER_TRAINING_RUNTIME, Unwatched.NO_RIGHT)
    cluster.delete(runtime())
    cluster.delete(blockers[0])
    assert cluster.runs(job) and cluster.sizes(job) == {"node": (2, 2)}


def test_a_new_job_is_queued_by_its_jobset_while_runtimes_cannot_be_listed(cluster):
    cluster.engine.set_unwatched(CLUSTER_TRAINING_RUNTIME, Unwatched.NO_RIGHT)
    job = cluster.create(train_job())
    cluster.apply_jobset(job, nodes(3))
    assert cluster.runs(job) and cluster.sizes(job) == {"node": (3, 2)}


@pytest.mark.parametrize("change", [FIVE_NODES, OTHER_STAGES, None])
@pytest.mark.parametrize("has_jobset", [True, False])
def test_a_started_job_runs_to_its_end_whatever_becomes_of_its_runtime(cluster, change, has_jobset):
    job = cluster.create(runtime(), train_job())
    workload = cluster.workload_of(job)
    if has_jobset:
        cluster.apply_jobset(job)
    if change:
        cluster.patch(runtime(), change)
    else:
        cluster.delete(runtime())
    cluster.report(job)
    cluster.restart()
    cluster.settle()
    assert "Stopped" not in cluster.event_reasons(job) and cluster.sizes(job) == {"node": (2, 2)}
    assert cluster.condition(workload, "PodsReady")[0] == "True"
    cluster.report(job, "Complete")
    assert cluster.condition(workload, "Finished") == ("True", "Succeeded")


def test_a_started_job_whose_runtime_is_gone_is_stopped_and_restored(cluster):
    job = cluster.create(runtime(), train_job())
    workload = cluster.workload_of(job)
    cluster.report(job)
    cluster.delete(runtime())
    cluster.patch(workload, OFF)
    cluster.report(job, "Suspended")
    assert not cluster.record(workload).has_quota_reservation and not cluster.injected(job)


@pytest.mark.parametrize("change", [FIVE_NODES, OTHER_STAGES])
@pytest.mark.parametrize("frameworks", [{}, {"frameworks": ("trainer.kubeflow.org/trainjob",)}])
def test_a_waiting_job_keeps_the_size_of_its_jobset(change, frameworks):
    cluster = TrainerCluster(**frameworks)
    blockers = cluster.fill()
    job = cluster.create(runtime(), train_job())
    cluster.apply_jobset(job)
    assert "UpdatedWorkload" not in cluster.event_reasons(job)
    cluster.patch(runtime(), change)
    cluster.delete(blockers[0])
    assert cluster.runs(job) and cluster.sizes(job) == {"node": (2, 2)}


def test_a_runtime_that_shrinks_does_not_lower_the_charge_of_a_jobset(cluster):
    job = cluster.create(runtime(policy={"numNodes": 50}), train_job())
    cluster.apply_jobset(job, nodes(50))
    cluster.patch(runtime(), FIVE_NODES)
    assert not cluster.runs(job) and cluster.sizes(job) == {"node": (50, 2)}
    cluster.delete(cluster.jobset(job))
    assert cluster.runs(job) and cluster.sizes(job) == {"node": (5, 2)}


@pytest.mark.parametrize(
    ("made", "sizes"),
    [
        ([nodes(5)], {"node": (5, 2)}),
        ([nodes(2, cpu=3)], {"node": (2, 3)}),
        ([nodes(2), stage("extra", None)], {"node": (2, 2), "extra": (1, 2)}),
    ],
    ids=["more pods", "larger pods", "another stage"],
)
def test_a_job_whose_jobset_is_larger_than_its_admission_is_queued_again(cluster, made, sizes):
    job = cluster.create(runtime(), train_job())
    cluster.apply_jobset(job, *made)
    assert not cluster.runs(job)
    cluster.apply_jobset(job, *made)
    cluster.report(job, "Suspended")
    assert cluster.runs(job) and cluster.sizes(job) == sizes


def test_a_job_whose_size_depends_on_the_release_of_trainer_waits_for_its_jobset(cluster):
    """Trainer 2.3 keeps the runtime's memory, and 2.2 drops it."""
    pod = template(requests={"cpu": "2", "memory": "8Gi"})
    own = {"resourcesPerNode": {"requests": {"cpu": "3"}}}
    job = cluster.create(runtime(stage(pod=pod)), train_job(trainer=own))
    assert not cluster.runs(job) and "WaitingForChildren" in cluster.event_reasons(job)
    cluster.apply_jobset(job, nodes(2, pod=template(requests={"cpu": "3", "memory": "8Gi"})))
    cluster.report(job, "Suspended")
    (assignment,) = cluster.workload_of(job)["status"]["admission"]["podSetAssignments"]
    assert cluster.runs(job) and assignment["resourceUsage"] == {"cpu": "6", "memory": "16Gi"}


def test_a_jobset_that_the_watch_has_not_shown_is_read_before_the_start(cluster):
    blockers = cluster.fill()
    job = cluster.create(runtime(), train_job())
    unseen = clone(cluster.apply_jobset(job, nodes(50)))
    cluster.delete(unseen)
    unseen["metadata"] |= {"uid": "unseen", "resourceVersion": "9000"}
    cluster.api.objects[cluster.kind_of(unseen)]["team", "demo"] = unseen
    cluster.delete(blockers[0])
    assert "Started" not in cluster.event_reasons(job)
    cluster.report(job, "Suspended")
    assert cluster.sizes(job) == {"node": (50, 2)}


@pytest.mark.parametrize(
    ("trainer", "sizes"),
    [({"numNodes": 3}, (3, 2)), ({"resourcesPerNode": {"requests": {"cpu": "4"}}}, (2, 4))],
)
def test_an_edit_of_the_job_itself_queues_it_again(cluster, trainer, sizes):
    job = cluster.create(runtime(), train_job())
    cluster.patch(job, {"spec": {"trainer": trainer}})
    assert not cluster.runs(job)
    cluster.report(job, "Suspended")
    assert cluster.runs(job) and cluster.sizes(job) == {"node": sizes}


def test_a_job_that_runs_by_its_jobset_moves_to_another_flavor(cluster):
    job = cluster.create(
        runtime(), train_job(runtimePatches=[patch({"spec": {"nodeSelector": {"disk": "ssd"}}})])
    )
    workload = cluster.workload_of(job)
    cluster.apply_jobset(job)
    cluster.patch(runtime(), FIVE_NODES)
    cluster.patch(workload, OFF)
    cluster.report(job, "Suspended")
    cluster.close_spot()
    cluster.patch(workload, ON)
    spec = cluster.workload_of(job)["spec"]["podSets"][0]["template"]["spec"]
    assert spec["nodeSelector"] == {"disk": "ssd"} and "tolerations" not in spec
    assert cluster.injected(job)["node"]["spec"] == {"nodeSelector": {"zone": "b"}}
