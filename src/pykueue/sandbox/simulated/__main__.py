"""Runs all the simulators in one process.

Usage: SANDBOX_TOKEN=... python -m pykueue.sandbox.simulated URL CERT_FOLDER WEBHOOK_PORT

The autoscaler runs only with SANDBOX_AUTOSCALER=True, since tests may play that part themselves.
"""

import os
import sys
from pathlib import Path

from pykueue.sandbox.client import Client
from pykueue.sandbox.simulated import lws_webhook
from pykueue.sandbox.simulated.autoscaler import Autoscaler
from pykueue.sandbox.simulated.informer import Informer
from pykueue.sandbox.simulated.kubelet import Kubelet
from pykueue.sandbox.simulated.lws import LeaderWorkerSetOperator
from pykueue.sandbox.simulated.pytorch import PyTorchOperator


def main(url: str, certs: Path, port: int) -> None:
    kube = Client(url, os.environ["SANDBOX_TOKEN"], certs / "ca.crt")
    kinds = ("Pod", "StatefulSet", "PyTorchJob", "LeaderWorkerSet")
    pods, statefulsets, jobs, sets = informers = [Informer(kube, kind) for kind in kinds]
    Kubelet(kube, pods)
    PyTorchOperator(kube, jobs, pods)
    LeaderWorkerSetOperator(kube, sets, statefulsets, pods)
    if os.environ["SANDBOX_AUTOSCALER"] == "True":
        informers.append(requests := Informer(kube, "ProvisioningRequest"))
        Autoscaler(kube, requests, pods)
    for informer in informers:
        informer.start()
    lws_webhook.serve(kube, certs, port)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
