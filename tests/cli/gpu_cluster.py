"""Manifests of a small GPU cluster, and a way to run a command on them with --from."""

import json
from types import SimpleNamespace
from unittest import mock

from click.testing import CliRunner

from pykueue.cli.main import main
from tests import builders as b
from tests.engine.harness import START

GPU, RACK, HOST = "nvidia.com/gpu", "example.com/rack", "kubernetes.io/hostname"
TIME_LIMIT = b.PREFIX + "max-exec-time-seconds"


def run(words, *objects):
    given = "".join(map(json.dumps, objects))
    with mock.patch("pykueue.cli.offline.time", SimpleNamespace(time=lambda: START)):
        return CliRunner().invoke(main, [*words.split(), "--from=-"], given, catch_exceptions=False)


def items(words, *objects):
    return json.loads(run(f"{words} -o json", *objects).stdout)["items"]


def squeezed(words, *objects):
    """Return the lines that a command prints, with single spaces."""
    return [" ".join(line.split()) for line in run(words, *objects).stdout.splitlines()]


def racked_flavor(**spec):
    levels = [{"nodeLabel": RACK}, {"nodeLabel": HOST}]
    topology = b.obj(b.KUEUE, "Topology", "racks", spec={"levels": levels})
    return topology, b.flavor(nodeLabels={"pool": "gpu"}, topologyName="racks", **spec)


def node(name, rack, ready=True, **spec):
    status = {"allocatable": {GPU: "8", "cpu": "64", "pods": "110"}}
    status["conditions"] = [{"type": "Ready", "status": str(ready)}]
    labels = {"pool": "gpu", RACK: rack, HOST: name}
    return b.obj("v1", "Node", name, labels=labels, spec=spec, status=status)


def queue(name="main", gpus=8, more=None, **spec):
    quotas = {"default": {**(more or {}), GPU: gpus}}
    return b.cluster_queue(name, quotas=quotas, **spec), b.local_queue(name)


def template(gpus, **spec):
    pod = b.template(requests={GPU: str(gpus)}, restartPolicy="Never", **spec)
    pod["spec"]["containers"][0]["resources"]["limits"] = {GPU: str(gpus)}
    return pod


def job(name, gpus=1, queue="main", **fields):
    return b.job(name, queue, pod=template(gpus), **fields)


def sweep(count, gpus=2, name="sweep", **fields):
    return [job(f"{name}-{n:03}", gpus, labels={"sweep": name}, **fields) for n in range(count)]
