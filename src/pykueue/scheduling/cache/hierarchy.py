"""The LocalQueues, ClusterQueues and cohorts, linked as their objects describe them.

Objects arrive in any order, and may name others that do not exist. So a queue or a cohort has a
state for as long as it exists or anything refers to it.

An edit of a ClusterQueue or a Cohort only marks it as stale. `refresh`, which every reader calls
first, derives each tree that has a stale node afresh, from the quotas and from each ClusterQueue's
own usage. So totals cannot drift through edits, and applying a thousand queues costs one pass. The
pending Workloads of such a tree are all evaluated again.
"""

from collections.abc import Callable
from functools import partial

from pykueue.api.kinds import CLUSTER_QUEUE, COHORT
from pykueue.api.objects import Key
from pykueue.api.records.queues import ClusterQueue, ClusterQueueSpec, Cohort, LocalQueue
from pykueue.core.decisions import ActiveCondition
from pykueue.core.turns import yielding
from pykueue.scheduling.cache.active_condition import cluster_queue_condition, local_queue_obstacle
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.pending import PendingWorkloads, QueueRank
from pykueue.scheduling.cache.queue_manager import QueueManager
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    CohortTree,
    LocalQueueState,
    WorkloadInfo,
)
from pykueue.scheduling.cache.timing import timing_of
from pykueue.scheduling.cache.usage_history import UsageHistory
from pykueue.scheduling.failure import SchedulerFailure
from pykueue.scheduling.quota import FlavorResource, QuotaNode
from pykueue.scheduling.reasons import Cause, Obstacle

MAX_COHORT_LEVELS = 64


