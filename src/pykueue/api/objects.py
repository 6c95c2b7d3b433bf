"""API objects as plain JSON, and the few operations that every layer needs on them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, TypeAlias

import orjson

Obj: TypeAlias = dict[str, Any]
Key: TypeAlias = tuple[str, str]
"""A namespace and a name. The namespace of a cluster-scoped object is empty."""

# One read-only mapping for all the records that have no labels, conditions and so on.
EMPTY: Mapping[Any, Any] = MappingProxyType({})


def dig(obj: Any, *path: str) -> Any:
    """Return the value at a path, or None where a step is missing or null."""
    for step in path:
        if obj is None:
            return None
        obj = obj.get(step)
    return obj


def ensure(obj: Obj, *path: str) -> Obj:
    """Return the object at a path, and create any step of it that is missing or null."""
    for step in path:
        if obj.get(step) is None:
            obj[step] = {}
        obj = obj[step]
    return obj


def clone(obj: Obj) -> Obj:
    """Return a deep copy. A round trip through orjson is much faster than `copy.deepcopy`."""
    copy: Obj = orjson.loads(orjson.dumps(obj))
    return copy


def without_blanks(fields: Obj) -> Obj:
    """Leave out None, and empty strings and collections, as Kubernetes' own encoder would.

    Zero and False stay.
    """
    return {name: value for name, value in fields.items() if value or value == 0}


def merge_patch(old: Obj, new: Obj) -> Obj:
    """Return the JSON merge patch (RFC 7386) that turns one object into the other."""
    patch: Obj = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        before = old.get(name)
        if value != before:
            nested = isinstance(value, dict) and isinstance(before, dict)
            patch[name] = merge_patch(old[name], value) if nested else value
    return patch


def merged(obj: Obj, patch: Obj) -> Obj:
    """Return an object after a JSON merge patch. Untouched parts are shared with the original."""
    result = dict(obj)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict):
            before = result.get(name)
            result[name] = merged(before if isinstance(before, dict) else {}, value)
        else:
            result[name] = value
    return result
