"""Nodes for pods that volumes of their own tie to different places."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import orjson

from pykueue.api.volumes import Terms, reaches
from pykueue.scheduling.topology.room import Room
from pykueue.scheduling.topology.tree import Sieve, Tree

Reach: TypeAlias = Mapping[int, Sequence[int]]
"""By rank, the nodes from which a pod can reach its volumes. Untied pods are left out."""


def reach_of(ties: Mapping[int, Sequence[Terms]], tree: Tree, sieve: Sieve) -> Reach:
    """Pods with volumes in one zone share their list of nodes."""
    contents = {rank: orjson.dumps(volumes) for rank, volumes in ties.items() if volumes}
    distinct = {content: ties[rank] for rank, content in contents.items()}
    nodes = {content: _nodes(volumes, tree, sieve) for content, volumes in distinct.items()}
    return {rank: nodes[content] for rank, content in contents.items()}


def _nodes(volumes: Sequence[Terms], tree: Tree, sieve: Sieve) -> list[int]:
    usable = (position for position in _candidates(volumes[0], tree) if sieve.allowed[position])
    return sorted({at for at in usable if reaches(tree.node(at), volumes)})


def _candidates(terms: Terms, tree: Tree) -> Iterable[int]:
    """A local volume names its node, and then no other needs a look."""
    positions = []
    for term in terms:
        rules = term.get("matchExpressions") or ()
        rule = next((each for each in rules if each["operator"] == "In"), None)
        if rule is None:
            return range(len(tree.names))
        positions += tree.labelled(rule["key"], rule.get("values") or ())
    return positions


def seat_tied(reach: Reach, room: Room, nodes: range) -> dict[int, int] | None:
    """A node for every tied pod, in the smallest gaps of these nodes; or else None.

    Those with the fewest choices go first, as in `api.volumes.seat`.
    """
    distinct = {id(reached): reached for reached in reach.values()}
    usable = {
        key: sorted((at for at in reached if at in nodes and room.on(at)), key=room.on)[::-1]
        for key, reached in distinct.items()
    }
    seats = {}
    for rank in sorted(reach, key=lambda rank: (len(usable[id(reach[rank])]), rank)):
        choices = usable[id(reach[rank])]
        while choices and not room.on(choices[-1]):
            choices.pop()
        if not choices:
            return None
        seats[rank] = choices[-1]
        room.take(choices[-1])
    return seats
