"""Describes one group of a StatefulSet or a LeaderWorkerSet, with its Workload and its pods.

A StatefulSet is one group, and a LeaderWorkerSet has one for each replica. A pod's rank is its
position in its group. The pods come and go: they crash, roll over, and are recreated after each
eviction. If the Workload ended with them, as a pod group's does, each such moment would lose the
admission or a deactivation. So no pod event ends this Workload (promise 3 of docs/promises.md). Its
spec follows the serving object, and the pods only fill its slots.

While the object wants the group, `_describe_wanted_group` applies:

- A gated pod is eligible to start only if its owners lead to this very object, and its rank is
  within both the wanted and the admitted size. A pod that has started stays eligible.
- A StatefulSet's new size is written to the Workload in place, and running pods are not disturbed.
  Any other change that the admission does not cover stops the pods first.
- While the object is paused, or a StatefulSet has no replicas, the Workload stays but wants no
  quota.

When a LeaderWorkerSet's group is scaled away, or the object is gone or no longer queued,
`_describe_unwanted_group` applies. The pods stay charged until they have stopped, and then the
Workload is deleted. Pods that `--cascade=orphan` left behind keep running under it. A deactivated
Workload stays while the object exists, so that the group is still stopped if it comes back.

For example, a StatefulSet runs web-0 and web-1:

    what happens                count in spec   slots   pods
    it is scaled to 3           3               2       web-2 is gated
    the scheduler adds a slot   3               3       web-2 starts
    it is scaled to 1           1               3       web-1 and web-2 terminate
    web-2 has stopped           1               2       web-1 is still charged
    web-1 has stopped           1               1
"""

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.objects import Obj
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import ADMITTED, PodSet, Workload
from pykueue.api.resuming import listed_stops
from pykueue.api.volumes import STATEFUL_SET
from pykueue.core.owner import OwnerReport
from pykueue.core.requests import Read
from pykueue.integrations import priority, workloads
from pykueue.integrations.managed import is_paused
from pykueue.integrations.ownership import named_workload
from pykueue.integrations.pod_buckets import NO_PODS, Pods
from pykueue.integrations.pods import pod_meta, provisioned
from pykueue.integrations.pods.serving_kind import (
    WORKLOADS_BY_SERVING_KEY,
    ServingKey,
    ServingKind,
    belongs_to,
    serving_key_of_workload,
)
from pykueue.integrations.pods.serving_objects import replicas
from pykueue.integrations.pods.shapes import (
    exceeds,
    matches_pod_set,
    outgrows,
    requests_of,
    role_of,
    spec_of,
)
from pykueue.integrations.pods.statefulset import latest_template
from pykueue.integrations.pods.steps import is_idle, occupying_slots
from pykueue.integrations.pods.workload_pods import (
    PAUSED_MESSAGE,
    PodContext,
    WorkloadPods,
    is_deactivated,
    warnings,
)
from pykueue.integrations.topology.placement_fields import same_placement_fields

_TOO_LARGE = (
    "The pod was made from another template, and requests more than its Workload: "
    "delete it, so that it is made anew"
)


def with_workload(
    adapter: ServingKind,
    key: ServingKey,
    workload: Workload,
    pods: Pods,
    context: PodContext,
) -> WorkloadPods:
    """Describe the Workload of one group of the serving object `key`, and its pods."""
    serving_object = context.view.get(key.kind, (key.namespace, key.name))
    if serving_object and not belongs_to(workload, serving_object):
        serving_object = None
    group = adapter.group_of_workload(workload.meta) or 0
    described = WorkloadPods(pods, workload, serves=True)
    described.report = OwnerReport(
        owner=(key.kind, serving_object.meta) if serving_object else None,
        evidence=_evidence(adapter, key, group, serving_object, workload),
        resumed_stops=listed_stops(serving_object.meta) if serving_object else frozenset(),
    )
    queued = serving_object is not None and adapter.is_queued(serving_object, context)
    if serving_object and queued and group in adapter.groups(serving_object, context.view):
        _describe_wanted_group(described, adapter, serving_object, workload, context)
    else:
        _describe_unwanted_group(described, adapter, serving_object, workload, context)
    return described


