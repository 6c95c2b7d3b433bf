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
def control_plane(folders: pytest.TempPathFactory) -> Iterator[Cluster]:
    with Cluster(logs=folders.mktemp("logs")) as cluster:
        cluster.start_api()
        yield cluster


def started_manager(cluster: Cluster) -> ManagerProcess:
    command, manifests = manager_for("MANAGER")
    manager = ManagerProcess(cluster, command, base_config=base_config_for(command))
    roomy = node("roomy", {"example.com/size": "roomy"}, ROOMY)
    bring_up(manager, render(cluster, manifests), [roomy])
    return manager
