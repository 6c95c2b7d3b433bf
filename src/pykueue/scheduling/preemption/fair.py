"""Victims under fair sharing: from the branch with the highest share, if that evens things out."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pykueue.api.settings import Settings
from pykueue.scheduling.cache.quota import QuotaNode, Share
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation
from pykueue.scheduling.preemption.search import (
    FAIR_SHARING,
    IN_QUEUE,
    RECLAMATION,
    Victim,
    VictimSearch,
    put_back,
    remove,
)
from pykueue.scheduling.trial import Trial

BY_FINAL_SHARE = "LessThanOrEqualToFinalShare"


class _Candidates:
    """The candidates that are left, in the part of the tree that leads to them."""

    def __init__(
        self,
        own_queue: ClusterQueueState,
        candidates: Mapping[ClusterQueueState, Iterator[Reservation]],
    ) -> None:
        self._home, self._rest = own_queue, candidates
        self._home_path = list(own_queue.path())
        self.next_of: dict[ClusterQueueState, Reservation] = {}
        self._below: dict[QuotaNode, dict[QuotaNode, None]] = {}
        for queue, stream in candidates.items():
            if first := next(stream, None):
                self.next_of[queue] = first
                for node in queue.path():
                    if node.parent:
                        self._below.setdefault(node.parent, {})[node] = None

    def pop(self, queue: ClusterQueueState) -> Reservation:
        reservation = self.next_of.pop(queue)
        if following := next(self._rest[queue], None):
            self.next_of[queue] = following
        return reservation

    def highest_share(self, node: QuotaNode | None = None) -> ClusterQueueState | None:
        """Go down by the highest share to a queue that borrows, or to the preemptor's."""
        node = node or self._home_path[-1]
        if isinstance(node, ClusterQueueState):
            return node if node in self.next_of else None
        children = self._below.get(node, {})
        for child in [child for child in children if not self._is_open(child)]:
            del children[child]
        while children:
            shares = {child: child.share() for child in children}
            highest = max(shares.values())
            best = min((c for c in children if shares[c] == highest), key=self._tie_break)
            if found := self.highest_share(best):
                return found
            del children[best]
        return None

    def _is_open(self, node: QuotaNode) -> bool:
        if isinstance(node, ClusterQueueState) and node not in self.next_of:
            return False
        return node in self._home_path or node.borrows_any(node.subtree_quota)

    def _tie_break(self, node: QuotaNode) -> tuple[object, ...]:
        if not isinstance(node, ClusterQueueState):
            return 0, node.name
        staying, *rest = self.next_of[node].victim_rank
        return 1, staying, node is self._home, *rest


class FairSearch:
    def __init__(self, search: VictimSearch, settings: Settings) -> None:
        self._search, self._settings = search, settings
        self._home = search.preemptor.queue
        self._home_path = list(self._home.path())
        self._passed_over: dict[ClusterQueueState, list[Reservation]] = {}

    def victims(self) -> tuple[Victim, ...]:
        search = self._search
        found = self._first_pass() or (len(self._settings.fair_sharing) > 1 and self._second_pass())
        if found:
            search.drop_unneeded(needed=self._victim_could_preempt_back)
        return tuple(search.victims) if found else ()

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        """Shares are compared as they would be with the preemptor running."""
        with Trial() as trial:
            trial.apply(self._home.charge, self._search.usage)
            yield

    def _first_pass(self) -> bool:
        search, own_queue = self._search, self._home
        queues = [own_queue]
        if own_queue.spec.reclaim_within_cohort != "Never":
            nodes = self._home_path[-1].subtree()
            others = (
                node
                for node in nodes
                if isinstance(node, ClusterQueueState) and node is not own_queue
            )
            queues += [queue for queue in others if queue.borrows_any(search.needs_preemption)]
        pool = _Candidates(own_queue, {queue: search.candidates(queue) for queue in queues})
        entitled = self._settings.enabled("FairSharingPreemptWithinNominal") and not any(
            own_queue.borrows(fr, search.usage.get(fr, 0)) for fr in search.needs_preemption
        )
        while pool.next_of:
            with self._admitted():
                queue = pool.highest_share()
                if queue is None:
                    break
                if queue is own_queue or entitled:
                    search.take(pool.pop(queue), IN_QUEUE if queue is own_queue else RECLAMATION)
                elif not self._take_fairly(pool, queue):
                    continue
            if search.fits():
                return True
        return False

    def _take_fairly(self, pool: _Candidates, queue: ClusterQueueState) -> bool:
        ours, theirs = self._branches(queue)
        our_share, their_share = ours.share(), theirs.share()
        while queue in pool.next_of:
            reservation = pool.pop(queue)
            if self._settings.fair_sharing[0] == BY_FINAL_SHARE:
                is_fair = our_share <= their_share and our_share <= _share_without(
                    theirs, reservation
                )
            else:
                is_fair = our_share < their_share
            if is_fair:
                self._search.take(reservation, FAIR_SHARING)
                return True
            self._passed_over.setdefault(queue, []).append(reservation)
        return False

    def _second_pass(self) -> bool:
        """One more victim from each queue whose branch is still the richer."""
        firsts = {
            queue: iter(reservations[:1]) for queue, reservations in self._passed_over.items()
        }
        pool = _Candidates(self._home, firsts)
        while pool.next_of:
            with self._admitted():
                queue = pool.highest_share()
                if queue is None:
                    break
                ours, theirs = self._branches(queue)
                reservation = pool.pop(queue)
                if ours.share() >= theirs.share():
                    continue
            self._search.take(reservation, FAIR_SHARING)
            if self._search.fits():
                return True
        return False

    def _victim_could_preempt_back(self) -> bool:
        """Whether some victim's branch was poorer with it than ours would be with the preemptor.

        The search may lower our share by taking our own Workloads. Were those then spared, the
        victim would have the better claim, and would take its place back.
        """
        with self._admitted():
            for reservation, reason in self._search.victims:
                if reason == FAIR_SHARING:
                    ours, theirs = self._branches(reservation.queue)
                    if ours.share() > self._share_before(theirs):
                        return True
        return False

    def _share_before(self, branch: QuotaNode) -> Share:
        taken = [each for each, _ in self._search.victims if branch in each.queue.path()]
        with Trial() as trial:
            for reservation in taken:
                put_back(trial, reservation)
            return branch.share()

    def _branches(self, queue: ClusterQueueState) -> tuple[QuotaNode, QuotaNode]:
        """The preemptor's side and the queue's, just below where they meet."""
        theirs = next(node for node in queue.path() if node.parent in self._home_path)
        return next(node for node in self._home_path if node.parent is theirs.parent), theirs


def _share_without(branch: QuotaNode, reservation: Reservation) -> Share:
    with Trial() as trial:
        remove(trial, reservation)
        return branch.share()
