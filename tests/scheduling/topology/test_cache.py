"""What takes capacity on a node, what frees it, and which flavors are then tried again."""

import pytest

from pykueue.api.kinds import NODE, POD, RESOURCE_FLAVOR, TOPOLOGY
from pykueue.scheduling.topology.node_usage import NodeUsage
from pykueue.scheduling.trial import Trial
from tests.scheduling.topology.site import (
    HOST,
    LEVELS,
    Site,
    demand_of,
    obj,
    pod_set,
    workload,
)

BY_RACK = ("block", "rack")
both_depths = pytest.mark.parametrize(
    ("levels", "selector"),
    [(LEVELS, {HOST: "a"}), (BY_RACK, {"block": "b1", "rack": "r1"})],
    ids=["by node", "by rack"],
)


def fitting(site, **options):
    """Return how many pods of one cpu would fit."""
    return site.place(workload("probe", pod_set(999)), **options).fitting


def test_non_tas_pods_take_capacity_and_one_of_the_nodes_pods_until_they_end():
    site = Site({"b1/r1/a": 4, "b1/r1/b": {"cpu": 4, "pods": 2}})
    site.pod("daemon", "a", 3)
    site.pod("agent", "b", 0)
    site.pod("unscheduled", None, 3)
    assert fitting(site) == fitting(site, empty=True) == 2
    site.pod("daemon", "a", 3, phase="Succeeded")
    assert fitting(site) == 5


@both_depths
def test_a_pod_takes_over_its_slot_and_keeps_the_node_after_its_workload(levels, selector):
    site = Site({"b1/r1/a": 4}, levels)
    site.admit("job", pod_set(2))
    site.pod("one", "a", of="job", selector=selector)
    assert (fitting(site), fitting(site, empty=True)) == (2, 4)
    site.release("job")
    assert fitting(site) == 3
    site.delete(POD, "one")
    assert fitting(site) == 4


def test_a_pod_counts_for_what_a_webhook_added_to_it():
    site = Site({"b1/r1/a": 4})
    site.admit("job", pod_set(1))
    site.pod("one", "a", 3, of="job")
    assert fitting(site) == 1


def test_an_ungated_pod_keeps_its_node_although_it_has_not_reached_it():
    site = Site({"b1/r1/a": 4})
    site.pod("one", None, of="finished", selector={HOST: "a"}, phase="Pending")
    assert fitting(site) == 3


def test_a_pod_that_never_stops_stops_counting_one_grace_period_after_its_deletion_time():
    site = Site({"b1/r1/a": 1})
    site.pod("stuck", "a", of="finished", deleted_at=1000)
    site.cache.run_second_pass(1029, ())
    site.cache.take_freed_flavors()
    assert (fitting(site), site.cache.next_wake(), site.cache.has_work(1029)) == (0, 1030, False)
    assert site.cache.has_work(1030)
    site.cache.run_second_pass(1030, ())
    assert (site.cache.take_freed_flavors(), fitting(site), site.cache.next_wake()) == (
        {"racked"},
        1,
        None,
    )


@pytest.mark.parametrize(("done", "free"), [(1, 2), (2, 4)])
def test_a_pod_set_keeps_its_slots_until_all_its_pods_are_done(done, free):
    site = Site({"b1/r1/a": 4})
    site.admit("job", pod_set(2))
    site.reserve(site.reserved["job"]._replace(reclaimable={"main": done}))
    assert fitting(site) == free


def test_a_workload_made_again_under_its_name_is_not_released_with_the_old_one():
    site = Site({"b1/r1/a": 4})
    site.admit("job", pod_set(2))
    old = site.reserved["job"]
    site.reserve(old._replace(meta=old.meta._replace(uid="second")))
    site.cache.release(old.meta.uid)
    assert fitting(site) == 2


@pytest.mark.parametrize("before", [LEVELS, BY_RACK])
@pytest.mark.parametrize("after", [LEVELS, ("rack", HOST), BY_RACK, ("rack",), ("block",)])
def test_usage_outlives_its_topology_and_its_flavor(before, after):
    site = Site({"b1/r1/a": 2, "b2/r2/b": 3}, before)
    site.admit("job", pod_set(2))
    site.delete(TOPOLOGY, "tree")
    assert "Topology tree does not exist" in site.place(workload("w", pod_set(1))).problem
    site.delete(RESOURCE_FLAVOR, "racked")
    site.flavor()
    site.topology(after)
    assert fitting(site) == 3


@pytest.mark.parametrize("levels", [LEVELS, BY_RACK])
def test_flavors_share_the_capacity_of_the_nodes_that_they_share(levels):
    site = Site({"b1/r1/a": 2, "b1/r1/b": (2, {"labels": {"pool": "other"}})}, levels)
    site.flavor("twin")
    site.flavor("other", nodeLabels={"pool": "other"})
    site.admit("job", pod_set(2))
    assert (fitting(site, flavor="twin"), fitting(site, flavor="other")) == (0, 2)


