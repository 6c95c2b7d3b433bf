"""Chooses nodes for pods that each have volumes of their own, as those of a StatefulSet do.

The search treats the pods of a set as interchangeable, which such pods are not. So they get their
nodes here, one by one. A volume that all the pods mount needs none of this: it is part of their
`NodeFilter`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import orjson

from pykueue.api.volumes import NodeSelectorTerms, can_reach_volumes
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.scheduling.topology.domain_limits import LimitedCapacity
from pykueue.scheduling.topology.tree import DomainTree, NodeMatches

ReachableNodes: TypeAlias = Mapping[int, Sequence[int]]
"""By rank, the positions of the nodes from which a pod can reach its volumes.

A pod whose volumes do not restrict it is left out.
"""


def reachable_nodes(
    terms_by_rank: Mapping[int, Sequence[NodeSelectorTerms]], tree: DomainTree, matches: NodeMatches
) -> ReachableNodes:
    """Return the usable nodes from which each rank can reach its volumes.

    Ranks with equal terms, such as those with volumes in one zone, share one list object. Callers
    rely on that to do their work once for each list.
    """
    contents = {
        rank: orjson.dumps(volumes).decode()
        for rank, volumes in yielding(terms_by_rank.items())
        if volumes
    }
    distinct = {content: terms_by_rank[rank] for rank, content in contents.items()}
    nodes = {content: _nodes(volumes, tree, matches) for content, volumes in distinct.items()}
    return {rank: nodes[content] for rank, content in contents.items()}


def _nodes(
    volumes: Sequence[NodeSelectorTerms], tree: DomainTree, matches: NodeMatches
) -> list[int]:
    usable = (
        position
        for position in yielding(_candidates(volumes[0], tree))
        if matches.allowed[position]
    )
    return sorted(
        {position for position in usable if can_reach_volumes(tree.node(position), volumes)}
    )


def _candidates(terms: NodeSelectorTerms, tree: DomainTree) -> Iterable[int]:
    """Return the nodes that may meet a volume's terms, without a look at every node if possible.

    A local volume names its node in an "In" requirement, which the tree's index of labels can
    answer.
    """
    positions = []
    for term in terms:
        rules = term.get("matchExpressions") or ()
        rule = next((rule for rule in rules if rule["operator"] == "In"), None)
        if rule is None:
            return range(len(tree.node_names))
        positions += tree.nodes_labelled(rule["key"], rule.get("values") or ())
    return positions


def assign_nodes(
    reachable: ReachableNodes, capacity: LimitedCapacity, nodes: range
) -> dict[int, int] | None:
    """Return a node among `nodes` for every rank, and take it from `capacity`; or else None.

    The ranks with the fewest choices go first, as in `api.volumes.assign_ranks_to_domains`, and
    each takes its tightest node.
    """
    distinct = {id(reached): reached for reached in reachable.values()}
    usable = {}
    for key, reached in distinct.items():
        free = (
            position
            for position in yielding(reached)
            if position in nodes and capacity.free_on(position)
        )
        # The tightest node comes last, where it is cheap to drop once it is full.
        usable[key] = sorted_in_turns(free, key=capacity.free_on)[::-1]
    node_by_rank = {}
    for rank in yielding(
        sorted(reachable, key=lambda rank: (len(usable[id(reachable[rank])]), rank))
    ):
        choices = usable[id(reachable[rank])]
        while choices and not capacity.free_on(choices[-1]):
            choices.pop()
        if not choices:
            return None
        node_by_rank[rank] = choices[-1]
        capacity.take(choices[-1])
    return node_by_rank
