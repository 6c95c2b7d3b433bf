"""The latest known version of every watched object, with the indexes that reconcilers ask for.

This is the engine's informer cache, with one difference: the responses to our own writes and reads
go into it too. So a reconciler sees the effect of its last write without waiting for the watch, and
needs no expectations. The price is that objects arrive in any order, since a response can overtake
the watch or be overtaken by it. Three rules make the order irrelevant:

- An object is replaced only by a higher `resourceVersion`. Versions are compared as integers, and
  only within a kind. (`replace` only completes the record of a version that is already stored.)
- The UIDs of deleted objects are remembered, and an object with such a UID is ignored.
- A deletion names a UID, so it leaves a newer object of the same name alone.

For example:

    watch      pod a, version 5    stored
    response   pod a, version 7    stored
    watch      pod a, version 6    ignored, as it is older
    watch      pod a, deleted      removed
    response   pod a, version 8    ignored, as its UID is deleted

The listener, which is the engine's `changed` callback, hears of each change once the records and
the indexes show it. It never sees the UID change between `old` and `new`: an object that is created
again is a deletion and then an addition.

All this assumes that versions only grow. They do not when etcd is restored from a backup. The
manager detects that with `progress` and `is_ahead_of`, and starts afresh.
"""

from collections.abc import Callable, Collection, Hashable, Iterable
from itertools import islice
from typing import Any, NamedTuple, cast

from pykueue.api.kinds import AnyKind, Kind
from pykueue.api.objects import Key, Obj
from pykueue.api.records.meta import Meta, Record
from pykueue.api.records.workload import Workload
from pykueue.core.observer import Observer
from pykueue.core.turns import ITEMS_AT_A_TIME, yield_point, yielding
from pykueue.core.view import WEBHOOK_INDEXES, Index, ObjectId, R, S, Summary, Unwatched

# This is far more than can be deleted between a write and its answer, or while a watch lags.
_REMEMBERED_DELETIONS = 20_000

_LOG_FAILURE = Observer().failed

Listener = Callable[[AnyKind, Any, Any], None]


class StoreProgress(NamedTuple):
    """How far the store had got at some moment. A list that is requested later cannot be behind."""

    version: int  # the highest `resourceVersion` of the kind that it had seen
    deletions: int  # how many deletions of any kind it had seen


