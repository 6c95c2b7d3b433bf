"""What `why` and `jobs` say of a reserved job, of those that it holds back, and of the rest."""

import pytest

from pykueue.api import names
from pykueue.api.settings import PodsReadySettings
from pykueue.api.times import format_time
from pykueue.explain.job_list import JobList
from pykueue.explain.top.overview import quota_rows, topology_rows
from tests import builders as b
from tests.explain.gpu_site import GPU, RACK, REQUIRED, GpuSite, gpu_pod
from tests.explain.remedy_helpers import copy_of, follow
from tests.explain.test_start_times import GRACE, stops_at
from tests.scheduling.rig import FAIR

HOUR = 3600
OWN_LOWER = {"withinClusterQueue": "LowerPriority"}


def reserving_queue(site, name="a", nominal=8, annotations=None, **spec):
    queue = site.gpu_queue(name, nominal, **spec)
    annotations = {names.RESERVE_AFTER_ANNOTATION: "10m"} | (annotations or {})
    return site.patch(queue, {"metadata": {"annotations": annotations}})


def reserved(site, gpus=8, limit=2 * HOUR, **spec):
    """Have job/big of queue `a` reserved, while job/run has 4 GPUs."""
    site.run = site.job("run", "a", 4, limit=limit)
    big = site.job("big", "a", gpus, **spec)
    site.wait(600)
    return big


def reserved_rack():
    """Rack r1 is reserved for job/gang until job/short ends."""
    site = GpuSite(racks=True)
    for index in range(4):
        site.node(f"n{index}", rack=f"r{index // 2}")
    reserving_queue(site, nominal=64)
    for name, node, gpus, hours in (
        ("long", "n0", 8, 9),
        ("more", "n1", 8, 9),
        ("short", "n2", 6, 2),
    ):
        pod = gpu_pod(gpus, nodeSelector={names.HOSTNAME_LABEL: node})
        site.run = site.job(name, "a", gpus, limit=hours * HOUR, pod=pod)
    site.gang = site.job("gang", "a", 8, pods=2, pod=gpu_pod(8, {REQUIRED: RACK}))
    site.wait(600)
    return site


def causes(answer):
    return [each["cause"] for each in answer["startsUnless"][1:]]


def rows_of(site):
    return {row["name"]: row for row in JobList(site.engine.explain_sources).read_all(site.now)}


def test_the_reserved_job_is_told_what_is_held_and_when_it_starts():
    site = GpuSite()
    reserving_queue(site)
    answer = site.why(reserved(site))
    start = format_time(stops_at(site, site.run, 2 * HOUR) + GRACE)
    assert answer["headline"] == (
        f"quota of flavor gpu is reserved for it: 4 of the 8 {GPU} are free."
    )
    assert answer["details"][0].startswith(f"Starts by {start} (in 1h50m), when job/run has")
    assert answer["details"][1] == "Only a job of higher priority can delay that."
    assert (answer["startsBy"], answer["startsUnless"]) == (start, [{"cause": "HigherPriority"}])
    assert answer["reservation"]["resources"] == [
        {"flavor": "gpu", "resource": GPU, "reserved": "8", "free": "4"}
    ]
    assert [each["object"] for each in answer["waitsFor"]] == ["job/run"]
    row = rows_of(site)["big"]
    assert (row["startsBy"], row["reason"]) == (start, "room reserved")
    assert "startIsConditional" not in row


def test_a_gang_is_told_its_rack_and_a_job_that_it_holds_back_is_told_for_whom():
    site = reserved_rack()
    answer = site.why(site.gang)
    assert answer["headline"] == f"room in rack r1 is reserved for it: 10 of the 16 {GPU} are free."
    assert answer["startsBy"] == format_time(stops_at(site, site.run, 2 * HOUR) + GRACE)
    assert "when job/short has" in answer["text"] and not causes(answer)
    held = site.why(site.job("small", "a", 2))
    assert "the nodes that have room are held for job/gang" in held["headline"]
    assert held["obstacles"][0]["cause"] == "NodesReserved"
    assert "with a time limit of 1h47m" in held["remedies"][0]["text"]


def test_a_start_is_never_in_the_past():
    site = GpuSite()
    reserving_queue(site)
    big = reserved(site)
    site.now += 3 * HOUR  # The manager has not acted on the limit of job/run.
    answer = site.why(big, may_name=bool)
    assert answer["startsBy"] == format_time(site.now)
    assert "as soon as job/run has stopped" in answer["text"]


