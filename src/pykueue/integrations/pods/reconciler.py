"""The one reconciler for all work whose pods wait behind the admission gate.

A pod cannot be suspended. The webhook gives it a scheduling gate when it is created. To start it is
to remove the gate, and to stop it is to delete it. That is the same for a plain Pod, a pod group,
and the pods of a serving object (a Deployment, a StatefulSet or a LeaderWorkerSet). The kinds
differ in who creates the Workload, which pods may use it, and when it ends.

So there are two sorts of reconcile key:

- The key of a Workload, which need not exist yet. `_describe` finds all pods that name it, and has
  `single`, `group` or `serving` describe them as a `WorkloadPods`. `steps` turns that into the
  plan, and into the report for the lifecycle, which alone writes a Workload's status.
- A `ServingKey`, which names a serving object. `serving_workloads` creates the Workloads of a
  StatefulSet or a LeaderWorkerSet, and writes on each pod which one is its own. A Deployment has no
  Workload: each of its pods is queued as a plain Pod is.

A pass costs the same for a group of any size, because the pods are kept in buckets of those that
are alike (`queued_pods`), and the rules ask one pod of each bucket.

A pod's labels are its user's to write, so to name a Workload gives a pod no right to it. The
Workload, if it exists, decides which description applies, and that says which pods are eligible to
use its admission. Any other pod stays gated, or is stopped if it runs.

For example, a plain Pod takes these passes:

1. It is gated and has no Workload, so the Workload is created, with the Pod as its controller.
2. The Workload is admitted. One write injects the flavor into the Pod and removes the gate.
3. The Pod succeeds. The report says so, and the lifecycle marks the Workload Finished.
4. The outcome is now recorded, so the Pod's finalizer is removed.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import cast

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.kinds import NAMESPACE, POD, RESOURCE_FLAVOR, WORKLOAD, AnyKind
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Record, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.api.volumes import STATEFUL_SET
from pykueue.core.owner import OwnerReport
from pykueue.core.reconciler import Plan
from pykueue.core.turns import yielding
from pykueue.core.view import PODS_BY_CONTROLLER, Index, View
from pykueue.integrations import priority
from pykueue.integrations.contract import Review
from pykueue.integrations.managed import in_managed_namespace, is_paused
from pykueue.integrations.ownership import Ownership
from pykueue.integrations.pod_buckets import Pods
from pykueue.integrations.pods import group, pod_meta, serving, single, steps
from pykueue.integrations.pods.deployment import PODS_BY_DEPLOYMENT
from pykueue.integrations.pods.leaderworkerset import LeaderWorkerSets
from pykueue.integrations.pods.pod_webhook import default_pod, pod_faults
from pykueue.integrations.pods.queued_pods import QueuedPods
from pykueue.integrations.pods.serving_kind import (
    LWS_NAME,
    WORKLOADS_BY_SERVING_KEY,
    ServingKey,
    ServingKind,
    is_assignable,
    serving_key_of_pod,
    serving_key_of_workload,
)
from pykueue.integrations.pods.serving_objects import (
    DEPLOYMENT,
    LEADER_WORKER_SET,
    SERVING_KINDS,
    template_framework,
)
from pykueue.integrations.pods.serving_webhook import (
    default_serving_object,
    late_defaults,
    serving_object_faults,
)
from pykueue.integrations.pods.serving_workloads import plan_workloads
from pykueue.integrations.pods.statefulset import StatefulSets, latest_revision
from pykueue.integrations.pods.workload_pods import (
    QUEUED_PODS_BY_WORKLOAD,
    PodContext,
    WorkloadPods,
    name_conflicts,
    workload_key,
)

# All waiting pods, under the one value True.
_WAITING_PODS = Index(POD, lambda pod: [True] if pod_meta.is_waiting(pod) else [])


class PodReconciler:
    """The integration for gated pods. A reconcile key is a Workload's key or a `ServingKey`."""

    def __init__(self, settings: Settings, ownership: Ownership) -> None:
        self._settings, self._ownership = settings, ownership
        self._serving_kinds = [
            kind for name, kind in SERVING_KINDS.items() if name in settings.frameworks
        ]
        self._adapters: dict[AnyKind, ServingKind] = {
            adapter.kind: adapter
            for adapter in (StatefulSets(), LeaderWorkerSets())
            if adapter.kind in self._serving_kinds
        }

    @property
    def kinds(self) -> Collection[AnyKind]:
        parts = [STATEFUL_SET] if LEADER_WORKER_SET in self._serving_kinds else []
        basics: list[AnyKind] = [POD, WORKLOAD, NAMESPACE, RESOURCE_FLAVOR, *priority.KINDS]
        return list(dict.fromkeys([*basics, *self._serving_kinds, *parts]))

    @property
    def reviewed_kinds(self) -> Collection[AnyKind]:
        return [POD, *self._serving_kinds]

    def default(self, review: Review) -> None:
        apply = default_pod if review.kind is POD else default_serving_object
        apply(review, self._settings, self._ownership)

    def validate(self, review: Review) -> Iterable[Fault]:
        if review.kind is POD:
            return pod_faults(review, self._settings, self._ownership)
        return serving_object_faults(review, self._settings)

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        context = PodContext(view, self._settings, now)
        if not isinstance(key, ServingKey):
            name = cast(Key, key)
            return steps.plan(
                name, self._describe(name, view.get(WORKLOAD, name), context), context
            )
        serving_object = view.get(key.kind, (key.namespace, key.name))
        if serving_object and (write := late_defaults(key.kind, serving_object, context)):
            return Plan((write,))
        adapter = self._adapters.get(key.kind)
        return plan_workloads(adapter, key, context) if adapter else Plan()

    def affected_workloads(self, key: Hashable, view: View) -> Iterable[Key]:
        return () if isinstance(key, ServingKey) else [cast(Key, key)]

    def report(self, workload: Workload, view: View, now: float) -> OwnerReport | None:
        if not _may_be_ours(workload):
            return None
        context = PodContext(view, self._settings, now)
        described = self._describe(workload.meta.key, workload, context)
        return steps.report(described, context) if described.workload else None

    def _describe(self, key: Key, workload: Workload | None, context: PodContext) -> WorkloadPods:
        """Describe the pods that name this Workload, by the rules of whatever it belongs to."""
        serving_key = serving_key_of_workload(workload) if workload else None
        adapter = self._adapters.get(serving_key.kind) if serving_key else None
        queued = context.view.summary(QUEUED_PODS_BY_WORKLOAD, key, QueuedPods)
        pods = queued.select(workload, adapter, context)
        if workload is None:
            pods = pods.where(lambda pod: not _runs_in_unmanaged_namespace(pod, context))
            if pods and not pods.some(lambda pod: pod_meta.group_name(pod.meta)):
                return single.without_workload(key, pods, context)
            return group.without_workload(key, pods, context)
        if serving_key and adapter:
            described = serving.with_workload(adapter, serving_key, workload, pods, context)
        else:
            described = _describe_bare_pods(workload, pods, serving_key is not None, context)
        described.last_ready_at = queued.last_ready_at(context.now)
        return described

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterable[Hashable]:
        records = [record for record in (old, new) if record is not None]
        if kind is POD:
            pods = cast(list[Pod], records)
            return [key for pod in pods for key in self._keys_of_pod(pod, is_new=old is None)]
        if kind is WORKLOAD:
            return self._keys_of_workload(cast(list[Workload], records), view)
        if kind in SERVING_KINDS.values():
            return self._keys_of_serving_object(kind, cast(list[Unstructured], records), view)
        if kind is NAMESPACE:
            relabelled = old is None or new is None or old.meta.labels != new.meta.labels
            return self._all_waiting(view, records[0].meta.name) if relabelled else ()
        return self._all_waiting(view) if old is None or kind is RESOURCE_FLAVOR else ()

    def _keys_of_pod(self, pod: Pod, is_new: bool = False) -> Iterator[Hashable]:
        """Yield the pod's Workload, and its serving object if that may have to assign it to one."""
        if not pod.is_managed:
            return
        if key := workload_key(pod):
            yield key
        serving_key = serving_key_of_pod(pod)
        if serving_key and serving_key.kind in self._adapters and (is_new or is_assignable(pod)):
            yield serving_key

    def _keys_of_workload(self, versions: list[Workload], view: View) -> Iterator[Hashable]:
        """Yield the keys for a Workload. `versions` has two entries if it was updated."""
        old, workload = versions[0], versions[-1]
        meta = workload.meta
        has_pods = view.count(QUEUED_PODS_BY_WORKLOAD, meta.key) > 0
        serving_key = serving_key_of_workload(workload)
        if has_pods or (_may_be_ours(workload) and (meta.owners or meta.finalizers or serving_key)):
            yield meta.key
        same_stop = (old.active, old.resumable_stop) == (workload.active, workload.resumable_stop)
        if len(versions) == 1 or old.meta.labels != meta.labels or not same_stop:
            # A serving object may have waited for this name, or must record a deactivation.
            pods = view.find(QUEUED_PODS_BY_WORKLOAD, meta.key)
            serving_keys = {serving_key, *map(serving_key_of_pod, yielding(pods))}
            yield from sorted(
                (key for key in serving_keys if key and key.kind in self._adapters), key=str
            )

    def _keys_of_serving_object(
        self, kind: AnyKind, records: list[Unstructured], view: View
    ) -> Iterator[Hashable]:
        """Yield the keys for a serving object, or for a LeaderWorkerSet's StatefulSet."""
        meta = records[-1].meta
        if (
            len(records) == 2
            and records[0].meta.resource_version != meta.resource_version
            and _differs_only_in_pod_counts(*records)
        ):
            return
        if kind in self._serving_kinds:
            yield from _with_workloads(ServingKey(kind, *meta.key), view)
        if kind is DEPLOYMENT and any(is_paused(record.meta) for record in records):
            yield from _workloads_of(view.find(PODS_BY_DEPLOYMENT, meta.key))
        if (
            kind is STATEFUL_SET
            and LEADER_WORKER_SET in self._serving_kinds
            and LWS_NAME in meta.labels
        ):
            lws_key = ServingKey(LEADER_WORKER_SET, meta.namespace, meta.labels[LWS_NAME])
            # The leaders' StatefulSet has the set's name, and its size says which groups exist.
            is_of_leaders = lws_key.name == meta.name
            yield from _with_workloads(lws_key, view) if is_of_leaders else [lws_key]
            yield from _workloads_of(view.find(PODS_BY_CONTROLLER, meta.uid))

    def _all_waiting(self, view: View, namespace: str | None = None) -> Iterator[Hashable]:
        """Yield the keys of all that may wait for a namespace, a flavor or a priority class."""
        for pod in yielding(view.find(_WAITING_PODS, True)):
            if namespace in (None, pod.meta.namespace):
                yield from self._keys_of_pod(pod)
        for kind in self._serving_kinds:
            for serving_object in yielding(view.all(kind)):
                meta = serving_object.meta
                if namespace in (None, meta.namespace) and (
                    names.QUEUE_LABEL in meta.labels or template_framework(serving_object.body)
                ):
                    yield from _with_workloads(ServingKey(kind, *meta.key), view)


