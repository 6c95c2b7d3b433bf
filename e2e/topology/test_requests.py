"""Where each kind of topology request is placed. The recorded cases cover many more."""

import pytest

from e2e.support.basics import assignment
from e2e.support.topology import BLOCK, RACK, Site, pod_set, server
from e2e.support.world import KUEUE_V1BETA1, template
from pykueue.sandbox.nodes import HOSTNAME


def test_a_required_level_takes_the_tightest_domain_that_fits_every_pod(world):
    site = Site(world, {"b1/r1/a": 4, "b1/r1/b": 4, "b1/r2/c": 3, "b1/r2/d": 2, "b2/r3/e": 4})
    assert site.assigned(site.submit("five", pod_set(5, required=RACK))) == {"c": 3, "d": 2}
    assert site.assigned(site.submit("three", pod_set(3, required=RACK))) == {"e": 3}


def test_a_required_level_waits_though_the_cluster_as_a_whole_has_capacity(world):
    """Racks that share a name but not a block are different racks."""
    site = Site(world, {"b1/r1/a": 3, "b1/r2/b": 3, "b2/r1/c": 3})
    in_one_rack = site.submit("rack", pod_set(4, required=RACK))
    site.waits(in_one_rack)
    assert site.assigned(site.submit("block", pod_set(4, required=BLOCK))) == {"a": 3, "b": 1}
    assert "admission" not in world.status(in_one_rack)


def test_within_a_domain_the_largest_nodes_fill_first_and_the_tightest_takes_the_rest(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 2, "b1/r1/c": 4, "b1/r1/d": 5, "b1/r1/e": 6})
    workload = site.submit("wide", pod_set(13, required=RACK))
    assert site.assigned(workload) == {"e": 6, "d": 5, "b": 2}


@pytest.mark.parametrize(
    ("count", "expected"),
    [(2, {"e": 2}), (5, {"c": 4, "d": 1}), (8, {"a": 3, "b": 3, "e": 2})],
    ids=["one rack", "one block", "two blocks"],
)
def test_a_preferred_level_widens_only_as_far_as_it_must(world, count, expected):
    site = Site(world, {"b1/r1/a": 3, "b1/r2/b": 3, "b2/r3/c": 4, "b2/r4/d": 1, "b3/r5/e": 2})
    assert site.assigned(site.submit("near", pod_set(count, preferred=RACK))) == expected


@pytest.mark.parametrize("asked", [{"unconstrained": True}, {}], ids=["unconstrained", "implied"])
def test_without_a_level_pods_fill_the_smallest_gaps(world, asked):
    """A queue whose every flavor has a topology places even Workloads that ask for none."""
    site = Site(world, {"b1/r1/a": 5, "b1/r1/b": 1, "b2/r2/c": 2, "b2/r3/d": 4, "b3/r4/e": 6})
    assert site.assigned(site.submit("one-node", pod_set(4, **asked))) == {"d": 4}
    assert site.assigned(site.submit("spread", pod_set(7, **asked))) == {"b": 1, "c": 2, "a": 4}
    site.waits(site.submit("too-many", pod_set(8, **asked)))


def test_slices_are_kept_whole_within_their_level(world):
    site = Site(world, {"b1/r1/a": 3, "b1/r1/b": 3, "b1/r1/c": 3, "b1/r2/d": 5, "b1/r2/e": 5})
    in_pairs = {"required": RACK, "podSetSliceRequiredTopology": HOSTNAME, "podSetSliceSize": 2}
    assert site.assigned(site.submit("eight", pod_set(8, **in_pairs))) == {"d": 4, "e": 4}
    assert site.assigned(site.submit("six", pod_set(6, **in_pairs))) == {"a": 2, "b": 2, "c": 2}
    site.waits(site.submit("two", pod_set(2, **in_pairs)))


def test_layers_of_slices_apply_at_every_level(world):
    nodes = {"b1/r1/a": 3, "b1/r1/b": 1, "b1/r2/c": 2, "b1/r2/d": 3, "b1/r3/e": 5, "b1/r4/f": 2}
    site = Site(world, nodes)
    layers = [{"topology": RACK, "size": 4}, {"topology": HOSTNAME, "size": 2}]
    asked = {"required": BLOCK, "podsetSliceRequiredTopologyConstraints": layers}
    assert site.assigned(site.submit("eight", pod_set(8, **asked))) == {"c": 2, "d": 2, "e": 4}
    site.waits(site.submit("four", pod_set(4, **asked)))


