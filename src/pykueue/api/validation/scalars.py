"""Checks that a JSON value has the type that Go clients decode it into."""

import re
from datetime import datetime

from pykueue.api.quantity import QuantityError, parse_quantity
from pykueue.api.syntax import quoted

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:[0-5]\d)", re.A)


def _is_time(value: object) -> bool:
    try:
        return bool(
            isinstance(value, str) and _RFC_3339.fullmatch(value) and datetime.fromisoformat(value)
        )
    except ValueError:
        return False


def _is_integer(value: object, bits: int) -> bool:
    return type(value) is int and -(1 << bits - 1) <= value < 1 << bits - 1


def scalar_fault(scalar: str, value: object) -> str | None:
    """Check a value against a scalar type of pod_types.json. Any other name means an object."""
    match scalar:
        case "string":
            valid, wanted = type(value) is str, "text (put it in quotes)"
        case "boolean":
            valid, wanted = type(value) is bool, "true or false"
        case "int32" | "int64":
            bits = int(scalar[3:])
            valid, wanted = _is_integer(value, bits), f"a whole number of at most {bits} bits"
        case "int-or-string":
            valid, wanted = type(value) is str or _is_integer(value, 32), "a whole number or text"
        case "time":
            valid, wanted = _is_time(value), "a time such as 2030-01-02T15:04:05Z"
        case "quantity" if isinstance(value, str | int | float):
            try:
                parse_quantity(value)
            except QuantityError as error:
                return str(error)
            return None
        case "quantity":
            valid, wanted = False, "a quantity such as 500m, 2 or 16Gi"
        case _:
            valid, wanted = type(value) is dict, "an object"
    return None if valid else f"must be {wanted}, but is {quoted(value)}"


def amount_fault(quantity: str | int | float) -> str | None:
    """Check that a value is a quantity, and is not negative."""
    if fault := scalar_fault("quantity", quantity):
        return fault
    return (
        f"{quantity} must be greater than or equal to 0" if parse_quantity(quantity) < 0 else None
    )
