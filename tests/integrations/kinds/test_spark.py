"""A SparkApplication from its start to its end, with a driver pod that controls the executors."""

import json

import pytest

from pykueue.api import names
from pykueue.api.objects import clone, merged
from pykueue.integrations.kinds.spark import SparkApplication
from tests import builders
from tests.builders import PREFIX
from tests.engine.harness import Refused
from tests.integrations.jobs.test_injection import MINE, OFF, ON, apply, each_way
from tests.integrations.kinds.spark_cluster import POOL, SPOT, SparkCluster, spark
from tests.integrations.pods.pod_cluster import is_deleted, is_gated, owned, pod, uid_of
from tests.planning.helpers import plan, snapshot, summary

DISK = {"disk": "ssd"}
ROLES = "driver", "executor"


@pytest.fixture
def cluster():
    return SparkCluster()


def has_quota(cluster, job):
    return cluster.record(cluster.workload_of(job)).has_quota_reservation


def test_a_stop_first_only_suspends_and_then_gives_back_the_spec_as_it_was(cluster):
    """Any other edit would reach the executors that the driver still creates."""
    manifest = spark(nodeSelector=DISK, executor={"instances": 1, "tolerations": [MINE]})
    job = cluster.running(manifest)
    assert [job["spec"][role]["nodeSelector"] for role in ROLES] == [DISK | POOL] * 2
    assert job["spec"]["executor"]["tolerations"] == [MINE, SPOT]
    assert "nodeSelector" not in job["spec"]
    cluster.patch(cluster.workload_of(job), OFF)
    assert cluster.get(job)["spec"] == job["spec"] | {"suspend": True}
    stopped = cluster.show(job, "SUSPENDED")
    assert stopped["spec"] == manifest["spec"] | {"suspend": True}
    assert names.MOVED_SELECTOR_ANNOTATION not in stopped["metadata"]["annotations"]


def test_quota_is_kept_until_the_last_executor_has_stopped(cluster):
    job = cluster.running()
    cluster.patch(cluster.workload_of(job), OFF)
    cluster.remove("driver")
    cluster.show(job, "SUSPENDED")
    cluster.wait(60)
    assert has_quota(cluster, job)
    cluster.remove("exec-0")
    assert not has_quota(cluster, job)


BETWEEN_RUNS = "SUBMISSION_FAILED FAILING SUCCEEDING PENDING_RERUN INVALIDATING RESUMING UNKNOWN"


@pytest.mark.parametrize("state", BETWEEN_RUNS.split())
def test_a_state_from_which_the_operator_may_submit_again_is_no_end_and_no_stop(cluster, state):
    job = cluster.running(spark(restartPolicy={"type": "Always"}))
    cluster.remove("driver", "exec-0")
    cluster.show(job, state)
    cluster.wait(60)
    assert cluster.is_admitted(job) and not cluster.is_suspended(job)
    cluster.patch(cluster.workload_of(job), OFF)
    cluster.wait(5)
    assert has_quota(cluster, job)
    cluster.show(job, "SUSPENDED")
    assert not has_quota(cluster, job)


def test_a_silent_operator_keeps_no_quota_for_ever(cluster):
    job = cluster.create(spark())
    cluster.patch(cluster.workload_of(job), OFF)
    cluster.wait(30)
    assert not has_quota(cluster, job)
    cluster.patch(cluster.workload_of(job), ON)
    assert not cluster.is_suspended(job)


def test_executors_that_outlive_a_failed_driver_are_ended_and_keep_the_quota_until_then(cluster):
    job = cluster.running(spark(executor={"instances": 2}), executors=2)
    cluster.patch(cluster.pod("exec-1"), {"status": {"phase": "Pending", "startTime": None}})
    cluster.end(cluster.pod("driver"), "Failed")
    cluster.show(job, "FAILED")
    assert cluster.pod("exec-0")["spec"]["activeDeadlineSeconds"] and is_deleted(
        cluster.pod("exec-1")
    )
    cluster.end(cluster.pod("exec-1"), "Failed")
    assert cluster.condition(cluster.workload_of(job), "Finished") is None
    cluster.end(cluster.pod("exec-0"), "Failed")
    assert cluster.condition(cluster.workload_of(job), "Finished") == ("True", "Failed")


