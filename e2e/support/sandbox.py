"""The control plane and the manager that scenarios run on."""

import contextlib
from collections.abc import Iterator

import pytest

from e2e.support.manager_choice import base_config_for, manager_for
from pykueue.sandbox.bundle import render
from pykueue.sandbox.cluster import Cluster
from pykueue.sandbox.manager import ManagerProcess
from pykueue.sandbox.nodes import node
from pykueue.sandbox.session import bring_up

ROOMY = {"cpu": "10000", "memory": "10000Gi", "pods": "10000", "example.com/gpu": "10000"}


@contextlib.contextmanager
def control_plane(folders: pytest.TempPathFactory, *, dra: bool = True) -> Iterator[Cluster]:
    """Without `dra`, it behaves as Kubernetes 1.33, the last to lack resource.k8s.io/v1."""
    with Cluster(logs=folders.mktemp("logs")) as cluster:
        if not dra and "DRAExtendedResource" in str(cluster.shared_flags):
            cluster.shared_flags = {"emulated-version": "1.33"}
        cluster.start_api()
        yield cluster


def started_manager(cluster: Cluster) -> ManagerProcess:
    command, manifests = manager_for("MANAGER")
    manager = ManagerProcess(cluster, command, base_config=base_config_for(command))
    roomy = node("roomy", {"example.com/size": "roomy"}, ROOMY)
    bring_up(manager, render(cluster, manifests), [roomy])
    return manager
