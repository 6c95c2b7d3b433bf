"""Follow one remedy of `why` in the cluster at rest, and check that it keeps its word."""

from tests.simulator import raw, slices
from tests.simulator.cluster.autoscaler import PROVIDES
from tests.simulator.cluster.server import delete, patch
from tests.simulator.promises.violation import Violation

_JOB_KINDS = (
    "Job",
    "PyTorchJob",
    "JobSet",
    "Deployment",
    "StatefulSet",
    "LeaderWorkerSet",
    "Workload",
)
# Victims may need their grace period, and a silent operator is waited for.
_PATIENCE_SECONDS = 100
_MAX_ROUNDS = 1500


def follow_a_remedy(world):
    """Return the remedy that was followed, or None if no job was offered one."""
    server, offers = world.server, world.manager.remedies(_JOB_KINDS, world.server.now)
    # The size of a pod that gets a sidecar is known only once it exists.
    if not offers or world.injects_sidecars:
        return None
    if _would_wait_for_nodes(world):
        return None
    key, remedy = offers[server.version % len(offers)]
    world.narrate(f"{key} is told: {remedy['text']}")
    world.promises.allow_writes()
    chain = raw.pods_key(server.get("Workload", key))
    grows = slices.replacement(slices.named(chain, server), server.all("Workload"))
    for change in remedy["changes"]:
        target = server.get(change["kind"], raw.qualified(change.get("namespace"), change["name"]))
        if not world.do(delete(target) if change.get("delete") else patch(target, change["patch"])):
            raise Violation(7, f"a remedy for {key} is refused: {remedy['text']}")
        resumed = (raw.at(change, "patch", "metadata", "annotations", raw.RESUME) or "").split(",")
        stopped = (w for w in server.all("Workload") if raw.annotation(w, raw.RESUMABLE) in resumed)
        world.promises.resumes.resumed(stopped)
    if not _starts(world, chain, grows) and not _awaits_a_victim(server, remedy):
        raise Violation(7, f"{key} does not start after its remedy: {remedy['text']}")
    return remedy


def _would_wait_for_nodes(world):
    """No remedy can say what the autoscaler will do, or when a finalizer will let a request go."""
    objects = (*world.server.all("ProvisioningRequest"), *world.server.all("PodTemplate"))
    is_providing = world.controllers["cluster-autoscaler"].mode == PROVIDES
    return not is_providing or any(map(raw.finalizers, objects))


def _awaits_a_victim(server, remedy):
    """Say whether a victim was told to stop and has not, as when its operator is down."""
    paused = {f"{each['kind'].lower()}/{each['name']}" for each in remedy["changes"]}
    for victim in remedy["victims"]:
        workload = server.get("Workload", raw.qualified(victim["namespace"], victim["workload"]))
        was_told = workload and (victim["object"] in paused or raw.has(workload, "Evicted"))
        if was_told and raw.has_quota_reservation(workload):
            return True
    return False


def _starts(world, chain, grows):
    """Return whether the work starts, or gets its growth if that is what it waited for."""
    server, deadline = world.server, world.server.now + _PATIENCE_SECONDS
    for _ in range(_MAX_ROUNDS):
        is_busy = world.run_round()
        workload = slices.named(chain, server)
        is_admitted = workload and raw.has(workload, "Admitted") and _has_all_its_slots(workload)
        if is_admitted and not (grows and slices.replacement(workload, server.all("Workload"))):
            return True
        if not is_busy:
            wake = world.manager.engine.next_wake()
            if wake is None or wake > deadline:
                return False
            server.now = max(server.now, wake)
    return False


def _has_all_its_slots(workload):
    """A StatefulSet that waits to scale up is admitted already, for fewer pods."""
    if not any(
        each["kind"] == "StatefulSet" for each in workload["metadata"].get("ownerReferences", ())
    ):
        return True
    (pod_set,), (assignment,) = (
        workload["spec"]["podSets"],
        raw.admission(workload)["podSetAssignments"],
    )
    return assignment["count"] >= pod_set["count"]
