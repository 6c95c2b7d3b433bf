import socket

import pytest

from pykueue.manager.servers.listeners import _bound_host


@pytest.mark.parametrize("host", ["", "0.0.0.0", "::", "0:0:0:0:0:0:0:0"])
def test_an_unspecified_address_means_both_families(host):
    """e2e/install listens on them, in a network namespace of its own."""
    found = socket.getaddrinfo(_bound_host(host), 1, flags=socket.AI_PASSIVE)
    assert {each[0] for each in found} == {socket.AF_INET, socket.AF_INET6}


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_any_other_address_is_kept(host):
    assert _bound_host(host) == host
