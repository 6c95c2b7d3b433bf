"""What the API server refuses of the kinds that devices and the autoscaler bring.

There is no schema of them here, so these are the rules whose breach would make a plan wrong.
"""

from collections.abc import Iterator

from pykueue.api.device_selectors import expression_fault
from pykueue.api.faults import Fault
from pykueue.api.kinds import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE, AnyKind
from pykueue.api.objects import Obj, dig
from pykueue.api.provisioning import PROVISIONING_REQUEST
from pykueue.api.records.devices import ResourceClaimSpec
from pykueue.api.syntax import quoted

_CLAIM_SPECS: dict[AnyKind, tuple[str, ...]] = {
    RESOURCE_CLAIM_TEMPLATE: ("spec", "spec"),
    RESOURCE_CLAIM: ("spec",),
}
_IMMUTABLE = "field is immutable"
_TO_REPLACE = ". --replace-templates plans to delete it and create it anew, as you would have to"


def device_faults(kind: AnyKind, new: Obj, old: Obj | None) -> Iterator[Fault]:
    """Yield what is wrong with a pruned object, of any kind."""
    if path := _CLAIM_SPECS.get(kind):
        for index, request in enumerate(dig(new, *path, "devices", "requests") or ()):
            yield from _request_faults(f"{'.'.join(path)}.devices.requests[{index}]", request)
    if old and changes_immutable_spec(kind, new, old):
        yield Fault("spec", _IMMUTABLE + _TO_REPLACE * (kind is RESOURCE_CLAIM_TEMPLATE))


def changes_immutable_spec(kind: AnyKind, new: Obj, old: Obj) -> bool:
    """Say whether an edit changes a spec that cannot be edited, apart from its defaults."""
    if path := _CLAIM_SPECS.get(kind):
        return _claim_terms(dig(new, *path)) != _claim_terms(dig(old, *path))
    return kind is PROVISIONING_REQUEST and new.get("spec") != old.get("spec")


def selector_warnings(kind: AnyKind, obj: Obj) -> Iterator[str]:
    """Yield a warning for each selector that the API server may refuse, or pykueue cannot judge."""
    selectors: list[str] = []
    if kind is DEVICE_CLASS:
        selectors += DEVICE_CLASS.parse(obj).selectors
    elif path := _CLAIM_SPECS.get(kind):
        requests = ResourceClaimSpec.parse(dig(obj, *path)).requests
        selectors += (text for request in requests for text in request.selectors)
    for text in dict.fromkeys(selectors):
        if fault := expression_fault(text):
            yield (
                f"the selector {quoted(text)} is taken to match every device, but the API server "
                f"may refuse it: {fault}"
            )


def _claim_terms(spec: Obj | None) -> object:
    return ResourceClaimSpec.parse(spec).requests, dig(spec, "devices", "constraints") or []


def _request_faults(path: str, request: Obj) -> Iterator[Fault]:
    if ("exactly" in request) == bool(request.get("firstAvailable")):
        yield Fault(path, "exactly one of `exactly` and `firstAvailable` is required")
    wanted = request.get("exactly") or {}
    mode = wanted.get("allocationMode") or "ExactCount"
    if mode not in ("ExactCount", "All"):
        yield Fault(f"{path}.exactly.allocationMode", f"{quoted(mode)} is not ExactCount or All")
    elif wanted.get("count", 0) < 0:
        yield Fault(f"{path}.exactly.count", "must be greater than zero")
    elif wanted.get("count") and mode == "All":
        yield Fault(f"{path}.exactly.count", "must not be set with the allocationMode All")