def test_without_limits_the_start_is_unknown_and_the_answer_says_what_would_give_one():
    site = GpuSite()
    reserving_queue(site)
    answer = site.why(reserved(site, limit=None))
    assert "startsBy" not in answer and "start" not in answer["reservation"]
    assert "since job/run has no time limit. Room is held for it as it comes free" in answer["text"]
    assert "pykueue/default-time-limit on ClusterQueue a" in answer["text"]
    held = site.why(site.job("small", "a", 1, limit=60))
    assert "not even a short job may pass it" in held["text"]
    assert "with a time limit" not in held["text"]


def test_an_active_deadline_gives_a_time_although_the_reservation_has_none():
    site = GpuSite()
    reserving_queue(site)
    run = site.job("run", "a", 8, activeDeadlineSeconds=HOUR)
    big = site.job("big", "a", 8)
    site.wait(600)
    answer = site.why(big)
    assert answer["startsBy"] == format_time(stops_at(site, run, HOUR) + GRACE)
    assert "not known" not in answer["text"]


@pytest.mark.parametrize(
    ("settings", "other", "gpus", "expected"),
    [
        ({}, {"nominal": 0}, 8, []),
        ({}, {"nominal": 2}, 8, []),
        ({}, {"nominal": 2}, 10, ["Lender"]),
        ({}, {"nominal": 8, "lend": 0}, 8, []),
        ({"fair_sharing": FAIR.fair_sharing}, {"nominal": 2}, 8, []),
        ({"fair_sharing": FAIR.fair_sharing}, {"nominal": 2}, 10, ["Lender", "FairShare"]),
    ],
)
def test_only_the_conditions_that_apply_are_given(settings, other, gpus, expected):
    site = GpuSite(**settings)
    reserving_queue(site)
    site.gpu_queue("b", **other)
    answer = site.why(reserved(site, gpus))
    assert causes(answer) == expected
    assert ("startIsConditional" in rows_of(site)["big"]) == bool(expected)
    assert ("ClusterQueue b" in answer["text"].partition("Needs")[0]) == bool(expected)


def test_other_reservations_and_older_borrowers_matter_to_a_job_that_borrows():
    site = GpuSite()
    groups = [b.resource_group({"gpu": {GPU: 8}})]
    site.create(b.obj(b.KUEUE, "Cohort", "lab", spec={"resourceGroups": groups}))
    reserving_queue(site, nominal=0)
    reserving_queue(site, "b", nominal=0)
    site.gpu_queue("c", 0)
    site.job("run", "c", 4, limit=HOUR)
    site.job("older", "c", 6)
    big = site.job("big", "a", 8)
    site.wait(600)
    answer = site.why(big)
    assert causes(answer) == ["OtherReservation", "OlderBorrower"]
    assert "borrows the same quota first: job/older" in answer["text"]


def test_room_is_not_called_free_for_a_job_whose_reservation_comes_second():
    site = GpuSite()
    reserving_queue(site)
    reserving_queue(site, "b", nominal=0)
    reserved(site)
    second = site.job("second", "b", 1)
    site.wait(600)
    answer = site.why(second)
    assert "held for job/big" in answer["headline"] and "reserved for it" not in answer["text"]
    assert "reservation of ClusterQueue b, but the other reservation goes first" in answer["text"]


def test_a_queue_of_another_cohort_on_the_same_nodes_is_a_condition():
    site = reserved_rack()
    site.gpu_queue("bound", 0)
    assert causes(site.why(site.gang)) == []
    site.gpu_queue("apart", 8, cohortName="other")
    assert site.why(site.gang)["startsUnless"][1:] == [
        {"cause": "SharedNodes", "queues": [{"kind": "ClusterQueue", "name": "apart"}]}
    ]


def test_a_job_of_higher_priority_that_waits_already_is_named():
    site = GpuSite()
    site.create(b.priority_class("high", 9))
    reserving_queue(site)
    big = reserved(site)
    site.job("urgent", "a", 8, priority="high")
    assert site.why(big)["startsUnless"][0]["jobs"][0]["object"] == "job/urgent"


def test_block_admission_is_a_condition():
    site = GpuSite(pods_ready=PodsReadySettings(block_admission=True, timeout=9 * HOUR))
    reserving_queue(site)
    assert causes(site.why(reserved(site), may_name=bool)) == ["BlockAdmission"]


def test_before_an_admission_check_the_time_is_that_of_the_quota():
    site = GpuSite()
    queue = reserving_queue(site)
    big = reserved(site)
    active = {"conditions": [{"type": "Active", "status": "True"}]}
    site.create(b.obj(b.KUEUE, "AdmissionCheck", "ok", spec={"controllerName": "x"}, status=active))
    strategy = {"admissionChecks": [{"name": "ok"}]}
    site.patch(queue, {"spec": {"admissionChecksStrategy": strategy}})
    answer = site.why(big)
    assert "startsBy" not in answer and answer["admissionChecks"] == ["ok"]
    assert f"It gets its quota by {answer['reservation']['start']}" in answer["text"]


