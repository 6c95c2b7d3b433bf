"""Checks what the CRD cannot of a Workload's status."""

from collections.abc import Iterator

from pykueue.api.faults import Fault
from pykueue.api.objects import Obj
from pykueue.api.quantity import to_amount
from pykueue.api.syntax import (
    annotations_faults,
    at,
    escaped,
    labels_faults,
    quoted,
    toleration_faults,
)
from pykueue.api.validation.scalars import amount_fault


def reserves_quota(status: Obj) -> bool:
    """Return whether a status, as plain JSON, has the condition QuotaReserved true."""
    return any(
        condition["type"] == "QuotaReserved" and condition["status"] == "True"
        for condition in status.get("conditions") or ()
    )


def status_faults(status: Obj, pod_sets: list[Obj], stale: list[Obj]) -> Iterator[Fault]:
    """Check the admission, reclaimable pods and pod set updates against the spec's pod sets.

    The entries of reclaimable pods that are in `stale` may exceed their pod set's count.
    """
    counts = {pod_set.get("name", "main"): pod_set.get("count", 1) for pod_set in pod_sets}
    if reserves_quota(status):
        yield from _admission_faults(status.get("admission"), counts)
    for entry in status.get("reclaimablePods") or ():
        name, path = entry["name"], f"status.reclaimablePods[{entry['name']}]"
        yield from at(f"{path}.name", _pod_set_fault(name, counts))
        if name in counts and entry["count"] > counts[name] and entry not in stale:
            message = f"{entry['count']} should be less or equal to {counts[name]}"
            yield Fault(f"{path}.count", message)
    for index, check in enumerate(status.get("admissionChecks") or ()):
        for update_index, update in enumerate(check.get("podSetUpdates") or ()):
            path = f"status.admissionChecks[{index}].podSetUpdates[{update_index}]"
            yield from at(f"{path}.name", _pod_set_fault(update["name"], counts))
            yield from toleration_faults(f"{path}.tolerations", update.get("tolerations"))
            yield from annotations_faults(f"{path}.annotations", update.get("annotations"))
            for field in ("labels", "nodeSelector"):
                yield from labels_faults(f"{path}.{field}", update.get(field))


def _pod_set_fault(name: str, counts: dict[str, int]) -> str | None:
    return None if name in counts else f"{quoted(name)} is not one of {', '.join(counts)}"


def _admission_faults(admission: Obj | None, counts: dict[str, int]) -> Iterator[Fault]:
    if admission is None:
        yield Fault("status.admission", "must be set while the QuotaReserved condition is true")
        return
    for index, assignment in enumerate(admission.get("podSetAssignments") or ()):
        path = f"status.admission.podSetAssignments[{index}]"
        yield from at(f"{path}.name", _pod_set_fault(assignment.get("name", "main"), counts))
        count = assignment.get("count")
        for resource, quantity in (assignment.get("resourceUsage") or {}).items():
            fault = amount_fault(quantity)
            if not fault and count and to_amount(resource, quantity) % count:
                fault = f"{quantity} is not a multiple of {count}, the number of pods"
            if fault:
                yield Fault(f"{path}.resourceUsage[{escaped(resource)}]", fault)
