"""Serves GET /metrics to the callers whom RBAC allows that non-resource URL."""

import asyncio
from importlib import import_module

from aiohttp import web

from pykueue.manager.metrics.observer import Metrics
from pykueue.manager.servers.authorization import Authorizer, Denied
from pykueue.manager.servers.streaming import Streamer
from pykueue.manager.shared_engine import SharedEngine

PATH = "/metrics"
TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def metrics_application(
    metrics: Metrics, shared: SharedEngine, authorizer: Authorizer
) -> web.Application:
    async def scrape(request: web.Request) -> web.StreamResponse:
        try:
            await authorizer.require_path(await authorizer.authenticate(request), PATH)
        except Denied as denial:
            return web.Response(status=denial.status, text=f"{denial}\n")
        # The first scrape loads prometheus-client, which takes longer than a turn.
        await asyncio.to_thread(import_module, "pykueue.manager.metrics.exposition")
        steps, pieces = metrics.scrape(), None
        while pieces is None:
            pieces = await shared.call(steps.__next__)
        response = web.StreamResponse(headers={"Content-Type": TEXT_FORMAT})
        response.enable_compression()
        return await streamer.send(request, response, pieces)

    streamer = Streamer()
    app = web.Application()
    app.router.add_get(PATH, scrape, allow_head=False)
    return app
