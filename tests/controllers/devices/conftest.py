import pytest

from tests.controllers.devices.device_cluster import DeviceCluster


@pytest.fixture
def cluster():
    cluster = DeviceCluster()
    cluster.device_queue()
    return cluster
