"""What the nodes of each flavor have, for `top`, `plan` and the metrics to compare with quota.

A flavor's nodes are those with its `nodeLabels`. If it has a Topology, they must also have a label
for each level. A node counts for every flavor that selects it.

A node is *usable* if it is ready, is not cordoned, and has no taint that takes it out of service.
Pools of GPUs usually have a `NoSchedule` taint that their pods tolerate, so such a taint does not
count, unless Kubernetes itself has set it. A `NoExecute` taint does. A taint that the flavor lists
or tolerates never counts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pykueue.api.kinds import NODE, RESOURCE_FLAVOR, TOPOLOGY
from pykueue.api.node_health import NodeExclusion, unschedulable_reason
from pykueue.api.objects import Obj
from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Node
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.settings import Settings
from pykueue.api.topology_assignment import DomainValues
from pykueue.core.turns import yielding
from pykueue.core.view import View
from pykueue.scheduling.topology.tree import path_of

_OUT_OF_SERVICE_PREFIX = "node.kubernetes.io/"


class FlavorNodes(NamedTuple):
    """A flavor's nodes, by whether they are usable, and the sums of their allocatable resources."""

    usable_nodes: Sequence[Node]
    unusable_nodes: Sequence[Node]
    usable: Amounts
    unusable: Amounts


def why_unusable(node: Node, flavor: ResourceFlavor) -> NodeExclusion | None:
    """Return what takes a node of this flavor out of service, or None if it is usable."""
    if node.taints:
        node = node._replace(taints=tuple(t for t in node.taints if _stops_service(t, flavor)))
    return unschedulable_reason(node, flavor.tolerations)


def nodes_by_flavor(view: View) -> dict[str, FlavorNodes]:
    """Return the nodes of every flavor. The store may change at this function's yield points."""
    flavors, nodes = list(view.all(RESOURCE_FLAVOR)), list(view.all(NODE))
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
        found[flavor.meta.name] = _sort_out(fewest, flavor, topology.levels if topology else ())
    return found


def usable_capacity(
    nodes: Mapping[str, FlavorNodes], flavor: str, resource: str, settings: Settings
) -> int | None:
    """Return the amount that a flavor's quota for a resource can be compared with.

    Return None if the flavor does not exist, or if the resource is the output of a transformation,
    which no node needs to have.
    """
    if flavor not in nodes or any(resource in rule.outputs for rule in settings.transformations):
        return None
    return nodes[flavor].usable.get(resource, 0)


def _stops_service(taint: Obj, flavor: ResourceFlavor) -> bool:
    key = taint.get("key") or ""
    is_listed = any(listed.get("key") == key for listed in flavor.taints)
    return not is_listed and (
        taint.get("effect") == "NoExecute" or key.startswith(_OUT_OF_SERVICE_PREFIX)
    )


def _sort_out(nodes: Iterable[Node], flavor: ResourceFlavor, levels: DomainValues) -> FlavorNodes:
    usable: list[Node] = []
    unusable: list[Node] = []
    for node in yielding(nodes):
        if path_of(node, flavor, levels) is not None:
            (unusable if why_unusable(node, flavor) else usable).append(node)
    return FlavorNodes(usable, unusable, _allocatable(usable), _allocatable(unusable))


def _allocatable(nodes: Iterable[Node]) -> Amounts:
    total: Counter[str] = Counter()
    for node in yielding(nodes):
        total.update(node.allocatable)
    return dict(total)
