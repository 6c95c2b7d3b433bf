"""Topology-aware scheduling alone: pod events in large groups, and turns among many nodes."""

import time

from pykueue.api import names
from pykueue.api.kinds import NODE, POD
from tests.benchmarks.turn_timer import longest_turn
from tests.scheduling.topology.site import HOST, LEVELS, Site, avoiding, pod_set, slices, term

EVENTS = 10


def placed_pods(scale):
    """Relabel, delete and replace single pods in admitted groups of 200 and of 2,000."""
    return {
        f"ms for a pod of a {kind} of {size:,}": _per_event(kind, size) * 1e3
        for kind in ("pod group", "StatefulSet")
        for size in (max(2, int(size * scale)) for size in (200, 2000))
    }


def _per_event(kind, size):
    site = Site({f"b/r{i // 16}/n{i}": 1 for i in range(size)})
    labels = {names.MANAGED: "true"} | ({names.POD_GROUP_NAME: "w"} if kind == "pod group" else {})

    def put(index, **more):
        own = labels | {"index": str(index)} | more
        site.pod(f"w-{index}", f"n{index}", of="w", labels=own)

    if kind == "StatefulSet":
        site.stateful_set("w", {}, volumeClaimTemplates=[])
    owner = kind if kind == "StatefulSet" else None
    assert site.admit("w", pod_set(size, unconstrained=True), owner=owner)
    for index in range(size):
        put(index)
    site.cache.run_second_pass(0, ())
    began = time.process_time()
    for index in (turn % size for turn in range(EVENTS)):
        put(index, role="primary")
        assert not site.cache.run_second_pass(0, ())
        site.delete(POD, f"w-{index}")
        assert not site.cache.run_second_pass(0, ())
        put(index)
        assert not site.cache.run_second_pass(0, ())
    seconds = time.process_time() - began
    assert site.where(pod_set(1, unconstrained=True)) is None
    return seconds / EVENTS / 3


def node_turns(scale):
    """Place pods on 50,000 nodes, by host and by rack, and return the longest turn of each step."""
    nodes = max(256, int(50_000 * scale))
    site = Site({f"b{i // 256}/r{i // 16}/n{i}": 4 + i * 7919 % 13 for i in range(nodes)})
    many, team, label = nodes // 10, {"unconstrained": True, "podSetGroupName": "t"}, {"app": "x"}

    def apart(key):
        return pod_set(8, spec=avoiding(term(key)), labels=label, preferred="block")

    workloads = {
        "the first pod": [pod_set(1, required="rack")],
        "a gang on a tenth of the nodes": [pod_set(many * 12, preferred="rack")],
        "slices": [pod_set(many // 4 * 4, 2, **slices(4, "rack"))],
        "a leader and its workers": [pod_set(1, 2, "leader", **team), pod_set(many, **team)],
        "one pod to a node": [apart(HOST)],
        "one pod to a rack": [apart("rack")],
        "pod affinity": [pod_set(2, spec=avoiding(term("rack"), kind="podAffinity"))],
    }
    figures = {}

    def measure(name, step):
        outcomes = []
        figures[f"ms for {name}"] = longest_turn(lambda: outcomes.append(step()))
        return outcomes[0]

    def second_pass():
        return site.cache.run_second_pass(0, ())

    for levels in (LEVELS, LEVELS[:-1]):
        site.topology(levels)
        by = f"by {levels[-1].rpartition('/')[2]}"
        for name, pod_sets in workloads.items():
            measure(f"{name}, {by}", lambda: site.admit(name, *pod_sets))  # noqa: B023
        assert {"the first pod", "slices", "one pod to a node"} <= site.reserved.keys()
        assert not measure(f"too many pods, {by}", lambda: site.where(pod_set(99 * nodes)))
        measure(f"a lost node, {by}", lambda: (site.delete(NODE, "n1"), second_pass()))
        measure(f"their release, {by}", lambda: list(map(site.release, workloads)))
    return figures


CASES = {case.__name__: case for case in (placed_pods, node_turns)}
