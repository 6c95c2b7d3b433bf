"""The messages by which other controllers tell why a Workload is pending, and who preempted it."""

import re

from e2e.support.basics import answer, check_states, checked_queue, reaches, waits
from e2e.support.sharing import OWN_LOWER, start
from e2e.support.topology import RACK, Site, pod_set
from e2e.support.waiting import eventually
from e2e.support.world import condition

NO_FLAVOR = "couldn't assign flavors to pod set"


def message(world, workload, kind="QuotaReserved"):
    return condition(world.kube.get(workload), kind).get("message", "")


def notes(world, obj, reason):
    events = world.kube.list("Event", world.namespace)
    about = [each for each in events if each["involvedObject"].get("uid") == obj["metadata"]["uid"]]
    return [each["message"] for each in about if each["reason"] == reason]


def test_a_wait_for_quota_is_known_by_its_message(world):
    world.queue(cpu=2)
    start(world, "first", cpu=2)
    said = message(world, waits(world, world.workload("behind"), seconds=0))
    assert NO_FLAVOR in said and "insufficient unused quota" in said, said


def test_a_gang_that_fits_no_rack_is_known_by_its_message(world):
    site = Site(world, {"b/r1/n1": 2, "b/r2/n2": 2})
    gang = waits(world, site.submit("gang", pod_set(3, required=RACK)), seconds=0)
    said = message(world, gang)
    assert NO_FLAVOR in said and "allows to fit only" in said, said


def test_a_gang_whose_rack_is_only_busy_is_known_by_the_same_message(world):
    site = Site(world, {"b/r1/n1": 3})
    world.admitted(site.submit("first", pod_set(1)))
    gang = waits(world, site.submit("gang", pod_set(3, required=RACK)), seconds=0)
    said = message(world, gang)
    assert NO_FLAVOR in said and "allows to fit only" in said, said


def test_a_preemption_is_reported_on_both_workloads(world):
    world.queue(cpu=1, preemption=OWN_LOWER)
    victim = start(world, "filler", priority=1)
    urgent = world.workload("urgent", priority=2)
    reaches(world, victim, "Evicted", True, "Preempted")

    said, path = message(world, victim, "Evicted"), f"/{world.name('main')}"
    assert dict(re.findall(r"(\w*UID|preempt\w+ path): ([\w/-]+)", said)) == {
        "UID": urgent["metadata"]["uid"],
        "JobUID": "UNKNOWN",
        "preemptor path": path,
        "preemptee path": path,
    }
    eventually(lambda: "Pending the preemption of 1" in message(world, urgent))
    assert "insufficient unused quota" in message(world, urgent)
    (note,) = eventually(lambda: notes(world, urgent, "PreemptedWorkload"))
    assert f"{world.namespace}/filler" in note and victim["metadata"]["uid"] in note


def test_a_check_that_was_reset_after_a_retry_still_shows_its_delay(world):
    checked_queue(world, "check")
    workload = world.workload_of(world.job())
    answer(world, workload, "check", "Retry", requeueAfterSeconds=3)
    eventually(lambda: check_states(world, workload) == {"check": "Pending"})
    (check,) = world.status(workload)["admissionChecks"]
    assert (check["retryCount"], check.get("requeueAfterSeconds")) == (1, 3)

    reaches(world, workload, "QuotaReserved", True)
    answer(world, workload, "check", "Ready")
    world.runs(1)
