"""Builds the integrations that a Configuration asks for."""

from typing import NamedTuple

from pykueue.api.kinds import AnyKind
from pykueue.api.settings import Settings
from pykueue.core.reconciler import Reconciler
from pykueue.integrations import pods
from pykueue.integrations.contract import Integration
from pykueue.integrations.jobs.cron_jobs import CronJobWarnings
from pykueue.integrations.jobs.failing import StoppedJobFailer
from pykueue.integrations.jobs.reconciler import JobReconciler
from pykueue.integrations.jobs.records import JobRecords
from pykueue.integrations.kinds.batch import JOB
from pykueue.integrations.kinds.catalog import (
    REPLACEABLE_FRAMEWORKS,
    built_in_kinds,
    disabled_kinds,
    enabled_kinds,
)
from pykueue.integrations.orphans import Orphans
from pykueue.integrations.ownership import Ownership
from pykueue.integrations.pods.serving_objects import SERVING_KINDS
from pykueue.integrations.started_pods import StartedPods
from pykueue.integrations.topology.ungater import Ungater


class Registry(NamedTuple):
    """Everything that this package hands to the engine."""

    integrations: list[Integration]  # in the order in which to ask them about a Workload
    reconcilers: list[Reconciler]  # those that have no webhooks or reports
    ownership: Ownership
    job_records: JobRecords


def built_in_frameworks() -> set[str]:
    """Return every name in `integrations.frameworks` that pykueue itself implements."""
    return {kind.framework for kind in built_in_kinds()} | {"pod", *SERVING_KINDS}


def undeclarable_frameworks() -> set[str]:
    """Return the built-in frameworks that a job kind declaration may not name."""
    return built_in_frameworks() - REPLACEABLE_FRAMEWORKS


def build_registry(settings: Settings) -> Registry:
    job_kinds = enabled_kinds(settings)
    queued: list[AnyKind] = [*(kind.api for kind in job_kinds), *pods.queued_kinds(settings)]
    ownership = Ownership(queued, settings)
    started_pods = StartedPods(job_kinds, disabled_kinds(settings))
    integrations: list[Integration] = [
        JobReconciler(kind, settings, ownership, started_pods) for kind in job_kinds
    ]
    integrations += [*pods.build(settings, ownership), Orphans(settings, started_pods)]
    reconcilers: list[Reconciler] = [Ungater(settings), started_pods]
    if JOB in queued:
        reconcilers += [StoppedJobFailer(), CronJobWarnings(settings)]
    return Registry(integrations, reconcilers, ownership, JobRecords(job_kinds, settings))
