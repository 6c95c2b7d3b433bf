"""What the job integration does for one event does not grow with the job or the cluster."""

import sys

import pytest

from pykueue.api.kinds import PRIORITY_CLASS, RESOURCE_FLAVOR, WORKLOAD, WORKLOAD_PRIORITY_CLASS
from pykueue.api.objects import dig
from pykueue.integrations.jobs.event_mapper import EventMapper
from pykueue.integrations.kinds.batch import BatchJob
from pykueue.integrations.registry import build_registry
from tests import builders
from tests.engine.harness import Cluster
from tests.integrations.jobs.running_jobs import (
    LARGE_JOB_STATES,
    SETTINGS,
    end_of_pod,
    start_large_job,
)


def large_job(kind, state, size):
    cluster = Cluster(pods_ready=None, **SETTINGS)
    cluster.queue(cpu=size)
    return cluster, start_large_job(cluster, kind, state, size)


def calls_after_a_pod_ends(kind, state, size):
    """Count the calls that it takes to reconcile the job, and to report on it."""
    cluster, pods = large_job(kind, state, size)
    for obj in end_of_pod(cluster, pods[-1]):
        cluster.api.put(cluster.kind_of(obj), obj, cluster.now)
    store, calls = cluster.engine.store, []
    (workload,) = store.all(WORKLOAD)
    integrations = build_registry(cluster.engine.settings).integrations
    integration = next(each for each in integrations if each.report(workload, store, cluster.now))
    sys.setprofile(lambda *_: calls.append(None))
    try:
        integration.reconcile((builders.NAMESPACE, "large"), store, cluster.now)
        integration.report(workload, store, cluster.now)
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize(("kind", "state"), LARGE_JOB_STATES)
def test_a_pod_event_costs_the_same_in_a_job_of_any_size(kind, state):
    small, large = (calls_after_a_pod_ends(kind, state, size) for size in (12, 120))
    assert large < 1.3 * small


def test_every_pod_of_a_large_job_that_has_ended_gets_a_deadline_and_then_is_deleted():
    cluster, pods = large_job("PyTorchJob", "ended", 150)
    assert [dig(pod, "spec", "activeDeadlineSeconds") for pod in pods] == [60] * 150
    cluster.wait(119)
    assert len(cluster.pods()) == 150
    cluster.wait(2)
    assert not cluster.pods()
    assert cluster.record(cluster.workloads()[0]).is_finished


def test_a_new_flavor_or_class_wakes_only_the_jobs_that_it_concerns():
    cluster = Cluster()
    cluster.queue(cpu=1)
    cluster.create(builders.priority_class("high", 1), builders.job("runs"))
    cluster.create(builders.obj("scheduling.k8s.io/v1", "PriorityClass", "low", value=0))
    cluster.create(builders.job("waits"), builders.job("free", queue=None))
    cluster.create(builders.job("high", labels={builders.PREFIX + "priority-class": "high"}))
    cluster.create(builders.job("lacks", pod=builders.template(priorityClassName="missing")))
    store, mapper = cluster.engine.store, EventMapper(BatchJob())
    woken = [
        [name for _, name in mapper.affected(kind, None, *store.all(kind), store)]
        for kind in (RESOURCE_FLAVOR, WORKLOAD_PRIORITY_CLASS, PRIORITY_CLASS)
    ]
    assert woken == [["runs"], ["high"], ["lacks"]]
