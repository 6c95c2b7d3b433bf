"""Parse arguments such as `job/NAME` and `deploy NAME`, and find the resource types they mean."""

import difflib
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote

import click

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Obj
from pykueue.cli.connection import ClusterError, Connection

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
# With --from there is no API server to discover short names from.
_SHORT_NAMES = {
    "Deployment": ("deploy",),
    "LeaderWorkerSet": ("lws",),
    "Pod": ("po",),
    "StatefulSet": ("sts",),
    "Workload": ("kwl", "kueueworkload", "kueueworkloads"),
}


class ResourceType(NamedTuple):
    """A kind of namespaced object, with the names by which kubectl knows it."""

    group: str
    version: str
    kind: str
    plural: str
    short_names: Sequence[str] = ()

    @classmethod
    def of(cls, kind: AnyKind) -> "ResourceType":
        short_names = _SHORT_NAMES.get(kind.name, ())
        return cls(kind.group, kind.version, kind.name, kind.plural, short_names)

    def spellings(self) -> list[str]:
        """Return every way to write the type, such as `job`, `jobs.batch` and `jobs.v1.batch`."""
        words = (self.kind.lower(), self.plural, *self.short_names)
        suffixes = ("", self.group, f"{self.version}.{self.group}") if self.group else ("",)
        return [f"{word}.{suffix}".rstrip(".") for suffix in suffixes for word in words]

    def path(self, namespace: str, name: str = "") -> str:
        """Return the API path of an object or a list. An empty namespace means all of them."""
        steps = ["apis", self.group] if self.group else ["api"]
        steps += [
            self.version,
            *(("namespaces", namespace) if namespace else ()),
            self.plural,
            name,
        ]
        return "".join(f"/{quote(step, safe='')}" for step in steps if step)


class NamedObject(NamedTuple):
    """An object that the user has named. It prints as `job/train`."""

    type: ResourceType
    name: str

    def __str__(self) -> str:
        return f"{self.type.kind.lower()}/{self.name}"


def split_object_names(words: Sequence[str]) -> list[tuple[str, str]]:
    """Return each pair of a type and a name, from `TYPE/NAME ...` or `TYPE NAME ...`."""
    if not words:
        return []
    if any("/" in word for word in words):
        pairs = [(kind, name) for kind, _, name in (word.partition("/") for word in words)]
    else:
        kind, *names = words
        pairs = [(kind, name) for name in names or [""]]
    if any(not kind or "/" in name or name in ("", ".", "..") for kind, name in pairs):
        given = " ".join(words)
        raise click.UsageError(f"{given!r} names no object. Write TYPE/NAME, as in job/train.")
    return pairs


def resolve(pairs: Iterable[tuple[str, str]], types: Sequence[ResourceType]) -> list[NamedObject]:
    """Look up the type of each pair from `split_object_names`."""
    return [NamedObject(find_type(word, types), name) for word, name in pairs]


def find_type(word: str, types: Sequence[ResourceType]) -> ResourceType:
    """Return the first type that is spelt this way, as kubectl does, or raise `ClusterError`."""
    for each in types:
        if word.lower() in each.spellings():
            return each
    nearest = difflib.get_close_matches(word.lower(), [each.kind.lower() for each in types], 1)
    hint = f"Did you mean {nearest[0]}?" if nearest else "Write TYPE/NAME, as in job/train."
    raise ClusterError(f"There is no namespaced resource type {word!r}. {hint}")


def served_types(connection: Connection) -> list[ResourceType]:
    """Discover the namespaced types that can be patched, the API server's preferred first."""
    return [
        _served_type(group["metadata"].get("name", ""), version["version"], resource)
        for root in ("/api", "/apis")
        for group in connection.get(root, accept=_DISCOVERY).get("items") or ()
        for version in group.get("versions") or ()
        for resource in version.get("resources") or ()
        if resource["scope"] == "Namespaced" and "patch" in (resource.get("verbs") or ())
    ]


def _served_type(group: str, version: str, resource: Obj) -> ResourceType:
    kind, short_names = resource["responseKind"]["kind"], resource.get("shortNames") or ()
    return ResourceType(group, version, kind, resource["resource"], short_names)
