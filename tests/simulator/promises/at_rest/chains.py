"""Check an elastic Job at rest: its slices have its size, and none is left over."""

from tests.simulator import raw, slices
from tests.simulator.promises.at_rest.cluster import dead_end
from tests.simulator.promises.violation import Violation

_KEPT_SLICES = 10


def check(job, current, cluster):
    """Check the size of a job's current slice, and of any replacement."""
    owned = cluster.owned_by(job)
    with_request = set(map(raw.controller_uid, cluster.server.all("ProvisioningRequest")))
    unused = (each for each in owned if raw.uid(each) not in with_request)
    if sum(map(slices.is_superseded, unused)) > _KEPT_SLICES:
        raise dead_end(job, f"keeps more than {_KEPT_SLICES} superseded slices")
    growth, (size, _) = slices.replacement(current, owned), raw.roles(job)["main"]
    if growth and (raw.admission(growth) or not raw.is_activated(growth) or raw.deleting(growth)):
        raise dead_end(growth, f"neither replaces {raw.name(current)} nor goes away")
    if not raw.has_quota_reservation(current):
        if growth or raw.pod_sets(current)["main"]["count"] != size:
            raise dead_end(job, "waits, but not with one slice of its size")
        return
    # Near its end, a Job runs fewer pods than its size.
    left = job["spec"]["completions"] - (raw.at(job, "status", "succeeded") or 0)
    least, slots = min(size, left), slices.slot_count(current)
    most = least if cluster.reclaims_pods and left > 0 else size
    if slots > max(most, len(cluster.pods_under(current))):
        raise Violation(6, f"{raw.title(job)} has shrunk to {most} pods, but keeps {slots} slots")
    if growth and not (slots < raw.needed(growth)["main"] and least <= raw.needed(growth)["main"]):
        raise dead_end(growth, f"is of no use to a job of {least} pods with {slots} slots")
    if growth and raw.needed(growth)["main"] > most:
        raise dead_end(growth, f"waits for more than the {most} pods that its job needs")
    if not growth and slots < least and cluster.can_start(current):
        raise dead_end(job, f"has {slots} slots for {least} pods, but asks for no more")
