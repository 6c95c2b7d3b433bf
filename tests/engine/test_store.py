"""The store gives the same result in whatever order events and responses arrive."""

import pytest

from pykueue.api.kinds import NAMESPACE, WORKLOAD
from pykueue.api.records.meta import Meta, OwnerReference, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core.turns import Resumable
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, Index
from pykueue.engine.store import Store

KEY = ("", "a")
BY_TEAM = Index(NAMESPACE, lambda record: record.meta.labels.values())


def record(uid, version, name="a", **labels):
    return Unstructured(Meta("", name, uid, version, labels=labels), {})


def store_after(*events):
    store = Store([NAMESPACE], lambda *_: None, lambda *_: False)
    for verb, uid, version in events:
        if verb == "put":
            store.put(NAMESPACE, record(uid, version))
        elif verb == "delete":
            store.remove(NAMESPACE, KEY, uid)
        else:
            store.listed(NAMESPACE, [uid], version)
    return store


ORDERS = {
    "a late event does not roll back": ([("put", "x", 5), ("put", "x", 4)], ("x", 5)),
    "a late response does not revive": ([("delete", "x", 6), ("put", "x", 5)], None),
    "a namesake replaces it": ([("put", "x", 5), ("put", "y", 7)], ("y", 7)),
    "and outlives its late deletion": ([("put", "y", 7), ("delete", "x", 6)], ("y", 7)),
    "what a list lacks has vanished": ([("put", "x", 5), ("list", "other", 9)], None),
    "unless it is newer than the list": ([("put", "x", 10), ("list", "other", 9)], ("x", 10)),
    "without its CRD nothing is left": ([("put", "x", 10), ("list", "other", 0)], None),
}


@pytest.mark.parametrize(("events", "expected"), ORDERS.values(), ids=ORDERS)
def test_events_in_any_order(events, expected):
    found = store_after(*events).get(NAMESPACE, KEY)
    assert (found and (found.meta.uid, found.meta.resource_version)) == expected


def test_an_index_is_built_on_first_use_and_then_follows_changes():
    store = store_after()

    def names(team):
        return [each.meta.name for each in store.find(BY_TEAM, team)]

    store.put(NAMESPACE, record("x", 1, "a", team="red"))
    assert names("red") == ["a"]
    store.put(NAMESPACE, record("y", 2, "b", team="red"))
    assert names("red") == ["a", "b"]
    store.put(NAMESPACE, record("x", 3, "a", team="blue"))
    store.remove(NAMESPACE, ("", "b"), "y")
    assert (names("red"), names("blue")) == ([], ["a"])


def test_an_index_that_is_half_built_follows_changes_and_serves_another_reader():
    store = store_after()
    for name in "abcdef":
        store.put(NAMESPACE, record(name, 1, name, team="red"))
    first = Resumable(lambda: store.find(BY_TEAM, "red"))
    assert not first.run_turn(lambda: True) and not first.run_turn(lambda: True)
    for name in "ac":  # The first of each pair is filed already.
        store.put(NAMESPACE, record(name, 2, name, team="blue"))
    for name in "bd":
        store.remove(NAMESPACE, ("", name), name)
    store.put(NAMESPACE, record("again", 3, "d", team="red"))
    assert sorted(each.meta.uid for each in store.find(BY_TEAM, "blue")) == ["a", "c"]
    assert first.run_turn(lambda: False)
    assert sorted(each.meta.uid for each in first.result) == ["again", "e", "f"]


def test_a_list_is_compared_in_turns_and_counts_as_loaded_only_then():
    store = store_after()
    for name in "abc":
        store.put(NAMESPACE, record(name, 1, name))
    listing, left = Resumable(lambda: store.listed(NAMESPACE, [], 9)), []
    while not listing.run_turn(lambda: True):
        assert not store.is_loaded(NAMESPACE)
        left.append(len(store.all(NAMESPACE)))
    assert left == [3, 2, 1] and store.is_loaded(NAMESPACE)


def test_an_index_for_webhooks_is_ready_without_a_pass_over_the_store():
    store = Store([WORKLOAD], lambda *_: None, lambda *_: False)
    owner = OwnerReference("batch/v1", "Job", "job", "uid", controller=True)
    workload = Workload(Meta("team", "w", "w", 1, owners=(owner,)), "main", ())
    store.put(WORKLOAD, workload)
    finding = Resumable(lambda: store.find(WORKLOADS_BY_CONTROLLER, "uid"))
    assert finding.run_turn(lambda: True) and finding.result == [workload]
