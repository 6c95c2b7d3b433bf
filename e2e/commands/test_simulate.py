"""`simulate` takes its queues from the cluster or from a snapshot, and leaves their work out."""

import json

import pytest

from e2e.support.plans import saved

pytestmark = pytest.mark.beyond


def test_a_log_is_replayed_on_the_queues_of_a_busy_cluster(world, planner, tmp_path):
    queue = world.queue(cpu=2)
    running = world.admitted(world.workload_of(world.job("first", pods=2)))
    world.runs(2)
    log, snapshot = tmp_path / "log.csv", tmp_path / "snapshot.json"
    log.write_text("name,submitted,runs_for,cpu\na,0,100,2\nb,10,100,2\n")
    more = world.build("ClusterQueue", "main")
    more["spec"] = {"resourceGroups": [world.resource_group({"default": {"cpu": 4}})]}
    flags = "--trace", str(log), "--queue", f"{world.namespace}/main", "-o", "json"
    change, spec = saved(tmp_path / "more.json", more), world.kube.get(queue)["spec"]
    assert planner.run("snapshot", str(snapshot)).returncode == 0

    for source in (), ("--from", str(snapshot)):
        done = planner.run("simulate", *source, *flags, "-f", change)
        assert done.returncode == 0, done.stderr
        found = json.loads(done.stdout)
        assert (found["before"]["longestWaitSeconds"], found["longestWaitSeconds"]) == (90, 0)
        assert any("starts on empty queues" in each for each in found["warnings"])
    assert world.kube.get(queue)["spec"] == spec
    assert [each["metadata"]["uid"] for each in world.workloads()] == [running["metadata"]["uid"]]
