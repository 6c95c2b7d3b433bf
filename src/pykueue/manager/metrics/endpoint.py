"""Serves GET /metrics to the callers whom RBAC allows that non-resource URL."""

import contextlib
import time

from aiohttp import web

from pykueue.manager.event_loop import yield_to_loop
from pykueue.manager.metrics.observer import Metrics
from pykueue.manager.servers.authorization import Authorizer, Denied

PATH = "/metrics"
TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
SLICE_SECONDS = 0.005


def metrics_application(metrics: Metrics, authorizer: Authorizer) -> web.Application:
    async def scrape(request: web.Request) -> web.StreamResponse:
        try:
            await authorizer.require_path(await authorizer.authenticate(request), PATH)
        except Denied as denial:
            return web.Response(status=denial.status, text=f"{denial}\n")
        response = web.StreamResponse(headers={"Content-Type": TEXT_FORMAT})
        response.enable_compression()
        with contextlib.suppress(ConnectionError):  # the scraper gave up
            await response.prepare(request)
            await _stream(metrics, response)
        return response

    app = web.Application()
    app.router.add_get(PATH, scrape, allow_head=False)
    return app


async def _stream(metrics: Metrics, response: web.StreamResponse) -> None:
    """Write a scrape piece by piece, so that it neither fills the memory nor blocks the loop."""
    began = time.monotonic()
    for piece in metrics.expose():
        if piece:
            await response.write(piece)
        if time.monotonic() - began > SLICE_SECONDS:
            await yield_to_loop()
            began = time.monotonic()
