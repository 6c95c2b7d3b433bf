"""Carry out `pause` and `resume`. Each is one merge patch of a job, and needs only `patch`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import click

from pykueue.api import json_text, names
from pykueue.api.cron_jobs import CRON_JOB
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj, dig, merged
from pykueue.api.records.meta import Meta
from pykueue.api.resuming import resume_patch
from pykueue.cli.answers import FromManager
from pykueue.cli.connection import ClusterError, Connection
from pykueue.cli.object_names import NamedObject, resolve, served_types, split_object_names
from pykueue.cli.output import one_line, print_data, say, warn
from pykueue.cli.selection import selected_jobs
from pykueue.cli.stops import find_stops

_FIELD_MANAGER = {"fieldManager": "pykueue-pause"}
_ENDINGS = ("Complete", "Completed", "Succeeded", "Failed", "FailureTarget")

all_option = click.option(
    "--all", "everything", is_flag=True, help="Select every queued job of the namespace."
)


class Targets(NamedTuple):
    """The jobs that the command's arguments name or select."""

    jobs: list[tuple[NamedObject, Obj]]
    unread: int  # how many were named and could not be read, which has been reported
    is_one_name: bool


def find_targets(
    connection: Connection, words: Sequence[str], selector: str | None, everything: bool
) -> Targets:
    """Read the jobs that are named, or list those that are selected and have not ended."""
    if selector and everything:
        raise click.UsageError("Give either -l or --all.")
    if not (selector or everything):
        if not words:
            raise click.UsageError("Name a job, as in job/train, or select some with -l or --all.")
        return _read_named(connection, words)
    if everything and (len(words) > 1 or any("/" in word for word in words)):
        raise click.UsageError("Give either names or --all. With --all, give one TYPE or none.")
    selected = selected_jobs(connection, words, selector or "", served_types(connection))
    jobs = [(named, job) for named, job in selected if not _has_ended(job)]
    if not jobs:
        warn(
            f"no unfinished job with a queue label is selected in namespace {connection.namespace}."
        )
    return Targets(jobs, unread=0, is_one_name=False)


def _read_named(connection: Connection, words: Sequence[str]) -> Targets:
    objects = resolve(split_object_names(words), served_types(connection))
    jobs: list[tuple[NamedObject, Obj]] = []
    for named in objects:
        if _is_cron_job(named):  # It is refused anyway, and the batch roles may not patch it.
            jobs.append((named, {"metadata": {}}))
            continue
        try:
            path = named.type.path(connection.namespace, named.name)
            # An empty dry run is a read that needs no `get`.
            jobs.append((named, connection.patch(path, {}, {"dryRun": "All"})))
        except ClusterError as error:
            error.show()
    return Targets(jobs, unread=len(objects) - len(jobs), is_one_name=len(objects) == 1)


def pause_jobs(connection: Connection, targets: Targets, output: str | None) -> None:
    """Pause the jobs, and print the result."""
    queued_kinds = set()

    def pause(named: NamedObject, job: Obj) -> tuple[Obj, str]:
        _refuse_cron_job(named, connection.namespace, suspend=True)
        _require_queued(named, job)
        if (kind := (named.type.group, named.type.kind)) not in queued_kinds:
            _require_queued_kind(connection, named)
            queued_kinds.add(kind)
        if _is_paused(job):
            return job, "is already paused"
        change = {"metadata": {"annotations": {names.PAUSED_ANNOTATION: "true"}}}
        return _patch(connection, named, job, change), "paused"

    # Those that wait go first, or they would start on the quota that the others release.
    # Elastic jobs come next, since they could grow on it.
    in_order = sorted(
        targets.jobs,
        key=lambda target: (not _is_waiting(target[1]), not Meta.parse(target[1]).is_elastic),
    )
    _for_each(targets._replace(jobs=in_order), pause, output)


