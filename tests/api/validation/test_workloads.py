import pytest

from pykueue.api.objects import merged
from pykueue.api.settings import Settings
from pykueue.api.validation import default_object, object_warnings, validate_object

SET = "spec.podSets[0]"
ASSIGNMENT = "status.admission.podSetAssignments[0]"
GATED_BY = "kueue.x-k8s.io/admission-gated-by"
GATES = f"metadata.annotations[{GATED_BY}]"


def pod_set(container=None, metadata=None, **fields):
    container = {"name": "c", "resources": {"requests": {"cpu": "1"}}} | (container or {})
    template = {"spec": {"containers": [container]}} | ({"metadata": metadata} if metadata else {})
    return {"name": "main", "count": 2, "template": template} | fields


def sets(*pod_sets):
    return {"spec": {"podSets": list(pod_sets)}}


def asking(**requests):
    return sets(pod_set({"resources": {"requests": requests}}))


def sliced(**request):
    return sets(pod_set(topologyRequest=request))


def gated(text):
    return {"metadata": {"annotations": {GATED_BY: text}}}


def reserved(**assignment):
    given = {"name": "main", "count": 2, "resourceUsage": {"cpu": "2"}} | assignment
    admission = {"clusterQueue": "q", "podSetAssignments": [given]}
    conditions = [{"type": "QuotaReserved", "status": "True"}]
    return {"status": {"admission": admission, "conditions": conditions}}


def reclaimed(count, name="main"):
    return {"status": {"reclaimablePods": [{"name": name, "count": count}]}}


def check(state, **update):
    entry = {"name": "a", "state": state, "podSetUpdates": [{"name": "main"} | update]}
    return {"status": {"admissionChecks": [entry]}}


PENDING = {"kind": "Workload", "metadata": {"name": "w"}} | sets(pod_set())
RUNNING = merged(PENDING, reserved())
REQUESTS = f"{SET}.template.spec.containers[0].resources.requests"
SLICE_SIZE = f"{SET}.topologyRequest.podSetSliceSize"
UPDATE = "status.admissionChecks[0].podSetUpdates[0]"
NEGATIVE_POD = {"spec": {"containers": [], "resources": {"limits": {"cpu": -1}}}}

NEW = {
    "plain": ({}, None),
    "a negative request": (asking(cpu="-1"), f"{REQUESTS}[cpu]"),
    "a request for pods": (asking(pods="1"), f"{REQUESTS}[pods]"),
    "no quantity": (asking(cpu="lots"), f"{REQUESTS}[cpu]"),
    "a negative pod limit": (
        sets(pod_set(template=NEGATIVE_POD)),
        f"{SET}.template.spec.resources.limits[cpu]",
    ),
    "a bad label": (
        sets(pod_set(metadata={"labels": {"a": "b c"}})),
        f"{SET}.template.metadata.labels",
    ),
    "annotations too large": (
        sets(pod_set(metadata={"annotations": {"Example.com/a": "é" * 2**17}})),
        f"{SET}.template.metadata.annotations",
    ),
    "two minimums": (sets(pod_set(minCount=1), pod_set(name="b", minCount=1)), "spec.podSets"),
    "slices": (sliced(podSetSliceRequiredTopology="rack", podSetSliceSize=1), None),
    "no slice size": (sliced(podSetSliceRequiredTopology="rack"), SLICE_SIZE),
    "no slice level": (sliced(podSetSliceSize=1), SLICE_SIZE),
    "empty slices": (sliced(podSetSliceRequiredTopology="rack", podSetSliceSize=0), SLICE_SIZE),
    "gates": (gated("a.com/x, b.com/y/z"), None),
    "a gate without a domain": (gated("approval"), GATES),
    "a gate twice": (gated("a.com/x,a.com/x"), GATES),
    "an empty gate": (gated("a.com/x,"), GATES),
    "an admission": (reserved(), None),
    "for another pod set": (reserved(name="other"), f"{ASSIGNMENT}.name"),
    "uneven usage": (reserved(resourceUsage={"gpu": "3"}), f"{ASSIGNMENT}.resourceUsage[gpu]"),
    "reclaiming too many": (reclaimed(3), "status.reclaimablePods[main].count"),
    "reclaiming from nothing": (reclaimed(1, "x"), "status.reclaimablePods[x].name"),
    "a bad update": (check("Ready", nodeSelector={"a b": "c"}), f"{UPDATE}.nodeSelector"),
    "an update of nothing": (check("Ready", name="x"), f"{UPDATE}.name"),
}


def faulty_fields(obj, old=None, *disabled):
    settings = Settings(disabled_gates=frozenset(disabled))
    return [fault.field for fault in validate_object(obj, old, settings)]


@pytest.mark.parametrize(("patch", "field"), NEW.values(), ids=NEW)
def test_a_new_workload(patch, field):
    assert faulty_fields(merged(PENDING, patch)) == ([field] if field else [])


