"""Placement under PersistentVolumeClaims, whatever kind of job mounts them."""

import pytest

from pykueue.api.kinds import NODE, POD
from pykueue.api.settings import Settings
from pykueue.api.volumes import PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM, STORAGE_CLASS
from pykueue.scheduling.topology.cache import TopologyCache
from pykueue.scheduling.trial import Trial
from tests.scheduling.topology.site import HOST, Site, mounting, obj, pod_set, workload
from tests.scheduling.topology.test_second_pass import second_pass_outcome

ZONE, OLD_ZONE = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
NODES = {"b1/r1/a": 1, "b1/r1/b": 2, "b1/r2/c": 3}
BY_RACK = ("block", "rack")
DATA = mounting("data")
TEAM = {"required": "rack", "podSetGroupName": "team"}


def test_volumes_are_watched_whichever_frameworks_are_enabled():
    assert {PERSISTENT_VOLUME_CLAIM, PERSISTENT_VOLUME, STORAGE_CLASS} <= set(
        TopologyCache(Settings(frameworks=())).kinds
    )


@pytest.mark.parametrize("owner", [None, "Job", "JobSet", "Pod", "LeaderWorkerSet"])
def test_pods_go_where_their_volume_is(owner):
    site = Site(NODES)
    site.claim("data", HOST, "b")
    assert site.admit("job", pod_set(2, spec=DATA), owner=owner) == {"b": 2}
    failure = site.place(workload("next", pod_set(1, spec=DATA)))
    assert "out of reach of its volumes: 2" in failure.message and failure.is_workload_specific


ZONES = {
    "its zone": ({ZONE: "east"}, {ZONE: "east"}, True),
    "another zone": ({ZONE: "east"}, {ZONE: "west"}, False),
    "one of its zones": ({ZONE: "east__west"}, {ZONE: "west"}, True),
    "a node in no zone": ({ZONE: "east"}, {}, True),
    "a node with only a region": ({ZONE: "east"}, {"topology.kubernetes.io/region": "r"}, False),
    "the older label": ({OLD_ZONE: "east"}, {ZONE: "east"}, True),
    "the older label of another zone": ({OLD_ZONE: "east"}, {ZONE: "west"}, False),
}


@pytest.mark.parametrize(("volume", "node", "reaches"), ZONES.values(), ids=ZONES)
def test_a_volumes_zone_labels_count(volume, node, reaches):
    site = Site({"b1/r1/a": (1, {"labels": node})})
    site.claim("data", labels=volume)
    assert bool(site.where(pod_set(1, spec=DATA))) == reaches


def test_without_the_hostname_level_only_the_volumes_node_is_capacity():
    site = Site(NODES, BY_RACK)
    site.claim("data", HOST, "a")
    assert site.where(pod_set(2, spec=DATA)) is None
    assert site.admit("job", pod_set(1, spec=DATA)) == {"b1/r1": 1}
    assert site.where(pod_set(1, spec=DATA)) is None


@pytest.mark.parametrize(
    ("levels", "pair"), [((HOST,), {"b": 1, "c": 1}), (("rack",), {"r1": 1, "r2": 1})]
)
def test_each_member_of_a_group_has_a_slot_by_its_own_volume(levels, pair):
    site = Site(NODES, levels)
    for name, node in (("one", "c"), ("two", "b"), ("three", "a"), ("four", "a")):
        site.claim(name, HOST, node)
        site.member(name, "apart" if node != "a" else "crowded", **mounting(name))
    assert site.admit("crowded", pod_set(2, spec=mounting("three"))) is None
    assert site.admit("apart", pod_set(2, spec=mounting("one"))) == pair


def test_an_earlier_pod_set_leaves_a_later_one_the_node_of_its_volume():
    site = Site(NODES)
    site.claim("data", HOST, "a")
    assert site.where(pod_set(1, name="free"), pod_set(1, spec=DATA)) == [{"b": 1}, {"a": 1}]


def test_workers_with_volumes_of_their_own_stay_with_their_leader():
    site = Site(NODES | {"b1/r2/d": 1})
    site.claim("data", HOST, "d")
    site.member("worker", "llm", meta={"annotations": {"kueue.x-k8s.io/role-hash": "main"}}, **DATA)
    sets = pod_set(1, name="leader", **TEAM), pod_set(2, **TEAM)
    assert site.admit("llm", *sets, owner="LeaderWorkerSet") == [{"c": 1}, {"d": 1, "c": 1}]


