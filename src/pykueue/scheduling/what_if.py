"""Questions about one pending Workload, for `pykueue why`. None of them changes the totals."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import NamedTuple

from pykueue.api.records.workload import Workload
from pykueue.core.turns import sorted_in_turns, yield_point, yielding
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    EquivalenceClass,
    PendingFor,
    Reservation,
    WorkloadInfo,
)
from pykueue.scheduling.evaluator import Evaluation, EvaluationMode, Evaluator
from pykueue.scheduling.explanation import blocking_head
from pykueue.scheduling.preemption.search import remove
from pykueue.scheduling.reasons import Obstacle
from pykueue.scheduling.requests import admission_requests
from pykueue.scheduling.trial import Trial


class QuotaUser(NamedTuple):
    """A Workload that has reserved some of the quota that another lacks."""

    workload: Workload
    cluster_queue: str
    amount: int
    borrows: bool  # Its ClusterQueue is over its nominal quota.


class WhatIf:
    """Answers questions about one Workload, until the scheduler is next told of a change."""

    def __init__(
        self,
        objects: ClusterObjects,
        hierarchy: Hierarchy,
        info: WorkloadInfo,
        eq_class: EquivalenceClass,
        queue: ClusterQueueState,
    ) -> None:
        self._objects, self._hierarchy = objects, hierarchy
        self._info, self._class, self._queue = info, eq_class, queue

    def blocks_queue(self) -> bool:
        """Say whether the Workload is the head of a StrictFIFO queue, and others wait behind it."""
        queue = self._queue
        has_followers = queue.spec.strict_fifo and queue.totals.pending > 1
        return has_followers and blocking_head(self._objects, queue) is self._info

    def has_preempted(self) -> bool:
        return self._info.preemption is not None

    def quota_users(self, shortage: Obstacle) -> list[QuotaUser]:
        """Return who uses the quota under the limit that causes a shortage.

        Those whose queue borrows come first, and then the largest.
        """
        fr, limit = (shortage.flavor, shortage.resource), shortage.limits[0]
        limiting = self._queue.root()
        for node in self._queue.path():
            if (node.kind, node.name) == (limit.kind, limit.name):
                limiting = node
                break
        found = [
            QuotaUser(each.info.workload, queue.name, each.usage[fr], queue.borrows(fr))
            for queue in limiting.subtree()
            if isinstance(queue, ClusterQueueState)
            for each in _reservations(queue)
            if fr in each.usage
        ]
        return sorted_in_turns(found, key=lambda u: (not u.borrows, -u.amount, u.workload.meta.key))

    def room_at(self, ends_at: Callable[[Workload], float | None]) -> float | None:
        """Return when the Workload would fit if the others ended at `ends_at`, or None if never.

        A Workload for which `ends_at` gives None is taken to run for ever.
        """
        root = self._queue.root()
        queues = {node: None for node in root.subtree() if isinstance(node, ClusterQueueState)}
        if self._queue.topology_flavors:
            queues |= self._hierarchy.topology_queues  # Other trees may use the same nodes.
        reservations = (each for queue in queues for each in _reservations(queue))
        ends = ((ends_at(each.info.workload), each) for each in reservations)
        timed = [(end, each) for end, each in ends if end is not None and each.info != self._info]
        timed = sorted_in_turns(timed, key=itemgetter(0))
        evaluator = Evaluator(self._objects, self._queue, self._class, self._info)
        savepoints: list[int] = []  # one before each Workload that is taken away

        def take_away(count: int) -> None:
            """Have exactly the first `count` gone, and change only what differs from before."""
            for _, reservation in yielding(timed[len(savepoints) : count]):
                savepoints.append(trial.savepoint())
                remove(trial, reservation, self._objects.nodes)
            while len(savepoints) > count:
                yield_point()
                trial.roll_back(savepoints.pop())

        def fits_after(index: int) -> bool:
            take_away(index + 1)
            return evaluator.evaluate(EvaluationMode.NO_PREEMPTION).is_feasible

        with Trial() as trial:
            index = bisect_left(range(len(timed)), True, key=fits_after)
            take_away(0)
        return timed[index][0] if index < len(timed) else None

    def evaluate_changed(
        self, changed: Workload, mode: EvaluationMode = EvaluationMode.NO_PREEMPTION
    ) -> Evaluation | None:
        """Evaluate the Workload with another queue, priority or size. Return None if it cannot
        start.
        """
        local_queue = self._hierarchy.find_local_queue(changed.local_queue)
        if local_queue is None or local_queue.obstacle or local_queue.queue is None:
            return None
        if local_queue.queue is not self._queue and blocking_head(self._objects, local_queue.queue):
            return None
        demand = self._info.demand
        eq_class = EquivalenceClass(
            local_queue,
            None,
            admission_requests(changed, demand, self._objects.settings),
            PendingFor.ADMISSION,
        )
        evaluator = Evaluator(
            self._objects, local_queue.queue, eq_class, WorkloadInfo(changed, demand, blocked=False)
        )
        evaluation = evaluator.evaluate(mode)
        return evaluation if evaluation.is_feasible else None


def _reservations(queue: ClusterQueueState) -> Iterator[Reservation]:
    return (rank.reservation for rank in yielding(queue.reservations))
