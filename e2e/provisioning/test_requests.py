"""The ProvisioningRequest admission check. Each scenario plays the cluster autoscaler."""

import pytest

from e2e.support.basics import (
    GPU,
    admission_check,
    answer,
    assignment,
    container,
    counts,
    evictions,
    is_active,
    manager_acts,
    manager_down,
    pod_template,
    reaches,
    set_quota,
    state,
    stays_stopped,
    suspended,
    waits,
)
from e2e.support.provisioning import (
    CLASS,
    CONSUMES,
    OF_CLASS,
    PARAMETER,
    REJECTED,
    checks,
    controlled_by,
    entry,
    ordered,
    pin_to,
    pod_templates,
    provide,
    provisioned_queue,
    provisioning_check,
    request_config,
    request_crd,  # noqa: F401
    request_of,
    requests,
    retries,
    running,
    say,
    uid,
)
from e2e.support.topology import RACK, REQUIRED, Site, pod_set, server
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, template
from pykueue.sandbox.client import ref

POOL = {"kit/pool": "default"}
TOLERATION = {"key": "example.com/queued", "operator": "Exists", "effect": "NoSchedule"}
WITH_GPUS = {"quotas": {"default": {"cpu": 20, GPU: 8}}}


# The request


def test_a_check_is_active_only_while_its_config_exists(world):
    check = provisioning_check(world)
    reaches(world, check, "Active", False, "BadParametersRef")
    world.flavor()
    queue = world.queue(active=False, **checks(world, "capacity"))
    reaches(world, queue, "Active", False, "AdmissionCheckInactive")
    config = request_config(world)
    reaches(world, check, "Active", True, "Active")
    reaches(world, queue, "Active", True)
    world.kube.delete(config)
    reaches(world, check, "Active", False, "BadParametersRef")


def test_a_job_that_holds_quota_asks_for_its_pods_on_its_flavor(world):
    world.flavor(nodeLabels=POOL, tolerations=[TOLERATION])
    provisioned_queue(world, {"cpu": 3}, parameters={"ValidUntilSeconds": "600"})
    job = world.job(pods=3, pod=template(containers=[container(limits={"cpu": "1"})]))
    workload = world.workload_of(job)
    request = request_of(world, workload)
    assert request["spec"]["provisioningClassName"] == CLASS
    assert request["spec"]["parameters"] == {"ValidUntilSeconds": "600"}
    assert ordered(request) == [("main", 3)]
    assert controlled_by(request) == [uid(workload)]
    (made,) = pod_templates(world, request)
    assert controlled_by(made) in ([uid(workload)], [uid(request)])
    assert all(o["metadata"]["labels"][PREFIX + "managed"] == "true" for o in (request, made))
    spec = made["template"]["spec"]
    assert (spec["nodeSelector"], spec["tolerations"]) == (POOL, [TOLERATION])
    assert spec["containers"][0]["resources"]["requests"] == {"cpu": "1"}
    eventually(lambda: "ProvisioningRequestCreated" in world.event_reasons(workload))
    waits(world, world.workload("behind"))
    assert list(map(uid, requests(world))) == [uid(request)]
    assert entry(world, workload)["state"] == "Pending" and suspended(world.kube.get(job))


def test_annotations_of_the_job_become_parameters(world):
    provisioned_queue(world, parameters={"zone": "north"})
    job = world.job(annotations={PARAMETER + "maxRunDurationSeconds": "600", "other": "no"})
    request = request_of(world, world.workload_of(job))
    assert request["spec"]["parameters"] == {"zone": "north", "maxRunDurationSeconds": "600"}


def test_an_annotation_may_override_a_parameter_of_the_config(world):
    """Kueue takes its own request for outdated, and deletes and creates it without end."""
    provisioned_queue(world, parameters={"maxRunDurationSeconds": "60"})
    workload = world.workload_of(
        world.job(annotations={PARAMETER + "maxRunDurationSeconds": "600"})
    )
    request = request_of(world, workload)
    assert request["spec"]["parameters"] == {"maxRunDurationSeconds": "600"}
    consistently(lambda: list(map(uid, requests(world))) == [uid(request)])
    provide(world, workload)