@pytest.mark.beyond
def test_no_workload_is_admitted_with_slots_for_only_some_of_its_pods(world):
    """Five pods do not divide into pairs. They may wait, or all be placed."""
    site = Site(world, {"b1/r1/a": 8})
    in_pairs = {"required": RACK, "podSetSliceRequiredTopology": HOSTNAME, "podSetSliceSize": 2}
    odd = site.submit("odd", pod_set(5, **in_pairs))
    world.admitted(site.submit("even", pod_set(2, **in_pairs)))
    site.wait_for_decision(odd)
    assert not world.has(odd, "QuotaReserved") or site.assigned(odd) == {"a": 5}


def test_pod_sets_of_one_workload_are_placed_in_order_and_all_or_none(world):
    site = Site(world, {"b1/r1/a": 4, "b1/r2/b": 3})
    three = pod_set(3, name="x", required=RACK)
    site.waits(site.submit("too-big", three, pod_set(5, name="y", preferred=RACK)))
    workload = site.submit("fits", three, pod_set(3, name="y", required=RACK))
    assert [site.assigned(workload, 0), site.assigned(workload, 1)] == [{"b": 3}, {"a": 3}]


def test_a_leader_shares_the_domain_of_its_group_and_leaves_capacity_for_the_workers(world):
    site = Site(world, {"b1/r1/a": 8, "b1/r2/b": 2, "b1/r2/c": 4, "b1/r2/d": 3, "b1/r3/e": 1})
    grouped = {"required": RACK, "podSetGroupName": "team"}
    leader, workers = pod_set(1, name="leader", **grouped), pod_set(4, 2, "workers", **grouped)
    workload = site.submit("team", leader, workers)
    assert site.assigned(workload, 0) == {"d": 1}
    assert site.assigned(workload, 1) == {"b": 1, "c": 2, "d": 1}


@pytest.mark.beyond
def test_a_leader_is_put_only_where_its_own_selector_allows(world):
    site = Site(world, {"b1/r1/a": 3, "b1/r2/b": server(6, {"disk": "ssd"})})
    grouped = {"required": RACK, "podSetGroupName": "team"}
    leader = pod_set(1, name="leader", pod=template(nodeSelector={"disk": "ssd"}), **grouped)
    workload = site.submit("team", leader, pod_set(2, name="workers", **grouped))
    assert [site.assigned(workload, 0), site.assigned(workload, 1)] == [{"b": 1}, {"b": 2}]


def test_an_assignment_names_only_the_hostname_when_that_is_the_lowest_level(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r1/b": 1})
    workload = world.admitted(site.submit("three", pod_set(3, required=RACK)))
    assert assignment(workload)["topologyAssignment"]["levels"] == [HOSTNAME]
    assert assignment(workload)["flavors"] == {"cpu": world.name("racked")}
    assert assignment(workload)["count"] == 3
    assert assignment(world.kube.get(workload, KUEUE_V1BETA1))["topologyAssignment"] == {
        "levels": [HOSTNAME],
        "domains": [
            {"values": [world.name("a")], "count": 2},
            {"values": [world.name("b")], "count": 1},
        ],
    }


def test_an_assignment_names_every_level_when_the_lowest_is_not_the_hostname(world):
    nodes = {"b1/r1/a": 2, "b1/r1/b": 2, "b1/r2/c": 1, "b2/r1/d": 4}
    site = Site(world, nodes, levels=(BLOCK, RACK))
    workload = site.submit("five", pod_set(5, required=BLOCK))
    assert site.assigned(workload) == {"b1/r1": 4, "b1/r2": 1}
    assert assignment(world.kube.get(workload, KUEUE_V1BETA1))["topologyAssignment"] == {
        "levels": [BLOCK, RACK],
        "domains": [{"values": ["b1", "r1"], "count": 4}, {"values": ["b1", "r2"], "count": 1}],
    }
    assert site.assigned(site.submit("one", pod_set(1, required=RACK))) == {"b2/r1": 1}
