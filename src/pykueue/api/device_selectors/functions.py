"""The functions that Kubernetes adds to CEL for quantities, versions and regular expressions.

The library cannot hold values of our own types. So a quantity or a version is a CEL `bytes`, in a
form that is the same for equal values, and `adapting` keeps expressions from making other bytes.

A function takes only scalars, since the library crashes when it passes an optional to Python. An
exception becomes a CEL error, which `||` and `&&` may absorb.
"""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import re2

from pykueue.api.quantity import MAX_LENGTH, QuantityError, parse_quantity

UNJUDGED = "@unjudged"  # stands in for a part of an expression, and is given the reason
# These stand in for functions of the library. Its `matches` has no limit on cost, and its
# `substring` refuses an end that is the end of the string.
MATCHES, SUBSTRING = "@matches", "@substring"

# These are not UTF-8, so `string()` fails on them, as it does in Kubernetes.
_QUANTITY, _VERSION = b"\xfe", b"\xff"
_NANOS = 10**9
_INT64 = range(-(2**63), 2**63)
_LONG_QUANTITY = re.compile(r"[+-]?[0-9]*(\.[0-9]*)?([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?")
_NUMBER = r"(?:0|[1-9][0-9]{0,19})"
_LABEL = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_LABEL}(?:\.{_LABEL})*))?"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
_LONGEST_VERSION = 128

_PATTERN_OPTIONS = re2.Options()
_PATTERN_OPTIONS.max_mem = 256 * 1024
_PATTERN_OPTIONS.log_errors = False
_PATTERN_OPTIONS.never_capture = True
_MOST_PATTERN_STEPS = 100_000
_UNICODE_CLASS_STEPS = 10_000


class Evaluation:
    """What the functions have to tell about the evaluation that is under way."""

    doubt: str  # why some part could not be judged
    steps: int  # what regular expressions have cost, which is not known beforehand

    def begin(self) -> None:
        self.doubt, self.steps = "", 0

    def give_up(self, reason: str) -> Any:
        self.doubt = self.doubt or reason
        raise ValueError(reason)

    def spend(self, steps: int) -> None:
        self.steps = min(self.steps + steps, _MOST_PATTERN_STEPS)
        if self.steps == _MOST_PATTERN_STEPS:
            self.give_up("its regular expressions are too costly")


EVALUATION = Evaluation()
EVALUATION.begin()


