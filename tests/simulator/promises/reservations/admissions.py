"""Check that no admission delays a reservation by which it is bound.

The objects are those that the manager had seen, with the decisions that it had yet to confirm.
"""

from typing import NamedTuple

from tests.simulator import raw, slices
from tests.simulator.promises.quotas import usage_of
from tests.simulator.promises.reservations.candidates import (
    candidates_by_queue,
    charge,
)
from tests.simulator.promises.reservations.forecast import NOW, SOME_DAY, Forecast
from tests.simulator.promises.time_limits import DEFAULTED, limit_if_admitted
from tests.simulator.promises.violation import Violation

_STAMP_SECONDS = 1  # Stored times are whole seconds.
# The rights to pass a reservation that allow work to delay it.
MAY_DELAY = OTHER_TREE, HIGHER_PRIORITY, OWED, LOWER_SHARE, OLDER = (
    "is in another tree",
    "has a higher priority",
    "is owed the quota",
    "has no higher share",
    "has waited longer than a borrower",
)


class SchedulerInputs(NamedTuple):
    """What a scheduler has been given that no object shows. Each is by the UID of a Workload."""

    set_aside: set  # its job would start no pods, or a write about it was refused
    assumed: dict  # the admission of a decision that is not confirmed, or None for an eviction
    excess: dict  # by (flavor, resource), in thousandths


def check_admission(seen, inputs, uid, admission, options, now):
    """Check a decision to give a Workload this admission. Return what it was checked against."""
    if not any(raw.annotation(each, raw.RESERVE_AFTER) for each in seen.all("ClusterQueue")):
        return []
    forecast = forecast_as_seen(seen, inputs, now)
    workloads = {raw.uid(each): each for each in forecast.workloads}
    growing = slices.as_growth(workloads[uid], forecast.workloads)
    newcomer = _Newcomer(growing, admission, forecast, "fair" in options)
    if not newcomer.quota:  # It only moves to other nodes.
        return []
    outcomes, by_queue = [], candidates_by_queue(forecast, inputs.set_aside)
    every = [each for candidates in by_queue for each in candidates if each]
    for candidates in by_queue:
        if None in candidates:
            continue
        reasons = [newcomer.right_to_pass(each, every) for each in candidates]
        if not any(reasons):
            reserved = " or ".join(raw.title(each.workload) for each in candidates)
            raise Violation(9, f"{raw.title(workloads[uid])} takes what is held for {reserved}")
        outcomes.append(next(filter(None, reasons)))
    return outcomes


def forecast_as_seen(seen, inputs, now, instead=None):
    """Return the forecast of what the manager knows, perhaps with one Workload in another state."""
    workloads = workloads_as_seen(seen, inputs, now)
    if instead:
        workloads = [instead if raw.uid(each) == raw.uid(instead) else each for each in workloads]
    return Forecast(seen, workloads, excess_by_uid(workloads, inputs), now)


def workloads_as_seen(seen, inputs, now):
    """Return the Workloads that the manager knows, with the decisions that it has assumed."""
    return [_as_assumed(each, inputs.assumed, seen, now) for each in seen.all("Workload")]


def excess_by_uid(workloads, inputs):
    return {
        raw.uid(each): charge(raw.admission(each)["clusterQueue"], inputs.excess[raw.uid(each)])
        for each in workloads
        if raw.admission(each) and raw.uid(each) in inputs.excess
    }


def _as_assumed(workload, assumed, seen, now):
    if raw.uid(workload) not in assumed:
        return workload
    if (admission := assumed[raw.uid(workload)]) is None:
        return _with_condition(workload, "Evicted", now)
    workload = slices.as_growth(workload, seen.all("Workload"))
    queue, conditions = (
        seen.get("ClusterQueue", admission["clusterQueue"]),
        raw.conditions(workload),
    )
    if not raw.admission(workload):
        limit = queue and limit_if_admitted(workload, queue)
        change = {"spec": {"maximumExecutionTimeSeconds": limit}}
        workload = raw.patched(workload, change | {"metadata": {"annotations": {DEFAULTED: None}}})
        conditions = [each for each in conditions if each["type"] != "Evicted"]
    status = workload.get("status", {}) | {"admission": admission, "conditions": conditions}
    workload = _with_condition(workload | {"status": status}, "QuotaReserved", now)
    return workload if raw.checks_of(queue) else _with_condition(workload, "Admitted", now)


