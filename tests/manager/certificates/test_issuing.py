from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from pykueue.manager.certificates.issuing import renewed

HOSTS = ["webhook.system.svc", "metrics.system.svc"]
START = datetime(2030, 1, 1, tzinfo=UTC)
FIRST = renewed({}, HOSTS, START)
FOREIGN = renewed({}, HOSTS, START)
SERVING = {"tls.crt", "tls.key"}
ALL = SERVING | {"ca.crt", "ca.key"}


def verify(data, bundle, now, host=HOSTS[0]):
    policy = PolicyBuilder().store(Store(x509.load_pem_x509_certificates(bundle))).time(now)
    verifier = policy.build_server_verifier(x509.DNSName(host))
    return verifier.verify(x509.load_pem_x509_certificate(data["tls.crt"]), [])


def day(number):
    return START + timedelta(days=number)


CASES = {
    "nothing is due": (FIRST, day(200), set()),
    "the last third of the year": (FIRST, day(250), SERVING),
    "expired while the manager was down": (FIRST, day(400), SERVING),
    "even the authority expired": (FIRST, day(4000), ALL),
    "an empty Secret": ({}, START, ALL),
    "not PEM": (dict.fromkeys(ALL, b"\xffjunk"), START, ALL),
    "a key of another certificate": (FIRST | {"tls.key": FOREIGN["tls.key"]}, START, SERVING),
    "signed by another authority": (FIRST | {key: FOREIGN[key] for key in SERVING}, START, SERVING),
    "a name is missing": (renewed({}, HOSTS[:1], START), START, SERVING),
    "the authority's key is lost": (FIRST | {"ca.key": b""}, START, ALL - SERVING),
}


@pytest.mark.parametrize(("data", "now", "changed"), CASES.values(), ids=CASES)
def test_only_what_must_be_is_made_anew(data, now, changed):
    fresh = renewed(data, HOSTS, now)
    assert {key for key in fresh if fresh[key] != data.get(key)} == changed
    assert all(verify(fresh, fresh["ca.crt"], now, host) for host in HOSTS)
    assert renewed(fresh, HOSTS, now) == fresh


def test_for_twenty_years_callers_and_replicas_one_step_behind_still_agree():
    before, authorities = FIRST, set()
    for now in map(day, range(0, 7300, 40)):
        after = renewed(before, HOSTS, now)
        assert verify(after, before["ca.crt"], now)
        assert verify(before, after["ca.crt"], now)
        assert after["ca.crt"].count(b"BEGIN") <= 2
        authorities.add(after["ca.key"])
        before = after
    assert len(authorities) == 3
