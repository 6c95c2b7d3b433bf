"""Growth in a queue with admission checks, which the job's running pods do not wait for."""

import pytest

from pykueue.api import names
from pykueue.api.records.workload import Workload
from pykueue.api.times import format_time
from tests import builders
from tests.controllers.provisioning.harness import CONSUMES, Autoscaled, checks, name_of
from tests.engine.harness import Cluster
from tests.integrations.jobs.elastic.harness import OFF, ElasticJob, is_gated


def answer(cluster, workload, state, **fields):
    entry = {"name": "check", "state": state, "message": ""}
    entry["lastTransitionTime"] = format_time(cluster.now)
    cluster.patch(workload, {"status": {"admissionChecks": [entry | fields]}})


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.create(builders.admission_check("check"))
    cluster.queue(cpu=9, **checks("check"))
    return cluster


def grown(cluster, updates=(), **fields):
    """Return a Job that runs 2 pods, and has quota for 4 that waits for its check."""
    job = ElasticJob(cluster, 2, **fields)
    answer(cluster, job.current, "Ready", podSetUpdates=list(updates))
    job.sync()
    cluster.wait(50)
    job.resize(4)
    return job


def test_the_old_pods_run_on_and_the_new_ones_wait_for_the_check(cluster):
    job = grown(cluster)
    assert (job.sizes(), job.counts()) == ([(4, True)], (2, 2))
    assert cluster.condition(job.current, "Admitted") == ("False", "InheritedPods")
    answer(cluster, job.current, "Ready")
    assert job.counts() == (4, 0) and "Stopped" not in cluster.event_reasons(job.job)


@pytest.mark.parametrize("pods", [1, 5])
def test_a_job_that_waits_for_its_first_check_is_resized_and_keeps_its_quota(cluster, pods):
    job = ElasticJob(cluster, 3)
    cluster.create(builders.workload("behind", cpu=9))
    job.resize(pods)
    assert (job.sizes(), job.is_suspended) == ([(pods, True)], True)
    answer(cluster, job.current, "Ready")
    job.sync()
    assert job.counts() == (pods, 0)


def test_a_pod_that_fails_meanwhile_is_replaced_even_after_further_growth(cluster):
    job = grown(cluster)
    job.resize(5)
    cluster.delete(job.pods()[0])
    job.sync()
    assert (job.sizes(), job.counts()) == ([(5, True)], (2, 3))


@pytest.mark.parametrize("state", ["Retry", "Rejected"])
def test_a_check_that_fails_stops_the_job_before_its_quota_is_released(cluster, state):
    job = grown(cluster)
    answer(cluster, job.current, state, requeueAfterSeconds=600)
    cluster.wait(30)
    assert job.is_suspended and job.sizes() == [(4, True)]
    job.sync()
    assert job.sizes() == [(4, False)] and job.record.past_execution_seconds == 80


@pytest.mark.parametrize(("policy", "stops"), [("Hold", False), ("HoldAndDrain", True)])
def test_a_queue_that_is_stopped_does_not_take_the_quota_from_under_the_pods(
    cluster, policy, stops
):
    job = grown(cluster)
    cluster.patch(builders.cluster_queue(), {"spec": {"stopPolicy": policy}})
    assert (job.is_suspended, job.sizes()) == (stops, [(4, True)])


def test_the_time_limit_runs_out_while_the_check_is_pending(cluster):
    job = grown(cluster, labels={names.MAX_EXECUTION_TIME_LABEL: "100"})
    cluster.wait(49)
    assert not job.is_suspended
    cluster.wait(1)
    assert job.is_suspended and job.record.resumable_stop


def test_a_slice_that_kueue_left_waiting_for_its_check_is_taken_over(cluster):
    job = grown(cluster)
    conditions = [c for c in job.current["status"]["conditions"] if c["type"] != "Admitted"]
    cluster.patch(job.current, {"status": {"conditions": conditions}}, settle=False)
    cluster.patch(builders.cluster_queue(), {"spec": {"stopPolicy": "Hold"}}, settle=False)
    cluster.restart()
    cluster.settle()
    assert (job.is_suspended, job.sizes()) == (False, [(4, True)])


def test_new_pods_get_the_updates_of_their_own_slice(cluster):
    def updates(ticket):
        return [{"name": "main", "annotations": {"example.com/ticket": ticket}}]

    job = grown(cluster, updates("first"))
    answer(cluster, job.current, "Ready", podSetUpdates=updates("second"))
    tickets = [pod["metadata"]["annotations"]["example.com/ticket"] for pod in job.pods()]
    assert sorted(tickets) == ["first", "first", "second", "second"]


def test_a_job_is_started_again_if_the_check_now_wants_other_nodes(cluster):
    def updates(pool):
        return [{"name": "main", "nodeSelector": {"pool": pool}}]

    job = grown(cluster, updates("first"))
    answer(cluster, job.current, "Ready", podSetUpdates=updates("second"))
    assert job.is_suspended
    job.sync()
    assert [pod["spec"]["nodeSelector"] for pod in job.pods()] == [{"pool": "second"}] * 4
    assert job.counts() == (4, 0)


def test_retention_spares_the_slice_by_whose_slots_a_failed_pod_is_replaced():
    cluster = Cluster(retain_finished=0)
    cluster.create(builders.admission_check("check"))
    cluster.queue(cpu=9, **checks("check"))
    job = grown(cluster)
    cluster.delete(next(pod for pod in job.pods() if not is_gated(pod)))
    job.sync()
    assert job.counts() == (2, 2)
    answer(cluster, job.current, "Ready")
    assert len(cluster.workloads()) == 1


def test_retention_spares_a_slice_while_pods_run_on_the_nodes_of_its_request():
    cluster = Autoscaled(settings={"retain_finished": 0})
    job = ElasticJob(cluster, 1)
    for pods in (2, 3, 3):
        cluster.provide(job.current)
        job.sync()
        cluster.wait(50)
        job.resize(pods)
    assert len(cluster.workloads()) == len(cluster.open_requests()) == 3
    cluster.patch(job.current, OFF)
    job.sync()
    assert len(cluster.workloads()) == 1


def test_the_autoscaler_is_asked_for_the_new_pods_alone_and_keeps_the_old_nodes():
    cluster = Autoscaled()
    job = ElasticJob(cluster, 2)
    first = cluster.provide(job.current)
    job.sync()
    cluster.wait(50)
    job.resize(5)
    second = cluster.request_of(job.current)
    assert [pods for _, pods in cluster.asked_for(second)] == [3]
    cluster.provide(job.current)
    consumed = sorted(pod["metadata"]["annotations"][CONSUMES] for pod in job.pods())
    assert consumed == sorted([name_of(first)] * 2 + [name_of(second)] * 3)
    assert len(cluster.open_requests()) == 2 and cluster.writes_after_restart() == []
    cluster.patch(job.current, OFF)
    job.sync()
    assert cluster.open_requests() == [] and not Workload.parse(job.current).admission
