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
        self, catalog: ClusterObjects, ledger: WorkloadCache, agenda: QueueManager, now: float
    ) -> None:
        self._objects, self._cache, self._queues, self._now = catalog, ledger, agenda, now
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
        contenders = [each for tree in trees for each in self._nominate(tree)]
        with self._trial:
            for contender in in_order(contenders, self._objects.settings):
                self._serve(contender)
                self._current = None
            for contender in self._skipped:
                self._reconsider(contender)
                self._current = None
        evictions = [each for each in self._evictions if self._cache.evict(each, self._now)]
        return [*self._decisions, *evictions]

    def _nominate(self, tree: CohortTree) -> list[Nomination]:
        released, tree.released = tree.released, False
        for queue in list(tree.pending_queues):
            for entry in queue.pending.awaiting_release() if released else ():
                assert entry.equivalence_class
                self._queues.set_triggers(entry.equivalence_class, EVALUATE_NOW)
        self._queues.due.pop(tree, None)
        contenders: list[Nomination] = []
        for queue in list(tree.pending_queues):
            queue.skipped_preemptions = 0
            contenders += self._heads(queue)
            self._current = None
            if not (queue.pending or queue.preemptors):
                del tree.pending_queues[queue]
        by_uid = {each.info.uid: each for each in contenders}
        for each in contenders:
            displaced = each.info.preemption.evicted if each.info.preemption else ()
            for uid in filter(by_uid.__contains__, displaced):
                # One that now outranks its preemptor must not also wait for it.
                if not (each.yields and by_uid[uid].queue is each.queue):
                    by_uid[uid].served_after.append(each)
        return contenders

    def _heads(self, queue: ClusterQueueState) -> Iterator[Nomination]:
        """A preemptor stays at the head of its queue, except for those who outrank it."""
        entries = sorted(queue.preemptors, key=queue.sort_key)
        head = queue.pending.head(queue.available)
        if (
            head
            and head not in queue.preemptors
            and all(_outranks(queue, head, e) for e in entries)
        ):
            entries.insert(0, head)
        if queue.blocked_head and queue.blocked_head not in entries:
            self._queues.set_reason(queue.blocked_head, None)
            queue.blocked_head = None
        ahead: list[Nomination] = []
        for entry in entries:
            assert entry.equivalence_class and entry.rank
            self._current = entry
            judge = Evaluator(self._objects, queue, entry.equivalence_class, entry)
            verdict = self._standing_verdict(entry, queue, judge) or judge.evaluate()
            contender = Nomination(
                entry, entry.equivalence_class, entry.rank, queue, judge, verdict, ahead[-1:]
            )
            contender.yields = entry is not entries[0] and not entries[0].preemption
            if not verdict.can_start:
                self._turn_down(contender)
            if verdict.can_start or verdict.result is EvaluationResult.NO_VICTIMS:
                ahead.append(contender)
                yield contender
            if not verdict.can_start and _keeps_its_place(contender):
                # No room is held for those who could not start even if they had it.
                for behind in entries[entries.index(entry) + 1 :]:
                    self._drop_claim(behind, queue)
                return

    def _standing_verdict(
        self, entry: WorkloadInfo, queue: ClusterQueueState, judge: Evaluator
    ) -> Evaluation | None:
        """A preemptor keeps its plan while that works, so that it evicts nobody on top."""
        if entry.preemption is None or entry.preemption.tree is not queue.tree:
            return None
        plan = entry.preemption.evaluation
        current = ((each.reservation.info.reservation, each.reason) for each in plan.victims)
        victims = tuple(Victim(holding, reason) for holding, reason in current if holding)
        holdings = [victim.reservation for victim in victims]
        if not victims or not all(each.is_releasing for each in holdings):
            return None
        if judge.evaluate(EvaluationMode.NO_PREEMPTION).can_start:
            return None
        plan = plan._replace(victims=victims)
        return plan if self._placed_without(holdings, queue, judge, plan) else None

    def _placed_without(
        self,
        victims: Sequence[Reservation],
        queue: ClusterQueueState,
        judge: Evaluator,
        verdict: Evaluation,
    ) -> tuple[PodSetAssignment, ...] | None:
        nodes = self._objects.nodes if verdict.needs_nodes else None
        others = [each.info.uid for each in self._earmarks[queue.tree].victims] if nodes else []
        with Trial() as trial:
            for uid in others:
                self._objects.nodes.try_usage(trial, uid, -1)
            for victim in victims:
                remove(trial, victim, nodes)
            placed = (
                judge.place(verdict.assignment)
                if queue.has_room(verdict.assignment.usage)
                else None
            )
        return None if isinstance(placed, PlacementFailure) else placed

    def _serve(self, contender: Nomination) -> None:
        if contender in self._served:
            return
        self._served.add(contender)
        for earlier in contender.served_after:
            self._serve(earlier)
        self._current = contender.info
        queue, verdict = contender.queue, contender.evaluation
        if verdict.result is EvaluationResult.NO_VICTIMS:
            # A queue that can reclaim from anyone loses nothing by lending in the meantime.
            if queue.spec.reclaim_within_cohort != "Any":
                self._earmarks[queue.tree].add_within_limits(queue, verdict.assignment)
                self._earmark(contender, verdict.pod_sets)
        elif not (self._preempt(contender) if verdict.victims else self._admit(contender, verdict)):
            self._skipped.append(contender)
            queue.skipped_preemptions += bool(verdict.victims)

    def _admit(self, contender: Nomination, verdict: Evaluation) -> bool:
        queue, entry, choice = contender.queue, contender.info, verdict.assignment
        promises = self._earmarks[queue.tree]
        is_victim = entry.reservation is not None and entry.reservation.removed_in_trial
        if is_victim or not promises.has_room(queue, choice.usage):
            return False
        placed: tuple[PodSetAssignment, ...] | PlacementFailure = verdict.pod_sets
        if verdict.needs_nodes and (self._nodes_taken or self._nodes_promised):
            placed = contender.evaluator.place(choice)
        if isinstance(placed, PlacementFailure):
            return False
        if self._cache.unready and not contender.equivalence_class.grows:
            self._stall(contender, Obstacle(Cause.PODS_NOT_READY))
        elif contender.yields:
            promises.add(queue, choice.usage)
            self._earmark(contender, placed)
        else:
            workload, admission = entry.workload, Admission(queue.name, placed)
            if contender.equivalence_class.grows:
                self._assume(Amend(workload, admission, workload.unhealthy_nodes))
            else:
                self._assume(Reserve(workload, admission))
            self._admitted_in.add(queue.tree)
            self._nodes_taken |= verdict.needs_nodes
        return True

    def _preempt(self, contender: Nomination) -> bool:
        queue, entry, verdict = contender.queue, contender.info, contender.evaluation
        # An Amend of this cycle replaces its Workload's holding.
        victims = [
            each.reservation.info.reservation or each.reservation for each in verdict.victims
        ]
        if any(victim.removed_in_trial for victim in victims):
            return False
        placed = self._placed_without(victims, queue, contender.evaluator, verdict)
        if placed is None:
            return False
        self._earmark(contender, placed)
        if contender.yields:
            leaving = (each for each in victims if each.is_releasing)
            self._earmarks[queue.tree].add_preemption(queue, verdict.assignment.usage, leaving)
            return True
        self._earmarks[queue.tree].add_preemption(queue, verdict.assignment.usage, victims)
        record_preemption(entry, victims, self._now)
        displaced = dict(entry.preemption.evicted if entry.preemption else ())
        displaced |= {each.info.uid: each.info.releases for each in victims}
        entry.preemption = PendingPreemption(verdict, displaced, queue.tree)
        queue.preemptors[entry] = None
        for holding, (_, reason) in zip(victims, verdict.victims, strict=True):
            if not holding.is_releasing:
                self._evictions.append(_eviction(holding, reason, contender))
        pending = Obstacle(Cause.PREEMPTING, str(len(victims)))
        self._stall(contender, *verdict.assignment.obstacles, pending)
        return True

    def _reconsider(self, contender: Nomination) -> None:
        """A head that lost its room tries again: in the next cycle if there is news, else now."""
        tree, self._current = contender.queue.tree, contender.info
        if tree in self._admitted_in or (self._nodes_taken and contender.evaluation.needs_nodes):
            self._queues.mark_due(tree)
            return
        verdict = contender.evaluator.evaluate(EvaluationMode.NO_PREEMPTION)
        if contender.info.preemption or not (verdict.can_start and self._admit(contender, verdict)):
            if contender.evaluation.needs_nodes and self._nodes_promised:
                self.node_rivals[tree] = None
            if not (
                self._is_passing(tree)
                and (contender.info.pending_reason or contender.equivalence_class.pending_reason)
            ):
                self._stall(contender, Obstacle(Cause.EARMARKED))

    def _turn_down(self, contender: Nomination) -> None:
        entry, lane, queue = contender.info, contender.equivalence_class, contender.queue
        obstacles = contender.evaluation.assignment.obstacles
        self._drop_claim(entry, queue)
        if _keeps_its_place(contender):
            self._stall(contender, *obstacles)
            return
        is_its_own = any(
            each.placement_failure and each.placement_failure.is_workload_specific
            for each in obstacles
        )
        if not entry.has_own_class and (is_its_own or not may_preempt(entry)):
            self._cache.give_own_class(entry)  # the rest of its lane may still fit, or preempt
            return
        if entry is lane.first:
            self._queues.set_triggers(lane, contender.evaluator.triggers(contender.evaluation))
        self._queues.set_reason(entry, None)
        if lane.pending_reason is None or len(lane.ranks) <= LARGEST_CLASS_UPDATED:
            before, lane.pending_reason = lane.pending_reason, pending_reason_for(obstacles)
            if before is None or not kueue_messages.differ_only_in_figures(
                before.message, lane.pending_reason.message
            ):
                self._queues.report_changed([lane])

    def _drop_claim(self, entry: WorkloadInfo, queue: ClusterQueueState) -> None:
        if entry.preemption:
            entry.preemption = None
            del queue.preemptors[entry]
            self._queues.set_reason(entry, None)
            self._queues.mark_due(queue.tree)

    def _stall(self, contender: Nomination, *obstacles: Obstacle) -> None:
        """It stays at the head of its queue, so those behind it are not judged."""
        queue, wait = contender.queue, pending_reason_for(obstacles)
        self._queues.set_reason(contender.info, wait)
        if not contender.info.preemption:
            queue.blocked_head = contender.info
        blocked = obstacles[0].cause is Cause.PODS_NOT_READY and not queue.spec.strict_fifo
        lasts = blocked or queue.spec.strict_fifo or not self._is_passing(queue.tree)
        stall = wait if blocked else pending_reason_for([Obstacle(Cause.BEHIND, queue.name)])
        if lasts and queue.reason_behind_head != stall:
            queue.reason_behind_head = stall
            self._queues.report_changed(
                lane for lane in queue.classes() if lane.pending_reason is None
            )

    def _is_passing(self, tree: CohortTree) -> bool:
        """A hold-up that will clear by itself is not worth a write for each Workload."""
        moving = tree in self._queues.due or tree in self.node_rivals
        return moving or bool(self._earmarks[tree].victims)

    def _earmark(self, contender: Nomination, placed: tuple[PodSetAssignment, ...]) -> None:
        if contender.evaluation.needs_nodes:
            entry = contender.info
            self._objects.nodes.earmark(self._trial, entry.workload, entry.demand, placed)
            self._nodes_promised = True
            self.node_rivals[contender.queue.tree] = None

    def _assume(self, decision: Decision) -> None:
        self._cache.assume(decision, self._now)
        self._decisions.append(decision)


def _outranks(queue: ClusterQueueState, entry: WorkloadInfo, other: WorkloadInfo) -> bool:
    more_urgent = entry.workload.priority > other.workload.priority
    return more_urgent and queue.sort_key(entry) < queue.sort_key(other)


def _keeps_its_place(contender: Nomination) -> bool:
    unfit = contender.evaluation.result is EvaluationResult.REJECTED
    return contender.queue.spec.strict_fifo and not unfit and not contender.equivalence_class.grows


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
