import contextlib
import json
import ssl
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from pykueue.manager.servers.front_proxy import CONFIG_MAP_PATH, FrontProxy
from pykueue.sandbox.certs import Authority
from tests.kubeconfig.certificates import Certificate
from tests.manager.fake_api import FakeApi

ANN = {"X-Remote-User": "ann"}


class Setup:
    def __init__(self, folder, api):
        self._folder, self._api = folder, api
        self.serving, self.trusted = self.authority("serving"), self.authority("trusted")
        self._pair = self.serving.issue("server")
        self.proxy = FrontProxy(api.client, self._serving_context)

    def authority(self, name):
        (self._folder / name).mkdir()
        return Authority(self._folder / name)

    async def publish(self, authority, names=("front-proxy",)):
        lists = {
            "allowed-names": names,
            "username-headers": ["X-Remote-User"],
            "uid-headers": ["X-Remote-Uid"],
            "group-headers": ["X-Remote-Group"],
            "extra-headers-prefix": ["X-Remote-Extra-"],
        }
        data = {f"requestheader-{name}": json.dumps(value) for name, value in lists.items()}
        data["requestheader-client-ca-file"] = authority.pem.decode() if authority else "torn"
        self._api.put(CONFIG_MAP_PATH, {"data": data})
        await self.proxy.refresh()

    def client(self, authority=None, name="front-proxy"):
        context = ssl.create_default_context(cafile=self.serving.file)
        if authority:
            pair = authority.issue(name)
            context.load_cert_chain(pair / "tls.crt", pair / "tls.key")
        return aiohttp.ClientSession(self.url, connector=aiohttp.TCPConnector(ssl=context))

    def _serving_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._pair / "tls.crt", self._pair / "tls.key")
        return context


@contextlib.asynccontextmanager
async def serving(folder):
    async def whoami(request):
        return web.json_response(setup.proxy.user(request))

    async with FakeApi() as api:
        setup, app = Setup(folder, api), web.Application()
        await setup.publish(setup.trusted)
        app.router.add_get("/", whoami)
        server = TestServer(app)
        await server.start_server(ssl=setup.proxy.tls)
        setup.url = server.make_url("")
        async with server:
            yield setup


async def seen_as(client, headers=ANN):
    async with client.get("/", headers=headers) as answer:
        return await answer.json()


IDENTITIES = {
    "all fields": (
        [
            ("X-Remote-User", "ann"),
            ("X-Remote-Uid", "7"),
            ("X-Remote-Group", "a, b"),
            ("X-Remote-Group", "system:authenticated"),
            ("X-Remote-Extra-Example.com%2Fscope", "view"),
        ],
        ["ann", ["a, b", "system:authenticated"], "7", {"example.com/scope": ["view"]}],
    ),
    "a named user is authenticated": (ANN, ["ann", ["system:authenticated"], "", {}]),
    "anonymous is not": ({"X-Remote-User": "system:anonymous"}, ["system:anonymous", [], "", {}]),
    "groups alone are nobody": ({"X-Remote-Group": "system:masters"}, None),
}


@pytest.mark.parametrize(("headers", "user"), IDENTITIES.values(), ids=IDENTITIES)
async def test_the_user_that_the_api_server_names(tmp_path, headers, user):
    async with serving(tmp_path) as setup, setup.client(setup.trusted) as client:
        assert await seen_as(client, headers) == user


async def test_headers_count_only_with_the_right_certificate(tmp_path):
    async with serving(tmp_path) as setup:
        async with setup.client() as bare, setup.client(setup.trusted, "other") as misnamed:
            assert await seen_as(bare) is None
            assert await seen_as(misnamed) is None
            await setup.publish(setup.trusted, names=[])
            assert await seen_as(misnamed)
            assert await seen_as(bare) is None
        async with setup.client(setup.serving) as foreign:
            with pytest.raises(aiohttp.ClientError):
                await seen_as(foreign)


async def test_a_replaced_authority_loses_even_its_open_connections(tmp_path):
    async with serving(tmp_path) as setup:
        successor = setup.authority("successor")
        async with setup.client(setup.trusted) as old, setup.client(successor) as new:
            assert await seen_as(old)
            await setup.publish(successor)
            assert await seen_as(new)
            with pytest.raises(aiohttp.ClientError):
                await seen_as(old)


async def test_an_old_intermediate_authority_in_a_bundle_with_comments(tmp_path):
    authority = Certificate(issuer=Certificate())
    issued = authority.issue("front-proxy")
    (tmp_path / "tls.crt").write_text(issued.pem)
    (tmp_path / "tls.key").write_text(issued.key())
    old = SimpleNamespace(
        pem=f"# Főtanúsítvány\n{authority.pem}".encode(), issue=lambda _: tmp_path
    )
    async with serving(tmp_path) as setup, setup.client(old) as client:
        await setup.publish(old)
        assert await seen_as(client)


async def test_an_unreadable_config_map_leaves_the_last_one_in_force(tmp_path):
    async with serving(tmp_path) as setup, setup.client(setup.trusted) as client:
        await setup.publish(None)
        assert await seen_as(client)
