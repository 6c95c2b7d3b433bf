import pytest

from pykueue.api.settings import Settings
from pykueue.api.validation import default_object, object_warnings, validate_object

QUOTA = "spec.resourceGroups[0].flavors[0].resources[0]"
SHARED = {"cohortName": "team", "parentName": "team"}
POLICY = {"concurrentAdmissionPolicy": {"migration": {"mode": "TryPreferredFlavors"}}}


def group(flavors=("f",), covered=("cpu",), **quota):
    resources = [{"name": name, "nominalQuota": 2} | quota for name in covered]
    return {
        "coveredResources": list(covered),
        "flavors": [{"name": name, "resources": resources} for name in flavors],
    }


def groups(*entries):
    return {"resourceGroups": list(entries)}


def many(prefix, count):
    return [f"{prefix}-{index}" for index in range(count)]


def faulty_fields(kind, spec, before=None):
    old = None if before is None else {"kind": kind, "spec": before}
    return [fault.field for fault in validate_object({"kind": kind, "spec": spec}, old, Settings())]


QUOTAS = {
    "nothing": ({}, []),
    "limits with others to share": (groups(group(borrowingLimit=0, lendingLimit="2")) | SHARED, []),
    "negative": (groups(group(nominalQuota="-1m")), [f"{QUOTA}.nominalQuota"]),
    "an exponent too large": (groups(group(nominalQuota="1e999999")), [f"{QUOTA}.nominalQuota"]),
    "borrowing alone": (groups(group(borrowingLimit=0)), [f"{QUOTA}.borrowingLimit"]),
    "lending alone": (groups(group(lendingLimit=1)), [f"{QUOTA}.lendingLimit"]),
    "negative limit": (groups(group(borrowingLimit=-1)) | SHARED, [f"{QUOTA}.borrowingLimit"]),
    "another resource": (groups(group() | {"coveredResources": ["memory"]}), [f"{QUOTA}.name"]),
    "bad name": (groups(group(covered=["a b"])), ["spec.resourceGroups[0].coveredResources[0]"]),
    "resource twice": (groups(group(), group("g")), ["spec.resourceGroups[1].coveredResources[0]"]),
    "flavor twice": (
        groups(group(), group(covered=["memory"])),
        ["spec.resourceGroups[1].flavors[0].name"],
    ),
    **{
        f"weight {weight}": ({"fairSharing": {"weight": weight}}, ["spec.fairSharing.weight"] * bad)
        for weight, bad in {0: 0, "2n": 0, "1n": 1, "1e-12": 1, -1: 1}.items()
    },
}


@pytest.mark.parametrize("kind", ["ClusterQueue", "Cohort"])
@pytest.mark.parametrize(("spec", "fields"), QUOTAS.values(), ids=QUOTAS)
def test_quota(kind, spec, fields):
    assert faulty_fields(kind, spec) == fields


def test_only_a_cohort_may_lend_more_than_its_own_quota():
    spec = groups(group(lendingLimit="2001m")) | SHARED
    assert faulty_fields("ClusterQueue", spec) == [f"{QUOTA}.lendingLimit"]
    assert faulty_fields("Cohort", spec) == []


def selector(**rule):
    return {"namespaceSelector": {"matchExpressions": [{"key": "a"} | rule]}}


def checked_on(flavor):
    return {"admissionChecksStrategy": {"admissionChecks": [{"name": "a", "onFlavors": [flavor]}]}}


RULE = "spec.namespaceSelector.matchExpressions[0]"
ON_FLAVOR = "spec.admissionChecksStrategy.admissionChecks[0].onFlavors[0]"
CLUSTER_QUEUES = {
    "a selector": (selector(operator="In", values=["b", ""]), []),
    "In without values": (selector(operator="In"), [f"{RULE}.values"]),
    "Exists with values": (selector(operator="Exists", values=["b"]), [f"{RULE}.values"]),
    "unknown operator": (selector(operator="Gt", values=["1"]), [f"{RULE}.operator"]),
    "a check on its flavor": (groups(group()) | checked_on("f"), []),
    "a check on another": (groups(group()) | checked_on("g"), [ON_FLAVOR]),
    "512 quotas in a group": (groups(group(many("f", 64), many("r", 8))), []),
    "more": (groups(group(many("f", 57), many("r", 9))), ["spec.resourceGroups[0]"]),
    "too many flavors": (
        groups(*(group(many(name, 52), [name]) for name in "abcde")),
        ["spec.resourceGroups"],
    ),
}


@pytest.mark.parametrize(("spec", "fields"), CLUSTER_QUEUES.values(), ids=CLUSTER_QUEUES)
def test_cluster_queues(spec, fields):
    assert faulty_fields("ClusterQueue", spec) == fields


def test_an_update_is_refused_only_for_faults_that_it_brings():
    broken = groups(group()) | checked_on("g")
    assert faulty_fields("ClusterQueue", broken | {"stopPolicy": "Hold"}, broken) == []
    assert faulty_fields("ClusterQueue", broken | checked_on("h"), broken) == [ON_FLAVOR]


def test_concurrent_admission_is_named_as_without_effect_and_is_fixed():
    [warning] = object_warnings({"kind": "ClusterQueue", "spec": POLICY}, None)
    assert warning.startswith("spec.concurrentAdmissionPolicy has no effect")
    assert faulty_fields("ClusterQueue", POLICY, {}) == ["spec.concurrentAdmissionPolicy"]


TAINT = {"key": "a", "effect": "NoSchedule"}
FLAVORS = {
    "one key, two effects": ({"nodeTaints": [TAINT, TAINT | {"effect": "NoExecute"}]}, []),
    "a taint twice": ({"nodeTaints": [TAINT, TAINT | {"value": "b"}]}, ["spec.nodeTaints[1]"]),
    "taint key": ({"nodeTaints": [TAINT | {"key": ""}]}, ["spec.nodeTaints[0].key"]),
    "taint value": ({"nodeTaints": [TAINT | {"value": "-"}]}, ["spec.nodeTaints[0].value"]),
    "label": ({"nodeLabels": {"a": "b c"}}, ["spec.nodeLabels"]),
    "any taint": ({"tolerations": [{"operator": "Exists"}]}, []),
    "toleration key": ({"tolerations": [{"key": "a/b/c"}]}, ["spec.tolerations[0].key"]),
}


@pytest.mark.parametrize(("spec", "fields"), FLAVORS.values(), ids=FLAVORS)
def test_flavors(spec, fields):
    assert faulty_fields("ResourceFlavor", spec) == fields


@pytest.mark.parametrize("kind", ["ClusterQueue", "ResourceFlavor"])
def test_the_finalizer_is_added_once_and_only_at_creation(kind):
    obj = {"kind": kind, "metadata": {"finalizers": ["other"]}}
    default_object(obj, obj, Settings())
    assert obj["metadata"]["finalizers"] == ["other"]
    default_object(obj, None, Settings())
    default_object(obj, None, Settings())
    assert obj["metadata"]["finalizers"] == ["other", "kueue.x-k8s.io/resource-in-use"]
