"""Keeps the `resource-in-use` finalizer on ClusterQueues, flavors, Topologies and checks.

Every such object gets the finalizer. Once it is being deleted, the finalizer comes off as soon as
nothing uses the object. A ClusterQueue is used by the Workloads that have quota reserved in it, a
ResourceFlavor or an AdmissionCheck by the ClusterQueues that name it, and a Topology by the
ResourceFlavors that name it.
"""

from collections.abc import Hashable, Iterator
from typing import Any, cast

from pykueue.api import names
from pykueue.api.kinds import (
    ADMISSION_CHECK,
    CLUSTER_QUEUE,
    RESOURCE_FLAVOR,
    TOPOLOGY,
    WORKLOAD,
    AnyKind,
)
from pykueue.api.records.meta import Record
from pykueue.api.records.workload import Workload
from pykueue.core import requests
from pykueue.core.reconciler import Plan
from pykueue.core.view import Index, View


def _reserved_in(workload: Workload) -> list[str]:
    admission = workload.admission
    return [admission.cluster_queue] if admission and workload.has_quota_reservation else []


WORKLOADS_BY_RESERVATION = Index(WORKLOAD, _reserved_in)
# For each kind, an index that finds the users of an object by its name.
_USERS: dict[AnyKind, Index[Any]] = {
    CLUSTER_QUEUE: WORKLOADS_BY_RESERVATION,
    RESOURCE_FLAVOR: Index(CLUSTER_QUEUE, lambda queue: queue.spec.flavors),
    ADMISSION_CHECK: Index(CLUSTER_QUEUE, lambda queue: queue.spec.checks),
    TOPOLOGY: Index(RESOURCE_FLAVOR, lambda flavor: [flavor.topology] if flavor.topology else []),
}


class InUseFinalizerReconciler:
    """Adds and removes the finalizer. A key is a kind and the name of an object."""

    kinds = (*_USERS, WORKLOAD)

    def affected(
        self, kind: AnyKind, old: Record | None, new: Record | None, view: View
    ) -> Iterator[Hashable]:
        if new and kind in _USERS:
            yield kind, new.meta.name
        if old is None:
            return
        # Whatever the changed object has ceased to use may now lose its finalizer.
        for used_kind, users in _USERS.items():
            if users.kind is kind:
                kept = set(users.values(new)) if new else set()
                yield from ((used_kind, name) for name in users.values(old) if name not in kept)

    def reconcile(self, key: Hashable, view: View, now: float) -> Plan:
        kind, name = cast(tuple[AnyKind, str], key)
        record = view.get(kind, ("", name))
        if record is None:
            return Plan()
        meta = record.meta
        present = names.IN_USE_FINALIZER in meta.finalizers
        # The API server accepts no new finalizer on an object that is being deleted.
        wanted = not meta.deleting or (present and bool(view.find(_USERS[kind], name)))
        if wanted == present:
            return Plan()
        return Plan((requests.set_finalizer(kind, meta, names.IN_USE_FINALIZER, wanted),))
