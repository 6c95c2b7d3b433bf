"""Queues, their order and their reports, and what counts between a decision and its write."""

import pytest

from pykueue.api import kinds
from pykueue.api.records.workload import PodSet
from pykueue.api.settings import PodsReadySettings, Settings
from pykueue.core.decisions import Amend, Evict, Reserve
from pykueue.scheduling.cache.hierarchy import MAX_COHORT_LEVELS
from pykueue.scheduling.scheduler import QUEUES_PER_CYCLE
from tests.scheduling.rig import NAMESPACE, OWN_LOWER, Rig, group, pods

CPU = "default", "cpu"
MAIN = NAMESPACE, "main"
STATEFUL_SET = [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "uid": "web"}]


@pytest.fixture
def rig():
    rig = Rig()
    rig.queue(cpu=4)
    return rig


def counts(report):
    return report.pending, report.inadmissible, report.reserving, report.admitted


@pytest.mark.parametrize(
    ("strategy", "running"), [("BestEffortFIFO", {"first", "small"}), ("StrictFIFO", {"first"})]
)
def test_only_best_effort_lets_a_small_workload_pass(rig, strategy, running):
    rig.queue(cpu=4, queueingStrategy=strategy)
    for name, cpu in ("first", 2), ("big", 3), ("small", 1):
        rig.submit(name, cpu=cpu)
    assert rig.reserving() == running
    rig.finish("first")
    assert rig.reserving() == {"big", "small"}


def test_a_workload_that_is_rejected_does_not_block_a_strict_queue(rig):
    rig.queue(cpu=4, queueingStrategy="StrictFIFO")
    rig.submit("malformed", sets=[pods(pod={"resourceClaims": ["gpu"]})])
    rig.submit("plain")
    assert rig.reserving() == {"plain"}
    assert "malformed template" in rig.scheduler.pending_reason("malformed").message


EVICTIONS = {
    "preemption keeps its place": ("Preempted", "Eviction", ["urgent", "old", "new"]),
    "a check sends it back": ("AdmissionCheck", "Creation", ["urgent", "new", "old"]),
    "a timeout sends it back": ("PodsReadyTimeout", "Eviction", ["urgent", "new", "old"]),
    "unless creation counts": ("PodsReadyTimeout", "Creation", ["urgent", "old", "new"]),
}


@pytest.mark.parametrize(("reason", "by", "order"), EVICTIONS.values(), ids=EVICTIONS)
def test_the_queue_is_ordered_by_priority_and_then_by_age(reason, by, order):
    rig = Rig(Settings(pods_ready=PodsReadySettings(requeue_by=by)))
    rig.queue(cpu=1)
    for name, priority in ("old", 0), ("new", 0), ("urgent", 1):
        rig.add(name, priority=priority)
    rig.edit("old", [("Evicted", True, reason)])
    assert [each.meta.name for each in rig.scheduler.pending("main")] == order
    for name in order:
        rig.run()
        assert rig.reserving() == {name}
        rig.finish(name)


def test_a_decision_counts_until_it_is_confirmed_and_is_made_again_if_it_was_not_written(rig):
    rig.add("first", cpu=3)
    (decision,) = rig.decide()
    rig.edit("first", priority=0)  # a record that does not show it yet
    rig.add("second", cpu=3)
    assert rig.decide() == []
    rig.scheduler.confirm("first")
    assert [each.admission for each in rig.decide()] == [decision.admission]
    rig.edit("first", active=False)
    rig.scheduler.confirm("first")
    assert [each.workload.meta.name for each in rig.decide()] == ["second"]


@pytest.mark.parametrize(("preemptor_stays", "decided"), [(True, [Evict]), (False, [])])
def test_a_victim_whose_admission_is_in_flight_is_evicted_after_it(rig, preemptor_stays, decided):
    rig.queue(cpu=1, preemption=OWN_LOWER)
    rig.add("low")
    (reservation,) = rig.decide()
    rig.add("high", priority=1)
    assert rig.decide() == []
    if not preemptor_stays:
        rig.delete("high")
    rig.write(reservation)
    assert list(map(type, rig.decide())) == decided


