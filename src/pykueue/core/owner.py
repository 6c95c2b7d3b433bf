"""What a job, a pod or a serving object has to say about its Workload."""

from collections.abc import Mapping
from typing import NamedTuple

from pykueue.api.kinds import AnyKind
from pykueue.api.records.meta import Meta
from pykueue.core.requests import Read

FAILED_TO_START = "FailedToStart"


class Because(NamedTuple):
    reason: str
    message: str


class OwnerReport(NamedTuple):
    """Facts only. The lifecycle alone turns them into a Workload's status and finalizer."""

    # The owner itself. Events about the Workload's end go there, and retention deletes it.
    owner: tuple[AnyKind, Meta] | None = None
    # The work is over: finish the Workload.
    ended: Because | None = None
    # No pod is live, the owner's controller will start none, and no write of ours might.
    stopped: bool = False
    # All the pods that it holds slots for are ready.
    ready: bool = False
    # Set for a service, which has no end: when any one of its pods was last ready, or was made.
    last_ready_at: float | None = None
    # An eviction would delete a live pod that nothing would make again.
    irreplaceable: bool = False
    # The Workload no longer describes its owner. It gives its quota back once stopped, and is not
    # queued until the integration has brought its spec up to date.
    outdated: bool = False
    # Why the owner wants no quota for now. It gives its quota back once stopped.
    on_hold: str | None = None
    # Pods that have finished and will not be replaced, by pod set. None leaves the counts alone.
    reclaimable: Mapping[str, int] | None = None
    # The slots to shrink the admission to, by pod set: no more pods than these are live.
    shrink_to: Mapping[str, int] | None = None
    # Set while a pod group waits for pods to replace the ones that it lost.
    awaits_replacement: Because | None = None
    # The owner is gone, going or over, so once stopped the Workload needs its finalizer no longer.
    departing: bool = False
    # Reads that must bear this report out before quota is freed on its word.
    evidence: tuple[Read, ...] = ()
    # When the report changes through time alone.
    valid_until: float | None = None
    # The cause of `on_hold` is the annotation pykueue/paused, which `pykueue resume` removes.
    paused: bool = False


def cannot_use_quota(owner: OwnerReport | None) -> bool:
    """The owner could not use quota if its Workload were given some."""
    return owner is not None and bool(
        owner.ended
        or owner.outdated
        or owner.on_hold
        or owner.departing
        or owner.awaits_replacement
    )
