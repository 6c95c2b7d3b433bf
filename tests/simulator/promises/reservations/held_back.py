"""Say whether a reservation excuses the wait of a Workload that fits, in a cluster at rest."""

from collections import Counter
from itertools import product
from typing import NamedTuple

from tests.simulator import raw
from tests.simulator.promises.reservations.candidates import (
    Candidate,
    candidates_by_queue,
    charge,
)
from tests.simulator.promises.reservations.forecast import NOW, SOME_DAY
from tests.simulator.promises.reservations.ways import Way, ways_to_run


class _Held(NamedTuple):
    """A reservation as the scheduler may have made it."""

    reserved: Candidate
    start: float
    way: Way


class HeldBack:
    def __init__(self, forecast, set_aside, doubtful, options):
        self._forecast, self._is_fair = forecast, "fair" in options
        self.candidates = candidates_by_queue(forecast, set_aside, doubtful)
        self.excused = 0

    def may_wait(self, workload, queue, quota):
        """Return whether reservations may keep a Workload from this quota, which is free."""
        ways = [way for way in ways_to_run(workload, queue, self._forecast) if way.quota == quota]
        is_held = any(
            self._lacks_quota(raw.name(queue), quota, held) or self._lacks_nodes(ways, held)
            for held in self._possible(workload, queue, quota)
        )
        self.excused += is_held
        return is_held

    def may_refrain_from_preempting(self, workload, queue, quota):
        """Return whether a reservation may hold what a Workload's victims would release.

        The Workload would be within its nominal quota, so only its own queue's reservation can.
        """
        return any(
            each.reserved.queue == raw.name(queue) and each.way.quota.keys() & quota.keys()
            for held in self._possible(workload, queue, quota)
            for each in held
        )

    def _possible(self, workload, queue, quota):
        """Yield each set of reservations, one for a queue at most, that may bind a Workload."""
        choices = []
        for candidates in self.candidates:
            every = (
                _Held(each, start, way)
                for each in filter(None, candidates)
                for start, ways in each.starts
                for way in ways
            )
            if binding := [each for each in every if self._binds(each, workload, queue, quota)]:
                choices.append(binding)
        return product(*choices) if choices else ()

    def _binds(self, held, workload, queue, quota):
        (reserved, start, way), name = held, raw.name(queue)
        if (
            reserved.workload is workload
            or not reserved.shares_quota_with(name)
            or raw.priority(workload) > raw.priority(reserved.workload)
            or self._forecast.end_if_admitted(workload, queue) < start < SOME_DAY
        ):
            return False
        if name == reserved.queue:
            return True
        usage = self._forecast.usage(NOW) + charge(name, quota)
        return not (
            all(reserved.owes(name, each, usage) for each in quota)
            or (self._is_fair and reserved.has_higher_share(way, start, name, usage))
            or (self._is_ahead(workload, queue, reserved) and reserved.borrows(start, way))
        )

    def _is_ahead(self, workload, queue, reserved):
        """Return whether a Workload has waited longer, and its own queue goes by that."""
        is_plain = not any(raw.annotation(queue, each) for each in (raw.RESERVE_AFTER, raw.ORDER))
        is_reserved = any(
            len(each) == 1 and each[0] and each[0].workload is workload for each in self.candidates
        )
        is_equal = raw.priority(workload) == raw.priority(reserved.workload)
        is_older = raw.queued_since(workload) < raw.queued_since(reserved.workload)
        return (is_plain or is_reserved) and is_equal and is_older

    def _lacks_quota(self, queue, quota, held):
        """Return whether the quota is short now, and would be short at some job's start too."""
        forecast, ours = self._forecast, charge(queue, quota)
        requests = [each.reserved.charge(each.way) for each in held]
        all_held = sum(requests, Counter())
        for flavor_resource, amount in quota.items():
            usage = forecast.usage(NOW) + all_held
            if forecast.trees.available(queue, flavor_resource, usage) >= amount:
                continue
            for (reserved, start, way), request in zip(held, requests, strict=True):
                is_known = start != SOME_DAY
                usage = forecast.usage(start) if is_known else reserved.passing_usage(True)
                usage += ours + (all_held - request)
                room = reserved.room(flavor_resource, usage, guarded=reserved.needs_no_loan)
                need = way.quota[flavor_resource]
                if need and (room < need or not (is_known or queue == reserved.queue)):
                    return True
        return False

    def _lacks_nodes(self, ways, held):
        on_nodes = [each for each in held if each.way.hosts]
        if not (on_nodes and any(way.hosts for way in ways)):
            return False
        now = self._forecast.free_cpu(NOW)
        free = now.copy()
        for _, start, way in on_nodes:
            later = self._forecast.free_cpu(NOW if start == SOME_DAY else start)
            free -= way.hosts - (later - now)
        return not any(way.is_sure and way.hosts <= free for way in ways)
