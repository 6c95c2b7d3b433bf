"""One attempt to place a Workload's pod sets, group after group.

The problem. `search` places equal pods on a table of capacities. A real Workload has several pod
sets that compete for the same nodes. Some already have slots, and some have rules that no such
table can express.

The approach. `PlacementBuilder.place` is called once for each group, and reduces it to searches:

- Earlier groups. Their pods are added to the live node usage, in the account BEING_PLACED and
  through the builder's `Trial`. So a later group sees less capacity, even in another flavor over
  the same nodes, and its anti-affinity sees those pods. The caller ends the trial, whatever the
  outcome.
- Affinity. Nodes that anti-affinity forbids, or that lie outside the domain that podAffinity
  confines the pod set to, get a cap of zero pods.
- Limits that span nodes, such as one pod in each zone, are turned into caps by `domain_limits`.
- Pods with volumes of their own get their nodes one by one from `volume_affinity`. A search then
  places the other pods of the set.
- A pod set that already has slots keeps them. Its missing pods first complete any slice that is
  incomplete. The rest are searched for near the kept slots, as far as `scopes_near` requires.
- A leader and its workers take one search, unless one of the rules above applies to them. Then
  they are placed one after the other, in each domain in turn until both fit.

A scope is a domain that a search must stay within, or None for wherever the request allows. When a
scope fails after some pods were already counted, the builder rolls the trial back to a savepoint
and tries the next scope.

Example. Nodes a and b, in one rack, fit two pods each. A Workload has pod sets x and y of two pods
each. The search gives x node a. Before y is searched for, x is counted on a, so y gets b.

Invariant: every search gets its capacity through `_caps`, which first counts the choices made so
far. So the last search's choice is not counted, and a Workload with one plain pod set does not
change the usage at all.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from pykueue.api.objects import EMPTY
from pykueue.api.topology_assignment import Placement
from pykueue.api.volumes import assign_ranks_to_domains
from pykueue.core.turns import sorted_in_turns, yield_point, yielding
from pykueue.scheduling.topology.constraints import ConstraintResolver
from pykueue.scheduling.topology.domain_capacity import CapacityKey, DomainCapacity
from pykueue.scheduling.topology.domain_limits import LimitedCapacity, capacity_within_limits
from pykueue.scheduling.topology.flavor_trees import FlavorTrees
from pykueue.scheduling.topology.node_usage import Account, UsageEntry
from pykueue.scheduling.topology.placed_pods import PlacedPods
from pykueue.scheduling.topology.placement_failure import PlacementFailure, describe_shortage
from pykueue.scheduling.topology.pod_set_to_place import (
    PodSetToPlace,
    anchor_leaf,
    incomplete_slice,
    kept_by_leaf,
    merged_placement,
    scopes_near,
)
from pykueue.scheduling.topology.request import (
    PodShape,
    ResolvedRequest,
    ResolvedSliceLayer,
    Unplaceable,
)
from pykueue.scheduling.topology.search import Domain, DomainChoice, DomainCounts, DomainSearch
from pykueue.scheduling.topology.volume_affinity import (
    ReachableNodes,
    assign_nodes,
    reachable_nodes,
)
from pykueue.scheduling.trial import Trial

Confinement: TypeAlias = Mapping[str, Mapping[str, str]]
"""For each pod set, the node labels and values that podAffinity confines it to."""

_NO_CAP = 1 << 62


class NoCapacity(Exception):
    """A search found too little capacity. The figures are worked out only on demand."""

    def __init__(
        self,
        pod_set: PodSetToPlace,
        capacity: DomainCapacity,
        wanted: int,
        required_domain: Domain | None = None,
    ) -> None:
        self.pod_set = pod_set
        self.capacity = capacity
        self.wanted = wanted
        self.required_domain = required_domain

    def failure(self, placed_pods: PlacedPods) -> PlacementFailure:
        """Describe the shortage. Call this before the builder's trial ends."""
        request, constraints = self.pod_set.request, self.pod_set.constraints
        failure = describe_shortage(
            self.pod_set.name,
            self.capacity,
            wanted=self.wanted,
            level=request.level,
            required=request.required,
            required_domain=self.required_domain,
        )
        return failure.with_rules(constraints, sorted(placed_pods.forbidden_domains(constraints)))


