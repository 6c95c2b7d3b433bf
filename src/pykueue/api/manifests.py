"""Reads YAML or JSON manifests into the plain objects that kubectl would send.

PyYAML and Kubernetes read the same text differently: to PyYAML `1:30` is 90 and `2024-01-02` is a
date. The loader here gives only JSON's types. Files come from users, so each error names the file
and, where it is known, the place. The size of a file, and the depth and aliases of YAML, are
limited before any value is built.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import orjson
import yaml

from pykueue.api import json_text
from pykueue.api.objects import Obj
from pykueue.api.syntax import quoted

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 200
MAX_YAML_VALUES = 5_000_000  # PyYAML takes several hundred bytes of memory for each
MAX_ALIASED_VALUES = 1_000_000

_AS_JSON = "Use `kubectl get -o json` or `pykueue snapshot`."
_NOT_BLANK = re.compile(r"[^ \t\r\n]")
# Mistakes of text that was copied from elsewhere, for which the parser's own message misleads.
_PASTING_MISTAKES = {
    r"[:-]\xa0|^ *\xa0": "it has a no-break space. Replace that with a plain one.",
    r"^\s*//": "a comment starts with # in YAML, and JSON has none. Remove it.",
}
_TAG = "tag:yaml.org,2002:"
_JSON_TAGS = {_TAG + name for name in ("null", "bool", "int", "float", "str", "seq", "map")}


class ManifestError(ValueError):
    """A file cannot be read as manifests. The message is for the user."""


def read_manifests(data: bytes, source: str) -> list[Obj]:
    """Return every object in a file, with Lists flattened. `source` names the file in errors."""
    if len(data) > MAX_BYTES:
        raise ManifestError(f"{source} is larger than {MAX_BYTES >> 20} MiB. Split it.")
    try:
        documents = _documents(data)
    except yaml.MarkedYAMLError as error:
        raise ManifestError(_syntax_message(error, data, source)) from None
    except yaml.reader.ReaderError as error:
        raise ManifestError(
            f"{source}, byte {error.position}: {error.reason}. Save the file as UTF-8 text."
        ) from None
    except RecursionError:
        raise ManifestError(
            f"{source}: values are nested more than {MAX_DEPTH} deep, which is read only in valid "
            f"JSON. {_AS_JSON}"
        ) from None
    except ValueError as error:
        raise ManifestError(f"{source}: {error}") from None
    return [
        obj
        for number, document in enumerate(documents, 1)
        if document is not None
        for obj in objects_in(document, f"{source}, document {number}")
    ]


def _syntax_message(error: yaml.MarkedYAMLError, data: bytes, source: str) -> str:
    """Word a syntax error, with the line quoted so that a tab shows.

    The parser notices some mistakes too late, so the two lines before are searched for those too.
    """
    index = error.problem_mark.line if error.problem_mark else 0
    lines = [raw.decode(errors="replace") for raw in data.splitlines()[: index + 1]]
    line, cause = "".join(lines[index:]), ", ".join(filter(None, [error.context, error.problem]))
    for number in range(max(0, index - 2), len(lines)):
        for pattern, mistake in _PASTING_MISTAKES.items():
            if re.search(pattern, lines[number]):
                index, line, cause = number, lines[number], mistake
    return f"{source}, line {index + 1}: {quoted(line)} is not valid YAML or JSON: {cause}"


def objects_in(document: Any, where: str) -> Iterator[Obj]:
    """Yield a document itself, or the items of a List. `where` names the document in errors."""
    if not isinstance(document, dict):
        raise ManifestError(f"{where}: expected an object with apiVersion and kind")
    kind = document.get("kind")
    if isinstance(kind, str) and kind.endswith("List") and "items" in document:
        if not isinstance(items := document["items"] or [], list):
            raise ManifestError(f"{where}: the items of a {kind} must be a list")
        # The API server names the kind once, on the list.
        implied = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
        for index, item in enumerate(items):
            typed = implied | item if isinstance(item, dict) and kind != "List" else item
            yield from objects_in(typed, f"{where}, items[{index}]")
        return
    for field in ("apiVersion", "kind"):
        if not (value := document.get(field)):
            raise ManifestError(f"{where}: {field} is missing. Every Kubernetes object needs it.")
        if not isinstance(value, str):
            raise ManifestError(f"{where}: {field} must be text, but is {quoted(value)}")
    yield document


def _documents(data: bytes) -> list[Any]:
    try:
        return _json_documents(data.decode(json.detect_encoding(data)))
    except (json.JSONDecodeError, UnicodeDecodeError):
        check_yaml_limits(data)
        return list(yaml.load_all(data, _ManifestLoader))


def _json_documents(text: str) -> list[Any]:
    """Parse JSON text in which, as with kubectl, one document may follow another."""
    if text.lstrip().startswith(("{", "[")):
        text = json_text.with_depth_capped(text.encode()).decode()
    documents, end = [], 0
    while start := _NOT_BLANK.search(text, end):
        document, end = _JSON.raw_decode(text, start.start())
        documents.append(document)
    try:
        orjson.dumps(documents)
    except TypeError:
        raise ValueError("an escape such as \\ud800 is half a character. Remove it.") from None
    return documents


def _number(written: str | float) -> int | float:
    """Read a number as kubectl sends it, which is 3.0 as 3."""
    value = float(written)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def _integer(written: str) -> int | float:
    """Read an integer as Go does: one that does not fit in 64 bits becomes a float."""
    return int(written) if len(written) <= 20 and abs(int(written)) < 2**63 else float(written)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Obj:
    obj: Obj = {}
    for key, value in pairs:
        if key in obj:
            raise ValueError(f"the key {key!r} is given twice in one object. Keep one.")
        obj[key] = value
    return obj


_JSON = json.JSONDecoder(
    object_pairs_hook=_without_repeats, parse_float=_number, parse_int=_integer
)


def check_yaml_limits(data: bytes) -> None:
    """Refuse YAML that would crash the parser or exhaust memory, before any value is built.

    libyaml builds values recursively in C, and aliases can multiply a small file. Too much depth
    raises RecursionError, and too many values or an anchor within itself ValueError.
    """
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(data, _ManifestLoader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise ValueError(f"the anchor {event.anchor!r} contains itself")
            values += sizes.get(event.anchor, 1)
            aliased += sizes.get(event.anchor, 1)
            if aliased > MAX_ALIASED_VALUES:
                raise ValueError(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            if len(opened) > MAX_DEPTH:
                raise RecursionError
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            values += 1
            sizes[anchor] = values - before
        else:
            values += 1
        if values > MAX_YAML_VALUES:
            raise ValueError(f"YAML may have {MAX_YAML_VALUES:,} values, and no more. {_AS_JSON}")


class _ManifestLoader(yaml.CSafeLoader):
    """Loads YAML as Kubernetes does: only JSON's types, keys as text, and no key twice."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if tag in (_TAG + "timestamp", _TAG + "value") or (value and ":" in value):
            return _TAG + "str"  # PyYAML would read 1:30 as 90
        return tag

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag not in _JSON_TAGS:
            raise _yaml_error(node, f"the tag {node.tag} has no meaning in a manifest")
        self.constructed_objects.pop(node, None)  # each alias gets a copy of its own
        try:
            value = super().construct_object(node, deep=True)
        except (ValueError, LookupError):
            raise _yaml_error(node, f"it cannot be read as {node.tag.removeprefix(_TAG)}") from None
        if type(value) is int and abs(value) >= 2**63:
            return float(value) if abs(value) < 10**308 else math.inf
        return _number(value) if isinstance(value, float) else value

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _yaml_error(
                    key, "a key must be text. Is this a template that was not rendered?"
                )
            if key.tag != _TAG + "merge":
                if key.value in seen:
                    raise _yaml_error(
                        key, f"the key {key.value!r} is given twice. Is a --- missing?"
                    )
                seen.add(key.value)
                key.tag = _TAG + "str"
        super().flatten_mapping(node)
        node.value = list({key.value: (key, value) for key, value in node.value}.values())


_ManifestLoader.add_implicit_resolver(
    _TAG + "float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def _yaml_error(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
