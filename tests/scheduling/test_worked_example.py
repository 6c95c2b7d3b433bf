"""The story of three teams in docs/sharing.md, through the real engine."""

import re
from pathlib import Path

from pykueue.api.manifests import read_manifests
from tests import builders
from tests.engine.harness import Cluster
from tests.scheduling.owners import finish, give_back_quota

ROOT = Path(__file__).parents[2]
TEAMS = "vision", "speech", "students"


def steps():
    table = (ROOT / "docs/sharing.md").read_text().split("| step |")[1].split("\n\n")[0]
    return [[cell.strip() for cell in row.split("|")[1:6]] for row in table.splitlines()[2:]]


def gpus_in_use(cluster, team):
    (flavor,) = cluster.get(builders.cluster_queue(team))["status"]["flavorsUsage"]
    return flavor["resources"][0]["total"]


def test_the_three_teams_fare_as_the_manual_says():
    cluster, workloads = Cluster(), {}
    sample = ROOT / "config/samples/three-teams.yaml"
    cluster.create(builders.namespace("default"), *read_manifests(sample.read_bytes(), sample.name))
    assert len(steps()) == 8
    for step, *in_use, waiting in steps():
        if submitted := re.fullmatch(r"(\w+) submit `(.+)`, (\d+) GPUs", step):
            team, name, gpus = submitted.groups()
            pod = builders.template(requests={"nvidia.com/gpu": gpus})
            workload = builders.workload(name, team, podSets=[{"name": "main", "template": pod}])
            workload["metadata"]["namespace"] = "default"
            workloads[name] = cluster.create(workload)
        else:
            finish(cluster, workloads.pop(step.split("`")[1]))
        give_back_quota(cluster)
        cluster.wait(60)
        assert [gpus_in_use(cluster, team) for team in TEAMS] == in_use, step
        queued = [name for name, each in workloads.items() if cluster.record(each).is_queued]
        assert queued == re.findall(r"`(.+?)`", waiting), step
