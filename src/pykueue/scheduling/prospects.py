"""Whether a pending Workload could ever start, and its position among those that could.

A Workload can never start if waiting cannot help it: it, a queue or the hardware has to be changed.
So it is evaluated as if no other Workload had quota. If nodes are what it then lacks, it is
evaluated once more without the states that pass. Those are a cordon, a node that is not ready, a
pod outside the queues that will end, and a pool that has no nodes just now. A claim template or
devices that are missing may come too, so the Workload is judged by what is known of its charge.

`why`, `top`, `jobs` and the metrics all take the answer from here.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    EquivalenceClass,
    LocalQueueState,
    PendingFor,
    WorkloadInfo,
)
from pykueue.scheduling.evaluator import EvaluationMode, Evaluator
from pykueue.scheduling.reasons import Cause, Obstacle
from pykueue.scheduling.trial import Trial


class Prospect(NamedTuple):
    """How a Workload would fare if no other had quota."""

    could_ever_fit: bool
    # What would still be in its way. If it could fit all the same, these are states that pass.
    obstacles: tuple[Obstacle, ...] = ()


def prospect_of(objects: ClusterObjects, evaluator: Evaluator) -> Prospect:
    evaluation = evaluator.evaluate(EvaluationMode.EMPTY_CLUSTER)
    if evaluation.is_feasible:
        return Prospect(could_ever_fit=True)
    obstacles = tuple(evaluation.assignment.obstacles)
    failures = [each.placement_failure for each in obstacles if each.placement_failure]
    if any(not (failure.problem or failure.nodes) for failure in failures):
        return Prospect(True, obstacles)
    with Trial() as trial:
        if objects.nodes.end_passing_states(trial, {failure.flavor for failure in failures}):
            evaluation = evaluator.evaluate(EvaluationMode.EMPTY_CLUSTER)
    if evaluation.is_feasible:
        return Prospect(True, obstacles)
    return Prospect(False, tuple(evaluation.assignment.obstacles))


def is_stopped(local_queue: LocalQueueState) -> bool:
    """Say whether a stopPolicy is what keeps a LocalQueue's Workloads from being evaluated."""
    if local_queue.obstacle and local_queue.obstacle.cause is Cause.LOCAL_QUEUE_STOPPED:
        return True
    return local_queue.queue is not None and local_queue.queue.active_condition.reason == "Stopped"


def could_ever_fit(objects: ClusterObjects, eq_class: EquivalenceClass) -> bool:
    """Say whether the Workloads of a class could ever start. The class remembers the answer."""
    local_queue, queue = eq_class.local_queue, eq_class.local_queue.queue
    if local_queue.obstacle or queue is None:
        return is_stopped(local_queue)
    if eq_class.pending_for is PendingFor.REQUEUE:
        return True  # It is not evaluated until its backoff is over.
    # An edit of a queue, a cohort, a flavor or a Topology replaces the tree.
    nodes = objects.nodes.version if queue.topology_flavors else None
    inputs = queue.tree, nodes, objects.admits_from(queue.spec, local_queue.key[0])
    if eq_class.prospect is None or eq_class.prospect[0] != inputs or eq_class.first.has_own_class:
        evaluator = Evaluator(objects, queue, eq_class, eq_class.first)
        eq_class.prospect = inputs, prospect_of(objects, evaluator).could_ever_fit
    return eq_class.prospect[1]


class Prospects:
    """Answers for many pending Workloads at once, until the scheduler is next told of a change."""

    def __init__(
        self, objects: ClusterObjects, hierarchy: Hierarchy, infos: dict[str, WorkloadInfo]
    ) -> None:
        self._objects, self._hierarchy, self._infos = objects, hierarchy, infos
        self._in_line: dict[ClusterQueueState, dict[EquivalenceClass, None]] = {}
        self._positions: dict[ClusterQueueState, dict[WorkloadInfo, int]] = {}
        self._searches: Counter[ClusterQueueState] = Counter()

    def is_never(self, eq_class: EquivalenceClass) -> bool:
        """Say whether the Workloads of a class can never start. One that scales up has started."""
        return not (eq_class.scales_up or could_ever_fit(self._objects, eq_class))

    def classes_in_line(self, cluster_queue: str) -> dict[EquivalenceClass, None]:
        """Return a ClusterQueue's classes that could ever start, which must not be changed."""
        queue = self._hierarchy.queues.get(cluster_queue)
        if queue and queue not in self._in_line:
            pending = (each for each in yielding(queue.classes()) if not each.scales_up)
            hopeful = (each for each in pending if could_ever_fit(self._objects, each))
            self._in_line[queue] = dict.fromkeys(hopeful)
        return self._in_line[queue] if queue else {}

    def in_line(self, cluster_queue: str) -> int:
        """Return how many of a ClusterQueue's pending Workloads could ever start."""
        return sum(len(each.ranks) for each in self.classes_in_line(cluster_queue))

    def position(self, uid: str) -> int | None:
        """Return a Workload's place among those, from 1, or None if it is not one of them."""
        info = self._infos.get(uid)
        eq_class = info.equivalence_class if info else None
        queue = eq_class.local_queue.queue if eq_class else None
        if info is None or queue is None:
            return None
        classes = self.classes_in_line(queue.name)
        if eq_class not in classes:
            return None
        # A search passes over the classes, and a sort over the Workloads, but only once.
        self._searches[queue] += len(classes)
        if self._searches[queue] <= queue.totals.pending:
            return 1 + sum(count_ahead(queue, each, info) for each in yielding(classes))
        if queue not in self._positions:
            infos = (each for eq_class in classes for each in eq_class)
            in_order = yielding(sorted_in_turns(infos, key=queue.sort_key))
            self._positions[queue] = {each: place for place, each in enumerate(in_order, 1)}
        return self._positions[queue][info]

    def all_classes(self) -> Iterator[EquivalenceClass]:
        """Yield the classes of every LocalQueue, whether it exists or not."""
        for of_namespace in self._hierarchy.local_queues.values():
            for local_queue in yielding(of_namespace.values()):
                yield from yielding(local_queue.classes.values())


def counted_under(eq_class: EquivalenceClass) -> str:
    """Return the name of a class's ClusterQueue, or "" if it is missing or out of its reach."""
    queue = eq_class.local_queue.queue
    return queue.name if queue and queue.record else ""


def count_ahead(queue: ClusterQueueState, eq_class: EquivalenceClass, info: WorkloadInfo) -> int:
    """Return how many Workloads of a class come before another of the same ClusterQueue."""
    (score, rank), (theirs, _) = queue.sort_key(info), queue.sort_key(eq_class.first)
    assert rank
    if theirs == score:
        return eq_class.ranks.bisect_left(rank)
    return len(eq_class.ranks) if theirs < score else 0
