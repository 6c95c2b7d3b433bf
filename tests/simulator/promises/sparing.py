"""Part of promise 7: a timeout that no admin asked for destroys no work, and downs no service."""

from tests.simulator import raw
from tests.simulator.promises.identity import service_reference
from tests.simulator.promises.violation import Violation


def check(call, seen, now):
    """A write to a Workload, against its pods as the manager had seen them."""
    workload = seen.get("Workload", call.key)
    if not (workload and raw.may_run(workload) and _times_out(call.body)):
        return
    if (raw.controller(workload) or {}).get("kind") in raw.JOB_KINDS:
        return
    for pod in seen.all("Pod"):
        if raw.named_workload(pod) != call.key or not raw.is_live(pod, now):
            continue
        if raw.controller(pod) is None:
            raise Violation(7, f"a default timeout deletes {raw.title(pod)} for good")
        if service_reference(workload) and raw.has(pod, "Ready"):
            raise Violation(7, f"a default timeout stops the ready {raw.title(pod)}")


def _times_out(body):
    reasons = {each["reason"] for each in raw.conditions(body) if each["status"] == "True"}
    return bool(reasons & {"PodsReadyTimeout", "RequeuingLimitExceeded"})
