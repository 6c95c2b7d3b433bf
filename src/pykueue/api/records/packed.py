"""Keeps bulky JSON in little memory, for the parts of a record that are seldom read.

Parsed, a pod template of 7 KiB takes 45 KiB, and a Job, its Workload and each of its pods have one.
Yet the engine reads a whole template only to write or to compare it. So `Packed` keeps JSON as
compressed text, and decodes it on demand.

Text that does not compress is still kept only once. Each pod spec is cut out of its object, and
shared by content as two parts:

    what the containers run    the same in a Job, its Workload and all its pods
    the rest of the spec       the same in a Job and its Workload, and often in many Jobs

So are the annotations beside a pod spec, if they are long.

A new version of an object finds its parts there already, so a change of status compresses only the
little that is left.

The values that were last packed or decoded stay parsed. The events and the reconciler of one object
come close together, so they seldom decode. A loop over many objects would decode each one, and must
read parsed fields of the records instead.
"""

from collections import deque
from functools import lru_cache, reduce
from hashlib import sha256
from operator import getitem
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import orjson
import zstandard

from pykueue.api.objects import Obj

_Path: TypeAlias = tuple[str | int, ...]

CONTAINER_LISTS = ("initContainers", "containers")
_PROGRAM_FIELDS = ("image", "command", "args", "env")

# The bound is on the length of the JSON text. The parsed values take about six times as much.
_MOST_PARSED_BYTES = 256 * 1024
# A reconciler goes back and forth between a few objects, which must fit however large they are.
_FEWEST_PARSED = 8

_LONG_ANNOTATIONS = 512  # bytes of JSON, below which sharing would cost more than it saves

# What remains of an object without its pod spec is too short to compress by itself. So each text is
# compressed as if it followed this one.
_COMMON_TEXT = (
    b'"volumeMounts":[{"mountPath":"/var/run/secrets/kubernetes.io/serviceaccount","readOnly":true'
    b'"terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File",'
    b'"imagePullPolicy":"IfNotPresent","resources":{"limits":{"memory":"requests":{"cpu":"'
    b'"containerStatuses":[{"state":{"running":{"startedAt":"restartCount":0,"imageID":"containerID'
    b'{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":"namespace":"uid":"resourceVersion":'
    b'"generation":1,"creationTimestamp":"labels":{"batch.kubernetes.io/controller-uid":"job-name":'
    b'"kueue.x-k8s.io/queue-name":"annotations":{"kueue.x-k8s.io/workload":"ownerReferences":[{'
    b'"spec":{"parallelism":1,"completions":1,"backoffLimit":6,"selector":{"matchLabels":{'
    b'"template":{"completionMode":"NonIndexed","suspend":true,"manualSelector":false,'
    b'"podReplacementPolicy":"TerminatingOrFailed"},"status":{"phase":"Succeeded","startTime":"'
    b'"conditions":[{"type":"PodReadyToStartContainers"},{"type":"Initialized"},{"type":"Complete'
    b'{"type":"PodScheduled"},{"type":"ContainersReady","status":"False","reason":"PodCompleted"},'
    b'{"type":"Ready","observedGeneration":1,"status":"True","message":"lastProbeTime":null,'
    b'"lastTransitionTime":"20'
)
_DICTIONARY = zstandard.ZstdCompressionDict(_COMMON_TEXT, zstandard.DICT_TYPE_RAWCONTENT)
_compressor = zstandard.ZstdCompressor(level=1, dict_data=_DICTIONARY)
_decompress = zstandard.ZstdDecompressor(dict_data=_DICTIONARY).decompress


def digest(value: Any) -> bytes:
    """Return 16 bytes that stand for a JSON value, whatever the order of its keys."""
    return _digest_of_text(_sorted_text(value))


