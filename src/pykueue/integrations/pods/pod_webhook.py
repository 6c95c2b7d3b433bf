"""The mutating and validating webhooks for Pods."""

from collections.abc import Iterator

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.kinds import POD
from pykueue.api.objects import Key, ensure
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Meta
from pykueue.api.settings import Settings
from pykueue.api.syntax import dns_subdomain_fault
from pykueue.core.view import WORKLOADS_BY_CONTROLLER, Index, for_webhooks
from pykueue.integrations import managed
from pykueue.integrations.contract import Review
from pykueue.integrations.ownership import Ownership
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.shapes import role_hash
from pykueue.integrations.pods.workload_pods import workload_key
from pykueue.integrations.topology.requests import topology_faults
from pykueue.integrations.validation import (
    annotation_field,
    label_faults,
    label_field,
    prebuilt_workload,
)

_MIRROR = "kubernetes.io/config.mirror"
_STAYS = "a waiting pod cannot leave its queue: delete it, and make one without the queue label"


def _workload_if_running(pod: Pod) -> list[Key]:
    """Return the key of the pod's Workload in a list, if the pod is in a group and runs."""
    if not pod_meta.group_name(pod.meta) or pod_meta.is_gated(pod):
        return []
    return [key] if not pod_meta.is_ended_or_deleting(pod) and (key := workload_key(pod)) else []


_RUNNING_MEMBERS_BY_WORKLOAD = for_webhooks(Index(POD, _workload_if_running))


def default_pod(review: Review, settings: Settings, ownership: Ownership) -> None:
    """Gate a new pod that is queued itself or is a serving object's, and give it its role.

    A pod that is queued itself also gets our label and finalizer. A job's pod gets no gate here.
    """
    obj, meta = review.obj, Meta.parse(review.obj)
    if review.old is not None or not managed.in_managed_namespace(meta, review.lookup, settings):
        return
    # A pod that its parent has gated needs no finalizer: however it ends, it is replaced.
    if pod_meta.parent_framework(meta) is None:
        if not _is_queued_itself(review, meta, settings, ownership):
            _name_workload(review, meta, ownership)
            return
        managed.apply_default_queue(review, settings)
        ensure(obj, "metadata", "labels")[names.MANAGED] = "true"
        if names.MANAGED not in meta.finalizers:
            obj["metadata"]["finalizers"] = [*meta.finalizers, names.MANAGED]
    gates = [names.ADMISSION_GATE]
    if settings.enabled("TopologyAwareScheduling"):
        gates.append(names.TOPOLOGY_GATE)  # no gate can be added later
        if source := meta.annotations.get(pod_meta.INDEX_SOURCE):
            ensure(obj, "metadata", "labels")[pod_meta.INDEX_LABEL] = meta.labels.get(source, "")
    spec = ensure(obj, "spec")
    present = spec.get("schedulingGates") or []
    spec["schedulingGates"] = present + [{"name": g} for g in gates if {"name": g} not in present]
    ensure(obj, "metadata", "annotations").setdefault(pod_meta.ROLE, role_hash(spec))


def _is_queued_itself(review: Review, meta: Meta, settings: Settings, ownership: Ownership) -> bool:
    """Return whether a new pod is to be gated and queued, because no job's Workload covers it."""
    if not managed.asks_to_be_queued(meta, settings) and not managed.has_default_queue(review):
        return False
    # A mirror pod only shows what a kubelet runs of its own accord, but anyone can call a pod one.
    if _MIRROR in meta.annotations and "system:nodes" in review.user.groups:
        return False
    ancestor = ownership.queued_ancestor(meta, review.view, review.lookup)
    if ancestor is None:
        return True
    if names.WORKLOAD_ANNOTATION in meta.annotations or not ownership.watches(ancestor):
        return False
    # Anyone can name an owner too. Without a Workload of that owner, nothing would count the pod.
    return not review.view.find(WORKLOADS_BY_CONTROLLER, ancestor.uid)


def _name_workload(review: Review, meta: Meta, ownership: Ownership) -> None:
    """Annotate a job's pod with the job's Workload, to charge it there even without an owner."""
    if names.WORKLOAD_ANNOTATION in meta.annotations:
        return
    ancestor = ownership.queued_ancestor(meta, review.view, review.lookup)
    if ancestor and ownership.watches(ancestor):
        for workload in review.view.find(WORKLOADS_BY_CONTROLLER, ancestor.uid)[:1]:
            annotations = ensure(review.obj, "metadata", "annotations")
            annotations[names.WORKLOAD_ANNOTATION] = workload.pods_key[1]


def _creation_faults(review: Review, settings: Settings, ownership: Ownership) -> Iterator[Fault]:
    """Refuse a queued pod without a gate. Other webhooks may have changed it after ours ran."""
    pod, meta = Pod.parse(review.obj), Meta.parse(review.obj)
    if not managed.in_managed_namespace(meta, review.lookup, settings):
        return
    named = meta.labels.get(names.QUEUE_LABEL) and _is_queued_itself(
        review, meta, settings, ownership
    )
    if (named or pod_meta.parent_framework(meta)) and not pod_meta.is_gated(pod):
        message = (
            f"lacks {names.ADMISSION_GATE}, since another webhook has queued the pod or removed "
            f"the gate: give the pod the label {names.QUEUE_LABEL} yourself, or try again"
        )
        yield Fault("spec.schedulingGates", message)


