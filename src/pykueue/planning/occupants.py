"""Who is on which node in a copy of a cluster, whether or not the copy has their pods.

What a change to a node does depends on the pods there. A cordon leaves them running, and a drain
removes them. A snapshot has the pods, but plain manifests have none, and nor has a job that starts
within the copy. The manager would take such a job's nodes for empty, and replace a cordoned one at
once.

So before a node changes, each running Workload without pods gets *stand-ins*. Under a
topology assignment that names nodes, their places are certain, and the scheduler is told of them as
of any pod. Other stand-ins go wherever `pod_room` finds room, which is a guess.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import NODE, POD, WORKLOAD
from pykueue.api.objects import Obj, dig, merged
from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Pod
from pykueue.api.records.workload import QUOTA_RESERVED, Workload
from pykueue.explain.published_devices import PublishedDevices
from pykueue.explain.slices import stands_for_job
from pykueue.integrations.pod_set_info import PodSetInfoConflict, info_from_admission
from pykueue.planning.in_memory_api import NEW_UID_PREFIX
from pykueue.planning.in_memory_cluster import InMemoryCluster
from pykueue.planning.pod_room import BoundPods, find_room
from pykueue.scheduling.topology.node_usage import hostname

_MIRROR = "kubernetes.io/config.mirror"


class Occupant(NamedTuple):
    """A pod on a node, or a stand-in for all those of one pod set on that node."""

    place: BoundPods
    pod: Pod
    tolerations: Sequence[Obj]
    workload: Workload | None  # None for a pod that is in no queue
    is_stand_in: bool = False
    is_guess: bool = False  # the node is only a guess
    belongs_to_node: bool = False  # a DaemonSet's or a kubelet's own, which no drain removes


class Occupants:
    """The bound pods of a copy, and the stand-ins for those that it lacks."""

    def __init__(self, cluster: InMemoryCluster) -> None:
        self._cluster = cluster
        self._stand_ins: dict[str, list[Occupant]] = {}  # by the Workload's UID

    def __iter__(self) -> Iterator[Occupant]:
        engine = self._cluster.engine
        devices = PublishedDevices(engine.store, engine.settings)
        for pod in engine.store.all(POD):
            if pod.node and not (pod.has_ended or pod.meta.deleting):
                yield self._occupant(pod, pod.node, devices.requests_of(pod))
        for stand_ins in self._stand_ins.values():
            yield from stand_ins

    def by_node(self) -> dict[str, list[Occupant]]:
        found = defaultdict(list)
        for each in self:
            found[each.place.node].append(each)
        return found

    def running(self) -> list[Workload]:
        """Return the Workloads that may run pods, in the order of their admission."""
        store = self._cluster.engine.store
        workloads = (w for w in store.all(WORKLOAD) if w.may_keep_pods and stands_for_job(w, store))
        return sorted(workloads, key=lambda each: each.true_since(QUOTA_RESERVED) or 0)

    def is_present(self, occupant: Occupant) -> bool:
        if occupant.is_stand_in:
            return occupant in self._stand_ins.get(occupant.place.workload or "", ())
        pod = self._cluster.engine.store.get(POD, occupant.pod.meta.key)
        return pod is not None and not (pod.has_ended or pod.meta.deleting)

    def add_stand_ins(self) -> None:
        """Give stand-ins to the running Workloads that have neither those nor real pods."""
        engine, running = self._cluster.engine, self.running()
        lacking = [
            each
            for each in running
            if each.meta.uid not in self._stand_ins and not self._has_real_pods(each)
        ]
        if not (lacking and engine.store.all(NODE)):
            return
        rooms = find_room(engine, running, (each.place for each in self))
        for workload in lacking:
            room = rooms.get(workload.meta.uid)
            stand_ins = [self._stand_in(workload, place) for place in room.found] if room else []
            self._stand_ins[workload.meta.uid] = stand_ins
            for each in stand_ins:
                if not each.is_guess:
                    engine.scheduler.observe(POD, None, each.pod)

    def show_stand_ins(self) -> None:
        """Tell a new engine's scheduler of the stand-ins whose places are certain."""
        for each in chain.from_iterable(self._stand_ins.values()):
            if not each.is_guess:
                self._cluster.engine.scheduler.observe(POD, None, each.pod)

    def remove_stand_in(self, stand_in: Occupant) -> None:
        self._stand_ins[stand_in.place.workload or ""].remove(stand_in)
        if not stand_in.is_guess:
            self._cluster.engine.scheduler.observe(POD, stand_in.pod, None)

    def forget(self, uid: str) -> bool:
        """Remove the stand-ins of a Workload that has stopped, and return whether it had any."""
        for each in list(self._stand_ins.get(uid, ())):
            self.remove_stand_in(each)
        return self._stand_ins.pop(uid, None) is not None

    def _has_real_pods(self, workload: Workload) -> bool:
        """Return False also if its pods were made in the copy, where nothing binds them."""
        pods = self._cluster.engine.scheduler_sync.live_pods.pods(workload.meta.key)
        return any(pod.node or not pod.meta.uid.startswith(NEW_UID_PREFIX) for pod in pods)

    def _occupant(self, pod: Pod, node: str, requests: Amounts) -> Occupant:
        engine, meta = self._cluster.engine, pod.meta
        obj = self._cluster.api.get(POD, meta.key)
        key = engine.scheduler_sync.live_pods.workload_of(pod)
        workload = engine.store.get(WORKLOAD, key) if key else None
        pod_set = meta.labels.get(names.POD_SET_LABEL) or meta.annotations.get(
            names.ROLE_ANNOTATION
        )
        is_daemon = meta.controller is not None and meta.controller.kind == "DaemonSet"
        return Occupant(
            BoundPods(node, 1, requests, workload.meta.uid if workload else None, pod_set),
            pod,
            dig(obj, "spec", "tolerations") or (),
            workload,
            belongs_to_node=is_daemon or dig(obj, "metadata", "annotations", _MIRROR) is not None,
        )

    def _stand_in(self, workload: Workload, place: BoundPods) -> Occupant:
        engine, name = self._cluster.engine, place.pod_set or ""
        pod_set, node = workload.pod_set(name), engine.store.get(NODE, ("", place.node))
        assignment = workload.admission and workload.admission.assignment(name)
        assert pod_set and node and assignment
        try:
            info = info_from_admission(workload, name, engine.store, engine.settings)
        except PodSetInfoConflict:
            info = None
        identity = f"{workload.meta.uid}/{name}/{place.node}"
        metadata = {
            "name": identity,
            "uid": identity,
            "namespace": workload.meta.namespace,
            "labels": {names.POD_SET_LABEL: name},
            "annotations": {names.WORKLOAD_ANNOTATION: workload.pods_key[1]},
        }
        pinned = {names.HOSTNAME_LABEL: hostname(node)}
        spec = {"nodeName": place.node, "nodeSelector": pinned, "schedulingGates": None}
        pod = Pod.parse(merged(pod_set.template, {"metadata": metadata, "spec": spec}))
        demand = engine.scheduler_sync.demands.of(workload)[workload.pod_sets.index(pod_set)]
        own = pod_set.scheduling_spec.get("tolerations") or ()
        return Occupant(
            place,
            pod._replace(requests={**place.requests, **demand.placed}),
            [*own, *(info.tolerations if info else ())],
            workload,
            is_stand_in=True,
            is_guess=names.HOSTNAME_LABEL not in (dig(assignment.topology, "levels") or ()),
        )
