"""Turns a `WorkloadPods` into its next writes and its report, in the same way for every kind.

To start a pod takes up to two writes: the pod becomes an owner of the Workload, and then loses its
gate. To stop one takes up to three: it gets the condition TerminationTarget, is deleted, and loses
its finalizer.

Only the pods that are due a write are listed, and no more of them than the engine sends at once.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from pykueue.api import names
from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.objects import Key, Obj, clone, dig, ensure, merge_patch
from pykueue.api.records.cluster import TERMINATION_TARGET, Pod
from pykueue.api.records.workload import EVICTED, Workload
from pykueue.api.times import format_time
from pykueue.core import requests
from pykueue.core.owner import FAILED_TO_START, Because, OwnerReport
from pykueue.core.preemptor import eviction_message
from pykueue.core.reconciler import MAX_WRITES_PER_PLAN, Plan
from pykueue.core.requests import Event, Read, Write
from pykueue.core.turns import yielding
from pykueue.core.view import View
from pykueue.integrations import deactivation, workloads
from pykueue.integrations.gates import PodToUngate, may_have_passed, past_gate, remove_gate
from pykueue.integrations.pod_buckets import NO_PODS, Pods
from pykueue.integrations.pod_set_info import (
    PodSetInfo,
    PodSetInfoConflict,
    info_from_admission,
    inject,
)
from pykueue.integrations.pods import pod_meta, provisioned
from pykueue.integrations.pods.shapes import role_of
from pykueue.integrations.pods.workload_pods import (
    PAUSED_MESSAGE,
    PodContext,
    WorkloadPods,
    warning,
)

# This is for each pod set. It is twice a plan, as some pods may have a write in flight.
_CANDIDATES_AT_ONCE = 2 * MAX_WRITES_PER_PLAN
_NOT_ADMITTED = Because("NotAdmitted", "Not admitted by cluster queue")
_FROM_BACKUP = Because("Restored", "The pod is held to the nodes of an earlier admission")
_DELETED = Because("WorkloadDeleted", "Workload is deleted")


def occupies_slot(pod: Pod, context: PodContext) -> bool:
    """Return whether the pod is live past the admission gate, or may be being ungated."""
    return may_have_passed(names.ADMISSION_GATE, pod, context.view, context.now)


def occupying_slots(pods: Pods, context: PodContext) -> Pods:
    """Return the pods for which `occupies_slot` is true."""
    return past_gate(names.ADMISSION_GATE, pods, context.view, context.now)


def is_idle(pods: Pods, context: PodContext) -> bool:
    """Return whether none of the pods occupies a slot."""
    return not pods.some(lambda pod: occupies_slot(pod, context))


def report(described: WorkloadPods, context: PodContext) -> OwnerReport:
    """Complete the description's report with what follows from the pods alone."""
    started = occupying_slots(described.pods, context)
    stopped = not described.to_delete and not started
    return described.report._replace(
        stopped=stopped,
        last_ready_at=described.last_ready_at if described.serves else None,
        irreplaceable=not started.every(pod_meta.is_replica),
        valid_until=described.pods.next_presumed_stop(context.now),
    )


def plan(key: Key, described: WorkloadPods, context: PodContext) -> Plan:
    """Return the next writes for the Workload `key` and its pods: stops, upkeep and starts."""
    workload, events = described.workload, list(described.events)

    # Stop every running pod if there is a reason to, or else those that nothing admitted.
    running = described.pods.where(lambda p: p.is_live(context.now) and not p.meta.deleting)
    stop_reason = _reason_to_stop(described, context.view)
    to_stop = running if stop_reason else _unadmitted_pods(described, running)
    # A stop that rests on something being absent from the store must be confirmed by a read.
    unconfirmed = described.surplus | (NO_PODS if stop_reason and workload else to_stop)
    stops = (
        (described.from_backup, _FROM_BACKUP),
        (described.to_delete, _DELETED),
        (to_stop, stop_reason or _NOT_ADMITTED),
    )
    writes = _removal_writes(described, running, stops, context.now)

    if workload is not None:
        writes += _workload_writes(described, workload)
        writes += _record_deactivation(described, workload)
        if stop_reason is None and _may_start(described.report):
            writes += _ungate_writes(described, workload, context, events)
    elif described.create_workload:
        writes.append(described.create_workload)

    needs_reads = unconfirmed or described.delete_workload
    return Plan(
        writes=tuple(writes),
        read_first=_confirmation(key, described, unconfirmed) if needs_reads else (),
        events=tuple(events),
        wake_at=described.pods.next_presumed_stop(context.now),
    )


