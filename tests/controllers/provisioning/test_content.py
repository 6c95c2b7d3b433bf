"""What a request and its PodTemplates ask for."""

import pytest

from pykueue.api.provisioning import POD_TEMPLATE, PROVISIONING_REQUEST
from tests import builders as b
from tests.controllers.devices import device_cluster as devices
from tests.controllers.provisioning.harness import (
    CLASS,
    CONSUMES,
    PARAMETER,
    Autoscaled,
    check,
    checks,
    config,
    name_of,
    pod_set,
    uid,
)

GPU = "example.com/gpu"
WITH_GPUS = {"quotas": {"default": {"cpu": 20, GPU: 8}}}
BY_NEEDS = "IdenticalWorkloadSchedulingRequirements"


def counts(cluster, workload):
    return [count for _, count in cluster.asked_for(cluster.request_of(workload))]


def only_spec(cluster, workload):
    [(template, _)] = cluster.asked_for(cluster.request_of(workload))
    return template["spec"]


def with_container(**fields):
    template = b.template()
    template["spec"]["containers"][0] |= fields
    return template


def test_a_request_costs_three_writes_and_its_answer_one():
    cluster = Autoscaled(parameters={"a": "1", "b": "2"})
    before = len(cluster.writes())
    workload = cluster.create(b.workload(count=3, annotations={PARAMETER + "b": "3"}))
    request = cluster.provide(workload)
    assert request["spec"] == {
        "provisioningClassName": CLASS,
        "parameters": {"a": "1", "b": "3"},
        "podSets": [{"podTemplateRef": {"name": "ppt-w-nodes-1-main"}, "count": 3}],
    }
    assert cluster.writes_to(POD_TEMPLATE, PROVISIONING_REQUEST) == [
        ("create", "ppt-w-nodes-1-main"),
        ("create", "w-nodes-1"),
        ("patch", "ppt-w-nodes-1-main"),
    ]
    assert [o["uid"] for o in cluster.templates()[0]["metadata"]["ownerReferences"]] == [
        uid(request)
    ]
    assert cluster.is_admitted(workload) and cluster.status_writes(before) == 2


def test_a_partial_admission_asks_for_the_pods_that_have_quota():
    cluster = Autoscaled({"cpu": 3})
    workload = cluster.create(b.workload(podSets=[pod_set("main", 8) | {"minCount": 2}]))
    assert counts(cluster, workload) == [3]


def test_pods_that_have_finished_for_good_are_not_asked_for_again():
    cluster = Autoscaled()
    workload = cluster.create(b.workload(count=5))
    cluster.provide(workload)
    cluster.patch(workload, {"status": {"reclaimablePods": [{"name": "main", "count": 3}]}})
    assert counts(cluster, workload) == [5]
    assert counts(cluster, cluster.requeue(workload)) == [2]


def test_the_template_has_what_the_api_server_would_add_to_a_pod():
    cluster = Autoscaled({"quotas": {"default": {"cpu": 20, "memory": "1Ti"}}})
    defaults = {"type": "Container", "defaultRequest": {"cpu": "2", "memory": "1Gi"}}
    cluster.create(
        b.obj("v1", "LimitRange", "usual", b.NAMESPACE, spec={"limits": [defaults]}),
        b.obj("node.k8s.io/v1", "RuntimeClass", "vm", overhead={"podFixed": {"cpu": "1"}}),
    )
    template = with_container(resources={"limits": {"cpu": "3"}})
    template["spec"]["runtimeClassName"] = "vm"
    spec = only_spec(cluster, cluster.workload_of(cluster.create(b.job(pod=template))))
    assert spec["containers"][0]["resources"]["requests"] == {"cpu": "3", "memory": "1Gi"}
    assert spec["overhead"] == {"cpu": "1"}


def test_the_template_keeps_other_peoples_gates_and_only_the_mounts_that_have_a_volume():
    cluster = Autoscaled()
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("claimed", "scratch")]
    template = with_container(volumeMounts=mounts)
    template["spec"] |= {
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "schedulingGates": [{"name": b.PREFIX + "admission"}, {"name": "example.com/theirs"}],
    }
    sets = [{"name": "main", "template": template}]
    spec = only_spec(cluster, cluster.create(b.workload(podSets=sets)))
    assert spec["containers"][0]["volumeMounts"] == mounts[1:]
    assert spec["schedulingGates"] == [{"name": "example.com/theirs"}]


