"""`jobs` and the lists of `why`, for a researcher who has only the shipped role."""

import json

import pytest

from e2e.support.topology import RACK, REQUIRED, Site
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX, World, template


def lines(text):
    """Return the lines of a table by their first word, with single spaces."""
    return {line.split()[0]: " ".join(line.split()[1:]) for line in text.splitlines()}


def needing(cpu):
    return template({"cpu": str(cpu)})


@pytest.mark.smoke
def test_a_researcher_sees_what_runs_and_a_sweep_in_one_line(world, user):
    Site(world, {"b/r0/n0": 4, "b/r1/n1": 1})
    limit = {PREFIX + "max-exec-time-seconds": "7300"}
    world.job("train", pod=template({"cpu": "4"}, {REQUIRED: RACK}), labels=limit)
    world.runs(1)
    for number in range(4):
        world.job(f"sweep-{number:03}", pod=needing(2), labels={"sweep": "lr"})
    world.job("typo", labels={PREFIX + "priority-class": "hihg"})
    main = world.name("main")

    table = lines(user.sees("jobs", 0, "job/sweep-* (4)", "job/typo", " running "))
    assert list(table) == ["JOB", "job/train", "job/sweep-*", "job/typo"]
    assert table["job/train"].startswith(f"{main} 4 cpu running ")
    assert "rack r0 ends in 2h" in table["job/train"]
    assert table["job/sweep-*"].startswith(f"(4) {main} 2 cpu each waiting ")
    assert "#1-4, " in table["job/sweep-*"]
    assert table["job/typo"].startswith("main 1 cpu never ")

    assert len(lines(user.sees("jobs --expand -l sweep=lr", 0))) == 1 + 4
    user.sees("why -l sweep=lr", 4, f"job/sweep-* (4), #1-4 in {main}: needs 2 cpu", "Position 1")
    user.sees("why jobs -l sweep=other", 1, "no queued job", "sweep=other")
    waiting = json.loads(user.sees("why -o json", 0))["items"]
    assert [each.get("position") for each in waiting] == [1, 2, 3, 4, None]
    assert all(each["details"] for each in waiting)


def test_a_snapshot_gives_the_same_list(world, user, admin, tmp_path):
    Site(world, {"b/r0/n0": 4})
    for number in range(4):
        world.job(f"sweep-{number}", pod=needing(3), labels={"sweep": "lr"})
    world.job("other", pod=needing(9))
    user.sees("jobs", 0, " running ", "#1-3", " never ")
    admin.sees(f"snapshot {tmp_path / 'cluster.json'}", 0)
    words = f"jobs -n {world.namespace} -l sweep=lr -o json"
    live = json.loads(user.sees(words, 0))
    assert json.loads(user.sees(f"{words} --from {tmp_path / 'cluster.json'}", 0)) == live


def test_work_that_runs_in_part_or_cannot_be_placed_is_listed(world, user):
    world.queue(cpu=3)
    world.queue("serving", cpu=2)
    world.queue("wide")
    database = world.statefulset("db", replicas=3, pod=needing(1))
    world.runs(3)
    world.kube.patch(database, {"spec": {"replicas": 20}})
    world.deployment("web", queue="serving", replicas=5, pod=needing(1))
    world.job("astray", queue="wide", pod=template(nodeSelector={"example.com/pool": "absent"}))
    world.job("resting", annotations={"pykueue/paused": "true"})

    phrases = "17 of 20 pods never", "3 of 5 pods waiting: #1", "unschedulable", "paused"
    table = lines(user.sees("jobs", 0, *phrases))
    assert set(table) == {"JOB", "statefulset/db", "deployment/web", "job/astray", "job/resting"}
    assert "3 of 20 cpu running" in table["statefulset/db"]
    assert "2 of 5 cpu running" in table["deployment/web"]
    for row in json.loads(user.sees("jobs -o json", 0))["items"]:
        answer = json.loads(user.run("why", row["object"], "-o", "json").stdout)
        assert (row["verdict"], row.get("since")) == (answer["verdict"], answer.get("since"))
    text = user.sees("why", 0, "statefulset/db: 17 of its 20 pods: ", "3 of its 5 pods: ")
    verdicts = sorted(line.split()[0] for line in text.splitlines())
    assert verdicts == ["NEVER", "PAUSED", "UNSCHEDULABLE", "WAITING"]


def test_no_name_of_another_namespace_reaches_a_researcher(world, user, admin, person):
    world.queue(cpu=2, queueingStrategy="StrictFIFO")
    world.admitted(world.workload_of(world.job("first", pod=needing(1))))
    other = World(world.cluster, world.manager)
    try:
        other.make("LocalQueue", "main", clusterQueue=world.name("main"))
        world.priority_class("high", 9)
        high = {PREFIX + "priority-class": world.name("high")}
        other.workload_of(other.job("secret", pod=needing(2), labels=high))
        world.job("mine", pod=needing(1))
        eventually(lambda: "#2" in user.run("jobs").stdout, 45)
        for words in "jobs -o json", "why -o json", "why", "top -o json":
            assert "secret" not in user.sees(words, 0)
        user.sees("jobs -A", 1, "forbidden", "kueue-batch-admin-role")
        user.sees(f"jobs -n {other.namespace}", 1, "forbidden", "kueue-batch-user-role")
        admin.sees("jobs -A", 0, "job/secret", "job/mine")
        everywhere = person("auditor", "kueue-batch-user-role", everywhere=True)
        everywhere.sees("why -A", 0, f"job/secret -n {other.namespace}", "behind job/secret")
    finally:
        other.close()
