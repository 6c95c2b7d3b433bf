"""What one pod of a pod set takes from quota, and what it takes from a node.

The two differ, because the Configuration's `resources` section changes only what is charged. A node
has to fit what the pod really requests, which `pod_resources` works out. The quota is derived from
that in two steps:

1. Transformations turn each unit of an input resource into some output resources, and keep or
   replace the input. Outputs are not transformed again, so the order of the rules does not matter.
2. Resources with an excluded prefix are dropped. They still count as inputs in step 1.

The resource `pods` is in neither result, since the scheduler counts one for each pod by itself. A
template that no pod could be made from gives a fault and not an exception, so its Workload stays
pending with a message. Devices that the pod gets by dynamic resource allocation depend on other
objects, and `controllers/devices/` adds them to the quota afterwards.

Here a GPU slice is charged as credits, and the node must still have the slices:

    >>> rule = Transformation("a.io/slice", {"a.io/credits": Fraction(10)}, replaces=True)
    >>> container = {"resources": {"requests": {"cpu": "1", "a.io/slice": "2"}}}
    >>> pod_set = PodSet.parse({"template": {"spec": {"containers": [container]}}})
    >>> requests = effective_requests(pod_set, [], {}.get, Settings(transformations=(rule,)))
    >>> requests.quota, requests.node
    ({'cpu': 1000, 'a.io/credits': 20}, {'cpu': 1000, 'a.io/slice': 2})
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from pykueue.api.device_faults import DeviceFault
from pykueue.api.objects import EMPTY, Obj
from pykueue.api.pod_resources import pod_requests, resource_faults
from pykueue.api.quantity import Amounts, amounts_per_unit
from pykueue.api.records.cluster import PodResourceClaim, resource_claims
from pykueue.api.records.workload import PodSet
from pykueue.api.settings import Settings, Transformation


class EffectiveRequests(NamedTuple):
    """The requests of one pod of a pod set. Neither mapping has the resource `pods`."""

    quota: Amounts  # after the Configuration's transformations and exclusions
    node: Amounts  # what kube-scheduler counts
    fault: str | None = None  # why such a pod cannot be admitted anywhere
    resource_claims: tuple[PodResourceClaim, ...] = ()
    device_fault: DeviceFault | None = None  # why its devices cannot be charged
    node_devices: Amounts = EMPTY  # how many of a node's devices it takes, by `class_resource`

    @property
    def placed(self) -> Amounts:
        """What it takes of a node, devices included."""
        return {**self.node, **self.node_devices} if self.node_devices else self.node


def effective_requests(
    pod_set: PodSet,
    limit_items: Sequence[Obj],
    overhead_of: Callable[[str], Obj | None],
    settings: Settings,
) -> EffectiveRequests:
    """Work out the requests of one pod of a pod set, or why it cannot be admitted.

    `limit_items` are the `spec.limits` entries of the namespace's LimitRanges. `overhead_of`
    returns the overhead of a RuntimeClass by its name.
    """
    try:
        spec = pod_set.scheduling_spec
        runtime_class = spec.get("runtimeClassName")
        requests = pod_requests(
            spec, limit_items, overhead_of(runtime_class) if runtime_class else None
        )
        requests.pop("pods", None)
        faults = resource_faults(spec, limit_items)
        if not settings.enabled("WorkloadValidateResourcesAreNonNegative"):
            requests = {name: max(0, amount) for name, amount in requests.items()}
        faults += [f"its request for {name} is negative" for name in requests if requests[name] < 0]
        claims = resource_claims(spec)
    except (AttributeError, TypeError, ValueError) as error:
        # The CRD does not check the template, so one that skipped the webhook can be anything.
        return EffectiveRequests(
            {}, {}, f"pod set {pod_set.name} has a malformed template: {error}"
        )
    fault = f"pod set {pod_set.name}: {'; '.join(faults)}" if faults else None
    return EffectiveRequests(quota_requests(requests, settings), requests, fault, claims)


def quota_requests(requests: Amounts, settings: Settings) -> Amounts:
    """Return what a pod with these requests is charged, after transformations and exclusions."""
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