def test_only_pod_sets_with_a_managed_resource_are_asked_for(world):
    provisioned_queue(world, WITH_GPUS, managedResources=[GPU])
    plain = world.admitted(world.workload("plain"))
    assert entry(world, plain)["state"] == "Ready" and not entry(world, plain).get("podSetUpdates")
    gpu = template({"cpu": "1", GPU: "2"})
    sets = [pod_set(1, name="driver"), pod_set(3, name="worker", pod=gpu)]
    mixed = world.workload("mixed", podSets=[*sets, pod_set(0, name="spare", pod=gpu)])
    assert ordered(provide(world, mixed)) == [("worker", 3)]
    assert [update["name"] for update in entry(world, mixed)["podSetUpdates"]] == ["worker"]
    assert len(requests(world)) == 1


MERGES = {
    None: [("a", 1), ("twin", 2), ("labelled", 3), ("larger", 4)],
    "IdenticalPodTemplates": [("a", 3), ("labelled", 3), ("larger", 4)],
    "IdenticalWorkloadSchedulingRequirements": [("a", 6), ("larger", 4)],
}


@pytest.mark.parametrize("policy", MERGES)
def test_pod_sets_are_merged_as_the_policy_says(world, policy):
    provisioned_queue(world, {"cpu": 20}, **{"podSetMergePolicy": policy} if policy else {})
    sets = [
        pod_set(1, name="a"),
        pod_set(2, name="twin"),
        pod_set(3, name="labelled", pod=template(labels={"role": "other"})),
        pod_set(4, cpu=2, name="larger"),
    ]
    assert ordered(request_of(world, world.workload("w", podSets=sets))) == MERGES[policy]


def test_a_request_that_the_api_server_refuses_is_explained(world):
    provisioned_queue(world)
    workload = world.workload_of(world.job(annotations={PARAMETER + "note": "x" * 300}))
    eventually(lambda: "parameters.note" in entry(world, workload).get("message", ""))
    eventually(lambda: "FailedCreate" in world.event_reasons(workload))
    assert entry(world, workload)["state"] == "Pending" and not requests(world)


def test_an_open_request_is_replaced_when_the_config_changes_class(world):
    provisioned_queue(world)
    workload = world.workload_of(world.job())
    request_of(world, workload)
    config = ref("ProvisioningRequestConfig", world.name("capacity"))
    world.kube.patch(config, {"spec": {"provisioningClassName": "spot.example.com"}})
    eventually(
        lambda: (
            [r["spec"]["provisioningClassName"] for r in requests(world)] == ["spot.example.com"]
        )
    )
    provide(world, workload)
    assert world.runs(1)[0]["metadata"]["annotations"][OF_CLASS] == "spot.example.com"


# The answer


def test_the_autoscalers_estimate_is_passed_on_until_the_pods_consume_the_request(world):
    provisioned_queue(world)
    job = world.job(pods=2)
    workload = world.workload_of(job)
    request = say(world, request_of(world, workload), "Expected at noon", Provisioned=False)
    eventually(lambda: entry(world, workload).get("message") == "Expected at noon")
    eventually(lambda: "UpdatedAdmissionCheck" in world.event_reasons(job))
    assert entry(world, workload)["state"] == "Pending" and suspended(world.kube.get(job))
    say(world, request, "Two nodes are up", Provisioned=True)
    marks = {CONSUMES: request["metadata"]["name"], OF_CLASS: CLASS}
    assert all(marks.items() <= pod["metadata"]["annotations"].items() for pod in world.runs(2))
    ready = entry(world, workload)
    assert (ready["state"], ready["message"]) == ("Ready", "Two nodes are up")
    assert ready["podSetUpdates"] == [{"name": "main", "annotations": marks}]
    eventually(lambda: "AdmissionCheckUpdated" in world.event_reasons(workload))


