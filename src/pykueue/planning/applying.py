"""What `kubectl apply` and the API server would make of a manifest, before the engine reviews it.

A manifest is merged into the stored object as client-side apply does it, with the annotation that
records the last apply. For Kueue's kinds the CRD's defaults follow, then those of the mutating
webhook, and then the CRD's rules. For other kinds there is no schema here, so only names, labels,
the types of pod templates and counts, and the taints of Nodes are checked.
"""

from collections.abc import Iterator
from typing import Any

import orjson
from pydantic import ValidationError

from pykueue.api import names
from pykueue.api.conversion import convert
from pykueue.api.faults import Fault
from pykueue.api.models import model_for
from pykueue.api.objects import Obj, dig, merged
from pykueue.api.settings import Settings
from pykueue.api.syntax import at, dns_label_fault, dns_subdomain_fault, labels_faults, quoted
from pykueue.api.validation import default_object
from pykueue.api.validation.pod_template import type_faults, unknown_fields, without_nulls
from pykueue.api.validation.queues import taint_faults
from pykueue.planning.core_schemas import LAST_APPLIED
from pykueue.planning.crd_rules import crd_faults
from pykueue.planning.in_memory_api import NEW_UID_PREFIX

STORED_VERSION = f"{names.GROUP}/v1beta2"

_TEMPLATE = "PodTemplateSpec"
_SCALARS = {"suspend": "boolean"} | dict.fromkeys(
    ("completions", "parallelism", "replicas"), "int32"
)
_EFFECTS = "NoSchedule", "PreferNoSchedule", "NoExecute"
_GIVEN_METADATA = ("name", "namespace", "labels", "annotations", "finalizers")


class ApiRefusal(ValueError):
    """The API server or a webhook would refuse an object for these faults."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__("; ".join(str(f) if f.field else f.message for f in faults))


def is_kueue_kind(obj: Obj) -> bool:
    return bool(obj["apiVersion"].partition("/")[0] == names.GROUP)


def require_types(manifest: Obj) -> None:
    """Raise ApiRefusal for a bad name or label, or a wrong type in a count or a pod template."""
    faults = list(
        type_faults("metadata", without_nulls(manifest["metadata"], "ObjectMeta"), "ObjectMeta")
    )
    if not faults:
        faults += labels_faults("metadata.labels", manifest["metadata"].get("labels"))
        faults += at("metadata.name", dns_subdomain_fault(manifest["metadata"]["name"]))
        if namespace := manifest["metadata"].get("namespace"):
            faults += at("metadata.namespace", dns_label_fault(namespace))
    for path, value, type_ in _typed_parts("", manifest):
        faults += type_faults(path, without_nulls(value, type_), type_)
    if faults:
        raise ApiRefusal(*(Fault(field.lstrip("."), message) for field, message in faults))


def typos(manifest: Obj) -> Iterator[str]:
    """Yield a warning for each unknown field in the manifest's pod specs."""
    for path, template in pod_templates(manifest):
        yield from unknown_fields(f"{path}.spec"[1:], template["spec"], "PodSpec")


def pod_templates(manifest: Obj) -> Iterator[tuple[str, Obj]]:
    """Yield each pod template with its path, which begins with a dot. A Pod's own is empty."""
    parts = _typed_parts("", manifest)
    return ((path, value) for path, value, type_ in parts if type_ == _TEMPLATE)


def _typed_parts(path: str, value: Any) -> Iterator[tuple[str, Any, str]]:
    """Yield the path, value and type of each part whose type can be told without a schema.

    Anything with `spec.containers` is taken for a pod template. Labels and selectors are skipped,
    since a label may well be called `replicas`.
    """
    if isinstance(value, list):
        for index, child in enumerate(value):
            yield from _typed_parts(f"{path}[{index}]", child)
    elif isinstance(value, dict):
        if isinstance(value.get("spec"), dict) and "containers" in value["spec"]:
            yield path, value, _TEMPLATE
        else:
            for name, child in value.items():
                if name in _SCALARS and child is not None:
                    yield f"{path}.{name}", child, _SCALARS[name]
                elif name not in ("metadata", "status") and not name.endswith(
                    ("Labels", "Selector")
                ):
                    yield from _typed_parts(f"{path}.{name}", child)


