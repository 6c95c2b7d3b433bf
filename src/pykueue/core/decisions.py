"""What the scheduler concludes, in the form in which the lifecycle writes it down."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from pykueue.api.objects import EMPTY, Obj
from pykueue.api.records.admission import Admission
from pykueue.api.records.workload import Usage, Workload


class Reserve(NamedTuple):
    """Give a queued Workload quota."""

    workload: Workload
    admission: Admission


class Amend(NamedTuple):
    """Change what a Workload holds: more pods, its delayed placement, or a failed node."""

    workload: Workload
    admission: Admission
    unhealthy_nodes: tuple[str, ...] = ()


class PreemptedBy(NamedTuple):
    reason: str  # of the Preempted condition
    preemptor: Workload
    cluster_queue: str  # the preemptor's


class Evict(NamedTuple):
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
        """A missing or stopped queue never looks at what its Workloads request."""
        return self.reason != "Inadmissible"


class ActiveCondition(NamedTuple):
    """A queue's Active condition."""

    active: bool
    reason: str
    message: str


class QueueReport(NamedTuple):
    """How a ClusterQueue or a LocalQueue stands."""

    active_condition: ActiveCondition
    pending: int = 0
    inadmissible: int = 0  # those of `pending` that were tried, and wait for a change
    reserving: int = 0
    admitted: int = 0
    reserved_usage: Usage = EMPTY
    admitted_usage: Usage = EMPTY
    weighted_share: int | None = None
    # A LocalQueue's `status.fairSharing`, under admission fair sharing.
    usage_history: Obj | None = None
    pending_requests: Mapping[str, int] = EMPTY