def _describe_bare_pods(
    workload: Workload, pods: Pods, is_of_disabled_kind: bool, context: PodContext
) -> WorkloadPods:
    """Describe the pods of a Workload that belongs to no serving object of an enabled kind."""
    if single.is_workload_of_a_pod(workload):
        return single.with_workload(workload, pods, context)
    if not is_of_disabled_kind and not _covers_a_jobs_orphans(workload):
        if group.is_workload_of_a_group(workload, pods):
            return group.with_workload(workload, pods, context)
        # A prebuilt Workload that nothing controls yet goes to a single pod that names it.
        is_free = workload.meta.controller is None
        if is_free and pods.some(lambda pod: pod_meta.group_name(pod.meta) is None):
            return single.with_workload(workload, pods, context)
    return WorkloadPods(pods, events=name_conflicts(pods, workload.meta.name))


def _may_be_ours(workload: Workload) -> bool:
    """Return False for a Workload that a job controls."""
    controller = workload.meta.controller
    return controller is None or POD.is_kind_of(controller)


def _covers_a_jobs_orphans(workload: Workload) -> bool:
    """Return whether the Workload has lost its job but still has quota, so no pod may take it."""
    meta = workload.meta
    was_a_jobs = names.JOB_UID_LABEL in meta.labels and not meta.owners
    is_a_groups = names.GROUP_WORKLOAD_ANNOTATION in meta.annotations
    return was_a_jobs and not is_a_groups and workload.has_quota_reservation


def _runs_in_unmanaged_namespace(pod: Pod, context: PodContext) -> bool:
    """Return whether a pod runs outside the managed namespaces, where our labels mean nothing."""
    if pod_meta.is_gated(pod) or pod_meta.is_ended_or_deleting(pod):
        return False
    return not in_managed_namespace(pod.meta, context.view.get, context.settings)


def _differs_only_in_pod_counts(old: Unstructured, new: Unstructured) -> bool:
    """Return whether only the status changed, and not in the revision that new pods get."""
    same_meta = old.meta._replace(resource_version=0) == new.meta._replace(resource_version=0)
    same_spec = old.body.get("spec") == new.body.get("spec")
    return same_meta and same_spec and latest_revision(old) == latest_revision(new)


def _workloads_of(pods: list[Pod]) -> Iterable[Key]:
    return dict.fromkeys(filter(None, map(workload_key, yielding(pods))))


def _with_workloads(key: ServingKey, view: View) -> Iterator[Hashable]:
    yield key
    for workload in yielding(view.find(WORKLOADS_BY_SERVING_KEY, key)):
        yield workload.meta.key
