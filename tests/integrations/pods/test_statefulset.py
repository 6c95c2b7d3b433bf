import pytest

from pykueue.api.objects import merged
from tests import builders
from tests.builders import PREFIX, QUEUE, template
from tests.integrations.pods.pod_cluster import (
    GROUP,
    TOTAL,
    PodCluster,
    name_of,
    owned,
    pod,
    pod_from,
    statefulset,
    uid_of,
)

BOTH = ["web-0", "web-1"]


@pytest.fixture
def web(stage):
    made = stage.create(statefulset())
    assert stage.sync(made) == BOTH
    return made


def orphan(stage, owner):
    """As `kubectl delete --cascade=orphan` does."""
    for each in [*stage.pods(), *stage.workloads()]:
        kept = [ref for ref in each["metadata"]["ownerReferences"] if ref["uid"] != uid_of(owner)]
        stage.patch(each, {"metadata": {"ownerReferences": kept}}, webhooks=False, settle=False)
    stage.delete(owner)


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_the_admission_outlasts_every_pod(stage, web, phase):
    workload = stage.workload_of(web)
    for each in stage.pods():
        stage.delete(each)
    stage.let_stop(phase)
    assert (stage.pods(), stage.charged()) == ([], 2)
    assert stage.sync(web) == BOTH
    assert uid_of(stage.workload_of(web)) == uid_of(workload)


SWITCHES = {
    "deactivation": lambda stage, web, on: stage.set_active(stage.workload_of(web), on),
    "pause": lambda stage, web, on: stage.pause(web, None if on else "true"),
    "drain": lambda stage, _, on: stage.drain("None" if on else "HoldAndDrain"),
}


@pytest.mark.parametrize("switch", SWITCHES.values(), ids=SWITCHES)
def test_a_stop_holds_through_scaling_and_restarts(stage, web, switch):
    workload = stage.workload_of(web)
    switch(stage, web, False)
    assert (stage.stopping(), stage.charged()) == (BOTH, 2)
    stage.let_stop()
    for replicas in (2, 0, 3):
        stage.restart()
        assert (stage.scale(web, replicas), stage.charged()) == ([], 0)
    switch(stage, web, True)
    assert (stage.run(), stage.charged()) == ([*BOTH, "web-2"], 3)
    assert uid_of(stage.workload_of(web)) == uid_of(workload)


def test_new_pods_wait_for_quota_and_never_get_the_running_ones_evicted(stage, web):
    assert (stage.scale(web, 5), stage.charged()) == (BOTH, 2)
    stage.wait(4000)
    assert stage.stopping() == []
    stage.set_quota(5)
    assert (len(stage.run()), stage.charged()) == (5, 5)


def test_a_pod_that_waits_to_be_added_does_not_take_the_slot_of_a_missing_one(stage, web):
    stage.scale(web, 5)
    stage.delete(stage.pod("web-0"))
    stage.let_stop()
    assert stage.run() == ["web-1"]
    assert stage.sync(web) == BOTH


def test_quota_is_given_up_from_the_highest_ordinal_as_pods_stop(stage, web):
    stage.scale(web, 4)
    stage.scale(web, 1)
    charges = [stage.charged()]
    for name in ("web-3", "web-1", "web-2"):
        stage.end(stage.pod(name))
        charges.append(stage.charged())
    assert charges == [4, 3, 3, 1]
    assert stage.run() == ["web-0"]


def test_at_zero_it_is_on_hold_and_comes_back_at_the_new_size(stage, web):
    stage.scale(web, 0)
    assert stage.charged() == 2
    stage.let_stop()
    assert stage.condition(stage.workload_of(web), "QuotaReserved") == ("False", "OnHold")
    assert (stage.scale(web, 5), stage.charged()) == ([], 0)


def test_ordinals_may_start_anywhere(stage):
    shifted = stage.create(statefulset(ordinals={"start": 7}))
    assert stage.sync(shifted) == ["web-7", "web-8"]


def test_a_new_image_disturbs_nothing(stage, web):
    before = stage.writes()
    [container] = template()["spec"]["containers"]
    stage.patch(web, {"spec": {"template": {"spec": {"containers": [container | {"image": "2"}]}}}})
    assert stage.writes() == before


def test_requests_that_change_past_the_webhook_are_queued_again_in_place(stage, web):
    workload = stage.workload_of(web)
    stage.patch(web, {"spec": {"template": {"spec": template(2)["spec"]}}}, webhooks=False)
    assert (stage.stopping(), stage.charged()) == (BOTH, 2)
    stage.let_stop()
    assert (stage.sync(web), stage.charged()) == (BOTH, 4)
    assert uid_of(stage.workload_of(web)) == uid_of(workload)


