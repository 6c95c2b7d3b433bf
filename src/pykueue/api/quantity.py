"""Kubernetes quantities, and the exact integers ("amounts") that pykueue counts in.

A quantity such as `500m`, `1.5Gi` or `1e9` has many spellings, and floats cannot add them exactly:
three pods of 0.1 cpu must fit a quota of 0.3. So there are three forms:

- A quantity is the text or number in an API object.
- Its value is an exact `Fraction`. Sums within one pod, and transformations, use values.
- An amount is an integer: thousandths for cpu, and whole units for every other resource. Quota and
  node capacity are counted in amounts.

A value is rounded up to an amount, so nothing is charged less than it asks for. An amount can be
formatted and parsed again without loss. Python's integers do not overflow, so no sum needs a guard.

    >>> parse_quantity("1.5")
    Fraction(3, 2)
    >>> to_amount("cpu", "1.5"), to_amount("memory", "1Ki"), to_amount("memory", "100m")
    (1500, 1024, 1)
    >>> format_amount("cpu", 1500), format_amount("memory", 3 * 2**29)
    ('1500m', '1536Mi')
"""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

Amounts: TypeAlias = Mapping[str, int]
"""Amounts by the name of the resource."""
Quantity: TypeAlias = str | int | float

# Without limits, a quantity such as 1e999999999 would take all the manager's time to parse.
MAX_LENGTH = 64
MAX_EXPONENT = 64

_NANO = Fraction(1, 10**9)
_BINARY_CAP = Fraction(2**63 - 1)  # Kubernetes caps only the forms with Ki to Ei
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_GRAMMAR = re.compile(
    r"([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE]i)|[eE]([+-]?\d+)|([numkMGTPE]?))", re.A
)


class QuantityError(ValueError):
    """A value is not a quantity. The message is for the user who wrote it."""


def parse_quantity(quantity: Quantity) -> Fraction:
    """Return a quantity's value, rounded away from zero to nine decimals as Kubernetes does."""
    return _parse(str(quantity))


@lru_cache(maxsize=4096)
def _parse(text: str) -> Fraction:
    match = _GRAMMAR.fullmatch(text) if len(text) <= MAX_LENGTH else None
    number, binary, exponent, decimal = match.groups() if match else ("",) * 4
    if not match or abs(int(exponent or 0)) > MAX_EXPONENT:
        raise QuantityError(
            f"{text[:MAX_LENGTH]!r} is not a quantity: write a number of at most {MAX_LENGTH} "
            f"characters with an optional suffix or an exponent up to {MAX_EXPONENT}, "
            "such as 500m, 2 or 16Gi"
        )
    if binary:
        scale = Fraction(2 ** _BINARY[binary])
    else:
        scale = Fraction(10) ** (int(exponent) if exponent else _DECIMAL[decimal])
    value = Fraction(number) * scale
    size = math.ceil(abs(value) / _NANO) * _NANO
    if binary:
        size = min(size, _BINARY_CAP)
    return size if value >= 0 else -size


def format_quantity(value: Fraction | int, binary: bool = False) -> str:
    """Write a value in canonical form: a whole number with the largest suffix that is exact.

    With `binary`, a suffix from Ki to Ei is preferred where one is exact.
    """
    if not value:
        return "0"
    if binary and value.denominator == 1 and abs(value.numerator) <= _BINARY_CAP:
        for suffix, bits in reversed(_BINARY.items()):
            if value % 2**bits == 0:
                return f"{value // 2**bits}{suffix}"
    nanos = math.ceil(value * 10**9)
    return next(
        f"{nanos // 10 ** (power + 9)}{suffix}"
        for suffix, power in reversed(_DECIMAL.items())
        if nanos % 10 ** (power + 9) == 0
    )


def amounts_per_unit(resource: str) -> int:
    """Return the amount that stands for a quantity of 1: a thousand for cpu, and else one."""
    return 1000 if resource == "cpu" else 1


@lru_cache(maxsize=4096)
def to_amount(resource: str, quantity: Quantity) -> int:
    """Convert a quantity of a resource to an amount, rounding up."""
    return math.ceil(parse_quantity(quantity) * amounts_per_unit(resource))


@lru_cache(maxsize=4096)
def format_amount(resource: str, amount: int) -> str:
    """Write an amount as a quantity. Resources that count bytes get binary suffixes.

    A name does not tell that of another resource, such as the memory of GPUs. It is taken to count
    bytes if the amount is a whole number of mebibytes, and is shorter when written so.
    """
    value = Fraction(amount, amounts_per_unit(resource))
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        return format_quantity(value, binary=True)
    return min(format_quantity(value), format_quantity(value, binary=value % 2**20 == 0), key=len)


def to_amounts(quantities: Mapping[str, Quantity] | None) -> dict[str, int]:
    return {name: to_amount(name, value) for name, value in (quantities or {}).items()}


def format_amounts(amounts: Amounts) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in amounts.items()}