@pytest.mark.parametrize(
    ("case", "gate"),
    [
        ("a negative request", "WorkloadValidateResourcesAreNonNegative"),
        ("a bad label", "WorkloadValidationForPodSetMetadata"),
        ("no slice size", "TASValidateWorkloadSliceSize"),
        ("a gate twice", "AdmissionGatedBy"),
    ],
)
def test_a_gate_turns_its_check_off(case, gate):
    assert faulty_fields(merged(PENDING, NEW[case][0]), None, gate) == []


RECLAIMED = merged(RUNNING, reclaimed(1))
READY = merged(RUNNING, check("Ready", labels={"a": "b"}))
NOMINATED = merged(PENDING, {"status": {"nominatedClusterNames": ["a"]}})
RELEASE = {"status": {"admission": None, "conditions": None, "reclaimablePods": None}}
REWRITTEN = pod_set(
    {"resources": {"requests": {"cpu": "1000m"}, "limits": {}}, "stdin": False},
    metadata={"creationTimestamp": None},
)

UPDATES = {
    "a pending one may change": (PENDING, sets(pod_set(count=9)), None),
    "more pods": (RUNNING, sets(pod_set(count=3)), f"{SET}.count"),
    "fewer pods": (RUNNING, sets(pod_set(count=1)), None),
    "another pod set": (RUNNING, sets(pod_set(), pod_set(name="b")), "spec.podSets"),
    "another request": (RUNNING, asking(cpu="2"), f"{SET}.template"),
    "a new topology": (RUNNING, sliced(required="rack"), f"{SET}.topologyRequest"),
    "as a typed client writes it": (RUNNING, sets(REWRITTEN), None),
    "usage spelt another way": (RUNNING, reserved(resourceUsage={"cpu": "2000m"}), None),
    "other usage": (RUNNING, reserved(resourceUsage={"cpu": "4"}), "status.admission"),
    "a new placement": (RUNNING, reserved(topologyAssignment={"levels": ["a"]}), None),
    "reserved without an admission": (RUNNING, {"status": {"admission": None}}, "status.admission"),
    "reclaiming more": (RECLAIMED, reclaimed(2), None),
    "reclaiming fewer": (RECLAIMED, reclaimed(0), "status.reclaimablePods[main].count"),
    "reclaiming none": (
        RECLAIMED,
        {"status": {"reclaimablePods": None}},
        "status.reclaimablePods[main]",
    ),
    "releasing the quota": (RECLAIMED, RELEASE, None),
    "updates of a ready check": (READY, check("Ready"), "status.admissionChecks[a].podSetUpdates"),
    "updates of a check that retries": (READY, check("Retry"), None),
    "a gate removed": (merged(PENDING, gated("a.com/x,a.com/y")), gated("a.com/y"), None),
    "a gate added": (PENDING, gated("a.com/x"), GATES),
    "a nominated cluster": (NOMINATED, {"status": {"clusterName": "a"}}, None),
    "another cluster": (NOMINATED, {"status": {"clusterName": "b"}}, "status.clusterName"),
    "a malformed one stops": (merged(RUNNING, asking(cpu=[])), {"spec": {"active": False}}, None),
    "1 becomes true": (merged(PENDING, asking(cpu=1)), asking(cpu=True), f"{REQUESTS}[cpu]"),
}


@pytest.mark.parametrize(("old", "patch", "field"), UPDATES.values(), ids=UPDATES)
def test_an_update(old, patch, field):
    assert faulty_fields(merged(old, patch), old) == ([field] if field else [])


def test_a_minimum_is_dropped_without_partial_admission():
    for disabled, expected in (((), 1), (("PartialAdmission",), None)):
        obj = merged(PENDING, sets(pod_set(minCount=1)))
        default_object(obj, None, Settings(disabled_gates=frozenset(disabled)))
        assert obj["spec"]["podSets"][0].get("minCount") == expected


def test_nulls_in_a_template_are_pruned():
    obj = merged(PENDING, sets(pod_set({"env": None, "resources": {"requests": {"cpu": None}}})))
    default_object(obj, None, Settings())
    assert obj["spec"] == asking()["spec"]


@pytest.mark.parametrize("spec", [None, 1, {"podSets": 1}, {"podSets": [1, {}, {"template": 1}]}])
def test_defaulting_leaves_malformed_objects_to_the_schema(spec):
    obj = {"kind": "Workload", "spec": spec}
    before = repr(obj)
    default_object(obj, None, Settings())
    assert repr(obj) == before


def test_a_typo_in_a_template_is_warned_of_once():
    obj = merged(PENDING, sets(pod_set({"resourcs": {}})))
    assert object_warnings(obj, None) == [
        f"{SET}.template.spec.containers[0]: unknown field 'resourcs' is ignored. "
        "Did you mean resources?"
    ]
    assert object_warnings(obj, obj) == object_warnings(PENDING, None) == []
