"""The scheduler's output: decisions about Workloads, and reports on queues.

The scheduler writes nothing itself. The lifecycle turns a `Decision` or a `PendingReason` into a
Workload's status, and `controllers/queue_status.py` turns a `QueueReport` into a queue's. A
decision has the Workload as the scheduler saw it, so that the lifecycle can tell whether it still
applies. `controllers/scheduler_sync.py` follows a decision from the cycle to its write.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from pykueue.api.objects import EMPTY, Obj
from pykueue.api.records.admission import Admission
from pykueue.api.records.workload import Usage, Workload
from pykueue.api.time_limits import limit_under_default


class Reserve(NamedTuple):
    """The decision to reserve quota for a queued Workload."""

    workload: Workload
    admission: Admission
    default_time_limit: int | None = None  # the ClusterQueue's, when this was decided
    replaces: Workload | None = None  # the slice whose run it goes on with

    @property
    def time_limit(self) -> int | None:
        """The limit with which the Workload is admitted. A replacement gets no new default."""
        if self.replaces:
            return self.workload.max_execution_seconds
        return limit_under_default(self.workload, self.default_time_limit)


class Amend(NamedTuple):
    """The decision to change the admission or the unhealthy nodes of a Workload that has quota.

    It grants more pods, adds a delayed topology assignment, or deals with a failed node.
    """

    workload: Workload
    admission: Admission
    unhealthy_nodes: tuple[str, ...] = ()  # the new value of `status.unhealthyNodes`


class PreemptedBy(NamedTuple):
    """The Workload that an eviction makes room for, and by what right."""

    reason: str  # of the Preempted condition
    preemptor: Workload
    cluster_queue: str  # the preemptor's


class Evict(NamedTuple):
    """The decision to evict a Workload. Its quota is released later, once its pods have stopped."""

    workload: Workload
    reason: str  # Preempted or NodeFailures
    message: str
    preemption: PreemptedBy | None = None


Decision: TypeAlias = Reserve | Amend | Evict


class PendingReason(NamedTuple):
    """Why a queued Workload has no quota, as its QuotaReserved condition will say."""

    reason: str  # Pending, Inadmissible or Waiting
    message: str

    @property
    def was_evaluated(self) -> bool:
        """False if a missing or inactive queue, or a quarantine, keeps the Workload waiting."""
        return self.reason != "Inadmissible"


class ActiveCondition(NamedTuple):
    """A queue's Active condition."""

    active: bool
    reason: str
    message: str


class QueueReport(NamedTuple):
    """The state of a ClusterQueue or a LocalQueue, for its status and its metrics."""

    active_condition: ActiveCondition
    pending: int = 0
    # Those of `pending` that wait for a change or a backoff. In an inactive queue, that is all.
    inadmissible: int = 0
    reserving: int = 0
    admitted: int = 0
    reserved_usage: Usage = EMPTY
    admitted_usage: Usage = EMPTY
    weighted_share: int | None = None  # under fair sharing
    # A LocalQueue's `status.fairSharing`, under admission fair sharing.
    usage_history: Obj | None = None
    pending_requests: Mapping[str, int] = EMPTY  # what pending Workloads ask for, by resource
