"""The live pods of each Workload, kept up to date one event at a time.

A pod counts for the Workload that its annotation names. The webhook lets nobody take that off, so
no edit of labels or owners hides the pod. If it names none that holds quota, it counts for that of
the nearest job that it descends from.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

from pykueue.api import names
from pykueue.api.kinds import CLUSTER_QUEUE, POD, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Meta, Record
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.controllers.in_use import WORKLOADS_BY_RESERVATION
from pykueue.controllers.live_pods.excess import (
    NO_EXCESS,
    Excess,
    LivePodShape,
    ShapeCounts,
    excess_of,
)
from pykueue.core.view import PODS_BY_CONTROLLER, PODS_BY_WORKLOAD, WORKLOADS_BY_CONTROLLER, View
from pykueue.integrations.ownership import GenericJob, Ownership
from pykueue.integrations.pods.workload_pods import workload_key

_MAX_OWNER_DEPTH = 10  # also ends a cycle of owners


def is_charged(pod: Pod) -> bool:
    """One that waits for its node is let through only to a free slot."""
    return names.TOPOLOGY_GATE not in pod.gates


class _TrackedPods:
    __slots__ = "excess", "pods", "shapes"

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.shapes: Counter[LivePodShape] = Counter()
        self.excess = NO_EXCESS

    def add(self, pod: Pod) -> None:
        self.pods[pod.meta.uid] = pod
        if is_charged(pod):
            self.shapes[LivePodShape.of(pod)] += 1

    def remove(self, pod: Pod) -> None:
        del self.pods[pod.meta.uid]
        if is_charged(pod):
            shape = LivePodShape.of(pod)
            self.shapes[shape] -= 1
            if not self.shapes[shape]:
                del self.shapes[shape]


class LivePodTracker:
    """`recharge` is called with a Workload whose excess has changed."""

    def __init__(
        self,
        ownership: Ownership,
        settings: Settings,
        view: View,
        recharge: Callable[[Workload], None],
    ) -> None:
        self._settings, self._view, self._recharge = settings, view, recharge
        self._ownership = ownership
        self._job_kinds = frozenset(ownership.job_kinds)
        self._by_workload: dict[Key, _TrackedPods] = {}
        self._workload_by_pod: dict[str, Key] = {}  # by the pod's UID
        self._stop_deadlines: list[tuple[float, Key]] = []
        self._now = 0.0
        self.with_surplus: dict[Key, None] = {}
        self._changes: dict[Key, None] = {}

    def pods(self, key: Key) -> Collection[Pod]:
        tracked = self._by_workload.get(key)
        return tracked.pods.values() if tracked else ()

    def excess(self, key: Key) -> Excess:
        tracked = self._by_workload.get(key)
        return tracked.excess if tracked else NO_EXCESS

    def workload_of(self, pod: Pod) -> Key | None:
        return self._workload_by_pod.get(pod.meta.uid)

    def excess_with(self, workload: Workload, pod: Pod) -> Excess:
        """The excess that there would be with this version of one of its pods."""
        tracked = self._by_workload.get(workload.meta.key) or _TrackedPods()
        shapes = tracked.shapes + Counter([LivePodShape.of(pod)])
        if (old := tracked.pods.get(pod.meta.uid)) and is_charged(old):
            shapes -= Counter([LivePodShape.of(old)])
        return self._excess_of(workload, shapes)

    def all_keys(self) -> Iterable[Key]:
        return self._by_workload

    def take_changes(self) -> Iterable[Key]:
        """The Workloads that have gained or lost a live pod, or whose pods have changed hands."""
        changes, self._changes = self._changes, {}
        return changes

    def ancestor_jobs(self, meta: Meta) -> Iterator[GenericJob]:
        """The jobs that an object descends from, nearest first, as far as they are known."""
        for _ in range(_MAX_OWNER_DEPTH):
            job = self._ownership.find_job(meta.controller, meta.namespace, self._view)
            if job is None:
                return
            yield job
            meta = job.record.meta

    def changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> None:
        """A Workload's own change is passed on by the caller, so it needs no `recharge`."""
        meta = (new or old).meta  # type: ignore[union-attr]
        if kind is POD:
            self._track(meta.uid, new if isinstance(new, Pod) else None)
        elif kind is WORKLOAD:
            if _workload_fields(old) != _workload_fields(new):
                for pod in self._view.find(PODS_BY_WORKLOAD, meta.key):
                    self._track(pod.meta.uid, pod)
                for owner in dict.fromkeys(each.meta.controller for each in (old, new) if each):
                    if job := self._ownership.find_job(owner, meta.namespace, self._view):
                        self._track_descendants(job.kind.api, job.record.meta)
            self._update_excess(meta.key, recharge=False)
        elif kind is CLUSTER_QUEUE:
            if not (old and new) or old.meta.generation != new.meta.generation:
                for workload in self._view.find(WORKLOADS_BY_RESERVATION, meta.name):
                    self._update_excess(workload.meta.key)
                    if self.excess(workload.meta.key).growth:  # which may now be too much
                        self._changes[workload.meta.key] = None
        elif kind in self._job_kinds and _job_fields(old) != _job_fields(new):
            self._track_descendants(kind, meta)

    def next_wake(self) -> float | None:
        return self._stop_deadlines[0][0] if self._stop_deadlines else None

    def pass_time(self, now: float) -> None:
        """Give up on the pods that should long have stopped."""
        self._now = now
        while self._stop_deadlines and self._stop_deadlines[0][0] <= now:
            _, pod_key = heapq.heappop(self._stop_deadlines)
            if pod := self._view.get(POD, pod_key):
                self._track(pod.meta.uid, pod)

    def _track_descendants(self, kind: AnyKind, meta: Meta, depth: int = 0) -> None:
        for pod in self._view.find(PODS_BY_CONTROLLER, meta.uid):
            self._track(pod.meta.uid, pod)
            if key := self._workload_by_pod.get(pod.meta.uid):
                self._changes[key] = None
        for child in self._ownership.children(kind, meta, self._view):
            if depth < _MAX_OWNER_DEPTH:
                self._track_descendants(child.kind.api, child.record.meta, depth + 1)

    def _track(self, uid: str, pod: Pod | None) -> None:
        previous = self._workload_by_pod.get(uid)
        key = self._find_workload(pod) if pod and pod.is_live(self._now) else None
        old = self._by_workload[previous].pods[uid] if previous else None
        if (
            pod
            and key
            and pod.presumed_stopped_at is not None
            and not (old and old.presumed_stopped_at == pod.presumed_stopped_at)
        ):
            heapq.heappush(self._stop_deadlines, (pod.presumed_stopped_at, pod.meta.key))
        if pod and old and key and key == previous and _pod_fields(old) == _pod_fields(pod):
            self._by_workload[key].pods[uid] = pod
            return
        if previous and old:
            del self._workload_by_pod[uid]
            self._by_workload[previous].remove(old)
        if key and pod:
            tracked = self._by_workload.get(key) or self._by_workload.setdefault(
                key, _TrackedPods()
            )
            self._workload_by_pod[uid] = key
            tracked.add(pod)
        for changed_key in dict.fromkeys(filter(None, (previous, key))):
            self._changes[changed_key] = None
            self._update_excess(changed_key)

    def _find_workload(self, pod: Pod) -> Key | None:
        if pod.body and (key := workload_key(pod)):
            return key
        named = self._view.get(WORKLOAD, pod.workload) if pod.workload else None
        if named and named.has_quota_reservation:
            return named.meta.key
        for _, job in self.ancestor_jobs(pod.meta):
            if found := self._view.find(WORKLOADS_BY_CONTROLLER, job.meta.uid):
                reserving = [workload for workload in found if workload.has_quota_reservation]
                return min(workload.meta.key for workload in reserving or found)
        return pod.workload

    def _update_excess(self, key: Key, recharge: bool = True) -> None:
        tracked = self._by_workload.get(key)
        if tracked is None:
            return
        workload, previous = self._view.get(WORKLOAD, key), tracked.excess
        tracked.excess = self._excess_of(workload, tracked.shapes) if workload else NO_EXCESS
        if tracked.excess.surplus_pods:
            self.with_surplus[key] = None
        else:
            self.with_surplus.pop(key, None)
        if not tracked.pods:
            del self._by_workload[key]
        if recharge and workload and tracked.excess.usage != previous.usage:
            self._recharge(workload)

    def _excess_of(self, workload: Workload, shapes: ShapeCounts) -> Excess:
        name = workload.admission.cluster_queue if workload.admission else ""
        queue = self._view.get(CLUSTER_QUEUE, ("", name))
        return excess_of(workload, shapes, queue, self._settings)


def _job_fields(job: Record | None) -> object:
    return job and (job.meta.controller, job.meta.generation, job.meta.deleting)


def _workload_fields(workload: Record | None) -> object:
    """What decides whether its job's pods count for it."""
    if not isinstance(workload, Workload):
        return None
    return workload.meta.controller, workload.has_quota_reservation


def _pod_fields(pod: Pod) -> tuple[object, ...]:
    return LivePodShape.of(pod), is_charged(pod), pod.meta.owners, pod.presumed_stopped_at
