import pytest

from pykueue.sandbox.nodes import RACK, node
from pykueue.sandbox.simulated.packing import ImpossibleError, PodSet, Room, node_for, pack

GPU = "nvidia.com/gpu"


def pods(count=1, requests=None, **spec):
    return PodSet("main", spec, {"pods": 1} | (requests or {}), count)


def affinity(*terms):
    terms = [{"matchExpressions": [dict(zip(FIELDS, rule, strict=False))]} for rule in terms]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"nodeAffinity": required}


FIELDS = "key", "operator", "values"
NODES_NEEDED = {
    "pods share a node": ([pods(4, {GPU: 4})], 2),
    "a remainder needs a node": ([pods(3, {GPU: 3})], 2),
    "the scarcest resource decides": ([pods(4, {GPU: 1, "cpu": 90_000})], 4),
    "a node holds 110 pods": ([pods(111)], 2),
    "pod sets share a node": ([pods(1, {GPU: 8}), pods(1, {"cpu": 1000})], 1),
    "unless their selectors differ": (
        [pods(nodeSelector={"zone": "a"}), pods(nodeSelector={"zone": "b"})],
        2,
    ),
    "any accelerator will do": ([pods(3, {"google.com/tpu": 4})], 2),
}


@pytest.mark.parametrize(("pod_sets", "expected"), NODES_NEEDED.values(), ids=NODES_NEEDED)
def test_as_many_nodes_are_added_as_the_pods_need(pod_sets, expected):
    rooms = []
    assert pack(pod_sets, rooms, lambda each: Room(node_for(each, "new", {})))
    assert len(rooms) == expected


@pytest.mark.parametrize(
    ("spec", "tolerations", "fits"),
    [
        ({}, [], True),
        ({"unschedulable": True}, [], False),
        ({"taints": [{"key": "a", "effect": "NoSchedule"}]}, [], False),
        ({"taints": [{"key": "a", "effect": "NoSchedule"}]}, [{"operator": "Exists"}], True),
    ],
)
def test_a_node_that_exists_is_used_if_it_takes_the_pod(spec, tolerations, fits):
    rooms = [Room(node("old", {}, {}, **spec))]
    assert pack([pods(tolerations=tolerations)], rooms, lambda each: None) == fits


LABELS = {
    "the selector wins": ({"nodeSelector": {RACK: "r9"}}, RACK, "r9"),
    "In": ({"affinity": affinity(("zone", "In", ["a", "b"]))}, "zone", "a"),
    "Exists": ({"affinity": affinity(("spot", "Exists"))}, "spot", "true"),
    "NotIn": ({"affinity": affinity((RACK, "NotIn", ["own"]))}, RACK, None),
    "DoesNotExist": ({"affinity": affinity((RACK, "DoesNotExist"))}, RACK, None),
    "Gt": ({"affinity": affinity(("generation", "Gt", ["4"]))}, "generation", "5"),
    "the second term": (
        {"nodeSelector": {"a": "1"}, "affinity": affinity(("a", "In", ["2"]), ("b", "Exists"))},
        "b",
        "true",
    ),
}


@pytest.mark.parametrize(("spec", "label", "value"), LABELS.values(), ids=LABELS)
def test_a_new_node_has_the_labels_that_its_pod_selects(spec, label, value):
    assert node_for(pods(**spec), "new", {RACK: "own"})["metadata"]["labels"].get(label) == value


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (pods(1, {GPU: 9}), "requests 9 nvidia.com/gpu, and the sandbox's largest node has 8"),
        (pods(1, {"hugepages-2Mi": 1 << 21}), "requests 2Mi hugepages-2Mi, .* has none"),
        (pods(nodeSelector={"kubernetes.io/hostname": "other"}), "No new node can meet"),
    ],
)
def test_a_pod_that_no_node_can_hold_is_named(wanted, message):
    with pytest.raises(ImpossibleError, match=message):
        node_for(wanted, "new", {})
