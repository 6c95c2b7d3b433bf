"""v1beta1 and v1beta2 are two views of the same objects. Defaults, columns and short names."""

import pytest

from e2e.support.basics import local_queue, usage
from e2e.support.waiting import eventually
from e2e.support.world import KUEUE_V1BETA1, template
from pykueue.sandbox.client import KUEUE
from pykueue.sandbox.nodes import HOSTNAME

POD_SETS = [{"name": "main", "count": 3, "template": template(restartPolicy="Never")}]


def old(world, obj):
    return world.kube.get(obj, KUEUE_V1BETA1)


def new(world, obj):
    return world.kube.get(obj, KUEUE)


def test_a_cluster_queue_written_as_v1beta1_reads_as_v1beta2(world):
    queue = world.make(
        "ClusterQueue",
        "main",
        api=KUEUE_V1BETA1,
        cohort=world.name("team"),
        admissionChecks=["a", "b"],
        flavorFungibility={"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"},
    )
    spec = new(world, queue)["spec"]
    assert spec["cohortName"] == world.name("team") and "cohort" not in spec
    assert spec["admissionChecksStrategy"] == {"admissionChecks": [{"name": "a"}, {"name": "b"}]}
    stop = {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "MayStopSearch"}
    assert spec["flavorFungibility"] == stop
    spec = old(world, queue)["spec"]
    assert spec["cohort"] == world.name("team") and "cohortName" not in spec
    assert spec["admissionChecksStrategy"] == {"admissionChecks": [{"name": "a"}, {"name": "b"}]}


def test_an_edit_through_v1beta1_loses_nothing_of_a_v1beta2_cluster_queue(world):
    quotas = {"spot": {"cpu": {"nominalQuota": "4", "borrowingLimit": "1", "lendingLimit": "2"}}}
    rules = {"admissionChecks": [{"name": "a", "onFlavors": [world.name("spot")]}]}
    queue = world.queue(
        quotas=quotas,
        cohort="team",
        active=False,
        queueingStrategy="StrictFIFO",
        admissionChecksStrategy=rules,
        fairSharing={"weight": "2"},
        preemption={"withinClusterQueue": "LowerPriority"},
    )
    world.kube.update(
        queue | {"apiVersion": KUEUE_V1BETA1}, lambda q: q["spec"].update(stopPolicy="Hold")
    )
    assert new(world, queue)["spec"] == queue["spec"] | {"stopPolicy": "Hold"}


def test_a_local_queues_usage_is_flavor_usage_in_v1beta1(world):
    world.queue()
    local = local_queue(world)
    world.admitted(world.workload("w", cpu=2))
    eventually(lambda: usage(world, local) == {"cpu": 2})
    status = old(world, local)["status"]
    assert status["flavorUsage"] == new(world, local)["status"]["flavorsUsage"]
    assert "flavorsUsage" not in status and status["admittedWorkloads"] == 1


@pytest.mark.parametrize(
    ("source", "group", "kind"),
    [
        ("kueue.x-k8s.io/workloadpriorityclass", "kueue.x-k8s.io", "WorkloadPriorityClass"),
        ("scheduling.k8s.io/priorityclass", "scheduling.k8s.io", "PriorityClass"),
    ],
)
def test_a_workloads_priority_class_is_a_name_and_a_source_in_v1beta1(world, source, group, kind):
    fields = {"priority": 5, "priorityClassName": "high", "priorityClassSource": source}
    workload = world.workload("w", api=KUEUE_V1BETA1, **fields)
    spec = new(world, workload)["spec"]
    assert spec["priorityClassRef"] == {"group": group, "kind": kind, "name": "high"}
    assert spec["priority"] == 5 and "priorityClassName" not in spec
    assert old(world, workload)["spec"].items() >= fields.items()


def test_the_past_execution_time_keeps_its_misspelt_name_in_v1beta1(world):
    workload = world.workload("w", api=KUEUE_V1BETA1, queue="missing")
    eventually(lambda: world.status(workload).get("conditions"))
    world.kube.patch(workload, {"status": {"accumulatedPastExexcutionTimeSeconds": 12}}, "status")
    assert new(world, workload)["status"]["accumulatedPastExecutionTimeSeconds"] == 12
    assert old(world, workload)["status"]["accumulatedPastExexcutionTimeSeconds"] == 12


