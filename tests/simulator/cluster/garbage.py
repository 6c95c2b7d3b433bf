"""A model of the garbage collector."""

from tests.simulator import raw
from tests.simulator.cluster.controller import Controller
from tests.simulator.cluster.server import delete, patch

_DEPENDANTS = ("Workload", "Pod", "StatefulSet", "ReplicaSet", "Job")
_DEPENDANTS += ("ProvisioningRequest", "PodTemplate", "ResourceClaim")
_FOREGROUND, _ORPHAN = "foregroundDeletion", "orphan"


class GarbageCollector(Controller):
    name = "garbage-collector"
    kinds = (*_DEPENDANTS, "PyTorchJob", "JobSet", "LeaderWorkerSet", "Deployment")

    def calls(self):
        objects = {raw.uid(obj): obj for kind in self.kinds for obj in self.server.all(kind)}
        for obj in objects.values():
            meta = obj["metadata"]
            call = "ownerReferences" in meta and _as_dependant(obj, objects)
            if call := call or ("deletionTimestamp" in meta and _as_owner(obj, objects)):
                yield call


def _leaving_by(owner, finalizer):
    return raw.deleting(owner) and finalizer in raw.finalizers(owner)


def _as_dependant(obj, objects):
    references = raw.owners(obj)
    owners = [objects.get(each["uid"]) for each in references]
    if all(owner and not raw.deleting(owner) for owner in owners):
        return None
    solid = [owner for owner in owners if owner and not _leaving_by(owner, _FOREGROUND)]
    if solid:
        staying = {raw.uid(owner) for owner in solid if not _leaving_by(owner, _ORPHAN)}
        kept = [each for each in references if each["uid"] in staying]
        change = {"metadata": {"ownerReferences": kept or None}}
        return patch(obj, change) if kept != references else None
    if raw.deleting(obj):
        return None
    call = delete(obj, "Foreground" if any(owners) and _references(obj, objects) else "Background")
    call.body["preconditions"]["resourceVersion"] = obj["metadata"]["resourceVersion"]
    return call


def _references(owner, objects):
    uid = raw.uid(owner)
    return [each for obj in objects.values() for each in raw.owners(obj) if each["uid"] == uid]


def _as_owner(obj, objects):
    for finalizer in (_ORPHAN, _FOREGROUND):
        if finalizer in raw.finalizers(obj):
            references = _references(obj, objects)
            if not any(finalizer == _ORPHAN or r.get("blockOwnerDeletion") for r in references):
                others = [each for each in raw.finalizers(obj) if each != finalizer]
                return patch(obj, {"metadata": {"finalizers": others or None}})
    return None
