"""The real commands on an elastic Job, run by people with the shipped roles."""

import json
import subprocess

import pytest

from e2e.commands.conftest import person, planner, user  # noqa: F401
from e2e.support.basics import scale, uids
from e2e.support.elastic import ELASTIC, gated, growth, holds_at, running, settled, stays_stopped
from e2e.support.plans import planned, saved
from e2e.support.waiting import eventually

pytestmark = pytest.mark.beyond


def grown_beyond_its_queue(world):
    """Return a Job that has grown from 1 pod to 2, and waits to have 5 in a queue of 4."""
    world.queue(cpu=4)
    job, first = running(world, 1)
    scale(world, job, 2)
    current = settled(world, job, 2)
    scale(world, job, 5)
    waiting = growth(world, job, 5)
    holds_at(world, 2, 3, seconds=0.5)
    return job, [first, current, waiting]


def test_why_has_one_answer_for_the_chain_and_its_remedy_works(world, user):  # noqa: F811
    job, slices = grown_beyond_its_queue(world)
    parts = [
        f"{each['kind'].lower()}/{each['metadata']['name']}"
        for each in (job, *slices, gated(world)[0])
    ]
    for name in parts:
        user.sees(f"why {name}", 0, "admitted 2 of 5 pods", "2 of 2 pods running", "3 more: NEVER")
    [row] = json.loads(user.run("jobs", "-o", "json").stdout)["items"]
    assert (row["object"], row["reserved"], row["waitingPart"]["pods"]) == (
        "job/job",
        {"cpu": "2"},
        3,
    )
    eventually(
        lambda: [
            e
            for e in world.kube.list("Event", world.namespace)
            if e["message"].startswith("3 more pods: NEVER")
        ]
    )

    before = uids(world.running())
    [change] = json.loads(user.run("why", "job/job", "-o", "json").stdout)["remedies"][0]["changes"]
    user.kube.patch(job, change["patch"])
    assert before < uids(world.runs(4))
    user.sees("why job/job", 0, "admitted 4 pods", "4 of 4 pods running")


def test_a_pause_while_growth_waits_stops_the_job_and_it_returns_at_its_present_size(world, user):  # noqa: F811
    world.queue(cpu=5)
    other = world.admitted(world.workload("other", cpu=2))
    job, _ = running(world)
    scale(world, job, 5)
    growth(world, job, 5)
    user.sees("pause job/job", 0, "job/job paused")
    stays_stopped(world, job)
    world.kube.delete(other)
    user.sees("why job/job", 6, "PAUSED", "It would start now if it were resumed")
    user.sees("resume job/job", 0, "job/job resumed")
    settled(world, job, 5)
    holds_at(world, 5, 0)


def test_a_resize_does_what_plan_and_the_warning_say(world, planner, user, tmp_path):  # noqa: F811
    job, _ = grown_beyond_its_queue(world)
    snapshot = str(tmp_path / "snapshot.json")
    assert planner.run("snapshot", snapshot).returncode == 0
    offline = user.run("why", "--from", snapshot, "-n", world.namespace, "job/job")
    assert "2 of 2 pods running" in offline.stdout and "3 more: NEVER" in offline.stdout

    def plan_and_apply(pods):
        resized = world.build("Job", "job", api="batch/v1", parallelism=pods)
        resized["metadata"] |= {"labels": job["metadata"]["labels"], "annotations": ELASTIC}
        file = saved(tmp_path / "job.json", resized)
        found = planned(world, planner, "-f", file)
        assert planned(world, planner, "-f", file, "--from", snapshot)["evicts"] == {}
        kubectl = world.cluster.programs["kubectl"], f"--kubeconfig={user.kubeconfig}"
        patch = json.dumps({"spec": {"parallelism": pods}})
        command = [*kubectl, "patch", "job/job", "-p", patch]
        done = subprocess.run(
            command, env=world.cluster.environment(), capture_output=True, text=True, check=True
        )
        lists = "starts", "evicts", "strands", "waits"
        return {n: e["reason"] for n in lists for e in found[n].values()}, done.stderr

    before = uids(world.running())
    effects, warning = plan_and_apply(6)
    assert list(effects) == ["strands"] and "job/job runs on, but can never grow" in warning
    holds_at(world, 2, 4, seconds=0.5)
    effects, warning = plan_and_apply(4)
    assert (list(effects), warning) == (["starts"], "") and effects["starts"].startswith(
        "2 more pods"
    )
    assert before < uids(world.runs(4))

    world.job("next", pods=2)
    user.sees("why job/next", 4, "In the way: job/job, 4 cpu")
    assert plan_and_apply(2) == ({"starts": f"2 pods on {world.name('default')}"}, "")
    user.sees("why job/next", 0, "2 of 2 pods running")
