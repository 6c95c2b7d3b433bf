"""An elastic job has one answer and one row, whatever state its slices are in."""

import pytest

from pykueue.api import names
from pykueue.api.objects import merged
from pykueue.core.requests import Outcome, Result, Write
from pykueue.explain.top.overview import quota_rows
from pykueue.planning.cluster_copy import ClusterCopy
from tests import builders as b
from tests.controllers.provisioning.harness import checks
from tests.explain.remedy_helpers import copy_of, follow
from tests.explain.running_jobs import ClusterWithPods, container_waits, placed, unschedulable, why
from tests.explain.test_job_list import check_against_why, rows, table
from tests.integrations.jobs.elastic.harness import ELASTIC, OFF, ElasticJob, is_gated, manifest
from tests.integrations.jobs.elastic.test_checks import answer as answer_check
from tests.integrations.kinds.test_elastic_ray import KINDS, Site, elastic
from tests.planning.helpers import snapshot, state_of

COMPLETE = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}
RUNS_2_OF_5 = (
    "RUNNING: ClusterQueue main admitted 2 of 5 pods on flavor default; 2 of 2 pods running."
)


def with_queue(cpu=4, **spec):
    cluster = ClusterWithPods(pods_ready=None)
    cluster.create(b.admission_check("check"))
    cluster.queue(cpu=cpu, **spec)
    return cluster


def waiting_for_quota(**spec):
    """Return a job that has grown from 1 pod to 2, and for a minute has lacked 1 cpu for 5."""
    cluster = with_queue(cpu=6, **spec)
    cluster.create(b.job("other", pods=2))
    job = ElasticJob(cluster, 1)
    job.resize(2)
    cluster.wait(600)
    job.resize(5)
    cluster.wait(60)
    return cluster, job


def lines(cluster, obj):
    return cluster.why(obj)["text"].splitlines()


def test_growth_that_waits_is_part_of_the_answer_for_the_running_job():
    cluster, job = waiting_for_quota()
    assert lines(cluster, job.job) == [
        RUNS_2_OF_5,
        "3 more: WAITING 1m: needs 3 x 1 cpu of flavor default, and its queue has only 2 free: "
        "ClusterQueue main has 6 in all (nominalQuota).",
        "In the way: job/other, 2 cpu.",
        "Position 1 of 1 in ClusterQueue main. No later job has overtaken it yet.",
        "It would grow now to 4 of its 5 pods. You can set its parallelism to 4.",
        "It would grow if job/other (yours, ran 11m) stopped. You can run "
        "`pykueue pause -n team job/other`.",
        "It would grow now with more quota. An admin can raise the nominalQuota of ClusterQueue "
        "main from 6 to 7 cpu in flavor default.",
    ]
    answer, (current, replacement) = cluster.why(job.job), job.slices()
    assert (answer["pods"]["running"], answer["pods"]["starting"], answer["pods"]["gated"]) == (
        2,
        0,
        3,
    )
    assert answer["workload"] == current["metadata"]["name"]
    part = {"pods": 3, "verdict": "WAITING", "position": 1}
    assert (part | {"workload": replacement["metadata"]["name"]}).items() <= answer[
        "waitingPart"
    ].items()


def test_every_slice_and_every_pod_gets_the_answer_of_the_job():
    cluster, job = waiting_for_quota()
    parts = [*cluster.workloads(job.job), *job.pods()]
    assert len(parts) == 3 + 5
    assert [cluster.why(each) for each in parts] == [cluster.why(job.job)] * len(parts)


def test_each_remedy_lets_the_job_grow():
    cluster, job = waiting_for_quota()
    remedies = cluster.why(job.job)["remedies"]
    assert len(remedies) == 3
    for remedy in remedies:
        follow(copy_of(cluster), job.job, remedy)


def test_a_size_that_can_never_fit_gets_the_largest_that_does():
    cluster = with_queue(cpu=40)
    job = ElasticJob(cluster, 2, completions=1000)
    job.resize(1000, sync=False)
    text = cluster.why(job.job)["text"]
    assert "998 more: NEVER 0s: needs 1k cpu of flavor default, counting the pods that run" in text
    assert "It would grow now to 40 of its 1000 pods. You can set its parallelism to 40." in text


