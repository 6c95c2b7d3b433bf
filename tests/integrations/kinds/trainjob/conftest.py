import pytest

from tests.integrations.kinds.trainjob.operators import TrainerCluster


@pytest.fixture
def cluster():
    return TrainerCluster()
