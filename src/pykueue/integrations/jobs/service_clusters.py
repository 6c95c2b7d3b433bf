"""The RayClusters of a RayService, which outlive its admissions and may overlap in an upgrade.

A RayJob gets a new cluster for each run. A RayService keeps its cluster, and KubeRay does not keep
that in step with the service for us:

- KubeRay makes a cluster even for a service that is still waiting, as a suspended copy of
  `rayClusterConfig`. Release 1.6 copies the configuration again when its `suspend` changes.
  Release 1.7 never does, so nobody else would resume the cluster, or give it the admission.
- Any other change to `rayClusterConfig`, such as the admission that we inject, starts an upgrade.
  KubeRay makes a second cluster, and deletes the first a minute after the second one serves.
- While a cluster that the service's status names has no head pod, KubeRay does nothing else for the
  service. It does not even write the status, which may go on saying that the service is ready.

`ChildJobs` suspends the clusters of a stopped service, as it does any child. The rest is here:

- The stop is acknowledged by the clusters' own status. Only then is the service restored, when no
  head pod is left and so no upgrade can begin.
- A running service has one *newest* cluster. If that is suspended, it is resumed with the
  service's present configuration, which is what was admitted. Both that write and the suspension
  have KubeRay update the cluster in place too, so that it sees no change and starts no upgrade.
- Any other cluster is *outgoing*. It serves on during an upgrade, and its pods are charged. It is
  deleted if it is suspended, since it would halt KubeRay, or if the two do not fit side by side.

For example, a service waits with the suspended cluster a. It is admitted, and a is resumed. Its
owner changes `rayVersion`, and KubeRay makes b. The service is then preempted, and both clusters
are suspended. At the next admission a is deleted, and b is resumed.
"""

from functools import cache

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj, clone, merge_patch
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.api.records.workload import Workload
from pykueue.api.settings import Settings
from pykueue.core import requests
from pykueue.core.requests import Event, Write
from pykueue.core.view import View
from pykueue.integrations.jobs import injection
from pykueue.integrations.kinds.catalog import built_in_kinds
from pykueue.integrations.kinds.kind import JobKind
from pykueue.integrations.kinds.ray import RayCluster
from pykueue.integrations.kinds.ray_service import RayService
from pykueue.integrations.ownership import GenericJob, index_by_controller

# A patch for a cluster's annotations. Without this one KubeRay cannot compare the cluster with its
# service. It then copies the service's configuration into the cluster, and starts no upgrade.
UPDATE_IN_PLACE: Obj = {"ray.io/num-worker-groups": None}


class ServiceClusters:
    """The clusters of one job at one moment. A job that is no RayService has none."""

    def __init__(self, job: GenericJob, view: View, settings: Settings) -> None:
        self._kind, self._service, self._view = job.kind, job.record, view
        self._clusters: list[Unstructured] = []
        self._named: list[str] = []
        if isinstance(job.kind, RayService) and _cluster_kind().framework in settings.frameworks:
            self._clusters = view.find(
                index_by_controller(_cluster_kind().api), job.record.meta.uid
            )
            self._named = job.kind.cluster_names(job.record.body)

    @property
    def have_stopped(self) -> bool:
        """Whether there are clusters, and each is suspended and has acknowledged that."""
        kind = _cluster_kind()
        return bool(self._clusters) and all(
            kind.is_suspended(cluster.body) and kind.has_stopped(cluster.body)
            for cluster in self._clusters
        )

    def writes_while_running(self, workload: Workload) -> tuple[Write, ...]:
        """Return the writes that the clusters need while the service runs under this Workload."""
        newest, kind, service = self._newest(), _cluster_kind(), self._service
        if newest is None or service.meta.deleting or self._kind.is_suspended(service.body):
            return ()
        # A write in flight to the Workload may be the eviction that ends this admission.
        if not workload.may_run_pods or self._view.has_write_in_flight(WORKLOAD, workload.meta.key):
            return ()
        writes = [self._resume(newest)] if kind.is_suspended(newest.body) else []
        # The pods of a second cluster would wait at the topology gate for ever.
        assignments = workload.admission.assignments if workload.admission else ()
        is_placed = not workload.is_elastic and any(each.topology for each in assignments)
        for cluster in self.outgoing():
            if kind.is_suspended(cluster.body):
                writes.append(self.delete(cluster, "only the newest cluster is resumed"))
            elif is_placed:
                writes.append(self.delete(cluster, "the admission has nodes for one cluster"))
        return tuple(writes)

    def outgoing(self) -> list[Unstructured]:
        """Return the clusters that the newest one replaces, by KubeRay's own account."""
        newest = self._newest()
        if newest is None or newest.meta.name not in self._named[:1]:
            return []
        # One that is younger may be the next pending cluster, which we have yet to see named.
        return [
            cluster
            for cluster in self._clusters
            if cluster is not newest
            and not cluster.meta.deleting
            and (
                cluster.meta.name in self._named or cluster.meta.created_at < newest.meta.created_at
            )
        ]

    def delete(self, cluster: Unstructured, why: str) -> Write:
        """Return the deletion of an outgoing cluster, with an event on the service."""
        message = f"RayCluster {cluster.meta.name} is deleted before its successor serves: {why}"
        event = Event(self._kind.api, self._service.meta, "DeletedCluster", message)
        return requests.delete(_cluster_kind().api, cluster.meta, [event])

    def _newest(self) -> Unstructured | None:
        """Return the newest cluster, or None if KubeRay has yet to make it.

        The status may lag. If it names none of the clusters, the newest is the one made last.
        """
        remaining = {each.meta.name: each for each in self._clusters if not each.meta.deleting}
        if remaining.keys() & self._named:
            return remaining.get(self._named[0])
        return max(remaining.values(), key=_creation_order, default=None)

    def _resume(self, cluster: Unstructured) -> Write:
        body = clone(cluster.body) | {"spec": self._service.body["spec"]["rayClusterConfig"]}
        for key in (names.SUSPENDED_WITH_OWNER_ANNOTATION, *UPDATE_IN_PLACE):
            (body["metadata"].get("annotations") or {}).pop(key, None)
        api = _cluster_kind().api
        event = Event(api, cluster.meta, "Started", "Its owner is admitted")
        return requests.patch(api, cluster.meta, merge_patch(cluster.body, body), events=[event])


def is_of_service(meta: Meta) -> bool:
    """Return whether an object names a RayService as its controller."""
    owner = meta.controller
    return owner is not None and (owner.group, owner.kind) == ("ray.io", "RayService")


def shows_earlier_run(kind: JobKind, job: Unstructured) -> bool:
    """Return whether a RayService's condition Ready is left over from before its last start."""
    if not isinstance(kind, RayService):
        return False
    record, seen = injection.read_record(job.body), kind.observed_generation(job.body)
    return record is not None and seen is not None and seen < record.generation


@cache
def _cluster_kind() -> JobKind:
    return next(kind for kind in built_in_kinds() if type(kind) is RayCluster)


def _creation_order(cluster: Unstructured) -> tuple[float, str]:
    return cluster.meta.created_at, cluster.meta.name
