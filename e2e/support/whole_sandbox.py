"""Fixtures that give a module all of `pykueue sandbox`, in place of the plane that others share."""

import pytest

from pykueue.sandbox.session import running_sandbox


@pytest.fixture(scope="module")
def manager():
    with running_sandbox({}, print) as manager:
        yield manager


@pytest.fixture(scope="module")
def cluster(manager):
    return manager.cluster