READY = {
    "the driver alone": ("RUNNING", ["RUNNING", "PENDING"], False),
    "all run": ("RUNNING", ["RUNNING", "RUNNING"], True),
    "one was replaced": ("RUNNING", ["FAILED", "COMPLETED", "RUNNING"], True),
    "not yet the driver": ("SUBMITTED", [], False),
    "the operator tracks no more": ("RUNNING", ["FAILED"] * 1000, True),
}


@pytest.mark.parametrize(("state", "executors", "ready"), READY.values(), ids=READY)
def test_readiness(state, executors, ready):
    status = {"applicationState": {"state": state}, "executorState": dict(enumerate(executors))}
    job = spark(executor={"instances": 2}) | {"status": status}
    assert SparkApplication().is_ready(job) == ready


def test_sparks_pods_are_not_queued_again_where_every_pod_is():
    cluster = SparkCluster(manage_jobs_without_queue_name=True)
    job = cluster.running()
    assert cluster.run() == ["driver", "exec-0"] and len(cluster.workloads()) == 1
    assert cluster.usage() == 2 and cluster.is_admitted(job)
    other = cluster.create(pod("other"))
    assert is_gated(cluster.create(owned(pod("child", queue=None), other)))


def test_a_pod_under_the_driver_is_charged_even_without_the_annotation(cluster):
    cluster.running()
    cluster.create(owned(pod("extra", queue=None, cpu=3), cluster.pod("driver")), webhooks=False)
    cluster.run()
    assert cluster.usage() == 5


def test_a_driver_that_makes_far_too_many_executors_is_stopped_as_a_whole():
    """It would only replace an executor that is deleted."""
    cluster = SparkCluster(cpu=2)
    job = cluster.running(executors=3)
    cluster.wait(60)
    assert not cluster.stopping() and cluster.usage() == 4
    cluster.add_spark_pod(job, "executor", "exec-3", cluster.pod("driver"))
    cluster.wait(60)
    assert cluster.is_suspended(job) and not cluster.record(cluster.workload_of(job)).active


@each_way
def test_a_manifest_that_is_sent_again_changes_nothing_that_the_operator_compares(cluster, send):
    manifest = spark(nodeSelector=DISK, executor={"tolerations": [MINE]})
    job = cluster.running(clone(manifest))
    send(cluster, manifest)
    assert cluster.get(job)["spec"] == job["spec"] and cluster.is_admitted(job)


def test_a_new_node_selector_in_the_manifest_replaces_the_one_that_was_moved(cluster):
    job = cluster.running(spark(nodeSelector=DISK))
    apply(cluster, spark(nodeSelector={"zone": "a"}))
    assert cluster.get(job)["spec"]["driver"]["nodeSelector"] == {"zone": "a"} | POOL


def test_sparkconf_cannot_move_a_running_application_off_its_flavor(cluster):
    job = cluster.running()
    with pytest.raises(Refused, match=r"contradicts spec\.executor\.nodeSelector\[pool\]"):
        conf = {"spark.kubernetes.executor.node.selector.pool": "reserved"}
        cluster.patch(job, {"spec": {"sparkConf": conf}})


def test_a_selector_in_sparkconf_keeps_an_application_off_a_flavor_that_contradicts_it(cluster):
    job = cluster.create(spark(conf={"spark.kubernetes.node.selector.pool": "reserved"}))
    assert not has_quota(cluster, job)


