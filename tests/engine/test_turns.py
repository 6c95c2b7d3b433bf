"""Long calls of the engine can stop often, and a webhook between their turns disturbs nothing."""

import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.core.reconciler import Plan
from pykueue.core.turns import Resumable, yield_point
from pykueue.engine.work_queue import Controller
from tests import builders
from tests.engine.harness import Cluster

WORKLOADS = 50
CLASS = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "usual"}
HOLD = {"spec": {"stopPolicy": "Hold"}}
LIMITS = builders.obj("v1", "LimitRange", "limits", builders.NAMESPACE, spec={"limits": []})
CHANGES = {
    "ClusterQueue": lambda cluster: cluster.patch(builders.cluster_queue(), HOLD, settle=False),
    "LocalQueue": lambda cluster: cluster.patch(builders.local_queue(), HOLD, settle=False),
    "LimitRange": lambda cluster: cluster.create(LIMITS, settle=False),
    "WorkloadPriorityClass": lambda cluster: cluster.patch(
        builders.priority_class("usual", 1), {"value": 2}, settle=False
    ),
}


def turns_of(work, between=lambda: None):
    """Run `work` with a stop at every yield point, and return the number of turns."""
    resumable, turns = Resumable(work), 1
    while not resumable.run_turn(lambda: True):
        between()
        turns += 1
    return turns


def with_backlog():
    cluster = Cluster()
    cluster.queue(cpu=0)
    cluster.create(builders.priority_class("usual", 1))
    names = (f"w{i}" for i in range(WORKLOADS))
    cluster.create(*(builders.workload(each, priority=1, priorityClassRef=CLASS) for each in names))
    return cluster


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_that_affects_every_workload_can_stop_after_each(change):
    cluster = with_backlog()
    assert turns_of(lambda: change(cluster)) > WORKLOADS


def test_a_start_can_stop_after_each_object():
    cluster = with_backlog()
    assert turns_of(cluster.restart) > WORKLOADS
    assert turns_of(lambda: cluster.engine.advance(cluster.now, 0)) > WORKLOADS


def test_an_advance_that_is_late_takes_one_step_and_leaves_the_rest():
    cluster = with_backlog()
    CHANGES["WorkloadPriorityClass"](cluster)
    engine, now = cluster.engine, cluster.now
    assert 0 < len(engine.advance(now, WORKLOADS, is_late=lambda: True)) <= 2
    assert len(engine.advance(now, WORKLOADS)) >= WORKLOADS - 2


def test_without_a_cycle_an_advance_reconciles_and_admits_nothing():
    cluster = with_backlog()
    ample = builders.cluster_queue(cpu=WORKLOADS)
    cluster.patch(ample, {"spec": ample["spec"]}, settle=False)
    engine, now = cluster.engine, cluster.now
    while engine.has_work(now, may_schedule=False):
        for request in engine.advance(now, WORKLOADS, may_schedule=False):
            engine.handle_result(request, cluster.api.answer(request, now), now)
    assert not any(workload.is_admitted for workload in engine.store.all(WORKLOAD))
    assert engine.has_work(now)
    cluster.settle()
    assert all(workload.is_admitted for workload in engine.store.all(WORKLOAD))


def test_a_review_between_turns_does_not_have_the_stopped_item_run_again():
    class Counting:
        runs = 0

        def reconcile(self, key, view, now):
            self.runs += 1
            yield_point()
            return Plan()

    cluster, counting = Cluster(), Counting()
    engine, job = cluster.engine, cluster.create(builders.job())
    cluster.create(
        builders.flavor(), builders.local_queue(), builders.cluster_queue(), settle=False
    )
    while True:
        requests = engine.advance(cluster.now, 1)
        if any(request.kind.name == "Job" for request in requests):
            break
        for request in requests:
            engine.handle_result(request, cluster.api.answer(request, cluster.now), cluster.now)

    # The Job's start is in flight, which its webhook asks about.
    engine._runner.add((Controller(counting), "key"))
    turns_of(
        lambda: requests.extend(engine.advance(cluster.now, 64)),
        between=lambda: cluster.run_webhooks(cluster.kind_of(job), job, job),
    )
    for request in requests:
        engine.handle_result(request, cluster.api.answer(request, cluster.now), cluster.now)
    cluster.settle()
    assert counting.runs == 1
