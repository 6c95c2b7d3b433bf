"""What a pod will request, worked out from its template before the pod exists.

Quota is reserved for a template, but a pod's requests are final only once the API server has filled
in its defaults. If the two differed, a queue would be charged for less or more than runs. So this
module repeats the API server's steps, in the API server's order:

1. A container's limit stands in for a request that the container lacks.
2. If the pod has pod-level limits, its missing pod-level requests are fixed now: cpu and memory to
   what the containers request so far, and otherwise to the limit.
3. The namespace's LimitRanges fill in the requests and limits that containers still lack.
4. The containers are combined. Ordinary containers and sidecars add up. Each other init container
   runs alone beside the sidecars before it, and the largest of these phases counts.
5. A pod-level request for cpu, memory or huge pages replaces the containers' total.
6. The overhead is added: the pod's own, or else that of its RuntimeClass.

Values stay exact until the end, and are rounded up once. Live pods go through the same function, so
a pod and its template cannot disagree through rounding or order.

The order matters. Here the container's limit wins over the LimitRange's default request:

    >>> spec = {"containers": [{"resources": {"limits": {"cpu": "3"}}}, {}]}
    >>> pod_requests(spec, [{"type": "Container", "defaultRequest": {"cpu": "500m"}}])
    {'cpu': 3500}

e2e/core/test_request_oracle.py compares the results with a real API server's, for random pods.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import ceil
from typing import NamedTuple, TypeAlias

from pykueue.api import kueue_messages
from pykueue.api.objects import Obj, dig
from pykueue.api.quantity import amounts_per_unit, format_quantity, parse_quantity

_Values: TypeAlias = dict[str, Fraction]  # exact values, by resource


class _Container(NamedTuple):
    """A container's resources, with all defaults filled in."""

    name: str
    requests: _Values
    limits: _Values
    is_init: bool
    is_sidecar: bool


def pod_requests(
    spec: Obj, limit_items: Sequence[Obj] = (), class_overhead: Obj | None = None
) -> dict[str, int]:
    """Return the amounts that kube-scheduler will count for one pod with this spec.

    `limit_items` are the `spec.limits` entries of the namespace's LimitRanges. `class_overhead` is
    the `overhead.podFixed` of the pod's RuntimeClass.
    """
    total = _pod_total(spec, limit_items, "requests")
    _add(total, _values(spec.get("overhead") or class_overhead))
    return {name: ceil(value * amounts_per_unit(name)) for name, value in total.items()}


def resource_faults(spec: Obj, limit_items: Sequence[Obj] = ()) -> list[str]:
    """Return the reasons why the API server would refuse such a pod for its resources.

    A limit that a LimitRange requires and the pod lacks is let through, as Kueue does: a mutating
    webhook may still add it.
    """
    invalid, out_of_range = [], list[str]()
    containers = _containers(spec, limit_items)
    for container in containers:
        for name, limit in container.limits.items():
            if container.requests.get(name, 0) > limit:
                invalid.append(_above_own_limit(f"container {container.name}", name))
    if spec.get("resources"):
        invalid += _pod_level_faults(spec, containers, _pod_total(spec, limit_items, "requests"))
    for item in limit_items:
        if item.get("type") == "Container":
            for container in containers:
                subject = f"container {container.name}"
                out_of_range += _out_of_range(subject, item, container.requests, container.limits)
        elif item.get("type") == "Pod":
            requests, limits = (_pod_total(spec, limit_items, s) for s in ("requests", "limits"))
            out_of_range += _out_of_range("the pod", item, requests, limits)
    return [f"{kueue_messages.INVALID_RESOURCES} {fault}" for fault in invalid] + [
        f"{kueue_messages.OUT_OF_LIMIT_RANGE} {fault}" for fault in out_of_range
    ]


def _above_own_limit(subject: str, name: str) -> str:
    return f"{subject} requests more {name} than its limit ({kueue_messages.ABOVE_OWN_LIMIT})"


def _pod_level_faults(spec: Obj, containers: list[_Container], requests: _Values) -> Iterable[str]:
    """Yield the conflicts between the pod-level resources and those of the containers."""
    for name, needed in _combine(containers, "requests").items():
        if needed > requests[name]:
            yield f"the containers request more {name} than the pod does"
    for name, limit in _values(dig(spec, "resources", "limits")).items():
        if requests.get(name, 0) > limit:
            yield _above_own_limit("the pod", name)
        for container in containers:
            if not container.is_init and container.limits.get(name, 0) > limit:
                yield f"container {container.name} has a higher {name} limit than the pod"


