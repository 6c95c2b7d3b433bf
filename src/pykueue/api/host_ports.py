"""Host ports, counted like resources of which every node has the same amount.

Two pods clash if they use one protocol and port, and either the same address or one of them all
addresses. So a pod that binds all addresses takes the whole of the port. One that binds a single
address takes a little of the port, and the whole of a second resource for that address.
"""

from pykueue.api.objects import EMPTY, Obj
from pykueue.api.quantity import Amounts

WHOLE_PORT = 1 << 20  # what each node has of each
_PREFIX = "host port "  # no name of a resource has a space
_ALL_ADDRESSES = "0.0.0.0"


def is_host_port(resource: str) -> bool:
    return resource.startswith(_PREFIX)


def host_ports(spec: Obj) -> Amounts:
    """What a pod takes. Of its init containers only sidecars count, as in kube-scheduler."""
    taken: dict[str, int] = {}
    sidecars = [c for c in spec.get("initContainers") or () if c.get("restartPolicy") == "Always"]
    for container in (*sidecars, *(spec.get("containers") or ())):
        for port in container.get("ports") or ():
            # The API server fills in this default for a pod, but not for a template.
            number = port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort"))
            if not number:
                continue
            name = f"{_PREFIX}{number}/{port.get('protocol') or 'TCP'}"
            address = port.get("hostIP") or _ALL_ADDRESSES
            if address == _ALL_ADDRESSES:
                taken[name] = WHOLE_PORT
            else:
                taken.setdefault(name, 1)
                taken[f"{name} on {address}"] = WHOLE_PORT
    return taken or EMPTY
