"""Elastic Jobs beside Kubernetes' own controllers, and beside other people's webhooks."""

import time

import pytest

from e2e.support.basics import scale, scripted, uids, usage
from e2e.support.elastic import ELASTIC, growth, holds_at, running, settled, stays_stopped
from e2e.support.neighbours import policy
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX, QUEUE, template
from pykueue.api.times import format_time

INDEX = "batch.kubernetes.io/job-completion-index"


def reclaimable(world, workload):
    return sum(each["count"] for each in world.status(workload).get("reclaimablePods", ()))


def test_an_indexed_job_with_tied_completions_is_charged_for_the_indexes_that_are_left(world):
    queue = world.queue(cpu=6)
    tied = ELASTIC | {PREFIX + "job-completions-equal-parallelism": "true"}
    fields = {"completionMode": "Indexed", "annotations": tied, "pod": scripted(stop_seconds=1)}
    job, first = running(world, 6, completions=6, **fields)
    for index in (0, 4, 5):
        world.end_pod(world.running(f"{INDEX}={index}")[0])
    eventually(lambda: reclaimable(world, first) == 3)
    survivors = uids(world.running(f"{INDEX} in (1,2)"))
    for pods, left in ((3, 2), (7, 6)):
        world.kube.patch(job, {"spec": {"parallelism": pods, "completions": pods}})
        current = settled(world, job, pods)
        holds_at(world, left, 0)
        assert (reclaimable(world, current), usage(world, queue)) == (1, {"cpu": left})
    assert survivors <= uids(world.running())


def test_a_job_that_is_deleted_without_its_pods_keeps_quota_only_for_those_that_run(world):
    queue = world.queue(cpu=3)
    job, _ = running(world, 2)
    scale(world, job, 5)
    growth(world, job, 5)
    holds_at(world, 2, 3)
    world.kube.delete(job, "Orphan")
    eventually(lambda: len(world.pods()) == 2, 60)
    assert len(world.running()) == 2 and usage(world, queue) == {"cpu": 2}
    for pod in world.running():
        world.end_pod(pod)
    eventually(lambda: usage(world, queue) == {})


@pytest.mark.timeout(180)
def test_the_job_of_a_cron_job_can_be_elastic(world):
    world.queue()
    spec = {"parallelism": 1, "completions": 50, "template": template(restartPolicy="Never")}
    run = {"metadata": {"labels": {QUEUE: "main"}, "annotations": ELASTIC}, "spec": spec}
    schedule = {"schedule": "* * * * *", "concurrencyPolicy": "Forbid"}
    cron = world.make("CronJob", "nightly", jobTemplate=run, **schedule)
    overdue = {"lastScheduleTime": format_time(time.time() - 120)}
    world.kube.patch(cron, {"status": overdue}, "status")
    (job,) = eventually(lambda: world.kube.list("Job", world.namespace), 75)
    before = uids(world.runs(1))
    scale(world, job, 3)
    settled(world, job, 3)
    assert before < uids(world.runs(3))


@pytest.mark.timeout(180)
def test_a_job_is_stopped_while_a_slow_webhook_delays_the_ungating_of_its_pods(world):
    queue = world.queue(cpu=8)
    job, _ = running(world, 2)
    rule = {"apiGroups": [""], "resources": ["pods"], "operations": ["UPDATE"]}
    ours = 'request.dryRun || request.userInfo.username.endsWith(":kueue-controller-manager")'
    hook = {"rule": rule, "matchConditions": [{"name": "ours", "expression": ours}]}
    with policy(world, seconds=5, **hook) as calls:
        scale(world, job, 8)
        current = settled(world, job, 8)
        eventually(lambda: calls)
        world.set_active(current, False)
        stays_stopped(world, job)
    eventually(lambda: usage(world, queue) == {})
