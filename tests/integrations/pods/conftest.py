import pytest

from tests.integrations.pods.stage import Stage


@pytest.fixture
def stage():
    """A cluster whose queue `main` has four cpus."""
    made = Stage()
    made.queue()
    return made
