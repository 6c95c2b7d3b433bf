"""Lets records share their small parts that are equal, such as labels, conditions and admissions.

Most objects are much like their neighbours: the pods of a Job have the same labels, and the
Workloads of a sweep the same admission. The caches here are small, and remember only what was seen
lately. A miss costs one more copy, so no code may rely on equal parts being the same object.
"""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

import orjson

T = TypeVar("T")

_REMEMBERED_VALUES = 256
_LONGEST_SHARED_JSON = 2048  # which, with the number above, bounds the size of a cache

# This is for texts of which there are ever new ones, such as names and UIDs. `sys.intern` would
# keep them in a table that grows by megabytes at a time, and Python 3.12 would never free them.
shared_text: Callable[[str], str] = lru_cache(maxsize=1024)(str)


def shared_by_content(parse: Callable[[Any], T]) -> Callable[[Any], T]:
    """Make a function of one JSON value return the same result for an equal value."""

    @lru_cache(maxsize=_REMEMBERED_VALUES)
    def parse_text(text: str) -> T:
        return parse(orjson.loads(text))

    @wraps(parse)
    def parse_or_recall(value: Any) -> T:
        text = orjson.dumps(value)
        # The bytes from orjson keep a buffer of 4 KiB however short they are, so they are no key.
        return parse_text(text.decode()) if len(text) <= _LONGEST_SHARED_JSON else parse(value)

    return parse_or_recall


def shared(value: T) -> T:
    """Return an equal JSON value, which other records may have too."""
    found: T = _recall(value)
    return found


_recall = shared_by_content(lambda value: value)
