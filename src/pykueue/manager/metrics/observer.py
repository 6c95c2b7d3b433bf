"""The engine's observer. It counts and logs while this replica leads, and produces scrapes."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any

from pykueue.api.configuration import Configuration
from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, POD, WORKLOAD, AnyKind
from pykueue.core.decisions import Decision, Evict
from pykueue.core.observer import Observer
from pykueue.core.requests import Request
from pykueue.engine.engine import Engine
from pykueue.manager.metrics import families
from pykueue.manager.metrics.backlog import Backlog
from pykueue.manager.metrics.counts import Counts
from pykueue.manager.metrics.families import Family, LabelValues, Scope
from pykueue.manager.metrics.gauges import Gauges
from pykueue.manager.metrics.options import MetricsOptions
from pykueue.manager.metrics.transitions import Transitions
from pykueue.manager.metrics.workload_log import log_change
from pykueue.manager.metrics.zeros import Foreseen, foresee
from pykueue.manager.servers.probes import BlockedReason


class Metrics(Observer):
    """All metrics of one replica. Give it to the Engine as its observer, and then call `attach`."""

    def __init__(
        self,
        config: Configuration,
        clock: Callable[[], float],
        blocked_reasons: Callable[[], Collection[BlockedReason]],
    ) -> None:
        self._election, self._clock, self._blocked_reasons = (
            config.leader_election,
            clock,
            blocked_reasons,
        )
        self._options, self._counts = MetricsOptions.of(config), Counts()
        self._leading = False
        self._cycle_started_at = 0.0
        for error in ("refused", "failed"):  # from zero, so that `increase` sees the first
            self._counts.add(families.ERRORS, (), (error,), 0)

    def attach(self, engine: Engine) -> None:
        """Connect to the engine, which cannot be made before its observer."""
        self._engine = engine
        self._transitions = Transitions(
            self._counts, self._options, engine.store, engine.kinds, self._clock
        )

    def lead(self) -> None:
        """Start counting transitions. Earlier ones were loaded, or counted by another leader."""
        self._leading = True
        for result in ("success", "inadmissible"):
            self._counts.add(families.ATTEMPTS, (), (result,), 0)

    def changed(self, kind: AnyKind, old: Any, new: Any) -> None:
        if not self._leading:
            return
        if kind is WORKLOAD:
            if new:
                self._transitions.workload_changed(old, new)
            log_change(old, new, self._engine.store, self._clock())
        elif kind is POD and old and new:
            self._transitions.pod_changed(old, new)
        elif kind is CLUSTER_QUEUE and not new:
            self._counts.forget(Scope.CLUSTER_QUEUE, (old.meta.name,))
        elif kind is LOCAL_QUEUE and old and not (new and self._options.includes(new)):
            self._counts.forget(Scope.LOCAL_QUEUE, (old.meta.name, old.meta.namespace))

    def decision_written(self, decision: Decision) -> None:
        if isinstance(decision, Evict) and (preemption := decision.preemption):
            self._transitions.preempted(preemption.cluster_queue, preemption.reason)

    def cycle_started(self) -> None:
        self._cycle_started_at = time.perf_counter()

    def cycle_ended(self, admitted: bool) -> None:
        seconds = time.perf_counter() - self._cycle_started_at
        result = ("success" if admitted else "inadmissible",)
        self._counts.add(families.ATTEMPTS, (), result)
        self._counts.add(families.ATTEMPT_DURATION, (), result, seconds)

    def refused(self, request: Request, message: str) -> None:
        self._counts.add(families.ERRORS, (), ("refused",))
        super().refused(request, message)

    def failed(self, key: Hashable, error: Exception) -> None:
        self._counts.add(families.ERRORS, (), ("failed",))
        super().failed(key, error)

    def scrape(self) -> Iterator[Iterator[bytes] | None]:
        """Read the scheduler in steps, and yield None after each but the last.

        The last step yields the scrape in the text format, as small pieces. Take each step between
        two calls of the engine. The engine may go on between steps, and while the pieces are made.
        """
        engine, gauges, backlog = self._engine, None, Backlog(self._engine)
        try:
            # Gauges are left out while they would count only a part of the cluster.
            while engine.loaded and engine.scheduler_sync.is_consistent:
                if not backlog.step():
                    yield None
                    continue
                gauges = Gauges(engine, self._options, backlog, self._clock())
                # A cohort need not be an object, so no event says that it is gone.
                cohorts = {(name,) for name in engine.scheduler.cohort_names()}
                self._counts.keep_only(families.COHORT_ADMISSIONS, cohorts)
                break
        except Exception as error:  # the other metrics must still tell of the trouble
            self.failed("the gauges", error)
        yield self._pieces(gauges, engine.scheduler_sync.quarantined)

    def _pieces(self, gauges: Gauges | None, quarantined: int) -> Iterator[bytes]:
        from pykueue.manager.metrics import exposition  # loaded only if someone scrapes

        role = "leader" if self._leading else "follower"
        role = role if self._election.leader_elect else "standalone"
        yield exposition.of_process(self._election.resource_name, self._leading)
        blocked_reasons = self._blocked_reasons()
        blocked = [((reason.value,), float(reason in blocked_reasons)) for reason in BlockedReason]
        yield from exposition.of_gauge(families.ADMISSION_BLOCKED, blocked, role)
        yield from exposition.of_gauge(families.QUARANTINED, [((), float(quarantined))], role)
        readings: defaultdict[Family, list[tuple[LabelValues, float]]] = defaultdict(list)
        foreseen: dict[Family, Foreseen] = {}
        try:
            for family, labels, value in gauges.read() if gauges else ():
                readings[family].append((labels, value))
            if gauges and self._leading:
                engine, in_use = self._engine, gauges.census.priority_classes
                foreseen = foresee(engine.store, engine.settings, self._options, in_use)
        except Exception as error:
            self.failed("the gauges", error)
            readings.clear()
        for family in list(readings):
            yield from exposition.of_gauge(family, readings.pop(family), role)
        for family in dict.fromkeys((*self._counts.families(), *foreseen)):
            series = self._counts.series(family, foreseen.get(family, {}))
            yield from exposition.of_counted(family, series, role)