@pytest.mark.parametrize(
    "change", [{"active": False}, {"conditions": [("Evicted", True, "PodsReadyTimeout")]}]
)
def test_a_leaving_workload_stays_charged_until_it_gives_its_quota_back(rig, change):
    rig.submit("leaving", cpu=4)
    rig.edit("leaving", **change)
    rig.submit("next", cpu=4, priority=1)
    assert rig.reserving() == {"leaving"}
    rig.release("leaving")
    rig.run()
    assert rig.reserving() == {"next"}


def test_reclaimable_pods_free_their_part(rig):
    rig.submit("wide", sets=[pods(4)])
    rig.submit("next", cpu=2)
    rig.edit("wide", reclaimable={"main": 2})
    rig.run()
    assert rig.reserving() == {"wide", "next"}


def test_reports_follow_the_work(rig):
    rig.submit("running", cpu=3)
    rig.submit("waiting", cpu=2)
    rig.add("backing-off")
    rig.edit("backing-off", requeue_at=rig.now + 60)
    rig.run()
    scheduler = rig.scheduler
    for report in scheduler.cluster_queue_report("main"), scheduler.local_queue_report(MAIN):
        assert counts(report) == (2, 2, 1, 1)
        assert report.reserved_usage == report.admitted_usage == {CPU: 3000}
        assert report.pending_requests == {"cpu": 3000}
    assert scheduler.pending_reason("backing-off") is None
    scheduler.take_changes()
    rig.finish("running")
    changes = scheduler.take_changes()
    assert (changes.cluster_queues, changes.local_queues) == ({"main"}, {MAIN})
    assert counts(scheduler.cluster_queue_report("main")) == (1, 1, 1, 1)


def stop_local_queue(rig):
    rig.put(kinds.LOCAL_QUEUE, "main", {"clusterQueue": "main", "stopPolicy": "Hold"})


def require_check(rig, exists):
    if exists:
        rig.put(kinds.ADMISSION_CHECK, "check")
    rig.queue(cpu=4, admissionChecksStrategy={"admissionChecks": [{"name": "check"}]})


def close_a_cycle(rig):
    rig.cohort("a", parent="b")
    rig.cohort("b", parent="a")
    rig.queue(cpu=4, cohort="a")


def nest_too_deep(rig):
    for level in range(MAX_COHORT_LEVELS):
        rig.cohort(f"c{level}", parent=f"c{level + 1}")
    rig.queue(cpu=4, cohort="c0")


FAULTS = {  # what goes wrong, the ClusterQueue's reason, and how many it counts as pending
    "no LocalQueue": (lambda rig: rig.drop(kinds.LOCAL_QUEUE, "main"), "Ready", 0),
    "LocalQueue stopped": (stop_local_queue, "Ready", 0),
    "stopped": (lambda rig: rig.queue(cpu=4, stopPolicy="Hold"), "Stopped", 1),
    "no flavor": (lambda rig: rig.drop(kinds.RESOURCE_FLAVOR, "default"), "FlavorNotFound", 1),
    "no check": (lambda rig: require_check(rig, False), "AdmissionCheckNotFound", 1),
    "idle check": (lambda rig: require_check(rig, True), "AdmissionCheckInactive", 1),
    "no Topology": (
        lambda rig: rig.put(kinds.RESOURCE_FLAVOR, "default", {"topologyName": "racks"}),
        "TopologyNotFound",
        1,
    ),
    "cycle": (close_a_cycle, "CohortCycleDetected", 1),
    "too deep": (nest_too_deep, "CohortTooDeep", 1),
}


@pytest.mark.parametrize(("damage", "reason", "pending"), FAULTS.values(), ids=FAULTS)
def test_a_broken_queue_says_why_admits_nothing_and_recovers(rig, damage, reason, pending):
    rig.add("w")
    damage(rig)
    rig.run()
    report = rig.scheduler.cluster_queue_report("main")
    assert (report.active_condition.reason, report.pending) == (reason, pending)
    assert not rig.scheduler.local_queue_report(MAIN).active_condition.active
    assert rig.scheduler.pending_reason("w").reason == "Inadmissible"
    assert "w" in rig.scheduler.take_changes().workloads
    rig.put(kinds.RESOURCE_FLAVOR, "default")
    rig.queue(cpu=4)
    rig.run()
    assert rig.reserving() == {"w"}


