"""Choosing victims under fair sharing: from the highest share, if that makes the shares more even.

The search goes down the tree of cohorts, always to the child with the highest share, and takes the
next candidate of the ClusterQueue that it reaches. Shares are compared between *branches*: the two
children of the cohort at which the preemptor's path and the candidate's meet. The preemptor's
share always includes its request. The Configuration's `preemptionStrategies` say what is fair:

- LessThanOrEqualToFinalShare: ours is at most what theirs would be without the victim.
- LessThanInitialShare: ours is less than theirs is with the victim.

The second strategy, if there is one, is LessThanInitialShare. From each ClusterQueue it gets one
candidate, the earliest that the first strategy passed over. No strategy is asked about a victim in
the preemptor's own queue, nor, under FairSharingPreemptWithinNominal, when the preemptor stays
within its nominal quota.

For example, queues A and B have no quota of their own, in a cohort that has 8 GPUs. B runs four
Workloads of 2 GPUs, and A's head wants 2 and may reclaim from any of them. A would borrow 2, and B
without one victim 6, so that victim is taken. A's second Workload gets its way too, at 4 against 4.
Its third, at 6 against 2, does not.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pykueue.api.settings import Settings
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation, Victim
from pykueue.scheduling.preemption.search import (
    FAIR_SHARING,
    IN_QUEUE,
    RECLAMATION,
    VictimSearch,
    put_back,
    remove,
)
from pykueue.scheduling.quota import QuotaNode, Share
from pykueue.scheduling.trial import Trial

BY_FINAL_SHARE = "LessThanOrEqualToFinalShare"


class _Candidates:
    """The candidates that are left, with the part of the tree of cohorts that leads to them."""

    def __init__(
        self,
        own_queue: ClusterQueueState,
        candidates: Mapping[ClusterQueueState, Iterator[Reservation]],
    ) -> None:
        self._own_queue, self._rest = own_queue, candidates
        self._own_path = list(own_queue.path())
        # The next candidate of each ClusterQueue that has one left.
        self.next_of: dict[ClusterQueueState, Reservation] = {}
        self._below: dict[QuotaNode, dict[QuotaNode, None]] = {}
        for queue, stream in candidates.items():
            if first := next(stream, None):
                self.next_of[queue] = first
                for node in queue.path():
                    if node.parent:
                        self._below.setdefault(node.parent, {})[node] = None

    def pop(self, queue: ClusterQueueState) -> Reservation:
        """Remove and return a ClusterQueue's next candidate."""
        reservation = self.next_of.pop(queue)
        if following := next(self._rest[queue], None):
            self.next_of[queue] = following
        return reservation

    def highest_share(self, node: QuotaNode | None = None) -> ClusterQueueState | None:
        """Go down by the highest share to a ClusterQueue that borrows, or to the preemptor's own.

        Branches that have no candidates left are pruned on the way.
        """
        node = node or self._own_path[-1]
        if isinstance(node, ClusterQueueState):
            return node if node in self.next_of else None
        children = self._below.get(node, {})
        for child in [child for child in children if not self._may_have_victims(child)]:
            del children[child]
        while children:
            shares = {child: child.share() for child in children}
            highest = max(shares.values())
            best = min((c for c in children if shares[c] == highest), key=self._tie_break)
            if found := self.highest_share(best):
                return found
            del children[best]
        return None

    def _may_have_victims(self, node: QuotaNode) -> bool:
        if isinstance(node, ClusterQueueState) and node not in self.next_of:
            return False
        return node in self._own_path or node.borrows_any(node.subtree_quota)

    def _tie_break(self, node: QuotaNode) -> tuple[object, ...]:
        """Order children with equal shares: cohorts first, then queues by their next candidate."""
        if not isinstance(node, ClusterQueueState):
            return 0, node.name
        rank = self.next_of[node].victim_rank
        return 1, rank.is_staying, node is self._own_queue, rank


