"""Room that is spoken for during one cycle, laid over the live totals and taken off at its end."""

from collections.abc import Iterable

from pykueue.api.records.queues import Quota
from pykueue.api.records.workload import Usage
from pykueue.scheduling.cache.state import ClusterQueueState, Reservation
from pykueue.scheduling.flavor_assigner import FlavorAssignment
from pykueue.scheduling.preemption.search import put_back, remove
from pykueue.scheduling.trial import Trial


class Earmarks:
    """While they stand, the totals show a tree as it will be once its preemptions are over."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.victims: list[Reservation] = []
        self._preemptors: list[tuple[ClusterQueueState, Usage]] = []

    def add(self, queue: ClusterQueueState, usage: Usage) -> None:
        self._trial.apply(queue.charge, usage)

    def add_within_limits(self, queue: ClusterQueueState, assignment: FlavorAssignment) -> None:
        """Keep from borrowers what a head could use, up to the limit that it would stay within."""
        usage = {}
        for fr, amount in assignment.usage.items():
            nominal, borrowing_limit, _ = queue.quotas.get(fr, Quota(0))
            allowance = borrowing_limit if assignment.borrow_height else 0
            if allowance is not None:
                amount = min(amount, nominal + allowance - queue.usage.get(fr, 0))
            usage[fr] = max(0, amount)
        self.add(queue, usage)

    def add_preemption(
        self, queue: ClusterQueueState, usage: Usage, victims: Iterable[Reservation]
    ) -> None:
        for victim in victims:
            remove(self._trial, victim)
            self.victims.append(victim)
        self.add(queue, usage)
        self._preemptors.append((queue, usage))

    def has_room(self, queue: ClusterQueueState, usage: Usage) -> bool:
        """Both then and now: what victims have yet to give back is no use to anyone."""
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