@pytest.mark.parametrize(("revision", "running"), [("old", []), ("new", ["web-0"])])
def test_a_pod_may_outgrow_the_template_only_if_it_was_made_from_it(stage, revision, running):
    made = stage.create(statefulset(replicas=1))
    stage.patch(made, {"status": {"updateRevision": "new"}})
    larger = merged(made["spec"]["template"], {"spec": template(2)["spec"]})
    first = stage.create(pod_from(larger, "web-0", made, {"controller-revision-hash": revision}))
    assert stage.run() == running
    assert stage.event_reasons(first) == ["Started" if running else "FailedToStart"]


def test_a_move_to_another_queue_waits_for_the_pods_to_stop(stage, web):
    stage.queue("other")
    stage.move(web, "other")
    assert stage.record(stage.workload_of(web)).admission.cluster_queue == "main"
    stage.let_stop()
    stage.sync(web)
    assert stage.record(stage.workload_of(web)).admission.cluster_queue == "other"
    assert {each["metadata"]["labels"][QUEUE] for each in stage.pods()} == {"other"}


@pytest.mark.parametrize("how", ["deleted", "finished"])
def test_a_workload_that_somebody_ends_is_replaced_once_its_pods_have_stopped(stage, web, how):
    workload = stage.workload_of(web)
    if how == "deleted":
        stage.delete(workload)
    else:
        finished = {"type": "Finished", "status": "True", "reason": "ByHand"}
        stage.patch(workload, {"status": {"conditions": [finished]}})
    assert (stage.stopping(), uid_of(stage.workload_of(web))) == (BOTH, uid_of(workload))
    stage.let_stop()
    assert stage.sync(web) == BOTH
    assert uid_of(stage.workload_of(web)) != uid_of(workload)


def test_orphans_stay_charged_until_they_stop(stage, web):
    orphan(stage, web)
    stage.delete(stage.pod("web-1"))
    stage.let_stop()
    stage.wait(4000)
    assert (stage.run(), stage.stopping(), stage.charged()) == (["web-0"], [], 2)
    stage.delete(stage.pod("web-0"))
    stage.let_stop()
    assert not stage.workloads()


def test_a_successor_takes_over_the_orphans_and_their_workload(stage, web):
    workload = stage.workload_of(web)
    orphan(stage, web)
    successor = stage.create(statefulset(replicas=3))
    for each in stage.pods():
        stage.patch(each, owned({"metadata": {}}, successor))
    assert (stage.sync(successor), stage.stopping()) == ([*BOTH, "web-2"], [])
    assert [uid_of(each) for each in stage.workloads()] == [uid_of(workload)]
    assert stage.charged() == 3


def test_a_namesake_inherits_nothing_from_a_set_whose_pods_go_with_it(stage, web):
    stage.set_quota(2)
    stage.delete(web)
    namesake = stage.create(statefulset())
    assert stage.record(stage.workload_of(namesake)).is_queued
    for each in stage.pods():
        stage.delete(each)
    stage.let_stop()
    assert (stage.sync(namesake), len(stage.workloads())) == (BOTH, 1)


def test_no_other_pod_can_take_a_free_slot(stage, web):
    stage.delete(stage.pod("web-1"))
    stage.let_stop()
    claim = {GROUP: name_of(stage.workload_of(web)), TOTAL: "2", PREFIX + "role-hash": "main"}
    stage.create(pod("intruder", annotations=claim))
    earlier = merged(web, {"metadata": {"uid": "an-earlier-web"}})
    marks = {"metadata": {"annotations": claim, "labels": {PREFIX + "managed": "true"}}}
    stage.create(merged(pod_from(web["spec"]["template"], "web-1", earlier), marks))
    assert stage.gated() == ["intruder", "web-1"]


def test_pods_that_slipped_past_the_gate_are_stopped_beyond_the_slots(stage, web):
    stage.set_quota(2)
    stage.patch(web, {"spec": {"replicas": 3}})
    stage.create(pod_from(web["spec"]["template"], "web-2", web), webhooks=False)
    assert (stage.names(), stage.stopping()) == (BOTH, [])


def test_a_set_that_slipped_past_the_webhook_is_gated_afterwards(stage):
    slipped = stage.create(statefulset(replicas=5), webhooks=False)
    assert (stage.sync(slipped), len(stage.gated())) == ([], 5)


def test_retention_never_deletes_the_set():
    stage = PodCluster(retain_deactivated=1)
    stage.queue()
    limited = stage.create(statefulset(labels={PREFIX + "max-exec-time-seconds": "5"}))
    stage.sync(limited)
    stage.wait(100)
    assert not stage.record(stage.workload_of(limited)).active
    assert stage.get(limited)


def test_it_waits_for_its_priority_class(stage):
    waiting = stage.create(statefulset(labels={PREFIX + "priority-class": "high"}))
    assert (stage.sync(waiting), stage.event_reasons(waiting)) == ([], ["ErrWorkloadCompose"])
    stage.create(builders.priority_class("high", 9))
    assert stage.run() == BOTH
