"""Brings up a whole sandbox: the control plane, the nodes, the simulators and the manager."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from pykueue.api.configuration import ConfigurationError, load_configuration
from pykueue.api.manifests import read_manifests
from pykueue.api.objects import Obj, dig
from pykueue.sandbox import bundle, devices
from pykueue.sandbox.client import DRA
from pykueue.sandbox.cluster import Cluster
from pykueue.sandbox.errors import SandboxError
from pykueue.sandbox.manager import CONFIGURATION_VERSION, FRAMEWORKS, ManagerProcess
from pykueue.sandbox.nodes import datacenter
from pykueue.sandbox.waiting import wait_until

ALL_FRAMEWORKS = [*FRAMEWORKS, "trainer.kubeflow.org/trainjob", "jobset.x-k8s.io/jobset"]


@contextlib.contextmanager
def running_sandbox(config: Obj, report: Callable[[str], None]) -> Iterator[ManagerProcess]:
    """Start a sandbox, and yield its manager when all is ready. `report` is told each step."""
    with Cluster() as cluster:
        report("Starting etcd and kube-apiserver")
        cluster.start_api()
        report("Starting pykueue, the controllers and the simulators")
        manifests = bundle.render(cluster, bundle.DEFAULT_MANIFESTS)
        if dig(config, "featureGates", "VisibilityOnDemand") is False:
            # An APIService that nobody serves stalls every namespace's deletion.
            manifests = [doc for doc in manifests if doc["kind"] != "APIService"]
        if cluster.kube.serves(DRA):
            cluster.create_all(devices.published(cluster.version()))
            config = devices.with_mappings(config)
        config = {"integrations": {"frameworks": ALL_FRAMEWORKS}} | config
        manager = ManagerProcess(cluster, base_config=config)
        bring_up(manager, manifests, datacenter(), complete=True)
        _record_configuration(manager, manifests)
        wait_until(lambda: _aggregated_apis_answer(manager), "the visibility API", manager.process)
        yield manager


def bring_up(
    manager: ManagerProcess, manifests: list[Obj], nodes: list[Obj], *, complete: bool = False
) -> None:
    """Install and start everything on the manager's cluster, whose API server must be up.

    Unless `complete` is set, the autoscaler, Trainer and JobSet are left for a test to play.
    """
    cluster = manager.cluster
    crds = bundle.render(cluster, bundle.SIMULATED_CRDS)
    for file in (bundle.AUTOSCALER_CRD, bundle.TRAINER_CRDS) if complete else ():
        crds += bundle.render(cluster, file)
    cluster.create_all(crds + nodes)
    if complete:
        cluster.create_all(bundle.render(cluster, bundle.TRAINER_RUNTIME))
    manager.install(manifests)
    manager.start()
    cluster.start_controllers(complete=complete)


def read_config(path: Path) -> Obj:
    """Read a user's Configuration, and raise SandboxError if the sandbox cannot run with it."""
    if not path.is_file():
        raise SandboxError(f"{path} is not a regular file. Check --config.")
    try:
        load_configuration(path)
    except ConfigurationError as error:
        raise SandboxError(str(error)) from None
    [document] = read_manifests(path.read_bytes(), str(path))
    if document["apiVersion"] != CONFIGURATION_VERSION:
        raise SandboxError(
            f"{path} is {document['apiVersion']}, which cannot keep the visibility server on "
            f"loopback. The sandbox needs {CONFIGURATION_VERSION}."
        )
    return document


def _record_configuration(manager: ManagerProcess, manifests: list[Obj]) -> None:
    """Put the manager's Configuration in its ConfigMap, where `plan` and `snapshot` look for it."""
    [config_map] = (doc for doc in manifests if doc["kind"] == "ConfigMap")
    [file_name] = config_map["data"]
    text = yaml.safe_dump(manager.configuration())
    manager.cluster.kube.patch(config_map, {"data": {file_name: text}})


def _aggregated_apis_answer(manager: ManagerProcess) -> bool:
    """Return whether every APIService is available. Until then kubectl prints discovery errors."""
    manager.require_running()
    return all(
        any(c["status"] == "True" for c in dig(service, "status", "conditions") or [])
        for service in manager.cluster.kube.list("APIService")
    )
