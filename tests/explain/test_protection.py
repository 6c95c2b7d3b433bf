"""What users are told of protection from preemption, and which edits are refused for it."""

from contextlib import nullcontext

import pytest

from pykueue.api import names
from pykueue.api.times import format_time
from pykueue.cli.job_table import job_table
from pykueue.cli.sweeps import Line
from pykueue.engine.start_check import StartCheck
from pykueue.planning.advice import advice
from tests import builders as b
from tests.engine.harness import START, Refused
from tests.explain.listed_jobs import listed_jobs
from tests.explain.remedy_helpers import follow
from tests.explain.running_jobs import RUNS, ClusterWithPods, job

END = format_time(START + 1801)


def annotations(values):
    return {"metadata": {"annotations": values}}


def priority_class(name, preemptible=None, value=0):
    given = {} if preemptible is None else {names.PREEMPTIBLE_ANNOTATION: preemptible}
    return b.obj(b.KUEUE, "WorkloadPriorityClass", name, annotations=given, value=value)


def lab(min_run_time=None):
    """Queue main has 4 CPUs, and the lender 8."""
    cluster = ClusterWithPods(pods_ready=None)
    queue = cluster.queue(cpu=4, cohortName="lab")
    cluster.patch(queue, annotations({names.MIN_RUN_TIME_ANNOTATION: min_run_time}))
    cluster.queue("lender", cpu=8, cohortName="lab", preemption={"reclaimWithinCohort": "Any"})
    cluster.create(priority_class("fixed", "false"), priority_class("plain"))
    return cluster


def table(cluster):
    lines = [Line([row]) for row, _, _ in listed_jobs(cluster.engine, cluster.now)]
    return {line.split()[0]: line for line in job_table(lines, cluster.now, False)}


def test_both_jobs_are_told_until_when_and_that_time_holds():
    cluster = lab("30m")
    train = cluster.create(job("train", cpu=8))
    cluster.pod_of(train, "train-0", RUNS)
    cluster.wait(720)
    urgent = cluster.create(job("urgent", cpu=8, queue="lender"))
    safe, waits = cluster.why(train), cluster.why(urgent)
    assert f"safe from preemption until {END} (in 18m)" in safe["text"]
    assert "lender may then preempt it" in safe["text"]
    assert waits["headline"].startswith("it would preempt job/train, which is safe from preemption")
    assert safe["protectedUntil"] == waits["preemptsAt"] == END
    assert [each["object"] for each in waits["protectedVictims"]] == ["job/train"]
    assert not any(each["victims"] and "preempt" in each["text"] for each in waits["remedies"])
    assert "safe for 18m" in table(cluster)["job/train"]
    assert "preempts in 18m" in table(cluster)["job/urgent"]
    cluster.wait(5)
    reserved = cluster.record(cluster.workload_of(urgent)).conditions["QuotaReserved"]
    assert f"[when checked: by {END}]" in reserved.message
    cluster.wait(1075)
    assert not cluster.get(train)["spec"]["suspend"]
    cluster.wait(1)
    assert cluster.get(train)["spec"]["suspend"]


def test_an_older_job_is_told_that_it_would_go_in_place_of_a_protected_borrower():
    cluster = lab("30m")
    old = cluster.create(job("old", cpu=4))
    cluster.wait(2000)
    cluster.create(job("new", cpu=4))
    assert "may preempt this job, since those that borrow are protected" in cluster.why(old)["text"]
    cluster.create(job("owner", cpu=8, queue="lender"))
    assert "preempted by job/owner" in cluster.why(old)["headline"]


def test_a_job_that_is_kept_out_is_told_for_whom():
    cluster = lab("30m")
    cluster.create(job("own", cpu=4), job("train", cpu=4))
    cluster.create(job("urgent", cpu=8, queue="lender"))
    answer = cluster.why(cluster.create(job("next", cpu=4)))
    assert answer["verdict"] == "BLOCKED"
    assert "held for job/urgent, which waits to preempt" in answer["headline"]


def test_a_non_preemptible_job_is_not_said_to_borrow_or_to_be_at_risk():
    cluster = lab()
    fixed = cluster.create(job("fixed", cpu=4, priority="fixed"))
    cluster.pod_of(fixed, "fixed-0", RUNS)
    cluster.create(priority_class("high", value=9))
    other = cluster.create(job("other", cpu=4, priority="high"))
    answer = cluster.why(fixed)
    assert answer["nonPreemptible"]
    assert "never preempted, since WorkloadPriorityClass fixed" in answer["text"]
    assert "borrow" not in str(answer)
    assert cluster.why(other)["borrowed"]
    assert "never preempted" in table(cluster)["job/fixed"]


