import pytest

from pykueue.api.objects import dig
from tests import builders
from tests.builders import PREFIX
from tests.integrations.pods.pod_cluster import GRACE, deployment, name_of, pod, pod_from, uid_of

PREBUILT = {PREFIX + "prebuilt-workload-name": "w"}


def running(stage, **fields):
    made = stage.create(pod(**fields))
    assert stage.run() == ["pod"]
    return made, stage.workload_of(made)


def test_a_pod_waits_until_it_fits(stage):
    made = stage.create(pod(cpu=5))
    assert stage.gated() == ["pod"]
    stage.set_quota(5)
    assert stage.run() == ["pod"]
    assert stage.event_reasons(made) == ["CreatedWorkload", "Never", "Started"]


def test_a_pod_that_names_no_queue_costs_no_write(stage):
    before = stage.writes()
    stage.create(pod(queue=None))
    assert stage.run() == ["pod"]
    assert stage.writes() == before


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_the_workload_finishes_as_the_pod_does(stage, phase):
    made, workload = running(stage)
    stage.end(made, phase)
    assert stage.condition(workload, "Finished") == ("True", phase)
    assert (stage.pinned(), stage.charged()) == ([], 0)


def test_an_outcome_is_recorded_though_the_pod_was_deleted_at_once(stage):
    made, workload = running(stage)
    ended = {"metadata": {"deletionGracePeriodSeconds": None}, "status": {"phase": "Succeeded"}}
    stage.patch(made, ended, webhooks=False, settle=False)
    stage.delete(made)
    assert stage.condition(workload, "Finished") == ("True", "Succeeded")
    assert not stage.pods()


STOPS = {
    "drained": (lambda stage, _: stage.drain(), "WorkloadEvictedDueToClusterQueueStopped"),
    "deactivated": (lambda s, wl: s.set_active(wl, False), "WorkloadEvictedDueToDeactivated"),
    "Workload deleted": (lambda stage, workload: stage.delete(workload), "WorkloadDeleted"),
}


@pytest.mark.parametrize(("stop", "reason"), STOPS.values(), ids=STOPS)
def test_a_stopped_pod_is_told_why_and_charged_until_it_ends(stage, stop, reason):
    made, workload = running(stage)
    stop(stage, workload)
    assert stage.condition(made, "TerminationTarget") == ("True", reason)
    assert (stage.stopping(), stage.charged()) == (["pod"], 1)
    stage.let_stop("Succeeded")
    assert (stage.pods(), stage.charged()) == ([], 0)
    assert not stage.get(workload) or stage.condition(workload, "Finished")[1] == "OwnerNotFound"


def test_a_pod_on_a_lost_node_is_charged_for_one_grace_period(stage):
    made, _ = running(stage)
    stage.delete(made)
    stage.wait(GRACE - 2)
    assert stage.charged() == 1
    stage.wait(3)
    assert stage.charged() == 0


def test_deleting_the_workload_of_a_waiting_pod_deletes_the_pod(stage):
    stage.delete(stage.workload_of(stage.create(pod(cpu=5))))
    assert (stage.pods(), stage.workloads()) == ([], [])


def test_the_workload_of_a_waiting_pod_follows_it_in_place(stage):
    made = stage.create(pod(queue="nowhere"))
    workload = stage.workload_of(made)
    stage.set_active(workload, False)
    stage.patch(made, {"spec": {"nodeSelector": {"zone": "a"}}})
    stage.move(made, "main")
    record = stage.record(workload)
    assert (record.meta.uid, record.active, record.queue_name) == (uid_of(workload), False, "main")
    assert record.pod_sets[0].spec["nodeSelector"] == {"zone": "a"}


@pytest.mark.parametrize("cpu", [1, 3])
def test_a_pod_that_is_resized_runs_on(stage, cpu):
    made, workload = running(stage, cpu=2)
    stage.patch(made, {"spec": builders.template(cpu)["spec"]})
    assert stage.stopping() == [] and stage.record(workload).may_run_pods


def test_a_running_pod_follows_its_priority_label(stage):
    stage.create(builders.priority_class("low", 1), builders.priority_class("high", 9))
    made, workload = running(stage, labels={PREFIX + "priority-class": "low"})
    stage.patch(made, {"metadata": {"labels": {PREFIX + "priority-class": "high"}}})
    assert stage.record(workload).priority == 9 and stage.stopping() == []


