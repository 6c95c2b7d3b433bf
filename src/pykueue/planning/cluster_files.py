"""What files say about a cluster: a snapshot, a dump, plain manifests, or any mix of them.

`ClusterFiles` sorts documents into API objects, the Configuration and JobKind declarations, and can
write them out again as a snapshot. It reads no file itself: the command line does that.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.configuration import ConfigurationError
from pykueue.api.configuration.loading import only_configuration, parse_configuration
from pykueue.api.faults import Fault
from pykueue.api.job_kinds import parse_declarations
from pykueue.api.kinds import DEVICE_KINDS, AnyKind
from pykueue.api.manifests import ManifestError, objects_in, read_manifests
from pykueue.api.objects import Obj, dig, without_blanks
from pykueue.api.provisioning import PROVISIONING_KINDS, PROVISIONING_REQUEST_CONFIG
from pykueue.api.settings import Settings
from pykueue.api.syntax import quoted
from pykueue.api.times import format_time, parse_time, read_time
from pykueue.integrations.kinds.declared import value_at
from pykueue.integrations.kinds.trainjob.runtimes import RUNTIME_KINDS
from pykueue.integrations.registry import built_in_frameworks, undeclarable_frameworks
from pykueue.planning.missing_kinds import Missing, describe_missing, full_name, missing_from
from pykueue.planning.object_pruner import ObjectPruner
from pykueue.planning.pruning import TEXT, TIME, Fields, MapOf, pruned
from pykueue.planning.redaction import queueing_settings, without_messages

SNAPSHOT_VERSION = "pykueue/v1"
CONFIGURATION_KEY, JOB_KINDS_KEY = "controller_manager_config.yaml", "job-kinds.yaml"

_SNAPSHOT_HEADER = Fields("takenAt", takenAt=TIME, featureGates=TEXT, leftOut=MapOf(TEXT))


class PlanningError(ValueError):
    """The input cannot be planned on. The message is for the user.

    `lines` keeps the message's own lines apart. A line break within one of them comes from the
    input, and should be escaped when it is shown.
    """

    def __init__(self, *lines: str) -> None:
        super().__init__("\n".join(lines))
        self.lines = lines


class SourcedObject(NamedTuple):
    """An object, with the name of the file that it came from."""

    obj: Obj
    source: str

    @property
    def is_stored(self) -> bool:
        """Whether the object came from a cluster, and so has passed its defaults and webhooks."""
        return bool(self.obj["metadata"].get("uid"))

    def fault(self, cause: object) -> PlanningError:
        """Return an error that names the file and the object, followed by `cause`."""
        metadata = self.obj["metadata"]
        name = quoted(metadata.get("name") or metadata.get("generateName"))
        return PlanningError(f"{self.source}: {self.obj['kind']} {name} {cause}")


@dataclass
class ClusterFiles:
    """The contents of all the files that describe one cluster."""

    items: list[SourcedObject] = field(default_factory=list)
    configuration: SourcedObject | None = None
    feature_gates: str = ""  # the value of the manager's --feature-gates
    job_kinds: list[Obj] = field(default_factory=list)  # JobKind declarations, not yet checked
    taken_at: float | None = None  # set by a snapshot
    missing: dict[AnyKind, Missing] = field(default_factory=dict)
    # The Configuration that the manager runs with, where another has been put in its place.
    own_configuration: SourcedObject | None = None

    def add(self, documents: Iterable[Obj], source: str) -> None:
        """Add the documents of one file, unpacking snapshots and the manager's ConfigMaps.

        A later Configuration replaces an earlier one.
        """
        for obj in documents:
            group = obj["apiVersion"].partition("/")[0]
            if (group, obj["kind"]) == ("pykueue", "Snapshot"):
                self._add_snapshot(obj, source)
            elif (group, obj["kind"]) == ("pykueue", "JobKind"):
                if obj not in self.job_kinds:
                    self.job_kinds.append(obj)
            elif group == "config.kueue.x-k8s.io":
                self.configuration = SourcedObject(obj, source)
                if "featureGates" in obj:
                    self.feature_gates = ""  # the field and the flag cannot go together
            elif obj["kind"] == "ConfigMap" and (embedded := list(_embedded(obj, source))):
                self.add(embedded, source)
            else:
                self.items.append(checked_item(obj, source))

    def settings(self) -> Settings:
        """Return the engine's settings, or raise PlanningError.

        Without a Configuration, the defaults apply, with every built-in kind of job enabled.
        """
        document: Obj = {}
        source = self.configuration.source if self.configuration else "the files"
        try:
            if self.configuration:
                document = only_configuration([self.configuration.obj], source)
            settings = parse_configuration(document, source, self.feature_gates).settings()
            declared = parse_declarations(self.job_kinds, source, undeclarable_frameworks())
        except ConfigurationError as error:
            raise PlanningError(*str(error).split("\n")) from None
        if not self.configuration:
            settings = replace(settings, frameworks=tuple(sorted(built_in_frameworks())))
        return replace(settings, job_kinds=declared)

    def missing_kinds(self) -> Mapping[AnyKind, Missing]:
        """Return the kinds that the cluster may have, and the files lack.

        A dump does not say. It is taken to lack the kinds of DRA if it has none of them, and so too
        the runtimes of its TrainJobs. An active check shows that its config has been left out.
        """
        if self.taken_at is not None:
            return self.missing
        stored = [item.obj for item in self.items if item.is_stored]
        have, lacking = {item.obj["kind"] for item in self.items}, list[AnyKind]()
        is_dump = any(obj["kind"] == "Workload" for obj in stored)
        if is_dump and have.isdisjoint(kind.name for kind in DEVICE_KINDS):
            lacking += DEVICE_KINDS
        if any(obj["kind"] == "TrainJob" for obj in stored):
            lacking += (kind for kind in RUNTIME_KINDS if kind.name not in have)
        has_active_check = any(map(_is_active_provisioning_check, stored))
        if has_active_check and PROVISIONING_REQUEST_CONFIG.name not in have:
            lacking += (kind for kind in PROVISIONING_KINDS if kind.name not in have)
        return dict.fromkeys(lacking, Missing.NOT_SAVED)

    def notes(self) -> list[str]:
        """Say which kinds are missing, of those that matter in this cluster."""
        has_checks = any(_is_provisioning_check(item.obj) for item in self.items)
        has_mappings = bool(self.settings().device_mappings)
        missing = self.missing_kinds()
        return [*describe_missing(missing, has_devices=has_mappings, has_provisioning=has_checks)]

    def start_time(self, now: float) -> float:
        """Return the time at which a copy of the cluster starts.

        That is when the snapshot was taken, or else the last change in a dump, so that no time
        limit has run out since. For plain manifests it is `now`.
        """
        stored = [item.obj for item in self.items if item.is_stored]
        if self.taken_at is None:
            return max((moment for obj in stored for moment in _times(obj)), default=now)
        # The clock of whoever took the snapshot may lag, and new work must come after all of it.
        workloads = (obj for obj in stored if obj["kind"] == "Workload")
        return max([self.taken_at, *(moment for obj in workloads for moment in _times(obj))])

    def to_snapshot(self, now: float) -> Obj:
        """Return everything as one Snapshot object, pruned and redacted."""
        pruner = ObjectPruner(self.settings())
        items = [without_messages(pruner.prune(item.obj)[0]) for item in self.items]
        if self.configuration:
            items.insert(0, queueing_settings(self.configuration.obj))
        header: Obj = {"apiVersion": SNAPSHOT_VERSION, "kind": "Snapshot"}
        header["takenAt"] = format_time(now)
        gates = without_blanks({"featureGates": self.feature_gates})
        header["leftOut"] = {full_name(kind): cause.value for kind, cause in self.missing.items()}
        return header | gates | {"items": [*self.job_kinds, *items]}

    def _add_snapshot(self, snapshot: Obj, source: str) -> None:
        if snapshot["apiVersion"] != SNAPSHOT_VERSION:
            raise PlanningError(
                f"{source} is a snapshot of format {quoted(snapshot['apiVersion'])}, and this "
                f"pykueue reads {SNAPSHOT_VERSION}. Upgrade pykueue."
            )
        header, faults = pruned(snapshot, _SNAPSHOT_HEADER)
        if not isinstance(items := snapshot.get("items"), list):
            faults.append(Fault("items", f"must be a list, but is {quoted(items)}"))
        if faults:
            raise PlanningError(
                f"{source}: the Snapshot is malformed: {faults[0]}. Take another, or mend it."
            )
        with _as_planning_error():
            self.add(objects_in({"kind": "List", "items": items}, source), source)
        self.taken_at = parse_time(header["takenAt"])
        self.feature_gates = header.get("featureGates", "")
        self.missing = missing_from(header.get("leftOut"))


def documents_in(data: bytes, source: str) -> list[Obj]:
    """Return the objects in a file's data, or raise PlanningError."""
    with _as_planning_error():
        return read_manifests(data, source)


