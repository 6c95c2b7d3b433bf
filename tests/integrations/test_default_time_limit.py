"""A ClusterQueue's default time limit: who gets it, when it is stored, and what edits do."""

import pytest

from pykueue.api import names
from pykueue.api.kinds import WORKLOAD
from pykueue.api.objects import dig, merged
from pykueue.api.time_limits import is_serving
from pykueue.lifecycle.time_limit import execution_deadline
from pykueue.planning.cluster_copy import ClusterCopy
from tests import builders
from tests.engine.harness import START, Refused
from tests.explain.remedy_helpers import ask
from tests.integrations.jobs import operators
from tests.integrations.jobs.running_jobs import BUILDERS, SETTINGS
from tests.integrations.pods import pod_cluster
from tests.integrations.pods.pod_cluster import PodCluster
from tests.integrations.test_time_limits import limited
from tests.planning.helpers import snapshot, state_of

EXCEEDED = "MaximumExecutionTimeExceeded"
REPLICA_SET = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "r", "uid": "r"}}
FOREIGN = {"apiVersion": "example.com/v1", "kind": "Run", "metadata": {"name": "f", "uid": "f"}}


def wrapped_deployment():
    wrapper = BUILDERS["AppWrapper"]("it", 1)
    component = {
        "template": pod_cluster.deployment(queue=None),
        "podSets": [{"path": "template.spec.template", "replicas": 2}],
    }
    return merged(wrapper, {"spec": {"components": [component]}})


BATCH = {kind: [build("it", 2)] for kind, build in BUILDERS.items() if kind != "RayCluster"} | {
    "Pod": [pod_cluster.pod()],
    "pod group": [pod_cluster.member(name) for name in "ab"],
}
SERVING = {
    "StatefulSet": [pod_cluster.statefulset()],
    "LeaderWorkerSet": [pod_cluster.leaderworkerset()],
    "RayCluster": [BUILDERS["RayCluster"]("it", 2)],
    "replica": [pod_cluster.owned(pod_cluster.pod(), REPLICA_SET)],
    "serving group": [pod_cluster.member(name, annotations=pod_cluster.SERVING) for name in "ab"],
    "wrapped Deployment": [wrapped_deployment()],
}
BARE = {"Workload": [builders.workload()]}


def site(default="100s", cpu=8):
    frameworks = {*SETTINGS["frameworks"], *PodCluster().engine.settings.frameworks}
    cluster = PodCluster(**SETTINGS | {"frameworks": tuple(sorted(frameworks))})
    cluster.queue(cpu=cpu)
    set_default(cluster, default)
    return cluster


def set_default(cluster, value, queue="main", settle=True):
    change = {"metadata": {"annotations": {names.DEFAULT_TIME_LIMIT_ANNOTATION: value}}}
    cluster.patch(builders.cluster_queue(queue), change, settle=settle)


def set_quota(cluster, cpu, settle=True):
    queue = builders.cluster_queue(cpu=cpu)
    cluster.patch(queue, {"spec": queue["spec"]}, settle=settle)


def submit(cluster, objects):
    subject = cluster.create(*objects)
    cluster.run()
    [workload] = cluster.workloads()
    return cluster.get(subject), workload


def in_spec(cluster, workload):
    return cluster.get(workload)["spec"].get("maximumExecutionTimeSeconds")


def workload_writes(cluster, since=0):
    return [write.verb for write in cluster.writes()[since:] if write.kind is WORKLOAD]


@pytest.mark.parametrize("objects", (BATCH | BARE).values(), ids=BATCH | BARE)
def test_batch_work_is_stopped_at_the_default_which_costs_no_write(objects):
    cluster, without = site(), site(default=None)
    _, workload = submit(cluster, objects)
    submit(without, objects)
    assert in_spec(cluster, workload) == 100
    assert workload_writes(cluster) == workload_writes(without)
    cluster.restart()
    cluster.wait(99)
    assert cluster.record(workload).may_run_pods
    cluster.wait(1)
    assert cluster.record(workload).deactivation_cause == EXCEEDED


@pytest.mark.parametrize("objects", SERVING.values(), ids=SERVING)
def test_serving_work_gets_no_default(objects):
    cluster = site()
    _, workload = submit(cluster, objects)
    record = cluster.record(workload)
    assert is_serving(record) and record.is_admitted and record.max_execution_seconds is None


