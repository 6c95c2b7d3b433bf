"""What a ProvisioningRequest means for a StatefulSet that is scaled up.

A request is for a fixed number of pods. If the StatefulSet still waits for it, it is queued again
at its new size. If it runs, it is not disturbed, and its further pods start without the annotations
of the request: the autoscaler would take those to mean that they have their nodes, and add none.
"""

from pykueue.api import names
from pykueue.api.kinds import ADMISSION_CHECK
from pykueue.api.provisioning import POD_ANNOTATIONS, PROVISIONING_REQUEST, consumed_request
from pykueue.api.records.workload import Workload
from pykueue.core.view import View
from pykueue.integrations.pod_set_info import PodSetInfo


def grows_while_waiting(workload: Workload, size: int, view: View) -> bool:
    """Return whether a Workload that waits for nodes has quota for fewer than `size` pods."""
    if workload.admission is None or workload.is_admitted:
        return False
    checks = (view.get(ADMISSION_CHECK, ("", check.name)) for check in workload.checks)
    return size > sum(each.count for each in workload.admission.assignments) and any(
        check and check.controller == names.PROVISIONING_REQUEST_CONTROLLER for check in checks
    )


def requested_pods(workload: Workload, view: View) -> int | None:
    """Return for how many pods the Workload's request was made, or None if none is known of."""
    name = next(filter(None, map(consumed_request, workload.checks)), None)
    if name is None or view.unwatched(PROVISIONING_REQUEST):
        return None
    request = view.get(PROVISIONING_REQUEST, (workload.meta.namespace, name))
    return sum(request.pod_counts.values()) if request else 0


def without_request(info: PodSetInfo) -> PodSetInfo:
    """Return the info without the annotations that tie a pod to a request."""
    others = {key: value for key, value in info.annotations.items() if key not in POD_ANNOTATIONS}
    return info._replace(annotations=others)