def test_pods_with_resource_claims_are_asked_for_with_them_if_their_devices_are_managed():
    mappings = devices.configuration(devices.MAPPINGS).settings().device_mappings
    cluster = Autoscaled(
        {"quotas": {"default": {"cpu": 20, devices.GPU: 8}}},
        settings={"device_mappings": mappings},
        managedResources=[devices.GPU],
    )
    cluster.create(devices.device_class(), devices.claim_template(devices.want(2)))
    sets = [pod_set("driver"), {"name": "worker", "count": 2, "template": devices.claiming()}]
    workload = cluster.create(b.workload(podSets=sets))
    assert only_spec(cluster, workload)["resourceClaims"] == devices.entries()


LIMITED = with_container(resources={"limits": {"cpu": "1"}})
MERGES = {
    "another spelling of a quantity": (b.template(cpu="1000m"), [2]),
    "a limit that stands in for the request": (LIMITED, [2]),
    "another image": (with_container(image="other:1"), [2]),
    "another limit without a request": (with_container(resources={"limits": {"cpu": "2"}}), [1, 1]),
    "a selector": (b.template(nodeSelector={"disk": "ssd"}), [1, 1]),
    "a toleration": (b.template(tolerations=[{"operator": "Exists"}]), [1, 1]),
    "an init container": (b.template(initContainers=LIMITED["spec"]["containers"]), [1, 1]),
}


@pytest.mark.parametrize(("other", "expected"), MERGES.values(), ids=MERGES)
def test_pod_sets_are_merged_only_if_they_need_the_same_of_a_node(other, expected):
    cluster = Autoscaled(podSetMergePolicy=BY_NEEDS)
    sets = [pod_set("a"), {"name": "b", "count": 1, "template": other}]
    assert counts(cluster, cluster.create(b.workload(podSets=sets), webhooks=False)) == expected


def test_equal_pod_sets_on_different_flavors_are_not_merged():
    zones = {"east": {"cpu": 1}, "west": {"cpu": 1}}
    cluster = Autoscaled({"quotas": zones}, podSetMergePolicy="IdenticalPodTemplates")
    for zone in zones:
        cluster.patch(b.flavor(zone), {"spec": {"nodeLabels": {"zone": zone}}})
    workload = cluster.create(b.workload(podSets=[pod_set("a"), pod_set("b")]))
    asked = cluster.asked_for(cluster.request_of(workload))
    assert [template["spec"]["nodeSelector"]["zone"] for template, _ in asked] == list(zones)


def test_a_check_for_one_flavor_asks_nothing_for_work_on_another():
    rule = {"name": "nodes", "onFlavors": ["spot"]}
    cluster = Autoscaled({"quotas": {"own": {"cpu": 1}, "spot": {"cpu": 1}}} | checks(rule))
    first, second = (cluster.create(b.workload(name)) for name in "ab")
    assert cluster.is_admitted(first) and not cluster.is_admitted(second)
    assert list(map(name_of, cluster.open_requests())) == ["b-nodes-1"]


def test_two_checks_each_ask_for_their_pod_sets_and_both_must_be_answered():
    cluster = Autoscaled(WITH_GPUS | checks("nodes", "all"), managedResources=[GPU])
    cluster.create(config("all"), check("all"))
    sets = [pod_set("driver"), pod_set("worker", 2, requests={GPU: "1"})]
    workload = cluster.create(b.workload(podSets=sets))
    by_name = {name_of(each): each for each in cluster.open_requests()}
    cluster.say(by_name["w-nodes-1"], Provisioned=True)
    assert not cluster.is_admitted(workload)
    cluster.say(by_name["w-all-1"], Provisioned=True)
    consumed = [
        (update["name"], update["annotations"][CONSUMES])
        for each in cluster.record(workload).checks
        for update in each.pod_set_updates
        if "annotations" in update
    ]
    assert cluster.is_admitted(workload)
    assert sorted(consumed) == [("driver", "w-all-1"), ("worker", "w-nodes-1")]


def test_a_job_starts_though_two_checks_are_answered_for_the_same_pods_at_once():
    cluster = Autoscaled(checks("nodes", "more"))
    job = cluster.create(check("more", "nodes"), b.job())
    for request in cluster.open_requests():
        cluster.say(request, Provisioned=True, settle=False)
    cluster.settle()
    assert cluster.get(job)["spec"]["suspend"] is False
    second = next(each for each in cluster.open_requests() if "-nodes-" in name_of(each))
    cluster.say(second, CapacityRevoked=True)
    assert not cluster.record(cluster.workload_of(job)).active
