"""A job's owner runs again what was stopped for a limit, and nothing else reactivates it."""

import pytest

from pykueue.api import names
from pykueue.api.objects import dig, merged
from pykueue.api.resuming import resume_patch
from pykueue.lifecycle.time_limit import execution_deadline
from tests import builders
from tests.integrations.jobs import operators
from tests.integrations.pods import pod_cluster
from tests.integrations.pods.pod_cluster import PodCluster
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


@pytest.fixture
def cluster():
    cluster = PodCluster()
    cluster.queue()
    return cluster


@pytest.mark.parametrize("build", operators.KINDS.values(), ids=operators.KINDS)
def test_a_resumed_job_runs_again_with_its_whole_time(cluster, build):
    job = run_out(cluster, cluster.create(build(labels=LIMITED)))
    resume(cluster, job)
    assert not operators.suspended(cluster.get(job))
    assert execution_deadline(cluster.record(cluster.workload_of(job))) == int(cluster.now) + 60
    cluster.wait(3)
    assert "Resumed" in cluster.event_reasons(job)
    left = cluster.get(job)["metadata"]["annotations"].keys()
    assert not left & {names.RESUMABLE_ANNOTATION, names.DEACTIVATED_ANNOTATION}


def test_a_job_that_used_up_its_retries_is_resumed():
    cluster = PodCluster(pods_ready=NO_RETRIES)
    cluster.queue()
    job = run_out(cluster, cluster.create(builders.job()))
    assert cluster.record(cluster.workload_of(job)).deactivation_cause == "RequeuingLimitExceeded"
    resume(cluster, job)
    assert not operators.suspended(cluster.get(job))


def test_one_patch_resumes_a_job_with_a_longer_limit(cluster):
    job = out_of_time(cluster)
    stop = job["metadata"]["annotations"][names.RESUMABLE_ANNOTATION]
    longer = {"metadata": {"labels": {names.MAX_EXECUTION_TIME_LABEL: "600"}}}
    cluster.patch(job, merged(resume_patch([stop], paused=False), longer))
    assert execution_deadline(cluster.record(cluster.workload_of(job))) == int(cluster.now) + 600


def test_a_job_that_is_resumed_while_its_pods_stop_gets_its_whole_time_after_them(cluster):
    job = cluster.create(builders.job(labels=LIMITED))
    operators.run(cluster, job)
    cluster.wait(61)
    resume(cluster, job)
    cluster.restart()
    cluster.settle()
    assert not is_active(cluster, job)
    operators.stop(cluster, job)
    assert execution_deadline(cluster.record(cluster.workload_of(job))) == int(cluster.now) + 60


def test_one_act_reactivates_once_however_often_it_is_applied_again(cluster):
    job = out_of_time(cluster)
    patch = resume(cluster, job)
    operators.show(cluster, job, None)
    run_out(cluster, job)
    cluster.patch(job, annotated(names.RESUME_ANNOTATION, None))
    cluster.patch(job, patch)
    cluster.restart()
    cluster.settle()
    assert not is_active(cluster, job)
    resume(cluster, job)
    assert is_active(cluster, job)


EDITS = {
    "a longer limit": [{"metadata": {"labels": {names.MAX_EXECUTION_TIME_LABEL: "600"}}}],
    "no limit": [{"metadata": {"labels": {names.MAX_EXECUTION_TIME_LABEL: None}}}],
    "more pods": [{"spec": {"parallelism": 2, "completions": 2}}],
    "unsuspending": [{"spec": {"suspend": False}}],
    "a pause and its end": [annotated(names.PAUSED_ANNOTATION, v) for v in ("true", None)],
    "a guess": [annotated(names.RESUME_ANNOTATION, v) for v in ("true", "", ",")],
    "dropping the manager's annotations": [{"metadata": {"annotations": None}}],
}


@pytest.mark.parametrize("patches", EDITS.values(), ids=EDITS)
def test_an_ordinary_edit_reactivates_nothing_and_the_job_can_still_be_resumed(cluster, patches):
    job = out_of_time(cluster)
    for patch in patches:
        cluster.patch(job, patch)
        assert not is_active(cluster, job)
    resume(cluster, job)
    assert is_active(cluster, job)


def created_anew(job, name):
    kept = {field: job["metadata"][field] for field in ("namespace", "labels", "annotations")}
    return merged(job, {"status": None}) | {"metadata": kept | {"name": name}}


def test_a_copy_of_a_resumed_job_neither_resumes_the_original_nor_undoes_its_own_stop(cluster):
    job = out_of_time(cluster)
    stop = job["metadata"]["annotations"][names.RESUMABLE_ANNOTATION]
    copy = cluster.create(merged(created_anew(job, "copy"), resume_patch([stop], paused=False)))
    run_out(cluster, copy)
    assert not is_active(cluster, job) and not is_active(cluster, copy)


def test_a_backup_that_was_taken_just_after_the_act_is_restored_as_deactivated(cluster):
    job = out_of_time(cluster)
    workload = cluster.workload_of(job)
    resume(cluster, job, settle=False)
    backup = created_anew(cluster.get(job), "job")
    cluster.delete(job, settle=False)
    cluster.delete(workload)
    restored = cluster.create(backup)
    assert not is_active(cluster, restored)
    assert names.RESUMABLE_ANNOTATION not in restored["metadata"]["annotations"]


