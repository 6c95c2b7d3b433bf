"""Composes one Workload from the waiting pods of a pod group."""

from collections.abc import Iterator

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import MAX_POD_SETS
from pykueue.api.syntax import dns_label_fault
from pykueue.core.requests import Write
from pykueue.integrations import deactivation, priority, workloads
from pykueue.integrations.pod_buckets import Pods
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.shapes import exceeds, role_of
from pykueue.integrations.pods.workload_pods import PodContext, pod_priority


class CompositionError(ValueError):
    """These pods do not form a group, or not yet. The message is for their user."""


def has_fast_admission(pod: Pod) -> bool:
    """Return whether the pod stands for its whole group, which is queued before the rest exist."""
    return pod.meta.annotations.get(pod_meta.FAST_ADMISSION) == "true"


def group_pod_sets(waiting: Pods, context: PodContext) -> list[Obj]:
    """Return a pod set for each role among the waiting pods, ignoring any beyond the group's size.

    Under fast admission the first pod stands for all. Raises CompositionError if the pods are too
    few, disagree, or have too many roles.
    """
    first = waiting.first
    size = pod_meta.group_size(first.meta)
    if size is None:
        raise CompositionError(f"pod {first.meta.name} needs a positive {pod_meta.GROUP_SIZE}")
    if problem := next(_disagreements(waiting.samples(), context), None):
        raise CompositionError(problem)
    if len(waiting) < size and not has_fast_admission(first):
        name = pod_meta.group_name(first.meta)
        raise CompositionError(f"'{name}' group has fewer runnable pods than expected")
    roles = waiting.head(1 if has_fast_admission(first) else size).split(role_of)
    if len(roles) > MAX_POD_SETS:
        raise CompositionError(f"pod group can't include more than {MAX_POD_SETS} roles")
    return [
        context.pod_set_like(
            _largest_pod(role, pods.samples()),
            role,
            size if has_fast_admission(first) else len(pods),
        )
        for role, pods in sorted(roles.items())
    ]


def create_group_workload(name: str, waiting: Pods, context: PodContext) -> Write:
    """Return the write that creates a group's Workload. Raises CompositionError."""
    pod_sets = group_pod_sets(waiting, context)
    first = waiting.first
    members = waiting.head(pod_meta.group_size(first.meta) or 0)
    resolved = pod_priority(members, context.view)
    if isinstance(resolved, priority.MissingPriorityClass):
        raise CompositionError(resolved.message)
    keys = context.settings.label_keys_to_copy
    creation = workloads.create_workload(
        name,
        POD,
        first.meta,
        pod_sets,
        resolved,
        context.settings,
        context.view,
        serves=members.some(pod_meta.never_ends),
        owners=(POD.owner_reference(pod.meta) for pod in members),
        labels={k: pod.meta.labels[k] for pod in members for k in keys if k in pod.meta.labels},
        annotations={names.GROUP_WORKLOAD_ANNOTATION: "true"},
        active=not waiting.some(lambda pod: deactivation.is_from_backup(pod.meta)),
    )
    del creation.body["metadata"]["labels"][names.JOB_UID_LABEL]  # no one pod is the job
    return creation


def _disagreements(pods: list[Pod], context: PodContext) -> Iterator[str]:
    """Yield a message for each label or annotation that the pods must share, and do not."""
    shared = {
        names.QUEUE_LABEL: [pod.meta.labels.get(names.QUEUE_LABEL, "") for pod in pods],
        pod_meta.GROUP_SIZE: [str(pod_meta.group_size(pod.meta)) for pod in pods],
    }
    for key in context.settings.label_keys_to_copy:
        shared.setdefault(key, [pod.meta.labels[key] for pod in pods if key in pod.meta.labels])
    for key, values in shared.items():
        if len(found := sorted(set(values))) > 1:
            yield f"the group's pods must agree on {key}, but have {found[0]!r} and {found[1]!r}"


def _largest_pod(role: str, pods: list[Pod]) -> Pod:
    """Return the pod that all of a role are charged as.

    The pods of a role differ only if it was named by hand. Raises CompositionError if the name is
    invalid, or no pod covers all the others.
    """
    if fault := dns_label_fault(role):
        raise CompositionError(f"the {pod_meta.ROLE} of pod {pods[0].meta.name} {fault}")
    largest = max(pods, key=lambda pod: sum(pod.requests.values()))
    for pod in pods:
        if exceeds(pod.requests, largest.requests):
            raise CompositionError(
                f"pods {largest.meta.name} and {pod.meta.name} have the role {role} but request "
                f"different resources: give each its own {pod_meta.ROLE}, or none"
            )
    return largest
