"""A session follows its credentials as they are rotated, and keeps them to itself."""

import asyncio
import contextlib
import os
import socket
import tempfile
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import aiohttp
import pytest
import yaml
from click.testing import CliRunner
from structlog.testing import capture_logs

from pykueue.cli.main import main
from pykueue.manager.kube import credentials, session
from pykueue.manager.kube.credentials import Credentials
from tests.kubeconfig.cases import TOKEN, bearer, proxy_url
from tests.kubeconfig.certificates import Certificate
from tests.kubeconfig.servers import PROXY_LOGIN_IN_URL, Api
from tests.kubeconfig.site import credential, jwt
from tests.manager.fake_api import running, until


@contextlib.asynccontextmanager
async def asking(site, login=None):
    """Gives a function that sends a request, and returns who the server took it to be from."""
    login = login or Credentials()
    async with session.open_session(login) as client:

        async def ask():
            async with client.get(f"{login.server}/version") as answer:
                await answer.read()
            return site.api.seen[-1]

        yield ask


def issuing(site, token, lasts):
    expiry = (datetime.now(UTC) + timedelta(seconds=lasts)).isoformat()
    site.write("output", credential(token=token, expirationTimestamp=expiry))
    site.configure(site.plugin(f"cat '{site.folder}/output'"))


@pytest.mark.parametrize("proxy", [None, "http", "socks5"])
async def test_a_new_authority_is_read_without_failing_the_request(site, proxy):
    cluster = {"certificate-authority-data": None, "certificate-authority": "ca.crt"}
    site.write("ca.crt", Certificate().pem)
    site.configure(cluster=cluster | {"proxy-url": proxy and proxy_url(site, proxy)})
    async with asking(site) as ask:
        site.write("ca.crt", site.authority.pem)
        assert await ask() == bearer()
    assert len(site.api.seen) == 1


async def test_an_authority_that_was_removed_is_trusted_by_no_session(site, monkeypatch):
    monkeypatch.setattr(credentials, "REFRESH_SECONDS", 0.01)
    site.trust(site.authority.pem)
    login = Credentials()
    first = login.identity.tls
    async with asking(site, login) as one, asking(site, login) as two, running(login.keep_fresh()):
        assert await one() == await two() == bearer()
        site.write("ca.crt", Certificate().pem)
        await until(lambda: login.identity.tls is not first)
        for ask in (one, two):
            with pytest.raises(aiohttp.ClientConnectorCertificateError):
                await ask()


async def test_two_authorities_of_one_name_serve_in_turn(site):
    site.api.RequestHandlerClass = type("Closing", (Api,), {"protocol_version": "HTTP/1.0"})
    old, new = Certificate("kubernetes"), Certificate("kubernetes")
    site.trust(old.pem + new.pem)
    async with asking(site) as ask:
        for authority in (old, new, new, old):
            site.present(authority.issue("api"))
            assert await ask() == bearer()
    assert len(site.api.seen) == 4


async def test_a_new_client_certificate_replaces_that_of_open_connections(site):
    site.configure(site.certified("old"))
    site.api.answer = lambda request: (401, {}) if request.who["certificate"] == "old" else None
    async with asking(site) as ask:
        await ask()
        site.certified("new")
        assert [await ask(), await ask()] == [{"certificate": "old"}, {"certificate": "new"}]


async def test_a_client_certificate_that_fails_the_handshake_is_read_again(site):
    served = site.authority.issue("api")
    site.trust(site.authority.pem, site.certified("old"))
    async with asking(site) as ask:
        site.authority = Certificate()
        site.present(served)
        site.certified("new")
        with contextlib.suppress(aiohttp.ClientConnectionError):
            await ask()
        assert await ask() == {"certificate": "new"}


async def test_what_is_half_written_leaves_the_last_credentials_in_force(site):
    site.trust(site.authority.pem)
    login = Credentials()
    async with asking(site, login) as ask:
        for name in ("config", "ca.crt"):
            site.write(name, "{")
            with capture_logs() as logs:
                await login.renew()
            assert [line["event"] for line in logs] == ["Cannot reload the credentials"]
            assert await ask() == bearer()


async def test_the_credentials_of_another_context_or_server_are_never_taken(site):
    login, config = Credentials(), site.config()
    config["contexts"].append({"name": "there", "context": {"cluster": "c", "user": "other"}})
    config["users"].append({"name": "other", "user": {"token": "other"}})
    site.write("config", config | {"current-context": "there"})
    await login.after_refusal()
    assert login.authorization == "Bearer s3cret"
    site.configure({"token": "other"}, {"server": "https://other.test"})
    await login.after_refusal()
    assert (login.authorization, "another server" in login.fault) == ("Bearer s3cret", True)


