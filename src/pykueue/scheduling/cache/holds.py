"""What evaluations and triggers ask about advance reservations. `backfill/holds.py` answers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from pykueue.api.records.workload import Usage
from pykueue.scheduling.cache.pending import QueueRank
from pykueue.scheduling.cache.state import ClusterQueueState, WorkloadInfo
from pykueue.scheduling.quota import FlavorResource
from pykueue.scheduling.topology.node_usage import UsageEntry


class HeldNodes(NamedTuple):
    """The room on nodes that is held for other Workloads."""

    forbidden: Sequence[UsageEntry] = ()
    # The Workload may take this, if it fits nowhere else.
    avoided: Sequence[UsageEntry] = ()
    held_in: str = ""  # A ClusterQueue whose reservation forbids some.


class Holds(Protocol):
    """The reservations, as they bear on one pending Workload."""

    def end_at(self, moment: float) -> None:
        """Have the Workload end at this moment, whenever it starts."""

    def held_in(self, fr: FlavorResource, amount: int, evicted: int = 0) -> str:
        """Return the ClusterQueue whose reservation keeps an amount from the Workload, or "".

        `evicted` is how much the Workload would first preempt in its own ClusterQueue.
        """

    def on_nodes(self, usage: Usage, *, preempts: bool) -> HeldNodes:
        """Return what is held on nodes from the Workload, if it takes this quota."""

    def allow_beside(self, usage: Usage, taken: Usage) -> bool:
        """Say whether usage that `held_in` allowed surely still is, after others took more."""


HoldsOf: TypeAlias = Callable[[ClusterQueueState, QueueRank[WorkloadInfo], float], Holds | None]
"""Return the holds on a Workload that runs for so many seconds, or None if there can be none."""
