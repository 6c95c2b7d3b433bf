"""How one declaration describes both versions of a kind.

The two versions share most fields, so a class declares every field of either. `Old[...]` and
`New[...]` mark a field that only v1beta1 or only v1beta2 has, and `old(...)` and `new(...)` a
constraint. `in_version` resolves the marks into a plain pydantic model. For example:

    class Spec(Model):
        cohort: Old[str | None] = None
        cohort_name: New[str | None] = None
        label: Annotated[str | None, old(REQUIRED), new(MaxLen(63))] = None

In v1beta1 that has `cohort` and a required `label`. In v1beta2 it has `cohortName` and an optional
`label` of at most 63 characters. Docstrings become the text of `kubectl explain`.
"""

import operator
from dataclasses import dataclass
from functools import cache, reduce
from types import UnionType
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler, create_model
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from pykueue.api.objects import Obj

V1BETA1, V1BETA2 = VERSIONS = ("v1beta1", "v1beta2")
REQUIRED = "required"  # for old(...) and new(...)

_T = TypeVar("_T")


@dataclass(frozen=True)
class _Only:
    """Marks a field that exists in one version only."""

    version: str


@dataclass(frozen=True, eq=False)
class _Marks:
    """Constraints, rules or columns that apply in one version only."""

    version: str
    marks: tuple[Any, ...]


@dataclass(frozen=True)
class Instead:
    """Gives a field another type. Use it within `old(...)` or `new(...)`."""

    annotation: Any


Old = Annotated[_T, _Only(V1BETA1)]
New = Annotated[_T, _Only(V1BETA2)]


def old(*marks: Any) -> _Marks:
    """Make marks apply in v1beta1 only."""
    return _Marks(V1BETA1, marks)


def new(*marks: Any) -> _Marks:
    """Make marks apply in v1beta2 only."""
    return _Marks(V1BETA2, marks)


@dataclass(frozen=True, eq=False)
class Keywords:
    """Schema keywords that go into the CRD, and that pydantic does not enforce."""

    values: Obj

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> Obj:
        return handler(schema) | self.values


@dataclass(frozen=True)
class CelRule:
    """A CEL rule, for a field's annotation or a model's `rules`.

    Clients match on the messages, so they are Kueue's.
    """

    rule: str
    message: str

    def add_to(self, schema: Obj) -> Obj:
        """Return a schema with this rule after the rules that it has."""
        rules = [*schema.get("x-kubernetes-validations", ()), vars(self).copy()]
        return schema | {"x-kubernetes-validations": rules}

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> Obj:
        return self.add_to(handler(schema))


def filled(**values: Any) -> Any:
    """Return a default for an object, whose own fields then get their defaults."""
    return Field(default=values, validate_default=True)


class Model(BaseModel):
    """The base of every declaration: camelCase keys, strict types and no unknown fields."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        strict=True,
        defer_build=True,
        use_attribute_docstrings=True,
    )
    rules: ClassVar[tuple[CelRule | _Marks, ...]] = ()  # on the object as a whole


class Column(NamedTuple):
    """A column of `kubectl get`."""

    name: str
    path: str
    type: str = "string"
    wide: bool = False  # shown only with -o wide


class KubernetesObject(Model):
    """The declaration of a whole kind. Its class variables fill in the rest of the CRD."""

    plural: ClassVar[str]
    short_names: ClassVar[tuple[str, ...]]
    namespaced: ClassVar[bool] = False
    converted: ClassVar[bool] = False  # whether the versions differ enough to need the webhook
    deprecates_v1beta1: ClassVar[bool] = True
    columns: ClassVar[tuple[Column | _Marks, ...]] = ()
    selectable: ClassVar[tuple[str | _Marks, ...]] = ()  # the paths for field selectors

    api_version: str | None = None
    """The API group and version."""
    kind: str | None = None
    """The kind of object."""
    metadata: Obj | None = None


def applicable(marks: Any, version: str) -> list[Any]:
    """Return the marks that apply in a version, with `old(...)` and `new(...)` unwrapped."""
    return [
        each
        for mark in marks
        if not isinstance(mark, _Marks) or mark.version == version
        for each in (mark.marks if isinstance(mark, _Marks) else [mark])
    ]


@cache
def in_version(declared: type[Model], version: str) -> type[BaseModel]:
    """Build the plain pydantic model that a declaration stands for in one version."""
    fields: dict[str, Any] = {}
    required = []
    for name, field in declared.model_fields.items():
        marks = applicable(field.metadata, version)
        if any(isinstance(mark, _Only) and mark.version != version for mark in marks):
            continue
        if field.is_required() or REQUIRED in marks:
            required.append(to_camel(name))
        annotation = _annotated(field.annotation, marks, version)
        fields[name] = annotation, _field_info(field, REQUIRED in marks)

    def extend(schema: Obj) -> None:
        if required:
            schema["required"] = sorted(required)
        for rule in applicable(declared.rules, version):
            schema.update(rule.add_to(schema))

    config = Model.model_config | ConfigDict(
        json_schema_extra=extend, use_attribute_docstrings=False
    )
    return create_model(declared.__name__, __config__=config, __doc__=declared.__doc__, **fields)


def _field_info(field: FieldInfo, required: bool) -> Any:
    default = ... if required and field.default is None else field.default
    return Field(default, description=field.description, validate_default=field.validate_default)


def _annotated(annotation: Any, marks: list[Any], version: str) -> Any:
    """Return a field's type in a version, with only the marks that pydantic should see."""
    for mark in marks:
        if isinstance(mark, Instead):
            annotation = mark.annotation
    resolved = _resolve(annotation, version)
    kept = [mark for mark in marks if mark != REQUIRED and not isinstance(mark, _Only | Instead)]
    return Annotated[resolved, *kept] if kept else resolved


def _resolve(annotation: Any, version: str) -> Any:
    """Replace each declaration within a type by its model in a version."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _annotated(inner[0], applicable(inner[1:], version), version)
    if origin in (Union, UnionType):
        return reduce(operator.or_, (_resolve(each, version) for each in inner))
    if origin in (list, dict):
        return origin[*(_resolve(each, version) for each in inner)]
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return in_version(annotation, version)
    return annotation