class Packed:
    """A JSON object, compressed. Change neither the object that was given nor `value`.

    The keys within a pod spec may come back in another order, unless `keep_order` is set. It is
    not the default, since the API server orders a Job's keys one way and a Workload's another.
    """

    __slots__ = ("_cuts", "_rest", "_value")

    def __init__(self, value: Obj, keep_order: bool = False) -> None:
        cutter = _Cutter(keep_order)
        text = orjson.dumps(cutter.remainder(value, ()))
        self._rest, self._cuts = _compress(text), tuple(cutter.cuts)
        self._value: Obj | None = None
        _recent.add(self, value, len(text))

    @property
    def value(self) -> Obj:
        value = self._value
        if value is None:
            text = _decompress(self._rest)
            value = orjson.loads(text)
            for cut in self._cuts:
                cut.put_back(value)
            _recent.add(self, value, len(text))
        return value

    def has_pod_spec(self, spec: Obj, of: "Packed") -> bool:
        """Return True if this template's `spec` is known, without decoding it, to equal `spec`.

        That is known only if `spec` is itself a part of `of.value`.
        """
        parts = {(cut.part, cut.programs) for cut in self._cuts if cut.path == ("spec",)}
        equal = (cut for cut in of._cuts if (cut.part, cut.programs) in parts)
        return any(reduce(getitem, cut.path, of.value) is spec for cut in equal)  # type: ignore[arg-type]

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
        for cut in packed._cuts:
            size += cut.part.size + (cut.programs.size if cut.programs else 0)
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
    def of(text: bytes) -> "_Part":
        key = _digest_of_text(text)
        part = _parts.get(key)
        if part is None:
            part = _parts[key] = _Part(text)
        return part

    def decode(self) -> Any:
        return orjson.loads(_decompress(self._data))


_parts: WeakValueDictionary[bytes, _Part] = WeakValueDictionary()


class _Cut(NamedTuple):
    """A pod spec, or the annotations beside one, that was cut out of an object."""

    path: _Path
    part: _Part
    programs: _Part | None = None  # of a pod spec, the `_PROGRAM_FIELDS` of each container

    def put_back(self, holder: Any) -> None:
        value = self.part.decode()
        if self.programs:
            containers = [each for field in CONTAINER_LISTS for each in value.get(field) or ()]
            for container, program in zip(containers, self.programs.decode(), strict=True):
                container.update(program)
        for step in self.path[:-1]:
            holder = holder[step]
        holder[self.path[-1]] = value


class _Cutter:
    """Cuts the parts that can be shared out of one object, and leaves that object unchanged."""

    def __init__(self, keep_order: bool) -> None:
        self._text_of = orjson.dumps if keep_order else _sorted_text
        self.cuts: list[_Cut] = []

    def remainder(self, value: Any, path: _Path) -> Any:
        """Return a value with null in place of each part, and add the parts to `cuts`."""
        if type(value) not in (dict, list):
            return value
        if path and _is_pod_spec(value):
            return self._cut_pod_spec(value, path)
        result = value
        for step, child in value.items() if type(value) is dict else enumerate(value):
            if type(child) not in (dict, list) or step == "status":
                continue
            if step != "metadata":
                rest = self.remainder(child, (*path, step))
            elif "annotations" in child and _is_pod_spec(value.get("spec")):
                rest = self._cut_annotations(child, (*path, step, "annotations"))
            else:
                continue
            if rest is not child:
                result = value.copy() if result is value else result
                result[step] = rest
        return result

    def _cut_pod_spec(self, spec: Obj, path: _Path) -> None:
        rest, programs = dict(spec), []
        for field in CONTAINER_LISTS:
            if spec.get(field):
                rest[field] = containers = [dict(container) for container in spec[field]]
                programs += [{f: c.pop(f) for f in _PROGRAM_FIELDS if f in c} for c in containers]
        parts = _Part.of(self._text_of(rest)), _Part.of(_sorted_text(programs))
        self.cuts.append(_Cut(_shared_path(path), *parts))

    def _cut_annotations(self, metadata: Any, path: _Path) -> Any:
        text = _sorted_text(metadata["annotations"]) if type(metadata) is dict else b""
        if len(text) < _LONG_ANNOTATIONS:
            return metadata
        self.cuts.append(_Cut(_shared_path(path), _Part.of(text)))
        return metadata | {"annotations": None}


def _is_pod_spec(value: Any) -> bool:
    """Return whether a value has well-formed containers. No schema vouches for a template."""
    if type(value) is not dict or "containers" not in value:
        return False
    lists = [value.get(field) or [] for field in CONTAINER_LISTS]
    return all(type(each) is list and all(type(c) is dict for c in each) for each in lists)


@lru_cache(maxsize=256)
def _shared_path(path: _Path) -> _Path:
    return path


def _sorted_text(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def _digest_of_text(text: bytes) -> bytes:
    return sha256(text).digest()[:16]


def _compress(text: bytes) -> bytes:
    # The result keeps a buffer as long as the text, so only a copy of it is small.
    return bytes(memoryview(_compressor.compress(text)))