ONLY_C = [{"matchLabelExpressions": [{"key": HOST, "values": ["c"]}]}]
LATE = {"volumeBindingMode": "WaitForFirstConsumer"}
UNBOUND = {
    "without a class": ({}, None, None),
    "bound at once": ({"storageClassName": "disks"}, {}, None),
    "to a volume not seen yet": ({"volumeName": "disk"}, None, None),
    "bound by its first pod": ({"storageClassName": "disks"}, LATE, {"a": 1}),
    "made only in some places": (
        {"storageClassName": "disks"},
        LATE | {"allowedTopologies": ONLY_C},
        {"c": 1},
    ),
    "of a class that is not known": ({"storageClassName": "disks"}, None, {"a": 1}),
}


@pytest.mark.parametrize(("claim", "storage_class", "placed"), UNBOUND.values(), ids=UNBOUND)
def test_an_unbound_claim_is_waited_for_if_kube_scheduler_would(claim, storage_class, placed):
    site = Site(NODES)
    site.put(PERSISTENT_VOLUME_CLAIM, obj("data", "ns", spec=claim))
    if storage_class is not None:
        site.put(STORAGE_CLASS, obj("disks", **storage_class))
    assert site.where(pod_set(1, spec=DATA)) == placed


def test_a_claim_that_names_its_volume_is_waited_for_until_the_binding_is_complete():
    site = Site(NODES)
    site.claim("data", HOST, "c")
    for phase, placed in (("Pending", None), ("Bound", {"c": 1})):
        site.put(
            PERSISTENT_VOLUME_CLAIM,
            obj("data", "ns", spec={"volumeName": "disk-data"}, status={"phase": phase}),
        )
        assert site.where(pod_set(1, spec=DATA)) == placed


def test_a_missing_claim_blocks_pods_that_exist_but_no_job():
    site = Site(NODES)
    site.member("one", "team", **DATA)
    assert "claim data does not exist" in site.place(workload("team", pod_set(1))).message
    assert site.admit("job", pod_set(1, spec=DATA), owner="Job")


def test_binding_a_claim_wakes_the_workload_that_waits_for_it():
    site = Site(NODES)
    site.put(PERSISTENT_VOLUME_CLAIM, obj("data", "ns", spec={}))
    assert "claim data is not bound" in site.place(workload("w", pod_set(1, spec=DATA))).message
    site.cache.take_freed_flavors()
    site.claim("data", HOST, "c")
    assert site.cache.take_freed_flavors() == {"racked"}


def test_a_claim_for_one_pod_is_refused_to_several_by_name():
    site = Site(NODES)
    site.claim("data", mode="ReadWriteOncePod")
    stages = pod_set(1, name="first", spec=DATA), pod_set(1, spec=DATA)
    for sets in (stages, [pod_set(2, spec=DATA)]):
        assert "ReadWriteOncePod, and 2 pods mount it" in site.place(workload("w", *sets)).message
    assert site.admit("in-turn", *stages, owner="JobSet")


def test_a_claim_for_one_pod_is_taken_by_an_admission_and_then_by_its_pod():
    site = Site(NODES)
    site.claim("data", mode="ReadWriteOncePod")
    assert site.admit("job", pod_set(1, spec=DATA)) == {"a": 1}
    assert site.where(pod_set(1, spec=DATA)) is None
    site.pod("running", "a", of="job", **DATA)
    with Trial() as trial:
        site.cache.try_usage(trial, "uid-job", -1)
        assert site.where(pod_set(1, spec=DATA))
    site.release("job")
    assert site.where(pod_set(1, spec=DATA)) is None


def test_a_pod_on_some_other_node_frees_its_claim_and_wakes_the_flavor():
    site = Site(NODES)
    site.claim("data", mode="ReadWriteOncePod")
    site.pod("daemon", "elsewhere", **DATA)
    assert site.where(pod_set(1, spec=DATA), empty=True) is None
    site.cache.take_freed_flavors()
    site.delete(POD, "daemon")
    assert site.cache.take_freed_flavors() == {"racked"} and site.where(pod_set(1, spec=DATA))


def test_the_slots_of_a_job_follow_a_claim_that_is_made_after_its_admission():
    site = Site(NODES)
    sets = pod_set(1, name="leader", spec=DATA, **TEAM), pod_set(2, spec=DATA, **TEAM)
    assert site.admit("job", *sets, owner="Job") == [{"b": 1}, {"a": 1, "b": 1}]
    assert second_pass_outcome(site) is None
    site.claim("data", "rack", "r2")
    assert [second_pass_outcome(site), second_pass_outcome(site)] == ["c cc", None]


def test_a_failed_node_is_replaced_only_within_reach_of_the_volume():
    site = Site(NODES)
    site.claim("data", HOST, "a", "c")
    assert site.admit("job", pod_set(1, spec=DATA), owner="Job") == {"a": 1}
    site.delete(NODE, "a")
    assert second_pass_outcome(site) == "c"
