"""Runs all the simulators in one process.

Usage: SANDBOX_TOKEN=... python -m pykueue.sandbox.simulated URL CERT_FOLDER WEBHOOK_PORT

The autoscaler, Trainer and JobSet run only with SANDBOX_COMPLETE=True, since tests may play those
parts themselves.
"""

import os
import sys
from pathlib import Path

from pykueue.sandbox.client import Client
from pykueue.sandbox.simulated import lws_webhook, trainer_webhooks
from pykueue.sandbox.simulated.autoscaler import Autoscaler
from pykueue.sandbox.simulated.informer import Informer
from pykueue.sandbox.simulated.jobset import JobSetOperator
from pykueue.sandbox.simulated.kubelet import Kubelet
from pykueue.sandbox.simulated.lws import LeaderWorkerSetOperator
from pykueue.sandbox.simulated.pytorch import PyTorchOperator
from pykueue.sandbox.simulated.trainer import TrainerOperator
from pykueue.sandbox.simulated.webhooks import WebhookServer


def main(url: str, certs: Path, port: int) -> None:
    kube = Client(url, os.environ["SANDBOX_TOKEN"], certs / "ca.crt")
    kinds = ("Pod", "StatefulSet", "PyTorchJob", "LeaderWorkerSet")
    pods, statefulsets, jobs, sets = informers = [Informer(kube, kind) for kind in kinds]
    Kubelet(kube, pods)
    PyTorchOperator(kube, jobs, pods)
    LeaderWorkerSetOperator(kube, sets, statefulsets, pods)
    server = WebhookServer(certs, port)
    if os.environ["SANDBOX_COMPLETE"] == "True":
        more = [
            Informer(kube, kind) for kind in ("ProvisioningRequest", "TrainJob", "JobSet", "Job")
        ]
        requests, train_jobs, jobsets, batch_jobs = more
        informers += more
        Autoscaler(kube, requests, pods)
        TrainerOperator(kube, train_jobs, jobsets)
        JobSetOperator(kube, jobsets, batch_jobs)
        trainer_webhooks.register(kube, server)
    for informer in informers:
        informer.start()
    lws_webhook.register(kube, server)  # This comes last, since it shows that all is up.
    server.serve_forever()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