@pytest.mark.smoke
def test_details_of_the_answer_pin_the_pods_until_the_job_is_stopped(world):
    world.node("new", {"example.com/order": "o-17"}, {"cpu": "4"})
    provisioned_queue(world, podSetUpdates=pin_to(order="OrderID", absent="NotGiven"))
    job = world.job()
    workload = world.workload_of(job)
    provide(world, workload, OrderID="o-17", Price="high")
    (pod,) = world.runs(1)
    assert pod["spec"]["nodeSelector"] == {"example.com/order": "o-17"}
    assert pod["spec"]["nodeName"] == world.name("new")
    world.set_active(workload, False)
    eventually(lambda: pod_template(world.kube.get(job)) == pod_template(job))
    eventually(lambda: not requests(world))


def test_every_pod_set_of_a_merged_request_consumes_it(world):
    """Kueue updates only the first, so the others' pods are not held to the new nodes."""
    policy = "IdenticalWorkloadSchedulingRequirements"
    provisioned_queue(world, podSetMergePolicy=policy)
    request = provide(world, world.workload_of(world.pytorchjob(workers=2, master=True)))
    assert ordered(request) == [("master", 3)]
    consumed = [pod["metadata"].get("annotations", {}).get(CONSUMES) for pod in world.runs(3)]
    assert consumed == [request["metadata"]["name"]] * 3


def test_nodes_are_assigned_once_they_are_provisioned(world):
    request_config(world, podSetUpdates=pin_to(order="OrderID"))
    provisioning_check(world)
    site = Site(world, {"b1/r1/old": 2}, **checks(world, "capacity"))
    workload = world.workload_of(world.job(pods=2, pod=template(annotations={REQUIRED: RACK})))
    request = request_of(world, workload)
    delayed = assignment(world.kube.get(workload))
    assert delayed["delayedTopologyRequest"] == "Pending" and "topologyAssignment" not in delayed
    spec = pod_templates(world, request)[0]["template"]["spec"]
    assert spec["nodeSelector"] == site.pool and not spec.get("schedulingGates")
    for name in ("new1", "new2"):
        site.add(f"b1/r2/{name}", server(1, {"example.com/order": "o-1"}))
    provide(world, workload, OrderID="o-1")
    assert site.assigned(workload) == {"new1": 1, "new2": 1}
    eventually(lambda: site.pods_by_node() == {"new1": 1, "new2": 1})


def test_an_answer_given_while_the_manager_is_down_is_taken_up(world):
    provisioned_queue(world)
    answered, still_open = (world.workload_of(world.job(name)) for name in ("answered", "open"))
    before = [request_of(world, workload) for workload in (answered, still_open)]
    with manager_down(world):
        say(world, before[0], Provisioned=True)
    world.admitted(answered)
    consistently(lambda: list(map(uid, requests(world))) == list(map(uid, before)))
    assert not world.has(still_open, "Admitted")


# Failure, expiry and revocation


def test_a_failed_request_is_tried_again_after_a_growing_pause(world):
    provisioned_queue(world, retryStrategy=retries(2, base=2, most=3))
    history = world.watch("Workload")
    workload = world.workload_of(world.job())
    for attempt in (1, 2):
        say(world, request_of(world, workload, attempt), "Out of stock", Failed=True)
    request = provide(world, workload, attempt=3)
    assert world.runs(1)[0]["metadata"]["annotations"][CONSUMES] == request["metadata"]["name"]
    seen = [e for w in history.objects() for e in w.get("status", {}).get("admissionChecks", [])]
    asked = [e for e in seen if e["state"] == "Retry"]
    assert list(dict.fromkeys(e["requeueAfterSeconds"] for e in asked)) == [2, 3]
    assert all("Out of stock" in e["message"] for e in asked)
    assert evictions(world.kube.get(workload)) == {("AdmissionCheck", ""): 2}
    eventually(lambda: list(map(uid, requests(world))) == [uid(request)])


def test_the_quota_is_free_for_others_during_the_pause(world):
    """Kueue evicts the Workload only when the pause is over."""
    provisioned_queue(world, {"cpu": 1})
    unlucky = world.workload_of(world.job("unlucky"))
    request = request_of(world, unlucky)
    behind = waits(world, world.workload_of(world.job("behind")), seconds=0)
    say(world, request, Failed=True)
    provide(world, behind)
    paused = world.kube.get(unlucky)
    assert state(paused, "Evicted") == ("True", "AdmissionCheck") and is_active(paused)


