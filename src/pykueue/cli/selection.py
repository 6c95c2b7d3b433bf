"""Find the jobs that `-l` selects by listing them, for commands that must work without a manager.

The labels are the jobs' own. A Workload does not carry them.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import click

from pykueue.api import names
from pykueue.api.objects import Obj
from pykueue.api.records.meta import Meta
from pykueue.cli.connection import ClusterError, Connection
from pykueue.cli.object_names import NamedObject, ResourceType, find_type
from pykueue.cli.output import warn


def selected_types(words: Sequence[str], types: Sequence[ResourceType]) -> list[ResourceType]:
    """Return the types that the arguments beside -l name, as in `jobs` or `jobs,deployments`."""
    if len(words) > 1 or any("/" in word for word in words):
        raise click.UsageError("Give either names or -l. With -l, give one TYPE or none.")
    return [find_type(each, types) for word in words for each in word.split(",")]


def describe_scope(namespace: str, selector: str | None = None) -> str:
    """Say where jobs were looked for, as in "in the namespace vision with the labels sweep=lr"."""
    where = f"in the namespace {namespace}" if namespace else "in any namespace"
    return f"{where} with the labels {selector}" if selector else where


def selected_jobs(
    connection: Connection, words: Sequence[str], selector: str, types: Sequence[ResourceType]
) -> Iterator[tuple[NamedObject, Obj]]:
    """Yield the name and the body of each job in the namespace that has a queue and matches.

    `words` are the command's arguments, and `types` are those that the cluster serves. With no
    argument, every built-in kind is listed. A pod or a job that another job has created is left
    out, since it often has the labels of that job.
    """
    named = selected_types(words, types)
    params = {"labelSelector": ",".join(filter(None, (names.QUEUE_LABEL, selector.strip())))}
    forbidden = []
    for each in named or _queued_types(types):
        try:
            for job in connection.list(each.path(connection.namespace), params):
                if not _is_child(job):
                    yield NamedObject(each, job["metadata"]["name"]), job
        except ClusterError as error:
            if named or error.status != 403:
                raise
            forbidden.append(each.plural)
    if forbidden:
        warn(f"you may not list {', '.join(forbidden)} here, so -l selects none of them.")


def _queued_types(types: Sequence[ResourceType]) -> list[ResourceType]:
    """Return the preferred version of each built-in kind that is served."""
    found: dict[tuple[str, str], ResourceType] = {}
    for each in types:
        if (each.kind, each.group) in _built_in_kinds():
            found.setdefault((each.kind, each.group), each)
    return list(found.values())


def _is_child(job: Obj) -> bool:
    owner = Meta.parse(job, bare=True).controller
    parents = _built_in_kinds() | {("ReplicaSet", "apps")}
    return owner is not None and (owner.kind, owner.group) in parents


@cache
def _built_in_kinds() -> frozenset[tuple[str, str]]:
    """Return each kind with its group. The Configuration is slow to import, so that waits."""
    from pykueue.api.configuration.policy import FRAMEWORKS

    parts = (each.split(".", 2) for each in FRAMEWORKS.values())
    return frozenset((kind, group) for kind, _, group in parts)
