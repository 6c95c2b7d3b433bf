import socket

import pytest
from aiohttp.test_utils import TestClient, TestServer

from pykueue.api.configuration.process import HealthConfig
from pykueue.manager.servers.listeners import _bound_host
from pykueue.manager.servers.probes import BlockedReason, probes_application


@pytest.mark.parametrize("host", ["", "0.0.0.0", "::", "0:0:0:0:0:0:0:0"])
def test_an_unspecified_address_means_both_families(host):
    """e2e/install listens on them, in a network namespace of its own."""
    found = socket.getaddrinfo(_bound_host(host), 1, flags=socket.AI_PASSIVE)
    assert {each[0] for each in found} == {socket.AF_INET, socket.AF_INET6}


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_any_other_address_is_kept(host):
    assert _bound_host(host) == host


STATES = {
    "starting": (False, {}, [200, 503, 503], "webhooks: they are not served\n"),
    "blocked": (True, {BlockedReason.LEASE: "forbidden"}, [200, 200, 503], "lease: forbidden\n"),
    "well": (True, {}, [200, 200, 200], "ok"),
}


@pytest.mark.parametrize(("serving", "reasons", "codes", "text"), STATES.values(), ids=STATES)
async def test_each_probe_answers_its_own_question(serving, reasons, codes, text):
    app = probes_application(HealthConfig(), lambda: serving, lambda: reasons)
    async with TestClient(TestServer(app)) as client:
        answers = [await client.get(path) for path in ("/healthz", "/readyz/webhooks", "/readyz")]
        assert [each.status for each in answers] == codes
        assert await answers[-1].text() == text
