"""What `why`, `jobs` and `plan` say of protection from preemption, live and from a snapshot."""

import json

import pytest

from e2e.support.basics import PRIORITY
from e2e.support.plans import saved
from e2e.support.sharing import RECLAIM_ANY
from pykueue.api import names

pytestmark = pytest.mark.beyond


def test_the_commands_know_both_settings(world, user, planner, tmp_path):
    world.queue("owner", cpu=4, cohort="all", preemption=RECLAIM_ANY)
    queue = world.queue(cpu=1, cohort="all")
    world.kube.patch(queue, {"metadata": {"annotations": {names.MIN_RUN_TIME_ANNOTATION: "30m"}}})
    fixed = world.build("WorkloadPriorityClass", "fixed") | {"value": 0}
    fixed["metadata"]["annotations"] = {names.PREEMPTIBLE_ANNOTATION: "false"}
    world.create(fixed)
    world.job("train", pods=3)
    world.runs(3)
    world.job("urgent", "owner", pods=4)
    world.job("big", pods=2, labels={PRIORITY: world.name("fixed")})
    user.sees("why job/train", 0, "safe from preemption until")
    user.sees("why job/urgent", 4, "would preempt job/train, which is safe")
    user.sees("jobs", 0, "safe for 29m", "preempts in 29m", "may not borrow")

    snapshot = tmp_path / "snapshot.json"
    assert planner.run("snapshot", snapshot).returncode == 0
    for job, key in ("train", "protectedUntil"), ("urgent", "preemptsAt"), ("big", "verdict"):
        live, offline = (
            json.loads(user.run("why", f"job/{job}", "-o", "json", *flags).stdout)
            for flags in ((), ("--from", snapshot, "-n", world.namespace))
        )
        assert live[key] == offline[key]

    unprotected = world.kube.get(queue)
    unprotected["metadata"]["annotations"][names.MIN_RUN_TIME_ANNOTATION] = "0"
    done = planner.run("plan", "-f", saved(tmp_path / "queue.json", unprotected), "-o", "json")
    assert [each["object"] for each in json.loads(done.stdout)["evicts"]] == ["job/train"]
    fixed["metadata"]["annotations"][names.PREEMPTIBLE_ANNOTATION] = "never"
    done = planner.run("plan", "-f", saved(tmp_path / "class.json", fixed))
    assert done.returncode and names.PREEMPTIBLE_ANNOTATION in done.stdout + done.stderr
