"""Jobs that the manager has stopped for a limit, and what their owners do about it."""

from pykueue.api import names
from pykueue.api.objects import dig
from pykueue.api.resuming import resume_patch
from pykueue.api.settings import PodsReadySettings
from tests import builders
from tests.integrations.jobs import operators

LIMITED = {names.MAX_EXECUTION_TIME_LABEL: "60"}
NO_RETRIES = PodsReadySettings(timeout=30, recovery_timeout=30, backoff_limit=0)


def annotated(key, value):
    return {"metadata": {"annotations": {key: value}}}


def run_out(cluster, job):
    """Let a started job reach a limit of at most a minute, and stop."""
    cluster.wait(61)
    assert not cluster.record(cluster.workload_of(job)).active
    return operators.acknowledge_stop(cluster, job)


def out_of_time(cluster, name="job", **fields):
    return run_out(cluster, cluster.create(builders.job(name, labels=LIMITED, **fields)))


def resume(cluster, job, **options):
    """Send the patch of `pykueue resume`, and return it."""
    stops = dig(cluster.get(job), "metadata", "annotations", names.RESUMABLE_ANNOTATION)
    patch = resume_patch([stops], paused=False)
    cluster.patch(job, patch, **options)
    return patch


def set_active(cluster, job, active, **options):
    cluster.patch(cluster.workload_of(job), {"spec": {"active": active}}, **options)


def is_active(cluster, job):
    return cluster.record(cluster.workload_of(job)).active
