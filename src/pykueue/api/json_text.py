"""JSON from and to the API server, however deeply it is nested.

The API server stores objects that are nested 10,000 deep, in `managedFields` or in any field
without a schema. Python's parsers, and any function of ours that walks an object, give up near
1,000 levels, and orjson writes only 255. One such object must not make a whole list unreadable.

So `decode` leaves whatever lies below `MAX_PARSED_DEPTH` unparsed, in a string that starts with a
mark, and `encode` puts that text back. The rest of the object is ordinary, so it is still counted,
converted and patched, and nothing of it is lost.
"""

import re
import secrets
from typing import Any

import orjson

MAX_PARSED_DEPTH = 128  # real objects reach about 30
_DEEPEST_WRITTEN_BY_ORJSON = 254
# Nobody outside this process can guess it, so a user's string is never taken for unparsed text.
_MARK = f"unparsed-{secrets.token_hex(16)}:"
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}]', re.DOTALL)
_MARKED_STRING = re.compile(rb'"%b[^"\\]*+(?:\\.[^"\\]*+)*+"' % _MARK.encode())


def decode(data: bytes) -> Any:
    """Parse JSON of any depth. Raise ValueError if the data is not JSON."""
    value = _parsed_if_shallow(data)
    return orjson.loads(_with_depths_as_strings(data)) if value is None else value


def encode(value: Any) -> bytes:
    """Write a value as JSON, with the parts that `decode` left unparsed put back."""
    data = orjson.dumps(value)
    if _MARK.encode() not in data:
        return data
    return _MARKED_STRING.sub(lambda found: orjson.loads(found[0])[len(_MARK) :].encode(), data)


def has_unparsed_part(value: Any) -> bool:
    """Return whether a value has a part that only `encode` can write correctly."""
    return _MARK.encode() in orjson.dumps(value)


def with_depth_capped(data: bytes) -> bytes:
    """Rewrite JSON so that another parser gets from it what `decode` would give."""
    return data if _parsed_if_shallow(data) is not None else _with_depths_as_strings(data)


def end_of_value(data: bytes, start: int) -> int:
    """Return the position after the next list or object, or the data's length if it has no end."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(data, start):
        first = data[token.start()]
        if first in b"[{":
            depth += 1
        elif first in b"]}":
            depth -= 1
            if depth <= 0:
                return token.end()
    return len(data)


def _parsed_if_shallow(data: bytes) -> Any:
    """Parse JSON, or return None if it is invalid or too deep.

    orjson's own limit on writing measures the depth far faster than a walk in Python would. The
    value is wrapped in just enough lists that the limit falls at `MAX_PARSED_DEPTH`.
    """
    try:
        value = wrapped = orjson.loads(data)
        for _ in range(_DEEPEST_WRITTEN_BY_ORJSON - MAX_PARSED_DEPTH):
            wrapped = [wrapped]
        orjson.dumps(wrapped)
    except (ValueError, TypeError):
        return None
    return value


def _with_depths_as_strings(data: bytes) -> bytes:
    """Replace each list or object below `MAX_PARSED_DEPTH` with a marked string of its text."""
    parts: list[bytes] = []
    depth = copied = start = 0
    for token in _STRING_OR_BRACKET.finditer(data):
        first = data[token.start()]
        if first in b"[{":
            depth += 1
            if depth == MAX_PARSED_DEPTH + 1:
                start = token.start()
        elif first in b"]}":
            depth -= 1
            if depth == MAX_PARSED_DEPTH:
                parts += (
                    data[copied:start],
                    orjson.dumps(_MARK + data[start : token.end()].decode()),
                )
                copied = token.end()
    return b"".join([*parts, data[copied:]])