def resume_jobs(connection: Connection, targets: Targets, output: str | None) -> None:
    """Undo each job's pause and its stop for a limit, and print the result."""
    stops_by_uid = find_stops(
        connection, [job for named, job in targets.jobs if not _is_cron_job(named)]
    )

    def resume(named: NamedObject, job: Obj) -> tuple[Obj, str]:
        _refuse_cron_job(named, connection.namespace, suspend=False)
        paused, stops = _is_paused(job), stops_by_uid[job["metadata"]["uid"]]
        if _has_ended(job) and dig(job, "metadata", "annotations", names.DEACTIVATED_ANNOTATION):
            raise ClusterError(f"{named} has ended, and cannot run again. Submit it anew.")
        outcome = "resumed" if paused or stops.resumable else "is not paused"
        if paused or stops.resumable:
            job = _patch(connection, named, job, resume_patch(stops.resumable, paused=paused))
        elif not stops.obstacle:
            _require_queued(named, job)
        if stops.obstacle:
            state = "is resumed only in part" if stops.resumable else "stays stopped"
            unpaused = ", though it is no longer paused" if paused else ""
            raise ClusterError(f"{named} {state}{unpaused}. {stops.obstacle}")
        return job, outcome

    _for_each(targets, resume, output)


def _for_each(
    targets: Targets, act: Callable[[NamedObject, Obj], tuple[Obj, str]], output: str | None
) -> None:
    """Act on each job, and print it or the words that say what happened to it.

    A job that fails does not stop the others, but makes the command exit with 1.
    """
    done = []
    for named, job in targets.jobs:
        try:
            changed, outcome = act(named, job)
        except ClusterError as error:
            error.show()
            continue
        done.append(changed)
        if not output:
            say(f"{named} {outcome}")
    failed = targets.unread or len(done) < len(targets.jobs)
    if output and (done or not failed):
        listed = {"apiVersion": "v1", "kind": "List", "items": done}
        print_data(done[0] if targets.is_one_name else listed, output)
    if failed:
        raise SystemExit(1)


def _patch(connection: Connection, named: NamedObject, job: Obj, change: Obj) -> Obj:
    """Patch the very job that was read, and not a new one of the same name."""
    path = named.type.path(connection.namespace, named.name)
    identity = {"metadata": {"uid": job["metadata"]["uid"]}}
    return connection.patch(path, merged(change, identity), _FIELD_MANAGER)


def _is_paused(job: Obj) -> bool:
    return bool(dig(job, "metadata", "annotations", names.PAUSED_ANNOTATION) == "true")


def _is_waiting(job: Obj) -> bool:
    paths = ("suspend",), ("runPolicy", "suspend"), ("schedulingGates",)
    return any(dig(job, "spec", *path) for path in paths)


def _has_ended(job: Obj) -> bool:
    """Return whether the job's status says, in the words of a built-in kind, that it has ended."""
    status = job.get("status") or {}
    states = [
        each.get("type") for each in status.get("conditions") or () if each["status"] == "True"
    ]
    states += [status.get("phase"), status.get("jobDeploymentStatus")]
    return any(state in _ENDINGS for state in states)


def _refuse_cron_job(named: NamedObject, namespace: str, *, suspend: bool) -> None:
    """Raise `ClusterError`, with what to do instead, for a CronJob."""
    if _is_cron_job(named):
        aim = "keep it from making Jobs" if suspend else "let it make Jobs again"
        patch = json_text.encode({"spec": {"suspend": suspend}}).decode()
        raise ClusterError(
            f"{named} is not queued itself. Its Jobs are, by the labels of its jobTemplate: "
            "name one of those, as in job/NAME. "
            f"To {aim}, run: kubectl patch {named} -n {namespace} -p '{patch}'"
        )


def _is_cron_job(named: NamedObject) -> bool:
    return (named.type.group, named.type.kind) == (CRON_JOB.group, CRON_JOB.name)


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