def _confirmation(key: Key, described: WorkloadPods, pods: Pods) -> tuple[Read, ...]:
    """Return the reads that must come before these pods are stopped or the Workload is deleted."""
    uids = frozenset(pod.meta.uid for pod in pods.earliest())
    if described.workload is None:
        return (Read(WORKLOAD, *key, basis=uids),)
    basis = described.workload.meta.resource_version, uids
    return tuple(read._replace(basis=basis) for read in described.report.evidence)


# Stopping


def _reason_to_stop(described: WorkloadPods, view: View) -> Because | None:
    """Return why none of the pods may run now, or None if the eligible ones may."""
    workload = described.workload
    if workload is None:
        return _NOT_ADMITTED
    if workload.meta.deleting:
        return _DELETED
    if workload.is_true(EVICTED):
        reason = workload.conditions[EVICTED].reason
        return Because(f"WorkloadEvictedDueTo{reason}", eviction_message(workload, view))
    if not workload.active:
        return Because("WorkloadEvictedDueToDeactivated", "The workload is deactivated")
    if not workload.may_run_pods:
        return _NOT_ADMITTED
    if described.paused:
        return Because("Paused", PAUSED_MESSAGE)
    if described.report.outdated:
        return Because("NoMatchingWorkload", "The pods no longer match their admission")
    return None


def _unadmitted_pods(described: WorkloadPods, running: Pods) -> Pods:
    """Return the running pods that are not eligible or have no slot.

    Somebody else must have started them.
    """
    unadmitted = running
    if (workload := described.workload) and workload.admission:
        for assignment in workload.admission.assignments:
            eligible = described.eligible.get(assignment.name, NO_PODS) & unadmitted
            unadmitted -= eligible.head(workload.slot_count(assignment))
    return unadmitted


def _removal_writes(
    described: WorkloadPods, running: Pods, stops: Sequence[tuple[Pods, Because]], now: float
) -> list[Write]:
    """Return the next writes for pods that are to be stopped, or that have ended or are deleted.

    A pod that is in several of `stops` is given the first reason.
    """
    with_finalizer = described.pods.where(
        lambda pod: pod_meta.is_ended_or_deleting(pod) and names.MANAGED in pod.meta.finalizers
    )
    # A stop that was announced is carried through, even if its reason has passed.
    due = described.surplus | running.where(lambda pod: pod.is_termination_target)
    due |= with_finalizer - described.keep_finalizer
    for pods, _ in stops:
        due |= pods.where(lambda pod: not pod.meta.deleting)
    return [
        _delete_surplus(pod)
        if pod in described.surplus
        else _next_removal_write(pod, next((why for pods, why in stops if pod in pods), None), now)
        for pod in due.earliest()
    ]


def _delete_surplus(pod: Pod) -> Write:
    event = Event(POD, pod.meta, "ExcessPodDeleted", "Excess pod deleted")
    return requests.delete(POD, pod.meta, [event])


def _next_removal_write(pod: Pod, why: Because | None, now: float) -> Write:
    """Return the next of the three writes that remove a pod. `why` is the reason to stop it."""
    meta = pod.meta
    if not meta.deleting:
        if why and not pod.is_termination_target:
            return _set_termination_target(pod, why, now)
        if why or pod.is_live(now):
            message = why.message if why else "The pod was marked for termination"
            return requests.delete(POD, meta, [Event(POD, meta, "Stopped", message)])
    return requests.set_finalizer(POD, meta, names.MANAGED, present=False)


def _set_termination_target(pod: Pod, why: Because, now: float) -> Write:
    """Return the write that tells a pod why it is about to be deleted."""
    conditions = dig(pod.body, "status", "conditions") or ()
    others = [condition for condition in conditions if condition["type"] != TERMINATION_TARGET]
    target = {"type": TERMINATION_TARGET, "status": "True"} | why._asdict()
    status = {"conditions": [*others, target | {"lastTransitionTime": format_time(now)}]}
    return requests.patch(POD, pod.meta, {"status": status}, "status")


# The Workload


