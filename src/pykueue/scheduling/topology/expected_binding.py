"""Where the pods that are on their way to a domain of several nodes can be expected to go.

kube-scheduler picks the node, and by default the emptiest. That also leaves the smallest gaps, so
it is the careful guess. A guess lasts only until the pod is bound.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from operator import mul
from typing import TypeAlias

from pykueue.scheduling.topology.request import NodeFilter, PodShape

Columns: TypeAlias = dict[str, list[int]]
"""By resource, an amount for each node of the domain."""


def free_after_binding(
    unbound: Sequence[tuple[PodShape, int]],
    free: Mapping[str, list[int]],
    allowed: Callable[[NodeFilter], Sequence[int]],
) -> Columns:
    """What is left after so many pods of each shape. Those with the least choice go first."""
    left = dict(free)

    def fitting(shape: PodShape) -> list[int]:
        return list(
            map(
                mul,
                shape.count_fitting(left[name] for name, _ in shape.requests),
                allowed(shape.node_filter),
            )
        )

    def order(pods: tuple[PodShape, int]) -> tuple[object, ...]:
        shape, count = pods
        return (
            sum(fitting(shape)),
            shape.requests,
            shape.node_filter.fingerprint,
            shape.max_per_node,
            count,
        )

    for shape, count in sorted(unbound, key=order) if len(unbound) > 1 else unbound:
        counts = _spread(fitting(shape), count)
        for resource, need in shape.requests:
            column = [
                amount - need * pods for amount, pods in zip(left[resource], counts, strict=True)
            ]
            # The guess may be wrong about pods that fit nowhere, so they take what there is.
            rest = need * (count - sum(counts))
            for position in (
                compress(range(len(column)), allowed(shape.node_filter)) if rest else ()
            ):
                taken = min(rest, max(0, column[position]))
                column[position] -= taken
                rest -= taken
            left[resource] = column
    return left


def _spread(fits: list[int], count: int) -> list[int]:
    """Pods for each node, as if each in turn took the one with the most room."""
    if sum(fits) <= count:
        return fits

    def above(level: int) -> list[int]:
        return [fit - level if fit > level else 0 for fit in fits]

    level = bisect_left(range(max(fits) + 1), True, key=lambda level: sum(above(level)) <= count)
    counts = above(level)
    for position in [position for position, fit in enumerate(fits) if fit >= level][
        : count - sum(counts)
    ]:
        counts[position] += 1
    return counts
