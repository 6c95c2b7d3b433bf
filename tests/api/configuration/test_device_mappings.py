"""The checks of `resources.deviceClassMappings`."""

import pytest

from pykueue.api.configuration import ConfigurationError
from tests.controllers.devices.device_cluster import (
    GPUS,
    configuration,
    counter,
)


def entry(name, *sources):
    return {"name": name, "deviceClassNames": [GPUS], "sources": list(sources)}


CAPACITY = {"capacity": counter()["counter"]}
NO_PARTITIONS = "KueueDRAIntegrationPartitionableDevices=false"
WITH_CAPACITY = "KueueDRAIntegrationConsumableCapacity=true"
TWICE = "[1].deviceClassNames[0]: "
REFUSED = {
    "a class in two entries": ([entry("a"), entry("b")], "", TWICE),
    "whole and by a counter": ([entry("a"), entry("b", counter())], "", TWICE),
    "by a counter and whole": ([entry("a", counter()), entry("b")], "", TWICE),
    "the same counter twice": ([entry("a", counter()), entry("b", counter())], "", TWICE),
    "the name pods": ([entry("pods")], "", "[0].name: pods is the quota"),
    "a counter's name": ([entry("a", counter("Big_"))], "", "[0].sources[0].counter.name"),
    "a driver's name": ([entry("a", counter(driver="a b"))], "", "[0].sources[0].counter.driver"),
    "a long driver": ([entry("a", counter(driver="a" * 64))], "", "[0].sources[0].counter.driver"),
    "bad CEL": (
        [entry("a", counter(expression="device.driver =="))],
        "",
        "[0].sources[0].counter.deviceSelector.cel.expression",
    ),
    "counters are off": ([entry("a", counter())], NO_PARTITIONS, "[0].sources[0].counter: needs"),
    "capacity is off": ([entry("a", CAPACITY)], "", "[0].sources[0].capacity: needs"),
    "both sorts": ([entry("a", CAPACITY, counter())], WITH_CAPACITY, "[0].sources: cannot"),
}


@pytest.mark.parametrize(("mappings", "gates", "words"), REFUSED.values(), ids=REFUSED)
def test_a_fault_is_named_by_its_field(mappings, gates, words):
    with pytest.raises(ConfigurationError) as refusal:
        configuration(mappings, gates)
    assert f"resources.deviceClassMappings{words}" in str(refusal.value)


def test_mappings_that_work_give_no_warning():
    config = configuration([entry("a", counter()), entry("b", counter("cores"))])
    assert [each.resource for each in config.settings().device_mappings[GPUS]] == ["a", "b"]
    assert config.warnings() == []


def test_mappings_that_have_no_effect_are_named():
    gates = ("", "ExtendedResource", "PartitionableDevices")
    off = configuration([entry("a")], ",".join(f"KueueDRAIntegration{g}=false" for g in gates))
    assert off.settings().device_mappings == {}
    assert off.warnings() == [
        "resources.deviceClassMappings has no effect: the gate KueueDRAIntegration is off"
    ]
    warnings = configuration([entry("a", CAPACITY)], WITH_CAPACITY).warnings()
    assert (
        "deviceClassMappings[0] has no effect: pykueue has no quota for consumable" in warnings[0]
    )
