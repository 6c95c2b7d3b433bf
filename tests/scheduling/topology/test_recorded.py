"""The placements that Kueue v0.19.2 chose in random cases.

A case has a Topology's `levels`, its `nodes` (label values `at` each level, and what the node
`has`), and `steps`: Workloads in turn, each with its pods by domain, or null if it did not fit.
"""

import json
from pathlib import Path

import pytest

from pykueue.api.kinds import NODE
from tests.scheduling.topology.site import Site, node, pod_set

CASES = list(map(json.loads, Path(__file__).with_name("recorded.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_placed_as_recorded(case):
    site = Site(levels=case["levels"])
    for index, each in enumerate(case["nodes"]):
        labels = dict(zip(case["levels"], each["at"], strict=True))
        site.put(NODE, node(f"-/-/node{index}", each["has"], labels))
    for index, step in enumerate(case["steps"]):
        pod_sets = [
            pod_set(
                each["count"], each["requests"], each["name"], **each.get("topologyRequest", {})
            )
            for each in step["podSets"]
        ]
        expected = step["placed"] and [step["placed"][each["name"]] for each in pod_sets]
        placed = site.admit(f"w{index}", *pod_sets)
        assert ([placed] if isinstance(placed, dict) else placed) == expected, f"step {index}"
