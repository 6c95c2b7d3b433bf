"""The manifests that docs/serving.md points to."""

from pathlib import Path

import pytest

from e2e.support.waiting import eventually

SAMPLES = Path(__file__).parents[2] / "config" / "samples" / "serving"
# The pods and the Workloads that each leads to.
EXPECTED = {
    "deployment.yaml": (2, 2),
    "leaderworkerset.yaml": (6, 2),
    "pod-group.yaml": (2, 1),
    "pod.yaml": (1, 1),
    "statefulset.yaml": (3, 1),
}


@pytest.mark.parametrize("name", sorted({p.name for p in SAMPLES.iterdir()} - {"queues.yaml"}))
def test_a_sample_runs_under_its_queue_and_leaves_nothing_behind(world, name):
    def kubectl(verb, file):
        world.cluster.kubectl(verb, "--namespace", world.namespace, "-f", str(SAMPLES / file))

    pods, workloads = EXPECTED[name]
    kubectl("apply", "queues.yaml")
    kubectl("apply", name)
    world.runs(pods)
    assert [world.has(each, "Admitted") for each in world.workloads()] == [True] * workloads
    kubectl("delete", name)
    eventually(lambda: not world.pods() and not world.workloads())
    kubectl("delete", "queues.yaml")
