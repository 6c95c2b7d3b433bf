"""`resources.deviceClassMappings`: the resource as which each DeviceClass is charged."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic import Field

from pykueue.api.config_fields import ConfigSection, DnsLabel, LabelKey, NonEmpty, repeats
from pykueue.api.device_selectors import expression_fault
from pykueue.api.faults import Fault
from pykueue.api.settings import CounterSource, DeviceMapping
from pykueue.api.syntax import dns_subdomain_fault, quoted

_LONGEST_DRIVER_NAME = 63
_GATES = {
    "counter": "KueueDRAIntegrationPartitionableDevices",
    "capacity": "KueueDRAIntegrationConsumableCapacity",
}


class _Expression(ConfigSection):
    expression: NonEmpty

    def _faults(self) -> Iterable[Fault]:
        if fault := expression_fault(self.expression):
            yield Fault("expression", fault)


class _DeviceSelector(ConfigSection):
    cel: _Expression


class _DeviceMeasure(ConfigSection):
    name: NonEmpty
    driver: NonEmpty
    device_selector: _DeviceSelector

    def _faults(self) -> Iterable[Fault]:
        if len(self.driver) > _LONGEST_DRIVER_NAME:
            yield Fault("driver", f"must have at most {_LONGEST_DRIVER_NAME} characters")
        elif fault := dns_subdomain_fault(self.driver.lower()):
            yield Fault("driver", fault)


class _Counter(_DeviceMeasure):
    name: DnsLabel

    def settings(self) -> CounterSource:
        return CounterSource(self.name, self.driver, self.device_selector.cel.expression)


class _DeviceSource(ConfigSection):
    counter: _Counter | None = None
    capacity: _DeviceMeasure | None = None

    def _faults(self) -> Iterable[Fault]:
        if (self.counter is None) == (self.capacity is None):
            yield Fault("", "set exactly one of counter and capacity")


class DeviceClassMapping(ConfigSection):
    """One entry of `resources.deviceClassMappings`."""

    name: LabelKey
    device_class_names: list[LabelKey] = Field(min_length=1, max_length=8)
    sources: list[_DeviceSource] = Field(default_factory=list)

    def settings(self) -> DeviceMapping:
        counters = tuple(each.counter.settings() for each in self.sources if each.counter)
        return DeviceMapping(self.name, counters, any(each.capacity for each in self.sources))

    def needed_gates(self) -> Iterator[tuple[str, str]]:
        """Yield the field of each source, with the feature gate that it needs."""
        for index, source in enumerate(self.sources):
            field = "counter" if source.counter else "capacity"
            yield f"sources[{index}].{field}", _GATES[field]

    def _faults(self) -> Iterable[Fault]:
        yield from repeats("deviceClassNames[{}]", self.device_class_names)
        if self.name == "pods":
            yield Fault("name", "pods is the quota for the number of pods. Choose another name.")
        if (mapping := self.settings()).counters and mapping.by_capacity:
            yield Fault("sources", "cannot have both counter and capacity sources. Keep one sort.")


def by_device_class(entries: Sequence[DeviceClassMapping]) -> dict[str, tuple[DeviceMapping, ...]]:
    """Return the mappings of each DeviceClass."""
    found: dict[str, tuple[DeviceMapping, ...]] = {}
    for entry in entries:
        for name in entry.device_class_names:
            found[name] = (*found.get(name, ()), entry.settings())
    return found


def overlap_faults(entries: Sequence[DeviceClassMapping]) -> Iterator[Fault]:
    """Yield the classes that are in two entries, other than with different counters in each."""
    for index, entry in enumerate(entries):
        earlier, own = by_device_class(entries[:index]), _counter_names(entry.settings())
        for position, name in enumerate(entry.device_class_names):
            for other in earlier.get(name, ()):
                theirs = _counter_names(other)
                if not (own and theirs and own.isdisjoint(theirs)):
                    yield Fault(
                        f"deviceClassMappings[{index}].deviceClassNames[{position}]",
                        f"{quoted(name)} is already mapped to {other.resource}. Keep one, or give "
                        "each entry a different counter.",
                    )


def _counter_names(mapping: DeviceMapping) -> set[str]:
    return {counter.name for counter in mapping.counters}
