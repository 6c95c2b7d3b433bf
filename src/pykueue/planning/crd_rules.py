"""Checks an object against the parts of its CRD that the pydantic models do not enforce.

A model checks types, patterns and limits. The API server also runs the CRD's CEL rules, and
refuses a repeated key in a list. `plan` has no API server, so this module walks the object beside
the generated schema and does both. A rule that is added to a model is then checked by `plan` too.

On an update the walk follows the stored object as well, with the API server's conventions:

- A value has an old value if both are at the same path. Entries of a list of type `map` are paired
  by their keys. Entries of any other list have no old value.
- A transition rule, which is one that names `oldSelf`, runs only where there is an old value.
- Any other rule is skipped for a value that has not changed. Kubernetes calls that ratcheting: an
  object that was stored before a rule existed can still be edited elsewhere.

For example, a LocalQueue's `spec.clusterQueue` has the rule `self == oldSelf`. A new LocalQueue is
not checked, and a change gives the fault "spec.clusterQueue: field is immutable".
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import orjson

from pykueue.api.faults import Fault
from pykueue.api.models import KINDS
from pykueue.api.objects import Obj
from pykueue.api.schema.definitions import openapi_schema
from pykueue.api.syntax import quoted

_RULES = "x-kubernetes-validations"
_OLD_SELF = re.compile(r"\boldSelf\b")


def crd_faults(obj: Obj, old: Obj | None) -> list[Fault]:
    """Return what the CRD's rules find wrong with an object of one of Kueue's kinds.

    `obj` must have passed its model and have its defaults. `old` must be in the same API version.
    A rule on the whole object gives a fault with an empty field.
    """
    schema = _schema(obj["kind"], obj["apiVersion"].partition("/")[2])
    return list(_faults("", schema, _visible(obj, schema), old and _visible(old, schema)))


@cache
def _schema(kind: str, version: str) -> Obj:
    return openapi_schema(KINDS[kind], version)


def _visible(value: Any, schema: Obj) -> Any:
    """Return the part of a value that its schema describes, which is all that a rule can read.

    That leaves out the metadata and the pod templates, which are most of an object.
    """
    if isinstance(value, list):
        return [_visible(entry, schema["items"]) for entry in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _visible(field, field_schema)
        for name, field in value.items()
        if field is not None and (field_schema := _field_schema(schema, name))
    }


def _field_schema(schema: Obj, name: str) -> Obj | None:
    found: Obj | None = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
    return found


def _faults(path: str, schema: Obj, value: Any, old: Any) -> Iterator[Fault]:
    """Check a value and all below it. `old` is None where the value has no old value."""
    changed = value != old
    for rule in schema.get(_RULES, ()):
        if not _OLD_SELF.search(rule["rule"]):
            if changed:
                yield from _rule_faults(path, rule, value, None)
        elif old is not None:
            yield from _rule_faults(path, rule, value, old)
    if isinstance(value, dict):
        for name, field in value.items():
            field_path = f"{path}.{name}" if path else name
            old_field = old.get(name) if old else None
            yield from _faults(field_path, _field_schema(schema, name) or {}, field, old_field)
    elif isinstance(value, list):
        yield from _list_faults(path, schema, value, old)


def _list_faults(
    path: str, schema: Obj, entries: list[Any], old: list[Any] | None
) -> Iterator[Fault]:
    list_type = schema.get("x-kubernetes-list-type")
    if list_type != "map" and entries == old:
        return  # no entry has an old value or has changed, so no rule applies

    def key(entry: Any) -> Any:
        if list_type == "map":
            return tuple(entry.get(name) for name in schema["x-kubernetes-list-map-keys"])
        return entry

    old_by_key = {key(entry): entry for entry in old} if old and list_type == "map" else {}
    seen = set()
    for index, entry in enumerate(entries):
        entry_path, old_entry = f"{path}[{index}]", None
        if list_type in ("map", "set"):
            if key(entry) in seen and entries != old:
                shown = ", ".join(map(quoted, key(entry) if list_type == "map" else [entry]))
                yield Fault(entry_path, f"Duplicate value: {shown}")
            seen.add(key(entry))
            old_entry = old_by_key.get(key(entry))
        yield from _faults(entry_path, schema["items"], entry, old_entry)


def _rule_faults(path: str, rule: Obj, value: Any, old: Any) -> Iterator[Fault]:
    from pykueue.planning.cel import evaluate  # slow to import, and a plan may need no rule

    result = evaluate(rule["rule"], orjson.dumps(value), orjson.dumps(old))
    if result.missing_field:
        yield Fault(path, f"{rule['message']} ({result.missing_field} is not set)")
    elif not result.passed:
        yield Fault(path, rule["message"])
