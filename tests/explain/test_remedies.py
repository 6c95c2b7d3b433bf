"""Which remedies are offered, and which are not. `GpuSite.why` follows each one."""

import pytest

from pykueue.api import names
from pykueue.scheduling import scheduler_copy
from tests import builders as b
from tests.explain.gpu_site import GPU, RACK, REQUIRED, GpuSite, gpu_pod
from tests.explain.remedy_helpers import ask

OWN_LOWER = {"withinClusterQueue": "LowerPriority"}
RECLAIM = {"reclaimWithinCohort": "Any"}


def remedies(answer):
    return [each["text"] for each in answer["remedies"]]


def only(answer, phrase):
    (remedy,) = (each for each in answer["remedies"] if phrase in each["text"])
    return remedy


def test_a_borrowing_limit_is_not_blamed_or_offered_when_the_cohort_is_full_too():
    site = GpuSite()
    site.gpu_queue("a", 4, borrow=4)
    site.gpu_queue("b", 6)
    site.job("b1", "b", 6)
    site.job("a1", "a", 4)
    answer = site.why(site.job("a2", "a", 5))
    assert answer["headline"].endswith(
        "none is free: Cohort lab has 10 in all (nominalQuota), and ClusterQueue a may borrow 4 at "
        "most (borrowingLimit)."
    )
    (obstacle,) = answer["obstacles"]
    assert [(each["name"], each["lacking"]) for each in obstacle["limits"]] == [
        ("lab", "5"),
        ("a", "1"),
    ]
    assert [(each["object"], each["amount"]) for each in answer["blockers"]] == [
        ("job/b1", "6"),
        ("job/a1", "4"),
    ]
    assert not any("borrowingLimit" in each for each in remedies(answer))
    assert only(answer, "nominalQuota of ClusterQueue a from 4 to 9")["by"] == "admin"


@pytest.mark.parametrize(
    ("borrow", "lend", "phrase"),
    [
        (1, None, "borrowingLimit of ClusterQueue a from 1 to 3"),
        (None, 1, "lendingLimit of ClusterQueue b from 1 to 3"),
    ],
)
def test_a_limit_is_offered_where_raising_it_is_enough(borrow, lend, phrase):
    site = GpuSite()
    site.gpu_queue("a", 4, borrow=borrow)
    site.gpu_queue("b", 8, lend=lend)
    site.job("first", "a", 4)
    assert only(site.why(site.job("w", "a", 3)), phrase)["victims"] == []


def test_the_limit_of_a_cohort_is_raised_in_its_own_object():
    site = GpuSite()
    group = b.resource_group({"gpu": {GPU: {"nominalQuota": 0, "borrowingLimit": 0}}})
    spec = {"parentName": "all", "resourceGroups": [group]}
    site.create(b.obj(b.KUEUE, "Cohort", "lab", spec=spec))
    site.gpu_queue("a", 4)
    site.gpu_queue("b", 8, cohortName="all")
    remedy = only(site.why(site.job("w", "a", 6)), "borrowingLimit of Cohort lab from 0 to 2")
    assert [each["kind"] for each in remedy["changes"]] == ["Cohort"]


def test_more_quota_counts_what_the_jobs_ahead_would_take():
    site = GpuSite()
    site.gpu_queue("a", 8)
    jobs = [site.job(f"sweep-{index}", "a", 2) for index in range(44)]
    answer = site.why(jobs[-1])
    assert answer["position"] == 40
    assert remedies(answer) == [
        "It would start now with more quota. An admin can raise the nominalQuota of ClusterQueue a "
        f"from 8 to 88 {GPU} in flavor gpu."
    ]


@pytest.mark.parametrize("racks", [True, False], ids=["with a Topology", "without"])
def test_more_quota_is_not_offered_when_the_nodes_are_full(racks):
    site = GpuSite(racks)
    site.node("n0")
    site.gpu_queue("a", 8)
    site.job("x", "a", 8)
    waiting = site.job("y", "a", 8)
    answer = site.why(waiting)
    assert "More quota would not help: the nodes of flavor gpu have no room" in answer["text"]
    assert [each["by"] for each in answer["remedies"]] == ["owner"]
    site.node("n1")
    assert only(site.why(waiting), "nominalQuota of ClusterQueue a from 8 to 16")


