"""Starting, stopping and editing a job, and when its quota is released."""

import pytest

from pykueue.api.kinds import POD, WORKLOAD
from pykueue.api.times import format_time
from tests import builders
from tests.builders import PREFIX, QUEUE, template
from tests.engine.harness import Cluster
from tests.integrations.jobs.operators import (
    KINDS,
    acknowledge_stop,
    resized,
    run,
    show,
    stop,
    suspended,
    template_of,
    unsuspended,
    with_pods,
)

each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
OFF, ON = {"spec": {"active": False}}, {"spec": {"active": True}}
SPOT = {"key": "spot", "operator": "Exists"}


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.create(builders.flavor(nodeLabels={"pool": "spot"}, tolerations=[SPOT]))
    cluster.queue()
    return cluster


def running(cluster, job):
    job = cluster.create(job)
    assert not suspended(job)
    pod = run(cluster, job)
    return cluster.get(job), cluster.workload_of(job), pod


@each_kind
def test_a_job_is_started_in_three_writes_and_restored_when_it_stops(cluster, make):
    cluster.requests.clear()
    job, workload, _ = running(cluster, make())
    kinds = [write.kind.name for write in cluster.writes() if "Queue" not in write.kind.name]
    assert kinds[:3] == ["Workload", "Workload", job["kind"]]
    assert template_of(job)["spec"]["nodeSelector"] == {"pool": "spot"}
    cluster.patch(workload, OFF)
    assert template_of(stop(cluster, job))["spec"] == template_of(make())["spec"]
    assert cluster.event_reasons(job) == ["CreatedWorkload", "Started", "Stopped", "Paused"]


@each_kind
@pytest.mark.parametrize("moment", ["before", "while stopping", "after", "while down"])
def test_a_deactivation_outlasts_a_resize_whenever_that_comes(cluster, make, moment):
    job, workload, _ = running(cluster, make())
    steps = [lambda: cluster.patch(workload, OFF), lambda: stop(cluster, job)]
    if moment == "while down":
        cluster.patch(workload, OFF, settle=False)
        cluster.patch(job, resized(job, 2), settle=False)
        cluster.restart()
    else:
        position = ["before", "while stopping", "after"].index(moment)
        steps.insert(position, lambda: cluster.patch(job, resized(job, 2)))
    for step in steps:
        step()
    now = cluster.record(cluster.workload_of(job))
    assert (now.meta.uid, now.active) == (workload["metadata"]["uid"], False)
    assert now.pod_sets[0].count == 2 and suspended(cluster.get(job))
    cluster.patch(workload, ON)
    assert not suspended(cluster.get(job))


@each_kind
def test_quota_needs_both_the_controllers_acknowledgement_and_the_end_of_the_pods(cluster, make):
    job, workload, pod = running(cluster, make())
    cluster.patch(workload, OFF)
    acknowledge_stop(cluster, job)
    assert cluster.record(workload).has_quota_reservation
    show(cluster, job, None)
    cluster.delete(pod)
    assert cluster.record(workload).has_quota_reservation
    acknowledge_stop(cluster, job)
    assert not cluster.record(workload).has_quota_reservation


@each_kind
def test_the_acknowledgement_of_an_earlier_suspension_does_not_count(cluster, make):
    """The controller has not shown that it saw our start, so it may be making pods."""
    job = acknowledge_stop(cluster, cluster.create(make(queue="late")))
    cluster.create(builders.local_queue("late", "main"))
    workload = cluster.patch(cluster.workload_of(job), OFF)
    assert suspended(cluster.get(job)) and cluster.record(workload).has_quota_reservation
    acknowledge_stop(cluster, job)
    assert not cluster.record(workload).has_quota_reservation


def test_a_pod_that_the_watch_has_not_shown_keeps_the_quota(cluster):
    job, workload, pod = running(cluster, builders.job())
    cluster.delete(pod)
    pod["metadata"] |= {"name": "unseen", "uid": "unseen"}
    cluster.api.objects[POD]["team", "unseen"] = pod
    cluster.patch(workload, OFF)
    acknowledge_stop(cluster, job)
    assert cluster.record(workload).has_quota_reservation


