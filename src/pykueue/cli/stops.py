"""Find out which deactivations keep jobs stopped, and which of them `resume` can undo.

The Workloads are the record. Someone who may not list them gets the same facts, a moment later,
from the annotations that the manager keeps on each job.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import Obj
from pykueue.api.records.meta import Meta
from pykueue.api.records.workload import DEACTIVATION_TARGET, LIMIT_CAUSES, Workload
from pykueue.api.resuming import listed_stops
from pykueue.cli.connection import ClusterError, Connection
from pykueue.cli.object_names import ResourceType
from pykueue.cli.output import one_line

_JOBS_IN_A_REQUEST = 100  # Their UIDs go in the URL.


class Stops(NamedTuple):
    """The deactivations of one job's Workloads."""

    resumable: frozenset[str] = frozenset()  # the IDs of those that its owner may undo
    obstacle: str | None = None  # why the job stays stopped even then, as whole sentences


def find_stops(connection: Connection, jobs: Sequence[Obj]) -> dict[str, Stops]:
    """Return the stops of each of these jobs of the connection's namespace, by the job's UID."""
    metas = [Meta.parse(job) for job in jobs]
    workloads = _list_workloads(connection, [meta.uid for meta in metas])
    return {
        meta.uid: _from_workloads(found) if (found := workloads.get(meta.uid)) else _from_job(meta)
        for meta in metas
    }


def _list_workloads(connection: Connection, uids: Sequence[str]) -> dict[str, list[Workload]]:
    """Return the current Workloads by their job's UID, or none if they may not be listed."""
    path, found = ResourceType.of(WORKLOAD).path(connection.namespace), defaultdict(list)
    try:
        for start in range(0, len(uids), _JOBS_IN_A_REQUEST):
            values = ",".join(uids[start : start + _JOBS_IN_A_REQUEST])
            listed = connection.list(
                path, {"labelSelector": f"{names.JOB_UID_LABEL} in ({values})"}
            )
            for workload in map(Workload.parse, listed):
                if not (workload.is_finished or workload.meta.deleting):
                    found[workload.meta.labels[names.JOB_UID_LABEL]].append(workload)
    except ClusterError as error:
        if error.status not in (403, 404):
            raise
    return found


def _from_workloads(workloads: Sequence[Workload]) -> Stops:
    resumable = frozenset(filter(None, (each.resumable_stop for each in workloads)))
    return Stops(resumable, next(filter(None, map(_obstacle, workloads)), None))


def _obstacle(workload: Workload) -> str | None:
    name, cause = workload.meta.name, workload.deactivation_cause
    if workload.active:
        is_marked = workload.is_true(DEACTIVATION_TARGET)
        return "It is being deactivated just now: try again in a moment." if is_marked else None
    if workload.resumable_stop:
        return None
    if cause is None or cause in LIMIT_CAUSES:
        return f"Its Workload {name} is kept deactivated, and only an admin can reactivate it."
    detail = one_line(workload.deactivation_detail or cause)
    return f"Its Workload {name} is deactivated due to {detail}. Only an admin can reactivate it."


def _from_job(job: Meta) -> Stops:
    resumable = listed_stops(job, names.RESUMABLE_ANNOTATION)
    records = [
        value
        for key, value in job.annotations.items()
        if key.startswith(names.DEACTIVATED_ANNOTATION) and value.startswith(f"{job.name}/")
    ]
    # A job that was copied or restored has annotations about another job's Workload at first.
    own = resumable if f"{job.name}/{job.uid}" in records else frozenset()
    lasting = "Its Workload is deactivated, and only an admin can reactivate it."
    return Stops(own, lasting if len(records) > len(own) else None)
