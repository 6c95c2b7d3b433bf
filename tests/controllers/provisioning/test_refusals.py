"""Requests and PodTemplates that the API server refuses, or stores differently."""

from itertools import count

import pytest

from pykueue.api.provisioning import POD_TEMPLATE, PROVISIONING_REQUEST
from tests import builders as b
from tests.controllers.provisioning.harness import PARAMETER, Autoscaled, Tolerant, pod_set

BOTH = pytest.mark.parametrize("kind", [POD_TEMPLATE, PROVISIONING_REQUEST], ids=str)


@BOTH
def test_a_lasting_refusal_is_told_and_retried_slowly_though_its_words_vary(kind):
    cluster, serial = Autoscaled(observer=Tolerant()), count()
    cluster.intercept(kind, "create", lambda _: f"denied by policy, call {'x' * next(serial)}")
    workload = cluster.create(b.workload(podSets=[pod_set("a"), pod_set("b")]))
    cluster.wait(600)
    before = len(cluster.writes())
    cluster.wait(3600)
    assert len(cluster.writes_to(kind, since=before)) <= 2 * 61
    assert cluster.status_writes(before) <= 12
    assert cluster.entry(workload).message.startswith(f'Error creating {kind.name} "')
    assert "FailedCreate" in cluster.event_reasons(workload)

    cluster.stop_intercepting()
    cluster.wait(61)
    assert cluster.request_of(workload) and cluster.entry(workload).message == ""


@pytest.mark.parametrize(("length", "warnings"), [(255, 0), (256, 1)])
def test_a_parameter_that_no_request_could_have_is_warned_of_at_submission(length, warnings):
    cluster = Autoscaled()
    cluster.create(b.job(annotations={PARAMETER + "note": "x" * length}))
    assert sum("Shorten it" in each for each in cluster.warnings) == warnings


def test_a_restart_does_not_reword_a_refusal():
    cluster = Autoscaled(observer=Tolerant())
    cluster.intercept(PROVISIONING_REQUEST, "create", lambda _: "exceeded quota")
    cluster.create(b.workload())
    cluster.wait(10)
    assert set(cluster.writes_after_restart()) == {("create", "w-nodes-1")}


def test_templates_whose_request_was_never_made_go_with_the_reservation():
    cluster = Autoscaled(observer=Tolerant())
    cluster.intercept(PROVISIONING_REQUEST, "create", lambda _: "exceeded quota")
    workload = cluster.create(b.workload())
    assert cluster.templates()
    cluster.patch(workload, {"spec": {"active": False}})
    assert not cluster.templates()


def test_a_template_that_cannot_be_handed_over_does_not_hold_up_the_admission():
    cluster = Autoscaled(observer=Tolerant())
    cluster.intercept(POD_TEMPLATE, "patch", lambda _: "cannot set blockOwnerDeletion")
    workload = cluster.create(b.workload())
    cluster.provide(workload)
    assert cluster.is_admitted(workload)
    cluster.patch(workload, {"spec": {"active": False}})
    assert not cluster.templates() and not cluster.open_requests()


def alter_content(body):
    if "template" in body:
        body["template"]["spec"]["nodeSelector"] = {"added": "by-policy"}
    else:
        body["spec"] |= {"parameters": {"added": "by-policy"}, "provisioningClassName": "theirs"}


MUTATIONS = {
    "content": alter_content,
    "labels": lambda body: body["metadata"].update(labels={"team": "a"}),
    "annotations": lambda body: body["metadata"].update(annotations={"team": "a"}),
}


@BOTH
@pytest.mark.parametrize("mutate", MUTATIONS.values(), ids=MUTATIONS)
def test_an_object_that_a_webhook_alters_is_not_replaced(kind, mutate):
    cluster = Autoscaled()
    cluster.intercept(kind, "create", mutate)
    workload = cluster.create(b.workload())
    cluster.wait(600)
    verbs = [verb for verb, _ in cluster.writes_to(POD_TEMPLATE, PROVISIONING_REQUEST)]
    assert verbs == ["create", "create", "patch"] and cluster.writes_after_restart() == []
    cluster.provide(workload)
    assert cluster.is_admitted(workload)