def test_a_statefulset_gets_the_same_remedy_and_event():
    cluster = with_queue()
    subject = cluster.create(
        b.queued("apps/v1", "StatefulSet", "db", "main", replicas=2, template=b.template())
    )
    cluster.patch(subject, {"spec": {"replicas": 9}})
    remedy = cluster.why(subject)["remedies"][0]
    assert remedy["text"] == "It would grow now to 4 of its 9 pods. You can scale it to 4."
    [event] = cluster.events(subject, "Never")
    assert event["message"].startswith("7 more pods: NEVER: needs 9 cpu")
    follow(cluster, subject, remedy)


def test_a_job_that_has_not_started_is_offered_a_size_and_not_partial_admission():
    cluster = with_queue()
    job = cluster.create(manifest(6))
    remedy = cluster.why(job)["remedies"][0]
    assert remedy["text"].endswith("with 4 of its 6 pods. You can set its parallelism to 4.")
    follow(cluster, job, remedy)


def test_another_flavor_or_queue_is_no_remedy_but_a_restart_is_named():
    cluster = with_queue(quotas={"small": {"cpu": 3}, "large": {"cpu": 9}})
    cluster.queue("other", quotas={"small": {"cpu": 99}})
    job = ElasticJob(cluster, 2)
    job.resize(5)
    text = cluster.why(job.job)["text"]
    assert "New pods must have flavor small, like those that run." in text
    assert "It would start now on flavor large if all its pods were restarted." in text
    assert "LocalQueue other" not in text
    for paused in "true", None:
        cluster.patch(job.job, {"metadata": {"annotations": {names.PAUSED_ANNOTATION: paused}}})
        job.sync()
    assert lines(cluster, job.job) == [
        "RUNNING: ClusterQueue main admitted 5 pods on flavor large; 5 of 5 pods running."
    ]


@pytest.mark.parametrize("own_class", ["low", None])
def test_a_priority_class_is_offered_only_if_the_running_job_may_change_to_it(own_class):
    cluster = with_queue(**PREEMPTS)
    cluster.create(b.priority_class("low", 0), b.priority_class("high", 9), b.job("other", pods=2))
    job = ElasticJob(
        cluster, 2, labels={names.PRIORITY_CLASS_LABEL: own_class} if own_class else {}
    )
    job.resize(4)
    found = [each for each in cluster.why(job.job)["remedies"] if "class high" in each["text"]]
    assert len(found) == bool(own_class)
    for remedy in found:
        follow(cluster, job.job, remedy)


def test_growth_waits_for_its_victim_which_names_the_job_after_the_slice_is_gone():
    cluster = with_queue(**PREEMPTS)
    victim = cluster.create(b.priority_class("high", 9), b.job("victim", pods=2))
    cluster.pod_of(victim, "slow", {"phase": "Running"})
    job = ElasticJob(cluster, 2, labels={names.PRIORITY_CLASS_LABEL: "high"})
    job.resize(4)
    more = "2 more: WAITING 0s: it has preempted job/victim, and starts once those pods stop."
    assert more in lines(cluster, job.job)
    job.resize(2)
    for asked in cluster, ClusterCopy(state_of(*snapshot(cluster)), cluster.now):
        assert "preempted by job/job," in why(asked, victim)["text"]


@pytest.mark.parametrize("is_first_kept", [True, False])
def test_a_job_whose_new_slice_waits_for_a_check_still_runs(is_first_kept):
    cluster = with_queue(cpu=5, **checks("check"))
    job = ElasticJob(cluster, 2, labels={names.MAX_EXECUTION_TIME_LABEL: "3600"})
    answer_check(cluster, job.current, "Ready")
    job.sync()
    first, before = job.current, cluster.why(job.job)
    cluster.wait(600)
    job.resize(5)
    if not is_first_kept:
        cluster.delete(first)
    cluster.wait(60)
    answer = cluster.why(job.job)
    assert answer["text"].splitlines()[:2] == [
        RUNS_2_OF_5,
        "3 more: WAITING 1m: admission check check is Pending. "
        "It has its quota in ClusterQueue main.",
    ]
    assert (answer["since"], answer["endsAt"]) == (before["since"], before["endsAt"])
    [event] = [e for e in cluster.events(job.job, "Waiting") if "more" in e["message"]]
    assert event["message"].startswith("3 more pods: WAITING: admission check check is Pending")
    job.resize(6)
    more = [line[:15] for line in lines(cluster, job.job) if " more: " in line]
    assert more == ["3 more: WAITING", "1 more: NEVER 0"]
    row = rows(cluster)["job/job"]
    assert (row["verdict"], row["waitingPart"]["pods"], row["wantedPods"]) == ("RUNNING", 4, 6)


