"""Steps of a backup tool. It makes objects anew, with new UIDs and without owners or status."""

from tests.simulator import raw
from tests.simulator.cluster.server import create
from tests.simulator.steps import verb
from tests.simulator.verbs import admins
from tests.simulator.verbs.users import objects_of, pods_of, sort_of, workloads_of

_KEPT = ("name", "namespace", "labels", "annotations", "finalizers")
_NEW_SELECTOR = dict.fromkeys(("controller-uid", "batch.kubernetes.io/controller-uid"))


def _parts(world, work):
    parts = (*objects_of(world, work), *pods_of(world, work), *workloads_of(world, work))
    return list({raw.uid(each): each for each in parts}.values())


@verb
def back_up(world, work):
    """Save a piece of work. Of the pods that controllers make, only a StatefulSet's are saved."""
    has_pods = sort_of(work) in ("pod", "group", "set")
    parts = (each for each in _parts(world, work) if has_pods or each["kind"] != "Pod")
    world.backups[work] = [_saved(each) for each in parts if not raw.deleting(each)]


def _saved(obj):
    metadata = {field: value for field, value in obj["metadata"].items() if field in _KEPT}
    spec = raw.patched(obj["spec"], {"nodeName": None})
    if obj["kind"] == "Job":
        template = {"metadata": {"labels": _NEW_SELECTOR}}
        spec = raw.patched(spec, {"selector": None, "template": template})
    identity = {field: obj[field] for field in ("apiVersion", "kind")}
    return identity | {"metadata": metadata, "spec": spec}


@verb
def lose(world, work):
    """Remove every object of a piece of work at once."""
    for part in _parts(world, work):
        if left := world.server.by_uid.get(raw.uid(part)):
            admins.delete(world, left, "Force")


@verb
def restore(world, work, kind=None):
    """Create the latest backup's objects of one kind, or of all. Existing objects are kept."""
    for obj in world.backups.get(work, ()):
        if kind in (None, obj["kind"]):
            world.do(create(obj))
