"""Pods that still run when their job has ended."""

import pytest

from pykueue.api.kinds import POD
from pykueue.api.objects import merged
from pykueue.core.requests import Read
from pykueue.integrations.registry import built_in_frameworks
from tests import builders
from tests.engine.harness import Cluster
from tests.integrations.jobs.operators import run, show
from tests.integrations.kinds.test_kinds import appwrapper, pod_under, rayjob

ENDED, DAY = {"status": {"phase": "Failed"}}, 86400


@pytest.fixture
def cluster():
    cluster = Cluster(frameworks=tuple(built_in_frameworks()))
    cluster.queue(quotas={"default": {"cpu": 100, "memory": "9Gi"}})
    return cluster


def outlived(cluster, end="Failed", **pod_spec):
    """A PyTorchJob that has ended after 1000 s: its Workload, and the pod that runs on."""
    job = cluster.create(builders.pytorchjob(pod=builders.template(**pod_spec)))
    pod = run(cluster, job)
    cluster.wait(1000)
    show(cluster, job, end)
    return cluster.workload_of(job), cluster.get(pod)


@pytest.mark.parametrize("end", ["Failed", "Succeeded"])
def test_a_pod_counts_until_its_deadline_has_ended_it_and_is_kept_for_its_logs(cluster, end):
    workload, pod = outlived(cluster, end)
    assert pod["spec"]["activeDeadlineSeconds"] == 1060
    cluster.restart()
    cluster.wait(60)
    assert cluster.record(workload).has_quota_reservation and cluster.get(pod) == pod
    cluster.patch(pod, ENDED)
    assert cluster.condition(workload, "Finished") == ("True", end)
    cluster.wait(DAY)
    assert cluster.get(pod)


@pytest.mark.parametrize(("own", "expected"), [(1010, 1010), (DAY, 1060)])
def test_a_pods_own_deadline_is_only_ever_lowered(cluster, own, expected):
    _, pod = outlived(cluster, activeDeadlineSeconds=own)
    assert pod["spec"]["activeDeadlineSeconds"] == expected


def test_a_pod_that_its_kubelet_does_not_end_is_deleted(cluster):
    workload, pod = outlived(cluster, terminationGracePeriodSeconds=30)
    cluster.wait(60 + 30 + 59)
    assert cluster.get(pod)
    cluster.wait(1)
    assert not cluster.get(pod) and cluster.record(workload).is_finished


def test_a_pod_that_has_not_started_is_deleted(cluster):
    workload, pod = outlived(cluster)
    cluster.patch(pod, {"status": {"phase": "Pending", "startTime": None}})
    assert not cluster.get(pod) and cluster.record(workload).is_finished


def test_an_eviction_does_not_wait_for_the_deadline(cluster):
    workload, pod = outlived(cluster)
    cluster.patch(builders.cluster_queue(), {"spec": {"stopPolicy": "HoldAndDrain"}})
    assert not cluster.get(pod) and cluster.condition(workload, "Finished") == ("True", "Failed")


def test_a_pod_that_the_watch_has_not_shown_is_found_and_counts(cluster):
    workload, pod = outlived(cluster)
    unseen = merged(pod, {"metadata": {"name": "unseen", "uid": "unseen"}})
    del unseen["spec"]["activeDeadlineSeconds"]
    cluster.api.objects[POD]["team", "unseen"] = unseen
    cluster.patch(pod, ENDED)
    assert cluster.record(workload).has_quota_reservation
    assert "activeDeadlineSeconds" in cluster.get(unseen)["spec"]


def test_a_job_that_reports_no_pods_is_finished_without_a_read(cluster):
    job = cluster.create(builders.job())
    cluster.requests.clear()
    show(cluster, job, "Complete", terminating=0)
    assert cluster.record(cluster.workload_of(job)).is_finished
    assert not any(isinstance(each, Read) for each in cluster.requests)


def test_the_pods_of_a_job_that_is_not_queued_are_left_alone(cluster):
    job = cluster.create(builders.pytorchjob(queue=None))
    pod = run(cluster, job)
    show(cluster, job, "Failed")
    cluster.wait(DAY)
    assert cluster.get(pod) == pod


def test_the_pods_of_a_wrapped_job_that_has_ended_get_a_deadline_too(cluster):
    wrapper, child = cluster.create(appwrapper()), builders.pytorchjob(queue=None)
    child["metadata"]["ownerReferences"] = cluster.workload_of(wrapper)["metadata"][
        "ownerReferences"
    ]
    pod = run(cluster, cluster.create(child))
    notes = pod_under(cluster.workload_of(wrapper))["metadata"]["annotations"]
    cluster.patch(pod, {"metadata": {"annotations": notes}})
    show(cluster, child, "Failed")
    assert cluster.get(pod)["spec"]["activeDeadlineSeconds"] == 60


def test_a_childs_pods_are_left_to_the_operator_and_are_deleted_once_at_an_eviction(cluster):
    job = cluster.create(rayjob(ttlSecondsAfterFinished=2 * DAY))
    workload = cluster.workload_of(job)
    pod = cluster.create(pod_under(workload), webhooks=False)
    cluster.patch(job, {"status": {"jobDeploymentStatus": "Failed"}})
    cluster.wait(DAY)
    assert cluster.get(pod) == pod and cluster.record(workload).may_run_pods

    cluster.patch(pod, {"metadata": {"deletionGracePeriodSeconds": 30}}, webhooks=False)
    cluster.patch(workload, {"spec": {"active": False}})
    cluster.wait(1)
    replacement = cluster.create(pod_under(workload, "replacement"), webhooks=False)
    assert "deletionTimestamp" in cluster.get(pod)["metadata"]
    assert cluster.record(workload).has_quota_reservation
    cluster.patch(pod, ENDED)
    assert cluster.record(workload).is_finished and cluster.get(replacement) == replacement
