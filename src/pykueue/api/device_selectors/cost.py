"""Works out the most that one evaluation can cost, from the tree alone.

The library cannot be stopped once it runs, and a short expression can take years or all memory:
loops nest, and each `cel.bind(b, a + a, …)` doubles a string. So every node gets an upper bound on
the size of its value, starting from the API's limits on a device. A node costs a step, and more if
it must pass over large values. The body of a loop counts as often as its range can be long.

Only functions that have a rule here are ever called. `adapting` replaces the others.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

from pykueue.api.device_selectors import syntax
from pykueue.api.device_selectors.functions import FUNCTIONS, SUBSTRING
from pykueue.api.device_selectors.syntax import Expr
from pykueue.api.device_selectors.verdicts import CannotJudge
from pykueue.api.records.resource_slices import ATTRIBUTES, CAPACITY

MOST_STEPS = 200_000
# The API server allows a device no more attributes and capacities, and no longer names or values.
MOST_VALUES = 32
LONGEST_TEXT = 64

_DEEPEST_VALUE = 12
_CALLBACK_STEPS = 100
_BYTES_IN_A_STEP = 8
TOO_COSTLY = "it is too costly to evaluate"


class _Size(NamedTuple):
    """An upper bound on a value."""

    length: int = 0  # the characters of a string, or the entries of a list or a map
    entry: "_Size | None" = None
    key_length: int = 0
    depth: int = 0
    steps: int = 1  # to compare or copy all of it


_SCALAR = _Size()


def _text(length: int) -> _Size:
    return _Size(length, steps=1 + length // _BYTES_IN_A_STEP)


def _container(length: int, entry: _Size | None, key_length: int = 0) -> _Size:
    if entry is None:
        return _text(length)
    if entry.depth >= _DEEPEST_VALUE:
        raise CannotJudge(TOO_COSTLY)
    steps = 1 + length * (entry.steps + key_length // _BYTES_IN_A_STEP)
    return _Size(length, entry, key_length, entry.depth + 1, steps)


def _either(a: _Size, b: _Size) -> _Size:
    entry = _either(a.entry, b.entry) if a.entry and b.entry else a.entry or b.entry
    return _container(max(a.length, b.length), entry, max(a.key_length, b.key_length))


def _entry(of: _Size) -> _Size:
    return of.entry or _SCALAR


def _optional(of: _Size) -> _Size:
    """Count an optional as its content made a step longer, since optionals can nest."""
    return _container(of.length + (1 if of.entry else _BYTES_IN_A_STEP), of.entry, of.key_length)


_BY_DOMAIN = _container(
    MOST_VALUES, _container(MOST_VALUES, _text(LONGEST_TEXT), LONGEST_TEXT), LONGEST_TEXT
)
_DEVICE = _container(4, _either(_BY_DOMAIN, _text(LONGEST_TEXT)), LONGEST_TEXT)

# A rule is given the sizes of the operands, and returns that of the result and the steps.
_Rule: TypeAlias = Callable[[list[_Size]], tuple[_Size, int]]


def _lengths(sizes: list[_Size]) -> int:
    return sum(size.length for size in sizes)


def _concatenation(sizes: list[_Size]) -> tuple[_Size, int]:
    both = _container(_lengths(sizes), reduce(_either, sizes).entry)
    return both, both.length if both.entry else both.steps


def _searching(sizes: list[_Size]) -> int:
    return sizes[0].length * (1 + _lengths(sizes[1:2]) // _BYTES_IN_A_STEP)


def _replacement(sizes: list[_Size]) -> tuple[_Size, int]:
    length = (sizes[0].length + 1) * (1 + _lengths(sizes[2:3]))
    return _text(length), _searching(sizes) + length


def _splitting(sizes: list[_Size]) -> tuple[_Size, int]:
    return _container(sizes[0].length + 1, _text(sizes[0].length)), 2 * _searching(sizes)


def _callback(sizes: list[_Size]) -> tuple[_Size, int]:
    return _SCALAR, _CALLBACK_STEPS + 2 * _lengths(sizes)


_RULES_BY_NAMES: dict[str, _Rule] = {
    "_&&_ _||_ !_ -_ _-_ _*_ _/_ _%_ @not_strictly_false hasValue optional.none": (
        lambda sizes: (_SCALAR, 0)
    ),
    "_==_ _!=_ _<_ _<=_ _>_ _>=_ startsWith endsWith": (
        lambda sizes: (_SCALAR, min(size.steps for size in sizes))
    ),
    "size int uint double bool": lambda sizes: (_SCALAR, _lengths(sizes) // 2),
    "@in": lambda sizes: (_SCALAR, sizes[-1].steps + sizes[0].steps),
    "_[_]": lambda sizes: (_entry(sizes[0]), sizes[-1].steps),
    "_[?_] _?._": lambda sizes: (_optional(_entry(sizes[0])), sizes[-1].steps),
    "optional.of optional.ofNonZeroValue": lambda sizes: (_optional(sizes[0]), 0),
    "_?_:_ or orValue value dyn": lambda sizes: (reduce(_either, sizes), 0),
    "_+_": _concatenation,
    "string": lambda sizes: (_text(max(sizes[0].length, LONGEST_TEXT)), 10),
    "lowerAscii upperAscii trim substring charAt": lambda sizes: (sizes[0], sizes[0].length),
    "contains indexOf lastIndexOf": lambda sizes: (_SCALAR, _searching(sizes)),
    "replace": _replacement,
    "split": _splitting,
    " ".join(function.name for function in FUNCTIONS): _callback,
    f"find {SUBSTRING}": lambda sizes: (sizes[0], _callback(sizes)[1]),
}
RULES = {name: rule for names, rule in _RULES_BY_NAMES.items() for name in names.split()}


def most_steps(tree: Expr) -> int:
    """Return the most that an adapted tree can cost, or raise CannotJudge if that is too much."""
    return _measure(tree, {"device": _DEVICE})[1]


def _measure(node: Expr, scope: Mapping[str, _Size]) -> tuple[_Size, int]:
    match syntax.kind_of(node):
        case "constant":
            size, steps = _text(len(node.constant.string.encode())), 0
        case "ident":
            size, steps = scope.get(node.ident.name, _SCALAR), 0
        case "select":
            operand, steps = _measure(node.select.operand, scope)
            size = _SCALAR if node.select.test_only else _field(operand, node.select.field)
            steps += len(node.select.field) // _BYTES_IN_A_STEP
        case "call":
            sizes, steps = _measure_each(syntax.operands(node.call), scope)
            size, own = RULES[node.call.function](sizes or [_SCALAR])
            steps += own
        case "loop":
            size, steps = _measure_loop(node.loop, scope)
        case kind:
            sizes, steps = _measure_each(list(syntax.members(node)), scope)
            keys, entries = (sizes[::2], sizes[1::2]) if kind == "struct" else ([], sizes)
            longest_key = max((key.length for key in keys), default=0)
            size = _container(len(entries), reduce(_either, set(entries), _SCALAR), longest_key)
            steps += 2 + sum(key.steps for key in keys)
    if steps >= MOST_STEPS:
        raise CannotJudge(TOO_COSTLY)
    return size, steps + 1


def _field(of: _Size, name: str) -> _Size:
    if of is not _DEVICE:
        return _entry(of)
    return _BY_DOMAIN if name in (ATTRIBUTES, CAPACITY) else _text(LONGEST_TEXT)


def _measure_each(nodes: list[Expr], scope: Mapping[str, _Size]) -> tuple[list[_Size], int]:
    measured = [_measure(node, scope) for node in nodes]
    return [size for size, _ in measured], sum(steps for _, steps in measured)


def _measure_loop(loop: Any, scope: Mapping[str, _Size]) -> tuple[_Size, int]:
    (over, total), steps = _measure_each([loop.range, loop.initial], scope)
    if not syntax.is_binding(loop):
        # The variable is a key of a map, or an element of a list.
        element = _either(_entry(over), _text(over.key_length))
        inner = {**scope, loop.accumulator: total, loop.second_variable: _entry(over)}
        inner[loop.variable] = _text(over.key_length) if over is _BY_DOMAIN else element
        (_, stepped), body = _measure_each([loop.condition, loop.step], inner)
        steps += over.length * (body + 2)
        if total.entry:  # `map` and `filter` add an element at a time, and may copy the others.
            total = _container(over.length, stepped.entry)
            steps += over.length**2 // 4
    size, last = _measure(loop.result, {**scope, loop.accumulator: total})
    return size, steps + last
