"""The entry points of the webhooks. They take v1beta2 objects as plain JSON.

Throughout, `old` is the stored object in an update, and None in a creation.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import orjson

from pykueue.api import names
from pykueue.api.faults import Fault
from pykueue.api.objects import Obj, dig, ensure
from pykueue.api.preemptible import preemptible_faults
from pykueue.api.queue_annotations import QueueAnnotations
from pykueue.api.resuming import overrides_stop, stop_warning
from pykueue.api.settings import Settings
from pykueue.api.validation import queues
from pykueue.api.validation.admission_gates import admission_gate_faults
from pykueue.api.validation.pod_template import unknown_fields, without_nulls
from pykueue.api.validation.workload_changes import change_faults
from pykueue.api.validation.workload_slices import is_slice, slice_faults
from pykueue.api.validation.workload_spec import pod_sets_faults
from pykueue.api.validation.workload_status import status_faults

DEFAULTED_KINDS = ("ClusterQueue", "ResourceFlavor", "Workload")
VALIDATED_KINDS = ("ClusterQueue", "Cohort", "ResourceFlavor", "Workload", "WorkloadPriorityClass")
MAX_REPORTED = 50  # faults or warnings in one answer

_SPEC_FAULTS = {
    "ClusterQueue": queues.cluster_queue_faults,
    "Cohort": queues.cohort_faults,
    "ResourceFlavor": queues.flavor_faults,
}


def default_object(obj: Obj, old: Obj | None, settings: Settings) -> None:
    """Fill in a new object's defaults, in place. An update loses at most the ID of a stop.

    The API server has not checked the object's types yet, so a malformed part is left for the
    schema to refuse.
    """
    if old is not None:
        if obj["kind"] == "Workload" and overrides_stop(obj, old):
            del obj["metadata"]["annotations"][names.RESUMABLE_ANNOTATION]
        return
    if obj["kind"] == "Workload":
        spec = obj.get("spec")
        pod_sets = spec.get("podSets") if isinstance(spec, dict) else None
        if not isinstance(pod_sets, list):
            return
        for pod_set in pod_sets:
            if isinstance(pod_set, dict) and "template" in pod_set:
                pod_set["template"] = without_nulls(pod_set["template"])
                if not settings.enabled("PartialAdmission"):
                    pod_set.pop("minCount", None)
    elif obj["kind"] in DEFAULTED_KINDS:
        finalizers = dig(obj, "metadata", "finalizers") or []
        if names.IN_USE_FINALIZER not in finalizers:
            ensure(obj, "metadata")["finalizers"] = [*finalizers, names.IN_USE_FINALIZER]


def validate_object(
    obj: Obj, old: Obj | None, settings: Settings, current_slice: str | None = None
) -> list[Fault]:
    """Return the faults of an object that has passed its CRD's schema.

    An update is not refused for a fault that the object had already. One that got in while the
    webhook was off can then still be deactivated, mended bit by bit, and rid of its finalizers.
    For a Workload of an elastic job, `current_slice` names the slice that the job runs on.
    """
    faults = list(_own_faults(obj, old, settings))
    if old is not None and faults:
        had = set(_own_faults(old, None, settings))
        faults = [fault for fault in faults if fault not in had]
    if obj["kind"] == "Workload":
        if old is not None:
            faults += [*change_faults(obj, old), *slice_faults(obj, old, current_slice)]
        if settings.enabled("AdmissionGatedBy"):
            before = None if old is None else _annotations(old)
            faults += admission_gate_faults(_annotations(obj), before)
    elif obj["kind"] == "ClusterQueue" and old is not None:
        faults += queues.cluster_queue_change_faults(_spec(obj), _spec(old))
    return faults[:MAX_REPORTED]


def object_warnings(obj: Obj, old: Obj | None) -> list[str]:
    """Return a warning for each field that is accepted and has no effect.

    An update that leaves the spec alone gets none, so that status writes do not repeat them. An
    edit of a Workload that was stopped for a limit is also told who can undo the stop.
    """
    of_stop = [text] if old is not None and (text := stop_warning(obj, old)) else []
    if old is not None and _spec(old) == _spec(obj):
        return of_stop
    return [*of_stop, *islice(_warnings(obj), MAX_REPORTED)]


def _own_faults(obj: Obj, old: Obj | None, settings: Settings) -> Iterable[Fault]:
    """Yield the faults of the object in itself, as opposed to those of a change.

    `old` only saves work: pod sets that have not changed are not checked again.
    """
    spec = _spec(obj)
    if obj["kind"] in _SPEC_FAULTS:
        yield from _SPEC_FAULTS[obj["kind"]](spec)
    if obj["kind"] == "ClusterQueue":
        yield from QueueAnnotations.parse(_annotations(obj)).faults
    elif obj["kind"] == "WorkloadPriorityClass":
        yield from preemptible_faults(_annotations(obj))
    elif obj["kind"] == "Workload":
        pod_sets = spec.get("podSets") or []
        # Python takes True for 1, so only a match of the JSON shows that no type has changed.
        if old is None or orjson.dumps(pod_sets) != orjson.dumps(_spec(old).get("podSets")):
            yield from pod_sets_faults(pod_sets, is_slice(obj), settings)
        yield from status_faults(obj.get("status") or {}, pod_sets, _stale_reclaimable(obj, old))


def _stale_reclaimable(obj: Obj, old: Obj | None) -> list[Obj]:
    """Return the reclaimable counts that a slice may keep, though it has shrunk below them."""
    return (dig(old, "status", "reclaimablePods") or []) if is_slice(obj) else []


def _warnings(obj: Obj) -> Iterator[str]:
    spec = _spec(obj)
    for field in ("concurrentAdmissionPolicy", "preemptionGates"):
        if spec.get(field):
            yield f"spec.{field} has no effect: pykueue does not have that feature"
    for index, pod_set in enumerate(spec.get("podSets") or ()):
        path = f"spec.podSets[{index}]"
        yield from unknown_fields(f"{path}.template", pod_set["template"])
        if (dig(pod_set, "topologyRequest", "subGroupCount") or 0) < 0:
            yield f"{path}.topologyRequest.subGroupCount should not be negative"


def _spec(obj: Obj) -> Obj:
    return obj.get("spec") or {}


def _annotations(obj: Obj) -> Obj:
    return dig(obj, "metadata", "annotations") or {}
