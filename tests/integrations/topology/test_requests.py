"""Topology annotations become a topologyRequest, or faults that name the annotation."""

import json

import pytest

from pykueue.integrations.topology.requests import (
    GROUP,
    PREFERRED,
    REQUIRED,
    SLICE_LAYERS,
    SLICE_LEVEL,
    SLICE_SIZE,
    UNCONSTRAINED,
    topology_faults,
    topology_request,
)


def template(annotations):
    return {"metadata": {"annotations": annotations}}


def layers(*pairs):
    return {SLICE_LAYERS: json.dumps([{"topology": level, "size": size} for level, size in pairs])}


SLICED = {SLICE_LEVEL: "rack", SLICE_SIZE: "2"}
GROUPED = {REQUIRED: "rack", GROUP: "team"}
REQUESTS = {
    "nothing": ({}, None),
    "required": ({REQUIRED: "rack"}, {"required": "rack"}),
    "preferred": ({PREFERRED: "rack"}, {"preferred": "rack"}),
    "unconstrained": ({UNCONSTRAINED: "True"}, {"unconstrained": True}),
    "not unconstrained": ({UNCONSTRAINED: "0"}, {"unconstrained": False}),
    "slices": (SLICED, {"podSetSliceRequiredTopology": "rack", "podSetSliceSize": 2}),
    "layers": (
        layers(("rack", 4)),
        {"podsetSliceRequiredTopologyConstraints": [{"topology": "rack", "size": 4}]},
    ),
}


@pytest.mark.parametrize(("annotations", "request_"), REQUESTS.values(), ids=REQUESTS)
def test_valid_annotations_become_a_request(annotations, request_):
    assert topology_request(template(annotations)) == request_
    assert topology_faults([("spec.template", template(annotations), 4)]) == []


def test_a_request_carries_its_group_and_the_labels_that_give_ranks():
    assert topology_request(template(GROUPED), "index", "job", 2) == {
        "required": "rack",
        "podSetGroupName": "team",
        "podIndexLabel": "index",
        "subGroupIndexLabel": "job",
        "subGroupCount": 2,
    }


FAULTS = {
    "two modes": ({REQUIRED: "rack", PREFERRED: "rack"}, PREFERRED, "contradicts"),
    "no label": ({REQUIRED: "not a label"}, REQUIRED, "must name a node label"),
    "an empty level": ({PREFERRED: ""}, PREFERRED, "must name a node label"),
    "too long for a Workload": ({REQUIRED: "a" * 60 + "/rack"}, REQUIRED, "at most 63"),
    "no boolean": ({UNCONSTRAINED: "yes"}, UNCONSTRAINED, '"true" or "false"'),
    "no size": ({SLICE_LEVEL: "rack"}, SLICE_SIZE, "is needed with"),
    "no slice level": ({SLICE_SIZE: "2"}, SLICE_LEVEL, "is needed with"),
    **{
        f"a size of {size!r:.12}": (SLICED | {SLICE_SIZE: size}, SLICE_SIZE, "whole number")
        for size in ("0", "-1", "two", "2.0", " 2", "2\n", "\u0662", "2147483648", "9" * 5000)
    },
    "a slice too large": (SLICED | {SLICE_SIZE: "5"}, SLICE_SIZE, "larger than the pod set of 4"),
    **{
        f"layers of {text:.30}": ({SLICE_LAYERS: text}, SLICE_LAYERS, "JSON list")
        for text in ("", "rack=2", "[]", "7", "[7]", '{"size": 1}', '[{"size": 1}]', "[" * 5000)
    },
    "a layer's size in quotes": (layers(("rack", "2")), SLICE_LAYERS, "JSON list"),
    "four layers": (layers(*((level, 1) for level in "abcd")), SLICE_LAYERS, "1 to 3"),
    "a level twice": (layers(("rack", 4), ("rack", 2)), SLICE_LAYERS, "twice"),
    "layers that do not divide": (layers(("rack", 4), ("host", 3)), SLICE_LAYERS, "divided"),
    "a layer too large": (layers(("rack", 8)), SLICE_LAYERS, "larger than"),
    "layers and slices": (SLICED | layers(("rack", 2)), SLICE_LAYERS, "replaces"),
    "a group of one": (GROUPED, GROUP, "not 1"),
    "a numbered group": (GROUPED | {GROUP: "7"}, GROUP, "not a number"),
    "a group without a level": ({GROUP: "team"}, GROUP, "needs"),
    "a sliced group": (GROUPED | SLICED, GROUP, "cannot be sliced"),
}


@pytest.mark.parametrize(("annotations", "annotation", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_names_its_annotation_and_reading_survives_it(annotations, annotation, words):
    fault, *_ = topology_faults([("spec.template", template(annotations), 4)])
    assert fault.field == f"spec.template.metadata.annotations[{annotation}]"
    assert words in fault.message
    topology_request(template(annotations))


GROUPS = {
    "a leader and workers": ([(GROUPED, 1), (GROUPED, 3), ({}, 2)], None),
    "one pod, whose group is unknown": ([(GROUPED, None)], None),
    "no leader": ([(GROUPED, 2), (GROUPED, 3)], "exactly one pod"),
    "three": ([(GROUPED, 1)] * 3, "not 3"),
    "two levels": ([(GROUPED, 1), (GROUPED | {REQUIRED: "block"}, 3)], "the same level"),
    "two modes": ([(GROUPED, 1), ({GROUP: "team", PREFERRED: "rack"}, 3)], "the same level"),
}


@pytest.mark.parametrize(("members", "words"), GROUPS.values(), ids=GROUPS)
def test_a_group_is_a_leader_and_workers_that_agree(members, words):
    faults = topology_faults([("", template(annotations), count) for annotations, count in members])
    assert [words in fault.message for fault in faults] == ([True] * len(members) if words else [])
