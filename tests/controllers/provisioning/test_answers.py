"""What becomes of a check and its request as the autoscaler answers and others make edits."""

import pytest

from pykueue.api.kinds import ADMISSION_CHECK
from pykueue.api.provisioning import POD_TEMPLATE, PROVISIONING_KINDS, PROVISIONING_REQUEST
from pykueue.api.records.provisioning import LONGEST_MESSAGE
from pykueue.core.view import Unwatched
from tests import builders as b
from tests.controllers.devices.device_cluster import node
from tests.controllers.provisioning.harness import (
    CONSUMES,
    PARAMETER,
    Autoscaled,
    check,
    checks,
    config,
    name_of,
    uid,
)
from tests.engine.harness import Cluster

ORDER = "example.com/order"
PINNED = {"nodeSelector": [{"key": ORDER, "valueFromProvisioningClassDetail": "ID"}]}
OTHER_CLASS = {"spec": {"provisioningClassName": "other.example.com"}}


def submitted(cluster, **fields):
    job = cluster.create(b.job(**fields))
    return job, cluster.workload_of(job)


def ready_behind_another_check():
    cluster = Autoscaled(checks("nodes", "budget"))
    workload = cluster.create(b.admission_check("budget"), b.workload())
    request = cluster.provide(workload)
    assert cluster.entry(workload).state == "Ready" and not cluster.is_admitted(workload)
    return cluster, workload, request


PAUSES = {
    "the defaults": ({}, [60, 120, 240]),
    "a maximum": ({"backoffBaseSeconds": 10, "backoffMaxSeconds": 15}, [10, 15, 15]),
    "no maximum": ({"backoffLimitCount": 2, "backoffMaxSeconds": 0}, [60, 120]),
    "no retry": ({"backoffLimitCount": 0}, []),
}


@pytest.mark.parametrize(("strategy", "pauses"), PAUSES.values(), ids=PAUSES)
def test_failures_are_retried_after_pauses_without_quota_and_then_deactivate(strategy, pauses):
    cluster = Autoscaled(retryStrategy=strategy)
    _, workload = submitted(cluster)
    for attempt, pause in enumerate(pauses, 1):
        request = cluster.request_of(workload)
        assert name_of(request).endswith(f"-nodes-{attempt}")
        cluster.say(request, "No stock", Failed=True)
        cluster.wait(pause - 2)
        assert not cluster.record(workload).admission and not cluster.open_requests()
        cluster.wait(3)
    cluster.say(cluster.request_of(workload), "No stock", Failed=True)
    record = cluster.record(workload)
    assert not record.active and "No stock" in record.deactivation_detail


def test_a_revocation_cannot_be_undone_by_the_jobs_owner_or_a_restart():
    cluster = Autoscaled()
    job, workload = submitted(cluster)
    cluster.say(cluster.provide(workload), "Taken back", CapacityRevoked=True)
    assert "UpdatedAdmissionCheck" not in cluster.event_reasons(job)
    assert cluster.record(workload).resumable_stop is None and not cluster.open_requests()
    cluster.patch(job, {"spec": {"suspend": False, "parallelism": 2}})
    cluster.restart()
    cluster.wait(3600)
    assert not cluster.record(workload).active and cluster.get(job)["spec"]["suspend"]
    assert not cluster.open_requests()


def test_a_revocation_counts_though_the_request_is_being_deleted_and_the_config_is_gone():
    cluster = Autoscaled()
    _, workload = submitted(cluster)
    request = cluster.patch(cluster.provide(workload), {"metadata": {"finalizers": ["a.io/b"]}})
    cluster.delete(request)
    cluster.delete(config())
    assert cluster.is_admitted(workload)
    cluster.say(request, CapacityRevoked=True)
    assert not cluster.record(workload).active


def test_a_huge_message_is_cut():
    cluster = Autoscaled()
    _, workload = submitted(cluster)
    cluster.say(cluster.request_of(workload), "x" * 32768, Accepted=True, Provisioned=False)
    assert len(cluster.entry(workload).message) == LONGEST_MESSAGE
    cluster.say(cluster.request_of(workload), "x" * 32768, Failed=True)
    assert len(cluster.record(workload).eviction.message) < 2 * LONGEST_MESSAGE


