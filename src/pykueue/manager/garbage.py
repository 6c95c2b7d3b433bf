"""Schedules Python's garbage collector so that no collection is a long turn of the event loop.

Reference counting frees almost everything. The collector is only for objects that refer to each
other in a circle, but to find those it visits all objects, and cannot be interrupted. With millions
in the store that takes seconds. Its own schedule does not help: it counts allocations less
deallocations, so while new records replace old ones it never runs, and then meets them all at once.

So the objects are counted several times in a second of CPU. Once there are many they are collected,
and the survivors are *frozen* (`gc.freeze`). The collector ignores frozen objects, and thus never
visits more than a few tens of thousands. Reference counting still frees a frozen object, such as a
record that is replaced.

What is lost is a circle that becomes garbage after it was frozen. Records have no circles, so that
is rare: a connection that happened to be open, say, or a tree of cohorts that was since rebuilt.
Still, it must not add up for ever. Every ten minutes the process's peak memory is compared with the
number of stored objects. If memory has grown by a tenth and that number has not, everything is
collected once, which is one long turn.
"""

import asyncio
import gc
import resource
import time
from collections.abc import Callable

import structlog

POLL_SECONDS = 0.04
CPU_SECONDS_BETWEEN_COUNTS = 0.15  # Counting the unfrozen objects takes up to a millisecond.
MAX_UNFROZEN = 10_000  # Collecting these takes a few milliseconds.
LEAK_CHECK_SECONDS = 600
SUSPECT_GROWTH = 1.1
# Python itself collects the youngest objects after this many allocations, and older ones never.
THRESHOLDS = 10_000, 1 << 30, 1 << 30

log = structlog.get_logger()


def take_over_collection() -> None:
    """Freeze all that exists, and leave older generations to a `Collector` from now on."""
    gc.freeze()
    gc.set_threshold(*THRESHOLDS)
    gc.enable()


def collect_everything() -> int:
    """Collect frozen garbage too, in one long turn, and return how many objects that found."""
    gc.unfreeze()
    found = gc.collect()
    gc.freeze()
    return found


def peak_memory() -> int:
    """Return the most resident memory that the process has had, in a unit of the system's."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class Collector:
    """Collects garbage in short steps. `stored` returns the number of objects in the store."""

    def __init__(self, stored: Callable[[], int]) -> None:
        self._stored = stored
        self._counted_at = time.process_time()
        self._many_survived = False
        self._most_stored = 0
        # The peaks of memory and of stored objects, when memory was last known to be needed.
        self._needed: tuple[int, int] | None = None

    async def run(self) -> None:
        """Collect until cancelled."""
        while True:
            check_at = time.monotonic() + LEAK_CHECK_SECONDS
            while time.monotonic() < check_at:
                await asyncio.sleep(POLL_SECONDS)
                self.step()
            self.check_for_leak()

    def step(self) -> None:
        """Collect if many objects are unfrozen. If many survive, freeze them in the next step.

        Freezing at once would miss the large tables. A collection of the oldest generation stops
        tracking a dict of plain keys until it gets another, and only what is tracked is frozen.
        """
        _, young_collections, _ = gc.get_count()
        if self._many_survived:
            gc.collect(generation=1)
            gc.freeze()
            self._many_survived = False
        elif young_collections or self._count_shows_many():
            self._most_stored = max(self._most_stored, self._stored())
            gc.collect()
            self._many_survived = len(gc.get_objects()) > MAX_UNFROZEN // 2

    def _count_shows_many(self) -> bool:
        """Count the unfrozen objects if that is due, and return whether there are too many."""
        if time.process_time() < self._counted_at + CPU_SECONDS_BETWEEN_COUNTS:
            return False
        self._counted_at = time.process_time()
        return len(gc.get_objects()) > MAX_UNFROZEN

    def check_for_leak(self) -> None:
        """Collect everything if memory has grown by more than the store explains."""
        self._most_stored = max(self._most_stored, self._stored())
        if self._needed:
            memory, stored = self._needed
            if self._most_stored <= stored * SUSPECT_GROWTH:
                if peak_memory() <= memory * SUSPECT_GROWTH:
                    return
                began = time.monotonic()
                found = collect_everything()
                seconds = round(time.monotonic() - began, 2)
                log.info("Collected all garbage, as memory grew", objects=found, seconds=seconds)
        self._needed = peak_memory(), self._most_stored
