"""Types that several kinds use."""

from typing import Annotated, Literal

from annotated_types import Ge, MaxLen, MinLen
from pydantic import AfterValidator, PlainValidator, StringConstraints, WithJsonSchema

from pykueue.api import syntax
from pykueue.api.models.base import CelRule, Keywords, Model, new
from pykueue.api.quantity import parse_quantity
from pykueue.api.validation.scalars import scalar_fault

_NUMBER = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
_EFFECTS = "'NoSchedule', 'PreferNoSchedule', 'NoExecute'"
_BAD_EFFECT = f"supported taint effect values: {_EFFECTS}"

ATOMIC = Keywords({"x-kubernetes-list-type": "atomic"})
SET = Keywords({"x-kubernetes-list-type": "set"})
ATOMIC_MAP = Keywords({"x-kubernetes-map-type": "atomic"})
IMMUTABLE = CelRule("self == oldSelf", "field is immutable")
UNIQUE = CelRule("size(self.filter(i, size(self.filter(j, j == i)) > 1)) == 0", "must be unique")


def keyed_by(*keys: str) -> Keywords:
    """Mark a list whose entries are told apart by these fields, as server-side apply needs."""
    return Keywords({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)})


def matching(pattern: str) -> StringConstraints:
    """Require text to match a pattern from start to end."""
    return StringConstraints(pattern=f"^{pattern}$")


def exactly_one_of(*fields: str, rule: str = "") -> CelRule:
    """Return a rule that exactly one of the fields is set. `rule` replaces its expression."""
    present = ",".join(f"has(self.{field})" for field in fields)
    return CelRule(
        rule or f"[{present}].filter(x,x==true).size() == 1",
        f"exactly one of the fields in [{' '.join(fields)}] must be set",
    )


def _of_type(scalar: str) -> AfterValidator:
    """Make pydantic check a `format` such as int32, which it would otherwise ignore."""

    def check(value: object) -> object:
        if value is not None and (fault := scalar_fault(scalar, value)):
            raise ValueError(fault)
        return value

    return AfterValidator(check)


def _quantity(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise ValueError("must be a whole number or text, such as 2, '0.5' or 16Gi")
    parse_quantity(value)
    return value


BY_NAME = keyed_by("name")
LABEL_KEY = matching(f"({syntax.DNS_SUBDOMAIN}/)?({syntax.LABEL_NAME})")

Int32 = Annotated[int, Keywords({"format": "int32"}), _of_type("int32")]
Int64 = Annotated[int, Keywords({"format": "int64"}), _of_type("int64")]
Count = Annotated[int, Ge(0), Keywords({"format": "int32"}), _of_type("int32")]
Positive = Annotated[int, Ge(1), Keywords({"format": "int32"}), _of_type("int32")]
Time = Annotated[str, Keywords({"format": "date-time"}), _of_type("time")]
Message = Annotated[str, MaxLen(32768)]
ObjectName = Annotated[str, MaxLen(253), matching(syntax.DNS_SUBDOMAIN)]
DnsLabel = Annotated[str, MaxLen(63), matching(syntax.DNS_LABEL)]
CheckName = Annotated[str, MaxLen(316), new(MinLen(1))]
StopPolicy = Literal["None", "Hold", "HoldAndDrain"]
NodeLabels = Annotated[dict[str, str], MaxLen(8), ATOMIC_MAP]
Quantity = Annotated[
    int | str,
    PlainValidator(_quantity),
    WithJsonSchema(
        {
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "pattern": f"^{_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{_NUMBER}))?$",
            "x-kubernetes-int-or-string": True,
        }
    ),
]


class Condition(Model):
    type: Annotated[str, MaxLen(316), LABEL_KEY]
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition is true."""
    reason: Annotated[
        str, MinLen(1), MaxLen(1024), matching("[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?")
    ]
    """Why, in one word, for programs."""
    message: Message
    """Why, for people."""
    last_transition_time: Time
    """When the status last changed."""
    observed_generation: Annotated[int, Ge(0), Keywords({"format": "int64"})] | None = None
    """The metadata.generation that it was worked out from."""


Conditions = Annotated[list[Condition], new(MaxLen(16)), keyed_by("type")]


class SelectorRequirement(Model):
    key: str
    """The label to look at."""
    operator: str
    """In, NotIn, Exists or DoesNotExist."""
    values: Annotated[list[str], ATOMIC] | None = None
    """Needed by In and NotIn, and forbidden with the others."""


class LabelSelector(Model):
    match_labels: dict[str, str] | None = None
    """Labels that must all have these values."""
    match_expressions: Annotated[list[SelectorRequirement], ATOMIC] | None = None
    """Requirements that must all be met."""


class Taint(Model):
    key: str
    """The taint's key."""
    value: str | None = None
    """The taint's value."""
    effect: str
    """NoSchedule and NoExecute must be tolerated. PreferNoSchedule need not be."""
    time_added: Time | None = None
    """When a node got the taint. Queueing ignores it."""


class Toleration(Model):
    key: str | None = None
    """The key of the taints to tolerate. Leave it out, with Exists, for all."""
    operator: str | None = None
    """Equal (the default) compares the value, and Exists accepts any."""
    value: str | None = None
    """The value to tolerate."""
    effect: str | None = None
    """The effect to tolerate. Leave it out for all."""
    toleration_seconds: Int64 | None = None
    """How long a pod stays on a node that gets such a NoExecute taint."""


Taints = Annotated[list[Taint], MaxLen(8), ATOMIC]
KNOWN_EFFECTS = CelRule(f"self.all(x, x.effect in [{_EFFECTS}])", _BAD_EFFECT)
Tolerations = Annotated[
    list[Toleration],
    MaxLen(8),
    CelRule(
        "self.all(x, !has(x.key) ? x.operator == 'Exists' : true)",
        "operator must be Exists when 'key' is empty, which means 'match all values and all keys'",
    ),
    CelRule(
        "self.all(x, has(x.tolerationSeconds) ? x.effect == 'NoExecute' : true)",
        "effect must be 'NoExecute' when 'tolerationSeconds' is set",
    ),
    CelRule(
        "self.all(x, !has(x.operator) || x.operator in ['Equal', 'Exists'])",
        "supported toleration values: 'Equal'(default), 'Exists'",
    ),
    CelRule(
        "self.all(x, has(x.operator) && x.operator == 'Exists' ? !has(x.value) : true)",
        "a value must be empty when 'operator' is 'Exists'",
    ),
    CelRule(f"self.all(x, !has(x.effect) || x.effect in [{_EFFECTS}])", _BAD_EFFECT),
]
