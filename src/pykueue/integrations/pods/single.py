"""Describes a pod that has a Workload of its own: a plain Pod, or a pod of a Deployment."""

from pykueue.api import names
from pykueue.api.kinds import POD
from pykueue.api.objects import Key, dig
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import Workload
from pykueue.api.resuming import listed_stops
from pykueue.core.owner import Because, OwnerReport
from pykueue.core.requests import Read
from pykueue.integrations import deactivation, priority, workloads
from pykueue.integrations.managed import is_paused
from pykueue.integrations.pod_buckets import NO_PODS, Pods
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.deployment import is_of_paused_deployment
from pykueue.integrations.pods.shapes import exceeds, matches_pod_set, requests_of, spec_of
from pykueue.integrations.pods.steps import failure_to_start, occupies_slot
from pykueue.integrations.pods.workload_pods import (
    PAUSED_MESSAGE,
    PodContext,
    WorkloadPods,
    name_conflicts,
    pod_priority,
    warning,
)
from pykueue.integrations.validation import own_time_limit, prebuilt_workload

_GONE = Because("OwnerNotFound", "The pod was deleted")
_OUT_OF_SYNC = Because("OutOfSync", "The prebuilt workload is out of sync with its user job")


def is_workload_of_a_pod(workload: Workload) -> bool:
    """Return whether a single pod controls the Workload, or did until it was deleted."""
    meta = workload.meta
    if controller := meta.controller:
        return POD.is_kind_of(controller)
    # Deleting the pod with `--cascade=orphan` takes the reference away.
    made_by_us = names.JOB_UID_LABEL in meta.labels and names.IN_USE_FINALIZER in meta.finalizers
    return made_by_us and not meta.owners and meta.name.startswith("pod-")


def without_workload(key: Key, pods: Pods, context: PodContext) -> WorkloadPods:
    """Describe a pod without a Workload, which gets one if it waits and names no prebuilt one."""
    _, name = key
    [pod] = pods.earliest(1)
    if not pod_meta.is_waiting(pod):
        return WorkloadPods(pods)
    if prebuilt_workload(pod.meta):
        message = f"The prebuilt Workload {name} does not exist: the pod waits for it"
        return WorkloadPods(pods, events=[warning(pod, "ErrWorkloadCompose", message)])
    resolved = pod_priority(pods.only(pod), context.view)
    if isinstance(resolved, priority.MissingPriorityClass):
        return WorkloadPods(pods, events=[warning(pod, "ErrWorkloadCompose", resolved.message)])
    pod_sets = [context.pod_set_like(pod, names.DEFAULT_POD_SET, 1)]
    owners = [POD.owner_reference(pod.meta, controller=True)]
    active = not deactivation.is_from_backup(pod.meta)
    creation = workloads.create_workload(
        name,
        POD,
        pod.meta,
        pod_sets,
        resolved,
        context.settings,
        context.view,
        owners=owners,
        serves=pod_meta.never_ends(pod),
        active=active,
    )
    return WorkloadPods(pods, create_workload=creation)


