import asyncio

from pykueue.api.objects import merged
from pykueue.manager.certificates import service_monitor


class Monitor:
    """Stands in for a ServiceMonitor's patcher, and records the labels after each write."""

    def __init__(self):
        self.stored, self.writes = {"metadata": {"labels": {"release": "x"}}}, []

    async def ensure(self, wanted, change):
        if patch := change(self.stored):
            self.stored = merged(self.stored, patch)
            self.writes.append(self.stored["metadata"]["labels"])


def test_a_mounted_authority_changes_the_label_when_it_comes_and_when_it_is_renewed(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(service_monitor, "CHECK_SECONDS", 0)

    async def writes_for(monitor, authority):
        if authority:
            (tmp_path / "ca.crt").write_text(authority)
        for _ in range(5):
            await asyncio.sleep(0)
        writes, monitor.writes = monitor.writes, []
        return writes

    async def scenario():
        monitor = Monitor()
        following = asyncio.create_task(service_monitor.follow_mounted_authority(monitor, tmp_path))
        assert await writes_for(monitor, None) == []
        (first,) = await writes_for(monitor, "first")
        (second,) = await writes_for(monitor, "second")
        assert first != second
        assert second["release"] == "x"
        following.cancel()

    asyncio.run(scenario())
