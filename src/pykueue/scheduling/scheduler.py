"""The scheduler's interface: it is told of every change, in any order, and asked for decisions.

    scheduler.observe(kind, old, new)           # a queue, flavor, node or pod has changed
    scheduler.put_workload(workload, demand)    # a Workload has changed
    while scheduler.has_work(now):
        for decision in scheduler.cycle(now):   # each is assumed, and so counts already
            ...                                 # write it, and pass on the Workload's new record
            scheduler.confirm(uid)              # once the outcome of the write is known

The caller need not wait for a write before the next cycle. After `confirm` only the Workload's
record counts, so a decision that was never stored is simply made again. `cache/workloads.py` has
the details.

`take_changes` says whose status may have changed. `reset`, `assume_again`, `hide_nodes` and
`pause_second_pass` serve a rebuild after a bug (`controllers/scheduler_sync.py`). Apart from
`remove_workload`, the rest only read: pending reasons, explanations and the figures of queues.
"""

from collections.abc import Callable, Container, Iterator
from itertools import chain
from math import inf
from typing import Any

from pykueue.api import kinds
from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Key
from pykueue.api.preemptible import is_non_preemptible
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.times import earliest
from pykueue.core.decisions import Decision, PendingReason, QueueReport
from pykueue.core.turns import yielding
from pykueue.scheduling.backfill.extensions import RunningWorkload
from pykueue.scheduling.backfill.questions import ReservationQuestions
from pykueue.scheduling.backfill.reservation import AdvanceReservation
from pykueue.scheduling.backfill.reservations import AdvanceReservations
from pykueue.scheduling.cache import reports
from pykueue.scheduling.cache.hierarchy import Hierarchy
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.queue_manager import QueueManager
from pykueue.scheduling.cache.reports import CohortReport
from pykueue.scheduling.cache.state import (
    Changes,
    ClusterQueueState,
    CohortTree,
    EquivalenceClass,
    LocalQueueState,
    PendingFor,
    WorkloadInfo,
)
from pykueue.scheduling.cache.workloads import WorkloadCache
from pykueue.scheduling.cycle import Cycle
from pykueue.scheduling.equal_explanations import EqualExplanations
from pykueue.scheduling.explanation import explain
from pykueue.scheduling.prospects import Prospects
from pykueue.scheduling.quota import QuotaNode, Share
from pykueue.scheduling.reasons import (
    Cause,
    Explanation,
    Obstacle,
    device_obstacle,
    pending_reason_for,
)
from pykueue.scheduling.scheduler_copy import SchedulerCopy
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.unstored import explain_if_never
from pykueue.scheduling.what_if import WhatIf

# A cycle takes whole trees until it has this many queues, so that decisions go out early.
QUEUES_PER_CYCLE = 64


