"""After any changes, the cache answers as one that was built afresh from the same objects."""

import random
from collections import Counter

import pytest

from pykueue.api.kinds import NODE, POD, RESOURCE_FLAVOR, TOPOLOGY
from pykueue.api.topology_assignment import decode
from pykueue.core import turns
from pykueue.scheduling.topology import domain_capacity, flavor_trees
from pykueue.scheduling.topology.cache import TopologyCache
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from tests.scheduling.topology.site import (
    HOST,
    LEVELS,
    Site,
    assignments_of,
    avoiding,
    demand_of,
    listening,
    pod_set,
    slices,
    taint,
    term,
    workload,
)

NODES = [f"n{i}" for i in range(24)]
FLAVORS = ["racked", "twin"]
TEAM = {"preferred": "rack", "podSetGroupName": "team"}
SHAPES = [
    [pod_set(3, required="rack")],
    [pod_set(2, 2, spec={"nodeSelector": {"disk": "ssd"}})],
    [pod_set(4, **slices(2, "rack"))],
    [pod_set(2, spec=listening())],
    [pod_set(2, spec=avoiding(term()), labels={"app": "x"})],
    [pod_set(2, spec=avoiding(term("rack", {"app": "y"})), labels={"app": "y"})],
    [pod_set(1, 2, "leader", **TEAM), pod_set(4, **TEAM)],
]
PROBES = [workload("probe", *sets) for sets in [*SHAPES, [pod_set(999, preferred="rack")]]]


def put_node(site, rng, name):
    """Add or change a node. It mostly stays in its rack, so that trees are updated, not rebuilt."""
    rack = int(name[1:]) % 4 if rng.random() < 0.9 else rng.randrange(4)
    labels = {"disk": rng.choice(["ssd", None])} | rng.choice(
        [{}] * 18 + [{"pool": "x"}, {HOST: "n0"}]
    )
    state = rng.choice([{}] * 6 + [{"ready": False}, {"unschedulable": True}, {"taints": taint()}])
    site.node(f"b{rack // 2}/r{rack}/{name}", rng.randint(1, 6), labels, **state)


def put_pod(site, rng):
    name, on, owner = f"p{rng.randrange(12)}", rng.choice(NODES), f"w{rng.randrange(6)}"
    selector = None
    if reserved := site.reserved.get(owner):
        levels, domains = decode(reserved.admission.assignment("main").topology)
        selector = dict(zip(levels, rng.choice(domains)[0], strict=True))
        on = selector.get(HOST, on)
    fields = rng.choice([{}, {}, {"phase": "Failed"}, {"deleted_at": rng.choice([0, 9999])}])
    on, owner = rng.choice([on, on, None]), rng.choice([owner, owner, None])
    site.pod(name, on, rng.choice([1, 1, 2]), owner, selector or {}, **fields)


def change(site, rng):
    """Make one random change to the site."""
    name, flavor = f"w{rng.randrange(6)}", rng.choice(FLAVORS)
    match rng.choices(range(10), [8, 1, 10, 3, 8, 3, 1, 0.3, 1, 0.3])[0]:
        case 0:
            put_node(site, rng, rng.choice(NODES))
        case 1:
            site.delete(NODE, rng.choice(NODES))
        case 2:
            put_pod(site, rng)
        case 3:
            site.delete(POD, f"p{rng.randrange(12)}")
        case 4 if (RESOURCE_FLAVOR, flavor) in site.records:
            site.release(name)
            site.admit(name, *rng.choice(SHAPES), flavor=flavor)
        case 5:
            site.release(name)
        case 6:
            site.topology(rng.choice([LEVELS, ("rack", HOST), ("block", "rack")]))
        case 7:
            site.delete(TOPOLOGY, "tree")
        case 8:
            site.flavor(flavor, nodeLabels=rng.choice([{"pool": "main"}, {"disk": "ssd"}]))
        case 9:
            site.delete(RESOURCE_FLAVOR, flavor)
    site.cache.run_second_pass(1000, busy=[record.meta.uid for record in site.reserved.values()])


def afresh(site, rng):
    """Return a new cache that is told of the site's objects in a random order."""
    cache = TopologyCache(site.settings)
    steps = [(cache.observe, kind, None, record) for (kind, _), record in site.records.items()]
    steps += [(cache.reserve, w, demand_of(w), w.admission) for w in site.reserved.values()]
    rng.shuffle(steps)
    for step, *arguments in steps:
        step(*arguments)
    cache.run_second_pass(1000, busy=[record.meta.uid for record in site.reserved.values()])
    return cache


def answers(cache, questions):
    return [cache.place(*question[:3], empty=question[3]) for question in questions]


def questions_for(probes):
    return [
        (probe, demand_of(probe), assignments_of(probe, flavor), empty)
        for probe in probes
        for flavor in FLAVORS
        for empty in (False, True)
    ]


def populated(rng):
    site = Site()
    site.flavor("twin")
    for name in NODES:
        put_node(site, rng, name)
    return site


@pytest.mark.parametrize("seed", range(12))
def test_the_cache_equals_one_built_afresh(seed, monkeypatch):
    # Small limits put a small cluster through what only a large one would otherwise meet.
    monkeypatch.setattr(domain_capacity, "_MIN_DOMAINS_TO_CACHE", [2, 6, 32][seed % 3])
    monkeypatch.setattr(flavor_trees, "MAX_CACHED_CAPACITIES", [32, 32, 32, 3][seed % 4])
    rng, questions = random.Random(seed), questions_for(PROBES)
    site, outcomes = populated(rng), Counter()
    for _ in range(15):
        for _ in range(rng.randint(1, 6)):
            change(site, rng)
        kept = answers(site.cache, questions)
        assert kept == answers(afresh(site, rng), questions)
        outcomes.update(isinstance(answer, PlacementFailure) for answer in kept)
    assert outcomes[True] and outcomes[False]


@pytest.mark.parametrize("levels", [LEVELS, ("block", "rack")])
@pytest.mark.parametrize("seed", range(3))
def test_counting_a_few_nodes_in_each_turn_gives_the_same_answers(seed, levels, monkeypatch):
    rng, questions = random.Random(seed), questions_for(PROBES)
    site = populated(rng)
    site.topology(levels)
    for index, shape in enumerate(SHAPES[:4]):
        site.admit(f"w{index}", *shape)
    at_once = answers(site.cache, questions)
    for module in (turns, domain_capacity):
        monkeypatch.setattr(module, "ITEMS_AT_A_TIME", 4)
    work = turns.Resumable(lambda: answers(afresh(site, rng), questions))
    while not work.run_turn(lambda: True):
        pass
    assert work.result == at_once


@pytest.mark.parametrize("seed", range(10))
def test_a_flavor_never_gains_capacity_without_being_woken(seed):
    rng, questions = random.Random(seed), questions_for(PROBES[-1:])[::2]
    site = populated(rng)
    before = answers(site.cache, questions)
    for _ in range(100):
        site.cache.take_freed_flavors()
        change(site, rng)
        woken, after = site.cache.take_freed_flavors(), answers(site.cache, questions)
        gained = {
            f
            for f, old, new in zip(FLAVORS, before, after, strict=True)
            if new.fitting > old.fitting
        }
        assert gained <= woken
        before = after
