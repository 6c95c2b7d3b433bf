"""A StatefulSet keeps one Workload through crashes, scaling, evictions and orphaning."""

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
def web(cluster):
    made = cluster.create(statefulset())
    assert cluster.sync(made) == BOTH
    return made


def orphan(cluster, owner):
    """As `kubectl delete --cascade=orphan` does."""
    for each in [*cluster.pods(), *cluster.workloads()]:
        kept = [ref for ref in each["metadata"]["ownerReferences"] if ref["uid"] != uid_of(owner)]
        cluster.patch(each, {"metadata": {"ownerReferences": kept}}, webhooks=False, settle=False)
    cluster.delete(owner)


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_the_admission_outlasts_every_pod(cluster, web, phase):
    workload = cluster.workload_of(web)
    for each in cluster.pods():
        cluster.delete(each)
    cluster.let_stop(phase)
    assert (cluster.pods(), cluster.charged()) == ([], 2)
    assert cluster.sync(web) == BOTH
    assert uid_of(cluster.workload_of(web)) == uid_of(workload)


SWITCHES = {
    "deactivation": lambda cluster, web, on: cluster.set_active(cluster.workload_of(web), on),
    "pause": lambda cluster, web, on: cluster.pause(web, None if on else "true"),
    "drain": lambda cluster, _, on: cluster.drain("None" if on else "HoldAndDrain"),
}


@pytest.mark.parametrize("switch", SWITCHES.values(), ids=SWITCHES)
def test_a_stop_lasts_through_scaling_and_restarts(cluster, web, switch):
    workload = cluster.workload_of(web)
    switch(cluster, web, False)
    assert (cluster.stopping(), cluster.charged()) == (BOTH, 2)
    cluster.let_stop()
    for replicas in (2, 0, 3):
        cluster.restart()
        assert (cluster.scale(web, replicas), cluster.charged()) == ([], 0)
    switch(cluster, web, True)
    assert (cluster.run(), cluster.charged()) == ([*BOTH, "web-2"], 3)
    assert uid_of(cluster.workload_of(web)) == uid_of(workload)


def test_new_pods_wait_for_quota_and_never_get_the_running_ones_evicted(cluster, web):
    assert (cluster.scale(web, 5), cluster.charged()) == (BOTH, 2)
    cluster.wait(4000)
    assert cluster.stopping() == []
    cluster.set_quota(5)
    assert (len(cluster.run()), cluster.charged()) == (5, 5)


def test_a_pod_that_waits_to_be_added_does_not_take_the_slot_of_a_missing_one(cluster, web):
    cluster.scale(web, 5)
    cluster.delete(cluster.pod("web-0"))
    cluster.let_stop()
    assert cluster.run() == ["web-1"]
    assert cluster.sync(web) == BOTH


def test_quota_is_given_up_from_the_highest_ordinal_as_pods_stop(cluster, web):
    cluster.scale(web, 4)
    cluster.scale(web, 1)
    charges = [cluster.charged()]
    for name in ("web-3", "web-1", "web-2"):
        cluster.end(cluster.pod(name))
        charges.append(cluster.charged())
    assert charges == [4, 3, 3, 1]
    assert cluster.run() == ["web-0"]


def test_at_zero_it_is_on_hold_and_comes_back_at_the_new_size(cluster, web):
    cluster.scale(web, 0)
    assert cluster.charged() == 2
    cluster.let_stop()
    assert cluster.condition(cluster.workload_of(web), "QuotaReserved") == ("False", "OnHold")
    assert (cluster.scale(web, 5), cluster.charged()) == ([], 0)


def test_ordinals_may_start_anywhere(cluster):
    shifted = cluster.create(statefulset(ordinals={"start": 7}))
    assert cluster.sync(shifted) == ["web-7", "web-8"]


def test_a_new_image_disturbs_nothing(cluster, web):
    before = cluster.writes()
    [container] = template()["spec"]["containers"]
    cluster.patch(
        web, {"spec": {"template": {"spec": {"containers": [container | {"image": "2"}]}}}}
    )
    assert cluster.writes() == before


def test_requests_that_change_past_the_webhook_are_queued_again_in_place(cluster, web):
    workload = cluster.workload_of(web)
    cluster.patch(web, {"spec": {"template": {"spec": template(2)["spec"]}}}, webhooks=False)
    assert (cluster.stopping(), cluster.charged()) == (BOTH, 2)
    cluster.let_stop()
    assert (cluster.sync(web), cluster.charged()) == (BOTH, 4)
    assert uid_of(cluster.workload_of(web)) == uid_of(workload)


@pytest.mark.parametrize(("revision", "running"), [("old", []), ("new", ["web-0"])])
def test_a_pod_may_outgrow_the_template_only_if_it_was_made_from_it(cluster, revision, running):
    made = cluster.create(statefulset(replicas=1))
    cluster.patch(made, {"status": {"updateRevision": "new"}})
    larger = merged(made["spec"]["template"], {"spec": template(2)["spec"]})
    first = cluster.create(pod_from(larger, "web-0", made, {"controller-revision-hash": revision}))
    assert cluster.run() == running
    assert cluster.event_reasons(first) == ["Started" if running else "FailedToStart"]


