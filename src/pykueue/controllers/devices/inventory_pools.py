"""Groups ResourceSlices into pools, and says which of them count.

A driver publishes a pool as one or more slices. To change it, the driver gives each a new
generation, one at a time. As for kube-scheduler, only the newest generation counts, and only once
all of its slices are there.
"""

from fractions import Fraction
from typing import NamedTuple, TypeAlias

from pykueue.api.records.resource_slices import ResourceSlice
from pykueue.core.turns import yielding

_Slices: TypeAlias = dict[str, ResourceSlice]  # by name
_Pool: TypeAlias = dict[int, _Slices]  # by generation


class Change(NamedTuple):
    """The slices that have ceased to count, and those that have begun to."""

    gone: list[ResourceSlice]
    come: list[ResourceSlice]


class Pools:
    """Every slice, by driver, pool and generation."""

    def __init__(self) -> None:
        self.counted: _Slices = {}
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
        if was_counted := self.counted.pop(name, None):
            change.gone.append(was_counted)
        for key, earlier in zip(keys, before, strict=True):
            self._recount(name, earlier, self._complete(key), change)
        return change

    def counter_of(self, driver: str, pool: str, device: str, counter: str) -> Fraction | None:
        generations = self._pools.get((driver, pool), {})
        for generation in sorted(generations, reverse=True):
            for record in yielding(generations[generation].values()):
                if device in record.devices:
                    return record.counter_of(device, counter)
        return None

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
        """Update `counted` for a pool. If the same generation still counts, one slice is new."""
        if before is after:
            come = [after[name]] if name in after else []
        else:
            change.gone.extend(self.counted.pop(other) for other in before if other != name)
            come = list(after.values())
        self.counted.update((record.meta.name, record) for record in come)
        change.come.extend(come)
