"""Whether a node can take a pod. Placement, node replacement and ungating all ask here."""

from collections.abc import Iterable

from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Node
from pykueue.api.selectors import untolerated_taint


def unschedulable_reason(node: Node, tolerations: Iterable[Obj]) -> str | None:
    """Say in a few words what keeps a pod with these tolerations off a node, or return None."""
    if not node.ready:
        return "not ready"
    if node.cordoned:
        return "cordoned"
    taint = untolerated_taint(node.taints, tolerations) if node.taints else None
    return f"tainted {taint['key']}:{taint['effect']}" if taint else None
