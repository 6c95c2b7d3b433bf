"""Simulated nodes: API objects with no machine behind them."""

from typing import Any

from pykueue.api.objects import Obj
from pykueue.sandbox.client import ref

HOSTNAME = "kubernetes.io/hostname"
# The labels that Kueue's documentation uses, so that its examples run as they are.
GROUP = "cloud.provider.com/node-group"
BLOCK = "cloud.provider.com/topology-block"
RACK = "cloud.provider.com/topology-rack"

BLOCKS, RACKS_IN_BLOCK, NODES_IN_RACK, GPUS_IN_NODE, CPU_NODES = 2, 2, 4, 8, 2
_ANY_NODE = {"pods": "110", "ephemeral-storage": "1Ti"}
CPU_NODE = _ANY_NODE | {"cpu": "32", "memory": "128Gi"}
GPU_HOST = _ANY_NODE | {"cpu": "96", "memory": "768Gi"}  # a GPU node, but for its GPUs
_GPU_NODE = GPU_HOST | {"nvidia.com/gpu": str(GPUS_IN_NODE)}
PLATFORM = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}


def node(name: str, labels: Obj, capacity: Obj, **spec: Any) -> Obj:
    """Return a Ready node, all of whose capacity is allocatable."""
    obj = ref("Node", name) | {"spec": spec}
    obj["metadata"]["labels"] = labels | {HOSTNAME: name}
    capacity = {"pods": "110"} | capacity
    ready = [{"type": "Ready", "status": "True"}]
    return obj | {"status": {"capacity": capacity, "allocatable": capacity, "conditions": ready}}


def datacenter() -> list[Obj]:
    """Return the sandbox's nodes: GPU nodes in blocks and racks, and a few without GPUs."""
    nodes = []
    for index in range(BLOCKS * RACKS_IN_BLOCK):
        block, rack = f"b{index // RACKS_IN_BLOCK + 1}", f"r{index + 1}"
        labels = PLATFORM | {GROUP: "tas-group", BLOCK: block, RACK: rack}
        for position in range(1, NODES_IN_RACK + 1):
            nodes.append(node(f"gpu-{block}-{rack}-n{position}", labels, _GPU_NODE))
    for number in range(1, CPU_NODES + 1):
        nodes.append(node(f"cpu-{number}", PLATFORM | {GROUP: "cpu"}, CPU_NODE))
    return nodes
