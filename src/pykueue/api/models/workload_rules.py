"""The CEL rules that span a Workload's spec and status."""

from pykueue.api.models.base import Rule, new, old


def _is(condition: str, side: str) -> str:
    return (
        f"has({side}.status) && has({side}.status.conditions) && "
        f"{side}.status.conditions.exists(c, c.type == '{condition}' && c.status == 'True')"
    )


def _stays(condition: str) -> str:
    return f"(({_is(condition, 'oldSelf')}) && ({_is(condition, 'self')}))"


def _both_have(field: str) -> str:
    return f"has(oldSelf.spec.{field}) && has(self.spec.{field})"


def _same(field: str) -> str:
    return f"oldSelf.spec.{field} == self.spec.{field}"


def _time_limit(side: str) -> str:
    field = f"{side}.spec.maximumExecutionTimeSeconds"
    return f"(has({field}) ? {field} : 0)"


def _fixed(field: str, when: str, rule: str, scope: str = "", unless: str = "") -> Rule:
    message = f"{field} is immutable {scope}while workload quota reserved{unless}"
    return Rule(f"{when} ? {rule} : true", message)


_RESERVED = _is("QuotaReserved", "oldSelf")
_REF, _SOURCE, _NAME = "priorityClassRef", "priorityClassSource", "priorityClassName"
_WITH_REF = f"{_RESERVED} && {_both_have(_REF)}"
_WITH_SOURCE = f"{_RESERVED} && {_both_have(_SOURCE)}"
_OWN_CLASS = "kueue.x-k8s.io/workloadpriorityclass"

RULES = (
    Rule(
        f"{_is('QuotaReserved', 'self')} && has(self.status.admission) ? "
        "size(self.spec.podSets) == size(self.status.admission.podSetAssignments) : true",
        "podSetAssignments must have the same number of podSets as the spec",
    ),
    old(
        _fixed(_SOURCE, f"({_WITH_SOURCE})", f"({_same(_SOURCE)})"),
        _fixed(
            _NAME,
            f"({_WITH_SOURCE} && (self.spec.{_SOURCE} != '{_OWN_CLASS}') && {_both_have(_NAME)})",
            f"({_same(_NAME)})",
            unless=f" and {_SOURCE} is not equal to {_OWN_CLASS}",
        ),
    ),
    new(
        _fixed(
            _REF,
            f"({_RESERVED})",
            f"(!has(oldSelf.spec.{_REF}) && !has(self.spec.{_REF})) || ({_both_have(_REF)})",
        ),
        _fixed(f"{_REF}.group", f"({_WITH_REF})", _same(f"{_REF}.group")),
        _fixed(f"{_REF}.kind", f"({_WITH_REF})", _same(f"{_REF}.kind")),
        _fixed(
            f"{_REF}.name",
            f"({_WITH_REF} && self.spec.{_REF}.group == 'scheduling.k8s.io' && "
            f"self.spec.{_REF}.kind == 'PriorityClass')",
            _same(f"{_REF}.name"),
            scope="for scheduling.k8s.io/priorityclass ",
        ),
    ),
    _fixed(
        "queueName",
        _stays("QuotaReserved"),
        "((has(oldSelf.spec.queueName) == has(self.spec.queueName)) && "
        f"(!has(oldSelf.spec.queueName) || {_same('queueName')}))",
    ),
    _fixed(
        "maximumExecutionTimeSeconds",
        _stays("Admitted"),
        f"({_time_limit('oldSelf')} == {_time_limit('self')})",
    ),
)
