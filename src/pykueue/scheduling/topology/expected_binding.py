"""Guesses which nodes the pods of vacant slots will take, in a domain of several nodes.

If a Topology does not end at the hostname, a pod is pinned to, say, a rack, and kube-scheduler
picks the node. By default it picks the emptiest, so that is the guess. It is also the careful one,
since it leaves the smallest gaps: two pods of 1 CPU on two nodes of 2 CPUs leave no node for a pod
of 2. A guess lasts only until the pod is bound.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from operator import mul
from typing import TypeAlias

from pykueue.core.turns import yield_point
from pykueue.scheduling.topology.request import NodeFilter, PodShape

Columns: TypeAlias = dict[str, list[int]]
"""By resource, an amount for each node of the domain."""


def free_after_binding(
    unbound: Sequence[tuple[PodShape, int]],
    free: Mapping[str, list[int]],
    allowed: Callable[[NodeFilter], Sequence[int]],
) -> Columns:
    """Return what is left of `free` once the unbound pods have taken their expected nodes.

    `unbound` has the number of pods of each shape. `allowed` returns 1 for each node that passes a
    filter, and 0 for the others. The shapes of which the fewest pods fit go first.
    """
    left = dict(free)

    def fitting(shape: PodShape) -> list[int]:
        yield_point()
        by_resources = shape.count_fitting(left[name] for name, _ in shape.requests)
        return list(map(mul, by_resources, allowed(shape.node_filter)))

    def order(pods: tuple[PodShape, int]) -> tuple[object, ...]:
        shape, count = pods
        tie_break = shape.requests, shape.node_filter.fingerprint, shape.max_per_node, count
        return sum(fitting(shape)), tie_break

    for shape, count in sorted(unbound, key=order) if len(unbound) > 1 else unbound:
        counts = _spread(fitting(shape), count)
        for resource, need in shape.requests:
            yield_point()
            column = [
                amount - need * pods for amount, pods in zip(left[resource], counts, strict=True)
            ]
            # The guess may be wrong about pods that fit nowhere, so they take what there is.
            if rest := need * (count - sum(counts)):
                for position in compress(range(len(column)), allowed(shape.node_filter)):
                    taken = min(rest, max(0, column[position]))
                    column[position] -= taken
                    rest -= taken
            left[resource] = column
    return left


def _spread(fits: list[int], count: int) -> list[int]:
    """Return the pods for each node, as if each pod in turn took the node where the most fit."""
    if sum(fits) <= count:
        return fits

    def above(mark: int) -> list[int]:
        yield_point()
        return [fit - mark if fit > mark else 0 for fit in fits]

    # Find the lowest mark down to which the pods suffice to fill every node. The few pods that
    # remain then go one each to the first nodes that are at the mark.
    mark = bisect_left(range(max(fits) + 1), True, key=lambda mark: sum(above(mark)) <= count)
    counts = above(mark)
    at_mark = [position for position, fit in enumerate(fits) if fit >= mark]
    for position in at_mark[: count - sum(counts)]:
        counts[position] += 1
    return counts
