"""Checks the types in a Workload's pod template, which our CRD leaves to the webhook.

The CRD keeps the template opaque, so the API server neither checks nor tracks its many fields on
every status write. But one field of the wrong type would make every typed client fail to list
Workloads.

The generated pod_types.json maps each struct to its fields: `name!` is required, `[]T` is a list of
T, `{}T` a map to T, and a T in lower case is one of `scalars`. The parameter `type_` of the
functions here is in that notation.
"""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import orjson

from pykueue.api.faults import Fault
from pykueue.api.objects import Obj
from pykueue.api.quantity import parse_quantity
from pykueue.api.syntax import escaped, quoted
from pykueue.api.validation.scalars import scalar_fault

_ROOT = "PodTemplateSpec"


class Struct(NamedTuple):
    """One of Kubernetes' types: the type of each field, and the fields that are required."""

    fields: dict[str, str]
    required: tuple[str, ...]


@cache
def structs() -> dict[str, Struct]:
    """Return the table of pod_types.json, by the name of the struct."""
    table = orjson.loads(files(__package__).joinpath("pod_types.json").read_bytes())
    return {
        name: Struct(
            {field.rstrip("!"): type_ for field, type_ in fields.items()},
            tuple(field[:-1] for field in fields if field.endswith("!")),
        )
        for name, fields in table.items()
    }


def type_faults(path: str, value: Any, type_: str = _ROOT) -> Iterator[Fault]:
    """Yield a fault for each value of the wrong type, and each required field that is missing."""
    struct = structs().get(type_)
    if type_.startswith("[]"):
        if type(value) is not list:
            yield Fault(path, f"must be a list, but is {quoted(value)}")
            return
        for index, item in enumerate(value):
            yield from type_faults(f"{path}[{index}]", item, type_[2:])
    elif fault := scalar_fault(type_, value):
        yield Fault(path, fault)
    elif struct:
        for name in struct.required:
            if value.get(name) is None:
                yield Fault(f"{path}.{name}", "is required")
        for name, item in value.items():
            inner = struct.fields.get(name)
            if inner and item is not None and not (inner == "string" and type(item) is str):
                yield from type_faults(f"{path}.{name}", item, inner)
    elif type_.startswith("{}"):
        for key, item in value.items():
            yield from type_faults(f"{path}[{escaped(key)}]", item, type_[2:])


def unknown_fields(path: str, value: Any, type_: str = _ROOT) -> Iterator[str]:
    """Yield a warning for each unknown field. A newer Kubernetes may know it, so it is no fault."""
    if type_.startswith("[]") and isinstance(value, list):
        for index, item in enumerate(value):
            yield from unknown_fields(f"{path}[{index}]", item, type_[2:])
    elif isinstance(value, dict) and (struct := structs().get(type_)):
        for name, item in value.items():
            if name not in struct.fields:
                close = get_close_matches(name[:80], struct.fields, 1)
                hint = f". Did you mean {close[0]}?" if close else ""
                yield f"{path}: unknown field {quoted(name)} is ignored{hint}"
            elif isinstance(item, dict | list):
                yield from unknown_fields(f"{path}.{name}", item, struct.fields[name])


def without_nulls(value: Any, type_: str = _ROOT) -> Any:
    """Return a copy without null fields and map entries, which a full schema would have pruned."""
    if type_.startswith("[]") and isinstance(value, list):
        return [without_nulls(item, type_[2:]) for item in value]
    if not (type_ and isinstance(value, dict)):
        return value
    fields = struct.fields if (struct := structs().get(type_)) else {}
    return {k: without_nulls(v, fields.get(k, "")) for k, v in value.items() if v is not None}


def same_template(one: Obj, other: Obj) -> bool:
    """Return whether two templates are equal but for what a typed client changes in a rewrite.

    Such a client drops unknown and empty fields, and spells quantities in its own way.
    """
    if one == other:
        return True
    if any(type_faults("", one)) or any(type_faults("", other)):
        return False
    return bool(_canonical(one, _ROOT) == _canonical(other, _ROOT))


def _canonical(value: Any, type_: str) -> Any:
    if type_.startswith("[]"):
        return [_canonical(item, type_[2:]) for item in value]
    if type_.startswith("{}"):
        return {key: _canonical(item, type_[2:]) for key, item in value.items()}
    if struct := structs().get(type_):
        return {
            name: canonical
            for name, item in value.items()
            # Kueue's CRD fills in a port's protocol, and ours does not.
            if item and name in struct.fields and (name, item) != ("protocol", "TCP")
            if (canonical := _canonical(item, struct.fields[name]))
        }
    return parse_quantity(value) if type_ == "quantity" else value
