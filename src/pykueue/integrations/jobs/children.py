"""A job that another queued job has made. It runs only under its ancestor's admission."""

from pykueue.api.records.meta import Owner, Resource
from pykueue.api.settings import Settings
from pykueue.api.view import WORKLOADS_BY_CONTROLLER, Plan, View
from pykueue.integrations.jobs import steps
from pykueue.integrations.jobs.kind import JobKind
from pykueue.integrations.managed import in_managed_namespace


def follow(
    kind: JobKind, job: Resource, ancestor: Owner, view: View, settings: Settings, now: float
) -> Plan:
    covered = any(each.is_admitted for each in view.find(WORKLOADS_BY_CONTROLLER, ancestor.uid))
    if covered or not in_managed_namespace(job.meta, view.get, settings):
        return Plan()
    why = f"Its owner {ancestor.kind} {ancestor.name} is not admitted"
    write = steps.stop(kind, job, None, why, restore=False)
    return Plan((write,) if write else ())
