"""One scheduling cycle: judge the head of each queue, then serve those heads in order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pykueue.api import fragments, names
from pykueue.api.decisions import Amend, Decision, Evict, Preemption, Reserve
from pykueue.api.kinds import WORKLOAD
from pykueue.api.records.admission import Admission, Assignment
from pykueue.scheduling.agenda import Agenda
from pykueue.scheduling.backlog import AWAKE
from pykueue.scheduling.catalog import Catalog
from pykueue.scheduling.failure import SchedulerFailure
from pykueue.scheduling.feuds import may_preempt, record_clash
from pykueue.scheduling.judge import Judge, Outcome, Outlook, Verdict
from pykueue.scheduling.ledger import Ledger
from pykueue.scheduling.order import Contender, in_order
from pykueue.scheduling.preemption.search import Victim, remove
from pykueue.scheduling.promises import Promises
from pykueue.scheduling.reasons import Cause, Obstacle, wait_for
from pykueue.scheduling.state import Claim, Entry, Holding, Queue, Tree
from pykueue.scheduling.topology.misfit import Misfit
from pykueue.scheduling.trial import Trial

# A longer lane keeps its message while only usage moves, since a change is a write for each member.
LONGEST_LANE_RETOLD = 16


class Cycle:
    def __init__(self, catalog: Catalog, ledger: Ledger, agenda: Agenda, now: float) -> None:
        self._catalog, self._ledger, self._agenda, self._now = catalog, ledger, agenda, now
        self._trial = Trial()
        self._promises: defaultdict[Tree, Promises] = defaultdict(lambda: Promises(self._trial))
        self._served: set[Contender] = set()
        self._skipped: list[Contender] = []
        self._admitted_in: set[Tree] = set()
        self._nodes_taken = self._nodes_promised = False
        self._evictions: list[Evict] = []
        self._decisions: list[Decision] = []
        self._judging: Entry | None = None
        self.entangled: dict[Tree, None] = {}  # trees that promised nodes, or lost to a promise

    def run(self, trees: Iterable[Tree]) -> list[Decision]:
        try:
            return self._run(trees)
        except Exception as error:
            if self._judging is None:
                raise
            raise SchedulerFailure(WORKLOAD, self._judging.workload.meta.key) from error

    def _run(self, trees: Iterable[Tree]) -> list[Decision]:
        contenders = [each for tree in trees for each in self._nominate(tree)]
        with self._trial:
            for contender in in_order(contenders, self._catalog.settings):
                self._serve(contender)
                self._judging = None
            for contender in self._skipped:
                self._reconsider(contender)
                self._judging = None
        evictions = [each for each in self._evictions if self._ledger.evict(each, self._now)]
        return [*self._decisions, *evictions]

    def _nominate(self, tree: Tree) -> list[Contender]:
        released, tree.released = tree.released, False
        for queue in list(tree.waiting):
            for entry in queue.backlog.awaiting_release() if released else ():
                assert entry.lane
                self._agenda.park(entry.lane, AWAKE)
        self._agenda.due.pop(tree, None)
        contenders: list[Contender] = []
        for queue in list(tree.waiting):
            queue.skipped_preemptions = 0
            contenders += self._heads(queue)
            self._judging = None
            if not (queue.backlog or queue.claimants):
                del tree.waiting[queue]
        by_uid = {each.entry.uid: each for each in contenders}
        for each in contenders:
            displaced = each.entry.claim.displaced if each.entry.claim else ()
            for uid in filter(by_uid.__contains__, displaced):
                # One that now outranks its preemptor must not also wait for it.
                if not (each.defers and by_uid[uid].queue is each.queue):
                    by_uid[uid].after.append(each)
        return contenders

    def _heads(self, queue: Queue) -> Iterator[Contender]:
        """A preemptor stays at the head of its queue, except for those who outrank it."""
        entries = sorted(queue.claimants, key=queue.order)
        head = queue.backlog.head(queue.available)
        if head and head not in queue.claimants and all(_outranks(queue, head, e) for e in entries):
            entries.insert(0, head)
        if queue.stalled and queue.stalled not in entries:
            self._agenda.tell(queue.stalled, None)
            queue.stalled = None
        ahead: list[Contender] = []
        for entry in entries:
            assert entry.lane and entry.rank
            self._judging = entry
            judge = Judge(self._catalog, queue, entry.lane, entry)
            verdict = self._standing_verdict(entry, queue, judge) or judge.verdict()
            contender = Contender(entry, entry.lane, entry.rank, queue, judge, verdict, ahead[-1:])
            contender.defers = entry is not entries[0] and not entries[0].claim
            if not verdict.is_viable:
                self._turn_down(contender)
            if verdict.is_viable or verdict.outcome is Outcome.ENTITLED:
                ahead.append(contender)
                yield contender
            if not verdict.is_viable and _keeps_its_place(contender):
                # No room is held for those who could not start even if they had it.
                for behind in entries[entries.index(entry) + 1 :]:
                    self._drop_claim(behind, queue)
                return

    def _standing_verdict(self, entry: Entry, queue: Queue, judge: Judge) -> Verdict | None:
        """A preemptor keeps its plan while that works, so that it evicts nobody on top."""
        if entry.claim is None or entry.claim.tree is not queue.tree:
            return None
        plan = entry.claim.verdict
        current = ((each.holding.entry.holding, each.reason) for each in plan.victims)
        victims = tuple(Victim(holding, reason) for holding, reason in current if holding)
        holdings = [victim.holding for victim in victims]
        if not victims or not all(each.leaving for each in holdings):
            return None
        if judge.verdict(Outlook.PEACEFUL).is_viable:
            return None
        plan = plan._replace(victims=victims)
        return plan if self._placed_without(holdings, queue, judge, plan) else None

    def _placed_without(
        self, victims: Sequence[Holding], queue: Queue, judge: Judge, verdict: Verdict
    ) -> tuple[Assignment, ...] | None:
        nodes = self._catalog.nodes if verdict.needs_nodes else None
        others = [each.entry.uid for each in self._promises[queue.tree].victims] if nodes else []
        with Trial() as trial:
            for uid in others:
                self._catalog.nodes.try_usage(trial, uid, -1)
            for victim in victims:
                remove(trial, victim, nodes)
            placed = judge.place(verdict.choice) if queue.has_room(verdict.choice.usage) else None
        return None if isinstance(placed, Misfit) else placed

    def _serve(self, contender: Contender) -> None:
        if contender in self._served:
            return
        self._served.add(contender)
        for earlier in contender.after:
            self._serve(earlier)
        self._judging = contender.entry
        queue, verdict = contender.queue, contender.verdict
        if verdict.outcome is Outcome.ENTITLED:
            # A queue that can reclaim from anyone loses nothing by lending in the meantime.
            if queue.spec.reclaim_within_cohort != "Any":
                self._promises[queue.tree].hold_entitlement(queue, verdict.choice)
                self._earmark(contender, verdict.placed)
        elif not (self._preempt(contender) if verdict.victims else self._admit(contender, verdict)):
            self._skipped.append(contender)
            queue.skipped_preemptions += bool(verdict.victims)

    def _admit(self, contender: Contender, verdict: Verdict) -> bool:
        queue, entry, choice = contender.queue, contender.entry, verdict.choice
        promises = self._promises[queue.tree]
        is_victim = entry.holding is not None and entry.holding.lifted
        if is_victim or not promises.has_room(queue, choice.usage):
            return False
        placed: tuple[Assignment, ...] | Misfit = verdict.placed
        if verdict.needs_nodes and (self._nodes_taken or self._nodes_promised):
            placed = contender.judge.place(choice)
        if isinstance(placed, Misfit):
            return False
        if self._ledger.unready and not contender.lane.grows:
            self._stall(contender, Obstacle(Cause.PODS_NOT_READY))
        elif contender.defers:
            promises.hold(queue, choice.usage)
            self._earmark(contender, placed)
        else:
            workload, admission = entry.workload, Admission(queue.name, placed)
            if contender.lane.grows:
                self._decide(Amend(workload, admission, workload.unhealthy_nodes))
            else:
                self._decide(Reserve(workload, admission))
            self._admitted_in.add(queue.tree)
            self._nodes_taken |= verdict.needs_nodes
        return True

    def _preempt(self, contender: Contender) -> bool:
        queue, entry, verdict = contender.queue, contender.entry, contender.verdict
        # An Amend of this cycle replaces its Workload's holding.
        victims = [each.holding.entry.holding or each.holding for each in verdict.victims]
        if any(victim.lifted for victim in victims):
            return False
        placed = self._placed_without(victims, queue, contender.judge, verdict)
        if placed is None:
            return False
        self._earmark(contender, placed)
        if contender.defers:
            leaving = (each for each in victims if each.leaving)
            self._promises[queue.tree].swap(queue, verdict.choice.usage, leaving)
            return True
        self._promises[queue.tree].swap(queue, verdict.choice.usage, victims)
        record_clash(entry, victims, self._now)
        displaced = dict(entry.claim.displaced if entry.claim else ())
        displaced |= {each.entry.uid: each.entry.runs for each in victims}
        entry.claim = Claim(verdict, displaced, queue.tree)
        queue.claimants[entry] = None
        for holding, (_, reason) in zip(victims, verdict.victims, strict=True):
            if not holding.leaving:
                self._evictions.append(_eviction(holding, reason, contender))
        pending = Obstacle(Cause.PREEMPTING, str(len(victims)))
        self._stall(contender, *verdict.choice.obstacles, pending)
        return True

    def _reconsider(self, contender: Contender) -> None:
        """A head that lost its room tries again: in the next cycle if there is news, else now."""
        tree, self._judging = contender.queue.tree, contender.entry
        if tree in self._admitted_in or (self._nodes_taken and contender.verdict.needs_nodes):
            self._agenda.stir(tree)
            return
        verdict = contender.judge.verdict(Outlook.PEACEFUL)
        if contender.entry.claim or not (verdict.is_viable and self._admit(contender, verdict)):
            if contender.verdict.needs_nodes and self._nodes_promised:
                self.entangled[tree] = None
            if not (self._is_passing(tree) and (contender.entry.wait or contender.lane.wait)):
                self._stall(contender, Obstacle(Cause.PROMISED))

    def _turn_down(self, contender: Contender) -> None:
        entry, lane, queue = contender.entry, contender.lane, contender.queue
        obstacles = contender.verdict.choice.obstacles
        self._drop_claim(entry, queue)
        if _keeps_its_place(contender):
            self._stall(contender, *obstacles)
            return
        is_its_own = any(each.misfit and each.misfit.is_its_own for each in obstacles)
        if not entry.apart and (is_its_own or not may_preempt(entry)):
            self._ledger.set_apart(entry)  # the rest of its lane may still fit, or preempt
            return
        if entry is lane.first:
            self._agenda.park(lane, contender.judge.triggers(contender.verdict))
        self._agenda.tell(entry, None)
        if lane.wait is None or len(lane.ranks) <= LONGEST_LANE_RETOLD:
            before, lane.wait = lane.wait, wait_for(obstacles)
            if before is None or not fragments.say_the_same(before.message, lane.wait.message):
                self._agenda.announce([lane])

    def _drop_claim(self, entry: Entry, queue: Queue) -> None:
        if entry.claim:
            entry.claim = None
            del queue.claimants[entry]
            self._agenda.tell(entry, None)
            self._agenda.stir(queue.tree)

    def _stall(self, contender: Contender, *obstacles: Obstacle) -> None:
        """It stays at the head of its queue, so those behind it are not judged."""
        queue, wait = contender.queue, wait_for(obstacles)
        self._agenda.tell(contender.entry, wait)
        if not contender.entry.claim:
            queue.stalled = contender.entry
        blocked = obstacles[0].cause is Cause.PODS_NOT_READY and not queue.spec.strict_fifo
        lasts = blocked or queue.spec.strict_fifo or not self._is_passing(queue.tree)
        stall = wait if blocked else wait_for([Obstacle(Cause.BEHIND, queue.name)])
        if lasts and queue.stall != stall:
            queue.stall = stall
            self._agenda.announce(lane for lane in queue.lanes() if lane.wait is None)

    def _is_passing(self, tree: Tree) -> bool:
        """A hold-up that will clear by itself is not worth a write for each Workload."""
        moving = tree in self._agenda.due or tree in self.entangled
        return moving or bool(self._promises[tree].victims)

    def _earmark(self, contender: Contender, placed: tuple[Assignment, ...]) -> None:
        if contender.verdict.needs_nodes:
            entry = contender.entry
            self._catalog.nodes.earmark(self._trial, entry.workload, entry.demand, placed)
            self._nodes_promised = True
            self.entangled[contender.queue.tree] = None

    def _decide(self, decision: Decision) -> None:
        self._ledger.decide(decision, self._now)
        self._decisions.append(decision)


def _outranks(queue: Queue, entry: Entry, other: Entry) -> bool:
    more_urgent = entry.workload.priority > other.workload.priority
    return more_urgent and queue.order(entry) < queue.order(other)


def _keeps_its_place(contender: Contender) -> bool:
    unfit = contender.verdict.outcome is Outcome.UNFIT
    return contender.queue.spec.strict_fifo and not unfit and not contender.lane.grows


def _eviction(victim: Holding, reason: str, preemptor: Contender) -> Evict:
    workload, queue = preemptor.entry.workload, preemptor.queue
    message = fragments.PREEMPTED.format(
        uid=workload.meta.uid,
        job_uid=workload.meta.labels.get(names.JOB_UID_LABEL) or "UNKNOWN",
        cause=fragments.PREEMPTION_CAUSES[reason],
        preemptor_path=_path(queue),
        preemptee_path=_path(victim.queue),
    )
    preemption = Preemption(reason, workload, queue.name)
    return Evict(victim.entry.workload, "Preempted", message, preemption)


def _path(queue: Queue) -> str:
    """From the root cohort down."""
    return "".join(f"/{node.name}" for node in reversed(list(queue.path())))
