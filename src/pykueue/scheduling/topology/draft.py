"""The placement of one Workload's pod sets, each of which sees what the earlier ones took."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from pykueue.api.objects import EMPTY
from pykueue.api.topology_assignment import Placement
from pykueue.api.volumes import seat
from pykueue.scheduling.topology.ask import Ask, Layer, PodShape, Unplaceable
from pykueue.scheduling.topology.company import Company
from pykueue.scheduling.topology.forest import Forest
from pykueue.scheduling.topology.ledger import Account, Entry
from pykueue.scheduling.topology.misfit import Misfit, explain
from pykueue.scheduling.topology.part import (
    Part,
    anchor_of,
    broken_slice,
    joined,
    kept_by_leaf,
    scopes_beside,
)
from pykueue.scheduling.topology.profiles import Profiles
from pykueue.scheduling.topology.room import Room, thinned
from pykueue.scheduling.topology.search import Choice, Domain, Search, Shares
from pykueue.scheduling.topology.tally import Shape, Tally
from pykueue.scheduling.topology.tied import Reach, reach_of, seat_tied
from pykueue.scheduling.trial import Trial

Confinement: TypeAlias = Mapping[str, Mapping[str, str]]
"""By pod set, node labels that its affinity holds it to."""

_NO_CAP = 1 << 62


class NoRoom(Exception):
    def __init__(self, part: Part, tally: Tally, wanted: int, only: Domain | None = None) -> None:
        self.part, self.tally, self.wanted, self.only = part, tally, wanted, only

    def misfit(self, company: Company) -> Misfit:
        """Call this before the draft's trial ends."""
        part, ask = self.part, self.part.ask
        misfit = explain(part.name, self.tally, self.wanted, ask.level, ask.required, self.only)
        return misfit.under(part.profile, sorted(company.barred(part.profile)))


