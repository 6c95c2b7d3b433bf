"""Compares pods by their shape, which is what matters to an admission: requests and placement."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache

import orjson

from pykueue.api.objects import Obj, dig
from pykueue.api.pod_resources import pod_requests
from pykueue.api.quantity import Amounts
from pykueue.api.records.cluster import Pod
from pykueue.api.records.packed import digest
from pykueue.api.records.workload import PodSet
from pykueue.integrations.pods.pod_meta import ROLE
from pykueue.integrations.templates import normalised, same_fields

_PLACEMENT = (
    "affinity",
    "nodeSelector",
    "overhead",
    "priority",
    "resourceClaims",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
)
_CONTAINERS = ("containers", "initContainers")
# The characters that Go's JSON encoder escapes and orjson does not.
_GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}


def role_hash(spec: Obj) -> str:
    """Return the role hash that Kueue computes, which is over Go's JSON for the spec's shape.

    The API server encodes pods with Go too, so nested fields arrive in the order that is needed.
    """
    shape = dict(sorted(_shape(spec).items()))
    text = orjson.dumps({"spec": shape}).decode().translate(_GO_ESCAPES)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _shape(spec: Obj) -> Obj:
    shape = {field: spec.get(field) for field in _PLACEMENT}
    for field in _CONTAINERS:
        shape[field] = [
            {
                "ports": container.get("ports"),
                "resources": {"requests": dig(container, "resources", "requests")},
            }
            for container in spec.get(field) or ()
        ] or None
    if spec.get("resources") is not None:
        shape["resources"] = spec["resources"].get("requests")
    return shape


def spec_of(pod: Pod) -> Obj:
    return dig(pod.body, "spec") or {}


def sizes_of(pod: Pod) -> bytes:
    """Return a digest of all that `outgrows` and `is_made_from` read in a pod's spec."""
    spec = spec_of(pod)
    containers = [
        [[each.get(key) for key in ("name", "resources", "restartPolicy")] for each in listed or ()]
        for listed in map(spec.get, _CONTAINERS)
    ]
    return digest([containers, spec.get("resources"), spec.get("overhead")])


def role_of(pod: Pod) -> str:
    """Return the name of the pod's pod set: its role annotation, or else the hash of its shape."""
    return (pod.meta.annotations.get(ROLE) or role_hash(spec_of(pod))).lower()


def reshaped_fields(old: Obj, new: Obj) -> Iterator[str]:
    """Yield the fields in which a new pod spec is not covered by an admission of the old one."""
    before, after = _shape(old), _shape(new)
    fields = sorted(before.keys() | after.keys())
    changed = [f for f in fields if normalised({f: before.get(f)}) != normalised({f: after.get(f)})]
    yield from changed
    if not changed and pod_requests(old) != pod_requests(new):
        yield "containers"  # a limit stands in for a missing request


def matches_pod_set(pod_set: PodSet, spec: Obj, requests: Amounts) -> bool:
    """Return whether such pods have the pod set's requests and placement. Images do not matter."""
    return requests == requests_of(pod_set) and same_fields(pod_set.spec, spec, _PLACEMENT)


def exceeds(requests: Amounts, allowed: Amounts) -> bool:
    """Return whether more of any resource is requested than is allowed."""
    return any(amount > allowed.get(resource, 0) for resource, amount in requests.items())


def outgrows(spec: Obj, template: Obj) -> bool:
    """Return whether a container asks for more than the template's container of the same name.

    Injected containers do not count. Nor does a resource that the template leaves out, which may be
    a default, unless it is a device (a name with a slash).
    """
    stated = {
        container.get("name"): pod_requests({"containers": [container]})
        for field in _CONTAINERS
        for container in template.get(field) or ()
    }
    return any(
        amount > stated[container.get("name")].get(resource, 0 if "/" in resource else amount)
        for field in _CONTAINERS
        for container in spec.get(field) or ()
        if container.get("name") in stated
        for resource, amount in pod_requests({"containers": [container]}).items()
    )


def is_made_from(spec: Obj, template: Obj) -> bool:
    """Return whether a spec has the template's containers, no larger, and no other devices."""
    stated, own = (
        {container.get("name") for container in pod_spec.get("containers") or ()}
        for pod_spec in (template, spec)
    )
    allowed = pod_requests(template)
    devices = {name: amount for name, amount in pod_requests(spec).items() if "/" in name}
    same_size = normalised(spec.get("resources")) == normalised(template.get("resources"))
    return (
        stated <= own and same_size and not (outgrows(spec, template) or exceeds(devices, allowed))
    )


@lru_cache(maxsize=256)
def requests_of(pod_set: PodSet) -> Amounts:
    """Return what one pod of the pod set requests."""
    return pod_requests(pod_set.scheduling_spec)
