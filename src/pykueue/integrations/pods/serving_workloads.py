"""Creates the Workloads of a StatefulSet or a LeaderWorkerSet, and assigns each pod to one.

These Workloads must outlive their pods (promise 3 of docs/promises.md), so they are created from
the serving object and not from the pods. There is one for each group: a StatefulSet is a single
group, and a LeaderWorkerSet has one for each leader. A pod is created from a template that names no
Workload, so `plan_workloads` writes the name on it afterwards, while it is still gated. From then
on `serving` deals with the Workload and its pods.

An object that is deleted with `--cascade=orphan` leaves running pods and their Workload behind. A
new object of the same name takes over those pods, so it must adopt the Workload too, or the pods
would be charged twice. It gets a new Workload only if a read confirms that no such pod is left, or
the old Workload is finished, deleted or gone.

Each event of a gated pod leads here. So two summaries remember what needs no second look: that
every group has its Workload (`_Workloads`), and which pods have been assigned (`_AssignablePods`).

For example, the LeaderWorkerSet `llm` is scaled from 1 replica to 2:

1. Group 1 has no Workload, so `leaderworkerset-llm-1-<hash>` is created.
2. The gated pods `llm-1` and `llm-1-1` appear. Their owners lead to `llm`, so each is given that
   Workload's name, its role and the queue label.
3. The pods now name the Workload, and `serving` lets them start once it is admitted.
"""

from collections.abc import Callable, Hashable, Mapping
from itertools import islice
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.core import requests
from pykueue.core.reconciler import MAX_WRITES_PER_PLAN, Plan
from pykueue.core.requests import Event, Read, Write
from pykueue.core.turns import sorted_in_turns, yielding
from pykueue.integrations import deactivation, priority, workloads
from pykueue.integrations.pod_buckets import PodBuckets, Pods
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.serving_kind import (
    ASSIGNABLE_PODS_BY_SERVING_KEY,
    WORKLOADS_BY_SERVING_KEY,
    ServingKey,
    ServingKind,
    belongs_to,
    kind_annotation,
)
from pykueue.integrations.pods.serving_objects import replicas
from pykueue.integrations.pods.workload_pods import QUEUED_PODS_BY_WORKLOAD, PodContext, warnings

_LONGEST_LABEL_VALUE = 63
_CREATIONS_AT_ONCE = 64  # the rest follow in later passes


class _Groups(NamedTuple):
    """What is to be done about a serving object's Workloads, and what its pods need to know."""

    plan: Plan
    # The Workloads that were adopted, and so have another name than their group would get.
    names: Mapping[int, str]
    # The groups for which it is still open whether a predecessor's Workload is adopted.
    undecided: frozenset[int]


class _Workloads:
    """The summary of a serving object's Workloads, which notes when none is to be written."""

    def __init__(self) -> None:
        self._fields: dict[str, object] = {}  # by UID
        # The last result without a plan, and the facts about the serving object that it is for.
        self.at_rest: tuple[object, _Groups] | None = None

    def put(self, workload: Workload) -> None:
        meta = workload.meta
        stop = workload.active, workload.resumable_stop
        fields = meta.labels, meta.annotations, meta.owners_other_than_pods, stop
        if self._fields.get(meta.uid) != fields:
            self.at_rest = None
        self._fields[meta.uid] = fields

    def remove(self, workload: Workload) -> None:
        del self._fields[workload.meta.uid]
        self.at_rest = None


class _AssignablePods(PodBuckets):
    """A serving object's assignable pods, in buckets by the one question that is asked of them."""

    def __init__(self) -> None:
        super().__init__()
        self._question: Callable[[Pod], Hashable] = bool
        self._basis: object = None

    def select(
        self, question: Callable[[Pod], Hashable], basis: object, context: PodContext
    ) -> Pods:
        """Return all the pods. `basis` has all that the answers depend on, besides the pod."""
        if basis != self._basis:
            self._reconsider()
        self._question, self._basis = question, basis
        return self._all(context.view, context.now)

    def _traits(self, pod: Pod) -> Hashable:
        return self._question(pod)