def test_a_job_that_shrinks_waits_for_its_pods_and_lacks_none():
    cluster = with_queue()
    job = ElasticJob(cluster, 4)
    job.resize(1, sync=False)
    for pod in job.pods()[1:]:
        going = {"deletionTimestamp": "2099-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30}
        cluster.patch(pod, {"metadata": going}, webhooks=False)
    assert lines(cluster, job.job)[:3] == [
        "RUNNING: ClusterQueue main admitted 4 pods on flavor default; 1 of 4 pods running.",
        "It is shrinking by 3 pods, and keeps the quota of each until it has stopped.",
        "Other pods: 3 stopping.",
    ]
    assert "shrinking" in table(cluster)
    for pod in job.pods()[1:]:
        cluster.patch(pod, {"metadata": {"deletionGracePeriodSeconds": 0}}, webhooks=False)
    job.sync()
    assert lines(cluster, job.job) == [
        "RUNNING: ClusterQueue main admitted 1 pod on flavor default; 1 of 1 pods running."
    ]
    assert rows(cluster)["job/job"]["reserved"] == {"cpu": "1"}


def test_a_job_without_pods_does_not_count_as_running():
    cluster = with_queue()
    job = ElasticJob(cluster, 2)
    job.resize(0)
    assert lines(cluster, job.job)[0] == "PAUSED: it is scaled to zero."
    cluster.create(b.job("other", pods=4))
    job.resize(2)
    assert lines(cluster, job.job)[0].startswith("WAITING: needs 2 x 1 cpu")
    check_against_why(cluster)


def test_only_a_pod_past_the_gate_can_be_unschedulable_or_failing():
    cluster = with_queue()
    job = ElasticJob(cluster, 2)
    cluster.wait(60)
    job.resize(3, sync=False)
    new = job.add_pod()
    cluster.patch(new, placed({}, container_waits("ImagePullBackOff"), "n0"), webhooks=False)
    assert cluster.why(job.job)["verdict"] == "RUNNING"
    job.resize(9, sync=False)
    held = cluster.patch(job.add_pod(), {"status": unschedulable(reason="SchedulingGated")})
    assert is_gated(held) and cluster.why(job.job)["verdict"] == "RUNNING"
    cluster.patch(
        new, merged({"spec": {"nodeName": None}}, {"status": unschedulable()}), webhooks=False
    )
    assert cluster.why(job.job)["verdict"] == "UNSCHEDULABLE"
    assert cluster.events(job.job, "Unschedulable")


def test_a_slice_that_cannot_be_created_leaves_its_pods_explained():
    cluster = with_queue(cpu=9)
    job, carry_out = ElasticJob(cluster, 2), cluster.answer
    cluster._observer.refused = lambda *_: None

    def refuse_workloads(request):
        is_create = isinstance(request, Write) and (request.verb, request.kind.name) == (
            "create",
            "Workload",
        )
        return (
            Result(Outcome.REFUSED, message="exceeded quota") if is_create else carry_out(request)
        )

    cluster.answer = refuse_workloads
    job.resize(5)
    assert "3 more: WAITING: no Workload asks for their quota yet" in cluster.why(job.job)["text"]


def test_between_any_two_writes_of_a_swap_the_job_runs_has_one_row_and_is_charged_once():
    cluster = with_queue(cpu=9)
    job, carry_out, seen = ElasticJob(cluster, 2), cluster.answer, set()

    def look_first(request):
        answers = [cluster.why(each) for each in (job.job, *cluster.workloads())]
        assert {each["verdict"] for each in answers} == {"RUNNING"}
        assert list(rows(cluster, with_finished=True)) == ["job/job"]
        [top] = quota_rows(cluster.engine.explain_sources)
        assert top["resources"][0]["used"] in ("2", "5")
        seen.add(tuple(job.sizes()))
        return carry_out(request)

    cluster.answer = look_first
    job.resize(5)
    assert {((2, True), (5, False)), ((2, True), (5, True)), ((5, True),)} <= seen


def test_the_row_and_top_show_what_runs_and_what_waits():
    cluster, _ = waiting_for_quota()
    later = cluster.create(b.job("later", pods=3))
    row = rows(cluster)["job/job"]
    assert (row["wantedPods"], row["requests"], row["reserved"]) == (5, {"cpu": "5"}, {"cpu": "2"})
    assert "11m  flavor default, 3 of 5 pods waiting: #1, quota" in table(cluster)
    assert cluster.why(later)["position"] == 2
    check_against_why(cluster)
    [top] = quota_rows(cluster.engine.explain_sources)
    assert (top["resources"][0]["used"], top["waiting"], top["wanted"]) == ("4", 2, {"cpu": "6"})


def test_the_slices_of_an_older_job_overtake_nobody():
    cluster = with_queue()
    job = ElasticJob(cluster, 1)
    cluster.wait(10)
    big = cluster.create(b.job("big", pods=4))
    for pods in 2, 3:
        cluster.wait(10)
        job.resize(pods)
    assert cluster.why(big)["overtakenBy"] == 0
    ElasticJob(cluster, 1, name="young")
    assert cluster.why(big)["overtakenBy"] == 1


def test_the_job_gets_an_event_when_its_growth_waits_and_none_when_it_fits():
    cluster, job = waiting_for_quota()
    [event] = cluster.events(job.job, "Waiting")
    assert event["message"].startswith("3 more pods: WAITING: needs 3 x 1 cpu of flavor default")


def test_a_stopped_job_is_put_back_by_one_change_to_the_slice_that_survives():
    cluster, job = waiting_for_quota()
    cluster.patch(job.slices()[1], OFF)
    job.sync()
    answer = cluster.why(cluster.workloads(job.job)[0])
    assert (answer["verdict"], answer["stoppedBy"]) == ("PAUSED", "Admin")
    [change] = answer["toQueueAgain"]["changes"]
    assert change["name"] == job.current["metadata"]["name"]


def test_a_job_that_has_ended_has_the_wait_and_the_run_of_its_whole_chain():
    cluster = with_queue()
    other = cluster.create(b.workload("other", cpu=4))
    job = ElasticJob(cluster, 1)
    cluster.wait(120)
    cluster.delete(other)
    job.sync()
    for pods in 2, 3:
        cluster.wait(300)
        job.resize(pods)
    for pod in job.pods():
        cluster.delete(pod)
    cluster.patch(job.job, COMPLETE)
    first, *_ = cluster.workloads(job.job)
    assert lines(cluster, first) == ["FINISHED: Succeeded.", "It waited 2m, and ran for 10m."]
    assert not rows(cluster) and list(rows(cluster, with_finished=True)) == ["job/job"]
    cluster.delete(first)
    assert lines(cluster, job.job) == ["FINISHED: Succeeded.", "It ran for 10m."]


def test_a_superseded_slice_of_an_earlier_chain_answers_for_the_job_too():
    cluster = with_queue()
    job = ElasticJob(cluster, 1)
    first = job.current
    job.resize(2)
    cluster.delete(job.current)
    job.sync()
    assert cluster.why(first)["verdict"] == "RUNNING"
    assert cluster.why(first) == cluster.why(job.job)


def test_a_job_behind_growth_is_told_that_it_is_growth():
    cluster, job = waiting_for_quota(queueingStrategy="StrictFIFO")
    later = cluster.create(b.job("later"))
    assert lines(cluster, later)[0].startswith("BLOCKED: behind the growth of job/job, which is at")
    [pause] = [each for each in cluster.why(later)["remedies"] if each["victims"]]
    assert [each["object"] for each in pause["victims"]] == ["job/job"]
    cluster.patch(job.job, pause["changes"][0]["patch"])
    assert cluster.record(cluster.workload_of(later)).may_run_pods


def test_growth_has_a_start_time_where_a_new_job_would():
    cluster = with_queue()
    cluster.create(b.job("other", pods=2, labels={names.MAX_EXECUTION_TIME_LABEL: "600"}))
    job = ElasticJob(cluster, 2)
    job.resize(4)
    starts_by = cluster.why(job.job)["waitingPart"]["startsBy"]
    assert starts_by == rows(cluster)["job/job"]["waitingPart"]["startsBy"]


def test_growth_that_is_passed_for_long_is_promised_no_reservation():
    cluster, job = waiting_for_quota()
    for number in range(6):
        cluster.create(b.workload(f"small-{number}", cpu="100m"))
    cluster.wait(4000)
    text = cluster.why(job.job)["text"]
    assert "6 later jobs have overtaken it" in text and names.RESERVE_AFTER_ANNOTATION not in text


def test_growth_in_a_stopped_queue_is_paused_while_the_job_runs():
    cluster = with_queue()
    job = ElasticJob(cluster, 2)
    cluster.patch(b.local_queue(), {"spec": {"stopPolicy": "Hold"}})
    job.resize(3)
    answer = cluster.why(job.job)
    assert (answer["verdict"], answer["waitingPart"]["verdict"]) == ("RUNNING", "PAUSED")
    [remedy] = answer["remedies"]
    follow(cluster, job.job, remedy)


def test_a_job_whose_flavor_has_left_the_queue_is_told_of_a_restart():
    cluster = with_queue()
    job = ElasticJob(cluster, 2)
    queue = b.cluster_queue(quotas={"new": {"cpu": 9}})
    cluster.create(b.flavor("new"))
    cluster.patch(queue, {"spec": queue["spec"]})
    job.resize(3)
    text = cluster.why(job.job)["text"]
    assert (
        "1 more: NEVER" in text and "start now on flavor new if all its pods were restarted" in text
    )


@pytest.mark.parametrize("on_limit", ["Fail", None])
def test_a_job_that_runs_out_of_time_while_growth_waits_has_that_as_its_answer(on_limit):
    cluster = with_queue()
    notes = ELASTIC | ({names.ON_LIMIT_ANNOTATION: "Fail"} if on_limit == "Fail" else {})
    job = ElasticJob(cluster, 1, labels={names.MAX_EXECUTION_TIME_LABEL: "60"}, annotations=notes)
    first = job.current
    for pods in 2, 9:
        cluster.wait(20)
        job.resize(pods)
    assert cluster.why(first)["verdict"] == "RUNNING"
    cluster.wait(21)
    answer = cluster.why(first)
    assert (answer["verdict"], answer["stoppedBy"]) == ("PAUSED", "TimeLimit")
    assert ("It is failed once its pods have stopped" in answer["text"]) == (on_limit == "Fail")
    assert "waitingPart" not in answer


@pytest.mark.parametrize("kind", KINDS)
def test_a_ray_cluster_that_its_autoscaler_resizes_has_the_answer_of_its_job(kind):
    site = Site()
    job = site.start(elastic(kind, 1, 2))
    site.scale(7, 1)
    answer = why(site.cluster, job)
    assert why(site.cluster, site.ray) == why(site.cluster, site.kuberay.gated()[0]) == answer
    assert (answer["verdict"], answer["waitingPart"]["pods"], answer["surplusPods"]) == (
        "RUNNING",
        6,
        1,
    )
    # The autoscaler has not named the worker of g1 that is to go, so that keeps its quota.
    assert "It would grow now to 3 of its 7 pods in pod set g0." in answer["details"]
    assert list(rows(site.cluster)) == [f"{kind.lower()}/demo"]
    site.scale(3)
    assert len(site.kuberay.running()) == 1 + 3 + 2


def test_a_job_whose_growth_waits_can_be_one_of_several_to_pause():
    cluster, job = waiting_for_quota()
    big = cluster.create(b.job("big", pods=6))
    [pause] = [each for each in cluster.why(big)["remedies"] if each["victims"]]
    assert sorted(each["object"] for each in pause["victims"]) == ["job/job", "job/other"]
    for change in pause["changes"]:
        cluster.patch(b.job(change["name"]), change["patch"])
    job.sync()
    cluster.acknowledge_stop(b.job("other"))
    assert cluster.record(cluster.workload_of(big)).may_run_pods
