"""Finds the job of a Workload in the store."""

from typing import NamedTuple

from pykueue.api.records.meta import Unstructured
from pykueue.api.records.workload import Workload
from pykueue.explain.sources import ExplainSources
from pykueue.integrations.kinds.catalog import enabled_kinds
from pykueue.integrations.kinds.kind import JobKind


class StoredJob(NamedTuple):
    """A job that is queued by suspending it, with the adapter for its kind."""

    kind: JobKind
    record: Unstructured


def job_of(workload: Workload, sources: ExplainSources) -> StoredJob | None:
    """Return the job that controls a Workload. A pod or a serving object is no job."""
    owner = workload.meta.controller
    for kind in enabled_kinds(sources.settings) if owner else ():
        if owner and kind.api.is_kind_of(owner):
            record = sources.view.get(kind.api, (workload.meta.namespace, owner.name))
            return StoredJob(kind, record) if record and record.meta.uid == owner.uid else None
    return None