def test_a_job_is_deactivated_when_its_last_attempt_fails(world):
    queue = provisioned_queue(world, retryStrategy=retries(1))
    job = world.job()
    workload = world.workload_of(job)
    for attempt in (1, 2):
        say(world, request_of(world, workload, attempt), "Out of stock", Failed=True)
    assert not is_active(reaches(world, workload, "Evicted", True, REJECTED))
    stays_stopped(world, job, 1)
    eventually(lambda: counts(world, queue) == (0, 0, 0) and not requests(world))
    eventually(lambda: "AdmissionCheckRejected" in world.event_reasons(workload))


def test_a_booking_that_expires_before_the_admission_is_made_again(world):
    admission_check(world, "budget")
    provisioned_queue(world, checks(world, "capacity", "budget"), retryStrategy=retries(1))
    workload = world.workload_of(world.job())
    first = say(world, request_of(world, workload), Provisioned=True)
    eventually(lambda: entry(world, workload)["state"] == "Ready")
    say(world, first, BookingExpired=True)
    second = request_of(world, workload, 2)
    answer(world, workload, "budget", "Ready")
    consistently(lambda: not world.has(workload, "Admitted"), 1)
    provide(world, workload, 2)
    assert world.runs(1)[0]["metadata"]["annotations"][CONSUMES] == second["metadata"]["name"]


def test_a_booking_that_expires_under_running_pods_changes_nothing(world):
    _, workload, request = running(world)
    say(world, request, BookingExpired=True)
    consistently(lambda: entry(world, workload)["state"] == "Ready" and len(world.running()) == 2)
    assert list(map(uid, requests(world))) == [uid(request)]


def test_revoked_capacity_deactivates_the_job(world):
    job, workload, request = running(world)
    say(world, request, "The nodes were taken back", BookingExpired=True, CapacityRevoked=True)
    assert not is_active(reaches(world, workload, "Evicted", True, REJECTED))
    stays_stopped(world, job, 1)
    eventually(lambda: not requests(world))


# The end of a request


def test_a_finished_job_leaves_no_request(world):
    _, workload, _ = running(world)
    for pod in world.running():
        world.end_pod(pod)
    reaches(world, workload, "Finished", True, "Succeeded")
    eventually(lambda: not requests(world))


def test_templates_go_with_their_request(world):
    """Kueue lacks the right to hand them over where owner references are checked, as here."""
    provisioned_queue(world)
    workload = world.workload("w")
    request = request_of(world, workload)
    eventually(lambda: controlled_by(pod_templates(world, request)[0]) == [uid(request)], 10)
    world.finish(workload)
    eventually(lambda: not world.kube.list("PodTemplate", world.namespace), 90)


def test_a_preempted_job_gives_up_its_request_and_waits_for_a_new_one(world):
    queue = {"cpu": 2, "preemption": {"withinClusterQueue": "LowerPriority"}}
    job, workload, old = running(world, queue)
    urgent = world.workload("urgent", cpu=2, priority=10)
    provide(world, urgent)
    eventually(lambda: uid(old) not in map(uid, requests(world)))
    world.finish(urgent)
    assert uid(request_of(world, workload)) != uid(old)
    consistently(lambda: suspended(world.kube.get(job)), 1)
    provide(world, workload)
    world.runs(2)


def test_a_job_that_returns_on_another_flavor_asks_for_nodes_of_that_one(world):
    """Kueue uses the earlier template of the same name, if that is still there."""
    for zone in ("east", "west"):
        world.flavor(zone, nodeLabels={"example.com/zone": zone})
    queue = provisioned_queue(world, {"quotas": {"east": {"cpu": 1}, "west": {"cpu": 0}}})
    workload = world.workload_of(world.job())
    old = request_of(world, workload)
    world.set_active(workload, False)
    reaches(world, workload, "QuotaReserved", False)
    eventually(lambda: not requests(world))
    set_quota(world, queue, {"east": {"cpu": 0}, "west": {"cpu": 1}})
    manager_acts(world)
    world.set_active(workload, True)
    new = request_of(world, workload)
    assert uid(new) != uid(old)
    (made,) = pod_templates(world, new)
    assert made["template"]["spec"]["nodeSelector"] == {"example.com/zone": "west"}
