"""Makes the table of a pod template's types, from the models of the `kubernetes` package."""

import json
import re
from importlib import import_module

from pykueue.api.objects import Obj

_SCALARS = {
    "str": "string",
    "bool": "boolean",
    "int": "int32",
    "datetime": "time",
    "object": "object",
}
# The package's models do not tell some types apart. For each scalar, this has the finer type and
# the names of the fields that have it.
_FINER = {
    "int32": (
        "int64",
        """activeDeadlineSeconds deletionGracePeriodSeconds defaultUser expirationSeconds fsGroup
        generation runAsGroup runAsUser seconds supplementalGroups terminationGracePeriodSeconds
        tolerationSeconds user""",
    ),
    "string": ("quantity", "divisor limits overhead requests sizeLimit"),
    "object": ("int-or-string", "port"),
}


def pod_types_json() -> str:
    """Return the table as JSON, a struct on each line. `validation.pod_template` reads it."""
    # Imported by name, as only generation needs the package, and `api` must not depend on it.
    models = import_module("kubernetes.client.models")
    table: dict[str, Obj] = {}
    pending = ["V1PodTemplateSpec"]
    while pending:
        name = pending.pop()
        model, fields = getattr(models, name), {}
        needed = {
            f.serialization_alias or key for key, f in model.model_fields.items() if f.is_required()
        }
        for attribute, declared in model.openapi_types.items():
            field = model.attribute_map[attribute]
            element = re.findall(r"\w+", declared)[-1]
            if element not in _SCALARS and _short(element) not in table:
                pending.append(element)
            container = {"List": "[]", "Dict": "{}"}.get(declared.partition("[")[0], "")
            required = "!" if field in needed else ""
            fields[field + required] = container + _element(element, field)
        table[_short(name)] = fields
    lines = (f"{json.dumps(name)}: {json.dumps(table[name])}" for name in sorted(table))
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _short(name: str) -> str:
    return name.rpartition("V1")[2]


def _element(declared: str, field: str) -> str:
    scalar = _SCALARS.get(declared)
    if scalar is None:
        return _short(declared)
    finer, fields = _FINER.get(scalar, (scalar, ""))
    return finer if field in fields.split() else scalar
