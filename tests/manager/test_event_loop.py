import asyncio
import contextlib

from pykueue.manager import event_loop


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
