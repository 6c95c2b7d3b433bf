"""Compiles and evaluates a selector with the CEL library."""

import re
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
from google.protobuf.message import DecodeError

from pykueue.api.device_selectors import cost, functions, syntax
from pykueue.api.device_selectors.adapting import adapt
from pykueue.api.device_selectors.functions import EVALUATION, FUNCTIONS
from pykueue.api.device_selectors.reads import Reads, Row
from pykueue.api.device_selectors.verdicts import CannotJudge, Outcome, Selector, Verdict, one_line
from pykueue.api.records.resource_slices import ATTRIBUTES, CAPACITY, TRUE, Tag

LONGEST_EXPRESSION = 10 * 1024  # bytes, as on the API server

_STEPS_FOR_A_CALL = 100
_STEPS_FOR_A_VALUE = 30
_MISSING_KEY = re.compile(r"Key not found in map : (.*)", re.S)
_SYNTAX_ERROR = re.compile(r"<input>:(\d+):(\d+): (.*?)(?: \(in container.*)?$", re.M)
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_MATCH, _NO_MATCH = Verdict(Outcome.MATCH), Verdict(Outcome.NO_MATCH)


class _Unjudged:
    """The selector of an expression that cannot be evaluated at all."""

    def __init__(self, reason: str) -> None:
        self.reads, self._verdict = Reads(), Verdict(Outcome.UNJUDGED, one_line(reason))

    def judge(self, row: Row) -> tuple[Verdict, int]:
        return self._verdict, 1


class _Program:
    """The selector of an expression that can be evaluated, in whole or in part."""

    def __init__(self, expression: str) -> None:
        if len(expression.encode(errors="replace")) > LONGEST_EXPRESSION:
            raise CannotJudge(f"it is longer than {LONGEST_EXPRESSION} bytes")
        environment = _environment(for_checking=False)
        # Types are not checked. The API server has done that, and the library's check has no limit
        # on its cost.
        try:
            packed = syntax.unpack(environment.compile(expression, disable_check=True).serialize())
            self.findings = adapt(packed.parsed.expr)
            self._steps = _STEPS_FOR_A_CALL + cost.most_steps(packed.parsed.expr)
            self._compiled = environment.deserialize(packed.SerializeToString())
        except (DecodeError, RecursionError):
            raise CannotJudge("it is nested too deeply") from None
        except (RuntimeError, TypeError) as error:
            raise CannotJudge(_complaint(error)) from None
        self.reads = Reads(self.findings.reads)
        compared = frozenset[str]().union(*filter(None, self.reads.entries.values()))
        self._some_string = next(
            text for text in map(str, range(len(compared) + 1)) if Tag.STRING + text not in compared
        )

    def judge(self, row: Row) -> tuple[Verdict, int]:
        EVALUATION.begin()
        try:
            verdict = self._verdict(self._compiled.eval(data={"device": self._device(row)}))
        except (RuntimeError, ValueError) as error:
            verdict = Verdict(Outcome.UNJUDGED, one_line(_complaint(error)))
        return verdict, self._steps + _STEPS_FOR_A_VALUE * len(row) + EVALUATION.steps

    def _device(self, row: Row) -> dict[str, Any]:
        device: dict[str, Any] = {ATTRIBUTES: {}, CAPACITY: {}}
        # The cost was worked out for these limits, which a file or a later Kubernetes may pass.
        if len(row) > cost.MOST_VALUES + 2:
            raise ValueError(f"a device has more than {cost.MOST_VALUES} attributes and capacities")
        for path, value in row:
            if max(len(value) - 1, *map(len, path)) > cost.LONGEST_TEXT:
                raise ValueError(f"a device's {path[-1]} is too long")
            holder = device[path[0]].setdefault(path[1], {}) if len(path) > 1 else device
            holder[path[-1]] = self._value(path[-1], value)
        return device

    def _value(self, name: str, value: str) -> Any:
        match value[0]:
            case Tag.STRING:
                return functions.whole_string(value[1:])
            case Tag.SOME_STRING:
                return self._some_string
            case Tag.INT if abs(number := int(value[1:])) < 2**63:
                return number
            case Tag.BOOL:
                return value == TRUE
            case Tag.QUANTITY:
                return functions.quantity(value[1:])
            case Tag.VERSION:
                return functions.semver(value[1:])
        raise ValueError(f"pykueue does not support the type of the attribute {name}")

    def _verdict(self, result: cel.Value) -> Verdict:
        kind = result.type()
        if kind == cel.Type.BOOL:
            return _MATCH if result.value() else _NO_MATCH
        if kind != cel.Type.ERROR:
            return Verdict(Outcome.ERROR, "its result is not a bool")
        message = _STATUS.sub("", str(result.value()))
        if EVALUATION.doubt:
            return Verdict(Outcome.UNJUDGED, one_line(EVALUATION.doubt))
        if missing := _MISSING_KEY.match(message):
            return Verdict(Outcome.MISSING_KEY, one_line(f"no such key: {missing[1]}"))
        if self.findings.has_index_of:
            return Verdict(Outcome.UNJUDGED, "pykueue does not support this use of indexOf")
        return Verdict(Outcome.ERROR, one_line(message))


