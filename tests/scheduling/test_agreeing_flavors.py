"""Flavors are combined only if one node could have all their labels."""

import random
from itertools import product

import pytest

from pykueue.api import kinds
from pykueue.api.settings import Settings
from pykueue.scheduling.reasons import Cause
from tests.scheduling.rig import OWN_LOWER, Rig, group, pods

HOST = "kubernetes.io/hostname"
BOTH = {"cpu": 1, "gpu": 1}


def zoned(rig, *groups, **spec):
    """Each group is like "cpu-east cpu-west": flavors with a quota of 1, in those zones."""
    for name in " ".join(groups).split():
        zone = name.split("-")[1]
        labels = {} if zone == "any" else {"zone": zone}
        rig.put(kinds.RESOURCE_FLAVOR, name, {"nodeLabels": labels})
    quotas = [{name: {name.split("-")[0]: 1} for name in each.split()} for each in groups]
    rig.queue(resourceGroups=[group(**each) for each in quotas], **spec)


def fill(rig, flavor, priority=0):
    resource, zone = flavor.split("-")
    pinned = pods(requests={resource: 1}, pod={"nodeSelector": {"zone": zone}})
    rig.submit(flavor, priority=priority, sets=[pinned])


def chosen(rig, name="w"):
    return " ".join(sorted(rig.flavors(name)[0].values()))


CHOICES = {
    "a later group moves on": (["cpu-a", "gpu-b gpu-a"], "cpu-a gpu-a"),
    "an earlier group moves on": (["cpu-a cpu-b", "gpu-b"], "cpu-b gpu-b"),
    "the first group's order decides": (["cpu-a cpu-b", "gpu-b gpu-a"], "cpu-a gpu-a"),
    "no label agrees with any": (["cpu-a cpu-b", "gpu-b gpu-any"], "cpu-a gpu-any"),
    "past a group with no say": (["cpu-a cpu-b", "disk-any", "gpu-b"], "cpu-b disk-any gpu-b"),
    "two groups back": (["cpu-a cpu-b", "disk-a disk-b", "gpu-b"], "cpu-b disk-b gpu-b"),
}


@pytest.mark.parametrize("off", [(), ("FlavorFungibility",)])
@pytest.mark.parametrize(("groups", "flavors"), CHOICES.values(), ids=CHOICES)
def test_the_first_combination_that_agrees_is_taken(groups, flavors, off):
    rig = Rig(Settings(disabled_gates=frozenset(off)))
    zoned(rig, *groups)
    rig.submit("w", sets=[pods(requests={each.split("-")[0]: 1 for each in groups})])
    assert chosen(rig) == flavors


def test_separate_pod_sets_need_not_agree():
    rig = Rig()
    zoned(rig, "cpu-a", "gpu-b")
    rig.submit("w", sets=[pods(name="driver"), pods(requests={"gpu": 1})])
    assert rig.flavors("w") == [{"cpu": "cpu-a"}, {"gpu": "gpu-b"}]


def test_where_none_agree_it_says_so_and_starts_once_a_flavor_is_mended():
    rig = Rig()
    zoned(rig, "cpu-a", "gpu-b")
    rig.submit("w", sets=[pods(requests=BOTH)])
    message = rig.scheduler.pending_reason("w").message
    assert "flavor gpu-b cannot be combined with flavor cpu-a" in message
    assert "zone=a and zone=b" in message
    explanation = rig.scheduler.explain("w")
    assert not explanation.could_ever_fit
    assert [each.cause for each in explanation.obstacles] == [Cause.LABEL_CONFLICT]
    rig.put(kinds.RESOURCE_FLAVOR, "gpu-b", {"nodeLabels": {"zone": "a"}})
    rig.run()
    assert rig.reserving() == {"w"}