@pytest.mark.parametrize("kind", ["replica", "serving group", "wrapped Deployment"])
def test_serving_work_from_before_is_annotated_only_once_a_queue_needs_that(kind):
    cluster = site(default=None, cpu=0)
    _, workload = submit(cluster, SERVING[kind])
    earlier = len(cluster.writes())
    cluster.patch(workload, {"metadata": {"annotations": {names.SERVING_ANNOTATION: None}}})
    assert not workload_writes(cluster, earlier)
    set_default(cluster, "100s", settle=False)
    set_quota(cluster, 8)  # The cycle comes before the annotation.
    record = cluster.record(workload)
    assert is_serving(record) and record.is_admitted and record.max_execution_seconds is None


def test_a_prebuilt_workload_loses_the_default_when_a_serving_job_takes_it():
    cluster = site()
    [ray_cluster] = SERVING["RayCluster"]
    _, made = submit(site(default=None), [ray_cluster])
    workload = cluster.create(builders.workload("mine", podSets=made["spec"]["podSets"]))
    assert execution_deadline(cluster.record(workload)) == START + 100
    cluster.create(merged(ray_cluster, {"metadata": {"labels": {names.PREBUILT_WORKLOAD: "mine"}}}))
    cluster.wait(200)
    record = cluster.record(workload)
    assert record.may_run_pods and record.max_execution_seconds is None


def test_a_job_runs_under_a_prebuilt_workload_with_the_default():
    cluster = site()
    workload = cluster.create(builders.workload("mine"))
    job = cluster.create(builders.job(labels={names.PREBUILT_WORKLOAD: "mine"}))
    assert not operators.suspended(job) and in_spec(cluster, workload) == 100
    assert "An admin can extend it" in " ".join(ask(cluster, job)["details"])


@pytest.mark.parametrize("is_stored_late", [False, True])
def test_another_controllers_workload_has_the_default_outside_its_spec(is_stored_late):
    cluster = site()
    workload = pod_cluster.owned(builders.workload(), FOREIGN)
    cluster.create(workload, webhooks=not is_stored_late)
    assert in_spec(cluster, workload) is None
    assert execution_deadline(cluster.record(workload)) == START + 100


@pytest.mark.parametrize("seconds", [50, 500])
def test_a_limit_of_its_own_goes_before_the_default(seconds):
    cluster = site()
    job = cluster.create(merged(builders.job(), limited(seconds)))
    bare = cluster.create(builders.workload(maximumExecutionTimeSeconds=seconds))
    assert in_spec(cluster, cluster.workload_of(job)) == in_spec(cluster, bare) == seconds


EDITS = {
    "added": (None, "50s", 50),
    "lowered": ("100s", "50s", 50),
    "raised": ("100s", "200s", 200),
    "removed": ("100s", None, None),
}