class Draft:
    def __init__(
        self,
        forest: Forest,
        profiles: Profiles,
        company: Company,
        empty: bool,
        trial: Trial,
        fills_gaps: bool,
        confinement: Confinement,
    ) -> None:
        self._trial = trial
        self._forest, self._profiles, self._company = forest, profiles, company
        self._empty, self._fills_gaps, self._confinement = empty, fills_gaps, confinement
        # Not yet in the ledger: often nothing follows.
        self._chosen: list[tuple[Part, Shares, Sequence[int] | None]] = []

    def fits_by_node(self, part: Part) -> list[int]:
        return self._tally(part).on_nodes(range(len(part.tree.names)))

    def place(self, group: Sequence[Part]) -> dict[str, Placement]:
        """One pod set, or workers and then their leader."""
        if any(part.kept for part in group):
            anchor = anchor_of(group)
            return {part.name: joined(part, self._extend(part, anchor)) for part in group}
        if len(group) == 1:
            return {group[0].name: joined(group[0], self._start(group[0]))}
        workers, leader = group
        if self._are_particular(workers, leader):
            return self._place_in_turn(workers, leader)
        choice = self._search(workers, workers.pods, leader=leader.pod)
        assert choice.leader is not None
        beside = {choice.leader: 1}
        self._chosen.insert(0, (leader, beside, None))
        return {workers.name: joined(workers, choice.shares), leader.name: joined(leader, beside)}

    def _start(self, part: Part, scopes: Sequence[Domain | None] | None = None) -> Shares:
        if reach := self._reach(part, range(part.pods)):
            tried = scopes or self._scopes(part, part.pods, reach)
            return self._place_tied(part, range(part.pods), reach, tried)
        return self._search(part, part.pods, scopes or [None]).shares

    def _are_particular(self, workers: Part, leader: Part) -> bool:
        """A tally with a leader knows only what each node could take by itself."""
        return bool(
            workers.wide_limits
            or self._company.keys_between(workers.profile.traits, leader.profile.traits)
            or any(p.profile.has_own_claims or self._caps(p) for p in (workers, leader))
        )

    def _place_in_turn(self, workers: Part, leader: Part) -> dict[str, Placement]:
        """In the first domain that holds both, whichever of the two chooses first."""
        self._post()
        mark = self._trial.savepoint()
        self._start(workers)  # if they do not fit by themselves, this raises with the figures
        self._undo(mark)
        for scope in self._scopes(workers, workers.pods):
            for parts in ((leader, workers), (workers, leader)):
                try:
                    return {part.name: joined(part, self._start(part, [scope])) for part in parts}
                except (NoRoom, Unplaceable):
                    self._undo(mark)
        level = workers.tree.levels[workers.ask.level]
        raise Unplaceable(
            f"there is no room{f' in one {level}' * workers.ask.required} for both its "
            f"{workers.pods} pods and their leader, where their volumes and anti-affinity allow",
            for_want_of_room=True,
        )

    def _extend(self, part: Part, anchor: int | None) -> Shares:
        """Places for the pods that have none, in the required domain of those that do."""
        ranks = part.ranks or range(part.kept_pods, part.pods)
        if not ranks:
            return {}
        scopes = scopes_beside(part, anchor)
        if reach := self._reach_of_missing(part, ranks):
            return self._place_tied(part, ranks, reach, scopes)
        shares: Counter[int] = Counter()
        while missing := len(ranks) - shares.total():
            broken = broken_slice(part, shares, missing)
            if broken is None:
                shares.update(self._search(part, missing, scopes).shares)
            else:
                domain, pods = broken
                inner = tuple(
                    x for x in part.ask.layers if x.level > domain.level and not pods % x.size
                )
                piece = part._replace(ask=part.ask._replace(layers=inner))
                shares.update(self._search(piece, pods, [domain]).shares)
        return shares

    def _search(
        self,
        part: Part,
        pods: int,
        scopes: Sequence[Domain | None] = (None,),
        leader: PodShape | None = None,
    ) -> Choice:
        """In the first scope that has room. None stands for wherever the request allows."""
        whole = tally = self._tally(part, part.ask.layers, leader)
        fills_gaps, limits = self._fills_gaps and part.ask.unconstrained, part.wide_limits
        for scope in scopes:
            for level, ask in _steps(part.ask, scope) if limits else [(None, part.ask)]:
                tally = thinned(whole, limits, level) if limits else whole
                search = Search(tally, pods, fills_gaps)
                if choice := search.within(scope) if scope else search.anywhere(ask):
                    self._chosen.append((part, choice.shares, tally.caps))
                    return choice
        raise NoRoom(part, tally, pods, scopes[-1])

    def _tally(
        self, part: Part, layers: tuple[Layer, ...] = (), leader: PodShape | None = None
    ) -> Tally:
        """What each domain can take of a pod set. Every kind of placement starts from this."""
        caps = self._caps(part)
        tally = self._forest.tally(part.tree, Shape(part.pod, layers, leader, self._empty))
        return Tally(part.tree, tally.shape, caps) if caps else tally

    def _caps(self, part: Part) -> list[int] | None:
        """Zero for the nodes that affinity or anti-affinity rules out. None if there are none."""
        self._post()
        tree, barred = part.tree, self._company.barred(part.profile)
        confined = self._confinement.get(part.name, EMPTY)
        out = [at for key, values in barred.items() for at in tree.labelled(key, values)]
        for key, value in confined.items():
            out += set(range(len(tree.names))).difference(tree.labelled(key, [value]))
        caps = [_NO_CAP] * len(tree.names) if out else []
        for position in out:
            caps[position] = 0
        return caps or None

    # Pods with volumes of their own

    def _reach(self, part: Part, ranks: Sequence[int]) -> Reach:
        profile = part.profile
        if not profile.has_own_claims:
            return {}
        if len(ranks) > part.kept_pods + sum(self._tally(part).pods[0]):
            return {}  # they fit nowhere, so their claims need no look
        ties = {rank: self._profiles.ties(profile, profile.own_claims(rank)) for rank in ranks}
        return reach_of(ties, part.tree, part.tree.sieve(part.pod.nodes))

    def _reach_of_missing(self, part: Part, ranks: Sequence[int]) -> Reach:
        if part.gap is None:
            return self._reach(part, ranks)
        # Any rank may have been on the failed node: take those that the other places cannot serve.
        reach = self._reach(part, range(part.pods))
        distinct = {id(nodes): nodes for nodes in reach.values()}
        leaves = {key: list(map(part.tree.leaf_of, nodes)) for key, nodes in distinct.items()}
        seated = seat(
            {rank: leaves[id(nodes)] for rank, nodes in reach.items()}, kept_by_leaf(part)
        )
        return dict(zip(ranks, (reach[r] for r in reach if r not in seated), strict=False))

    def _scopes(self, part: Part, pods: int, reach: Reach = EMPTY) -> Iterator[Domain | None]:
        """The domains to try, as a search would rank them, of those that the volumes allow."""
        ask, tree, fewest = part.ask, part.tree, min(reach.values(), key=len, default=())
        search = Search(self._tally(part), pods, fills_gaps=False)
        widest = ask.level if ask.required or ask.unconstrained else 0
        holders = [list(search.holders(level)) for level in range(ask.level, widest - 1, -1)]
        for domains in filter(None, holders):
            possible = {tree.ancestor(tree.leaf_of(at), domains[0].level) for at in fewest}
            yield from (each for each in domains if not reach or each.position in possible)
        if not ask.required:
            yield None

    def _place_tied(
        self, part: Part, ranks: Sequence[int], reach: Reach, scopes: Iterable[Domain | None]
    ) -> Shares:
        """In the order of the ranks, so that scaling down drops the right places."""
        tree, untied, fits = part.tree, len(ranks) - len(reach), self.fits_by_node(part)
        mark = self._trial.savepoint()
        for scope in scopes:
            nodes = tree.nodes(tree.leaves(*scope)) if scope else range(len(tree.names))
            room = Room(tree, fits, part.wide_limits)
            seats = seat_tied(reach, room, nodes)
            if seats is None:
                continue
            self._take(part, room.taken)
            try:
                rest = Counter(self._search(part, untied, [scope]).shares if untied else {})
            except NoRoom:
                self._undo(mark)
                continue
            others = rest.elements()
            return Counter(tree.leaf_of(seats[n]) if n in seats else next(others) for n in ranks)
        where = f" in one {tree.levels[part.ask.level]}" if part.ask.required else ""
        raise Unplaceable(
            f"there is no room{where} for {len(ranks)} pods, of which {len(reach)} must be "
            "on nodes that can reach their bound volumes",
            for_want_of_room=True,
        )

    # What the draft has taken so far

    def _post(self) -> None:
        chosen, self._chosen = self._chosen, []
        for part, shares, caps in chosen:
            tree = part.tree
            if tree.width(tree.lowest) == len(tree.names):
                self._take(part, shares)
            else:
                tally = self._forest.tally(tree, Shape(part.pod, empty=self._empty))
                self._take(part, _packed(tally, shares, caps))

    def _take(self, part: Part, by_node: Mapping[int, int]) -> None:
        each, traits = {**part.requests, **part.profile.ports}, part.profile.traits
        entries = [
            Entry(Account.TRIAL, part.tree.names[position], each, pods, traits)
            for position, pods in by_node.items()
        ]
        self._forest.try_out(self._trial, entries, +1)

    def _undo(self, mark: int) -> None:
        self._trial.roll_back(mark)
        self._chosen.clear()


def _steps(ask: Ask, scope: Domain | None) -> list[tuple[int | None, Ask]]:
    """A request as searches within the domains of one level each, and then in the whole tree."""
    if scope or ask.required:
        return [(scope.level if scope else ask.level, ask)]
    levels = () if ask.unconstrained else range(ask.level, -1, -1)
    return [*((at, ask._replace(level=at, required=True)) for at in levels), (None, ask)]


def _packed(tally: Tally, shares: Shares, caps: Sequence[int] | None) -> Counter[int]:
    """Nodes for the pods of each leaf, from the fullest, which leaves the most to later sets."""
    tree, by_node = tally.tree, Counter[int]()
    for leaf, pods in shares.items():
        nodes = tree.children(tree.lowest, leaf)
        for fit, position in sorted(zip(tally.on_nodes(nodes), nodes, strict=True)):
            by_node[position] = min(pods, fit, caps[position] if caps else fit)
            pods -= by_node[position]
        by_node[position] += pods  # if a leader was packed where it takes more than it had to
    return +by_node
