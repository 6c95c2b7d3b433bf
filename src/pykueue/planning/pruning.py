"""Cuts a value down to the fields that a schema names, and checks their types on the way.

A schema is `Fields`, `ListOf`, `MapOf`, a tuple with a schema for each entry of a list, or the name
of a scalar as `scalar_fault` knows it. Three scalars are added here: `COUNT` cannot be negative,
`TIME` may be in any spelling that `read_time` reads, and `BLANK` takes the place of any value.
A frozenset stands for a text that is kept only if it is in the set.

An unknown field is dropped in silence. A known one of the wrong type is dropped with a fault:

    >>> schema = Fields(name=TEXT, replicas=COUNT)
    >>> kept, [fault] = pruned({"name": "a", "replicas": -1, "token": "secret"}, schema)
    >>> kept, str(fault)
    ({'name': 'a'}, 'replicas: must not be negative, but is -1')
"""

import re
from dataclasses import dataclass
from typing import Any, TypeAlias

from pykueue.api.faults import Fault
from pykueue.api.objects import Obj
from pykueue.api.syntax import escaped, quoted
from pykueue.api.times import read_time
from pykueue.api.validation.pod_template import structs
from pykueue.api.validation.scalars import scalar_fault

TEXT, FLAG, NUMBER, COUNT, TIME = "string", "boolean", "int64", "count", "time"
BLANK = "-"
REQUIRED = "is required"


class Fields:
    """An object. Keywords give the fields to keep, and positional arguments the required ones."""

    def __init__(self, /, *required: str, **known: "Schema") -> None:
        self.required, self.known = required, known


@dataclass(frozen=True)
class ListOf:
    """A list whose entries all have one schema."""

    entry: "Schema"
    having: str | None = None  # a field without which an entry is of no interest
    needs_entry: bool = False  # an empty list is a fault


@dataclass(frozen=True)
class MapOf:
    """A map with any keys, whose values all have one schema."""

    entry: "Schema"
    keys: re.Pattern[str] | None = None  # only these are kept

    def schema_of(self, key: str) -> "Schema | None":
        """Return the schema of a key's value, or None if the key is not kept."""
        return self.entry if self.keys is None or self.keys.fullmatch(key) else None


Schema: TypeAlias = Fields | ListOf | MapOf | tuple["Schema", ...] | frozenset[str] | str
_Path: TypeAlias = tuple[str | int, ...]


def pruned(obj: Obj, schema: Schema) -> tuple[Obj, list[Fault]]:
    """Return a copy without nulls, unknown fields and values of the wrong type, and the faults.

    A value of the wrong type is a fault, and so is a required field that is missing.
    """
    faults: list[Fault] = []
    return _pruned(obj, schema, (), faults), faults


def union(one: Schema, other: Schema) -> Schema:
    """Return a schema that keeps what either keeps. Where the two disagree, the second counts."""
    if isinstance(one, Fields) and isinstance(other, Fields):
        both = one.known.keys() & other.known.keys()
        shared = {name: union(one.known[name], other.known[name]) for name in both}
        required = dict.fromkeys(one.required + other.required)
        return Fields(*required, **one.known | other.known | shared)
    if isinstance(one, ListOf) and isinstance(other, ListOf):
        return ListOf(union(one.entry, other.entry), other.having, other.needs_entry)
    return other


def at_path(path: str, schema: Schema) -> Schema:
    """Return a schema that has `schema` at a path such as spec.template, and nothing else."""
    for step in reversed(path.split(".")):
        schema = Fields(**{step: schema})
    return schema


def pod_type(name: str) -> Schema:
    """Return the schema of a whole type of a pod template, named as in pod_types.json."""
    if name.startswith(("[]", "{}")):
        return (ListOf if name[0] == "[" else MapOf)(pod_type(name[2:]))
    struct = structs().get(name)
    return some_of(name, " ".join(struct.fields), *struct.required) if struct else name


def some_of(struct: str, names: str, *required: str) -> Fields:
    """Return the schema of some fields of a pod template's struct. `names` is split at spaces."""
    types = structs()[struct].fields
    return Fields(*required, **{name: pod_type(types[name]) for name in names.split()})


def _pruned(value: Any, schema: Schema, path: _Path, faults: list[Fault]) -> Any:
    """Return a value pruned, or None if it is dropped. Faults are appended to `faults`."""
    if schema == TEXT and type(value) is str:
        return value
    if isinstance(schema, frozenset):
        return value if type(value) is str and value in schema else None
    if isinstance(schema, str):
        try:
            return _scalar(value, schema)
        except ValueError as error:
            problem = str(error)
    elif isinstance(schema, Fields | MapOf):
        if isinstance(value, dict):
            return _pruned_object(value, schema, path, faults)
        problem = f"must be an object, but is {quoted(value)}"
    elif value == [] and isinstance(schema, ListOf) and schema.needs_entry:
        problem = "must not be empty"
    elif isinstance(value, list):
        schemas = schema if isinstance(schema, tuple) else [schema.entry] * len(value)
        entries = enumerate(zip(value, schemas, strict=True))
        kept = (_pruned(entry, inner, (*path, index), faults) for index, (entry, inner) in entries)
        having = None if isinstance(schema, tuple) else schema.having
        return [entry for entry in kept if entry is not None and (not having or having in entry)]
    else:
        problem = f"must be a list, but is {quoted(value)}"
    faults.append(Fault(_spelt(path), problem))
    return None


def _pruned_object(obj: Obj, schema: Fields | MapOf, path: _Path, faults: list[Fault]) -> Any:
    kept = {}
    for name, value in obj.items():
        inner = schema.known.get(name) if isinstance(schema, Fields) else schema.schema_of(name)
        if inner is not None and value is not None:
            value = _pruned(value, inner, (*path, name), faults)
            if value is not None:
                kept[name] = value
    required = schema.required if isinstance(schema, Fields) else ()
    if lost := [name for name in required if name not in kept]:
        faults += (Fault(_spelt((*path, n)), REQUIRED) for n in lost if obj.get(n) is None)
        if path and isinstance(path[-1], int):
            return None  # such an entry would make the rest of its list unreadable
    return kept


def _scalar(value: Any, scalar: str) -> Any:
    if scalar == BLANK:
        return BLANK
    if scalar == TIME:
        return read_time(value)
    if problem := scalar_fault("int32" if scalar == COUNT else scalar, value):
        raise ValueError(problem)
    if scalar == COUNT and value < 0:
        raise ValueError(f"must not be negative, but is {value}")
    return value


def _spelt(path: _Path) -> str:
    """Write a path for a message, such as spec.podSets[0].count."""
    steps = (f".{s}" if str(s).isidentifier() else f"[{escaped(str(s))}]" for s in path)
    return "".join(steps).removeprefix(".")
