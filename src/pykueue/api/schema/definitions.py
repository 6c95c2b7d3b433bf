"""Builds the CustomResourceDefinitions from the models."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from pykueue.api.models import KINDS
from pykueue.api.models.base import (
    V1BETA1,
    V1BETA2,
    VERSIONS,
    Column,
    KubernetesObject,
    applicable,
    in_version,
)
from pykueue.api.names import GROUP
from pykueue.api.objects import Obj, clone

_SERVICE = {"name": "kueue-webhook-service", "namespace": "kueue-system", "path": "/convert"}
_CONVERSION = {
    "strategy": "Webhook",
    "webhook": {"clientConfig": {"service": _SERVICE}, "conversionReviewVersions": ["v1"]},
}


def custom_resource_definitions() -> list[Obj]:
    """Return the CRD of each of Kueue's kinds."""
    # Without copies, YAML would write the parts that the CRDs share as aliases.
    return [clone(_definition(declared)) for declared in KINDS.values()]


def _definition(declared: type[KubernetesObject]) -> Obj:
    kind = declared.__name__
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{declared.plural}.{GROUP}",
            "annotations": {"helm.sh/resource-policy": "keep"},
        },
        "spec": {
            "group": GROUP,
            "names": {
                "kind": kind,
                "listKind": f"{kind}List",
                "plural": declared.plural,
                "singular": kind.lower(),
                "shortNames": declared.short_names,
            },
            "scope": "Namespaced" if declared.namespaced else "Cluster",
            **({"conversion": _CONVERSION} if declared.converted else {}),
            "versions": [_version(declared, version) for version in VERSIONS],
        },
    }


def _version(declared: type[KubernetesObject], version: str) -> Obj:
    entry: Obj = {"name": version, "served": True, "storage": version == V1BETA2}
    if version == V1BETA1 and declared.deprecates_v1beta1:
        entry["deprecated"] = True
        entry["deprecationWarning"] = "This version is deprecated. Use v1beta2 instead."
    if "status" in declared.model_fields:
        entry["subresources"] = {"status": {}}
    if columns := applicable(declared.columns, version):
        entry["additionalPrinterColumns"] = [_column(column) for column in columns]
    if paths := applicable(declared.selectable, version):
        entry["selectableFields"] = [{"jsonPath": path} for path in paths]
    return entry | {"schema": {"openAPIV3Schema": openapi_schema(declared, version)}}


def openapi_schema(declared: type[KubernetesObject], version: str) -> Obj:
    """Return the schema that a kind's CRD has for one API version, with its CEL rules."""
    schema = in_version(declared, version).model_json_schema(schema_generator=_WithoutNulls)
    return _structural(schema, schema.pop("$defs", {}))


def _column(column: Column) -> Obj:
    entry = {"name": column.name, "type": column.type, "jsonPath": column.path}
    return entry | {"priority": 1} if column.wide else entry


class _WithoutNulls(GenerateJsonSchema):
    """Generates schemas without nulls, since to Kubernetes an optional field is absent."""

    def nullable_schema(self, schema: Any) -> Obj:
        return self.generate_inner(schema["schema"])


def _structural(schema: Obj, definitions: Obj) -> Obj:
    """Return a schema with references inlined, and without keywords that a CRD may not have.

    Keywords come in a fixed order, with the description first, so that the files are easy to read.
    """
    if reference := schema.get("$ref"):
        schema = definitions[reference.rpartition("/")[2]] | schema
    result = {
        keyword: value
        for keyword, value in schema.items()
        if keyword not in ("$ref", "title") and value is not None
    }
    if isinstance(result.get("additionalProperties"), bool):
        del result["additionalProperties"]
    for keyword in result.keys() & {"items", "additionalProperties"}:
        result[keyword] = _structural(result[keyword], definitions)
    if properties := result.pop("properties", None):
        result["properties"] = {
            name: _structural(each, definitions) for name, each in properties.items()
        }
    first = [keyword for keyword in ("description", "type") if keyword in result]
    last = [keyword for keyword in ("items", "properties") if keyword in result]
    return {k: result[k] for k in [*first, *sorted(result.keys() - {*first, *last}), *last]}
