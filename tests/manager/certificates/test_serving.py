import contextlib
import ssl
from datetime import UTC, datetime

import pytest

from pykueue.api.configuration.process import Tls
from pykueue.manager.certificates.issuing import renewed
from pykueue.manager.certificates.serving import ServingCertificates
from pykueue.manager.errors import ManagerError

HOST = "webhook.system.svc"
AES_256 = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"


def issue(folder):
    folder.mkdir(exist_ok=True)
    data = renewed({}, [HOST], datetime.now(UTC))
    for name, content in data.items():
        (folder / name).write_bytes(content)
    return data["ca.crt"].decode()


def handshake(server, authority, newest=ssl.TLSVersion.TLSv1_3, curve=None):
    """The suite that was agreed on, or None."""
    client = ssl.create_default_context(cadata=authority)
    client.maximum_version = newest
    if curve:
        client.set_ecdh_curve(curve)
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname=HOST), server.wrap_bio(up, down, True)
    try:
        for end in ends * 4:
            with contextlib.suppress(ssl.SSLWantReadError):
                end.do_handshake()
    except ssl.SSLError:
        return None
    return ends[0].cipher()[0]


async def test_new_files_are_served_without_a_restart_but_not_while_half_written(tmp_path):
    old = issue(tmp_path)
    certificates = ServingCertificates(Tls(), tmp_path, None)
    context = certificates.context()
    new = issue(tmp_path)
    key = (tmp_path / "tls.key").read_bytes()
    (tmp_path / "tls.key").write_bytes((tmp_path / "ca.key").read_bytes())
    await certificates.refresh()
    assert handshake(context, old)
    (tmp_path / "tls.key").write_bytes(key)
    await certificates.refresh()
    assert handshake(context, new)
    assert not handshake(context, old)


def test_a_server_has_its_own_certificate_or_else_the_webhooks(tmp_path):
    webhooks, own = issue(tmp_path), issue(tmp_path / "own")
    certificates = ServingCertificates(Tls(), tmp_path, None)
    assert handshake(certificates.context(tmp_path / "own"), own)
    assert handshake(certificates.context(tmp_path / "absent"), webhooks)


def test_a_missing_certificate_stops_the_start_and_names_the_folder(tmp_path):
    with pytest.raises(ManagerError, match=str(tmp_path)):
        ServingCertificates(Tls(), tmp_path, None).context()


OLD_CLIENT = {"newest": ssl.TLSVersion.TLSv1_2}
OPTIONS = {
    "1.3 at least": ({"minVersion": "VersionTLS13"}, OLD_CLIENT, None),
    "one suite": ({"cipherSuites": [AES_256]}, OLD_CLIENT, "ECDHE-ECDSA-AES256-GCM-SHA384"),
    "only suites of 1.3": ({"cipherSuites": ["TLS_AES_128_GCM_SHA256"]}, OLD_CLIENT, None),
    "a curve that is left out": ({"curvePreferences": [24]}, {"curve": "prime256v1"}, None),
    "the first curve that can be set": (
        {"curvePreferences": [4588, 24]},
        {"curve": "secp384r1"},
        "TLS_AES_256_GCM_SHA384",
    ),
}


@pytest.mark.parametrize(("options", "client", "agreed"), OPTIONS.values(), ids=OPTIONS)
def test_tls_options(tmp_path, options, client, agreed):
    authority = issue(tmp_path)
    assert handshake(ServingCertificates(Tls(), tmp_path, None).context(), authority, **client)
    context = ServingCertificates(Tls(**options), tmp_path, None).context()
    assert handshake(context, authority, **client) == agreed


@pytest.mark.parametrize(
    "options", [{"curvePreferences": [4588]}, {"cipherSuites": ["TLS_RSA_WITH_RC4_128_SHA"]}]
)
def test_tls_options_that_cannot_be_met_are_refused_by_name(tmp_path, options):
    issue(tmp_path)
    with pytest.raises(ManagerError, match=next(iter(options))):
        ServingCertificates(Tls(**options), tmp_path, None).context()
