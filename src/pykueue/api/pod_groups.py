"""Finds the Workload and the pod set of a pod group's member, also before the pod is ungated."""

from pykueue.api import names
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload


def pod_group_key(pod: Pod) -> Key | None:
    """Return the key of the Workload of a pod's group, which has the group's name.

    Return None for a pod that is in no group, has ended or is being deleted.
    """
    meta = pod.meta
    name = meta.annotations.get(names.POD_GROUP_NAME) or meta.labels.get(names.POD_GROUP_NAME)
    return (meta.namespace, name) if name and not pod.has_ended and not meta.deleting else None


def belongs_to_pod_set(member: Pod, workload: Workload, pod_set: str) -> bool:
    """Return whether a member of a Workload's pod group is in a pod set, going by its role hash."""
    role = member.meta.annotations.get(names.ROLE_ANNOTATION, "")
    return len(workload.pod_sets) == 1 or role.lower() == pod_set
