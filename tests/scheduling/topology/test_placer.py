"""What the recorded cases leave out: nodes that differ, odd requests, growth and volumes."""

import pytest

from pykueue.api.volumes import PERSISTENT_VOLUME_CLAIM
from tests.scheduling.topology.site import (
    HOST,
    Site,
    assignments_of,
    demand_of,
    layers,
    pod_set,
    shares,
    slices,
    taint,
    workload,
)

SSD = {"labels": {"disk": "ssd"}}
ON_SSD = {"nodeSelector": {"disk": "ssd"}}
TEAM = {"required": "rack", "podSetGroupName": "team"}


def affinity(*terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


BY_NAME = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
TOLERANT = {"tolerations": [{"key": "repair", "operator": "Exists"}]}
NODES = {
    "not ready": ({"ready": False}, {}, False),
    "cordoned": ({"unschedulable": True}, {}, False),
    "of another pool": ({"labels": {"pool": "other"}}, {}, False),
    "without a level's label": ({"labels": {"rack": None}}, {}, False),
    "tainted": ({"taints": taint()}, {}, False),
    "tainted, and tolerated": ({"taints": taint()}, TOLERANT, True),
    "softly tainted": ({"taints": taint(effect="PreferNoSchedule")}, {}, True),
    "not selected": ({}, ON_SSD, False),
    "selected": (SSD, ON_SSD, True),
    "within the affinity": ({}, affinity({}, BY_NAME), True),
    "outside the affinity": ({}, affinity({}), False),
    "a malformed affinity": ({}, affinity({"matchExpressions": [7]}), False),
    "malformed tolerations": ({}, {"tolerations": [7]}, False),
}


@pytest.mark.parametrize("levels", [("rack", HOST), ("rack",)], ids=["by node", "by rack"])
@pytest.mark.parametrize(("node", "spec", "counts"), NODES.values(), ids=NODES)
def test_which_nodes_count(levels, node, spec, counts):
    site = Site({"b1/r1/a": (1, node)}, levels)
    assert bool(site.where(pod_set(1, spec=spec))) == counts


def test_a_flavors_tolerations_count_as_the_pods_own():
    assert Site({"b1/r1/a": (1, {"taints": taint()})}, **TOLERANT).where(pod_set(1)) == {"a": 1}


def test_a_pod_that_asks_for_none_of_a_resource_fits_where_it_is_overdrawn():
    site = Site({"b1/r1/a": {"cpu": 1, "memory": 1}})
    site.pod("hog", "a", {"cpu": 3})
    assert site.where(pod_set(1, {"cpu": 0, "memory": 1})) == {"a": 1}


def test_without_the_mixed_profile_unconstrained_pods_take_the_capacityiest_nodes():
    nodes = {"b1/r1/a": 1, "b1/r1/b": 2, "b1/r1/c": 3}
    assert Site(nodes).where(pod_set(4)) == {"a": 1, "b": 2, "c": 1}
    assert Site(nodes, gates_off=["TASProfileMixed"]).where(pod_set(4)) == {"a": 1, "c": 3}


def test_a_last_slice_that_is_not_full_is_placed_too():
    site = Site({"b1/r1/a": 4, "b1/r1/b": 3})
    assert site.where(pod_set(5, required="rack", **slices(2, HOST))) == {"a": 4, "b": 1}


def test_a_leader_goes_only_where_its_own_selector_allows():
    site = Site({"b1/r1/a": 3, "b1/r2/b": (1, SSD), "b1/r2/c": 2})
    sets = pod_set(1, name="leader", spec=ON_SSD, **TEAM), pod_set(2, **TEAM)
    assert site.where(*sets) == [{"b": 1}, {"c": 2}]


def test_a_leader_that_requests_nothing_takes_its_workers_flavor_and_one_of_the_nodes_pods():
    site = Site({"b1/r1/a": {"cpu": 2, "pods": 2}, "b1/r2/b": 2})
    leader, workers = site.place(
        workload("w", pod_set(1, {}, "leader", **TEAM), pod_set(2, **TEAM))
    )
    assert (leader.flavors, shares(leader), shares(workers)) == (
        {"cpu": "racked"},
        {"b": 1},
        {"b": 2},
    )


def test_pod_sets_in_different_flavors_do_not_share_the_same_capacity():
    site = Site({"b1/r1/a": 1, "b1/r1/b": 1})
    site.flavor("twin")
    record = workload("w", pod_set(1, name="x"), pod_set(1, name="y"))
    given = [assignments_of(record)[0], assignments_of(record, "twin")[1]]
    placed = site.cache.place(record, demand_of(record), given)
    assert [shares(each) for each in placed] == [{"a": 1}, {"b": 1}]


def test_a_pod_set_without_pods_needs_no_slot():
    none, one = Site({"b1/r1/a": 1}).place(workload("w", pod_set(0, name="none"), pod_set(1)))
    assert (none.topology, shares(one)) == (None, {"a": 1})


PROBLEMS = {
    "an unknown level": ([pod_set(1, required="row")], "no level row, only block, rack"),
    "wide slices": ([pod_set(2, required="rack", **slices(2, "block"))], "wider than rack"),
    "slices without a size": ([pod_set(2, **slices(0, "rack"))], "no size"),
    "layers upside down": ([pod_set(4, **layers((HOST, 4), ("rack", 2)))], "do not divide"),
    "no resources": ([pod_set(1, {}, required="rack")], "for no resource of a flavor"),
    "two leaders": ([pod_set(2, name="x", **TEAM), pod_set(2, **TEAM)], "one leader pod"),
}


@pytest.mark.parametrize(("pod_sets", "words"), PROBLEMS.values(), ids=PROBLEMS)
def test_a_request_that_no_capacity_would_satisfy_says_why(pod_sets, words):
    assert words in Site({"b1/r1/a": 9}).place(workload("w", *pod_sets)).problem


def test_too_little_capacity_is_explained_with_the_free_capacity_of_the_best_domains():
    nodes = {"b1/r1/a": 8, "b1/r1/b": 8, "b1/r2/c": 7, "b1/r2/d": (8, {"taints": taint()})}
    site = Site(nodes)
    site.admit("small", pod_set(1, 2, spec={"nodeSelector": {HOST: "a"}}))
    failure = site.place(workload("w", pod_set(2, 8, required="rack")))
    assert site.cache.capacity_report.roomiest(failure, "cpu", 3) == [
        (("b1", "r1"), 1, 14_000),
        (("b1", "r2"), 0, 7_000),
    ]
    assert failure.message == (
        "pod set main cannot be placed in flavor racked: "
        'topology "tree" allows to fit only 1 out of 2 pod(s) in one rack. '
        'Total nodes: 4; excluded: resource "cpu": 2, taint "repair:NoSchedule": 1'
    )


MESSAGES = {
    "no nodes": ({}, [pod_set(1)], "no topology domains at level: "),
    "no room at all": ({"b1/r1/a": 1}, [pod_set(2, 2)], "doesn't allow to fit any of 2 pod(s)"),
    "layers": (
        {"b1/r1/a": 6},
        [pod_set(8, **layers(("rack", 4), (HOST, 2)))],
        "doesn't allow to fit; 1/2 slice(s) fit on level rack",
    ),
    "anywhere": ({"b1/r1/a": 1, "b2/r2/b": 1}, [pod_set(3, preferred="rack")], "only 2 out of 3"),
    "slices": ({"b1/r1/a": 3}, [pod_set(4, **slices(2, HOST))], "only 1 out of 2 slice(s)"),
    "a group": (
        {"b1/r1/a": 2},
        [pod_set(1, name="leader", **TEAM), pod_set(2, **TEAM)],
        "1 out of 2 pod(s) in one rack, beside their leader",
    ),
    "after another pod set": ({"b1/r1/a": 3}, [pod_set(2, name="x"), pod_set(2)], "1 out of 2"),
}


@pytest.mark.parametrize(("nodes", "pod_sets", "words"), MESSAGES.values(), ids=MESSAGES)
def test_the_message_says_how_many_would_fit(nodes, pod_sets, words):
    assert words in Site(nodes).place(workload("w", *pod_sets)).message


GROWTH = {
    "within the required rack": ({"required": "rack"}, 4, [("b", 2), ("a", 1), ("c", 1)]),
    "not beyond it": ({"required": "rack"}, 5, None),
    "within the preferred rack first": ({"preferred": "rack"}, 3, [("b", 2), ("a", 1)]),
    "then within its block": ({"preferred": "rack"}, 5, [("b", 2), ("d", 3)]),
    "not beyond the required node": ({"required": HOST}, 3, None),
}


@pytest.mark.parametrize(("request_", "pods", "expected"), GROWTH.values(), ids=GROWTH)
def test_growth_adds_slots_after_those_that_it_has(request_, pods, expected):
    site = Site({"b1/r1/a": 1, "b1/r1/b": 2, "b1/r1/c": 1})
    assert site.admit("web", pod_set(2, **request_)) == {"b": 2}
    site.node("b1/r2/d", 4)
    site.node("b0/r0/e", 3)
    grown = site.grow("web", pods)
    assert (grown and list(grown.items())) == expected


def test_growth_completes_a_slice_before_it_starts_another():
    site = Site({"b1/r1/a": 2})
    site.admit("web", pod_set(1, required="rack", **slices(2, HOST)))
    site.node("b1/r1/b", 3)
    site.node("b1/r1/c", 1)
    assert site.grow("web", 4) == {"a": 2, "b": 2}


DISKS = {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r2/c": 2, "b1/r2/d": 1, "b2/r3/e": 3}
VOLUMES = {
    "no volume is bound yet": ({}, 1, {}, {"a": 1}),
    "a local volume": ({0: (HOST, "e")}, 1, {}, {"e": 1}),
    "slots are in the order of the ranks": (
        {0: (HOST, "d"), 1: (HOST, "a")},
        2,
        {},
        {"d": 1, "a": 1},
    ),
    "the others join its rack": ({1: (HOST, "d")}, 2, {"required": "rack"}, {"c": 1, "d": 1}),
    "the rack is too small": ({0: (HOST, "a")}, 3, {"required": "rack"}, None),
    "the rack is only preferred": (
        {0: (HOST, "a")},
        3,
        {"preferred": "rack"},
        {"a": 1, "c": 2},
    ),
    "volumes in two racks": ({0: (HOST, "a"), 1: (HOST, "c")}, 2, {"required": "rack"}, None),
    "a zonal volume yields to a local one": (
        {0: ("rack", "r1"), 1: (HOST, "a")},
        2,
        {},
        {"b": 1, "a": 1},
    ),
    "two volumes on a node for one pod": ({0: (HOST, "a"), 1: (HOST, "a")}, 2, {}, None),
    "the volume's node is gone": ({0: (HOST, "z")}, 1, {}, None),
}


@pytest.mark.parametrize(("volumes", "pods", "request_", "expected"), VOLUMES.values(), ids=VOLUMES)
def test_a_pod_is_placed_where_it_can_reach_its_volume(volumes, pods, request_, expected):
    site = Site(DISKS)
    site.stateful_set("db", volumes)
    placed = site.admit("db", pod_set(pods, **request_), owner="StatefulSet")
    assert (placed and list(placed.items())) == (expected and list(expected.items()))


def test_growth_honours_the_volume_of_a_pod_that_comes_back():
    site = Site(DISKS)
    site.stateful_set("db", {6: (HOST, "e")}, ordinals={"start": 5})
    assert site.admit("db", pod_set(1), owner="StatefulSet") == {"a": 1}
    assert site.grow("db", 2) == {"a": 1, "e": 1}


def test_deleting_the_claim_that_blocked_a_pod_wakes_its_flavor():
    site = Site(DISKS)
    site.stateful_set("db", {0: (HOST, "z")})
    assert "bound volumes" in site.place(workload("db", pod_set(1), owner="StatefulSet")).message
    site.cache.take_freed_flavors()
    site.delete(PERSISTENT_VOLUME_CLAIM, "data-db-0")
    assert site.cache.take_freed_flavors() == {"racked"}
    assert site.admit("db", pod_set(1), owner="StatefulSet") == {"a": 1}
