"""A control plane that reaches pods by their addresses, in a network namespace of its own."""

import fcntl
import ipaddress
import socket
import struct

from pykueue.sandbox.cluster import Cluster

CONTROLLERS = (
    "deployment,replicaset,job,endpoint,endpointslice,serviceaccount,root-ca-cert-publisher"
)
SET_ADDRESS = 0x8916  # SIOCSIFADDR


def add_to_loopback(address):
    if address.version == 6:
        request = struct.pack("16sIi", address.packed, 128, socket.if_nametoindex("lo"))
    else:
        label = f"lo:{address.packed.hex()}".encode()
        request = struct.pack("16sHH4s16x", label, socket.AF_INET, 0, address.packed)
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, SET_ADDRESS, request)


class RoutedCluster(Cluster):
    """The API server answers at the first Service address, and calls webhooks at their endpoints.

    So the manifests are installed as they are, and no kube-proxy is needed.
    """

    def __init__(self, logs, service_ranges, pod_addresses):
        super().__init__(logs)
        self.service_ranges, self.pod_addresses = service_ranges, pod_addresses
        self.address = ipaddress.ip_network(service_ranges[0])[1]
        for address in (self.address, *map(ipaddress.ip_address, pod_addresses)):
            add_to_loopback(address)

    def start_controllers(self):
        flags = {"kubeconfig": self.kubeconfig, "secure-port": 0, "leader-elect": "false"}
        flags |= {"controllers": CONTROLLERS, "root-ca-file": self.authority.file}
        self._run("kube-controller-manager", flags)

    def _run(self, program, flags):
        if program == "kube-apiserver":
            # This replaces the files that the flags name, so that they cover the address too.
            self.authority.issue("apiserver", str(self.address))
            flags = flags | {
                "bind-address": "::",
                "advertise-address": self.address,
                "service-cluster-ip-range": ",".join(self.service_ranges),
                "enable-aggregator-routing": "true",
                "disable-admission-plugins": "",
            }
        super()._run(program, flags)
