"""Opens and closes the manager's listening sockets."""

import asyncio
import contextlib
import ipaddress
import ssl

from aiohttp import web

from pykueue.manager.errors import ManagerError

CLOSING_SECONDS = 2
IDLE_SECONDS = 120  # longer than the API server keeps an idle connection, so it hangs up first


class Listeners:
    """The aiohttp applications that the manager serves, each on a port of its own."""

    def __init__(self) -> None:
        self._runners: list[web.AppRunner] = []

    async def serve(
        self,
        setting: str,
        app: web.Application,
        address: tuple[str, int] | None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """Serve `app` at `address`, or do nothing if the address is None.

        If the port cannot be opened, raise a ManagerError that names `setting`, the field of the
        Configuration that gave the address.
        """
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
    """Return the host to bind, or None for every address of both IP families.

    As in Go, an empty host, `0.0.0.0` and `::` all mean the latter.
    """
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(host).is_unspecified:
            return None
    return host or None
