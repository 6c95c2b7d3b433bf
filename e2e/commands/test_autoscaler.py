"""What the commands say of jobs behind a ProvisioningRequest check, live and from a snapshot."""

import json

import pytest

from e2e.support.plans import planned, saved
from e2e.support.provisioning import (
    PARAMETER,
    provide,
    provisioned_queue,
    request_crd,  # noqa: F401
    request_of,
    retries,
    say,
)
from e2e.support.world import QUEUE, template

pytestmark = pytest.mark.beyond

HOSTILE = "hunter2 \x1b[2J[bold]\nRUNNING 1s: {0} %s \u202e" + "x" * 30_000
EFFECTS = "starts", "evicts", "borrows", "strands", "waits"


def test_a_user_follows_a_request_through_a_failure_to_its_revocation(world, user):
    provisioned_queue(world, retryStrategy=retries(1, base=12))
    workload = world.workload_of(world.job())
    request = say(world, request_of(world, workload), HOSTILE, Provisioned=False)
    asked = f"{request['metadata']['name']} (attempt 1 of 2)"
    text = user.sees("why job/job", 4, asked, "no nodes yet: ByScenario: hunter2")
    assert len(text.splitlines()) == 3 and len(text) < 1500
    assert "\x1b" not in text and "\u202e" not in text
    user.sees("jobs", 0, "autoscaler")
    user.sees("top", 0, "PROVISIONING")

    say(world, request, HOSTILE, Failed=True)
    text = user.sees("why job/job", 4, "gave it no nodes (attempt 1 of 2)", "hunter2")
    assert "\x1b" not in text and "\nRUNNING" not in text and len(text) < 1500
    user.sees("why job/job", 4, "(attempt 2 of 2)")
    request = provide(world, workload, attempt=2)
    user.sees("why job/job", 0, "RUNNING")
    say(world, request, "Time is up", CapacityRevoked=True)
    user.sees("why job/job", 6, "Time is up", "took its nodes back", "patch workload")


def test_a_snapshot_midway_plans_to_no_change_and_promises_no_start(
    world, planner, admin, tmp_path
):
    provisioned_queue(world, parameters={"token": "hunter2"})
    provide(world, world.workload_of(world.job("runs")))
    waiting = world.job("waits", annotations={PARAMETER + "key": "hunter2"})
    say(world, request_of(world, world.workload_of(waiting)), HOSTILE, Provisioned=False)
    live = admin.sees("why job/waits -o json", 4, "hunter2")
    file = tmp_path / "snapshot.json"
    assert planner.run("snapshot", str(file)).returncode == 0
    assert "hunter2" not in file.read_text()

    offline = planner.sees(f"why job/waits -n {world.namespace} --from {file} -o json", 4)
    assert json.loads(offline)["headline"] == json.loads(live)["headline"]
    pod = template(restartPolicy="Never")
    new = world.build("Job", "new", {QUEUE: "main"}, api="batch/v1", template=pod)
    for source in ((), ("--from", str(file))):
        found = planned(world, planner, *source, "-f", saved(tmp_path / "job.json", new))
        assert [name for name in EFFECTS if found[name]] == ["starts"]
        assert [each["awaitsAutoscaler"] for each in found["starts"].values()] == [True]
