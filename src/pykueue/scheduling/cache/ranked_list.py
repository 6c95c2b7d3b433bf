"""A list in queue order that can find its first item with a small enough amount.

Each item has some amounts, such as "8 GPUs of flavor a100". The question is which is the first item
that has an amount that a test accepts. The list is cut into blocks, and each block knows its
smallest amount of each flavor and resource. A block is skipped if the test refuses those, and the
whole list if it refuses the smallest of all. So 2,000 items that all want too much cost one test.

That is right only for a test that refuses every amount above one that it has refused, for the same
item or a later one. Free quota is such a test. So is what a Workload could get by preemption, since
a later one has no higher priority.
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


def _smallest(all_amounts: Iterable[FlavorAmounts]) -> FlavorAmounts:
    """Return the smallest amount of each flavor and resource, or none if some item has none."""
    smallest: dict[FlavorResource, int] = {}
    for amounts in all_amounts:
        if not amounts:
            return ()
        for fr, amount in amounts:
            if fr not in smallest or amount < smallest[fr]:
                smallest[fr] = amount
    return tuple(smallest.items())


class _Block(Generic[R]):
    __slots__ = ("_smallest", "items")

    def __init__(self, items: list[tuple[R, FlavorAmounts]]) -> None:
        self.items = items
        self._smallest: FlavorAmounts | None = None

    def changed(self) -> None:
        self._smallest = None

    def smallest(self) -> FlavorAmounts:
        if self._smallest is None:
            self._smallest = _smallest(amounts for _, amounts in self.items)
        return self._smallest


class RankedList(Generic[R]):
    """Items that are sorted by their ranks, which are all different."""

    __slots__ = ("_blocks",)

    def __init__(self) -> None:
        self._blocks: list[_Block[R]] = []

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def add(self, rank: R, amounts: FlavorAmounts) -> None:
        if not self._blocks:
            self._blocks.append(_Block([(rank, amounts)]))
            return
        index = min(self._block_at(rank), len(self._blocks) - 1)
        block = self._blocks[index]
        insort(block.items, (rank, amounts), key=_rank)
        block.changed()
        if len(block.items) > _MAX_BLOCK:
            self._blocks.insert(index + 1, _Block(block.items[_MAX_BLOCK // 2 :]))
            del block.items[_MAX_BLOCK // 2 :]

    def remove(self, rank: R) -> FlavorAmounts:
        """Remove an item, and return its amounts."""
        index, offset = self._locate(rank)
        block = self._blocks[index]
        found, amounts = block.items.pop(offset)
        assert found == rank
        block.changed()
        if not block.items:
            del self._blocks[index]
        return amounts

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

    def find(
        self, accepts: Callable[[R, FlavorResource, int], bool], start: Position = START
    ) -> R | None:
        """Return the first rank from `start` on that has an accepted amount, or has no amounts."""
        refused: dict[FlavorResource, int] = {}

        def passes(rank: R, amounts: FlavorAmounts) -> bool:
            for fr, amount in amounts:
                if amount < refused.get(fr, inf):
                    if accepts(rank, fr, amount):
                        return True
                    refused[fr] = amount
            return not amounts

        index, offset = self._locate(start)
        blocks = self._blocks[index:]
        if len(blocks) > 2 and not passes(
            blocks[0].items[offset][0], _smallest(block.smallest() for block in blocks)
        ):
            return None
        for block in blocks:
            if passes(block.items[offset][0], block.smallest()):
                for rank, amounts in block.items[offset:]:
                    if passes(rank, amounts):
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