def _is_ready(described: WorkloadPods, workload: Workload) -> bool:
    """Return whether each slot that is still wanted has a ready pod.

    Pods that wait for more slots are not counted, so they never get the running ones evicted.
    """
    if workload.admission is None or not workload.admission.assignments:
        return False
    wanted = {pod_set.name: pod_set.count for pod_set in workload.pod_sets}
    for assignment in workload.admission.assignments:
        pods = described.eligible.get(assignment.name, NO_PODS)
        ready = pods.where(lambda pod: pod.ready and not pod_meta.is_ended_or_deleting(pod))
        if len(ready) < min(assignment.count, wanted.get(assignment.name, 0)):
            return False
    return True


def _describe_wanted_group(
    described: WorkloadPods,
    adapter: ServingKind,
    serving_object: Unstructured,
    workload: Workload,
    context: PodContext,
) -> None:
    """Fill in the description of a group that its serving object wants to run."""
    wanted = adapter.pod_sets(serving_object, context)
    size = sum(pod_set["count"] for pod_set in wanted)
    # While the group waits to grow, its slots belong to the pods of the lowest ranks.
    slots = size
    if workload.admission:
        slots = sum(assignment.count for assignment in workload.admission.assignments)
    _set_eligible(
        described,
        adapter,
        serving_object,
        workload,
        serving_object.meta.uid,
        min(size, slots),
        context,
    )
    described.extra_owners = [adapter.kind.owner_reference(serving_object.meta)]
    described.paused = is_paused(serving_object.meta)
    # If somebody else has finished the Workload, that is final, so it makes way for a new one.
    described.delete_workload = (
        workload.is_finished and not is_deactivated(workload) and is_idle(described.pods, context)
    )
    if size == 0:
        described.report = described.report._replace(
            on_hold="StatefulSet scaled to zero; workload on hold"
        )
        return
    specs = [pod_set["template"]["spec"] for pod_set in wanted]
    resolved = priority.resolve(serving_object.meta, specs, context.view)
    described.workload_patch = workloads.patch_from_labels(
        workload, serving_object.meta, resolved, context.view
    )
    queue = serving_object.meta.labels.get(names.QUEUE_LABEL) or workload.queue_name
    resizes = adapter.resizes and not provisioned.grows_while_waiting(workload, size, context.view)
    pod_sets, outdated = _next_pod_sets(workload, wanted, resizes)
    if resizes and (requested := provisioned.requested_pods(workload, context.view)) is not None:
        described.unrequested = Pods.joined(described.eligible.values()).within(
            range(min(requested, size), size), lambda pod: adapter.rank(pod, serving_object)
        )
    if pod_sets:
        described.workload_patch["spec"] = described.workload_patch.get("spec", {}) | {
            "podSets": pod_sets
        }
    described.report = described.report._replace(
        ready=_is_ready(described, workload),
        outdated=outdated or queue != workload.queue_name,
        on_hold=PAUSED_MESSAGE if described.paused else None,
        paused=described.paused,
        time_limit=workloads.max_execution_seconds(serving_object.meta.labels),
        shrink_to=_shrink_to(described, adapter, serving_object, workload, context),
    )


