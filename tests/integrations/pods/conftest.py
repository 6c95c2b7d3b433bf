"""The fixture that the tests of gated pods share."""

import pytest

from tests.integrations.pods.pod_cluster import PodCluster


@pytest.fixture
def cluster():
    """A cluster whose queue `main` has four cpus."""
    made = PodCluster()
    made.queue()
    return made