def deactivate_again(cluster, job):
    set_active(cluster, job, False, settle=False)
    assert "owner can no longer resume it" in cluster.warnings[0]


def toggle_unseen(cluster, job):
    set_active(cluster, job, True, settle=False)
    set_active(cluster, job, False, settle=False)


def toggle_past_the_webhook(cluster, job):
    cluster.patch(builders.local_queue(), {"spec": {"stopPolicy": "Hold"}})
    set_active(cluster, job, True, webhooks=False)
    set_active(cluster, job, False, webhooks=False)


def remove_the_id(cluster, job):
    cluster.patch(cluster.workload_of(job), annotated(names.RESUMABLE_ANNOTATION, None))


def reject(cluster, job):
    check = {"name": "budget", "state": "Rejected", "lastTransitionTime": "2027-01-01T00:00:00Z"}
    cluster.patch(cluster.workload_of(job), {"status": {"admissionChecks": [check]}})


@pytest.mark.parametrize(
    "keep_stopped",
    [deactivate_again, toggle_unseen, toggle_past_the_webhook, remove_the_id, reject],
)
def test_an_admin_or_a_check_keeps_a_job_stopped_that_had_run_out_of_time(cluster, keep_stopped):
    job = out_of_time(cluster)
    stop = job["metadata"]["annotations"][names.RESUMABLE_ANNOTATION]
    keep_stopped(cluster, job)
    cluster.patch(job, resume_patch([stop], paused=False))
    assert not is_active(cluster, job)
    assert names.RESUMABLE_ANNOTATION not in cluster.get(job)["metadata"]["annotations"]
    set_active(cluster, job, True)
    assert is_active(cluster, job)


def test_an_admins_other_edits_leave_a_stop_to_the_owner(cluster):
    job = out_of_time(cluster)
    for patch in ({"spec": {"priority": 5}}, annotated("example.com/ticket", "7")):
        cluster.patch(cluster.workload_of(job), patch)
    resume(cluster, job)
    assert is_active(cluster, job)


def test_an_admin_who_deactivates_along_with_another_edit_is_told_how_to_make_it_last(cluster):
    job = out_of_time(cluster)
    workload = cluster.workload_of(job)
    cluster.patch(workload, {"spec": {"active": False}} | annotated("example.com/why", "runaway"))
    [warning] = cluster.warnings
    assert f"remove the annotation {names.RESUMABLE_ANNOTATION}" in warning
    cluster.patch(workload, annotated(names.RESUMABLE_ANNOTATION, None))
    cluster.patch(workload, annotated("example.com/why", "still a runaway"))
    assert not cluster.warnings


def test_a_deactivation_that_comes_between_the_managers_two_writes_is_the_admins(cluster):
    job = cluster.create(builders.job(labels=LIMITED))
    workload = cluster.workload_of(job)
    target = {"type": "DeactivationTarget", "status": "True", "message": "it ran out"}
    target |= {"reason": "MaximumExecutionTimeExceeded"}
    marked = {"status": {"conditions": [*workload["status"]["conditions"], target]}}
    cluster.patch(workload, marked, settle=False)
    set_active(cluster, job, False)
    assert not dig(cluster.get(job), "metadata", "annotations", names.RESUMABLE_ANNOTATION)


def test_an_owner_cannot_make_an_admins_deactivation_resumable(cluster):
    job = cluster.create(builders.job(labels=LIMITED))
    set_active(cluster, job, False)
    operators.acknowledge_stop(cluster, job)
    cluster.patch(job, annotated(names.RESUMABLE_ANNOTATION, "mine"), settle=False)
    resume(cluster, job)
    assert not is_active(cluster, job)


def test_a_job_that_is_resumed_in_time_is_not_deleted_by_retention():
    cluster = PodCluster(retain_deactivated=100)
    cluster.queue()
    job = out_of_time(cluster)
    resume(cluster, job, settle=False)
    cluster.now += 200
    cluster.restart()
    cluster.settle()
    assert is_active(cluster, job)


def test_a_statefulset_is_resumed(cluster):
    web = cluster.create(pod_cluster.statefulset(labels=LIMITED))
    cluster.sync(web)
    cluster.wait(61)
    cluster.let_stop()
    assert cluster.sync(web) == []
    resume(cluster, web)
    assert cluster.sync(web) == ["web-0", "web-1"]


def test_the_groups_of_a_leaderworkerset_are_resumed_but_for_one_that_an_admin_stopped(cluster):
    cluster.patch(builders.cluster_queue(), builders.cluster_queue(cpu=6))
    llm = cluster.create(pod_cluster.leaderworkerset(replicas=3, labels=LIMITED))
    cluster.sync(llm)
    cluster.wait(61)
    cluster.let_stop()
    cluster.patch(cluster.workloads()[1], {"spec": {"active": False}})
    resume(cluster, llm)
    assert cluster.sync(llm) == ["llm-0", "llm-0-1", "llm-2", "llm-2-1"]


def test_a_pod_group_is_resumed_through_any_one_of_its_new_pods(cluster):
    limit = {"metadata": {"labels": LIMITED}}
    cluster.create(*(merged(pod_cluster.member(name), limit) for name in "ab"))
    cluster.run()
    cluster.wait(61)
    cluster.let_stop()
    last = cluster.create(*(merged(pod_cluster.member(name), limit) for name in "cd"))
    assert cluster.run() == []
    resume(cluster, last)
    assert cluster.run() == ["c", "d"]
