"""A list in queue order that can find its first item with a small enough amount.

Each item has some amounts, such as "8 GPUs of flavor a100". The question is which is the first item
that has an amount that a test accepts. The list is cut into blocks, and each block knows its
smallest amount of each flavor and resource. A block is skipped if the test refuses those, and the
whole list if it refuses the smallest of all. So 2,000 items that all want too much cost one test.

That is right only for a test that refuses every amount above one that it has refused, for the same
item or a later one. Free quota is such a test. So is what a Workload could get by preemption, since
a later one has no higher priority.

Beside an advance reservation it also matters how long an item would run. So each item has a
duration, which is 0 where none is needed, and the test must refuse longer ones too. A block then
knows each of its amounts that no other beats in both size and duration, which are few.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from math import inf
from operator import itemgetter
from typing import Any, Generic, TypeAlias, TypeVar

from pykueue.scheduling.quota import FlavorResource

Position: TypeAlias = tuple[Any, ...]
"""A rank, or any tuple that compares with ranks and so marks a place between two."""
R = TypeVar("R", bound=Position)
FlavorAmounts: TypeAlias = tuple[tuple[FlavorResource, int], ...]

START: Position = (-inf,)
END: Position = (inf,)

_MAX_BLOCK = 64
_rank = itemgetter(0)


_Request: TypeAlias = tuple[FlavorResource, int, float]
"""An amount of a flavor's resource, and a duration."""
_Requests: TypeAlias = tuple[_Request, ...]
Accepts: TypeAlias = Callable[[R, FlavorResource, int, float], bool]


def _smallest(all_requests: Iterable[_Requests]) -> _Requests:
    """Return the requests that no other beats in size and duration, or none if an item has none."""
    distinct: set[_Request] = set()
    for requests in all_requests:
        if not requests:
            return ()
        distinct.update(requests)
    smallest: list[_Request] = []
    for request in sorted(distinct):
        if not smallest or request[0] != smallest[-1][0] or request[2] < smallest[-1][2]:
            smallest.append(request)
    return tuple(smallest)


class _Block(Generic[R]):
    __slots__ = ("_smallest", "items")

    def __init__(self, items: list[tuple[R, _Requests]]) -> None:
        self.items = items
        self._smallest: _Requests | None = None

    def changed(self) -> None:
        self._smallest = None

    def smallest(self) -> _Requests:
        if self._smallest is None:
            self._smallest = _smallest(requests for _, requests in self.items)
        return self._smallest


class RankedList(Generic[R]):
    """Items that are sorted by their ranks, which are all different."""

    __slots__ = ("_blocks",)

    def __init__(self) -> None:
        self._blocks: list[_Block[R]] = []

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def add(self, rank: R, amounts: FlavorAmounts, duration: float = 0) -> None:
        requests = tuple((fr, amount, duration) for fr, amount in amounts)
        if not self._blocks:
            self._blocks.append(_Block([(rank, requests)]))
            return
        index = min(self._block_at(rank), len(self._blocks) - 1)
        block = self._blocks[index]
        insort(block.items, (rank, requests), key=_rank)
        block.changed()
        if len(block.items) > _MAX_BLOCK:
            self._blocks.insert(index + 1, _Block(block.items[_MAX_BLOCK // 2 :]))
            del block.items[_MAX_BLOCK // 2 :]

    def remove(self, rank: R) -> FlavorAmounts:
        """Remove an item, and return its amounts."""
        index, offset = self._locate(rank)
        block = self._blocks[index]
        found, requests = block.items.pop(offset)
        assert found == rank
        block.changed()
        if not block.items:
            del self._blocks[index]
        return tuple((fr, amount) for fr, amount, _ in requests)

    def first(self, start: Position = START) -> R | None:
        """Return the first rank at or after a position."""
        index, offset = self._locate(start)
        return self._blocks[index].items[offset][0] if index < len(self._blocks) else None

    def ranks(self, start: Position) -> Iterator[R]:
        """Iterate over the ranks at or after a position."""
        index, offset = self._locate(start)
        items = chain.from_iterable(block.items for block in self._blocks[index:])
        return map(_rank, islice(items, offset, None))

    def count(self, start: Position, stop: Position) -> int:
        """Return how many items are at or after `start`, and before `stop`."""
        if stop <= start:
            return 0
        (first, skipped), (last, offset) = self._locate(start), self._locate(stop)
        return sum(len(each.items) for each in self._blocks[first:last]) - skipped + offset

    def find(self, accepts: Accepts[R], start: Position = START) -> R | None:
        """Return the first rank from `start` on that has an accepted amount, or has no amounts."""
        refused: dict[FlavorResource, list[tuple[int, float]]] = {}

        def passes(rank: R, requests: _Requests) -> bool:
            for fr, amount, duration in requests:
                earlier = refused.setdefault(fr, [])
                for its_amount, its_duration in earlier:
                    if its_amount <= amount and its_duration <= duration:
                        break
                else:
                    if accepts(rank, fr, amount, duration):
                        return True
                    unbeaten = [each for each in earlier if each[0] < amount or each[1] < duration]
                    refused[fr] = [*unbeaten, (amount, duration)]
            return not requests

        index, offset = self._locate(start)
        blocks = self._blocks[index:]
        if len(blocks) > 2 and not passes(
            blocks[0].items[offset][0], _smallest(block.smallest() for block in blocks)
        ):
            return None
        for block in blocks:
            if passes(block.items[offset][0], block.smallest()):
                for rank, requests in block.items[offset:]:
                    if passes(rank, requests):
                        return rank
            offset = 0
        return None

    def _block_at(self, position: Position) -> int:
        return bisect_left(self._blocks, position, key=lambda block: block.items[-1][0])

    def _locate(self, position: Position) -> tuple[int, int]:
        """Return the block and the offset of the first item at or after a position."""
        if position is START:
            return 0, 0
        index = len(self._blocks) if position is END else self._block_at(position)
        if index == len(self._blocks):
            return index, 0
        return index, bisect_left(self._blocks[index].items, position, key=_rank)
