"""Whom the timeouts of waitForPodsReady evict, by default and when an admin has set them."""

import pytest

from pykueue.api.settings import PodsReadySettings
from pykueue.api.times import format_time
from tests import builders
from tests.integrations.pods.pod_cluster import (
    SERVING,
    PodCluster,
    deployment,
    leaderworkerset,
    member,
    pod,
    pod_from,
    statefulset,
)

TIMEOUT, DAY = 1800, 86400
REPLICA_SET = {"apiVersion": "apps/v1", "kind": "ReplicaSet"}
REPLICA_SET["metadata"] = {"name": "web-1", "uid": "web-1"}


def deployment_pod(cluster):
    template = cluster.create(deployment())["spec"]["template"]
    cluster.create(pod_from(template, "web-1-a", REPLICA_SET))


def orphans(cluster):
    serving_object = cluster.create(statefulset())
    cluster.sync(serving_object)
    for each in [*cluster.pods(), *cluster.workloads()]:
        cluster.patch(each, {"metadata": {"ownerReferences": None}}, False, False)
    cluster.delete(serving_object)


SERVING_OBJECTS = {
    "StatefulSet": lambda cluster: cluster.sync(cluster.create(statefulset())),
    "LeaderWorkerSet": lambda cluster: cluster.sync(cluster.create(leaderworkerset())),
}
BARE = {
    "Pod": lambda cluster: cluster.create(pod()),
    "pod group": lambda cluster: cluster.create(member("a"), member("b")),
    "serving group": lambda cluster: cluster.create(
        *(member(n, annotations=SERVING) for n in "ab")
    ),
    "orphans of a StatefulSet": orphans,
}
ALL = SERVING_OBJECTS | BARE | {"Deployment": deployment_pod}


def cluster_with(make, **settings):
    cluster = PodCluster(**settings)
    cluster.queue()
    make(cluster)
    cluster.run()
    return cluster


def probe(cluster, pods, ready):
    moment = format_time(cluster.now)
    condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": moment}
    for each in pods:
        cluster.patch(each, {"status": {"conditions": [condition]}}, settle=False)


def never_ready(cluster, pods):
    """As after an admission with the feature off, or one whose pods have yet to start."""
    probe(cluster, pods, False)
    [workload] = cluster.workloads()
    others = [each for each in workload["status"]["conditions"] if each["type"] != "PodsReady"]
    cluster.patch(workload, {"status": {"conditions": others}})


def no_longer_ready(cluster, pods):
    probe(cluster, pods, False)
    cluster.settle()


def evictions(cluster):
    return [cause for each in cluster.workloads() for _, cause in cluster.record(each).evictions]


@pytest.mark.parametrize("make", ALL.values(), ids=ALL)
@pytest.mark.parametrize("count", [1, 2])
def test_by_default_pods_that_are_no_longer_ready_are_left_running(make, count):
    cluster = cluster_with(make)
    no_longer_ready(cluster, cluster.pods()[:count])
    cluster.wait(DAY)
    assert cluster.condition(cluster.workloads()[0], "PodsReady") == ("False", "WaitForRecovery")
    assert not evictions(cluster) and not cluster.stopping()


@pytest.mark.parametrize("make", (SERVING_OBJECTS | BARE).values(), ids=SERVING_OBJECTS | BARE)
def test_by_default_one_pod_that_never_turns_ready_gets_none_stopped(make):
    cluster = cluster_with(make)
    never_ready(cluster, cluster.pods()[:1])
    cluster.wait(DAY)
    assert cluster.condition(cluster.workloads()[0], "PodsReady") == ("False", "WaitForStart")
    assert not evictions(cluster) and not cluster.stopping()


@pytest.mark.parametrize("make", SERVING_OBJECTS.values(), ids=SERVING_OBJECTS)
def test_a_serving_object_that_was_never_whole_is_evicted_once_no_pod_serves_for_the_timeout(make):
    cluster = cluster_with(make)
    never_ready(cluster, cluster.pods()[:1])
    cluster.wait(DAY)
    no_longer_ready(cluster, cluster.pods()[1:])
    cluster.wait(TIMEOUT - 1)
    assert not evictions(cluster)
    cluster.wait(1)
    assert evictions(cluster) == ["WaitForStart"]


@pytest.mark.parametrize("group", ["pod group", "serving group"])
def test_a_group_whose_pods_have_all_failed_gives_its_quota_back(group):
    cluster = cluster_with(BARE[group])
    for each in cluster.pods():
        cluster.end(each, "Failed")
    cluster.wait(TIMEOUT)
    assert evictions(cluster) == ["WaitForRecovery"] and cluster.charged() == 0


@pytest.mark.parametrize("make", ALL.values(), ids=ALL)
@pytest.mark.parametrize(
    ("fail", "cause"), [(never_ready, "WaitForStart"), (no_longer_ready, "WaitForRecovery")]
)
def test_timeouts_that_an_admin_has_set_spare_nothing(make, fail, cause):
    cluster = cluster_with(make, pods_ready=PodsReadySettings())
    fail(cluster, cluster.pods()[:1])
    cluster.wait(TIMEOUT)
    assert evictions(cluster) == [cause] and cluster.stopping() == cluster.names()


def test_a_job_admitted_while_the_feature_was_off_gets_its_whole_time():
    cluster = cluster_with(lambda cluster: cluster.create(builders.job()))
    cluster.now += DAY
    never_ready(cluster, ())
    cluster.wait(TIMEOUT - 1)
    assert not evictions(cluster)
    cluster.wait(1)
    assert evictions(cluster) == ["WaitForStart"]


def test_a_workload_whose_own_controller_does_not_report_on_its_pods_is_left_running():
    workload = builders.workload()
    owner = {"apiVersion": "example.com/v1", "kind": "Server", "name": "s", "uid": "s"}
    workload["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    cluster = cluster_with(lambda cluster: cluster.create(workload))
    cluster.wait(DAY)
    assert cluster.record(workload).may_run_pods
