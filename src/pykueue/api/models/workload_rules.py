"""The CEL rules that span a Workload's spec and status.

The API server runs them on every status write, and each field that a rule reads is costly. So a
rule first asks whether its field has changed, and only then searches the conditions.
"""

from pykueue.api.models.base import CelRule, new, old


def _is(condition: str, side: str) -> str:
    """Return CEL for "the condition is true". `side` is self or oldSelf."""
    return (
        f"has({side}.status) && has({side}.status.conditions) && "
        f"{side}.status.conditions.exists(c, c.type == '{condition}' && c.status == 'True')"
    )


def _stays(condition: str) -> str:
    """Return CEL for "the condition is true both before and after the update"."""
    return f"{_is(condition, 'oldSelf')} && {_is(condition, 'self')}"


def _one_lacks(field: str) -> str:
    return f"!has(self.spec.{field}) || !has(oldSelf.spec.{field})"


def _same(field: str) -> str:
    return f"oldSelf.spec.{field} == self.spec.{field}"


def _time_limit(side: str) -> str:
    field = f"{side}.spec.maximumExecutionTimeSeconds"
    return f"(has({field}) ? {field} : 0)"


def _fixed(field: str, *allowed: str, when: str, scope: str = "", unless: str = "") -> CelRule:
    """Return a rule that a field is immutable `when` some CEL is true.

    The update passes if any expression of `allowed` is true, and those are tested first. `scope`
    and `unless` only add words to the message.
    """
    message = f"{field} is immutable {scope}while workload quota reserved{unless}"
    return CelRule(" || ".join([*allowed, f"!({when})"]), message)


_RESERVED = _is("QuotaReserved", "oldSelf")
_REF, _SOURCE, _NAME = "priorityClassRef", "priorityClassSource", "priorityClassName"
_OWN_CLASS = "kueue.x-k8s.io/workloadpriorityclass"

RULES = (
    CelRule(
        "!has(self.status) || !has(self.status.admission) || "
        "size(self.spec.podSets) == size(self.status.admission.podSetAssignments) || "
        f"!({_is('QuotaReserved', 'self')})",
        "podSetAssignments must have the same number of podSets as the spec",
    ),
    old(
        _fixed(_SOURCE, _one_lacks(_SOURCE), _same(_SOURCE), when=_RESERVED),
        _fixed(
            _NAME,
            _one_lacks(_SOURCE),
            _one_lacks(_NAME),
            _same(_NAME),
            when=f"self.spec.{_SOURCE} != '{_OWN_CLASS}' && {_RESERVED}",
            unless=f" and {_SOURCE} is not equal to {_OWN_CLASS}",
        ),
    ),
    new(
        _fixed(_REF, f"has(self.spec.{_REF}) == has(oldSelf.spec.{_REF})", when=_RESERVED),
        _fixed(f"{_REF}.group", _one_lacks(_REF), _same(f"{_REF}.group"), when=_RESERVED),
        _fixed(f"{_REF}.kind", _one_lacks(_REF), _same(f"{_REF}.kind"), when=_RESERVED),
        _fixed(
            f"{_REF}.name",
            _one_lacks(_REF),
            _same(f"{_REF}.name"),
            when=f"self.spec.{_REF}.group == 'scheduling.k8s.io' && "
            f"self.spec.{_REF}.kind == 'PriorityClass' && {_RESERVED}",
            scope="for scheduling.k8s.io/priorityclass ",
        ),
    ),
    _fixed(
        "queueName",
        "(has(self.spec.queueName) ? has(oldSelf.spec.queueName) && "
        f"{_same('queueName')} : !has(oldSelf.spec.queueName))",
        when=_stays("QuotaReserved"),
    ),
    _fixed(
        "maximumExecutionTimeSeconds",
        f"{_time_limit('oldSelf')} == {_time_limit('self')}",
        when=_stays("Admitted"),
    ),
)
