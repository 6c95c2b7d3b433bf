"""Whether a node can take a pod. Placement, node replacement and ungating all ask here."""

from collections.abc import Iterable
from typing import NamedTuple

from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Node
from pykueue.api.selectors import untolerated_taint


class NodeExclusion(NamedTuple):
    """Why a pod may not run on a node."""

    # A few words that complete "the node is", such as "cordoned".
    phrase: str
    # The name that Kueue's messages give this cause, if they have one.
    kueue_name: str = ""


def unschedulable_reason(node: Node, tolerations: Iterable[Obj]) -> NodeExclusion | None:
    """Return what keeps a pod with these tolerations off a node, or None if nothing does."""
    if not node.ready:
        return NodeExclusion("not ready")
    if node.cordoned:
        return NodeExclusion("cordoned")
    if node.taints and (taint := untolerated_taint(node.taints, tolerations)):
        name = f"{taint['key']}:{taint['effect']}"
        return NodeExclusion(f"tainted {name}", kueue_name=f'taint "{name}"')
    return None