def test_an_edit_of_the_size_is_suspended_in_the_same_write_and_queued_again(cluster):
    job = cluster.running()
    larger = {"spec": {"sparkConf": {"spark.executor.cores": "4"}}}
    assert cluster.patch(job, larger, settle=False)["spec"]["suspend"]
    cluster.remove("driver", "exec-0")
    cluster.show(job, "SUSPENDED")
    assert not cluster.is_suspended(job) and cluster.usage() == 5


def test_any_other_edit_is_submitted_again_under_the_same_admission(cluster):
    job = cluster.running()
    before = cluster.workload_of(job)
    cluster.patch(job, {"spec": {"arguments": ["--day=2"]}})
    assert not cluster.is_suspended(job) and cluster.workload_of(job) == before


def completed(cluster):
    job = cluster.running()
    cluster.remove("driver", "exec-0")
    return cluster.show(job, "COMPLETED"), cluster.workload_of(job)


def test_an_ended_application_that_is_edited_runs_again_only_with_a_new_workload(cluster):
    job, first = completed(cluster)
    blocker = cluster.create(builders.workload(cpu=10))
    assert cluster.patch(job, {"spec": {"arguments": ["--day=2"]}})["spec"]["suspend"]
    for state in "INVALIDATING", "SUSPENDED":
        cluster.show(job, state)
    assert uid_of(cluster.workload_of(job)) != uid_of(first) and not has_quota(cluster, job)
    cluster.delete(blocker)
    assert not cluster.is_suspended(job) and cluster.usage() == 2


def test_a_deactivation_outlasts_such_an_edit(cluster):
    job, first = completed(cluster)
    cluster.patch(first, OFF)
    cluster.patch(job, {"spec": {"arguments": ["--day=2"]}})
    cluster.show(job, "SUSPENDED")
    assert uid_of(cluster.workload_of(job)) == uid_of(first) and cluster.is_suspended(job)


@each_way
def test_the_same_manifest_does_not_run_an_ended_application_again(cluster, send):
    job, _ = completed(cluster)
    send(cluster, spark())
    assert cluster.get(job)["spec"] == job["spec"]


def test_the_run_of_a_schedule_is_queued_itself(cluster):
    owner = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "ScheduledSparkApplication"}
    references = [owner | {"name": "nightly", "uid": "nightly", "blockOwnerDeletion": True}]
    assert cluster.is_admitted(
        cluster.create(merged(spark(), {"metadata": {"ownerReferences": references}}))
    )


def test_the_drivers_priority_class_counts_first(cluster):
    for name, value in ("high", 9), ("low", 1):
        cluster.create(builders.obj("scheduling.k8s.io/v1", "PriorityClass", name, value=value))
    roles = {"driver": {"priorityClassName": "high"}, "executor": {"priorityClassName": "low"}}
    assert cluster.workload_of(cluster.create(spark(**roles)))["spec"]["priority"] == 9


def started_by_kueue(cluster, **fields):
    """Return a running job, with the Workload and the templates that Kueue v0.19 gives it."""
    job = cluster.create(spark(queue=None, **fields), webhooks=False)
    containers = {r: [{"name": f"spark-kubernetes-{r}", "resources": {}}] for r in ROLES}
    counts = {"driver": 1, "executor": job["spec"]["executor"].get("instances", 0)}
    sets = [
        {"name": role, "count": count, "template": {"spec": {"containers": containers[role]}}}
        for role, count in counts.items()
    ]
    sets[0]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "1"}}
    workload = cluster.create(builders.workload("kueues", podSets=sets))
    injected = {
        role: {
            "labels": {PREFIX + "podset": role},
            "annotations": {PREFIX + "workload": "kueues"},
            "nodeSelector": POOL,
            "template": {"spec": {"containers": [{"name": f"spark-kubernetes-{role}"}]}},
        }
        for role in ROLES
    }
    queued = {
        "metadata": {"labels": {builders.QUEUE: "main"}},
        "spec": injected | {"suspend": False},
    }
    cluster.patch(job, queued, webhooks=False, settle=False)
    references = owned(workload, job)["metadata"]["ownerReferences"]
    cluster.patch(workload, {"metadata": {"ownerReferences": references}}, webhooks=False)
    return cluster.submit(job)


