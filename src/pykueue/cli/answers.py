"""Where `jobs`, `why` and `top` get their answers: from the manager, or from an engine here."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import EMPTY, Obj, without_blanks
from pykueue.api.selector_text import parse_selector
from pykueue.cli.connection import ClusterError, Connection
from pykueue.cli.object_names import NamedObject, ResourceType, served_types

if TYPE_CHECKING:
    from pykueue.planning.in_memory_cluster import InMemoryCluster

_OFFLINE_HINT = "Or take a `pykueue snapshot` and pass it with --from."


class FromManager:
    """Answers from a running manager, through the cluster's visibility API."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def namespace(self) -> str:
        """Return the namespace to look in: that of -n, or else that of the context."""
        return self._connection.namespace

    def now(self) -> float:
        return time.time()

    def types(self) -> Sequence[ResourceType]:
        """Return the resource types that an argument such as `job/train` may name."""
        return served_types(self._connection)

    def jobs(self, namespace: str, selector: str | None, finished: bool) -> list[Obj]:
        """Return a row for each job of a namespace, or of all if `namespace` is empty."""
        params = without_blanks({"labelSelector": selector, "finished": "true" * finished})
        try:
            return self._job_rows(namespace, params)
        except ClusterError as error:
            if error.status != 404:
                raise
            raise ClusterError(
                f"The cluster's pykueue manager is older than this command, and cannot list jobs. "
                f"Upgrade it. {_OFFLINE_HINT}"
            ) from None

    def _job_rows(self, namespace: str, params: Mapping[str, str]) -> list[Obj]:
        try:
            return self.overview("jobs", namespace, params)
        except ClusterError as error:
            if namespace or error.status != 403:
                raise
            # The user's role can be bound in all namespaces, but has no `clusteroverviews`.
            with suppress(ClusterError):
                return self.overview("jobs", self.namespace(), {**params, "allNamespaces": "true"})
            raise

    def explanation(self, named: NamedObject, namespace: str) -> Obj | None:
        """Return `why`'s answer as JSON, or None if there is no such object."""
        kind = f"{named.type.kind}.{named.type.group}".rstrip(".")
        try:
            return self._ask("explanations", namespace, named.name, {"kind": kind})
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    def overview(self, name: str, namespace: str, params: Mapping[str, str] = EMPTY) -> list[Obj]:
        """Return the rows of an overview, such as `quota`, for a namespace or for all."""
        resource = "overviews" if namespace else "clusteroverviews"
        return list(self._ask(resource, namespace, name, params)["items"])

    def _ask(
        self, resource: str, namespace: str, name: str, params: Mapping[str, str] = EMPTY
    ) -> Obj:
        """Get an object of the visibility API, and return it without its header fields."""
        path = ResourceType(names.VISIBILITY_GROUP, "v1beta2", "", resource).path(namespace, name)
        try:
            answer = self._connection.get(path, params)
        except ClusterError as error:
            raise _with_remedy(error, namespace) from None
        return {k: v for k, v in answer.items() if k not in ("apiVersion", "kind", "metadata")}


class FromFiles:
    """Answers from an engine in this process, with the same methods as `FromManager`.

    No name is hidden, since whoever has the files can read all that is in them.
    """

    def __init__(self, cluster: "InMemoryCluster", namespace: str | None) -> None:
        self._cluster, self._engine, self._namespace = cluster, cluster.engine, namespace
        kinds = self._engine.explained_kinds
        self._kinds = {ResourceType.of(kind): kind for kind in kinds}

    def namespace(self) -> str:
        """Return the namespace of -n, or else the only one with jobs, or else `default`."""
        store = self._engine.store
        used = {each.meta.namespace for each in store.all(WORKLOAD)} or {
            each.meta.namespace
            for kind in self._kinds.values()
            for each in store.all(kind)
            if names.QUEUE_LABEL in each.meta.labels
        }
        return self._namespace or (used.pop() if len(used) == 1 else "default")

    def now(self) -> float:
        return self._cluster.now

    def types(self) -> Sequence[ResourceType]:
        return list(self._kinds)

    def jobs(self, namespace: str, selector: str | None, finished: bool) -> list[Obj]:
        from pykueue.explain.job_list import JobList

        parsed = parse_selector(selector) if selector else None
        jobs = JobList(self._engine.explain_sources, namespace, parsed, with_finished=finished)
        return list(jobs.read_all(self.now()))

    def explanation(self, named: NamedObject, namespace: str) -> Obj | None:
        from pykueue.explain import answer_why

        kind, key = self._kinds[named.type], (namespace, named.name)
        answer = answer_why(
            self._engine.explain_sources, kind, key, self.now(), may_name=lambda _: True
        )
        return answer.to_obj() if answer else None

    def overview(self, name: str, namespace: str) -> list[Obj]:
        from pykueue.explain.top.overview import OVERVIEWS

        return list(OVERVIEWS[name](self._engine.explain_sources, namespace))


Answers = FromManager | FromFiles


def answers_from(connection: Connection, files: Sequence[str]) -> Answers:
    """Return the answers from the files of --from, or from the manager if there are none."""
    if not files:
        return FromManager(connection)
    from pykueue.cli.offline import copy_from_files

    return FromFiles(
        copy_from_files(files, connection.chosen_namespace), connection.chosen_namespace
    )


def _with_remedy(error: ClusterError, namespace: str) -> ClusterError:
    """Add to an error of the visibility API what the user can do about it."""
    if error.status == 403:
        role = "kueue-batch-user-role" if namespace else "kueue-batch-admin-role"
        return ClusterError(f"{error.message}\nThe ClusterRole {role} allows it.", 403)
    if error.status == 404 and not error.details:
        return ClusterError(
            "No pykueue manager serves this cluster's visibility API. Install pykueue with its "
            f"APIServices. {_OFFLINE_HINT}"
        )
    if error.status >= 500:
        message = (
            f"The pykueue manager does not answer: {error.message}\nTry again. {_OFFLINE_HINT}"
        )
        return ClusterError(message, error.status)
    return error
