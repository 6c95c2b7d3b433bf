"""Invalid objects and forbidden updates are turned down. Each has a valid twin that is accepted."""

import pytest

from e2e.support.basics import (
    KINDS,
    MAX_TIME,
    PRIORITY,
    container,
    refused,
    relabel,
    submit,
    waits,
)
from e2e.support.world import KUEUE_V1BETA1, QUEUE, template
from pykueue.sandbox.client import KUEUE


def group(flavor="f", covered=("cpu",), **quota):
    resources = [{"name": name, "nominalQuota": 2} | quota for name in covered]
    return {
        "coveredResources": list(covered),
        "flavors": [{"name": flavor, "resources": resources}],
    }


def pod_set(name="main", count=2, pod=None, **fields):
    return {"name": name, "count": count, "template": pod or template()} | fields


def check_all_refused(world, kind, valid, invalid, api=KUEUE):
    """`invalid` maps a description to the spec fields that replace those of `valid`."""
    world.kube.create(world.build(kind, "valid", api=api, **valid), dryRun="All")
    for what, fields in invalid.items():
        print("trying", what)
        with refused():
            world.kube.create(world.build(kind, "invalid", api=api, **valid | fields), dryRun="All")


@pytest.mark.parametrize(("api", "cohort"), [(KUEUE, "cohortName"), (KUEUE_V1BETA1, "cohort")])
def test_invalid_cluster_queues_are_refused(world, api, cohort):
    def groups(*entries):
        return {"resourceGroups": list(entries)}

    on_other_flavor = {"admissionChecks": [{"name": "a", "onFlavors": ["other"]}]}
    borrow = {"reclaimWithinCohort": "Never", "borrowWithinCohort": {"policy": "LowerPriority"}}
    invalid = {
        "a negative quota": groups(group(nominalQuota=-1)),
        "a bad resource name": groups(group(covered=["no spaces"])),
        "a resource in two groups": groups(group("f"), group("g")),
        "a flavor in two groups": groups(group(), group(covered=["memory"])),
        "a flavor that lacks a resource": groups(group() | {"coveredResources": ["cpu", "memory"]}),
        "a flavor with another resource": groups(group() | {"coveredResources": ["memory"]}),
        "a borrowing limit without a cohort": groups(group(borrowingLimit=1)),
        "a lending limit without a cohort": groups(group(lendingLimit=1)),
        "lending more than it has": groups(group(lendingLimit=3)) | {cohort: "c"},
        "a negative borrowing limit": groups(group(borrowingLimit=-1)) | {cohort: "c"},
        "a bad cohort name": {cohort: "Not_A_Name"},
        "an unknown strategy": {"queueingStrategy": "LIFO"},
        "an unknown stop policy": {"stopPolicy": "Pause"},
        "a selector without values": {
            "namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}
        },
        "preempting to borrow but never to reclaim": {"preemption": borrow},
        "a negative weight": {"fairSharing": {"weight": -1}},
        "a check on a flavor that it lacks": {"admissionChecksStrategy": on_other_flavor},
    }
    if api == KUEUE:  # under v1beta1 this one fails earlier, in the conversion
        invalid["a quota that is no quantity"] = groups(group(nominalQuota="lots"))
    check_all_refused(world, "ClusterQueue", groups(group()), invalid, api)


def test_invalid_flavors_are_refused(world):
    invalid = {
        "a bad label key": {"nodeLabels": {"no spaces": "a"}},
        "a bad label value": {"nodeLabels": {"pool": "no spaces"}},
        "an unknown taint effect": {"nodeTaints": [{"key": "a", "effect": "Sometimes"}]},
        "a bad taint key": {"nodeTaints": [{"key": "no spaces", "effect": "NoSchedule"}]},
        "Exists with a value": {"tolerations": [{"key": "a", "operator": "Exists", "value": "b"}]},
        "Equal without a key": {"tolerations": [{"operator": "Equal", "value": "b"}]},
    }
    check_all_refused(world, "ResourceFlavor", {"nodeLabels": {"pool": "a"}}, invalid)


