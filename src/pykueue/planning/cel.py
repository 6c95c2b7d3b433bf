"""Evaluates one CEL rule of a CRD.

The CEL library is large. So only `crd_rules` imports this module, and only once it has a rule to
evaluate. The manager never does.
"""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import orjson
from cel_expr_python import cel

_MISSING_FIELD = re.compile(r'Key not found in map : "(\w+)"')
_UNDECLARED = re.compile(r"undeclared reference to '([\w.]+)'")


class RuleResult(NamedTuple):
    """Whether a rule passed. One that ends in an error has not, as on the API server."""

    passed: bool
    missing_field: str | None = None  # a field that the rule read, and that was not set


class UnsupportedRule(NotImplementedError):
    """A rule calls a function that only Kubernetes adds to CEL, such as `isSorted`."""


@lru_cache(maxsize=4096)
def evaluate(rule: str, value_json: bytes, old_json: bytes) -> RuleResult:
    """Evaluate a rule with `self` and `oldSelf` given as JSON.

    Most objects in a file share their policies and defaults. The values come as text so that the
    result can be cached.
    """
    variables = {"self": orjson.loads(value_json), "oldSelf": orjson.loads(old_json)}
    try:
        result = compile_rule(rule).eval(data=variables)
    except RuntimeError as error:
        # The library stops a loop after 10,000 rounds. Only a ClusterQueue with too many quotas
        # needs more, and the webhook's validation then says so.
        if "Iteration budget" in str(error):
            return RuleResult(passed=True)
        raise
    if result.type() == cel.Type.BOOL:
        return RuleResult(passed=result.value())
    missing = _MISSING_FIELD.search(str(result.value()))
    return RuleResult(passed=False, missing_field=missing[1] if missing else None)


@cache
def compile_rule(rule: str) -> cel.Expression:
    """Compile a rule, or raise UnsupportedRule with the functions that the library lacks."""
    try:
        return _environment().compile(rule)
    except RuntimeError as error:
        if unknown := ", ".join(sorted(set(_UNDECLARED.findall(str(error))))):
            raise UnsupportedRule(f"the CEL library lacks {unknown}, used in {rule}") from None
        raise


@cache
def _environment() -> cel.Env:
    return cel.NewEnv(variables={"self": cel.Type.DYN, "oldSelf": cel.Type.DYN})
