"""Creates the Workload for an object, and keeps its spec in step with that object's labels."""

import hashlib
from collections.abc import Iterable, Sequence

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD, WORKLOAD_PRIORITY_CLASS, AnyKind
from pykueue.api.objects import EMPTY, Obj, dig, without_blanks
from pykueue.api.preemptible import class_name
from pykueue.api.provisioning import PARAMETER_PREFIX
from pykueue.api.queue_annotations import LONGEST_TIME_LIMIT
from pykueue.api.records.meta import Meta, OwnerReference
from pykueue.api.records.workload import Workload, parse_time_limit
from pykueue.api.selectors import Labels
from pykueue.api.settings import Settings
from pykueue.api.time_limits import (
    NO_EXTENSION,
    default_limit_patch,
    has_default_limit,
    limit_under_default,
    own_limit,
)
from pykueue.core import requests
from pykueue.core.default_limits import default_time_limit, with_default_limit
from pykueue.core.requests import Event, Write
from pykueue.core.view import View
from pykueue.integrations.priority import MissingPriorityClass, Priority, gains_protection
from pykueue.integrations.templates import unique_env

_LONGEST_NAME = 253


def workload_name(kind: AnyKind, meta: Meta, *extra: str) -> str:
    """Return the name that Kueue would choose, so that either finds the other's Workloads.

    `extra` gives a slice a name of its own. Slices are found by their owner.
    """
    identity = [kind.name, kind.group, meta.name, meta.uid, *extra]
    suffix = "-" + hashlib.sha1("\n".join(identity).encode(), usedforsecurity=False).hexdigest()[:5]
    return f"{kind.name.lower()}-{meta.name}"[: _LONGEST_NAME - len(suffix)].rstrip(".") + suffix


def slice_annotations(first_slice: str) -> dict[str, str]:
    """Return the annotations of every slice in the chain that begins with this one."""
    return {names.ELASTIC_JOB_ANNOTATION: "true", names.FIRST_SLICE_ANNOTATION: first_slice}


def pod_set(
    name: str,
    count: int,
    template: Obj,
    min_count: int | None = None,
    topology_request: Obj | None = None,
) -> Obj:
    """Return one entry of a Workload's `spec.podSets`."""
    spec = dict(template.get("spec") or {})
    for field in ("initContainers", "containers"):
        if field in spec:
            spec[field] = [
                container | {"env": unique_env(container["env"])}
                if container.get("env")
                else container
                for container in spec[field] or ()
            ]
    metadata = template.get("metadata") or {}
    kept = without_blanks({field: metadata.get(field) for field in ("labels", "annotations")})
    optional = without_blanks({"minCount": min_count, "topologyRequest": topology_request})
    return {"name": name, "count": count, "template": {"metadata": kept, "spec": spec}} | optional


def max_execution_seconds(labels: Labels) -> int | None:
    """Return the time limit in the labels, or None if the label is missing or invalid."""
    return parse_time_limit(labels.get(names.MAX_EXECUTION_TIME_LABEL, ""))


def raises_time_limit(old: Labels, new: Labels) -> bool:
    """Return whether both sets of labels have a time limit, and the new one is longer."""
    before, after = max_execution_seconds(old), max_execution_seconds(new)
    return before is not None and after is not None and after > before


def keeps_or_extends_limit(labels: Labels, workload: Workload) -> bool:
    """Return whether a job with these labels asks for its Workload's limit, or for a longer one.

    A default is asked for by having no label.
    """
    limit, stored = max_execution_seconds(labels), workload.max_execution_seconds
    return limit == own_limit(workload) or (limit or 0) > (stored or LONGEST_TIME_LIMIT)


def create_workload(
    name: str,
    kind: AnyKind,
    meta: Meta,
    pod_sets: Sequence[Obj],
    priority: Priority,
    settings: Settings,
    view: View,
    *,
    owners: Iterable[OwnerReference],
    serves: bool = False,
    labels: Labels = EMPTY,
    annotations: Labels = EMPTY,
    active: bool = True,
) -> Write:
    """Return the write that creates a Workload, with its finalizer.

    `kind` and `meta` are those of the object whose labels describe the work. `active` is False only
    for an object that was restored from a backup in which it was deactivated. `serves` is for
    serving work whose owners' kinds do not show that.
    """
    copied = {key: meta.labels[key] for key in settings.label_keys_to_copy if key in meta.labels}
    gated_by = names.ADMISSION_GATED_BY_ANNOTATION if settings.enabled("AdmissionGatedBy") else None
    passed_on = {
        key: value
        for key, value in meta.annotations.items()
        if key == gated_by or key.startswith(PARAMETER_PREFIX)
    }
    if serves:
        passed_on[names.SERVING_ANNOTATION] = "true"
    metadata = {
        "name": name,
        "namespace": meta.namespace,
        "labels": copied | {names.JOB_UID_LABEL: meta.uid} | dict(labels),
        "annotations": passed_on | dict(annotations),
        "finalizers": [names.IN_USE_FINALIZER],
        "ownerReferences": [owner.to_obj() for owner in owners],
    }
    spec = {
        "queueName": meta.labels.get(names.QUEUE_LABEL),
        "podSets": list(pod_sets),
        "maximumExecutionTimeSeconds": max_execution_seconds(meta.labels),
    }
    obj = {"metadata": without_blanks(metadata), "spec": without_blanks(spec) | priority.to_spec()}
    obj = with_default_limit(obj, view, is_ours=True)
    message = f"Created Workload: {meta.namespace}/{name}"
    if not active:
        obj["spec"]["active"] = False
        message += ", deactivated as it was in the backup that this was restored from"
    return requests.create(WORKLOAD, obj, [Event(kind, meta, "CreatedWorkload", message)])


