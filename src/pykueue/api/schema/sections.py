"""JSON Schemas of the Configuration and of job kind declarations, for the Helm chart's values.

Pydantic gives the fields, types and bounds. It cannot see into a validator, so `_TEXT_RULES` says
in JSON Schema what each one asks, and a validator that is not listed there stops the generation.
`_SECTION_RULES` does the same for those checks between fields that JSON Schema can express.
Patterns keep to what both Go and Python understand.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from pykueue.api import config_fields, feature_gates, quantity
from pykueue.api.configuration import policy, process
from pykueue.api.objects import Obj, merged
from pykueue.api.syntax import DNS_LABEL, DNS_SUBDOMAIN, LABEL_NAME
from pykueue.api.times import DURATION_TERM


def section_schema(section: type[config_fields.ConfigSection]) -> Obj:
    """Return the JSON Schema of a section.

    References are inlined, since Helm's messages then name the value that is wrong.
    """
    schema = section.model_json_schema(schema_generator=_AsValidated)
    definitions = schema.pop("$defs")

    def inlined(part: Any) -> Any:
        if isinstance(part, list):
            return [inlined(each) for each in part]
        if not isinstance(part, dict):
            return part
        if reference := part.get("$ref"):
            return inlined(definitions[reference.rpartition("/")[2]])
        whole = {keyword: inlined(value) for keyword, value in part.items()}
        return _with_blanks(whole) if "title" in whole else whole

    return dict(inlined(schema))


def _text(pattern: str, **limits: int) -> Obj:
    return {"type": "string", "pattern": f"^({pattern})$", **limits}


def _gates() -> Obj:
    """Return the schema of `featureGates`: the known names, the locks and the dependencies."""

    def states(names: frozenset[str], value: bool) -> Obj:
        return {name: {"const": value} for name in sorted(names)}

    return {
        "properties": {name: {"type": "boolean"} for name in sorted(feature_gates.DEFAULTS)}
        | states(feature_gates.LOCKED_ON, True)
        | states(feature_gates.LOCKED_OFF, False),
        "additionalProperties": False,
        "allOf": [
            {
                "if": {
                    "properties": {needed: {"const": False}},
                    "required": [needed] if feature_gates.DEFAULTS[needed] else [],
                },
                "then": {
                    "properties": states(dependants, False),
                    "required": sorted(name for name in dependants if feature_gates.DEFAULTS[name]),
                },
            }
            for needed, dependants in feature_gates._DEPENDANTS.items()
        ],
    }


_LABEL_KEY = _text(f"({DNS_SUBDOMAIN}/)?{LABEL_NAME}")
_LABEL_VALUE = _text(f"({LABEL_NAME})?", maxLength=63)
_NUMBER_OR_TEXT = {"type": ["number", "string"]}

# By the name of the function that checks or parses the value.
_TEXT_RULES: dict[str, Obj] = {
    "parse_duration": _text(rf"0|\+?({DURATION_TERM})+"),
    "parse_quantity": _text(quantity._GRAMMAR.pattern) | _NUMBER_OR_TEXT,
    "dns_label_fault": _text(DNS_LABEL, maxLength=63),
    "dns_subdomain_fault": _text(DNS_SUBDOMAIN, maxLength=253),
    "label_key_fault": _LABEL_KEY,
    "label_value_fault": _LABEL_VALUE,
    "_kind_fault": _text(r"[^.\s]+\.[^.\s]+\.\S+"),
    "_framework_fault": {"enum": list(policy.FRAMEWORKS)},
    "_suite_fault": {"enum": list(process.CIPHER_SUITES)},
    # The chart sets the fields that have these, and takes none of them from the user.
    **{name: {"type": "string"} for name in ("_address", "_ip_fault", "_path_fault")},
}
# Validators that ask nothing of a single value.
_FILLING_IN = {"_drop_blanks", "_refuse_faults", "_or_default"}

_UNIQUE = {"uniqueItems": True}
_STRATEGIES = [list(policy.BOTH_STRATEGIES), *([each] for each in policy.BOTH_STRATEGIES)]

# Merge patches, by the name of the section.
_SECTION_RULES: dict[str, Obj] = {
    "Configuration": {"properties": {"featureGates": _gates()}},
    "Integrations": {"properties": {"frameworks": _UNIQUE, "externalFrameworks": _UNIQUE}},
    "FairSharingConfig": {
        "properties": {"preemptionStrategies": {"enum": _STRATEGIES}},
        "required": ["preemptionStrategies"],
    },
    "Tls": {
        "properties": {"curvePreferences": _UNIQUE},
        "if": {"properties": {"minVersion": {"const": "VersionTLS13"}}, "required": ["minVersion"]},
        "then": {"properties": {"cipherSuites": {"maxItems": 0}}},
    },
    "LabelSelectorConfig": {
        "properties": {
            "matchLabels": {"propertyNames": _LABEL_KEY, "additionalProperties": _LABEL_VALUE}
        }
    },
    "_Requirement": {
        "properties": {
            "key": _LABEL_KEY,
            "operator": {"enum": ["In", "NotIn", "Exists", "DoesNotExist"]},
            "values": {"items": _LABEL_VALUE},
        },
        "if": {"properties": {"operator": {"enum": ["In", "NotIn"]}}},
        "then": {
            "properties": {"values": {"type": "array", "minItems": 1}},
            "required": ["values"],
        },
        "else": {"properties": {"values": {"maxItems": 0}}},
    },
    "JobApi": {
        "properties": {
            "group": _TEXT_RULES["dns_subdomain_fault"],
            "version": _TEXT_RULES["dns_label_fault"],
            "plural": _TEXT_RULES["dns_label_fault"],
        }
    },
}


class _AsValidated(GenerateJsonSchema):
    """Generates a schema of what a file may say, and not of the types that it is parsed into.

    Only sections have a title here. The title marks them for `_with_blanks`, which removes it.
    """

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Obj:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Obj:
        inner = self.generate_inner(schema["schema"])
        return _or_empty(inner) if isinstance(schema.get("default"), str) else inner

    def literal_schema(self, schema: Any) -> Obj:
        return {"enum": schema["expected"]}

    def dict_schema(self, schema: Any) -> Obj:
        return {
            "type": "object",
            "propertyNames": self.generate_inner(schema["keys_schema"]),
            "additionalProperties": self.generate_inner(schema["values_schema"]),
        }

    def model_schema(self, schema: Any) -> Obj:
        return merged(super().model_schema(schema), _SECTION_RULES.get(schema["cls"].__name__, {}))

    def function_before_schema(self, schema: Any) -> Obj:
        """Return the schema of a value that has a validator, which is looked up by its name."""
        validator: Callable[..., Any] = schema["function"]["function"]
        if isinstance(validator, partial):  # one of Pydantic's bounds, which it adds itself
            return self.generate_inner(schema["schema"])
        enclosed = inspect.getclosurevars(validator).nonlocals
        if "pattern" in enclosed:
            return _text(enclosed["pattern"])
        name = enclosed.get("fault_of", validator).__name__
        if name in _FILLING_IN:
            return self.generate_inner(schema["schema"])
        if name == "_listed":
            several = self.generate_inner(schema["schema"])
            return {"if": {"type": ["array", "null"]}, "then": several, "else": several["items"]}
        return dict(_TEXT_RULES[name])

    function_after_schema = function_before_schema


def _with_blanks(section: Obj) -> Obj:
    """Allow null for each optional field of a section, as the manager takes it for left out."""
    required = section.get("required", ())
    properties = {
        name: field if name in required else _or_null(field)
        for name, field in section["properties"].items()
    }
    return merged(section, {"title": None, "description": None}) | {"properties": properties}


def _or_null(schema: Obj) -> Obj:
    if "enum" in schema:
        return schema | {"enum": [*schema["enum"], None]}
    if "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        return schema | {"type": [*types, "null"]}
    return schema | {"then": _or_null(schema["then"])} if "then" in schema else schema


def _or_empty(schema: Obj) -> Obj:
    """Allow empty text, which the manager takes for left out where the default is text."""
    if "enum" in schema:
        return schema | {"enum": [*schema["enum"], ""]}
    return schema | {"pattern": f"{schema['pattern']}|^$"} if "pattern" in schema else schema
