"""Host ports, counted like resources of which every node has the same amount.

That lets topology-aware scheduling keep apart pods whose ports clash, with no logic beyond fitting
requests. Two pods clash if they use one protocol and port, and either the same address or one of
them all addresses. So a pod that binds all addresses takes the whole of the port. One that binds a
single address takes a little of the port, and the whole of a second resource for that address.

    >>> host_ports({"containers": [{"ports": [{"hostPort": 80, "hostIP": "10.0.0.1"}]}]})
    {'host port 80/TCP': 1, 'host port 80/TCP on 10.0.0.1': 1048576}
"""

from pykueue.api.objects import EMPTY, Obj
from pykueue.api.quantity import Amounts

WHOLE_PORT = 1 << 20  # the amount that every node has of each such resource
_PREFIX = "host port "  # no name of a resource has a space
_ALL_ADDRESSES = "0.0.0.0"


def is_host_port(resource: str) -> bool:
    """Return whether a resource name is one that `host_ports` made up."""
    return resource.startswith(_PREFIX)


def host_ports(spec: Obj) -> Amounts:
    """Return the host ports that a pod takes, as amounts.

    Of the init containers only sidecars count, as in kube-scheduler.
    """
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
