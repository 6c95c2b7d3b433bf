"""What a running job is told of what may stop it, and that the scheduler bears this out."""

import random

import pytest

from pykueue.api import names
from pykueue.api.times import parse_time
from tests import builders as b
from tests.engine.harness import Cluster
from tests.explain.running_jobs import RUNS, ClusterWithPods, job, why


def old_and_new_job(policy):
    """Queue main has 8 CPUs, and runs an old job of 6 and a new one of 4."""
    cluster = Cluster()
    cluster.queue(cpu=8, cohortName="lab")
    cluster.queue("lender", cpu=8, cohortName="lab", preemption={"reclaimWithinCohort": policy})
    old = cluster.create(job("old", cpu=6))
    cluster.wait(5)
    return cluster, old, cluster.create(job("new", cpu=4))


def test_the_newest_job_borrows_and_the_others_of_its_queue_are_not_called_safe():
    cluster, old, new = old_and_new_job("Any")
    answer = why(cluster, new)
    assert answer["borrowed"] == [{"flavor": "default", "resource": "cpu", "amount": "2"}]
    assert (
        "It borrows 2 cpu of flavor default, beyond the nominalQuota of ClusterQueue main. "
        "Work of ClusterQueue lender may preempt it to take that back."
    ) in answer["details"]
    answer = why(cluster, old)
    assert (answer["borrowed"], answer["reclaimableBy"]) == ([], ["lender"])
    cluster.create(job("owner", cpu=8, queue="lender"))
    assert "preempted by job/owner" in why(cluster, new)["headline"]


@pytest.mark.parametrize(
    ("policy", "words"),
    [("Never", "No other queue's reclaim"), ("LowerPriority", "lender (with a higher priority)")],
)
def test_the_lenders_policy_says_who_may_take_quota_back(policy, words):
    cluster, _, new = old_and_new_job(policy)
    assert words in why(cluster, new)["text"]


def test_a_job_within_its_queues_quota_is_told_nothing_of_borrowing():
    cluster, old, new = old_and_new_job("Any")
    cluster.patch(new, {"status": {"conditions": [{"type": "Complete", "status": "True"}]}})
    assert "borrow" not in str(why(cluster, old))


def random_cohorts(rng):
    fair = ("LessThanOrEqualToFinalShare", "LessThanInitialShare") if rng.random() < 0.4 else ()
    cluster = Cluster(fair_sharing=fair)
    for name in "left", "right":
        cluster.create(b.obj(b.KUEUE, "Cohort", name, spec={"parentName": "top"}))
    for name in "abcd":
        policy = {"reclaimWithinCohort": rng.choice(["Never", "LowerPriority", "Any", "Any"])}
        if policy["reclaimWithinCohort"] != "Never" and rng.random() < 0.3:
            policy["borrowWithinCohort"] = {"policy": "LowerPriority"}
        cohort = rng.choice(["left", "right"])
        cluster.queue(name, cpu=rng.choice([0, 2, 6]), cohortName=cohort, preemption=policy)
    return cluster


def test_whoever_is_preempted_from_another_queue_had_been_told_that_this_could_happen():
    victims = 0
    for seed in range(40):
        rng = random.Random(seed)
        cluster, running = random_cohorts(rng), []
        for number in range(12):
            told = [(each, why(cluster, each)) for each in running]
            queue, fields = rng.choice("abcd"), {"priority": rng.randrange(3)}
            new = cluster.create(b.workload(f"w{number}", queue, rng.randint(1, 4), **fields))
            lost = [(each, answer) for each, answer in told if cluster.record(each).eviction]
            assert all(queue in answer["reclaimableBy"] for _, answer in lost), seed
            victims += len(lost)
            for each, _ in lost:
                running.remove(each)
                cluster.delete(each)
            running.append(new) if cluster.record(new).is_admitted else cluster.delete(new)
    assert victims > 20


def node(name, **spec):
    status = {"allocatable": {"cpu": "8", "pods": "9"}}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    labels = {"pool": "a", names.HOSTNAME_LABEL: name}
    return b.obj("v1", "Node", name, labels=labels, spec=spec, status=status)


def test_a_job_is_told_of_the_cordoned_nodes_that_its_pods_are_on():
    cluster = ClusterWithPods()
    cluster.queue()
    subject = cluster.create(node("n0"), node("other", unschedulable=True), job())
    cluster.pod_of(subject, "p", RUNS, node="n0")
    assert "cordon" not in str(cluster.why(subject))
    cluster.create(node("n0", unschedulable=True))
    answer = cluster.why(subject)
    assert answer["cordonedNodes"] == ["n0"] and "Its node n0 is cordoned." in answer["text"]


@pytest.mark.parametrize(
    "fields", [{"labels": {names.MAX_EXECUTION_TIME_LABEL: "600"}}, {"activeDeadlineSeconds": 600}]
)
def test_either_kind_of_time_limit_says_when_it_ends_the_job(fields):
    cluster = Cluster()
    cluster.queue()
    answer = why(cluster, cluster.create(job(**fields)))
    assert parse_time(answer["endsAt"]) == pytest.approx(cluster.now + 600, abs=2)
    assert "Its time limit ends it in " in answer["text"]
    assert ("To extend it, raise its label" in answer["text"]) == ("labels" in fields)