@pytest.mark.parametrize(("protection", "preempts"), [("1h", True), ("3h", False)])
def test_a_preemption_is_foretold_only_if_it_comes_before_the_start(protection, preempts):
    site = GpuSite()
    site.create(b.priority_class("high", 9))
    reserving_queue(site, annotations={"pykueue/min-run-time": protection}, preemption=OWN_LOWER)
    answer = site.why(reserved(site, priority="high"))
    assert ("preemptsAt" in answer, "it would preempt" in answer["text"]) == (preempts, preempts)
    assert "startsBy" in answer


def test_a_job_that_is_held_back_gets_a_limit_that_still_works_a_minute_later():
    site = GpuSite()
    reserving_queue(site, nominal=9, annotations={names.DEFAULT_TIME_LIMIT_ANNOTATION: "24h"})
    start = site.why(reserved(site))["startsBy"]
    small = site.job("small", "a", 1, pods=3)
    answer = site.why(small)
    assert answer["verdict"] == "BLOCKED"
    assert f"held for job/big (ClusterQueue a) until {start}" in answer["headline"]
    assert (answer["heldFor"]["object"], answer["heldFor"]["start"]) == ("job/big", start)
    assert "this one may run for 24h" in answer["text"]
    assert "It would start now with 1 of its 3 pods" in answer["text"]
    assert rows_of(site)["small"]["reason"] == "held for job/big"
    site.wait(60)
    follow(site, small, answer["remedies"][0])
    assert "time limit of 1h47m" in answer["remedies"][0]["text"]
    assert rows_of(site)["big"]["startsBy"] == start


def test_a_reserved_job_of_a_hidden_namespace_is_not_named():
    site = GpuSite()
    reserving_queue(site)
    reserved(site)
    elsewhere = [b.local_queue("a"), b.job("small", "a", 1, gpu_pod(1))]
    for each in elsewhere:
        each["metadata"]["namespace"] = "other"
    answer = site.why(site.create(b.namespace("other"), *elsewhere), may_name=lambda _: False)
    assert "held for a job in another namespace" in answer["headline"]
    assert "big" not in str(answer)
    rows = JobList(site.engine.explain_sources, "other", may_name=lambda _: False)
    assert "big" not in str(list(rows.read_all(site.now)))


def test_a_job_that_lacks_quota_anyway_is_not_said_to_be_held_back():
    site = GpuSite()
    reserving_queue(site)
    reserved(site)
    answer = site.why(site.job("next", "a", 6))
    assert (answer["verdict"], "heldFor" in answer) == ("WAITING", False)


def test_the_line_for_the_reservation_goes_by_age_whatever_the_order():
    site = GpuSite()
    reserving_queue(site, annotations={names.ORDER_ANNOTATION: "ShortestFirst"})
    reserved(site)
    jobs = [site.job(f"j{n}", "a", 8, limit=limit) for n, limit in enumerate([900, 900, 60])]
    answers = list(map(site.why, jobs))
    assert [(each["position"], each["noReservation"]["place"]) for each in answers] == [
        (3, 1),
        (4, 2),
        (2, 3),
    ]
    assert answers[2]["noReservation"]["overdueAt"] == format_time(site.now + 600)
    assert "reserve-after in 9m (" in answers[2]["text"]
    site.wait(600)
    assert "next in line for the reservation, which job/big has now" in site.why(jobs[0])["text"]


def test_the_first_of_a_shortest_first_queue_gets_no_time_since_a_shorter_job_may_come():
    site = GpuSite()
    queue = site.gpu_queue("a", 8)
    site.job("run", "a", 8, limit=HOUR)
    waiting = site.job("w", "a", 8, limit=HOUR)
    assert "startsBy" in site.why(waiting)
    site.patch(queue, {"metadata": {"annotations": {names.ORDER_ANNOTATION: "ShortestFirst"}}})
    assert "startsBy" not in site.why(waiting)


def test_a_job_that_cannot_fit_beside_serving_work_is_told_so_and_may_yet_take_the_reservation():
    site = GpuSite()
    reserving_queue(site, nominal=10)
    serving = b.workload("serving", "a", annotations={names.SERVING_ANNOTATION: "true"})
    serving["spec"]["podSets"][0]["template"] = gpu_pod(2)
    site.create(serving)
    whole = site.job("whole", "a", 10)
    big = reserved(site)
    assert site.why(whole)["noReservation"]["cause"] == "ServingWork"
    assert causes(site.why(big)) == ["OlderInQueue"]


