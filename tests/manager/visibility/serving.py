"""The visibility server on loopback, around an engine and a fake API server."""

import contextlib
import ssl
import time

from aiohttp.test_utils import TestClient, TestServer

from pykueue.manager.servers.authorization import Authorizer
from pykueue.manager.servers.front_proxy import FrontProxy
from pykueue.manager.visibility import visibility_application
from pykueue.manager.visibility.explanations import explanations
from tests.manager.fake_api import shared
from tests.manager.reviews import ReviewingApi, bearer

GROUP = "/apis/visibility.kueue.x-k8s.io"


@contextlib.asynccontextmanager
async def serving(engine, rights):
    async def ask(path, user="admin", method="GET"):
        async with client.request(method, path, headers=bearer(user) if user else {}) as answer:
            return answer.status, await answer.json()

    async with ReviewingApi(**rights) as api:
        proxy = FrontProxy(api.client, lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        access = Authorizer(api.client)
        line = shared(engine)
        why = explanations(line, access, api.client, time.time)
        app = visibility_application(line, access, proxy, why, time.time)
        async with TestClient(TestServer(app)) as client:
            ask.api, ask.line, ask.client = api, line, client
            yield ask