def _out_of_range(subject: str, item: Obj, requests: _Values, limits: _Values) -> Iterable[str]:
    """Yield the bounds of one LimitRange entry that a container or a pod breaks."""
    for name, minimum in _values(item.get("min")).items():
        if requests.get(name, 0) < minimum:
            rule = f"{kueue_messages.BELOW_LIMIT_RANGE} of {_show(name, minimum)}"
            yield f"for {subject}, {name} {rule}"
    for name, maximum in _values(item.get("max")).items():
        if max(requests.get(name, 0), limits.get(name, 0)) > maximum:
            rule = f"{kueue_messages.ABOVE_LIMIT_RANGE} of {_show(name, maximum)}"
            yield f"for {subject}, {name} limits and {rule}"
    for name, ratio in _values(item.get("maxLimitRequestRatio")).items():
        if limits.get(name, 0) > requests.get(name, 0) * ratio:
            yield (
                f"the {name} limit of {subject} is more than {format_quantity(ratio)} times "
                "its request, which a LimitRange forbids"
            )


def _show(name: str, value: Fraction) -> str:
    return format_quantity(value, binary=name != "cpu")


def _pod_total(spec: Obj, limit_items: Sequence[Obj], side: str) -> _Values:
    """Return a pod's total without overhead. `side` is "requests" or "limits"."""
    total = _combine(_containers(spec, limit_items), side)
    pod_level = _values(dig(spec, "resources", side))
    limits = _values(dig(spec, "resources", "limits"))
    if limits and side == "requests":
        # A pod-level limit makes the server pin the request, before any LimitRange applies.
        declared = _combine(_containers(spec, ()), side)
        pod_level = (
            limits | {n: v for n, v in declared.items() if n in ("cpu", "memory")} | pod_level
        )
    return total | {name: value for name, value in pod_level.items() if _is_pod_level(name)}


def _is_pod_level(name: str) -> bool:
    return name in ("cpu", "memory") or name.startswith("hugepages-")


def _containers(spec: Obj, limit_items: Sequence[Obj]) -> list[_Container]:
    """Return the init containers and then the others, with their defaults filled in.

    Where two LimitRange entries give a default for one resource, the first counts.
    """
    default_requests: _Values = {}
    default_limits: _Values = {}
    for item in limit_items:
        if item.get("type") == "Container":
            # A stored LimitRange has these gaps filled in, but one read from a file does not.
            limits = _values(item.get("max")) | _values(item.get("default"))
            requests = _values(item.get("min")) | limits | _values(item.get("defaultRequest"))
            default_requests, default_limits = requests | default_requests, limits | default_limits
    containers = []
    for field in ("initContainers", "containers"):
        for container in spec.get(field) or ():
            limits = _values(dig(container, "resources", "limits"))
            requests = default_requests | limits | _values(dig(container, "resources", "requests"))
            is_init = field == "initContainers"
            is_sidecar = is_init and container.get("restartPolicy") == "Always"
            name = container.get("name", "")
            containers.append(
                _Container(name, requests, default_limits | limits, is_init, is_sidecar)
            )
    return containers


def _combine(containers: Iterable[_Container], side: str) -> _Values:
    """Return the peak over a pod's life. An init container runs beside earlier sidecars."""
    long_running: _Values = {}
    init_peak: _Values = {}
    for container in containers:
        values = container.requests if side == "requests" else container.limits
        if container.is_init and not container.is_sidecar:
            for name, value in values.items():
                init_peak[name] = max(init_peak.get(name, value), long_running.get(name, 0) + value)
        else:
            _add(long_running, values)
    return init_peak | {
        name: max(value, init_peak.get(name, value)) for name, value in long_running.items()
    }


def _add(total: _Values, more: _Values) -> None:
    for name, value in more.items():
        total[name] = total[name] + value if name in total else value


def _values(quantities: Obj | None) -> _Values:
    return {
        n: parse_quantity(value) for n, value in (quantities or {}).items() if value is not None
    }
