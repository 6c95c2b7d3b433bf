import asyncio
import socket
from collections import Counter

import pytest
import uvloop
from aiohttp import web

from pykueue.manager.servers.listeners import Listeners, _bound_host


@pytest.mark.parametrize("host", ["", "0.0.0.0", "::", "0:0:0:0:0:0:0:0"])
def test_an_unspecified_address_means_both_families(host):
    """e2e/install listens on them, in a network namespace of its own."""
    found = socket.getaddrinfo(_bound_host(host), 1, flags=socket.AI_PASSIVE)
    assert {each[0] for each in found} == {socket.AF_INET, socket.AF_INET6}


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_any_other_address_is_kept(host):
    assert _bound_host(host) == host


def test_a_burst_of_connections_is_spread_over_iterations_of_the_loop():
    iteration, served = 0, Counter()

    async def answer(request):
        served[iteration] += 1
        return web.Response()

    async def burst():
        nonlocal iteration
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = free.getsockname()
        app, listeners = web.Application(), Listeners()
        app.router.add_get("/", answer)
        await listeners.serve("port", app, address)
        clients = [socket.create_connection(address) for _ in range(50)]
        for client in clients:
            client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        while served.total() < len(clients):
            iteration += 1
            await asyncio.sleep(0)
        for client in clients:
            client.close()
        await listeners.close()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)

    uvloop.run(burst())
    assert max(served.values()) <= 5
