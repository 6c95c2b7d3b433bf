"""What a scrape learns from the pending Workloads, in steps between which the engine goes on.

Whether a Workload can ever start is the scheduler's to say, so the engine has to wait while it is
asked. The scheduler remembers the answer for each equivalence class until queues or nodes change.
But a backlog can have tens of thousands of classes, and admissions must not wait for all of them.
So the classes are listed once, and asked about in steps of `STEP_SECONDS`. A class that has emptied
meanwhile is skipped, and one that is new is left to the next scrape.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from math import inf

from pykueue.core.turns import yield_point, yielding
from pykueue.engine.engine import Engine
from pykueue.scheduling.cache.reports import earliest_wait
from pykueue.scheduling.cache.state import EquivalenceClass, add_amounts
from pykueue.scheduling.prospects import Prospects, counted_under
from pykueue.scheduling.requests import PodSetRequest

STEP_SECONDS = 0.05


class Backlog:
    """The figures of pending Workloads by ClusterQueue, as `why` and `top` give them."""

    def __init__(self, engine: Engine) -> None:
        self._scheduler = engine.scheduler
        self._left: list[EquivalenceClass] | None = None
        self.never: Counter[str] = Counter()  # under "" if there is no such ClusterQueue
        # The next two leave out what can never start.
        self.waiting_since: dict[str, float] = {}
        # What each class requests, and how many Workloads it has.
        self.requests: defaultdict[str, list[tuple[Sequence[PodSetRequest], int]]] = defaultdict(
            list
        )

    def step(self) -> bool:
        """Ask about some more classes, between two calls of the engine. Return whether all are."""
        prospects, ends_at = self._scheduler.prospects(), time.monotonic() + STEP_SECONDS
        if self._left is None:
            self._left = list(prospects.all_classes())
        while self._left:
            yield_point()
            if (eq_class := self._left.pop()).ranks:
                self._add(eq_class, prospects)
            if time.monotonic() > ends_at:
                break
        return not self._left

    def _add(self, eq_class: EquivalenceClass, prospects: Prospects) -> None:
        queue = counted_under(eq_class)
        if prospects.is_never(eq_class):
            self.never[queue] += len(eq_class.ranks)
        elif queue:
            self.waiting_since[queue] = earliest_wait(eq_class, self.waiting_since.get(queue, inf))
            if not eq_class.scales_up:
                self.requests[queue].append((eq_class.requests, len(eq_class.ranks)))

    def wanted(self, queue: str) -> dict[str, int]:
        """Return what a ClusterQueue's Workloads that could ever start ask for, by resource."""
        total: dict[str, int] = {}
        for requests, count in yielding(self.requests[queue]):
            for request in requests:
                add_amounts(total, {**request.demand.quota, "pods": 1}, request.pods * count)
        return total
