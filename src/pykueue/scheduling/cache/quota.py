"""The arithmetic of quota in a tree of cohorts and ClusterQueues.

A node keeps what its lending limit withholds, and pools the rest of its quota in its parent.
Usage fills the kept part first, and only what spills over counts against the parent.
"""

from collections.abc import Iterable, Iterator
from math import ceil
from typing import Literal, NamedTuple, TypeAlias

from pykueue.api.records.queues import Quota, ResourceGroup, quotas_by_flavor_resource
from pykueue.api.records.workload import Usage

FlavorResource: TypeAlias = tuple[str, str]
"""A flavor and a resource."""

INFINITE_SHARE = 2**63 - 1


class Share(NamedTuple):
    """How much a node borrows. A lower one is served sooner, and a higher one preempted sooner."""

    zero_weight: bool = False  # it borrows with a weight of zero, which outdoes any number
    value: float = 0

    @property
    def rounded(self) -> int:
        return INFINITE_SHARE if self.zero_weight else min(ceil(self.value), INFINITE_SHARE)


class Limit(NamedTuple):
    """The setting that keeps a request from fitting."""

    field: Literal["nominalQuota", "borrowingLimit", "lendingLimit"]
    kind: str  # ClusterQueue or Cohort, whose nominal quota takes in all that is pooled below it
    name: str
    amount: int