class FairSearch:
    """One search for victims under fair sharing."""

    def __init__(self, search: VictimSearch, settings: Settings) -> None:
        self._search, self._settings = search, settings
        self._own_queue = search.preemptor.queue
        self._own_path = list(self._own_queue.path())
        # The candidates that the first strategy did not allow.
        self._passed_over: dict[ClusterQueueState, list[Reservation]] = {}

    def victims(self) -> tuple[Victim, ...]:
        """Return victims that make the preemptor fit, or none."""
        search = self._search
        found = self._first_strategy() or (
            len(self._settings.fair_sharing) > 1 and self._second_strategy()
        )
        if found:
            search.drop_unneeded(needed=self._victim_could_preempt_back)
        return tuple(search.victims) if found else ()

    @contextmanager
    def _with_preemptor(self) -> Iterator[None]:
        """Charge the preemptor for the length of a `with` block, in which shares are compared."""
        with Trial() as trial:
            trial.apply(self._own_queue.charge, self._search.usage)
            yield

    def _first_strategy(self) -> bool:
        """Take victims until the preemptor fits, and say whether it does."""
        search, own_queue = self._search, self._own_queue
        queues = [own_queue]
        if own_queue.spec.reclaim_within_cohort != "Never":
            nodes = self._own_path[-1].subtree()
            others = (
                node
                for node in nodes
                if isinstance(node, ClusterQueueState) and node is not own_queue
            )
            queues += [queue for queue in others if queue.borrows_any(search.needs_preemption)]
        candidates = _Candidates(own_queue, {queue: search.candidates(queue) for queue in queues})
        within_nominal = self._settings.enabled("FairSharingPreemptWithinNominal") and not any(
            own_queue.borrows(fr, search.usage.get(fr, 0)) for fr in search.needs_preemption
        )
        while candidates.next_of:
            with self._with_preemptor():
                queue = candidates.highest_share()
                if queue is None:
                    break
                if queue is own_queue or within_nominal:
                    search.take(
                        candidates.pop(queue), IN_QUEUE if queue is own_queue else RECLAMATION
                    )
                elif not self._take_fairly(candidates, queue):
                    continue
            if search.fits():
                return True
        return False

    def _take_fairly(self, candidates: _Candidates, queue: ClusterQueueState) -> bool:
        """Take a ClusterQueue's first candidate that the first strategy allows, if any."""
        ours, theirs = self._branches(queue)
        our_share, their_share = ours.share(), theirs.share()
        while queue in candidates.next_of:
            reservation = candidates.pop(queue)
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

    def _second_strategy(self) -> bool:
        """Take one more victim from each ClusterQueue whose branch still has the higher share."""
        firsts = {
            queue: iter(reservations[:1]) for queue, reservations in self._passed_over.items()
        }
        candidates = _Candidates(self._own_queue, firsts)
        while candidates.next_of:
            with self._with_preemptor():
                queue = candidates.highest_share()
                if queue is None:
                    break
                ours, theirs = self._branches(queue)
                reservation = candidates.pop(queue)
                if ours.share() >= theirs.share():
                    continue
            self._search.take(reservation, FAIR_SHARING)
            if self._search.fits():
                return True
        return False

    def _victim_could_preempt_back(self) -> bool:
        """Say whether our share will exceed that of some victim's branch before its evictions.

        The search may have lowered our share by taking Workloads of our own queue. If those were
        then put back, the victim would have the better right, and would preempt the preemptor.
        """
        with self._with_preemptor():
            for reservation, reason in self._search.victims:
                if reason == FAIR_SHARING:
                    ours, theirs = self._branches(reservation.queue)
                    if ours.share() > self._share_before(theirs):
                        return True
        return False

    def _share_before(self, branch: QuotaNode) -> Share:
        """Return a branch's share with the victims that were taken from it put back."""
        taken = [each for each, _ in self._search.victims if branch in each.queue.path()]
        with Trial() as trial:
            for reservation in taken:
                put_back(trial, reservation)
            return branch.share()

    def _branches(self, queue: ClusterQueueState) -> tuple[QuotaNode, QuotaNode]:
        """Return the preemptor's branch and that of another ClusterQueue."""
        theirs = next(node for node in queue.path() if node.parent in self._own_path)
        return next(node for node in self._own_path if node.parent is theirs.parent), theirs


def _share_without(branch: QuotaNode, reservation: Reservation) -> Share:
    with Trial() as trial:
        remove(trial, reservation)
        return branch.share()