def quantity(text: str) -> bytes:
    try:
        value = parse_quantity(text)
    except QuantityError:
        if text and (len(text) > MAX_LENGTH or _LONG_QUANTITY.fullmatch(text)):
            EVALUATION.give_up(f"the quantity {text[:MAX_LENGTH]!r} is out of pykueue's range")
        raise ValueError(f"{text!r} is not a quantity") from None
    return _from_nanos(value.numerator * _NANOS // value.denominator)


def _from_nanos(nanos: int) -> bytes:
    return _QUANTITY + b"%d" % nanos


def _nanos(value: bytes | int) -> int:
    if isinstance(value, int):
        return value * _NANOS
    if not value.startswith(_QUANTITY):
        raise ValueError("a version is used as a quantity")
    return int(value[1:])


def _is_integer(value: bytes) -> bool:
    whole, rest = divmod(_nanos(value), _NANOS)
    return not rest and whole in _INT64


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("a quantity is not an integer")
    return _nanos(value) // _NANOS


def _sign(value: bytes) -> int:
    return _compare(value, _from_nanos(0))


def semver(text: str, normalize: bool = False) -> bytes:
    if len(text) > _LONGEST_VERSION:
        EVALUATION.give_up(f"a version is longer than {_LONGEST_VERSION} characters")
    full = _normalized(text) if normalize else text
    if not _SEMVER.fullmatch(full):
        raise ValueError(f"{text!r} is not a semantic version")
    return _VERSION + full.partition("+")[0].encode()


def _normalized(text: str) -> str:
    """Drop a leading v and leading zeros, and add a missing minor or patch number."""
    parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    return ".".join([*parts, "0", "0"][:3])


class _Version(NamedTuple):
    """A version, in a form that sorts by precedence."""

    major: int
    minor: int
    patch: int
    is_release: bool
    labels: tuple[tuple[bool, int, str], ...]


@lru_cache(maxsize=256)
def _parse_version(value: bytes) -> _Version:
    if not value.startswith(_VERSION):
        raise ValueError("a quantity is used as a version")
    numbers, _, labels = value[1:].decode().partition("-")
    major, minor, patch = map(int, numbers.split("."))
    order = [(False, int(x), "") if x.isdigit() else (True, 0, x) for x in labels.split(".")]
    return _Version(major, minor, patch, not labels, tuple(order))


def _version(value: bytes) -> _Version:
    return _parse_version(bytes(value))  # The library passes a bytearray.


def _compare(left: bytes, right: bytes) -> int:
    read: Callable[[bytes], Any] = _nanos if left.startswith(_QUANTITY) else _version
    first, second = read(left), read(right)
    return int(first > second) - int(first < second)


def _succeeds(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def test(*args: Any) -> bool:
        earlier, EVALUATION.doubt = EVALUATION.doubt, ""
        try:
            parse(*args)
        except ValueError:
            if EVALUATION.doubt:
                raise
            return False
        finally:
            EVALUATION.doubt = earlier or EVALUATION.doubt
        return True

    return test


def search(text: str, pattern: str) -> Any:
    """Search with RE2, whose syntax is Go's.

    Compiling is charged even if the pattern is cached, so that a verdict is always the same.
    """
    classes = pattern.count(r"\p") + pattern.count(r"\P")
    EVALUATION.spend(5 * len(pattern) + _UNICODE_CLASS_STEPS * classes)
    try:
        compiled = re2.compile(pattern, _PATTERN_OPTIONS)
    except re2.error:
        EVALUATION.steps = _MOST_PATTERN_STEPS
        EVALUATION.give_up("a regular expression is invalid or too large")
    EVALUATION.spend(compiled.programsize * (4 + len(text) // 8))
    return compiled.search(text)


def _find(text: str, pattern: str) -> str:
    found = search(text, pattern)
    return whole_string(found[0] if found else "")


def _substring(text: str, start: int, end: int) -> str:
    if not 0 <= start <= end <= len(text):
        raise ValueError("a substring is out of range")
    return whole_string(text[start:end])


def whole_string(text: str) -> str:
    """Return a string for the library, which would cut it short at a NUL character."""
    if "\0" in text:
        EVALUATION.give_up("a string has a NUL character")
    return text


class Function(NamedTuple):
    """One overload. Its signature reads `target.(parameters) result`, or `(parameters) result`."""

    name: str
    signature: str
    run: Callable[..., Any]


def _comparisons(kind: str) -> list[Function]:
    return [
        Function("compareTo", f"{kind}.({kind}) int", _compare),
        Function("isGreaterThan", f"{kind}.({kind}) bool", lambda a, b: _compare(a, b) > 0),
        Function("isLessThan", f"{kind}.({kind}) bool", lambda a, b: _compare(a, b) < 0),
    ]


def _sums(kind: str) -> list[Function]:
    signature = f"Quantity.({kind}) Quantity"
    return [
        Function("add", signature, lambda a, b: _from_nanos(_nanos(a) + _nanos(b))),
        Function("sub", signature, lambda a, b: _from_nanos(_nanos(a) - _nanos(b))),
    ]


FUNCTIONS = [
    Function("quantity", "(string) Quantity", quantity),
    Function("isQuantity", "(string) bool", _succeeds(quantity)),
    Function("sign", "(Quantity) int", _sign),
    Function("isInteger", "Quantity.() bool", _is_integer),
    Function("asInteger", "Quantity.() int", _as_integer),
    Function(
        "asApproximateFloat", "Quantity.() double", lambda q: float(Fraction(_nanos(q), _NANOS))
    ),
    *_sums("Quantity"),
    *_sums("int"),
    *_comparisons("Quantity"),
    Function("semver", "(string) Semver", semver),
    Function("semver", "(string bool) Semver", semver),
    Function("isSemver", "(string) bool", _succeeds(semver)),
    Function("isSemver", "(string bool) bool", _succeeds(semver)),
    Function("major", "Semver.() int", lambda value: _version(value).major),
    Function("minor", "Semver.() int", lambda value: _version(value).minor),
    Function("patch", "Semver.() int", lambda value: _version(value).patch),
    *_comparisons("Semver"),
    Function(MATCHES, "(string string) bool", lambda text, pattern: bool(search(text, pattern))),
    Function("find", "string.(string) string", _find),
    Function(SUBSTRING, "(string int int) string", _substring),
    Function(UNJUDGED, "(string) bool", EVALUATION.give_up),
]
