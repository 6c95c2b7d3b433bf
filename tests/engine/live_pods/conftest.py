import pytest

from tests.engine.live_pods.scene import Scene


@pytest.fixture
def scene():
    return Scene()
