"""Tries a change on a copy of the scheduler, to see whether some Workloads would then start.

The problem
-----------
That a Workload would fit after a change does not mean that it would start. An older Workload may
take the new room, another queue may reclaim it, and a small one may slip in between the stops of
two jobs. Only the cycles can tell.

The approach
------------
The copy has its own queues and totals, and runs the real `Cycle` on them. It plays the rest of the
manager too: each decision is stored at once, a replaced slice is finished, and when nothing more is
decided, one Workload that is stopping releases its quota. That goes on until none is left. Then the
copy is put back as it was, for the next change.

Three things keep it cheap beside a large cluster:

- It has only the trees of cohorts that compete with the Workloads, for quota or for nodes.
- Of each equivalence class it has only the first Workload, and gets the next when that one leaves.
- It shares the real nodes, which it changes only in a `Trial`.

The work is limited all the same, and `TooMuchWork` ends it.

For example, a full queue of 8 GPUs has a waiting job of 4, and behind it the job in question, of 2.
With 2 more GPUs the first still does not fit, and the second starts. With 4 more the first takes
them, and the second does not start.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import NamedTuple, TypeAlias

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.objects import EMPTY
from pykueue.api.records.admission import Admission
from pykueue.api.records.meta import Condition
from pykueue.api.records.queues import ClusterQueue, Cohort, LocalQueue
from pykueue.api.records.workload import (
    ADMITTED,
    EVICTED,
    PREEMPTED,
    QUOTA_RESERVED,
    REQUEUED,
    Usage,
    Workload,
)
from pykueue.core.decisions import Amend, Decision, Evict, Reserve
from pykueue.core.turns import yielding
from pykueue.scheduling.backfill.reservations import AdvanceReservations
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.queue_manager import QueueManager
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    CohortTree,
    PendingFor,
    WorkloadInfo,
)
from pykueue.scheduling.cache.workloads import WorkloadCache, inherited_conditions
from pykueue.scheduling.cycle import Cycle
from pykueue.scheduling.explanation import explain
from pykueue.scheduling.quota import FlavorResource
from pykueue.scheduling.reasons import Explanation
from pykueue.scheduling.topology.cache_in_trial import CacheInTrial

# A step is a Workload that is copied, or a head in a cycle. This many take a second or two.
MAX_STEPS = 20_000

QueueRecord: TypeAlias = ClusterQueue | Cohort | LocalQueue
Demand: TypeAlias = tuple[EffectiveRequests, ...]


class TooMuchWork(Exception):
    """The copy has used up its steps, and can try nothing more."""


class Edits(NamedTuple):
    """A change to try."""

    # New versions of Workloads, or new Workloads, each with what one pod of each pod set requests.
    workloads: Sequence[tuple[Workload, Demand]] = ()
    queue: QueueRecord | None = None  # A new version of a queue or a cohort.
    # These stop in this order, and are not queued again.
    stopped: Sequence[Workload] = ()
    stop_together: bool = False  # They release their quota with no cycle in between.
    stop_in_turn: bool = False  # Each has released its quota before the next is told to stop.


class Outcome(NamedTuple):
    """The state in which the copy came to rest."""

    # The admission of each Workload in question, or nothing unless all of them have started.
    admissions: tuple[Admission, ...]
    # Why the first of them still waits, if it is queued.
    explanation: Explanation | None
    victims: tuple[Workload, ...]  # Those that were preempted, as they really are now.
    # By how much the usage of all queues together has grown.
    growth: Usage
    # What the ClusterQueue could still get, just after the last of them was admitted.
    spare: Usage


class _Cache(WorkloadCache):
    """Notes which Workloads have left their class, so that the next can follow."""

    left: list[str]

    def _dequeue(self, info: WorkloadInfo) -> None:
        if info.equivalence_class:
            self.left.append(info.uid)
        super()._dequeue(info)


class SchedulerCopy:
    """Tries one change after another, until the real scheduler is next told of a change."""

    def __init__(
        self, objects: ClusterObjects, hierarchy: Hierarchy, cache: WorkloadCache, now: float
    ) -> None:
        self._real_hierarchy, self._real_cache, self._now = hierarchy, cache, now
        self._objects = copy(objects)
        self._objects.nodes = self._nodes = CacheInTrial(objects.nodes)
        self._queues = QueueManager()
        self._hierarchy = Hierarchy(self._objects, self._queues)
        self._cache = _Cache(self._objects, self._hierarchy, self._queues)
        self._cache.left, self._cache.now = [], now
        self._reservations = AdvanceReservations(
            self._objects, self._hierarchy, self._queues, self._cache
        )
        self._trees: set[CohortTree] = set()  # The real trees that have been copied.
        # For the last Workload that was copied from each class, the rest of that class.
        self._rest_of_class: dict[str, Iterator[WorkloadInfo]] = {}
        self._always_stopping: dict[str, None] = {}  # Those that really are stopping.
        self._steps = 0
        # These describe the change that is being tried. Workloads go by UID.
        self._subjects: Mapping[str, Workload] = EMPTY
        self._touched: dict[str, None] = {}
        self._stopping: dict[str, None] = {}
        self._victims: dict[str, Workload] = {}
        self._spare: Usage = EMPTY

    def try_edits(self, subjects: Sequence[Workload], edits: Edits) -> Outcome:
        """Make a change, and run until all is at rest. Raise `TooMuchWork` at the limit."""
        self._spend(0)
        self._subjects = {each.meta.uid: each for each in subjects}
        for workload in yielding([*subjects, *(each for each, _ in edits.workloads)]):
            self._copy_competitors(workload)
        for workload in yielding([*subjects, *edits.stopped]):
            self._copy_workload(self._real_cache.infos.get(workload.meta.uid))
        self._touched, self._victims, self._spare = {}, {}, EMPTY
        self._stopping = dict(self._always_stopping)
        try:
            outcome = self._run(edits)
            self._restore(edits)
        finally:
            self._nodes.roll_back()
        return outcome

    # Copying

    def _copy_competitors(self, workload: Workload) -> None:
        """Copy the tree of a Workload's queue, and the others that may take what it needs."""
        real = self._real_hierarchy
        local_queue = real.find_local_queue(workload.local_queue)
        record = local_queue.record if local_queue else None
        queue = real.queues[record.cluster_queue] if record else None
        if queue is None or queue.tree in self._trees:
            return
        members = self._copy_tree(queue)
        if self._cache.blocks_admission:
            others: Iterable[ClusterQueueState] = real.queues.values()
        else:
            others = real.topology_queues if any(q.topology_flavors for q in members) else ()
        for other in yielding(others):
            if other.tree not in self._trees:
                self._copy_tree(other)

    def _copy_tree(self, member: ClusterQueueState) -> list[ClusterQueueState]:
        """Copy a tree of cohorts with its Workloads, and return its real ClusterQueues."""
        self._trees.add(member.tree)
        root = member.root()
        # Within a cycle of cohorts no node has a parent. Such a queue admits nothing.
        nodes = [] if root.named_parent else root.subtree()
        queues = [node for node in nodes if isinstance(node, ClusterQueueState)]
        local_queues = [each for queue in yielding(queues) for each in queue.local_queues]
        classes = sum(len(each.classes) for each in local_queues)
        self._spend(len(local_queues) + sum(len(queue.reservations) for queue in queues))
        if self._steps + 2 * classes > MAX_STEPS:  # Each class is copied, and then evaluated.
            self._spend(MAX_STEPS)
        for node in yielding(nodes):
            if isinstance(node, ClusterQueueState):
                self._hierarchy.set_cluster_queue(node.name, node.record)
            else:
                self._hierarchy.set_cohort(node.name, self._real_hierarchy.declared.get(node.name))
        for local_queue in yielding(local_queues):
            self._hierarchy.set_local_queue(local_queue.key, local_queue.record)
        self._hierarchy.refresh()
        self._copy_past_usage()
        for rank in yielding(rank for queue in queues for rank in queue.reservations):
            self._copy_workload(rank.reservation.info)
        for eq_class in yielding(c for each in local_queues for c in each.classes.values()):
            if eq_class.awaits_first_quota:
                self._copy_next(iter(eq_class))
            elif eq_class.pending_for is PendingFor.REQUEUE:
                self._copy_next(each for each in yielding(eq_class) if _was_drained(each.workload))
        return queues

    def _copy_next(self, members: Iterator[WorkloadInfo]) -> None:
        """Copy the next Workload of a class that the copy has not had yet."""
        for info in members:
            if info.uid not in self._cache.infos and info.uid not in self._touched:
                self._spend(1)
                self._rest_of_class[info.uid] = members
                self._copy_workload(info)
                return

    def _copy_workload(self, real: WorkloadInfo | None) -> None:
        if real is None or real.uid in self._cache.infos:
            return
        self._copy_workload(real.replaces)
        workload = real.workload
        if _was_drained(workload):  # Its queue keeps it out, unless a change starts that again.
            requeued = Condition(REQUEUED, "True", REQUEUED, "", self._now)
            workload = workload._replace(conditions={**workload.conditions, REQUEUED: requeued})
        for decision in filter(None, (real.decision, real.deferred_eviction)):
            workload = self._with_limit(_stored(workload, decision, real.decided_at), decision)
        self._cache.put(workload, real.demand, real.blocked)
        if info := self._cache.infos.get(real.uid):
            info.preemption_attempts = real.preemption_attempts - bool(real.preemption)
            if info.reservation and info.reservation.is_releasing:
                self._always_stopping[real.uid] = None

    def _copy_past_usage(self) -> None:
        if self._hierarchy.usage_settings:
            for local_queues in yielding(self._hierarchy.local_queues.values()):
                for each in local_queues.values():
                    real = self._real_hierarchy.find_local_queue(each.key)
                    each.history = copy(real.history) if real else None

    def _restore(self, edits: Edits) -> None:
        """Undo a change and all that followed from it."""
        if (record := edits.queue) is not None:
            real, name = self._real_hierarchy, record.meta.name
            if isinstance(record, LocalQueue):
                self._set_queue(real.local_queue(record.meta.key).record or record)
            elif isinstance(record, Cohort):
                self._set_queue(real.declared[name])
            else:
                self._set_queue(real.queues[name].record or record)
        for uid in yielding(self._touched):
            self._cache.remove(uid)
        self._nodes.roll_back()
        for uid in yielding(self._touched):
            self._copy_workload(self._real_cache.infos.get(uid))
        self._cache.left.clear()
        self._copy_past_usage()

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise TooMuchWork

    # Running

    def _run(self, edits: Edits) -> Outcome:
        before = self._usage()
        # Between an edit of a job's pods and that of its Workload, later ones can go ahead.
        for workload, _ in yielding(edits.workloads):
            info = self._cache.infos.get(workload.meta.uid)
            if info and info.workload.pod_sets != workload.pod_sets:
                self._put(info.workload._replace(active=False), info.demand)
                self._run_cycles()
        for workload, demand in yielding(edits.workloads):
            self._put(workload, demand)
        if edits.queue is not None:
            self._set_queue(edits.queue)
        # A pause takes a pending Workload out of its queue at once, while pods take time to stop.
        for workload in yielding(edits.stopped):
            if info := self._cache.infos.get(workload.meta.uid):
                self._put(info.workload._replace(active=False), info.demand)
                self._stopping[info.uid] = None
            if edits.stop_in_turn:
                self._come_to_rest(together=False)
        self._come_to_rest(together=edits.stop_together)
        growth = self._usage()
        growth.subtract(before)
        infos = [self._cache.infos.get(uid) for uid in self._subjects]
        waiting = [info for info in infos if not (info and _has_started(info))]
        admissions = (info.workload.admission for info in infos if info and not waiting)
        return Outcome(
            tuple(filter(None, admissions)),
            self._explain(waiting[0]) if waiting else None,
            tuple(self._victims.values()),
            growth,
            self._spare,
        )

    def _come_to_rest(self, *, together: bool) -> None:
        self._run_cycles()
        while self._stopping:
            for uid in yielding(list(self._stopping)[: None if together else 1]):
                if uid in self._stopping:  # A replacement goes with the slice that it replaces.
                    self._release(uid)
            self._run_cycles()

    def _run_cycles(self) -> None:
        competing: dict[CohortTree, None] = {}
        while True:
            self._nodes.place_waiting()
            left, self._cache.left = self._cache.left, []
            for uid in left:
                self._copy_next(self._rest_of_class.pop(uid, iter(())))
            self._hierarchy.refresh()
            self._reservations.refresh()
            if self._cache.left:
                continue
            if not self._queues.due:
                return
            trees = list(self._queues.due | competing)
            self._spend(1 + sum(len(tree.pending_queues) for tree in trees))
            cycle = Cycle(self._objects, self._cache, self._queues, self._now)
            for decision in cycle.run(trees):
                self._store(decision)
            competing = cycle.trees_competing_for_nodes

    def _store(self, decision: Decision) -> None:
        """Do what the lifecycle would with a decision."""
        uid = decision.workload.meta.uid
        info, real = self._cache.infos[uid], self._real_cache.infos.get(uid)
        self._put(
            self._with_limit(_stored(info.workload, decision, self._now), decision), info.demand
        )
        self._cache.confirm(uid)
        if isinstance(decision, Reserve) and info.replaces:
            self._remove(info.replaces)
        if isinstance(decision, Evict):
            self._stopping[uid] = None
            if real:
                self._victims[uid] = real.workload
            if decision.preemption:  # It has used up an attempt, and may go on waiting.
                self._touched[decision.preemption.preemptor.meta.uid] = None
        elif uid in self._subjects and info.reservation:
            queue = info.reservation.queue
            self._spare = {fr: queue.available(fr) for fr in info.reservation.usage}

    def _with_limit(self, workload: Workload, decision: Decision) -> Workload:
        """Give a Workload that has just got quota the time limit that reservations count on."""
        if not isinstance(decision, Reserve):
            return workload
        spec = self._hierarchy.queue(decision.admission.cluster_queue).spec
        limit = None if spec.checks and not inherited_conditions(decision) else decision.time_limit
        return workload._replace(max_execution_seconds=limit)

    def _release(self, uid: str) -> None:
        del self._stopping[uid]
        info = self._cache.infos[uid]
        released, demand = without_conditions(info.workload, QUOTA_RESERVED), info.demand
        if replacement := self._cache.slices.replacement(info):
            # An elastic job that stops is queued again as one Workload, at its present size.
            released = released._replace(pod_sets=replacement.workload.pod_sets)
            demand = replacement.demand
            self._remove(replacement)
        # Its wait begins anew, so it is not overdue for a reservation.
        conditions = {
            **released.conditions,
            ADMITTED: Condition(ADMITTED, "False", "", "", self._now),
        }
        released = released._replace(conditions=conditions, admission=None, excess=EMPTY)
        self._touched[uid] = None
        self._cache.put(released, demand, info.blocked)
        for queue in self._hierarchy.topology_queues:
            self._queues.mark_due(queue.tree, released=True)

    def _put(self, workload: Workload, demand: Demand) -> None:
        self._touched[workload.meta.uid] = None
        self._cache.put(workload, demand, blocked=False)

    def _remove(self, info: WorkloadInfo) -> None:
        self._touched[info.uid] = None
        self._stopping.pop(info.uid, None)
        self._cache.remove(info.uid)

    def _set_queue(self, record: QueueRecord) -> None:
        if isinstance(record, LocalQueue):
            self._hierarchy.set_local_queue(record.meta.key, record)
        elif isinstance(record, Cohort):
            self._hierarchy.set_cohort(record.meta.name, record)
        else:
            self._hierarchy.set_cluster_queue(record.meta.name, record)

    def _usage(self) -> Counter[FlavorResource]:
        total: Counter[FlavorResource] = Counter()
        for queue in yielding(self._hierarchy.queues.values()):
            total.update(queue.usage)
        return total

    def _explain(self, info: WorkloadInfo | None) -> Explanation | None:
        if info is None or info.equivalence_class is None:
            return None
        unready = [self._cache.infos[uid] for uid in sorted(self._cache.unready)]
        return explain(self._objects, info, info.equivalence_class, unready)


