"""Counts what two successive versions of a Workload or a pod show to have happened."""

from collections.abc import Callable, Iterable

from pykueue.api.kinds import CLUSTER_QUEUE, COHORT, LOCAL_QUEUE, WORKLOAD, AnyKind
from pykueue.api.objects import EMPTY
from pykueue.api.records.cluster import Pod
from pykueue.api.records.queues import ClusterQueue
from pykueue.api.records.workload import (
    ADMITTED,
    DEACTIVATED,
    DEACTIVATED_DUE_TO,
    EVICTED,
    FINISHED,
    PODS_READY,
    QUOTA_RESERVED,
    SLICE_REPLACED,
    Workload,
)
from pykueue.core.slices import workload_named
from pykueue.core.view import View
from pykueue.explain.slices import has_taken_over_run
from pykueue.integrations.gates import GATES_IN_ORDER
from pykueue.integrations.pods.pod_meta import group_name
from pykueue.manager.metrics import families
from pykueue.manager.metrics.counts import Counts
from pykueue.manager.metrics.families import Family, FamilyPair, LabelValues
from pykueue.manager.metrics.options import MetricsOptions


def cluster_queue_of(workload: Workload, view: View) -> str:
    """Return the ClusterQueue that gave a Workload quota, or else its LocalQueue's, or ""."""
    if workload.admission:
        return workload.admission.cluster_queue
    local = view.get(LOCAL_QUEUE, workload.local_queue)
    return local.cluster_queue if local else ""


def cohorts_above(queue: ClusterQueue | None, view: View) -> list[str]:
    """Return the cohorts above a ClusterQueue, each once even in a cycle."""
    found: list[str] = []
    name = queue.spec.cohort if queue else None
    while name and name not in found:
        found.append(name)
        cohort = view.get(COHORT, ("", name))
        name = cohort.parent if cohort else None
    return found


def was_admitted(old: Workload | None, new: Workload) -> bool:
    """Return whether a Workload was admitted between two versions."""
    if not (new.admission and new.is_true(ADMITTED)):
        return False
    return not (old and old.admission and old.is_true(ADMITTED))


def new_evictions(old: Workload, new: Workload) -> dict[tuple[str, str], int]:
    """Return by how many evictions a Workload's own statistics have grown, by reason and cause."""
    grown = ((why, count - old.evictions.get(why, 0)) for why, count in new.evictions.items())
    return {why: count for why, count in grown if count > 0}


