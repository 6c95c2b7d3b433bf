"""A Job that pykueue stops does not halt its CronJob in silence, and a misplaced label is named."""

import pytest

from pykueue.api import names
from pykueue.api.objects import dig, merged
from tests import builders
from tests.engine.harness import Cluster, Refused
from tests.integrations.jobs import operators
from tests.integrations.jobs.running_jobs import controlled_by
from tests.integrations.stopped_jobs import (
    LIMITED,
    NO_RETRIES,
    annotated,
    is_active,
    out_of_time,
    resume,
    run_out,
    set_active,
)

QUEUED = {names.QUEUE_LABEL: "main"}


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.queue()
    return cluster


def cron_job(policy="Forbid", labels=None, job_labels=QUEUED):
    template = {"metadata": {"labels": job_labels}, "spec": builders.job()["spec"]}
    spec = {"schedule": "* * * * *", "concurrencyPolicy": policy, "jobTemplate": template}
    return builders.obj("batch/v1", "CronJob", "eval", builders.NAMESPACE, labels, spec=spec)


def scheduled(cluster, policy="Forbid", labels=LIMITED, **fields):
    """Return a CronJob, and the Job that its controller has made."""
    parent = cluster.create(cron_job(policy))
    owned = {"metadata": {"ownerReferences": controlled_by(parent)}}
    job = cluster.create(merged(builders.job("eval-1", labels=labels, **fields), owned))
    cluster.patch(parent, {"status": {"active": [{"uid": job["metadata"]["uid"]}]}})
    return parent, job


def warnings(cluster, obj):
    cluster.wait(3)
    about = (e for e in cluster.api.events if e["involvedObject"]["uid"] == obj["metadata"]["uid"])
    return [f"{each['reason']}: {each['message']}" for each in about if each["type"] == "Warning"]


def test_a_job_that_runs_out_of_time_is_failed_once_it_has_stopped(cluster):
    parent, job = scheduled(cluster)
    operators.run(cluster, job)
    cluster.wait(61)
    assert cluster.condition(job, "FailureTarget") is None
    operators.stop(cluster, job)
    assert cluster.condition(job, "FailureTarget") == ("True", "MaximumExecutionTimeExceeded")
    assert {"type": "Suspended", "status": "True"} in cluster.get(job)["status"]["conditions"]
    assert dig(cluster.get(job), "status", "startTime")
    assert warnings(cluster, parent) == [
        "FailedAtLimit: job/eval-1 was stopped for exceeding the maximum execution time, "
        "and is failed because cronjob/eval makes no Job until it has ended"
    ]
    operators.show(cluster, job, "Failed")
    assert cluster.condition(cluster.workload_of(job), "Finished") == ("True", "Failed")


def test_a_job_that_uses_up_its_retries_is_failed():
    cluster = Cluster(pods_ready=NO_RETRIES)
    cluster.queue()
    _, job = scheduled(cluster, labels=None)
    run_out(cluster, job)
    assert cluster.condition(job, "FailureTarget") == ("True", "RequeuingLimitExceeded")


@pytest.mark.parametrize("policy", ["Allow", "Replace"])
def test_a_job_that_halts_nothing_stays_until_the_policy_changes(cluster, policy):
    parent, job = scheduled(cluster, policy)
    run_out(cluster, job)
    assert (cluster.condition(job, "FailureTarget"), warnings(cluster, parent)) == (None, [])
    cluster.patch(parent, {"spec": {"concurrencyPolicy": "Forbid"}})
    assert cluster.condition(job, "FailureTarget")


def test_a_job_that_its_cronjob_does_not_wait_for_stays_until_it_does(cluster):
    """`kubectl create job --from` makes such a Job: the CronJob owns it, and does not list it."""
    parent, job = scheduled(cluster)
    cluster.patch(parent, {"status": {"active": None}})
    run_out(cluster, job)
    assert (cluster.condition(job, "FailureTarget"), warnings(cluster, parent)) == (None, [])
    cluster.patch(parent, {"status": {"active": [{"uid": job["metadata"]["uid"]}]}})
    assert cluster.condition(job, "FailureTarget")


