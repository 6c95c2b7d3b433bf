"""Finds room for the pods of a ProvisioningRequest, on nodes that exist and on new ones.

The sandbox has no node groups. A new node is made to suit its first pod: it has the labels that the
pod selects, and the size of one of the sandbox's own nodes. Pods are then packed first fit, by
their requests, node selectors, node affinity and tolerations.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from pykueue.api.objects import Obj, dig
from pykueue.api.quantity import format_amount, to_amounts
from pykueue.api.records.pod_spec import required_node_affinity
from pykueue.api.selectors import has_labels, matches_node_terms, untolerated_taint
from pykueue.sandbox import nodes


class ImpossibleError(Exception):
    """No waiting can get the pods their nodes. The message says why."""


@dataclass(frozen=True)
class PodSet:
    """Equal pods. `requests` is what each takes of a node, its place among the pods included."""

    template_name: str
    spec: Obj
    requests: dict[str, int]
    count: int

    def may_use(self, node: Obj) -> bool:
        labels, name = node["metadata"].get("labels") or {}, node["metadata"]["name"]
        terms = dig(required_node_affinity(self.spec), "nodeSelectorTerms")
        taints, tolerations = node["spec"].get("taints") or (), self.spec.get("tolerations") or ()
        return (
            has_labels(labels, self.spec.get("nodeSelector") or {})
            and (not terms or matches_node_terms(terms, labels, name))
            and not node["spec"].get("unschedulable")
            and not untolerated_taint(taints, tolerations)
        )


@dataclass
class Room:
    """A node, what others use of it, and what the pods that are being packed take of it."""

    node: Obj
    used: Counter[str] = field(default_factory=Counter)
    taken: Counter[str] = field(default_factory=Counter)

    @property
    def name(self) -> str:
        return str(self.node["metadata"]["name"])

    def take(self, pods: PodSet, count: int) -> int:
        """Put up to `count` pods here, and return how many there was room for."""
        if not pods.may_use(self.node):
            return 0
        allocatable = to_amounts(dig(self.node, "status", "allocatable"))
        for resource, amount in pods.requests.items():
            free = allocatable.get(resource, 0) - self.used[resource] - self.taken[resource]
            count = min(count, max(0, free) // amount)
        self.taken.update({resource: count * amount for resource, amount in pods.requests.items()})
        return count


def pack(
    pod_sets: Iterable[PodSet], rooms: list[Room], grow: Callable[[PodSet], Room | None]
) -> bool:
    """Put all pods into the rooms and return True, or return False once `grow` gives no more."""
    for pods in pod_sets:
        left = pods.count
        for room in rooms:
            left -= room.take(pods, left)
        while left:
            if not (added := grow(pods)):
                return False
            rooms.append(added)
            left -= added.take(pods, left)
    return True


def node_for(pods: PodSet, name: str, labels: Obj) -> Obj:
    """Return a node that has room for at least one of the pods, and `labels` where they allow."""
    capacity, labels = _capacity_for(pods), nodes.PLATFORM | labels
    terms = dig(required_node_affinity(pods.spec), "nodeSelectorTerms") or [{}]
    for term in terms:
        wanted = _meeting(term, labels) | (pods.spec.get("nodeSelector") or {})
        if pods.may_use(node := nodes.node(name, wanted, capacity)):
            return node
    raise ImpossibleError(
        f"No new node can meet the node selector and affinity of PodTemplate {pods.template_name}."
    )


def _capacity_for(pods: PodSet) -> Obj:
    """Return the smaller size that holds a pod. The larger has any accelerator that it requests."""
    accelerators = {name: str(nodes.GPUS_IN_NODE) for name in pods.requests if "/" in name}
    large = nodes.GPU_HOST | accelerators
    for size in (nodes.CPU_NODE, large):
        limits = to_amounts(size)
        short = [name for name, amount in pods.requests.items() if amount > limits.get(name, 0)]
        if not short:
            return size
    name = short[0]
    raise ImpossibleError(
        f"A pod of PodTemplate {pods.template_name} requests "
        f"{format_amount(name, pods.requests[name])} {name}, and the sandbox's largest node has "
        f"{large.get(name, 'none')}."
    )


def _meeting(term: Obj, labels: Obj) -> Obj:
    """Return the labels, changed so that they meet a term of a node affinity if that is simple."""
    labels = dict(labels)
    for rule in term.get("matchExpressions") or ():
        key, values = rule["key"], rule.get("values") or []
        match rule["operator"]:
            case "In" if labels.get(key) not in values:
                labels[key] = values[0]
            case "Exists":
                labels.setdefault(key, "true")
            case "NotIn" if labels.get(key) in values:
                del labels[key]
            case "DoesNotExist":
                labels.pop(key, None)
            case "Gt" | "Lt" as operator if values[0].isdecimal():
                labels[key] = str(int(values[0]) + (1 if operator == "Gt" else -1))
    return labels
