"""Protection from preemption: a ClusterQueue's min-run-time, and non-preemptible classes."""

import pytest

from e2e.support.basics import PRIORITY, refused, relabel, seconds_between, waits
from e2e.support.sharing import OWN_LOWER, RECLAIM_ANY, evicted, preempts, start
from e2e.support.topology import RACK, Site, pod_set
from e2e.support.waiting import eventually
from e2e.support.world import condition
from pykueue.api import names

pytestmark = pytest.mark.beyond

SECONDS = 12


def annotate(world, obj, key, value):
    return world.kube.patch(obj, {"metadata": {"annotations": {key: value}}})


def lab(world, own=0, min_run_time=None, **policy):
    world.queue("owner", cpu=4, cohort="all", preemption=RECLAIM_ANY)
    queue = world.queue(cpu=own, cohort="all", **policy)
    annotate(world, queue, names.MIN_RUN_TIME_ANNOTATION, min_run_time)


def fixed_class(world, value=0):
    """Create a non-preemptible class, and return it with the labels that name it."""
    created = annotate(
        world, world.priority_class("fixed", value), names.PREEMPTIBLE_ANNOTATION, "false"
    )
    return created, {PRIORITY: world.name("fixed")}


def message(world, workload):
    return condition(world.kube.get(workload), "QuotaReserved").get("message", "")


def ran_for(world, victim):
    """Wait for a bare Workload's preemption, and return for how long it had been admitted."""
    eventually(lambda: world.has(victim, "Preempted"))
    stored = world.kube.get(victim)
    began, ended = (condition(stored, each) for each in ("Admitted", "Preempted"))
    return seconds_between(began["lastTransitionTime"], ended["lastTransitionTime"])


def test_a_lender_waits_out_the_min_run_time_and_no_new_borrower_prolongs_that(world):
    lab(world, min_run_time=f"{SECONDS}s")
    guest = start(world, "guest", cpu=2)
    owner = world.workload("owner", "owner", cpu=4)
    eventually(lambda: names.MIN_RUN_TIME_ANNOTATION in message(world, owner))
    later = world.workload("later", cpu=2)
    eventually(lambda: "waits to preempt" in message(world, later))
    assert ran_for(world, guest) > SECONDS
    preempts(world, owner, {"guest": "InCohortReclamation"})
    assert not world.has(later, "QuotaReserved")


def test_the_protection_outlasts_a_restart(world):
    lab(world, min_run_time="20s")
    guest = start(world, "guest", cpu=4)
    world.workload("owner", "owner", cpu=4)
    world.manager.restart()
    assert ran_for(world, guest) > 20


def test_a_rack_is_kept_for_a_gang_until_its_protected_victim_may_go(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r1/b": 2, "b1/r2/c": 1}, preemption=OWN_LOWER)
    queue = world.build("ClusterQueue", "main")
    annotate(world, queue, names.MIN_RUN_TIME_ANNOTATION, f"{SECONDS}s")
    victim = world.admitted(site.submit("victim", pod_set(2, required=RACK)))
    gang = site.submit("gang", pod_set(4, required=RACK), priority=9)
    eventually(lambda: names.MIN_RUN_TIME_ANNOTATION in message(world, gang))
    in_the_way = site.submit("in-the-way", pod_set(2, required=RACK))
    eventually(lambda: "waits to preempt" in message(world, in_the_way))
    assert site.assigned(site.submit("elsewhere", pod_set(1, required=RACK))) == {"c": 1}
    assert ran_for(world, victim) > SECONDS
    preempts(world, gang, {"victim": "InClusterQueue"})


def test_a_non_preemptible_job_neither_borrows_nor_yields_until_its_class_changes(world):
    lab(world, own=2, preemption=OWN_LOWER)
    priority_class, labels = fixed_class(world)
    first = world.admitted(world.workload_of(world.job("first", pods=2, labels=labels)))
    second = waits(world, world.workload_of(world.job("second", pods=2, labels=labels)))
    assert "may not borrow" in message(world, second)
    start(world, "owner", "owner", cpu=4)
    urgent = waits(world, world.workload("urgent", cpu=2, priority=9))
    assert not evicted(world)
    annotate(world, priority_class, names.PREEMPTIBLE_ANNOTATION, None)
    world.admitted(urgent)
    assert world.has(first, "Preempted")


def test_a_borrower_cannot_make_itself_non_preemptible(world):
    lab(world)
    _, labels = fixed_class(world)
    world.priority_class("plain", 0)
    job = world.job("guest", pods=4, labels={PRIORITY: world.name("plain")})
    world.runs(4)
    with refused("not preemptible"):
        relabel(world, job, labels)
    with refused("not preemptible"):
        change = {"spec": {"priorityClassRef": {"name": world.name("fixed")}}}
        world.kube.patch(world.workload_of(job), change)
    start(world, "owner", "owner", cpu=4)


def test_a_bad_value_is_refused_by_name(world):
    priority_class, _ = fixed_class(world)
    with refused(names.PREEMPTIBLE_ANNOTATION):
        annotate(world, priority_class, names.PREEMPTIBLE_ANNOTATION, "no")
