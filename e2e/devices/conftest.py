import pytest

from e2e.support.devices import GPUS, NICS, PARTITIONS, TPUS, UNMAPPED, device_class


@pytest.fixture
def device_classes(world):
    return {
        each: world.create(device_class(each)) for each in (GPUS, TPUS, NICS, PARTITIONS, UNMAPPED)
    }
