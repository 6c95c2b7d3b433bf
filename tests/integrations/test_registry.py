"""The frameworks that a Configuration can name."""

from pykueue.api.configuration.policy import FRAMEWORKS
from pykueue.integrations.registry import built_in_frameworks


def test_every_framework_of_kueues_has_an_integration():
    assert set(FRAMEWORKS) == built_in_frameworks()
