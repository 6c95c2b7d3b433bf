"""The result of assigning flavors to the pod sets of one Workload."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pykueue.scheduling.quota import FlavorResource
from pykueue.scheduling.reasons import Obstacle


@dataclass(slots=True)
class FlavorAssignment:
    """A flavor for each resource of each pod set, and what it would take to get that quota."""

    # These three have one item for each pod set: its pod count, its total request by resource,
    # and its flavor by resource.
    pods: Sequence[int]
    amounts: list[dict[str, int]]
    flavors: list[dict[str, str]]
    # False if some resource got no flavor at all, even with preemption.
    possible: bool = True
    # The sum over all pod sets.
    usage: dict[FlavorResource, int] = field(default_factory=dict)
    # The flavors and resources of which too little is unused.
    needs_preemption: set[FlavorResource] = field(default_factory=set)
    # As in Kueue, a flavor is rated by its worst resource, and only that can lead to preemption.
    # Under PreemptionOverBorrowing the worst may be one that borrows while another needs
    # preemption, and then this stays False.
    may_seek_victims: bool = False
    # The height of the highest cohort that it borrows from, or 0 if it does not borrow.
    borrow_height: int = 0
    obstacles: list[Obstacle] = field(default_factory=list)
    # Where the next scan goes on, if this one stopped before the last flavor. It maps a pod set
    # and a resource group, by index, to the index of a flavor.
    resume_at: dict[tuple[int, int], int] = field(default_factory=dict)