def test_a_job_that_is_resumed_while_it_stops_is_not_failed(cluster):
    _, job = scheduled(cluster)
    operators.run(cluster, job)
    cluster.wait(61)
    resume(cluster, job)
    operators.stop(cluster, job)
    assert is_active(cluster, job) and cluster.condition(job, "FailureTarget") is None


def test_any_job_can_ask_to_be_failed(cluster):
    job = out_of_time(cluster)
    assert cluster.condition(job, "FailureTarget") is None
    cluster.patch(job, annotated(names.ON_LIMIT_ANNOTATION, "Fail"))
    assert cluster.condition(job, "FailureTarget") == ("True", "MaximumExecutionTimeExceeded")


@pytest.mark.parametrize(
    ("build", "value", "fault"),
    [
        (builders.job, "fail", 'must be "Fail" or "Stop"'),
        (builders.pytorchjob, "Fail", "is for Jobs"),
    ],
)
def test_a_wish_to_fail_that_would_have_no_effect_is_refused(cluster, build, value, fault):
    with pytest.raises(Refused, match=fault):
        cluster.create(build(annotations={names.ON_LIMIT_ANNOTATION: value}))


def deactivated(cluster):
    parent, job = scheduled(cluster, annotations={names.ON_LIMIT_ANNOTATION: "Fail"})
    set_active(cluster, job, False)
    return parent, operators.acknowledge_stop(cluster, job)


def paused(cluster):
    return scheduled(cluster, annotations={names.PAUSED_ANNOTATION: "true"})


def kept_by_its_owner(cluster):
    parent, job = scheduled(cluster, annotations={names.ON_LIMIT_ANNOTATION: "Stop"})
    return parent, run_out(cluster, job)


def kept_by_an_admin(cluster):
    parent, job = scheduled(cluster)
    cluster.wait(61)
    set_active(cluster, job, False)
    return parent, operators.acknowledge_stop(cluster, job)


def of_another_controller(cluster):
    parent, job = scheduled(cluster, managedBy="example.com/other")
    return parent, run_out(cluster, job)


@pytest.mark.parametrize(
    "cause", [deactivated, paused, kept_by_its_owner, kept_by_an_admin, of_another_controller]
)
def test_a_job_that_must_stay_stopped_gets_its_cronjob_a_warning_every_hour(cluster, cause):
    parent, job = cause(cluster)
    [warning] = warnings(cluster, parent)
    assert warning.startswith("HaltedByStoppedJob: No Job is made while job/eval-1 is")
    cluster.wait(3600)
    assert warnings(cluster, parent)[1:] == [f"{warning} It has been stopped for over 1h."]
    assert cluster.condition(job, "FailureTarget") is None
    cluster.patch(parent, {"status": {"active": None}})
    cluster.wait(3600)
    assert len(warnings(cluster, parent)) == 2


@pytest.mark.parametrize("label", [names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL, *LIMITED])
@pytest.mark.parametrize("job_labels", [{}, "another value"])
def test_a_label_on_the_cronjob_itself_gets_a_warning_and_an_event(cluster, label, job_labels):
    parent = cluster.create(cron_job(labels={label: "1"}, job_labels=job_labels and {label: "2"}))
    text = (
        f"the label {label} has no effect on a CronJob: put it in spec.jobTemplate.metadata.labels"
    )
    assert text in cluster.warnings
    assert warnings(cluster, parent) == [f"MisplacedLabel: {text}"]


def test_a_label_that_is_in_both_places_is_no_mistake(cluster):
    parent = cluster.create(cron_job(labels=QUEUED))
    assert (list(cluster.warnings), warnings(cluster, parent)) == ([], [])
