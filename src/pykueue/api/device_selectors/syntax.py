"""The syntax tree of an expression, which the CEL library gives and takes as a protocol buffer.

The library ships no Python classes for it. So the messages of `cel/expr/syntax.proto` are declared
here, with only the fields that we use. Protocol buffers carry the other fields along unchanged.

The parser has expanded the macros. `all`, `exists`, `map`, `filter` and `cel.bind` are all
comprehensions, `has` is a select, and operators are calls with names such as `_==_` and `@in`.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Expr: TypeAlias = Any
"""A node of the tree. `kind_of` names the one field that it has."""

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"string": _Field.TYPE_STRING, "bytes": _Field.TYPE_BYTES, "bool": _Field.TYPE_BOOL}
# Each field has its number and type. The fields of `Expr` exclude each other.
_MESSAGES = {
    "Packed": {"type_url": (1, "string"), "parsed": (2, "Parsed")},
    "Parsed": {"expr": (2, "Expr")},
    "Expr": {
        "constant": (3, "Constant"),
        "ident": (4, "Ident"),
        "select": (5, "Select"),
        "call": (6, "Call"),
        "list": (7, "List"),
        "struct": (8, "Struct"),
        "loop": (9, "Comprehension"),
    },
    "Constant": {"bool": (2, "bool"), "string": (6, "string"), "bytes": (7, "bytes")},
    "Ident": {"name": (1, "string")},
    "Select": {"operand": (1, "Expr"), "field": (2, "string"), "test_only": (3, "bool")},
    "Call": {"target": (1, "Expr"), "function": (2, "string"), "args": (3, "[]Expr")},
    "List": {"elements": (1, "[]Expr")},
    "Struct": {"message_name": (1, "string"), "entries": (2, "[]Entry")},
    "Entry": {"key": (3, "Expr"), "value": (4, "Expr")},
    "Comprehension": {
        "variable": (1, "string"),
        "range": (2, "Expr"),
        "accumulator": (3, "string"),
        "initial": (4, "Expr"),
        "condition": (5, "Expr"),
        "step": (6, "Expr"),
        "result": (7, "Expr"),
        "second_variable": (8, "string"),
    },
}


def _declare() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="syntax.proto")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            label = _Field.LABEL_REPEATED if kind.startswith("[]") else _Field.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label)
            field.type = _SCALARS.get(kind, _Field.TYPE_MESSAGE)
            if kind not in _SCALARS:
                field.type_name = kind.removeprefix("[]")
            if name == "Expr":
                field.oneof_index = 0
        if name == "Expr":
            message.oneof_decl.add(name="kind")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_CLASSES = _declare()


def unpack(serialized: bytes) -> Any:
    """Decode what the library has serialized. The tree is at `.parsed.expr`."""
    return _CLASSES["Packed"].FromString(serialized)


def kind_of(node: Expr) -> str:
    return str(node.WhichOneof("kind"))


def operands(call: Any) -> list[Expr]:
    """Return the target of a call, if it has one, and then its arguments."""
    return [call.target, *call.args] if call.HasField("target") else list(call.args)


def members(node: Expr) -> Iterator[Expr]:
    """Yield the elements of a list, or the keys and values of a map."""
    yield from node.list.elements
    for entry in node.struct.entries:
        yield entry.key
        yield entry.value


def string_of(node: Expr) -> str | None:
    """Return the text of a string literal, and None for any other node."""
    return str(node.constant.string) if node.constant.HasField("string") else None


def is_binding(loop: Any) -> bool:
    """Return whether a comprehension only names a value, as `cel.bind` does."""
    return bool(loop.variable == "#unused")


def new(**field: Any) -> Expr:
    """Make a node. Any nodes that it is given are copied."""
    return _CLASSES["Expr"](**field)


def new_call(function: str, *args: Expr, target: Expr = None) -> Expr:
    return new(call={"function": function, "args": args, "target": target})


def new_string(text: str) -> Expr:
    return new(constant={"string": text})
