"""The inventory does little work, bounds the rest, and agrees with a count of every device."""

from collections import Counter
from random import Random

import pytest

from pykueue.api.device_selectors import program, reads
from pykueue.api.records.resource_slices import ResourceSlice
from pykueue.controllers.devices import inventory
from pykueue.core.turns import Resumable
from tests.device_slices import (
    GPU,
    NVIDIA,
    Published,
    device,
    gpus,
    gpus_and_partitions,
    nodes,
    resource_slice,
    uuid_of,
)

IS_H100 = f"{GPU}.productName.contains('H100')"


def costly(number):
    """Return an expression that tells all devices apart, and matches none."""
    return f"{GPU}.uuid.matches('(.*x{number}){{20}}')"


@pytest.fixture
def work(monkeypatch):
    """Count the evaluations, and the slices that are read."""
    counts = Counter()
    for owner, name in (program._Program, "judge"), (reads.Reads, "excerpt"):
        real = getattr(owner, name)

        def counted(*args, name=name, real=real):
            counts[name] += 1
            return real(*args)

        monkeypatch.setattr(owner, name, counted)
    return counts


@pytest.fixture
def little_credit(monkeypatch):
    monkeypatch.setattr(inventory, "_MOST_CREDIT_AT_ONCE", 1_000_000)
    monkeypatch.setattr(inventory, "_FULL_CREDIT", 2_000_000)


@pytest.mark.parametrize(
    ("expression", "evaluations", "slices_read"),
    [
        (IS_H100, 2, 2),
        (f"has({GPU}.uuid) && size({GPU}) > 1", 2, 2),
        (f"{GPU}.uuid != '{uuid_of(7, 1)}'", 2, 100),
        (f"{GPU}.uuid.startsWith('GPU-')", 800, 100),
    ],
)
def test_work_is_done_once_for_what_an_expression_can_tell_apart(
    work, expression, evaluations, slices_read
):
    assert Published(*nodes(100)).select((expression,)).matches.count
    assert work["judge"] <= evaluations and work["excerpt"] == slices_read


def test_a_changed_slice_of_a_large_pool_costs_only_its_own_devices(work):
    slices = [resource_slice(f"s{n}", gpus(n), pool="all", of=100) for n in range(100)]
    published = Published(*slices)
    selection = published.select((f"{GPU}.uuid.startsWith('GPU-')",))
    work.clear()
    assert published.put(resource_slice("s3", gpus(3)[:6], pool="all", of=100)) == {selection}
    assert selection.matches.count == 798 and work == {"excerpt": 2, "judge": 2}


@pytest.mark.usefixtures("little_credit")
def test_a_selection_that_is_too_costly_has_the_matches_of_its_class_and_is_not_tried_again(work):
    published = Published(*nodes(100))
    selection = published.select((IS_H100, costly(0)), NVIDIA, "memory")
    assert selection.matches[:2] == (600, 80 * 2**30) and "too costly" in selection.matches.unjudged
    work.clear()
    for node in range(101, 501, 4):
        assert selection in published.put(resource_slice(f"node-{node}", gpus(node)))
    assert selection.matches.count == 1400 and work["judge"] == 0


@pytest.mark.usefixtures("little_credit")
def test_many_costly_selections_share_one_credit_and_leave_ordinary_ones_exact(work):
    published = Published(*nodes(30))
    held = [published.select((costly(n),)) for n in range(100)]
    assert held[0].matches == (0, None, "", "", 0) and held[-1].matches.unjudged
    assert work["judge"] < 100 * 240 / 4
    ordinary = published.select((IS_H100,))
    published.put(resource_slice("new", gpus(1)))
    assert ordinary.matches == (184, None, "", "", 0)


