"""Comparing pod templates that have passed through different schemas and encoders."""

from collections.abc import Iterable
from typing import Any

from pykueue.api.objects import Obj
from pykueue.api.quantity import parse_quantity

_CHARGED = ("containers", "initContainers", "resources", "runtimeClassName")
_DEFAULTS = {"protocol": "TCP", "divisor": "0", "operator": "Equal"}
_QUANTITY_MAPS = ("requests", "limits")


def same_pods(one: Obj, other: Obj) -> bool:
    """Whether two pod specs run the same containers, and so cost the same."""
    return same_fields(one, other, _CHARGED)


def same_fields(one: Obj, other: Obj, fields: Iterable[str]) -> bool:
    return all(
        one.get(field) == other.get(field)
        or normalised(one.get(field)) == normalised(other.get(field))
        for field in fields
    )


def normalised(value: Any, field: str = "") -> Any:
    """A form in which defaults, blanks and the spelling of quantities make no difference."""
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
    """A pod may set a variable twice, and the last wins. Kueue's Workload CRD refuses that."""
    return list({variable.get("name"): variable for variable in variables}.values())
