"""Capacity is counted node by node: for host ports, and within a wider lowest level."""

import pytest

from pykueue.api.kinds import NODE, POD
from tests.scheduling.topology.site import HOST, Site, listening, pod_set, taint, workload
from tests.scheduling.topology.test_second_pass import second_pass_outcome

PAIR = {"b1/r1/a": 4, "b1/r1/b": 4}
BY_RACK = ("block", "rack")
WEB = listening()
TEAM = {"required": "rack", "podSetGroupName": "team"}
both_depths = pytest.mark.parametrize("levels", [("block", "rack", HOST), BY_RACK])


@both_depths
def test_a_node_takes_one_pod_for_each_host_port(levels):
    site = Site(PAIR, levels)
    failure = site.place(workload("w", pod_set(3, spec=WEB)))
    assert "only 2 out of 3 pod(s) one to a node for host port 80/TCP" in failure.message
    assert site.admit("first", pod_set(1, spec=WEB)) and site.admit("second", pod_set(1, spec=WEB))
    assert site.where(pod_set(1, spec=WEB)) is None
    assert site.where(pod_set(2, spec=listening(81)))


@both_depths
@pytest.mark.parametrize("asked", [{}, TEAM], ids=["apart", "as a group"])
def test_pod_sets_of_one_workload_do_not_share_a_host_port(levels, asked):
    def sets(workers):
        return pod_set(1, name="leader", spec=WEB, **asked), pod_set(workers, spec=WEB, **asked)

    assert Site(PAIR, levels).where(*sets(1))
    assert Site(PAIR, levels).where(*sets(2)) is None


def test_another_pod_has_its_host_port_until_it_is_gone():
    site = Site({"b1/r1/a": 4})
    site.pod("daemon", "a", **listening(hostIP="10.0.0.1"))
    failure = site.place(workload("w", pod_set(1, spec=WEB)), empty=True)
    assert "excluded: host port 80/TCP: 1" in failure.message
    assert site.where(pod_set(1, spec=listening(hostIP="10.0.0.2")))
    site.cache.take_freed_flavors()
    site.delete(POD, "daemon")
    assert site.cache.take_freed_flavors() and site.where(pod_set(1, spec=WEB))


def test_growth_and_replacement_mind_host_ports():
    site = Site(PAIR | {"b1/r1/c": 8})
    site.admit("web", pod_set(1, spec=WEB), owner="StatefulSet")
    assert site.grow("web", 2) == {"a": 1, "b": 1}
    site.delete(NODE, "a")
    assert second_pass_outcome(site) == "cb"


RACKS = {
    "two halves are no whole": ({"b1/r1/a": 1, "b1/r1/b": 1}, [pod_set(1, 2)], None),
    "the rack with a large node": (
        {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r2/c": 8},
        [pod_set(1, 2)],
        {"b1/r2": 1},
    ),
    "remainders are lost": ({"b1/r1/a": 3, "b1/r1/b": 3}, [pod_set(3, 2)], None),
    "resources on different nodes": (
        {"b1/r1/a": {"cpu": 4}, "b1/r1/b": {"memory": 4}},
        [pod_set(1, {"cpu": 1, "memory": 1})],
        None,
    ),
    "a node's limit of pods": (
        {"b1/r1/a": {"cpu": 9, "pods": 1}, "b1/r1/b": 1},
        [pod_set(3)],
        None,
    ),
    "a tainted node": ({"b1/r1/a": (9, {"taints": taint()}), "b1/r1/b": 1}, [pod_set(2)], None),
    "two pod sets": ({"b1/r1/a": 3, "b1/r1/b": 1}, [pod_set(1, 2, "x"), pod_set(1, 2)], None),
    "a small pod set leaves the large node": (
        {"b1/r1/a": 4, "b1/r1/b": 2},
        [pod_set(1, 1, "x"), pod_set(1, 4)],
        [{"b1/r1": 1}, {"b1/r1": 1}],
    ),
    "a leader": (
        {"b1/r1/a": 3, "b1/r1/b": 3},
        [pod_set(1, 2, "leader", **TEAM), pod_set(2, 2, **TEAM)],
        None,
    ),
}


@pytest.mark.parametrize(("nodes", "pod_sets", "placed"), RACKS.values(), ids=RACKS)
def test_a_rack_fits_what_its_nodes_fit(nodes, pod_sets, placed):
    assert Site(nodes, BY_RACK).where(*pod_sets) == placed


def test_pods_assigned_to_a_rack_are_expected_to_spread_until_they_are_bound():
    site = Site({"b1/r1/a": 2, "b1/r1/b": 2}, BY_RACK)
    site.admit("job", pod_set(2))
    assert site.where(pod_set(1, 2)) is None and site.where(pod_set(2))
    site.cache.take_freed_flavors()
    for name in "pq":
        site.pod(name, "a", of="job", selector={"block": "b1", "rack": "r1"})
    assert site.cache.take_freed_flavors() and site.where(pod_set(1, 2))


def test_unbound_pods_take_only_the_nodes_that_they_may_use():
    site = Site({"b1/r1/a": 2, "b1/r1/b": 8}, BY_RACK)
    on_a = {"nodeSelector": {HOST: "a"}}
    site.admit("job", pod_set(2, spec=on_a))
    assert site.where(pod_set(1, spec=on_a)) is None and site.where(pod_set(1, 8))