@pytest.mark.parametrize("remedy", ["with priority class plain", "raise the nominalQuota"])
def test_one_that_is_larger_than_its_queues_own_quota_never_starts_but_for_a_remedy(remedy):
    cluster = lab()
    big = job("big", cpu=6, priority="fixed")
    check = StartCheck(cluster.engine)
    warning = check.reason(check.draft("Job", "batch", big, None), cluster.now)
    answer = cluster.why(cluster.create(big))
    assert (answer["verdict"], answer["headline"]) == ("NEVER", warning)
    assert "ClusterQueue main has 4 in all (nominalQuota). It may not borrow, since" in warning
    follow(cluster, big, next(each for each in answer["remedies"] if remedy in each["text"]))


def test_a_higher_class_is_not_offered_if_the_job_could_then_not_borrow():
    cluster = lab()
    policies = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    policies["borrowWithinCohort"] = {"policy": "LowerPriority"}
    cluster.patch(b.cluster_queue(), {"spec": {"preemption": policies}})
    cluster.create(priority_class("higher", "false", 5), priority_class("highest", value=6))
    cluster.create(job("low", cpu=12))
    answer = cluster.why(cluster.create(job("waits", cpu=6, priority="plain")))
    offered = [each["text"] for each in answer["remedies"] if "priority class" in each["text"]]
    assert ["class highest" in each for each in offered] == [True]


def test_a_bad_value_is_refused_and_one_that_is_stored_is_reported_and_protects():
    cluster = lab()
    with pytest.raises(Refused, match=r"\[pykueue/preemptible\]: .no. is neither"):
        cluster.create(priority_class("typo", "no"))
    stored = cluster.create(priority_class("typo", "no"), webhooks=False)
    assert "counts as false" in cluster.events(stored, "IgnoredAnnotation")[0]["message"]
    answer = cluster.why(cluster.create(job(priority="typo")))
    assert answer["nonPreemptible"]
    assert "counts as false" in answer["text"]


def test_an_admin_is_told_when_an_edit_leaves_non_preemptible_work_borrowing():
    cluster = lab()
    train = cluster.create(job("train", cpu=6, priority="plain"))
    assert not list(advice(cluster.engine))
    cluster.patch(priority_class("plain"), annotations({names.PREEMPTIBLE_ANNOTATION: "false"}))
    [warning] = advice(cluster.engine)
    assert (
        "uses 2 cpu of flavor default beyond the nominalQuota of ClusterQueue main" in warning.text
    )
    assert "No queue can take that back" in cluster.why(train)["text"]
    owner = cluster.create(job("owner", cpu=8, queue="lender"))
    assert "job/train (never preempted)" in cluster.why(owner)["text"]


def test_a_running_borrower_cannot_change_to_a_non_preemptible_class():
    cluster = lab()
    train = cluster.create(job("train", cpu=8, priority="plain"))
    relabel = {"metadata": {"labels": {names.PRIORITY_CLASS_LABEL: "fixed"}}}
    with pytest.raises(Refused, match="cannot change to fixed while it runs"):
        cluster.patch(train, relabel)
    with pytest.raises(Refused, match=r"spec\.priorityClassRef\.name: cannot change to fixed"):
        cluster.patch(cluster.workload_of(train), {"spec": {"priorityClassRef": {"name": "fixed"}}})
    cluster.patch(train, relabel, webhooks=False)
    assert "nonPreemptible" not in cluster.why(train)
    cluster.create(job("owner", cpu=8, queue="lender"))
    cluster.acknowledge_stop(train)
    assert "It may not borrow" in cluster.why(train)["headline"]


@pytest.mark.parametrize("name", ["fixed", "plain"])
def test_a_resize_may_borrow_only_for_preemptible_work(name):
    cluster = lab()
    pod = cluster.pod_of(cluster.create(job(cpu=3, priority=name)), "pod", RUNS)

    def resize(cpu):
        cluster.patch(pod, {"spec": b.template(cpu)["spec"]})

    resize(4)
    refused = pytest.raises(Refused, match="has 0 of its own unused")
    with refused if name == "fixed" else nullcontext():
        resize(5)