class QuotaNode:
    kind = "Cohort"

    def __init__(self, name: str) -> None:
        self.name = name
        self.weight = 1.0
        self.quotas: dict[FlavorResource, Quota] = {}
        self.usage: dict[FlavorResource, int] = {}
        # The parent that it names, and those that name it. These links may form a cycle.
        self.named_parent: QuotaNode | None = None
        self.children: dict[QuotaNode, None] = {}
        # The rest is derived by `total_up`.
        self.parent: QuotaNode | None = None
        self.height = 0
        self.subtree_quota: dict[
            FlavorResource, int
        ] = {}  # its own quota, and what its children pool
        self.guaranteed: dict[FlavorResource, int] = {}
        self._borrowing_cap: dict[FlavorResource, int] = {}
        self._lendable: dict[str, int] | None = None

    def set_quotas(self, groups: Iterable[ResourceGroup]) -> None:
        self.quotas = quotas_by_flavor_resource(groups)

    def recompute(self, parent: "QuotaNode | None", children: Iterable["QuotaNode"]) -> None:
        """Derive the totals afresh. The children's must be up to date."""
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
                spilled = max(0, amount - child.guaranteed.get(fr, 0))
                self.usage[fr] = self.usage.get(fr, 0) + spilled
        self.guaranteed, self._borrowing_cap = {}, {}
        for fr, quota in self.quotas.items() if parent else ():
            if quota.lending_limit is not None:
                self.guaranteed[fr] = max(0, self.subtree_quota[fr] - quota.lending_limit)
            if quota.borrowing_limit is not None:
                self._borrowing_cap[fr] = self.subtree_quota[fr] + quota.borrowing_limit

    def path(self) -> Iterator["QuotaNode"]:
        """Itself, then each ancestor."""
        node: QuotaNode | None = self
        while node:
            yield node
            node = node.parent

    def subtree(self) -> list["QuotaNode"]:
        """Itself and all below it, each parent before its children."""
        nodes, seen = [self], {self}
        for node in nodes:
            nodes += [child for child in node.children if child not in seen]
            seen.update(node.children)
        return nodes

    def charge(self, usage: Usage, sign: int = 1) -> None:
        for fr, amount in usage.items():
            node: QuotaNode | None = self
            amount *= sign
            while node and amount:
                before = node.usage.get(fr, 0)
                node.usage[fr] = before + amount
                if kept := node.guaranteed.get(fr):
                    amount = max(0, before + amount - kept) - max(0, before - kept)
                node = node.parent

    def unused_guaranteed(self, fr: FlavorResource) -> int:
        return max(0, self.guaranteed.get(fr, 0) - self.usage.get(fr, 0))

    def available(self, fr: FlavorResource) -> int:
        """What it could take now, borrowing included."""
        return max(0, self._headroom(fr))

    def is_overdrawn(self, fr: FlavorResource) -> bool:
        return self._headroom(fr) < 0

    def _headroom(self, fr: FlavorResource) -> int:
        used = self.usage.get(fr, 0)
        if self.parent is None:
            return self.subtree_quota.get(fr, 0) - used
        room = self.parent._headroom(fr)
        if self.guaranteed:
            room += self.unused_guaranteed(fr)
        cap = self._borrowing_cap.get(fr)
        return room if cap is None else min(room, cap - used)

    def potential_available(self, fr: FlavorResource) -> int:
        """What it could take if nothing ran anywhere."""
        if self.parent is None:
            return self.subtree_quota.get(fr, 0)
        room = self.guaranteed.get(fr, 0) + self.parent.potential_available(fr)
        return min(room, self._borrowing_cap.get(fr, room))

    def has_room(self, usage: Usage) -> bool:
        return all(amount <= self.available(fr) for fr, amount in usage.items())

    def borrows(self, fr: FlavorResource, more: int = 0) -> bool:
        return self.usage.get(fr, 0) + more > self.subtree_quota.get(fr, 0)

    def borrows_any(self, frs: Iterable[FlavorResource]) -> bool:
        return any(self.usage.get(fr, 0) > self.subtree_quota.get(fr, 0) for fr in frs)

    def nearest_covering(self, fr: FlavorResource, amount: int) -> "QuotaNode":
        """The nearest node whose own total would cover the request, or else the root."""
        node = self
        while node.parent and node.borrows(fr, amount):
            amount -= node.unused_guaranteed(fr)
            node = node.parent
        return node

    def share(self) -> Share:
        """Its largest borrowing, in thousandths of what its parent could lend, by its weight."""
        if self.parent is None:
            return Share()
        borrowed: dict[str, int] = {}
        for fr, total in self.subtree_quota.items():
            if (excess := self.usage.get(fr, 0) - total) > 0:
                borrowed[fr[1]] = borrowed.get(fr[1], 0) + excess
        if not borrowed:
            return Share()
        lendable = self.parent.lendable()
        ratio = max(
            (amount * 1000 / lendable[name] for name, amount in borrowed.items() if lendable[name]),
            default=0,
        )
        return Share(False, ratio / self.weight) if self.weight else Share(ratio > 0, ratio)

    def lendable(self) -> dict[str, int]:
        if self._lendable is None:
            *_, root = self.path()
            lendable: dict[str, int] = {}
            for fr in root.subtree_quota:
                lendable[fr[1]] = lendable.get(fr[1], 0) + self.potential_available(fr)
            self._lendable = lendable
        return self._lendable

    def binding_limit(self, fr: FlavorResource, amount: int, when_empty: bool) -> Limit:
        """Why a request does not fit now, or would not even if nothing ran."""

        def used(node: QuotaNode) -> int:
            return 0 if when_empty else node.usage.get(fr, 0)

        def withheld(node: QuotaNode) -> int:
            return max(0, node.guaranteed.get(fr, 0) - used(node))

        path = list(self.path())
        for node in path:
            cap = node._borrowing_cap.get(fr)
            if cap is not None and used(node) + amount > cap:
                return Limit("borrowingLimit", node.kind, node.name, cap - node.subtree_quota[fr])
            amount -= withheld(node)
        root = path[-1]
        others = [node for node in root.subtree() if node not in path and withheld(node)]
        if others and used(root) + amount <= root.subtree_quota[fr] + sum(map(withheld, others)):
            most = max(others, key=lambda node: (withheld(node), node.name))
            return Limit(
                "lendingLimit",
                most.kind,
                most.name,
                most.subtree_quota[fr] - most.guaranteed[fr],
            )
        return Limit("nominalQuota", root.kind, root.name, root.subtree_quota.get(fr, 0))
