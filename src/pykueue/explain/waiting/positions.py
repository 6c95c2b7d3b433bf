"""A pending Workload's position in its ClusterQueue, and how many later ones have passed it."""

from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from math import inf

from pykueue.api.kinds import LOCAL_QUEUE, WORKLOAD
from pykueue.api.records.workload import QUOTA_RESERVED, Workload
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.explain.slices import stands_for_job
from pykueue.explain.sources import ExplainSources


class Positions:
    """Answers for any number of Workloads, until the cluster next changes."""

    def __init__(self, sources: ExplainSources) -> None:
        self._view, self._prospects = sources.view, sources.scheduler.prospects()

    def of(self, workload: Workload) -> int | None:
        """Return the position from 1. Work that can never start has none, and is not counted."""
        return self._prospects.position(workload.meta.uid)

    def in_line(self, cluster_queue: str) -> int:
        """Return how many Workloads have a position in a ClusterQueue."""
        return self._prospects.in_line(cluster_queue)

    def overtaken(self, workload: Workload) -> int:
        """Count the younger Workloads that its ClusterQueue gave quota while this one waited.

        The stored objects are the only record, so a Workload that has been deleted is not counted.
        """
        local_queue = self._view.get(LOCAL_QUEUE, workload.local_queue)
        admissions = self._admissions.get(local_queue.cluster_queue, []) if local_queue else []
        created_at, since = workload.meta.created_at, workload.queued_since
        first = bisect_right(admissions, (created_at, inf))
        if since <= created_at:
            return len(admissions) - first
        return sum(reserved_at > since for _, reserved_at in yielding(admissions[first:]))

    @cached_property
    def _admissions(self) -> dict[str, list[tuple[float, float]]]:
        """By ClusterQueue, when each Workload was created and when it got quota, in that order."""
        found = defaultdict(list)
        for each in yielding(self._view.all(WORKLOAD)):
            created_at = each.meta.created_at
            if each.is_elastic:
                if not stands_for_job(each, self._view):
                    continue
                # An elastic job is as old as its first slice, and at least as old as its run.
                first = self._view.get(WORKLOAD, each.pods_key) or each
                created_at = min(first.meta.created_at, each.true_since(QUOTA_RESERVED) or inf)
            if each.admission and (reserved := each.conditions.get(QUOTA_RESERVED)):
                found[each.admission.cluster_queue].append((created_at, reserved.changed_at))
            elif each.evictions and (local := self._view.get(LOCAL_QUEUE, each.local_queue)):
                # It has had quota, and no longer says when, but not before it was created.
                found[local.cluster_queue].append((created_at, created_at))
        return {name: sorted_in_turns(times) for name, times in found.items()}
