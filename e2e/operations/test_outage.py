"""A manager that is down stops only the work that is its own, and an idle one is silent."""

import contextlib

import pytest

from e2e.support.operations import ELECTED, WriteCounter, counts, down, holder
from e2e.support.waiting import consistently, eventually
from pykueue.sandbox.client import RequestError

KINDS = ("pod", "job", "deployment", "statefulset")


@pytest.mark.beyond
def test_work_without_a_queue_is_created_and_runs_while_the_manager_is_down(world):
    """The namespace has a LocalQueue, but none called `default`."""
    world.queue()
    with down(world.manager):
        for kind in KINDS:
            getattr(world, kind)(kind, queue=None)
        world.runs(6)


def test_queued_work_cannot_slip_through_while_the_manager_is_down(world):
    """The work may be refused, or created and kept from running."""
    world.queue(cpu=0)
    with down(world.manager):
        for kind in (*KINDS, "pytorchjob", "leaderworkerset"):
            with contextlib.suppress(RequestError):
                getattr(world, kind)(kind)
        consistently(lambda: not world.running(), 3)
    world.pod("unqueued", queue=None)
    assert [pod["metadata"]["name"] for pod in world.runs(1)] == ["unqueued"]


def test_a_default_queue_is_not_bypassed_while_the_manager_is_down(world):
    world.queue("default", cpu=0)
    world.stays_pending(world.workload_of(world.job("before", queue=None)))
    with down(world.manager):
        for kind in KINDS:
            with contextlib.suppress(RequestError):
                getattr(world, kind)(kind, queue=None)
        consistently(lambda: not world.running(), 3)


@pytest.mark.config(leaderElection=ELECTED | {"resourceName": "idle"})
def test_an_idle_manager_writes_nothing_but_its_lease(world):
    eventually(lambda: holder(world, "idle"))
    writes = WriteCounter(world)
    queue = world.queue(cpu=3)
    world.job("running")
    world.statefulset(replicas=2)
    world.runs(3)
    world.job("waiting")
    world.job("lost", queue="missing")
    world.workload("inactive", active=False)
    eventually(lambda: counts(world, queue) == (2, 1))
    assert writes.total() > 0
    eventually(lambda: writes.quiet_for(15), 90)
