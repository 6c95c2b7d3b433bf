"""How the usage of one flavor's resource will fall in a tree of cohorts, as Workloads end.

All the reservations of a tree read one outlook. It goes through the running Workloads in the order
of their ends, but only as far as it is asked to, and notes each node's usage after each. It starts
from the queues' lasting totals, so an open `Trial` does not affect it.

Beside a node's *usage* it keeps its *demand*, which is what the usage would be if each node below
used at least its own quota. A reservation never keeps a queue from that quota, so only what is free
beside the demand is sure to stay free.

For example, A and B have 8 GPUs each. A uses 10, and B uses 2. Their cohort's usage is 12, and its
demand is 10 + 8 = 18.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, pairwise
from math import inf
from operator import itemgetter
from typing import NamedTuple, cast

from pykueue.core.turns import yielding
from pykueue.scheduling.cache.state import ClusterQueueState, CohortTree, Ending
from pykueue.scheduling.quota import FlavorResource, QuotaNode

NOW = -inf
"""The start of a Workload that fits already."""
UNKNOWN = inf
"""The end of work without a time limit, and the start of a Workload that waits for such work."""


class _Load(NamedTuple):
    since: float
    usage: int
    demand: int


class Requester(NamedTuple):
    """The ClusterQueue of a Workload, and whether that Workload may borrow."""

    queue: ClusterQueueState
    may_borrow: bool


class _Limits(NamedTuple):
    """What a node keeps from its parent, and the most that it may use."""

    node: QuotaNode
    guaranteed: int
    cap: int | None


def _headroom(limits: Sequence[_Limits], usages: Sequence[int]) -> int:
    room = inf
    for (_, guaranteed, cap), used in zip(reversed(limits), reversed(usages), strict=True):
        room += max(0, guaranteed - used)
        if cap is not None and cap - used < room:
            room = cap - used
    return cast(int, room)  # The root has a cap.


_since = itemgetter(0)


class Outlook:
    """Valid until a Workload of the tree next gains or loses quota."""

    def __init__(
        self,
        nodes: Sequence[QuotaNode],
        fr: FlavorResource,
        usage_of: Callable[[ClusterQueueState], int],
        endings: Iterable[Ending] = (),
        sign: int = -1,
    ) -> None:
        """`nodes` has each parent before its children. With the sign +1, usage rises instead."""
        self._fr, self._endings, self._sign = fr, iter(endings), sign
        self._moments = [NOW]  # The ends of the users of `fr` that have been read.
        self._read_until = NOW
        self._paths: dict[Requester, tuple[_Limits, ...]] = {}
        self._earliest: dict[tuple[tuple[_Limits, ...], int], float] = {}
        self._loads: dict[QuotaNode, list[_Load]] = {}
        for node in yielding(reversed(nodes)):
            if isinstance(node, ClusterQueueState):
                usage = demand = usage_of(node)
            else:
                parts = [self._passed_up(each, self._loads[each][0]) for each in node.children]
                usage, demand = sum(part[0] for part in parts), sum(part[1] for part in parts)
            self._loads[node] = [_Load(NOW, usage, demand)]

    def usage(self, node: QuotaNode, moment: float) -> int:
        return self._load(node, moment).usage

    def earliest(self, requester: Requester, amount: int) -> float:
        """Return when a ClusterQueue can get an amount: `NOW`, a moment, or `UNKNOWN`."""
        limits = self._limits(requester)
        if (limits, amount) not in self._earliest:
            self._earliest[limits, amount] = self._search(requester, amount)
        return self._earliest[limits, amount]

    def _search(self, requester: Requester, amount: int) -> float:
        moments = self._moments
        # To ask about the last moment reads on, and so may add later ones.
        while self.headroom(requester, last := moments[-1]) < amount:
            if self._read_until == inf and last == moments[-1]:
                return UNKNOWN
            self._read(len(moments))
        return moments[bisect_left(moments, amount, key=lambda at: self.headroom(requester, at))]

    def headroom(
        self, requester: Requester, moment: float = NOW, *, by_demand: bool = False
    ) -> int:
        """Return how much more a ClusterQueue could use, as `QuotaNode.headroom` does.

        With `by_demand`, all others use at least their own quota.
        """
        limits = self._limits(requester)
        return _headroom(limits, self._usages(requester.queue, limits, moment, by_demand))

    def slack(
        self,
        requester: Requester,
        amount: int,
        shared: QuotaNode,
        moment: float,
        *,
        by_demand: bool,
    ) -> float:
        """Return what is left in `shared`, the queue or an ancestor, if the queue takes an amount.

        It is infinite if the queue takes nothing from there.
        """
        limits = self._limits(requester)
        usages = self._usages(requester.queue, limits, moment, by_demand)
        # A node is higher than each of its children.
        below = sum(each.node.height < shared.height for each in limits)
        for (_, guaranteed, cap), used in zip(limits[:below], usages, strict=False):
            if cap is not None:  # The rest has to come from the node's own Workloads.
                amount = min(amount, cap - used)
            amount -= max(0, guaranteed - used)
        return _headroom(limits[below:], usages[below:]) - amount if amount > 0 else inf

    def unshared(
        self, queue: QuotaNode, shared: QuotaNode, moment: float, *, by_demand: bool
    ) -> int:
        """Return how much more a queue can use before that counts in an ancestor."""
        total, node = 0, queue
        while node is not shared and node.parent:
            if by_demand:
                left = node.subtree_quota.get(self._fr, 0) - self._load(node, moment).demand
            else:
                left = node.guaranteed.get(self._fr, 0) - self._load(node, moment).usage
            total, node = total + max(0, left), node.parent
        return total

    def _limits(self, requester: Requester) -> tuple[_Limits, ...]:
        """Return the nodes from a queue up that have a limit, and last the root."""
        if requester not in self._paths:
            found = []
            for node in requester.queue.path():
                quota, setting = node.subtree_quota.get(self._fr, 0), node.quotas.get(self._fr)
                limit = setting.borrowing_limit if setting else None
                if node.parent is None or (node is requester.queue and not requester.may_borrow):
                    limit = 0
                guaranteed = node.guaranteed.get(self._fr, 0)
                if guaranteed or limit is not None:
                    found.append(
                        _Limits(node, guaranteed, None if limit is None else quota + limit)
                    )
            self._paths[requester] = tuple(found)
        return self._paths[requester]

    def _usages(
        self, queue: QuotaNode, limits: Sequence[_Limits], moment: float, by_demand: bool
    ) -> list[int]:
        if not by_demand:
            return [self._load(each.node, moment).usage for each in limits]
        load = self._load(queue, moment)
        usages = {queue: load.usage}
        for child, node in pairwise(queue.path()):
            _, counted = self._passed_up(child, load)
            load = self._load(node, moment)
            own = max(0, usages[child] - child.guaranteed.get(self._fr, 0))
            usages[node] = load.demand - counted + own
        return [usages[each.node] for each in limits]

    def _passed_up(self, node: QuotaNode, load: _Load) -> tuple[int, int]:
        """Return what a node adds to its parent's usage, and to its demand."""
        guaranteed, quota = node.guaranteed.get(self._fr, 0), node.subtree_quota.get(self._fr, 0)
        return max(0, load.usage - guaranteed), max(load.demand, quota) - guaranteed

    def _load(self, node: QuotaNode, moment: float) -> _Load:
        if moment == NOW:
            return self._loads[node][0]
        while self._read_until <= moment and self._read_until < inf:
            self._read(len(self._moments))
        loads = self._loads[node]
        return loads[bisect_right(loads, moment, key=_since) - 1]

    def _read(self, count: int) -> None:
        """Take in the next few ends."""
        endings = list(islice(self._endings, count))
        for moment, _, queue, usage in yielding(endings):
            if amount := usage.get(self._fr):
                self._moments.append(moment)
                less_usage = less_demand = -self._sign * amount
                for node in queue.path():
                    old = self._loads[node][-1]
                    new = _Load(moment, old.usage - less_usage, old.demand - less_demand)
                    self._loads[node].append(new)
                    before, after = self._passed_up(node, old), self._passed_up(node, new)
                    less_usage, less_demand = before[0] - after[0], before[1] - after[1]
        self._read_until = endings[-1][0] if len(endings) == count else inf


