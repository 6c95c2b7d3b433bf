"""The webhooks for Deployments, StatefulSets and LeaderWorkerSets."""

from collections.abc import Iterator

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Obj, dig, ensure
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.settings import Settings
from pykueue.api.volumes import STATEFUL_SET
from pykueue.core import requests
from pykueue.core.requests import Event, Write
from pykueue.integrations import managed
from pykueue.integrations.contract import Review
from pykueue.integrations.ownership import Ownership
from pykueue.integrations.pods import leaderworkerset, pod_meta, serving_objects
from pykueue.integrations.pods.serving_objects import DEPLOYMENT, LEADER_WORKER_SET
from pykueue.integrations.pods.shapes import reshaped_fields
from pykueue.integrations.pods.workload_pods import PodContext
from pykueue.integrations.topology.requests import GROUP, INDEX_OFFSET, topology_faults
from pykueue.integrations.validation import label_faults, label_field

MAX_GROUPS = 1_000_000
_FIXED = "field is immutable while it is queued, because its quota depends on it: create it anew"


def default_serving_object(review: Review, settings: Settings, ownership: Ownership) -> None:
    """Annotate the templates of a queued serving object, so that its pods will be gated."""
    obj = review.obj
    if _is_of_another_framework(review):
        return
    if _takes_default_queue(review, settings) and not ownership.has_parent(review):
        managed.apply_default_queue(review, settings)
    meta = Meta.parse(obj)
    if not managed.is_managed(meta, review.lookup, settings):
        return
    if ownership.queued_ancestor_of_review(review):
        return
    paths = serving_objects.template_paths(obj)
    _annotate_templates(obj, review.kind, meta, paths)
    if serving_objects.LEADER_TEMPLATE in paths and settings.enabled("TopologyAwareScheduling"):
        annotations = ensure(obj, *serving_objects.WORKER_TEMPLATE, "metadata", "annotations")
        if GROUP not in annotations:
            annotations[INDEX_OFFSET] = "1"  # the leader has index 0, in a pod set of its own


def _takes_default_queue(review: Review, settings: Settings) -> bool:
    """Return False for an edit of an object that is not queued: to queue it would restart it."""
    return review.old is None or managed.asks_to_be_queued(Meta.parse(review.old), settings)


def late_defaults(kind: AnyKind, serving_object: Unstructured, context: PodContext) -> Write | None:
    """Return the write that annotates the templates of an object that got past the webhook.

    Its controller then replaces the pods with ones that are gated. Return None if the object names
    no queue, or needs no such write.
    """
    meta = serving_object.meta
    if (
        serving_objects.template_framework(serving_object.body)
        or meta.controller
        or meta.deleting
        or not serving_objects.template_paths(serving_object.body)
    ):
        return None
    named = meta.labels.get(names.QUEUE_LABEL)
    if not named or not managed.in_managed_namespace(meta, context.view.get, context.settings):
        return None
    change: Obj = {}
    _annotate_templates(change, kind, meta, serving_objects.template_paths(serving_object.body))
    message = "Its pods were not queued: they are replaced by pods that wait for quota"
    return requests.patch(kind, meta, change, events=[Event(kind, meta, "Suspended", message)])


def _annotate_templates(
    obj: Obj, kind: AnyKind, meta: Meta, paths: tuple[tuple[str, ...], ...]
) -> None:
    """Add to each template what its pods need in order to be gated and queued, in place."""
    annotations = {names.SUSPENDING_PARENT_ANNOTATION: serving_objects.FRAMEWORK_BY_KIND[kind]}
    if kind is LEADER_WORKER_SET:
        annotations[pod_meta.SERVING] = "true"
    keys = () if kind is STATEFUL_SET else (names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL)
    labels = {key: meta.labels[key] for key in keys if meta.labels.get(key)}
    if kind is DEPLOYMENT:
        labels[names.MANAGED] = "true"
    for path in paths:
        ensure(obj, *path, "metadata", "annotations").update(annotations)
        if labels:
            ensure(obj, *path, "metadata", "labels").update(labels)


def _is_of_another_framework(review: Review) -> bool:
    """Return whether this StatefulSet is part of something else, such as a LeaderWorkerSet.

    A StatefulSet that is queued itself cannot become such a part through an edit.
    """
    if (
        review.old
        and serving_objects.template_framework(review.old) == pod_meta.STATEFUL_SET_FRAMEWORK
    ):
        return False
    named = serving_objects.template_framework(review.obj)
    return review.kind is STATEFUL_SET and named not in (None, pod_meta.STATEFUL_SET_FRAMEWORK)


def serving_object_faults(review: Review, settings: Settings) -> Iterator[Fault]:
    """Yield the reasons to refuse a serving object."""
    if _is_of_another_framework(review):
        return
    obj, old = review.obj, review.old
    queue = ("metadata", "labels", names.QUEUE_LABEL)
    # An object that must be queued and names no queue was never admitted, whatever pods it has.
    needs_a_queue = settings.manage_jobs_without_queue_name and not dig(old, *queue)
    running = bool(dig(old, "status", "readyReplicas")) and not needs_a_queue
    yield from label_faults(review, running, has_workload=review.kind is not DEPLOYMENT)
    if dig(old, *queue) and not dig(obj, *queue):
        yield Fault(label_field(names.QUEUE_LABEL), "cannot be removed: name another queue instead")
    if serving_objects.template_framework(obj) is None:
        return
    if review.kind is LEADER_WORKER_SET and (obj["spec"].get("replicas") or 0) > MAX_GROUPS:
        yield Fault("spec.replicas", f"must be at most {MAX_GROUPS}: each group has a Workload")
    if old is None or _templates(old) != _templates(obj):
        yield from topology_faults(_templates(obj))
    if old and serving_objects.template_framework(old) and review.kind is not DEPLOYMENT:
        yield from _reshaping_faults(review.kind, old, obj, settings)


def _templates(obj: Obj) -> list[tuple[str, Obj, int | None]]:
    """Return the path, the body and the pod count, where that is fixed, of each template."""
    paths = serving_objects.template_paths(obj)
    grouped = serving_objects.WORKER_TEMPLATE in paths
    counts = [count for _, _, count in leaderworkerset.roles(obj["spec"])] if grouped else [None]
    return [(".".join(p), dig(obj, *p), count) for p, count in zip(paths, counts, strict=False)]


def _reshaping_faults(kind: AnyKind, old: Obj, new: Obj, settings: Settings) -> Iterator[Fault]:
    """Refuse the changes to templates and group size that an admission would not cover."""
    before, after = serving_objects.template_paths(old), serving_objects.template_paths(new)
    for path in dict.fromkeys(before + after):
        if path not in before or path not in after:
            yield Fault(".".join(path), _FIXED)
            continue
        specs = [dig(obj, *path, "spec") or {} for obj in (old, new)]
        for field in reshaped_fields(*specs):
            yield Fault(".".join((*path, "spec", field)), _FIXED)
    fixed_size = kind is LEADER_WORKER_SET and settings.enabled("LWSImmutableGroupSize")
    if fixed_size and len({leaderworkerset.group_size(obj["spec"]) for obj in (old, new)}) > 1:
        yield Fault("spec.leaderWorkerTemplate.size", _FIXED)
