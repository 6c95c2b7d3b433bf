"""The drafts that are tried for one Workload, until one places all its pod sets.

Most Workloads get one. Where volumes, ports or affinity let an earlier pod set take the only nodes
that a later one may use, other orders are tried too.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from pykueue.api.objects import EMPTY
from pykueue.api.topology_assignment import Placement
from pykueue.scheduling.topology.builder import Confinement, NoCapacity, PlacementBuilder
from pykueue.scheduling.topology.colocation import Colocation
from pykueue.scheduling.topology.constraints import has_inter_pod_rules
from pykueue.scheduling.topology.placed_pods import PlacedPods
from pykueue.scheduling.topology.placement_failure import PlacementFailure
from pykueue.scheduling.topology.pod_set_to_place import PodSetToPlace
from pykueue.scheduling.topology.request import Unplaceable
from pykueue.scheduling.trial import Trial

Groups: TypeAlias = Sequence[Sequence[PodSetToPlace]]
PlacementResult: TypeAlias = dict[str, Placement] | PlacementFailure


class PlacementAttempts(NamedTuple):
    groups: Groups
    placed_pods: PlacedPods
    new_builder: Callable[[Trial, bool, Confinement], PlacementBuilder]
    least_free_first: bool
    with_figures: bool  # a Misfit is to have its figures

    def run(self) -> PlacementResult:
        unconfined, parts = self._attempt(EMPTY), [part for each in self.groups for part in each]
        seeker = next((part for part in parts if part.constraints.affinity), None)
        if seeker is None or isinstance(unconfined, PlacementFailure):
            return unconfined
        together = Colocation(parts, self.placed_pods)
        if not together.keys:
            return unconfined
        with Trial() as trial:
            draft = self.new_builder(trial, self.least_free_first, EMPTY)
            confinements = list(together.confinements(draft))
        for confinement in confinements:
            if not isinstance(outcome := self._attempt(confinement), PlacementFailure):
                return outcome
        problem = (
            f"its podAffinity keeps its pods in one {' and one '.join(together.keys)}, "
            "and none has room for them all"
        )
        return failure_of(seeker, problem, lacks_capacity=True)

    def _attempt(self, confinement: Confinement) -> PlacementResult:
        misfits: list[PlacementFailure] = []
        for groups, fills_gaps in self._orders(misfits):
            with Trial() as trial:
                outcome = self._build(self.new_builder(trial, fills_gaps, confinement), groups)
            if not isinstance(outcome, PlacementFailure):
                return outcome
            misfits.append(outcome)
        return misfits[0]

    def _orders(self, misfits: Sequence[PlacementFailure]) -> Iterator[tuple[Groups, bool]]:
        """Their own, then with the set that last failed in front, then packed on few nodes."""
        groups = self.groups
        yield groups, self.least_free_first
        profiles = (part.constraints for group in groups for part in group)
        if len(groups) < 2 or not any(p.claims or has_inter_pod_rules(p.pod_set) for p in profiles):
            return
        for _ in groups[1:]:
            failed = misfits[-1].pod_set
            groups = sorted(groups, key=lambda group: all(part.name != failed for part in group))
            yield groups, self.least_free_first
        if self.least_free_first:
            yield groups, False
            yield groups[::-1], False

    def _build(self, draft: PlacementBuilder, groups: Groups) -> PlacementResult:
        placements: dict[str, Placement] = {}
        for group in groups:
            try:
                placements |= draft.place(group)
            except Unplaceable as problem:
                return failure_of(group[0], str(problem), problem.lacks_capacity)
            except NoCapacity as lack:
                return (
                    lack.failure(self.placed_pods)
                    if self.with_figures
                    else failure_of(lack.pod_set)
                )
        return placements


def failure_of(
    part: PodSetToPlace, problem: str | None = None, lacks_capacity: bool = False
) -> PlacementFailure:
    flavor = part.tree.flavor
    topology = (flavor.topology or "") if lacks_capacity else ""
    return PlacementFailure(part.name, flavor.meta.name, problem, topology)
