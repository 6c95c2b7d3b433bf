"""Steps of a user who edits their own objects in ways that no manual describes.

These steps do nothing while the webhooks are skipped. An edit of a pod's metadata at such a time
leaves no evidence that a manager could find after a restart, so no promise covers it.
"""

from functools import wraps

from tests import builders
from tests.simulator import raw
from tests.simulator.cluster.controller import reference
from tests.simulator.cluster.server import create, patch
from tests.simulator.steps import verb
from tests.simulator.verbs.users import nth, objects_of, pods_of, template_path, workloads_of

_FIELDS = {
    "label": ("metadata", "labels"),
    "annotation": ("metadata", "annotations"),
    "finalizer": ("metadata", "finalizers"),
    "owner": ("metadata", "ownerReferences"),
    "gate": ("spec", "schedulingGates"),
    "selector": ("spec", "nodeSelector"),
}


def _tampering(calls):
    """Register a verb that yields calls, and tell the checker which work it has tampered with."""

    @wraps(calls)
    def send(world, work, *arguments, **options):
        if world.outage:
            return
        for call in calls(world, work, *arguments, **options):
            if world.do(call):
                world.promises.lineage.tampered.add(work)

    return verb(send)


def parts(world, work, part):
    """Return the objects that `part` names: `pod`, `child` (a JobSet's Job), `object` or
    `template`.
    """
    if part == "child":
        return [job for job in world.server.all("Job") if raw.key(job).startswith(work + "-")]
    found = pods_of(world, work) if part == "pod" else objects_of(world, work)
    found = [each for each in found if each["kind"] != "Workload"]
    return [each for each in found if part != "template" or template_path(each)]


def marks(obj, part):
    """Return all that `tamper` can edit, such as `label:app` or `gate:example.com/gate`."""
    found = []
    for field, path in _paths(obj, part).items():
        found += (f"{field}:{_name(each)}" for each in raw.at(obj, *path) or ())
    return found


def _paths(obj, part):
    above = template_path(obj) if part == "template" else ()
    fields = list(_FIELDS)
    fields = [*fields[:2], *fields[4:]] if above else fields[: 5 if obj["kind"] == "Pod" else 4]
    return {field: (*above, *_FIELDS[field]) for field in fields}


def _name(entry):
    return entry if isinstance(entry, str) else entry.get("kind") or entry["name"]


@_tampering
def tamper(world, work, part, index, *edits, source=None):
    """Send one patch. An edit is `drop:MARK`, `change:MARK`, or `copy:MARK` from other work."""
    for obj in nth(parts(world, work, part), index):
        paths, edited = _paths(obj, part), obj
        [original] = nth(parts(world, source or work, part), index + 1) or [obj]
        for action, field, name in (each.split(":") for each in edits):
            if path := paths.get(field):
                theirs = raw.at(original, *_paths(original, part).get(field, path))
                value = _edited(raw.at(edited, *path), theirs, action, name)
                edited = raw.patched(edited, raw.nested(path, value))
        if edited != obj:
            yield patch(obj, raw.difference(obj, edited))


def _edited(ours, theirs, action, name):
    """Return the value that makes this edit in a merge patch."""
    if isinstance(ours or theirs, dict):
        return {name: {"change": "7", "copy": (theirs or {}).get(name)}.get(action)}
    entries = [each for each in ours or () if _name(each) != name]
    if action == "copy":
        entries += [each for each in theirs or () if _name(each) == name]
    elif action == "change":
        entries += [
            e | {"controller": False} for e in ours or () if _name(e) == name and "uid" in e
        ]
    return entries or None


@_tampering
def name_prebuilt(world, work, other):
    """Name the Workload of other work as this work's prebuilt Workload."""
    for workload in workloads_of(world, other)[:1]:
        for obj in parts(world, work, "object"):
            yield patch(obj, {"metadata": {"labels": {raw.PREBUILT: raw.name(workload)}}})


@_tampering
def clone_pod(world, work, index=0, cpu=None, owners="on", prebuilt=None):
    """Create a pod with the labels, annotations and owners of another."""
    for pod in nth(pods_of(world, work), index):
        meta = {field: pod["metadata"].get(field) for field in ("labels", "annotations")}
        meta |= {"namespace": raw.namespace(pod), "name": f"{raw.split(work)[1]}-9{index}"}
        meta["ownerReferences"] = raw.owners(pod) or None if owners == "on" else None
        clone = {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": pod["spec"]}
        change = {"spec": {"nodeName": None} | (with_cpu(pod, cpu * 1000) if cpu else {})}
        if prebuilt and (workloads := workloads_of(world, work)):
            change["metadata"] = {"labels": {raw.PREBUILT: raw.name(workloads[0])}}
        yield create(raw.patched(raw.patched({}, clone), change))


@_tampering
def make_child(world, work, kind, cpu=1):
    """Create a Pod or a Job in the same queue, which names this work as its controller."""
    for parent in [each for each in parts(world, work, "object") if raw.label(each, raw.QUEUE)][:1]:
        name, pod = f"{raw.split(work)[1]}-8", builders.template(cpu, restartPolicy="Never")
        obj = builders.job(name, pod=pod, completions=1, backoffLimit=1)
        if kind == "Pod":
            obj = builders.obj("v1", "Pod", name, spec=pod["spec"])
        meta = {"namespace": raw.namespace(parent), "ownerReferences": [reference(parent)]}
        meta["labels"] = {raw.QUEUE: raw.label(parent, raw.QUEUE)}
        yield create(raw.patched(obj, {"metadata": meta}))


@_tampering
def resize(world, work, cpu, index=0):
    for pod in nth(running_pods(world, work), index):
        yield patch(pod, {"spec": with_cpu(pod, cpu * 1000)}, "resize")


def running_pods(world, work):
    return [p for p in pods_of(world, work) if raw.is_active(p) and "nodeName" in p["spec"]]


def with_cpu(pod, millis):
    """Return a patch of a pod's spec that gives its first container this request."""
    first, *others = pod["spec"]["containers"]
    quantity = f"{millis}m" if millis % 1000 else str(millis // 1000)
    return {
        "containers": [raw.patched(first, {"resources": {"requests": {"cpu": quantity}}}), *others]
    }
