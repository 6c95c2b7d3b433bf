"""The base class and the field types of the Configuration and of JobKind declarations.

`schema/sections.py` turns these into JSON Schema, and finds each validator by its function's name.
So a validator that is added or renamed here needs an entry there.
"""

import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticUseDefault

from pykueue.api import syntax
from pykueue.api.faults import Fault
from pykueue.api.objects import Obj
from pykueue.api.quantity import parse_quantity
from pykueue.api.syntax import quoted
from pykueue.api.times import parse_duration


class FieldErrors(ValueError):
    """Carries a section's faults through pydantic. Their paths start at that section."""

    def __init__(self, faults: list[Fault]) -> None:
        super().__init__("; ".join(map(str, faults)))
        self.faults = faults


class ConfigSection(BaseModel):
    """A block of a configuration file, with camelCase keys, strict types and no unknown fields.

    A subclass may override `_fill_in` and `_faults`, which run once every field is valid.
    """

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: Any) -> Any:
        """Treat a null as left out, and so too empty text where the default is text."""
        if not isinstance(given, dict):
            return given
        defaults = {field.alias: field.default for field in cls.model_fields.values()}
        return {
            name: value
            for name, value in given.items()
            if name not in defaults
            or not (value is None or (value == "" and isinstance(defaults[name], str)))
        }

    @model_validator(mode="after")
    def _refuse_faults(self) -> Self:
        self._fill_in()
        if faults := list(self._faults()):
            raise FieldErrors(faults)
        return self

    def _fill_in(self) -> None:
        """Set the defaults that depend on other fields."""

    def _faults(self) -> Iterable[Fault]:
        """Yield what is wrong between fields that are each valid."""
        return ()


def _or_default(seconds: float) -> float:
    if not seconds:
        raise PydanticUseDefault
    return seconds


def checked(fault_of: Callable[[str], str | None]) -> AfterValidator:
    """Turn a `..._fault` function into a pydantic validator."""

    def check(text: str) -> str:
        if fault := fault_of(text):
            raise ValueError(fault)
        return text

    return AfterValidator(check)


def repeats(field: str, values: Iterable[object]) -> Iterable[Fault]:
    """Yield a fault for each value that came before. `field` has {} where the index goes."""
    seen = set()
    for index, value in enumerate(values):
        if value in seen:
            yield Fault(field.format(index), f"{quoted(value)} is listed twice. Keep one.")
        seen.add(value)


def _kind_fault(text: str) -> str | None:
    if re.fullmatch(r"[^.\s]+\.[^.\s]+\.\S+", text):
        return None
    return f"{quoted(text)} must have the form Kind.version.group, such as Foo.v1.example.com"


class _Requirement(ConfigSection):
    key: str
    operator: str
    values: list[str] = Field(default_factory=list)


class LabelSelectorConfig(ConfigSection):
    """A label selector in the Configuration."""

    match_labels: dict[str, str] = Field(default_factory=dict)
    match_expressions: list[_Requirement] = Field(default_factory=list)

    def as_object(self) -> Obj:
        """Return the selector as plain JSON, for `selectors.selects`."""
        return self.model_dump(by_alias=True, exclude_defaults=True)

    def _faults(self) -> Iterable[Fault]:
        return syntax.selector_faults("", self.as_object())


Duration = Annotated[float, BeforeValidator(parse_duration)]
PositiveDuration = Annotated[Duration, AfterValidator(_or_default)]  # 0s asks for the default
ExactQuantity = Annotated[Fraction, BeforeValidator(parse_quantity)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Port = Annotated[int, Field(ge=1, le=65535)]
NonEmpty = Annotated[str, Field(min_length=1)]
DnsLabel = Annotated[str, checked(syntax.dns_label_fault)]
DnsSubdomain = Annotated[str, checked(syntax.dns_subdomain_fault)]
LabelKey = Annotated[str, checked(syntax.label_key_fault)]
LabelValue = Annotated[str, checked(syntax.label_value_fault)]
QualifiedKind = Annotated[str, checked(_kind_fault)]
