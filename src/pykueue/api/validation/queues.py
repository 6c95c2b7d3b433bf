"""Checks what the CRDs cannot of ClusterQueues, Cohorts and ResourceFlavors."""

from collections.abc import Iterator
from fractions import Fraction

from pykueue.api.faults import Fault
from pykueue.api.objects import Obj, dig
from pykueue.api.quantity import parse_quantity
from pykueue.api.syntax import (
    at,
    label_key_fault,
    label_value_fault,
    labels_faults,
    quoted,
    selector_faults,
    toleration_faults,
)
from pykueue.api.validation.scalars import amount_fault

_GROUPS = "spec.resourceGroups"
_MAX_IN_A_QUEUE = 256  # flavors, and covered resources
_MAX_QUOTAS_IN_A_GROUP = 512


def cluster_queue_faults(spec: Obj) -> Iterator[Fault]:
    """Check a ClusterQueue's quotas, selector, weight and admission checks."""
    groups = spec.get("resourceGroups") or []
    yield from _group_faults(groups)
    yield from _size_faults(groups)
    for path, quota in _quotas(groups):
        yield from _quota_faults(path, quota, None if spec.get("cohortName") else "cohort")
        lending_limit, nominal = quota.get("lendingLimit", 0), quota["nominalQuota"]
        valid = not (amount_fault(lending_limit) or amount_fault(nominal))
        if valid and parse_quantity(lending_limit) > parse_quantity(nominal):
            message = f"{lending_limit} must be less than or equal to the nominalQuota, {nominal}"
            yield Fault(f"{path}.lendingLimit", message)
    yield from selector_faults("spec.namespaceSelector", spec.get("namespaceSelector"))
    yield from _weight_faults(spec)
    flavors = {flavor["name"] for group in groups for flavor in group["flavors"]}
    for index, check in enumerate(dig(spec, "admissionChecksStrategy", "admissionChecks") or ()):
        for entry_index, name in enumerate(check.get("onFlavors") or ()):
            if name not in flavors:
                yield Fault(
                    f"spec.admissionChecksStrategy.admissionChecks[{index}].onFlavors[{entry_index}]",
                    f"Unsupported value: {quoted(name)} is not a flavor in {_GROUPS}",
                )


def cluster_queue_change_faults(spec: Obj, before: Obj) -> Iterator[Fault]:
    """Check an update of a ClusterQueue's spec, of which one field is immutable."""
    if spec.get("concurrentAdmissionPolicy") != before.get("concurrentAdmissionPolicy"):
        yield Fault("spec.concurrentAdmissionPolicy", "field is immutable")


def cohort_faults(spec: Obj) -> Iterator[Fault]:
    """Check a Cohort's quotas and weight. Unlike a queue, it may lend beyond its own quota."""
    groups = spec.get("resourceGroups") or []
    yield from _group_faults(groups)
    for path, quota in _quotas(groups):
        yield from _quota_faults(path, quota, None if spec.get("parentName") else "parent")
    yield from _weight_faults(spec)


def flavor_faults(spec: Obj) -> Iterator[Fault]:
    """Check a ResourceFlavor's labels, tolerations and taints."""
    yield from labels_faults("spec.nodeLabels", spec.get("nodeLabels"))
    yield from toleration_faults("spec.tolerations", spec.get("tolerations"))
    yield from taint_faults("spec.nodeTaints", spec.get("nodeTaints") or [])


def taint_faults(field: str, taints: list[Obj]) -> Iterator[Fault]:
    """Check the keys and values of taints, and that none is there twice."""
    seen = set()
    for index, taint in enumerate(taints):
        path = f"{field}[{index}]"
        yield from at(f"{path}.key", label_key_fault(taint["key"]))
        yield from at(f"{path}.value", label_value_fault(taint.get("value", "")))
        if (taint["key"], taint["effect"]) in seen:
            yield Fault(path, "Duplicate value: taints must be unique by key and effect pair")
        seen.add((taint["key"], taint["effect"]))


def _group_faults(groups: list[Obj]) -> Iterator[Fault]:
    """Check that no resource or flavor is listed twice, and that quotas follow the resources."""
    resources: set[str] = set()
    flavors: set[str] = set()
    for index, group in enumerate(groups):
        covered = group["coveredResources"]
        for entry_index, name in enumerate(covered):
            path = f"{_GROUPS}[{index}].coveredResources[{entry_index}]"
            yield from at(path, label_key_fault(name), _repeat_fault(name, resources))
        for entry_index, flavor in enumerate(group["flavors"]):
            path = f"{_GROUPS}[{index}].flavors[{entry_index}]"
            yield from at(f"{path}.name", _repeat_fault(flavor["name"], flavors))
            for resource_index, (quota, name) in enumerate(
                zip(flavor["resources"], covered, strict=False)
            ):
                if quota["name"] != name:
                    yield Fault(
                        f"{path}.resources[{resource_index}].name",
                        f"{quoted(quota['name'])} must match the name in coveredResources, "
                        f"{quoted(name)}: list them in the same order",
                    )


def _repeat_fault(name: str, seen: set[str]) -> str | None:
    """Return a message if the name is in `seen`, and otherwise add it there."""
    if name in seen:
        return f"Duplicate value: {quoted(name)} may be listed once, in one resource group"
    seen.add(name)
    return None


def _size_faults(groups: list[Obj]) -> Iterator[Fault]:
    for field in ("flavors", "coveredResources"):
        if (total := sum(len(group[field]) for group in groups)) > _MAX_IN_A_QUEUE:
            yield Fault(_GROUPS, f"has {total} {field} in all, and may have {_MAX_IN_A_QUEUE}")
    for index, group in enumerate(groups):
        total = sum(len(flavor["resources"]) for flavor in group["flavors"])
        if total > _MAX_QUOTAS_IN_A_GROUP:
            yield Fault(
                f"{_GROUPS}[{index}]",
                f"has {total} flavor-resource combinations, and may have {_MAX_QUOTAS_IN_A_GROUP}",
            )


def _quotas(groups: list[Obj]) -> Iterator[tuple[str, Obj]]:
    """Yield the path and the object of each resource's quota in each flavor."""
    for index, group in enumerate(groups):
        for entry_index, flavor in enumerate(group["flavors"]):
            for resource_index, quota in enumerate(flavor["resources"]):
                yield (
                    f"{_GROUPS}[{index}].flavors[{entry_index}].resources[{resource_index}]",
                    quota,
                )


def _quota_faults(path: str, quota: Obj, lacking: str | None) -> Iterator[Fault]:
    """Check one quota. `lacking` is "cohort" or "parent" if there is none to share with."""
    yield from at(f"{path}.nominalQuota", amount_fault(quota["nominalQuota"]))
    for limit in ("borrowingLimit", "lendingLimit"):
        if limit in quota:
            alone = lacking and f"must be nil when {lacking} is empty"
            yield from at(f"{path}.{limit}", amount_fault(quota[limit]), alone)


def _weight_faults(spec: Obj) -> Iterator[Fault]:
    weight = dig(spec, "fairSharing", "weight")
    if weight is None:
        return
    if fault := amount_fault(weight):
        yield Fault("spec.fairSharing.weight", fault)
    elif parse_quantity(weight) == Fraction(1, 10**9):  # all that is smaller rounds up to this
        yield Fault("spec.fairSharing.weight", "must be 0, or greater than 1n")
