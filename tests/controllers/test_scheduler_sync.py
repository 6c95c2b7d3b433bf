"""An exception in the scheduler, or over one object, stops as little as is safe."""

import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.controllers.quarantine import MAX_FAILURES_PER_LOCAL_QUEUE
from pykueue.core.observer import Observer
from pykueue.core.view import Index
from pykueue.explain import answer_why
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.workloads import WorkloadCache
from pykueue.scheduling.cycle import Cycle
from pykueue.scheduling.evaluator import Evaluator
from pykueue.scheduling.topology.cache import TopologyCache
from tests import builders
from tests.builders import workload
from tests.engine.harness import Cluster
from tests.engine.test_engine import admissions, finish, take
from tests.explain.test_why import GPU, gang, racks


class Counting(Observer):
    failures = 0

    def failed(self, key, error):
        self.failures += 1


@pytest.fixture
def observer():
    return Counting()


@pytest.fixture
def cluster(observer):
    cluster = Cluster(observer)
    cluster.queue(cpu=2, cohortName="shared")
    cluster.queue("sibling", cpu=0, cohortName="shared")
    cluster.queue("apart", cpu=2)
    return cluster


@pytest.fixture
def plant(monkeypatch):
    def plant(owner, method, strikes):
        """Make a method raise after it has run, so that the totals are left changed.

        `strikes` is given the method's arguments, and says whether to raise.
        """
        original = getattr(owner, method)

        def failing(*arguments):
            result = original(*arguments)
            if strikes(*arguments):
                raise ZeroDivisionError
            return result

        monkeypatch.setattr(owner, method, failing)

    return plant


def is_bad(record):
    return record.meta.name.startswith("bad")


BUGS = {
    "when it is taken in": (WorkloadCache, "put", lambda _, record, *__: is_bad(record)),
    "when it is evaluated": (Evaluator, "evaluate", lambda self, *_: is_bad(self._info.workload)),
    "once it is charged": (Cycle, "_assume", lambda _, decision: is_bad(decision.workload)),
}


def reserving(cluster):
    return {
        wl["metadata"]["name"]
        for wl in cluster.workloads()
        if cluster.record(wl).has_quota_reservation
    }


def why(cluster, name):
    return answer_why(
        cluster.engine.explain_sources, WORKLOAD, ("team", name), cluster.now, lambda _: True
    )


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_only_the_workload_that_meets_a_bug_waits(cluster, observer, plant, monkeypatch, bug):
    first = cluster.create(workload("first"))
    plant(*bug)
    cluster.create(workload("bad", priority=9), workload("good", priority=1), workload("late"))
    cluster.wait(3600)
    assert reserving(cluster) == {"first", "good"}
    finish(cluster, first)
    cluster.restart()
    cluster.wait(1)
    assert reserving(cluster) == {"good", "late"}
    assert observer.failures < 100
    assert not cluster.engine.scheduler_sync.general_failure
    monkeypatch.undo()
    finish(cluster, workload("good"))
    cluster.wait(300)
    assert reserving(cluster) == {"bad", "late"}


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_the_workload_says_that_it_is_a_bug_and_says_so_once(cluster, plant, bug):
    plant(*bug)
    bad = cluster.create(workload("bad"))
    cluster.wait(600)
    expected = (
        "the scheduler failed on a Workload with ZeroDivisionError, which is a bug in pykueue"
    )
    assert cluster.record(bad).conditions["QuotaReserved"].message == expected
    assert why(cluster, "bad")[:2] == ("BLOCKED", f"{expected}.")
    assert [each.key[1] for each in cluster.writes()].count("bad") == 1


def test_an_admission_that_is_on_its_way_still_counts_after_a_bug(cluster, plant):
    plant(*BUGS["when it is evaluated"])
    cluster.create(workload("first", cpu=2), settle=False)
    assert len(admissions(take(cluster))) == 1
    cluster.create(workload("bad", priority=9), workload("second", priority=5), settle=False)
    assert not admissions(take(cluster))


TREE_BUGS = {
    "a Workload with quota": (WorkloadCache, "put", lambda _, record, *__: is_bad(record)),
    "a ClusterQueue": (Hierarchy, "set_cluster_queue", lambda _, name, __: name == "sibling"),
    "its totals": (Hierarchy, "_derive", lambda _, q, *__: q.name == "sibling" and q.record),
}


