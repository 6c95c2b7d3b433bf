"""Which pod group a pod is a member of, also before it has been started."""

from pykueue.api import names
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload


def pod_group_key(pod: Pod) -> Key | None:
    """The Workload of its group, as long as the pod may yet run."""
    meta = pod.meta
    name = meta.annotations.get(names.POD_GROUP_NAME) or meta.labels.get(names.POD_GROUP_NAME)
    return (meta.namespace, name) if name and not pod.has_ended and not meta.deleting else None


def belongs_to_pod_set(member: Pod, workload: Workload, pod_set: str) -> bool:
    role = member.meta.annotations.get(names.ROLE_ANNOTATION, "")
    return len(workload.pod_sets) == 1 or role.lower() == pod_set
