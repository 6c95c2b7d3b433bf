import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pykueue.api import topology_assignment
from pykueue.api.topology_assignment import Placement, decode, encode

HOST = ("kubernetes.io/hostname",)


def on_hosts(hosts, pods=1):
    return Placement(HOST, tuple(((host,), pods) for host in hosts))


values = st.text("ab-", max_size=5)
domains = st.dictionaries(st.tuples(values, values), st.integers(1, 3), max_size=40)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(domains)
def test_domains_come_back_in_order(domains):
    placement = Placement(("rack", *HOST), tuple(domains.items()))
    assert decode(encode(placement)) == placement


@pytest.mark.parametrize(
    ("hosts", "column"),
    [
        (["a"], {"universal": "a"}),
        (
            ["gpu-1.x", "gpu-2.x"],
            {"individual": {"prefix": "gpu-", "suffix": ".x", "roots": ["1", "2"]}},
        ),
        (["aba", "ababa"], {"individual": {"suffix": "aba", "roots": ["", "ab"]}}),
    ],
)
def test_what_names_share_is_stored_once(hosts, column):
    piece = {"domainCount": len(hosts), "valuesPerLevel": [column], "podCounts": {"universal": 2}}
    assert encode(on_hosts(hosts, 2)) == {"levels": list(HOST), "slices": [piece]}


def test_each_node_pool_gets_a_slice_when_that_is_shorter():
    pools = ("east-a100-pool", "west-h100-fleet")
    placement = on_hosts(f"{pool}-{i:04}" for pool in pools for i in range(2500))
    encoded = encode(placement)
    assert [piece["domainCount"] for piece in encoded["slices"]] == [2500, 2500]
    assert len(orjson.dumps(encoded)) < 8 * 5000
    assert decode(encoded) == placement


def test_no_slice_is_longer_than_the_crd_allows(monkeypatch):
    monkeypatch.setattr(topology_assignment, "MAX_SLICE_DOMAINS", 2)
    assert [piece["domainCount"] for piece in encode(on_hosts("abcde"))["slices"]] == [2, 2, 1]


@pytest.mark.parametrize(("count", "kept"), [(0, []), (2, [2]), (3, [2, 1]), (9, [2, 2])])
def test_the_first_ranks_keep_their_places(count, kept):
    assert [pods for _, pods in on_hosts("ab", 2).truncated(count).domains] == kept
