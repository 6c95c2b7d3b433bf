"""A replacement slice is growth: it needs only the difference, and never doubles a charge."""

from itertools import permutations

import pytest

from pykueue.api import kinds, names
from pykueue.api.records.admission import AdmissionCheckState
from pykueue.api.records.workload import PodSet
from pykueue.api.settings import AdmissionFairSharingSettings, PodsReadySettings, Settings
from pykueue.core.decisions import Amend
from pykueue.scheduling.reasons import Cause
from pykueue.scheduling.scheduler_copy import Edits
from tests.scheduling.elastic_rig import ElasticRig, resized, slice_metadata
from tests.scheduling.rig import NAMESPACE, OWN_LOWER, Rig, group, pods
from tests.scheduling.timed_rig import HOUR, SERVING

CPU = "default", "cpu"
GPU = "example.com/gpu"


def running(cpu=6, count=2, settings=None, limit=None, **spec):
    """Return a rig in which the elastic job `a` runs pods of 1 CPU."""
    rig = ElasticRig(settings)
    rig.queue(cpu=cpu, **spec)
    assert rig.elastic("a", count, limit=limit)
    return rig


def admitted(rig, name):
    assignments = rig.workloads[name].admission.assignments
    return [(each.count, each.usage.get("cpu", 0) / 1000) for each in assignments]


# The charge


def test_a_pair_is_charged_as_its_larger_slice_at_each_step_of_the_swap():
    rig = running(cpu=5)
    rig.grow("a", "b", 5)
    (decision,) = rig.decide()
    assert rig.used() == 5
    rig.write(decision)
    assert (rig.used(), admitted(rig, "b")) == (5, [(5, 5)])
    assert rig.scheduler.cluster_queue_report("main").admitted_usage == {CPU: 5000}
    rig.swap("a")
    assert rig.used() == 5
    assert not rig.job("other")


def test_a_replacement_whose_write_fails_leaves_only_its_base_charged():
    rig = running()
    rig.grow("a", "b", 5)
    rig.decide()
    rig.scheduler.confirm("b")
    assert rig.used() == 2


def test_a_base_that_is_finished_with_a_decision_in_flight_is_not_charged_again():
    rig = running()
    rig.grow("a", "b", 5)
    rig.run()
    base = rig.workloads["a"]
    rig.scheduler.assume_again(Amend(base, base.admission), rig.now)
    rig.swap("a")
    assert rig.used() == 5


def test_a_shrunk_base_counts_by_its_slots():
    rig = running(count=5)
    rig.resize("a", 2)
    assert rig.job("other", cpu=2)
    rig.grow("a", "b", 5)
    assert rig.decide() == []
    rig.resize("b", 4)
    rig.run()
    assert (rig.used(), admitted(rig, "b")) == (6, [(4, 4)])


def test_a_pod_set_that_gets_smaller_offsets_nothing_until_its_base_has_shrunk():
    rig = ElasticRig()
    rig.queue(cpu=4)
    rig.submit("a", sets=[pods(3, name="x"), pods(1, name="y")], **slice_metadata("a"))
    rig.grow("a", "b", 1, 3)
    assert rig.decide() == []
    rig.resize("a", 1, 1)
    rig.run()
    assert (rig.used(), admitted(rig, "b")) == (4, [(1, 1), (3, 3)])


@pytest.mark.parametrize(("cpu", "slot"), [(2, 2), ("500m", 1)])
def test_all_slots_get_the_larger_size_if_the_pods_differ_from_those_of_the_base(cpu, slot):
    rig = running()
    rig.job("other", cpu=7 - 3 * slot)
    rig.grow("a", "b", 3, pod_sets=(PodSet.parse(pods(3, {"cpu": cpu})),))
    assert rig.decide() == []
    rig.finish("other")
    assert (rig.used(), admitted(rig, "b")) == (3 * slot, [(3, 3 * slot)])


def test_a_replacement_that_adds_nothing_is_admitted_in_a_full_queue():
    rig = running(cpu=2)
    rig.grow("a", "b", 2)
    rig.run()
    assert (rig.used(), admitted(rig, "b")) == (2, [(2, 2)])


def test_only_one_of_two_replacements_builds_on_the_base():
    rig = running()
    rig.grow("a", "b", 4)
    rig.grow("a", "c", 4)
    rig.run()
    rig.swap("a")
    rig.run()
    assert (rig.reserving(), rig.used()) == ({"b"}, 4)


def test_slices_that_name_each_other_are_charged_in_full():
    rig = ElasticRig()
    rig.queue(cpu=5)
    for name, other in ("ab", "ba"):
        rig.add(name, sets=[pods(3)], **slice_metadata("job", "a", replaces=other))
    rig.run()
    assert (rig.reserving(), rig.used()) == ({"a"}, 3)


