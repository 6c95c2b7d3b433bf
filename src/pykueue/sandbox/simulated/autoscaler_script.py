"""What a ProvisioningRequest asks of the simulated autoscaler: its pods, and how to answer."""

import re
from dataclasses import dataclass

from pykueue.api.objects import Obj, dig
from pykueue.api.pod_resources import pod_requests
from pykueue.sandbox import devices
from pykueue.sandbox.client import Client, ref
from pykueue.sandbox.simulated.packing import ImpossibleError, PodSet

# The first two are read by real autoscalers too.
_FIELDS = {
    "maxRunDurationSeconds": "run_seconds",
    "ValidUntilSeconds": "valid_seconds",
    "simWaitSeconds": "wait_seconds",
    "simFailures": "failures",
    "simBookingSeconds": "booking_seconds",
}
_WEEK = 7 * 24 * 3600


@dataclass(frozen=True)
class Script:
    """How a request is answered, as its parameters say."""

    wait_seconds: int = 5  # from its creation until its nodes exist
    failures: int = 0  # how many requests of one owner fail
    booking_seconds: int = 600
    run_seconds: int = _WEEK
    valid_seconds: int = _WEEK


def read_script(parameters: Obj) -> Script:
    """Return the script of a request. Parameters for other autoscalers are ignored."""
    fields = {}
    for name, value in parameters.items():
        if name in _FIELDS:
            if not re.fullmatch("[0-9]{1,9}", value):
                raise ImpossibleError(
                    f"The parameter {name} is {value[:40]!r}, but must be a whole number."
                )
            fields[_FIELDS[name]] = int(value)
        elif re.match("sim[A-Z]", name):
            raise ImpossibleError(f"The parameter {name} is not one of {', '.join(_FIELDS)}.")
    return Script(**fields)


def read_pod_sets(kube: Client, request: Obj) -> list[PodSet]:
    """Return a request's pods, from its PodTemplates and the claim templates that those name."""
    namespace, pod_sets = request["metadata"]["namespace"], []
    for each in request["spec"]["podSets"]:
        name = each["podTemplateRef"]["name"]
        spec = _read(kube, "PodTemplate", name, namespace)["template"]["spec"]
        requests = pod_requests(spec) | {"pods": 1}
        for entry in spec.get("resourceClaims") or ():
            gpus = _gpus_of(kube, entry, namespace)
            requests[devices.GPU_RESOURCE] = requests.get(devices.GPU_RESOURCE, 0) + gpus
        requests = {resource: amount for resource, amount in requests.items() if amount}
        pod_sets.append(PodSet(name, spec, requests, each["count"]))
    return pod_sets


def _gpus_of(kube: Client, entry: Obj, namespace: str) -> int:
    """Return how many whole GPUs an entry of a pod's `resourceClaims` asks for."""
    if name := entry.get("resourceClaimTemplateName"):
        template = _read(kube, "ResourceClaimTemplate", name, namespace)
        requests = dig(template, "spec", "spec", "devices", "requests") or ()
        wanted = [request.get("exactly") or {} for request in requests]
        if all(each.get("deviceClassName") == devices.GPUS and "count" in each for each in wanted):
            return sum(each["count"] for each in wanted)
    raise ImpossibleError(
        f"The sandbox cannot add a node for the pods' ResourceClaim {entry['name']}. It adds "
        f"devices only for a claim template that asks for a number of {devices.GPUS}."
    )


def _read(kube: Client, kind: str, name: str, namespace: str) -> Obj:
    if not (found := kube.find(ref(kind, name, namespace))):
        raise ImpossibleError(f"{kind} {name} does not exist.")
    return found