def test_a_detail_that_is_no_label_value_is_skipped_and_named():
    cluster = Autoscaled(podSetUpdates=PINNED)
    job, workload = submitted(cluster)
    cluster.provide(workload, ID="a" * 5000)
    assert ORDER in cluster.entry(workload).message
    assert "nodeSelector" not in cluster.get(job)["spec"]["template"]["spec"]
    assert cluster.is_admitted(workload)


def test_a_detail_that_contradicts_the_jobs_selector_ends_the_job_and_its_request():
    cluster = Autoscaled(podSetUpdates=PINNED)
    job, workload = submitted(cluster, pod=b.template(nodeSelector={ORDER: "mine"}))
    cluster.provide(workload, ID="theirs")
    assert cluster.condition(workload, "Finished") == ("True", "FailedToStart")
    assert cluster.get(job)["spec"]["suspend"] and not cluster.open_requests()


# Deletions and edits at each stage


def test_a_request_that_is_deleted_while_pending_is_made_again_with_a_template_of_its_own():
    cluster = Autoscaled()
    workload = cluster.create(b.workload())
    old, [old_template] = cluster.request_of(workload), cluster.templates()
    cluster.delete(old)
    assert uid(cluster.request_of(workload)) != uid(old)
    assert [name_of(each) for each in cluster.templates()] == [name_of(old_template)]
    assert uid(cluster.templates()[0]) != uid(old_template)


def test_a_template_that_is_deleted_under_an_open_request_is_made_again():
    cluster = Autoscaled()
    workload = cluster.create(b.workload())
    request, asked = cluster.request_of(workload), cluster.asked_for(cluster.request_of(workload))
    cluster.delete(cluster.templates()[0])
    assert cluster.request_of(workload) == request and cluster.asked_for(request) == asked


def test_a_request_that_is_deleted_before_the_admission_must_be_answered_again():
    cluster, workload, request = ready_behind_another_check()
    cluster.delete(request)
    entry = cluster.entry(workload)
    assert (entry.state, entry.pod_set_updates) == ("Pending", ())
    assert uid(cluster.request_of(workload)) != uid(request)


def test_a_request_that_a_new_leader_has_not_seen_yet_is_not_taken_for_deleted():
    cluster, workload, request = ready_behind_another_check()
    before = len(cluster.writes())
    stored = cluster.api.objects[PROVISIONING_REQUEST]
    unseen = dict(stored)
    stored.clear()
    cluster.restart()
    stored.update(unseen)
    cluster.settle()
    assert cluster.writes()[before:] == [] and cluster.request_of(workload) == request


def point_check_at_another_config(cluster):
    cluster.create(config("other", **OTHER_CLASS["spec"]))
    cluster.patch(check(), {"spec": {"parameters": {"name": "other"}}})


