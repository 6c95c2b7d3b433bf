"""GET /metrics, for those whom the API server allows that URL."""

import contextlib
import time

from aiohttp import web

from pykueue.manager.access import Access, Denied
from pykueue.manager.metrics.observer import Metrics
from pykueue.manager.turns import give_way

PATH = "/metrics"
TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
SLICE_SECONDS = 0.005


def metrics_application(metrics: Metrics, access: Access) -> web.Application:
    async def scrape(request: web.Request) -> web.StreamResponse:
        try:
            await access.require_path(await access.bearer(request), PATH)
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
    """Thousands of queues make tens of megabytes, which are neither held nor made in one go."""
    began = time.monotonic()
    for piece in metrics.expose():
        if piece:
            await response.write(piece)
        if time.monotonic() - began > SLICE_SECONDS:
            await give_way()
            began = time.monotonic()
