import pytest

from pykueue.api.host_ports import WHOLE_PORT, host_ports


def listening(field="containers", container=None, spec=None, **port):
    ports = [{"containerPort": 80} | port]
    return {field: [{"name": "c", "ports": ports} | (container or {})]} | (spec or {})


WEB = listening(hostPort=80)
ON_ONE_ADDRESS = listening(hostPort=80, hostIP="10.0.0.1")
PAIRS = {
    "the same port": (WEB, WEB, True),
    "another port": (WEB, listening(hostPort=81), False),
    "a port of the pod's own": (WEB, listening(), False),
    "the host's network": (WEB, listening(spec={"hostNetwork": True}), True),
    "defaults spelt out": (WEB, listening(hostPort=80, protocol="TCP", hostIP="0.0.0.0"), True),
    "another protocol": (WEB, listening(hostPort=80, protocol="UDP"), False),
    "one address and all": (WEB, ON_ONE_ADDRESS, True),
    "the same address": (ON_ONE_ADDRESS, ON_ONE_ADDRESS, True),
    "two addresses": (ON_ONE_ADDRESS, listening(hostPort=80, hostIP="10.0.0.2"), False),
    "an init container": (WEB, listening("initContainers", hostPort=80), False),
    "a sidecar": (WEB, listening("initContainers", {"restartPolicy": "Always"}, hostPort=80), True),
}


@pytest.mark.parametrize(("one", "other", "clash"), PAIRS.values(), ids=PAIRS)
def test_pods_clash_when_they_take_more_than_a_whole_port(one, other, clash):
    first, second = host_ports(one), host_ports(other)
    assert any(first[name] + second.get(name, 0) > WHOLE_PORT for name in first) == clash
