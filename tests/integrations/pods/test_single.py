"""A pod with a Workload of its own: a plain Pod, or a pod of a Deployment."""

import pytest

from pykueue.api.objects import dig
from tests import builders
from tests.builders import PREFIX
from tests.integrations.pods.pod_cluster import GRACE, deployment, name_of, pod, pod_from, uid_of

PREBUILT = {PREFIX + "prebuilt-workload-name": "w"}


def running(cluster, **fields):
    made = cluster.create(pod(**fields))
    assert cluster.run() == ["pod"]
    return made, cluster.workload_of(made)


def test_a_pod_waits_until_it_fits(cluster):
    made = cluster.create(pod(cpu=5))
    assert cluster.gated() == ["pod"]
    cluster.set_quota(5)
    assert cluster.run() == ["pod"]
    assert cluster.event_reasons(made) == ["CreatedWorkload", "Never", "Started"]


def test_a_pod_that_names_no_queue_costs_no_write(cluster):
    before = cluster.writes()
    cluster.create(pod(queue=None))
    assert cluster.run() == ["pod"]
    assert cluster.writes() == before


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_the_workload_finishes_as_the_pod_does(cluster, phase):
    made, workload = running(cluster)
    cluster.end(made, phase)
    assert cluster.condition(workload, "Finished") == ("True", phase)
    assert (cluster.with_finalizer(), cluster.charged()) == ([], 0)


def test_an_outcome_is_recorded_though_the_pod_was_deleted_at_once(cluster):
    made, workload = running(cluster)
    ended = {"metadata": {"deletionGracePeriodSeconds": None}, "status": {"phase": "Succeeded"}}
    cluster.patch(made, ended, webhooks=False, settle=False)
    cluster.delete(made)
    assert cluster.condition(workload, "Finished") == ("True", "Succeeded")
    assert not cluster.pods()


STOPS = {
    "drained": (lambda cluster, _: cluster.drain(), "WorkloadEvictedDueToClusterQueueStopped"),
    "deactivated": (lambda s, wl: s.set_active(wl, False), "WorkloadEvictedDueToDeactivated"),
    "Workload deleted": (lambda cluster, workload: cluster.delete(workload), "WorkloadDeleted"),
}


@pytest.mark.parametrize(("stop", "reason"), STOPS.values(), ids=STOPS)
def test_a_stopped_pod_is_told_why_and_charged_until_it_ends(cluster, stop, reason):
    made, workload = running(cluster)
    stop(cluster, workload)
    assert cluster.condition(made, "TerminationTarget") == ("True", reason)
    assert (cluster.stopping(), cluster.charged()) == (["pod"], 1)
    cluster.let_stop("Succeeded")
    assert (cluster.pods(), cluster.charged()) == ([], 0)
    assert (
        not cluster.get(workload) or cluster.condition(workload, "Finished")[1] == "OwnerNotFound"
    )


def test_a_pod_on_a_lost_node_is_charged_for_one_grace_period(cluster):
    made, _ = running(cluster)
    cluster.delete(made)
    cluster.wait(GRACE - 2)
    assert cluster.charged() == 1
    cluster.wait(3)
    assert cluster.charged() == 0


def test_deleting_the_workload_of_a_waiting_pod_deletes_the_pod(cluster):
    cluster.delete(cluster.workload_of(cluster.create(pod(cpu=5))))
    assert (cluster.pods(), cluster.workloads()) == ([], [])


def test_the_workload_of_a_waiting_pod_follows_it_in_place(cluster):
    made = cluster.create(pod(queue="nowhere"))
    workload = cluster.workload_of(made)
    cluster.set_active(workload, False)
    cluster.patch(made, {"spec": {"nodeSelector": {"zone": "a"}}})
    cluster.move(made, "main")
    record = cluster.record(workload)
    assert (record.meta.uid, record.active, record.queue_name) == (uid_of(workload), False, "main")
    assert record.pod_sets[0].spec["nodeSelector"] == {"zone": "a"}


@pytest.mark.parametrize("cpu", [1, 3])
def test_a_pod_that_is_resized_runs_on(cluster, cpu):
    made, workload = running(cluster, cpu=2)
    cluster.patch(made, {"spec": builders.template(cpu)["spec"]})
    assert cluster.stopping() == [] and cluster.record(workload).may_run_pods


def test_a_running_pod_follows_its_priority_label(cluster):
    cluster.create(builders.priority_class("low", 1), builders.priority_class("high", 9))
    made, workload = running(cluster, labels={PREFIX + "priority-class": "low"})
    cluster.patch(made, {"metadata": {"labels": {PREFIX + "priority-class": "high"}}})
    assert cluster.record(workload).priority == 9 and cluster.stopping() == []


