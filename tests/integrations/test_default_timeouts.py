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


def deployment_pod(stage):
    template = stage.create(deployment())["spec"]["template"]
    stage.create(pod_from(template, "web-1-a", REPLICA_SET))


def orphans(stage):
    service = stage.create(statefulset())
    stage.sync(service)
    for each in [*stage.pods(), *stage.workloads()]:
        stage.patch(each, {"metadata": {"ownerReferences": None}}, False, False)
    stage.delete(service)


SERVICES = {
    "StatefulSet": lambda stage: stage.sync(stage.create(statefulset())),
    "LeaderWorkerSet": lambda stage: stage.sync(stage.create(leaderworkerset())),
}
BARE = {
    "Pod": lambda stage: stage.create(pod()),
    "pod group": lambda stage: stage.create(member("a"), member("b")),
    "serving group": lambda stage: stage.create(*(member(n, annotations=SERVING) for n in "ab")),
    "orphans of a StatefulSet": orphans,
}
ALL = SERVICES | BARE | {"Deployment": deployment_pod}


def staged(make, **settings):
    stage = PodCluster(**settings)
    stage.queue()
    make(stage)
    stage.run()
    return stage


def probe(stage, pods, ready):
    moment = format_time(stage.now)
    condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": moment}
    for each in pods:
        stage.patch(each, {"status": {"conditions": [condition]}}, settle=False)


def never_ready(stage, pods):
    """As after an admission with the feature off, or one whose pods have yet to start."""
    probe(stage, pods, False)
    [workload] = stage.workloads()
    others = [each for each in workload["status"]["conditions"] if each["type"] != "PodsReady"]
    stage.patch(workload, {"status": {"conditions": others}})


def no_longer_ready(stage, pods):
    probe(stage, pods, False)
    stage.settle()


def evictions(stage):
    return [cause for each in stage.workloads() for _, cause in stage.record(each).evictions]


@pytest.mark.parametrize("make", ALL.values(), ids=ALL)
@pytest.mark.parametrize("count", [1, 2])
def test_by_default_pods_that_are_no_longer_ready_are_left_running(make, count):
    stage = staged(make)
    no_longer_ready(stage, stage.pods()[:count])
    stage.wait(DAY)
    assert stage.condition(stage.workloads()[0], "PodsReady") == ("False", "WaitForRecovery")
    assert not evictions(stage) and not stage.stopping()


@pytest.mark.parametrize("make", (SERVICES | BARE).values(), ids=SERVICES | BARE)
def test_by_default_one_pod_that_never_turns_ready_gets_none_stopped(make):
    stage = staged(make)
    never_ready(stage, stage.pods()[:1])
    stage.wait(DAY)
    assert stage.condition(stage.workloads()[0], "PodsReady") == ("False", "WaitForStart")
    assert not evictions(stage) and not stage.stopping()


@pytest.mark.parametrize("make", SERVICES.values(), ids=SERVICES)
def test_a_service_that_never_was_whole_is_evicted_once_no_pod_has_served_for_the_timeout(make):
    stage = staged(make)
    never_ready(stage, stage.pods()[:1])
    stage.wait(DAY)
    no_longer_ready(stage, stage.pods()[1:])
    stage.wait(TIMEOUT - 1)
    assert not evictions(stage)
    stage.wait(1)
    assert evictions(stage) == ["WaitForStart"]


@pytest.mark.parametrize("group", ["pod group", "serving group"])
def test_a_group_whose_pods_have_all_failed_gives_its_quota_back(group):
    stage = staged(BARE[group])
    for each in stage.pods():
        stage.end(each, "Failed")
    stage.wait(TIMEOUT)
    assert evictions(stage) == ["WaitForRecovery"] and stage.charged() == 0


@pytest.mark.parametrize("make", ALL.values(), ids=ALL)
@pytest.mark.parametrize(
    ("fail", "cause"), [(never_ready, "WaitForStart"), (no_longer_ready, "WaitForRecovery")]
)
def test_timeouts_that_an_admin_has_set_spare_nothing(make, fail, cause):
    stage = staged(make, pods_ready=PodsReadySettings())
    fail(stage, stage.pods()[:1])
    stage.wait(TIMEOUT)
    assert evictions(stage) == [cause] and stage.stopping() == stage.names()


def test_a_job_admitted_while_the_feature_was_off_gets_its_whole_time():
    stage = staged(lambda stage: stage.create(builders.job()))
    stage.now += DAY
    never_ready(stage, ())
    stage.wait(TIMEOUT - 1)
    assert not evictions(stage)
    stage.wait(1)
    assert evictions(stage) == ["WaitForStart"]


def test_a_workload_whose_own_controller_does_not_report_on_its_pods_is_left_running():
    workload = builders.workload()
    owner = {"apiVersion": "example.com/v1", "kind": "Server", "name": "s", "uid": "s"}
    workload["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    stage = staged(lambda stage: stage.create(workload))
    stage.wait(DAY)
    assert stage.record(workload).may_run_pods
