"""A Workload's next status while it is being worked out."""

from typing import Any, NamedTuple

from pykueue.api.kinds import WORKLOAD
from pykueue.api.quantity import Amounts
from pykueue.api.records.meta import updated_condition
from pykueue.api.records.queues import ClusterQueue, LocalQueue
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.core.decisions import Decision, PendingReason
from pykueue.core.owner import OwnerReport
from pykueue.core.requests import Event, Read

_LONGEST_MESSAGE = 32768  # the API server's limit for a condition


class TooManyPods(NamedTuple):
    """Its job runs far more pods than were admitted."""

    cause: str
    since: float
    evidence: tuple[Read, ...]


class WorkloadContext(NamedTuple):
    """All that the next step depends on, beside the Workload and the time."""

    settings: Settings
    local_queue: LocalQueue | None = None
    cluster_queue: ClusterQueue | None = None  # the admission's, or else the LocalQueue's
    owner: OwnerReport | None = None  # None if someone else runs its pods
    decision: Decision | None = None
    wait: PendingReason | None = None
    pod_requests: tuple[Amounts, ...] = ()  # what one pod of each pod set would be charged
    too_many_pods: TooManyPods | None = None
    has_live_pods: bool = False


class StatusBuilder:
    def __init__(self, stored: Workload, context: WorkloadContext, now: float) -> None:
        self.stored = stored
        self.workload = stored
        self.context = context
        self.now = now
        self.events: list[Event] = []
        self.evidence: tuple[Read, ...] = ()
        self.wake_at: float | None = None
        self.carries_decision = False

    def update(self, **fields: Any) -> None:
        if any(getattr(self.workload, name) != value for name, value in fields.items()):
            self.workload = self.workload._replace(**fields)

    def set_condition(self, kind: str, status: bool, reason: str, message: str) -> bool:
        """Set a condition, and say whether that changed it."""
        old, message = self.workload.conditions.get(kind), message[:_LONGEST_MESSAGE]
        if old and (old.status, old.reason, old.message) == (str(status), reason, message):
            return False
        new = updated_condition(old, kind, status, reason, message, self.stored.meta, self.now)
        self.update(conditions={**self.workload.conditions, kind: new})
        return True

    def remove_condition(self, kind: str) -> None:
        self.update(conditions={k: v for k, v in self.workload.conditions.items() if k != kind})

    def reason_of(self, kind: str) -> str | None:
        condition = self.workload.conditions.get(kind)
        return condition.reason if condition else None

    def changed_at(self, kind: str) -> float:
        return self.workload.conditions[kind].changed_at

    def add_event(self, reason: str, message: str, warning: bool = False) -> None:
        self.events.append(Event(WORKLOAD, self.stored.meta, reason, message, warning))

    def is_due(self, deadline: float) -> bool:
        """Whether the moment has come. If not, the Workload is looked at again when it does."""
        if self.now < deadline:
            self.wake_at = min(deadline, self.wake_at or deadline)
        return self.now >= deadline
