"""The manager's listening sockets."""

import asyncio
import contextlib
import ipaddress
import ssl

from aiohttp import web

from pykueue.manager.errors import ManagerError

CLOSING_SECONDS = 2
IDLE_SECONDS = 120  # longer than the API server keeps a connection, so it is never we who hang up


class Listeners:
    def __init__(self) -> None:
        self._runners: list[web.AppRunner] = []

    async def serve(
        self,
        setting: str,
        app: web.Application,
        address: tuple[str, int] | None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """`setting` is the Configuration field that gave the address. None serves nothing."""
        if address is None:
            return
        runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=CLOSING_SECONDS, keepalive_timeout=IDLE_SECONDS
        )
        await runner.setup()
        self._runners.append(runner)
        host, port = address
        try:
            await web.TCPSite(
                runner, _bound_host(host), port, ssl_context=tls, backlog=1024
            ).start()
        except OSError as error:
            raise ManagerError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Free it, or change {setting}."
            ) from error

    async def close(self) -> None:
        await asyncio.gather(*(runner.cleanup() for runner in self._runners))


def _bound_host(host: str) -> str | None:
    """As in Go, `0.0.0.0` and `::` each mean every address of both families, which is None."""
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(host).is_unspecified:
            return None
    return host or None
