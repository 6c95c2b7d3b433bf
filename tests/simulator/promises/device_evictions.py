"""Check part of promise 7: a change of devices evicts a Workload only if it now asks for more."""

from tests.simulator import devices, raw
from tests.simulator.promises.violation import Violation

_REASON = "DeviceRequestsChanged"


def check(call, seen):
    """Check a write to a Workload's status, and return whether it is such an eviction."""
    workload = seen.get("Workload", call.key)
    marks = {(each["type"], each["status"], each["reason"]) for each in raw.conditions(call.body)}
    if not workload or raw.has(workload, "Evicted") or ("Evicted", "True", _REASON) not in marks:
        return False
    if not devices.may_have_grown(workload, seen):
        raise Violation(7, f"{raw.title(workload)} is evicted, but asks for no more devices")
    return True