def test_a_move_to_another_queue_waits_for_the_pods_to_stop(cluster, web):
    cluster.queue("other")
    cluster.move(web, "other")
    assert cluster.record(cluster.workload_of(web)).admission.cluster_queue == "main"
    cluster.let_stop()
    cluster.sync(web)
    assert cluster.record(cluster.workload_of(web)).admission.cluster_queue == "other"
    assert {each["metadata"]["labels"][QUEUE] for each in cluster.pods()} == {"other"}


@pytest.mark.parametrize("how", ["deleted", "finished"])
def test_a_workload_that_somebody_ends_is_replaced_once_its_pods_have_stopped(cluster, web, how):
    workload = cluster.workload_of(web)
    if how == "deleted":
        cluster.delete(workload)
    else:
        finished = {"type": "Finished", "status": "True", "reason": "ByHand"}
        cluster.patch(workload, {"status": {"conditions": [finished]}})
    assert (cluster.stopping(), uid_of(cluster.workload_of(web))) == (BOTH, uid_of(workload))
    cluster.let_stop()
    assert cluster.sync(web) == BOTH
    assert uid_of(cluster.workload_of(web)) != uid_of(workload)


def test_orphans_stay_charged_until_they_stop(cluster, web):
    orphan(cluster, web)
    cluster.delete(cluster.pod("web-1"))
    cluster.let_stop()
    cluster.wait(4000)
    assert (cluster.run(), cluster.stopping(), cluster.charged()) == (["web-0"], [], 2)
    cluster.delete(cluster.pod("web-0"))
    cluster.let_stop()
    assert not cluster.workloads()


def test_a_successor_takes_over_the_orphans_and_their_workload(cluster, web):
    workload = cluster.workload_of(web)
    orphan(cluster, web)
    successor = cluster.create(statefulset(replicas=3))
    for each in cluster.pods():
        cluster.patch(each, owned({"metadata": {}}, successor))
    assert (cluster.sync(successor), cluster.stopping()) == ([*BOTH, "web-2"], [])
    assert [uid_of(each) for each in cluster.workloads()] == [uid_of(workload)]
    assert cluster.charged() == 3


def test_a_successor_inherits_nothing_from_a_set_whose_pods_go_with_it(cluster, web):
    cluster.set_quota(2)
    cluster.delete(web)
    successor = cluster.create(statefulset())
    assert cluster.record(cluster.workload_of(successor)).is_queued
    for each in cluster.pods():
        cluster.delete(each)
    cluster.let_stop()
    assert (cluster.sync(successor), len(cluster.workloads())) == (BOTH, 1)


def test_no_other_pod_can_take_a_free_slot(cluster, web):
    cluster.delete(cluster.pod("web-1"))
    cluster.let_stop()
    claim = {GROUP: name_of(cluster.workload_of(web)), TOTAL: "2", PREFIX + "role-hash": "main"}
    cluster.create(pod("intruder", annotations=claim))
    earlier = merged(web, {"metadata": {"uid": "an-earlier-web"}})
    change = {"metadata": {"annotations": claim, "labels": {PREFIX + "managed": "true"}}}
    cluster.create(merged(pod_from(web["spec"]["template"], "web-1", earlier), change))
    assert cluster.gated() == ["intruder", "web-1"]


def test_pods_that_slipped_past_the_gate_are_stopped_beyond_the_slots(cluster, web):
    cluster.set_quota(2)
    cluster.patch(web, {"spec": {"replicas": 3}})
    cluster.create(pod_from(web["spec"]["template"], "web-2", web), webhooks=False)
    assert (cluster.names(), cluster.stopping()) == (BOTH, [])


def test_a_set_that_slipped_past_the_webhook_is_gated_afterwards(cluster):
    slipped = cluster.create(statefulset(replicas=5), webhooks=False)
    assert (cluster.sync(slipped), len(cluster.gated())) == ([], 5)


def test_retention_never_deletes_the_set():
    cluster = PodCluster(retain_deactivated=1)
    cluster.queue()
    limited = cluster.create(statefulset(labels={PREFIX + "max-exec-time-seconds": "5"}))
    cluster.sync(limited)
    cluster.wait(100)
    assert not cluster.record(cluster.workload_of(limited)).active
    assert cluster.get(limited)


def test_it_waits_for_its_priority_class(cluster):
    waiting = cluster.create(statefulset(labels={PREFIX + "priority-class": "high"}))
    assert (cluster.sync(waiting), cluster.event_reasons(waiting)) == ([], ["ErrWorkloadCompose"])
    cluster.create(builders.priority_class("high", 9))
    assert cluster.run() == BOTH
