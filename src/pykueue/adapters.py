"""The public Python interface: what an adapter for a kind of job is made of.

Subclass `JobKind`, and name the class in the entry point group `pykueue.job_kinds`.
"""

from pykueue.api.faults import Fault
from pykueue.api.kinds import Kind
from pykueue.api.records.meta import Unstructured
from pykueue.core.owner import Because
from pykueue.integrations.jobs.kind import JobKind, MalformedJob, Role

__all__ = ["Because", "Fault", "JobKind", "MalformedJob", "Role", "custom_resource"]


def custom_resource(group: str, version: str, kind: str, plural: str) -> Kind[Unstructured]:
    """The value for an adapter's `api`."""
    return Kind(group, version, kind, plural, namespaced=True, parse=Unstructured.parse)
