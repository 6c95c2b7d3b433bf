"""Tells a preemptor that the API server does not take the evictions of its victims."""

from pykueue.api import kueue_messages
from pykueue.core.decisions import Decision, Evict, PendingReason


class FailedEvictions:
    def __init__(self) -> None:
        self._victims: dict[str, set[str]] = {}  # the UIDs of victims, by their preemptor's
        self._changed: set[str] = set()

    def add(self, decision: Decision | None) -> None:
        if isinstance(decision, Evict) and decision.preemption:
            preemptor = decision.preemption.preemptor.meta.uid
            self._victims.setdefault(preemptor, set()).add(decision.workload.meta.uid)
            self._changed.add(preemptor)

    def discard(self, decision: Decision) -> None:
        """It has been written at last, or dropped."""
        preemption = decision.preemption if isinstance(decision, Evict) else None
        if preemption and (preemptor := preemption.preemptor.meta.uid) in self._victims:
            self._victims[preemptor].discard(decision.workload.meta.uid)
            self._changed.add(preemptor)
            if not self._victims[preemptor]:
                del self._victims[preemptor]

    def take_changed(self) -> set[str]:
        """The preemptors whose message may differ from when this was last asked."""
        changed, self._changed = self._changed, set()
        return changed

    def annotate(self, reason: PendingReason | None, uid: str) -> PendingReason | None:
        if reason is None or uid not in self._victims:
            return reason
        note = kueue_messages.FAILED_PREEMPTION.format(count=len(self._victims[uid]))
        return reason._replace(message=f"{reason.message}. {note}")
