import pytest
from aiohttp.test_utils import TestClient, TestServer

from pykueue.api.configuration.process import HealthConfig
from pykueue.manager.servers.probes import BlockedReason, probes_application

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
