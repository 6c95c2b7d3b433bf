"""Explain many pending Workloads with one evaluation for each set of equal ones.

A list of jobs asks for the explanation of thousands of Workloads, which are mostly equal. The
equivalence class says that they request the same, but an explanation also reads a few things about
the Workload itself. `_key` has all of those. **An explanation that reads something new about a
Workload must add it there.**
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Mapping

from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import ClusterQueueState, CohortTree, WorkloadInfo
from pykueue.scheduling.explanation import blocking_head
from pykueue.scheduling.reasons import Explanation


class EqualExplanations:
    """Remembers the explanations of `explain`, and is valid until the scheduler's state changes."""

    def __init__(
        self,
        objects: ClusterObjects,
        infos: Mapping[str, WorkloadInfo],
        explain: Callable[[str], Explanation | None],
    ) -> None:
        self._objects, self._infos, self._explain = objects, infos, explain
        self._found: dict[Hashable, Explanation | None] = {}
        self._heads: dict[ClusterQueueState, WorkloadInfo | None] = {}
        self._running: dict[ClusterQueueState, list[tuple[int, float]]] = {}
        self._reserved_since: dict[CohortTree, list[float]] = {}

    @property
    def evaluations(self) -> int:
        """How many explanations have been worked out."""
        return len(self._found)

    def explain(self, uid: str) -> Explanation | None:
        info = self._infos.get(uid)
        if info is None or info.equivalence_class is None:
            return None
        key = self._key(info)
        if key not in self._found:
            self._found[key] = self._explain(uid)
        return self._found[key]

    def _key(self, info: WorkloadInfo) -> Hashable:
        assert info.equivalence_class
        queue, workload = info.equivalence_class.local_queue.queue, info.workload
        if queue is None or info.equivalence_class.local_queue.obstacle:
            return info.equivalence_class
        if info.preemption or info.preemption_attempts:
            return info
        # The shapes have the volumes and the rules about other pods, which only placement reads.
        shapes = [each.shape for each in workload.pod_sets] if queue.topology_flavors else ()
        rights = self._rights_to_preempt(queue, info)
        place = self._is_behind_head(queue, info), self._among_reservations(queue, info)
        return info.equivalence_class, rights, place, *shapes

    def _among_reservations(self, queue: ClusterQueueState, info: WorkloadInfo) -> Hashable:
        """Return what is equal for two Workloads of a class that the same reservations bind."""
        assert info.rank
        if queue.tree not in self._reserved_since:
            reserved = (each.reserved_for for each in yielding(queue.tree.reserving_queues))
            waits = (each.workload.queued_since for each in reserved if each)
            self._reserved_since[queue.tree] = sorted_in_turns(waits)
        since = self._reserved_since[queue.tree]
        return (info.workload.priority, bisect_right(since, info.rank.queued_at)) if since else None

    def _is_behind_head(self, queue: ClusterQueueState, info: WorkloadInfo) -> bool:
        if queue not in self._heads:
            self._heads[queue] = blocking_head(self._objects, queue)
        head = self._heads[queue]
        return head is not None and queue.sort_key(head) < queue.sort_key(info)

    def _rights_to_preempt(self, queue: ClusterQueueState, info: WorkloadInfo) -> Hashable:
        """Return what is equal for two Workloads of a queue that may preempt the same others."""
        assert info.rank
        priority = info.workload.priority
        if queue.spec.within_cluster_queue != "LowerOrNewerEqualPriority":
            return priority if queue.allows_preemption else None
        if queue not in self._running:
            reservations = (rank.reservation for rank in yielding(queue.reservations))
            self._running[queue] = sorted_in_turns((r.priority, r.queued_at) for r in reservations)
        return priority, bisect_right(self._running[queue], (priority, info.rank.queued_at))
