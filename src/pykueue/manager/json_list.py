"""Parses the long list of objects in a JSON document a slice at a time.

Parsed JSON takes about six times the memory of its text, and a call of the parser cannot be
interrupted. So the list is kept as text, and parsed in slices while it is iterated.

A slice must end where an object does. All objects of a list begin alike, for example with
`{"metadata":`, so a search for that text finds a likely end at once. It could be in the middle of
an object, but then the slice has unclosed brackets and does not parse. Only in that case is the end
found the slow way, by counting brackets.
"""

import contextlib
from collections.abc import Iterator

from pykueue.api.json_text import decode, end_of_value
from pykueue.api.objects import Obj

SLICE_BYTES = 32 << 10
_LONGEST_OPENING = 200


class JsonList:
    """The objects of a document's only outermost list. Iterating may raise ValueError.

    `envelope` is the text of the document with that list emptied. Without a list, it is all of it.
    """

    def __init__(self, data: bytes) -> None:
        self._data, self._start, self._end = data, data.find(b"[") + 1, data.rfind(b"]")
        if not 0 < self._start <= self._end:
            self._start = self._end = 0
        self.envelope = data[: self._start] + data[self._end :]

    def __iter__(self) -> Iterator[Obj]:
        data, start = self._data, self._start
        opening, found, _ = data[start : start + _LONGEST_OPENING].partition(b'"metadata":')
        boundary = b"," + opening + found if found else None
        while start < self._end:
            objects, end = self._parse_slice(start, boundary)
            start = end + 1
            yield from objects

    def _parse_slice(self, start: int, boundary: bytes | None) -> tuple[list[Obj], int]:
        """Parse the next few objects, and return them with the position of the comma after them."""
        data, least = self._data, start + SLICE_BYTES
        if least + SLICE_BYTES >= self._end:  # No boundary follows the last object.
            return self._parse(start, self._end), self._end
        if boundary and (likely := data.find(boundary, least, self._end)) > 0:
            with contextlib.suppress(ValueError):
                return self._parse(start, likely), likely
        end = start
        while end < least:
            end = end_of_value(data, end)
        comma = data.find(b",", end, self._end)
        end = self._end if comma < 0 else comma
        return self._parse(start, end), end

    def _parse(self, start: int, end: int) -> list[Obj]:
        objects: list[Obj] = decode(b"[%b]" % self._data[start:end])
        return objects