EDITS = {
    "another class": lambda cluster: cluster.patch(config(), OTHER_CLASS),
    "a parameter more": lambda cluster: cluster.patch(
        config(), {"spec": {"parameters": {"a": "1"}}}
    ),
    "another config": point_check_at_another_config,
    "other labels of the flavor": lambda cluster: cluster.patch(
        b.flavor(), {"spec": {"nodeLabels": {"pool": "new"}}}
    ),
}
REMOVALS = {
    "no config": lambda cluster: cluster.delete(config()),
    "no check in the queue": lambda cluster: cluster.patch(b.cluster_queue(), {"spec": checks()}),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_open_request_is_replaced_after_an_edit_and_its_late_answer_does_not_count(edit):
    cluster = Autoscaled()
    workload = cluster.create(b.workload())
    old = cluster.request_of(workload)
    with cluster.lagging(PROVISIONING_REQUEST):
        cluster.say(old, Provisioned=True)
        edit(cluster)
    assert uid(cluster.request_of(workload)) != uid(old) and not cluster.is_admitted(workload)


def test_an_edit_that_changes_nothing_in_a_request_leaves_it_alone():
    cluster = Autoscaled()
    workload = cluster.create(b.workload())
    old = cluster.request_of(workload)
    spec = {"retryStrategy": {"backoffLimitCount": 9}, "podSetUpdates": PINNED}
    cluster.patch(config(), {"spec": spec | {"managedResources": ["cpu"]}})
    cluster.patch(workload, {"spec": {"priority": 7}})
    assert cluster.request_of(workload) == old


@pytest.mark.parametrize("edit", (EDITS | REMOVALS).values(), ids=EDITS | REMOVALS)
def test_no_edit_takes_the_request_from_running_work(edit):
    cluster = Autoscaled()
    job, workload = submitted(cluster)
    request = cluster.provide(workload)
    edit(cluster)
    assert cluster.request_of(workload) == request and cluster.is_admitted(workload)
    assert not cluster.get(job)["spec"]["suspend"] and not cluster.writes_after_restart()


def test_an_edit_of_the_config_leaves_nodes_that_wait_for_another_check():
    cluster, workload, request = ready_behind_another_check()
    cluster.patch(config(), OTHER_CLASS)
    assert cluster.request_of(workload) == request and cluster.entry(workload).state == "Ready"


def test_a_job_that_kueue_started_loses_the_annotations_though_its_check_is_gone():
    cluster = Autoscaled()
    job, workload = submitted(cluster)
    cluster.provide(workload)
    record = dict.fromkeys(cluster.get(job)["metadata"]["annotations"])
    cluster.patch(job, {"metadata": {"annotations": record}}, webhooks=False)
    cluster.patch(b.cluster_queue(), {"spec": checks()})
    cluster.patch(workload, {"spec": {"active": False}})
    cluster.wait(11)
    assert not cluster.get(job)["spec"]["template"]["metadata"].get("annotations")


def test_a_running_job_outlives_its_request():
    cluster = Autoscaled()
    job, workload = submitted(cluster)
    cluster.delete(cluster.provide(workload))
    assert not cluster.get(job)["spec"]["suspend"] and not cluster.open_requests()


def test_without_its_config_a_check_waits_and_asks_for_nothing():
    cluster = Autoscaled()
    workload = cluster.create(b.workload())
    cluster.delete(config())
    assert cluster.entry(workload).message == "the check is not active"
    assert not cluster.open_requests()
    cluster.create(config())
    assert cluster.entry(workload).message == "" and cluster.request_of(workload)


def test_work_is_admitted_and_its_request_deleted_when_the_check_leaves_the_queue():
    cluster = Autoscaled()
    workload = cluster.create(b.workload())
    cluster.patch(b.cluster_queue(), {"spec": checks()})
    assert cluster.is_admitted(workload) and not cluster.open_requests()


def test_a_check_that_is_added_to_the_queue_of_running_work_asks_for_nothing():
    cluster = Autoscaled(checks())
    job, workload = submitted(cluster)
    started = cluster.get(job)
    cluster.patch(b.cluster_queue(), {"spec": checks("nodes")})
    assert cluster.entry(workload).state == "Ready" and not cluster.open_requests()
    assert cluster.get(job) == started


def test_pods_that_no_node_could_run_any_more_are_rejected():
    cluster = Autoscaled()
    _, workload = submitted(cluster, pod=b.template(nodeSelector={"zone": "east"}))
    cluster.patch(b.flavor(), {"spec": {"nodeLabels": {"zone": "west"}}})
    assert "zone=west" in cluster.record(workload).deactivation_detail


def test_a_job_that_is_paused_gives_up_its_request_and_gets_a_new_one_when_resumed():
    cluster = Autoscaled()
    job, workload = submitted(cluster)
    old = cluster.request_of(workload)
    cluster.patch(job, {"metadata": {"annotations": {"pykueue/paused": "true"}}})
    assert not cluster.open_requests()
    cluster.patch(job, {"metadata": {"annotations": {"pykueue/paused": None}}})
    assert uid(cluster.request_of(workload)) != uid(old)


def test_a_job_that_is_edited_while_it_waits_asks_for_what_it_is_now():
    cluster = Autoscaled()
    job, workload = submitted(cluster, annotations={PARAMETER + "hours": "1"})
    cluster.patch(job, {"spec": {"parallelism": 3}})
    cluster.patch(job, {"metadata": {"annotations": {PARAMETER + "hours": "2"}}})
    cluster.wait(11)  # No Job controller acknowledges that the Job is suspended.
    spec = cluster.request_of(workload)["spec"]
    assert (spec["podSets"][0]["count"], spec["parameters"]) == (3, {"hours": "2"})
    cluster.provide(workload)
    assert CONSUMES in cluster.get(job)["spec"]["template"]["metadata"]["annotations"]


STAGES = {
    "open": {},
    "estimated": {"Accepted": True, "Provisioned": False},
    "running": {"Provisioned": True},
    "in a pause": {"Failed": True},
    "revoked": {"CapacityRevoked": True},
}


@pytest.mark.parametrize("states", STAGES.values(), ids=STAGES)
def test_a_restart_writes_nothing(states):
    cluster = Autoscaled()
    _, workload = submitted(cluster)
    cluster.say(cluster.request_of(workload), "Soon", **states)
    assert cluster.writes_after_restart() == []


# The check itself


def test_a_check_that_names_no_config_says_what_to_set():
    cluster = Cluster()
    wrong = check()
    wrong["spec"]["parameters"]["kind"] = "ConfigMap"
    [active] = cluster.create(config(), wrong, webhooks=False)["status"]["conditions"]
    assert active["reason"] == "BadParametersRef" and "spec.parameters" in active["message"]


@pytest.mark.parametrize(
    ("kind", "cause", "words"),
    [
        (PROVISIONING_REQUEST, Unwatched.NO_CRD, "provisioningrequests.autoscaling.x-k8s.io (v1)"),
        (POD_TEMPLATE, Unwatched.NO_RIGHT, "may not list and watch podtemplates"),
    ],
)
def test_while_a_kind_cannot_be_watched_waiting_work_is_told_why(kind, cause, words):
    cluster = Autoscaled()
    running, waiting = (cluster.create(b.workload(name)) for name in ("running", "waiting"))
    cluster.provide(running)
    before = len(cluster.writes())
    cluster.engine.set_unwatched(kind, cause)
    cluster.delete(cluster.request_of(waiting))
    assert words in cluster.entry(waiting).message and cluster.is_admitted(running)
    assert not cluster.writes_to(*PROVISIONING_KINDS, since=before)
    assert "ProvisioningUnavailable" in cluster.event_reasons(cluster.get(check()))
    is_withdrawn = cluster.condition(check(), "Active") == ("False", "ProvisioningUnavailable")
    assert is_withdrawn == (cause is Unwatched.NO_CRD)
    cluster.patch(running, {"spec": {"active": False}})

    cluster.engine.set_unwatched(kind, None)
    cluster.settle()
    assert cluster.condition(check(), "Active") == ("True", "Active")
    assert cluster.open_requests() == [cluster.request_of(waiting)]


def test_a_list_that_is_only_late_changes_nothing():
    cluster = Autoscaled()
    cluster.create(b.workload())
    before = len(cluster.requests)
    cluster.engine.set_unwatched(PROVISIONING_REQUEST, Unwatched.NOT_LISTED)
    cluster.settle()
    assert cluster.requests[before:] == []


def test_without_the_crd_a_check_is_left_to_whoever_else_answers_it():
    cluster = Cluster()
    cluster.engine.set_unwatched(PROVISIONING_REQUEST, Unwatched.NO_CRD)
    theirs = cluster.create(b.admission_check("nodes", b.PREFIX + "provisioning-request"))
    cluster.queue(**checks("nodes"))
    assert cluster.record(cluster.create(b.workload())).admission
    assert cluster.event_reasons(theirs) == ["ProvisioningUnavailable"]
    assert not [w for w in cluster.writes() if w.kind is ADMISSION_CHECK and w.subresource]


# Delayed placement


def waiting_for_a_rack():
    """Return a cluster without nodes, and a Workload whose request says Provisioned."""
    cluster = Autoscaled()
    levels = {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}
    cluster.create(b.obj(b.KUEUE, "Topology", "hosts", spec=levels))
    cluster.patch(b.flavor(), {"spec": {"nodeLabels": {"pool": "a"}, "topologyName": "hosts"}})
    workload = cluster.create(b.workload())
    request = cluster.provide(workload)
    assert cluster.entry(workload).state == "Ready" and not cluster.is_admitted(workload)
    return cluster, workload, request


def test_a_booking_that_expires_before_the_nodes_have_joined_is_retried():
    cluster, workload, request = waiting_for_a_rack()
    cluster.say(request, "Too late", BookingExpired=True)
    assert "Retrying after booking expired: Too late" in cluster.record(workload).eviction.message


def test_pods_are_not_left_placed_on_the_nodes_of_a_request_that_is_asked_again():
    cluster, workload, request = waiting_for_a_rack()
    cluster.delete(request, settle=False)
    cluster.create(node("new"))
    assert cluster.is_admitted(workload) and not cluster.open_requests()
