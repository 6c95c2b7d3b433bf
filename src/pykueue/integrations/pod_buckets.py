"""Keeps the pods of one Workload in buckets, so that a reconcile need not pass over them.

The problem. Every event of a pod has its Workload reconciled. If each reconcile looked at each pod,
the life of a group of N pods would cost N squared.

The approach. The pods of even a large group are in only a few states at a time. So they are kept in
buckets by their *traits*, which are all that the rules ask about a pod besides which one it is. A
rule asks one pod of a bucket, the *sample*, and the answer is true of all. `Pods` is a selection
from the buckets. To filter, count or subtract selections takes a step for each bucket, and single
pods are listed only when they are to be written.

A `PodBuckets` is a `Summary`: the store tells it of each change to a pod, and it is derived from
the store alone. It only notes which pods have changed. They move to their new buckets when it is
next read, and so do the pods whose traits have changed with time or with a write in flight.

The invariant: a test that is passed to `where`, `some` or `every` depends on a pod only through its
traits. So a rule that reads something new must add it to the subclass's `_traits`.

For example, a group of 2,000 pods has one failure and one replacement:

    bucket                pods    where(is_waiting)    where(is_ready)
    running and ready     1,999                        1,999
    failed                1
    gated                 1       1
"""

import heapq
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pykueue.api.kinds import POD
from pykueue.api.objects import Key
from pykueue.api.records.cluster import Pod
from pykueue.core.reconciler import MAX_WRITES_PER_PLAN
from pykueue.core.turns import sorted_in_turns, yield_point, yielding
from pykueue.core.view import View

K = TypeVar("K", bound=Hashable)
PodTest: TypeAlias = Callable[[Pod], object]

_ORDER, _ARRIVAL, _STOP = attrgetter("order"), attrgetter("arrival"), attrgetter("stop")


class _Entry:
    """The latest version of a pod, and the values under which it was last put in a bucket."""

    __slots__ = "arrival", "order", "pod", "stop", "tally", "traits"

    def __init__(self, pod: Pod, arrival: int) -> None:
        self.pod = pod
        self.arrival = arrival  # rises in the order in which the store's index lists the pods
        self.traits: Hashable = None  # None until it is in a bucket
        self.order: tuple[Any, ...] = ()
        self.stop: tuple[float, int] | None = None  # `presumed_stopped_at`, made unique
        self.tally: Any = None


class _Bucket:
    """The pods that have the same traits, sorted in each way in which they are asked for."""

    __slots__ = "by_arrival", "by_stop", "in_order", "traits"

    def __init__(self, traits: Hashable) -> None:
        self.traits = traits
        self.in_order: list[_Entry] = []
        self.by_arrival: list[_Entry] = []
        self.by_stop: list[_Entry] = []  # only those that are being deleted

    def add(self, entry: _Entry) -> None:
        insort(self.in_order, entry, key=_ORDER)
        insort(self.by_arrival, entry, key=_ARRIVAL)
        if entry.stop:
            insort(self.by_stop, entry, key=_STOP)

    def remove(self, entry: _Entry) -> None:
        del self.in_order[bisect_left(self.in_order, entry.order, key=_ORDER)]
        del self.by_arrival[bisect_left(self.by_arrival, entry.arrival, key=_ARRIVAL)]
        if entry.stop:
            del self.by_stop[bisect_left(self.by_stop, entry.stop, key=_STOP)]

    def stopping_between(self, earlier: float, later: float) -> list[_Entry]:
        """Return the pods that are presumed to stop after one moment, and by another."""
        start, end = (
            bisect_right(self.by_stop, moment, key=attrgetter("pod.presumed_stopped_at"))
            for moment in (earlier, later)
        )
        return self.by_stop[start:end]


class _Run(NamedTuple):
    """The pods from `start` up to `end` in a bucket's order."""

    bucket: _Bucket
    start: int
    end: int

    @property
    def first(self) -> _Entry:
        return self.bucket.in_order[self.start]

    @property
    def last(self) -> _Entry:
        return self.bucket.in_order[self.end - 1]

    def entries(self, step: int = 1) -> Iterator[_Entry]:
        return map(self.bucket.in_order.__getitem__, range(self.start, self.end)[::step])

    def position(self, value: Any, key: Callable[[_Entry], Any]) -> int:
        """Return the position of the first pod whose key is at least `value`."""
        return bisect_left(self.bucket.in_order, value, self.start, self.end, key=key)