@contextlib.contextmanager
def _as_planning_error() -> Iterator[None]:
    try:
        yield
    except ManifestError as error:
        raise PlanningError(str(error)) from None


def checked_item(obj: Obj, source: str) -> SourcedObject:
    """Pair an object with its source, or raise PlanningError if it has no usable name."""
    metadata = obj.get("metadata")
    if obj["kind"] == "Kustomization":
        raise PlanningError(f"{source} is a Kustomization. Pipe in `kubectl kustomize` with -.")
    name = isinstance(metadata, dict) and (metadata.get("name") or metadata.get("generateName"))
    if name and not isinstance(name, str):
        raise PlanningError(
            f"{source}: a {obj['kind']} has the metadata.name {quoted(name)}. Put it in quotes."
        )
    if not name:
        raise PlanningError(
            f"{source}: a {obj['kind']} has no metadata.name. Give it one, as text."
        )
    return SourcedObject(obj, source)


def _is_provisioning_check(obj: Obj) -> bool:
    controller = value_at(obj, "spec.controllerName") if obj["kind"] == "AdmissionCheck" else None
    return bool(controller == names.PROVISIONING_REQUEST_CONTROLLER)


def _is_active_provisioning_check(obj: Obj) -> bool:
    conditions = value_at(obj, "status.conditions") if _is_provisioning_check(obj) else None
    return isinstance(conditions, list) and any(value_at(c, "status") == "True" for c in conditions)


def _embedded(config_map: Obj, source: str) -> Iterator[Obj]:
    """Yield the Configuration and the JobKind declarations that a ConfigMap contains."""
    data = config_map.get("data")
    if not isinstance(data, dict):
        return
    for key in (CONFIGURATION_KEY, JOB_KINDS_KEY):
        if isinstance(text := dig(data, key), str):
            yield from documents_in(text.encode(), f"{source}, {key}")


def _times(obj: Obj) -> Iterator[float]:
    """Yield when an object was created, and when each of its conditions changed.

    A time that cannot be read is skipped here, and reported when the object is loaded.
    """
    conditions = value_at(obj, "status.conditions")
    listed = conditions if isinstance(conditions, list) else ()
    changes = (value_at(condition, "lastTransitionTime") for condition in listed)
    for value in obj["metadata"].get("creationTimestamp"), *changes:
        with contextlib.suppress(ValueError):
            yield parse_time(read_time(value))
