"""A small API server on loopback, whose answers a test can override. e2e/ uses the real one."""

import asyncio
import contextlib
import json
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pytest
from aiohttp import web

from pykueue.api.objects import merged
from pykueue.core.turns import yield_point
from pykueue.manager.event_loop import cancel_all
from pykueue.manager.kube.client import ApiClient, path_of
from pykueue.manager.kube.credentials import Credentials
from pykueue.manager.shared_engine import SharedEngine


class SeenRequest(NamedTuple):
    """A request as the fake API server received it."""

    method: str
    path: str
    query: dict
    headers: dict
    body: dict | None


def status(code, message="spoilt", **headers):
    return web.json_response({"kind": "Status", "message": message}, status=code, headers=headers)


def kubeconfig(server, **user):
    return json.dumps(
        {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": server}}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
    )


async def until(check):
    """Poll until `check` returns something true, and return that."""
    while not (found := check()):
        await asyncio.sleep(0.005)
    return found


@contextlib.asynccontextmanager
async def running(work):
    """Run a coroutine in the background for the length of the block, and raise what it raised."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        await cancel_all([task])
        if not task.cancelled():
            task.result()


class FakeApi:
    """Stores objects by path, with versions, paged lists and discovery. Tests feed its watches."""

    def __init__(self):
        self.objects, self.kinds, self.seen = {}, [], []
        self.version, self.token, self.forbidden = 0, "first", set()
        self.spoil = lambda request: None  # may give the answer in place of the usual one
        self.watches = defaultdict(asyncio.Queue)

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._folder = tempfile.TemporaryDirectory()
        self.kubeconfig = Path(self._folder.name, "kubeconfig")
        self.rotate_token(self.token)
        self.credentials = Credentials(self.kubeconfig)
        self.client = ApiClient(self.credentials)
        return self

    async def __aexit__(self, *_):
        await self.client.close()
        await self._runner.cleanup()
        self._folder.cleanup()

    def rotate_token(self, token):
        self.token = token
        self.kubeconfig.write_text(kubeconfig(self.url, token=token))

    def put(self, path, obj):
        """Store an object at the next resource version."""
        self.version += 1
        self.objects[path] = merged(obj, {"metadata": {"resourceVersion": str(self.version)}})
        return self.objects[path]

    def add(self, kind, name, **fields):
        obj = {"apiVersion": kind.api_version, "kind": kind.name} | fields
        return self.put(path_of(kind, "", name), obj | {"metadata": {"name": name, "uid": name}})

    def answer_next(self, *answers):
        """Give these answers to the next requests, and the usual ones after that."""
        remaining = list(answers)
        self.spoil = lambda request: remaining.pop(0) if remaining else None

    def writes(self):
        return [seen for seen in self.seen if seen.method != "GET"]

    async def _handle(self, http):
        body = await http.json() if http.can_read_body else None
        request = SeenRequest(http.method, http.path, dict(http.query), dict(http.headers), body)
        self.seen.append(request)
        if http.headers.get("Authorization") != f"Bearer {self.token}":
            return status(401)
        if (answer := self.spoil(request)) is not None:
            return await answer if asyncio.iscoroutine(answer) else answer
        if "watch" in request.query:
            return await self._watch(http)
        found = self._get(request) if request.method == "GET" else self._write(request)
        return status(found) if isinstance(found, int) else web.json_response(found)

    def _get(self, request):
        if request.path in map(path_of, self.kinds):
            items = [o for path, o in self.objects.items() if path.startswith(request.path + "/")]
            start = int(request.query.get("continue", 0))
            end = start + int(request.query.get("limit", len(items)))
            more = {"continue": str(end)} if end < len(items) else {}
            metadata = {"resourceVersion": str(self.version)} | more
            return {"metadata": metadata, "items": items[start:end]}
        return self.objects.get(request.path) or self._discover(request.path) or 404

    def _discover(self, path):
        if path == "/api":
            return {"versions": ["v1"]}
        if path == "/apis":
            versions = {k.group: {"version": k.version} for k in self.kinds if k.group}
            groups = (
                {"name": g, "versions": [v], "preferredVersion": v} for g, v in versions.items()
            )
            return {"groups": list(groups)}
        resources = [
            {"name": k.plural, "kind": k.name, "singularName": "", "namespaced": k.namespaced}
            | {"verbs": ["list", "watch"]}
            for k in self.kinds
            if path_of(k) == f"{path}/{k.plural}"
        ]
        return resources and {"resources": resources}

    def _write(self, request):
        if request.path.endswith("selfsubjectaccessreviews"):
            asked = request.body["spec"]["resourceAttributes"]
            right = f"{asked['verb']} {asked['resource']}/{asked['subresource']}".rstrip("/")
            return {"status": {"allowed": right not in self.forbidden}}
        if request.method == "POST":
            path = f"{request.path}/{request.body['metadata']['name']}"
            return 409 if path in self.objects else self.put(path, request.body)
        path = request.path.removesuffix("/status")
        if not (old := self.objects.get(path)):
            return 404
        if request.method == "DELETE":
            return self.objects.pop(path)
        if request.body["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"]:
            return 409
        return self.put(path, merged(old if request.method == "PATCH" else {}, request.body))

    async def _watch(self, http):
        response = web.StreamResponse()
        await response.prepare(http)
        while event := await self.watches[http.path].get():
            line = event if isinstance(event, bytes) else json.dumps(event).encode()
            await response.write(line + b"\n")
        return response


def shared(engine):
    """Return a SharedEngine whose unawaited calls must not raise."""
    return SharedEngine(engine, on_error=lambda error: pytest.fail(repr(error)))


class LongCall:
    """A call of the engine that goes on, turn after turn, until `may_end` is set."""

    def __init__(self):
        self.turns, self.may_end, self.has_ended = 0, False, False

    @property
    def has_begun(self):
        return self.turns > 0

    def __call__(self):
        while not self.may_end:
            self.turns += 1
            yield_point()
        self.has_ended = True
