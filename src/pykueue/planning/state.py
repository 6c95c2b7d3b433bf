"""What files say about a cluster: a snapshot, a dump, plain manifests, or any mix of them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import orjson

from pykueue.api.configuration import ConfigurationError
from pykueue.api.configuration.loading import only_configuration, parse_configuration
from pykueue.api.job_kinds import parse_declarations
from pykueue.api.manifests import ManifestError, read_manifests
from pykueue.api.objects import Obj, dig, without_blanks
from pykueue.api.settings import Settings
from pykueue.api.times import format_time, parse_time
from pykueue.api.validation.scalars import scalar_fault
from pykueue.api.validation.syntax import quoted
from pykueue.integrations.registry import built_in_frameworks
from pykueue.planning.redaction import redacted

SNAPSHOT_VERSION = "pykueue/v1"
CONFIGURATION_KEY, JOB_KINDS_KEY = "controller_manager_config.yaml", "job-kinds.yaml"


class PlanningError(ValueError):
    """Its message is for the user."""


class Item(NamedTuple):
    obj: Obj
    source: str

    @property
    def is_stored(self) -> bool:
        """It was read from a cluster, and has been through its defaults and webhooks."""
        return bool(self.obj["metadata"].get("uid"))

    def fault(self, cause: object) -> PlanningError:
        metadata = self.obj["metadata"]
        name = quoted(metadata.get("name") or metadata.get("generateName"))
        return PlanningError(f"{self.source}: {self.obj['kind']} {name} {cause}")


@dataclass
class State:
    items: list[Item] = field(default_factory=list)
    configuration: Item | None = None
    feature_gates: str = ""  # the manager's flag
    job_kinds: list[Obj] = field(default_factory=list)
    taken_at: float | None = None

    def add(self, documents: Iterable[Obj], source: str) -> None:
        """A later Configuration replaces an earlier one."""
        for obj in documents:
            group = obj["apiVersion"].partition("/")[0]
            if (group, obj["kind"]) == ("pykueue", "Snapshot"):
                self._add_snapshot(obj, source)
            elif (group, obj["kind"]) == ("pykueue", "JobKind"):
                self.job_kinds += [] if obj in self.job_kinds else [obj]
            elif group == "config.kueue.x-k8s.io":
                self.configuration = Item(obj, source)
                self.feature_gates = "" if "featureGates" in obj else self.feature_gates
            elif obj["kind"] == "ConfigMap" and (embedded := list(_embedded(obj, source))):
                self.add(embedded, source)
            else:
                self.items.append(checked_item(obj, source))

    def settings(self) -> Settings:
        """Without a Configuration, the defaults, with every kind that is built in."""
        document: Obj = {"integrations": {"frameworks": sorted(built_in_frameworks())}}
        source = self.configuration.source if self.configuration else "the files"
        try:
            if self.configuration:
                document = only_configuration([self.configuration.obj], source)
            settings = parse_configuration(document, source, self.feature_gates).settings()
            declared = parse_declarations(self.job_kinds, source, built_in_frameworks())
        except ConfigurationError as error:
            raise PlanningError(str(error)) from None
        return replace(settings, job_kinds=declared)

    def declared_fields(self) -> frozenset[str]:
        return frozenset(re.findall(r"[\w-]+", orjson.dumps(self.job_kinds).decode()))

    def moment(self, now: float) -> float:
        """A dump is judged as of its last change, so that no time limit has run out since."""
        times = (
            parse_time(text)
            for item in self.items
            for text in _times(item.obj)
            if not scalar_fault("time", text)
        )
        return self.taken_at or max(times, default=now)

    def to_snapshot(self, now: float) -> Obj:
        needed = self.declared_fields()
        items = [redacted(item.obj, needed) for item in self.items]
        if self.configuration:
            # MultiKueue's section has no effect, and can hold commands and credentials.
            items.insert(0, {k: v for k, v in self.configuration.obj.items() if k != "multiKueue"})
        header = {"apiVersion": SNAPSHOT_VERSION, "kind": "Snapshot", "takenAt": format_time(now)}
        gates = without_blanks({"featureGates": self.feature_gates})
        return header | gates | {"items": [*self.job_kinds, *items]}

    def _add_snapshot(self, snapshot: Obj, source: str) -> None:
        if snapshot["apiVersion"] != SNAPSHOT_VERSION:
            raise PlanningError(
                f"{source} is a snapshot of format {quoted(snapshot['apiVersion'])}, and this "
                f"pykueue reads {SNAPSHOT_VERSION}. Upgrade pykueue."
            )
        items, gates = snapshot.get("items"), snapshot.get("featureGates") or ""
        whole = isinstance(items, list) and isinstance(gates, str)
        if not whole or scalar_fault("time", snapshot.get("takenAt")):
            raise PlanningError(
                f"{source} is a snapshot without its takenAt or items. Take another."
            )
        as_list = {"apiVersion": "v1", "kind": "List", "items": items}
        self.add(documents_in(orjson.dumps(as_list), source), source)
        self.taken_at, self.feature_gates = parse_time(snapshot["takenAt"]), gates


def documents_in(data: bytes, source: str) -> list[Obj]:
    try:
        return read_manifests(data, source)
    except ManifestError as error:
        raise PlanningError(str(error)) from None


def checked_item(obj: Obj, source: str) -> Item:
    metadata = obj.get("metadata")
    if obj["kind"] == "Kustomization":
        raise PlanningError(f"{source} is a Kustomization. Pipe in `kubectl kustomize` with -.")
    name = isinstance(metadata, dict) and (metadata.get("name") or metadata.get("generateName"))
    if not (name and isinstance(name, str)):
        raise PlanningError(
            f"{source}: a {obj['kind']} has no metadata.name. Give it one, as text."
        )
    return Item(obj, source)


def _embedded(config_map: Obj, source: str) -> Iterator[Obj]:
    data = config_map.get("data")
    for key in (CONFIGURATION_KEY, JOB_KINDS_KEY) if isinstance(data, dict) else ():
        if isinstance(text := dig(data, key), str):
            yield from documents_in(text.encode(), f"{source}, {key}")


def _times(obj: Obj) -> Iterator[str]:
    if obj["metadata"].get("uid"):
        yield obj["metadata"].get("creationTimestamp")
        status = obj.get("status")
        conditions = status.get("conditions") if isinstance(status, dict) else None
        for each in conditions if isinstance(conditions, list) else ():
            yield each.get("lastTransitionTime", "") if isinstance(each, dict) else ""
