"""The inputs of one lifecycle step, and the builder in which its rules collect their changes.

Many rules can apply to a Workload at once. If each made a write of its own, an admission would take
several round trips, and others would see the states in between. So the rules write nothing. They
edit a `StatusBuilder`, and `step.py` turns the result into one write.

The builder has two versions of the Workload, both immutable records:

- `stored` is the Workload as the API server has it, and never changes during the step.
- `workload` is `stored` with the changes so far. Most rules read this one. A rule reads `stored`
  when it may act only on a state that has really been written.

An edit that changes nothing keeps the same record. So `builder.workload is builder.stored` means
that no rule has changed anything, and a rule can set what should be true without checking first.
The events that a rule adds are posted only if the write succeeds.

Rules have no timers. A rule works out its deadline from a stored timestamp and asks `is_due`, which
notes the earliest deadline that is still ahead. A restart therefore neither loses nor resets a
deadline. For example, on a Workload that has no conditions yet:

    builder = StatusBuilder(stored, context, now=100)
    builder.set_condition("PodsReady", False, "WaitForStart", "")  # True: this is a change
    builder.set_condition("PodsReady", False, "WaitForStart", "")  # False: it is so already
    builder.is_due(builder.changed_at("PodsReady") + 60)           # False, and wake_at is 160
"""

from typing import Any, NamedTuple

from pykueue.api.kinds import WORKLOAD
from pykueue.api.quantity import Amounts
from pykueue.api.records.meta import updated_condition
from pykueue.api.records.queues import ClusterQueue, LocalQueue
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.core.decisions import Decision, PendingReason
from pykueue.core.extensions import Extension
from pykueue.core.owner import OwnerReport
from pykueue.core.provisioning import Progress
from pykueue.core.requests import Event, Read

_LONGEST_MESSAGE = 32768  # the API server's limit for a condition


class TooManyPods(NamedTuple):
    """The finding that a job runs far more pods than were admitted, past its queue's quota."""

    cause: str  # in words that follow "deactivated due to"
    since: float  # when the first pod too many was created
    evidence: tuple[Read, ...]  # reads that show whether the pods that were counted still exist


class WorkloadContext(NamedTuple):
    """Everything that the next step depends on, besides the Workload and the time."""

    settings: Settings
    local_queue: LocalQueue | None = None
    cluster_queue: ClusterQueue | None = None  # the admission's, or else the LocalQueue's
    owner: OwnerReport | None = None  # None if no integration manages the owner
    decision: Decision | None = None  # a decision of the scheduler that is yet to be written
    # Why a queued Workload has no quota. It is None until the scheduler has considered it.
    pending_reason: PendingReason | None = None
    pod_requests: tuple[Amounts, ...] = ()  # what one pod of each pod set would be charged
    too_many_pods: TooManyPods | None = None
    has_live_pods: bool = False  # whatever the owner reports, some live pod belongs to it
    # In what its next pods would have more devices than its admission, or the decided one.
    outgrown: str | None = None
    extension: Extension | None = None  # a longer time limit that is asked for
    serving_matters: bool = False  # some ClusterQueue treats serving work differently
    provisioning: tuple[Progress, ...] = ()  # one for each ProvisioningRequest check
    replaced: Workload | None = None  # the slice that this one is yet to replace
    replacement: Workload | None = None  # the slice that is to replace this one
    is_needed_by_chain: bool = False  # It is superseded, and the job's run still rests on it.


class StatusBuilder:
    """A Workload's next status while the rules work it out, and what goes with its write."""

    def __init__(self, stored: Workload, context: WorkloadContext, now: float) -> None:
        self.stored = stored
        self.workload = stored
        self.context = context
        self.now = now
        self.events: list[Event] = []
        # Reads that the engine must do, and then decide again, before it sends the write.
        self.evidence: tuple[Read, ...] = ()
        self.wake_at: float | None = None  # the earliest deadline that is still ahead
        self.carries_decision = False  # the changes include the scheduler's decision
        self.keeps_decision = False  # the write prepares for that decision, which comes next

    def update(self, **fields: Any) -> None:
        """Set fields of the Workload record. If none of them differs, the record stays the same."""
        if any(getattr(self.workload, name) != value for name, value in fields.items()):
            self.workload = self.workload._replace(**fields)

    def set_condition(self, kind: str, status: bool, reason: str, message: str) -> bool:
        """Set a condition, and return whether that changed it.

        Its transition time moves only if its status changes. A message that is too long is cut.
        """
        old, message = self.workload.conditions.get(kind), message[:_LONGEST_MESSAGE]
        if old and (old.status, old.reason, old.message) == (str(status), reason, message):
            return False
        new = updated_condition(old, kind, status, reason, message, self.stored.meta, self.now)
        self.update(conditions={**self.workload.conditions, kind: new})
        return True

    def backdate(self, kind: str, moment: float) -> None:
        """Set the last transition time of a condition, which must be present."""
        earlier = self.workload.conditions[kind]._replace(changed_at=moment)
        self.update(conditions={**self.workload.conditions, kind: earlier})

    def remove_condition(self, kind: str) -> None:
        self.update(conditions={k: v for k, v in self.workload.conditions.items() if k != kind})

    def reason_of(self, kind: str) -> str | None:
        """Return a condition's reason, or None if the Workload lacks that condition."""
        condition = self.workload.conditions.get(kind)
        return condition.reason if condition else None

    def changed_at(self, kind: str) -> float:
        """Return the last transition time of a condition, which must be present."""
        return self.workload.conditions[kind].changed_at

    def add_event(self, reason: str, message: str, warning: bool = False) -> None:
        """Add an event about the Workload, to be posted once the write has succeeded."""
        self.events.append(Event(WORKLOAD, self.stored.meta, reason, message, warning))

    def is_due(self, deadline: float) -> bool:
        """Return whether a deadline has come. If it has not, ask to be run again when it does."""
        if self.now < deadline:
            self.wake_at = min(deadline, self.wake_at or deadline)
        return self.now >= deadline