async def test_a_plugin_runs_again_only_near_expiry_or_after_a_refusal(site):
    issuing(site, "first", 3600)
    login = Credentials()
    issuing(site, "second", 3600)
    await login.renew(60)
    await login.after_lost_connection()
    assert (login.authorization, site.plugin_runs()) == ("Bearer first", 1)
    await login.renew(7200)
    assert (login.authorization, site.plugin_runs()) == ("Bearer second", 2)
    await login.after_refusal()
    assert site.plugin_runs() == 3


async def test_one_run_of_a_plugin_serves_many_refusals(site, monkeypatch):
    monkeypatch.setattr("pykueue.kubeconfig.login.PAUSE_SECONDS", 3600)
    issuing(site, "first", 3600)
    login = Credentials()
    await asyncio.gather(*(login.after_refusal() for _ in range(20)))
    assert site.plugin_runs() == 2


async def test_what_has_expired_is_renewed_first_or_else_nothing_is_sent(site):
    issuing(site, "first", -1)
    async with asking(site) as ask:
        site.plugin("echo The session is over >&2; exit 1")
        with pytest.raises(aiohttp.ClientConnectionError, match="The session is over"):
            await ask()
        assert not site.api.seen
        issuing(site, "second", 3600)
        assert await ask() == bearer("second")


def test_a_command_tries_once_more_with_what_the_plugin_gives_next(site):
    issuing(site, "revoked", 3600)

    def answer(request):
        issuing(site, "second", 3600)
        return (401, {}) if request.who == bearer("revoked") else None

    site.api.answer = answer
    assert CliRunner().invoke(main, ["top", "-A"]).exit_code == 0
    assert site.api.seen == [bearer("revoked"), bearer("second")]


def test_the_messages_of_a_plugin_that_succeeds_are_shown(site, capfd):
    site.configure(site.plugin(f"echo Open this page >&2; echo '{credential(token='made')}'"))
    assert Credentials().authorization == "Bearer made"
    assert "Open this page" in capfd.readouterr().err


@pytest.mark.parametrize("saved", [True, False], ids=["in the kubeconfig", "in memory, if locked"])
async def test_a_refresh_token_is_used_once_and_its_successor_kept(site, saved):
    used = []

    def answer(request):
        used.extend(parse_qs(request.body)["refresh_token"])
        return 200, {"id_token": jwt("ann", 3600), "refresh_token": f"next-{len(used)}"}

    file = site.configure(site.provider(answer))
    if not saved:
        site.write("config.lock", "")
    login = Credentials()
    await login.renew()
    await login.renew(7200)
    assert used == ["s3cret", "next-1"]
    stored = yaml.safe_load(file.read_text())["users"][0]["user"]["auth-provider"]["config"]
    assert stored["refresh-token"] == ("next-2" if saved else "s3cret")
    assert (site.folder / "config.lock").exists() != saved


async def test_no_key_is_left_in_the_temporary_folder(site, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
    site.configure(site.certified("ann"))
    async with asking(site) as ask:
        assert await ask() == {"certificate": "ann"}
        assert not os.listdir(tempfile.tempdir)


async def test_a_redirect_takes_no_credentials_to_another_server(site):
    other = site.start(Api)
    site.api.answer = lambda _: (307, f"http://127.0.0.1:{other.port}/")
    async with asking(site) as ask:
        with pytest.raises(aiohttp.ClientConnectionError, match="redirect"):
            await ask()
    assert not other.seen


@pytest.mark.parametrize("fault", ["proxy refuses", "certificate", "not HTTP"])
async def test_not_even_the_repr_of_an_error_has_a_secret(site, fault):
    url = proxy_url(site, "http", "ann:s3cret" if fault == "proxy refuses" else PROXY_LOGIN_IN_URL)
    name = "other.test" if fault == "certificate" else None
    site.configure(TOKEN, {"proxy-url": url, "tls-server-name": name})
    site.api.answer = lambda request: request.wfile.write(b"SSH-2.0\r\n\r\n") and None
    async with asking(site) as ask:
        with pytest.raises(aiohttp.ClientConnectionError) as failure:
            await ask()
    assert not any(word in repr(failure.value) for word in ("s3cret", "Basic", "Bearer"))


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_a_proxy_that_says_nothing_is_given_up(site, monkeypatch, scheme):
    monkeypatch.setattr(session, "TUNNEL_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        site.configure(cluster={"proxy-url": f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"})
        async with asking(site) as ask:
            with pytest.raises(aiohttp.ConnectionTimeoutError):
                await ask()