def test_a_workload_cannot_build_on_the_quota_of_another_job():
    rig = running(count=4)
    rig.submit("b", sets=[pods(5)], **slice_metadata("other", "a", replaces="a"))
    assert rig.reserving() == {"a"}


def test_admission_fair_sharing_counts_only_the_difference_as_an_admission():
    settings = Settings(admission_fair_sharing=AdmissionFairSharingSettings(HOUR))
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    rig = running(settings=settings, admissionScope=scope)
    for_two = rig.scheduler.past_usage((NAMESPACE, "main"))
    rig.grow("a", "b", 5)
    rig.decide()
    assert rig.scheduler.past_usage((NAMESPACE, "main")) == pytest.approx(2.5 * for_two)
    rig.delete("a")
    rig.scheduler.confirm("b")
    assert rig.scheduler.past_usage((NAMESPACE, "main")) == pytest.approx(for_two) != 0


# The wait


def test_waiting_growth_is_a_pending_workload_with_a_reason():
    rig = running()
    rig.job("other", cpu=3)
    rig.grow("a", "b", 5)
    rig.run()
    report = rig.scheduler.cluster_queue_report("main")
    assert (report.pending, report.pending_requests) == (1, {"cpu": 3000})
    assert [each.meta.name for each in rig.scheduler.pending("main")] == ["b"]
    assert "2 more needed" in rig.scheduler.pending_reason("b").message
    explanation = rig.scheduler.explain("b")
    assert (explanation.could_ever_fit, explanation.base) == (True, rig.workloads["a"])


def test_growth_that_the_queue_could_never_have_beside_its_base_says_so():
    rig = running(count=4)
    rig.grow("a", "b", 7)
    rig.run()
    explanation = rig.scheduler.explain("b")
    (obstacle,) = explanation.obstacles
    assert (obstacle.cause, obstacle.requested, obstacle.available) == (Cause.TOO_BIG, 7000, 6000)
    assert not explanation.could_ever_fit


def test_growth_waits_while_its_base_stops_and_is_an_ordinary_workload_without_it():
    rig = running()
    rig.edit("a", active=False)
    rig.grow("a", "b", 3)
    assert rig.decide() == []
    rig.release("a")
    assert rig.decide() == []
    rig.delete("a")
    (decision,) = rig.decide()
    assert (decision.replaces, rig.used()) == (None, 3)


@pytest.mark.parametrize("kind", ["slice", "StatefulSet"])
def test_growth_whose_flavor_has_left_the_queue_says_so(kind):
    rig = ElasticRig()
    rig.queue(resourceGroups=[group(old={"cpu": 4})])
    rig.job("a", meta=slice_metadata("a") if kind == "slice" else SERVING)
    rig.queue(resourceGroups=[group(new={"cpu": 4})])
    if kind == "slice":
        rig.grow("a", "b", 2)
    else:
        rig.resize("a", 2)
    assert rig.decide() == []
    (obstacle,) = rig.scheduler.explain("b" if kind == "slice" else "a").obstacles
    assert "must grow on flavor old, which ClusterQueue main no longer has" in str(obstacle)


@pytest.mark.parametrize(("count", "blocks"), [(6, True), (7, False)])
def test_growth_blocks_a_strict_fifo_queue_only_if_it_could_ever_fit(count, blocks):
    rig = running(queueingStrategy="StrictFIFO")
    rig.job("other")
    rig.grow("a", "b", count)
    assert rig.job("later") is not blocks
    if blocks:
        assert [each.meta.name for each in rig.scheduler.explain("later").ahead] == ["b"]


def test_growth_does_not_pass_an_older_head_of_a_strict_fifo_queue():
    rig = running(queueingStrategy="StrictFIFO")
    rig.job("head", cpu=5)
    rig.grow("a", "b", 3)
    assert rig.decide() == []


def test_block_admission_lets_growth_pass_and_then_waits_for_its_pods():
    rig = running(settings=Settings(pods_ready=PodsReadySettings(block_admission=True)))
    rig.grow("a", "b", 3)
    assert not rig.job("later")
    assert rig.reserving() == {"a", "b"}
    rig.swap("a")
    assert rig.decide() == []
    rig.edit("b", [("PodsReady", True, "Started")])
    rig.run()
    assert rig.reserving() == {"b", "later"}


# Pod sets without pods


def ray_cluster(rig, **quotas):
    rig.queue(resourceGroups=[group(**quotas)])
    sets = [pods(1, name="head"), pods(0, {"cpu": 1, GPU: 2}, name="gpus")]
    rig.submit("a", sets=sets, **slice_metadata("a"))


