"""The parts of a pod spec that records keep parsed, because scheduling reads them often."""

from dataclasses import dataclass
from sys import intern
from typing import Any
from weakref import WeakValueDictionary

from pykueue.api.objects import Obj, dig
from pykueue.api.records.packed import CONTAINER_LISTS, digest
from pykueue.api.records.sharing import shared

_PLACEMENT_FIELDS = {"nodeSelector", "affinity", "tolerations"}
_SCHEDULING_FIELDS = {
    *_PLACEMENT_FIELDS,
    "topologySpreadConstraints",
    "nodeName",
    "runtimeClassName",
    "overhead",
    "resources",
    "resourceClaims",
    "hostNetwork",
    "priority",
    "priorityClassName",
    "schedulingGates",
}
_CONTAINER_FIELDS = {"name", "resources", "restartPolicy", "ports"}


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Shape:
    """A pod set's name and `scheduling_spec`. Equal shapes are one object, compared by identity.

    The Jobs of a sweep differ in their arguments, and so in their pod sets, but have one shape.
    """

    name: str
    spec: Obj

    @staticmethod
    def of(name: str, spec: Any) -> "Shape":
        """Return the shape of a pod set with this name and pod spec."""
        kept = scheduling_spec(spec)
        content = digest([name, kept])
        shape = _shapes.get(content)
        if shape is None:
            shape = _shapes[content] = Shape(intern(name), _with_shared_fields(kept))
        return shape


_shapes: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()


def _with_shared_fields(spec: Any) -> Any:
    """Return a spec whose fields are shared, since shapes mostly differ in only one of them."""
    return {intern(f): shared(value) for f, value in spec.items()} if type(spec) is dict else spec


def placement(spec: Obj) -> Obj:
    """Return a pod spec with only its node selector, affinity and tolerations."""
    return shared(_only(spec, _PLACEMENT_FIELDS))


def required_node_affinity(spec: Obj) -> Any:
    """Return the node selector that a pod spec's affinity requires, or None."""
    return dig(spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")


def scheduling_spec(spec: Any) -> Obj:
    """Return a pod spec with only what decides the pod's requests, priority, nodes and claims.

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
    return kept


def _only(obj: Obj, fields: set[str]) -> Obj:
    return {field: value for field, value in obj.items() if field in fields}