def with_workload(workload: Workload, pods: Pods, context: PodContext) -> WorkloadPods:
    """Describe a Workload and its pod. Any other pod that names the Workload may not use it."""
    pod = _pod_of(workload, pods)
    own = pods.only(pod) if pod else NO_PODS
    conflicts = name_conflicts(pods - own, workload.meta.name)
    described = WorkloadPods(
        pods, workload, serves=pods.some(pod_meta.is_replica), events=conflicts
    )
    if pod is None:
        described.report = OwnerReport(ended=_GONE, departing=True, evidence=(_read_pod(workload),))
        return described
    meta = pod.meta
    described.eligible = {pod_set.name: own for pod_set in workload.pod_sets[:1]}
    if not pod_meta.is_ended_or_deleting(pod):
        described.extra_owners = [POD.owner_reference(meta, controller=True)]
    described.paused = is_of_paused_deployment(pod, context) or (
        is_paused(meta) and pod_meta.is_gated(pod)
    )
    if not workload.is_finished:
        # An ended pod keeps its finalizer until its outcome is recorded in the Workload.
        is_awaited = pod.has_ended and workload.meta.controller and not workload.meta.deleting
        described.keep_finalizer = own if is_awaited else NO_PODS
        described.to_delete = own if workload.meta.deleting and not meta.deleting else NO_PODS
    outdated = not pod_meta.is_ended_or_deleting(pod) and _is_outdated(workload, pod, context)
    if not pod_meta.is_ended_or_deleting(pod) and not prebuilt_workload(meta):
        _set_workload_patch(described, workload, pod, outdated, context)
    read_pod = Read(POD, *meta.key, basis=workload.meta.resource_version)
    described.report = OwnerReport(
        owner=(POD, meta),
        ended=_ending(pod, outdated, context) or failure_to_start(described, workload, context),
        ready=pod.ready,
        outdated=outdated,
        on_hold=PAUSED_MESSAGE if described.paused else None,
        paused=described.paused,
        time_limit=own_time_limit(meta),
        serves=pod_meta.never_ends(pod),
        resumed_stops=listed_stops(meta),
        departing=meta.deleting,
        evidence=() if pod.has_ended else (read_pod,),
    )
    return described


def _pod_of(workload: Workload, pods: Pods) -> Pod | None:
    """Return the pod that controls the Workload. A prebuilt one goes to the first that names it."""
    if controller := workload.meta.controller:
        owning = pods.where(lambda pod: pod.meta.uid in workload.meta.owner_uids)
        return next((pod for pod in owning if pod.meta.uid == controller.uid), None)
    alone = pods.where(lambda pod: not pod_meta.group_name(pod.meta))
    return alone.first if alone else None


def _read_pod(workload: Workload) -> Read:
    """Return the read that confirms that the Workload's pod is gone."""
    meta = workload.meta
    if controller := meta.controller:
        return Read(POD, meta.namespace, controller.name, basis=meta.resource_version)
    return Read(
        POD, meta.namespace, selector=pod_meta.ALL_MANAGED_PODS, basis=meta.resource_version
    )


def _is_outdated(workload: Workload, pod: Pod, context: PodContext) -> bool:
    """Return whether the Workload no longer describes the pod."""
    if [pod_set.count for pod_set in workload.pod_sets] != [1]:
        return True
    [pod_set] = workload.pod_sets
    if not pod_meta.is_gated(pod) and pod.workload:
        return False  # it was started as it should be, and a resize since then is charged
    if prebuilt_workload(pod.meta):
        return not context.fits_prebuilt(pod, pod_set)
    if not pod_meta.is_gated(pod):
        return exceeds(pod.requests, requests_of(pod_set))
    queue = pod.meta.labels.get(names.QUEUE_LABEL) or workload.queue_name
    return queue != workload.queue_name or not matches_pod_set(pod_set, spec_of(pod), pod.requests)


def _set_workload_patch(
    described: WorkloadPods, workload: Workload, pod: Pod, outdated: bool, context: PodContext
) -> None:
    """Make the Workload follow the pod's labels and, while gated and without quota, its spec."""
    resolved = pod_priority(described.pods.only(pod), context.view)
    described.workload_patch = workloads.patch_from_labels(
        workload, pod.meta, resolved, context.view
    )
    if outdated and pod_meta.is_gated(pod) and workload.admission is None:
        pod_sets = [context.pod_set_like(pod, names.DEFAULT_POD_SET, 1)]
        described.workload_patch["spec"] = {"podSets": pod_sets} | described.workload_patch.get(
            "spec", {}
        )


def _ending(pod: Pod, outdated: bool, context: PodContext) -> Because | None:
    """Return why the pod's Workload is to be finished, or None if it is not."""
    # How a pod exits when we stop it says nothing about its work.
    if pod.has_ended and not (pod.meta.deleting and pod.is_termination_target):
        return Because(pod.phase, dig(pod.body, "status", "message") or "")
    if pod.meta.deleting and not pod.is_live(context.now):
        return _GONE
    if outdated and prebuilt_workload(pod.meta) and not occupies_slot(pod, context):
        return _OUT_OF_SYNC
    return None
