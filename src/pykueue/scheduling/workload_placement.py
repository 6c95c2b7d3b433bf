"""Turns a pending Workload's flavors into pod set assignments, with nodes where it needs them.

The topology cache chooses the nodes. This keeps it off those that a reservation holds.
"""

from collections.abc import Sequence
from functools import partial

from pykueue.api.records.admission import PodSetAssignment
from pykueue.scheduling.cache.holds import HeldNodes, Holds
from pykueue.scheduling.cache.objects import ClusterObjects
from pykueue.scheduling.cache.state import (
    ClusterQueueState,
    EquivalenceClass,
    WorkloadInfo,
)
from pykueue.scheduling.flavor_assignment import FlavorAssignment
from pykueue.scheduling.growth import placed_beyond
from pykueue.scheduling.reasons import Cause, Obstacle
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.trial import Trial


class WorkloadPlacement:
    """Places one Workload in one ClusterQueue. `holds` is what reservations keep from it."""

    def __init__(
        self,
        objects: ClusterObjects,
        queue: ClusterQueueState,
        eq_class: EquivalenceClass,
        info: WorkloadInfo,
        holds: Holds | None,
    ) -> None:
        self._objects, self._queue, self._eq_class, self._info = objects, queue, eq_class, info
        self._holds = holds

    def place(
        self, assignment: FlavorAssignment, *, empty: bool = False, preempts: bool = False
    ) -> tuple[PodSetAssignment, ...] | PlacementFailure:
        """Choose nodes for an assignment of flavors.

        With `empty`, as if no Workload used any. With `preempts`, its victims are off the nodes.
        """
        info, nodes, delayed = self._info, self._objects.nodes, self._delayed_flavors()
        unplaced = self.pod_set_assignments(assignment)
        place = partial(nodes.place, info.workload, info.demand, unplaced, delayed, empty)
        held = HeldNodes() if empty else self.held_nodes(assignment, preempts=preempts)
        if not (held.forbidden or held.avoided):
            return place()
        with Trial() as trial:
            nodes.try_slots(trial, held.forbidden)
            savepoint = trial.savepoint()
            nodes.try_slots(trial, held.avoided)
            if held.avoided and not nodes.fits(info.workload, info.demand, unplaced, delayed):
                trial.roll_back(savepoint)
            return place()

    def held_nodes(self, assignment: FlavorAssignment, *, preempts: bool) -> HeldNodes:
        flavors = (flavor for flavor, _ in assignment.usage)
        if self._holds is None or self._queue.topology_flavors.isdisjoint(flavors):
            return HeldNodes()
        return self._holds.on_nodes(assignment.usage, preempts=preempts)

    def fits_on_nodes(self, unplaced: Sequence[PodSetAssignment], held: HeldNodes) -> bool:
        info, nodes = self._info, self._objects.nodes
        with Trial() as trial:
            nodes.try_slots(trial, held.forbidden)
            return nodes.fits(info.workload, info.demand, unplaced, self._delayed_flavors())

    def busy_or_held(self, assignment: FlavorAssignment, failure: PlacementFailure) -> Obstacle:
        held = self.held_nodes(assignment, preempts=False)
        unplaced = self.pod_set_assignments(assignment)
        if held.forbidden and self.fits_on_nodes(unplaced, HeldNodes()):
            return node_obstacle(Cause.RESERVED_NODES, failure)._replace(subject=held.held_in)
        return node_obstacle(Cause.NODES_BUSY, failure)

    def pod_set_assignments(self, assignment: FlavorAssignment) -> tuple[PodSetAssignment, ...]:
        """Return the assignments without new nodes. Growth adds to what it keeps."""
        chosen = {
            request.pod_set.name: PodSetAssignment(request.pod_set.name, pods, flavors, amounts)
            for request, pods, flavors, amounts in zip(
                self._eq_class.requests,
                assignment.pods,
                assignment.flavors,
                assignment.amounts,
                strict=True,
            )
        }
        growth = self._eq_class.growth
        return growth.assignments(chosen) if growth else tuple(chosen.values())

    def earmark(self, trial: Trial, pod_sets: Sequence[PodSetAssignment]) -> None:
        """Keep the nodes that these assignments would newly take from others, in a trial."""
        info = self._info
        added = placed_beyond(pod_sets, info.base.info.workload) if info.base else pod_sets
        self._objects.nodes.earmark(trial, info.workload, info.demand, added)

    def _delayed_flavors(self) -> frozenset[str]:
        """Return the flavors whose nodes are chosen only after a ProvisioningRequest.

        A StatefulSet passes no admission check again as it grows, so it gets its nodes at once.
        """
        return frozenset() if self._eq_class.scales_up else self._queue.delayed_flavors


def node_obstacle(cause: Cause, failure: PlacementFailure) -> Obstacle:
    return Obstacle(
        cause,
        detail=failure.message,
        pod_set=failure.pod_set,
        flavor=failure.flavor,
        placement_failure=failure,
    )