class Pods:
    """A selection of one `PodBuckets`' pods, in its order. It is valid until the store changes."""

    __slots__ = "_entries", "_runs"

    def __init__(self, runs: list[_Run], entries: Mapping[Key, _Entry]) -> None:
        self._runs, self._entries = runs, entries

    def __bool__(self) -> bool:
        return bool(self._runs)

    def __len__(self) -> int:
        return sum([run.end - run.start for run in self._runs])

    def __iter__(self) -> Iterator[Pod]:
        return (entry.pod for entry in self._merged())

    def __contains__(self, pod: Pod) -> bool:
        return bool(self.only(pod))

    def __sub__(self, other: "Pods") -> "Pods":
        if not (self and other):
            return self
        cuts: dict[_Bucket, list[_Run]] = {}
        for cut in other._runs:
            cuts.setdefault(cut.bucket, []).append(cut)
        left = []
        for bucket, start, end in yielding(self._runs):
            for cut in sorted(cuts.get(bucket, ()), key=attrgetter("start")):
                left.append(_Run(bucket, start, min(end, cut.start)))
                start = max(start, cut.end)
            left.append(_Run(bucket, start, end))
        return self._of(left)

    def __and__(self, other: "Pods") -> "Pods":
        return self - (self - other)

    def __or__(self, other: "Pods") -> "Pods":
        if not (self and other):
            return self or other
        return Pods(self._runs + (other - self)._runs, self._entries)

    @staticmethod
    def joined(selections: Iterable["Pods"]) -> "Pods":
        """Return the union of selections that have no pod in common."""
        found = [each for each in selections if each]
        runs = [run for each in found for run in each._runs]
        return Pods(runs, found[0]._entries) if found else NO_PODS

    def where(self, test: PodTest) -> "Pods":
        """Return the pods that pass a test of their traits."""
        if not self._runs:
            return self
        runs = []
        for run in self._runs:
            yield_point()
            if test(run.bucket.in_order[run.start].pod):
                runs.append(run)
        return Pods(runs, self._entries)

    def some(self, test: PodTest) -> bool:
        """Return whether any pod passes a test of its traits."""
        for run in self._runs:
            yield_point()
            if test(run.bucket.in_order[run.start].pod):
                return True
        return False

    def every(self, test: PodTest) -> bool:
        """Return whether all pods pass a test of their traits."""
        return not self.some(lambda pod: not test(pod))

    def split(self, key: Callable[[Pod], K]) -> dict[K, "Pods"]:
        """Return the pods by a key that follows from their traits, in the order of arrival."""
        parts: dict[K, list[_Run]] = {}
        for run in sorted_in_turns(self._runs, lambda run: run.bucket.by_arrival[0].arrival):
            yield_point()
            parts.setdefault(key(run.first.pod), []).append(run)
        return {name: Pods(runs, self._entries) for name, runs in parts.items()}

    def samples(self) -> list[Pod]:
        """Return the first pod of each bucket, in order."""
        return [entry.pod for entry in sorted_in_turns((run.first for run in self._runs), _ORDER)]

    def last_of_each_bucket(self) -> list[Pod]:
        return [run.last.pod for run in self._runs]

    @property
    def first(self) -> Pod:
        return min([run.first for run in self._runs], key=_ORDER).pod

    def only(self, pod: Pod) -> "Pods":
        """Return the selection of just this pod, which is empty if the pod is not selected."""
        if entry := self._entries.get(pod.meta.key):
            for run in self._runs:
                if run.bucket.traits is entry.traits and (
                    run.first.order <= entry.order <= run.last.order
                ):
                    start = run.position(entry.order, _ORDER)
                    return Pods([_Run(run.bucket, start, start + 1)], self._entries)
        return NO_PODS

    def head(self, count: int) -> "Pods":
        """Return the first `count` pods. This takes a step for each pod on the smaller side."""
        left_out = len(self) - count
        if count <= 0 or left_out <= 0:
            return self if count > 0 else NO_PODS
        if count <= left_out:
            cut = next(islice(self._merged(), count, None))
        else:
            cut = next(islice(self._merged(step=-1), left_out - 1, None))
        return self._of(run._replace(end=run.position(cut.order, _ORDER)) for run in self._runs)

    def tail(self, count: int) -> "Pods":
        """Return the last `count` pods."""
        return self - self.head(len(self) - count)

    def within(self, values: range, key: Callable[[Pod], int]) -> "Pods":
        """Return the pods whose key is in a range. The key must rise with each bucket's order."""
        bounds = values.start, values.stop
        return self._of(
            _Run(run.bucket, *(run.position(at, lambda entry: key(entry.pod)) for at in bounds))
            for run in yielding(self._runs)
        )

    def earliest(self, count: int = MAX_WRITES_PER_PLAN) -> list[Pod]:
        """Return up to `count` pods in the order in which the store's index lists them."""
        if not self._runs:
            return []
        entries = self._candidates(slice(count))
        return [entry.pod for entry in heapq.nsmallest(count, entries, key=_ARRIVAL)]

    def latest(self, count: int) -> list[Pod]:
        """Return the last `count` pods in the order in which the store's index lists them."""
        if not self._runs:
            return []
        entries = self._candidates(slice(-count, None))
        return [entry.pod for entry in reversed(heapq.nlargest(count, entries, key=_ARRIVAL))]

    def next_presumed_stop(self, now: float) -> float | None:
        """Return when the next live pod of the selected buckets is presumed to have stopped."""
        firsts = (run.bucket.by_stop[0].pod for run in self._runs if run.bucket.by_stop)
        return min(
            (p.presumed_stopped_at for p in firsts if p.presumed_stopped_at and p.is_live(now)),
            default=None,
        )

    def _candidates(self, by_arrival: slice) -> Iterator[_Entry]:
        """Yield a slice of each whole bucket in the order of arrival, and all of any other run."""
        for run in self._runs:
            is_whole = run.end - run.start == len(run.bucket.in_order)
            yield from yielding(run.bucket.by_arrival[by_arrival] if is_whole else run.entries())

    def _merged(self, step: int = 1) -> Iterator[_Entry]:
        runs = (run.entries(step) for run in yielding(self._runs))
        return yielding(heapq.merge(*runs, key=_ORDER, reverse=step < 0))

    def _of(self, runs: Iterable[_Run]) -> "Pods":
        return Pods([run for run in runs if run.start < run.end], self._entries)


