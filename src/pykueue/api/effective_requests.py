"""What a Workload's pods will ask of quota and of nodes."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from pykueue.api.objects import Obj
from pykueue.api.pod_resources import pod_requests, resource_faults
from pykueue.api.quantity import Amounts, amounts_per_unit
from pykueue.api.records.workload import PodSet
from pykueue.api.settings import Settings, Transformation


class EffectiveRequests(NamedTuple):
    """For one pod of a pod set. Neither mapping counts the resource `pods`."""

    quota: Amounts  # after the Configuration's transformations and exclusions
    node: Amounts
    fault: str | None = None  # why such a pod cannot be admitted anywhere


def effective_requests(
    pod_set: PodSet,
    limit_items: Sequence[Obj],
    overhead_of: Callable[[str], Obj | None],
    settings: Settings,
) -> EffectiveRequests:
    try:
        spec = pod_set.spec
        runtime_class = spec.get("runtimeClassName")
        requests = pod_requests(
            spec, limit_items, overhead_of(runtime_class) if runtime_class else None
        )
        requests.pop("pods", None)
        faults = resource_faults(spec, limit_items)
        if not settings.enabled("WorkloadValidateResourcesAreNonNegative"):
            requests = {name: max(0, amount) for name, amount in requests.items()}
        faults += [f"its request for {name} is negative" for name in requests if requests[name] < 0]
        if spec.get("resourceClaims"):
            faults.append("it has resource claims, and pykueue does not support quota for DRA")
    except (AttributeError, TypeError, ValueError) as error:
        # The CRD does not check the template, so one that skipped the webhook can hold anything.
        return EffectiveRequests(
            {}, {}, f"pod set {pod_set.name} has a malformed template: {error}"
        )
    fault = f"pod set {pod_set.name}: {'; '.join(faults)}" if faults else None
    return EffectiveRequests(quota_requests(requests, settings), requests, fault)


def quota_requests(requests: Amounts, settings: Settings) -> Amounts:
    """The quota that one pod takes. An excluded resource still feeds the transformations."""
    prefixes = settings.excluded_resource_prefixes
    transformed = _transformed(requests, settings.transformations)
    return {name: amount for name, amount in transformed.items() if not name.startswith(prefixes)}


def _transformed(requests: Amounts, transformations: Sequence[Transformation]) -> Amounts:
    rules = {rule.input: rule for rule in transformations}
    if not rules.keys() & requests.keys():
        return requests
    values = {name: Fraction(amount, amounts_per_unit(name)) for name, amount in requests.items()}
    result = {
        name: value
        for name, value in values.items()
        if name not in rules or not rules[name].replaces
    }
    generated: dict[str, Fraction] = {}
    for name in sorted(rules.keys() & values.keys()):
        rule = rules[name]
        units = values[name] * values.get(rule.multiply_by or "", 1)
        for output, per_unit in rule.outputs.items():
            generated[output] = generated.get(output, 0) + units * per_unit
    # A negative output is an allowance: it offsets other outputs, and never a real request.
    for name, value in generated.items():
        result[name] = result.get(name, Fraction()) + max(value, Fraction())
    result.pop("pods", None)
    return {name: ceil(value * amounts_per_unit(name)) for name, value in result.items()}