def _describe_unwanted_group(
    described: WorkloadPods,
    adapter: ServingKind,
    serving_object: Unstructured | None,
    workload: Workload,
    context: PodContext,
) -> None:
    """Fill in the description of a group that is scaled away, or whose object is gone or unqueued.

    Its pods are stopped by whoever created them, and are charged until then. Orphans of a deleted
    object keep running under the Workload.
    """
    gone = serving_object is None or serving_object.meta.deleting
    size = sum(pod_set.count for pod_set in workload.pod_sets) if serving_object is None else 0
    _set_eligible(
        described,
        adapter,
        serving_object=None,
        workload=workload,
        owner_uid=None,
        size=size,
        context=context,
    )
    orphans = NO_PODS
    for pods in described.eligible.values():
        orphans |= pods.where(lambda pod: not pod_meta.is_ended_or_deleting(pod))
    if (
        gone
        and orphans
        and not (is_idle(described.pods, context) and _is_superseded(adapter, workload, context))
    ):
        described.report = described.report._replace(ready=orphans.every(lambda pod: pod.ready))
        return
    # Keep the Workload while a successor may still need it. The pods of an object that is being
    # deleted may yet be orphaned, and a new object that has taken pods over gets their
    # deactivation only by adopting this Workload.
    may_pass_on = serving_object is not None or is_deactivated(workload)
    may_be_taken_over = (
        may_pass_on and gone and not described.pods.every(pod_meta.is_ended_or_deleting)
    )
    described.delete_workload = (
        is_idle(described.pods, context)
        and not may_be_taken_over
        and (gone or not is_deactivated(workload))
    )
    why = "is deleted" if gone else "no longer has this group of pods"
    described.report = described.report._replace(
        on_hold=f"The {adapter.kind.name} {why}", departing=gone
    )


def _is_superseded(adapter: ServingKind, workload: Workload, context: PodContext) -> bool:
    """Return whether a new object of the same name has its own Workload for this group.

    That object takes the pods over. A backup tool leaves this state behind when it restores the
    Workload after the serving object.
    """
    key, group = serving_key_of_workload(workload), adapter.group_of_workload(workload.meta)
    successor = key and context.view.get(key.kind, (key.namespace, key.name))
    if successor is None or belongs_to(workload, successor):
        return False
    return any(
        belongs_to(other, successor) and adapter.group_of_workload(other.meta) == group
        for other in context.view.find(WORKLOADS_BY_SERVING_KEY, key)
    )


def _set_eligible(
    described: WorkloadPods,
    adapter: ServingKind,
    serving_object: Unstructured | None,
    workload: Workload,
    owner_uid: str | None,
    size: int,
    context: PodContext,
) -> None:
    """Decide which pods may use the admission: started pods first, and then by rank.

    A started pod that owns the Workload stays eligible. A gated one needs `owner_uid` at the top of
    its owners, where None stands for orphans, and a rank below `size`.
    """
    owners, roles = workload.meta.owner_uids, [pod_set.name for pod_set in workload.pod_sets]

    def has_owner(pod: Pod) -> bool:
        return adapter.top_owner_uid(pod, context.view) == owner_uid

    pods = described.pods.where(lambda p: pod_meta.has_serving_workload(p) and role_of(p) in roles)
    gated = pods.where(pod_meta.is_gated)
    gated -= occupying_slots(gated, context)
    started = (pods - gated).where(lambda pod: pod.meta.uid in owners or has_owner(pod))
    if serving_object:
        gated = gated.within(range(size), lambda pod: adapter.rank(pod, serving_object))
    wanted = gated.where(has_owner) if size else NO_PODS
    too_large = wanted.where(lambda pod: _is_too_large(pod, workload, context))
    described.events = warnings(too_large, "FailedToStart", _TOO_LARGE)
    wanted -= too_large
    if serving_object:
        described.from_backup = wanted.where(lambda pod: _is_from_backup(pod, workload, context))
    by_role = (started | (wanted - described.from_backup)).split(role_of)
    described.eligible = {role: by_role.get(role, NO_PODS) for role in roles}


