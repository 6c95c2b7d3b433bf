"""The rows of `pykueue jobs`: which objects get one, and that each agrees with `why`."""

import random

import pytest

from pykueue.api.objects import merged
from pykueue.api.selector_text import parse_selector
from pykueue.cli.job_table import job_table
from pykueue.cli.sweeps import in_order, lines_of
from pykueue.explain import job_list
from pykueue.explain.job_list import JobList
from pykueue.explain.top.overview import quota_rows
from pykueue.scheduling.scheduler import Scheduler
from tests import builders as b
from tests.cli import gpu_cluster as gpu
from tests.engine.harness import Cluster
from tests.explain.listed_jobs import listed_jobs
from tests.explain.running_jobs import (
    RUNS,
    ClusterWithPods,
    container_waits,
    deployment,
    from_template,
    in_namespace,
    job,
    unschedulable,
)
from tests.simulator.promises.job_list import check_job_list


def rows(cluster, selector=None, **options):
    parsed = parse_selector(selector) if selector else None
    jobs = JobList(cluster.engine.explain_sources, b.NAMESPACE, parsed, **options)
    return {row["object"]: row for row in jobs.read_all(cluster.now)}


def check_against_why(cluster):
    check_job_list(cluster.workloads(), listed_jobs(cluster.engine, cluster.now))


def table(cluster):
    lines = lines_of(in_order(rows(cluster).values()), expand=False)
    return "\n".join(job_table(lines, cluster.now, all_namespaces=False))


def pod(name, labels=None, annotations=None):
    return b.queued("v1", "Pod", name, "main", labels, annotations, **b.template()["spec"])


def test_a_deployment_is_one_row_that_says_what_waits():
    cluster = ClusterWithPods()
    cluster.queue(cpu=42)
    subject = cluster.create(merged(deployment(45), {"metadata": {"labels": {"tier": "web"}}}))
    for number in range(45):
        cluster.replica_of(subject, f"llm-{number:02}")
    (row,) = rows(cluster, "tier=web").values()
    assert (row["object"], row["verdict"], row["pods"]["running"]) == (
        "deployment/llm",
        "RUNNING",
        42,
    )
    part = row["waitingPart"]
    assert (part["pods"], part["verdict"], part["position"]) == (3, "WAITING", 1)
    assert "42 of 45 cpu" in table(cluster) and "3 of 45 pods waiting: #1, " in table(cluster)
    assert rows(cluster, "tier=other") == {}
    check_against_why(cluster)


def test_a_statefulset_that_is_stuck_below_its_replicas_says_why():
    cluster = ClusterWithPods()
    cluster.queue(cpu=20)
    spec = {"replicas": 3, "template": b.template()}
    subject = cluster.create(b.queued("apps/v1", "StatefulSet", "db", "main", **spec))
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": True}
    owner["uid"] = subject["metadata"]["uid"]
    for rank in range(3):
        replica = from_template(subject["spec"]["template"], f"db-{rank}", owner)
        cluster.start(cluster.create(replica), RUNS)
    assert "waitingPart" not in rows(cluster)["statefulset/db"]
    hog = cluster.create(b.workload("hog", cpu=17))
    cluster.wait(600)
    cluster.patch(subject, {"spec": {"replicas": 20}})
    row = rows(cluster)["statefulset/db"]
    part = row["waitingPart"]
    assert (row["reserved"], row["requests"]) == ({"cpu": "3"}, {"cpu": "20"})
    assert (part["pods"], part["verdict"], part["since"] > row["since"]) == (17, "WAITING", True)
    assert "17 x 1 cpu" in part["headline"]
    cluster.delete(hog)
    assert rows(cluster)["statefulset/db"]["waitingPart"]["reason"] == "not created"


def test_admitted_jobs_whose_pods_do_not_run():
    cluster = ClusterWithPods()
    cluster.queue()
    cluster.pod_of(cluster.create(job("wide")), "wide-0", unschedulable())
    crashing = cluster.create(job("crashing", pods=2))
    cluster.pod_of(crashing, "crashing-0", RUNS)
    second = cluster.pod_of(crashing, "crashing-1", RUNS)
    cluster.patch(crashing, {"status": {"ready": 2, "active": 2}})
    cluster.patch(second, {"status": container_waits("CrashLoopBackOff", phase="Running")})
    found = rows(cluster)
    assert found["job/wide"]["verdict"] == "UNSCHEDULABLE"
    assert found["job/crashing"]["waitingPart"]["reason"] == "failing"
    check_against_why(cluster)


def test_each_thing_that_was_submitted_has_one_row():
    cluster = Cluster()
    cluster.queue(cpu=9)
    size = {b.PREFIX + "pod-group-total-count": "2"}
    whole = {b.PREFIX + "pod-group-name": "pair", "x": "y"}
    short = {b.PREFIX + "pod-group-name": "trio"}, {b.PREFIX + "pod-group-total-count": "3"}
    foreign = {"apiVersion": "example.com/v1", "kind": "Run", "name": "r", "uid": "r"}
    cluster.create(
        pod("alone"),
        *(pod(f"pair-{n}", whole, size) for n in range(2)),
        *(pod(f"trio-{n}", *short) for n in range(2)),
        b.workload("bare"),
        merged(b.workload("owned"), {"metadata": {"ownerReferences": [foreign]}}),
        b.pytorchjob(),
        job("typo", priority="hihg", cpu=3),
        job("unqueued", queue=None),
    )
    done = cluster.create(job("done"))
    cluster.patch(done, {"status": {"conditions": [{"type": "Complete", "status": "True"}]}})
    found = rows(cluster)
    assert {name: row["verdict"] for name, row in found.items()} == {
        "pod/alone": "RUNNING",
        "workload/pair": "RUNNING",
        "pod/trio-0": "WAITING",
        "workload/bare": "RUNNING",
        "run/r": "RUNNING",
        "pytorchjob/train": "RUNNING",
        "job/typo": "NEVER",
    }
    assert found["job/typo"]["requests"] == found["pod/trio-0"]["requests"] == {"cpu": "3"}
    assert rows(cluster, with_finished=True).keys() - found.keys() == {"job/done"}
    assert list(rows(cluster, "x=y")) == ["workload/pair"]
    assert "workload/pair" not in rows(cluster, "x!=y")
    check_against_why(cluster)


