import pytest

from tests.controllers.live_pods.scene import Scene


@pytest.fixture
def scene():
    return Scene()
