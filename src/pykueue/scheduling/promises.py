"""Room that is spoken for during one cycle, laid over the live totals and taken off at its end."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pykueue.api.records.queues import Quota
from pykueue.api.records.workload import Usage
from pykueue.scheduling.flavors import Choice
from pykueue.scheduling.preemption.search import lift
from pykueue.scheduling.state import Holding, Queue


class Promises:
    """While they stand, the totals show a tree as it will be once its preemptions are over."""

    def __init__(self) -> None:
        self.victims: list[Holding] = []
        self._preemptors: list[tuple[Queue, Usage]] = []
        self._held: list[tuple[Queue, Usage]] = []

    def hold(self, queue: Queue, usage: Usage) -> None:
        queue.charge(usage)
        self._held.append((queue, usage))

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
            lift(victim)
            self.victims.append(victim)
        queue.charge(usage)
        self._preemptors.append((queue, usage))

    def has_room(self, queue: Queue, usage: Usage) -> bool:
        """Both then and now: what victims have yet to give back is no use to anyone."""
        if not queue.has_room(usage):
            return False
        if not self.victims:
            return True
        with self._before_preemptions():
            return queue.has_room(usage)

    def withdraw(self) -> None:
        self._set_swaps(False)
        for queue, usage in self._held:
            queue.charge(usage, -1)

    @contextmanager
    def _before_preemptions(self) -> Iterator[None]:
        self._set_swaps(False)
        yield
        self._set_swaps(True)

    def _set_swaps(self, applied: bool) -> None:
        for victim in self.victims:
            lift(victim, applied)
        for queue, usage in self._preemptors:
            queue.charge(usage, 1 if applied else -1)