def test_a_pod_set_without_pods_gets_a_flavor_that_it_can_grow_on():
    rig = ElasticRig()
    ray_cluster(rig, plain={"cpu": 9, GPU: 0}, small={"cpu": 9, GPU: 1}, big={"cpu": 9, GPU: 4})
    assert rig.flavors("a") == [{"cpu": "plain"}, {"cpu": "big", GPU: "big"}]
    rig.grow("a", "b", 1, 2)
    rig.run()
    usage = rig.scheduler.cluster_queue_report("main").reserved_usage
    assert usage == {("plain", "cpu"): 1000, ("big", "cpu"): 2000, ("big", GPU): 4}


def test_a_pod_set_without_pods_keeps_no_job_from_starting():
    rig = ElasticRig()
    ray_cluster(rig, plain={"cpu": 9, GPU: 0})
    assert rig.flavors("a")[1] == {"cpu": "plain", GPU: "plain"}


# Preemption


def test_growth_never_preempts_its_own_base():
    rig = running(cpu=4, preemption=OWN_LOWER)
    rig.job("high", cpu=2, priority=9)
    rig.grow("a", "b", 3, priority=5)
    assert rig.decide() == []


def test_a_preempted_base_takes_its_replacement_with_it():
    rig = running(preemption=OWN_LOWER, count=4)
    rig.grow("a", "b", 5)
    rig.run()
    rig.job("urgent", cpu=4, priority=1)
    assert rig.evicted().keys() == {"a", "b"}
    rig.release("a")
    assert (rig.decide(), rig.used()) == ([], 5)


def test_growth_is_skipped_in_the_cycle_that_evicts_its_base():
    rig = ElasticRig()
    rig.queue("lender", cpu=3, cohort="lab", preemption={"reclaimWithinCohort": "Any"})
    rig.queue(cpu=0, cohort="lab")
    rig.elastic("a", 2)
    rig.grow("a", "b", 3)
    rig.job("owed", cpu=2, queue="lender")
    assert (rig.reserving(), rig.evicted().keys()) == ({"a"}, {"a"})


def test_a_preemptor_that_is_resized_during_its_admission_is_evaluated_afresh():
    rig = ElasticRig()
    rig.queue(cpu=4, preemption=OWN_LOWER)
    sets = [pods(1, name="x"), pods(0, name="y")]
    rig.submit("a", sets=sets, priority=1, **slice_metadata("a"))
    rig.job("low", cpu=2)
    rig.job("equal", priority=1)
    rig.grow("a", "b", 2, 0)
    rig.run()
    rig.delete("equal")
    assert [each.workload.meta.name for each in rig.decide()] == ["b"]
    rig.resize("b", 2, 1)
    rig.scheduler.confirm("b")
    rig.settle()
    assert admitted(rig, "b") == [(2, 2), (1, 1)]


def test_a_job_does_not_become_newer_by_growing():
    rig = running(preemption={"withinClusterQueue": "LowerOrNewerEqualPriority"})
    rig.job("wide", cpu=5)
    rig.grow("a", "b", 3)
    rig.run()
    rig.swap("a")
    rig.run()
    assert (rig.reserving(), rig.evictions) == ({"b"}, [])


# Time


def test_a_replacement_has_the_protection_and_the_limit_of_its_base_from_the_decision_on():
    rig = ElasticRig()
    settings = {names.MIN_RUN_TIME_ANNOTATION: "2h"}
    Rig.queue(rig, cpu=6, annotations=settings)
    rig.elastic("a", 2)
    Rig.queue(rig, cpu=6, annotations=settings | {names.DEFAULT_TIME_LIMIT_ANNOTATION: "1h"})
    rig.wait(1)
    rig.grow("a", "b", 3)
    (decision,) = rig.decide()
    assert decision.time_limit is None
    assert rig.scheduler.protected_until("b") == rig.scheduler.protected_until("a") > rig.now


@pytest.mark.parametrize(("limit", "passes"), [(4, True), (6, False)])
def test_growth_passes_a_reservation_only_if_its_base_ends_in_time(limit, passes):
    rig = running(cpu=8, limit=limit, after="1h")
    rig.job("other", cpu=4, limit=5)
    rig.job("wide", cpu=6)
    rig.wait(3)
    start = rig.reservation().start
    rig.grow("a", "b", 4)
    decisions = rig.decide()
    assert (bool(decisions), rig.reservation().start) == (passes, start)


@pytest.mark.parametrize(("limit", "has_start"), [(None, True), (3, True), (1, False)])
def test_the_start_of_growth_never_counts_on_the_end_of_its_base(limit, has_start):
    rig = running(limit=limit, queueingStrategy="StrictFIFO")
    rig.job("other", cpu=4, limit=2)
    rig.grow("a", "b", 4)
    rig.run()
    found = rig.scheduler.what_if("b").latest_start(
        lambda each: each.max_execution_seconds and rig.end_of(each.meta.name)
    )
    assert found == ((rig.end_of("other"), rig.workloads["other"]) if has_start else None)


