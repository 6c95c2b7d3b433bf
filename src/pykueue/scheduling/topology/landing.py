"""Where the pods that are on their way to a domain of several nodes can be expected to go.

kube-scheduler picks the node, and by default the emptiest. That also leaves the smallest gaps, so
it is the careful guess. A guess lasts only until the pod is bound.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence

from pykueue.api.records.cluster import Node
from pykueue.scheduling.topology.ask import PodShape
from pykueue.scheduling.topology.ledger import Ledger


def land(
    coming: Iterable[tuple[PodShape, int]], nodes: Sequence[Node], ledger: Ledger
) -> list[Counter[str]]:
    """What so many pods of each shape take of each node. Those with the least choice go first."""
    taken: list[Counter[str]] = [Counter() for _ in nodes]

    def left(at: int, resource: str) -> int:
        return max(0, ledger.free(nodes[at].meta.name, resource, False) - taken[at][resource])

    def room(pod: PodShape) -> dict[int, int]:
        usable = (at for at, node in enumerate(nodes) if not pod.nodes.objection(node))
        fits = {at: min(left(at, name) // need for name, need in pod.needs) for at in usable}
        return {at: min(fit, pod.most or fit) for at, fit in fits.items()}

    def turn(pods: tuple[PodShape, int]) -> tuple[object, ...]:
        pod, count = pods
        return sum(room(pod).values()), pod.needs, pod.nodes.content, pod.most, count

    for pod, count in sorted(coming, key=turn):
        fits = room(pod)
        shares = _spread(fits, count)
        for resource, need in pod.needs:
            for at, pods in shares.items():
                taken[at][resource] += need * pods
            # The guess may be wrong about pods that fit nowhere, so they take what there is.
            rest = need * (count - shares.total())
            for at in fits if rest else ():
                part = min(rest, left(at, resource))
                taken[at][resource] += part
                rest -= part
    return taken


def _spread(fits: dict[int, int], count: int) -> Counter[int]:
    shares: Counter[int] = Counter()
    roomiest = sorted((-fit, at) for at, fit in fits.items())
    for _ in range(min(count, sum(fits.values()))):
        room, at = roomiest[0]
        heapq.heapreplace(roomiest, (room + 1, at))
        shares[at] += 1
    return shares
