"""What the checks of live pods ask about the job that has created a pod."""

from collections.abc import Hashable

from pykueue.integrations.jobs.ended_parents import is_ended_or_deleting
from pykueue.integrations.ownership import GenericJob


def is_running(job: GenericJob) -> bool:
    """Return whether a job is neither suspended, nor ended, nor being deleted."""
    return not (job.kind.is_suspended(job.record.body) or is_ended_or_deleting(job))


def is_stopping(job: GenericJob) -> bool:
    """Return whether a job was suspended by an edit that its controller has yet to act on."""
    kind, record = job
    suspended = kind.is_suspended(record.body) and record.meta.generation > 1
    return suspended and not kind.has_stopped(record.body)


def state_of_child(job: GenericJob) -> Hashable:
    """Return all that is asked of a child job. The pods of siblings in one state fare alike."""
    return job.kind.api, job.record.meta.controller, is_running(job), is_stopping(job)
