"""How many of an admitted Workload's pods run. Every command and metric counts them here."""

from collections.abc import Iterable
from typing import NamedTuple

from pykueue.api.records.cluster import PodState
from pykueue.api.records.workload import Workload
from pykueue.core.turns import yielding
from pykueue.core.view import View
from pykueue.explain.slices import usable_slots
from pykueue.explain.sources import ExplainSources


class PodCounts(NamedTuple):
    """The slots of an admission, and its live pods by state. The fields are keys of the JSON."""

    admitted: int = 0  # the slots, less those whose pods have finished for good
    running: int = 0
    starting: int = 0
    failing: int = 0
    unschedulable: int = 0
    # These two are counted only for an elastic job, whose pods need not match its slots.
    gated: int = 0
    stopping: int = 0

    @property
    def missing(self) -> int:
        """How many slots have no pod that runs, is on its way or keeps another out."""
        present = self.running + self.starting + self.failing + self.unschedulable
        return max(0, self.admitted - present - self.stopping)

    def plus(self, other: "PodCounts") -> "PodCounts":
        return PodCounts(*map(sum, zip(self, other, strict=True)))

    def to_obj(self) -> dict[str, int]:
        return {
            key: n for key, n in self._asdict().items() if n or key not in ("gated", "stopping")
        }


def admitted_pods(workload: Workload, view: View) -> int:
    """Return how many pods a Workload's admission lets run."""
    return sum(usable_slots(workload, view).values())


def pod_counts(workload: Workload, sources: ExplainSources) -> PodCounts | None:
    """Count a Workload's pods, at a cost that does not grow with their number.

    Return None if nothing is known of them. In plain manifests no pod ever runs. And whoever made
    a Workload for a kind that pykueue does not queue need not mark its pods.
    """
    states = sources.scheduler_sync.live_pods.states(workload.meta.key)
    counts = PodCounts(
        admitted_pods(workload, sources.view),
        running=states[PodState.RUNNING],
        starting=states[PodState.STARTING],
        failing=states[PodState.FAILING],
        unschedulable=states[PodState.UNSCHEDULABLE],
        gated=states[PodState.GATED],
        stopping=states[PodState.STOPPING] if workload.is_elastic else 0,
    )
    if counts.running or counts.failing or counts.unschedulable:
        return counts
    if not sources.shows_pods(workload):
        return None
    return counts if counts.starting or _has_our_owner(workload, sources) else None


def pods_in_words(count: int) -> str:
    return "1 pod" if count == 1 else f"{count} pods"


def _has_our_owner(workload: Workload, sources: ExplainSources) -> bool:
    """Say whether the Workload belongs to an object of a kind that pykueue queues."""
    owner = workload.job or next(iter(workload.meta.owners), None)
    return owner is not None and any(kind.is_kind_of(owner) for kind in sources.kinds)


def total_pod_counts(workloads: Iterable[Workload], sources: ExplainSources) -> PodCounts | None:
    """Add up the pods of these Workloads. Return None if nothing is known of any."""
    total = None
    for workload in yielding(workloads):
        if counts := pod_counts(workload, sources):
            total = total.plus(counts) if total else counts
    return total