def _workload_writes(described: WorkloadPods, workload: Workload) -> list[Write]:
    """Return the write, if any, that deletes the Workload or updates its spec or metadata."""
    meta = workload.meta
    if meta.deleting:
        return []
    if described.delete_workload:
        return [requests.delete(WORKLOAD, meta)]
    if workload.is_finished:
        return []
    change, events = clone(described.workload_patch), []
    if change and described.report.owner:
        events.append(workloads.update_event(*described.report.owner, workload, change))
    known = meta.owner_uids
    eligible = [
        pod
        for pods in described.eligible.values()
        for pod in pods.where(
            lambda pod: not pod_meta.is_ended_or_deleting(pod) and pod.meta.uid not in known
        )
    ]
    wanted = [
        *(POD.owner_reference(pod.meta) for pod in yielding(eligible)),
        *described.extra_owners,
    ]
    if added := {owner.uid: owner for owner in yielding(wanted) if owner.uid not in known}:
        owners = list(chain.from_iterable(yielding(meta.owner_objs())))
        owners += [owner.to_obj() for owner in yielding(added.values())]
        ensure(change, "metadata")["ownerReferences"] = owners
        message = f"Added {len(added)} owner reference(s)"
        events.append(Event(WORKLOAD, meta, "OwnerReferencesAdded", message))
    # Without the finalizer, deleting the Workload would release the quota while pods still run.
    in_use = workload.may_run_pods and not described.report.departing and not described.report.ended
    if in_use and names.IN_USE_FINALIZER not in meta.finalizers:
        ensure(change, "metadata")["finalizers"] = [*meta.finalizers, names.IN_USE_FINALIZER]
    return [requests.patch(WORKLOAD, meta, change, events=events)] if change else []


def _record_deactivation(described: WorkloadPods, workload: Workload) -> Iterator[Write]:
    """Keep the deactivation annotation up to date on the pods that outlast a deactivation.

    A StatefulSet or a LeaderWorkerSet has the annotation itself, so its pods are skipped.
    """
    # A write in flight to a gated pod counts as a start, which would end an idle group's pause.
    if described.paused and workload.active:
        return
    owners = workload.meta.owner_uids

    def write_for(pod: Pod) -> Write | None:
        ours = pod.meta.uid in owners and not pod_meta.has_serving_workload(pod)
        return deactivation.sync_annotations(POD, pod.meta, {0: workload}) if ours else None

    staying = described.pods.where(pod_meta.is_waiting) | described.keep_finalizer
    yield from filter(None, map(write_for, staying.where(write_for).earliest()))


# Starting


def _may_start(owner_report: OwnerReport) -> bool:
    return owner_report.on_hold is None and owner_report.ended is None


def _ungate_writes(
    described: WorkloadPods, workload: Workload, context: PodContext, events: list[Event]
) -> list[Write]:
    """Return the writes that start eligible pods. Warnings are appended to `events`."""
    writes = []
    for name, pods in described.eligible.items():
        candidates = islice(
            _pods_to_ungate(described, workload, name, context, events), _CANDIDATES_AT_ONCE
        )
        gate = names.ADMISSION_GATE
        writes += remove_gate(gate, workload, name, candidates, context.view, context.now, pods)
    return writes


def _pods_to_ungate(
    described: WorkloadPods, workload: Workload, name: str, context: PodContext, events: list[Event]
) -> Iterator[PodToUngate]:
    """Yield each waiting pod of a pod set with the patch that injects the admission.

    A pod that contradicts the admission is skipped, and a warning is appended to `events`.
    """
    for pod in described.eligible[name].where(pod_meta.is_waiting):
        try:
            info = info_from_admission(workload, name, context.view, context.settings)
            if info is None or workload.admission is None:
                return
            if pod in described.unrequested:
                info = provisioned.without_request(info)
            change = _injection_patch(pod, info, workload)
        except PodSetInfoConflict as conflict:
            events.append(warning(pod, FAILED_TO_START, f"The pod cannot start: {conflict}"))
        else:
            message = f"Admitted by clusterQueue {workload.admission.cluster_queue}"
            yield PodToUngate(pod, change, (Event(POD, pod.meta, "Started", message),))


def _injection_patch(pod: Pod, info: PodSetInfo, workload: Workload) -> Obj:
    """Return the patch that injects the info, worked out on just the fields that may change."""
    metadata = {
        field: dig(pod.body, "metadata", field) or {} for field in ("labels", "annotations")
    }
    spec = {**pod.placement, "schedulingGates": [{"name": gate} for gate in pod.gates]}
    before = {"metadata": metadata, "spec": spec}
    after = clone(before)
    inject(after, info)
    # A user may have removed the role while the pod waited, and it would pass for a job's pod.
    after["metadata"]["annotations"].setdefault(pod_meta.ROLE, role_of(pod))
    if pod_meta.has_serving_workload(pod) and workload.queue_name:
        after["metadata"]["labels"][names.QUEUE_LABEL] = workload.queue_name
    return merge_patch(before, after)


def failure_to_start(
    described: WorkloadPods, workload: Workload, context: PodContext
) -> Because | None:
    """Return a reason to finish the Workload if nothing runs and a pod contradicts the admission.

    A pod's spec cannot be put right, so to wait would only keep the quota from others.
    """
    if not workload.may_run_pods or not is_idle(described.pods, context):
        return None
    events: list[Event] = []
    for name in described.eligible:
        next(_pods_to_ungate(described, workload, name, context, events), None)
    return Because(events[0].reason, events[0].message) if events else None