def test_a_pod_on_a_lost_node_keeps_quota_for_one_grace_period_past_its_deletion_time(cluster):
    job, workload, pod = running(cluster, builders.job())
    cluster.patch(workload, OFF)
    deletion = {
        "deletionTimestamp": format_time(cluster.now + 30),
        "deletionGracePeriodSeconds": 30,
    }
    cluster.patch(pod, {"metadata": deletion}, webhooks=False)
    acknowledge_stop(cluster, job)
    cluster.wait(58)
    assert cluster.record(workload).has_quota_reservation
    cluster.wait(2)
    assert not cluster.record(workload).has_quota_reservation


def test_a_toleration_added_to_a_running_job_requeues_it_and_is_kept(cluster):
    job, _, _ = running(cluster, builders.pytorchjob())
    mine = {"key": "mine", "operator": "Exists"}
    assert suspended(cluster.patch(job, with_pods(job, tolerations=[SPOT, mine])))
    assert not suspended(stop(cluster, job))
    assert cluster.record(cluster.workload_of(job)).pod_sets[0].spec["tolerations"] == [mine]


@each_kind
def test_an_edit_to_its_flavor_does_not_disturb_a_running_job(cluster, make):
    job, _, _ = running(cluster, make())
    cluster.patch(builders.flavor(), {"spec": {"tolerations": None, "nodeLabels": {"pool": "b"}}})
    cluster.restart()
    cluster.settle()
    assert not suspended(cluster.get(job))


@each_kind
def test_a_job_that_was_started_by_hand_is_stopped_and_its_pods_end_before_it_runs(cluster, make):
    job = cluster.create(make(queue="late"))
    cluster.patch(job, unsuspended(job), webhooks=False, settle=False)
    pod = run(cluster, job)
    cluster.create(builders.local_queue("late", "main"))
    acknowledge_stop(cluster, job)
    assert cluster.record(cluster.workload_of(job)).is_admitted and suspended(cluster.get(job))
    cluster.delete(pod)
    assert not suspended(cluster.get(job))


@each_kind
def test_a_paused_job_gives_its_quota_back_and_never_touches_active(cluster, make):
    job, workload, _ = running(cluster, make())
    cluster.patch(job, {"metadata": {"annotations": {"pykueue/paused": "true"}}})
    stop(cluster, job)
    cluster.patch(job, resized(job, 2))
    assert cluster.condition(workload, "QuotaReserved") == ("False", "OnHold")
    assert cluster.record(workload).active
    assert not suspended(cluster.patch(job, {"metadata": {"annotations": None}}))


@each_kind
def test_a_deleted_jobs_workload_stays_charged_until_its_pods_have_stopped(cluster, make):
    job, workload, pod = running(cluster, make())
    cluster.delete(job)
    cluster.delete(workload)
    assert cluster.record(workload).has_quota_reservation
    cluster.delete(pod)
    assert not cluster.get(workload)


def test_a_waiting_job_that_loses_its_label_is_let_go_unless_it_is_deactivated(cluster):
    free, stopped = (cluster.create(builders.job(name, "late")) for name in ("free", "stopped"))
    cluster.patch(cluster.workload_of(stopped), OFF)
    for job in (free, stopped):
        cluster.patch(job, {"metadata": {"labels": {QUEUE: None}}})
    assert [each["spec"]["active"] for each in cluster.workloads()] == [False]


def test_a_waiting_job_follows_a_new_node_selector(cluster):
    job = cluster.create(builders.pytorchjob(pod=template(nodeSelector={"pool": "other"})))
    assert suspended(job)
    assert not suspended(cluster.patch(job, with_pods(job, nodeSelector={"pool": "spot"})))


def test_of_two_workloads_for_one_job_the_deactivated_one_stays(cluster):
    job = cluster.create(builders.job(queue="late"))
    twin = builders.workload("twin", "late", active=False)
    twin["metadata"]["ownerReferences"] = cluster.workload_of(job)["metadata"]["ownerReferences"]
    cluster.create(twin)
    assert cluster.workload_of(job)["metadata"]["name"] == "twin"


def test_a_missing_priority_class_is_named_on_the_job(cluster):
    job = cluster.create(builders.job(labels={PREFIX + "priority-class": "gold"}))
    assert "gold" in cluster.warnings[0] and "gold" in cluster.api.events[-1]["message"]
    cluster.create(builders.priority_class("gold", 5))
    assert cluster.record(cluster.workload_of(job)).priority == 5


