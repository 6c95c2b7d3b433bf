"""Everything that this package may read, as read-only interfaces.

The engine builds one `ExplainSources` and hands it to whoever asks a question. The Protocols below
list only methods that leave the scheduler and the controllers as they found them, so the type
checker rejects an answer that would admit, evict or write.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.controllers.live_pods.excess import Excess
from pykueue.core.decisions import QueueReport
from pykueue.core.view import View
from pykueue.lifecycle.status_builder import WorkloadContext
from pykueue.scheduling.backfill.extensions import RunningWorkload
from pykueue.scheduling.backfill.questions import ReservationQuestions
from pykueue.scheduling.equal_explanations import EqualExplanations
from pykueue.scheduling.prospects import Prospects
from pykueue.scheduling.quota import QuotaNode
from pykueue.scheduling.reasons import Explanation, Obstacle
from pykueue.scheduling.scheduler_copy import SchedulerCopy
from pykueue.scheduling.topology.capacity_report import CapacityReport
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.what_if import WhatIf


class SchedulerReader(Protocol):
    """The questions that the `Scheduler` answers. A Workload is given by its UID."""

    @property
    def capacity_report(self) -> CapacityReport:
        """The capacity of the nodes and its users, by topology domain."""

    def explain(self, uid: str) -> Explanation | None:
        """Return what keeps a Workload from getting quota, or None if it waits for none."""

    def what_if(self, uid: str) -> WhatIf | None:
        """Return an object that evaluates variants of a Workload that is pending."""

    def copy(self, now: float) -> SchedulerCopy:
        """Return a copy of the scheduler on which changes can be tried."""

    def prospects(self) -> Prospects:
        """Return a way to ask which pending Workloads could ever start, and in which order."""

    def equal_explanations(self) -> EqualExplanations:
        """Return a way to explain many Workloads, with one evaluation for equal ones."""

    def reservation_questions(self) -> ReservationQuestions:
        """Return a way to ask who has a reservation, what it waits for and what can delay it."""

    def running(self, uid: str) -> RunningWorkload | None:
        """Return a way to ask whether a reservation counts on the end of a Workload."""

    def protected_until(self, uid: str) -> float:
        """Return until when a Workload may not be preempted: infinity for ever, and 0 if it may."""

    def second_pass_failure(self, uid: str) -> PlacementFailure | None:
        """Return why a Workload that got its quota ahead of its nodes cannot be placed now."""

    def local_queue_obstacle(self, local_queue: Key) -> Obstacle | None:
        """Return what keeps every Workload of a LocalQueue from being evaluated, if anything."""

    def cluster_queue_report(self, name: str) -> QueueReport:
        """Return a ClusterQueue's Active condition, counts and usage."""

    def quota_nodes(self) -> list[QuotaNode]:
        """Return every cohort and ClusterQueue. The caller must not change them."""

    def quota_of(self, cluster_queue: str) -> QuotaNode | None:
        """Return a ClusterQueue's quota and usage. The caller must not change them."""

    def waiting_since(self, cluster_queue: str) -> float | None:
        """Return since when the longest waiting Workload of a ClusterQueue has been pending."""


class LivePodReader(Protocol):
    """The questions that the `LivePodTracker` answers."""

    def pods(self, key: Key, /) -> Collection[Pod]:
        """Return the live pods that count for a Workload."""

    def states(self, key: Key, /) -> Sequence[int]:
        """Return how many of those pods are in each `PodState`."""

    def workload_of(self, pod: Pod, /) -> Key | None:
        """Return the key of the Workload that a live pod counts for, if any."""

    def excess(self, key: Key, /) -> Excess:
        """Return what a Workload's live pods request beyond its admission."""


class DemandReader(Protocol):
    """The question that `Demands` answers."""

    def of(self, workload: Workload, /) -> tuple[EffectiveRequests, ...]:
        """Return what one pod of each of a Workload's pod sets will request."""


class SchedulerSyncReader(Protocol):
    """The questions that the `SchedulerSync` answers."""

    @property
    def live_pods(self) -> LivePodReader: ...

    @property
    def demands(self) -> DemandReader: ...

    def failure_of(self, workload: Workload) -> str:
        """Describe the scheduler bug that keeps a Workload from being admitted, or return ""."""


class WorkloadReader(Protocol):
    """The questions that the `WorkloadReconciler` answers."""

    def context(self, workload: Workload, view: View, now: float) -> WorkloadContext:
        """Return what the lifecycle would be told about a Workload's queues and owner."""

    def has_decision(self, key: Key, /) -> bool:
        """Return whether a decision of the scheduler is yet to be written to a Workload."""


class ExplainSources(NamedTuple):
    """The live state from which `why` and `top` are answered. Nothing in it is a copy."""

    settings: Settings
    kinds: Collection[AnyKind]  # the kinds that are watched
    view: View
    scheduler: SchedulerReader
    scheduler_sync: SchedulerSyncReader
    workloads: WorkloadReader
    # Whether a Workload's pods would be seen to run if they did. In plain manifests they never are.
    shows_pods: Callable[[Workload], bool]