def applied(manifest: Obj, old: Obj | None, settings: Settings) -> Obj:
    """Return the object that applying a manifest gives, in the stored version.

    A field that the last apply set and this one lacks is removed. Other fields of `old` stay. Raise
    ApiRefusal if the kind's CRD would refuse the result.
    """
    given = {field: manifest["metadata"].get(field) for field in _GIVEN_METADATA}
    manifest = manifest | {"metadata": {field: v for field, v in given.items() if v is not None}}
    if manifest["kind"] != "Node":  # files that describe a cluster have no kubelet to fill it in
        manifest.pop("status", None)
    elif old and old["metadata"]["uid"].startswith(NEW_UID_PREFIX):
        # In a cluster the kubelet sets a Node's labels, so a manifest without any removes none.
        manifest["metadata"].setdefault("labels", old["metadata"].get("labels") or {})
    text = dig(old, "metadata", "annotations", LAST_APPLIED)
    patch = _with_removals(manifest, orjson.loads(text) if text else {})
    if old and is_kueue_kind(manifest):
        old = convert(old, manifest["apiVersion"])
    new = merged(old or {}, patch)
    new = merged(
        new, {"metadata": {"annotations": {LAST_APPLIED: orjson.dumps(manifest).decode()}}}
    )
    if new["kind"] == "Node" and (faults := list(_node_faults(new))):
        raise ApiRefusal(*faults)
    return _defaulted_and_checked(new, old, settings) if is_kueue_kind(new) else new


def _node_faults(node: Obj) -> Iterator[Fault]:
    """Check a Node's taints, since one with a misspelt effect would seem to do no harm."""
    taints = dig(node, "spec", "taints") or []
    yield from taint_faults("spec.taints", taints)
    for index, taint in enumerate(taints):
        if taint["effect"] not in _EFFECTS:
            message = f"{quoted(taint['effect'])} is not one of {', '.join(_EFFECTS)}"
            yield Fault(f"spec.taints[{index}].effect", message)


def _with_removals(new: Obj, earlier: Obj) -> Obj:
    """Return `new` as a merge patch, with a null for each field that only `earlier` has."""
    patch = dict.fromkeys(earlier.keys() - new.keys() - {"namespace", "status"}) | new
    for name, value in earlier.items():
        if isinstance(value, dict) and name in ("annotations", "labels", *new):
            inner = new.get(name, {})
            patch[name] = _with_removals(inner, value) if isinstance(inner, dict) else inner
    return patch


def _defaulted_and_checked(obj: Obj, old: Obj | None, settings: Settings) -> Obj:
    """Default and check an object of Kueue's in its manifest's version, and then convert it."""
    version = obj["apiVersion"].partition("/")[2]
    given = {field: value for field, value in obj.items() if field != "status"}
    try:
        model = model_for(obj["kind"], version).model_validate(given)
    except ValidationError as error:
        raise ApiRefusal(*(_fault(e["loc"], e["type"], e["msg"]) for e in error.errors())) from None
    new = obj | model.model_dump(by_alias=True, exclude_none=True)
    # The API server runs the rules after the mutating webhook, which can drop a `minCount`.
    default_object(new, old, settings)
    if faults := crd_faults(new, old):
        raise ApiRefusal(*faults)
    return convert(new, STORED_VERSION)


def _fault(steps: tuple[int | str, ...], kind: str, message: str) -> Fault:
    """Reword one of pydantic's errors, with the path as the manifest spells it."""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    if kind == "extra_forbidden":
        return Fault(path[1:], "unknown field in this version")
    return Fault(path[1:], message.removeprefix("Value error, ").partition(" or instance of")[0])