def _with_condition(workload, kind, now):
    if raw.has(workload, kind):
        return workload
    new = {"type": kind, "status": "True", "lastTransitionTime": raw.stamp(int(now))}
    others = [each for each in raw.conditions(workload) if each["type"] != kind]
    return raw.patched(workload, {"status": {"conditions": [*others, new]}})


class _Newcomer:
    """A Workload that is being given quota, or more of it."""

    def __init__(self, workload, admission, forecast, is_fair):
        self._workload, self._forecast, self._is_fair = workload, forecast, is_fair
        self._queue = admission["clusterQueue"]
        after = workload | {"status": workload.get("status", {}) | {"admission": admission}}
        self.quota = usage_of([after]) - usage_of([workload])
        self._hosts = raw.cpu_by_node(after) - raw.cpu_by_node(workload)
        queue = forecast.source.get("ClusterQueue", self._queue)
        self._ends_at = forecast.end_if_admitted(workload, queue)
        self._usage = forecast.usage(NOW) + self.quota

    def right_to_pass(self, reserved, every):
        """Return the name of the rule that lets it start beside a reservation, or None."""
        if reserved.workload is self._workload:
            return "is the reserved job"
        if not reserved.shares_quota_with(self._queue):
            return OTHER_TREE
        if raw.priority(self._workload) > raw.priority(reserved.workload):
            return HIGHER_PRIORITY
        borrowed = self._not_owed(reserved)
        if not borrowed:
            return OWED
        for start, ways in reserved.starts:
            if start != SOME_DAY and self._ends_at <= start + _STAMP_SECONDS:
                return "ends in time"
            for way in ways:
                if reason := self._right_to_pass_way(reserved, start, way, borrowed):
                    return reason
        return "ends before an earlier start" if self._fills_gap(reserved, every) else None

    def _fills_gap(self, reserved, every):
        """Return whether it ends by the start of a reservation that this one may be waiting for."""
        start, ways = reserved.starts[0]
        if start != NOW or not any(reserved.borrows(NOW, way) for way in ways):
            return False
        return any(
            self._ends_at <= earlier + _STAMP_SECONDS and earlier != SOME_DAY
            for other in every
            if other.queue != reserved.queue and other.shares_quota_with(reserved.queue)
            if raw.priority(other.workload) >= raw.priority(reserved.workload)
            for earlier, _ in other.starts
        )

    def _not_owed(self, reserved):
        used = (flavor_resource for _, flavor_resource in self.quota)
        return [each for each in used if not reserved.owes(self._queue, each, self._usage)]

    def _right_to_pass_way(self, reserved, start, way, borrowed):
        if self._leaves_nodes(start, way) and all(
            self._leaves_quota(reserved, start, each, way.quota[each]) for each in borrowed
        ):
            return "uses spare nodes" if self._hosts and way.hosts else "uses spare quota"
        if self._queue == reserved.queue:
            return None
        if self._is_fair and reserved.has_higher_share(way, NOW, self._queue, self._usage):
            return LOWER_SHARE
        # A preempted Workload keeps its place in its queue, so its age counts and not its wait.
        created = raw.moment(self._workload["metadata"]["creationTimestamp"])
        is_equal = raw.priority(self._workload) == raw.priority(reserved.workload)
        is_older = is_equal and created <= raw.queued_since(reserved.workload)
        # With no known start, there is no telling which work will have ended by then.
        if is_older and reserved.borrows(NOW if start == SOME_DAY else start, way):
            return OLDER
        return None

    def _leaves_nodes(self, start, way):
        free = self._forecast.free_cpu(NOW if start == SOME_DAY else start)
        shared = self._hosts.keys() & way.hosts.keys()
        return all(self._hosts[host] + way.hosts[host] <= free[host] for host in shared)

    def _leaves_quota(self, reserved, start, flavor_resource, need):
        def is_no_worse(moment, guarded=False):
            is_known = moment != SOME_DAY
            usage = self._forecast.usage(moment) if is_known else reserved.passing_usage()
            before = reserved.room(flavor_resource, usage, guarded)
            return reserved.room(flavor_resource, usage + self.quota, guarded) >= min(need, before)

        if start == SOME_DAY and is_no_worse(NOW):
            return True
        if not is_no_worse(start):
            return False
        # The others may want their idle quota back, but no more than the whole request is held.
        return not reserved.needs_no_loan or is_no_worse(start, guarded=True) or is_no_worse(NOW)
