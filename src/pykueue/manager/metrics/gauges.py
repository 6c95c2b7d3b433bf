"""Gauges, computed from the store and the scheduler's reports, so that none can go stale."""

import math
from collections.abc import Iterable, Iterator

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, WORKLOAD
from pykueue.api.quantity import Amounts
from pykueue.api.records.queues import ClusterQueue, LocalQueue, quotas_by_flavor_resource
from pykueue.api.records.workload import Usage
from pykueue.core.decisions import QueueReport
from pykueue.core.turns import yielding
from pykueue.engine.engine import Engine
from pykueue.manager.metrics import families
from pykueue.manager.metrics.backlog import Backlog
from pykueue.manager.metrics.census import Census
from pykueue.manager.metrics.families import Family, LabelValues
from pykueue.manager.metrics.options import MetricsOptions
from pykueue.manager.metrics.problems import FlavorGauges, WaitingGauges
from pykueue.manager.metrics.readings import Reading, in_units
from pykueue.manager.metrics.reservations import reservation_readings
from pykueue.scheduling.cache.reports import CohortReport


class Gauges:
    """Takes the scheduler's figures for one scrape when it is made. `read` computes the gauges."""

    def __init__(
        self, engine: Engine, options: MetricsOptions, backlog: Backlog, now: float
    ) -> None:
        store, scheduler = engine.store, engine.scheduler
        self._store, self._options, self._backlog = store, options, backlog
        self.census = Census(list(store.all(WORKLOAD)), store)
        self._waiting = WaitingGauges(engine, backlog, now)
        self._flavors = FlavorGauges(engine, backlog)
        self._reservations = list(reservation_readings(engine.explain_sources, now))
        self._cohorts = [
            (
                name,
                scheduler.cohort_report(name) if options.cohorts else None,
                scheduler.exact_share(name, cohort=True),
            )
            for name in yielding(scheduler.cohort_names())
        ]
        self._cluster_queues = [
            (
                queue,
                scheduler.cluster_queue_report(queue.meta.name),
                scheduler.exact_share(queue.meta.name),
                scheduler.skipped_preemptions(queue.meta.name),
            )
            for queue in yielding(store.all(CLUSTER_QUEUE))
        ]
        self._local_queues = [
            (
                queue,
                scheduler.local_queue_report(queue.meta.key),
                scheduler.past_usage(queue.meta.key),
            )
            for queue in yielding(store.all(LOCAL_QUEUE))
            if options.includes(queue)
        ]
        self._roots: dict[str, str] = {}  # each cohort's root

    def read(self) -> Iterator[Reading]:
        """Yield the readings, once. The engine may go on meanwhile.

        The order matters: the queues' gauges use the census and the cohorts' roots.
        """
        self.census.count()
        yield from self._waiting.read(self.census)
        yield from self._flavors.read()
        yield from self._reservations
        for cohort in yielding(self._cohorts):
            yield from self._cohort(*cohort)
        for queue in yielding(self._cluster_queues):
            yield from self._cluster_queue(*queue)
        for local in yielding(self._local_queues):
            yield from self._local_queue(*local)

    def _cohort(self, name: str, report: CohortReport | None, share: float) -> Iterator[Reading]:
        if self._options.fair_sharing:
            yield families.COHORT_SHARE, (name,), share
        if report is None:
            return
        root = self._roots[name] = report.root or ""
        quota, nominal = _above_zero(report.subtree_quota), _above_zero(report.nominal_quota)
        yield families.COHORT_INFO, (name, report.parent or "", root), 1
        yield families.COHORT_ADMITTED, (name,), report.admitted
        yield from _amounts(families.COHORT_QUOTA, (name,), quota, always=())
        yield from _amounts(families.COHORT_NOMINAL_QUOTA, (name,), nominal, always=())
        yield from _amounts(families.COHORT_RESERVED, (name,), report.reserved_usage, nominal)

    def _cluster_queue(
        self, queue: ClusterQueue, report: QueueReport, share: float, skipped_preemptions: int
    ) -> Iterator[Reading]:
        name, cohort = queue.meta.name, queue.spec.cohort or ""
        for pair, labels, count in _workload_counts(report, self.census.finished[name]):
            yield pair.cluster_queue, (name, *labels), count
        status = "active" if report.active_condition.active else "pending"
        status = "terminating" if queue.meta.deleting else status
        for value in ("pending", "active", "terminating"):
            yield families.CLUSTER_STATUS, (name, value), value == status
        yield families.PREEMPTION_SKIPS, (name,), skipped_preemptions
        if self._options.cohorts:
            yield families.CLUSTER_INFO, (name, cohort, self._roots.get(cohort, "")), 1
        if self._options.resources:
            yield from _resources(queue, report, self._backlog.wanted(name))
        if self._options.resources and self._options.fair_sharing:
            yield families.CLUSTER_SHARE, (name, cohort), math.nan if share == math.inf else share

    def _local_queue(
        self, queue: LocalQueue, report: QueueReport, past_usage: float
    ) -> Iterator[Reading]:
        key, subject = queue.meta.key, (queue.meta.name, queue.meta.namespace)
        for pair, labels, count in _workload_counts(report, self.census.finished[key]):
            yield pair.local_queue, subject + labels, count
        status = str(report.active_condition.active)
        for value in ("True", "False", "Unknown"):
            yield families.LOCAL_STATUS, (*subject, value), value == status
        target = self._store.get(CLUSTER_QUEUE, ("", queue.cluster_queue))
        always = quotas_by_flavor_resource(target.spec.resource_groups) if target else {}
        yield from _amounts(families.LOCAL_RESERVED, subject, report.reserved_usage, always)
        yield from _amounts(families.LOCAL_USED, subject, report.admitted_usage, always)
        if self._options.admission_fair_sharing:
            yield families.LOCAL_PAST_USAGE, (*subject, queue.cluster_queue), past_usage


