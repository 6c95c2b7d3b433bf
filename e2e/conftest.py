"""Fixtures that give each pytest process a sandbox, and each scenario a namespace in it."""

import os

import psutil
import pytest

from e2e.support.sandbox import control_plane, started_manager
from e2e.support.world import World
from pykueue.sandbox import tools

PASSED = pytest.StashKey[bool]()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Scenarios mostly wait, so there are more sandboxes than cores, at about 1 GiB each."""
    return max(1, min(3 * os.cpu_count(), psutil.virtual_memory().available >> 30, 16))


def pytest_sessionstart(session):
    """Download Kubernetes now, where progress shows and no scenario's time limit runs."""
    if not session.config.option.collectonly:
        tools.control_plane()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Order the scenarios by Configuration, since each change of it restarts the manager.

    The processes start on equal stretches of this order. The long scenarios, which have time limits
    of their own, go to the start of the stretches, so that the run does not end waiting for one.
    """
    long = [item for item in items if item.get_closest_marker("timeout")]
    rest = sorted((i for i in items if i not in long), key=lambda i: repr(_configuration(i)))
    count = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    ordered = []
    for index in range(count):
        heads = long[index::count]
        room = max(0, (len(items) - len(ordered)) // (count - index) - len(heads))
        ordered += heads + rest[:room]
        del rest[:room]
    items[:] = ordered


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    yield
    item.stash[PASSED] = True


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def manager(cluster):
    return started_manager(cluster)


@pytest.fixture(autouse=True)
def _skip_on_older_kubernetes(request):
    if marker := request.node.get_closest_marker("kubernetes"):
        needed, feature = marker.args
        if request.getfixturevalue("cluster").version() < tuple(map(int, needed.split("."))):
            pytest.skip(f"{feature} needs Kubernetes {needed}")


@pytest.fixture
def world(request, cluster, manager):
    manager.configure(*_configuration(request.node))
    world = World(cluster, manager)
    print(f"namespace {world.namespace}; logs in {cluster.workspace.logs}")
    yield world
    world.close()
    manager.require_running()
    if PASSED not in request.node.stash:
        manager.stop()  # it may be stuck; the next scenario starts a fresh one


def _configuration(item):
    marker = item.get_closest_marker("config")
    fields = dict(marker.kwargs) if marker else {}
    gates = fields.pop("gates", "")
    return fields, gates
