"""Random cohort trees, each with the decisions that Kueue v0.19.2 was seen to make in it."""

import json
from pathlib import Path

import pytest

from tests import builders
from tests.engine.harness import Cluster
from tests.scheduling.owners import finish, give_back_quota

CASES = [*map(json.loads, Path(__file__).with_name("sharing.jsonl").read_text().splitlines())]


def lay_out(case):
    strategies = (case["fairSharing"] or {}).get("preemptionStrategies", ())
    cluster = Cluster(fair_sharing=tuple(strategies))
    objects = [builders.flavor(name) for name in case["flavors"]]
    for name, spec in case["cohorts"].items():
        objects.append(builders.obj(builders.KUEUE, "Cohort", name, spec=spec))
    for name, spec in case["clusterQueues"].items():
        objects += [builders.cluster_queue(name, **spec), builders.local_queue(name)]
    cluster.create(*objects)
    return cluster


def submission(step):
    pod_sets = [
        {"name": f"set{index}", "count": count, "template": builders.template(requests=requests)}
        for index, (count, requests) in enumerate(each.values() for each in step["podSets"])
    ]
    name, queue, priority = step["submit"], step["queue"], step["priority"]
    return builders.workload(name, queue, priority=priority, podSets=pod_sets)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_engine_decides_as_recorded(case):
    cluster = lay_out(case)
    for number, step in enumerate(case["steps"]):
        cluster.now += 2
        if "submit" in step:
            cluster.create(submission(step))
        else:
            finish(cluster, builders.workload(step["finish"]))
        evicted = give_back_quota(cluster, requeue=case["victims"] == "requeue")
        records = {each["metadata"]["name"]: cluster.record(each) for each in cluster.workloads()}
        outcome = {
            "holding": {
                name: [assignment.flavors for assignment in each.admission.assignments]
                for name, each in records.items()
                if each.has_quota_reservation
            },
            "evicted": evicted,
            "waiting": sorted(name for name, each in records.items() if each.is_queued),
        }
        recorded = dict(step["outcome"])
        for name in recorded.pop("dropped", ()):
            cluster.delete(builders.workload(name), settle=False)
        assert {field: value for field, value in outcome.items() if value} == recorded, number
