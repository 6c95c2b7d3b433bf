"""`/readyz` and a metric say when nothing can be admitted, and a bug stops as little as it can."""

import pytest

from e2e.support.neighbours import after_running, readiness, running_as, why
from e2e.support.operations import RBAC, down, probe
from e2e.support.waiting import eventually
from e2e.support.world import condition
from pykueue.sandbox.client import ref

pytestmark = pytest.mark.beyond


def is_blocked(world, reason, cause):
    text = readiness(world.manager)
    assert text.startswith(f"{reason}: ") and cause in text, text
    assert (probe(world.manager, "/readyz"), probe(world.manager, "/readyz/webhooks")) == (503, 200)
    return world.metric("pykueue_admission_blocked", reason=reason) == 1


RIGHTS = {
    "loading": (ref("ClusterRole", "kueue-manager-role"), "limitranges"),
    "lease": (ref("Role", "kueue-manager-role", "kueue-system", RBAC), "leases"),
}


@pytest.mark.parametrize("reason", RIGHTS)
def test_a_missing_right_is_named_until_it_is_given(world, reason):
    role, resource = RIGHTS[reason]
    rules = world.kube.get(role)["rules"]
    fewer = [
        r | {"resources": [n.replace(resource, "none") for n in r["resources"]]} for r in rules
    ]
    with down(world.manager):
        try:
            world.kube.patch(role, {"rules": fewer})
            world.manager.start(wait=False)
            eventually(lambda: is_blocked(world, reason, f'resource "{resource}"'), 60)
        finally:
            world.kube.patch(role, {"rules": rules})
        eventually(lambda: readiness(world.manager) == "ok")
        assert world.metric("pykueue_admission_blocked") == 0
        world.queue()
        world.manager.stop()


BUG = """
import os
from pykueue.scheduling import {module}
usual = {module}.{method}
def failing(self, *arguments):
    return 1 / 0 if {condition} else usual(self, *arguments)
{module}.{method} = failing
"""


def test_an_exception_in_every_cycle_is_reported_and_outlasted(world, tmp_path):
    switch = tmp_path / "failing"
    bug = BUG.format(module="cycle", method="Cycle.run", condition=f"os.path.exists('{switch}')")
    with running_as(world.manager, after_running(bug)):
        world.queue()
        running = world.workload_of(world.job("running"))
        world.runs(1)
        switch.touch()
        job = world.job()
        eventually(lambda: is_blocked(world, "scheduler", "ZeroDivisionError"))
        eventually(lambda: why(world, job)["verdict"] == "BLOCKED")
        world.set_active(running, False)
        world.runs(0)
        switch.unlink()
        eventually(lambda: world.running("job-name=job"), 90)
        assert readiness(world.manager) == "ok"


def test_an_exception_over_one_workload_stops_no_other(world):
    is_bad = "self._info.workload.meta.name == 'bad'"
    bug = BUG.format(module="evaluator", method="Evaluator.evaluate", condition=is_bad)
    with running_as(world.manager, after_running(bug)):
        world.queue(queueingStrategy="StrictFIFO")
        bad = world.workload("bad", priority=9)
        world.admitted(world.workload("good"))
        eventually(lambda: "a bug" in str(condition(world.kube.get(bad), "QuotaReserved")))
        assert readiness(world.manager) == "ok"
        eventually(lambda: world.metric("pykueue_quarantined_objects") == 1)