def test_a_cycle_of_cohorts_leaves_other_trees_alone_and_heals(rig):
    close_a_cycle(rig)
    rig.queue("other", cpu=1, cohort="elsewhere")
    rig.add("caught")
    rig.submit("free", "other")
    assert rig.reserving() == {"free"}
    assert rig.scheduler.cohort_report("a").root is None
    rig.cohort("b")
    rig.run()
    assert rig.reserving() == {"free", "caught"}
    assert rig.scheduler.cohort_report("a")[:2] == ("b", "b")
    assert rig.scheduler.cohort_report("b").admitted == 1


def test_a_namespace_is_admitted_once_its_labels_match(rig):
    rig.queue(cpu=4, namespaceSelector={"matchLabels": {"team": "a"}})
    rig.submit("w")
    assert "namespaceSelector" in rig.scheduler.pending_reason("w").message
    rig.put(kinds.NAMESPACE, NAMESPACE, labels={"team": "a"})
    rig.run()
    assert rig.reserving() == {"w"}


def test_block_admission_admits_one_at_a_time_and_the_most_urgent_of_all_queues_first():
    rig = Rig(Settings(pods_ready=PodsReadySettings(block_admission=True)))
    last = QUEUES_PER_CYCLE + 1
    for number in range(last + 1):
        rig.queue(f"q{number}", cpu=2)
        rig.add(f"w{number}", f"q{number}", priority=number)
    rig.submit("behind", "q0")
    assert rig.reserving() == {f"w{last}"}
    assert {rig.scheduler.pending_reason(name).reason for name in ("w0", "behind")} == {"Waiting"}
    rig.edit(f"w{last}", [("PodsReady", True, "Started")])
    rig.run()
    assert rig.reserving() == {f"w{last}", f"w{last - 1}"}


def test_a_head_that_is_displaced_no_longer_says_that_only_unready_pods_block_it():
    rig = Rig(Settings(pods_ready=PodsReadySettings(block_admission=True)))
    rig.queue(cpu=3, queueingStrategy="StrictFIFO")
    for name in "running", "head", "behind":
        rig.submit(name)
    assert rig.scheduler.pending_reason("head").reason == "Waiting"
    rig.submit("huge", cpu=3, priority=1)
    rig.edit("running", [("PodsReady", True, "Started")])
    rig.run()
    assert {rig.scheduler.pending_reason(name).reason for name in ("head", "behind")} == {"Pending"}


def scale(rig, name, count):
    rig.edit(name, pod_sets=(PodSet.parse(pods(count)),))


def test_a_statefulset_scales_up_on_its_own_flavor_once_there_is_room(rig):
    rig.queue(resourceGroups=[group(first={"cpu": 4}, second={"cpu": 9})])
    rig.submit("web", sets=[pods(2)], ownerReferences=STATEFUL_SET)
    rig.submit("rival")
    scale(rig, "web", 4)
    assert rig.decide() == []
    assert counts(rig.scheduler.cluster_queue_report("main")) == (0, 0, 2, 2)
    assert [each.flavor for each in rig.scheduler.explain("web").obstacles] == ["first"]
    rig.delete("rival")
    (decision,) = rig.decide()
    (grown,) = decision.admission.assignments
    assert isinstance(decision, Amend)
    assert (grown.count, grown.flavors, grown.usage) == (4, {"cpu": "first"}, {"cpu": 4000})
    assert rig.scheduler.cluster_queue_report("main").reserved_usage == {("first", "cpu"): 4000}


def test_a_scale_up_that_does_not_fit_blocks_nobody(rig):
    rig.queue(cpu=4, queueingStrategy="StrictFIFO")
    rig.submit("web", sets=[pods(2)], ownerReferences=STATEFUL_SET)
    scale(rig, "web", 9)
    rig.add("job")
    assert list(map(type, rig.decide())) == [Reserve]


def test_a_scale_up_may_preempt(rig):
    rig.queue(cpu=4, preemption=OWN_LOWER)
    rig.submit("web", sets=[pods(2)], priority=1, ownerReferences=STATEFUL_SET)
    rig.submit("low", cpu=2)
    scale(rig, "web", 3)
    rig.settle()
    assert rig.evictions == [("low", "InClusterQueue")]
    assert rig.workloads["web"].quota_usage() == {CPU: 3000}
