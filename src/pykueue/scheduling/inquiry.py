"""Questions about one waiting Workload. The judge answers them, and nothing is changed."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from pykueue.api.records.workload import Workload
from pykueue.scheduling.asks import first_asks
from pykueue.scheduling.backlog import Aim, Lane
from pykueue.scheduling.catalog import Catalog
from pykueue.scheduling.explain import stuck_head
from pykueue.scheduling.forest import Forest
from pykueue.scheduling.judge import Judge, Outlook, Verdict
from pykueue.scheduling.preemption.search import remove
from pykueue.scheduling.reasons import Obstacle
from pykueue.scheduling.state import Entry, Holding, Queue
from pykueue.scheduling.trial import Trial


class User(NamedTuple):
    workload: Workload
    cluster_queue: str
    amount: int
    borrows: bool  # its queue does


class Inquiry:
    """Good until the scheduler is next told of a change."""

    def __init__(
        self, catalog: Catalog, forest: Forest, entry: Entry, lane: Lane, queue: Queue
    ) -> None:
        self._catalog, self._forest = catalog, forest
        self._entry, self._lane, self._queue = entry, lane, queue

    def position(self) -> tuple[int, int]:
        """Its place in its ClusterQueue, from 1, and how many are pending there."""
        score, rank = self._queue.order(self._entry)
        assert rank
        ahead = 0
        for lane in self._queue.lanes():
            theirs, _ = self._queue.order(lane.first)
            if theirs <= score and not lane.grows:
                ahead += len(lane.ranks) if theirs < score else lane.ranks.bisect_left(rank)
        return ahead + 1, self._queue.tally.pending

    def holds_up_queue(self) -> bool:
        queue = self._queue
        has_followers = queue.spec.strict_fifo and queue.tally.pending > 1
        return has_followers and stuck_head(self._catalog, queue) is self._entry

    def has_preempted(self) -> bool:
        return self._entry.claim is not None

    def users(self, shortage: Obstacle) -> list[User]:
        """Who holds the quota under the limit that binds: borrowers first, then the largest."""
        slot, limit = (shortage.flavor, shortage.resource), shortage.limit
        path = list(self._queue.path())
        bound = (node for node in path if limit and (node.kind, node.name) == limit[1:3])
        found = [
            User(each.entry.workload, queue.name, each.usage[slot], queue.borrows(slot))
            for queue in next(bound, path[-1]).subtree()
            if isinstance(queue, Queue)
            for *_, each in queue.holders
            if slot in each.usage
        ]
        return sorted(found, key=lambda u: (not u.borrows, -u.amount, u.workload.meta.key))

    def room_at(self, ends_at: Callable[[Workload], float | None]) -> float | None:
        """When it would fit if running Workloads ended at those times, and no others."""
        *_, root = self._queue.path()
        queues = {node: None for node in root.subtree() if isinstance(node, Queue)}
        queues |= self._forest.on_nodes if self._queue.topology_flavors else {}
        holdings = (each for queue in queues for *_, each in queue.holders)
        ends = ((ends_at(each.entry.workload), each) for each in holdings)
        timed = [(end, each) for end, each in ends if end is not None and each.entry != self._entry]
        timed.sort(key=lambda pair: pair[0])

        def fits_after(index: int) -> bool:
            return self._fits_without([each for _, each in timed[: index + 1]])

        index = bisect_left(range(len(timed)), True, key=fits_after)
        return timed[index][0] if index < len(timed) else None

    def trial(self, changed: Workload, outlook: Outlook = Outlook.PEACEFUL) -> Verdict | None:
        """How it would fare with another queue, priority or size, if it could then start."""
        local = self._forest.find_local(changed.local_queue)
        if local is None or local.obstacle or local.queue is None:
            return None
        if local.queue is not self._queue and stuck_head(self._catalog, local.queue):
            return None
        demand = self._entry.demand
        lane = Lane(local, None, first_asks(changed, demand, self._catalog.settings), Aim.START)
        judge = Judge(self._catalog, local.queue, lane, Entry(changed, demand, held=False))
        verdict = judge.verdict(outlook)
        return verdict if verdict.is_viable else None

    def _fits_without(self, holdings: list[Holding]) -> bool:
        with Trial() as trial:
            for holding in holdings:
                remove(trial, holding, self._catalog.nodes)
            judge = Judge(self._catalog, self._queue, self._lane, self._entry)
            return judge.verdict(Outlook.PEACEFUL).is_viable