def test_invalid_workloads_are_refused(world):
    def sets(*entries):
        return {"podSets": list(entries)}

    reference = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"}
    negative_init = template(initContainers=[container("i", limits={"cpu": "-1"})])
    invalid = {
        "no pod sets": sets(),
        "two pod sets of one name": sets(pod_set(), pod_set()),
        "a bad pod set name": sets(pod_set("Not_A_Name")),
        "a negative count": sets(pod_set(count=-1)),
        "a minimum above the count": sets(pod_set(minCount=3)),
        "two pod sets with a minimum": sets(pod_set("a", minCount=1), pod_set("b", minCount=1)),
        "a negative request": sets(pod_set(pod=template({"cpu": "-1"}))),
        "a negative limit of an init container": sets(pod_set(pod=negative_init)),
        "a request for pods": sets(pod_set(pod=template({"pods": "1"}))),
        "a bad queue name": {"queueName": "Not_A_Name"},
        "a priority class without a priority": {"priorityClassRef": reference},
        "a kind of another group": {
            "priority": 1,
            "priorityClassRef": reference | {"kind": "PriorityClass"},
        },
        "no time to run": {"maximumExecutionTimeSeconds": 0},
    }
    check_all_refused(world, "Workload", sets(pod_set()), invalid)


def test_a_workloads_shape_is_fixed_while_it_has_quota_reserved(world):
    world.queue(cpu=2)
    admitted = world.admitted(world.workload("admitted", count=2))
    pending = waits(world, world.workload("pending", count=2), seconds=0)
    reference = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"}
    for spec in (
        {"podSets": [pod_set(count=3, pod=template(restartPolicy="Never"))]},
        {"podSets": [pod_set(pod=template({"cpu": "2"}, restartPolicy="Never"))]},
        {"queueName": "other"},
        {"priority": 1, "priorityClassRef": reference},
    ):
        with refused():
            world.kube.patch(admitted, {"spec": spec})
        world.kube.patch(pending, {"spec": spec})
    assert world.kube.patch(admitted, {"spec": {"priority": 7}})["spec"]["priority"] == 7


def test_an_admission_cannot_be_altered_and_reclaimed_pods_cannot_be_taken_back(world):
    world.queue()
    workload = world.admitted(world.workload("w", count=3))

    def reclaim(name, count):
        return {"status": {"reclaimablePods": [{"name": name, "count": count}]}}

    world.kube.patch(workload, reclaim("main", 2), "status")
    for patch in (
        {"status": {"admission": {"clusterQueue": "other"}}},
        {"status": {"admission": None}},
        reclaim("main", 1),
        reclaim("main", 4),
        reclaim("other", 2),
    ):
        with refused():
            world.kube.patch(workload, patch, "status")


def test_a_local_queues_target_and_a_checks_controller_cannot_change(world):
    local = world.make("LocalQueue", "main", clusterQueue="a")
    check = world.make("AdmissionCheck", "check", controllerName="example.com/a")
    with refused("clusterQueue"):
        world.kube.patch(local, {"spec": {"clusterQueue": "b"}})
    with refused("controllerName"):
        world.kube.patch(check, {"spec": {"controllerName": "example.com/b"}})
    world.kube.patch(local, {"spec": {"stopPolicy": "Hold"}})


@pytest.mark.parametrize("kind", KINDS)
def test_jobs_with_invalid_labels_are_refused(world, kind):
    for label, value in ((QUEUE, "Not_A_Name"), (MAX_TIME, "0"), (MAX_TIME, "soon")):
        with refused(label):
            submit(world, kind, labels={label: value})
    submit(world, kind, labels={MAX_TIME: "1"})


@pytest.mark.parametrize("kind", KINDS)
def test_a_running_job_cannot_change_queue_or_time_limit_or_gain_a_priority_class(world, kind):
    world.queue()
    world.priority_class("high", 9)
    running = submit(world, kind, "running")
    pending = submit(world, kind, "pending", queue="missing")
    world.runs(1)
    for label, value in ((QUEUE, "other"), (MAX_TIME, "60"), (PRIORITY, world.name("high"))):
        with refused(label):
            relabel(world, running, {label: value})
        relabel(world, pending, {label: value})
    with refused(PRIORITY):
        relabel(world, pending, {PRIORITY: None})
