"""Keeps the slices of an elastic job that has quota in step with the job's size.

**Growth** is a replacement slice of the whole new size. It follows further edits in place until it
has quota, and the lifecycle then finishes the current slice. Only after that do pods start under
it, so a replacement never has pods of its own, and can be deleted at any time.

That makes a stop simple. Whatever stops the job, its replacement is deleted, and the current slice
is stopped like any Workload. So `spec.active`, the time used and the retries stay where they are.
A deactivation of the replacement is first copied to the current slice.

**Shrinking** lowers the count of the current slice, but never below the number of pods that are
past the gate. Every pod passes that gate by a write of ours, so this needs no reads.

For example, a Job runs 3 pods, and its queue has no quota left:

    what happens                   current slice    replacement
    parallelism becomes 5          3                5, pending
    parallelism becomes 4          3                4, pending
    parallelism becomes 1          3                deleted
    one pod has stopped            2
    another has stopped            1
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj, merged
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.time_limits import NO_EXTENSION
from pykueue.core import requests
from pykueue.core.owner import OwnerReport
from pykueue.core.requests import Event, Write
from pykueue.core.slices import continues, first_created_at, replaced_by
from pykueue.core.view import View
from pykueue.integrations import gates, workloads
from pykueue.integrations.jobs.job_with_workload import JobWithWorkload
from pykueue.integrations.ownership import GenericJob
from pykueue.integrations.priority import Priority

_LIMIT_ANNOTATIONS = (names.DEFAULTED_LIMIT_ANNOTATION, *NO_EXTENSION)


class Resize:
    """An elastic job beside its current slice and that one's replacement, at one moment.

    `must_stop` says that the job has a reason to stop. A job without quota always has one.
    """

    def __init__(
        self,
        job_wl: JobWithWorkload,
        children: Iterable[GenericJob],
        must_stop: bool,
        view: View,
        settings: Settings,
        now: float,
    ) -> None:
        self._kind, self._job, self._current = job_wl.kind, job_wl.job, job_wl.workload
        self._job_wl, self._children, self._must_stop = job_wl, children, must_stop
        self._view, self._settings, self._now = view, settings, now
        self.replacement = replaced_by(self._current, view)

    @cached_property
    def _wanted(self) -> Mapping[str, int]:
        """The job's present count for each pod set of the slice."""
        children = [child.record.body for child in self._children]
        counts = self._kind.running_counts(self._job.body, children)
        return {each.name: counts.get(each.name, 0) for each in self._current.pod_sets}

    @cached_property
    def _needed(self) -> Mapping[str, int]:
        """Those counts, less the pods for which the job has no work left."""
        wanted, current = self._wanted, self._current
        pod_sets = tuple(replace(each, count=wanted[each.name]) for each in current.pod_sets)
        if not self._settings.enabled("ReclaimablePods"):
            return wanted
        # An adapter repeats the Workload's own figures for a job that is about to end.
        at_that_size = current._replace(pod_sets=pod_sets, reclaimable=wanted)
        spare = self._kind.reclaimable(self._job.body, at_that_size) or {}
        return {name: pods - spare.get(name, 0) for name, pods in wanted.items()}

    @cached_property
    def _growth(self) -> Mapping[str, int] | None:
        """The counts for a replacement, or None if the job is to have none.

        A pod set that shrinks meanwhile keeps its slots, since its surplus pods may still run.
        """
        if self._must_stop or self._job.meta.deleting or not self._job_wl.is_elastic:
            return None
        if self._next_slots == self._current.slots:
            return None
        return {name: max(self._wanted[name], slots) for name, slots in self._next_slots.items()}

    @cached_property
    def _next_slots(self) -> Mapping[str, int]:
        """How many of a replacement's pods need quota. The rest are reclaimable from the start."""
        slots = self._current.slots
        return {name: max(pods, slots.get(name, 0)) for name, pods in self._needed.items()}

    @property
    def is_ready(self) -> bool:
        """Whether growth waits, and every pod that has a slot is ready.

        The job's own status cannot show that, since it counts the gated pods too.
        """
        if self._growth is None or self._job_wl.suspended:
            return False
        ready = gates.count_ready(self._current, self._view, self._now)
        return all(
            ready.get(name, 0) >= min(slots, self._needed[name])
            for name, slots in self._current.slots.items()
        )

    def report_on(self, replacement: Workload) -> OwnerReport:
        """Report on a replacement. It gets quota only while it is as it should be."""
        current, view, spare = self._current, self._view, None
        if replacement is not self.replacement or self._must_stop:
            outdated = True
        elif replacement.admission:
            outdated = not continues(replacement, current)
        elif self._growth is None:
            outdated = True
        else:
            spare = {name: pods - self._next_slots[name] for name, pods in self._growth.items()}
            slots = {p.name: replacement.count_after_reclaim(p) for p in replacement.pod_sets}
            outdated = slots != self._next_slots or bool(self._patch(replacement, self._growth))
        # That write may finish the current slice, and so leave this one with all the pods.
        may_inherit = view.has_write_in_flight(WORKLOAD, current.meta.key)
        # Kueue may have let pods start under it.
        has_pods = not current.has_quota_reservation and self._job_wl.pod_liveness.any_live
        return OwnerReport(
            owner=(self._kind.api, self._job.meta),
            stopped=not (replacement.has_quota_reservation and (may_inherit or has_pods)),
            outdated=outdated,
            serves=self._kind.serves(self._job.body),
            reclaimable=spare,
        )

    def next_write(self) -> Write | None:
        """Return the next write to either slice, if one is due."""
        replacement, growth = self.replacement, self._growth
        if replacement is None:
            return self._shrink() or (self._create(growth) if growth else None)
        if replacement.meta.deleting:
            return self._shrink()
        if replacement.admission and not self._must_stop and continues(replacement, self._current):
            return None  # the lifecycle is about to finish the current slice
        if shrink := self._shrink():
            return shrink
        if growth is None or replacement.admission or replacement.must_release_quota:
            return self._delete(replacement)
        if patch := self._patch(replacement, growth):
            event = workloads.update_event(self._kind.api, self._job.meta, replacement, patch)
            return requests.patch(WORKLOAD, replacement.meta, patch, events=[event])
        return None

    def _create(self, counts: Mapping[str, int]) -> Write:
        api, job, current = self._kind.api, self._job.meta, self._current
        # The name follows from the current slice, so a create that is repeated makes no second one.
        candidates = (workloads.workload_name(api, job, f"{current.meta.uid}/{n}") for n in count())
        name = next(n for n in candidates if not self._view.get(WORKLOAD, (job.namespace, n)))
        annotations = workloads.slice_annotations(current.pods_key[1])
        annotations[names.REPLACES_ANNOTATION] = "/".join(current.meta.key)
        annotations[names.FIRST_CREATED_ANNOTATION] = str(int(first_created_at(current)))
        write = workloads.create_workload(
            name,
            api,
            job,
            self._pod_sets(counts),
            self._priority,
            self._settings,
            self._view,
            owners=[api.owner_reference(job, controller=True)],
            serves=self._kind.serves(self._job.body),
            annotations=annotations,
        )
        # The job's labels may be ahead of the slice, as with an extension that was not granted.
        terms = {"spec": self._inherited_spec, "metadata": {"annotations": self._limit_annotations}}
        write.body.update(merged(write.body, terms))
        return write

    def _patch(self, replacement: Workload, counts: Mapping[str, int]) -> Obj:
        """Return the merge patch that brings a waiting replacement up to date. It may be empty."""
        current = self._current
        spec: Obj = {}
        if not _has_pod_sets(replacement, current, counts):
            spec["podSets"] = self._pod_sets(counts)
        # Only the class is followed, so a value that an admin has set by hand stays.
        if replacement.priority_class != current.priority_class:
            spec |= {"priorityClassRef": None} | self._priority.to_spec()
        had = replacement.meta.annotations
        annotations = {k: v for k, v in self._limit_annotations.items() if had.get(k) != v}
        if annotations or not replacement.has_terms_of(current):
            spec |= self._inherited_spec
        patch: Obj = {"spec": spec} if spec else {}
        return patch | ({"metadata": {"annotations": annotations}} if annotations else {})

    def _pod_sets(self, counts: Mapping[str, int]) -> list[Obj]:
        return [each.to_obj() | {"count": counts[each.name]} for each in self._current.pod_sets]

    @property
    def _priority(self) -> Priority:
        return Priority(self._current.priority, self._current.priority_class)

    @property
    def _inherited_spec(self) -> Obj:
        return {
            "queueName": self._current.queue_name,
            "maximumExecutionTimeSeconds": self._current.max_execution_seconds,
        }

    @property
    def _limit_annotations(self) -> Obj:
        return {key: self._current.meta.annotations.get(key) for key in _LIMIT_ANNOTATIONS}

    def _delete(self, replacement: Workload) -> Write | None:
        if self._current.active and not replacement.active:
            return None  # the current slice is being deleted, so this one keeps the job stopped
        if self._view.has_write_in_flight(WORKLOAD, self._current.meta.key):
            return None  # that write may finish the current slice
        why = "the job stops" if self._must_stop else "the job has changed"
        message = f"{replacement.meta.name} no longer asks for more pods: {why}"
        event = Event(self._kind.api, self._job.meta, "DeletedWorkload", message)
        return requests.delete(WORKLOAD, replacement.meta, [event])

    def _shrink(self) -> Write | None:
        """Return the write that gives up the slots that the job neither needs nor still uses."""
        current = self._current
        if self._must_stop or all(self._wanted[p.name] >= p.count for p in current.pod_sets):
            return None
        taken = gates.count_past_elastic_gate(current, self._view, self._now)
        counts, spare = {}, dict(current.reclaimable)
        for pod_set in current.pod_sets:
            name, wanted = pod_set.name, self._wanted[pod_set.name]
            kept = max(self._needed[name], taken.get(name, 0))
            kept = min(kept, current.count_after_reclaim(pod_set))
            least = kept + spare.get(name, 0)
            counts[name] = min(pod_set.count, max(wanted, least))
            if (size := max(wanted, kept)) < least and current.is_shrunk_at(name, size):
                counts[name], spare[name] = size, size - kept
        if all(counts[each.name] == each.count for each in current.pod_sets):
            return None
        patch: Obj = {"spec": {"podSets": self._pod_sets(counts)}}
        if spare != current.reclaimable:  # `lifecycle/slices.py` moves these into the status.
            text = ",".join(f"{name}={pods}" for name, pods in spare.items())
            patch["metadata"] = {"annotations": {names.RECLAIMABLE_ANNOTATION: text}}
        event = workloads.update_event(self._kind.api, self._job.meta, current, patch)
        return requests.patch(WORKLOAD, current.meta, patch, events=[event])


def _has_pod_sets(replacement: Workload, current: Workload, counts: Mapping[str, int]) -> bool:
    """Return whether a replacement has the current slice's pods, in these numbers."""
    return [(each.shape, each.count, each.topology_request) for each in replacement.pod_sets] == [
        (each.shape, counts[each.name], each.topology_request) for each in current.pod_sets
    ]
