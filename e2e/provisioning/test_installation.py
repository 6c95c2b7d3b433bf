"""The autoscaler's CRD, or the rights that the check needs, come late or go."""

import pytest

from e2e.support.basics import reaches, state
from e2e.support.operations import down
from e2e.support.provisioning import (
    checks,
    entry,
    installed_crd,
    provide,
    provisioning_check,
    request_config,
    request_of,
)
from e2e.support.waiting import eventually
from pykueue.sandbox.client import ref

NEW_RESOURCES = {
    "provisioningrequests",
    "provisioningrequestconfigs",
    "podtemplates",
    "admissionchecks/status",
}


def warning(world, check):
    """Return the messages of the events on a check that nothing answers."""
    return " ".join(
        event["message"]
        for event in world.kube.list("Event", "default")
        if event["involvedObject"].get("uid") == check["metadata"]["uid"]
    )


def checked_and_plain_queues(world):
    request_config(world)
    check = provisioning_check(world)
    world.queue("plain")
    return check, world.queue(active=False, **checks(world, "capacity"))


@pytest.mark.timeout(400)
def test_the_crd_may_come_late_go_and_come_again(world):
    check, queue = checked_and_plain_queues(world)
    eventually(lambda: "is not installed" in warning(world, check), 30)
    assert state(world.kube.get(check), "Active") == (None, None)
    first = world.workload_of(world.job("first"))
    with installed_crd(world.cluster):
        provide(world, first)
        world.runs(1)
        second = world.workload_of(world.job("second"))
        request_of(world, second)
    eventually(lambda: "is not installed" in entry(world, second)["message"], 90)
    reaches(world, check, "Active", False, "ProvisioningUnavailable")
    reaches(world, queue, "Active", False, "AdmissionCheckInactive")
    world.admitted(world.workload("other", "plain"))
    assert len(world.running()) == 1
    with installed_crd(world.cluster):
        eventually(lambda: world.has(check, "Active"), 60)
        provide(world, second)
        world.runs(2)


def test_under_the_role_of_an_earlier_release_all_else_goes_on_and_the_check_says_why(world):
    role = ref("ClusterRole", "kueue-manager-role")
    rules = world.kube.get(role)["rules"]
    fewer = [
        rule | {"resources": left}
        for rule in rules
        if (left := sorted(set(rule["resources"]) - NEW_RESOURCES))
    ]
    with installed_crd(world.cluster):
        try:
            with down(world.manager):
                world.kube.patch(role, {"rules": fewer})
            check, _ = checked_and_plain_queues(world)
            world.admitted(world.workload("other", "plain"))
            eventually(lambda: "Apply the ClusterRole" in warning(world, check))
        finally:
            world.kube.patch(role, {"rules": rules})
        provide(world, world.workload_of(world.job()))
