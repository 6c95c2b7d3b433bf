"""Set and remove the pause annotation for `pause` and `resume`, with no right but `patch`."""

from collections.abc import Sequence

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj, dig
from pykueue.cli.answers import FromManager
from pykueue.cli.connection import ClusterError, Connection
from pykueue.cli.object_names import NamedObject, resolve, served_types, split_object_names
from pykueue.cli.output import one_line, print_data, say

_FIELD_MANAGER = {"fieldManager": "pykueue-pause"}


def set_paused(
    connection: Connection, words: Sequence[str], paused: bool, output: str | None
) -> None:
    """Pause or resume the jobs that `words` name, and print the result.

    A job that fails does not stop the others, but makes the command exit with 1.
    """
    objects, changed = resolve(split_object_names(words), served_types(connection)), []
    for named in objects:
        try:
            job, outcome = _set_paused(connection, named, paused)
        except ClusterError as error:
            error.show()
            continue
        changed.append(job)
        if not output:
            say(f"{named} {outcome}")
    if output and changed:
        listed = {"apiVersion": "v1", "kind": "List", "items": changed}
        print_data(changed[0] if len(objects) == 1 else listed, output)
    if len(changed) < len(objects):
        raise SystemExit(1)


def _set_paused(connection: Connection, named: NamedObject, paused: bool) -> tuple[Obj, str]:
    """Pause or resume one job. Return the job, and the words that say what happened to it."""
    path = named.type.path(connection.namespace, named.name)
    job = connection.patch(path, {}, {"dryRun": "All"})  # a read that needs no `get`
    was_paused = dig(job, "metadata", "annotations", names.PAUSED_ANNOTATION) == "true"
    if paused or not was_paused:
        _require_queued(named, job)
    if paused:
        _require_queued_kind(connection, named)
    if was_paused == paused:
        return job, "is already paused" if paused else "is not paused"
    annotations = {names.PAUSED_ANNOTATION: "true" if paused else None}
    change = {"metadata": {"uid": job["metadata"]["uid"], "annotations": annotations}}
    return connection.patch(path, change, _FIELD_MANAGER), "paused" if paused else "resumed"


def _require_queued_kind(connection: Connection, named: NamedObject) -> None:
    """Raise `ClusterError` if the manager says that it does not queue this kind.

    Any other failure is ignored, so that pausing needs neither the manager nor the right to ask it.
    """
    try:
        FromManager(connection).explanation(named, connection.namespace)
    except ClusterError as error:
        if error.status == 400:
            raise ClusterError(f"{named} cannot be paused: {error.message}") from None


def _require_queued(named: NamedObject, job: Obj) -> None:
    """Raise `ClusterError`, with a remedy, for a Workload or an object without a queue label."""
    metadata = job["metadata"]
    owners = [f"{o['kind'].lower()}/{o['name']}" for o in metadata.get("ownerReferences") or ()]
    instead = f"Name its owner, {one_line(owners[0])}." if owners else ""
    if (named.type.group, named.type.kind) == (WORKLOAD.group, WORKLOAD.name):
        instead = instead or "It has no job, so set its spec.active."
        raise ClusterError(f"{named} is a Workload, and only jobs are paused. {instead}")
    if not dig(metadata, "labels", names.QUEUE_LABEL):
        raise ClusterError(
            f"{named} has no label {names.QUEUE_LABEL}, so pykueue does not start or stop it. "
            + (instead or "Put it in a queue first.")
        )
