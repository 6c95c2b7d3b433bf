"""What the API refuses in a Topology, in a flavor that names one, and in a topology request."""

import json

import pytest

from e2e.support.topology import (
    BLOCK,
    GROUP,
    PREFERRED,
    RACK,
    REQUIRED,
    SLICE_LAYERS,
    SLICE_LEVEL,
    SLICE_SIZE,
    UNCONSTRAINED,
    levels_of,
    pod_set,
)
from e2e.support.world import template
from pykueue.sandbox.client import RequestError
from pykueue.sandbox.nodes import HOSTNAME


def accepts(action, *args, **fields):
    try:
        action(*args, **fields)
    except RequestError as error:
        assert error.code in (400, 403, 422), error
        return False
    return True


def layers(*pairs):
    return json.dumps([{"topology": level, "size": size} for level, size in pairs])


SLICED = {REQUIRED: BLOCK, SLICE_LEVEL: RACK}
BAD_ANNOTATIONS = {
    "required and preferred": {REQUIRED: RACK, PREFERRED: BLOCK},
    "preferred and unconstrained": {PREFERRED: RACK, UNCONSTRAINED: "true"},
    "a level that is no label name": {REQUIRED: "not a label"},
    "unconstrained is no boolean": {UNCONSTRAINED: "perhaps"},
    "a slice level without a size": SLICED,
    "a slice size without a level": {REQUIRED: BLOCK, SLICE_SIZE: "2"},
    "a slice size of zero": SLICED | {SLICE_SIZE: "0"},
    "a slice size in words": SLICED | {SLICE_SIZE: "two"},
    "a slice larger than the pod set": SLICED | {SLICE_SIZE: "5"},
    "a group without a level": {GROUP: "team"},
    "a group named by a number": {REQUIRED: RACK, GROUP: "7"},
    "a group with slices": SLICED | {SLICE_SIZE: "2", GROUP: "team"},
    "layers that are not JSON": {SLICE_LAYERS: "rack=2"},
    "no layers": {SLICE_LAYERS: "[]"},
    "a level in two layers": {SLICE_LAYERS: layers((RACK, 4), (RACK, 2))},
    "layers that do not divide": {SLICE_LAYERS: layers((RACK, 4), (HOSTNAME, 3))},
    "layers and a slice level": SLICED | {SLICE_SIZE: "2", SLICE_LAYERS: layers((RACK, 2))},
}
GOOD_ANNOTATIONS = {
    "a level that no Topology has": {REQUIRED: "example.com/row"},
    "slices": SLICED | {SLICE_SIZE: "4"},
    "slices alone": {SLICE_LEVEL: RACK, SLICE_SIZE: "2"},
    "layers": {PREFERRED: BLOCK, SLICE_LAYERS: layers((RACK, 4), (HOSTNAME, 2))},
}


def test_a_topology_needs_one_to_sixteen_distinct_levels_with_any_hostname_last(world):
    many = [f"level-{i}" for i in range(17)]
    cases = {
        "one": [RACK],
        "sixteen": many[:16],
        "none": [],
        "seventeen": many,
        "repeated": [RACK, BLOCK, RACK],
        "hostname-first": [HOSTNAME, RACK],
        "no-label": ["not a label"],
    }
    accepted = [
        name
        for name, labels in cases.items()
        if accepts(world.make, "Topology", name, levels=levels_of(*labels))
    ]
    assert accepted == ["one", "sixteen"]


def test_a_flavor_with_a_topology_needs_node_labels_and_keeps_them_for_good(world):
    assert not accepts(world.flavor, "bare", topologyName="any")
    flavor = world.flavor("racked", topologyName="any", nodeLabels={"pool": "x"})
    edits = {
        "another topology": {"topologyName": "other"},
        "no topology": {"topologyName": None},
        "labels": {"nodeLabels": {"pool": "y"}},
        "tolerations": {"tolerations": [{"key": "k", "operator": "Exists"}]},
        "taints": {"nodeTaints": [{"key": "k", "effect": "NoSchedule"}]},
    }
    accepted = [k for k, spec in edits.items() if accepts(world.kube.patch, flavor, {"spec": spec})]
    assert accepted == ["taints"]


def test_a_job_with_contradictory_or_malformed_topology_annotations_is_refused(world):
    accepted = [
        name
        for index, (name, annotations) in enumerate((BAD_ANNOTATIONS | GOOD_ANNOTATIONS).items())
        if accepts(world.job, f"job-{index}", pods=4, pod=template(annotations=annotations))
    ]
    assert accepted == list(GOOD_ANNOTATIONS)


@pytest.mark.parametrize(
    "kind", ["pod", "pytorchjob", pytest.param("statefulset", marks=pytest.mark.beyond)]
)
def test_other_kinds_of_job_follow_the_same_rules(world, kind):
    make = getattr(world, kind)
    assert accepts(make, "good", pod=template(annotations={REQUIRED: RACK}))
    assert not accepts(make, "bad", pod=template(annotations={REQUIRED: RACK, PREFERRED: RACK}))


def test_a_leader_and_its_workers_must_agree_on_their_group_and_level(world):
    def accepted(name, leader):
        worker = template(annotations={REQUIRED: RACK, GROUP: "team"})
        leader = template(annotations=leader)
        return accepts(world.leaderworkerset, name, size=3, leader=leader, worker=worker)

    assert accepted("same", {REQUIRED: RACK, GROUP: "team"})
    assert not accepted("other-level", {REQUIRED: BLOCK, GROUP: "team"})
    assert not accepted("other-mode", {PREFERRED: RACK, GROUP: "team"})
    assert not accepted("other-group", {REQUIRED: RACK, GROUP: "rival"})
    assert not accepted("no-group", {REQUIRED: RACK})


def test_a_workloads_slices_need_both_a_level_and_a_positive_size(world):
    def accepted(name, **request):
        return accepts(world.workload, name, podSets=[pod_set(4, required=BLOCK, **request)])

    assert accepted("both", podSetSliceRequiredTopology=RACK, podSetSliceSize=2)
    assert not accepted("no-size", podSetSliceRequiredTopology=RACK)
    assert not accepted("no-level", podSetSliceSize=2)
    assert not accepted("zero", podSetSliceRequiredTopology=RACK, podSetSliceSize=0)