class Hierarchy:
    """Every queue and cohort. A `set_` method takes None for an object that has been deleted."""

    def __init__(self, objects: ClusterObjects, queues: QueueManager) -> None:
        self._objects, self._queues = objects, queues
        settings = objects.settings
        enabled = settings.enabled("AdmissionFairSharing")
        self.usage_settings = settings.admission_fair_sharing if enabled else None
        self.queues: dict[str, ClusterQueueState] = {}
        self.cohorts: dict[str, QuotaNode] = {}
        # The LocalQueues, by namespace and then by name.
        self.local_queues: dict[str, dict[str, LocalQueueState]] = {}
        # The ClusterQueues that have a flavor with a topology.
        self.topology_queues: dict[ClusterQueueState, None] = {}
        # The cohorts that have a Cohort object. The others exist only while they have children.
        self.declared: dict[str, Cohort] = {}
        self._stale: dict[QuotaNode, None] = {}
        # The node that is being derived, which takes the blame for an exception.
        self._deriving = QuotaNode("")
        # The WorkloadCache sets this, to sort a LocalQueue's Workloads when its `timing` changes.
        self.sort_again: Callable[[LocalQueueState], None] = lambda _: None

    def queue(self, name: str) -> ClusterQueueState:
        """Return a ClusterQueue's state, and make one if there is none."""
        if name not in self.queues:
            self.queues[name] = ClusterQueueState(name)
        return self.queues[name]

    def find_local_queue(self, key: Key) -> LocalQueueState | None:
        namespace, name = key
        return self.local_queues.get(namespace, {}).get(name)

    def local_queue(self, key: Key) -> LocalQueueState:
        """Return a LocalQueue's state, and make one if there is none."""
        found = self.find_local_queue(key)
        if found is None:
            namespace, name = key
            found = LocalQueueState(key, Obstacle(Cause.NO_LOCAL_QUEUE, name))
            self.local_queues.setdefault(namespace, {})[name] = found
        return found

    def set_cluster_queue(self, name: str, record: ClusterQueue | None) -> None:
        queue = self.queue(name)
        old, queue.record = queue.record, record
        if old and record and _scheduling_fields(old) == _scheduling_fields(record):
            return
        spec = queue.spec = record.spec if record else ClusterQueueSpec()
        groups = spec.resource_groups
        queue.group_of = {name: i for i, group in enumerate(groups) for name in group.resources}
        queue.weight = float(spec.weight)
        queue.set_quotas(groups)
        self._link(queue, spec.cohort)

    def set_cohort(self, name: str, record: Cohort | None) -> None:
        cohort = self._cohort(name)
        if record:
            self.declared[name] = record
        else:
            self.declared.pop(name, None)
        cohort.weight = float(record.weight) if record else 1.0
        cohort.set_quotas(record.resource_groups if record else ())
        self._link(cohort, record.parent if record else None)

    def set_local_queue(self, key: Key, record: LocalQueue | None) -> None:
        local_queue = self.local_queue(key)
        old, local_queue.record = local_queue.record, record
        if record is None or (old and old.meta.uid != record.meta.uid):
            local_queue.history = None
        if record and self.usage_settings:
            local_queue.history = local_queue.history or UsageHistory(self.usage_settings)
            local_queue.history.restore(record)
        if old and record and _routing(old) == _routing(record):
            return
        self._queues.detach(local_queue)
        if old:
            del self.queues[old.cluster_queue].local_queues[local_queue]
            self.drop_queue_if_unused(self.queues[old.cluster_queue])
        queue = self.queue(record.cluster_queue) if record else None
        if queue:
            queue.local_queues[local_queue] = None
        self._connect(local_queue, queue)
        self.drop_local_queue_if_unused(local_queue)

    def reconsider_namespace(self, namespace: str) -> None:
        """Have a namespace's pending Workloads evaluated again, since its labels have changed."""
        for local_queue in self.local_queues.get(namespace, {}).values():
            if queue := local_queue.queue:
                self._queues.detach(local_queue)
                self._queues.attach(local_queue, queue)

    def mark_stale(self, queue: ClusterQueueState) -> None:
        """Have a ClusterQueue's tree derived again, since an object that it names has changed."""
        self._stale[queue] = None

    def drop_local_queue_if_unused(self, local_queue: LocalQueueState) -> None:
        namespace, name = local_queue.key
        if not (local_queue.record or local_queue.classes or local_queue.totals.reserving):
            self.local_queues[namespace].pop(name, None)
            if not self.local_queues[namespace]:
                del self.local_queues[namespace]

    def drop_queue_if_unused(self, queue: ClusterQueueState) -> None:
        if not (queue.record or queue.local_queues or queue.reservations):
            self.queues.pop(queue.name, None)
            self._stale.pop(queue, None)
            self.topology_queues.pop(queue, None)
            self._queues.forget_tree(queue.tree)
            self._queues.changes.cluster_queues.add(queue.name)

    def refresh(self) -> None:
        """Derive every stale tree. Call this before reading any queue or cohort."""
        while self._stale:
            marked = next(iter(self._stale))
            try:
                self._derive_tree(marked)
            except Exception as error:
                self._stale[marked] = None  # The next reader must not trust the tree.
                kind = CLUSTER_QUEUE if isinstance(self._deriving, ClusterQueueState) else COHORT
                raise SchedulerFailure(kind, ("", self._deriving.name)) from error

    def _derive_tree(self, marked: QuotaNode) -> None:
        self._deriving = marked
        top, cycle = _top_of(marked)
        nodes = top.subtree()
        cohort_problem = _cycle_problem(cycle) if cycle else _depth_problem(nodes)
        for node in yielding(reversed(nodes)):
            self._deriving = node
            self._stale.pop(node, None)
            if cohort_problem:
                node.recompute(parent=None, children=())
            else:
                node.recompute(node.named_parent, node.children)
        tree = CohortTree()
        tree.reserving_queues = {
            node: None
            for node in yielding(nodes)
            if isinstance(node, ClusterQueueState)
            and node.spec.annotations.reserve_after is not None
        }
        for node in yielding(nodes):
            self._deriving = node
            if isinstance(node, ClusterQueueState):
                self._derive(node, tree, cohort_problem)
            else:
                self._queues.changes.cohorts.add(node.name)
                if not (node.children or node.name in self.declared):
                    del self.cohorts[node.name]

    def _derive(
        self, queue: ClusterQueueState, tree: CohortTree, cohort_problem: ActiveCondition | None
    ) -> None:
        """Put a ClusterQueue into a new tree, and queue its pending Workloads anew."""
        objects, spec = self._objects, queue.spec
        for local_queue in queue.local_queues:
            self._queues.detach(local_queue)
        self._queues.forget_tree(queue.tree)
        queue.tree.pending_queues.clear()
        queue.tree, queue.reason_behind_head = tree, None
        queue.active_condition = cluster_queue_condition(queue.record, objects, cohort_problem)
        queue.pending = PendingWorkloads(
            partial(_is_available, objects, queue),
            by_usage=spec.uses_admission_fair_sharing and self.usage_settings is not None,
        )
        self._queues.mark_changed(tree)
        for rank in yielding(queue.reservations if tree.reserving_queues else ()):
            tree.count_ending(rank.reservation, 1)
        if queue.parent:
            tree.borrowers.changed[queue] = None
        queue.topology_flavors = frozenset(filter(objects.topology_of, spec.flavors))
        queue.delayed_flavors = objects.provisioned_flavors(spec)
        self.topology_queues.pop(queue, None)
        if queue.topology_flavors:
            self.topology_queues[queue] = None
        for local_queue in queue.local_queues:
            self._connect(local_queue, queue)
        self._queues.changes.cluster_queues.add(queue.name)
        self.drop_queue_if_unused(queue)

    def _connect(self, local_queue: LocalQueueState, queue: ClusterQueueState | None) -> None:
        """Put a LocalQueue's Workloads into its ClusterQueue, unless the LocalQueue is stopped."""
        if queue and local_queue.record and local_queue.record.stop_policy == "None":
            self._queues.attach(local_queue, queue)
            if local_queue.timing != (timing := timing_of(queue)):
                local_queue.timing = timing
                self.sort_again(local_queue)
        before = local_queue.obstacle
        local_queue.obstacle = local_queue_obstacle(local_queue, queue)
        self._queues.changes.local_queues.add(local_queue.key)
        if local_queue.obstacle and local_queue.obstacle != before:
            self._queues.report_changed(local_queue.classes.values())

    def _cohort(self, name: str) -> QuotaNode:
        if name not in self.cohorts:
            self.cohorts[name] = QuotaNode(name)
        return self.cohorts[name]

    def _link(self, node: QuotaNode, parent: str | None) -> None:
        """Give a node another parent, and mark both the old tree and the new as stale."""
        if node.named_parent:
            del node.named_parent.children[node]
            self._stale[node.named_parent] = None
        node.named_parent = self._cohort(parent) if parent else None
        if node.named_parent:
            node.named_parent.children[node] = None
        self._stale[node] = None


