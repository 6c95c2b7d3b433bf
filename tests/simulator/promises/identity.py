"""Check promises 1 to 3, which say what no write may do to a Workload."""

from tests.simulator import raw, slices
from tests.simulator.promises.violation import Violation

_GROUP_INDEX = raw.PREFIX + "component-workload-index"


def check(change, server, known, duplicates):
    """Check a stored change to a Workload.

    If the change is a creation, `known` has the UIDs of the Workloads that the manager had seen.
    `duplicates` has those that it deleted after seeing a deactivated Workload for the same work.
    """
    _, old, new, by = change
    if old and new and raw.has(old, "Finished"):
        if not raw.has(new, "Finished"):
            raise Violation(2, f"{raw.title(old)} is no longer finished")
        if raw.admission(new) not in (None, raw.admission(old)) or _gains(old, new, "Admitted"):
            raise Violation(2, f"{raw.title(old)} is admitted after it has finished")
    if by == raw.USER:
        return
    if old is None:
        _check_creation(new, server, known)
    elif not raw.deleting(old) and (new is None or raw.deleting(new)):
        _check_deletion(old, server, duplicates)
    elif new and by == raw.MANAGER:
        _check_update(old, new, server)


def _gains(old, new, condition):
    return raw.has(new, condition) and not raw.has(old, condition)


def serving_reference(workload):
    return next((o for o in raw.owners(workload) if o["kind"] in raw.SERVING_KINDS), None)


def group_index(workload):
    return int(raw.annotation(workload, _GROUP_INDEX) or 0)


def _work(workload):
    """Return a value that two Workloads share only if they are for the same work."""
    owner = serving_reference(workload) or raw.controller(workload)
    return (owner["uid"], group_index(workload)) if owner else raw.uid(workload)


def _staying_serving_object(workload, server):
    reference = serving_reference(workload)
    serving_object = reference and server.follow(reference)
    return serving_object if serving_object and not raw.deleting(serving_object) else None


def _check_creation(workload, server, known):
    is_serving = raw.name(workload).startswith(("statefulset-", "leaderworkerset-"))
    if is_serving and not serving_reference(workload):
        raise Violation(3, f"{raw.title(workload)} is made without a reference to its owner")
    for other in server.all("Workload"):
        if other is workload or raw.deleting(other) or _work(other) != _work(workload):
            continue
        if slices.is_superseded(other) or slices.replaced(workload, [other]):
            continue  # `chains.py` checks that a replacement takes over no deactivated slice
        if raw.name(other).startswith("copy-") and raw.uid(other) not in known:
            continue  # a user may make one at any moment, and it wins once it is seen
        if not raw.is_activated(other):
            raise Violation(1, f"{raw.title(workload)} replaces the deactivated {raw.name(other)}")
        if is_serving and not raw.has(other, "Finished"):
            raise Violation(3, f"{raw.title(workload)} is made beside {raw.name(other)}")


def _check_update(old, new, server):
    if serving_object := _staying_serving_object(old, server):
        if _gains(old, new, "Finished"):
            raise Violation(
                3, f"{raw.title(old)} is finished, but {raw.title(serving_object)} exists"
            )
        if _work(new) != _work(old):
            raise Violation(
                3, f"{raw.title(old)} loses its reference to {raw.title(serving_object)}"
            )


def has_deactivated_duplicate(workload, workloads):
    others = (w for w in workloads if raw.uid(w) != raw.uid(workload) and not raw.deleting(w))
    others = (w for w in others if not slices.is_superseded(w))
    return any(_work(w) == _work(workload) and not raw.is_activated(w) for w in others)


def _check_deletion(workload, server, duplicates):
    if raw.has(workload, "Finished"):
        return
    is_spare = raw.uid(workload) in duplicates or has_deactivated_duplicate(
        workload, server.all("Workload")
    )
    if not raw.is_activated(workload) and not is_spare:
        for owner in filter(None, map(server.follow, raw.owners(workload))):
            if not raw.deleting(owner) and not (
                owner["kind"] == "Pod" and _has_left(owner, workload)
            ):
                problem = f"the deactivated {raw.title(workload)} is deleted"
                raise Violation(1, f"{problem}, though {raw.title(owner)} exists")
    serving_object = _staying_serving_object(workload, server)
    if serving_object and _was_always_wanted(workload, serving_object, server):
        raise Violation(3, f"{raw.title(workload)} is deleted, though its group is wanted")


def _has_left(pod, workload):
    """Return whether a pod has ended, or has moved to another Workload as restored pods do."""
    return raw.has_ended(pod) or raw.group_key(pod) not in (None, raw.key(workload))


def _was_always_wanted(workload, serving_object, server):
    """Return whether a Workload's group has been wanted ever since the Workload last changed.

    A group that was scaled away may come back while the deletion of its Workload is in flight.
    """
    if serving_object["kind"] == "StatefulSet":
        return True
    for earlier, _ in reversed(server.events[serving_object["kind"]]):
        if raw.uid(earlier) == raw.uid(serving_object):
            if earlier["spec"]["replicas"] <= group_index(workload):
                return False
            if raw.version(earlier) < raw.version(workload):
                break
    return True