@pytest.mark.parametrize("bug", TREE_BUGS.values(), ids=TREE_BUGS)
def test_where_usage_is_unknown_its_cohort_admits_nothing_and_others_go_on(cluster, plant, bug):
    cluster.create(workload("bad", "sibling", cpu=2))
    plant(*bug)
    cluster.restart()
    cluster.create(workload("lender"), workload("elsewhere", "apart"))
    cluster.wait(600)
    assert reserving(cluster) == {"bad", "elsewhere"}
    assert why(cluster, "lender").verdict == "BLOCKED"


NODE_BUGS = {
    "the Node": (TopologyCache, "observe", lambda _, __, ___, new: new and new.meta.name == "n1"),
    "a Pod on it": (TopologyCache, "_observe_pod", lambda *_: True),
}


@pytest.mark.parametrize("bug", NODE_BUGS.values(), ids=NODE_BUGS)
def test_a_node_that_meets_a_bug_keeps_its_work_and_gets_no_more(plant, monkeypatch, bug):
    cluster = Cluster(Counting())
    racks(cluster, n1="a")
    running = cluster.workload_of(cluster.create(gang("running", pods=1, gpus=2)))
    neighbour = builders.template(requests={GPU: "4"}, nodeName="n1")["spec"]
    cluster.create(builders.obj("v1", "Pod", "neighbour", "team", spec=neighbour))
    plant(*bug)
    cluster.restart()
    too_large = cluster.workload_of(cluster.create(gang("too-large", pods=1, gpus=4)))
    small = cluster.workload_of(cluster.create(gang("small", pods=1, gpus=2)))
    cluster.wait(600)
    assert cluster.get(running)["status"] == running["status"]
    assert reserving(cluster) == {running["metadata"]["name"]}
    monkeypatch.undo()
    cluster.wait(300)
    assert cluster.record(small).is_admitted
    assert not cluster.record(too_large).has_quota_reservation


def test_no_node_is_replaced_while_usage_of_nodes_is_unknown(plant, monkeypatch):
    cluster = Cluster(Counting())
    racks(cluster, n1="a", n2="a")
    cluster.create(gang("bad", pods=1, gpus=8))
    moving = cluster.workload_of(cluster.create(gang("moving", pods=1, gpus=8)))
    plant(WorkloadCache, "put", lambda _, record, *__: record.meta.owners[0].name == "bad")
    cluster.restart()
    cluster.delete(builders.obj("v1", "Node", "n2"))
    cluster.wait(600)
    assert cluster.get(moving)["status"]["admission"] == moving["status"]["admission"]
    monkeypatch.undo()
    cluster.wait(300)
    # The only other node is full.
    assert cluster.record(moving).conditions["Evicted"].reason == "NodeFailures"


def test_a_flood_of_bad_workloads_costs_few_rebuilds(cluster, observer, plant):
    plant(*BUGS["when it is taken in"])
    cluster.create(*(workload(f"bad{i}") for i in range(300)), workload("elsewhere", "apart"))
    assert reserving(cluster) == {"elsewhere"}
    assert observer.failures == MAX_FAILURES_PER_LOCAL_QUEUE


@pytest.mark.parametrize(
    "bug", [(Cycle, "run"), (Hierarchy, "refresh")], ids=["in each cycle", "in a rebuild too"]
)
def test_a_bug_with_no_culprit_stops_admission_and_nothing_else(cluster, plant, monkeypatch, bug):
    running = cluster.create(workload("running"))
    plant(*bug, lambda *_: True)
    job = cluster.create(builders.job())
    cluster.patch(running, {"spec": {"active": False}})
    cluster.wait(600)
    assert "ZeroDivisionError" in cluster.engine.scheduler_sync.general_failure
    assert cluster.record(running).is_true("Evicted")
    assert why(cluster, cluster.workload_of(job)["metadata"]["name"]).verdict == "BLOCKED"
    assert cluster.get(builders.cluster_queue())["status"]["reservingWorkloads"] == 1
    monkeypatch.undo()
    cluster.wait(300)
    assert cluster.record(cluster.workload_of(job)).is_admitted
    assert not cluster.engine.scheduler_sync.general_failure


def test_a_bug_in_the_metrics_loses_no_change(cluster, observer):
    observer.changed = observer.decision_written = lambda *_: 1 / 0
    assert cluster.record(cluster.create(workload())).is_admitted


def test_an_object_that_an_index_cannot_file_spoils_it_for_no_other(cluster):
    index = Index(WORKLOAD, lambda record: [1 // (not is_bad(record))])
    cluster.create(workload("bad"))
    assert cluster.engine.store.find(index, 1) == []
    cluster.create(workload("bad2"), workload("good"))
    cluster.delete(workload("bad"))
    assert [each.meta.name for each in cluster.engine.store.find(index, 1)] == ["good"]
