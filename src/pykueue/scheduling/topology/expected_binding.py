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
    coming: Sequence[tuple[PodShape, int]],
    free: Mapping[str, list[int]],
    allowed: Callable[[NodeFilter], Sequence[int]],
) -> Columns:
    """What is left after so many pods of each shape. Those with the least choice go first."""
    left = dict(free)

    def room(pod: PodShape) -> list[int]:
        return list(
            map(
                mul,
                pod.count_fitting(left[name] for name, _ in pod.requests),
                allowed(pod.node_filter),
            )
        )

    def turn(pods: tuple[PodShape, int]) -> tuple[object, ...]:
        pod, count = pods
        return sum(room(pod)), pod.requests, pod.node_filter.fingerprint, pod.max_per_node, count

    for pod, count in sorted(coming, key=turn) if len(coming) > 1 else coming:
        shares = _spread(room(pod), count)
        for resource, need in pod.requests:
            column = [has - need * pods for has, pods in zip(left[resource], shares, strict=True)]
            # The guess may be wrong about pods that fit nowhere, so they take what there is.
            rest = need * (count - sum(shares))
            for at in compress(range(len(column)), allowed(pod.node_filter)) if rest else ():
                part = min(rest, max(0, column[at]))
                column[at] -= part
                rest -= part
            left[resource] = column
    return left


def _spread(fits: list[int], count: int) -> list[int]:
    """Pods for each node, as if each in turn took the one with the most room."""
    if sum(fits) <= count:
        return fits

    def above(level: int) -> list[int]:
        return [fit - level if fit > level else 0 for fit in fits]

    level = bisect_left(range(max(fits) + 1), True, key=lambda level: sum(above(level)) <= count)
    shares = above(level)
    for at in [at for at, fit in enumerate(fits) if fit >= level][: count - sum(shares)]:
        shares[at] += 1
    return shares