class Store:
    """The records of all watched kinds. It implements `View`, which documents the ways to read.

    `changed` is called with the kind, the old record and the new one after each change. `failed` is
    called when an index raises over a record.
    """

    def __init__(
        self,
        kinds: Iterable[AnyKind],
        changed: Listener,
        has_write_in_flight: Callable[[AnyKind, Key], bool],
        failed: Callable[[Hashable, Exception], None] = _LOG_FAILURE,
        writes_in_flight: Callable[[], Collection[ObjectId]] = tuple,
    ) -> None:
        self._writes_in_flight = writes_in_flight
        self._records: dict[AnyKind, dict[Key, Any]] = {kind: {} for kind in kinds}
        self._indexes: dict[AnyKind, dict[Index[Any], _IndexTable]] = {k: {} for k in self._records}
        self._listed_at: dict[AnyKind, int] = {}  # the version of the last complete list
        self._unwatched: dict[AnyKind, Unwatched | None] = {}
        self._deleted: dict[str, int] = {}  # by UID, how many deletions came before
        self._deletions = 0
        self._newest = dict.fromkeys(self._records, 0)
        self._changed, self._has_write_in_flight, self._failed = (
            changed,
            has_write_in_flight,
            failed,
        )
        self.is_outgrown: Callable[[Workload], bool] = lambda _: False  # The engine replaces this.
        # When a webhook that is down first and last failed a write to each object.
        self._webhook_failures: dict[tuple[AnyKind, Key], tuple[float, float]] = {}
        for index in WEBHOOK_INDEXES:
            if index.kind in self._records:
                self._table(index)

    def get(self, kind: Kind[R], key: Key) -> R | None:
        record: R | None = self._records[kind].get(key)
        return record

    def all(self, kind: Kind[R]) -> Collection[R]:
        return self._records[kind].values()

    def find(self, index: Index[R], value: Hashable) -> list[R]:
        records, keys = self._records[index.kind], self._table(index).keys(value)
        if len(keys) <= ITEMS_AT_A_TIME:
            return [records[key] for key in keys]
        # Work that only reads, such as `why`, may see the store change between its turns.
        return [record for key in yielding(list(keys)) if (record := records.get(key))]

    def count(self, index: Index[R], value: Hashable) -> int:
        return len(self._table(index).keys(value))

    def summary(self, index: Index[R], value: Hashable, make: Callable[[], S]) -> S:
        table, records = self._table(index), self._records[index.kind]
        if (kept := table.summaries.get(value)) and make in kept:
            return cast(S, kept[make])
        summary, keys = make(), table.keys(value)
        for key in yielding(keys):
            summary.put(records[key])
        if len(keys) > 1:
            table.summaries.setdefault(value, {})[make] = summary
        return summary

    def _table(self, index: Index[R]) -> "_IndexTable":
        indexes = self._indexes[index.kind]
        table = indexes.get(index)
        if table is None:
            table = indexes[index] = _IndexTable(index, self._records[index.kind], self._failed)
        if table.unfiled:
            table.fill()
        return table

    def is_loaded(self, kind: AnyKind) -> bool:
        return kind in self._listed_at

    def unwatched(self, kind: AnyKind) -> Unwatched | None:
        return self._unwatched.get(kind)

    def set_unwatched(self, kind: AnyKind, cause: Unwatched | None) -> None:
        self._unwatched[kind] = cause

    def has_write_in_flight(self, kind: AnyKind, key: Key) -> bool:
        return self._has_write_in_flight(kind, key)

    def writes_in_flight(self) -> Collection[ObjectId]:
        return self._writes_in_flight()

    def webhook_down_for(self, kind: AnyKind, meta: Meta) -> float:
        first, last = self._webhook_failures.get((kind, meta.key), (0, 0))
        return last - first

    def note_webhook_down(self, kind: AnyKind, key: Key, now: float) -> None:
        """Record that a write to an object has failed because a webhook is down."""
        if key in self._records[kind]:
            self._webhook_failures[kind, key] = (
                self._webhook_failures.get((kind, key), (now, now))[0],
                now,
            )

    @property
    def loaded(self) -> bool:
        """Whether every kind has been listed."""
        return len(self._listed_at) == len(self._records)

    def has_version(self, kind: AnyKind, key: Key, version: int) -> bool:
        """Return whether the store has this version of an object, or a later one."""
        record = self._records[kind].get(key)
        return record is not None and record.meta.resource_version >= version

    def progress(self, kind: AnyKind) -> StoreProgress:
        """Return how far the store has got with a kind. Call this before a list is requested."""
        return StoreProgress(max(self._newest[kind], self._listed_at.get(kind, 0)), self._deletions)

    def is_ahead_of(
        self, kind: AnyKind, listed: Obj, list_version: int, progress: StoreProgress
    ) -> bool:
        """Return whether a listed object proves that etcd has gone back in time.

        It does if the list lacks a change that is no newer than the list itself, or if the object
        was known to be deleted before the list was requested.
        """
        metadata = listed["metadata"]
        record = self._records[kind].get((metadata.get("namespace") or "", metadata["name"]))
        if (
            record
            and int(metadata["resourceVersion"]) < record.meta.resource_version <= list_version
        ):
            return True
        return self._deleted.get(metadata["uid"], progress.deletions) < progress.deletions

    def put(self, kind: AnyKind, record: Record) -> None:
        """Store a record, unless it is of a deleted object or no newer than the stored one."""
        meta = record.meta
        key = meta.key
        if meta.uid in self._deleted or self.has_version(kind, key, meta.resource_version):
            return
        old = self._records[kind].get(key)
        if old is not None and old.meta.uid != meta.uid:
            self.remove(kind, key, old.meta.uid)
            old = None
        self._records[kind][key] = record
        self._newest[kind] = max(self._newest[kind], meta.resource_version)
        self._notify(kind, key, old, record)

    def replace(self, kind: AnyKind, record: Record) -> None:
        """Store a fuller record in place of one of the same version. Ignore any other version."""
        key = record.meta.key
        old = self._records[kind].get(key)
        if old is not None and old.meta.resource_version == record.meta.resource_version:
            self._records[kind][key] = record
            self._notify(kind, key, old, record)

    def remove(self, kind: AnyKind, key: Key, uid: str) -> None:
        """Remember that the object with this UID is deleted, and remove it if it is stored."""
        self._deleted.setdefault(uid, self._deletions)
        self._deletions += 1
        if len(self._deleted) > 2 * _REMEMBERED_DELETIONS:
            self._deleted = dict(islice(self._deleted.items(), _REMEMBERED_DELETIONS, None))
        old = self._records[kind].get(key)
        if old is not None and old.meta.uid == uid:
            del self._records[kind][key]
            self._notify(kind, key, old, None)

    def listed(self, kind: AnyKind, uids: Collection[str], version: int) -> None:
        """Mark a kind as loaded, and remove the objects that a complete list of it lacks.

        An object that is newer than the list stays. Version 0 means that the kind's CRD is not
        installed, so that no object stays.
        """
        listed, remaining = set[str](), iter(uids)
        while some := list(islice(remaining, ITEMS_AT_A_TIME)):
            listed.update(some)
            yield_point()
        for record in yielding(list(self.all(kind))):
            meta = record.meta
            if meta.uid not in listed and (meta.resource_version <= version or not version):
                self.remove(kind, meta.key, meta.uid)
        self._listed_at[kind] = version

    def _notify(self, kind: AnyKind, key: Key, old: Record | None, new: Record | None) -> None:
        self._webhook_failures.pop((kind, key), None)
        for table in self._indexes[kind].values():
            table.move(key, old, new)
        self._changed(kind, old, new)


