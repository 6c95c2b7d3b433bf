"""The manifest that docs/topology.md points to, on the sandbox's own nodes."""

from e2e.support.waiting import eventually
from e2e.support.world import condition
from pykueue.sandbox.bundle import SAMPLES
from pykueue.sandbox.nodes import datacenter


def test_the_sample_fills_one_rack_and_says_why_the_wider_job_waits(world):
    def kubectl(*args):
        return world.cluster.kubectl(*args, "--namespace", world.namespace)

    def message():
        said = [condition(each, "QuotaReserved") for each in world.workloads()]
        return next((each["message"] for each in said if each.get("status") == "False"), "")

    for node in datacenter():
        world.create(node)
    eventually(lambda: not any(n["spec"].get("taints") for n in world.kube.list("Node")))
    sample = str(SAMPLES / "topology.yaml")
    kubectl("apply", "-f", sample)
    try:
        pods = sorted(world.runs(4), key=lambda pod: pod["metadata"]["name"])
        assert [pod["spec"]["nodeName"] for pod in pods] == [f"gpu-b1-r1-n{n}" for n in "1234"]
        eventually(
            lambda: "only 4 out of 5 pod(s) in one cloud.provider.com/topology-rack" in message()
        )
    finally:
        kubectl("delete", "-f", sample)