def test_a_job_is_told_of_the_lender_that_keeps_its_quota_busy():
    site = GpuSite()
    reserving_queue(site, nominal=4)
    site.gpu_queue("b", 4, borrow=0)
    theirs = [site.job(f"b{n}", "b", 4, limit=HOUR) for n in range(3)]
    big = site.job("big", "a", 8)
    site.wait(1500)
    site.end(theirs[0])
    site.wait(1)
    answer = site.why(big)
    assert answer["noReservation"]["busyLenders"] == ["b"]
    assert "no reservation while it needs quota that its owner keeps busy" in answer["text"]


def test_under_strict_fifo_a_head_of_higher_priority_keeps_the_reservation_from_others():
    site = GpuSite()
    site.create(b.priority_class("high", 9))
    reserving_queue(site, queueingStrategy="StrictFIFO")
    big = reserved(site)
    site.job("urgent", "a", 8, priority="high")
    assert site.why(big)["noReservation"]["cause"] == "StrictFIFO"


def test_a_gang_whose_nodes_are_out_of_service_gets_no_reservation():
    site = reserved_rack()
    for name in "n0", "n3":
        site.patch(b.obj("v1", "Node", name), {"spec": {"unschedulable": True}})
    assert site.why(site.gang)["noReservation"]["cause"] == "Nodes"


def test_a_job_that_starves_in_a_plain_queue_names_the_annotation():
    site = GpuSite()
    site.gpu_queue("a", 8)
    site.job("run", "a", 1)
    big = site.job("big", "a", 8)
    for index in range(5):
        site.job(f"small-{index}", "a", 1)
    assert "reserve-after" not in site.why(big)["text"]
    site.wait(HOUR)
    assert "annotation pykueue/reserve-after on ClusterQueue a" in site.why(big)["text"]


def test_a_running_job_is_told_that_a_reservation_counts_on_its_end():
    site = GpuSite()
    reserving_queue(site)
    reserved(site)
    text = site.why(site.run)["text"]
    assert "Its room is reserved for job/big, so it cannot be extended." in text
    assert "To extend it" not in text
    filler = site.why(site.job("filler", "a", 2, limit=600))
    assert filler["latestEnd"] == format_time(stops_at(site, site.run, 2 * HOUR))
    assert "To extend it" in filler["text"]


@pytest.mark.parametrize("rows", [quota_rows, topology_rows])
def test_top_names_the_reserved_job_only_to_those_who_may_see_it(rows):
    site = reserved_rack()
    local = b.local_queue("a")
    local["metadata"]["namespace"] = "other"
    site.create(b.namespace("other"), local)
    sources = site.engine.explain_sources
    assert "job/gang" in str(list(rows(sources, b.NAMESPACE, names_all=False)))
    hidden = str(list(rows(sources, "other", names_all=False)))
    assert "gang" not in hidden and "'start'" in hidden


def test_equal_jobs_that_a_reservation_binds_differently_are_explained_apart():
    site = GpuSite()
    site.create(b.priority_class("high", 9))
    reserving_queue(site)
    site.gpu_queue("b", 0, queueingStrategy="StrictFIFO")
    reserved(site)
    site.job("head", "b", 9, priority="high")
    jobs = site.job("plain", "b", 1), site.job("urgent", "b", 1, priority="high")
    scheduler = site.engine.scheduler
    uids = [site.workload_of(job)["metadata"]["uid"] for job in jobs]
    shared = list(map(scheduler.equal_explanations().explain, uids))
    assert shared == list(map(scheduler.explain, uids)) and shared[0] != shared[1]


def test_the_workload_and_an_event_tell_of_the_reservation_once():
    site = GpuSite()
    reserving_queue(site, nominal=12)
    longest = site.job("longest", "a", 4, limit=3 * HOUR)
    big = reserved(site, gpus=12)
    message = site.record(site.workload_of(big)).conditions["QuotaReserved"].message
    assert "room is held for it" in message
    assert any("is reserved for it" in each["message"] for each in site.api.events)
    before = site.workload_of(big), site.event_reasons(big), site.why(big)["startsBy"]
    site.end(longest)
    assert (site.workload_of(big), site.event_reasons(big)) == before[:2]
    assert site.why(big)["startsBy"] < before[2]
    assert copy_of(site).workload_of(big) == before[0]


def test_a_remedy_does_not_take_its_victim_for_one_that_has_waited_long():
    site = GpuSite()
    site.create(*(b.priority_class(*each) for each in {"low": -1, "mid": 1, "high": 5}.items()))
    reserving_queue(site, nominal=7, preemption=OWN_LOWER)
    site.job("mid", "a", 6, priority="mid")
    site.job("low", "a", 1, priority="low")
    site.job("big", "a", 4)
    waiting = site.job("w", "a", 3)
    site.wait(600)
    (remedy,) = (each for each in site.why(waiting)["remedies"] if "class high" in each["text"])
    assert [each["object"] for each in remedy["victims"]] == ["job/mid", "job/low"]
