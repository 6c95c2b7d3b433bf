"""Finds the first few records of a large group, without a pass over the group.

Many questions about a job's pods are answered by one pod. To know whether any is live, and until
when, it is enough to find the next that will stop. If each pod event walked all the pods for that,
stopping a job would cost the square of its size.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import count
from operator import itemgetter
from typing import Generic

from pykueue.core.view import Index, R, View

_LARGEST_UNSORTED_GROUP = 8  # Most groups are small, and not worth the memory of a sorted list.
_RANK = itemgetter(0)


@dataclass(frozen=True, slots=True, eq=False)
class Ordering(Generic[R]):
    """An order among the records that an index files under one value. Define each one once.

    `rank` may depend only on the record, and must not raise. It returns None for a record that is
    to be left out.
    """

    index: Index[R]
    rank: Callable[[R], float | None]

    def of(self, view: View, value: Hashable, above: float | None = None) -> Iterator[R]:
        """Iterate from the lowest rank, or from the first that is higher than `above`."""
        if view.count(self.index, value) > _LARGEST_UNSORTED_GROUP:
            entries = view.summary(self.index, value, self._new_summary).entries
        else:
            ranked = ((self.rank(record), 0, record) for record in view.find(self.index, value))
            entries = sorted(
                [(r, n, record) for r, n, record in ranked if r is not None], key=_RANK
            )
        start = 0 if above is None else bisect_right(entries, above, key=_RANK)
        return (entries[place][2] for place in range(start, len(entries)))

    def _new_summary(self) -> "_SortedRecords[R]":
        return _SortedRecords(self.rank)


class _SortedRecords(Generic[R]):
    """A `Summary` that keeps records sorted by rank, and then by when they were first ranked."""

    def __init__(self, rank: Callable[[R], float | None]) -> None:
        self.entries: list[tuple[float, int, R]] = []
        self._rank, self._serials = rank, count()
        self._sort_keys: dict[str, tuple[float, int]] = {}  # by UID

    def put(self, record: R) -> None:
        old = self._sort_keys.get(record.meta.uid)
        self.remove(record)
        if (rank := self._rank(record)) is not None:
            serial = old[1] if old else next(self._serials)
            self._sort_keys[record.meta.uid] = rank, serial
            insort(self.entries, (rank, serial, record))

    def remove(self, record: R) -> None:
        if sort_key := self._sort_keys.pop(record.meta.uid, None):
            del self.entries[bisect_left(self.entries, sort_key)]