class Transitions:
    """Turns changes of Workloads and pods into counts.

    Nothing is counted for a queue that is gone, since nothing would ever remove that series.
    """

    def __init__(
        self,
        counts: Counts,
        options: MetricsOptions,
        view: View,
        kinds: Iterable[AnyKind],
        clock: Callable[[], float],
    ) -> None:
        self._counts, self._options, self._view, self._clock = counts, options, view, clock
        self._kinds = {(kind.api_version, kind.name): kind for kind in kinds}

    def workload_changed(self, old: Workload | None, new: Workload) -> None:
        """Count every step between two versions. One change may show several, or a creation."""
        if old is None:
            self._created(new)
            old = new._replace(conditions=EMPTY, admission=None, evictions=EMPTY)
        if new.admission:
            if not old.admission:
                self._reserved(new, max(old.queued_since, new.queued_since))
            if was_admitted(old, new):
                self._admitted(new, max(old.queued_since, new.queued_since))
            if new.is_true(PODS_READY) and not old.is_true(PODS_READY):
                self._became_ready(new)
        if old.admission:
            if new.evictions != old.evictions:
                self._evicted(old, new)
            if not new.admission:
                self._released(old, new)
        if new.is_finished and not old.is_finished:
            if new.conditions[FINISHED].reason == SLICE_REPLACED:
                self._add(families.REPLACED_SLICES, new, ())
            elif not new.is_superseded:
                self._add_both(families.FINISHES, new, (_priority_class(new),))

    def pod_changed(self, old: Pod, new: Pod) -> None:
        """Record how long after its Workload's admission a pod lost one of our gates."""
        if old.gates == new.gates or new.workload is None:
            return
        workload = workload_named(new.workload, self._view)
        if workload is None or workload.admission is None or not workload.is_true(ADMITTED):
            return
        is_group = "true" if group_name(new.meta) else "false"
        waited = self._since_own(workload, ADMITTED)
        for gate in GATES_IN_ORDER:
            if gate in old.gates and gate not in new.gates and waited is not None:
                self._add(families.GATE_REMOVAL, workload, (gate, is_group), waited)

    def preempted(self, preemptor_queue: str, reason: str) -> None:
        """Count one victim, under the preemptor's ClusterQueue."""
        if self._view.get(CLUSTER_QUEUE, ("", preemptor_queue)):
            self._counts.add(families.PREEMPTIONS, (preemptor_queue,), (reason,))

    def _created(self, workload: Workload) -> None:
        if not (self._options.creation_latency and workload.meta.owners) or workload.replaces:
            return
        owner = workload.meta.controller or workload.meta.owners[0]
        kind = self._kinds.get((owner.api_version, owner.kind))
        job = self._view.get(kind, (workload.meta.namespace, owner.name)) if kind else None
        # The Workload of an edited job may be due to the edit, long after the job was made.
        if job and job.meta.uid == owner.uid and job.meta.generation == 1:
            latency = workload.meta.created_at - job.meta.created_at
            self._counts.add(families.CREATION_LATENCY, (), (owner.kind,), latency)

    def _reserved(self, workload: Workload, queued_since: float) -> None:
        labels = (_priority_class(workload),)
        self._add_both(families.RESERVATIONS, workload, labels)
        self._add_both(families.RESERVATION_WAIT, workload, labels, self._clock() - queued_since)

    def _admitted(self, workload: Workload, queued_since: float) -> None:
        labels = (_priority_class(workload),)
        self._add_both(families.ADMISSIONS, workload, labels)
        self._add_both(families.ADMISSION_WAIT, workload, labels, self._clock() - queued_since)
        if workload.checks and (waited := self._since_own(workload, QUOTA_RESERVED)) is not None:
            self._add_both(families.CHECKS_WAIT, workload, labels, waited)
        if self._options.cohorts:
            queue = self._view.get(CLUSTER_QUEUE, ("", cluster_queue_of(workload, self._view)))
            for cohort in cohorts_above(queue, self._view):
                self._counts.add(families.COHORT_ADMISSIONS, (cohort,), labels)

    def _became_ready(self, workload: Workload) -> None:
        is_first = workload.conditions[PODS_READY].reason != "Recovered"
        starting = self._since_own(workload, ADMITTED)
        if self._options.pods_ready and is_first and starting is not None:
            labels = (_priority_class(workload),)
            # A scale-up may have begun a new wait since the admission.
            waited = max(starting, self._clock() - workload.queued_since)
            self._add_both(families.READY_WAIT, workload, labels, waited)
            self._add_both(families.START_WAIT, workload, labels, starting)

    def _evicted(self, old: Workload, new: Workload) -> None:
        for why, count in new_evictions(old, new).items():
            labels = (*why, _priority_class(new))
            self._add_both(families.EVICTIONS, old, labels, count)
            if not old.evictions.get(why):
                self._add(families.FIRST_EVICTIONS, old, labels)
            if self._options.pods_ready and old.is_true(PODS_READY):
                self._add(families.READY_UNTIL_EVICTED, old, why, self._since(old, PODS_READY))

    def _released(self, old: Workload, new: Workload) -> None:
        """Record how long an evicted Workload took to release its quota."""
        evicted = new if new.is_true(EVICTED) else old
        if evicted.is_true(EVICTED):
            reason = evicted.conditions[EVICTED].reason
            reason = DEACTIVATED if reason.startswith(DEACTIVATED_DUE_TO) else reason
            self._add(families.EVICTION_LATENCY, old, (reason,), self._since(evicted, EVICTED))

    def _since(self, workload: Workload, condition: str) -> float:
        """Return the seconds since the condition last changed or, without it, since creation."""
        found = workload.conditions.get(condition)
        return self._clock() - (found.changed_at if found else workload.meta.created_at)

    def _since_own(self, workload: Workload, condition: str) -> float | None:
        """Return the seconds since this very Workload got quota or was admitted, if that is known.

        A slice that took over a run has the times of that run's start. It got its own quota when
        the slice before it was finished, and was admitted when its last check became Ready.
        """
        seconds = self._since(workload, condition)
        if not workload.replaces:
            return seconds
        earlier = self._view.get(WORKLOAD, workload.replaces)
        if earlier is None:
            return None if has_taken_over_run(workload) else seconds
        moments = [earlier.true_since(FINISHED) or self._clock()]
        if condition == ADMITTED:
            moments += (check.changed_at for check in workload.checks)
        return min(seconds, self._clock() - max(moments))

    def _add(
        self, family: Family, workload: Workload, labels: LabelValues, amount: float = 1
    ) -> None:
        queue = cluster_queue_of(workload, self._view)
        if self._view.get(CLUSTER_QUEUE, ("", queue)):
            self._counts.add(family, (queue,), labels, amount)

    def _add_both(
        self, pair: FamilyPair, workload: Workload, labels: LabelValues, amount: float = 1
    ) -> None:
        """Count for the Workload's ClusterQueue and for its LocalQueue, if that has metrics."""
        self._add(pair.cluster_queue, workload, labels, amount)
        local = self._view.get(LOCAL_QUEUE, workload.local_queue)
        if local and self._options.includes(local):
            self._counts.add(
                pair.local_queue, (local.meta.name, local.meta.namespace), labels, amount
            )


def _priority_class(workload: Workload) -> str:
    return workload.priority_class.name if workload.priority_class else ""
