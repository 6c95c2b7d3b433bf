"""Opens and closes the manager's listening sockets.

The API server opens a connection for each webhook call that it has under way, so a burst of Jobs
brings hundreds at once, and a TLS handshake costs a millisecond or two. The event loop's own server
would take them all in one turn. So connections are accepted here, a few at a time.
"""

import asyncio
import contextlib
import ipaddress
import socket
import ssl
from collections.abc import Coroutine

from aiohttp import web

from pykueue.manager.errors import ManagerError
from pykueue.manager.event_loop import HandshakeLimit, cancel_all

BACKLOG = 1024
ACCEPT_RETRY_SECONDS = 0.1
CLOSING_SECONDS = 2
IDLE_SECONDS = 120  # longer than the API server keeps an idle connection, so it hangs up first


class Listeners:
    """The aiohttp applications that the manager serves, each on a port of its own."""

    def __init__(self) -> None:
        self._runners: list[web.AppRunner] = []
        self._sockets: list[socket.socket] = []
        self._tasks: set[asyncio.Task[None]] = set()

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
            sockets = await _listening_sockets(_bound_host(host), port)
        except OSError as error:
            raise ManagerError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Free it, or change {setting}."
            ) from error
        self._sockets += sockets
        assert runner.server
        for each in sockets:
            self._start(self._accept(each, runner.server, tls))

    async def close(self) -> None:
        await cancel_all(self._tasks)
        for each in self._sockets:
            each.close()
        await asyncio.gather(*(runner.cleanup() for runner in self._runners))

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _accept(
        self, listening: socket.socket, server: web.Server, tls: ssl.SSLContext | None
    ) -> None:
        handshakes = HandshakeLimit()
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listening)
            except OSError:  # The process has too many open files, say.
                await asyncio.sleep(ACCEPT_RETRY_SECONDS)
            else:
                self._start(_connect(connection, server, tls, handshakes))
                await asyncio.sleep(0)


async def _connect(
    connection: socket.socket,
    server: web.Server,
    tls: ssl.SSLContext | None,
    handshakes: HandshakeLimit,
) -> None:
    with contextlib.suppress(OSError):  # The client has gone, or has refused our certificate.
        async with handshakes.one():
            await asyncio.get_running_loop().connect_accepted_socket(server, connection, ssl=tls)


async def _listening_sockets(host: str | None, port: int) -> list[socket.socket]:
    """Listen on every address of a host. The event loop's server only finds and binds them."""
    loop = asyncio.get_running_loop()
    bound = await loop.create_server(asyncio.Protocol, host, port, start_serving=False)
    with contextlib.closing(bound):
        sockets = [socket.fromfd(each.fileno(), each.family, each.type) for each in bound.sockets]
    for each in sockets:
        each.setblocking(False)
        each.listen(BACKLOG)
    return sockets


def _bound_host(host: str) -> str | None:
    """Return the host to bind, or None for every address of both IP families.

    As in Go, an empty host, `0.0.0.0` and `::` all mean the latter.
    """
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(host).is_unspecified:
            return None
    return host or None
