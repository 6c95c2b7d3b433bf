"""Chains of owners, in which only the topmost queued object gets a Workload."""

from collections.abc import Iterable

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD, AnyKind
from pykueue.api.records.meta import Meta, Owner
from pykueue.api.settings import Settings
from pykueue.api.view import WORKLOADS_BY_OWNER, View
from pykueue.integrations.contract import Lookup
from pykueue.integrations.managed import asks_to_be_queued

_LONGEST_CHAIN = 10  # also ends a cycle of owners


class Ownership:
    def __init__(self, kinds: Iterable[AnyKind], settings: Settings) -> None:
        """`kinds` are the ones that our integrations queue."""
        self._settings = settings
        self._kinds = {(kind.group, kind.name): kind for kind in kinds}
        parts = (name.split(".", 2) for name in settings.external_frameworks)
        self._external = {(group, kind) for kind, _, group in parts}

    @property
    def kinds(self) -> list[AnyKind]:
        return list(self._kinds.values())

    def is_child(self, meta: Meta) -> bool:
        """Its controller is of a kind that we, or an external framework, can queue."""
        owner = meta.controller
        identity = owner and (owner.group, owner.kind)
        return identity in self._kinds or identity in self._external

    def queued_ancestor(self, meta: Meta, view: View, lookup: Lookup) -> Owner | None:
        """The topmost owner whose Workload covers this object."""
        found = self._through_replica_set(meta, view)
        for _ in range(_LONGEST_CHAIN):
            owner = meta.controller
            if owner is None:
                break
            if (owner.group, owner.kind) in self._external:
                # Its Workload shows that it is queued, so we need no right to read its kind.
                queued = view.find(WORKLOADS_BY_OWNER, owner.uid)
                return owner if queued or self._settings.manage_jobs_without_queue_name else found
            parent = self._parent(meta, lookup)
            if parent is None:
                break
            meta = parent
            found = owner if asks_to_be_queued(meta, self._settings) else found
        return found

    def _through_replica_set(self, meta: Meta, view: View) -> Owner | None:
        """We watch no ReplicaSets. The pod of a wrapped Deployment names its Workload itself."""
        owner, name = meta.controller, meta.annotations.get(names.WORKLOAD_ANNOTATION)
        if not (name and owner and (owner.group, owner.kind) == ("apps", "ReplicaSet")):
            return None
        workload = view.get(WORKLOAD, (meta.namespace, name))
        return workload.meta.controller if workload and self.is_child(workload.meta) else None

    def awaits_parent(self, meta: Meta, view: View) -> bool:
        """Its controller is of a kind that we queue, but has not been seen, or is gone."""
        owner = meta.controller
        ours = owner is not None and (owner.group, owner.kind) in self._kinds
        return ours and self._parent(meta, view.get) is None

    def _parent(self, meta: Meta, lookup: Lookup) -> Meta | None:
        owner = meta.controller
        kind = owner and self._kinds.get((owner.group, owner.kind))
        parent = lookup(kind, (meta.namespace, owner.name)) if owner and kind else None
        return parent.meta if owner and parent and parent.meta.uid == owner.uid else None
