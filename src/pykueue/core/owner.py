"""What an integration reports about the owner of a Workload: a job, a pod or a serving object."""

from collections.abc import Mapping
from typing import NamedTuple

from pykueue.api.kinds import AnyKind
from pykueue.api.records.meta import Meta
from pykueue.core.requests import Read

FAILED_TO_START = "FailedToStart"


class Because(NamedTuple):
    """The reason and the message for a condition."""

    reason: str
    message: str


class OwnerReport(NamedTuple):
    """The facts about a Workload's owner and its pods.

    An integration never writes a Workload's status. It works out this report afresh each time that
    the Workload is reconciled, and the lifecycle alone turns it into conditions, the release of
    quota and the removal of the finalizer.
    """

    # The owner itself. Events about the Workload's end go there, and retention deletes it.
    owner: tuple[AnyKind, Meta] | None = None
    # The work is over: finish the Workload.
    ended: Because | None = None
    # No pod is live, the owner's controller will start none, and no write of ours might.
    stopped: bool = False
    # All the pods that the Workload has slots for are ready.
    ready: bool = False
    # Set only for a serving object: when any one of its pods was last ready, or was created.
    last_ready_at: float | None = None
    # An eviction would delete a live pod that nothing would make again.
    irreplaceable: bool = False
    # The Workload no longer describes its owner. It releases its quota once stopped, and gets
    # none until the integration has brought its spec up to date.
    outdated: bool = False
    # Why the owner wants no quota for now. The Workload releases its quota once stopped, and shows
    # this message with the reason OnHold.
    on_hold: str | None = None
    # Pods that have finished and will not be replaced, by pod set. None leaves the counts alone.
    reclaimable: Mapping[str, int] | None = None
    # The slots to shrink the admission to, by pod set: no more pods than these are live.
    shrink_to: Mapping[str, int] | None = None
    # Set while a pod group waits for pods to replace the ones that it lost.
    awaits_replacement: Because | None = None
    # The owner is deleted, being deleted or ended. Once stopped, the Workload needs no finalizer.
    departing: bool = False
    # The reads to make before quota is released because of this report, since watches may lag.
    evidence: tuple[Read, ...] = ()
    # When the report will change through the passing of time alone.
    valid_until: float | None = None
    # The cause of `on_hold` is the annotation pykueue/paused, which `pykueue resume` removes.
    paused: bool = False
    # The time limit in the owner's label, if the Workload follows it. It may be newly raised.
    time_limit: int | None = None
    # The IDs in the owner's annotation pykueue/resume.
    resumed_stops: frozenset[str] = frozenset()
    # The work runs until someone stops it.
    serves: bool = False
    # The Workload is a slice that is not admitted yet, and the job runs on from an earlier one.
    inherited_pods: bool = False


def cannot_use_quota(owner: OwnerReport | None) -> bool:
    """Return whether the owner would start no pods if its Workload were given quota now."""
    return owner is not None and bool(
        owner.ended
        or owner.outdated
        or owner.on_hold
        or owner.departing
        or owner.awaits_replacement
    )


def wants_no_quota(owner: OwnerReport | None) -> bool:
    """Return whether the owner could not use quota even with an up-to-date Workload."""
    return owner is not None and cannot_use_quota(owner._replace(outdated=False))