@pytest.mark.parametrize("level", ["rack", "block"])
def test_a_pod_does_not_start_on_a_prebuilt_workload_that_asks_for_another_topology(stage, level):
    prebuilt = builders.workload(active=False)
    prebuilt["spec"]["podSets"][0]["topologyRequest"] = {"required": level}
    stage.create(prebuilt)
    labels = {PREFIX + "prebuilt-workload-name": "w"}
    stage.create(pod(labels=labels, annotations={PREFIX + "podset-required-topology": "rack"}))
    assert stage.condition(prebuilt, "Finished") == (
        None if level == "rack" else ("True", "OutOfSync")
    )


def test_a_pod_waits_for_its_priority_class(stage):
    made = stage.create(pod(labels={PREFIX + "priority-class": "high"}))
    assert stage.event_reasons(made) == ["ErrWorkloadCompose"]
    stage.create(builders.priority_class("high", 9))
    assert stage.record(stage.workload_of(made)).priority == 9


def test_a_prebuilt_workload_starts_only_the_first_pod_that_names_it(stage):
    first = stage.create(pod("a", labels=PREBUILT))
    second = stage.create(pod("b", labels=PREBUILT))
    assert not stage.workloads()
    stage.create(builders.workload())
    assert stage.run() == ["a"]
    assert name_of(stage.workload_of(first)) == "w"
    assert "WorkloadNameConflict" in stage.event_reasons(second)


def test_a_pod_larger_than_its_prebuilt_workload_does_not_start(stage):
    workload = stage.create(builders.workload())
    stage.create(pod(cpu=2, labels=PREBUILT))
    assert stage.condition(workload, "Finished") == ("True", "OutOfSync")
    assert stage.gated() == ["pod"]


def test_a_pod_that_contradicts_its_admission_fails_to_start(stage):
    check = stage.create(builders.admission_check("check"))
    stage.queue("checked", admissionChecksStrategy={"admissionChecks": [{"name": name_of(check)}]})
    workload = stage.workload_of(stage.create(pod(queue="checked", labels={"tier": "a"})))
    [state] = dig(stage.get(workload), "status", "admissionChecks")
    ready = state | {"state": "Ready", "podSetUpdates": [{"name": "main", "labels": {"tier": "b"}}]}
    stage.patch(workload, {"status": {"admissionChecks": [ready]}})
    assert stage.condition(workload, "Finished") == ("True", "FailedToStart")
    assert (stage.gated(), stage.charged()) == (["pod"], 0)


@pytest.mark.parametrize(("namespace", "left"), [("team", 0), ("kube-system", 1)])
def test_a_pod_that_slipped_past_the_gate_is_stopped_in_a_managed_namespace(stage, namespace, left):
    slipped = pod(labels={PREFIX + "managed": "true"})
    slipped["metadata"]["namespace"] = namespace
    stage.create(builders.namespace("kube-system"), slipped, webhooks=False)
    assert len(stage.pods()) == left


def test_a_waiting_pod_can_be_paused(stage):
    made = stage.create(pod(cpu=5))
    stage.pause(made)
    stage.set_quota(5)
    assert (stage.gated(), stage.charged()) == (["pod"], 0)
    stage.pause(made, None)
    assert stage.run() == ["pod"]


def test_a_paused_deployment_stops_its_pods_and_holds_their_replacements(stage):
    owner = stage.create(deployment(name="my-api"))
    replica_set = builders.obj("apps/v1", "ReplicaSet", "my-api-5d9c")
    replica_set["metadata"]["uid"] = "rs"
    stage.create(pod_from(owner["spec"]["template"], "old", replica_set))
    assert (stage.run(), stage.pinned()) == (["old"], [])
    stage.pause(owner)
    new = stage.create(pod_from(owner["spec"]["template"], "new", replica_set))
    assert (stage.stopping(), stage.gated(), stage.charged()) == (["old"], ["new"], 1)
    stage.let_stop()
    stage.restart()
    stage.settle()
    assert stage.condition(stage.workload_of(new), "QuotaReserved") == ("False", "OnHold")
    assert stage.charged() == 0
    stage.pause(owner, None)
    assert stage.run() == ["new"]
