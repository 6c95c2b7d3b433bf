"""Compares pod templates that have passed through different schemas and encoders.

A template in a job and its copy in a Workload can differ in defaults, in blank fields and in the
spelling of quantities, and still describe the same pod.
"""

from collections.abc import Iterable
from typing import Any

from pykueue.api.objects import Obj
from pykueue.api.quantity import parse_quantity

# The fields of a pod spec that decide what it costs.
_CHARGED = ("containers", "initContainers", "resources", "resourceClaims", "runtimeClassName")
# Values that one schema fills in and another leaves out, by field name.
_DEFAULTS = {"protocol": "TCP", "divisor": "0", "operator": "Equal"}
_QUANTITY_MAPS = ("requests", "limits")


def same_pods(one: Obj, other: Obj) -> bool:
    """Return whether two pod specs run the same containers, and so cost the same."""
    return same_fields(one, other, _CHARGED)


def same_fields(one: Obj, other: Obj, fields: Iterable[str]) -> bool:
    """Return whether two objects agree in these fields, once both are normalised."""
    return all(
        one.get(field) == other.get(field)
        or normalised(one.get(field)) == normalised(other.get(field))
        for field in fields
    )


def normalised(value: Any, field: str = "") -> Any:
    """Return a form in which defaults, blanks and the spelling of quantities make no difference.

    `field` is the name under which the value stands in its parent.
    """
    if isinstance(value, list):
        entries = unique_env(value) if field == "env" else value
        return [normalised(entry) for entry in entries] or None
    if not isinstance(value, dict):
        return None if value == _DEFAULTS.get(field) or value == "" or value is False else value
    if field in _QUANTITY_MAPS:
        return {name: parse_quantity(amount) for name, amount in value.items()} or None
    pairs = ((name, normalised(each, name)) for name, each in value.items())
    return {name: each for name, each in pairs if each is not None} or None


def unique_env(variables: list[Obj]) -> list[Obj]:
    """Keep the last value of each variable, as a pod does. Kueue's Workload CRD refuses repeats."""
    return list({variable.get("name"): variable for variable in variables}.values())