DRIVER = {"coreRequest": "1"}
AS_KUEUE_ALLOWS = {
    "plain": {"executor": {"instances": 1}},
    "instances in sparkConf": {"conf": {"spark.executor.instances": "1"}},
    "what we refuse": {"conf": {"spark.dynamicAllocation.enabled": "true"}},
}


@pytest.mark.parametrize("fields", AS_KUEUE_ALLOWS.values(), ids=AS_KUEUE_ALLOWS)
def test_a_job_that_kueue_started_runs_on_and_is_charged_in_full(cluster, fields):
    job = started_by_kueue(cluster, driver=DRIVER, **fields)
    cluster.patch(job, {"metadata": {"labels": {"team": "a"}}})
    cluster.wait(600)
    assert cluster.get(job)["spec"] == job["spec"] and not cluster.stopping()
    assert (cluster.usage(), cluster.usage(resource="memory")) == (2, 2 * 1408 * 2**20)


def test_once_stopped_one_that_we_refuse_waits_for_its_fix_and_cannot_be_resumed_by_hand(cluster):
    job = started_by_kueue(cluster, driver=DRIVER, **AS_KUEUE_ALLOWS["what we refuse"])
    cluster.patch(cluster.workload_of(job), OFF)
    cluster.remove("driver", "exec-0")
    cluster.show(job, "SUSPENDED")
    cluster.patch(cluster.workload_of(job), ON)
    assert cluster.patch(job, {"spec": {"suspend": False}}, settle=False)["spec"]["suspend"]
    cluster.settle()
    assert not has_quota(cluster, job) and "dynamicAllocation" in cluster.last_event(job)
    cluster.patch(job, {"spec": {"sparkConf": None}})
    assert not cluster.is_suspended(job) and cluster.usage() == 2


def test_its_workload_is_put_right_when_it_is_next_queued(cluster):
    job = started_by_kueue(cluster, driver=DRIVER, executor={"instances": 1})
    cluster.patch(job, {"spec": {"executor": {"cores": 4}}})
    cluster.remove("driver", "exec-0")
    cluster.show(job, "SUSPENDED")
    assert cluster.workload_of(job)["metadata"]["name"] == "kueues"
    assert not cluster.is_suspended(job) and cluster.usage() == 5


def test_a_snapshot_keeps_what_sizes_the_pods_and_no_secret(cluster):
    conf = {
        "spark.executor.memory": "10g",
        "spark.executor.instances": "2",
        "spark.kubernetes.node.selector.disk": "ssd",
        "spark.hadoop.fs.s3a.secret.key": "hunter2",
        "spark.kubernetes.driver.annotation.token": "hunter2",
    }
    secrets = {"env": [{"name": "KEY", "value": "hunter2"}], "javaOptions": "-Dkey=hunter2"}
    sidecar = {"name": "log", "image": "log:1", "args": ["hunter2"]}
    manifest = spark(
        conf=conf,
        driver=secrets | {"sidecars": [sidecar]},
        mainApplicationFile="https://me:hunter2@example.com/job.py",
        arguments=["hunter2"],
        hadoopConf={"key": "hunter2"},
    )
    job = cluster.running(clone(manifest), executors=2)
    apply(cluster, manifest)
    cluster.show(job, "RUNNING", applicationState={"state": "RUNNING", "errorMessage": "hunter2"})
    documents = snapshot(cluster)
    assert "hunter2" not in json.dumps(documents)
    assert summary(plan(documents, manifest)) == {}
    second = merged(manifest, {"metadata": {"name": "second"}})
    assert list(summary(plan(documents, second)).values()) == [["sparkapplication/second"]]
    tight = builders.cluster_queue(quotas={"default": {"cpu": 10, "memory": "58Gi"}})
    assert summary(plan(documents, tight, second)) != summary(plan(documents, second))
