"""The arithmetic of quota in a tree of cohorts and ClusterQueues.

Each flavor and resource is counted by itself, in exact integers. A node's *subtree quota* is its
nominal quota and all that its children lend it. A `lendingLimit` keeps part of that *guaranteed* to
the node, and the rest is lent to its parent. Usage fills the guaranteed part first, and only what
goes beyond it counts against the parent. So a node can get its unused guaranteed quota, and what
its parent can get, but no more than its `borrowingLimit` allows.

For example, A has 10 CPUs and lends at most 4, and B has 6 with no limit. Their cohort's subtree
quota is 4 + 6 = 10. While A uses 7, of which 6 are guaranteed, the cohort's usage is 1. B can then
get 9, and so can A.

A cohort's usage depends only on the usage of the ClusterQueues below it, and not on the order of
the charges. A `Trial` relies on that.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import ceil
from typing import Literal, NamedTuple, TypeAlias

from pykueue.api.objects import EMPTY
from pykueue.api.records.queues import Quota, ResourceGroup, quotas_by_flavor_resource
from pykueue.api.records.workload import Usage

FlavorResource: TypeAlias = tuple[str, str]
"""The name of a flavor and the name of a resource. Variables of this type are called `fr`."""

INFINITE_SHARE = 2**63 - 1


class Share(NamedTuple):
    """The fair sharing value of a node. A lower one is admitted sooner and preempted later."""

    zero_weight: bool = False  # It borrows with a weight of zero, which exceeds any value.
    value: float = 0

    @property
    def rounded(self) -> int:
        """The value as `status.fairSharing.weightedShare` shows it."""
        return INFINITE_SHARE if self.zero_weight else min(ceil(self.value), INFINITE_SHARE)


NO_SHARE = Share()


class Withheld(NamedTuple):
    """Unused quota that the `lendingLimit` of a ClusterQueue or a cohort keeps from the others."""

    kind: str
    name: str
    amount: int


class Limit(NamedTuple):
    """A setting that keeps a request from fitting."""

    field: Literal["nominalQuota", "borrowingLimit"]
    kind: str  # ClusterQueue or Cohort
    name: str
    amount: int  # The nominalQuota of a cohort includes that of everything below it.
    lacking: int  # By how much the request passes it.
    withheld: tuple[Withheld, ...] = ()  # Parts of a nominalQuota, the largest first.


class QuotaNode:
    """A cohort, or the quota of a ClusterQueue."""

    kind = "Cohort"

    def __init__(self, name: str) -> None:
        self.name = name
        self.weight = 1.0
        self.quotas: dict[FlavorResource, Quota] = {}
        # For a cohort, this is what its children use beyond their guaranteed quota.
        self.usage: dict[FlavorResource, int] = {}
        # The parent that its object names, and the nodes that name it. These may form a cycle.
        self.named_parent: QuotaNode | None = None
        self.children: dict[QuotaNode, None] = {}

        # `recompute` derives the rest. If a tree has a cycle or is too deep, no `parent` is set.
        self.parent: QuotaNode | None = None
        self.height = 0  # A ClusterQueue's is 0.
        # Its nominal quota, and all that its children lend.
        self.subtree_quota: dict[FlavorResource, int] = {}
        # The part of that which its lending limit keeps from its parent.
        self.guaranteed: dict[FlavorResource, int] = {}
        # Its subtree quota and its borrowing limit together, where it has such a limit.
        self._borrowing_cap: dict[FlavorResource, int] = {}
        self._lendable: dict[str, int] | None = None

    def set_quotas(self, groups: Iterable[ResourceGroup]) -> None:
        self.quotas = quotas_by_flavor_resource(groups)

    def recompute(self, parent: "QuotaNode | None", children: Iterable["QuotaNode"]) -> None:
        """Derive this node's totals afresh. Those of its children must be up to date."""
        self.parent, self.height, self._lendable = parent, 0, None
        self.subtree_quota = {fr: quota.nominal for fr, quota in self.quotas.items()}
        if self.kind == "Cohort":
            self.usage = {}
        for child in children:
            self.height = max(self.height, child.height + 1)
            for fr, amount in child.subtree_quota.items():
                self.subtree_quota[fr] = (
                    self.subtree_quota.get(fr, 0) + amount - child.guaranteed.get(fr, 0)
                )
            for fr, amount in child.usage.items():
                beyond = max(0, amount - child.guaranteed.get(fr, 0))
                self.usage[fr] = self.usage.get(fr, 0) + beyond
        self.guaranteed, self._borrowing_cap = {}, {}
        if parent is None:
            return
        for fr, quota in self.quotas.items():
            if quota.lending_limit is not None:
                self.guaranteed[fr] = max(0, self.subtree_quota[fr] - quota.lending_limit)
            if quota.borrowing_limit is not None:
                self._borrowing_cap[fr] = self.subtree_quota[fr] + quota.borrowing_limit

    def path(self) -> Iterator["QuotaNode"]:
        """Yield this node and then each of its ancestors."""
        node: QuotaNode | None = self
        while node:
            yield node
            node = node.parent

    def root(self) -> "QuotaNode":
        node = self
        while node.parent:
            node = node.parent
        return node

    def subtree(self) -> list["QuotaNode"]:
        """Return this node and all below it, each parent before its children."""
        nodes, seen = [self], {self}
        for node in nodes:
            nodes += [child for child in node.children if child not in seen]
            seen.update(node.children)
        return nodes

    def charge(self, usage: Usage, sign: int = 1) -> None:
        """Add usage (+1) to this node and its ancestors, or take it off (-1).

        Only the WorkloadCache calls this directly. Any other change goes through a Trial.
        """
        for fr, amount in usage.items():
            node: QuotaNode | None = self
            amount *= sign
            while node and amount:
                before = node.usage.get(fr, 0)
                node.usage[fr] = before + amount
                if guaranteed := node.guaranteed.get(fr):  # Only the change above this goes up.
                    amount = max(0, before + amount - guaranteed) - max(0, before - guaranteed)
                node = node.parent

    @contextmanager
    def without_borrowing(self) -> Iterator[None]:
        """Give this node a borrowing limit of zero for the length of a `with` block."""
        caps, self._borrowing_cap = self._borrowing_cap, self.subtree_quota
        try:
            yield
        finally:
            self._borrowing_cap = caps

    def unused_guaranteed(self, fr: FlavorResource) -> int:
        return max(0, self.guaranteed.get(fr, 0) - self.usage.get(fr, 0))

    def available(self, fr: FlavorResource) -> int:
        """Return how much more this node could use now, borrowing included."""
        return max(0, self.headroom(fr))

    def is_overdrawn(self, fr: FlavorResource) -> bool:
        """Say whether usage is past a limit of this node or above it, as after a cut in quota."""
        return self.headroom(fr) < 0

    def headroom(self, fr: FlavorResource) -> int:
        """Return what `available` does, or a negative amount if the node is overdrawn."""
        used = self.usage.get(fr, 0)
        if self.parent is None:
            return self.subtree_quota.get(fr, 0) - used
        room = self.parent.headroom(fr)
        if self.guaranteed:
            room += self.unused_guaranteed(fr)
        cap = self._borrowing_cap.get(fr)
        return room if cap is None else min(room, cap - used)

    def potential_available(self, fr: FlavorResource) -> int:
        """Return how much this node could use if nothing ran anywhere."""
        if self.parent is None:
            return self.subtree_quota.get(fr, 0)
        room = self.guaranteed.get(fr, 0) + self.parent.potential_available(fr)
        return min(room, self._borrowing_cap.get(fr, room))

    def has_room(self, usage: Usage) -> bool:
        return all(amount <= 0 or amount <= self.headroom(fr) for fr, amount in usage.items())

    def borrows(self, fr: FlavorResource, more: int = 0) -> bool:
        """Say whether usage, with `more` added, is over the subtree quota."""
        return self.usage.get(fr, 0) + more > self.subtree_quota.get(fr, 0)

    def borrows_any(self, frs: Iterable[FlavorResource]) -> bool:
        return any(self.usage.get(fr, 0) > self.subtree_quota.get(fr, 0) for fr in frs)

    def nearest_covering(self, fr: FlavorResource, amount: int) -> "QuotaNode":
        """Return the nearest node on the path whose subtree quota has room, or else the root."""
        node = self
        while node.parent and node.borrows(fr, amount):
            amount -= node.unused_guaranteed(fr)
            node = node.parent
        return node

    def share(self, change: Usage = EMPTY, sign: int = 1) -> Share:
        """Return the dominant resource share, divided by the weight.

        That is the most that it borrows of any resource, in thousandths of what its parent could
        lend. It is as if this node's usage had `change` added (+1) or taken off (-1).
        """
        if self.parent is None:
            return NO_SHARE
        borrowed: dict[str, int] = {}
        for fr, total in self.subtree_quota.items():
            if (over := self.usage.get(fr, 0) + sign * change.get(fr, 0) - total) > 0:
                _, resource = fr
                borrowed[resource] = borrowed.get(resource, 0) + over
        if not borrowed:
            return NO_SHARE
        lendable, ratio = self.parent.lendable(), 0.0
        for name, amount in borrowed.items():
            if lendable[name]:
                ratio = max(ratio, amount * 1000 / lendable[name])
        if self.weight:
            return Share(False, ratio / self.weight)
        return Share(zero_weight=ratio > 0, value=ratio)

    def lendable(self) -> dict[str, int]:
        """Return how much of each resource, over all flavors, this cohort's children could get."""
        if self._lendable is None:
            lendable: dict[str, int] = {}
            for fr in self.root().subtree_quota:
                _, resource = fr
                lendable[resource] = lendable.get(resource, 0) + self.potential_available(fr)
            self._lendable = lendable
        return self._lendable

    def limits_passed(self, fr: FlavorResource, amount: int, when_empty: bool) -> list[Limit]:
        """Return the settings that keep a request from fitting, now or if nothing ran.

        The one that it passes by most comes first, since that gives the amount which is free.
        """

        def used(node: QuotaNode) -> int:
            return 0 if when_empty else node.usage.get(fr, 0)

        def unused_guaranteed(node: QuotaNode) -> int:
            return max(0, node.guaranteed.get(fr, 0) - used(node))

        limits, path = [], list(self.path())
        for node in path:
            cap = node._borrowing_cap.get(fr)
            if cap is not None and (lacking := used(node) + amount - cap) > 0:
                if node._borrowing_cap is node.subtree_quota:  # See `without_borrowing`.
                    limits.append(Limit("nominalQuota", node.kind, node.name, cap, lacking))
                else:
                    setting = cap - node.subtree_quota[fr]
                    limits.append(Limit("borrowingLimit", node.kind, node.name, setting, lacking))
            amount -= unused_guaranteed(node)
        root = path[-1]
        if (lacking := used(root) + amount - root.subtree_quota.get(fr, 0)) > 0:
            nodes = root.subtree()
            total = sum(node.quotas[fr].nominal for node in nodes if fr in node.quotas)
            others = (node for node in nodes if unused_guaranteed(node) and node not in path)
            withheld = [Withheld(node.kind, node.name, unused_guaranteed(node)) for node in others]
            withheld.sort(key=lambda each: (-each.amount, each.name))
            limits.append(
                Limit("nominalQuota", root.kind, root.name, total, lacking, tuple(withheld))
            )
        return sorted(limits, key=lambda limit: -limit.lacking)
