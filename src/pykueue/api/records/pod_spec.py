"""The parts of a pod spec that records keep parsed, because scheduling reads them often."""

from typing import Any

from pykueue.api.objects import Obj
from pykueue.api.records.packed import CONTAINER_LISTS, shared

_PLACEMENT_FIELDS = ("nodeSelector", "affinity", "tolerations")
_SCHEDULING_FIELDS = (
    *_PLACEMENT_FIELDS,
    "topologySpreadConstraints",
    "nodeName",
    "runtimeClassName",
    "overhead",
    "resources",
    "resourceClaims",
    "hostNetwork",
)
_CONTAINER_FIELDS = ("name", "resources", "restartPolicy", "ports")


def placement(spec: Obj) -> Obj:
    """Return a pod spec with only its node selector, affinity and tolerations."""
    return shared(_only(spec, _PLACEMENT_FIELDS))


def scheduling_spec(spec: Any) -> Obj:
    """Return a pod spec with only what decides the pod's requests, nodes, ports and claims.

    A malformed spec is returned whole, so that its reader meets the fault and reports it.
    """
    try:
        kept = _only(spec, _SCHEDULING_FIELDS)
        for field in CONTAINER_LISTS:
            if spec.get(field):
                kept[field] = [_only(container, _CONTAINER_FIELDS) for container in spec[field]]
        volumes = spec.get("volumes") or ()
        if claimed := [volume for volume in volumes if volume.get("persistentVolumeClaim")]:
            kept["volumes"] = claimed
    except (AttributeError, TypeError):
        kept = spec
    return shared(kept)


def _only(obj: Obj, fields: tuple[str, ...]) -> Obj:
    return {field: value for field, value in obj.items() if field in fields}
