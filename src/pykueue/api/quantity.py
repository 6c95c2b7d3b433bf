"""Kubernetes quantities, and the exact integers ("amounts") that pykueue counts in.

An amount is in thousandths for cpu and in whole units for every other resource, rounded up.
"""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

Amounts: TypeAlias = Mapping[str, int]
"""Resource name to amount."""
Quantity: TypeAlias = str | int | float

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
    pass


def parse_quantity(quantity: Quantity) -> Fraction:
    """The exact value, rounded away from zero to nine decimals as Kubernetes does."""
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
    """Kubernetes' canonical form: a whole number with the largest suffix that keeps it exact."""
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
    return 1000 if resource == "cpu" else 1


@lru_cache(maxsize=4096)
def to_amount(resource: str, quantity: Quantity) -> int:
    return math.ceil(parse_quantity(quantity) * amounts_per_unit(resource))


@lru_cache(maxsize=4096)
def format_amount(resource: str, amount: int) -> str:
    in_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return format_quantity(Fraction(amount, amounts_per_unit(resource)), binary=in_bytes)


def to_amounts(quantities: Mapping[str, Quantity] | None) -> dict[str, int]:
    return {name: to_amount(name, value) for name, value in (quantities or {}).items()}


def format_amounts(amounts: Amounts) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in amounts.items()}
