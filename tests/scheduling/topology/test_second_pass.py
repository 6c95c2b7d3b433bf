"""Delayed placement, the replacement of failed nodes, and the moves of vacant slots."""

import pytest

from pykueue.api import names
from pykueue.api.kinds import NODE, POD, RESOURCE_FLAVOR
from pykueue.api.records.admission import AdmissionCheckState
from pykueue.api.times import format_time
from pykueue.api.topology_assignment import decode, encode
from pykueue.core.decisions import Amend, Evict
from pykueue.scheduling.topology.node_usage import NodeUsage
from tests.scheduling.topology.site import (
    HOST,
    Site,
    admitted,
    layers,
    node,
    pod_set,
    shares,
    slices,
    taint,
    workload,
)

PAIR = {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r2/z": 4}
SPARE = PAIR | {"b1/r1/c": 1}
PATIENT = ["TASFailedNodeReplacementFailFast"]


def second_pass_outcome(site, now=0):
    """Carry out the one decision that is due, and describe it. Return None if none is.

    New slots are described by a letter for the node of each rank, with a space between pod sets.
    """
    decisions = site.cache.run_second_pass(now, ()) if site.cache.has_work(now) else []
    site.cache.take_freed_flavors()
    match decisions:
        case [Amend(record, admission, unhealthy)]:
            site.reserve(record._replace(admission=admission, unhealthy_nodes=unhealthy))
            hosts = ["".join(h * n for h, n in shares(a).items()) for a in admission.assignments]
            return f"unhealthy {' '.join(unhealthy)}" if unhealthy else " ".join(hosts)
        case [Evict(_, "NodeFailures", message)]:
            return f"evicted: {message}"
    assert not decisions
    return None


def running(nodes=SPARE, spec=None, owner=None, **options):
    """Return a site where the Workload "job" runs one pod on node a and one on b."""
    site = Site(nodes, **options)
    pods = pod_set(2, spec=spec, required="rack")
    assert site.admit("job", pods, owner=owner) == {"a": 1, "b": 1}
    for rank, host in enumerate("ab"):
        site.pod(f"job-{rank}", host, of="job")
    assert second_pass_outcome(site) is None
    return site


def test_a_deleted_node_is_replaced_at_once_and_other_ranks_keep_their_slots():
    site = running()
    site.delete(NODE, "a")
    assert second_pass_outcome(site) == "cb"
    assert (second_pass_outcome(site), site.where(pod_set(5))) == (None, None)


NODE_FAULTS = {
    "not ready": {"ready": False},
    "cordoned": {"unschedulable": True},
    "tainted": {"taints": taint()},
}


@pytest.mark.parametrize("fault", NODE_FAULTS.values(), ids=NODE_FAULTS)
def test_an_unschedulable_node_is_replaced_once_its_pod_is_stopping(fault):
    site = running()
    site.node("b1/r1/b", 1, **fault)
    assert second_pass_outcome(site) is None
    site.pod("job-1", "b", of="job", deleted_at=100)
    assert second_pass_outcome(site) == "ac"


@pytest.mark.parametrize(
    ("seconds", "nodes", "outcome"), [(None, SPARE, None), (60, SPARE, "ac"), (60, PAIR, None)]
)
def test_a_tolerated_taint_evicts_nothing(seconds, nodes, outcome):
    toleration = {"key": "repair", "operator": "Exists", "tolerationSeconds": seconds}
    site = running(nodes, {"tolerations": [toleration]})
    site.node("b1/r1/b", 1, taints=taint(effect="NoExecute"))
    site.delete(POD, "job-1")
    assert second_pass_outcome(site) == outcome


def test_a_taint_does_not_count_against_a_workload_while_its_flavor_is_missing():
    tolerations = [{"key": "repair", "operator": "Exists"}]
    site = Site({"b1/r1/a": (1, {"taints": taint()}), "b1/r1/b": 2}, tolerations=tolerations)
    site.admit("job", pod_set(1))
    site.delete(RESOURCE_FLAVOR, "racked")
    assert second_pass_outcome(site) is None
    site.flavor()
    assert second_pass_outcome(site) == "b"


def test_without_a_replacement_in_its_rack_it_is_evicted():
    site = running(PAIR)
    site.delete(NODE, "b")
    outcome = second_pass_outcome(site)
    assert "there was no replacement for unhealthy node(s): b (b is gone)" in outcome
    assert "doesn't allow to fit any of 1 pod(s) in one rack" in outcome


def test_a_node_is_simply_dropped_if_the_pods_that_are_left_do_not_need_it():
    site = running(PAIR)
    site.reserve(site.reserved["job"]._replace(reclaimable={"main": 1}))
    site.delete(NODE, "b")
    assert [second_pass_outcome(site), second_pass_outcome(site)] == ["a", None]


def test_two_failed_nodes_evict():
    site = running(gates_off=PATIENT)
    for host in "ab":
        site.delete(NODE, host)
    assert second_pass_outcome(site).endswith(
        "node failures, including: a, b (a is gone, b is gone)"
    )


@pytest.mark.parametrize(("arrival", "outcome"), [("b1/r1/c", "ac"), ("b1/r1/b", "ab")])
def test_without_fail_fast_it_waits_for_a_replacement_or_a_recovery(arrival, outcome):
    site = running(PAIR, gates_off=PATIENT)
    site.delete(NODE, "b")
    assert [second_pass_outcome(site), second_pass_outcome(site)] == ["unhealthy b", None]
    site.node(arrival, 1)
    assert second_pass_outcome(site) == outcome


def test_if_pods_are_not_waited_for_a_node_has_thirty_seconds_to_recover():
    site = running(gates_off=["TASReplaceNodeOnPodTermination"])
    site.node("b1/r1/b", 1, ready=False)
    assert (second_pass_outcome(site, 100), site.cache.next_wake()) == (None, 130)
    assert [second_pass_outcome(site, 129), second_pass_outcome(site, 130)] == [None, "ac"]


def test_the_thirty_seconds_count_from_when_the_node_stopped_being_ready():
    site = running(gates_off=["TASReplaceNodeOnPodTermination"])
    down = node("b1/r1/b", 1, ready=False)
    down["status"]["conditions"][0]["lastTransitionTime"] = format_time(80)
    site.put(NODE, down)
    assert [second_pass_outcome(site, 109), second_pass_outcome(site, 110)] == [None, "ac"]


@pytest.mark.parametrize("gate", ["TASFailedNodeReplacement", "TASReplaceNodeOnNodeTaints"])
def test_replacement_can_be_turned_off(gate):
    site = running(gates_off=[gate])
    site.node("b1/r1/b", 1, taints=taint())
    site.delete(POD, "job-1")
    assert second_pass_outcome(site) is None


@pytest.mark.parametrize(("ungated", "outcome"), [(True, None), (False, "b")])
def test_a_lone_pod_moves_only_until_it_is_ungated(ungated, outcome):
    site = Site(SPARE)
    site.admit("pod", pod_set(1), owner="Pod")
    if ungated:
        site.pod("pod", "a", of="pod")
    site.delete(NODE, "a")
    assert second_pass_outcome(site) == outcome


def test_a_node_goes_by_its_hostname_label():
    site = Site({"b1/r1/long-name": (1, {"labels": {HOST: "a"}}), "b1/r1/b": 2})
    assert (site.admit("job", pod_set(1)), second_pass_outcome(site)) == ({"a": 1}, None)
    site.node("b1/r1/long-name", 1, {HOST: "a"}, ready=False)
    assert second_pass_outcome(site) == "b"


def test_a_decision_is_put_off_while_another_is_outstanding_and_made_again_if_it_was_lost():
    site = running()
    site.delete(NODE, "b")
    assert site.cache.run_second_pass(0, ["uid-job"]) == []
    for _ in range(2):
        site.reserve(site.reserved["job"])
        [amend] = site.cache.run_second_pass(0, ())
        assert shares(amend.admission.assignments[0]) == {"a": 1, "c": 1}


def test_one_spare_node_goes_to_the_workload_of_higher_priority():
    site = Site({"b1/r1/a": 2})
    for name, priority in (("low", 1), ("top", 9)):
        site.admit(name, pod_set(1))
        site.reserve(site.reserved[name]._replace(priority=priority))
    site.node("b1/r1/b", 1)
    site.delete(NODE, "a")
    decisions = [
        (type(each), each.workload.meta.name) for each in site.cache.run_second_pass(0, ())
    ]
    assert decisions == [(Amend, "top"), (Evict, "low")]


SLICES = {
    "part of a slice stays in its rack": (slices(4, "rack"), "aadd"),
    "inner slices stay whole": (layers(("rack", 4), (HOST, 2)), "aadd"),
    "a whole slice may go anywhere": (slices(2, HOST), "aaee"),
}


@pytest.mark.parametrize(("asked", "outcome"), SLICES.values(), ids=SLICES)
def test_slices_stay_together(asked, outcome):
    site = Site({"b1/r1/a": 2, "b1/r1/b": 2})
    site.admit("job", pod_set(4, required="block", **asked))
    for path, cpus in {"b1/r1/c": 1, "b1/r1/d": 4, "b1/r2/e": 2}.items():
        site.node(path, cpus)
    site.delete(NODE, "b")
    assert second_pass_outcome(site) == outcome


def test_a_leaders_replacement_stays_with_its_workers():
    site, team = (
        Site({"b1/r1/a": 1, "b1/r1/b": {"cpu": 2}}),
        {"required": "rack", "podSetGroupName": "t"},
    )
    sets = pod_set(1, 2, "leader", **team), pod_set(1, **team)
    assert site.admit("job", *sets) == [{"b": 1}, {"a": 1}]
    site.node("b1/r1/c", 8)
    site.node("b1/r2/d", 2)
    site.delete(NODE, "b")
    assert second_pass_outcome(site) == "c a"


@pytest.mark.parametrize(
    ("volume", "outcome"), [((HOST, "b", "d"), "ad"), ((HOST, "b"), "evicted")]
)
def test_a_replacement_must_reach_the_pods_volume(volume, outcome):
    site = running(owner="StatefulSet")
    site.node("b1/r1/d", 2)
    site.stateful_set("job", {0: (HOST, "a"), 1: volume})
    site.delete(NODE, "b")
    assert second_pass_outcome(site).startswith(outcome)


def test_after_scaling_down_the_slots_follow_the_pods_that_stay():
    site = running(owner="StatefulSet")
    site.delete(POD, "job-0")
    record = site.reserved["job"]
    [assignment] = record.admission.assignments
    site.reserve(
        admitted(
            record,
            [
                assignment._replace(
                    count=1, topology=encode(decode(assignment.topology).truncated(1))
                )
            ],
        )
    )
    assert [second_pass_outcome(site), second_pass_outcome(site)] == ["b", None]


LATE_VOLUMES = {
    "within reach": ((HOST, "b"), None),
    "elsewhere in the rack": ((HOST, "c"), "ac"),
    "beside another pod, with no room": ((HOST, "a"), None),
    "outside the required rack": ((HOST, "z"), None),
}


@pytest.mark.parametrize(("volume", "outcome"), LATE_VOLUMES.values(), ids=LATE_VOLUMES)
def test_a_vacant_slot_follows_a_volume_that_was_bound_after_the_admission(volume, outcome):
    site = running(owner="StatefulSet")
    site.stateful_set("job", {0: (HOST, "a"), 1: volume})
    assert second_pass_outcome(site) is None
    site.delete(POD, "job-1")
    assert [second_pass_outcome(site), second_pass_outcome(site)] == [outcome, None]


def test_before_any_pod_runs_all_slots_can_follow_a_volume_to_another_rack():
    site = Site(SPARE)
    site.admit("job", pod_set(1, required="rack"), owner="StatefulSet")
    assert second_pass_outcome(site) is None
    site.stateful_set("job", {0: (HOST, "z")})
    assert [second_pass_outcome(site), second_pass_outcome(site)] == ["z", None]


def test_the_second_pass_waits_for_the_checks_and_then_for_the_nodes_that_they_name():
    site, record = Site({"b1/r1/a": 2}), workload("job", pod_set(2, required="rack"))
    [first_pass] = site.place(record, delayed=["racked"])
    assert (first_pass.topology, first_pass.delayed_topology) == (None, "Pending")
    record = admitted(record, [first_pass])._replace(conditions={})
    site.reserve(record._replace(checks=(AdmissionCheckState("nodes", "Pending", 0),)))
    assert second_pass_outcome(site) is None
    update = {"name": "main", "nodeSelector": {"order": "mine"}}
    site.reserve(
        record._replace(
            checks=(AdmissionCheckState("nodes", "Ready", 0, pod_set_updates=(update,)),)
        )
    )
    assert second_pass_outcome(site) is None
    site.node("b1/r2/b", 4, {"order": "mine"})
    assert second_pass_outcome(site) == "bb"
    assert site.reserved["job"].admission.assignments[0].delayed_topology == "Ready"


def test_a_new_pod_of_a_stateful_set_costs_no_look_at_its_nodes_until_one_changes(monkeypatch):
    site, looks = Site(SPARE), []
    site.stateful_set("web", {}, volumeClaimTemplates=[])
    site.admit("web", pod_set(2, required="rack"), owner="StatefulSet")
    assert second_pass_outcome(site) is None
    look = NodeUsage.nodes_with_hostname
    monkeypatch.setattr(NodeUsage, "nodes_with_hostname", lambda *a: looks.append(a) or look(*a))
    site.pod("web-0", "a", of="web", labels={names.MANAGED: "true"})
    assert (second_pass_outcome(site), looks) == (None, [])
    site.delete(NODE, "b")
    assert second_pass_outcome(site) == "ac"
