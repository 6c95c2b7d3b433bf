"""Groups ResourceSlices into pools, and says which of them count.

A driver publishes a pool as one or more slices. To change it, the driver gives each a new
generation, one at a time. As for kube-scheduler, only the newest generation counts, and only once
all of its slices are there.

The slices that count are also filed by their likeness. Those of nodes with the same hardware differ
only in names and addresses, so for most selectors one of them stands for all.
"""

from collections import Counter
from collections.abc import Hashable
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from pykueue.api.records.resource_slices import Path, ResourceSlice
from pykueue.core.turns import yielding

_Slices: TypeAlias = dict[str, ResourceSlice]  # by name
_Pool: TypeAlias = dict[int, _Slices]  # by generation


class Change(NamedTuple):
    """The slices that have ceased to count, and those that have begun to."""

    gone: list[ResourceSlice]
    come: list[ResourceSlice]


class AlikeSlices:
    """Slices that are the same except, perhaps, for strings that vary among a slice's devices."""

    def __init__(self, model: ResourceSlice) -> None:
        self.model = model  # It may have gone since.
        self.slices: _Slices = {}
        self.differing = Counter[Path]()  # how many slices differ from the model at a path

    @staticmethod
    def key(record: ResourceSlice) -> Hashable:
        shown = [each.outline if len(each.values) > 1 else each.values for each in record.columns]
        return len(record.devices), record.paths, *shown

    def add(self, record: ResourceSlice) -> None:
        self.slices[record.meta.name] = record
        self.differing += self._differences(record)

    def remove(self, record: ResourceSlice) -> None:
        del self.slices[record.meta.name]
        self.differing -= self._differences(record)

    def _differences(self, record: ResourceSlice) -> Counter[Path]:
        columns = zip(record.paths, record.columns, self.model.columns, strict=True)
        return Counter([path for path, own, model in columns if own != model])


class Pools:
    """Every slice, by driver, pool and generation."""

    def __init__(self) -> None:
        self.alike: dict[Hashable, AlikeSlices] = {}
        self._counted: _Slices = {}
        self._all: _Slices = {}
        self._pools: dict[tuple[str, str], _Pool] = {}

    def put(self, name: str, new: ResourceSlice | None) -> Change:
        """Store the slice of a name, or remove it. It does no harm to repeat this."""
        old = self._all.get(name)
        keys = list(dict.fromkeys((each.driver, each.pool) for each in (old, new) if each))
        before = [self._complete(key) for key in keys]
        if old:
            self._remove(old)
        if new:
            self._all[name] = new
            pool = self._pools.setdefault((new.driver, new.pool), {})
            pool.setdefault(new.generation, {})[name] = new
        change = Change([], [])
        if was_counted := self._counted.pop(name, None):
            change.gone.append(was_counted)
        for key, earlier in zip(keys, before, strict=True):
            self._recount(name, earlier, self._complete(key), change)
        self._refile(change)
        return change

    def counter_of(self, driver: str, pool: str, device: str, counter: str) -> Fraction | None:
        generations = self._pools.get((driver, pool), {})
        for generation in sorted(generations, reverse=True):
            for record in yielding(generations[generation].values()):
                if device in record.devices:
                    return record.counter_of(device, counter)
        return None

    def _refile(self, change: Change) -> None:
        for record in yielding(change.gone):
            alike = self.alike[key := AlikeSlices.key(record)]
            alike.remove(record)
            if not alike.slices:
                del self.alike[key]
        for record in yielding(change.come):
            if (key := AlikeSlices.key(record)) not in self.alike:
                self.alike[key] = AlikeSlices(record)
            self.alike[key].add(record)

    def _remove(self, old: ResourceSlice) -> None:
        pool = self._pools[old.driver, old.pool]
        del self._all[old.meta.name], pool[old.generation][old.meta.name]
        if not pool[old.generation]:
            del pool[old.generation]
        if not pool:
            del self._pools[old.driver, old.pool]

    def _complete(self, key: tuple[str, str]) -> _Slices:
        """Return the slices of a pool's newest generation if it is complete, and else none."""
        if not (pool := self._pools.get(key)):
            return {}
        slices = pool[max(pool)]
        return slices if len(slices) == next(iter(slices.values())).slices_in_pool else {}

    def _recount(self, name: str, before: _Slices, after: _Slices, change: Change) -> None:
        """Update `_counted` for a pool. If the same generation still counts, one slice is new."""
        if before is after:
            come = [after[name]] if name in after else []
        else:
            change.gone.extend(self._counted.pop(other) for other in before if other != name)
            come = list(after.values())
        self._counted.update((record.meta.name, record) for record in come)
        change.come.extend(come)
