"""The placement of one Workload's pod sets, each of which sees what the earlier ones took."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pykueue.api.quantity import Amounts
from pykueue.api.records.workload import Workload
from pykueue.api.topology_assignment import Placement, Share
from pykueue.api.volumes import seat, stateful_set_key
from pykueue.scheduling.topology.ask import Ask, Layer, PodShape, Unplaceable
from pykueue.scheduling.topology.forest import Forest
from pykueue.scheduling.topology.ledger import Account, Entry
from pykueue.scheduling.topology.misfit import Misfit, explain
from pykueue.scheduling.topology.search import Choice, Domain, Search, Shares
from pykueue.scheduling.topology.tally import Shape, Tally
from pykueue.scheduling.topology.tied import Reach, Volumes, seat_tied
from pykueue.scheduling.topology.tree import Tree


class Part(NamedTuple):
    """A pod set that needs places."""

    name: str
    tree: Tree
    ask: Ask
    pod: PodShape
    requests: Amounts
    pods: int  # in all
    kept: tuple[Share, ...] = ()  # the places that it has already
    gap: int | None = None  # where in `kept` a failed node was
    ranks: Sequence[int] = ()  # those that lack a place, if not the last

    @property
    def kept_pods(self) -> int:
        return sum(pods for _, pods in self.kept)


class NoRoom(Exception):
    def __init__(self, part: Part, tally: Tally, wanted: int, only: Domain | None = None) -> None:
        self.part, self.tally, self.wanted, self.only = part, tally, wanted, only

    def misfit(self) -> Misfit:
        """Ask before the draft is discarded."""
        ask = self.part.ask
        return explain(self.part.name, self.tally, self.wanted, ask.level, ask.required, self.only)


class Draft:
    def __init__(
        self, forest: Forest, volumes: Volumes, workload: Workload, empty: bool, fills_gaps: bool
    ) -> None:
        self._forest, self._volumes, self._workload = forest, volumes, workload
        self._empty, self._fills_gaps = empty, fills_gaps
        self._chosen: list[tuple[Part, Shares]] = []  # not yet in the ledger: often nothing follows
        self._posted: list[Entry] = []

    def discard(self) -> None:
        self._undo(0)

    def place(self, group: Sequence[Part]) -> dict[str, Placement]:
        """One pod set, or workers and then their leader."""
        if any(part.kept for part in group):
            anchor = _anchor(group)
            return {part.name: _joined(part, self._extend(part, anchor)) for part in group}
        if len(group) == 1:
            return {group[0].name: _joined(group[0], self._start(group[0]))}
        workers, leader = group
        choice = self._search(workers, workers.pods, leader=leader.pod)
        assert choice.leader is not None
        beside = self._take(leader, {choice.leader: 1})
        return {workers.name: _joined(workers, choice.shares), leader.name: _joined(leader, beside)}

    def _start(self, part: Part) -> Shares:
        if reach := self._reach(part, range(part.pods)):
            return self._place_tied(part, range(part.pods), reach, self._scopes(part, reach))
        return self._search(part, part.pods).shares

    def _extend(self, part: Part, anchor: int | None) -> Shares:
        """Places for the pods that have none, in the required domain of those that do."""
        ranks = part.ranks or range(part.kept_pods, part.pods)
        if not ranks:
            return {}
        scopes = _scopes_beside(part, anchor)
        if reach := self._reach_of_missing(part, ranks):
            return self._place_tied(part, ranks, reach, scopes)
        shares: Counter[int] = Counter()
        while missing := len(ranks) - shares.total():
            broken = _broken_slice(part, shares, missing)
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
        tally = self._tally(part, part.ask.layers, leader)
        search = Search(tally, pods, self._fills_gaps and part.ask.unconstrained)
        for scope in scopes:
            if choice := search.within(scope) if scope else search.anywhere(part.ask):
                self._take(part, choice.shares)
                return choice
        raise NoRoom(part, tally, pods, scopes[-1])

    def _tally(
        self, part: Part, layers: tuple[Layer, ...] = (), leader: PodShape | None = None
    ) -> Tally:
        self._post()
        return self._forest.tally(part.tree, Shape(part.pod, layers, leader, self._empty))

    # Pods with bound volumes

    def _reach(self, part: Part, ranks: Sequence[int]) -> Reach:
        if not stateful_set_key(self._workload):
            return {}
        if len(ranks) > part.kept_pods + sum(self._tally(part).pods[0]):
            return {}  # they fit nowhere, so their claims need no look
        return self._volumes.reach(
            self._workload, ranks, part.tree, part.tree.sieve(part.pod.nodes)
        )

    def _reach_of_missing(self, part: Part, ranks: Sequence[int]) -> Reach:
        if part.gap is None:
            return self._reach(part, ranks)
        # Any rank may have been on the failed node: take those that the other places cannot serve.
        reach = self._reach(part, range(part.pods))
        seated = seat(reach, _by_leaf(part))
        return dict(zip(ranks, (reach[r] for r in reach if r not in seated), strict=False))

    def _scopes(self, part: Part, reach: Reach) -> Iterator[Domain | None]:
        """The domains to try, as a search would rank them, of those that the volumes allow."""
        ask, fewest = part.ask, min(reach.values(), key=len)
        search = Search(self._tally(part), part.pods, fills_gaps=False)
        widest = ask.level if ask.required or ask.unconstrained else 0
        holders = [list(search.holders(level)) for level in range(ask.level, widest - 1, -1)]
        for domains in filter(None, holders):
            possible = {part.tree.ancestor(leaf, domains[0].level) for leaf in fewest}
            yield from (domain for domain in domains if domain.position in possible)
        if not ask.required:
            yield None

    def _place_tied(
        self, part: Part, ranks: Sequence[int], reach: Reach, scopes: Iterable[Domain | None]
    ) -> Shares:
        """In the order of the ranks, so that scaling down drops the right places."""
        tree, untied = part.tree, len(ranks) - len(reach)
        for scope in scopes:
            leaves = tree.leaves(*scope) if scope else range(tree.width(tree.lowest))
            seats = seat_tied(reach, self._tally(part), leaves)
            if seats is None:
                continue
            mark = len(self._posted)
            self._take(part, Counter(seats.values()))
            try:
                rest = Counter(self._search(part, untied, [scope]).shares if untied else {})
            except NoRoom:
                self._undo(mark)
                continue
            others = rest.elements()
            return Counter(seats[rank] if rank in seats else next(others) for rank in ranks)
        where = f" in one {tree.levels[part.ask.level]}" if part.ask.required else ""
        raise Unplaceable(
            f"there is no room{where} for {len(ranks)} pods, of which {len(reach)} must be "
            "on nodes that can reach their bound volumes"
        )

    # What the draft has taken so far

    def _take(self, part: Part, shares: Shares) -> Shares:
        self._chosen.append((part, shares))
        return shares

    def _post(self) -> None:
        for part, shares in self._chosen:
            tree, allowed = part.tree, part.tree.sieve(part.pod.nodes).allowed
            nodes = (tree.names[allowed.index(1, tree.starts[-1][leaf])] for leaf in shares)
            pairs = zip(nodes, shares.values(), strict=True)
            entries = [Entry(Account.TRIAL, node, part.requests, pods) for node, pods in pairs]
            self._forest.post(entries, +1)
            self._posted += entries
        self._chosen.clear()

    def _undo(self, mark: int) -> None:
        self._forest.post(self._posted[mark:], -1)
        del self._posted[mark:]


def _by_leaf(part: Part) -> Counter[int]:
    found = ((part.tree.find(values), pods) for values, pods in part.kept)
    return Counter({leaf: pods for leaf, pods in found if leaf is not None})


def _anchor(group: Sequence[Part]) -> int | None:
    """A leaf that the group has pods in."""
    found = (part.tree.find(values) for part in group for values, _ in part.kept)
    return next((leaf for leaf in found if leaf is not None), None)


def _scopes_beside(part: Part, anchor: int | None) -> Sequence[Domain | None]:
    ask = part.ask
    if anchor is None:
        if ask.required:
            raise Unplaceable("the nodes of its other pods have left the topology")
        return [None]
    near = [Domain(at, part.tree.ancestor(anchor, at)) for at in range(ask.level, -1, -1)]
    if ask.required:
        return near[:1]
    return [None] if ask.unconstrained or part.gap is not None else [*near, None]


def _broken_slice(part: Part, added: Counter[int], missing: int) -> tuple[Domain, int] | None:
    """The narrowest domain with part of a slice, and how many of the missing pods must join it."""
    for level, size in reversed(part.ask.layers):
        held: Counter[int] = Counter()
        for leaf, pods in (_by_leaf(part) + added).items():
            held[part.tree.ancestor(leaf, level)] += pods
        partial = [domain for domain in sorted(held) if held[domain] % size]
        for domain in partial:
            if (held[domain] + missing) % size == 0 and part.gap is not None:
                return Domain(level, domain), missing
        if partial:
            return Domain(level, partial[0]), min(missing, -held[partial[0]] % size)
    return None


def _joined(part: Part, shares: Shares) -> Placement:
    """New places go last, or where the failed node was, so that the other ranks keep theirs."""
    levels = part.tree.named_levels
    new = [(part.tree.values(leaf, levels), pods) for leaf, pods in shares.items()]
    gap = len(part.kept) if part.gap is None else part.gap
    merged: dict[tuple[str, ...], int] = {}
    for values, pods in (*part.kept[:gap], *new, *part.kept[gap:]):
        merged[values] = merged.get(values, 0) + pods
    return Placement(levels, tuple(merged.items()))
