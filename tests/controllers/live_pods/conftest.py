import pytest

from tests.controllers.live_pods.live_pod_cluster import LivePodCluster


@pytest.fixture
def cluster():
    return LivePodCluster()