def _has_started(info: WorkloadInfo) -> bool:
    """Say whether a Workload has all the quota that it wants."""
    return info.reservation is not None and not info.workload.scale_up_counts


def _was_drained(workload: Workload) -> bool:
    """Say whether a Workload is to be queued again as soon as its stopPolicy is None."""
    requeued = workload.conditions.get(REQUEUED)
    return requeued is not None and requeued.reason in ("ClusterQueueStopped", "LocalQueueStopped")


def without_conditions(workload: Workload, *kinds: str) -> Workload:
    kept = {kind: each for kind, each in workload.conditions.items() if kind not in kinds}
    return workload._replace(conditions=kept)


def _stored(workload: Workload, decision: Decision, now: float) -> Workload:
    """Return a Workload with as much of a decision's write as the scheduler reads."""

    def true(kind: str, reason: str) -> dict[str, Condition]:
        return {kind: Condition(kind, "True", reason, "", now)}

    if isinstance(decision, Evict):
        cause = true(PREEMPTED, decision.preemption.reason) if decision.preemption else {}
        evicted = true(EVICTED, decision.reason) | cause
        return workload._replace(conditions={**workload.conditions, **evicted})
    if isinstance(decision, Amend):
        return workload._replace(admission=decision.admission)
    conditions = true(QUOTA_RESERVED, QUOTA_RESERVED) | true(ADMITTED, ADMITTED)
    conditions |= inherited_conditions(decision)
    spent = (decision.replaces or workload).past_execution_seconds
    return workload._replace(
        admission=decision.admission, conditions=conditions, past_execution_seconds=spent
    )
