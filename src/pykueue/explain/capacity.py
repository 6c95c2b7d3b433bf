"""What the nodes of each flavor have, for `top`, `plan` and the metrics to compare with quota.

A flavor's nodes are those with its `nodeLabels`. If it has a Topology, they must also have a label
for each level. A node counts for every flavor that selects it.

A node is *usable* if it is ready, is not cordoned, and has no taint that takes it out of service.
Pools of GPUs usually have a `NoSchedule` taint that their pods tolerate, so such a taint does not
count, unless Kubernetes itself has set it. A `NoExecute` taint does. A taint that the flavor lists
or tolerates never counts.

Devices count as their node's allocatable resources (`published_devices.py`). A flavor behind a
ProvisioningRequest check gets its nodes when a job asks, so its quota is compared with nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from pykueue.api.kinds import CLUSTER_QUEUE, NODE, RESOURCE_FLAVOR, TOPOLOGY
from pykueue.api.node_health import NodeExclusion, unschedulable_reason
from pykueue.api.objects import Obj
from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Node
from pykueue.api.records.queues import ClusterQueueSpec, ResourceFlavor
from pykueue.api.settings import Settings
from pykueue.api.topology_assignment import DomainValues
from pykueue.controllers.provisioning.activation import provisioning_check, provisioning_checks
from pykueue.core.turns import yielding
from pykueue.core.view import View
from pykueue.explain.published_devices import PublishedDevices
from pykueue.scheduling.topology.tree import path_of

_OUT_OF_SERVICE_PREFIX = "node.kubernetes.io/"


class FlavorNodes(NamedTuple):
    """A flavor's nodes, by whether they are usable, and the sums of their allocatable resources."""

    usable_nodes: Sequence[Node]
    unusable_nodes: Sequence[Node]
    usable: Amounts
    unusable: Amounts
    is_provisioned: bool  # A ProvisioningRequest check brings its nodes.
    is_unknown: Callable[[str], bool]  # whether a resource is of devices that cannot be counted


def why_unusable(node: Node, flavor: ResourceFlavor) -> NodeExclusion | None:
    """Return what takes a node of this flavor out of service, or None if it is usable."""
    if node.taints:
        node = node._replace(taints=tuple(t for t in node.taints if _stops_service(t, flavor)))
    return unschedulable_reason(node, flavor.tolerations)


def provisioned_flavors(queue: ClusterQueueSpec, view: View) -> set[str]:
    """Return the flavors in which a ClusterQueue's jobs pass a ProvisioningRequest check."""
    rules = (on for name, on in queue.checks.items() if provisioning_check(name, view))
    return {flavor for on in rules for flavor in on or queue.flavors}


def all_provisioned_flavors(view: View) -> set[str]:
    queues = yielding(list(view.all(CLUSTER_QUEUE)) if provisioning_checks(view) else ())
    return {flavor for queue in queues for flavor in provisioned_flavors(queue.spec, view)}


def nodes_by_flavor(view: View, devices: PublishedDevices) -> dict[str, FlavorNodes]:
    """Return the nodes of every flavor. The store may change at this function's yield points."""
    flavors, provisioned = list(view.all(RESOURCE_FLAVOR)), all_provisioned_flavors(view)
    nodes = list(map(devices.with_devices, yielding(list(view.all(NODE)))))
    keys = {key for flavor in flavors for key in flavor.node_labels}
    # With this index, many flavors do not each cost a pass over all nodes.
    by_label: defaultdict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in yielding(nodes):
        for key in keys & node.meta.labels.keys():
            by_label[key, node.meta.labels[key]].append(node)
    found = {}
    for flavor in yielding(flavors):
        candidates = (by_label[label] for label in flavor.node_labels.items())
        fewest = min(candidates, key=len, default=nodes)
        topology = view.get(TOPOLOGY, ("", flavor.topology)) if flavor.topology else None
        usable, unusable = _sort_out(fewest, flavor, topology.levels if topology else ())
        sums, name = (_allocatable(usable), _allocatable(unusable)), flavor.meta.name
        found[name] = FlavorNodes(usable, unusable, *sums, name in provisioned, devices.is_unknown)
    return found


def usable_capacity(
    nodes: Mapping[str, FlavorNodes], flavor: str, resource: str, settings: Settings
) -> int | None:
    """Return the amount that a flavor's quota for a resource can be compared with.

    Return None if the flavor does not exist, or gets its nodes on request. Do so too for devices
    that cannot be counted, and for the output of a transformation, which no node needs to have.
    """
    if flavor not in nodes or any(resource in rule.outputs for rule in settings.transformations):
        return None
    found = nodes[flavor]
    if found.is_provisioned or found.is_unknown(resource):
        return None
    return found.usable.get(resource, 0)


def _stops_service(taint: Obj, flavor: ResourceFlavor) -> bool:
    key = taint.get("key") or ""
    is_listed = any(listed.get("key") == key for listed in flavor.taints)
    return not is_listed and (
        taint.get("effect") == "NoExecute" or key.startswith(_OUT_OF_SERVICE_PREFIX)
    )


def _sort_out(
    nodes: Iterable[Node], flavor: ResourceFlavor, levels: DomainValues
) -> tuple[list[Node], list[Node]]:
    usable: list[Node] = []
    unusable: list[Node] = []
    for node in yielding(nodes):
        if path_of(node, flavor, levels) is not None:
            (unusable if why_unusable(node, flavor) else usable).append(node)
    return usable, unusable


def _allocatable(nodes: Iterable[Node]) -> Amounts:
    total: Counter[str] = Counter()
    for node in yielding(nodes):
        total.update(node.allocatable)
    return dict(total)
