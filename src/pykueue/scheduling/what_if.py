"""Questions about one pending Workload, for `pykueue why`. None of them changes the totals.

They look at the Workload alone, so their answers are only proposals. `scheduler_copy.py` tells
whether it would really start, beside all the others that wait.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pykueue.api.records.workload import Workload
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    Reservation,
    WorkloadInfo,
)
from pykueue.scheduling.evaluator import Evaluation, EvaluationMode, Evaluator
from pykueue.scheduling.explanation import blocking_head
from pykueue.scheduling.latest_start import EndsAt, LatestStart, latest_start
from pykueue.scheduling.preemption.search import remove
from pykueue.scheduling.quota import FlavorResource, Limit
from pykueue.scheduling.reasons import Cause
from pykueue.scheduling.trial import Trial
from pykueue.scheduling.unstored import class_outside_queue


class QuotaUser(NamedTuple):
    """A Workload that has reserved some of the quota that another lacks."""

    workload: Workload
    cluster_queue: str
    amount: int
    borrows: bool  # Its ClusterQueue is over its nominal quota.


class WhatIf:
    """Answers questions about one Workload, until the scheduler is next told of a change.

    Only `evaluate_changed` may be used if its LocalQueue is missing or stopped.
    """

    def __init__(
        self,
        objects: ClusterObjects,
        hierarchy: Hierarchy,
        infos: Mapping[str, WorkloadInfo],
        info: WorkloadInfo,
    ) -> None:
        self._objects, self._hierarchy, self._infos, self._info = objects, hierarchy, infos, info

    @property
    def _queue(self) -> ClusterQueueState:
        assert self._info.equivalence_class and self._info.equivalence_class.local_queue.queue
        return self._info.equivalence_class.local_queue.queue

    def _evaluator(self) -> Evaluator:
        """Return an evaluator that ignores reservations, whose figures a trial does not change."""
        assert self._info.equivalence_class
        unranked = replace(self._info, rank=None)
        return Evaluator(self._objects, self._queue, self._info.equivalence_class, unranked)

    def blocks_queue(self) -> bool:
        """Say whether the Workload is the head of a StrictFIFO queue, and others wait behind it."""
        queue = self._queue
        has_followers = queue.spec.strict_fifo and queue.totals.pending > 1
        return has_followers and blocking_head(self._objects, queue) is self._info

    def meets_reservations(self) -> bool:
        """Say whether a ClusterQueue in the Workload's tree of cohorts makes reservations."""
        return bool(self._queue.tree.reserving_queues)

    def has_preempted(self) -> bool:
        return self._info.preemption is not None

    def quota_users(self, fr: FlavorResource, limit: Limit | None) -> list[QuotaUser]:
        """Return who uses the quota under a limit, or else in the whole tree.

        Those whose queue borrows come first, then the largest, and then the oldest.
        """
        path = list(self._queue.path())
        named = (node for node in path if limit and (node.kind, node.name) == limit[1:3])
        found = [
            (not queue.borrows(fr), -each.usage[fr], each.reserved_at, each.info.uid, each)
            for queue in next(named, path[-1]).subtree()
            if isinstance(queue, ClusterQueueState)
            for each in (rank.reservation for rank in yielding(queue.reservations))
            if each.usage.get(fr) and each is not self._info.base
        ]
        return [
            QuotaUser(each.info.workload, each.queue.name, each.usage[fr], not within_quota)
            for within_quota, *_, each in yielding(sorted_in_turns(found))
        ]

    def latest_start(self, ends_at: EndsAt) -> LatestStart | None:
        """Return by when the Workload is sure to start, if it is first in its ClusterQueue."""
        return latest_start(self._objects, self._hierarchy, self._queue, self._info, ends_at)

    def sets_to_stop(self, jobs: Sequence[Sequence[Workload]], most: int) -> Iterator[list[int]]:
        """Yield small sets of jobs, by index, without which the Workload would fit or may reclaim.

        Each job is a list of Workloads. Earlier jobs are taken first where one is not enough.
        """
        queue, evaluator = self._queue, self._evaluator()
        infos = [[self._infos.get(each.meta.uid) for each in job] for job in jobs]
        reservations = [[info.reservation for info in each if info] for each in infos]
        groups = [[r for r in each if r and r is not self._info.base] for each in reservations]

        def fits() -> bool:
            return evaluator.evaluate(EvaluationMode.NO_PREEMPTION).is_feasible

        # A search for victims cannot run in a trial, so this only asks for the right to one.
        def may_reclaim() -> bool:
            obstacles = evaluator.evaluate(EvaluationMode.NO_PREEMPTION).assignment.obstacles
            short = [each for each in obstacles if each.cause is Cause.QUOTA]
            borrowed = {
                o.flavor for o in short if queue.borrows((o.flavor, o.resource), o.requested)
            }
            return any(each.flavor not in borrowed for each in short)

        if fits():
            yield []
            return
        reclaims = queue.spec.reclaim_within_cohort != "Never" and not may_reclaim()
        for is_enough in (may_reclaim, fits) if reclaims else (fits,):
            if found := self._fewest(groups, is_enough, most):
                yield found

    def _fewest(
        self, groups: Sequence[Sequence[Reservation]], is_enough: Callable[[], bool], most: int
    ) -> list[int]:
        def is_enough_without(chosen: Sequence[int]) -> bool:
            with Trial() as trial:
                for reservation in yielding(each for index in chosen for each in groups[index]):
                    remove(trial, reservation, self._objects.nodes)
                return is_enough()

        def importance(index: int) -> tuple[int, float, int]:
            """Rank a job by its priority, and then by how much of the quota it has."""
            usage = (pair for each in groups[index] for pair in each.usage.items())
            size = sum(amount / (quota.get(fr) or 1) for fr, amount in usage)
            return max((each.priority for each in groups[index]), default=0), size, -index

        quota, indexes = self._queue.root().subtree_quota, range(len(groups))
        for index in sorted(indexes, key=importance):
            if is_enough_without([index]):
                return [index]
        count = next((n for n in range(2, len(groups) + 1) if is_enough_without(indexes[:n])), 0)
        chosen = list(indexes[:count])
        for index in indexes[:count]:
            if is_enough_without(fewer := [each for each in chosen if each != index]):
                chosen = fewer
        return chosen if len(chosen) <= most else []

    def evaluate_changed(
        self, changed: Workload, mode: EvaluationMode = EvaluationMode.NO_PREEMPTION
    ) -> Evaluation | None:
        """Evaluate the Workload with another queue, priority or size. Return None if it cannot
        start.

        A replacement is evaluated as growth, unless it is to go to another queue.
        """
        local_queue = self._hierarchy.find_local_queue(changed.local_queue)
        if local_queue is None or local_queue.obstacle or local_queue.queue is None:
            return None
        info, old = WorkloadInfo(changed, self._info.demand, blocked=False), self._info.workload
        if changed.local_queue == old.local_queue:
            info.replaces = self._info.replaces
        eq_class = class_outside_queue(self._objects, local_queue, info)
        if (changed.local_queue, changed.priority) == (old.local_queue, old.priority):
            info.rank = self._info.rank  # So it gets only what reservations leave to it.
        evaluator = Evaluator(self._objects, local_queue.queue, eq_class, info)
        evaluation = evaluator.evaluate(mode)
        return evaluation if evaluation.is_feasible else None
