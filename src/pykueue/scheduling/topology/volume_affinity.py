"""Nodes for pods that volumes of their own tie to different places."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import orjson

from pykueue.api.volumes import NodeSelectorTerms, can_reach_volumes
from pykueue.scheduling.topology.domain_limits import LimitedCapacity
from pykueue.scheduling.topology.tree import DomainTree, NodeMatches

ReachableNodes: TypeAlias = Mapping[int, Sequence[int]]
"""By rank, the nodes from which a pod can reach its volumes. Untied pods are left out."""


def reachable_nodes(
    ties: Mapping[int, Sequence[NodeSelectorTerms]], tree: DomainTree, sieve: NodeMatches
) -> ReachableNodes:
    """Pods with volumes in one zone share their list of nodes."""
    contents = {rank: orjson.dumps(volumes) for rank, volumes in ties.items() if volumes}
    distinct = {content: ties[rank] for rank, content in contents.items()}
    nodes = {content: _nodes(volumes, tree, sieve) for content, volumes in distinct.items()}
    return {rank: nodes[content] for rank, content in contents.items()}


def _nodes(volumes: Sequence[NodeSelectorTerms], tree: DomainTree, sieve: NodeMatches) -> list[int]:
    usable = (position for position in _candidates(volumes[0], tree) if sieve.allowed[position])
    return sorted({at for at in usable if can_reach_volumes(tree.node(at), volumes)})


def _candidates(terms: NodeSelectorTerms, tree: DomainTree) -> Iterable[int]:
    """A local volume names its node, and then no other needs a look."""
    positions = []
    for term in terms:
        rules = term.get("matchExpressions") or ()
        rule = next((each for each in rules if each["operator"] == "In"), None)
        if rule is None:
            return range(len(tree.node_names))
        positions += tree.nodes_labelled(rule["key"], rule.get("values") or ())
    return positions


def assign_nodes(
    reach: ReachableNodes, room: LimitedCapacity, nodes: range
) -> dict[int, int] | None:
    """A node for every tied pod, in the smallest gaps of these nodes; or else None.

    Those with the fewest choices go first, as in `api.volumes.seat`.
    """
    distinct = {id(reached): reached for reached in reach.values()}
    usable = {
        key: sorted((at for at in reached if at in nodes and room.free_on(at)), key=room.free_on)[
            ::-1
        ]
        for key, reached in distinct.items()
    }
    seats = {}
    for rank in sorted(reach, key=lambda rank: (len(usable[id(reach[rank])]), rank)):
        choices = usable[id(reach[rank])]
        while choices and not room.free_on(choices[-1]):
            choices.pop()
        if not choices:
            return None
        seats[rank] = choices[-1]
        room.take(choices[-1])
    return seats
