import pytest
from aiohttp.test_utils import TestClient, TestServer

from pykueue.manager.metrics import metrics_application
from pykueue.manager.servers.authorization import Authorizer
from tests.manager.fake_api import shared
from tests.manager.metrics.rig import MeteredCluster
from tests.manager.reviews import ReviewingApi, bearer

CASES = {
    "a reader": (bearer("reader"), 200),
    "a reader who takes no compression": (bearer("reader") | {"Accept-Encoding": "identity"}, 200),
    "no token": ({}, 401),
    "a wrong token": ({"Authorization": "Bearer wrong"}, 401),
    "a name without proof": ({"X-Remote-User": "reader"}, 401),
    "no right": (bearer("stranger"), 403),
}


@pytest.mark.parametrize(("headers", "status"), CASES.values(), ids=CASES)
async def test_who_may_scrape(headers, status):
    cluster = MeteredCluster()
    cluster.queue()
    async with ReviewingApi(reader=["/metrics"]) as api:
        app = metrics_application(cluster.metrics, shared(cluster.engine), Authorizer(api.client))
        async with TestClient(TestServer(app)) as client:
            answer = await client.get("/metrics", headers=headers)
            assert answer.status == status
            assert ("kueue_cluster_queue_status{" in await answer.text()) == (status == 200)
