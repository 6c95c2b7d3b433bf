"""The labels and annotations of gated pods and their Workloads, and simple questions about pods."""

from pykueue.api import names
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Meta

POD_FRAMEWORK = "pod"
DEPLOYMENT_FRAMEWORK = "deployment"
STATEFUL_SET_FRAMEWORK = "statefulset"
LEADER_WORKER_SET_FRAMEWORK = "leaderworkerset.x-k8s.io/leaderworkerset"

_PREFIX = names.GROUP + "/"
GROUP_NAME = names.POD_GROUP_NAME
GROUP_SIZE = _PREFIX + "pod-group-total-count"
FAST_ADMISSION = _PREFIX + "pod-group-fast-admission"
SERVING = _PREFIX + "pod-group-serving"
RETRIABLE = _PREFIX + "retriable-in-group"
ROLE = names.ROLE_ANNOTATION
INDEX_LABEL = _PREFIX + "pod-group-pod-index"
INDEX_SOURCE = _PREFIX + "pod-group-pod-index-label"  # names the label to copy to INDEX_LABEL

# Annotations on the Workload of a StatefulSet or a LeaderWorkerSet.
OWNER_KIND = _PREFIX + "job-owner-gvk"
OWNER_NAME = _PREFIX + "job-owner-name"
GROUP_INDEX = _PREFIX + "component-workload-index"

ALL_MANAGED_PODS = f"{names.MANAGED}=true"  # a label selector

LARGEST_COUNT = 2**31 - 1


def whole_number(text: str | None) -> int | None:
    """Parse a count or an index, or return None if the text is not one."""
    if text and text.isascii() and text.isdecimal() and len(text) <= len(str(LARGEST_COUNT)):
        return int(text) if int(text) <= LARGEST_COUNT else None
    return None


def group_name(meta: Meta) -> str | None:
    """Return the name of the pod's group, from its annotation or else its label."""
    return meta.annotations.get(GROUP_NAME) or meta.labels.get(GROUP_NAME) or None


def group_size(meta: Meta) -> int | None:
    """Return the size that the pod states for its group, or None unless it is positive."""
    return whole_number(meta.annotations.get(GROUP_SIZE)) or None


def parent_framework(meta: Meta) -> str | None:
    """Return the framework of the serving object whose template had the pod gated, if any."""
    return meta.annotations.get(names.SUSPENDING_PARENT_ANNOTATION)


def has_serving_workload(pod: Pod) -> bool:
    """Return whether a StatefulSet or a LeaderWorkerSet provides the pod's Workload."""
    return parent_framework(pod.meta) in (STATEFUL_SET_FRAMEWORK, LEADER_WORKER_SET_FRAMEWORK)


def is_replica(pod: Pod) -> bool:
    """Return whether a controller of the `apps` group will replace the pod once it is deleted.

    Of other controllers we cannot tell.
    """
    owner = pod.meta.controller
    return owner is not None and owner.group == "apps"


def shares_its_controller(pod: Pod) -> bool:
    """Return whether the pod's controller is of a sort that makes many pods of one group."""
    meta = pod.meta
    return is_replica(pod) or parent_framework(meta) is not None or is_serving(meta)


def is_serving(meta: Meta) -> bool:
    """Return whether the pod says that its group serves, and so never ends."""
    return meta.annotations.get(SERVING) == "true"


def never_ends(pod: Pod) -> bool:
    """Return whether the pod is serving work: a replica, or a member of a group that serves."""
    return is_replica(pod) or is_serving(pod.meta)


def is_unretriable(meta: Meta) -> bool:
    """Return whether the pod says that its group will get no replacements."""
    return meta.annotations.get(RETRIABLE) == "false"


def is_gated(pod: Pod) -> bool:
    """Return whether the pod has the admission gate."""
    return names.ADMISSION_GATE in pod.gates


def is_ended_or_deleting(pod: Pod) -> bool:
    return pod.has_ended or pod.meta.deleting


def is_waiting(pod: Pod) -> bool:
    """Return whether the pod has the admission gate, and may still be started."""
    return is_gated(pod) and not is_ended_or_deleting(pod)