NO_PODS = Pods([], {})


class PodBuckets(ABC):
    """The pods that an index files under one value. A subclass says which of them are alike.

    Whether a pod is live, and whether a gated pod has a write in flight, are traits of all
    subclasses.
    """

    def __init__(self) -> None:
        self._entries: dict[Key, _Entry] = {}
        self._keys_by_uid: dict[str, Key] = {}
        self._buckets: dict[Hashable, _Bucket] = {}
        self._changed: set[Key] = set()  # the pods that may be in the wrong bucket
        self._being_written: set[Key] = set()
        self._arrivals = 0
        self._now = 0.0

    @abstractmethod
    def _traits(self, pod: Pod) -> Hashable:
        """Return all that the rules ask of a sample."""

    def _order(self, pod: Pod) -> tuple[Any, ...]:
        """Return the pod's sort key. Pods with equal keys stay in their order of arrival."""
        return ()

    def _tally(self, pod: Pod) -> Any:
        """Return a value that differs from pod to pod, to be given to `_count`, or None."""
        return None

    def _count(self, tally: Any, change: int) -> None:  # noqa: B027 - most subclasses count nothing
        """Add a pod's tally to the subclass's own counts (1), or take it out of them (-1)."""

    def put(self, pod: Pod) -> None:
        key = pod.meta.key
        if entry := self._entries.get(key):
            entry.pod = pod
        else:
            if len(self._entries) == 1:
                self._changed.update(self._entries)  # A pod that was alone has no traits yet.
            self._arrivals += 1
            self._entries[key] = _Entry(pod, self._arrivals)
            self._keys_by_uid[pod.meta.uid] = key
        self._changed.add(key)

    def remove(self, pod: Pod) -> None:
        self._changed.discard(pod.meta.key)
        del self._keys_by_uid[pod.meta.uid]
        self._take_out(self._entries.pop(pod.meta.key))

    def _reconsider(self, uids: Iterable[str] | None = None) -> None:
        """Have the traits of these pods, or of all, worked out again at the next selection."""
        if uids is None:
            self._changed.update(self._entries)
        else:
            self._changed.update(filter(None, map(self._keys_by_uid.get, yielding(uids))))

    def _all(self, view: View, now: float) -> Pods:
        """Move the pods that have changed to their buckets, and return the selection of all."""
        entries = self._entries
        written = {key for kind, key in view.writes_in_flight() if key in entries and kind is POD}
        self._changed |= written ^ self._being_written
        self._being_written = written
        self._file_changed()
        if now != self._now:
            moments, self._now = sorted((self._now, now)), now
            for bucket in yielding(self._buckets.values()):
                if bucket.by_stop:
                    passed = yielding(bucket.stopping_between(*moments))
                    self._changed.update(entry.pod.meta.key for entry in passed)
            self._file_changed()
        buckets = self._buckets.values()
        return Pods([_Run(bucket, 0, len(bucket.in_order)) for bucket in buckets], entries)

    def _file_changed(self) -> None:
        if self._changed:
            for key in yielding(list(self._changed)):
                if entry := self._entries.get(key):
                    self._file(entry, key in self._being_written)
            self._changed = set()

    def _file(self, entry: _Entry, is_being_written: bool) -> None:
        pod = entry.pod
        traits: Hashable = ()
        if len(self._entries) > 1:
            traits = pod.is_live(self._now), is_being_written and bool(pod.gates), self._traits(pod)
        order, tally = (*self._order(pod), entry.arrival), self._tally(pod)
        stop = None if pod.presumed_stopped_at is None else (pod.presumed_stopped_at, entry.arrival)
        if (traits, order, stop, tally) == (entry.traits, entry.order, entry.stop, entry.tally):
            return
        self._take_out(entry)
        bucket = self._buckets.get(traits) or self._buckets.setdefault(traits, _Bucket(traits))
        entry.traits, entry.order, entry.stop, entry.tally = bucket.traits, order, stop, tally
        bucket.add(entry)
        if tally is not None:
            self._count(tally, 1)

    def _take_out(self, entry: _Entry) -> None:
        if entry.traits is None:
            return
        bucket = self._buckets[entry.traits]
        bucket.remove(entry)
        if not bucket.in_order:
            del self._buckets[entry.traits]
        if entry.tally is not None:
            self._count(entry.tally, -1)