def pod_faults(review: Review, settings: Settings, ownership: Ownership) -> list[Fault]:
    """Return the reasons to refuse a pod.

    What was already wrong does not block an update, or no finalizer could come off the pod.
    """
    faults = list(_faults(review))
    if review.old is None:
        return [*faults, *_creation_faults(review, settings, ownership)]
    if faults:
        known = set(_faults(review._replace(obj=review.old, old=None)))
        return [fault for fault in faults if fault not in known]
    return faults


def _faults(review: Review) -> Iterator[Fault]:
    pod = Pod.parse(review.obj)
    meta = Meta.parse(review.obj)
    old = Pod.parse(review.old) if review.old else None
    ours = old is not None and workload_key(old) is not None
    running = old is not None and not pod_meta.is_gated(old) and not old.has_ended
    yield from label_faults(review, running, has_workload=ours, may_be_elastic=not ours)
    if meta.labels.get(names.MANAGED, "true") != "true":
        yield Fault(label_field(names.MANAGED), "managed label value can only be 'true'")
    yield from _group_faults(meta)
    yield from topology_faults([("", review.obj, None)])
    if old and ours:
        yield from _change_faults(old, pod, running)
    parent = pod_meta.parent_framework(old.meta) if old and not old.has_ended else None
    if parent and parent != pod_meta.parent_framework(meta):
        field = annotation_field(names.SUSPENDING_PARENT_ANNOTATION)
        yield Fault(field, "field is immutable: make a new pod instead")
    if old and ours and pod_meta.is_waiting(old) and workload_key(pod) is None:
        yield Fault(label_field(names.MANAGED), _STAYS)
    if managed.is_paused(meta) and not (old and managed.is_paused(old.meta)):
        yield from _pause_faults(review, pod, ours and running)


def _group_field(meta: Meta) -> str:
    """Return the path of the label or annotation that names the pod's group, for messages."""
    annotated = meta.annotations.get(pod_meta.GROUP_NAME)
    return (annotation_field if annotated else label_field)(pod_meta.GROUP_NAME)


def _group_faults(meta: Meta) -> Iterator[Fault]:
    name, sized = pod_meta.group_name(meta), pod_meta.GROUP_SIZE in meta.annotations
    both = (
        f"both the '{pod_meta.GROUP_SIZE}' annotation and the '{pod_meta.GROUP_NAME}' label "
        "should be set"
    )
    if name is None:
        if sized:
            yield Fault(_group_field(meta), both)
        return
    if fault := dns_subdomain_fault(name):
        yield Fault(_group_field(meta), fault)
    if pod_meta.group_size(meta) is None:
        problem = f"must be a whole number of pods from 1 to {pod_meta.LARGEST_COUNT}"
        yield Fault(annotation_field(pod_meta.GROUP_SIZE), problem if sized else both)
    if prebuilt_workload(meta) not in (None, name):
        field = label_field(names.PREBUILT_WORKLOAD)
        yield Fault(field, "prebuilt workload and pod group should be equal")


def _change_faults(old: Pod, new: Pod, running: bool) -> Iterator[Fault]:
    """Refuse changes to what says which admission a pod is charged to, and when its group ends."""
    group = pod_meta.group_name(old.meta)
    if pod_meta.group_name(new.meta) != group:
        yield Fault(_group_field(old.meta), "field is immutable: make a new pod instead")
    elif running and workload_key(new) != workload_key(old):
        yield Fault(label_field(names.MANAGED), "a running pod cannot leave its Workload")
    if running and new.meta.annotations.get(pod_meta.ROLE) != old.meta.annotations.get(
        pod_meta.ROLE
    ):
        yield Fault(annotation_field(pod_meta.ROLE), "field is immutable once the pod has started")
    if group and pod_meta.is_unretriable(old.meta) and not pod_meta.is_unretriable(new.meta):
        field = annotation_field(pod_meta.RETRIABLE)
        yield Fault(field, "unretriable pod group can't be converted to retriable")


def _pause_faults(review: Review, pod: Pod, running: bool) -> Iterator[Fault]:
    """Refuse to pause a serving object's pod, or a pod or a group that already runs."""
    field, key = annotation_field(names.PAUSED_ANNOTATION), workload_key(pod)
    if pod_meta.parent_framework(pod.meta):
        if review.old is not None:
            yield Fault(field, "a pod would be replaced at once: pause the object that made it")
        return
    grouped = pod_meta.group_name(pod.meta) is not None
    if running or (key and grouped and review.view.count(_RUNNING_MEMBERS_BY_WORKLOAD, key)):
        what = "pod group" if grouped else "Pod"
        yield Fault(
            field,
            f"a running {what} cannot be paused, because stopping deletes pods and nothing would "
            "make them again: delete it, or run it under a Job, a Deployment or a StatefulSet",
        )
