"""takeover.json is a dump of a cluster that Kueue v0.19.2 filled with work of every kind."""

import json
from pathlib import Path

import pytest

from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.times import parse_time
from tests.builders import PREFIX
from tests.integrations.pods.pod_cluster import PodCluster, name_of

OBJECTS = json.loads(Path(__file__).with_name("takeover.json").read_text())["items"]


def taken_over(objects):
    cluster = PodCluster()
    cluster.now = max(parse_time(each["metadata"]["creationTimestamp"]) for each in objects) + 60
    for each in filter(cluster.kind_of, objects):
        cluster.api.put(cluster.kind_of(each), each, cluster.now)
    cluster.restart()
    cluster.wait(60)
    return cluster


def essence(workload):
    status = workload["status"]
    conditions = {each["type"]: each["status"] for each in status["conditions"]}
    return workload["metadata"]["uid"], workload["spec"], status.get("admission"), conditions


def test_nothing_is_stopped_replaced_or_queued_again():
    cluster = taken_over(OBJECTS)
    of_work = [w for w in cluster.writes() if w.kind.namespaced and w.kind.name != "LocalQueue"]
    assert {write.verb for write in of_work} <= {"patch", "apply"}
    [record] = [write.body for write in of_work if write.kind is not WORKLOAD]
    assert list(record) == ["metadata"]
    assert list(record["metadata"]["annotations"]) == ["pykueue/deactivated"]
    before = [each for each in OBJECTS if each["kind"] == "Workload"]
    assert list(map(essence, cluster.workloads())) == list(map(essence, before))


def test_the_pods_that_kueue_started_are_ours_to_stop():
    cluster = taken_over(OBJECTS)
    for workload in cluster.workloads():
        cluster.patch(workload, {"spec": {"active": False}}, webhooks=False)
    stopped = {
        write.key[1] for write in cluster.writes() if (write.kind, write.verb) == (POD, "delete")
    }
    pods = [each for each in OBJECTS if each["kind"] == "Pod"]
    managed = [each for each in pods if PREFIX + "managed" in each["metadata"].get("labels", ())]
    assert stopped == set(map(name_of, managed))


@pytest.mark.parametrize("prefix", ["statefulset-", "leaderworkerset-"])
def test_a_serving_object_gets_the_workload_that_kueue_made(prefix):
    [theirs] = [each for each in OBJECTS if name_of(each).startswith(prefix)]
    cluster = taken_over([each for each in OBJECTS if each is not theirs and each["kind"] != "Pod"])
    ours = cluster.get(theirs)
    for field in ("labels", "annotations"):
        assert ours["metadata"][field] == theirs["metadata"][field]
    assert ours["metadata"]["ownerReferences"] == theirs["metadata"]["ownerReferences"][:1]
    assert ours["spec"]["podSets"] == theirs["spec"]["podSets"]