def compile_program(expression: str) -> Selector:
    try:
        return _Program(expression)
    except CannotJudge as error:
        return _Unjudged(str(error))


def find_fault(expression: str) -> str | None:
    try:
        findings = _Program(expression).findings
        if findings.unsupported:
            return one_line(findings.unsupported[0])
        for pattern in findings.patterns:
            EVALUATION.begin()
            functions.search("", pattern)
        if not findings.can_be_checked:
            return None
        result = _environment(for_checking=True).compile(expression).return_type()
    except (CannotJudge, RuntimeError, ValueError) as error:
        return one_line(_complaint(error))
    if result not in (cel.Type.BOOL, cel.Type.DYN):
        return "its result is not a bool"
    return None


def _complaint(error: Exception) -> str:
    """Return the first thing that an exception says, without the library's decorations."""
    message = str(error)
    if isinstance(error, TypeError):
        return "it is not valid Unicode"
    if "Iteration budget" in message:
        return cost.TOO_COSTLY
    if "recursion" in message.partition("\n")[0]:
        return "it is nested too deeply"
    if found := _SYNTAX_ERROR.search(message):
        said = found[3].replace("map(uint, bytes)", "Quantity").replace("list(bytes)", "Semver")
        return f"line {found[1]}, column {found[2]}: {said}"
    return _STATUS.sub("", message)


@cache
def _environment(for_checking: bool) -> cel.Env:
    """Return the environment that evaluates, or the one that only checks types.

    To the first, quantities and versions are both bytes. The second tells them apart. The library
    cannot overload a function for types of our own, so two that no selector has stand in for them.
    """
    kind = cel.Type
    types = {"string": kind.STRING, "int": kind.INT, "bool": kind.BOOL, "double": kind.DOUBLE}
    types["Quantity"] = kind.Map(kind.UINT, kind.BYTES) if for_checking else kind.BYTES
    types["Semver"] = kind.List(kind.BYTES) if for_checking else kind.BYTES
    overloads: dict[str, dict[str, cel.Overload]] = {}
    for function in FUNCTIONS:
        *parameters, result = (types[name] for name in re.findall(r"\w+", function.signature))
        label = "_".join([function.name, *(each.name() for each in parameters)])
        overloads.setdefault(function.name, {})[label] = cel.Overload(
            label, result, parameters, is_member="." in function.signature, impl=function.run
        )
    declared = [cel.FunctionDecl(name, list(each.values())) for name, each in overloads.items()]
    return cel.NewEnv(
        variables={"device": kind.DYN} | (_fields(types["Quantity"]) if for_checking else {}),
        extensions=[
            ext_bindings.ExtBindings(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
            cel.CelExtension("kubernetes", declared),
        ],
        options=cel.Options(enable_pratt_parser=True),  # ten times as fast on long expressions
    )


def _fields(quantity: cel.Type) -> dict[str, cel.Type]:
    kind = cel.Type
    return {
        "device.driver": kind.STRING,
        "device.allowMultipleAllocations": kind.BOOL,
        "device.attributes": kind.Map(kind.STRING, kind.Map(kind.STRING, kind.DYN)),
        "device.capacity": kind.Map(kind.STRING, kind.Map(kind.STRING, quantity)),
    }
