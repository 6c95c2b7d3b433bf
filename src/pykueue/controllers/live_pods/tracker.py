"""Tracks the live pods of each Workload, and their excess, one change at a time.

Labels and owner references can be edited, so neither is enough to say whose quota a pod uses. A
live pod counts for the first of these that applies:

1. If pykueue queues the pod itself (a plain pod, a member of a group, or a pod of a serving
   object), the Workload that it is queued under.
2. The Workload that its annotation `kueue.x-k8s.io/workload` names, if that has quota reserved. The
   webhook lets nobody change this annotation. An elastic job's pod counts for the current slice.
3. The Workload of the nearest job among its owners that has one.
4. The Workload that its annotation names, even if that has no quota or does not exist. This is how
   `violations.py` finds the pods that run without an admission.

A pod to which none applies is not tracked, and no pod counts for two Workloads. The answer depends
on Workloads and jobs too, and their watches may lag behind that of pods. So a change to one of
those has its pods looked at again, and the order in which objects arrive does not matter.

For example, a user removes the owner reference of a Job's pod to debug it, and the Job creates a
replacement. Both pods have the annotation, so by rule 2 both count for the Job's Workload. That has
one slot, so the requests of one pod are charged as excess.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import cast

from pykueue.api.kinds import CLUSTER_QUEUE, DEVICE_CLASS, POD, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod, PodState
from pykueue.api.records.meta import Meta, Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.controllers.devices.demands import DeviceDemands
from pykueue.controllers.devices.held_devices import HeldDevices
from pykueue.controllers.in_use import WORKLOADS_BY_RESERVATION
from pykueue.controllers.live_pods.buckets import LivePodBuckets
from pykueue.controllers.live_pods.excess import (
    NO_EXCESS,
    Excess,
    LivePodShape,
    ShapeCounts,
    excess_of,
    is_charged,
)
from pykueue.controllers.live_pods.job_states import state_of_child
from pykueue.core.slices import replaced_slice, workload_named
from pykueue.core.turns import yield_point, yielding
from pykueue.core.view import PODS_BY_CONTROLLER, PODS_BY_WORKLOAD, WORKLOADS_BY_CONTROLLER, View
from pykueue.integrations.ownership import GenericJob, Ownership
from pykueue.integrations.pod_buckets import NO_PODS, Pods
from pykueue.integrations.pods.workload_pods import workload_key

_MAX_OWNER_DEPTH = 10  # This also ends a cycle of owners.
_NO_STATES = (0,) * len(PodState)


class _TrackedPods:
    """The live pods of one Workload by UID, their number by state and by shape, and the excess."""

    __slots__ = "buckets", "excess", "pods", "shapes", "states"

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.shapes: Counter[LivePodShape] = Counter()  # of the pods that are charged
        self.states = list(_NO_STATES)
        self.excess = NO_EXCESS
        self.buckets: LivePodBuckets | None = None

    def put(self, pod: Pod) -> None:
        """Keep the latest version of a pod. Its shape must be counted already, or next."""
        if old := self.pods.get(pod.meta.uid):
            self.states[old.state] -= 1
        self.states[pod.state] += 1
        self.pods[pod.meta.uid] = pod
        if self.buckets:
            self.buckets.put(pod)

    def add(self, pod: Pod) -> None:
        self.put(pod)
        if is_charged(pod):
            self.shapes[LivePodShape.of(pod)] += 1

    def remove(self, pod: Pod, for_good: bool) -> None:
        del self.pods[pod.meta.uid]
        self.states[pod.state] -= 1
        if self.buckets:
            self.buckets.remove(pod)
            if for_good:
                self.buckets.first_seen.pop(pod.meta.uid, None)
        if is_charged(pod):
            shape = LivePodShape.of(pod)
            self.shapes[shape] -= 1
            if not self.shapes[shape]:
                del self.shapes[shape]


class LivePodTracker:
    """The live pods and the excess of every Workload, by the Workload's key.

    `recharge` is called with a Workload whose excess usage has changed.
    """

    def __init__(
        self,
        ownership: Ownership,
        devices: DeviceDemands,
        settings: Settings,
        view: View,
        recharge: Callable[[Workload], None],
    ) -> None:
        self._view, self._recharge = view, recharge
        self._ownership, self._devices = ownership, devices
        self._held = HeldDevices(settings, devices.inventory, view)
        self._job_kinds = frozenset(ownership.job_kinds)
        self._by_workload: dict[Key, _TrackedPods] = {}
        self._workload_by_pod: dict[str, Key] = {}  # by the pod's UID
        # A heap of the terminating pods, by the time at which they are presumed to have stopped.
        self._stop_deadlines: list[tuple[float, Key]] = []
        self._now = 0.0
        # The Workloads that have more pods than slots. This and `_changes` are ordered sets.
        self.with_surplus: dict[Key, None] = {}
        self._changes: dict[Key, None] = {}

    def pods(self, key: Key) -> Collection[Pod]:
        """Return the live pods that count for a Workload."""
        tracked = self._by_workload.get(key)
        return tracked.pods.values() if tracked else ()

    def states(self, key: Key) -> Sequence[int]:
        """Return how many of those pods are in each `PodState`."""
        tracked = self._by_workload.get(key)
        return tracked.states if tracked else _NO_STATES

    def select(self, key: Key) -> Pods:
        """Return the same pods as `pods`, as a selection from their buckets."""
        tracked = self._by_workload.get(key)
        if tracked is None:
            return NO_PODS
        if tracked.buckets is None:
            buckets = LivePodBuckets(self.origin_of)
            for pod in yielding(tracked.pods.values()):
                buckets.put(pod)
            tracked.buckets = buckets
        return tracked.buckets.select(self._view, self._now)

    def buckets(self, key: Key) -> LivePodBuckets | None:
        """Return a Workload's buckets, or None if its pods have never been selected."""
        tracked = self._by_workload.get(key)
        return tracked.buckets if tracked else None

    def excess(self, key: Key) -> Excess:
        """Return what a Workload's live pods request beyond its admission."""
        tracked = self._by_workload.get(key)
        return tracked.excess if tracked else NO_EXCESS

    def workload_of(self, pod: Pod) -> Key | None:
        """Return the key of the Workload that a pod counts for, or None if it is not tracked."""
        return self._workload_by_pod.get(pod.meta.uid)

    def excess_with(self, workload: Workload, pod: Pod) -> Excess:
        """Return the excess that a Workload would have if one of its pods were edited to `pod`.

        That pod must come from `with_devices`.
        """
        tracked = self._by_workload.get(workload.meta.key) or _TrackedPods()
        shapes = tracked.shapes + Counter([LivePodShape.of(pod)])
        if (old := tracked.pods.get(pod.meta.uid)) and is_charged(old):
            shapes -= Counter([LivePodShape.of(old)])
        return self._excess_of(workload, shapes)

    def with_devices(self, pod: Pod) -> Pod:
        """Return a pod with what its ResourceClaims are charged."""
        devices = self._held.of(pod)
        return pod._replace(devices=devices) if devices else pod

    def all_keys(self) -> Iterable[Key]:
        """Return the key of every Workload that has live pods. The Workload need not exist."""
        return self._by_workload

    def take_changes(self) -> Iterable[Key]:
        """Return the Workloads whose pods need to be checked again, since the last call."""
        changes, self._changes = self._changes, {}
        return changes

    def ancestor_jobs(self, meta: Meta) -> Iterator[GenericJob]:
        """Yield the jobs that an object descends from, nearest first, as far as they are known."""
        meta = self._ownership.driver_of(meta, self._view.get) or meta
        for _ in range(_MAX_OWNER_DEPTH):
            job = self._ownership.find_job(meta.controller, meta.namespace, self._view)
            if job is None:
                return
            yield job
            meta = job.record.meta

    def origin_of(self, pod: Pod) -> Hashable:
        """Return a pod's controller, or the state of that if it is a child job without a Workload.

        A JobSet can have thousands of child Jobs, whose pods are thereby checked together.
        """
        jobs = list(islice(self.ancestor_jobs(pod.meta), 2))
        if len(jobs) == 2 and not self._view.count(
            WORKLOADS_BY_CONTROLLER, jobs[0].record.meta.uid
        ):
            return state_of_child(jobs[0])
        return pod.meta.controller

    def changed(self, kind: AnyKind, old: Record | None, new: Record | None) -> None:
        """Take in a change that the store already shows."""
        meta = (new or old).meta  # type: ignore[union-attr]
        if kind is POD:
            self._track(meta.uid, new if isinstance(new, Pod) else None)
        elif kind is WORKLOAD:
            if _workload_fields(old) != _workload_fields(new):
                pods_key = cast(Workload, new or old).pods_key
                for pod in yielding(self._view.find(PODS_BY_WORKLOAD, pods_key)):
                    self._track(pod.meta.uid, pod)
                for owner in dict.fromkeys(each.meta.controller for each in (old, new) if each):
                    if job := self._ownership.find_job(owner, meta.namespace, self._view):
                        self._track_descendants(job.kind.api, job.record.meta)
            # The caller gives the changed Workload to the scheduler next, with this excess.
            self._update_excess(meta.key, recharge=False)
        elif kind is CLUSTER_QUEUE:
            if not (old and new) or old.meta.generation != new.meta.generation:
                for workload in yielding(self._view.find(WORKLOADS_BY_RESERVATION, meta.name)):
                    self._update_excess(workload.meta.key)
                    if self.excess(workload.meta.key).growth:  # It may now be too much.
                        self._changes[workload.meta.key] = None
        elif kind in self._job_kinds and _job_fields(old) != _job_fields(new):
            self._track_descendants(kind, meta)
        elif kind in self._job_kinds and meta.controller and isinstance(old, Unstructured):
            self._child_changed(kind, old)
        elif kind is DEVICE_CLASS:
            for key in yielding(list(self._by_workload)):
                self._update_excess(key)
                self._changes[key] = None
        else:
            for pod in self._held.affected_pods(kind, old, new):
                self._track(pod.meta.uid, pod)

    def next_wake(self) -> float | None:
        """Return when the next terminating pod is presumed to have stopped."""
        return self._stop_deadlines[0][0] if self._stop_deadlines else None

    def pass_time(self, now: float) -> None:
        """Stop counting the terminating pods that should long have stopped, as on a lost node."""
        self._now = now
        while self._stop_deadlines and self._stop_deadlines[0][0] <= now:
            yield_point()
            _, pod_key = heapq.heappop(self._stop_deadlines)
            if pod := self._view.get(POD, pod_key):
                self._track(pod.meta.uid, pod)

    def _child_changed(self, kind: AnyKind, old: Unstructured) -> None:
        """Look again at a child job's pods if its new status gives them another origin."""
        meta = old.meta
        if not self._view.count(PODS_BY_CONTROLLER, meta.uid):
            return
        job = self._ownership.find_job(kind.owner_reference(meta), meta.namespace, self._view)
        if job and state_of_child(job) != state_of_child(job._replace(record=old)):
            for pod in yielding(self._view.find(PODS_BY_CONTROLLER, meta.uid)):
                if key := self._workload_by_pod.get(pod.meta.uid):
                    self._by_workload[key].put(self.with_devices(pod))

    def _track_descendants(self, kind: AnyKind, meta: Meta, depth: int = 0) -> None:
        """Look again at the pods of a job, and at those of its child jobs."""
        for pod in yielding(self._view.find(PODS_BY_CONTROLLER, meta.uid)):
            self._track(pod.meta.uid, pod)
            if key := self._workload_by_pod.get(pod.meta.uid):
                self._changes[key] = None
        for child in yielding(self._ownership.children(kind, meta, self._view)):
            if depth < _MAX_OWNER_DEPTH:
                self._track_descendants(child.kind.api, child.record.meta, depth + 1)

    def _track(self, uid: str, pod: Pod | None) -> None:
        """Count a pod for the right Workload, or for none. `pod` is None if it was deleted."""
        previous = self._workload_by_pod.get(uid)
        key = self._find_workload(pod) if pod and pod.is_live(self._now) else None
        pod = self.with_devices(pod) if pod and key else pod
        old = self._by_workload[previous].pods[uid] if previous else None
        if (
            pod
            and key
            and pod.presumed_stopped_at is not None
            and not (old and old.presumed_stopped_at == pod.presumed_stopped_at)
        ):
            heapq.heappush(self._stop_deadlines, (pod.presumed_stopped_at, pod.meta.key))
        if pod and old and key and key == previous and _pod_fields(old) == _pod_fields(pod):
            self._by_workload[key].put(pod)
            return
        if previous and old:
            del self._workload_by_pod[uid]
            self._by_workload[previous].remove(old, for_good=key != previous)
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
        """Apply the four rules in the module's docstring."""
        if pod.is_managed and (key := workload_key(pod)):
            return key
        named = workload_named(pod.workload, self._view)
        if named and named.has_quota_reservation:
            return named.meta.key
        for _, job in self.ancestor_jobs(pod.meta):
            if found := self._view.find(WORKLOADS_BY_CONTROLLER, job.meta.uid):
                found = [each for each in found if not replaced_slice(each, self._view)]
                reserving = [workload for workload in found if workload.has_quota_reservation]
                return min(workload.meta.key for workload in reserving or found)
        return named.meta.key if named else pod.workload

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
        return excess_of(workload, shapes, queue, partial(self._devices.charge_in_slot, workload))


def _job_fields(job: Record | None) -> object:
    """Return the fields of a job whose change calls for another look at its pods."""
    return job and (job.meta.controller, job.meta.generation, job.meta.deleting)


def _workload_fields(workload: Record | None) -> object:
    """Return the fields of a Workload that decide which pods count for it."""
    if not isinstance(workload, Workload):
        return None
    return workload.meta.controller, workload.has_quota_reservation, workload.is_superseded


def _pod_fields(pod: Pod) -> tuple[object, ...]:
    """Return the fields of a pod that the excess and the violations depend on."""
    return LivePodShape.of(pod), is_charged(pod), pod.meta.owners, pod.presumed_stopped_at
