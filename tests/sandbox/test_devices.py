import json

import pytest

from pykueue.api.configuration import load_configuration
from pykueue.sandbox.devices import with_mappings
from pykueue.sandbox.manager import CONFIGURATION_VERSION

OWN = [{"name": "gpu", "deviceClassNames": ["gpu.example.com"]}]
BOTH = ["example.com/gpu", "example.com/gpu-memory"]
PARTS = "KueueDRAIntegrationExtendedResource", "KueueDRAIntegrationPartitionableDevices"
MAPPED = {
    "by default": ({}, BOTH),
    "beside other settings": ({"resources": {"excludeResourcePrefixes": ["a.io/"]}}, BOTH),
    "the user's own": ({"resources": {"deviceClassMappings": OWN}}, ["gpu"]),
    "none, by the user's choice": ({"resources": {"deviceClassMappings": []}}, []),
    "without partitions": ({"featureGates": {PARTS[1]: False}}, BOTH[:1]),
    "without DRA": ({"featureGates": dict.fromkeys(["KueueDRAIntegration", *PARTS], False)}, []),
}


@pytest.mark.parametrize(("fields", "names"), MAPPED.values(), ids=MAPPED)
def test_the_manager_accepts_the_mappings_that_it_is_given(fields, names, tmp_path):
    config = with_mappings({"apiVersion": CONFIGURATION_VERSION, "kind": "Configuration"} | fields)
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    resources = load_configuration(tmp_path / "config.yaml").resources
    assert [mapping.name for mapping in resources.device_class_mappings] == names
