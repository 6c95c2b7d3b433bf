"""Tells a preemptor, in its message, that the evictions of its victims cannot be written."""

from pykueue.api import kueue_messages
from pykueue.core.decisions import Decision, Evict, PendingReason


class FailedEvictions:
    """For each preemptor, the victims whose eviction has failed and is still being retried."""

    def __init__(self) -> None:
        self._victims: dict[str, set[str]] = {}  # the UIDs of victims, by their preemptor's
        self._changed: set[str] = set()

    def add(self, decision: Decision | None) -> None:
        """Record that the write of a decision has failed. Only a preemption is of interest."""
        if isinstance(decision, Evict) and decision.preemption:
            preemptor = decision.preemption.preemptor.meta.uid
            self._victims.setdefault(preemptor, set()).add(decision.workload.meta.uid)
            self._changed.add(preemptor)

    def discard(self, decision: Decision) -> None:
        """Forget a decision that has been written at last, or dropped."""
        preemption = decision.preemption if isinstance(decision, Evict) else None
        if preemption and (preemptor := preemption.preemptor.meta.uid) in self._victims:
            self._victims[preemptor].discard(decision.workload.meta.uid)
            self._changed.add(preemptor)
            if not self._victims[preemptor]:
                del self._victims[preemptor]

    def take_changed(self) -> set[str]:
        """Return the UIDs of the preemptors whose message may have changed since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def annotate(self, reason: PendingReason | None, uid: str) -> PendingReason | None:
        """Add the number of failed evictions, if any, to the pending reason of this Workload."""
        if reason is None or uid not in self._victims:
            return reason
        note = kueue_messages.FAILED_PREEMPTION.format(count=len(self._victims[uid]))
        return reason._replace(message=f"{reason.message}. {note}")
