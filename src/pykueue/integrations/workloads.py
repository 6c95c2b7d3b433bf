"""Making a Workload for an object, and keeping its spec in step with that object's labels."""

import hashlib
from collections.abc import Iterable, Sequence

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD, WORKLOAD_PRIORITY_CLASS, AnyKind
from pykueue.api.objects import EMPTY, Obj, dig, without_blanks
from pykueue.api.records.meta import Meta, OwnerReference
from pykueue.api.records.workload import Workload
from pykueue.api.selectors import Labels
from pykueue.api.settings import Settings
from pykueue.core import requests
from pykueue.core.requests import Event, Write
from pykueue.integrations.priority import MissingPriorityClass, Priority
from pykueue.integrations.templates import unique_env

_LONGEST_NAME = 253
_LONGEST_TIME = 2**31 - 1
_PROVISIONING_PREFIX = "provreq.kueue.x-k8s.io/"


def workload_name(kind: AnyKind, meta: Meta) -> str:
    """The name that Kueue would choose, so that either finds what the other made."""
    identity = [kind.name, kind.group, meta.name, meta.uid]
    suffix = "-" + hashlib.sha1("\n".join(identity).encode(), usedforsecurity=False).hexdigest()[:5]
    return f"{kind.name.lower()}-{meta.name}"[: _LONGEST_NAME - len(suffix)].rstrip(".") + suffix


def pod_set(
    name: str,
    count: int,
    template: Obj,
    min_count: int | None = None,
    topology_request: Obj | None = None,
) -> Obj:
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
    """None without the label, or with one that the webhook would refuse."""
    text = labels.get(names.MAX_EXECUTION_TIME_LABEL, "")
    return int(text) if text.isdecimal() and 0 < int(text) <= _LONGEST_TIME else None


def create_workload(
    name: str,
    kind: AnyKind,
    meta: Meta,
    pod_sets: Sequence[Obj],
    priority: Priority,
    settings: Settings,
    *,
    owners: Iterable[OwnerReference],
    labels: Labels = EMPTY,
    annotations: Labels = EMPTY,
    active: bool = True,
) -> Write:
    """`meta` is that of the object whose labels describe the work, and `kind` is its kind."""
    copied = {key: meta.labels[key] for key in settings.label_keys_to_copy if key in meta.labels}
    gated_by = names.ADMISSION_GATED_BY_ANNOTATION if settings.enabled("AdmissionGatedBy") else None
    passed_on = {
        key: value
        for key, value in meta.annotations.items()
        if key == gated_by or key.startswith(_PROVISIONING_PREFIX)
    }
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
    message = f"Created Workload: {meta.namespace}/{name}"
    if not active:
        obj["spec"]["active"] = False
        message += ", deactivated as it was in the backup that this was restored from"
    return requests.create(WORKLOAD, obj, [Event(kind, meta, "CreatedWorkload", message)])


def patch_from_labels(
    workload: Workload, meta: Meta, priority: Priority | MissingPriorityClass
) -> Obj:
    """The merge patch that the Workload may take now to follow its owner. Empty if none."""
    spec: Obj = {}
    if workload.admission is None:
        queue, limit = meta.labels.get(names.QUEUE_LABEL), max_execution_seconds(meta.labels)
        if queue and queue != workload.queue_name:
            spec["queueName"] = queue
        if limit != workload.max_execution_seconds:
            spec["maximumExecutionTimeSeconds"] = limit
    if isinstance(priority, Priority) and _may_change_priority_class(workload, priority):
        spec |= priority.to_spec()
    patch = {"spec": spec} if spec else {}
    key = names.ADMISSION_GATED_BY_ANNOTATION
    gates = meta.annotations.get(key) or None
    if key in workload.meta.annotations and gates != workload.meta.annotations[key]:
        patch["metadata"] = {"annotations": {key: gates}}  # gates only ever come off
    return patch


def update_event(kind: AnyKind, owner: Meta, workload: Workload, patch: Obj) -> Event:
    """For a patch that makes a Workload follow its owner."""
    name = f"{workload.meta.namespace}/{workload.meta.name}"
    spec, annotations = patch.get("spec") or {}, dig(patch, "metadata", "annotations") or {}
    message = f"Updated Workload {name} to match the job"
    if (key := names.ADMISSION_GATED_BY_ANNOTATION) in annotations:
        message = f'Updated workload AdmissionGatedBy to "{annotations[key] or ""}"'
    elif "priority" in spec and "podSets" not in spec:
        message = f"Updated workload priority class: {name}"
    return Event(kind, owner, "UpdatedWorkload", message)


def _may_change_priority_class(workload: Workload, priority: Priority) -> bool:
    """Only another class changes the priority, so a value that an admin set by hand stays."""
    old, new = workload.priority_class, priority.ref
    if new is None or new == old or new.kind != WORKLOAD_PRIORITY_CLASS.name:
        return False
    return workload.admission is None or (old is not None and old.kind == new.kind)