def plan_workloads(adapter: ServingKind, key: ServingKey, context: PodContext) -> Plan:
    """Create a serving object's missing Workloads, assign its pods, and record deactivations."""
    view = context.view
    serving_object = view.get(key.kind, (key.namespace, key.name))
    assignable = view.summary(ASSIGNABLE_PODS_BY_SERVING_KEY, key, _AssignablePods)
    if serving_object is None or not adapter.is_queued(serving_object, context):
        pods = assignable.select(lambda p: (p.meta.controller, pod_meta.is_gated(p)), (), context)
        return Plan(events=tuple(_stuck_pod_warnings(key, pods, adapter, serving_object, context)))
    meta, groups = serving_object.meta, _plan_groups(adapter, key, serving_object, context)

    def assign(pod: Pod) -> Write | None:
        group = adapter.group_of_pod(pod)
        if group is None or group in groups.undecided:
            return None
        name = groups.names.get(group) or adapter.workload_name(meta, group)
        return _assign_pod(adapter, serving_object, pod, name, context)

    basis = meta.uid, meta.generation, meta.labels, groups.names, groups.undecided
    pods = assignable.select(lambda pod: assign(pod) is None, basis, context).where(assign)
    own = (pod for pod in pods if adapter.top_owner_uid(pod, view) == meta.uid)
    assignments = islice(filter(None, map(assign, own)), MAX_WRITES_PER_PLAN)
    return groups.plan._replace(writes=(*groups.plan.writes, *assignments))


def _plan_groups(
    adapter: ServingKind, key: ServingKey, serving_object: Unstructured, context: PodContext
) -> _Groups:
    """Create or adopt the Workloads that a serving object lacks, and record deactivations."""
    view, meta = context.view, serving_object.meta
    groups = adapter.groups(serving_object, view) if replicas(serving_object) else range(0)
    summary = view.summary(WORKLOADS_BY_SERVING_KEY, key, _Workloads)
    basis = meta.uid, meta.annotations, groups
    if summary.at_rest and summary.at_rest[0] == basis:
        return summary.at_rest[1]
    # By group: this object's Workloads, and those of former objects of the same name.
    own: dict[int | None, Workload] = {}
    earlier: dict[int | None, Workload] = {}
    by_age = sorted_in_turns(view.find(WORKLOADS_BY_SERVING_KEY, key), lambda w: w.meta.created_at)
    for workload in yielding(by_age):
        found = own if belongs_to(workload, serving_object) else earlier
        found[adapter.group_of_workload(workload.meta)] = workload
    lacking = list(islice((group for group in groups if group not in own), _CREATIONS_AT_ONCE))
    plan = (
        _create_or_adopt(adapter, serving_object, lacking, earlier, context) if lacking else Plan()
    )
    numbered = {group: workload for group, workload in own.items() if group is not None}
    if record := deactivation.sync_annotations(key.kind, meta, numbered):
        plan = plan._replace(writes=(*plan.writes, record))
    adopted = {
        group: workload.meta.name
        for group, workload in yielding(numbered.items())
        if workload.meta.name != adapter.workload_name(meta, group)
    }
    result = _Groups(plan, adopted, frozenset(group for group in lacking if group in earlier))
    summary.at_rest = None if lacking or record else (basis, result)
    return result


def _create_or_adopt(
    adapter: ServingKind,
    serving_object: Unstructured,
    groups: list[int],
    earlier: dict[int | None, Workload],
    context: PodContext,
) -> Plan:
    """Give each of these groups a Workload. `earlier` has those of a former object of this name."""
    meta, kind = serving_object.meta, adapter.kind
    pod_sets = adapter.pod_sets(serving_object, context)
    resolved = priority.resolve(
        meta, [pod_set["template"]["spec"] for pod_set in pod_sets], context.view
    )
    if isinstance(resolved, priority.MissingPriorityClass):
        return Plan(
            events=(Event(kind, meta, "ErrWorkloadCompose", resolved.message, warning=True),)
        )
    writes, reads, events = [], [], []
    for group in groups:
        name = adapter.workload_name(meta, group)
        if predecessor := earlier.get(group):
            selector = pod_meta.ALL_MANAGED_PODS
            reads.append(Read(POD, meta.namespace, selector=selector, basis=meta.uid))
            if _has_orphans(adapter, serving_object, predecessor, context):
                writes.append(_adopt(adapter, serving_object, predecessor))
                continue
        if context.view.get(WORKLOAD, (meta.namespace, name)):
            message = f"The Workload {name} belongs to other work: delete it to let this start"
            events.append(Event(kind, meta, "WorkloadNameConflict", message, warning=True))
            continue
        annotations = {
            names.GROUP_WORKLOAD_ANNOTATION: "true",
            pod_meta.OWNER_KIND: kind_annotation(kind),
            pod_meta.OWNER_NAME: meta.name,
            **adapter.workload_annotations(group),
        }
        writes.append(
            workloads.create_workload(
                name,
                kind,
                meta,
                pod_sets,
                resolved,
                context.settings,
                context.view,
                owners=[kind.owner_reference(meta)],
                annotations=annotations,
                active=not deactivation.is_from_backup(meta, deactivation.annotation_key(group)),
            )
        )
    # The reads are all the same, so one is enough.
    return Plan(tuple(writes), read_first=tuple(reads[:1]), events=tuple(events))