def _is_from_backup(pod: Pod, workload: Workload, context: PodContext) -> bool:
    """Return whether a gated pod was started once before, and so must be created anew.

    It has the node selector of an earlier admission, which cannot be taken off a pod. To delete it
    would not help if its StatefulSet's template has that admission too.
    """
    if not (pod.workload and workload.may_run_pods and (controller := pod.meta.controller)):
        return False
    found = context.view.get(STATEFUL_SET, (pod.meta.namespace, controller.name))
    would_recur = found is None or named_workload(found.body) is not None
    return not would_recur and pod.meta.created_at <= workload.conditions[ADMITTED].changed_at


def _is_too_large(pod: Pod, workload: Workload, context: PodContext) -> bool:
    """Return whether the pod comes from a costlier template than the Workload's.

    What a webhook adds to a pod of the current template does not count, since a new pod would get
    it too.
    """
    pod_set = workload.pod_set(role_of(pod))
    return (
        pod_set is not None
        and exceeds(pod.requests, requests_of(pod_set))
        and outgrows(latest_template(pod, context.view) or spec_of(pod), pod_set.scheduling_spec)
    )


def _next_pod_sets(
    workload: Workload, wanted: list[Obj], resizes: bool
) -> tuple[list[Obj] | None, bool]:
    """Return the pod sets to write to the Workload now, if any, and whether it is outdated.

    An outdated Workload must not be admitted as it is, and releases any quota that it has.
    """
    old, new = workload.pod_sets, [PodSet.parse(pod_set) for pod_set in wanted]
    alike = len(old) == len(new) and all(
        stored.name == desired.name
        and (stored is desired or matches_pod_set(stored, desired.spec, requests_of(desired)))
        for stored, desired in zip(old, new, strict=True)
    )
    same_size = [pod_set.count for pod_set in old] == [pod_set.count for pod_set in new]
    if workload.admission is None:
        same_topology = [pod_set.topology_request for pod_set in old] == [
            pod_set.topology_request for pod_set in new
        ]
        pairs = zip(old, new, strict=False)
        current = alike and same_size and same_topology
        current = current and all(
            same_placement_fields(stored.spec, desired.spec) for stored, desired in pairs
        )
        return (None, False) if current else (wanted, True)
    if alike and resizes and not same_size:
        return [
            stored.to_obj() | {"count": desired.count}
            for stored, desired in zip(old, new, strict=True)
        ], False
    return None, not (alike and same_size)


def _shrink_to(
    described: WorkloadPods,
    adapter: ServingKind,
    serving_object: Unstructured,
    workload: Workload,
    context: PodContext,
) -> dict[str, int] | None:
    """Return the slots that a scaled-down StatefulSet still needs, or None if it needs them all.

    The spec is lowered first, so that an admission on its way down never looks like growth.
    """
    if not adapter.resizes:
        return None
    pod_set = workload.pod_sets[0]
    assignment = workload.admission.assignment(pod_set.name) if workload.admission else None
    if assignment is None or assignment.count <= max(pod_set.count, replicas(serving_object)):
        return None
    occupying = occupying_slots(described.pods, context)
    ranks = [adapter.rank(pod, serving_object) for pod in occupying.last_of_each_bucket()]
    # Slots in a topology go by rank, so they are released from the highest rank down.
    needed = max(pod_set.count, replicas(serving_object), len(occupying), max(ranks, default=0) + 1)
    return {pod_set.name: needed} if needed < assignment.count else None


def _evidence(
    adapter: ServingKind,
    key: ServingKey,
    group: int,
    serving_object: Unstructured | None,
    workload: Workload,
) -> tuple[Read, ...]:
    """Return the reads of the group's owners and pods that must confirm a report."""
    labels = {names.MANAGED: "true", **adapter.pod_labels(key.name, group, serving_object)}
    selector = ",".join(f"{label}={value}" for label, value in sorted(labels.items()))
    basis = workload.meta.resource_version, serving_object and serving_object.meta.generation
    owners = (
        Read(kind, key.namespace, key.name, basis=basis)
        for kind in dict.fromkeys([key.kind, STATEFUL_SET])
    )
    return (*owners, Read(POD, key.namespace, selector=selector, basis=basis))
