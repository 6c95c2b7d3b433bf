"""The role hash must be Kueue's, or a pod group could not be taken over from it."""

import pytest

from pykueue.integrations.pods.shapes import role_hash

BARE = {"containers": [{"name": "a", "resources": {}}]}
SERVER = {
    "name": "a",
    "ports": [{"name": "http", "containerPort": 80, "protocol": "TCP"}],
    "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}},
}
# Each hash is the one that Kueue v0.19.2 computes.
HASHES = {
    "7aa6c7b8": BARE,
    "a0bd9c10": {
        "initContainers": [{"name": "i", "resources": {}}],
        "containers": [SERVER],
        "nodeSelector": {"a": "b"},
        "runtimeClassName": "kata",
        "overhead": {"cpu": "1"},
    },
    "b4376854": BARE | {"resources": {"limits": {"cpu": "1"}}},
    "d86a62dc": BARE | {"tolerations": [{"key": "<é&>", "operator": "Exists"}]},
}


@pytest.mark.parametrize("expected", HASHES)
def test_the_role_hash_is_kueues(expected):
    assert role_hash(HASHES[expected]) == expected
