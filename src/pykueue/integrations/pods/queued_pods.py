"""The pods that name one Workload, in buckets by all that the rules of this package ask of a pod.

`integrations/pod_buckets.py` explains the buckets. A trait that differs from pod to pod would give
each pod a bucket, and so is included only for those pods of which a rule asks it.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable
from typing import Any

from pykueue.api import names
from pykueue.api.records.cluster import Pod
from pykueue.api.records.meta import Meta
from pykueue.api.records.packed import digest
from pykueue.api.records.workload import Workload
from pykueue.integrations import deactivation
from pykueue.integrations.pod_buckets import PodBuckets, Pods
from pykueue.integrations.pods import pod_meta
from pykueue.integrations.pods.serving_kind import ServingKind
from pykueue.integrations.pods.shapes import role_of, sizes_of
from pykueue.integrations.pods.statefulset import REVISION
from pykueue.integrations.pods.workload_pods import PodContext
from pykueue.integrations.topology.requests import topology_request
from pykueue.integrations.validation import prebuilt_workload

_LABELS = (
    names.QUEUE_LABEL,
    names.MAX_EXECUTION_TIME_LABEL,
    names.POD_SET_LABEL,
    pod_meta.GROUP_NAME,
)
_ANNOTATIONS = (
    names.WORKLOAD_ANNOTATION,
    names.PAUSED_ANNOTATION,
    names.RESUMABLE_ANNOTATION,
    names.RESUME_ANNOTATION,
    names.SUSPENDING_PARENT_ANNOTATION,
    pod_meta.GROUP_NAME,
    pod_meta.SERVING,
    pod_meta.RETRIABLE,
)


class QueuedPods(PodBuckets):
    """The summary of one value of `QUEUED_PODS_BY_WORKLOAD`.

    Started pods come first. A serving object's pods then go by rank, and others by age, so that
    every leader picks the same ones.
    """

    def __init__(self) -> None:
        super().__init__()
        self._owners: frozenset[str] = frozenset()
        self._adapter: ServingKind | None = None
        self._copied_labels: tuple[str, ...] = ()
        self._unready_since: list[
            float
        ] = []  # sorted, with an entry for each pod that is not ready

    def select(
        self, workload: Workload | None, adapter: ServingKind | None, context: PodContext
    ) -> Pods:
        """Return all the pods. `adapter` is that of the Workload's serving object, if any."""
        self._copied_labels = tuple(context.settings.label_keys_to_copy)
        if adapter is not self._adapter:
            self._adapter = adapter
            self._reconsider()
        owners = workload.meta.owner_uids if workload else frozenset()
        if owners is not self._owners:
            differing, self._owners = owners ^ self._owners, owners
            if differing:
                self._reconsider(differing)
        return self._all(context.view, context.now)

    def last_ready_at(self, now: float) -> float:
        """Return the last moment at which one of the pods was ready or was created, or else 0."""
        any_is_ready = len(self._unready_since) < len(self._entries)
        return max([now if any_is_ready else 0, *self._unready_since[-1:]])

    def _order(self, pod: Pod) -> tuple[Any, ...]:
        if self._adapter:
            return pod.workload is None, self._adapter.rank(pod, None)
        return pod_meta.is_gated(pod), pod.meta.created_at, pod.meta.name

    def _traits(self, pod: Pod) -> Hashable:
        meta = pod.meta
        return (
            meta.uid in self._owners,
            meta.deleting,
            names.MANAGED in meta.finalizers,
            tuple(map(meta.labels.get, _LABELS)),
            tuple(map(meta.annotations.get, _ANNOTATIONS)),
            _deactivation_marks(meta),
            meta.controller if pod_meta.shares_its_controller(pod) else None,
            prebuilt_workload(meta),
            role_of(pod),
            pod.phase if pod.has_ended else None,
            pod.node is None,
            pod.ready,
            pod.gates,
            pod.is_termination_target,
            pod.priority_class_name,
            self._traits_before_start(pod) if pod_meta.is_gated(pod) else None,
        )

    def _traits_before_start(self, pod: Pod) -> Hashable:
        """Return what decides whether a gated pod fits its group and its pod set."""
        meta = pod.meta
        requests = tuple(pod.requests.items())
        if pod_meta.has_serving_workload(pod):
            created_at = meta.created_at if pod.workload else None  # It may be from a backup.
            return requests, sizes_of(pod), meta.labels.get(REVISION), created_at
        shared = pod_meta.group_size(meta), tuple(map(meta.labels.get, self._copied_labels))
        if not prebuilt_workload(meta):
            return requests, shared
        return requests, shared, sizes_of(pod), digest(topology_request(pod.body or {}))

    def _tally(self, pod: Pod) -> float | None:
        return None if pod.ready else max(pod.meta.created_at, pod.ready_changed_at)

    def _count(self, tally: float, change: int) -> None:
        if change > 0:
            insort(self._unready_since, tally)
        else:
            del self._unready_since[bisect_left(self._unready_since, tally)]


def _deactivation_marks(meta: Meta) -> Hashable:
    """Return what the pod's deactivation annotations mean. Their values name the pod itself."""
    return tuple(
        (key, value == f"{meta.name}/{meta.uid}", deactivation.is_from_backup(meta, key))
        for key, value in meta.annotations.items()
        if key.startswith(names.DEACTIVATED_ANNOTATION)
    )