def test_a_topology_assignment_is_a_plain_list_of_domains_in_v1beta1(world):
    workload = world.workload("w", api=KUEUE_V1BETA1, queue="missing", podSets=POD_SETS)
    eventually(lambda: world.status(workload).get("conditions"))
    domains = [{"values": ["r1", "node-a"], "count": 2}, {"values": ["r1", "node-b"], "count": 1}]
    placed = {"levels": ["rack", "host"], "domains": domains}
    assignments = [{"name": "main", "count": 3, "topologyAssignment": placed}]
    admission = {"clusterQueue": "elsewhere", "podSetAssignments": assignments}
    written = world.kube.patch(workload, {"status": {"admission": admission}}, "status")
    assert written["status"]["admission"] == admission
    assert world.placement(new(world, workload)) == {("r1", "node-a"): 2, ("r1", "node-b"): 1}


def test_kinds_without_renamed_fields_read_the_same_in_both_versions(world):
    objects = [
        world.build("ResourceFlavor", "f", api=KUEUE_V1BETA1, nodeLabels={"pool": "a"}),
        world.build("Topology", "t", api=KUEUE_V1BETA1, levels=[{"nodeLabel": HOSTNAME}]),
        world.build("Cohort", "c", api=KUEUE_V1BETA1, parentName=world.name("root")),
        world.build("AdmissionCheck", "a", api=KUEUE_V1BETA1, controllerName="example.com/c"),
        world.build("WorkloadPriorityClass", "p", api=KUEUE_V1BETA1) | {"value": 3},
    ]
    for obj in objects:
        world.create(obj)
        for view in (old(world, obj), new(world, obj)):
            assert view.get("spec", {}).items() >= obj.get("spec", {}).items()
            assert view.get("value") == obj.get("value")


def test_workloads_can_be_listed_and_watched_as_v1beta1(world):
    world.queue()
    recording = world.watch("Workload", KUEUE_V1BETA1)
    try:
        world.admitted(world.workload("a"), world.workload("b"))
        eventually(lambda: any("admission" in w.get("status", {}) for w in recording.objects()))
        assert {w["apiVersion"] for w in recording.objects()} == {KUEUE_V1BETA1}
    finally:
        recording.close()
    assert len(world.kube.list("Workload", world.namespace, api=KUEUE_V1BETA1)) == 2


def test_omitted_fields_get_their_defaults(world):
    queue = world.make("ClusterQueue", "main", namespaceSelector={})
    assert queue["spec"] == {
        "namespaceSelector": {},
        "queueingStrategy": "BestEffortFIFO",
        "stopPolicy": "None",
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
        "preemption": {
            "withinClusterQueue": "Never",
            "reclaimWithinCohort": "Never",
            "borrowWithinCohort": {"policy": "Never"},
        },
    }
    assert world.make("LocalQueue", "main", clusterQueue="any")["spec"]["stopPolicy"] == "None"
    spec = world.workload("w", podSets=[{"template": template()}])["spec"]
    assert spec["active"] is True
    assert (spec["podSets"][0]["name"], spec["podSets"][0]["count"]) == ("main", 1)


def test_kubectl_shows_the_usual_columns_under_the_short_names(world):
    queue = world.queue(cpu=1, cohort="team")
    world.priority_class("high", 9)
    world.admitted(world.workload("w"))
    eventually(lambda: world.status(local_queue(world)).get("admittedWorkloads") == 1)
    eventually(lambda: world.status(queue).get("admittedWorkloads") == 1)
    main, team, high = (world.name(short) for short in ("main", "team", "high"))
    waiting = "PENDING WORKLOADS ADMITTED WORKLOADS"
    tables = {
        ("cq", main): (f"NAME COHORT STRATEGY {waiting}", f"{main} {team} BestEffortFIFO 0 1"),
        ("lq", "main"): (f"NAME CLUSTERQUEUE {waiting}", f"main {main} 0 1"),
        ("kwl", "w"): ("NAME QUEUE RESERVED IN ADMITTED FINISHED AGE", f"w main {main} True"),
        ("wpc", high): ("NAME VALUE", f"{high} 9"),
    }
    for target, (header, row) in tables.items():
        text = world.cluster.kubectl("-n", world.namespace, "get", *target, "-o", "wide")
        lines = [" ".join(line.split()) for line in text.splitlines()]
        assert lines[0] == header and lines[1].startswith(row)


def test_discovery_lists_the_short_names(world):
    expected = {
        "Workload": {"kwl", "kueueworkload", "kueueworkloads"},
        "LocalQueue": {"lq", "queue", "queues"},
        "ClusterQueue": {"cq"},
        "ResourceFlavor": {"rf", "flavor", "flavors"},
        "AdmissionCheck": {"ac"},
        "WorkloadPriorityClass": {"wpc"},
    }
    assert {
        kind: set(world.kube.resource(kind, KUEUE)["shortNames"]) for kind in expected
    } == expected
