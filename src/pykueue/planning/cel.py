"""Evaluates one CEL rule of a CRD, with cel-python.

cel-python takes about half a second to import and to build its parser. So only `crd_rules` imports
this module, and only once it has a rule to evaluate. The manager never does.
"""

import re
import sys
from functools import cache, lru_cache
from typing import NamedTuple

import celpy
import orjson
from celpy.adapter import json_to_cel
from celpy.evaluation import CELEvalError, base_functions

_MACROS = {"has", "all", "exists", "exists_one", "filter", "map"}
_MISSING_FIELD = re.compile(r"no such member in mapping: \\*'(\w+)")


class RuleResult(NamedTuple):
    """Whether a rule passed. One that ends in an error has not, as on the API server."""

    passed: bool
    missing_field: str | None = None  # a field that the rule read, and that was not set


class UnsupportedRule(NotImplementedError):
    """A rule calls a function that only Kubernetes adds to CEL, such as `isSorted`."""


@lru_cache(maxsize=4096)
def evaluate(rule: str, value_json: bytes, old_json: bytes) -> RuleResult:
    """Evaluate a rule with `self` and `oldSelf` given as JSON.

    One evaluation takes milliseconds, and most objects in a file share their policies and
    defaults. The values come as text so that the result can be cached.
    """
    variables = {
        "self": json_to_cel(orjson.loads(value_json)),
        "oldSelf": json_to_cel(orjson.loads(old_json)),
    }
    try:
        return RuleResult(passed=bool(compile_rule(rule).evaluate(variables)))
    except CELEvalError as error:
        missing = _MISSING_FIELD.search(str(error.args[0]) + str(error.args[2:]))
        return RuleResult(passed=False, missing_field=missing[1] if missing else None)


@cache
def compile_rule(rule: str) -> celpy.Runner:
    """Compile a rule, or raise UnsupportedRule with the functions that cel-python lacks.

    cel-python would find an unknown function only on evaluation, and the error would then look
    like a fault of the user's object.
    """
    environment = _environment()
    tree = environment.compile(rule)
    called = {str(call.children[0]) for call in tree.find_data("ident_arg")}
    called |= {str(call.children[1]) for call in tree.find_data("member_dot_arg")}
    if unknown := sorted(called - _MACROS - base_functions.keys()):
        raise UnsupportedRule(f"cel-python lacks {', '.join(unknown)}, used in the rule {rule}")
    return environment.program(tree)


@cache
def _environment() -> celpy.Environment:
    # The constructor raises the recursion limit of the whole process. Our rules do not need that,
    # and `api.manifests` relies on the limit to refuse YAML that aliases nest too deeply.
    limit = sys.getrecursionlimit()
    environment = celpy.Environment()
    sys.setrecursionlimit(limit)
    return environment
