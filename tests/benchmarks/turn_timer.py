"""Measures the longest turn that some work would take on the manager's event loop."""

import gc
import time

from pykueue.core.turns import Resumable
from pykueue.manager import garbage
from pykueue.manager.event_loop import TURN_SECONDS


def longest_turn(work):
    """Run `work` in turns as the manager does, and return the CPU time of the longest, in ms.

    Garbage is collected as in the manager too, and a collection counts towards the turn before it.
    """
    thresholds, was_frozen = gc.get_threshold(), gc.get_threshold() == garbage.THRESHOLDS
    garbage.take_over_collection()
    collector, resumable = garbage.Collector(stored=lambda: 0), Resumable(work)
    longest, done = 0.0, False
    try:
        while not done:
            began, ends_at = time.process_time(), time.monotonic() + TURN_SECONDS
            done = resumable.run_turn(lambda ends_at=ends_at: time.monotonic() > ends_at)
            collector.step()
            longest = max(longest, time.process_time() - began)
    finally:
        gc.set_threshold(*thresholds)
        if not was_frozen:
            gc.unfreeze()
    return longest * 1e3
