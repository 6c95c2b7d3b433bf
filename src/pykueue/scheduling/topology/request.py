"""What a pod set asks of a Topology (`ResolvedRequest`) and of each node (`PodShape`)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, repeat
from operator import floordiv
from typing import NamedTuple

import orjson

from pykueue.api.node_health import NodeExclusion, unschedulable_reason
from pykueue.api.objects import Obj, dig
from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Node
from pykueue.api.records.pod_spec import required_node_affinity
from pykueue.api.records.queues import ResourceFlavor
from pykueue.api.records.workload import PodSet, Workload
from pykueue.api.selectors import has_labels, matches_node_terms
from pykueue.api.volumes import NodeSelectorTerms, can_reach_volumes

PODS = "pods"
# What reading a malformed pod template raises. The Workload CRD does not check templates.
MALFORMED = (AttributeError, KeyError, TypeError)


class Unplaceable(ValueError):
    """A pod set cannot be placed, for a reason that the text gives and figures could not.

    `lacks_capacity` says that more free capacity could help all the same.
    """

    def __init__(self, text: str, lacks_capacity: bool = False) -> None:
        super().__init__(text)
        self.lacks_capacity = lacks_capacity


class NoSuchLevel(Unplaceable):
    """A topology request names a level that the Topology does not have."""


class ResolvedSliceLayer(NamedTuple):
    """One layer of slices: each `size` pods stay within one domain of the level."""

    level: int
    size: int


class ResolvedRequest(NamedTuple):
    """A topology request, with its levels as indexes into one Topology, where 0 is the widest.

    A request that is neither required nor unconstrained is preferred.
    """

    # The level at which the search starts. If the request names none, this is the widest level for
    # a sliced pod set, and otherwise the lowest.
    level: int
    required: bool
    unconstrained: bool
    # The layers of slices, from the outermost.
    layers: tuple[ResolvedSliceLayer, ...]


def wants_topology(pod_set: PodSet) -> bool:
    """Return whether the pod set asks for topology-aware scheduling in so many words.

    A `topologyRequest` that only names the labels for ranks does not.
    """
    request = pod_set.topology_request
    if not request:
        return False
    return any(map(request.get, ("required", "preferred", "unconstrained"))) or bool(
        _named_layers(request)
    )


def group_of(pod_set: PodSet) -> str | None:
    """Return the pod set's `podSetGroupName`, or None."""
    return dig(pod_set.topology_request, "podSetGroupName") or None


def resolve_request(pod_set: PodSet, levels: Sequence[str]) -> ResolvedRequest:
    """Resolve a pod set's request against the levels of a Topology, or raise `Unplaceable`.

    A pod set that requires and prefers no level is unconstrained.
    """
    request = pod_set.topology_request or {}
    layers = tuple(
        ResolvedSliceLayer(_position(name, levels), size) for name, size in _named_layers(request)
    )
    named = request.get("required") or request.get("preferred")
    default = 0 if layers else len(levels) - 1
    level = _position(named, levels) if named else default
    if any(layer.size < 1 for layer in layers):
        raise Unplaceable("its slices have no size")
    if layers and layers[0].level < level:
        raise Unplaceable(f"its slice level {levels[layers[0].level]} is wider than {named}")
    for outer, inner in pairwise(layers):
        if inner.level <= outer.level or outer.size % inner.size:
            raise Unplaceable(
                f"slices of {inner.size} in a {levels[inner.level]} do not divide "
                f"slices of {outer.size} in a {levels[outer.level]}"
            )
    unconstrained = not named or bool(request.get("unconstrained"))
    return ResolvedRequest(
        level=level,
        required=bool(request.get("required")),
        unconstrained=unconstrained,
        layers=layers,
    )


def _named_layers(request: Obj) -> list[tuple[str, int]]:
    """Return the level's name and the size of each layer of slices, in either form of request."""
    if layers := request.get("podsetSliceRequiredTopologyConstraints"):
        return [(layer["topology"], layer["size"]) for layer in layers]
    level = request.get("podSetSliceRequiredTopology")
    return [(level, request.get("podSetSliceSize") or 0)] if level else []


def _position(name: str, levels: Sequence[str]) -> int:
    if name not in levels:
        raise NoSuchLevel(f"the topology has no level {name}, only {', '.join(levels)}")
    return levels.index(name)


