"""The record of a ResourceSlice, in which a DRA driver publishes devices.

A cluster can have half a million devices, with twenty attributes each. Nearly all of those are the
same for the devices of one slice, or follow the same pattern on every node. So a record keeps a
column for each attribute, and not an object for each device, and records share equal columns:

    ("attributes", "gpu.nvidia.com", "brand")    ("sNvidia",)                 shared, one for all
    ("attributes", "gpu.nvidia.com", "index")    ("i0", "i1")                 shared
    ("attributes", "gpu.nvidia.com", "uuid")     ("sGPU-5f…", "sGPU-c2…")     this slice's own

A value is text whose first character gives its type. Unlike 1 and True, such values are equal only
if a selector cannot tell them apart.
"""

from collections.abc import Iterator
from enum import StrEnum
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, TypeAlias, TypeVar

from pykueue.api.objects import Obj
from pykueue.api.quantity import Quantity, QuantityError, parse_quantity
from pykueue.api.records.meta import Meta
from pykueue.api.records.sharing import shared_text

Path: TypeAlias = tuple[str, ...]
"""The fields and keys that lead from a selector's `device` to one value."""
Values: TypeAlias = tuple[str | None, ...]
"""A value for each device, with None where it lacks one. A single value stands for every device."""
T = TypeVar("T")

DRIVER: Path = ("driver",)
SHAREABLE: Path = ("allowMultipleAllocations",)
ATTRIBUTES, CAPACITY = "attributes", "capacity"
COUNTERS = "counters"  # selectors cannot read these

_LARGEST_COUNTER = Fraction(2**63 - 1)


class Tag(StrEnum):
    """The first character of a value."""

    STRING = "s"
    INT = "i"
    BOOL = "b"
    VERSION = "v"
    QUANTITY = "q"
    SOME_STRING = "*"  # a string whose text does not matter
    UNKNOWN = "?"  # of a type that pykueue does not know, such as a list


TRUE, FALSE = f"{Tag.BOOL}True", f"{Tag.BOOL}False"
_TAGS = {"string": Tag.STRING, "int": Tag.INT, "bool": Tag.BOOL, "version": Tag.VERSION}


class Column(NamedTuple):
    """What the devices of a slice have at one path."""

    values: Values
    outline: Values  # the same, with `SOME_STRING` for each string


class ResourceSlice(NamedTuple):
    """The record of a ResourceSlice. `paths` is sorted, and `columns` has the same order."""

    meta: Meta
    driver: str
    pool: str
    generation: int  # of the pool
    slices_in_pool: int
    devices: tuple[str, ...]  # their names
    paths: tuple[Path, ...]
    columns: tuple[Column, ...]
    node: str = ""  # empty unless all of its devices are on one node
    shared_counters: tuple[tuple[str, Fraction], ...] = ()  # the totals over its counter sets

    @classmethod
    def parse(cls, obj: Obj) -> "ResourceSlice":
        spec = obj.get("spec") or {}
        driver, pool = shared_text(spec.get("driver") or ""), spec.get("pool") or {}
        devices = spec.get("devices") or ()
        found: dict[Path, list[str | None]] = {}
        for position, device in enumerate(devices):
            for path, value in _values(driver, device):
                if path not in found:
                    found[path] = [None] * len(devices)
                found[path][position] = value
        paths = _shared(tuple(sorted(found)))
        return cls(
            meta=Meta.parse(obj, bare=True),
            driver=driver,
            pool=shared_text(pool.get("name") or ""),
            generation=pool.get("generation") or 0,
            slices_in_pool=pool.get("resourceSliceCount") or 0,
            devices=_shared(tuple(device.get("name") or "" for device in devices)),
            paths=paths,
            columns=tuple(_column(compact(tuple(found[path]))) for path in paths),
            node=shared_text(spec.get("nodeName") or ""),
            shared_counters=_shared(_totals(spec.get("sharedCounters") or [])),
        )

    def counter_of(self, device: str, counter: str) -> Fraction | None:
        """Return how much of a counter one of this slice's devices consumes, if any."""
        if (COUNTERS, counter) not in self.paths:
            return None
        values = self.columns[self.paths.index((COUNTERS, counter))].values
        value = values[self.devices.index(device) if len(values) > 1 else 0]
        return None if value is None else counter_amount(value[1:])


def compact(values: Values) -> Values:
    """Return a single value in place of many equal ones."""
    return values[:1] if values.count(values[0]) == len(values) else values


def counter_amount(quantity: Quantity) -> Fraction:
    """Return the value of a counter, within the range that Kueue charges."""
    try:
        return min(max(parse_quantity(quantity), Fraction(0)), _LARGEST_COUNTER)
    except QuantityError:
        return Fraction(0) if str(quantity).startswith("-") else _LARGEST_COUNTER


def _values(driver: str, device: Obj) -> Iterator[tuple[Path, str]]:
    yield DRIVER, Tag.STRING + driver
    yield SHAREABLE, TRUE if device.get("allowMultipleAllocations") else FALSE
    for name, attribute in (device.get("attributes") or {}).items():
        value = Tag.UNKNOWN.value
        for field, content in (attribute or {}).items():
            if field in _TAGS and content is not None:
                value = _TAGS[field] + str(content)
        yield _path(ATTRIBUTES, driver, name), value
    for name, capacity in (device.get("capacity") or {}).items():
        yield _path(CAPACITY, driver, name), Tag.QUANTITY + _quantity(capacity)
    # Of a counter that is in several counter sets, Kueue charges the largest amount.
    counters: dict[str, str] = {}
    for consumption in device.get("consumesCounters") or ():
        for name, counter in (consumption.get("counters") or {}).items():
            amount = _quantity(counter)
            if name not in counters or counter_amount(amount) > counter_amount(counters[name]):
                counters[name] = amount
    for name, amount in counters.items():
        yield (COUNTERS, name), Tag.QUANTITY + amount


def _totals(counter_sets: list[Obj]) -> tuple[tuple[str, Fraction], ...]:
    totals: dict[str, Fraction] = {}
    for counter_set in counter_sets:
        for name, counter in (counter_set.get("counters") or {}).items():
            totals[name] = totals.get(name, 0) + counter_amount(_quantity(counter))
    return tuple(totals.items())


def _quantity(holder: Obj | None) -> str:
    return str((holder or {}).get("value") or 0)


@lru_cache(maxsize=1024)
def _path(section: str, driver: str, name: str) -> Path:
    """Return the path of an attribute or a capacity. A name without a domain is the driver's."""
    domain, slash, rest = name.partition("/")
    return (section, domain, rest) if slash else (section, driver, name)


@lru_cache(maxsize=512)
def _column(values: Values) -> Column:
    once = {value: value for value in values}
    outline = {
        value: Tag.SOME_STRING.value if value and value[0] == Tag.STRING else value
        for value in once
    }
    return Column(
        tuple(map(once.__getitem__, values)),
        _shared(compact(tuple(map(outline.__getitem__, values)))),
    )


@lru_cache(maxsize=256)
def _shared(value: T) -> T:
    return value
