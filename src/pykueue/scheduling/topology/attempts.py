"""Tries the groups of one Workload in several orders, until one attempt places them all.

The builder is greedy, and most Workloads get one attempt, in their own order. But with volumes,
host ports or affinity, an earlier pod set can take the only nodes that a later one may use. Such a
Workload gets a few more attempts, so the search is still not exhaustive.

If required podAffinity links its pod sets, the attempts are repeated within each domain that
`colocation` proposes. Every attempt has a `Trial` of its own, and leaves the usage as it was.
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
    """The attempts to place one Workload."""

    groups: Groups
    placed_pods: PlacedPods
    # Makes the builder of one attempt from its trial, `least_free_first` and its confinement.
    new_builder: Callable[[Trial, bool, Confinement], PlacementBuilder]
    least_free_first: bool
    # Whether a lack of capacity is to be described with counts of pods and nodes.
    with_figures: bool

    def run(self) -> PlacementResult:
        """Return the placements by pod set, or why there are none.

        The first attempt ignores podAffinity. If even that fails, its failure says best what is
        lacking.
        """
        unconfined = self._attempt(EMPTY)
        pod_sets = [pod_set for group in self.groups for pod_set in group]
        with_affinity = next(
            (pod_set for pod_set in pod_sets if pod_set.constraints.affinity), None
        )
        if with_affinity is None or isinstance(unconfined, PlacementFailure):
            return unconfined
        colocation = Colocation(pod_sets, self.placed_pods)
        if not colocation.keys:
            return unconfined
        with Trial() as trial:
            builder = self.new_builder(trial, self.least_free_first, EMPTY)
            confinements = list(colocation.confinements(builder))
        for confinement in confinements:
            result = self._attempt(confinement)
            if not isinstance(result, PlacementFailure):
                return result
        problem = (
            f"its podAffinity keeps its pods in one {' and one '.join(colocation.keys)}, "
            "and none has room for them all"
        )
        return failure_of(with_affinity, problem, lacks_capacity=True)

    def _attempt(self, confinement: Confinement) -> PlacementResult:
        """Try each order under one confinement. If all fail, return the failure of the first."""
        failures: list[PlacementFailure] = []
        for groups, least_free_first in self._orders(failures):
            with Trial() as trial:
                result = self._build(self.new_builder(trial, least_free_first, confinement), groups)
            if not isinstance(result, PlacementFailure):
                return result
            failures.append(result)
        return failures[0]

    def _orders(self, failures: Sequence[PlacementFailure]) -> Iterator[tuple[Groups, bool]]:
        """Yield the orders of the groups to try, each with a value for `least_free_first`.

        First comes the Workload's own order. Then the pod set that failed last is moved to the
        front, several times. Lastly unconstrained pods are packed on few nodes. The caller adds to
        `failures` after each attempt.
        """
        groups = self.groups
        yield groups, self.least_free_first
        if len(groups) < 2 or not _order_may_matter(groups):
            return
        for _ in range(len(groups) - 1):
            groups = _moved_to_front(groups, failures[-1].pod_set)
            yield groups, self.least_free_first
        if self.least_free_first:
            yield groups, False
            yield groups[::-1], False

    def _build(self, builder: PlacementBuilder, groups: Groups) -> PlacementResult:
        placements: dict[str, Placement] = {}
        for group in groups:
            try:
                placements |= builder.place(group)
            except Unplaceable as problem:
                return failure_of(group[0], str(problem), lacks_capacity=problem.lacks_capacity)
            except NoCapacity as shortage:
                if self.with_figures:
                    return shortage.failure(self.placed_pods)
                return failure_of(shortage.pod_set)
        return placements


def _order_may_matter(groups: Groups) -> bool:
    return any(
        pod_set.constraints.claims or has_inter_pod_rules(pod_set.constraints.pod_set)
        for group in groups
        for pod_set in group
    )


def _moved_to_front(groups: Groups, name: str) -> Groups:
    return sorted(groups, key=lambda group: all(pod_set.name != name for pod_set in group))


def failure_of(
    pod_set: PodSetToPlace, problem: str | None = None, lacks_capacity: bool = False
) -> PlacementFailure:
    """Return a failure of the pod set that has no figures.

    With `lacks_capacity`, its message includes Kueue's words for a lack of capacity.
    """
    flavor = pod_set.tree.flavor
    topology = (flavor.topology or "") if lacks_capacity else ""
    return PlacementFailure(pod_set.name, flavor.meta.name, problem, topology)
