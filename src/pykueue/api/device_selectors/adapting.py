"""Rewrites an expression's tree so that it means what it does in Kubernetes, and finds its reads.

Both need to know which nodes stand for a part of the device. So the walk returns a path for each
such node, and follows it through fields, keys and `cel.bind`. Whatever is then done with the value
is a read of that path. In

    cel.bind(gpu, device.attributes['gpu.nvidia.com'], gpu.model == 'H100' && has(gpu.profile))

that is whether `model` is 'H100', and whether there is a `profile`. The main rewrites are:

- In Kubernetes a domain that a device lacks is an empty map, so each look-up of one gets a default.
- `matches` and `substring` become our own.
- `all` and `exists` with two variables become loops, since the library's parser lacks them.
- A part that pykueue cannot evaluate becomes a call that fails and says why. The rest still counts,
  so `device.driver == 'a' && isURL(…)` is false for the devices of other drivers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pykueue.api.device_selectors import syntax
from pykueue.api.device_selectors.cost import RULES
from pykueue.api.device_selectors.functions import MATCHES, SUBSTRING, UNJUDGED
from pykueue.api.device_selectors.reads import Literals, Pattern
from pykueue.api.device_selectors.syntax import Expr, new, new_call, new_string, string_of
from pykueue.api.device_selectors.verdicts import CannotJudge
from pykueue.api.records.resource_slices import ATTRIBUTES, CAPACITY, DRIVER, SHAREABLE, Tag

# The paths that variables stand for. A variable that is no part of the device has None.
_Scope: TypeAlias = Mapping[str, Pattern | None]

MOST_NODES = 2000

_SECTIONS = (ATTRIBUTES,), (CAPACITY,)
_PRESENCE: Literals = frozenset()


@dataclass
class Findings:
    """What the walk learns about an expression."""

    reads: list[tuple[Pattern, Literals]] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)  # a reason for each replaced part
    patterns: list[str] = field(default_factory=list)  # the literals that `matches` is given
    # The library's `indexOf` fails on a list or an offset out of range, and Kubernetes' does not.
    has_index_of: bool = False
    # The library's type checker refuses loops with two variables, and `has(device.driver)`.
    can_be_checked: bool = True


def adapt(tree: Expr) -> Findings:
    """Rewrite a tree in place. Raise CannotJudge if no part of it can be evaluated."""
    walk = _Walk()
    walk.value(tree, {"device": ()})
    return walk.found


class _Walk:
    def __init__(self) -> None:
        self.found = Findings()
        self._nodes = 0

    def value(self, node: Expr, scope: _Scope, literals: Literals = None) -> None:
        """Visit a node whose value is used."""
        self._use(self._path(node, scope), literals)

    def _keys(self, node: Expr, scope: _Scope) -> None:
        """Visit a node that is counted or iterated over, which for a map reads only its keys."""
        path = self._path(node, scope)
        if path and _is_map(path):
            self._read(path, _PRESENCE)
        else:
            self._use(path)

    def _use(self, path: Pattern | None, literals: Literals = None) -> None:
        if path == () or path in _SECTIONS:
            # We would lose track of it, and so could not give its domains their default.
            raise CannotJudge(f"it uses {'.'.join(map(str, ['device', *path]))} as a whole")
        if path is not None:
            self._read(path, literals)

    def _read(self, path: Pattern, literals: Literals) -> None:
        self.found.reads.append(((*path, None, None)[:3] if _is_map(path) else path, literals))

    def _path(self, node: Expr, scope: _Scope) -> Pattern | None:
        """Visit a node, and return its path if it is a part of the device. That is no read yet."""
        self._nodes += 1
        if self._nodes > MOST_NODES:
            raise CannotJudge(f"it has more than {MOST_NODES} terms")
        match syntax.kind_of(node):
            case "ident" if node.ident.name in scope:
                return scope[node.ident.name]
            case "ident":
                self._replace(node, f"the name {node.ident.name}")
            case "constant" if node.constant.HasField("bytes"):
                self._replace(node, "bytes")
            case "struct" if node.struct.message_name:
                self._replace(node, f"the type {node.struct.message_name}")
            case "list" | "struct":
                for member in syntax.members(node):
                    self.value(member, scope)
            case "select":
                return self._select(node, scope)
            case "call":
                return self._call(node, scope)
            case "loop":
                self._loop(node.loop, scope)
        return None

    def _replace(self, node: Expr, what: str) -> None:
        reason = f"pykueue does not support {what}"
        self.found.unsupported.append(reason)
        node.CopyFrom(new_call(UNJUDGED, new_string(reason)))

    def _select(self, node: Expr, scope: _Scope) -> Pattern | None:
        select, is_test = node.select, node.select.test_only
        parent = self._path(select.operand, scope)
        path = self._child(parent, select.field)
        if parent == () and is_test:
            self.found.can_be_checked = False
        if parent in _SECTIONS and is_test:
            node.CopyFrom(new(constant={"bool": True}))  # The default counts as present.
        elif parent in _SECTIONS:
            node.CopyFrom(_domain(select.operand, new_string(select.field), is_optional=False))
        elif is_test and path and path not in _SECTIONS:
            self._read(path, _PRESENCE)
        return None if is_test else path

    def _child(self, parent: Pattern | None, key: str | None) -> Pattern | None:
        if parent == () and (key,) not in (*_SECTIONS, DRIVER, SHAREABLE):
            raise CannotJudge(f"a device has no field {key}")
        if parent is not None and (parent == () or _is_map(parent)):
            return (*parent, key)
        self._use(parent)
        return None

    def _index(self, node: Expr, scope: _Scope) -> Pattern | None:
        (operand, key), is_optional = node.call.args, node.call.function != "_[_]"
        parent = self._path(operand, scope)
        if parent == ():
            self._use(parent)
        self.value(key, scope)
        path = self._child(parent, string_of(key))
        if parent in _SECTIONS:
            node.CopyFrom(_domain(operand, key, is_optional))
        return path

    def _call(self, node: Expr, scope: _Scope) -> Pattern | None:
        call = node.call
        if (prefix := call.target.ident.name) and prefix not in scope:
            call.function = f"{prefix}.{call.function}"
            call.ClearField("target")
        operands = syntax.operands(call)
        match call.function, operands:
            case (("_[_]" | "_[?_]" | "_?._"), _):
                return self._index(node, scope)
            case (("value" | "orValue"), [optional, *defaults]):
                return self._unwrap(optional, defaults, scope)
            case "hasValue", [optional]:
                self.value(optional, scope, _PRESENCE)
            case "size", [sized]:
                self._keys(sized, scope)
            case (("_==_" | "_!=_"), [left, right]):
                self._equality(left, right, scope)
            case "@in", [_, empty] if empty.HasField("list") and not empty.list.elements:
                node.CopyFrom(new(constant={"bool": False}))  # Kubernetes ignores an error here.
            case "@in", [needle, haystack]:
                self._membership(needle, haystack, scope)
            case (("all" | "exists"), [over, key, value, test]) if (
                key.ident.name and value.ident.name
            ):
                node.CopyFrom(_quantifier(call.function, over, key, value, test))
                self.found.can_be_checked = False
                self._loop(node.loop, scope)
            case "matches", [_, pattern]:
                self.found.patterns.append(string_of(pattern) or "")
                node.CopyFrom(new_call(MATCHES, *operands))
                return self._call(node, scope)
            case "substring", [_, _, _]:
                node.CopyFrom(new_call(SUBSTRING, *operands))
                return self._call(node, scope)
            case name, _ if name not in RULES:
                self._replace(node, f"the function {name}")
            case name, _:
                self.found.has_index_of |= name in ("indexOf", "lastIndexOf")
                for operand in operands:
                    self.value(operand, scope)
        return None

    def _unwrap(self, optional: Expr, defaults: list[Expr], scope: _Scope) -> Pattern | None:
        for default in defaults:
            self.value(default, scope)
        path = self._path(optional, scope)
        if path in _SECTIONS or not path:
            self._use(path)
        return path

    def _equality(self, left: Expr, right: Expr, scope: _Scope) -> None:
        left_literals, right_literals = _literals([left]), _literals([right])
        self.value(left, scope, right_literals)
        self.value(right, scope, left_literals)

    def _membership(self, needle: Expr, haystack: Expr, scope: _Scope) -> None:
        is_list = syntax.kind_of(haystack) == "list"
        self.value(needle, scope, _literals(list(haystack.list.elements)) if is_list else None)
        path = self._path(haystack, scope)
        if path and _is_map(path):
            self._read((*path, string_of(needle)), _PRESENCE)
        else:
            self._use(path)

    def _loop(self, loop: Any, scope: _Scope) -> None:
        if syntax.is_binding(loop):
            self.value(loop.result, {**scope, loop.accumulator: self._path(loop.initial, scope)})
            return
        (self.value if loop.second_variable else self._keys)(loop.range, scope)
        self.value(loop.initial, scope)
        after = {**scope, loop.accumulator: None}
        for part in loop.condition, loop.step:
            self.value(part, {**after, loop.variable: None, loop.second_variable: None})
        self.value(loop.result, after)


def _is_map(path: Pattern) -> bool:
    return path[:1] in _SECTIONS and len(path) < 3


def _literals(nodes: list[Expr]) -> Literals:
    """Return the strings among some nodes as a record has them, or None if one is no constant."""
    if any(syntax.kind_of(node) != "constant" for node in nodes):
        return None
    return frozenset(Tag.STRING + text for text in map(string_of, nodes) if text is not None)


def _quantifier(name: str, over: Expr, key: Expr, value: Expr, test: Expr) -> Expr:
    """Return the loop for `over.all(key, value, test)`, or for `exists`."""
    is_all, result = name == "all", new(ident={"name": "@result"})
    loop = {
        "variable": key.ident.name,
        "second_variable": value.ident.name,
        "range": over,
        "accumulator": "@result",
        "initial": new(constant={"bool": is_all}),
        "condition": new_call("@not_strictly_false", result if is_all else new_call("!_", result)),
        "step": new_call("_&&_" if is_all else "_||_", result, test),
        "result": result,
    }
    return new(loop=loop)


def _domain(section: Expr, key: Expr, is_optional: bool) -> Expr:
    """Return `section[?key].orValue({})`, or an optional of that."""
    found = new_call("orValue", new(struct={}), target=new_call("_[?_]", section, key))
    return new_call("optional.of", found) if is_optional else found
