"""The edits that would hide a pod from its quota, or grow it past that, are refused."""

import pytest

from pykueue.integrations.contract import UserInfo
from tests import builders
from tests.builders import PREFIX
from tests.controllers.live_pods.live_pod_cluster import NO_OWNER, LivePodCluster, sized
from tests.engine.harness import Cluster, Refused
from tests.integrations.jobs.operators import run

AUTOSCALER = UserInfo("system:serviceaccount:kube-system:vpa-updater")
HIDING = {
    "no Workload": {"annotations": {PREFIX + "workload": None}},
    "another Workload": {"annotations": {PREFIX + "workload": "other"}},
    "no pod set": {"labels": {PREFIX + "podset": None}},
    "another pod set": {"labels": {PREFIX + "podset": "other"}},
    "a queued pod's role": {"annotations": {PREFIX + "role-hash": "main"}},
}


@pytest.mark.parametrize("metadata", HIDING.values(), ids=HIDING)
def test_a_live_pod_keeps_its_workload_and_pod_set_even_where_pods_are_not_queued(metadata):
    cluster = Cluster(frameworks=("batch/job",))
    cluster.queue()
    pod = run(cluster, cluster.create(builders.job()))
    with pytest.raises(Refused, match="metadata"):
        cluster.patch(pod, {"metadata": metadata})
    cluster.patch(pod, NO_OWNER)
    cluster.patch(pod, {"status": {"phase": "Failed"}})
    cluster.patch(pod, {"metadata": metadata})


@pytest.fixture
def cluster():
    cluster = LivePodCluster()
    cluster.create(builders.namespace("kube-system"))
    cluster.queue(cpu=4)
    cluster.running_job(2)
    return cluster


def test_a_user_may_resize_a_pod_into_unused_quota_and_no_further(cluster):
    cluster.resize("job-0", 2)
    with pytest.raises(Refused, match=r"needs 2 cpu more of flavor default.* has 1 unused"):
        cluster.resize("job-1", 3)
    cluster.resize("job-0", 3)
    assert cluster.usage() == 4
    cluster.set_quota(1)
    cluster.resize("job-0", 1)
    assert cluster.usage() == 2


@pytest.mark.parametrize("user", [AUTOSCALER, UserInfo("admin", ("system:masters",))])
def test_an_autoscaler_or_admin_may_resize_a_pod_past_the_quota(cluster, user):
    cluster.patch(cluster.pod("job-0"), sized(5), user=user)
    assert cluster.usage() == 6
    with pytest.raises(Refused, match=r"499 cpu more than was admitted.* can grant 4 in all"):
        cluster.patch(cluster.pod("job-1"), sized(500), user=user)


def test_a_service_account_of_the_users_own_is_no_autoscaler(cluster):
    with pytest.raises(Refused, match="unused"):
        cluster.patch(
            cluster.pod("job-0"), sized(5), user=UserInfo("system:serviceaccount:team:vpa")
        )
