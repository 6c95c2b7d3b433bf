"""An asynchronous API client for load. It costs a fraction of the CPU of the scenarios' client."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any

import aiohttp
import orjson

from e2e.bench.rig import BenchWorld
from pykueue.api.objects import Obj


class ConflictError(Exception):
    """The object has changed since the version that a write names."""


class LoadClient:
    """Makes requests as the cluster's admin."""

    def __init__(self, world: BenchWorld, session: aiohttp.ClientSession) -> None:
        self._world, self._session = world, session

    async def create(self, obj: Obj) -> None:
        path = self._world.kube.collection(obj["kind"], self._world.namespace)
        await self.send("POST", path, self._world.sized(obj))

    async def patch_status(self, obj: Obj, patch: Obj) -> None:
        path = self._world.kube.path(obj, "status")
        await self.send("PATCH", path, patch, "application/merge-patch+json")

    async def delete(self, obj: Obj) -> None:
        """Delete an object at once, if it exists."""
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": 0}
        await self.send("DELETE", self._world.kube.path(obj), options)

    async def send(self, method: str, path: str, body: Any, form: str = "application/json") -> None:
        async with self._session.request(
            method, path, data=orjson.dumps(body), headers={"Content-Type": form}
        ) as response:
            answer = await response.read()
        if response.status == 409:
            raise ConflictError(answer)
        assert response.ok or (method, response.status) == ("DELETE", 404), answer

    async def watch(self, kind: str, version: str) -> AsyncIterator[Obj]:
        """Yield each new version of the objects of a kind, without end."""
        path = self._world.kube.collection(kind, self._world.namespace)
        while True:
            params = {"watch": "1", "resourceVersion": version}
            async with self._session.get(path, params=params, raise_for_status=True) as response:
                async for line in response.content:
                    event = orjson.loads(line)
                    assert event["type"] != "ERROR", event
                    version = event["object"]["metadata"]["resourceVersion"]
                    yield event["object"]


@contextlib.asynccontextmanager
async def load_client(world: BenchWorld) -> AsyncIterator[LoadClient]:
    headers = {"Authorization": f"Bearer {world.cluster.token}", "Accept-Encoding": "identity"}
    async with aiohttp.ClientSession(
        world.cluster.url,
        connector=aiohttp.TCPConnector(ssl=world.kube.trust),
        headers=headers,
        timeout=aiohttp.ClientTimeout(),
    ) as session:
        yield LoadClient(world, session)


def for_each(
    world: BenchWorld,
    action: Callable[[LoadClient, Any], Awaitable[None]],
    items: Iterable[Any],
    connections: int = 16,
) -> None:
    """Do an action for each item, on several connections at once."""
    remaining = iter(items)

    async def work(client: LoadClient) -> None:
        for item in remaining:
            await action(client, item)

    async def run() -> None:
        async with load_client(world) as client:
            await asyncio.gather(*(work(client) for _ in range(connections)))

    asyncio.run(run())
