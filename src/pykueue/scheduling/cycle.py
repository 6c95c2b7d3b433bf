"""One scheduling cycle: which pending Workloads get quota now, and whom they evict.

The problem
-----------
ClusterQueues in one tree of cohorts share quota, and ClusterQueues with a topology may share nodes.
Each ClusterQueue puts forward its head, which is the first pending Workload that is worth
evaluating. The heads are evaluated independently, so two of them may count on the same free quota
or on the same victim. A cycle settles who gets it.

The steps are those of Kueue's cycle, but two things differ throughout. There is no snapshot: the
cycle works on the live totals of usage. And it writes nothing: it returns decisions, which the
cache *assumes* until their writes are confirmed. An assumed admission is charged, and an assumed
victim counts as *releasing*, so the next cycle need not wait for the API server. A releasing
Workload stays charged until its pods have stopped.

A tree gets a cycle when it is *due*. Anything that could change a head or its chances makes it due,
including an admission by this cycle, or a head that this cycle makes inadmissible.

The steps
---------
1. Requeue. An inadmissible Workload has a *trigger*, which says when it can be a head again. If
   quota or nodes were released since the tree's last cycle, those that wait for any release can.
2. Nominate. Evaluate each head against the same totals. There are five results:
   - FITS, or PREEMPTS victims that were found. It becomes a nomination.
   - NO_VICTIMS: evictions could make it fit, as when it is within its nominal quota, but the
     Workloads that it may evict are too few. It is turned down, and nominated only to earmark.
   - NO_FIT, or REJECTED as invalid or from a namespace that is not selected. It is turned down.
   Under BestEffortFIFO, a head that is turned down becomes inadmissible, along with the Workloads
   that request the same, and the next cycle takes the next Workload. Under StrictFIFO it stays the
   head (but see `blocks_strict_fifo`), and any preemptors behind it lose their room.
   A requeued head that is sure to fail is passed over with no evaluation (`passing_over.py`).
3. Order the nominations: those that borrow least first, or under fair sharing the lowest share
   first; then by priority and age.
4. Process each nomination in that order, and check again that it still has room.
   - FITS: assume its admission, unless `blockAdmission` waits for an earlier one to be ready.
   - PREEMPTS: note the evictions of its victims, and earmark the room for it. It is admitted in a
     later cycle, once they have released their quota.
   - NO_VICTIMS: earmark its request, up to its queue's own limits, so that later nominations do not
     borrow that. This is left out if its queue could reclaim from any borrower anyway. As in Kueue,
     it lasts only under StrictFIFO, where the same head is nominated in every cycle.
   A nomination is skipped if an earlier one took its room or one of its victims.
5. Retry the skipped. If this cycle admitted something in its tree, or on nodes while it needs nodes
   too, it is left to the next cycle, which has the new totals. Otherwise it lost to an earmark, and
   may lose to the same one in every cycle. So it is evaluated again now, beside the earmarks and
   without preemption, since it may fit in another flavor. Failing that, or if it has already
   evicted others, it stays its queue's head, under either queueing strategy.
6. Drop the earmarks, and assume the evictions. They come last so that the reservations, which the
   earmarks refer to, stay as they are until then.

A cycle that has changed nothing leaves its feasible evaluations to the next, and skips the cycles
that would only pass over more heads. A long cycle stops at yield points, during which nothing
changes (`core/turns.py`).

Earmarks
--------
An *earmark* is quota or room on nodes that is kept for a nomination until the cycle ends. It is a
temporary change to the live totals, made in a `Trial`, which undoes it. A preemptor's earmark
charges the preemptor and takes its victims off. So during steps 4 and 5 the totals show the tree as
it will be *after* the preemptions, and that is what `queue.has_room` tests. `Earmarks.has_room`
also tests the tree as it is *now*, with the victims charged and their preemptors not.

Preemptors
----------
A Workload that has evicted others stays pending, with a `PendingPreemption`. It is evaluated in
every cycle of its tree, and earmarks its room again, until it is admitted or turned down. Another
queue's head that comes earlier in step 3 can still take that room. Three rules protect the rest:

- It keeps the same victims while all of them are releasing and that would still make it fit. A new
  search could choose other victims, and evict those as well.
- A victim that is pending again is processed after its preemptor, even if step 3 puts it earlier.
- The rest of its ClusterQueue waits, even under BestEffortFIFO. The exception is a head with a
  higher priority than all the preemptors of that queue, which is nominated before them. More such
  Workloads may be behind that head, so in that cycle the preemptors *give way*: they only earmark,
  and are neither admitted nor evict anyone more.

So a ClusterQueue can have several preemptors, and one cycle may admit more than one of them.

A head whose victims have not had their min-run-time is turned down like any other. It is noted as a
*future preemptor*, for which the evaluator keeps room (`preemption/future.py`).

Advance reservations
--------------------
They are chosen before the cycle (`backfill/`), and the evaluator applies them. Step 4 only checks
that earlier admissions of the cycle have not used up what a nomination found to be spare. A
reserved Workload is first in its priority, and does not wait for a preemptor of that priority.

Growth
------
Running work that wants more pods is a head too, for those pods only (`growth.py`). It is skipped if
its base has become a victim. `blockAdmission` does not apply to it, since its base may be unready
for want of those very pods. A victim's replacement is evicted with it, or would inherit its quota.

Invariants
----------
- An admission fits both now and after this cycle's preemptions.
- A victim serves one preemptor in a cycle.
- When `run` returns or raises, no earmark is left. After an exception, what was assumed before it
  is still counted, so the caller rebuilds the scheduler.

An example
----------
ClusterQueues A and B have 4 CPUs each, C has none, and all three are in one cohort. B runs b1 with
4 CPUs and b2 with 2, so 2 are free. A's head a1 wants 4 and may reclaim. C's head c1 wants 2.

Step 2 finds that a1 PREEMPTS b2, and that c1 FITS: both count on the 2 free CPUs. Step 3 puts a1
first, since c1 borrows. In step 4, a1 earmarks b2's CPUs and the free ones, so c1 is skipped. In
step 5 c1 still does not fit. The cycle returns one decision, the eviction of b2. When b2 has
released its quota, a later cycle finds that a1 FITS, and admits it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from pykueue.api import kueue_messages
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.admission import Admission, PodSetAssignment
from pykueue.core.decisions import Amend, Decision, Evict, Reserve
from pykueue.core.turns import yielding
from pykueue.scheduling.cache.loop_guard import may_preempt, record_preemption
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.queue_manager import QueueManager
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    CohortTree,
    PendingPreemption,
    Reservation,
    Victim,
    WorkloadInfo,
    add_amounts,
)
from pykueue.scheduling.cache.workloads import WorkloadCache
from pykueue.scheduling.earmarks import Earmarks
from pykueue.scheduling.evaluator import Evaluation, EvaluationMode, EvaluationResult, Evaluator
from pykueue.scheduling.failure import SchedulerFailure
from pykueue.scheduling.heads import (
    blocks_strict_fifo,
    heads_of,
    hides_new_reclaimers,
    keeps_from_evaluation,
    may_delay_next_reservation,
    put_victims_after_preemptors,
)
from pykueue.scheduling.order import Nomination, in_order
from pykueue.scheduling.passing_over import failed_head_matters, is_out_of_reach, skip_cycles
from pykueue.scheduling.preemption.eviction import eviction_of
from pykueue.scheduling.preemption.search import remove
from pykueue.scheduling.quota import FlavorResource
from pykueue.scheduling.reasons import Cause, Obstacle, pending_reason_for
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.trial import Trial

# The Workloads of an equivalence class, which request the same, share one pending reason. A new
# message costs a write for each of them, so a class that is larger than this keeps its first one.
LARGEST_CLASS_UPDATED = 16


class Cycle:
    """The state of one scheduling cycle. Make a new one for each call of `run`."""

    def __init__(
        self, objects: ClusterObjects, cache: WorkloadCache, queues: QueueManager, now: float
    ) -> None:
        self._objects, self._cache, self._queues, self._now = objects, cache, queues, now
        self._trial = Trial()
        self._earmarks = defaultdict[CohortTree, Earmarks](partial(Earmarks, self._trial))
        self._processed: set[Nomination] = set()
        self._skipped: list[Nomination] = []
        # The ClusterQueues whose head was turned down or passed over, and will be another.
        self._moved_on: dict[ClusterQueueState, None] = {}
        self._preemptors_changed = False
        # The trees in which a future preemptor may be behind a head that failed its first try.
        self._may_have_unseen_preemptor: set[CohortTree] = set()
        self._known: dict[WorkloadInfo, Evaluation] = {}  # The last cycle's, if they still hold.
        # The quota that this cycle has given out in each tree.
        self._admitted_in: dict[CohortTree, dict[FlavorResource, int]] = {}
        # The ClusterQueues whose reserved Workload it has admitted, in each tree.
        self._reserving_anew = defaultdict[CohortTree, list[ClusterQueueState]](list)
        self._admitted_on_nodes = self._earmarked_nodes = False
        self._admissions: list[Decision] = []
        self._evictions: dict[WorkloadInfo, Evict] = {}
        # The Workload that is being worked on, which takes the blame for an exception.
        self._current: WorkloadInfo | None = None
        # The trees that earmarked nodes, or lost nodes to an earmark. The caller includes them in
        # the next cycle, or another tree could take those nodes once the earmarks are gone.
        self.trees_competing_for_nodes: dict[CohortTree, None] = {}

    def run(self, trees: Sequence[CohortTree]) -> list[Decision]:
        """Run the cycle over these trees, and return its decisions, which are already assumed."""
        try:
            return self._run(trees)
        except Exception as error:
            if self._current is None:
                raise
            raise SchedulerFailure(WORKLOAD, self._current.workload.meta.key) from error

    def _run(self, trees: Sequence[CohortTree]) -> list[Decision]:
        nominations = self._nominate(trees)
        with self._trial:
            for nomination in yielding(in_order(nominations, self._objects.settings)):
                self._process(nomination)
                self._current = None
            for nomination in yielding(self._skipped):
                self._retry(nomination)
                self._current = None
        if not (self._admissions or self._evictions or self._preemptors_changed):
            self._prepare_next_cycles(nominations)
        # If a victim has an unconfirmed decision, the cache keeps its eviction for a later cycle.
        noted = yielding(self._evictions.values())
        evictions = [each for each in noted if self._cache.evict(each, self._now)]
        return [*self._admissions, *evictions]

    def _prepare_next_cycles(self, nominations: Sequence[Nomination]) -> None:
        """After a cycle that changed nothing, save the next ones from repeating its work."""
        settings = self._objects.settings
        for each in nominations:
            # Nodes can change with no word to the tree, and so can whether work ends in time.
            queue, result = each.queue, each.evaluation.result
            is_preempting = result is EvaluationResult.PREEMPTS and each.info.preemption
            may_backfill = queue.tree.reserving_queues and not is_preempting
            if each.evaluation.is_feasible and not (queue.topology_flavors or may_backfill):
                queue.tree.evaluations[each.info] = each.evaluation
        # A nomination that was skipped might get its room beside another head that fails.
        if not (self._skipped and any(failed_head_matters(q, settings) for q in self._moved_on)):
            skip_cycles(self._moved_on, self._objects)

    # Step 1: requeue

    def _requeue(self, tree: CohortTree) -> None:
        if tree.released:
            tree.released = False
            for queue in tree.pending_queues:
                queue.pending.requeue()
        # Whatever changes the tree from here on makes it due for another cycle.
        self._queues.due.pop(tree, None)
        self._known |= tree.evaluations
        tree.evaluations = {}

    # Step 2: nominate

    def _nominate(self, trees: Sequence[CohortTree]) -> list[Nomination]:
        settings = self._objects.settings
        nominations: list[Nomination] = []
        out_of_reach: dict[ClusterQueueState, WorkloadInfo] = {}
        for tree in trees:
            self._requeue(tree)
            for queue in yielding(list(tree.pending_queues)):
                queue.skipped_preemptions = 0
                heads = heads_of(queue)
                if queue.blocked_head and queue.blocked_head not in heads:
                    self._queues.set_reason(queue.blocked_head, None)
                    queue.blocked_head = None
                self._current = heads[0] if len(heads) == 1 else None
                if self._current and is_out_of_reach(self._current, queue, self._objects):
                    out_of_reach[queue] = self._current
                else:
                    nominations += self._nominate_from(queue, heads)
                self._current = None
                if not (queue.pending or queue.preemptors):
                    del tree.pending_queues[queue]
        any_feasible = any(each.evaluation.is_feasible for each in nominations)
        victims = {
            uid for n in nominations if n.info.preemption for uid in n.info.preemption.evicted
        }
        for queue, head in yielding(out_of_reach.items()):
            matters = any_feasible and (failed_head_matters(queue, settings) or head.uid in victims)
            if matters or head.preemption:
                nominations += self._nominate_from(queue, [head])
                self._current = None
            else:
                self._queues.pass_over(head, queue)
                self._moved_on[queue] = None
        put_victims_after_preemptors(nominations)
        return nominations

    def _nominate_from(
        self, queue: ClusterQueueState, heads: Sequence[WorkloadInfo]
    ) -> Iterator[Nomination]:
        """Evaluate a ClusterQueue's head and preemptors, and yield those that go on to step 3."""
        previous: Nomination | None = None
        for position, info in enumerate(heads):
            assert info.equivalence_class and info.rank
            self._current = info
            evaluator = Evaluator(self._objects, queue, info.equivalence_class, info)
            evaluation = (
                self._known.get(info)
                or self._with_same_victims(info, queue, evaluator)
                or evaluator.evaluate()
            )
            nomination = Nomination(
                info=info,
                equivalence_class=info.equivalence_class,
                rank=info.rank,
                queue=queue,
                evaluator=evaluator,
                evaluation=evaluation,
                blocks_queue=queue.spec.strict_fifo
                and not evaluation.is_feasible
                and blocks_strict_fifo(self._objects, info.equivalence_class, evaluation.result),
                processed_after=[previous] if previous else [],
                # This is also true behind a preemptor that was just turned down. That only costs
                # one cycle, since the tree is then due again.
                gives_way=position > 0 and heads[0].preemption is None,
            )
            self._note_future_preemptor(nomination)
            if not evaluation.is_feasible:
                self._turn_down(nomination)
            if evaluation.is_feasible or evaluation.result is EvaluationResult.NO_VICTIMS:
                previous = nomination
                yield nomination
            if nomination.blocks_queue:
                # The preemptors behind it cannot start, so no room is kept for them any longer.
                for behind in heads[position + 1 :]:
                    self._cancel_preemption(behind, queue)
                return

    def _note_future_preemptor(self, nomination: Nomination) -> None:
        """Make a head its queue's future preemptor, or end that (`preemption/future.py`)."""
        info, queue, evaluation = nomination.info, nomination.queue, nomination.evaluation
        old = queue.tree.future_preemptors.get(queue)
        if old and old.info.rank and old.info.rank < nomination.rank:
            return
        if evaluation.later and info is nomination.equivalence_class.first:
            new = nomination.evaluator.as_future_preemptor(evaluation.later)
            queue.tree.future_preemptors[queue] = new
            if old is None or not old.keeps_the_same_as(new):
                self._preemptors_changed = True
                self._queues.mark_due(queue.tree, released=old is not None)
        elif old is None and hides_new_reclaimers(nomination):
            self._may_have_unseen_preemptor.add(queue.tree)
        elif old and (old.info is info or keeps_from_evaluation(nomination, old.info)):
            self._preemptors_changed = True
            self._queues.drop_future_preemptor(queue)

    def _has_come_to_delay_a_preemptor(
        self, nomination: Nomination, evaluation: Evaluation
    ) -> bool:
        """Say whether a nomination must be left to the next cycle, for a future preemptor's sake.

        After a restart or an edit of a queue, those have yet to be found again.
        """
        queue, tree = nomination.queue, nomination.queue.tree
        if (
            tree in self._may_have_unseen_preemptor
            and queue.spec.annotations.min_run_time
            and evaluation.assignment.borrow_height
            and self._cache.protections.next_end()
        ):
            self._preemptors_changed = True  # So that the next cycle is not skipped.
            return True
        if not (tree.future_preemptors and (self._preemptors_changed or tree in self._admitted_in)):
            return False
        if nomination.evaluator.delayed_preemptor(evaluation):
            self._queues.mark_due(tree)  # The next cycle evaluates it anew.
            return True
        return False

    def _with_same_victims(
        self, info: WorkloadInfo, queue: ClusterQueueState, evaluator: Evaluator
    ) -> Evaluation | None:
        """Return a preemptor's earlier evaluation, if waiting for the same victims still works.

        Return None if the Workload is to be evaluated afresh.
        """
        earlier = info.preemption
        # An edit of a ClusterQueue or a Cohort replaces the tree.
        if earlier is None or earlier.tree is not queue.tree:
            return None
        if not info.equivalence_class or earlier.requests != info.equivalence_class.requests:
            return None
        # These are the victims that still have quota, each with its present reservation.
        remaining = tuple(
            Victim(reservation, victim.reason)
            for victim in earlier.victims
            if (reservation := victim.reservation.info.reservation)
        )
        reservations = [victim.reservation for victim in remaining]
        if not remaining or not all(each.is_releasing for each in reservations):
            return None
        if evaluator.evaluate(EvaluationMode.NO_PREEMPTION).is_feasible:
            return None
        same = Evaluation(
            EvaluationResult.PREEMPTS, earlier.assignment, earlier.pod_sets, remaining
        )
        return same if self._place_without(reservations, queue, evaluator, same) else None

    def _turn_down(self, nomination: Nomination) -> None:
        """Record why a head cannot start, and make it inadmissible or let it block its queue."""
        info, eq_class = nomination.info, nomination.equivalence_class
        obstacles = nomination.evaluation.assignment.obstacles
        self._cancel_preemption(info, nomination.queue)
        if nomination.blocks_queue:
            self._keep_at_head(nomination, *obstacles)
            return
        self._moved_on[nomination.queue] = None
        # Workloads that request the same form an equivalence class, which becomes inadmissible as
        # a whole. That would be wrong if the cause is this Workload's alone: its volumes, say, or
        # its being barred from preempting after a loop of preemptions. Then it gets a class of
        # its own, and the next cycle turns down that class.
        failures = (each.placement_failure for each in obstacles if each.placement_failure)
        if not info.has_own_class and (
            any(failure.is_workload_specific for failure in failures) or not may_preempt(info)
        ):
            self._cache.give_own_class(info)
            return
        if info is eq_class.first:  # Only a former preemptor can be further back.
            self._queues.set_trigger(eq_class, nomination.evaluator.trigger(nomination.evaluation))
        self._queues.set_reason(info, None)  # The reason of its class shows instead.
        old = eq_class.pending_reason
        if old is None or len(eq_class.ranks) <= LARGEST_CLASS_UPDATED:
            new = eq_class.pending_reason = pending_reason_for(obstacles)
            if old is None or not kueue_messages.differ_only_in_figures(old.message, new.message):
                self._queues.report_changed([eq_class])

    def _cancel_preemption(self, info: WorkloadInfo, queue: ClusterQueueState) -> None:
        """Stop keeping room for a preemptor. Its victims stay evicted."""
        if info.preemption:
            info.preemption = None
            del queue.preemptors[info]
            self._preemptors_changed = True
            self._queues.set_reason(info, None)
            self._queues.mark_due(queue.tree)

    # Step 3 is `in_order`. Step 4: process

    def _process(self, nomination: Nomination) -> None:
        if nomination in self._processed:
            return
        self._processed.add(nomination)
        for earlier in nomination.processed_after:
            self._process(earlier)
        self._current = nomination.info
        queue, evaluation = nomination.queue, nomination.evaluation
        if evaluation.result is EvaluationResult.NO_VICTIMS:
            # A queue that can reclaim from anyone loses nothing by lending in the meantime.
            if queue.spec.reclaim_within_cohort != "Any":
                self._earmarks[queue.tree].add_within_limits(queue, evaluation.assignment)
                self._earmark_nodes(nomination, evaluation.pod_sets)
        elif evaluation.result is EvaluationResult.PREEMPTS:
            if not self._preempt(nomination):
                self._skipped.append(nomination)
                queue.skipped_preemptions += 1  # This is for a metric.
        elif not self._admit(nomination, evaluation):
            self._skipped.append(nomination)

    def _admit(self, nomination: Nomination, evaluation: Evaluation) -> bool:
        """Assume the admission of a nomination that FITS. Return False if its room is gone.

        A nomination that has room but must wait, for `blockAdmission` or because it gives way, is
        not admitted, and the result is still True.
        """
        queue, info, usage = nomination.queue, nomination.info, evaluation.assignment.usage
        with nomination.evaluator.within_its_limits():
            if _has_lost_base(info) or not self._earmarks[queue.tree].has_room(queue, usage):
                return False
        if not self._is_still_allowed(nomination, evaluation):
            return False
        pod_sets = evaluation.pod_sets
        if evaluation.needs_nodes and (self._admitted_on_nodes or self._earmarked_nodes):
            placed = nomination.evaluator.placement.place(evaluation.assignment)
            if isinstance(placed, PlacementFailure):
                return False
            pod_sets = placed
        if self._has_come_to_delay_a_preemptor(nomination, evaluation._replace(pod_sets=pod_sets)):
            return False
        if self._cache.unready and not nomination.equivalence_class.growth:
            # Under waitForPodsReady.blockAdmission, an earlier admission is not ready yet.
            self._keep_at_head(nomination, Obstacle(Cause.PODS_NOT_READY))
        elif nomination.gives_way:
            self._earmarks[queue.tree].add(queue, usage)
            self._earmark_nodes(nomination, pod_sets)
        else:
            if info.reserved_in:
                self._reserving_anew[queue.tree].append(queue)
            self._assume(_decision_to_admit(nomination, Admission(queue.name, pod_sets)))
            add_amounts(self._admitted_in.setdefault(queue.tree, {}), usage)
            self._admitted_on_nodes |= evaluation.needs_nodes
        return True

    def _is_still_allowed(self, nomination: Nomination, evaluation: Evaluation) -> bool:
        """Say whether this cycle's admissions have left what a nomination found to be spare."""
        taken = self._admitted_in.get(nomination.queue.tree)
        if not taken:
            return True
        others = self._reserving_anew[nomination.queue.tree]
        return nomination.evaluator.is_still_allowed(evaluation, taken) and not any(
            may_delay_next_reservation(nomination.info, evaluation, other, self._now)
            for other in others
        )

    def _assume(self, decision: Decision) -> None:
        self._cache.assume(decision, self._now)
        self._admissions.append(decision)

    def _preempt(self, nomination: Nomination) -> bool:
        """Earmark a preemptor's room, and note its evictions.

        Return False if an earlier nomination took one of its victims, or room that it counted on.
        """
        queue, info, evaluation = nomination.queue, nomination.info, nomination.evaluation
        earmarks, usage = self._earmarks[queue.tree], evaluation.assignment.usage
        # A victim that has scaled up in this cycle has a newer reservation.
        victims = [v.reservation.info.reservation or v.reservation for v in evaluation.victims]
        if _has_lost_base(info) or any(victim.removed_in_trial for victim in victims):
            return False  # An earlier preemptor's earmark has taken its base, or a victim.
        if not (info.preemption or self._is_still_allowed(nomination, evaluation)):
            return False
        pod_sets = self._place_without(victims, queue, nomination.evaluator, evaluation)
        if pod_sets is None:
            return False
        if not info.preemption and self._has_come_to_delay_a_preemptor(nomination, evaluation):
            return False
        self._earmark_nodes(nomination, pod_sets)
        if nomination.gives_way:
            earmarks.add_preemption(queue, usage, [each for each in victims if each.is_releasing])
            return True
        earmarks.add_preemption(queue, usage, victims)
        self._preemptors_changed |= info.preemption is None
        record_preemption(info, victims, self._now)
        evicted = dict(info.preemption.evicted) if info.preemption else {}
        # The count of releases lets the guard against loops see that a victim has run again.
        evicted |= {victim.info.uid: victim.info.releases for victim in victims}
        info.preemption = PendingPreemption(
            evaluation.assignment,
            evaluation.pod_sets,
            evaluation.victims,
            evicted,
            queue.tree,
            nomination.equivalence_class.requests,
        )
        queue.preemptors[info] = None
        for reservation, victim in zip(victims, evaluation.victims, strict=True):
            self._evict(reservation, victim.reason, nomination)
        preempting = Obstacle(Cause.PREEMPTING, str(len(victims)))
        self._keep_at_head(nomination, *evaluation.assignment.obstacles, preempting)
        return True

    def _evict(self, victim: Reservation, reason: str, preemptor: Nomination) -> None:
        """Note the eviction of a victim and of its replacement, unless they are releasing."""
        replacement = self._cache.slices.replacement(victim.info)
        for each in (victim, replacement.reservation if replacement else None):
            if each and not each.is_releasing and each.info not in self._evictions:
                eviction = eviction_of(each, reason, preemptor.info, preemptor.queue)
                self._evictions[each.info] = eviction

    def _place_without(
        self,
        victims: Sequence[Reservation],
        queue: ClusterQueueState,
        evaluator: Evaluator,
        evaluation: Evaluation,
    ) -> tuple[PodSetAssignment, ...] | None:
        """Return the assignments that a preemptor would get once its victims are gone, or None."""
        with Trial() as trial:
            nodes = self._objects.nodes if evaluation.needs_nodes else None
            if nodes:
                # Earmarks have taken earlier preemptors' victims off the quota, but not off nodes.
                for other in self._earmarks[queue.tree].victims:
                    nodes.try_usage(trial, other.info.uid, -1)
            for victim in victims:
                remove(trial, victim, nodes)
            with evaluator.within_its_limits():
                if not queue.has_room(evaluation.assignment.usage):
                    return None
            placed = evaluator.placement.place(evaluation.assignment, preempts=True)
        return None if isinstance(placed, PlacementFailure) else placed

    def _earmark_nodes(self, nomination: Nomination, pod_sets: Sequence[PodSetAssignment]) -> None:
        if nomination.evaluation.needs_nodes:
            nomination.evaluator.placement.earmark(self._trial, pod_sets)
            self._earmarked_nodes = True
            self.trees_competing_for_nodes[nomination.queue.tree] = None

    # Step 5: retry the skipped

    def _retry(self, nomination: Nomination) -> None:
        info, tree = nomination.info, nomination.queue.tree
        self._current = info
        needs_nodes = nomination.evaluation.needs_nodes
        if tree in self._admitted_in or (needs_nodes and self._admitted_on_nodes):
            self._queues.mark_due(tree)
            return
        # A preemptor goes on waiting for the room that it has made.
        if not info.preemption and nomination.evaluator.may_fit_now(nomination.evaluation):
            evaluation = nomination.evaluator.evaluate(EvaluationMode.NO_PREEMPTION)
            if evaluation.is_feasible and self._admit(nomination, evaluation):
                return
        if needs_nodes and self._earmarked_nodes:
            self.trees_competing_for_nodes[tree] = None
        has_reason = info.pending_reason or nomination.equivalence_class.pending_reason
        if not (has_reason and self._will_change_soon(tree)):
            self._keep_at_head(nomination, Obstacle(Cause.EARMARKED))

    # The pending reasons of a head that stays, and of the Workloads behind it

    def _keep_at_head(self, nomination: Nomination, *obstacles: Obstacle) -> None:
        """Record why a head waits, and give a reason to the unevaluated Workloads behind it.

        The head blocks its queue simply by not becoming inadmissible: the next cycle finds it
        first again.
        """
        queue, reason = nomination.queue, pending_reason_for(obstacles)
        self._queues.keep_head(nomination.info)
        self._queues.set_reason(nomination.info, reason)
        if not nomination.info.preemption:
            queue.blocked_head = nomination.info
        if obstacles[0].cause is Cause.PODS_NOT_READY and not queue.spec.strict_fifo:
            reason_behind = reason  # The same cause blocks them all.
        elif queue.spec.strict_fifo or not self._will_change_soon(queue.tree):
            reason_behind = pending_reason_for([Obstacle(Cause.BEHIND, queue.name)])
        else:
            return
        if queue.reason_behind_head != reason_behind:
            queue.reason_behind_head = reason_behind
            unevaluated = [each for each in queue.classes() if each.pending_reason is None]
            self._queues.report_changed(unevaluated)

    def _will_change_soon(self, tree: CohortTree) -> bool:
        """Say whether a wait in this tree is likely to be brief, and so not worth any writes.

        It is if another cycle follows, or if preemptions are under way, whose end will bring one.
        """
        return (
            tree in self._queues.due
            or tree in self.trees_competing_for_nodes
            or bool(self._earmarks[tree].victims)
        )


def _has_lost_base(info: WorkloadInfo) -> bool:
    """Say whether a head is growth, of a Workload that this cycle has made a victim."""
    return info.base is not None and info.base.removed_in_trial


def _decision_to_admit(nomination: Nomination, admission: Admission) -> Decision:
    workload, replaced = nomination.info.workload, nomination.info.replaces
    if nomination.equivalence_class.scales_up:
        return Amend(workload, admission, workload.unhealthy_nodes)
    default_limit = nomination.queue.spec.annotations.default_time_limit
    return Reserve(workload, admission, default_limit, replaced.workload if replaced else None)
