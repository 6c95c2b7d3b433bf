import asyncio
import time
from types import SimpleNamespace

import pytest

from pykueue.manager import driver
from pykueue.manager.driver import drive
from pykueue.manager.kube.lease_deadline import LeaseDeadline
from tests.manager.fake_api import running, shared, until


class Parts:
    """Stands in for both an engine with a backlog and a writer with capacity for two requests."""

    def __init__(self, backlog, due=None):
        self.backlog, self.due, self.sent, self.free = list(backlog), due, [], 2
        self.deadline, self.changed = LeaseDeadline(), asyncio.Event()
        self.deadline.extend()

    def driven(self):
        return running(drive(shared(self), self, self.deadline, self.changed, time.time))

    def has_work(self, now, may_schedule=True):
        return bool(self.backlog) and now >= (self.due or 0)

    def next_wake(self):
        return self.due if self.backlog else None

    def advance(self, now, capacity, is_late, may_schedule):
        return [self.backlog.pop(0)] if self.has_work(now) else []

    def capacity(self):
        return self.free

    def seconds_until_capacity(self):
        return None

    def send(self, request):
        self.free -= 1
        self.sent.append(request)


async def test_the_engine_advances_only_with_capacity_and_a_valid_lease():
    parts = Parts("abcd")
    async with parts.driven():
        await until(lambda: parts.sent == ["a", "b"])
        parts.deadline.shorten()
        parts.free = 2
        parts.changed.set()
        await asyncio.sleep(0.02)
        assert parts.sent == ["a", "b"]
        parts.deadline.extend()
        await until(lambda: not parts.backlog)


async def test_the_engine_is_woken_when_it_asked_to_be():
    parts = Parts("a", due=time.time() + 0.02)
    async with parts.driven():
        await until(lambda: parts.sent)
        assert time.time() >= parts.due


async def test_other_tasks_run_during_a_long_backlog():
    parts = Parts(range(100))
    parts.free = 100
    async with parts.driven():
        for _ in range(5):
            await asyncio.sleep(0)
        assert parts.sent == [0]


class LongCycles(Parts):
    """An engine whose scheduler always has work, on a clock that only its own steps move."""

    def __init__(self, reconciles):
        super().__init__(range(reconciles))
        self.moment, self.steps = 0, ""

    def has_work(self, now, may_schedule=True):
        return may_schedule or bool(self.backlog)

    def advance(self, now, capacity, is_late, may_schedule):
        if may_schedule:
            self.moment, self.steps = self.moment + 3, self.steps + "C"
        elif self.backlog:
            self.backlog.pop()
            self.moment, self.steps = self.moment + 1, self.steps + "r"
        return []


@pytest.mark.parametrize(("reconciles", "steps"), [(7, "CrrrCrrrCrCC"), (0, "CCC")])
async def test_a_long_cycle_leaves_as_much_time_to_other_work_if_there_is_any(
    monkeypatch, reconciles, steps
):
    parts = LongCycles(reconciles)
    monkeypatch.setattr(driver, "time", SimpleNamespace(monotonic=lambda: parts.moment))
    async with parts.driven():
        await until(lambda: len(parts.steps) >= len(steps))
    assert parts.steps.startswith(steps)