def test_the_head_is_told_how_often_it_was_overtaken():
    cluster = Cluster()
    cluster.queue(cpu=4)
    cluster.create(job("first"), job("big", cpu=4))
    for number in range(3):
        cluster.wait(5)
        cluster.create(job(f"small-{number}"))
    assert "#1, " in table(cluster) and "overtaken 3 times" in table(cluster)


def test_a_reason_names_another_namespaces_job_only_if_it_may():
    cluster = Cluster()
    cluster.queue(cpu=2, queueingStrategy="StrictFIFO")
    cluster.create(b.namespace("other"), job("first"))
    cluster.create(*in_namespace("other", b.local_queue(), job("secret", cpu=2)))
    cluster.wait(5)
    cluster.create(job("mine"))
    assert "secret" in rows(cluster)["job/mine"]["headline"]
    assert "secret" not in str(rows(cluster, may_name=lambda _: False))


def test_equal_jobs_are_evaluated_once(monkeypatch):
    cluster = Cluster()
    cluster.queue(cpu=0, preemption={"withinClusterQueue": "LowerOrNewerEqualPriority"})
    for number in range(30):
        cluster.wait(1)
        cluster.create(job(f"job-{number}", cpu=1 + number % 2))
    explain, asked = Scheduler.explain, []
    monkeypatch.setattr(Scheduler, "explain", lambda *args: asked.append(args) or explain(*args))
    assert (len(rows(cluster)), len(asked)) == (30, 2)


def test_a_job_whose_workload_lags_does_not_share_the_answer_of_its_sweep():
    cluster = Cluster()
    cluster.queue(cpu=0)
    _, paused, failed, _ = (cluster.create(job(f"job-{number}")) for number in range(4))
    cluster.patch(paused, {"metadata": {"annotations": {"pykueue/paused": "true"}}}, settle=False)
    ended = {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}
    cluster.patch(failed, ended, settle=False)
    verdicts = [row["verdict"] for row in rows(cluster, with_finished=True).values()]
    assert verdicts == ["NEVER", "PAUSED", "FINISHED", "NEVER"]


def test_the_cluster_may_change_between_two_parts(monkeypatch):
    monkeypatch.setattr(job_list, "OBJECTS_IN_A_PART", 2)
    cluster = Cluster()
    cluster.queue(cpu=1)
    made = [cluster.create(b.workload(f"w{n}", priority=-n)) for n in range(6)]
    jobs = JobList(cluster.engine.explain_sources)
    found = jobs.read_part(cluster.now)
    for gone in made[:2] + made[4:5]:
        cluster.delete(gone)
    found += jobs.read_all(cluster.now)
    states = {row["name"]: row.get("position", row["verdict"]) for row in found}
    assert states == {"w0": "RUNNING", "w1": 1, "w2": "RUNNING", "w3": 3, "w5": 5}


def random_cluster(draw):
    cluster = Cluster()
    cluster.create(*(b.priority_class(f"p{n}", n) for n in range(3)))
    if draw.random() < 0.5:
        cluster.create(*gpu.racked_flavor(), *(gpu.node(f"n{n}", f"r{n % 2}") for n in range(3)))
    else:
        cluster.create(b.flavor())
    for name in "ab":
        preemption = {
            "withinClusterQueue": draw.choice(
                ["Never", "LowerPriority", "LowerOrNewerEqualPriority"]
            ),
            "reclaimWithinCohort": draw.choice(["Never", "Any"]),
        }
        quota = {"nominalQuota": draw.randint(4, 12), "borrowingLimit": draw.randint(0, 8)}
        strategy = draw.choice(["StrictFIFO", "BestEffortFIFO"])
        spec = {"preemption": preemption, "queueingStrategy": strategy, "cohortName": "lab"}
        cluster.create(*gpu.queue(name, quota, **spec))
    for number in range(20):
        cluster.wait(draw.choice([0, 7]))
        labels = {b.PREFIX + "priority-class": draw.choice(["p0"] * 6 + ["p1", "p2", "missing"])}
        labels |= draw.choice([{}, {gpu.TIME_LIMIT: "3600"}])
        paused = {"pykueue/paused": "true"} if draw.random() < 0.1 else None
        size, name = draw.choice([2, 2, 2, 4, 8, 21]), draw.choice("aaaabbbx")
        cluster.create(gpu.job(f"job-{number}", size, name, labels=labels, annotations=paused))
    if draw.random() < 0.2:
        cluster.patch(b.local_queue("b"), {"spec": {"stopPolicy": "Hold"}})
    return cluster


@pytest.mark.parametrize("seed", range(25))
def test_state_time_and_position_are_those_of_why_on_random_clusters(seed):
    cluster = random_cluster(random.Random(seed))
    found = rows(cluster).values()
    assert len(found) == 20
    for queue in quota_rows(cluster.engine.explain_sources):
        if queue["kind"] == "ClusterQueue":
            own = [row for row in found if row.get("clusterQueue") == queue["name"]]
            assert queue["never"] == sum(row["verdict"] == "NEVER" for row in own)
            assert queue["waiting"] == sum("position" in row for row in own)
    check_against_why(cluster)
