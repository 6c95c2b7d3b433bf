"""The health port: whether the process lives, whether it serves, and whether it can admit.

    /healthz           succeeds while the event loop runs
    /readyz/webhooks   succeeds while the webhooks are served
    /readyz            also fails, and says why, for any `BlockedReason`; a follower is ready

The pod's readiness probe asks only for `/readyz/webhooks`. Kubernetes takes an unready pod out of
its Services, and then neither the conversion webhook that a list may need nor the edit that mends
the trouble would get through.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum

from aiohttp import web

from pykueue.api.configuration.process import HealthConfig


class BlockedReason(StrEnum):
    """Why a replica can admit nothing. The values appear in `/readyz` and as a metric's label."""

    LOADING = "loading"  # a kind has not been listed yet
    WATCH = "watch"  # a required kind has not been watchable for a while
    LEASE = "lease"  # the Lease can be neither taken nor renewed
    SCHEDULER = "scheduler"  # the scheduler fails, and no single object is the cause


def probes_application(
    health: HealthConfig,
    serving: Callable[[], bool],
    blocked_reasons: Callable[[], Mapping[BlockedReason, str]],
) -> web.Application:
    """Build the application for the health port. `health` may rename its paths."""

    async def liveness(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def webhooks(_: web.Request) -> web.Response:
        if not serving():
            raise web.HTTPServiceUnavailable(text="webhooks: they are not served\n")
        return web.Response(text="ok")

    async def readiness(request: web.Request) -> web.Response:
        answer = await webhooks(request)
        if lines := [f"{reason}: {cause}\n" for reason, cause in blocked_reasons().items()]:
            raise web.HTTPServiceUnavailable(text="".join(lines))
        return answer

    app = web.Application()
    app.router.add_get(health.liveness_endpoint_name, liveness)
    app.router.add_get(health.readiness_endpoint_name, readiness)
    app.router.add_get(f"{health.readiness_endpoint_name.rstrip('/')}/webhooks", webhooks)
    return app
