"""Load a cluster's objects from files or its API server, for commands that need no manager."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pykueue.api import names
from pykueue.api.configuration import ConfigurationError
from pykueue.api.cron_jobs import CRON_JOB
from pykueue.api.kinds import WORKLOAD, AnyKind
from pykueue.api.manifests import MAX_BYTES
from pykueue.api.objects import Obj, dig
from pykueue.cli.connection import ClusterError, Connection
from pykueue.cli.object_names import ResourceType
from pykueue.cli.output import CommandError, warn
from pykueue.engine.engine import Engine
from pykueue.planning.applying import is_kueue_kind
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import ClusterFiles, PlanningError, documents_in
from pykueue.planning.in_memory_api import key_of
from pykueue.planning.missing_kinds import DISPENSABLE_KINDS, PLANNER_ROLE, Missing, full_name
from pykueue.planning.object_pruner import ObjectPruner

_SUFFIXES = (".yaml", ".yml", ".json")
_CLUSTER = "the cluster"
_GATES_FLAG = "--feature-gates="
_CONFIG_MAPS = "kueue-job-kinds", "kueue-manager-config"


@contextmanager
def user_errors() -> Iterator[None]:
    """Turn errors about the files or the Configuration into messages without a traceback."""
    try:
        yield
    except PlanningError as error:
        raise CommandError(*error.lines) from None
    except ConfigurationError as error:
        raise CommandError(*str(error).split("\n")) from None


def copy_from_files(files: Sequence[str], namespace: str | None = None) -> ClusterCopy:
    """Load the files into an engine, and run it until it has nothing more to do.

    `namespace` is given to the objects that name none.
    """
    with user_errors():
        copy = ClusterCopy(read_state(files), time.time(), namespace or "default")
    for note in copy.notes:
        warn(note)
    return copy


def read_cluster(
    connection: Connection, files: Sequence[str], configuration: str | None
) -> tuple[ClusterFiles, str]:
    """Return the objects of the files or else of the cluster, and the default namespace."""
    if not files:
        return capture(connection, configuration), connection.namespace
    state = read_state(files)
    if configuration:
        state.own_configuration = state.configuration
        read_state([configuration], state)
    return state, connection.chosen_namespace or "default"


def read_state(files: Sequence[str], state: ClusterFiles | None = None) -> ClusterFiles:
    """Read the objects of these files, and add them to `state` if one is given.

    As with kubectl, a folder stands for the manifests in it, and - for standard input.
    """
    state = state or ClusterFiles()
    for name in files:
        folder = Path(name)
        inside = sorted(p for p in folder.glob("*") if p.suffix in _SUFFIXES and p.is_file())
        found = [(str(p), _read(str(p))) for p in (inside if folder.is_dir() else [name])]
        if not any(documents for _, documents in found):
            raise PlanningError(f"{name} holds no objects. Is it the right path?")
        for source, documents in found:
            state.add(documents, "standard input" if source == "-" else source)
    return state


def _read(name: str) -> list[Obj]:
    if name == "-":
        return documents_in(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input")
    try:
        with open(name, "rb") as file:
            return documents_in(file.read(MAX_BYTES + 1), name)
    except OSError as error:
        raise PlanningError(f"cannot read {name}: {error.strerror}") from None


def capture(connection: Connection, configuration: str | None) -> ClusterFiles:
    """List every object that the manager would watch. This needs no manager, and writes nothing.

    `configuration` is the file of --config, which takes the place of the manager's ConfigMap.
    """
    state = ClusterFiles()
    _add_installation(connection, state)
    if configuration:
        state.own_configuration, state.configuration = state.configuration, None
        read_state([configuration], state)
        if state.configuration is None:
            raise PlanningError(f"{configuration} holds no Configuration. Check --config.")
    elif state.configuration is None:
        note = "the manager's ConfigMap cannot be read, so defaults are assumed"
        warn(f"{note}. Pass the manager's file with --config. {PLANNER_ROLE} may read it.")
    settings = state.settings()
    essentials = ObjectPruner(settings)
    # Workloads come last, so that none is older than its job or its pods.
    watched = dict.fromkeys([*Engine(settings).kinds, *DISPENSABLE_KINDS])
    kinds = sorted(watched, key=lambda each: each is WORKLOAD)
    for position, kind in enumerate(kinds):
        try:
            objects = _list_kind(connection, kind)
        except ClusterError as error:
            if error.status != 403:
                raise
            if kind is CRON_JOB:  # No decision about quota reads one.
                warn(f"CronJobs are left out, since you may not list them. {PLANNER_ROLE} may.")
                continue
            if kind in DISPENSABLE_KINDS:
                state.missing[kind] = Missing.FORBIDDEN
                continue
            others = [each for each in kinds[position + 1 :] if _is_forbidden(connection, each)]
            raise _missing_rights(error, [kind, *others]) from None
        if objects is None and kind in DISPENSABLE_KINDS:
            state.missing[kind] = Missing.NOT_SERVED
        state.add(_valid_essentials(objects or [], essentials), _CLUSTER)
    state.taken_at = time.time()
    return state


def _valid_essentials(objects: list[Obj], essentials: ObjectPruner) -> Iterator[Obj]:
    """Yield the part of each object that queueing reads, and warn about malformed objects.

    A field without a schema can contain anything, and one user's job must not stop the command.
    """
    for obj in objects:
        kept, faults = essentials.prune(obj)
        # A Workload may have quota reserved, so it stays if the rest of it is sound.
        stays = not faults or (is_kueue_kind(obj) and not essentials.prune(kept)[1])
        if faults:
            name = "/".join(filter(None, key_of(obj)))
            warn(
                f"{obj['kind']} {name}: {faults[0]}. {'The field' if stays else 'It'} is left out."
            )
        if stays:
            yield kept


def _add_installation(connection: Connection, state: ClusterFiles) -> None:
    """Add the Configuration, declared job kinds and feature gates that the manager runs with."""
    selector = {"fieldSelector": "metadata.name=kueue-controller-manager"}
    manager = next(iter(_list_if_allowed(connection, "/apis/apps/v1/deployments", selector)), None)
    namespace = dig(manager, "metadata", "namespace") or "kueue-system"
    pod = dig(manager, "spec", "template", "spec") or {}
    # Kustomize adds a hash to the names of ConfigMaps and leaves the earlier ones behind, so only
    # those that the manager mounts count.
    mounted = {dig(volume, "configMap", "name") for volume in pod.get("volumes", ())}
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    # The planner's role may list only those of certain names.
    config_maps = _list_if_allowed(connection, path, {}) or [
        each
        for name in (sorted(filter(None, mounted)) if manager else _CONFIG_MAPS)
        for each in _list_if_allowed(connection, path, {"fieldSelector": f"metadata.name={name}"})
    ]
    for each in sorted(config_maps, key=lambda each: each["metadata"]["creationTimestamp"]):
        if manager is None or each["metadata"]["name"] in mounted:
            state.add([each], _CLUSTER)
    state.items.clear()  # the ConfigMaps with neither a Configuration nor job kinds
    if state.configuration:
        state.configuration.obj.setdefault("namespace", namespace)
    flags = [flag for each in pod.get("containers", ()) for flag in each.get("args", ())]
    gates = (flag.removeprefix(_GATES_FLAG) for flag in flags if flag.startswith(_GATES_FLAG))
    state.feature_gates = ",".join(gates)
    if not state.job_kinds and any(flag.startswith("--job-kinds") for flag in flags):
        warn(
            "the ConfigMap of the manager's --job-kinds cannot be read, so jobs of those kinds "
            f"count only by their Workloads. That takes the right to list it in {namespace}."
        )


def _list_if_allowed(connection: Connection, path: str, params: dict[str, str]) -> list[Obj]:
    """List objects, or return none if the user lacks the right to."""
    try:
        return list(connection.list(path, params))
    except ClusterError as error:
        if error.status != 403:
            raise
        return []


def _is_forbidden(connection: Connection, kind: AnyKind) -> bool:
    """Return whether the user may not list a kind. This reads one page at most."""
    try:
        next(iter(connection.list(ResourceType.of(kind).path(""))), None)
    except ClusterError as error:
        return error.status == 403
    return False


def _missing_rights(first: ClusterError, kinds: Sequence[AnyKind]) -> ClusterError:
    """Return the error that names every kind that the user may not list, and the role for it."""
    listed = ", ".join(sorted(map(full_name, kinds)))
    return ClusterError(
        f"{first.message}\nYou lack the right to list these in all namespaces: {listed}.\n"
        f"An admin can grant that with: kubectl create clusterrolebinding NAME "
        f"--clusterrole={PLANNER_ROLE} --user=USER\n"
        "To learn whether a job could ever start, kubectl apply --dry-run=server is enough.",
        403,
    )


def _list_kind(connection: Connection, kind: AnyKind) -> list[Obj] | None:
    """List all objects of a kind, or return None if it is not served.

    Kueue's own kinds are also tried as v1beta1, which is all that an older Kueue serves.
    """
    for version in (kind.version, "v1beta1") if kind.group == names.GROUP else (kind.version,):
        try:
            return list(connection.list(ResourceType.of(kind)._replace(version=version).path("")))
        except ClusterError as error:
            if error.status != 404:
                raise
    return None
