"""Check part of promise 1: the manager reactivates only what the job's owner has resumed.

A stop is *open* from the manager's own deactivation for a limit until the Workload is active again,
an admin sets `spec.active`, or a check rejects it. The owner's act counts only for an open stop.
"""

from tests.simulator import raw
from tests.simulator.promises.violation import Violation

_LIMITS = ("MaximumExecutionTimeExceeded", "RequeuingLimitExceeded")


class ResumeCheck:
    def __init__(self, server):
        self._server = server
        self._is_resumed = {}  # by the UID of each Workload with an open stop

    def changed(self, change):
        kind, old, new, by = change
        if kind != "Workload" or not (old and new):
            return
        uid, was_active, is_active = raw.uid(new), raw.is_activated(old), raw.is_activated(new)
        if by == raw.MANAGER and is_active and not was_active and not self._is_resumed.get(uid):
            raise Violation(1, f"the manager reactivates {raw.title(old)}")
        if by == raw.MANAGER and was_active and not is_active and _is_marked_for_a_limit(old):
            self._is_resumed[uid] = False
        if "Rejected" in raw.check_states(new) or (by == raw.MANAGER and is_active):
            self._is_resumed.pop(uid, None)

    def resumed(self, workloads):
        """Note that the owner of these Workloads has run `pykueue resume`."""
        for uid in self._is_resumed.keys() & map(raw.uid, workloads):
            self._is_resumed[uid] = True

    def overridden(self, workload):
        """Note that an admin has set `spec.active`, and that the webhook has seen it."""
        self._is_resumed.pop(raw.uid(workload), None)

    def check_at_rest(self):
        """Check that no job stays stopped though it names its open stop as resumed."""
        for uid in self._is_resumed:
            workload = self._server.by_uid.get(uid)
            if workload is None or raw.is_activated(workload) or raw.deleting(workload):
                continue
            stop = raw.annotation(workload, raw.RESUMABLE)
            for owner in filter(None, map(self._server.follow, raw.owners(workload))):
                if owner["kind"] == "Pod" or raw.has(workload, "Finished") or raw.is_over(owner):
                    continue
                if stop in (raw.annotation(owner, raw.RESUME) or "").split(","):
                    raise Violation(7, f"{raw.title(owner)} was resumed, but stays stopped")


def _is_marked_for_a_limit(workload):
    marks = (each for each in raw.conditions(workload) if each["type"] == "DeactivationTarget")
    return any(each["reason"] in _LIMITS for each in marks)
