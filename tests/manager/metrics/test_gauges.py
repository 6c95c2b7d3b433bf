import math

import pytest

from tests import builders
from tests.builders import KUEUE, NAMESPACE, obj, workload
from tests.manager.metrics.rig import RESOURCES, MeteredCluster, samples

MAIN = {"cluster_queue": "main"}
LOCAL = {"name": "main", "namespace": NAMESPACE}
FAIR = {"fairSharing": {"preemptionStrategies": ["LessThanInitialShare"]}}
USAGE = {"admissionFairSharing": {"usageHalfLifeTime": "1m", "usageSamplingInterval": "1m"}}


@pytest.fixture(scope="module")
def busy():
    cluster = MeteredCluster(**RESOURCES)
    cpu = {"nominalQuota": 4, "borrowingLimit": 2, "lendingLimit": 1}
    cluster.create(obj(KUEUE, "Cohort", "team", spec={"parentName": "root"}))
    cluster.queue(quotas={"default": {"cpu": cpu, "memory": "2Gi"}}, cohortName="team")
    cluster.queue("other", cpu=3, cohortName="root")
    cluster.set_condition(cluster.create(workload("done")), "Finished", "Succeeded")
    cluster.create(workload("running", cpu="1500m"), workload("large", cpu=7))
    return cluster


@pytest.mark.parametrize(
    ("metric", "labels", "expected"),
    [
        ("pending_workloads", MAIN | {"status": "inadmissible"}, 1),
        ("pending_workloads", MAIN | {"status": "active"}, 0),
        ("reserving_active_workloads", MAIN, 1),
        ("admitted_active_workloads", MAIN, 1),
        ("finished_workloads", MAIN, 1),
        ("finished_workloads", {"cluster_queue": "other"}, 0),
        ("admission_cycle_preemption_skips", MAIN, 0),
        ("cluster_queue_info", MAIN | {"parent_cohort": "team", "root_cohort": "root"}, 1),
        ("cluster_queue_nominal_quota", MAIN | {"cohort": "team", "resource": "cpu"}, 4),
        ("cluster_queue_nominal_quota", MAIN | {"flavor": "default", "resource": "memory"}, 2**31),
        ("cluster_queue_borrowing_limit", MAIN | {"resource": "cpu"}, 2),
        ("cluster_queue_lending_limit", MAIN | {"resource": "cpu"}, 1),
        ("cluster_queue_lending_limit", MAIN | {"resource": "memory"}, math.inf),
        ("cluster_queue_resource_reservation", MAIN | {"resource": "cpu"}, 1.5),
        ("cluster_queue_resource_usage", MAIN | {"resource": "cpu"}, 1.5),
        ("cluster_queue_resource_usage", MAIN | {"resource": "memory"}, 0),
        ("cluster_queue_resource_pending", MAIN | {"resource": "cpu"}, 7),
        ("local_queue_pending_workloads", LOCAL | {"status": "inadmissible"}, 1),
        ("local_queue_finished_workloads", LOCAL, 1),
        ("local_queue_status", LOCAL | {"active": "True"}, 1),
        ("local_queue_status", LOCAL, 1),
        ("local_queue_resource_reservation", LOCAL | {"resource": "cpu"}, 1.5),
        ("local_queue_resource_usage", LOCAL | {"resource": "memory"}, 0),
        ("cohort_info", {"cohort": "team", "parent_cohort": "root", "root_cohort": "root"}, 1),
        ("cohort_info", {"cohort": "root", "parent_cohort": "", "root_cohort": "root"}, 1),
        ("cohort_subtree_quota", {"cohort": "root", "resource": "cpu"}, 1 + 3),
        ("cohort_subtree_resource_reservations", {"cohort": "root", "resource": "cpu"}, 1.5),
        ("cohort_subtree_admitted_active_workloads", {"cohort": "root"}, 1),
        ("cohort_subtree_admitted_workloads_total", {"cohort": "root"}, 2),
        ("build_info", {}, 1),
    ],
)
def test_value(busy, metric, labels, expected):
    assert busy.value(metric, **labels) == expected


def test_exactly_one_status_is_one():
    def status():
        shown = (s for s in samples(cluster.metrics) if s.name == "kueue_cluster_queue_status")
        return [sample.labels["status"] for sample in shown if sample.value]

    cluster = MeteredCluster()
    queue = cluster.create(builders.local_queue(), builders.cluster_queue())
    assert status() == ["pending"]
    cluster.create(builders.flavor(), workload())
    assert status() == ["active"]
    cluster.delete(queue)
    assert status() == ["terminating"]


def gate_off(gate):
    return {"featureGates": {gate: False}}


def local_metrics(**fields):
    return {"metrics": {"localQueueMetrics": fields}}


OPTIONS = {
    "resources are off by default": ({}, "cluster_queue_nominal_quota", False),
    "LocalQueues are on by default": ({}, "local_queue_", True),
    "LocalQueues turned off": (local_metrics(enable=False), "local_queue_", False),
    "LocalQueues by gate": (gate_off("LocalQueueMetrics"), "local_queue_", False),
    "a selector that misses": (
        local_metrics(enable=True, localQueueSelector={"matchLabels": {"a": "b"}}),
        "local_queue_",
        False,
    ),
    "cohorts by gate": (gate_off("MetricsForCohorts"), "cohort_", False),
    "no shares without fair sharing": (RESOURCES, "cluster_queue_weighted_share", False),
    "a queue's share needs resources": (FAIR, "cluster_queue_weighted_share", False),
    "a cohort's share does not": (FAIR, "cohort_weighted_share", True),
    "past usage is off by default": ({}, "local_queue_admission_fair", False),
    "past usage": (USAGE, "local_queue_admission_fair", True),
    "creation latency": ({}, "workload_creation", True),
    "latency by gate": (gate_off("MetricForWorkloadCreationLatency"), "workload_creation", False),
}


@pytest.mark.parametrize(("config", "prefix", "shown"), OPTIONS.values(), ids=OPTIONS)
def test_which_optional_metrics_are_shown(config, prefix, shown):
    cluster = MeteredCluster(**config)
    cluster.queue(cohortName="team")
    cluster.create(builders.job())
    assert any(name.startswith(prefix) for name in cluster.names()) == shown


@pytest.mark.parametrize(("weight", "share"), [(1, 250), (2, 125), (0, math.nan)])
def test_the_share_of_a_borrower(weight, share):
    cluster = MeteredCluster(**RESOURCES, **FAIR)
    cluster.queue(cpu=1, cohortName="team", fairSharing={"weight": weight})
    cluster.queue("lender", cpu=3, cohortName="team")
    cluster.create(workload(cpu=2))
    found = cluster.value("cluster_queue_weighted_share", cohort="team", **MAIN)
    assert found == pytest.approx(share, nan_ok=True)


def test_a_cycle_of_cohorts_has_no_root():
    cluster = MeteredCluster()
    for name, parent in ("ab", "ba"):
        cluster.create(obj(KUEUE, "Cohort", name, spec={"parentName": parent}))
    cluster.queue(cohortName="a")
    assert cluster.value("cluster_queue_info", parent_cohort="a", root_cohort="") == 1