def test_nothing_is_offered_that_would_admit_a_pod_larger_than_any_node():
    site = GpuSite()
    for name in "n0", "n1", "n2":
        site.node(name)
    site.gpu_queue("a", 16)
    site.job("x", "a", 8)
    assert site.why(site.job("wide", "a", 16))["remedies"] == []


def test_a_priority_is_offered_as_the_lowest_class_that_works_and_names_its_victims():
    site = GpuSite()
    site.create(*map(b.priority_class, ("normal", "high", "top"), (1, 5, 9)))
    site.gpu_queue("a", 8, preemption=OWN_LOWER)
    site.job("train", "a", 8, priority="normal")
    site.wait(60)
    remedy = only(site.why(site.job("urgent", "a", 8)), "priority class")
    assert remedy["text"] == (
        "It would start with priority class high, and preempt job/train (yours, ran 1m). You can "
        f"set its label {names.PRIORITY_CLASS_LABEL}=high."
    )
    assert [each["object"] for each in remedy["victims"]] == ["job/train"]


def test_no_priority_is_offered_if_no_class_is_high_enough():
    site = GpuSite()
    site.create(b.priority_class("high", 5))
    site.gpu_queue("a", 8, preemption=OWN_LOWER)
    site.job("train", "a", 8, priority="high")
    assert "priority" not in site.why(site.job("urgent", "a", 8))["text"]


def test_a_queue_whose_quota_is_lent_and_not_reclaimed_is_told_so():
    site = GpuSite()
    site.gpu_queue("a", 8)
    site.gpu_queue("b", 8)
    site.job("b1", "b", 16)
    answer = site.why(site.job("a1", "a", 1))
    assert answer["headline"].endswith(
        "ClusterQueue a uses 0 of its own 8, and lends to others, but its reclaimWithinCohort is "
        "Never."
    )
    assert "preempt job/b1 (ClusterQueue b" in only(answer, "reclaimWithinCohort: Any")["text"]


def test_a_job_just_over_its_queues_own_quota_is_told_which_small_job_keeps_it_from_reclaiming():
    site = GpuSite()
    site.gpu_queue("a", 8, preemption=RECLAIM)
    site.gpu_queue("b", 8)
    site.job("notebook", "a", 1)
    site.job("b1", "b", 15)
    answer = site.why(site.job("a2", "a", 8))
    assert "This job would take it 1 over that, so it may not reclaim." in answer["headline"]
    first = answer["remedies"][0]
    assert first["by"] == "owner"
    assert [each["name"] for each in first["changes"]] == ["notebook"]
    assert [each["object"] for each in first["victims"]] == ["job/notebook", "job/b1"]


def test_two_jobs_are_not_offered_for_pausing_if_a_small_one_would_slip_in_between():
    site = GpuSite()
    site.gpu_queue("a", 8)
    site.job("s1", "a", 4)
    site.job("s2", "a", 4)
    big = site.job("big", "a", 8)
    assert len(only(site.why(big), "pykueue pause")["changes"]) == 2
    site.job("small", "a", 4)
    assert "pykueue pause" not in site.why(big)["text"]


def test_what_the_owner_can_do_comes_first_and_what_stops_nobody_first_of_that():
    site = GpuSite()
    site.create(b.priority_class("high", 5))
    site.gpu_queue("a", 8, borrow=0, preemption=OWN_LOWER)
    site.gpu_queue("spare", 8)
    site.job("first", "a", 6)
    answer = site.why(site.job("w", "a", 1, pods=7))
    order = [(each["by"], bool(each["victims"])) for each in answer["remedies"]]
    assert order == [("owner", False)] * 2 + [("owner", True)] * 2 + [("admin", False)] * 2
    assert only(answer, "with 2 of its 7 pods")["text"].endswith("job-min-parallelism=2.")
    assert answer["details"][-6:] == remedies(answer)


