"""ProvisioningRequests beside quotas, webhooks and finalizers, and in large numbers."""

import pytest

from e2e.support.basics import reaches, suspended
from e2e.support.neighbours import policy
from e2e.support.operations import WriteCounter
from e2e.support.parallel import in_parallel
from e2e.support.provisioning import (
    CONSUMES,
    entry,
    pod_templates,
    provide,
    provisioned_queue,
    request_crd,  # noqa: F401
    request_of,
    requests,
    running,
    say,
    uid,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import template

TEMPLATES = {"apiGroups": [""], "resources": ["podtemplates"], "operations": ["CREATE"]}


def requeue(world, workload):
    world.set_active(workload, False)
    reaches(world, workload, "QuotaReserved", False)
    world.set_active(workload, True)
    reaches(world, workload, "QuotaReserved", True)


def test_a_resource_quota_on_templates_is_named_until_it_is_lifted(world):
    provisioned_queue(world)
    none = {"count/podtemplates": "0"}
    quota = world.make("ResourceQuota", "none", api="v1", hard=none)
    world.kube.patch(quota, {"status": {"hard": none, "used": none}}, "status")
    workload = world.workload_of(world.job())
    eventually(lambda: "exceeded quota: none" in entry(world, workload).get("message", ""))
    world.kube.delete(quota)
    provide(world, workload)


def test_a_template_that_a_webhook_changes_is_made_once(world):
    provisioned_queue(world)
    patch = [
        {"op": "add", "path": "/template/spec/nodeSelector", "value": {"added": "yes"}},
        {"op": "add", "path": "/metadata/annotations", "value": {"checked": "yes"}},
    ]
    with policy(world, patch=patch, rule=TEMPLATES) as calls:
        workload = world.workload_of(world.job())
        [made] = pod_templates(world, provide(world, workload))
        assert made["template"]["spec"]["nodeSelector"] == {"added": "yes"}
        consistently(lambda: len(calls) == 1, 1)


def test_the_longest_message_of_an_autoscaler_does_not_block_the_retry(world):
    provisioned_queue(world)
    workload = world.workload_of(world.job())
    say(world, request_of(world, workload), "x" * 32768, Failed=True)
    reaches(world, workload, "Evicted", True, "AdmissionCheck")


def test_a_job_with_the_longest_name_keeps_its_request(world):
    provisioned_queue(world)
    workload = world.workload("w" * 246 + ".long")
    [request] = eventually(lambda: requests(world))
    consistently(lambda: list(map(uid, requests(world))) == [uid(request)], 1)
    say(world, request, Provisioned=True)
    world.admitted(workload)


def test_a_request_that_the_autoscalers_finalizer_keeps_does_not_start_the_job_again(world):
    job, workload, old = running(world)
    world.kube.patch(old, {"metadata": {"finalizers": ["example.com/nodes"]}})
    requeue(world, workload)
    eventually(lambda: "example.com/nodes" in entry(world, workload)["message"])
    assert suspended(world.kube.get(job))
    world.kube.patch(old, {"metadata": {"finalizers": None}})
    assert uid(provide(world, workload)) != uid(old)
    world.runs(2)


def test_the_autoscalers_finalizer_does_not_keep_the_quota_of_a_deleted_job(world):
    job, _, request = running(world, {"cpu": 2})
    world.kube.patch(request, {"metadata": {"finalizers": ["example.com/nodes"]}})
    world.kube.delete(job, "Foreground")
    try:
        request_of(world, world.workload("next", cpu=2))
    finally:
        world.kube.patch(request, {"metadata": {"finalizers": None}})


@pytest.mark.config(gates="CleanupProvisioningRequestsOnEviction=false")
def test_without_the_clean_up_a_request_stays_until_the_next_one_is_needed(world):
    job, workload, old = running(world)
    world.set_active(workload, False)
    reaches(world, workload, "QuotaReserved", False)
    consistently(lambda: list(map(uid, requests(world))) == [uid(old)], 1)
    world.set_active(workload, True)
    eventually(lambda: uid(request_of(world, workload)) != uid(old))
    assert suspended(world.kube.get(job))
    provide(world, workload)
    world.runs(2)


@pytest.mark.timeout(600)
def test_many_large_jobs_wait_for_nodes_and_a_restart_writes_nothing(world):
    count = 150
    provisioned_queue(world, {"cpu": count})
    pod = template(annotations={f"example.com/note-{n}": "n" * 200 for n in range(30)})
    in_parallel(lambda n: world.job(f"job-{n}", pod=pod), range(count))
    made = eventually(lambda: len(found := requests(world)) == count and found, 240)
    in_parallel(lambda request: say(world, request, "At noon", Provisioned=False), made[1:])
    say(world, made[0], Provisioned=True)
    assert CONSUMES in world.runs(1)[0]["metadata"]["annotations"]
    writes = WriteCounter(world)
    eventually(lambda: writes.quiet_for(5), 240)

    def versions():
        kinds = ("Workload", "PodTemplate", "Job")
        found = [each for kind in kinds for each in world.kube.list(kind, world.namespace)]
        return {uid(each): each["metadata"]["resourceVersion"] for each in found + requests(world)}

    before = versions()
    world.manager.restart()
    eventually(lambda: writes.quiet_for(5), 120)
    assert versions() == before
