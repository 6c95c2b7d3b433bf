"""Other people's admission webhooks: slow, unreachable, failing, refusing or undoing."""

import signal

import pytest

from e2e.support.basics import PRIORITY
from e2e.support.neighbours import ADMISSIONS, policy, refusals, why
from e2e.support.operations import (
    election,
    frozen,
    holder,
    lease,
    most_at_once,
    replica,
    reserving,
    with_standby,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import QUEUE, template
from pykueue.sandbox.client import ref

SLOW = {
    "it takes 5 s": {"seconds": 5},
    "it fails open after 10 s": {"seconds": 60, "failurePolicy": "Ignore"},
    "it takes 28 of its 30 s": {"seconds": 28, "timeoutSeconds": 30},
    "it fails open after 30 s": {"seconds": 60, "failurePolicy": "Ignore", "timeoutSeconds": 30},
}


@pytest.mark.parametrize("hook", SLOW.values(), ids=SLOW)
def test_a_job_starts_behind_a_slow_webhook(world, hook):
    world.queue()
    with policy(world, **hook):
        job = world.job()
        eventually(world.running, 75)
        assert not refusals(world, job)


EVERYTHING = {"apiGroups": ["*"], "resources": ["*/*"], "scope": "Namespaced"}
OURS = 'request.dryRun || request.userInfo.username.endsWith(":kueue-controller-manager")'
WIDTHS = {
    "on Jobs": {},
    "on all": {"rule": EVERYTHING, "matchConditions": [{"name": "ours", "expression": OURS}]},
}


@pytest.mark.beyond
@pytest.mark.parametrize("hook", WIDTHS.values(), ids=WIDTHS)
def test_a_slow_webhook_in_one_namespace_does_not_stop_admission_in_another(world, hook):
    world.queue(cpu=200)
    other = world.make("Namespace", "other")["metadata"]["name"]
    spec = {"clusterQueue": world.name("main")}
    local = world.create(ref("LocalQueue", "main", other) | {"spec": spec})
    with policy(world, seconds=60, failurePolicy="Ignore", timeoutSeconds=30, **hook) as calls:
        for index in range(100):
            world.job(f"slow-{index}")
        eventually(lambda: len(calls) >= 24)
        job = ref("Job", "elsewhere", other) | {
            "spec": {"template": template(restartPolicy="Never")}
        }
        job["metadata"]["labels"] = {QUEUE: "main"}
        job = world.create(job)
        eventually(lambda: world.kube.list("Pod", other))
        eventually(lambda: world.status(local).get("admittedWorkloads") == 1)
        eventually(lambda: "Started" in world.event_reasons(job))
        assert len(world.pods()) < 100


def denial(code):
    return {"response": {"allowed": False, "status": {"code": code, "message": "not today"}}}


BLOCKING = {
    "it fails": ({"status": 503}, 'failed calling webhook "policy.example.com"'),
    "it hangs": ({"seconds": 60, "timeoutSeconds": 15}, 'failed calling webhook "policy.example'),
    "it denies": (denial(403), '"policy.example.com" denied the request: not today'),
    "it denies with a 429": (denial(429), "not today"),
    "it denies with a 500": (denial(500), "not today"),
    "it undoes": (
        {"patch": [{"op": "add", "path": "/spec/suspend", "value": True}]},
        "a mutating webhook or policy changes spec.suspend",
    ),
}


@pytest.mark.beyond
@pytest.mark.parametrize(("hook", "cause"), BLOCKING.values(), ids=BLOCKING)
def test_a_job_whose_start_a_webhook_blocks_is_told_why_and_can_be_preempted(world, hook, cause):
    world.queue(cpu=1, preemption={"withinClusterQueue": "LowerPriority"})
    world.priority_class("high", 100)
    with policy(world, only="low", **hook):
        low = world.job("low")
        eventually(lambda: cause in refusals(world, low), 60)
        answer = eventually(lambda: (found := why(world, low))["verdict"] == "WAITING" and found)
        assert cause in answer["details"][0]
        world.job("high", labels={PRIORITY: world.name("high")})
        eventually(lambda: world.running("job-name=high"), 60)
        assert not world.pods("job-name=low")


@pytest.mark.beyond
@with_standby
def test_a_follower_too_says_why_a_job_gets_no_workload(world):
    creations = {"apiGroups": ["kueue.x-k8s.io"], "resources": ["workloads"]}
    with replica(world), policy(world, rule=creations, **denial(403)):
        world.queue()
        job = world.job()
        eventually(lambda: "not today" in " ".join(why(world, job)["details"]))


@pytest.mark.beyond
@with_standby
@pytest.mark.parametrize("end", ["it freezes", "it is asked to stop"])
def test_an_old_leaders_slow_admission_is_stored_before_another_leads_or_never(world, end):
    """The webhook delays the write for far longer than the Lease usually lasts."""
    slow = {"seconds": 25, "timeoutSeconds": 30, "rule": ADMISSIONS, "only": "slow"}
    with replica(world, "one", leaderElection=election(world)) as leader:
        world.queue(cpu=1)
        first_holder, history = holder(world), world.watch("Workload")
        with replica(world, "two", leaderElection=election(world)), policy(world, **slow) as calls:
            world.workload("slow")
            eventually(lambda: len(calls) == 2)  # the first try runs out of time
            assert world.kube.get(lease(world))["spec"]["leaseDurationSeconds"] > 35
            if end == "it is asked to stop":
                assert leader.stop(signal.SIGTERM) == 0
                world.workload("rival", priority=9)
                eventually(lambda: holder(world) not in (None, first_holder), 60)
                eventually(lambda: reserving(world) == {"rival"})
            else:
                with frozen(leader):
                    world.workload("rival", priority=9)
                    eventually(lambda: holder(world) != first_holder, 75)
                    assert reserving(world) == {"slow"}
            consistently(lambda: most_at_once(history) == 1, 3)
