"""Stops the pods that `violations.py` finds.

Stopping a pod cannot be undone, so three precautions come first:

- A violation must last for its delay, which gives the pod's own controller time to act. The delays
  are timed in memory, so a restart makes them longer and never shorter.
- The Workload and the owners that the finding rests on are read from the API server, since their
  watches may lag. The pod is stopped only if it is still a violation after that.
- If a running child job would only create the pod again, that job is stopped in its place.

For example, a Job is suspended after an eviction, but its controller is down and two pods run on.
They are violations with `LONG_DELAY`, which is two minutes. After that the Workload and the Job are
read, nothing has changed, and both pods are deleted. Once they have stopped, the quota can be
released.
"""

from collections.abc import Hashable, Iterable
from typing import cast

from pykueue.api.kinds import POD, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import Workload
from pykueue.api.times import earliest
from pykueue.controllers.live_pods.job_states import is_running
from pykueue.controllers.live_pods.tracker import LivePodTracker
from pykueue.controllers.live_pods.violations import ViolationFinder
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.core.requests import Event, Read, Write
from pykueue.core.turns import yielding
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, View
from pykueue.integrations.jobs import ended_parents, steps
from pykueue.integrations.kinds.batch import JOB
from pykueue.integrations.ownership import GenericJob, Ownership
from pykueue.integrations.pod_buckets import Pods

_MAX_STOPS_PER_PLAN = 32
_CHARGED = "Its pods request more than was admitted, and the excess is charged too"


class EnforcementReconciler:
    """Stops violating pods, and posts the event `ExcessCharged`.

    A key is a Workload's namespace and name. The Workload need not exist.
    """

    def __init__(
        self, ownership: Ownership, live_pods: LivePodTracker, violations: ViolationFinder
    ) -> None:
        self._ownership, self._live_pods, self._violations = ownership, live_pods, violations
        self.kinds: tuple[AnyKind, ...] = (WORKLOAD, *ownership.job_kinds)

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        """Return the Workloads with live pods that a change to a Workload or its job affects.

        Changes to pods and child jobs come through `LivePodTracker.take_changes` instead.
        """
        meta = (new or old).meta  # type: ignore[union-attr]
        if kind is WORKLOAD:
            keys = [meta.key]
        else:
            keys = [each.meta.key for each in view.find(WORKLOADS_BY_CONTROLLER, meta.uid)]
        return [key for key in keys if self._live_pods.pods(key)]

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        key = cast(Key, key)
        workload = view.get(WORKLOAD, key)
        events: tuple[Event, ...] = ()
        if workload and self._live_pods.excess(key).growth:
            events = (Event(WORKLOAD, workload.meta, "ExcessCharged", _CHARGED),)
        due, later = self._due(key, workload, now)
        stops = [self._stop(key, pod, message, view) for pod, message in due]
        stops += self._violations.outgoing_clusters(workload) if workload else ()
        writes = {(write.kind, write.key): write for write in stops}  # Pods may share a child job.
        reads = self._reads_to_verify(key, workload, [pod for pod, _ in due]) if stops else ()
        return Plan(tuple(writes.values()), read_first=reads, events=events, wake_at=later)

    def _due(
        self, key: Key, workload: Workload | None, now: float
    ) -> tuple[list[tuple[Pod, str]], float | None]:
        """Return the next pods to stop with their messages, and when the next delay is over."""
        violations = list(self._violations.find(key, workload))
        buckets = self._live_pods.buckets(key)
        if buckets is None or not (violations or buckets.first_seen):
            return [], None
        violating = Pods.joined(violation.pods for violation in violations)
        if buckets.time_violations(self._live_pods.select(key), violating, now):
            violations = list(self._violations.find(key, workload))
        due: list[tuple[Pod, str]] = []
        later = None
        for pods, message, delay in yielding(violations):
            overdue = buckets.overdue(pods, delay, now)
            due += ((pod, message) for pod in overdue.earliest(_MAX_STOPS_PER_PLAN - len(due)))
            if waiting := pods - overdue:
                later = earliest(later, buckets.first_seen[waiting.first.meta.uid] + delay)
        return due, later

    def _stop(self, key: Key, pod: Pod, message: str, view: View) -> Write:
        """Return a write that deletes a pod, or that stops the child job which runs it."""
        job = next(self._live_pods.ancestor_jobs(pod.meta), None)
        if job and is_running(job) and (write := self._stop_child(key, job, message, view)):
            return write
        return requests.delete(
            POD, pod.meta, [Event(POD, pod.meta, "Stopped", message, warning=True)]
        )

    def _stop_child(self, key: Key, job: GenericJob, message: str, view: View) -> Write | None:
        """Return a write that stops a job for good, or None if the pod is to be deleted instead.

        A job with a Workload of its own is left to its integration, which would resume it. Any
        other job is suspended, unless it has a running parent that would resume it. Then it is
        ended.
        """
        meta = job.record.meta
        if view.find(WORKLOADS_BY_CONTROLLER, meta.uid):
            return None
        ancestors = list(self._live_pods.ancestor_jobs(meta))
        siblings = self._ownership.siblings(meta, view)
        parent_is_running = bool(ancestors) and is_running(ancestors[0])
        if not (parent_is_running and any(sibling.record is job.record for sibling in siblings)):
            return steps.stop(job.kind, job.record, None, message, restore=False)
        owned = (view.find(WORKLOADS_BY_CONTROLLER, each.record.meta.uid) for each in ancestors)
        has_same_workload = any(workload.meta.key == key for found in owned for workload in found)
        if has_same_workload and job.kind.api is not JOB:
            return None  # Ending a cluster for one pod would stop all the pods of an admitted job.
        return ended_parents.end_child(job, message)

    def _reads_to_verify(
        self, key: Key, workload: Workload | None, due: list[Pod]
    ) -> tuple[Read, ...]:
        """Return reads of the objects that these violations rest on, as their watches may lag."""
        metas = [pod.meta for pod in due]
        basis = workload and workload.meta.resource_version, tuple(meta.uid for meta in metas)
        metas += [job.record.meta for meta in metas for job in self._live_pods.ancestor_jobs(meta)]
        metas += [workload.meta] if workload else []
        reads = [Read(WORKLOAD, *key, basis=basis)]
        for owner in filter(None, (meta.controller for meta in metas)):
            kinds = (kind for kind in self._ownership.job_kinds if kind.is_kind_of(owner))
            reads += (Read(kind, key[0], owner.name, basis=basis) for kind in kinds)
        if workload and self._live_pods.excess(key).surplus_pods:
            reads += self._violations.oldest_pod_reads(workload)
        return tuple(dict.fromkeys(reads))