def patch_from_labels(
    workload: Workload, meta: Meta, priority: Priority | MissingPriorityClass, view: View
) -> Obj:
    """Return the merge patch that makes a Workload follow its owner's labels. It may be empty.

    The queue and the time limit of the spec change only while the Workload has no admission. Until
    then, a time limit that was raised is an extension, which the lifecycle grants.
    """
    spec: Obj = {}
    annotations: Obj = {}
    if workload.admission is None:
        queue = meta.labels.get(names.QUEUE_LABEL)
        if queue and queue != workload.queue_name:
            spec["queueName"] = queue
        if change := _time_limit_patch(workload, meta, queue or workload.queue_name, view):
            spec |= change["spec"]
            had = workload.meta.annotations
            annotations = {
                k: v for k, v in change["metadata"]["annotations"].items() if v or k in had
            }
    if isinstance(priority, Priority) and _may_change_priority_class(workload, priority, view):
        spec |= priority.to_spec()
    patch = {"spec": spec} if spec else {}
    if not workload.is_admitted:
        # A parameter that the autoscaler refuses can so be put right. None is removed, since
        # someone else may have put it on the Workload.
        annotations |= {
            key: value
            for key, value in meta.annotations.items()
            if key.startswith(PARAMETER_PREFIX) and workload.meta.annotations.get(key) != value
        }
    key = names.ADMISSION_GATED_BY_ANNOTATION
    gates = meta.annotations.get(key) or None
    if key in workload.meta.annotations and gates != workload.meta.annotations[key]:
        annotations[key] = gates  # admission gates can only be removed
    return patch | ({"metadata": {"annotations": annotations}} if annotations else {})


def _time_limit_patch(workload: Workload, meta: Meta, queue: str, view: View) -> Obj | None:
    """Return the patch that gives a Workload without quota the limit of its owner, if one is due.

    An edit of a ClusterQueue's default makes none due, but a move to another queue does.
    """
    limit = max_execution_seconds(meta.labels)
    was_extended = not workload.meta.annotations.keys().isdisjoint(NO_EXTENSION)
    if not was_extended and limit == own_limit(workload) and queue == workload.queue_name:
        return None
    if limit is not None:
        return default_limit_patch(None) | {"spec": {"maximumExecutionTimeSeconds": limit}}
    if not has_default_limit(workload):
        workload = workload._replace(max_execution_seconds=None)
    default = default_time_limit((meta.namespace, queue), view)
    return default_limit_patch(limit_under_default(workload, default))


def update_event(kind: AnyKind, owner: Meta, workload: Workload, patch: Obj) -> Event:
    """Return the owner's event for a patch that makes a Workload follow that owner."""
    name = f"{workload.meta.namespace}/{workload.meta.name}"
    spec, annotations = patch.get("spec") or {}, dig(patch, "metadata", "annotations") or {}
    message = f"Updated Workload {name} to match the job"
    if (key := names.ADMISSION_GATED_BY_ANNOTATION) in annotations:
        message = f'Updated workload AdmissionGatedBy to "{annotations[key] or ""}"'
    elif "priority" in spec and "podSets" not in spec:
        message = f"Updated workload priority class: {name}"
    return Event(kind, owner, "UpdatedWorkload", message)


def _may_change_priority_class(workload: Workload, priority: Priority, view: View) -> bool:
    """Return whether the Workload is to take this priority.

    Only a change to another WorkloadPriorityClass counts, so a value that an admin set by hand
    stays. With an admission, the old class must have been a WorkloadPriorityClass too, and the
    change must not make the Workload non-preemptible.
    """
    old, new = workload.priority_class, priority.ref
    if new is None or new == old or new.kind != WORKLOAD_PRIORITY_CLASS.name:
        return False
    if workload.admission is None:
        return True
    is_same_kind = old is not None and old.kind == new.kind
    return is_same_kind and not gains_protection(class_name(old), new.name, view)
