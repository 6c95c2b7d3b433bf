"""Places for the pods of a StatefulSet that bound volumes tie to certain nodes."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import orjson

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Resource
from pykueue.api.records.workload import Workload
from pykueue.api.volumes import (
    STATEFUL_SET,
    Terms,
    first_ordinal,
    reaches,
    seat,
    stateful_set_key,
    volume_ties,
)
from pykueue.scheduling.topology.tally import Tally
from pykueue.scheduling.topology.tree import Sieve, Tree

T = TypeVar("T")
Reach: TypeAlias = Mapping[int, Sequence[int]]
"""By rank, the leaves from which a pod can reach its volumes. Untied pods are left out."""


class Volumes:
    """StatefulSets, claims and volumes."""

    def __init__(self) -> None:
        self._records: dict[tuple[AnyKind, Key], Any] = {}
        self._concerned: set[str] = set()

    def take_concerned(self) -> set[str]:
        """The flavors in which volumes have had a say since the last call."""
        flavors, self._concerned = self._concerned, set()
        return flavors

    def put(self, kind: AnyKind, key: Key, record: Any) -> bool:
        """Returns whether some pod may be tied otherwise than before."""
        old = self._records.pop((kind, key), None)
        if record is not None:
            self._records[kind, key] = record
        if old is None or record is None:
            return True
        if kind is STATEFUL_SET:
            return bool(old.meta.generation != record.meta.generation)
        return bool(old[1:] != record[1:])

    def _stateful_set(self, workload: Workload) -> Resource | None:
        key = stateful_set_key(workload)
        return self._records.get((STATEFUL_SET, key)) if key else None

    def ranks_without(self, workload: Workload, count: int, pods: Iterable[Pod]) -> list[int]:
        """The ranks that are none of these pods."""
        stateful_set = self._stateful_set(workload)
        if not stateful_set:
            return []
        taken, first = {pod.meta.name for pod in pods}, first_ordinal(stateful_set)
        return [n for n in range(count) if f"{stateful_set.meta.name}-{first + n}" not in taken]

    def reach(self, workload: Workload, ranks: Iterable[int], tree: Tree, sieve: Sieve) -> Reach:
        stateful_set = self._stateful_set(workload)
        if not stateful_set:
            return {}
        ties = volume_ties(stateful_set, ranks, lambda *which: self._records.get(which))
        if ties:
            self._concerned.add(tree.flavor.meta.name)
        contents = {rank: orjson.dumps(volumes) for rank, volumes in ties.items()}
        distinct = {contents[rank]: volumes for rank, volumes in ties.items()}
        leaves = {content: _leaves(volumes, tree, sieve) for content, volumes in distinct.items()}
        return {rank: leaves[content] for rank, content in contents.items()}


def _leaves(volumes: Sequence[Terms], tree: Tree, sieve: Sieve) -> list[int]:
    usable = (position for position in _candidates(volumes[0], tree) if sieve.allowed[position])
    return sorted({tree.leaf_of(at) for at in usable if reaches(tree.node(at), volumes)})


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


def seat_tied(reach: Reach, tally: Tally, leaves: range) -> dict[int, int] | None:
    """A leaf for every tied pod, in the smallest gaps of these leaves; or else None."""
    pods = tally.pods[-1]
    room = Counter(dict(zip(leaves, pods[leaves.start : leaves.stop], strict=True)))

    def usable(reached: Sequence[int]) -> list[int]:
        return sorted(filter(room.get, reached), key=pods.__getitem__)

    seats = seat(narrowed(reach, usable), room)
    return seats if len(seats) == len(reach) else None


def narrowed(reach: Reach, choose: Callable[[Sequence[int]], T]) -> dict[int, T]:
    """Pods with volumes in one zone share their list of leaves, which is gone through once."""
    distinct = {id(leaves): leaves for leaves in reach.values()}
    chosen = {key: choose(leaves) for key, leaves in distinct.items()}
    return {rank: chosen[id(leaves)] for rank, leaves in reach.items()}