class Scheduler:
    """Decides admissions and preemptions. `kinds` are the kinds that `observe` needs."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._fair_sharing = settings, bool(settings.fair_sharing)
        self.reset()

    def reset(self) -> None:
        """Forget every object and decision. The caller then passes them all in again."""
        settings = self._settings
        self._objects, self._queues = ClusterObjects(settings), QueueManager()
        self._hierarchy = Hierarchy(self._objects, self._queues)
        self._cache = WorkloadCache(self._objects, self._hierarchy, self._queues)
        self._reservations = AdvanceReservations(
            self._objects, self._hierarchy, self._queues, self._cache
        )
        # The trees that the last cycle asked to have in the next.
        self._competing_for_nodes: dict[CohortTree, None] = {}
        self._next_sample = 0.0 if self._hierarchy.usage_settings else None
        self._observers: dict[AnyKind, Callable[[Any, Any], None]] = {
            kinds.CLUSTER_QUEUE: self._observe_cluster_queue,
            kinds.LOCAL_QUEUE: self._observe_local_queue,
            kinds.COHORT: self._observe_cohort,
            kinds.RESOURCE_FLAVOR: self._observe_flavor,
            kinds.TOPOLOGY: self._observe_topology,
            kinds.ADMISSION_CHECK: self._observe_check,
            kinds.NAMESPACE: self._observe_namespace,
            kinds.WORKLOAD_PRIORITY_CLASS: self._observe_priority_class,
        }
        self.capacity_report = self._objects.nodes.capacity_report
        self._node_kinds = frozenset(self._objects.nodes.kinds)
        self.kinds = tuple(dict.fromkeys([*self._observers, *self._objects.nodes.kinds]))

    def observe(self, kind: AnyKind, old: Any, new: Any) -> None:
        """Take in a change to any object but a Workload.

        `old` and `new` are records of that kind, or None where the object is absent.
        """
        if kind in self._node_kinds:
            self._objects.nodes.observe(kind, old, new)
        if kind in self._observers and (old or new):
            self._observers[kind](old, new)

    def hide_nodes(self, hosts: Container[str]) -> None:
        """Until the next `reset`, do not take the absence of these hostnames for node failures."""
        self._objects.nodes.set_hidden_hosts(hosts)

    def pause_second_pass(self) -> None:
        """Until the next `reset`, give no other nodes to a Workload that has quota reserved."""
        self._objects.nodes.pause_second_pass()

    def put_workload(
        self, workload: Workload, demand: tuple[EffectiveRequests, ...], blocked: bool = False
    ) -> None:
        """Take in a Workload, with what one pod of each pod set requests.

        A `blocked` Workload is charged as usual, but is not evaluated.
        """
        self._cache.put(workload, demand, blocked)

    def remove_workload(self, uid: str) -> None:
        self._cache.remove(uid)

    def assume_again(self, decision: Decision, decided_at: float) -> None:
        """Assume a decision that was made before a `reset`, and is still unconfirmed."""
        if decision.workload.meta.uid in self._cache.infos:
            self._cache.assume(decision, decided_at)

    def confirm(self, uid: str) -> None:
        """Stop assuming a Workload's decision. Pass in its latest record first."""
        self._cache.confirm(uid)

    def pass_time(self, now: float) -> None:
        """Set the clock. `has_work` and `cycle` do too, so call this only ahead of a question."""
        self._hierarchy.refresh()
        self._cache.pass_time(now)
        self._reservations.pass_time()

    def has_work(self, now: float) -> bool:
        """Say whether `cycle` has anything to do."""
        self.pass_time(now)
        return (
            bool(self._queues.due or self._cache.due_evictions)
            or self._reservations.has_work()
            or self._sample_is_due(now)
            or self._objects.nodes.has_work(now)
        )

    def next_wake(self) -> float | None:
        """Return the time at which there will be work even if nothing changes."""
        return earliest(
            self._next_sample,
            self._objects.nodes.next_wake(),
            self._cache.protections.next_end(),
            self._reservations.next_wake(),
        )

    def cycle(self, now: float) -> list[Decision]:
        """Run one scheduling cycle, and return its decisions, which are already assumed.

        Deferred evictions come first. Then comes the second pass, since Workloads that have quota
        get nodes before those that are pending.
        """
        self.pass_time(now)
        if self._sample_is_due(now):
            self._sample_usage(now)
        deferred = self._cache.take_due_evictions(now)
        second_pass = list(self._objects.nodes.run_second_pass(now, self._cache.assumed))
        for decision in second_pass:
            self._cache.assume(decision, now)
        if freed := self._objects.nodes.take_freed_flavors():
            for queue in self._hierarchy.topology_queues:
                if not queue.topology_flavors.isdisjoint(freed):
                    self._queues.mark_due(queue.tree, released=True)
        self._reservations.refresh()
        cycle, trees = Cycle(self._objects, self._cache, self._queues, now), self._next_trees()
        decisions = cycle.run(trees)
        if trees:
            self._competing_for_nodes = cycle.trees_competing_for_nodes
        return [*deferred, *second_pass, *decisions]

    def pending_reason(self, uid: str) -> PendingReason | None:
        """Return why a queued Workload has no quota, or None if no reason is known yet."""
        info, eq_class = self._find_pending(uid)
        if info is None or eq_class is None or not eq_class.awaits_first_quota:
            return None
        local_queue = eq_class.local_queue
        if local_queue.obstacle:
            return pending_reason_for([local_queue.obstacle])
        reason = (
            info.pending_reason
            or eq_class.pending_reason
            or (local_queue.queue.reason_behind_head if local_queue.queue else None)
        )
        # This needs no evaluation, and its owner can mend it while the head blocks the queue.
        if reason and (fault := device_obstacle(eq_class.requests)):
            return pending_reason_for([fault])
        if reason and info.reserved_in and not info.preemption:
            # The start is left out, since each move of it would cost a write.
            note = "room is held for it, since it has waited for its queue's pykueue/reserve-after"
            return reason._replace(message=f"{reason.message}; {note}")
        return reason

    def explain(self, uid: str) -> Explanation | None:
        """Evaluate a queued Workload or growth afresh. Return None for any other Workload."""
        self._refresh()
        info, eq_class = self._find_pending(uid)
        if info is None or eq_class is None or eq_class.pending_for is PendingFor.REQUEUE:
            return None
        unready = [self._cache.infos[each] for each in sorted(self._cache.unready)]
        return explain(self._objects, info, eq_class, unready)

    def explain_if_never(
        self, workload: Workload, demand: tuple[EffectiveRequests, ...]
    ) -> Explanation | None:
        """Explain a Workload that is not stored, or return None if it could start some day."""
        info = WorkloadInfo(workload, demand, blocked=False)
        info.replaces = self._cache.slices.replaced(info)
        return explain_if_never(self._objects, self._local_queue(workload.local_queue), info)

    def equal_explanations(self) -> EqualExplanations:
        """Return a way to explain many Workloads, with one evaluation for equal ones."""
        self._refresh()
        return EqualExplanations(self._objects, self._cache.infos, self.explain)

    def protected_until(self, uid: str) -> float:
        """Return until when a Workload may not be preempted: infinity for ever, and 0 if it may."""
        info = self._cache.infos.get(uid)
        return info.reservation.protected_until if info and info.reservation else 0

    def advance_reservation(self, cluster_queue: str) -> AdvanceReservation | None:
        """Return a ClusterQueue's reservation, which the caller may read until the next change."""
        return self.reservation_questions().of_queue(cluster_queue)

    def reservation_questions(self) -> ReservationQuestions:
        """Return a way to ask who has a reservation, what it waits for and what can delay it."""
        self._refresh()
        infos = self._cache.infos
        return ReservationQuestions(self._objects, self._hierarchy, infos, self._reservations)

    def running(self, uid: str) -> RunningWorkload | None:
        """Return a way to ask whether a Workload that has quota may run longer, or may grow."""
        self._refresh()
        info = self._cache.infos.get(uid)
        if info is None or info.reservation is None:
            return None
        queues = self._hierarchy.topology_queues
        return RunningWorkload(info.reservation, self._reservations, self._objects.nodes, queues)

    def second_pass_failure(self, uid: str) -> PlacementFailure | None:
        """Return why a Workload that got its quota before its nodes cannot be placed now."""
        info = self._cache.infos.get(uid)
        admission = info.workload.admission if info else None
        if info is None or admission is None or not admission.awaits_topology:
            return None
        placed = self._objects.nodes.place(info.workload, info.demand, admission.assignments)
        return placed if isinstance(placed, PlacementFailure) else None

    def what_if(self, uid: str) -> WhatIf | None:
        """Return a way to ask more about a Workload that is pending."""
        self._refresh()
        info, eq_class = self._find_pending(uid)
        return (
            WhatIf(self._objects, self._hierarchy, self._cache.infos, info)
            if info and eq_class
            else None
        )

    def copy(self, now: float) -> SchedulerCopy:
        """Return a copy on which changes can be tried. It costs nothing until one is."""
        self._refresh()
        return SchedulerCopy(self._objects, self._hierarchy, self._cache, now)

    def prospects(self) -> Prospects:
        """Return a way to ask which pending Workloads could ever start, and in which order."""
        self._refresh()
        return Prospects(self._objects, self._hierarchy, self._cache.infos)

    def local_queue_obstacle(self, local_queue: Key) -> Obstacle | None:
        """Return what keeps all Workloads of a LocalQueue from being evaluated, if anything."""
        return self._local_queue(local_queue).obstacle

    def take_changes(self) -> Changes:
        """Return what may have a new pending reason or report since the last call."""
        self._hierarchy.refresh()
        changes, self._queues.changes = self._queues.changes, Changes()
        return changes

    def cluster_queue_report(self, name: str) -> QueueReport:
        return reports.cluster_queue_report(self._queue(name), self._fair_sharing)

    def local_queue_report(self, key: Key) -> QueueReport:
        return reports.local_queue_report(self._local_queue(key))

    def cohort_report(self, name: str) -> CohortReport:
        self._hierarchy.refresh()
        cohort = self._hierarchy.cohorts.get(name) or QuotaNode(name)
        return reports.cohort_report(cohort, self._fair_sharing)

    def quota_nodes(self) -> list[QuotaNode]:
        """Return every cohort and ClusterQueue. The caller must not change them."""
        self._hierarchy.refresh()
        queues = (queue for queue in self._hierarchy.queues.values() if queue.record)
        return [*self._hierarchy.cohorts.values(), *queues]

    def quota_of(self, cluster_queue: str) -> QuotaNode | None:
        """Return a ClusterQueue's quota and usage. The caller must not change them."""
        queue = self._queue(cluster_queue)
        return queue if queue.record else None

    def cohort_names(self) -> list[str]:
        self._hierarchy.refresh()
        return sorted(self._hierarchy.cohorts)

    def exact_share(self, name: str, cohort: bool = False) -> float:
        """Return the weighted share of a ClusterQueue or a cohort, before rounding."""
        self._hierarchy.refresh()
        node = self._hierarchy.cohorts.get(name) if cohort else self._hierarchy.queues.get(name)
        share = node.share() if node else Share()
        return inf if share.zero_weight else share.value

    def skipped_preemptions(self, cluster_queue: str) -> int:
        """Return how many of a ClusterQueue's preemptors were skipped in its last cycle."""
        return self._queue(cluster_queue).skipped_preemptions

    def past_usage(self, local_queue: Key) -> float:
        """Return the figure by which admission fair sharing orders LocalQueues."""
        return self._local_queue(local_queue).past_usage

    def pending(self, cluster_queue: str) -> Iterator[Workload]:
        """Yield a ClusterQueue's pending Workloads in queue order, until the next change."""
        self._refresh()
        return reports.pending_in_order(self._queue(cluster_queue))

    def waiting_since(self, cluster_queue: str) -> float | None:
        """Return when the longest wait in a ClusterQueue began, but for what can never start."""
        prospects, since = self.prospects(), inf
        for eq_class in yielding(self._queue(cluster_queue).classes()):
            if not prospects.is_never(eq_class):
                since = reports.earliest_wait(eq_class, since)
        return None if since == inf else since

    def _refresh(self) -> None:
        """Bring all that is derived up to date, as a cycle would."""
        self._hierarchy.refresh()
        self._reservations.refresh()

    def _find_pending(self, uid: str) -> tuple[WorkloadInfo | None, EquivalenceClass | None]:
        """Return a Workload, if it is known, and its equivalence class, if it is in a queue."""
        self._hierarchy.refresh()
        info = self._cache.infos.get(uid)
        return info, info.equivalence_class if info else None

    def _queue(self, name: str) -> ClusterQueueState:
        self._hierarchy.refresh()
        return self._hierarchy.queues.get(name) or ClusterQueueState(name)

    def _local_queue(self, key: Key) -> LocalQueueState:
        self._hierarchy.refresh()
        return self._hierarchy.find_local_queue(key) or LocalQueueState(
            key, Obstacle(Cause.NO_LOCAL_QUEUE, key[1])
        )

    def _next_trees(self) -> list[CohortTree]:
        """Choose the trees for a cycle, beginning with the one that has been due longest.

        Trees that compete must share a cycle, whether for nodes or for the one admission that
        `blockAdmission` allows.
        """
        trees: dict[CohortTree, None] = {}
        room = QUEUES_PER_CYCLE
        for tree in self._queues.due:
            if room <= 0 and not self._cache.blocks_admission:
                break
            trees[tree] = None
            room -= len(tree.pending_queues)
        # Separate trees may use the same nodes.
        if any(queue.topology_flavors for tree in trees for queue in tree.pending_queues):
            due = self._queues.due
            trees |= {
                queue.tree: None for queue in self._hierarchy.topology_queues if queue.tree in due
            }
        return list(trees | self._competing_for_nodes) if trees else []

    def _sample_is_due(self, now: float) -> bool:
        return self._next_sample is not None and now >= self._next_sample

    def _sample_usage(self, now: float) -> None:
        assert self._hierarchy.usage_settings
        self._next_sample = now + max(1, self._hierarchy.usage_settings.sampling_interval)
        by_namespace = self._hierarchy.local_queues.values()
        for local_queue in yielding(chain.from_iterable(each.values() for each in by_namespace)):
            if local_queue.history and local_queue.history.sample(
                local_queue.totals.admitted_usage, now
            ):
                self._queues.changes.local_queues.add(local_queue.key)
                if local_queue.queue and local_queue.queue.pending.by_usage:
                    self._queues.mark_due(local_queue.queue.tree)

    def _observe_cluster_queue(self, old: Any, new: Any) -> None:
        queue = self._hierarchy.queue((new or old).meta.name)
        min_run_time = queue.spec.annotations.min_run_time
        if new is None or new.spec.annotations.reserve_after is None:
            self._cache.put_first(queue, None)
        self._hierarchy.set_cluster_queue(queue.name, new)
        if queue.spec.annotations.min_run_time != min_run_time:
            self._cache.reconsider_running(queue)

    def _observe_priority_class(self, old: Any, new: Any) -> None:
        name, classes = (new or old).meta.name, self._objects.non_preemptible_classes
        if is_non_preemptible(new) != (name in classes):
            classes ^= {name}
            self._cache.reconsider_class(name)

    def _observe_local_queue(self, old: Any, new: Any) -> None:
        self._hierarchy.set_local_queue((new or old).meta.key, new)

    def _observe_cohort(self, old: Any, new: Any) -> None:
        if _differ(old, new, "parent", "resource_groups", "weight"):
            self._hierarchy.set_cohort((new or old).meta.name, new)

    def _observe_flavor(self, old: Any, new: Any) -> None:
        name = _store(self._objects.flavors, old, new)
        if _differ(old, new, "node_labels", "taints", "tolerations", "topology"):
            self._mark_queues(lambda queue: name in queue.spec.flavors)

    def _observe_topology(self, old: Any, new: Any) -> None:
        name, topology_of = _store(self._objects.topologies, old, new), self._objects.topology_of
        if _differ(old, new, "levels"):
            self._mark_queues(lambda queue: name in map(topology_of, queue.spec.flavors))

    def _observe_check(self, old: Any, new: Any) -> None:
        name = _store(self._objects.checks, old, new)
        if _differ(old, new, "controller", "active"):
            self._mark_queues(lambda queue: name in queue.spec.checks)

    def _observe_namespace(self, old: Any, new: Any) -> None:
        name = _store(self._objects.namespaces, old, new)
        if not (old and new) or old.meta.labels != new.meta.labels:
            self._hierarchy.reconsider_namespace(name)

    def _mark_queues(self, affected: Callable[[ClusterQueueState], bool]) -> None:
        for queue in filter(affected, yielding(self._hierarchy.queues.values())):
            self._hierarchy.mark_stale(queue)


def _store(records: dict[str, Any], old: Any, new: Any) -> str:
    """File a record under its name, or remove it, and return the name."""
    name: str = (new or old).meta.name
    if new:
        records[name] = new
    else:
        records.pop(name, None)
    return name


def _differ(old: Any, new: Any, *fields: str) -> bool:
    """Say whether an object has come or gone, or one of these fields has changed."""
    return not (old and new) or any(getattr(old, name) != getattr(new, name) for name in fields)
