"""The public Python interface: all that is needed to write an adapter for a kind of job.

Subclass `JobKind`, and name the class in the entry point group `pykueue.job_kinds`. The docstrings
of `JobKind` are the contract, and docs/job-kinds.md says how to install an adapter.
"""

from pykueue.api.faults import Fault
from pykueue.api.kinds import Kind
from pykueue.api.records.meta import Unstructured
from pykueue.core.owner import Because
from pykueue.integrations.kinds.kind import JobKind, MalformedJob, Role

__all__ = ["Because", "Fault", "JobKind", "MalformedJob", "Role", "custom_resource"]


def custom_resource(group: str, version: str, kind: str, plural: str) -> Kind[Unstructured]:
    """Describe a namespaced custom resource, for an adapter's `api` attribute."""
    return Kind(group, version, kind, plural, namespaced=True, parse=Unstructured.parse)