class PlacementBuilder:
    """Places groups of pod sets, each on the capacity that the earlier ones left."""

    def __init__(
        self,
        trees: FlavorTrees,
        resolver: ConstraintResolver,
        placed_pods: PlacedPods,
        empty: bool,
        trial: Trial,
        least_free_first: bool,
        confinement: Confinement,
    ) -> None:
        self._trees = trees
        self._resolver = resolver
        self._placed_pods = placed_pods
        self._empty = empty
        self._trial = trial
        self._least_free_first = least_free_first
        self._confinement = confinement
        # Choices that are not yet counted in the node usage, each with its pods by leaf and the
        # caps of its search. Counting is put off because often no other search follows.
        self._chosen: list[tuple[PodSetToPlace, DomainCounts, Sequence[int] | None]] = []

    def fits_by_node(self, pod_set: PodSetToPlace) -> list[int]:
        """Return how many of the pod set's pods fit on each node of its tree."""
        return self._capacity(pod_set).on_nodes(range(len(pod_set.tree.node_names)))

    def place(self, group: Sequence[PodSetToPlace]) -> dict[str, Placement]:
        """Return the placements of one group: a single pod set, or workers and then their leader.

        Raise `NoCapacity` or `Unplaceable` if the group cannot be placed.
        """
        if any(pod_set.kept for pod_set in group):
            anchor = anchor_leaf(group)
            return {
                pod_set.name: merged_placement(pod_set, self._extend(pod_set, anchor))
                for pod_set in group
            }
        if len(group) == 1:
            return {group[0].name: merged_placement(group[0], self._place_new(group[0]))}
        workers, leader = group
        if self._need_separate_searches(workers, leader):
            return self._place_in_turn(workers, leader)
        choice = self._search(workers, workers.pod_count, leader=leader.shape)
        assert choice.leader is not None
        leader_count = {choice.leader: 1}
        self._chosen.insert(0, (leader, leader_count, None))
        return {
            workers.name: merged_placement(workers, choice.counts),
            leader.name: merged_placement(leader, leader_count),
        }

    def _place_new(
        self, pod_set: PodSetToPlace, scopes: Sequence[Domain | None] | None = None
    ) -> DomainCounts:
        """Return the pods by leaf for a pod set that has no slots yet."""
        if reachable := self._reachable_nodes(pod_set, range(pod_set.pod_count)):
            tried = scopes or self._scopes(pod_set, pod_set.pod_count, reachable)
            return self._place_with_volumes(pod_set, range(pod_set.pod_count), reachable, tried)
        return self._search(pod_set, pod_set.pod_count, scopes or [None]).counts

    def _need_separate_searches(self, workers: PodSetToPlace, leader: PodSetToPlace) -> bool:
        """Return whether the group has rules that one search for leader and workers cannot follow.

        That search knows only what each node could take by itself.
        """
        traits = workers.constraints.traits, leader.constraints.traits
        if workers.multi_node_limits or self._placed_pods.anti_affinity_keys(*traits):
            return True
        return any(
            pod_set.constraints.has_own_claims or self._caps(pod_set)
            for pod_set in (workers, leader)
        )

    def _place_in_turn(self, workers: PodSetToPlace, leader: PodSetToPlace) -> dict[str, Placement]:
        """Place a leader and its workers one after the other, in the first scope that fits both.

        In each scope, both orders are tried.
        """
        self._count_chosen()
        savepoint = self._trial.savepoint()
        self._place_new(workers)  # if they do not fit by themselves, this raises with the figures
        self._undo(savepoint)
        for scope in self._scopes(workers, workers.pod_count):
            for pod_sets in ((leader, workers), (workers, leader)):
                try:
                    return {
                        pod_set.name: merged_placement(pod_set, self._place_new(pod_set, [scope]))
                        for pod_set in pod_sets
                    }
                except (NoCapacity, Unplaceable):
                    self._undo(savepoint)
        level = workers.tree.levels[workers.request.level]
        where = f" in one {level}" if workers.request.required else ""
        raise Unplaceable(
            f"there is no room{where} for both its {workers.pod_count} pods and their leader, "
            "where their volumes and anti-affinity allow",
            lacks_capacity=True,
        )

    def _extend(self, pod_set: PodSetToPlace, anchor: int | None) -> DomainCounts:
        """Return the missing slots by leaf. `anchor` is a leaf where the group keeps a slot."""
        ranks = pod_set.missing_ranks or range(pod_set.kept_count, pod_set.pod_count)
        if not ranks:
            return {}
        scopes = scopes_near(pod_set, anchor)
        if reachable := self._reachable_nodes_of_missing(pod_set, ranks):
            return self._place_with_volumes(pod_set, ranks, reachable, scopes)
        counts: Counter[int] = Counter()
        while missing := len(ranks) - counts.total():
            incomplete = incomplete_slice(pod_set, counts, missing)
            if incomplete is None:
                counts.update(self._search(pod_set, missing, scopes).counts)
            else:
                domain, pods = incomplete
                inner = tuple(
                    layer
                    for layer in pod_set.request.layers
                    if layer.level > domain.level and not pods % layer.size
                )
                rest_of_slice = pod_set._replace(request=pod_set.request._replace(layers=inner))
                counts.update(self._search(rest_of_slice, pods, [domain]).counts)
        return counts

    def _search(
        self,
        pod_set: PodSetToPlace,
        pods: int,
        scopes: Sequence[Domain | None] = (None,),
        leader: PodShape | None = None,
    ) -> DomainChoice:
        """Choose leaves in the first scope where the pods fit, or raise `NoCapacity`."""
        unlimited = capacity = self._capacity(pod_set, pod_set.request.layers, leader)
        least_free_first = self._least_free_first and pod_set.request.unconstrained
        limits = pod_set.multi_node_limits
        for scope in yielding(scopes):
            searches = (
                _searches_by_level(pod_set.request, scope) if limits else [(None, pod_set.request)]
            )
            for level, request in searches:
                capacity = capacity_within_limits(unlimited, limits, level) if limits else unlimited
                search = DomainSearch(capacity, pods, least_free_first)
                choice = search.within(scope) if scope else search.anywhere(request)
                if choice:
                    self._chosen.append((pod_set, choice.counts, capacity.caps))
                    return choice
        raise NoCapacity(pod_set, capacity, wanted=pods, required_domain=scopes[-1])

    def _capacity(
        self,
        pod_set: PodSetToPlace,
        layers: tuple[ResolvedSliceLayer, ...] = (),
        leader: PodShape | None = None,
    ) -> DomainCapacity:
        """Return what fits of the pod set in each domain now. Every placement starts from this."""
        caps = self._caps(pod_set)
        key = CapacityKey(pod=pod_set.shape, layers=layers, leader=leader, empty=self._empty)
        # This also refreshes the tree, which a count with caps reads too.
        capacity = self._trees.capacity(pod_set.tree, key)
        return DomainCapacity(pod_set.tree, key, caps) if caps else capacity

    def _caps(self, pod_set: PodSetToPlace) -> list[int] | None:
        """Return a cap for each node, which is zero where affinity or anti-affinity rules it out.

        Return None if no node is ruled out.
        """
        self._count_chosen()
        tree = pod_set.tree
        excluded: list[int] = []
        for key, values in self._placed_pods.forbidden_domains(pod_set.constraints).items():
            excluded += tree.nodes_labelled(key, values)
        for key, value in self._confinement.get(pod_set.name, EMPTY).items():
            excluded += set(range(len(tree.node_names))).difference(
                tree.nodes_labelled(key, [value])
            )
        if not excluded:
            return None
        yield_point()
        caps = [_NO_CAP] * len(tree.node_names)
        for position in excluded:
            caps[position] = 0
        return caps

    # Pods with volumes of their own

    def _reachable_nodes(self, pod_set: PodSetToPlace, ranks: Sequence[int]) -> ReachableNodes:
        """Return the usable nodes of each of these ranks whose own volumes restrict it."""
        constraints = pod_set.constraints
        if not constraints.has_own_claims:
            return {}
        if len(ranks) > pod_set.kept_count + sum(self._capacity(pod_set).pods[0]):
            return {}  # they fit nowhere, so their claims need no look
        terms = {
            rank: self._resolver.volume_terms(constraints, constraints.own_claims(rank))
            for rank in yielding(ranks)
        }
        return reachable_nodes(terms, pod_set.tree, pod_set.tree.matches(pod_set.shape.node_filter))

    def _reachable_nodes_of_missing(
        self, pod_set: PodSetToPlace, ranks: Sequence[int]
    ) -> ReachableNodes:
        """Like `_reachable_nodes`, for the missing ranks of a pod set that keeps some slots."""
        if pod_set.replace_at is None:
            return self._reachable_nodes(pod_set, ranks)
        # Any rank may have been on the failed node: take those that the kept slots cannot serve.
        reachable = self._reachable_nodes(pod_set, range(pod_set.pod_count))
        # Ranks with equal volumes share one list, whose leaves are looked up once.
        distinct = {id(nodes): nodes for nodes in reachable.values()}
        leaves = {
            key: list(map(pod_set.tree.leaf_of, yielding(nodes))) for key, nodes in distinct.items()
        }
        choices = {rank: leaves[id(nodes)] for rank, nodes in reachable.items()}
        served = assign_ranks_to_domains(choices, kept_by_leaf(pod_set))
        unserved = (nodes for rank, nodes in reachable.items() if rank not in served)
        return dict(zip(ranks, unserved, strict=False))

    def _scopes(
        self, pod_set: PodSetToPlace, pods: int, reachable: ReachableNodes = EMPTY
    ) -> Iterator[Domain | None]:
        """Yield the scopes to try, in the order in which a search would prefer them.

        A domain is skipped if it has no node for the pod whose volumes allow the fewest nodes.
        """
        request, tree = pod_set.request, pod_set.tree
        most_confined = min(reachable.values(), key=len, default=())
        search = DomainSearch(self._capacity(pod_set), pods, least_free_first=False)
        widest = request.level if request.required or request.unconstrained else 0
        levels = range(request.level, widest - 1, -1)
        # The caller changes the usage between two scopes, so all levels are ranked beforehand.
        by_level = [list(yielding(search.fitting_domains(level))) for level in levels]
        for domains in filter(None, by_level):
            level = domains[0].level
            possible = {
                tree.ancestor(tree.leaf_of(position), level) for position in yielding(most_confined)
            }
            for domain in domains:
                if not reachable or domain.position in possible:
                    yield domain
        if not request.required:
            yield None

    def _place_with_volumes(
        self,
        pod_set: PodSetToPlace,
        ranks: Sequence[int],
        reachable: ReachableNodes,
        scopes: Iterable[Domain | None],
    ) -> DomainCounts:
        """Give nodes to the pods that volumes restrict, and search for the others in the same
        scope.

        The leaves are returned in order of rank, so that scaling down drops the right slots.
        """
        tree, other_count, fits = (
            pod_set.tree,
            len(ranks) - len(reachable),
            self.fits_by_node(pod_set),
        )
        savepoint = self._trial.savepoint()
        for scope in yielding(scopes):
            nodes = tree.nodes(tree.leaves(*scope)) if scope else range(len(tree.node_names))
            limited = LimitedCapacity(tree, fits, pod_set.multi_node_limits)
            node_by_rank = assign_nodes(reachable, limited, nodes)
            if node_by_rank is None:
                continue
            self._count_on_nodes(pod_set, limited.taken)
            try:
                rest = Counter(
                    self._search(pod_set, other_count, [scope]).counts if other_count else {}
                )
            except NoCapacity:
                self._undo(savepoint)
                continue
            others = rest.elements()
            return Counter(
                tree.leaf_of(node_by_rank[rank]) if rank in node_by_rank else next(others)
                for rank in ranks
            )
        where = f" in one {tree.levels[pod_set.request.level]}" if pod_set.request.required else ""
        raise Unplaceable(
            f"there is no room{where} for {len(ranks)} pods, of which {len(reachable)} must be "
            "on nodes that can reach their bound volumes",
            lacks_capacity=True,
        )

    # What this attempt has taken so far

    def _count_chosen(self) -> None:
        """Add the choices made since the last call to the node usage."""
        chosen, self._chosen = self._chosen, []
        for pod_set, counts, caps in chosen:
            tree = pod_set.tree
            if tree.width(tree.lowest) == len(tree.node_names):
                self._count_on_nodes(pod_set, counts)
            else:
                capacity = self._trees.capacity(tree, CapacityKey(pod_set.shape, empty=self._empty))
                self._count_on_nodes(pod_set, _pack_onto_nodes(capacity, counts, caps))

    def _count_on_nodes(self, pod_set: PodSetToPlace, by_node: Mapping[int, int]) -> None:
        """Count pods of the pod set on nodes, given by position, until the trial ends."""
        per_pod = {**pod_set.pod_requests, **pod_set.constraints.ports}
        names, traits = pod_set.tree.node_names, pod_set.constraints.traits
        entries = [
            UsageEntry(Account.BEING_PLACED, names[position], per_pod, pods, traits)
            for position, pods in yielding(by_node.items())
        ]
        self._trees.try_out(self._trial, entries, +1)

    def _undo(self, savepoint: int) -> None:
        """Take back all that was chosen since the savepoint."""
        self._trial.roll_back(savepoint)
        self._chosen.clear()


