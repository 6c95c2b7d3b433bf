"""Lets many reads of lists share one request.

A label selector shortens the answer to a list, but not the work for it. The API server tests every
object of the namespace, and unless its cache can serve the list, it first fetches and decodes each
one from etcd. If a thousand deleted Jobs each listed their own pods, it would do that a thousand
times.

So only one list is in flight at a time for each kind, namespace and label. The reads that come
meanwhile cannot use its answer, which may be older than their reason to ask. They wait for it to
end, and then share the next request, which selects whatever any of them does:

    job=a                 is sent at once
    job=b, then job=c     wait for its answer, and are then sent as `job in (b,c)`

A selector with several terms is shared only by reads that have the very same one.
"""

import re
from collections import deque
from collections.abc import Hashable
from typing import Generic, TypeVar

from pykueue.api.syntax import label_value_fault
from pykueue.core.requests import Read

T = TypeVar("T")

_ONE_TERM = re.compile(r"([\w./-]+)(?:=([\w.-]+)| in \(([\w.,-]+)\))")
_LONGEST_SELECTOR = 6000  # Proxies commonly refuse a URL of more than 8 KiB.


class SharedLists(Generic[T]):
    """Knows which lists are in flight, and has the waiters (of type `T`) of each."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, deque[tuple[T, list[str]]]] = {}

    def start(self, read: Read, waiter: T) -> bool:
        """Return True if a list may be sent now. Otherwise keep its waiter for `end`."""
        label, values = _label_and_values(read.selector)
        key = read.kind, read.namespace, label or read.selector
        if key in self._waiting:
            self._waiting[key].append((waiter, values))
            return False
        self._waiting[key] = deque()
        return True

    def end(self, read: Read) -> tuple[Read, list[T]] | None:
        """Take note that a list is over. Return the next one with its waiters, if any wait."""
        label, _ = _label_and_values(read.selector)
        key = read.kind, read.namespace, label or read.selector
        waiting = self._waiting[key]
        if not waiting:
            del self._waiting[key]
            return None
        waiters, length = [], 0
        selected: dict[str, None] = {}
        while waiting and length < _LONGEST_SELECTOR:
            waiter, values = waiting.popleft()
            waiters.append(waiter)
            length += sum(len(value) + len("%2C") for value in values if value not in selected)
            selected.update(dict.fromkeys(values))
        selector = f"{label} in ({','.join(selected)})" if label else read.selector
        return Read(read.kind, read.namespace, selector=selector), waiters


def _label_and_values(selector: str) -> tuple[str | None, list[str]]:
    """Return the label that a selector of one term tests, and the values that it accepts."""
    found = _ONE_TERM.fullmatch(selector)
    values = (found[2] or found[3]).split(",") if found else []
    # One invalid value would get the list refused for all who share it.
    return (found[1], values) if found and not any(map(label_value_fault, values)) else (None, [])
