"""Whether a node can take a pod. Placement, node replacement and ungating all ask here."""

from collections.abc import Iterable
from typing import NamedTuple

from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Node
from pykueue.api.selectors import untolerated_taint

# Kubernetes and the cluster autoscaler set these for a node's condition, and remove them again.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
)


class NodeExclusion(NamedTuple):
    """Why a pod may not run on a node."""

    # A few words that complete "the node is", such as "cordoned".
    phrase: str
    # The name that Kueue's messages give this cause, if they have one.
    kueue_name: str = ""
    # The key and the effect, if the cause is a taint.
    taint: tuple[str, ...] = ()


def unschedulable_reason(node: Node, tolerations: Iterable[Obj]) -> NodeExclusion | None:
    """Return what keeps a pod with these tolerations off a node, or None if nothing does."""
    if not node.ready:
        return NodeExclusion("not ready")
    if node.cordoned:
        return NodeExclusion("cordoned")
    if node.taints and (taint := untolerated_taint(node.taints, tolerations)):
        name = f"{taint['key']}:{taint['effect']}"
        return NodeExclusion(f"tainted {name}", f'taint "{name}"', (taint["key"], taint["effect"]))
    return None


def back_in_service(node: Node) -> Node:
    """Return the node as it will be when it is ready and uncordoned, or itself if it is so now."""
    taints = tuple(each for each in node.taints if not each["key"].startswith(_PASSING_TAINTS))
    if node.ready and not node.cordoned and taints == node.taints:
        return node
    return node._replace(ready=True, cordoned=False, not_ready_since=None, taints=taints)