def test_a_job_of_a_namespace_that_the_asker_may_not_see_is_a_victim_without_a_name():
    site = GpuSite()
    site.gpu_queue("a", 8)
    site.gpu_queue("b", 8)
    theirs = [b.local_queue("b"), b.job("secret", "b", pod=gpu_pod(16))]
    for each in theirs:
        each["metadata"]["namespace"] = "rivals"
    site.create(b.namespace("rivals"), *theirs)
    waiting = site.job("w", "a", 1)
    assert only(site.why(waiting), "pykueue pause -n rivals job/secret")["by"] == "admin"
    answer = site.why(waiting, may_name=lambda _: False)
    assert "secret" not in str(answer) and "rivals" not in str(answer)
    assert only(answer, "reclaimWithinCohort: Any")["victims"] == [{"clusterQueue": "b"}]


@pytest.mark.parametrize("make", [b.job, b.pytorchjob])
def test_a_required_rack_can_be_made_a_preferred_one(make):
    site = GpuSite(racks=True)
    site.node("n0", "r0")
    site.node("n1", "r1")
    site.gpu_queue("a", 16)
    gang = site.create(make("gang", "a", 2, gpu_pod(8, {REQUIRED: RACK})))
    assert only(site.why(gang), "podset-preferred-topology")["by"] == "owner"


def test_a_change_that_no_safe_patch_expresses_is_a_line_and_not_a_remedy():
    site = GpuSite()
    site.gpu_queue("a", 8, borrow=0)
    answer = site.why(site.create(b.pytorchjob("train", "a", 3, gpu_pod(4))))
    assert "It would start now with 2 of its 3 pods." in answer["details"]
    assert not any("2 of its 3" in each for each in remedies(answer))


def test_quota_that_an_admission_check_would_follow_is_no_promise_to_start():
    site = GpuSite()
    site.create(b.admission_check("budget"))
    site.gpu_queue("a", 4, admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]})
    answer = site.why(site.job("w", "a", 8))
    assert answer["remedies"] == []
    assert "with more quota, and then wait for admission check budget" in answer["text"]


def test_a_misspelt_queue_is_put_right():
    site = GpuSite()
    site.gpu_queue("archive", 8)
    site.gpu_queue("research", 8)
    answer = site.why(site.job("w", "reserch", 1))
    assert [each["changes"][0]["patch"] for each in answer["remedies"]] == [
        {"metadata": {"labels": {b.QUEUE: "research"}}}
    ]


@pytest.mark.parametrize(("gpus", "is_offered"), [(4, True), (8, False)])
def test_starting_a_drained_queue_again_is_a_remedy_only_if_the_drained_work_leaves_room(
    gpus, is_offered
):
    site = GpuSite()
    queue = site.gpu_queue("a", 8)
    site.job("older", "a", gpus)
    site.patch(queue, {"spec": {"stopPolicy": "HoldAndDrain"}})
    answer = site.why(site.job("w", "a", 4))
    assert answer["verdict"] == "PAUSED"
    assert any("stopPolicy: None" in each for each in remedies(answer)) == is_offered


def test_a_remedy_for_a_leaderworkerset_starts_all_its_groups():
    site = GpuSite()
    site.gpu_queue("a", 4)
    group = {"size": 2, "workerTemplate": gpu_pod(2)}
    api = "leaderworkerset.x-k8s.io/v1"
    llm = b.queued(api, "LeaderWorkerSet", "llm", "a", replicas=3, leaderWorkerTemplate=group)
    assert only(site.why(site.create(llm)), "from 4 to 12")


def test_past_the_limit_of_work_the_answer_says_that_remedies_were_not_tried(monkeypatch):
    site = GpuSite()
    site.gpu_queue("a", 8)
    jobs = [site.job(f"j{index}", "a", 1) for index in range(9)]
    monkeypatch.setattr(scheduler_copy, "MAX_STEPS", 5)
    answer = ask(site, jobs[-1])
    assert (answer["position"], answer["remedies"]) == (1, [])
    assert answer["details"][-1] == "Too much work runs and waits here to try every remedy."


def test_a_cohort_may_be_told_to_lend_more_than_its_own_nominal_quota():
    site = GpuSite()
    group = b.resource_group({"gpu": {GPU: {"nominalQuota": 0, "lendingLimit": 2}}})
    spec = {"parentName": "lab", "resourceGroups": [group]}
    site.create(b.obj(b.KUEUE, "Cohort", "audio", spec=spec))
    site.gpu_queue("a", 4)
    site.gpu_queue("b", 16, cohortName="audio")
    assert only(site.why(site.job("w", "a", 8)), "lendingLimit of Cohort audio from 2 to 4")
