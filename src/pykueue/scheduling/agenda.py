"""Who waits where, which trees are due for a cycle, and what has changed for those who report."""

from collections.abc import Iterable

from pykueue.api.decisions import Wait
from pykueue.scheduling.backlog import AWAKE, Aim, Lane, Rank, Trigger
from pykueue.scheduling.state import Changes, Entry, Local, Queue, Tree


class Agenda:
    def __init__(self) -> None:
        self.due: dict[Tree, None] = {}  # the longest due first
        self.changes = Changes()

    def stir(self, tree: Tree, released: bool = False) -> None:
        if tree.waiting:
            self.due[tree] = None
            tree.released |= released

    def join(self, entry: Entry, rank: Rank, lane: Lane) -> None:
        local, leads = lane.local, not lane.ranks or rank < lane.ranks[0]
        if leads and lane.ranks:
            self._unlist(lane)
            self._set_triggers(lane, AWAKE)  # it may be able to preempt where the others could not
        local.lanes[lane.shape] = lane
        lane.ranks.add(rank)
        entry.lane, entry.rank = lane, rank
        self._count(lane, 1)
        if leads:
            self._list(lane)
        if local.queue and entry.claim:
            local.queue.claimants[entry] = None
        if local.obstacle or lane.wait or (local.queue and local.queue.stall):
            self.changes.workloads.add(entry.uid)

    def leave(self, entry: Entry) -> None:
        lane, rank = entry.lane, entry.rank
        if lane is None or rank is None:
            return
        queue, leads = lane.local.queue, lane.first is entry
        if leads:
            self._unlist(lane)
        lane.ranks.remove(rank)
        entry.lane = entry.rank = entry.wait = None
        self._count(lane, -1)
        if not lane.ranks:
            del lane.local.lanes[lane.shape]
        elif leads:
            self._list(lane)
        if queue and (leads or entry in queue.claimants):
            queue.claimants.pop(entry, None)
            if queue.stalled is entry:
                queue.stalled = None
            self.stir(queue.tree)
            if not queue.tally.pending:
                queue.stall = None

    def park(self, lane: Lane, triggers: tuple[Trigger, ...]) -> None:
        self._unlist(lane)
        self._set_triggers(lane, triggers)
        self._list(lane)

    def detach(self, local: Local) -> None:
        """Take a LocalQueue's Workloads out of their ClusterQueue, and forget how they fared."""
        queue = local.queue
        for lane in local.lanes.values():
            self._unlist(lane)
            self._set_triggers(lane, AWAKE)
            lane.wait = None
            if queue:
                queue.tally.count_waiting(lane, -len(lane.ranks))
        if queue:
            queue.claimants = {e: None for e in queue.claimants if e.lane and e.lane.local != local}
            self.changes.cluster_queues.add(queue.name)
            self.stir(queue.tree)
        local.queue = None

    def attach(self, local: Local, queue: Queue) -> None:
        local.queue = queue
        for lane in local.lanes.values():
            queue.tally.count_waiting(lane, len(lane.ranks))
            self._list(lane)
        for entry in local.entries():
            entry.wait, entry.tries = None, 0
            if entry.claim:
                queue.claimants[entry] = None
        self.changes.cluster_queues.add(queue.name)

    def tell(self, entry: Entry, wait: Wait | None) -> None:
        if entry.wait != wait:
            entry.wait = wait
            self.changes.workloads.add(entry.uid)

    def announce(self, lanes: Iterable[Lane]) -> None:
        for lane in lanes:
            self.changes.workloads.update(rank[2] for rank in lane.ranks)

    def _list(self, lane: Lane) -> None:
        if (queue := lane.local.queue) and lane.aim is not Aim.REST:
            queue.backlog.add(lane)
            if queue.activity.active:
                queue.tree.waiting[queue] = None
                self.stir(queue.tree)

    def _unlist(self, lane: Lane) -> None:
        if lane.local.queue:
            lane.local.queue.backlog.remove(lane)

    def _set_triggers(self, lane: Lane, triggers: tuple[Trigger, ...]) -> None:
        if lane.aim is Aim.REST:
            return
        was_parked, lane.triggers = lane.is_parked, triggers
        moved = 0 if lane.grows else len(lane.ranks) * (lane.is_parked - was_parked)
        lane.local.tally.parked += moved
        if lane.local.queue:
            lane.local.queue.tally.parked += moved

    def _count(self, lane: Lane, workloads: int) -> None:
        lane.local.tally.count_waiting(lane, workloads)
        self.changes.local_queues.add(lane.local.key)
        if queue := lane.local.queue:
            queue.tally.count_waiting(lane, workloads)
            self.changes.cluster_queues.add(queue.name)
