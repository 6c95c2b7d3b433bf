"""The placement of one Workload's pod sets, each of which sees what the earlier ones took."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from pykueue.api.objects import EMPTY
from pykueue.api.topology_assignment import Placement
from pykueue.api.volumes import assign_ranks_to_domains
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
"""By pod set, node labels that its affinity holds it to."""

_NO_CAP = 1 << 62


class NoCapacity(Exception):
    def __init__(
        self, part: PodSetToPlace, tally: DomainCapacity, wanted: int, only: Domain | None = None
    ) -> None:
        self.pod_set, self.capacity, self.wanted, self.required_domain = part, tally, wanted, only

    def failure(self, company: PlacedPods) -> PlacementFailure:
        """Call this before the draft's trial ends."""
        part, ask = self.pod_set, self.pod_set.request
        misfit = describe_shortage(
            part.name, self.capacity, self.wanted, ask.level, ask.required, self.required_domain
        )
        return misfit.with_rules(
            part.constraints, sorted(company.forbidden_domains(part.constraints))
        )


class PlacementBuilder:
    def __init__(
        self,
        forest: FlavorTrees,
        profiles: ConstraintResolver,
        company: PlacedPods,
        empty: bool,
        trial: Trial,
        fills_gaps: bool,
        confinement: Confinement,
    ) -> None:
        self._trial = trial
        self._trees, self._constraints, self._placed_pods = forest, profiles, company
        self._empty, self._least_free_first, self._confinement = empty, fills_gaps, confinement
        # Not yet in the ledger: often nothing follows.
        self._chosen: list[tuple[PodSetToPlace, DomainCounts, Sequence[int] | None]] = []

    def fits_by_node(self, part: PodSetToPlace) -> list[int]:
        return self._capacity(part).on_nodes(range(len(part.tree.node_names)))

    def place(self, group: Sequence[PodSetToPlace]) -> dict[str, Placement]:
        """One pod set, or workers and then their leader."""
        if any(part.kept for part in group):
            anchor = anchor_leaf(group)
            return {part.name: merged_placement(part, self._extend(part, anchor)) for part in group}
        if len(group) == 1:
            return {group[0].name: merged_placement(group[0], self._place_new(group[0]))}
        workers, leader = group
        if self._need_separate_searches(workers, leader):
            return self._place_in_turn(workers, leader)
        choice = self._search(workers, workers.pod_count, leader=leader.shape)
        assert choice.leader is not None
        beside = {choice.leader: 1}
        self._chosen.insert(0, (leader, beside, None))
        return {
            workers.name: merged_placement(workers, choice.counts),
            leader.name: merged_placement(leader, beside),
        }

    def _place_new(
        self, part: PodSetToPlace, scopes: Sequence[Domain | None] | None = None
    ) -> DomainCounts:
        if reach := self._reachable_nodes(part, range(part.pod_count)):
            tried = scopes or self._scopes(part, part.pod_count, reach)
            return self._place_with_volumes(part, range(part.pod_count), reach, tried)
        return self._search(part, part.pod_count, scopes or [None]).counts

    def _need_separate_searches(self, workers: PodSetToPlace, leader: PodSetToPlace) -> bool:
        """A tally with a leader knows only what each node could take by itself."""
        return bool(
            workers.multi_node_limits
            or self._placed_pods.anti_affinity_keys(
                workers.constraints.traits, leader.constraints.traits
            )
            or any(p.constraints.has_own_claims or self._caps(p) for p in (workers, leader))
        )

    def _place_in_turn(self, workers: PodSetToPlace, leader: PodSetToPlace) -> dict[str, Placement]:
        """In the first domain that holds both, whichever of the two chooses first."""
        self._count_chosen()
        mark = self._trial.savepoint()
        self._place_new(workers)  # if they do not fit by themselves, this raises with the figures
        self._undo(mark)
        for scope in self._scopes(workers, workers.pod_count):
            for parts in ((leader, workers), (workers, leader)):
                try:
                    return {
                        part.name: merged_placement(part, self._place_new(part, [scope]))
                        for part in parts
                    }
                except (NoCapacity, Unplaceable):
                    self._undo(mark)
        level = workers.tree.levels[workers.request.level]
        raise Unplaceable(
            f"there is no room{f' in one {level}' * workers.request.required} for both its "
            f"{workers.pod_count} pods and their leader, "
            "where their volumes and anti-affinity allow",
            lacks_capacity=True,
        )

    def _extend(self, part: PodSetToPlace, anchor: int | None) -> DomainCounts:
        """Places for the pods that have none, in the required domain of those that do."""
        ranks = part.missing_ranks or range(part.kept_count, part.pod_count)
        if not ranks:
            return {}
        scopes = scopes_near(part, anchor)
        if reach := self._reachable_nodes_of_missing(part, ranks):
            return self._place_with_volumes(part, ranks, reach, scopes)
        shares: Counter[int] = Counter()
        while missing := len(ranks) - shares.total():
            broken = incomplete_slice(part, shares, missing)
            if broken is None:
                shares.update(self._search(part, missing, scopes).counts)
            else:
                domain, pods = broken
                inner = tuple(
                    x for x in part.request.layers if x.level > domain.level and not pods % x.size
                )
                piece = part._replace(request=part.request._replace(layers=inner))
                shares.update(self._search(piece, pods, [domain]).counts)
        return shares

    def _search(
        self,
        part: PodSetToPlace,
        pods: int,
        scopes: Sequence[Domain | None] = (None,),
        leader: PodShape | None = None,
    ) -> DomainChoice:
        """In the first scope that has room. None stands for wherever the request allows."""
        whole = tally = self._capacity(part, part.request.layers, leader)
        fills_gaps, limits = (
            self._least_free_first and part.request.unconstrained,
            part.multi_node_limits,
        )
        for scope in scopes:
            for level, ask in (
                _searches_by_level(part.request, scope) if limits else [(None, part.request)]
            ):
                tally = capacity_within_limits(whole, limits, level) if limits else whole
                search = DomainSearch(tally, pods, fills_gaps)
                if choice := search.within(scope) if scope else search.anywhere(ask):
                    self._chosen.append((part, choice.counts, tally.caps))
                    return choice
        raise NoCapacity(part, tally, pods, scopes[-1])

    def _capacity(
        self,
        part: PodSetToPlace,
        layers: tuple[ResolvedSliceLayer, ...] = (),
        leader: PodShape | None = None,
    ) -> DomainCapacity:
        """What each domain can take of a pod set. Every kind of placement starts from this."""
        caps = self._caps(part)
        tally = self._trees.capacity(
            part.tree, CapacityKey(part.shape, layers, leader, self._empty)
        )
        return DomainCapacity(part.tree, tally.key, caps) if caps else tally

    def _caps(self, part: PodSetToPlace) -> list[int] | None:
        """Zero for the nodes that affinity or anti-affinity rules out. None if there are none."""
        self._count_chosen()
        tree, barred = part.tree, self._placed_pods.forbidden_domains(part.constraints)
        confined = self._confinement.get(part.name, EMPTY)
        out = [at for key, values in barred.items() for at in tree.nodes_labelled(key, values)]
        for key, value in confined.items():
            out += set(range(len(tree.node_names))).difference(tree.nodes_labelled(key, [value]))
        caps = [_NO_CAP] * len(tree.node_names) if out else []
        for position in out:
            caps[position] = 0
        return caps or None

    # Pods with volumes of their own

    def _reachable_nodes(self, part: PodSetToPlace, ranks: Sequence[int]) -> ReachableNodes:
        profile = part.constraints
        if not profile.has_own_claims:
            return {}
        if len(ranks) > part.kept_count + sum(self._capacity(part).pods[0]):
            return {}  # they fit nowhere, so their claims need no look
        ties = {
            rank: self._constraints.volume_terms(profile, profile.own_claims(rank))
            for rank in ranks
        }
        return reachable_nodes(ties, part.tree, part.tree.matches(part.shape.node_filter))

    def _reachable_nodes_of_missing(
        self, part: PodSetToPlace, ranks: Sequence[int]
    ) -> ReachableNodes:
        if part.replace_at is None:
            return self._reachable_nodes(part, ranks)
        # Any rank may have been on the failed node: take those that the other places cannot serve.
        reach = self._reachable_nodes(part, range(part.pod_count))
        distinct = {id(nodes): nodes for nodes in reach.values()}
        leaves = {key: list(map(part.tree.leaf_of, nodes)) for key, nodes in distinct.items()}
        seated = assign_ranks_to_domains(
            {rank: leaves[id(nodes)] for rank, nodes in reach.items()}, kept_by_leaf(part)
        )
        return dict(zip(ranks, (reach[r] for r in reach if r not in seated), strict=False))

    def _scopes(
        self, part: PodSetToPlace, pods: int, reach: ReachableNodes = EMPTY
    ) -> Iterator[Domain | None]:
        """The domains to try, as a search would rank them, of those that the volumes allow."""
        ask, tree, fewest = part.request, part.tree, min(reach.values(), key=len, default=())
        search = DomainSearch(self._capacity(part), pods, fills_gaps=False)
        widest = ask.level if ask.required or ask.unconstrained else 0
        holders = [
            list(search.fitting_domains(level)) for level in range(ask.level, widest - 1, -1)
        ]
        for domains in filter(None, holders):
            possible = {tree.ancestor(tree.leaf_of(at), domains[0].level) for at in fewest}
            yield from (each for each in domains if not reach or each.position in possible)
        if not ask.required:
            yield None

    def _place_with_volumes(
        self,
        part: PodSetToPlace,
        ranks: Sequence[int],
        reach: ReachableNodes,
        scopes: Iterable[Domain | None],
    ) -> DomainCounts:
        """In the order of the ranks, so that scaling down drops the right places."""
        tree, untied, fits = part.tree, len(ranks) - len(reach), self.fits_by_node(part)
        mark = self._trial.savepoint()
        for scope in scopes:
            nodes = tree.nodes(tree.leaves(*scope)) if scope else range(len(tree.node_names))
            room = LimitedCapacity(tree, fits, part.multi_node_limits)
            seats = assign_nodes(reach, room, nodes)
            if seats is None:
                continue
            self._take(part, room.taken)
            try:
                rest = Counter(self._search(part, untied, [scope]).counts if untied else {})
            except NoCapacity:
                self._undo(mark)
                continue
            others = rest.elements()
            return Counter(tree.leaf_of(seats[n]) if n in seats else next(others) for n in ranks)
        where = f" in one {tree.levels[part.request.level]}" if part.request.required else ""
        raise Unplaceable(
            f"there is no room{where} for {len(ranks)} pods, of which {len(reach)} must be "
            "on nodes that can reach their bound volumes",
            lacks_capacity=True,
        )

    # What the draft has taken so far

    def _count_chosen(self) -> None:
        chosen, self._chosen = self._chosen, []
        for part, shares, caps in chosen:
            tree = part.tree
            if tree.width(tree.lowest) == len(tree.node_names):
                self._take(part, shares)
            else:
                tally = self._trees.capacity(tree, CapacityKey(part.shape, empty=self._empty))
                self._take(part, _pack_onto_nodes(tally, shares, caps))

    def _take(self, part: PodSetToPlace, by_node: Mapping[int, int]) -> None:
        each, traits = {**part.requests, **part.constraints.ports}, part.constraints.traits
        entries = [
            UsageEntry(Account.BEING_PLACED, part.tree.node_names[position], each, pods, traits)
            for position, pods in by_node.items()
        ]
        self._trees.try_out(self._trial, entries, +1)

    def _undo(self, mark: int) -> None:
        self._trial.roll_back(mark)
        self._chosen.clear()


def _searches_by_level(
    ask: ResolvedRequest, scope: Domain | None
) -> list[tuple[int | None, ResolvedRequest]]:
    """A request as searches within the domains of one level each, and then in the whole tree."""
    if scope or ask.required:
        return [(scope.level if scope else ask.level, ask)]
    levels = () if ask.unconstrained else range(ask.level, -1, -1)
    return [*((at, ask._replace(level=at, required=True)) for at in levels), (None, ask)]


def _pack_onto_nodes(
    tally: DomainCapacity, shares: DomainCounts, caps: Sequence[int] | None
) -> Counter[int]:
    """Nodes for the pods of each leaf, from the fullest, which leaves the most to later sets."""
    tree, by_node = tally.tree, Counter[int]()
    for leaf, pods in shares.items():
        nodes = tree.children(tree.lowest, leaf)
        for fit, position in sorted(zip(tally.on_nodes(nodes), nodes, strict=True)):
            by_node[position] = min(pods, fit, caps[position] if caps else fit)
            pods -= by_node[position]
        by_node[position] += pods  # if a leader was packed where it takes more than it had to
    return +by_node
