import asyncio

import pytest

from pykueue.core.turns import yielding
from pykueue.manager import shared_engine
from pykueue.manager.shared_engine import MAX_WAITING_CALLS, SharedEngine
from tests.manager.fake_api import LongCall, shared, until


@pytest.fixture
def line(monkeypatch):
    """A SharedEngine whose turns end at every yield point."""
    monkeypatch.setattr(shared_engine, "TURN_SECONDS", -1)
    return shared(None)


async def test_calls_run_in_order_and_never_overlap(line):
    steps = []

    def work(name):
        steps.extend(f"{name}{step}" for step in yielding(range(2)))
        return name

    line.submit(lambda: work("a"))
    calls = [line.call(lambda name=name: work(name)) for name in "bc"]
    assert await asyncio.gather(*calls) == ["b", "c"]
    assert steps == ["a0", "a1", "b0", "b1", "c0", "c1"]


async def test_short_calls_share_one_iteration_of_the_loop(monkeypatch):
    monkeypatch.setattr(shared_engine, "TURN_SECONDS", 3600)
    line, done = shared(None), []
    for number in range(100):
        line.submit(lambda number=number: done.append(number))
    await asyncio.sleep(0)
    assert done == list(range(100))


async def test_a_cancelled_call_runs_to_its_end_if_it_has_begun_and_otherwise_not_at_all(line):
    long, ran = LongCall(), []
    callers = [asyncio.create_task(line.call(work)) for work in (long, lambda: ran.append(1))]
    await until(lambda: long.has_begun)
    for caller in callers:
        caller.cancel()
    long.may_end = True
    assert await line.call(lambda: (long.has_ended, ran)) == (True, [])


async def test_an_error_goes_to_the_caller_or_else_to_the_manager_and_the_line_goes_on():
    errors = []
    line = SharedEngine(None, errors.append)
    line.submit(lambda: {}["unawaited"])
    with pytest.raises(ZeroDivisionError):
        await line.call(lambda: 1 / 0)
    assert await line.call(lambda: [error.args for error in errors]) == [("unawaited",)]


async def test_a_long_line_makes_the_watches_wait(line):
    line.submit(long := LongCall())
    submitted, done = [], []

    async def watch():
        for number in range(2 * MAX_WAITING_CALLS):
            await line.wait_for_room()
            line.submit(lambda number=number: done.append(number))
            submitted.append(number)

    watching = asyncio.create_task(watch())
    await until(lambda: long.turns > 20)
    assert len(submitted) == MAX_WAITING_CALLS
    long.may_end = True
    await watching
    assert await line.call(lambda: done) == list(range(2 * MAX_WAITING_CALLS))


async def test_nothing_runs_after_close(line):
    line.submit(long := LongCall())
    await until(lambda: long.has_begun)
    line.close()
    turns = long.turns
    with pytest.raises(asyncio.CancelledError):
        await line.call(pytest.fail)
    await asyncio.sleep(0.01)
    assert long.turns == turns
