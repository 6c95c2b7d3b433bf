"""The engine's routine work leaves no garbage that only the collector could free.

The manager freezes long-lived objects (`manager/garbage.py`), so such garbage would pile up.
"""

import gc
from collections import Counter

import pytest

from pykueue.api import names
from tests import builders
from tests.engine.harness import Cluster

PREEMPTION = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
NO_FINALIZERS = {"metadata": {"finalizers": None}}
HOST = "kubernetes.io/hostname"


def circles_left_by(work):
    """Return how many objects of each type `work` has left unreachable, but not freed."""
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        work()
        gc.collect()
        return Counter(type(each).__name__ for each in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def remove(cluster, obj):
    cluster.patch(obj, NO_FINALIZERS, webhooks=False, settle=False)
    cluster.delete(obj)


@pytest.mark.parametrize("fair_sharing", [(), ("LessThanOrEqualToFinalShare",)], ids=bool)
def test_jobs_that_come_preempt_and_go_leave_no_circles(fair_sharing):
    cluster = Cluster(fair_sharing=fair_sharing)
    for name in "ab":
        cluster.queue(name, cpu=2, cohortName="all", preemption=PREEMPTION)

    def churn():
        jobs = [cluster.create(builders.job(f"j{i}", queue)) for i, queue in enumerate("aaaaabb")]
        assert any(cluster.condition(each, "Preempted") for each in cluster.workloads())
        for obj in (*jobs, *cluster.workloads()):
            if cluster.get(obj):
                remove(cluster, obj)

    assert circles_left_by(churn) == {}


def test_edits_of_a_queue_and_nodes_that_come_and_go_leave_no_circles():
    cluster = Cluster()
    levels = [{"nodeLabel": "rack"}, {"nodeLabel": HOST}]
    cluster.create(builders.obj(builders.KUEUE, "Topology", "dc", spec={"levels": levels}))
    cluster.create(builders.flavor(nodeLabels={"pool": "a"}, topologyName="dc"))
    queue = cluster.queue(cohortName="all")
    ready = [{"type": "Ready", "status": "True"}]
    status = {"allocatable": {"cpu": "8", "pods": "9"}, "conditions": ready}

    def churn():
        for name in "ab":
            labels = {"pool": "a", "rack": name, HOST: name}
            node = cluster.create(builders.obj("v1", "Node", name, labels=labels, status=status))
            workload = cluster.create(builders.workload(name))
            assert cluster.record(workload).is_admitted
            for policy in ("Hold", "None"):
                cluster.patch(queue, {"spec": {"stopPolicy": policy}})
            for obj in (workload, node):
                remove(cluster, obj)

    assert circles_left_by(churn) == {}


def test_reservations_and_protection_leave_no_circles():
    cluster = Cluster()
    annotations = {
        names.RESERVE_AFTER_ANNOTATION: "1m",
        names.ORDER_ANNOTATION: "ShortestFirst",
        names.DEFAULT_TIME_LIMIT_ANNOTATION: "1h",
        names.MIN_RUN_TIME_ANNOTATION: "5m",
    }
    for name in "ab":
        queue = cluster.queue(name, cpu=2, cohortName="all", preemption=PREEMPTION)
        cluster.patch(queue, {"metadata": {"annotations": annotations}})

    def churn():
        jobs = [cluster.create(builders.job(f"j{i}", queue)) for i, queue in enumerate("aaaaabb")]
        cluster.wait(120)
        assert cluster.engine.scheduler.advance_reservation("a")
        cluster.wait(300)
        assert any(cluster.condition(each, "Preempted") for each in cluster.workloads())
        for obj in (*jobs, *cluster.workloads()):
            if cluster.get(obj):
                remove(cluster, obj)

    assert circles_left_by(churn) == {}