# Questions


def test_a_copy_starts_growth_once_another_job_has_stopped_or_it_is_smaller():
    rig = running()
    rig.job("other", cpu=3)
    rig.grow("a", "b", 5)
    rig.run()
    b, copy = rig.workloads["b"], rig.scheduler.copy(rig.now)
    outcome = copy.try_edits([b], Edits(stopped=[rig.workloads["other"]]))
    assert (outcome.admissions[0].assignments[0].count, outcome.growth[CPU]) == (5, 0)
    assert not copy.try_edits([b], Edits()).admissions
    smaller = b._replace(pod_sets=resized(b, [3]))
    demand = tuple(each.demand for each in rig.scheduler.explain("b").requests)
    assert copy.try_edits([b], Edits([(smaller, demand)])).growth[CPU] == 1000
    assert rig.scheduler.what_if("b").evaluate_changed(smaller).assignment.usage == {CPU: 1000}
    assert [
        each.workload.meta.name for each in rig.scheduler.what_if("b").quota_users(CPU, None)
    ] == ["other"]


def test_a_copy_frees_a_whole_pair_when_its_job_is_stopped():
    rig = running()
    rig.grow("a", "b", 5)
    rig.job("wide", cpu=6)
    stop = Edits(stopped=[rig.workloads["a"]])
    assert rig.scheduler.copy(rig.now).try_edits([rig.workloads["wide"]], stop).admissions


# Nodes


@pytest.mark.parametrize("order", list(permutations("ab")))
def test_a_pair_takes_the_nodes_of_its_larger_slice_whichever_is_seen_first(order):
    rig = ElasticRig()
    rig.racks({"r1/x": 2, "r1/y": 2, "r1/z": 2})
    rig.queue(cpu=99)
    rig.elastic("a", 2)
    rig.grow("a", "b", 5)
    rig.run()
    assert rig.nodes_of("a") < rig.nodes_of("b")
    rig.workloads = {name: rig.workloads[name] for name in order}
    rig.restart()
    assert [rig.job("two", count=2), rig.job("one")] == [False, True]
    rig.swap("a")
    assert not rig.job("another")


def test_a_slice_that_has_shrunk_gives_up_the_slots_in_which_it_has_no_pods():
    rig = ElasticRig()
    rig.racks({"r1/x": 1, "r1/y": 1, "r1/z": 1})
    rig.queue(cpu=99)
    rig.elastic("a", 3)
    rig.start_pod("a", "z")
    rig.resize("a", 2)
    (decision,) = rig.decide()
    rig.job("other", run=False)
    assert rig.decide() == []
    rig.write(decision)
    rig.run()
    assert (rig.nodes_of("a"), rig.nodes_of("other")) == ({"x", "z"}, {"y"})
    assert admitted(rig, "a") == [(3, 3)]


def test_growth_goes_on_while_the_nodes_of_its_base_are_amended():
    rig = ElasticRig()
    rig.racks({"r1/x": 2, "r1/y": 2})
    rig.queue(cpu=99, queueingStrategy="StrictFIFO")
    rig.elastic("a", 3)
    rig.resize("a", 2)
    rig.grow("a", "b", 3)
    rig.job("later", run=False)
    assert [each.workload.meta.name for each in rig.decide()] == ["a", "b"]


def test_growth_behind_a_provisioning_check_gets_its_nodes_once_that_is_ready():
    rig = ElasticRig()
    rig.racks({"r1/x": 2})
    rig.queue(cpu=99)
    rig.elastic("a", 2)
    active = {"conditions": [{"type": "Active", "status": "True"}]}
    controller = {"controllerName": "kueue.x-k8s.io/provisioning-request"}
    rig.put(kinds.ADMISSION_CHECK, "nodes", controller, active)
    rig.queue(cpu=99, admissionChecksStrategy={"admissionChecks": [{"name": "nodes"}]})
    check = AdmissionCheckState("nodes", "Pending", rig.now)
    rig.grow("a", "b", 4, checks=(check,))
    rig.run()
    rig.swap("a")

    def state():
        rig.run()
        return rig.nodes_of("b"), rig.workloads["b"].admission.awaits_topology

    assert state() == ({"x"}, True)
    rig.racks({"r1/y": 2, "r1/z": 2})
    rig.drop(kinds.NODE, "x")
    assert state() == ({"y"}, True)
    rig.edit("b", checks=(check._replace(state="Ready"),))
    assert state() == ({"y", "z"}, False)
