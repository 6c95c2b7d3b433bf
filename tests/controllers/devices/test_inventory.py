"""The inventory counts the published devices that satisfy selectors, as slices change."""

import weakref

import pytest

from pykueue.controllers.devices.inventory import Matches
from tests.device_slices import (
    GPU,
    NVIDIA,
    Published,
    device,
    gpus_and_partitions,
    nodes,
    resource_slice,
    uuid_of,
)

GI, MI = 2**30, 2**20
IS_MIG = f"{GPU}.type == 'mig'"
IS_SMALL = f"{GPU}.profile == '1g.10gb'"


def part(name, size, **pool):
    return resource_slice(name, [device(f"{name}-{n}") for n in range(size)], pool="pool", **pool)


@pytest.mark.parametrize(
    ("expressions", "count", "largest"),
    [
        ((), 416, 80 * GI),
        ((IS_MIG,), 384, 40192 * MI),
        ((IS_MIG, IS_SMALL), 224, 9856 * MI),
        ((f"{GPU}.productName.lowerAscii().matches('^.*a100.*$')",), 104, 80 * GI),
        ((f"device.capacity['{NVIDIA}'].memory.isLessThan(quantity('20Gi'))",), 320, 19968 * MI),
        ((f"{GPU}.cudaComputeCapability.compareTo(semver('9.0.0')) >= 0",), 312, 80 * GI),
        ((f"{GPU}.uuid == '{uuid_of(2, 5)}'",), 1, 80 * GI),
        ((f"{GPU}.?parentUUID.orValue('') in ['{uuid_of(2, 5)}', 'other']",), 12, 40192 * MI),
        (("device.driver == 'other'",), 0, None),
    ],
)
def test_devices_are_counted_with_the_largest_counter(expressions, count, largest):
    published = Published(*nodes(4, gpus_and_partitions))
    assert published.select(expressions, NVIDIA, "memory").matches == Matches(count, largest, "")


def test_a_driver_limits_the_devices_and_a_counter_may_be_missing():
    published = Published(*nodes(1), resource_slice("nic", [device("a")], driver="nic.example"))
    assert published.select(()).matches == Matches(9, None, "")
    assert published.select((), "nic.example", "memory").matches == Matches(1, None, "")


def test_equal_arguments_give_one_selection_which_lives_only_while_it_is_held():
    published = Published(*nodes(1))
    selection = published.select((IS_MIG,))
    assert published.select((IS_MIG,)) is selection
    assert published.select((IS_MIG,), NVIDIA) is not selection
    reference = weakref.ref(selection)
    del selection
    assert reference() is None


def test_a_change_returns_only_the_selections_whose_matches_it_changed():
    published = Published(*nodes(2))
    partitions, whole = published.select((IS_MIG,)), published.select((f"!({IS_MIG})",))
    assert published.put(resource_slice("node-0", gpus_and_partitions(0))) == {partitions}
    assert (partitions.matches.count, whole.matches.count) == (96, 16)
    assert published.delete("node-0") == {partitions, whole}
    assert (partitions.matches.count, whole.matches.count) == (0, 8)


def test_only_the_newest_generation_of_a_complete_pool_counts():
    published = Published()
    selection = published.select(())
    steps = [
        (part("a", 1, of=2), 0),
        (part("b", 2, of=2), 3),
        (part("b", 3, of=2), 4),
        (part("c", 5, generation=2, of=2), 0),
        (part("a", 2, generation=2, of=2), 7),
        (part("d", 1, generation=2, of=2), 0),
    ]
    for each, count in steps:
        published.put(each)
        assert selection.matches.count == count
    published.delete("d")
    assert selection.matches.count == 7


def test_a_device_without_an_attribute_does_not_match_and_the_error_is_kept():
    published = Published(*nodes(1, gpus_and_partitions))
    error = f'selector `{IS_SMALL}`: no such key: "profile"'
    assert published.select((IS_SMALL,), NVIDIA, "memory").matches == (56, 9856 * MI, "", error, 0)
    assert published.select((IS_MIG, IS_SMALL)).matches.error == ""


def test_another_error_does_not_match_but_cannot_lower_the_largest_counter():
    published = Published(*nodes(1, gpus_and_partitions))
    selection = published.select((f"{IS_SMALL} && {IS_MIG} || {GPU}.type > 1",), NVIDIA, "memory")
    assert selection.matches[:2] == (56, 80 * GI) and "overload" in selection.matches.error


def test_a_device_that_cannot_be_judged_matches_unless_another_selector_rules_it_out():
    published = Published(*nodes(1, gpus_and_partitions))
    matches = published.select(("isURL('a')", IS_MIG), NVIDIA, "memory").matches
    reason = "selector `isURL('a')`: pykueue does not support the function isURL"
    assert matches == Matches(96, 40192 * MI, reason)


def test_tainted_devices_count_and_so_do_those_that_serve_many_requests():
    tainted = device("a") | {"taints": [{"key": "broken", "effect": "NoSchedule"}]}
    shared = device("b") | {"allowMultipleAllocations": True}
    matches = Published(resource_slice("node", [tainted, shared])).select(()).matches
    assert (matches.count, matches.shareable) == (2, 1)


@pytest.mark.parametrize(
    ("amounts", "expected"),
    [(["1Gi", "3Gi"], 3 * GI), (["3Gi", "1Gi"], 3 * GI), (["-1"], 0), (["1e999999999"], 2**63 - 1)],
)
def test_a_counter_is_the_largest_of_its_counter_sets_within_range(amounts, expected):
    sets = [{"counterSet": amount, "counters": {"memory": {"value": amount}}} for amount in amounts]
    published = Published(resource_slice("node", [device("a") | {"consumesCounters": sets}]))
    assert published.select((), NVIDIA, "memory").matches.largest_counter == expected


def test_the_counter_of_one_device_comes_from_the_newest_generation_that_has_it():
    old = [device("a", {"memory": "1"}), device("b", {"memory": "2"}), device("c")]
    published = Published(
        resource_slice("old", old, pool="pool"),
        resource_slice("new", [device("a", {"memory": "3"})], pool="pool", generation=2, of=2),
    )
    counter_of = published.inventory.counter_of
    assert [counter_of(NVIDIA, "pool", name, "memory") for name in "abcd"] == [3, 2, None, None]
    assert counter_of(NVIDIA, "pool", "a", "cores") is None
    assert counter_of(NVIDIA, "other", "a", "memory") is None