def _has_orphans(
    adapter: ServingKind, serving_object: Unstructured, workload: Workload, context: PodContext
) -> bool:
    """Return whether `--cascade=orphan` left this Workload with pods for the new object to take."""
    pods = context.view.find(QUEUED_PODS_BY_WORKLOAD, workload.meta.key)
    owner_uids = {
        adapter.top_owner_uid(pod, context.view)
        for pod in yielding(pods)
        if not pod_meta.is_ended_or_deleting(pod)
    }
    usable = not workload.meta.deleting and not workload.is_finished
    return usable and bool(owner_uids & {None, serving_object.meta.uid})


def _adopt(adapter: ServingKind, serving_object: Unstructured, workload: Workload) -> Write:
    """Return the write that makes the serving object an owner, in place of its predecessor."""
    kept = [owner for owner in yielding(workload.meta.owners) if not adapter.kind.is_kind_of(owner)]
    metadata = {
        "labels": {names.JOB_UID_LABEL: serving_object.meta.uid},
        "ownerReferences": [
            o.to_obj() for o in yielding((adapter.kind.owner_reference(serving_object.meta), *kept))
        ],
    }
    return requests.patch(WORKLOAD, workload.meta, {"metadata": metadata})


def _assign_pod(
    adapter: ServingKind,
    serving_object: Unstructured,
    pod: Pod,
    name: str,
    context: PodContext,
) -> Write | None:
    """Return the write that gives a pod its Workload's name, its role and its queue, if needed."""
    labels = {names.MANAGED: "true"} | {
        key: serving_object.meta.labels[key]
        for key in (names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL)
        if key in serving_object.meta.labels
    }
    annotations = dict(adapter.pod_annotations(pod, serving_object))
    if pod_meta.group_name(pod.meta):
        del annotations[pod_meta.GROUP_SIZE]  # not worth a write to every pod at each resize
    as_annotations = context.settings.enabled("WorkloadIdentifierAnnotations")
    identity = dict.fromkeys((pod_meta.GROUP_NAME, names.PREBUILT_WORKLOAD), name)
    if as_annotations or len(name) > _LONGEST_LABEL_VALUE:
        annotations.update(identity)
    else:
        labels.update(identity)
    if (
        labels.items() <= pod.meta.labels.items()
        and annotations.items() <= pod.meta.annotations.items()
    ):
        return None
    change: Obj = {"metadata": {"labels": labels, "annotations": annotations}}
    return requests.patch(POD, pod.meta, change)


def _stuck_pod_warnings(
    key: ServingKey,
    pods: Pods,
    adapter: ServingKind,
    serving_object: Unstructured | None,
    context: PodContext,
) -> list[Event]:
    """Say why pods stay gated, unless their serving object is not seen yet or is being deleted."""
    kind = key.kind.name
    if serving_object is None:
        stuck = pods.where(lambda pod: adapter.top_owner_uid(pod, context.view) is None)
        why = f"Its {kind} {key.name} is gone: create that again, or delete the pod's owner"
    elif serving_object.meta.deleting:
        return []
    else:
        stuck = pods.where(pod_meta.is_gated)
        why = f"Its {kind} {key.name} is not queued: give it the label {names.QUEUE_LABEL}"
    return warnings(stuck, "ErrWorkloadCompose", why)
