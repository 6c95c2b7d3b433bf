"""Room that is spoken for during one cycle, laid over the live totals and taken off at its end."""

from collections.abc import Iterable

from pykueue.api.records.queues import Quota
from pykueue.api.records.workload import Usage
from pykueue.scheduling.flavors import Choice
from pykueue.scheduling.preemption.search import put_back, remove
from pykueue.scheduling.state import Holding, Queue
from pykueue.scheduling.trial import Trial


class Promises:
    """While they stand, the totals show a tree as it will be once its preemptions are over."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.victims: list[Holding] = []
        self._preemptors: list[tuple[Queue, Usage]] = []

    def hold(self, queue: Queue, usage: Usage) -> None:
        self._trial.apply(queue.charge, usage)

    def hold_entitlement(self, queue: Queue, choice: Choice) -> None:
        """Keep from borrowers what a head could use, up to the limit that it would stay within."""
        usage = {}
        for slot, amount in choice.usage.items():
            nominal, borrowing_limit, _ = queue.quotas.get(slot, Quota(0))
            allowance = borrowing_limit if choice.level else 0
            if allowance is not None:
                amount = min(amount, nominal + allowance - queue.usage.get(slot, 0))
            usage[slot] = max(0, amount)
        self.hold(queue, usage)

    def swap(self, queue: Queue, usage: Usage, victims: Iterable[Holding]) -> None:
        for victim in victims:
            remove(self._trial, victim)
            self.victims.append(victim)
        self.hold(queue, usage)
        self._preemptors.append((queue, usage))

    def has_room(self, queue: Queue, usage: Usage) -> bool:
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