def _searches_by_level(
    request: ResolvedRequest, scope: Domain | None
) -> list[tuple[int | None, ResolvedRequest]]:
    """Split a request into searches within one domain of each level, and then in the whole tree.

    Limits that span nodes give different caps depending on the level within which the pods stay.
    Each result is that level, or None for the whole tree, and the request to search with.
    """
    if scope or request.required:
        return [(scope.level if scope else request.level, request)]
    searches: list[tuple[int | None, ResolvedRequest]] = []
    if not request.unconstrained:
        for level in range(request.level, -1, -1):
            searches.append((level, request._replace(level=level, required=True)))
    return [*searches, (None, request)]


def _pack_onto_nodes(
    capacity: DomainCapacity, counts: DomainCounts, caps: Sequence[int] | None
) -> Counter[int]:
    """Choose nodes for the pods of each leaf, fullest first, to leave the most to later sets."""
    tree = capacity.tree
    by_node: Counter[int] = Counter()
    for leaf, pods in yielding(counts.items()):
        nodes = tree.children(tree.lowest, leaf)
        for fit, position in yielding(
            sorted_in_turns(zip(capacity.on_nodes(nodes), nodes, strict=True))
        ):
            by_node[position] = min(pods, fit, caps[position] if caps else fit)
            pods -= by_node[position]
        # Pods are left over if their leader was packed onto a node where it displaces more of
        # them than the search assumed. They must still be counted somewhere in the leaf.
        by_node[position] += pods
    return +by_node