@pytest.mark.parametrize(("before", "after", "limit"), EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("kind", ["Job", "Pod", "pod group", "Workload"])
def test_an_edit_applies_to_work_that_waits_and_not_to_work_that_runs(kind, before, after, limit):
    cluster = site(before, cpu=0)
    subject, workload = submit(cluster, (BATCH | BARE)[kind])
    earlier = len(cluster.writes())
    set_default(cluster, after)
    cluster.restart()
    cluster.settle()
    assert not workload_writes(cluster, earlier)
    assert ask(cluster, subject).get("defaultTimeLimitSeconds") == limit

    set_quota(cluster, 8)
    assert workload_writes(cluster, earlier)[:2] == ["patch", "apply"]
    cluster.run()
    running, earlier = cluster.record(workload), len(cluster.writes())
    assert running.is_admitted and in_spec(cluster, workload) == limit

    set_default(cluster, before)
    cluster.restart()
    cluster.wait(49)
    assert cluster.record(workload) == running and not workload_writes(cluster, earlier)


def test_the_quota_is_not_given_to_another_while_the_default_is_being_stored():
    cluster = site(default=None, cpu=0)
    first, second = (cluster.create(builders.workload(name)) for name in ("first", "second"))
    set_default(cluster, "100s")
    set_quota(cluster, 1)
    assert cluster.record(first).is_admitted
    assert in_spec(cluster, second) is None and not cluster.record(second).admission


def test_a_workload_that_skipped_the_webhook_gets_the_default_and_no_planted_extension():
    cluster = site()
    keys = names.EXTENDED_LIMIT_ANNOTATION, names.GRANTED_LIMIT_ANNOTATION
    workload = builders.workload(annotations=dict.fromkeys(keys, "999"))
    cluster.create(workload, webhooks=False)
    assert execution_deadline(cluster.record(workload)) == START + 100


@pytest.mark.parametrize(("default", "limit"), [("30s", 30), (None, None)])
def test_a_job_that_moves_gets_the_default_of_its_new_queue(default, limit):
    cluster = site(cpu=0)
    cluster.queue("other")
    set_default(cluster, default, "other")
    job, workload = submit(cluster, BATCH["Job"])
    cluster.patch(job, {"metadata": {"labels": {names.QUEUE_LABEL: "other"}}})
    assert cluster.record(workload).is_admitted and in_spec(cluster, workload) == limit


def test_a_waiting_job_goes_from_the_default_to_its_label_and_back():
    cluster = site(cpu=0)
    job, workload = submit(cluster, BATCH["Job"])
    cluster.patch(job, limited(100))
    assert not dig(cluster.get(workload), "metadata", "annotations")
    set_default(cluster, "70s")
    cluster.patch(job, limited(None))
    assert in_spec(cluster, workload) == 70


@pytest.mark.parametrize("kind", ["Job", "PyTorchJob", "Pod", "pod group"])
def test_a_label_above_the_default_extends_a_running_job(kind):
    cluster = site()
    subject, workload = submit(cluster, BATCH[kind])
    with pytest.raises(Refused, match="give more than its ClusterQueue's default of 100"):
        cluster.patch(subject, limited(100))
    conditions = cluster.record(workload).conditions
    cluster.patch(subject, limited(300))
    cluster.wait(200)
    assert execution_deadline(cluster.record(workload)) == START + 300
    assert cluster.record(workload).conditions == conditions
    with pytest.raises(Refused, match="give 300 or more"):
        cluster.patch(subject, limited(None))


def test_a_label_that_the_watch_has_not_brought_by_the_default_deadline_counts():
    cluster = site()
    job, workload = submit(cluster, BATCH["Job"])
    cluster.api.version += 1
    newer = merged(job, {"metadata": {"resourceVersion": str(cluster.api.version)}})
    cluster.api.objects[cluster.kind_of(job)][builders.NAMESPACE, "it"] = merged(
        newer, limited(300)
    )
    cluster.wait(101)
    assert execution_deadline(cluster.record(workload)) == START + 300


def test_the_owner_resumes_a_job_that_the_default_stopped():
    cluster = site()
    job, workload = submit(cluster, [builders.job()])
    operators.run(cluster, job)
    cluster.wait(100)
    operators.stop(cluster, job)
    set_default(cluster, "200s")
    assert "so it had 1m40s" in " ".join(ask(cluster, job)["details"])
    stop = cluster.record(workload).resumable_stop
    cluster.patch(job, {"metadata": {"annotations": {names.RESUME_ANNOTATION: stop}}})
    assert execution_deadline(cluster.record(workload)) == int(cluster.now) + 200


@pytest.mark.parametrize(("default", "limit"), [("50s", None), ("100s", 100)])
def test_work_is_not_admitted_under_a_new_default_that_it_has_used_up(default, limit):
    cluster = site(default=None)
    job, workload = submit(cluster, [builders.job()])
    operators.run(cluster, job)
    cluster.wait(60)
    cluster.patch(job, {"metadata": {"annotations": {names.PAUSED_ANNOTATION: "true"}}})
    operators.stop(cluster, job)
    set_default(cluster, default)
    cluster.patch(job, {"metadata": {"annotations": {names.PAUSED_ANNOTATION: None}}})
    assert cluster.record(workload).may_run_pods and in_spec(cluster, workload) == limit


def test_why_names_the_source_of_the_limit_and_a_snapshot_keeps_it():
    cluster = site("90m")
    job, _ = submit(cluster, [builders.job()])
    said = (
        "It states no time limit, so it has 1h30m: the default of ClusterQueue main "
        "(pykueue/default-time-limit). To extend it, set its label "
        "kueue.x-k8s.io/max-exec-time-seconds to more than 5400."
    )
    assert said in ask(cluster, job)["details"]
    assert said in ask(ClusterCopy(state_of(*snapshot(cluster)), START), job)["details"]