@both_depths
def test_a_trial_frees_no_flavor(levels, selector):
    site = Site({"b1/r1/a": 3}, levels)
    site.admit("job", pod_set(2))
    site.pod("one", "a", of="job", selector=selector)
    site.cache.take_freed_flavors()
    with Trial() as trial:
        site.cache.try_usage(trial, "uid-job", -1)
        assert fitting(site) == 3
    waiting = workload("waiting", pod_set(1))
    with Trial() as trial:
        site.cache.earmark(trial, waiting, demand_of(waiting), site.place(waiting))
        assert (fitting(site), fitting(site, empty=True)) == (0, 3)
    assert (fitting(site), site.cache.take_freed_flavors()) == (1, set())


CHANGES = {
    "a heartbeat": (lambda site: site.node("b1/r1/a", 4), False),
    "a node of another pool": (lambda site: site.node("b1/r1/z", 4, {"pool": "other"}), False),
    "another admission": (lambda site: site.admit("more", pod_set(1)), False),
    "a new record of a Workload": (lambda site: site.reserve(site.reserved["job"]), False),
    "a pod takes its slot": (lambda site: site.pod("two", "a", of="job"), False),
    "a pod leaves its slot to the next": (lambda site: site.delete(POD, "one"), False),
    "the Topology's status": (lambda site: site.topology(LEVELS), False),
    "a new node": (lambda site: site.node("b1/r1/b", 1), True),
    "a larger node": (lambda site: site.node("b1/r1/a", 8), True),
    "a new label": (lambda site: site.node("b1/r1/a", 4, {"disk": "ssd"}), True),
    "a non-TAS pod leaves": (lambda site: site.delete(POD, "daemon"), True),
    "a non-TAS pod shrinks": (lambda site: site.pod("daemon", "a", 0), True),
    "a release": (lambda site: site.release("job"), True),
    "other levels": (lambda site: site.topology(("rack", HOST)), True),
}


@pytest.mark.parametrize(("change", "wakes"), CHANGES.values(), ids=CHANGES)
def test_only_what_could_help_wakes_a_flavor(change, wakes):
    site = Site({"b1/r1/a": 4})
    site.admit("job", pod_set(2))
    site.pod("one", "a", of="job")
    site.pod("daemon", "a")
    site.cache.take_freed_flavors()
    change(site)
    assert site.cache.take_freed_flavors() == ({"racked"} if wakes else set())


@pytest.mark.parametrize("asked", [{"required": "rack"}, {}], ids=["in a rack", "anywhere"])
def test_a_placement_reads_only_the_nodes_that_have_changed(asked, monkeypatch):
    site = Site({f"b{i // 64}/r{i // 8}/n{i}": 8 for i in range(512)})
    taken = site.admit("first", pod_set(16, **asked))
    site.node("b7/r63/n511", 8, ready=False)
    read, free = set(), NodeUsage.free
    monkeypatch.setattr(
        NodeUsage, "free", lambda self, name, *a: read.add(name) or free(self, name, *a)
    )
    assert site.admit("second", pod_set(16, **asked))
    assert read == {*taken, "n511"}


SUITS = {
    "a request and its level": ({"required": "rack"}, "racked", False, None),
    "a request and no such level": ({"preferred": "row"}, "racked", False, "not contain the"),
    "a request and a flat flavor": ({"required": "rack"}, "flat", False, "does not support"),
    "no request and a flat flavor": ({}, "flat", False, None),
    "no request and a topology": ({"podIndexLabel": "i"}, "racked", False, "supports only"),
    "no request, and only topologies": ({}, "racked", True, None),
}


@pytest.mark.parametrize(("asked", "flavor", "implied", "words"), SUITS.values(), ids=SUITS)
def test_which_flavors_suit_a_pod_set(asked, flavor, implied, words):
    site, record = Site(), workload("w", pod_set(1, **asked))
    site.put(RESOURCE_FLAVOR, obj("flat"))
    flavor = site.records[RESOURCE_FLAVOR, flavor]
    why = site.cache.flavor_mismatch(
        record.pod_sets[0], demand_of(record)[0], flavor, ["cpu"], implied
    )
    assert words in why if words else why is None


def test_with_the_feature_off_a_topology_is_no_obstacle():
    site = Site(gates_off=["TopologyAwareScheduling"])
    [assignment] = site.place(workload("w", pod_set(1, required="rack")))
    assert assignment.topology is None


def test_a_deleted_node_takes_its_capacity_with_it():
    site = Site({"b1/r1/a": 2, "b1/r1/b": 3})
    assert fitting(site) == 5
    site.delete(NODE, "b")
    assert fitting(site) == 2