@dataclass(frozen=True, slots=True)
class NodeFilter:
    """The nodes that a pod may run on, whatever is in use on them.

    Filters are compared and hashed by `fingerprint` alone, so that Workloads with equal filters
    share cached results.
    """

    selectors: Sequence[Obj] = field(compare=False)
    # The required node affinity.
    affinity: Obj | None = field(compare=False)
    tolerations: Sequence[Obj] = field(compare=False)
    # The other fields as JSON.
    fingerprint: bytes
    # The node selector terms of each volume that every pod mounts.
    volumes: Sequence[NodeSelectorTerms] = field(compare=False, default=())
    # The label keys that a node must have.
    required_labels: Sequence[str] = field(compare=False, default=())

    @classmethod
    def of(
        cls,
        workload: Workload,
        pod_set: PodSet,
        flavors: Iterable[ResourceFlavor],
        lasting: bool = False,
    ) -> "NodeFilter":
        """Return the pod set's filter, with what its flavors and Ready admission checks will add.

        `lasting` leaves out the tolerations that have `tolerationSeconds`. Raise `Unplaceable` if
        the template is malformed.
        """
        sources = [pod_set.scheduling_spec]
        for flavor in flavors:
            # A flavor with a Topology needs no selector: its tree has only nodes with its labels.
            labels = {} if flavor.topology else dict(flavor.node_labels)
            sources.append({"nodeSelector": labels, "tolerations": flavor.tolerations})
        ready = (check for check in workload.checks if check.state == "Ready")
        updates = (update for check in ready for update in check.pod_set_updates)
        sources += (update for update in updates if update["name"] == pod_set.name)
        try:
            selectors = [source["nodeSelector"] for source in sources if source.get("nodeSelector")]
            tolerations = [
                toleration for source in sources for toleration in source.get("tolerations") or ()
            ]
            temporary = [
                toleration
                for toleration in tolerations
                if toleration.get("tolerationSeconds") is not None
            ]
            affinity = required_node_affinity(pod_set.scheduling_spec)
        except MALFORMED as error:
            raise Unplaceable(f"its tolerations or affinity are malformed: {error}") from error
        if lasting:
            tolerations = [toleration for toleration in tolerations if toleration not in temporary]
        text = orjson.dumps([selectors, affinity, tolerations], option=orjson.OPT_SORT_KEYS)
        # The text is copied, because orjson's own result keeps a buffer of some KiB.
        return cls(selectors, affinity, tolerations, bytes(memoryview(text)))

    def narrowed(self, volumes: Sequence[NodeSelectorTerms], keys: Sequence[str]) -> "NodeFilter":
        """Return a filter whose nodes must also reach these volumes and have these label keys."""
        if not volumes and not keys:
            return self
        fingerprint = self.fingerprint + orjson.dumps([volumes, keys])
        return replace(self, fingerprint=fingerprint, volumes=volumes, required_labels=keys)

    def exclusion_reason(self, node: Node) -> NodeExclusion | None:
        """Return why the pod may not run on a node, or None if it may."""
        labels = node.meta.labels
        try:
            for selector in self.selectors:
                if not has_labels(labels, selector):
                    return NodeExclusion("outside the nodeSelector", kueue_name="nodeSelector")
            if self.affinity is not None and not matches_node_terms(
                self.affinity.get("nodeSelectorTerms") or (), labels, node.meta.name
            ):
                return NodeExclusion("outside the node affinity", kueue_name="affinity")
        except MALFORMED:
            return NodeExclusion("not matched by a malformed nodeSelector or affinity")
        if self.volumes and not can_reach_volumes(node, self.volumes):
            return NodeExclusion("out of reach of its volumes")
        for key in self.required_labels:
            if key not in labels:
                return NodeExclusion(f"without the label {key}")
        return unschedulable_reason(node, self.tolerations)


ANY_NODE = NodeFilter(
    selectors=(), affinity=None, tolerations=({"operator": "Exists"},), fingerprint=b"any"
)


class PodShape(NamedTuple):
    """All that decides how many equal pods fit on one node."""

    # The positive amounts that one pod takes, sorted by resource. They include its host ports, and
    # one of the node's `pods`.
    requests: tuple[tuple[str, int], ...]
    node_filter: NodeFilter
    # The most of these pods that one node may have, or 0 for no limit.
    max_per_node: int = 0

    @classmethod
    def of(cls, requests: Amounts, node_filter: NodeFilter, max_per_node: int = 0) -> "PodShape":
        positive = {name: amount for name, amount in requests.items() if amount > 0} | {PODS: 1}
        return cls(tuple(sorted(positive.items())), node_filter, max_per_node)

    def count_fitting(self, free: Iterable[Iterable[int]]) -> Iterable[int]:
        """Return how many pods fit on each node, given a column of free amounts per request."""
        # Chained `map`s keep the loop over the nodes out of Python bytecode.
        limits: list[Iterable[int]] = [
            map(floordiv, column, repeat(amount))
            for (_, amount), column in zip(self.requests, free, strict=True)
        ]
        if self.max_per_node:
            limits.append(repeat(self.max_per_node))
        lowest = map(min, *limits) if len(limits) > 1 else limits[0]
        return map(max, lowest, repeat(0))
