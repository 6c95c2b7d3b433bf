import asyncio
import contextlib

from pykueue.manager import event_loop
from pykueue.manager.event_loop import MAX_HANDSHAKES, HandshakeLimit, cancel_all, yield_to_loop


async def test_a_task_that_ignores_one_cancellation_is_still_ended(monkeypatch):
    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    monkeypatch.setattr(event_loop, "RECANCEL_SECONDS", 0.01)
    task = asyncio.create_task(stubborn())
    await asyncio.sleep(0)
    await event_loop.cancel_all([task])
    assert task.cancelled()


async def begun(limit, ends):
    """Start 20 handshakes that last until `ends` is set, and return the list of those begun."""
    started = []

    async def handshake():
        async with limit.one():
            started.append(asyncio.current_task())
            await ends.wait()

    tasks = [asyncio.create_task(handshake()) for _ in range(20)]
    await yield_to_loop()
    return started, tasks


def test_only_a_few_handshakes_are_under_way(monkeypatch):
    monkeypatch.setattr(event_loop, "SLOW_HANDSHAKE_SECONDS", 3600)

    async def scenario():
        ends = asyncio.Event()
        started, tasks = await begun(HandshakeLimit(), ends)
        assert len(started) == MAX_HANDSHAKES
        ends.set()
        await asyncio.gather(*tasks)
        assert len(started) == 20

    asyncio.run(scenario())


def test_slow_handshakes_block_nobody_and_give_their_room_back_once(monkeypatch):
    async def scenario():
        limit = HandshakeLimit()
        started, tasks = await begun(limit, asyncio.Event())
        while len(started) < 20:
            await asyncio.sleep(0.01)
        await cancel_all(tasks)
        monkeypatch.setattr(event_loop, "SLOW_HANDSHAKE_SECONDS", 3600)
        started, tasks = await begun(limit, asyncio.Event())
        assert len(started) == MAX_HANDSHAKES
        await cancel_all(tasks)

    asyncio.run(asyncio.wait_for(scenario(), 30))