def _is_available(
    objects: ClusterObjects,
    queue: ClusterQueueState,
    rank: QueueRank[WorkloadInfo],
    fr: FlavorResource,
    amount: int,
    duration: float,
) -> bool:
    if amount > queue.available(fr):
        return False
    holds = objects.holds(queue, rank, duration)
    return not (holds and holds.held_in(fr, amount))


def _scheduling_fields(record: ClusterQueue) -> object:
    # Mappings are equal in any order, and the order of flavors matters.
    return record.spec, record.spec.flavors, record.meta.deleting


def _routing(record: LocalQueue) -> object:
    return record.cluster_queue, record.stop_policy, record.weight


def _top_of(node: QuotaNode) -> tuple[QuotaNode, list[QuotaNode]]:
    """Return the root above a node and an empty list.

    If the parents form a cycle, return one of its members and the whole cycle.
    """
    climbed: dict[QuotaNode, int] = {}
    while node.named_parent and node not in climbed:
        climbed[node] = len(climbed)
        node = node.named_parent
    return node, list(climbed)[climbed[node] :] if node in climbed else []


def _cycle_problem(cycle: list[QuotaNode]) -> ActiveCondition:
    members = ", ".join(sorted(node.name for node in cycle)[:8])
    message = f"Cohorts {members} form a cycle; change the parentName of one of them"
    return ActiveCondition(False, "CohortCycleDetected", message)


def _depth_problem(nodes: list[QuotaNode]) -> ActiveCondition | None:
    levels, node = 0, nodes[-1]  # The last node is among the deepest.
    while node.named_parent:
        levels, node = levels + 1, node.named_parent
    if levels <= MAX_COHORT_LEVELS:
        return None
    message = f"the tree of Cohort {node.name} has over {MAX_COHORT_LEVELS} levels; flatten it"
    return ActiveCondition(False, "CohortTooDeep", message)
