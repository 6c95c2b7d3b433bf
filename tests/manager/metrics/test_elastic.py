"""The metrics and the log of a job whose slices replace each other."""

import pytest

from pykueue.api import names
from pykueue.sandbox.nodes import node
from tests import builders as b
from tests.controllers.provisioning.harness import checks
from tests.integrations.jobs.elastic.harness import OFF, ON, ElasticJob
from tests.integrations.jobs.elastic.test_checks import answer
from tests.manager.metrics.rig import RESOURCES, MeteredCluster
from tests.manager.metrics.test_problems import GPU, gpu_pod, own
from tests.manager.metrics.test_workload_log import lines

__all__ = ["lines"]

COMPLETE = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}


def with_queue(**spec):
    cluster = MeteredCluster(**RESOURCES)
    cluster.create(b.admission_check("check"))
    cluster.queue(cpu=6, **spec)
    return cluster


def test_a_replaced_slice_is_counted_as_that_and_not_as_finished():
    cluster = with_queue()
    job = ElasticJob(cluster, 1)
    assert cluster.value("replaced_workload_slices_total", cluster_queue="main") == 0
    for pods in 2, 4, 3:
        job.resize(pods)
    assert cluster.value("replaced_workload_slices_total", cluster_queue="main") == 2
    assert cluster.value("finished_workloads_total") == cluster.value("finished_workloads") == 0
    assert cluster.value("admitted_active_workloads") == 1
    assert cluster.value("cluster_queue_resource_usage") == 3
    for pod in job.pods():
        cluster.delete(pod)
    cluster.patch(job.job, COMPLETE)
    assert cluster.value("finished_workloads_total") == cluster.value("finished_workloads") == 1


def test_waiting_growth_is_pending_for_the_difference():
    cluster = with_queue()
    cluster.create(b.workload("other", cpu=3))
    ElasticJob(cluster, 2).resize(5)
    assert cluster.value("pending_workloads") == 1
    assert cluster.value("cluster_queue_resource_pending") == 3
    assert cluster.value("cluster_queue_resource_reservation") == 5


def test_the_evictions_that_a_slice_inherits_are_not_counted_again():
    cluster = with_queue()
    job = ElasticJob(cluster, 1)
    for change in OFF, ON:
        cluster.patch(job.current, change)
        job.sync()
    job.resize(2)
    assert sum(job.record.evictions.values()) == 1
    assert cluster.value("evicted_workloads_total") == 1
    cluster.patch(job.current, OFF)
    assert cluster.value("evicted_workloads_total") == 2
    assert cluster.value("evicted_workloads_once_total") == 1


def test_each_wait_of_a_slice_counts_from_its_own_times_and_not_from_the_start_of_the_run():
    cluster = with_queue(**checks("check"))
    job = ElasticJob(cluster, 2)
    answer(cluster, job.current, "Ready")
    job.sync()
    other = cluster.create(b.workload("other", cpu=4))
    cluster.wait(9000)
    job.resize(3, sync=False)
    cluster.wait(400)
    cluster.delete(other)
    cluster.wait(200)
    answer(cluster, job.current, "Ready")
    cluster.wait(100)
    job.sync()
    expected = {
        "quota_reserved_wait_time": 400,
        "admission_checks_wait_time": 200,
        "admission_wait_time": 600,
        "admitted_until_ready_wait_time": 100,
        "ready_wait_time": 700,
        "pod_scheduling_gate_removal": 100,
    }
    found = {name: cluster.value(f"{name}_seconds_sum") for name in expected}
    assert found == pytest.approx(expected, abs=5)
    assert cluster.value("pod_scheduling_gate_removal_seconds_count", name=names.ELASTIC_GATE) == 3


def test_the_log_tells_of_each_resize_and_of_one_end(lines):
    cluster = with_queue()
    job = ElasticJob(cluster, 1)
    first = job.current["metadata"]["name"]
    cluster.wait(100)
    for pods in 3, 9, 2:
        job.resize(pods)
    cluster.wait(100)
    for pod in job.pods():
        cluster.delete(pod)
    cluster.patch(job.job, COMPLETE)
    assert [(each["event"], each.get("pods"), each.get("replaces")) for each in lines] == [
        ("Workload admitted", 1, None),
        ("Workload admitted", 3, first),
        ("Workload slice replaced", None, None),
        ("Workload slice shrank", 2, None),
        ("Workload finished", None, None),
    ]
    assert lines[1]["waited_seconds"] <= 1 and lines[-1]["ran_seconds"] == pytest.approx(200, abs=2)


def test_growth_waits_only_for_the_flavor_that_its_job_runs_on():
    cluster = MeteredCluster()
    cluster.create(node("n0", {}, {GPU: "8"}))
    cluster.queue(quotas={"default": {GPU: 4}, "other": {GPU: 4}})
    cluster.create(b.job("running", pod=gpu_pod(2)))
    ElasticJob(cluster, 1, pod=gpu_pod(1)).resize(4)
    pending = [own(cluster, "flavor_resource_pending", flavor=f) for f in ("default", "other")]
    assert pending == [3, 0]
