"""Keeps what each Workload is charged, and where it waits, true to its record and our decision."""

from pykueue.api.decisions import Amend, Decision, Evict, Reserve
from pykueue.api.demand import PodDemand
from pykueue.api.objects import EMPTY
from pykueue.api.records.workload import PODS_READY, PREEMPTED, QUOTA_RESERVED, Workload
from pykueue.scheduling.agenda import Agenda
from pykueue.scheduling.asks import first_asks, growth_asks, queued_at, shape_of
from pykueue.scheduling.backlog import AWAKE, Aim, Lane
from pykueue.scheduling.catalog import Catalog
from pykueue.scheduling.feuds import end_feuds
from pykueue.scheduling.forest import Forest
from pykueue.scheduling.state import Entry, Holding


class Ledger:
    def __init__(self, catalog: Catalog, forest: Forest, agenda: Agenda) -> None:
        self._settings, self._nodes = catalog.settings, catalog.nodes
        self._forest, self._agenda = forest, agenda
        pods_ready = self._settings.pods_ready
        self.blocks_admission = pods_ready is not None and pods_ready.block_admission
        self.entries: dict[str, Entry] = {}
        self.undecided: set[str] = set()  # those whose decision is not settled
        self.doomed: list[Entry] = []  # those whose eviction need wait no longer
        self.unready: set[str] = set()  # holders that block admission

    def put(self, workload: Workload, demand: tuple[PodDemand, ...], held: bool) -> None:
        entry = self.entries.get(workload.meta.uid)
        if entry is not None:
            entry.workload, entry.demand, entry.held = workload, demand, held
            self._sync(entry)
        elif not workload.is_finished:
            entry = self.entries[workload.meta.uid] = Entry(workload, demand, held)
            self._sync(entry)

    def remove(self, uid: str) -> None:
        if entry := self.entries.pop(uid, None):
            self.undecided.discard(uid)
            self._dequeue(entry)
            self._release(entry)
            for foe in end_feuds(entry):
                if foe.lane:
                    self._agenda.park(foe.lane, AWAKE)

    def evict(self, eviction: Evict, now: float) -> bool:
        """Whether it is decided now. If not, the victim still counts as leaving from now on."""
        entry = self.entries[eviction.workload.meta.uid]
        if entry.decision is None:
            self.decide(eviction, now)
            return True
        entry.doom = eviction
        self._sync(entry)
        return False

    def take_doomed(self, now: float) -> list[Decision]:
        """The evictions that had to wait for another decision, unless the need has passed."""
        entries, self.doomed = self.doomed, []
        evictions: list[Decision] = []
        for entry in entries:
            doom, entry.doom = entry.doom, None
            if doom and doom.preemption and entry.uid in self.entries:
                preemptor = self.entries.get(doom.preemption.preemptor.meta.uid)
                stays = entry.workload.holds_quota and not entry.workload.is_leaving
                if stays and preemptor and (preemptor.lane or preemptor.holding):
                    # Both may have changed meanwhile, and the engine judges these records.
                    preemption = doom.preemption._replace(preemptor=preemptor.workload)
                    evictions.append(doom._replace(workload=entry.workload, preemption=preemption))
                    self.decide(evictions[-1], now)
                else:
                    self._sync(entry)
        return evictions

    def decide(self, decision: Decision, now: float) -> None:
        entry = self.entries[decision.workload.meta.uid]
        entry.decision, entry.decided_at = decision, now
        self.undecided.add(entry.uid)
        self._sync(entry)
        if isinstance(decision, Reserve):
            self._count_admission(entry, 1)

    def settle(self, uid: str) -> None:
        entry = self.entries.get(uid)
        if entry is None or entry.decision is None:
            return
        decision, workload = entry.decision, entry.workload
        if isinstance(decision, Reserve) and workload.admission is None:
            self._count_admission(entry, -1)
        entry.decision = None
        self.undecided.discard(uid)
        self._sync(entry)
        if entry.doom:
            self.doomed.append(entry)

    def set_apart(self, entry: Entry) -> None:
        self._dequeue(entry)
        entry.apart = True
        self._sync(entry)

    def _sync(self, entry: Entry) -> None:
        workload, decision = entry.workload, entry.decision
        if decision is None and workload.is_finished:
            self.remove(entry.uid)
            return
        if isinstance(decision, Reserve | Amend):
            self._hold(entry, _as_decided(decision)._replace(excess=workload.excess))
        elif workload.holds_quota:
            self._hold(entry, workload)
        else:
            self._release(entry)
        if aim := _aim(entry):
            self._enqueue(entry, aim)
        else:
            self._dequeue(entry)
            if decision is None:
                entry.claim = None

    def _enqueue(self, entry: Entry, aim: Aim) -> None:
        workload, old, grows = entry.workload, entry.lane, aim is Aim.GROW
        if grows:
            asks = growth_asks(workload, entry.demand)
        else:
            asks = first_asks(workload, entry.demand, self._settings)
        shape = (
            shape_of(asks),
            self._nodes.shape(workload),
            aim,
            (grows or entry.apart) and entry.uid,
            entry.apart and workload.pod_sets,  # so that an edit of its claims wakes it
        )
        rank = -workload.priority, queued_at(workload, self._settings), entry.uid, entry
        if old:
            if (old.local.key, old.shape, entry.rank) == (workload.local_queue, shape, rank):
                return
            self._dequeue(entry)
            if old.aim is aim:
                entry.tries = 0  # it was edited
        if old or aim is Aim.REST:
            entry.claim = None
        local = self._forest.local(workload.local_queue)
        self._agenda.join(entry, rank, local.lanes.get(shape) or Lane(local, shape, asks, aim))

    def _dequeue(self, entry: Entry) -> None:
        if lane := entry.lane:
            self._agenda.leave(entry)
            self._forest.drop_local_if_unused(lane.local)

    def _hold(self, entry: Entry, charged: Workload) -> None:
        """`charged` is the Workload with the admission that counts."""
        assert charged.admission is not None
        workload, old = entry.workload, entry.holding
        # Until a reservation is written, the record's conditions are those of an earlier run.
        current = workload if workload.admission else charged
        reserved = current.conditions.get(QUOTA_RESERVED)
        new = Holding(
            entry,
            self._forest.queue(charged.admission.cluster_queue),
            self._forest.local(workload.local_queue),
            charged.charge(),
            workload.priority,
            queued_at(current, self._settings),
            reserved.changed_at if reserved and reserved.holds else int(entry.decided_at),
            workload.is_admitted,
            current.is_leaving or isinstance(entry.decision, Evict) or entry.doom is not None,
        )
        if new != old:
            entry.holding = new
            if old:
                old.queue.holders.remove(old.exposure)
                self._count(old, -1)
            new.queue.holders.add(new.exposure)
            self._count(new, 1)
            grew = old is None or old.usage != new.usage
            self._agenda.stir(new.queue.tree, released=grew and self._exposes_its_queue(new))
            if old and _gave_way(old, new):
                self._after_release(old)
        # If its pod sets changed under a decision, its nodes stay as they are until that settles.
        if charged.pod_sets == workload.pod_sets:
            self._nodes.hold(workload, entry.demand, charged.admission)
        self._set_unready(entry, self.blocks_admission and not current.has(PODS_READY))

    def _exposes_its_queue(self, holding: Holding) -> bool:
        """Shares have moved, or its side now borrows: others may now find victims."""
        return any(
            self._settings.fair_sharing or (node.borrows(slot) and not node.borrows(slot, -amount))
            for node in holding.queue.path()
            if node.parent
            for slot, amount in holding.usage.items()
        )

    def _release(self, entry: Entry) -> None:
        if old := entry.holding:
            entry.holding = None
            entry.runs += 1
            old.queue.holders.remove(old.exposure)
            self._count(old, -1)
            self._nodes.release(entry.uid)
            self._set_unready(entry, False)
            if not entry.workload.has(PREEMPTED):
                entry.tries = 0
            self._after_release(old)

    def _after_release(self, old: Holding) -> None:
        self._agenda.stir(old.queue.tree, released=True)
        self._forest.drop_local_if_unused(old.local)
        self._forest.drop_queue_if_unused(old.queue)

    def _count(self, holding: Holding, sign: int) -> None:
        queue, changes = holding.queue, self._agenda.changes
        queue.charge(holding.usage, sign)
        queue.tally.count_holding(holding, sign)
        holding.local.tally.count_holding(holding, sign)
        changes.cluster_queues.add(queue.name)
        changes.local_queues.add(holding.local.key)
        if queue.parent:
            changes.cohorts.update(node.name for node in queue.parent.path())

    def _count_admission(self, entry: Entry, sign: int) -> None:
        holding = entry.holding
        if holding and holding.queue.backlog.by_usage and holding.local.history:
            holding.local.history.count_admission(holding.usage, sign)

    def _set_unready(self, entry: Entry, unready: bool) -> None:
        if unready:
            self.unready.add(entry.uid)
        elif entry.uid in self.unready:
            self.unready.remove(entry.uid)
            for queue in () if self.unready else self._forest.queues.values():
                self._agenda.stir(queue.tree)


def _as_decided(decision: Reserve | Amend) -> Workload:
    workload = decision.workload._replace(admission=decision.admission)
    return workload._replace(conditions=EMPTY) if isinstance(decision, Reserve) else workload


def _aim(entry: Entry) -> Aim | None:
    workload = entry.workload
    if entry.decision or entry.doom:
        return None
    if workload.is_pending:
        return Aim.START if workload.is_queued and not entry.held else Aim.REST
    return Aim.GROW if workload.growth and not entry.held else None


def _gave_way(old: Holding, new: Holding) -> bool:
    """Whether a Workload that did not fit, and could not preempt, might now."""
    return (
        new.queue is not old.queue
        or new.local is not old.local
        or new.priority < old.priority
        or any(new.usage.get(slot, 0) < amount for slot, amount in old.usage.items())
    )
