"""Checks what the CRD cannot of a Workload's spec."""

from collections.abc import Iterator

from pykueue.api import kueue_messages
from pykueue.api.faults import Fault
from pykueue.api.objects import Obj, dig
from pykueue.api.settings import Settings
from pykueue.api.syntax import annotations_faults, at, escaped, labels_faults
from pykueue.api.validation.pod_template import type_faults
from pykueue.api.validation.scalars import amount_fault


def pod_sets_faults(pod_sets: list[Obj], is_elastic: bool, settings: Settings) -> Iterator[Fault]:
    """Check each pod set's template and topology request, and the use of `minCount`."""
    for index, pod_set in enumerate(pod_sets):
        path = f"spec.podSets[{index}]"
        yield from _template_faults(f"{path}.template", pod_set["template"], settings)
        request = pod_set.get("topologyRequest")
        if request and settings.enabled("TASValidateWorkloadSliceSize"):
            yield from at(f"{path}.topologyRequest.podSetSliceSize", _slice_size_fault(request))
    with_min_count = [pod_set for pod_set in pod_sets if pod_set.get("minCount") is not None]
    if len(with_min_count) > 1:
        yield Fault("spec.podSets", "at most one podSet can use minCount")
    if with_min_count and is_elastic:
        yield Fault("spec.podSets", kueue_messages.PARTIAL_AND_ELASTIC)


def _template_faults(path: str, template: Obj, settings: Settings) -> Iterator[Fault]:
    if malformed := list(type_faults(path, template)):
        yield from malformed
        return
    metadata = template.get("metadata")
    if metadata and settings.enabled("WorkloadValidationForPodSetMetadata"):
        yield from labels_faults(f"{path}.metadata.labels", metadata.get("labels"))
        yield from annotations_faults(f"{path}.metadata.annotations", metadata.get("annotations"))
    spec = template.get("spec") or {}
    yield from _resource_faults(f"{path}.spec", spec, settings)
    for field in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(field) or ()):
            yield from _resource_faults(f"{path}.spec.{field}[{index}]", container, settings)


def _resource_faults(path: str, pod_or_container: Obj, settings: Settings) -> Iterator[Fault]:
    refuses_negative = settings.enabled("WorkloadValidateResourcesAreNonNegative")
    for side in ("requests", "limits"):
        for name, quantity in (dig(pod_or_container, "resources", side) or {}).items():
            if name == "pods":
                fault = "the key is reserved for internal kueue use: each pod counts as one"
                yield Fault(f"{path}.resources.{side}[pods]", fault)
            elif refuses_negative and (negative := amount_fault(quantity)):
                yield Fault(f"{path}.resources.{side}[{escaped(name)}]", negative)


def _slice_size_fault(request: Obj) -> str | None:
    size = request.get("podSetSliceSize")
    if request.get("podSetSliceRequiredTopology") is None:
        if size is not None:
            return "may not be set when podSetSliceRequiredTopology is not specified"
    elif size is None:
        return "must be set when podSetSliceRequiredTopology is specified"
    elif size <= 0:
        return "must be greater than 0"
    return None