class Outlooks:
    """The outlooks of one tree, each made when it is first needed."""

    def __init__(self, nodes: Sequence[QuotaNode], tree: CohortTree) -> None:
        self.nodes, self._endings, self._newest_first = nodes, tree.endings, tree.newest_first
        self._admitted_since: dict[FlavorResource, Outlook] = {}
        self._by_limits: dict[FlavorResource, Outlook] = {}
        self._serving: dict[FlavorResource, Outlook] = {}

    def by_limits(self, fr: FlavorResource) -> Outlook:
        """Return the outlook in which each Workload runs until its time limit."""
        if fr not in self._by_limits:
            self._by_limits[fr] = Outlook(
                self.nodes, fr, lambda queue: queue.totals.reserved_usage.get(fr, 0), self._endings
            )
        return self._by_limits[fr]

    def serving_only(self, fr: FlavorResource) -> Outlook:
        """Return the usage that is left once all batch work has ended."""
        if fr not in self._serving:
            self._serving[fr] = Outlook(self.nodes, fr, lambda each: each.serving_usage.get(fr, 0))
        return self._serving[fr]

    def admitted_since(self, fr: FlavorResource) -> Outlook:
        """Return the usage of serving work, and at the moment -t also of all admitted since t."""
        if fr not in self._admitted_since:
            self._admitted_since[fr] = Outlook(
                self.nodes, fr, lambda each: each.serving_usage.get(fr, 0), self._newest_first, +1
            )
        return self._admitted_since[fr]

    def forget_batch_work(self) -> None:
        self._by_limits, self._admitted_since = {}, {}