def _above_zero(amounts: Usage) -> Usage:
    return {flavor_resource: amount for flavor_resource, amount in amounts.items() if amount}


def _workload_counts(
    report: QueueReport, finished: int
) -> list[tuple[families.FamilyPair, LabelValues, int]]:
    """Return the gauges that count Workloads, for either kind of queue, with their extra labels."""
    return [
        (families.PENDING, ("active",), report.pending - report.inadmissible),
        (families.PENDING, ("inadmissible",), report.inadmissible),
        (families.RESERVING, (), report.reserving),
        (families.ADMITTED, (), report.admitted),
        (families.FINISHED, (), finished),
    ]


def _resources(queue: ClusterQueue, report: QueueReport, wanted: Amounts) -> Iterator[Reading]:
    subject = queue.meta.name, queue.spec.cohort or ""
    quotas = quotas_by_flavor_resource(queue.spec.resource_groups)
    for (flavor, resource), quota in quotas.items():
        labels = (*subject, flavor, resource)
        yield families.NOMINAL_QUOTA, labels, in_units(resource, quota.nominal)
        yield families.BORROWING_LIMIT, labels, in_units(resource, quota.borrowing_limit)
        yield families.LENDING_LIMIT, labels, in_units(resource, quota.lending_limit)
    yield from _amounts(families.CLUSTER_RESERVED, subject, report.reserved_usage, quotas)
    yield from _amounts(families.CLUSTER_USED, subject, report.admitted_usage, quotas)
    requested = {resource: 0 for _, resource in quotas} | dict(report.pending_requests)
    for resource, amount in requested.items():
        yield families.CLUSTER_REQUESTED, (queue.meta.name, resource), in_units(resource, amount)
    for resource in dict.fromkeys(resource for _, resource in quotas):
        amount = wanted.get(resource, 0)
        yield families.WANTED, (queue.meta.name, resource), in_units(resource, amount)


def _amounts(
    family: Family, subject: LabelValues, usage: Usage, always: Iterable[tuple[str, str]]
) -> Iterator[Reading]:
    """Yield a reading for each flavor and resource in `usage`.

    Those in `always` have a series even at zero, so that ratios with the quota have no gaps.
    """
    for (flavor, resource), amount in (dict.fromkeys(always, 0) | dict(usage)).items():
        yield family, (*subject, flavor, resource), in_units(resource, amount)
