"""Round trips between the API versions, on random objects that are drawn from the CRDs' schemas."""

import json
import random

import pytest

from pykueue.api.conversion import ConversionError, convert
from pykueue.api.models import KINDS, model_for
from pykueue.api.schema import custom_resource_definitions
from pykueue.api.topology_assignment import Placement, encode

OLD, NEW = "kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1beta2"
STOWED = "kueue.x-k8s.io/v1beta2-fields"
SCHEMAS = {
    (crd["spec"]["names"]["kind"], version["name"]): version["schema"]["openAPIV3Schema"]
    for crd in custom_resource_definitions()
    for version in crd["spec"]["versions"]
}
CONVERTED = [kind for kind, declared in KINDS.items() if declared.converted]
REFERENCES = [
    {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"},
    {"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "high"},
]


def placement(rng, schema):
    nodes = range(rng.randrange(30))
    domains = [([f"r{rng.randrange(3)}", f"n-{n}"], rng.randint(1, 2)) for n in nodes]
    if "slices" in schema["properties"]:
        return encode(Placement(("rack", "host"), tuple(domains)))
    return {"levels": ["rack", "host"], "domains": [{"values": v, "count": n} for v, n in domains]}


def cluster_source(rng, schema):
    name = rng.choice(sorted(schema["properties"]))
    return {name: sample(rng, schema["properties"][name])}


# Fields that CEL rules or the webhook narrow further than their schema shows.
SPECIAL = {
    "topologyAssignment": placement,
    "clusterSource": cluster_source,
    "priorityClassRef": lambda rng, _: rng.choice(REFERENCES),
    "template": lambda *_: {"spec": {"containers": [{"name": "c", "future": 1}]}},
    "metadata": lambda rng, _: rng.choice([{"name": "a"}, {"annotations": {"a": "b"}}]),
}
# Required by v1beta1 alone. A Workload without them means nothing.
ALWAYS = ["metadata", "spec", "podSets", "clusterQueue", "podSetAssignments", "name"]


def sample(rng, schema, name=""):
    """Return a random value that the schema allows, with the API server's defaults filled in."""
    if name in SPECIAL:
        return SPECIAL[name](rng, schema)
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if "properties" in schema:
        needed = [*schema.get("required", ()), *ALWAYS]
        return {
            field: sample(rng, each, field)
            for field, each in schema["properties"].items()
            if field in needed or "default" in each or rng.random() < 0.75
        }
    match schema.get("format") or schema.get("type"):
        case "array":
            count = rng.randint(schema.get("minItems", 0), 2)
            return [sample(rng, schema["items"]) for _ in range(count)]
        case "object":
            return {"key": sample(rng, schema["additionalProperties"])}
        case "date-time":
            return "2030-01-02T03:04:05Z"
        case "boolean":
            return rng.random() < 0.5
        case "string":
            return f"a{rng.randrange(10**9)}"
    return rng.randint(1, 9)


def samples(kind, version):
    for seed in range(150):
        obj = sample(random.Random(seed), SCHEMAS[kind, version])
        yield obj | {"apiVersion": f"kueue.x-k8s.io/{version}", "kind": kind}


@pytest.mark.parametrize("kind", CONVERTED)
def test_any_v1beta2_object_is_valid_as_v1beta1_and_comes_back_whole(kind):
    for obj in samples(kind, "v1beta2"):
        before = json.dumps(obj)
        older = convert(obj, OLD)
        assert json.dumps(obj) == before
        model_for(kind, "v1beta1").model_validate(older)
        assert convert(older, NEW) == obj


@pytest.mark.parametrize("kind", CONVERTED)
def test_any_v1beta1_object_keeps_its_meaning(kind):
    for obj in samples(kind, "v1beta1"):
        newer = convert(obj, NEW)
        assert convert(convert(newer, OLD), NEW) == newer
        assert stray_fields(newer, SCHEMAS[kind, "v1beta2"]) == []


def stray_fields(value, schema):
    """Return the fields that the schema lacks, which the API server would prune."""
    if isinstance(value, list):
        return [name for item in value for name in stray_fields(item, schema["items"])]
    known = schema.get("properties")
    return [
        stray
        for name in (value if known else ())
        for stray in (stray_fields(value[name], known[name]) if name in known else [name])
    ]


def test_any_v1beta1_workload_comes_back_whole():
    for obj in samples("Workload", "v1beta1"):
        back = convert(convert(obj, NEW), OLD)
        back["spec"].setdefault("priorityClassSource", "")  # the API server's default
        assert back == obj


def pruned(rng, value):
    """Drop some fields at random, as server-side apply does. Lists without names are atomic."""
    if isinstance(value, list):
        return [pruned(rng, v) | {"name": v["name"]} if "name" in named(v) else v for v in value]
    if isinstance(value, dict):
        return {name: pruned(rng, each) for name, each in value.items() if rng.random() < 0.85}
    return value


def named(item):
    return item if isinstance(item, dict) else {}


@pytest.mark.parametrize("kind", CONVERTED)
@pytest.mark.parametrize(("version", "target"), [("v1beta1", NEW), ("v1beta2", OLD)])
def test_part_of_an_object_can_be_converted(kind, version, target):
    rng = random.Random(0)
    for obj in samples(kind, version):
        obj |= {place: pruned(rng, obj[place]) for place in ("spec", "status") if place in obj}
        assert stray_fields(convert(obj, target), SCHEMAS[kind, target.partition("/")[2]]) == []


RULES = {"admissionChecks": [{"name": "a"}]}
KUBE_CONFIG = {"kubeConfig": {"location": "s", "locationType": "Secret"}}
SPELLINGS = [
    ("ClusterQueue", "spec", {"cohort": "c"}, {"cohortName": "c"}),
    ("ClusterQueue", "spec", {"admissionChecks": ["a", "a"]}, {"admissionChecksStrategy": RULES}),
    (
        "ClusterQueue",
        "spec",
        {"admissionChecks": ["a"], "admissionChecksStrategy": {"admissionChecks": [{"name": "b"}]}},
        {"admissionChecksStrategy": RULES},
    ),
    ("ClusterQueue", "spec", {"admissionChecks": [], "admissionChecksStrategy": {}}, {}),
    (
        "ClusterQueue",
        "spec",
        {"flavorFungibility": {"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"}},
        {"flavorFungibility": dict.fromkeys(["whenCanBorrow", "whenCanPreempt"], "MayStopSearch")},
    ),
    ("LocalQueue", "status", {"flavorUsage": [], "flavors": []}, {"flavorsUsage": []}),
    ("MultiKueueCluster", "spec", KUBE_CONFIG, {"clusterSource": KUBE_CONFIG}),
    (
        "Workload",
        "spec",
        {"priorityClassName": "high", "priorityClassSource": "scheduling.k8s.io/priorityclass"},
        {"priorityClassRef": REFERENCES[1]},
    ),
    (
        "Workload",
        "status",
        {"accumulatedPastExexcutionTimeSeconds": 0},
        {"accumulatedPastExecutionTimeSeconds": 0},
    ),
    ("Topology", "spec", {"levels": []}, {"levels": []}),
]


@pytest.mark.parametrize(("kind", "place", "old", "new"), SPELLINGS)
def test_v1beta2_spellings(kind, place, old, new):
    converted = convert({"apiVersion": OLD, "kind": kind, place: old}, NEW)
    assert converted == {"apiVersion": NEW, "kind": kind, place: new}


def workload(stowed="", **fields):
    metadata = {"name": "w", "annotations": {STOWED: stowed}}
    return {"apiVersion": OLD, "kind": "Workload", "metadata": metadata} | fields


def test_the_annotation_restores_only_the_fields_that_it_is_for():
    stowed = {"spec": {"active": True}, "status": {"admission": {}}, "topologyRequests": {"x": {}}}
    converted = convert(workload(json.dumps(stowed), spec={"active": False}), NEW)
    assert (converted["spec"], converted.get("status")) == ({"active": False}, None)


UNEVEN = {"levels": ["a", "b"], "domains": [{"values": ["x"], "count": 1}]}
FAULTS = {
    "unknown version": (workload(apiVersion="kueue.x-k8s.io/v1alpha1"), "v1alpha1"),
    "wrong type": (workload(spec=1), "Workload 'w' .* malformed"),
    "an edited annotation": (workload('{"spec": {"preemptionGates": 1}}'), STOWED),
    "a garbled annotation": (workload("{"), STOWED),
    "too few values": (
        workload(status={"admission": {"podSetAssignments": [{"topologyAssignment": UNEVEN}]}}),
        "a value for each level",
    ),
}


@pytest.mark.parametrize(("obj", "message"), FAULTS.values(), ids=FAULTS)
def test_faults(obj, message):
    with pytest.raises(ConversionError, match=message):
        convert(obj, NEW)
