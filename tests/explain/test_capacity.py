"""Which nodes count for a flavor, and how much they have."""

import pytest

from pykueue.explain.capacity import nodes_by_flavor
from pykueue.explain.published_devices import PublishedDevices
from tests import builders as b
from tests.engine.harness import Cluster

GPU = "nvidia.com/gpu"


def nodes_of(cluster):
    engine = cluster.engine
    return nodes_by_flavor(engine.store, PublishedDevices(engine.store, engine.settings))


def node(name, ready="True", labels=None, **spec):
    status = {"allocatable": {GPU: "8"}, "conditions": [{"type": "Ready", "status": ready}]}
    labels = {"pool": "gpu", "rack": "r0"} if labels is None else labels
    return b.obj("v1", "Node", name, labels=labels, spec=spec, status=status)


def tainted(key, effect):
    return {"taints": [{"key": key, "effect": effect}]}


NODES = {
    "ready": ({}, (16, 0)),
    "cordoned": ({"unschedulable": True}, (8, 8)),
    "not ready": ({"ready": "Unknown"}, (8, 8)),
    "being emptied": (tainted("maintenance", "NoExecute"), (8, 8)),
    "under pressure": (tainted("node.kubernetes.io/disk-pressure", "NoSchedule"), (8, 8)),
    "kept for GPU pods": (tainted(GPU, "NoSchedule"), (16, 0)),
    "with a taint that the flavor lists": (tainted("listed", "NoExecute"), (16, 0)),
    "with a taint that the flavor tolerates": (tainted("tolerated", "NoExecute"), (16, 0)),
    "of another pool": ({"labels": {"pool": "cpu", "rack": "r0"}}, (8, 0)),
}


@pytest.mark.parametrize("topology", [{}, {"topologyName": "racks"}], ids=["flat", "topology"])
@pytest.mark.parametrize(("second", "expected"), NODES.values(), ids=NODES)
def test_only_nodes_in_service_are_usable(second, expected, topology):
    cluster = Cluster()
    flavor = b.flavor(
        nodeLabels={"pool": "gpu"},
        nodeTaints=[{"key": "listed", "effect": "NoExecute"}],
        tolerations=[{"key": "tolerated", "operator": "Exists"}],
        **topology,
    )
    racks = b.obj(b.KUEUE, "Topology", "racks", spec={"levels": [{"nodeLabel": "rack"}]})
    cluster.create(racks, flavor, node("first"), node("second", **second))
    nodes = nodes_of(cluster)["default"]
    assert (nodes.usable[GPU], nodes.unusable.get(GPU, 0)) == expected


def test_a_node_without_a_level_counts_only_for_flavors_without_that_topology():
    cluster = Cluster()
    cluster.create(
        b.obj(b.KUEUE, "Topology", "racks", spec={"levels": [{"nodeLabel": "rack"}]}),
        b.flavor("any"),
        b.flavor("racked", nodeLabels={"pool": "gpu"}, topologyName="racks"),
        node("racked"),
        node("loose", labels={"pool": "gpu"}),
    )
    found = nodes_of(cluster)
    assert {name: nodes.usable[GPU] for name, nodes in found.items()} == {"any": 16, "racked": 8}