@pytest.mark.parametrize("level", ["rack", "block"])
def test_a_pod_does_not_start_on_a_prebuilt_workload_that_asks_for_another_topology(cluster, level):
    prebuilt = builders.workload(active=False)
    prebuilt["spec"]["podSets"][0]["topologyRequest"] = {"required": level}
    cluster.create(prebuilt)
    labels = {PREFIX + "prebuilt-workload-name": "w"}
    cluster.create(pod(labels=labels, annotations={PREFIX + "podset-required-topology": "rack"}))
    assert cluster.condition(prebuilt, "Finished") == (
        None if level == "rack" else ("True", "OutOfSync")
    )


def test_a_pod_waits_for_its_priority_class(cluster):
    made = cluster.create(pod(labels={PREFIX + "priority-class": "high"}))
    assert cluster.event_reasons(made) == ["ErrWorkloadCompose"]
    cluster.create(builders.priority_class("high", 9))
    assert cluster.record(cluster.workload_of(made)).priority == 9


def test_a_prebuilt_workload_starts_only_the_first_pod_that_names_it(cluster):
    first = cluster.create(pod("a", labels=PREBUILT))
    second = cluster.create(pod("b", labels=PREBUILT))
    assert not cluster.workloads()
    cluster.create(builders.workload())
    assert cluster.run() == ["a"]
    assert name_of(cluster.workload_of(first)) == "w"
    assert "WorkloadNameConflict" in cluster.event_reasons(second)


def test_a_pod_larger_than_its_prebuilt_workload_does_not_start(cluster):
    workload = cluster.create(builders.workload())
    cluster.create(pod(cpu=2, labels=PREBUILT))
    assert cluster.condition(workload, "Finished") == ("True", "OutOfSync")
    assert cluster.gated() == ["pod"]


def test_a_pod_that_contradicts_its_admission_fails_to_start(cluster):
    check = cluster.create(builders.admission_check("check"))
    cluster.queue(
        "checked", admissionChecksStrategy={"admissionChecks": [{"name": name_of(check)}]}
    )
    workload = cluster.workload_of(cluster.create(pod(queue="checked", labels={"tier": "a"})))
    [state] = dig(cluster.get(workload), "status", "admissionChecks")
    ready = state | {"state": "Ready", "podSetUpdates": [{"name": "main", "labels": {"tier": "b"}}]}
    cluster.patch(workload, {"status": {"admissionChecks": [ready]}})
    assert cluster.condition(workload, "Finished") == ("True", "FailedToStart")
    assert (cluster.gated(), cluster.charged()) == (["pod"], 0)


@pytest.mark.parametrize(("namespace", "left"), [("team", 0), ("kube-system", 1)])
def test_a_pod_that_slipped_past_the_gate_is_stopped_in_a_managed_namespace(
    cluster, namespace, left
):
    slipped = pod(labels={PREFIX + "managed": "true"})
    slipped["metadata"]["namespace"] = namespace
    cluster.create(builders.namespace("kube-system"), slipped, webhooks=False)
    assert len(cluster.pods()) == left


def test_a_waiting_pod_can_be_paused(cluster):
    made = cluster.create(pod(cpu=5))
    cluster.pause(made)
    cluster.set_quota(5)
    assert (cluster.gated(), cluster.charged()) == (["pod"], 0)
    cluster.pause(made, None)
    assert cluster.run() == ["pod"]


def test_a_paused_deployment_stops_its_pods_and_gates_their_replacements(cluster):
    owner = cluster.create(deployment(name="my-api"))
    replica_set = builders.obj("apps/v1", "ReplicaSet", "my-api-5d9c")
    replica_set["metadata"]["uid"] = "rs"
    cluster.create(pod_from(owner["spec"]["template"], "old", replica_set))
    assert (cluster.run(), cluster.with_finalizer()) == (["old"], [])
    cluster.pause(owner)
    new = cluster.create(pod_from(owner["spec"]["template"], "new", replica_set))
    assert (cluster.stopping(), cluster.gated(), cluster.charged()) == (["old"], ["new"], 1)
    cluster.let_stop()
    cluster.restart()
    cluster.settle()
    assert cluster.condition(cluster.workload_of(new), "QuotaReserved") == ("False", "OnHold")
    assert cluster.charged() == 0
    cluster.pause(owner, None)
    assert cluster.run() == ["new"]
