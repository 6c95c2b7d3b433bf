"""Quota that is kept for heads until the end of one cycle, so that later heads cannot take it."""

from collections.abc import Iterable

from pykueue.api.records.queues import Quota
from pykueue.api.records.workload import Usage
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation
from pykueue.scheduling.flavor_assignment import FlavorAssignment
from pykueue.scheduling.preemption.search import put_back, remove
from pykueue.scheduling.trial import Trial


class Earmarks:
    """The earmarks of one tree of cohorts. They last as long as the trial that is given.

    Meanwhile the tree's usage is what it will be after this cycle's preemptions: victims are taken
    off, and their preemptors are charged.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.victims: list[Reservation] = []
        self._preemptors: list[tuple[ClusterQueueState, Usage]] = []

    def add(self, queue: ClusterQueueState, usage: Usage) -> None:
        """Keep this much quota for a ClusterQueue."""
        self._trial.apply(queue.charge, usage)

    def add_within_limits(self, queue: ClusterQueueState, assignment: FlavorAssignment) -> None:
        """Keep for a head that does not fit as much of its request as its ClusterQueue could use.

        That is up to the nominal quota, or up to the borrowing limit if the head would borrow.
        """
        usage = {}
        for fr, amount in assignment.usage.items():
            quota = queue.quotas.get(fr, Quota(0))
            may_borrow = quota.borrowing_limit if assignment.borrow_height else 0
            if may_borrow is not None:
                amount = min(amount, quota.nominal + may_borrow - queue.usage.get(fr, 0))
            usage[fr] = max(0, amount)
        self.add(queue, usage)

    def add_preemption(
        self, queue: ClusterQueueState, usage: Usage, victims: Iterable[Reservation]
    ) -> None:
        """Count a preemptor's usage in place of that of its victims."""
        for victim in victims:
            remove(self._trial, victim)
            self.victims.append(victim)
        self.add(queue, usage)
        self._preemptors.append((queue, usage))

    def has_room(self, queue: ClusterQueueState, usage: Usage) -> bool:
        """Say whether the usage fits both after this cycle's preemptions and before them.

        Victims may release more than their preemptor needs. Nobody can use the rest until they
        have.
        """
        if not queue.has_room(usage):
            return False
        if not self.victims:
            return True
        with Trial() as present:
            for victim in self.victims:
                put_back(present, victim)
            for its_queue, its_usage in self._preemptors:
                present.apply(its_queue.charge, its_usage, -1)
            return queue.has_room(usage)