class _IndexTable:
    """The contents of one index: for each value, the keys of the objects that have it.

    Most values belong to one object. Its key is then stored without a container, to save memory.

    A new table is filled in turns. Whoever needs it meanwhile goes on from the same place, and a
    change to a record that is still unfiled only replaces that record.
    """

    def __init__(
        self,
        index: Index[Any],
        records: dict[Key, Any],
        failed: Callable[[Hashable, Exception], None],
    ) -> None:
        # A record that is filed or deleted becomes None, since the iterator must not lose a key.
        self.unfiled: dict[Key, Record | None] = records.copy()
        self._to_file = iter(self.unfiled.items())
        self._index, self._failed = index, failed
        self._keys: dict[Hashable, Key | dict[Key, None]] = {}
        self.summaries: dict[Hashable, dict[Callable[[], Summary], Summary]] = {}

    def fill(self) -> None:
        """File the records that the store had when the table was made."""
        for key, record in self._to_file:
            self.unfiled[key] = None
            self.move(key, None, record)
            yield_point()
        self.unfiled, self._to_file = {}, iter(())

    def keys(self, value: Hashable) -> Collection[Key]:
        found = self._keys.get(value, {})
        return found if isinstance(found, dict) else (found,)

    def move(self, key: Key, old: Record | None, new: Record | None) -> None:
        """File a key under the values of `new`, in place of those of `old`."""
        if self.unfiled and self.unfiled.get(key) is not None:
            self.unfiled[key] = new
            return
        before = self._values(old) if old else ()
        after = self._values(new) if new else ()
        if self.summaries:
            for value in dict.fromkeys(before + after):
                for summary in self.summaries.get(value, {}).values():
                    summary.put(new) if value in after else summary.remove(old)
        if before == after:
            return
        if after[: len(before)] == before:  # A Workload of a large group has gained an owner, say.
            before, after = (), after[len(before) :]
        for value in set(before).difference(after):
            found = self._keys[value]
            if isinstance(found, dict) and len(found) > 1:
                del found[key]
            else:
                del self._keys[value]
                self.summaries.pop(value, None)
        for value in after:
            found = self._keys.setdefault(value, key)
            if isinstance(found, dict):
                found[key] = None
            elif found != key:
                self._keys[value] = {found: None, key: None}

    def _values(self, record: Record) -> tuple[Hashable, ...]:
        """Return a record's values, or none if that raises, so that the index stays usable."""
        try:
            return tuple(self._index.values(record))
        except Exception as error:
            self._failed((self._index.kind.name, *record.meta.key), error)
            return ()
