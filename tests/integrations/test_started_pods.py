"""The read of a job's pods finds all of them, and none of other jobs."""

import pytest

from pykueue.api.names import POD_JOB_UID_LABEL
from pykueue.api.objects import clone
from pykueue.core.observer import Observer
from pykueue.core.requests import Outcome, Result
from tests.engine.harness import Cluster
from tests.integrations.jobs.running_jobs import BUILDERS, SETTINGS, is_pod_list, pods_of, selects

each_kind = pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)


@pytest.fixture
def cluster():
    cluster = Cluster(**SETTINGS)
    cluster.queue(cpu=100)
    return cluster


def delete(cluster, job):
    cluster.delete(job)


def orphan(cluster, job):
    lost = {"metadata": {"ownerReferences": None}}
    cluster.patch(cluster.workload_of(job), lost, webhooks=False, settle=False)
    cluster.delete(job)


def evict(cluster, job):
    cluster.patch(cluster.workload_of(job), {"spec": {"active": False}})
    cluster.wait(15)


def delete_during_a_restart(cluster, job):
    cluster.delete(job, settle=False)
    cluster.restart()
    cluster.settle()


def orphan_during_a_restart(cluster, job):
    lost = {"metadata": {"ownerReferences": None}}
    cluster.patch(cluster.workload_of(job), lost, webhooks=False, settle=False)
    delete_during_a_restart(cluster, job)


def pods_read(cluster, job, stop, *others):
    """Stop a job whose pods the watch has not shown. Return the names of the pods that are read."""
    pods = [pod for each in (job, *others) for pod in pods_of(cluster, each)]
    cluster.requests.clear()
    stop(cluster, job)
    reads = list(filter(is_pod_list, cluster.requests))
    return {pod["metadata"]["name"] for pod in pods if any(selects(each, pod) for each in reads)}


def names_of_pods(cluster, job):
    return {pod["metadata"]["name"] for pod in pods_of(cluster, job)}


@each_kind
@pytest.mark.parametrize("stop", [delete, orphan, evict])
def test_only_the_jobs_own_pods_are_read(cluster, build, stop):
    job, other = cluster.create(build("one", 2)), cluster.create(build("two", 2))
    assert pods_read(cluster, job, stop, other) == names_of_pods(cluster, job)


@each_kind
@pytest.mark.parametrize("stop", [delete_during_a_restart, orphan_during_a_restart])
def test_a_restart_misses_no_pod(cluster, build, stop):
    job = cluster.create(build("one", 2))
    assert pods_read(cluster, job, stop) == names_of_pods(cluster, job)


@pytest.mark.parametrize("kind", ["Job", "PyTorchJob", "JobSet", "RayCluster"])
@pytest.mark.parametrize("stop", [delete_during_a_restart, orphan_during_a_restart])
def test_a_selector_follows_from_the_workload_alone(cluster, kind, stop):
    job, other = (cluster.create(BUILDERS[kind](name, 2)) for name in ("one", "two"))
    assert pods_read(cluster, job, stop, other) == names_of_pods(cluster, job)


@each_kind
@pytest.mark.parametrize("stop", [delete, evict])
def test_the_pods_of_a_job_that_was_started_without_our_label_are_found(cluster, build, stop):
    def strip(value):
        if isinstance(value, dict):
            value.pop(POD_JOB_UID_LABEL, None)
        for child in value.values() if isinstance(value, dict) else value:
            if isinstance(child, dict | list):
                strip(child)

    job = clone(cluster.create(build("one", 2)))
    strip(job)
    del job["metadata"]["annotations"]
    cluster.api.put(cluster.kind_of(job), job, cluster.now)
    cluster.restart()
    cluster.settle()
    assert pods_read(cluster, job, stop) == names_of_pods(cluster, job)


@each_kind
def test_a_stop_takes_our_label_out_again(cluster, build):
    job = cluster.create(build("one"))
    evict(cluster, job)
    assert POD_JOB_UID_LABEL not in str(cluster.get(job))


def lists_sent(cluster):
    """Answer all requests but the lists of pods, and return those."""
    lists = []
    while cluster.engine.has_work(cluster.now):
        for request in cluster.engine.advance(cluster.now, 32):
            if is_pod_list(request):
                lists.append(request)
            else:
                answer = cluster.api.answer(request, cluster.now)
                cluster.engine.handle_result(request, answer, cluster.now)
    return lists


@pytest.mark.parametrize("outcome", [Outcome.DONE, Outcome.UNKNOWN])
@pytest.mark.parametrize("kind", ["Job", "RayJob"])
def test_reads_share_a_request_that_is_sent_after_they_were_asked_for(kind, outcome):
    cluster = Cluster(Observer(), **SETTINGS)
    cluster.queue(cpu=100)
    jobs = [cluster.create(BUILDERS[kind](f"job-{index}")) for index in range(20)]
    for job in jobs:
        cluster.delete(job, settle=False)
    cluster.restart()

    def reserved():
        return sum(cluster.record(each).has_quota_reservation for each in cluster.workloads())

    (first,) = lists_sent(cluster)
    cluster.engine.handle_result(first, cluster.api.answer(first, cluster.now), cluster.now)
    (second,) = lists_sent(cluster)
    assert reserved() == 19
    pods = [pod for job in jobs for pod in pods_of(cluster, job)]
    assert all(selects(first, pod) or selects(second, pod) for pod in pods)

    cluster.engine.handle_result(second, Result(outcome, {"items": []}), cluster.now)
    assert not lists_sent(cluster)
    assert reserved() == (0 if outcome is Outcome.DONE else 19)
    cluster.wait(60)
    assert reserved() == 0
