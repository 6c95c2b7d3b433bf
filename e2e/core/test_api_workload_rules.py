"""Our Workload CRD words its rules differently from Kueue's, and must refuse the same edits."""

import contextlib
import re
from itertools import cycle, product

import pytest
import yaml

from e2e.support.parallel import in_parallel
from e2e.support.waiting import eventually
from e2e.support.world import template
from pykueue.sandbox.client import RequestError, now
from tests.api.schema.kueue import ROOT, kueues_crds, needs_kueues_crds

RESERVED, ADMITTED = "QuotaReserved", "Admitted"
PENDING, ONLY_RESERVED = {RESERVED: "False"}, {RESERVED: "True", ADMITTED: "False"}
RUNNING = {ADMITTED: "True", RESERVED: "True"}
TRANSITIONS = [
    (None, None), ({}, RUNNING), (PENDING, ONLY_RESERVED), (ONLY_RESERVED, ONLY_RESERVED),
    (ONLY_RESERVED, RUNNING), (RUNNING, RUNNING), (RUNNING, PENDING), (RUNNING, None),
]  # fmt: skip
POD_CLASS = {"group": "scheduling.k8s.io", "kind": "PriorityClass"}
OWN_CLASS = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass"}
POD_SOURCE, OWN_SOURCE = "scheduling.k8s.io/priorityclass", "kueue.x-k8s.io/workloadpriorityclass"
REF, SOURCE, NAME = "priorityClassRef", "priorityClassSource", "priorityClassName"
LIMIT = "maximumExecutionTimeSeconds"
PRIORITIES = {
    "v1beta1": [{}, {SOURCE: POD_SOURCE}]
    + [{SOURCE: source, NAME: name} for source in (POD_SOURCE, OWN_SOURCE) for name in "ab"],
    "v1beta2": [{}]
    + [{REF: kind | {"name": name}} for kind in (POD_CLASS, OWN_CLASS) for name in "ab"],
}


def pairs(field, *values):
    return product([{}, *({field: value} for value in values)], repeat=2)


def edits(version):
    """Yield each change of each field, in each transition of the conditions.

    Each field has rules of its own, so one edit changes several fields at once. A side of an edit
    is the spec, the conditions, and how many pod sets the admission has.
    """
    for before, after in TRANSITIONS:
        for priority, queue, limit, assigned in zip(
            product(PRIORITIES[version], repeat=2),
            cycle(pairs("queueName", "a", "b")),
            cycle(pairs(LIMIT, 1, 2)),
            cycle([0, 1, 2, 1]),
        ):
            old, new = (priority[side] | queue[side] | limit[side] for side in (0, 1))
            yield (old, before, 1), (new, after, assigned)


def forbidden_fields(edit):
    """Return the fields that an edit changes and may not."""
    (old, before, _), (new, after, assigned) = edit

    def is_true(condition, *sides):
        return all((side or {}).get(condition) == "True" for side in sides)

    def differs(field):
        return old.get(field) != new.get(field)

    reserved, both_named = is_true(RESERVED, before), NAME in old and NAME in new
    both_refer = reserved and REF in old and REF in new
    forbidden = {
        "podSetAssignments": is_true(RESERVED, after) and assigned == 2,
        "queueName": is_true(RESERVED, before, after) and differs("queueName"),
        LIMIT: is_true(ADMITTED, before, after) and differs(LIMIT),
        SOURCE: reserved and differs(SOURCE),
        NAME: reserved and both_named and new[SOURCE] != OWN_SOURCE and differs(NAME),
        REF: reserved and (REF in old) != (REF in new),
        f"{REF}.group": both_refer and old[REF]["group"] != new[REF]["group"],
        f"{REF}.kind": both_refer and old[REF]["kind"] != new[REF]["kind"],
        f"{REF}.name": both_refer
        and new[REF]["kind"] == POD_CLASS["kind"]
        and old[REF]["name"] != new[REF]["name"],
    }
    return {field for field, is_forbidden in forbidden.items() if is_forbidden}


def fields_in(message):
    """Return the fields that the messages of the rules name."""
    return set(re.findall(r"([\w.]+) (?:is immutable|must have the same)", message))


def content(spec, conditions, assigned):
    pod_set = {"name": "main", "count": 1, "template": template()}
    found = {"spec": spec | {"priority": 1, "podSets": [pod_set]}}
    if conditions is not None:
        status = found["status"] = {}
        rest = {"reason": "Test", "message": "", "lastTransitionTime": now()}
        for kind, value in conditions.items():
            status.setdefault("conditions", []).append({"type": kind, "status": value} | rest)
        if assigned:
            given = [{"name": name} for name in ("main", "other")[:assigned]]
            status["admission"] = {"clusterQueue": "q", "podSetAssignments": given}
    return found


@contextlib.contextmanager
def served_alone(kube, source, version):
    """Serve one version of a Workload CRD in a group of its own.

    No webhook sees those objects, and one write sets the status too.
    """
    if source == "kueues":
        crd = kueues_crds()["workloads"]
    else:
        crd = yaml.load((ROOT / "crds/workloads.yaml").read_bytes(), yaml.CSafeLoader)
    [schema] = (each["schema"] for each in crd["spec"]["versions"] if each["name"] == version)
    group = f"{source}-{version}.example.com"
    crd["metadata"] = {"name": f"samples.{group}"}
    crd["spec"] = {
        "group": group,
        "scope": "Cluster",
        "names": {"kind": "Sample", "plural": "samples"},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    kube.create(crd)
    try:
        eventually(lambda: kube.list("Sample", api=f"{group}/{version}") == [])
        yield {"apiVersion": f"{group}/{version}", "kind": "Sample"}
    finally:
        kube.delete(crd)


@pytest.mark.smoke
@pytest.mark.parametrize("version", PRIORITIES)
@pytest.mark.parametrize("source", ["ours", pytest.param("kueues", marks=needs_kueues_crds)])
def test_the_rules_refuse_exactly_the_forbidden_edits(cluster, source, version):
    kube, tried = cluster.kube, list(edits(version))
    with served_alone(kube, source, version) as sample:

        def refusals(index):
            old, new = (content(*side) for side in tried[index])
            stored = kube.create(sample | old | {"metadata": {"name": f"w{index}"}})
            edited = sample | new | {"metadata": stored["metadata"]}
            try:
                kube.request("PUT", kube.path(stored), json=edited, params={"dryRun": "All"})
            except RequestError as error:
                fields = fields_in(error.message)
                assert fields, error.message
                return fields
            return set()

        found = in_parallel(refusals, range(len(tried)))
    assert [
        edit for edit, fields in zip(tried, found, strict=True) if fields != forbidden_fields(edit)
    ] == []
    assert len(set().union(*found)) == {"v1beta1": 5, "v1beta2": 7}[version], "a rule never fired"
