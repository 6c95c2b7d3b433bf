"""Which Workloads may have a reservation, when they start, and whom they may hold back."""

from collections import Counter
from functools import cached_property
from itertools import groupby

from tests.simulator import devices, raw, slices
from tests.simulator.promises.open_queues import open_queue
from tests.simulator.promises.reservations.forecast import SOME_DAY
from tests.simulator.promises.reservations.ways import ways_to_run

# A lender is busy only with work that it started at least this long after a Workload was overdue.
_LEAST_PATIENCE_SECONDS = 599


class Candidate:
    """A pending Workload, seen as one that has its ClusterQueue's reservation."""

    def __init__(self, workload, queue, forecast):
        self.workload, self.queue, self.forecast = workload, raw.name(queue), forecast
        self._trees = forecast.trees
        self.lenders = self._trees.others(self.queue)
        self._ways = ways_to_run(workload, queue, forecast)

    def room(self, flavor_resource, usage, guarded=False):
        """Return what its queue can get. If `guarded`, all others have taken their own quota."""
        full = self.lenders if guarded else ()
        return self._trees.available(self.queue, flavor_resource, usage, full)

    def ways_at(self, moment, full=()):
        """Return the ways that fit at a moment, if those in `full` use all of their own quota."""
        usage, free = self.forecast.usage(moment), self.forecast.free_cpu(moment)
        asked = {each for way in self._ways for each in way.quota}
        room = Counter({e: self._trees.available(self.queue, e, usage, full) for e in asked})
        overdrawn = {each for each in asked if self._trees.is_overdrawn(self.queue, each, usage)}
        return [
            way._replace(is_sure=False) if overdrawn & way.quota.keys() else way
            for way in self._ways
            if way.quota <= room and way.hosts <= free
        ]

    @cached_property
    def starts(self):
        """Each start that the scheduler may have found, with the ways that fit then."""
        starts = []
        for moment in self.forecast.moments:
            if ways := self.ways_at(moment):
                starts.append((moment, ways))
            if any(way.is_sure for way in ways):
                break
        return starts

    @cached_property
    def needs_no_loan(self):
        """Whether it could start without the nominal quota of others."""
        return bool(self.ways_at(SOME_DAY, self.lenders))

    def is_sure_to_qualify(self, late):
        """Return whether it surely fits some day, without the quota of lenders that may be busy."""
        active = {
            raw.admission(each)["clusterQueue"]
            for each in filter(raw.has_quota_reservation, self.forecast.workloads)
            if raw.changed_at(each, "QuotaReserved") >= late
        } - {self.queue}
        busy = self.lenders & {each for queue in active for each in self._trees.path(queue)}
        ways = [way for way in self.ways_at(SOME_DAY, busy) if way.is_sure]
        if busy:  # Under fair sharing, others may be owed all that it would borrow.
            return any(not self.borrows(SOME_DAY, way) for way in ways)
        return bool(ways)

    def passing_usage(self, or_perhaps=False):
        """Return the usage of serving work, and of what has surely passed it since it is overdue.

        That is what counts against the spare room if its start is unknown.
        """
        since, doubt = raw.queued_since(self.workload), 1 if or_perhaps else -1
        queue = self.forecast.source.get("ClusterQueue", self.queue)
        overdue_at = since + raw.seconds(queue, raw.RESERVE_AFTER)

        def is_ahead(other):
            if raw.changed_at(other, "QuotaReserved") + doubt < overdue_at:
                return True
            return (
                raw.admission(other)["clusterQueue"] == self.queue
                and raw.priority(other) >= raw.priority(self.workload)
                and raw.queued_since(other) + doubt < since
            )

        return self.forecast.usage_without(is_ahead)

    def borrows(self, moment, way):
        usage = self.forecast.usage(moment)
        member = "ClusterQueue", self.queue
        return any(self._trees.borrowed(member, e, usage + self.charge(way)) for e in way.quota)

    def charge(self, way):
        return charge(self.queue, way.quota)

    def owes(self, queue, flavor_resource, usage):
        """Return whether another queue's usage is within quota that this one could only borrow."""
        theirs = (each for each in self._trees.path(queue) if each in self.lenders)
        return any(not self._trees.borrowed(each, flavor_resource, usage) for each in theirs)

    def has_higher_share(self, way, moment, queue, usage):
        """Return whether its branch's share at `moment` is at least that of another queue's now."""
        ours, theirs = self._trees.branches(self.queue, queue)
        later = self.forecast.usage(moment) + self.charge(way)
        return self._trees.share(theirs, usage) <= self._trees.share(ours, later)

    def shares_quota_with(self, queue):
        return self._trees.root(queue) == self._trees.root(self.queue)


def charge(queue, quota):
    return Counter({(queue, flavor_resource): n for flavor_resource, n in quota.items()})


def candidates_by_queue(forecast, set_aside, doubtful=frozenset()):
    """Return, for each ClusterQueue, the Candidates of which one has its reservation.

    A list ends with None if the queue may have none. The Workloads whose UIDs are `set_aside` are
    in no queue, and those that are `doubtful` may not be. Growth gets no reservation.
    """
    source, queued = forecast.source, {}
    for workload in forecast.workloads:
        queue = open_queue(source, workload)
        is_queued = raw.is_queued(workload) and raw.wanted(workload)
        is_queued = is_queued and not slices.replaced(workload, forecast.workloads)
        is_queued = is_queued and devices.is_surely_countable(workload, source)
        if queue and is_queued and raw.uid(workload) not in set_aside:
            queued.setdefault(raw.name(queue), []).append(workload)
    return [
        _first_overdue(source.get("ClusterQueue", name), each, forecast, doubtful)
        for name, each in sorted(queued.items())
    ]


def _first_overdue(queue, workloads, forecast, doubtful):
    if (after := raw.seconds(queue, raw.RESERVE_AFTER)) is None:
        return [None]
    if queue["spec"]["queueingStrategy"] == "StrictFIFO":  # The others are behind its head.
        top = max(map(raw.priority, workloads))
        workloads = [each for each in workloads if raw.priority(each) == top]
    overdue = [each for each in workloads if forecast.now - raw.queued_since(each) >= after]
    found = []
    for (_, since), equals in groupby(sorted(overdue, key=_rank), _rank):
        able = [c for each in equals if (c := Candidate(each, queue, forecast)).starts]
        found += able
        certain = (each for each in able if raw.uid(each.workload) not in doubtful)
        late = since + after + max(after - 1, _LEAST_PATIENCE_SECONDS)
        if any(each.is_sure_to_qualify(late) for each in certain):
            return found
    return [*found, None]


def _rank(workload):
    return -raw.priority(workload), raw.queued_since(workload)
