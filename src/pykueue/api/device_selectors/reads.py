"""Which values of a device an expression reads, and so which devices it cannot tell apart.

Every GPU has a uuid of its own, but `model == 'H100'` does not read it, and needs one evaluation
for each model. Even `uuid == 'GPU-5f'` needs only two: it reads whether the string is that one, and
all other strings are alike to it. A *row* is a device with nothing left but what is read.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import repeat
from typing import NamedTuple, TypeAlias

from pykueue.api.records.resource_slices import Column, Path, ResourceSlice, Tag, Values, compact

Pattern: TypeAlias = tuple[str | None, ...]
"""A path, with None for a key that is known only on evaluation."""
Literals: TypeAlias = frozenset[str] | None
"""The only values with which a string is compared, or None if more is done with it."""
Row: TypeAlias = tuple[tuple[Path, str], ...]

_SOME_STRING = Tag.SOME_STRING.value
_REMEMBERED_LAYOUTS = 16
_REMEMBERED_PATHS = 256


class Excerpt(NamedTuple):
    """The columns of a slice that are read. Most slices have the same as many others."""

    devices: int
    paths: tuple[Path, ...]
    columns: tuple[Values, ...]

    def rows(self) -> Iterable[tuple[Row, int]]:
        """Yield each distinct row, with the number of its devices."""
        columns = [
            values if len(values) > 1 else repeat(values[0], self.devices)
            for values in self.columns
        ]
        tally = Counter(zip(*columns, strict=True)) if columns else {(): self.devices}
        for values, devices in tally.items():
            yield tuple([pair for pair in zip(self.paths, values, strict=True) if pair[1]]), devices


class _Layout(NamedTuple):
    """What to read of the slices that have one list of paths."""

    paths: tuple[Path, ...]
    places: tuple[tuple[int, Literals], ...]


class Reads:
    """What one expression reads, or several together."""

    def __init__(self, entries: Iterable[tuple[Pattern, Literals]] = ()) -> None:
        gathered: dict[Pattern, list[Literals]] = {}
        for pattern, literals in entries:
            gathered.setdefault(pattern, []).append(literals)
        self.entries = {pattern: _union(each) for pattern, each in gathered.items()}
        self._layouts: dict[int, tuple[tuple[Path, ...], _Layout]] = {}
        self._paths: dict[Path, tuple[Literals] | tuple[()]] = {}

    def excerpt(self, record: ResourceSlice) -> Excerpt:
        layout, columns = self._layout(record.paths), record.columns
        read = [_as_read(columns[place], literals) for place, literals in layout.places]
        return Excerpt(len(record.devices), layout.paths, tuple(read))

    def sees_text(self, path: Path) -> bool:
        """Return whether the text of a string at a path matters, and not only that it is there."""
        return any(literals is None or literals for literals in self._read_at(path))

    def narrow(self, row: Row) -> Row:
        """Cut down a row that was made for a union with other reads."""
        return tuple(
            [
                (path, value if literals is None or _is_kept(value, literals) else _SOME_STRING)
                for path, value in row
                for literals in self._read_at(path)
            ]
        )

    def _layout(self, paths: tuple[Path, ...]) -> _Layout:
        # Records share their paths, which are slow to hash. The entry keeps the id in use.
        if entry := self._layouts.get(id(paths)):
            return entry[1]
        places = [(i, literals) for i, path in enumerate(paths) for literals in self._read_at(path)]
        layout = _Layout(tuple([paths[place] for place, _ in places]), tuple(places))
        if len(self._layouts) >= _REMEMBERED_LAYOUTS:
            self._layouts.clear()
        self._layouts[id(paths)] = paths, layout
        return layout

    def _read_at(self, path: Path) -> tuple[Literals] | tuple[()]:
        """Return how the value at a path is read, or nothing if it is not."""
        if (known := self._paths.get(path)) is not None:
            return known
        patterns: list[Pattern] = [path]
        if len(path) == 3:
            section, domain, name = path
            patterns += [(section, None, name), (section, domain, None), (section, None, None)]
        found = [self.entries[pattern] for pattern in patterns if pattern in self.entries]
        if not found:
            return ()
        if len(self._paths) >= _REMEMBERED_PATHS:
            self._paths.clear()
        known = self._paths[path] = (_union(found),)
        return known


def _union(several: list[Literals]) -> Literals:
    sets = [literals for literals in several if literals is not None]
    if len(sets) < len(several):
        return None
    return sets[0] if len(sets) == 1 else frozenset[str]().union(*sets)


def _is_kept(value: str | None, literals: frozenset[str]) -> bool:
    return not value or value[0] != Tag.STRING or value in literals


def _as_read(column: Column, literals: Literals) -> Values:
    if literals is None:
        return column.values
    if literals.isdisjoint(column.values):
        return column.outline
    if len(column.values) == 1:
        return column.values
    outline = column.outline if len(column.outline) > 1 else repeat(column.outline[0])
    pairs = zip(column.values, outline, strict=False)
    return compact(tuple([value if value in literals else other for value, other in pairs]))
