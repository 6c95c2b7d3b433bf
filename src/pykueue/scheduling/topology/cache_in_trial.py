"""Lets a copy of the scheduler place Workloads on the real scheduler's nodes, and leave no trace.

To copy the nodes and their pods would cost as much as the cluster is large. So the copy shares
them, and whatever it reserves or releases is a change in a `Trial`.
"""

from collections.abc import Iterable, Sequence

from pykueue.api.effective_requests import EffectiveRequests
from pykueue.api.records.admission import Admission
from pykueue.api.records.workload import Workload
from pykueue.scheduling.topology.cache import TopologyCache
from pykueue.scheduling.topology.node_usage import Account, UsageEntry
from pykueue.scheduling.topology.placed_workloads import ReservedWorkload
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.trial import Trial


class CacheInTrial(TopologyCache):
    """A `TopologyCache` that shares all its parts with another. It must observe no object."""

    def __init__(self, real: TopologyCache) -> None:
        vars(self).update(vars(real))
        self.trial = Trial()
        # By UID, the Workloads that have other slots here than in the real cache, or none.
        self._changed: dict[str, tuple[Admission | None, list[UsageEntry]]] = {}

    def roll_back(self) -> None:
        """Undo every reservation and release."""
        self.trial.roll_back(0)
        self._changed = {}

    def reserve(
        self, workload: Workload, demand: Sequence[EffectiveRequests], admission: Admission
    ) -> None:
        uid = workload.meta.uid
        on_nodes = any(each.topology for each in admission.assignments)
        if not on_nodes or admission == self._admission_of(uid):
            return
        self.release(uid)
        slots, mounts = self._workloads.usage_of(ReservedWorkload(workload, demand, admission))
        self._changed[uid] = admission, [*slots.values(), *mounts]
        self.try_usage(self.trial, uid, +1)

    def place_waiting(self) -> None:
        """Give free nodes to the Workloads that wait in the second pass, as a real cycle does."""
        for (workload, demand, admission), request in self._second_pass.waiting_for_room():
            if self._admission_of(workload.meta.uid) == admission:
                placed = self._placer.place(request)
                if not isinstance(placed, PlacementFailure):
                    self.reserve(workload, demand, admission._replace(assignments=placed))

    def release(self, uid: str) -> None:
        self.try_usage(self.trial, uid, -1)
        self._changed[uid] = None, []

    def try_usage(self, trial: Trial, uid: str, sign: int) -> None:
        if uid in self._changed:
            self._trees.try_out(trial, self._changed[uid][1], sign)
        else:
            super().try_usage(trial, uid, sign)

    def slots_of(self, uid: str) -> Iterable[UsageEntry]:
        if uid not in self._changed:
            return super().slots_of(uid)
        return (each for each in self._changed[uid][1] if each.account is not Account.CLAIM_MOUNTS)

    def _admission_of(self, uid: str) -> Admission | None:
        if uid in self._changed:
            return self._changed[uid][0]
        placed = self._workloads.by_uid.get(uid)
        return placed.reserved.admission if placed and placed.reserved else None