@pytest.mark.parametrize(("count", "outcome"), [(1, None), (2, ("True", "OutOfSync"))])
def test_a_prebuilt_workload_is_adopted_if_it_matches(cluster, count, outcome):
    workload = cluster.create(builders.workload("made", count=count))
    job = cluster.create(builders.job(labels={PREFIX + "prebuilt-workload-name": "made"}))
    assert cluster.condition(workload, "Finished") == outcome
    assert suspended(job) is bool(outcome) and len(cluster.workloads()) == 1


def test_a_job_made_by_an_external_framework_is_left_to_its_owners_workload():
    cluster = Cluster(external_frameworks=("Pipeline.v1.example.com",))
    cluster.queue()
    owner = {"apiVersion": "example.com/v1", "kind": "Pipeline", "name": "p", "uid": "p"}
    workload, child = builders.workload(), builders.job()
    for obj in (workload, child):
        obj["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        cluster.create(obj)
    assert not suspended(cluster.get(child)) and len(cluster.workloads()) == 1


RACK = {PREFIX + "podset-required-topology": "example.com/rack"}
PREBUILT = {PREFIX + "prebuilt-workload-name": "made"}


def test_an_admitted_prebuilt_workload_without_its_jobs_topology_request_is_out_of_sync(cluster):
    workload = cluster.create(builders.workload("made"))
    assert cluster.record(workload).is_admitted
    job = cluster.create(builders.job(labels=PREBUILT, pod=template(annotations=RACK)))
    assert cluster.condition(workload, "Finished") == ("True", "OutOfSync") and suspended(job)


def test_a_job_cannot_take_over_the_workload_of_a_pod_group(cluster):
    member = builders.queued("v1", "Pod", "a", "main", **template()["spec"])
    member["metadata"]["labels"][PREFIX + "pod-group-name"] = "made"
    member["metadata"]["annotations"] = {PREFIX + "pod-group-total-count": "1"}
    workload = cluster.workload_of(cluster.create(member))
    assert suspended(cluster.create(builders.job(labels=PREBUILT)))
    assert cluster.get(workload) == workload and cluster.record(workload).is_admitted


def test_a_job_cannot_take_over_a_workload_under_which_orphans_still_run(cluster):
    cluster.create(builders.workload("made"))
    job, workload, pod = running(cluster, builders.job(labels=PREBUILT))
    for each in (pod, workload):
        cluster.patch(each, {"metadata": {"ownerReferences": None}}, webhooks=False, settle=False)
    cluster.delete(job)
    cluster.create(builders.job("second", labels=PREBUILT))
    assert not cluster.record(workload).meta.owners


def hand_made(cluster, job):
    workload = builders.workload("hand-made")
    workload["metadata"]["ownerReferences"] = [
        {field: job[field] for field in ("apiVersion", "kind")}
        | {"name": "job", "uid": job["metadata"]["uid"], "controller": True}
    ]
    return cluster.create(workload)


def test_a_hand_made_workload_is_labelled_before_its_job_starts(cluster):
    job = cluster.create(builders.job(), settle=False)
    workload = hand_made(cluster, job)
    assert workload["metadata"]["labels"] == {PREFIX + "job-uid": job["metadata"]["uid"]}
    patched = [w.kind.name for w in cluster.writes() if w.verb == "patch" and w.key[0] == "team"]
    assert [each for each in patched if each != "LocalQueue"] == ["Workload", "Job"]


def test_a_hand_made_workload_does_not_stay_on_hold_for_a_job_that_is_gone(cluster):
    job = cluster.create(builders.job(annotations={"pykueue/paused": "true"}), settle=False)
    workload = hand_made(cluster, job)
    cluster.patch(workload, {"metadata": {"ownerReferences": None}}, settle=False)
    cluster.delete(job)
    cluster.wait(600)
    assert cluster.condition(workload, "Finished") == ("True", "OwnerNotFound")


def test_a_deactivated_copy_that_the_watch_has_not_shown_is_not_replaced(cluster):
    job = cluster.create(builders.job(queue="late"))
    workload = cluster.patch(cluster.workload_of(job), OFF)
    copy = workload | {"metadata": workload["metadata"] | {"name": "copy", "uid": "copy"}}
    cluster.api.objects[WORKLOAD]["team", "copy"] = copy
    cluster.delete(workload)
    assert cluster.workload_of(job)["metadata"]["name"] == "copy"
