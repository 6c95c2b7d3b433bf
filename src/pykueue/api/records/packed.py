"""Keeps bulky JSON in little memory, for the parts of a record that are seldom read.

Parsed, a pod template of 7 KiB takes 45 KiB, and a Job, its Workload and each of its pods have one.
Yet the engine reads a whole template only to write or to compare it. So `Packed` keeps JSON as
compressed text, and decodes it on demand.

Text that does not compress is still kept only once. Each pod spec is cut out of its object, and
shared by content as two parts:

    what the containers run    the same in a Job, its Workload and all its pods
    the rest of the spec       the same in a Job and its Workload, and often in many Jobs

A new version of an object finds its parts there already, so a change of status compresses only the
little that is left.

The values that were last packed or decoded stay parsed. The events and the reconciler of one object
come close together, so they seldom decode. A loop over many objects would decode each one, and must
read parsed fields of the records instead.
"""

import zlib
from collections import deque
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple, TypeAlias, TypeVar
from weakref import WeakValueDictionary

import orjson

from pykueue.api.objects import Obj

T = TypeVar("T")
_Path: TypeAlias = tuple[str | int, ...]

CONTAINER_LISTS = ("initContainers", "containers")
_PROGRAM_FIELDS = ("image", "command", "args", "env")

# The bound is on the length of the JSON text. The parsed values take about six times as much.
_MOST_PARSED_BYTES = 256 * 1024
# One reconciler reads several objects by turns, and they must all fit however large they are.
_FEWEST_PARSED = 24


def digest(value: Any) -> bytes:
    """Return 16 bytes that stand for a JSON value, whatever the order of its keys."""
    return _digest_of_text(_sorted_text(value))


def shared(value: T) -> T:
    """Return an equal JSON value that many records can share. It is for small values that recur."""
    found: T = _parsed(orjson.dumps(value))
    return found


class Packed:
    """A JSON object, compressed. Change neither the object that was given nor `value`."""

    __slots__ = ("_pod_specs", "_rest", "_value")

    def __init__(self, value: Obj) -> None:
        pod_specs: list[_PodSpec] = []
        text = orjson.dumps(_without_pod_specs(value, (), pod_specs))
        self._rest, self._pod_specs = _compress(text), tuple(pod_specs)
        self._value: Obj | None = None
        _recent.add(self, value, len(text))

    @property
    def value(self) -> Obj:
        """The object. The keys within a pod spec may come back in another order."""
        value = self._value
        if value is None:
            text = _decompress(self._rest)
            value = orjson.loads(text)
            for pod_spec in self._pod_specs:
                pod_spec.put_into(value)
            _recent.add(self, value, len(text))
        return value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Packed) and (self is other or self.value == other.value)

    def __repr__(self) -> str:
        return f"Packed({self.value!r})"


class _RecentValues:
    """Keeps the newest values parsed, and drops the oldest when there are too many."""

    def __init__(self) -> None:
        self._entries: deque[tuple[Packed, int]] = deque()
        self._size = 0

    def add(self, packed: Packed, value: Obj, size: int) -> None:
        for pod_spec in packed._pod_specs:
            size += pod_spec.programs.size + pod_spec.rest.size
        packed._value = value
        self._entries.append((packed, size))
        self._size += size
        while self._size > _MOST_PARSED_BYTES and len(self._entries) > _FEWEST_PARSED:
            oldest, size = self._entries.popleft()
            oldest._value = None
            self._size -= size


_recent = _RecentValues()


class _Part:
    """Compressed JSON, of which there is one copy for each content."""

    __slots__ = ("__weakref__", "_data", "size")

    def __init__(self, text: bytes) -> None:
        self._data, self.size = _compress(text), len(text)

    @staticmethod
    def of(value: Any) -> "_Part":
        text = _sorted_text(value)
        key = _digest_of_text(text)
        part = _parts.get(key)
        if part is None:
            part = _parts[key] = _Part(text)
        return part

    def decode(self) -> Any:
        return orjson.loads(_decompress(self._data))


_parts: WeakValueDictionary[bytes, _Part] = WeakValueDictionary()


class _PodSpec(NamedTuple):
    """A pod spec that was cut out of an object."""

    path: _Path
    programs: _Part  # the `_PROGRAM_FIELDS` of each container
    rest: _Part

    @classmethod
    def cut(cls, spec: Obj, path: _Path) -> "_PodSpec":
        rest, programs = dict(spec), []
        for field in CONTAINER_LISTS:
            if spec.get(field):
                rest[field] = containers = [dict(container) for container in spec[field]]
                programs += [{f: c.pop(f) for f in _PROGRAM_FIELDS if f in c} for c in containers]
        return cls(_shared_path(path), _Part.of(programs), _Part.of(rest))

    def put_into(self, holder: Any) -> None:
        spec = self.rest.decode()
        containers = [container for field in CONTAINER_LISTS for container in spec.get(field) or ()]
        for container, program in zip(containers, self.programs.decode(), strict=True):
            container.update(program)
        for step in self.path[:-1]:
            holder = holder[step]
        holder[self.path[-1]] = spec


def _without_pod_specs(value: Any, path: _Path, found: list[_PodSpec]) -> Any:
    """Return an object or a list with null in place of each pod spec, and add those to `found`."""
    if type(value) not in (dict, list):
        return value
    result = value
    for step, child in value.items() if type(value) is dict else enumerate(value):
        if type(child) not in (dict, list) or step in ("metadata", "status"):
            continue
        if _is_pod_spec(child):
            found.append(_PodSpec.cut(child, (*path, step)))
            rest = None
        elif (rest := _without_pod_specs(child, (*path, step), found)) is child:
            continue
        if result is value:
            result = value.copy()
        result[step] = rest
    return result


def _is_pod_spec(value: Any) -> bool:
    """Return whether a value has well-formed containers. No schema vouches for a template."""
    if type(value) is not dict or "containers" not in value:
        return False
    lists = [value.get(field) or [] for field in CONTAINER_LISTS]
    return all(type(each) is list and all(type(c) is dict for c in each) for each in lists)


@lru_cache(maxsize=256)
def _shared_path(path: _Path) -> _Path:
    return path


@lru_cache(maxsize=512)
def _parsed(text: bytes) -> Any:
    return orjson.loads(text)


def _sorted_text(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def _digest_of_text(text: bytes) -> bytes:
    return sha256(text).digest()[:16]


def _compress(text: bytes) -> bytes:
    return zlib.compress(text, 1)


def _decompress(data: bytes) -> bytes:
    return zlib.decompress(data)