@pytest.mark.usefixtures("little_credit")
def test_a_selection_for_which_others_left_no_credit_is_judged_once_it_has_grown_back():
    published = Published(*nodes(30))
    for n in range(10):
        published.select((costly(n),))
    selection = published.select((costly(10),))
    assert selection.matches.count == 240
    affected = [published.put(nodes(1)[0]) for _ in range(60)]
    assert affected.count({selection}) == 1 and selection.matches == (0, None, "", "", 0)


@pytest.mark.usefixtures("little_credit")
def test_selections_that_were_cheap_without_devices_run_out_when_devices_come():
    published = Published()
    held = [published.select((IS_H100, costly(n))) for n in range(50)]
    for node in 1, 2, 3:
        published.put(resource_slice(f"node-{node}", gpus_and_partitions(node)))
    assert held[-1].matches.count == 312 and held[-1].matches.unjudged


def test_a_long_count_has_a_yield_point_between_evaluations(work):
    published = Published(*nodes(20))
    counting, seen = Resumable(lambda: published.select((costly(0),))), {0}
    while not counting.run_turn(lambda: True):
        seen.add(work["judge"])
    assert seen >= set(range(160)) and counting.result.matches.count == 0


def test_the_records_of_two_nodes_share_all_but_their_addresses():
    first, second = map(ResourceSlice.parse, nodes(3, gpus_and_partitions)[1:])
    columns = zip(first.paths, first.columns, second.columns, strict=True)
    own = {path[-1] for path, one, other in columns if one is not other}
    assert own == {"uuid", "parentUUID", "pciBusID"}
    assert first.paths is second.paths and first.devices is second.devices


SELECTORS = {
    (): lambda each: True,
    (f"{GPU}.model == 'a'",): lambda each: each.get("model") == "a",
    (f"has({GPU}.model)", f"{GPU}.size > 1"): lambda each: "model" in each and each["size"] > 1,
    (f"{GPU}.model != 'a'", f"{GPU}.model < 'c'"): lambda each: each.get("model") == "b",
    (f"{GPU}.size == 1 || {GPU}.model in ['c']",): (
        lambda each: each["size"] == 1 or each.get("model") == "c"
    ),
}


def random_slice(random, name):
    """Return a slice, and the attributes of its devices."""
    models = [{"model": "a"}, {"model": "b"}, {"model": "c"}, {}]
    plain = [random.choice(models) | {"size": random.randint(1, 2)} for _ in range(3)]
    del plain[random.randint(0, 3) :]
    devices = [device(str(n), {"cores": each["size"]}, **each) for n, each in enumerate(plain)]
    pool, generation = random.choice("pqrs"), random.randint(1, 2)
    size = 1 + (ord(pool) + generation) % 2
    return resource_slice(name, devices, pool=pool, generation=generation, of=size), plain


def counted_devices(slices):
    for obj, plain in slices:
        pool = obj["spec"]["pool"]
        peers = [other["spec"]["pool"] for other, _ in slices]
        newest = max(each["generation"] for each in peers if each["name"] == pool["name"])
        if pool["generation"] == newest and peers.count(pool) == pool["resourceSliceCount"]:
            yield from plain


@pytest.mark.parametrize("seed", range(10))
def test_after_any_changes_the_matches_are_those_of_a_count_of_every_device(seed):
    random, published, slices, held = Random(seed), Published(), {}, {}
    for _ in range(200):
        expressions, name = random.choice(list(SELECTORS)), random.choice("uvwxyz")
        held.pop(random.choice(list(SELECTORS)), None)
        held[expressions] = published.select(expressions, NVIDIA, "cores")
        before = {selection: selection.matches for selection in held.values()}
        if random.random() < 0.2:
            slices.pop(name, None)
            affected = published.delete(name)
        else:
            slices[name] = random_slice(random, name)
            affected = published.put(slices[name][0])
        assert affected == {each for each, matches in before.items() if each.matches != matches}
        del before, affected
        for key in held:
            sizes = [e["size"] for e in counted_devices(slices.values()) if SELECTORS[key](e)]
            assert held[key].matches[:3] == (len(sizes), max(sizes, default=None), "")