@pytest.mark.parametrize(("freed", "flavors"), [("gpu-a", "cpu-a gpu-a"), ("cpu-b", "cpu-b gpu-b")])
def test_it_is_woken_by_room_in_any_combination(freed, flavors):
    rig = Rig()
    zoned(rig, "cpu-a cpu-b", "gpu-a gpu-b")
    fill(rig, "gpu-a")
    fill(rig, "cpu-b")
    rig.submit("w", sets=[pods(requests=BOTH)])
    assert "w" not in rig.reserving()
    rig.finish(freed)
    assert chosen(rig) == flavors


PREEMPTIONS = {
    "a free zone spares the victim": ({}, {"gpu-a": 0}, [], "cpu-b gpu-b"),
    "unless preemption may stop the search": (
        {"whenCanPreempt": "MayStopSearch"},
        {"gpu-a": 0},
        ["gpu-a"],
        "cpu-a gpu-a",
    ),
    "only where it has victims": ({}, {"gpu-a": 9, "gpu-b": 0}, ["gpu-b"], "cpu-b gpu-b"),
    "in as few groups as it can": (
        {},
        {"cpu-a": 0, "gpu-a": 0, "gpu-b": 0},
        ["gpu-b"],
        "cpu-b gpu-b",
    ),
}


@pytest.mark.parametrize(
    ("policy", "running", "victims", "flavors"), PREEMPTIONS.values(), ids=PREEMPTIONS
)
def test_it_preempts_only_for_flavors_that_agree(policy, running, victims, flavors):
    rig = Rig()
    zoned(rig, "cpu-a cpu-b", "gpu-a gpu-b", preemption=OWN_LOWER, flavorFungibility=policy)
    for flavor, priority in running.items():
        fill(rig, flavor, priority)
    rig.submit("w", priority=5, sets=[pods(requests=BOTH)])
    rig.settle()
    assert ([name for name, _ in rig.evictions], chosen(rig)) == (victims, flavors)


@pytest.mark.parametrize("zone", "abc")
def test_it_goes_on_through_the_combinations_until_one_has_the_nodes(zone):
    rig = Rig()
    rig.put(kinds.TOPOLOGY, "flat", {"levels": [{"nodeLabel": HOST}]})
    zoned(rig, "cpu-a cpu-b cpu-c", "pods-b pods-a pods-c")
    for each in "abc":
        on_nodes = {"nodeLabels": {"zone": each}, "topologyName": "flat"}
        rig.put(kinds.RESOURCE_FLAVOR, f"cpu-{each}", on_nodes)
    ready = [{"type": "Ready", "status": "True"}]
    status = {"allocatable": {"cpu": 1, "pods": 9}, "conditions": ready}
    rig.put(kinds.NODE, "n", status=status, labels={"zone": zone, HOST: "n"})
    rig.submit("w", sets=[pods(topologyRequest={"required": HOST})])
    assert chosen(rig) == f"cpu-{zone} pods-{zone}"


def test_the_choice_is_that_of_trying_every_combination_in_order():
    for seed in range(150):
        chance, rig, labels = random.Random(seed), Rig(), {}
        groups = [[f"r{g}-{f}" for f in range(chance.randint(1, 3))] for g in range(3)]
        for name in (name for names in groups for name in names):
            labels[name] = {key: chance.choice("ab") for key in "xy" if chance.random() < 0.5}
            rig.put(kinds.RESOURCE_FLAVOR, name, {"nodeLabels": labels[name]})
        quota = {name: int(chance.random() < 0.8) for name in labels}
        rig.queue(resourceGroups=[group(**{f: {f[:2]: quota[f]} for f in fs}) for fs in groups])
        rig.submit("w", sets=[pods(requests={"r0": 1, "r1": 1, "r2": 1})])
        usable = [
            " ".join(names)
            for names in product(*groups)
            if all(quota[name] for name in names)
            and all(len({labels[n][k] for n in names if k in labels[n]}) < 2 for k in "xy")
        ]
        assert [chosen(rig) for _ in rig.reserving()] == usable[:1], seed
