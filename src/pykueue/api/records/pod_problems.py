"""What a pod's status says keeps it from running."""

from typing import NamedTuple

from pykueue.api.objects import Obj, dig
from pykueue.api.times import parse_optional_time

POD_SCHEDULED = "PodScheduled"
UNSCHEDULABLE = "Unschedulable"
CONTAINER_STATUS_LISTS = ("initContainerStatuses", "containerStatuses")

# A container waits for these reasons in every normal start.
_STARTING = ("ContainerCreating", "PodInitializing")


class PodProblem(NamedTuple):
    """Why kube-scheduler cannot place a pod, or why the kubelet cannot run it."""

    reason: str  # such as Unschedulable, ImagePullBackOff or CrashLoopBackOff
    message: str
    since: float | None = None


def problem_of(pod: Obj) -> PodProblem | None:
    """Return the problem of a pod that has not ended, or None if it runs or starts normally."""
    status = pod.get("status") or {}
    return _failing_container(status) if dig(pod, "spec", "nodeName") else _no_node(status)


def _no_node(status: Obj) -> PodProblem | None:
    # kube-scheduler nominates a node when it has found one, and waits for its own victims to go.
    if status.get("nominatedNodeName"):
        return None
    for condition in status.get("conditions") or ():
        if condition["type"] == POD_SCHEDULED and condition.get("reason") == UNSCHEDULABLE:
            since = parse_optional_time(condition.get("lastTransitionTime"))
            return PodProblem(UNSCHEDULABLE, condition.get("message") or "", since)
    return None


def _failing_container(status: Obj) -> PodProblem | None:
    for field in CONTAINER_STATUS_LISTS:
        for container in status.get(field) or ():
            state = container.get("state") or {}
            waiting, ended = state.get("waiting"), state.get("terminated")
            if waiting and (reason := waiting.get("reason")) and reason not in _STARTING:
                return PodProblem(reason, waiting.get("message") or "")
            if ended and (code := ended.get("exitCode")):
                message = f"container {container.get('name')} exited with code {code}"
                return PodProblem(ended.get("reason") or "Error", message)
    return None
