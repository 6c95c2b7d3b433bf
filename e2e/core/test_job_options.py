"""Which jobs are managed, CronJobs, prebuilt Workloads and reclaimable pods."""

import pytest

from e2e.support.basics import (
    KINDS,
    manager_acts,
    reaches,
    refused,
    relabel,
    submit,
    suspended,
    usage,
    waits,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, QUEUE, template
from pykueue.sandbox.client import ref

PREBUILT = PREFIX + "prebuilt-workload-name"
MANAGE_ALL = pytest.mark.config(
    manageJobsWithoutQueueName=True,
    managedJobsNamespaceSelector={"matchLabels": {"managed": "yes"}},
    integrations={
        "frameworks": ["batch/job", "kubeflow.org/pytorchjob"],
        "labelKeysToCopy": ["team"],
    },
)


def manage_namespace(world):
    relabel(world, ref("Namespace", world.namespace), {"managed": "yes"})
    probe = world.build("Job", "probe", template=template(restartPolicy="Never"))
    eventually(lambda: suspended(world.kube.create(probe, dryRun="All")))


def prebuilt_for(world, job_spec, name="prebuilt", count=1):
    """Create a Workload with the pod template that the API server would store for this Job."""
    stored = world.kube.create(world.build("Job", "dry", **job_spec), dryRun="All")
    pod = {"spec": stored["spec"]["template"]["spec"]}
    return world.workload(name, podSets=[{"name": "main", "count": count, "template": pod}])


def reclaimable(world, workload):
    return {e["name"]: e["count"] for e in world.status(workload).get("reclaimablePods", [])}


@pytest.mark.parametrize("kind", KINDS)
def test_a_job_without_a_queue_name_is_left_alone(world, kind):
    job = submit(world, kind, queue=None)
    assert not suspended(job)
    world.runs(1)
    manager_acts(world)
    assert not world.workloads(job)


@pytest.mark.parametrize("kind", KINDS)
def test_a_local_queue_called_default_takes_jobs_without_a_queue_name(world, kind):
    world.queue("default", cpu=1)
    job = submit(world, kind, queue=None, pods=2)
    assert job["metadata"]["labels"][QUEUE] == "default" and suspended(job)
    assert world.workload_of(job)["spec"]["queueName"] == "default"
    assert submit(world, kind, "named", queue="other")["metadata"]["labels"][QUEUE] == "other"


@MANAGE_ALL
@pytest.mark.parametrize("kind", KINDS)
def test_when_all_jobs_are_managed_one_without_a_queue_name_waits_for_one(world, kind):
    manage_namespace(world)
    world.queue()
    job = submit(world, kind, queue=None)
    assert suspended(job)
    waits(world, world.workload_of(job), "Inadmissible")
    relabel(world, job, {QUEUE: "main"})
    world.runs(1)


@MANAGE_ALL
def test_jobs_outside_the_managed_namespaces_get_no_workload_even_with_a_queue_name(world):
    world.queue()
    plain, named = world.job("plain", queue=None), world.job("named")
    assert not suspended(plain)
    world.runs(1, "job-name=plain")
    manager_acts(world)
    consistently(lambda: not world.workloads(plain) and not world.workloads(named), 1)


@MANAGE_ALL
def test_the_configured_label_keys_are_copied_to_the_workload(world):
    manage_namespace(world)
    labels = world.workload_of(world.job(labels={"team": "a", "cost": "b"}))["metadata"]["labels"]
    assert labels["team"] == "a" and "cost" not in labels


def test_the_jobs_of_a_cronjob_are_queued(world):
    world.queue(cpu=1)
    blocker = world.admitted(world.workload("blocker"))
    job = {"metadata": {"labels": {QUEUE: "main"}}}
    job["spec"] = {"template": template(restartPolicy="Never")}
    cron = world.make("CronJob", "nightly", schedule="0 0 1 1 *", jobTemplate=job)
    # A last run that is long past makes the next one overdue.
    world.kube.patch(cron, {"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}, "status")
    (created,) = eventually(lambda: world.kube.list("Job", world.namespace))
    waits(world, world.workload_of(created))
    assert not world.pods()
    world.finish(blocker)
    world.runs(1)


def test_a_job_adopts_its_prebuilt_workload(world):
    world.queue(cpu=1)
    workload = world.admitted(prebuilt_for(world, {"template": template(restartPolicy="Never")}))
    job = world.job(labels={PREBUILT: "prebuilt"})
    (pod,) = world.runs(1)
    (adopted,) = world.workloads()
    assert adopted["metadata"]["uid"] == workload["metadata"]["uid"]
    assert adopted["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
    assert adopted["metadata"]["labels"][PREFIX + "job-uid"] == job["metadata"]["uid"]
    with refused("prebuilt"):
        relabel(world, job, {PREBUILT: "another"})
    world.end_pod(pod)
    reaches(world, workload, "Finished", True, "Succeeded")


def test_a_job_waits_for_its_prebuilt_workload_and_gets_no_other(world):
    world.queue()
    job = world.job(labels={PREBUILT: "prebuilt"})
    manager_acts(world)
    assert not world.workloads(job) and suspended(world.kube.get(job))
    prebuilt_for(world, {"template": template(restartPolicy="Never")})
    world.runs(1)


def test_a_prebuilt_workload_that_differs_from_its_job_is_finished_as_out_of_sync(world):
    world.queue()
    workload = world.admitted(prebuilt_for(world, {"template": template(restartPolicy="Never")}))
    job = world.job(pods=2, labels={PREBUILT: "prebuilt"})
    reaches(world, workload, "Finished", True, "OutOfSync")
    consistently(lambda: suspended(world.kube.get(job)) and not world.pods(), 1)


def test_quota_is_released_for_pods_that_a_job_will_not_need_again(world):
    queue = world.queue(cpu=3)
    workload = world.workload_of(world.job(pods=3, completions=4))
    first, second, third = world.runs(3)
    pending = world.workload("pending", cpu=2)
    world.end_pod(first)
    eventually(lambda: len(world.pods()) == 4)  # three completions are left, for three slots
    world.stays_pending(pending, seconds=1)
    assert not reclaimable(world, workload)
    world.end_pod(second)
    eventually(lambda: reclaimable(world, workload) == {"main": 1})
    eventually(lambda: usage(world, queue) == {"cpu": 2})
    world.end_pod(third)
    world.admitted(pending)
    assert reclaimable(world, workload) == {"main": 2}
