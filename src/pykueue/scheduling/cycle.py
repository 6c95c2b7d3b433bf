"""One scheduling cycle: judge the head of each queue, then serve those heads in order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pykueue.api import kueue_messages, names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.admission import Admission, PodSetAssignment
from pykueue.core.decisions import Amend, Decision, Evict, PreemptedBy, Reserve
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.pending import EVALUATE_NOW
from pykueue.scheduling.cache.queue_manager import QueueManager
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    CohortTree,
    PendingPreemption,
    Reservation,
    WorkloadInfo,
)
from pykueue.scheduling.cache.workloads import WorkloadCache
from pykueue.scheduling.earmarks import Earmarks
from pykueue.scheduling.evaluator import Evaluation, EvaluationMode, EvaluationResult, Evaluator
from pykueue.scheduling.failure import SchedulerFailure
from pykueue.scheduling.order import Nomination, in_order
from pykueue.scheduling.preemption.loop_guard import may_preempt, record_preemption
from pykueue.scheduling.preemption.search import Victim, remove
from pykueue.scheduling.reasons import Cause, Obstacle, pending_reason_for
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.trial import Trial

# A longer lane keeps its message while only usage moves, since a change is a write for each member.
LARGEST_CLASS_UPDATED = 16


class Cycle:
    def __init__(
        self, objects: ClusterObjects, cache: WorkloadCache, queues: QueueManager, now: float
    ) -> None:
        self._objects, self._cache, self._queues, self._now = objects, cache, queues, now
        self._trial = Trial()
        self._earmarks: defaultdict[CohortTree, Earmarks] = defaultdict(
            lambda: Earmarks(self._trial)
        )
        self._served: set[Nomination] = set()
        self._skipped: list[Nomination] = []
        self._admitted_in: set[CohortTree] = set()
        self._nodes_taken = self._nodes_promised = False
        self._evictions: list[Evict] = []
        self._decisions: list[Decision] = []
        self._current: WorkloadInfo | None = None
        self.node_rivals: dict[
            CohortTree, None
        ] = {}  # trees that promised nodes, or lost to a promise

    def run(self, trees: Iterable[CohortTree]) -> list[Decision]:
        try:
            return self._run(trees)
        except Exception as error:
            if self._current is None:
                raise
            raise SchedulerFailure(WORKLOAD, self._current.workload.meta.key) from error

    def _run(self, trees: Iterable[CohortTree]) -> list[Decision]:
        nominations = [each for tree in trees for each in self._nominate(tree)]
        with self._trial:
            for nomination in in_order(nominations, self._objects.settings):
                self._serve(nomination)
                self._current = None
            for nomination in self._skipped:
                self._reconsider(nomination)
                self._current = None
        evictions = [each for each in self._evictions if self._cache.evict(each, self._now)]
        return [*self._decisions, *evictions]

    def _nominate(self, tree: CohortTree) -> list[Nomination]:
        released, tree.released = tree.released, False
        for queue in list(tree.pending_queues):
            for info in queue.pending.awaiting_release() if released else ():
                assert info.equivalence_class
                self._queues.set_triggers(info.equivalence_class, EVALUATE_NOW)
        self._queues.due.pop(tree, None)
        nominations: list[Nomination] = []
        for queue in list(tree.pending_queues):
            queue.skipped_preemptions = 0
            nominations += self._heads(queue)
            self._current = None
            if not (queue.pending or queue.preemptors):
                del tree.pending_queues[queue]
        by_uid = {each.info.uid: each for each in nominations}
        for each in nominations:
            evicted = each.info.preemption.evicted if each.info.preemption else ()
            for uid in filter(by_uid.__contains__, evicted):
                # One that now outranks its preemptor must not also wait for it.
                if not (each.yields and by_uid[uid].queue is each.queue):
                    by_uid[uid].served_after.append(each)
        return nominations

    def _heads(self, queue: ClusterQueueState) -> Iterator[Nomination]:
        """A preemptor stays at the head of its queue, except for those who outrank it."""
        infos = sorted(queue.preemptors, key=queue.sort_key)
        head = queue.pending.head(queue.available)
        if head and head not in queue.preemptors and all(_outranks(queue, head, e) for e in infos):
            infos.insert(0, head)
        if queue.blocked_head and queue.blocked_head not in infos:
            self._queues.set_reason(queue.blocked_head, None)
            queue.blocked_head = None
        ahead: list[Nomination] = []
        for info in infos:
            assert info.equivalence_class and info.rank
            self._current = info
            evaluator = Evaluator(self._objects, queue, info.equivalence_class, info)
            evaluation = self._standing_verdict(info, queue, evaluator) or evaluator.evaluate()
            nomination = Nomination(
                info, info.equivalence_class, info.rank, queue, evaluator, evaluation, ahead[-1:]
            )
            nomination.yields = info is not infos[0] and not infos[0].preemption
            if not evaluation.can_start:
                self._turn_down(nomination)
            if evaluation.can_start or evaluation.result is EvaluationResult.NO_VICTIMS:
                ahead.append(nomination)
                yield nomination
            if not evaluation.can_start and _keeps_its_place(nomination):
                # No room is held for those who could not start even if they had it.
                for behind in infos[infos.index(info) + 1 :]:
                    self._drop_claim(behind, queue)
                return

    def _standing_verdict(
        self, info: WorkloadInfo, queue: ClusterQueueState, evaluator: Evaluator
    ) -> Evaluation | None:
        """A preemptor keeps its plan while that works, so that it evicts nobody on top."""
        if info.preemption is None or info.preemption.tree is not queue.tree:
            return None
        plan = info.preemption.evaluation
        current = ((each.reservation.info.reservation, each.reason) for each in plan.victims)
        victims = tuple(
            Victim(reservation, reason) for reservation, reason in current if reservation
        )
        reservations = [victim.reservation for victim in victims]
        if not victims or not all(each.is_releasing for each in reservations):
            return None
        if evaluator.evaluate(EvaluationMode.NO_PREEMPTION).can_start:
            return None
        plan = plan._replace(victims=victims)
        return plan if self._placed_without(reservations, queue, evaluator, plan) else None

    def _placed_without(
        self,
        victims: Sequence[Reservation],
        queue: ClusterQueueState,
        evaluator: Evaluator,
        evaluation: Evaluation,
    ) -> tuple[PodSetAssignment, ...] | None:
        nodes = self._objects.nodes if evaluation.needs_nodes else None
        others = [each.info.uid for each in self._earmarks[queue.tree].victims] if nodes else []
        with Trial() as trial:
            for uid in others:
                self._objects.nodes.try_usage(trial, uid, -1)
            for victim in victims:
                remove(trial, victim, nodes)
            placed = (
                evaluator.place(evaluation.assignment)
                if queue.has_room(evaluation.assignment.usage)
                else None
            )
        return None if isinstance(placed, PlacementFailure) else placed

    def _serve(self, nomination: Nomination) -> None:
        if nomination in self._served:
            return
        self._served.add(nomination)
        for earlier in nomination.served_after:
            self._serve(earlier)
        self._current = nomination.info
        queue, evaluation = nomination.queue, nomination.evaluation
        if evaluation.result is EvaluationResult.NO_VICTIMS:
            # A queue that can reclaim from anyone loses nothing by lending in the meantime.
            if queue.spec.reclaim_within_cohort != "Any":
                self._earmarks[queue.tree].add_within_limits(queue, evaluation.assignment)
                self._earmark(nomination, evaluation.pod_sets)
        elif not (
            self._preempt(nomination) if evaluation.victims else self._admit(nomination, evaluation)
        ):
            self._skipped.append(nomination)
            queue.skipped_preemptions += bool(evaluation.victims)

    def _admit(self, nomination: Nomination, evaluation: Evaluation) -> bool:
        queue, info, assignment = nomination.queue, nomination.info, evaluation.assignment
        earmarks = self._earmarks[queue.tree]
        is_victim = info.reservation is not None and info.reservation.removed_in_trial
        if is_victim or not earmarks.has_room(queue, assignment.usage):
            return False
        placed: tuple[PodSetAssignment, ...] | PlacementFailure = evaluation.pod_sets
        if evaluation.needs_nodes and (self._nodes_taken or self._nodes_promised):
            placed = nomination.evaluator.place(assignment)
        if isinstance(placed, PlacementFailure):
            return False
        if self._cache.unready and not nomination.equivalence_class.grows:
            self._stall(nomination, Obstacle(Cause.PODS_NOT_READY))
        elif nomination.yields:
            earmarks.add(queue, assignment.usage)
            self._earmark(nomination, placed)
        else:
            workload, admission = info.workload, Admission(queue.name, placed)
            if nomination.equivalence_class.grows:
                self._assume(Amend(workload, admission, workload.unhealthy_nodes))
            else:
                self._assume(Reserve(workload, admission))
            self._admitted_in.add(queue.tree)
            self._nodes_taken |= evaluation.needs_nodes
        return True

    def _preempt(self, nomination: Nomination) -> bool:
        queue, info, evaluation = nomination.queue, nomination.info, nomination.evaluation
        # An Amend of this cycle replaces its Workload's holding.
        victims = [
            each.reservation.info.reservation or each.reservation for each in evaluation.victims
        ]
        if any(victim.removed_in_trial for victim in victims):
            return False
        placed = self._placed_without(victims, queue, nomination.evaluator, evaluation)
        if placed is None:
            return False
        self._earmark(nomination, placed)
        if nomination.yields:
            leaving = (each for each in victims if each.is_releasing)
            self._earmarks[queue.tree].add_preemption(queue, evaluation.assignment.usage, leaving)
            return True
        self._earmarks[queue.tree].add_preemption(queue, evaluation.assignment.usage, victims)
        record_preemption(info, victims, self._now)
        evicted = dict(info.preemption.evicted if info.preemption else ())
        evicted |= {each.info.uid: each.info.releases for each in victims}
        info.preemption = PendingPreemption(evaluation, evicted, queue.tree)
        queue.preemptors[info] = None
        for reservation, (_, reason) in zip(victims, evaluation.victims, strict=True):
            if not reservation.is_releasing:
                self._evictions.append(_eviction(reservation, reason, nomination))
        pending = Obstacle(Cause.PREEMPTING, str(len(victims)))
        self._stall(nomination, *evaluation.assignment.obstacles, pending)
        return True

    def _reconsider(self, nomination: Nomination) -> None:
        """A head that lost its room tries again: in the next cycle if there is news, else now."""
        tree, self._current = nomination.queue.tree, nomination.info
        if tree in self._admitted_in or (self._nodes_taken and nomination.evaluation.needs_nodes):
            self._queues.mark_due(tree)
            return
        evaluation = nomination.evaluator.evaluate(EvaluationMode.NO_PREEMPTION)
        if nomination.info.preemption or not (
            evaluation.can_start and self._admit(nomination, evaluation)
        ):
            if nomination.evaluation.needs_nodes and self._nodes_promised:
                self.node_rivals[tree] = None
            if not (
                self._is_passing(tree)
                and (nomination.info.pending_reason or nomination.equivalence_class.pending_reason)
            ):
                self._stall(nomination, Obstacle(Cause.EARMARKED))

    def _turn_down(self, nomination: Nomination) -> None:
        info, eq_class, queue = nomination.info, nomination.equivalence_class, nomination.queue
        obstacles = nomination.evaluation.assignment.obstacles
        self._drop_claim(info, queue)
        if _keeps_its_place(nomination):
            self._stall(nomination, *obstacles)
            return
        is_its_own = any(
            each.placement_failure and each.placement_failure.is_workload_specific
            for each in obstacles
        )
        if not info.has_own_class and (is_its_own or not may_preempt(info)):
            self._cache.give_own_class(info)  # the rest of its lane may still fit, or preempt
            return
        if info is eq_class.first:
            self._queues.set_triggers(
                eq_class, nomination.evaluator.triggers(nomination.evaluation)
            )
        self._queues.set_reason(info, None)
        if eq_class.pending_reason is None or len(eq_class.ranks) <= LARGEST_CLASS_UPDATED:
            before, eq_class.pending_reason = eq_class.pending_reason, pending_reason_for(obstacles)
            if before is None or not kueue_messages.differ_only_in_figures(
                before.message, eq_class.pending_reason.message
            ):
                self._queues.report_changed([eq_class])

    def _drop_claim(self, info: WorkloadInfo, queue: ClusterQueueState) -> None:
        if info.preemption:
            info.preemption = None
            del queue.preemptors[info]
            self._queues.set_reason(info, None)
            self._queues.mark_due(queue.tree)

    def _stall(self, nomination: Nomination, *obstacles: Obstacle) -> None:
        """It stays at the head of its queue, so those behind it are not judged."""
        queue, reason = nomination.queue, pending_reason_for(obstacles)
        self._queues.set_reason(nomination.info, reason)
        if not nomination.info.preemption:
            queue.blocked_head = nomination.info
        blocked = obstacles[0].cause is Cause.PODS_NOT_READY and not queue.spec.strict_fifo
        lasts = blocked or queue.spec.strict_fifo or not self._is_passing(queue.tree)
        stall = reason if blocked else pending_reason_for([Obstacle(Cause.BEHIND, queue.name)])
        if lasts and queue.reason_behind_head != stall:
            queue.reason_behind_head = stall
            self._queues.report_changed(
                eq_class for eq_class in queue.classes() if eq_class.pending_reason is None
            )

    def _is_passing(self, tree: CohortTree) -> bool:
        """A hold-up that will clear by itself is not worth a write for each Workload."""
        moving = tree in self._queues.due or tree in self.node_rivals
        return moving or bool(self._earmarks[tree].victims)

    def _earmark(self, nomination: Nomination, placed: tuple[PodSetAssignment, ...]) -> None:
        if nomination.evaluation.needs_nodes:
            info = nomination.info
            self._objects.nodes.earmark(self._trial, info.workload, info.demand, placed)
            self._nodes_promised = True
            self.node_rivals[nomination.queue.tree] = None

    def _assume(self, decision: Decision) -> None:
        self._cache.assume(decision, self._now)
        self._decisions.append(decision)


def _outranks(queue: ClusterQueueState, info: WorkloadInfo, other: WorkloadInfo) -> bool:
    more_urgent = info.workload.priority > other.workload.priority
    return more_urgent and queue.sort_key(info) < queue.sort_key(other)


def _keeps_its_place(nomination: Nomination) -> bool:
    unfit = nomination.evaluation.result is EvaluationResult.REJECTED
    return (
        nomination.queue.spec.strict_fifo and not unfit and not nomination.equivalence_class.grows
    )


def _eviction(victim: Reservation, reason: str, preemptor: Nomination) -> Evict:
    workload, queue = preemptor.info.workload, preemptor.queue
    message = kueue_messages.PREEMPTED.format(
        uid=workload.meta.uid,
        job_uid=workload.meta.labels.get(names.JOB_UID_LABEL) or "UNKNOWN",
        cause=kueue_messages.PREEMPTION_CAUSES[reason],
        preemptor_path=_path(queue),
        preemptee_path=_path(victim.queue),
    )
    preemption = PreemptedBy(reason, workload, queue.name)
    return Evict(victim.info.workload, "Preempted", message, preemption)


def _path(queue: ClusterQueueState) -> str:
    """From the root cohort down."""
    return "".join(f"/{node.name}" for node in reversed(list(queue.path())))
