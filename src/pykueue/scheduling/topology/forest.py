"""The trees and tallies of all flavors, kept true to the ledger."""

from collections.abc import Iterable

from pykueue.api.records.cluster import Node
from pykueue.api.records.queues import ResourceFlavor, Topology
from pykueue.api.topology_assignment import Values
from pykueue.scheduling.topology.ask import Unplaceable
from pykueue.scheduling.topology.ledger import Account, Entry, Ledger
from pykueue.scheduling.topology.tally import Shape, Tally
from pykueue.scheduling.topology.tree import Tree, path_of
from pykueue.scheduling.trial import Trial

MAX_TALLIES = 32  # for each flavor; the least recently used makes way


class Forest:
    def __init__(self) -> None:
        self.ledger = Ledger()
        self.flavors: dict[str, ResourceFlavor] = {}
        # Flavors in which something that did not fit may fit now.
        self.freed: set[str] = set()
        # Flavors in which pods, perhaps on the nodes of other flavors, have kept others out.
        self.hindered: set[str] = set()
        self._topologies: dict[str, Values] = {}
        self._trees: dict[str, Tree] = {}
        self._tallies: dict[str, dict[Shape, Tally]] = {}

    def levels(self, flavor: ResourceFlavor) -> Values:
        levels = self._topologies.get(flavor.topology or "")
        if not levels:
            raise Unplaceable(f"its Topology {flavor.topology} does not exist")
        return levels

    def tree(self, flavor: str) -> Tree:
        if flavor not in self._trees:
            levels = self.levels(self.flavors[flavor])
            self._trees[flavor] = Tree(flavor, levels, self.ledger, self.flavors)
            self._tallies[flavor] = {}
        return self._trees[flavor]

    def tally(self, tree: Tree, shape: Shape) -> Tally:
        """True until the ledger next changes."""
        tallies = self._tallies[tree.flavor.meta.name]
        if changed := tree.refresh():
            for each in list(tallies.values()):
                each.stale |= changed
                if each.is_outdated:
                    del tallies[each.shape]
        tally = tallies.pop(shape, None) or Tally(tree, shape)
        tally.refresh()
        tallies[shape] = tally
        if len(tallies) > MAX_TALLIES:
            del tallies[next(iter(tallies))]
        return tally

    def post(self, entries: Iterable[Entry], sign: int, frees: bool = False) -> None:
        for entry in entries:
            self.ledger.post(entry, sign)
            if frees and self.hindered and (entry.traits or entry.account is Account.CLAIM):
                self.free_hindered()
            for flavor, tree in self._trees.items():
                if tree.touch(entry.account, entry.where) and frees:
                    self.freed.add(flavor)

    def try_out(self, trial: Trial, entries: Iterable[Entry], sign: int) -> None:
        """Add or remove usage until the trial ends. That requeues no pending Workload."""
        for entry in entries:
            trial.apply(self._try_entry, entry, sign)

    def _try_entry(self, entry: Entry, sign: int) -> None:
        # The totals change last, so that an exception leaves them as they were.
        for tree in self._trees.values():
            tree.touch(entry.account, entry.where)
        self.ledger.post(entry, sign)

    def free_hindered(self) -> None:
        self.freed |= self.hindered
        self.hindered.clear()

    def set_node(self, name: str, new: Node | None) -> bool:
        """Returns whether anything that matters here has changed, which a heartbeat has not."""
        old = self.ledger.nodes.get(name)
        if old and new and old[1:] == new[1:] and old.meta.labels == new.meta.labels:
            self.ledger.nodes[name] = new  # so that the older record can be freed
            return False
        self.ledger.set_node(name, new)
        self.free_hindered()
        for flavor, tree in list(self._trees.items()):
            before, after = (path_of(node, tree.flavor, tree.levels) for node in (old, new))
            if before or after:
                self.freed.add(flavor)
                if not (old and new and before == after and tree.absorb(old, new)):
                    del self._trees[flavor], self._tallies[flavor]
        return True

    def set_flavor(self, name: str, new: ResourceFlavor | None) -> None:
        old = self.flavors.pop(name, None)
        if new:
            self.flavors[name] = new
        if (old and old[1:]) != (new and new[1:]):
            self.start_over()

    def set_topology(self, name: str, new: Topology | None) -> None:
        old = self._topologies.pop(name, None)
        if new:
            self._topologies[name] = new.levels
        if old != (new and new.levels):
            self.start_over()

    def start_over(self) -> None:
        """Every tree goes, since one flavor's Areas count in the trees of others."""
        self.freed.update(self._trees, (name for name, f in self.flavors.items() if f.topology))
        self._trees.clear()
        self._tallies.clear()
