"""What `why`, `top` and the warning at `kubectl apply` say of devices."""

import pytest

from pykueue.api.objects import merged
from pykueue.engine.start_check import StartCheck
from pykueue.explain.capacity import nodes_by_flavor, usable_capacity
from pykueue.explain.published_devices import PublishedDevices
from pykueue.explain.top.overview import quota_rows, topology_rows
from tests import builders as b
from tests.controllers.devices.device_cluster import (
    GI,
    GPU,
    GPU_MEMORY,
    GPUS,
    NIC,
    PARTITIONS,
    WHOLE_GPU,
    DeviceCluster,
    cel,
    claim_template,
    claiming,
    device_class,
    entries,
    node,
    resource_slice,
    want,
)
from tests.explain.device_site import card, on, site, start_pod, submit, why
from tests.integrations.pods.pod_cluster import pod, pod_from

AT_FAULT = {"entry": "c0", "resourceClaimTemplate": "odd", "request": "r1"}
FAULTS = {
    "unmapped": (want(of="gpu.exampel.com"), "NEVER", "ClassNotMapped", f"Did you mean {GPUS}?"),
    "all": (want(count=None, allocationMode="All"), "NEVER", "NoExactCount", "allocationMode: All"),
    "too few": (want(5, model="h100"), "WAITING", "TooFewDevices", "only 4 published devices"),
    "no class": (want(of="nic.example.com", model="x"), "WAITING", "NoDeviceClass", "its driver"),
}


def warning(cluster, job):
    check = StartCheck(cluster.engine)
    job = merged(job, {"metadata": {"uid": "new"}})
    return check.reason(check.draft("Job", "batch", job, None), cluster.now)


def counts(cluster):
    row, *_ = quota_rows(cluster.engine.explain_sources)
    return row["waiting"], row["never"]


@pytest.mark.parametrize(("wanted", "verdict", "cause", "words"), FAULTS.values(), ids=FAULTS)
def test_the_request_at_fault_is_named_alike_everywhere(wanted, verdict, cause, words):
    cluster = site()
    cluster.queue("other", quotas={"default": {"cpu": 9, GPU: 9}})
    cluster.create(claim_template(want(), wanted, name="odd"), b.priority_class("high", 9))
    warned = warning(cluster, b.job(pod=claiming("odd")))
    answer = why(cluster, submit(cluster, template="odd"))

    assert answer.verdict == verdict and words in answer.headline
    assert answer.headline.startswith("pod set main: ResourceClaimTemplate odd (resource claim c0)")
    assert "The request at fault is named r1." in answer.details and not answer.remedies
    assert any("has 8 published" in each for each in answer.details) == (cause == "TooFewDevices")
    [obstacle] = answer.to_obj()["obstacles"]
    assert (obstacle["cause"], obstacle["podSet"]) == ("Devices", "main")
    assert obstacle["devices"].items() >= (AT_FAULT | {"cause": cause}).items()
    assert warned == (answer.headline if verdict == "NEVER" else None)
    assert counts(cluster) == ((0, 1) if verdict == "NEVER" else (1, 0))


def test_a_missing_template_is_waited_for_and_blocks_nobody():
    cluster = site()
    spec = {"queueingStrategy": "StrictFIFO"}
    annotations = {"pykueue/reserve-after": "1s"}
    cluster.patch(b.cluster_queue(), {"spec": spec, "metadata": {"annotations": annotations}})
    assert warning(cluster, b.job(pod=claiming("gpu"))) is None
    job = submit(cluster, template="gpu", pods=4)
    cluster.wait(60)
    answer = why(cluster, job)
    assert (answer.verdict, answer.brief) == ("WAITING", "no claim template gpu")
    assert answer.headline.endswith("Did you mean gpus?") and answer.starts_by is None
    assert cluster.is_admitted(submit(cluster, "later"))
    assert cluster.engine.scheduler.advance_reservation("main") is None


def test_what_no_template_could_mend_comes_first():
    cluster = site(gpus=2)
    cluster.create(claim_template(want(6, model="h100"), name="six"))
    too_big = why(cluster, submit(cluster, template="six"))
    assert (too_big.verdict, too_big.brief) == ("NEVER", "too big for its queue")
    assert "can never have more" in warning(cluster, b.job(pod=claiming("absent", cpu=101)))


def test_a_mapped_resource_without_quota_is_not_taken_for_a_misspelling():
    cluster = site()
    cluster.queue("plain", quotas={"default": {"cpu": 9, "example.com/accelerators": 9}})
    answer = why(cluster, submit(cluster, queue="plain"))
    assert answer.verdict == "NEVER" and answer.headline.endswith("maps its DeviceClass to.")


def test_a_job_behind_a_blocked_head_is_told_of_its_own_fault():
    cluster = site(gpus=2)
    cluster.patch(b.cluster_queue(), {"spec": {"queueingStrategy": "StrictFIFO"}})
    for name in ("runs", "head"):
        submit(cluster, name)
        cluster.wait(1)
    assert why(cluster, submit(cluster, template="absent")).brief == "no claim template absent"


def test_a_warning_is_not_reused_for_a_template_that_was_replaced():
    cluster = site()
    check, job = StartCheck(cluster.engine), b.job(pod=claiming())
    draft = check.draft("Job", "batch", merged(job, {"metadata": {"uid": "new"}}), None)
    before = check.key(draft)
    cluster.replace_template(want(1))
    assert check.key(draft) != before


def test_a_pod_with_more_devices_than_any_node_is_warned_of():
    cluster = site()
    cluster.create(claim_template(want(6), name="six"))
    largest = f"a pod needs 6 {GPU}, and the largest node of flavor default has 4."
    assert warning(cluster, b.job(pod=claiming("six"))) == largest


@pytest.mark.parametrize(("published", "is_offered"), [(4, True), (0, False)])
def test_more_quota_is_a_remedy_only_if_the_nodes_have_the_devices(published, is_offered):
    cluster = site(gpus=4)
    cluster.delete(on("b", 4))
    cluster.create(on("b", published))
    submit(cluster, "first", pods=2)
    answer = why(cluster, submit(cluster))
    assert answer.headline.startswith(f"needs 2 {GPU} of flavor default, and none is free")
    assert any("nominalQuota" in each.text for each in answer.remedies) == is_offered


def test_under_a_topology_it_is_the_devices_that_the_nodes_lack():
    cluster = site(gpus=100, topology=True)
    submit(cluster, "first", pods=3)
    answer = why(cluster, submit(cluster, pods=2))
    assert f"needs 2 x 2 deviceclass.resource.kubernetes.io/{GPUS}, and" in answer.headline
    assert "room for 1 of those pods. Quota is fine: its queue has 94 unused." in answer.headline
    assert any("with 1 of its 2 pods" in each.text for each in answer.remedies)


def test_a_larger_template_shows_as_the_cause_of_the_eviction():
    cluster = site(gpus=2)
    job = submit(cluster)
    start_pod(cluster, job, "first", "a", "a-0", "a-1")
    cluster.replace_template(want(4))
    headline = why(cluster, job).headline
    assert "evicted (DeviceRequestsChanged)" in headline
    assert f"would now get 4 {GPU}, where 2 was admitted" in headline


def test_devices_beyond_the_admission_are_told():
    cluster = site()
    job = submit(cluster)
    start_pod(cluster, job, "first", "a", "a-0", "a-1", "a-2")
    assert any(f"request 1 {GPU} more than that" in each for each in why(cluster, job).details)


def unbound_pod(cluster, job, name, **status):
    made = pod_from(cluster.get(job)["spec"]["template"], name, job)
    return cluster.create(made | {"status": {"phase": "Pending"} | status})


def test_a_pod_whose_devices_are_taken_is_told_so():
    cluster = site()
    cluster.create(claim_template(want(2, model="h100"), name="fast"))
    cluster.create(pod("outsider", queue=None, nodeName="b", resourceClaims=entries()))
    cluster.make_claims("outsider", "b-0", "b-1", "b-2")
    job = submit(cluster, template="fast")
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    unbound_pod(cluster, job, "stuck", conditions=[refusal])
    cluster.make_claims("stuck")

    answer = why(cluster, job)
    assert answer.verdict == "UNSCHEDULABLE"
    needs = f"ResourceClaim stuck-c0 of pod stuck needs 2 of DeviceClass {GPUS} on one node, and"
    assert any(e.startswith(needs) and "more than 1 free" in e for e in answer.details)
    cluster.patch(node("b"), {"spec": {"unschedulable": True}})
    assert any("more than 0 that match" in each for each in why(cluster, job).details)
    [row] = quota_rows(cluster.engine.explain_sources)
    assert {e["resource"]: e.get("unqueued") for e in row["resources"]}[GPU] == "3"


def test_a_pod_whose_template_is_gone_is_told_so(monkeypatch):
    monkeypatch.setattr(DeviceCluster, "shows_pods", lambda *_: True)
    cluster = site()
    job = submit(cluster)
    cluster.delete(claim_template())
    unbound_pod(cluster, job, "stuck")
    answer = why(cluster, job)
    assert (
        answer.headline == "0 of 1 pods running: its ResourceClaimTemplate gpus no longer exists."
    )
    assert answer.figures["missingClaimTemplate"] == "gpus"


def capacity(cluster, resource):
    engine = cluster.engine
    nodes = nodes_by_flavor(engine.store, PublishedDevices(engine.store, engine.settings))
    return usable_capacity(nodes, "default", resource, engine.settings)


def test_capacity_is_what_usable_nodes_publish():
    cluster = site()
    cluster.create(card("a"), node("c", **{WHOLE_GPU: "3"}), on("gone", 8))
    assert [capacity(cluster, each) for each in (GPU, GPU_MEMORY, NIC)] == [11, 80 * GI, None]
    cluster.patch(node("a"), {"spec": {"unschedulable": True}})
    assert [capacity(cluster, each) for each in (GPU, GPU_MEMORY)] == [7, 0]


def test_a_device_of_two_classes_counts_once():
    cluster = site(cluster=DeviceCluster([{"name": GPU, "deviceClassNames": [GPUS, "fast"]}]))
    fast = [cel(f"device.attributes['{GPUS}'].model == 'h100'")]
    cluster.create(merged(device_class("fast"), {"spec": {"selectors": fast}}))
    assert capacity(cluster, GPU) == 8


UNCOUNTABLE = {
    "on no node": resource_slice(2, "remote"),
    "overlapping": on("c", 2, memory="40Gi"),
    "shared": merged(
        on("c", 1), {"spec": {"devices": [{"name": "all", "allowMultipleAllocations": True}]}}
    ),
}


@pytest.mark.parametrize("published", UNCOUNTABLE.values(), ids=UNCOUNTABLE)
def test_devices_that_cannot_be_counted_are_compared_with_nothing(published):
    cluster = site()
    cluster.create(published)
    assert capacity(cluster, GPU) is None


def test_a_class_that_is_not_mapped_is_not_taken_to_be_on_no_node():
    cluster = DeviceCluster(mappings=[])
    cluster.queue(quotas={"default": {WHOLE_GPU: 4}})
    cluster.create(node("a"), device_class(GPUS, WHOLE_GPU))
    assert capacity(cluster, WHOLE_GPU) is None


def test_top_shows_the_published_devices_by_domain():
    cluster = site(topology=True)
    cluster.create(card("b"), claim_template(want(of=PARTITIONS), name="part"))
    submit(cluster)
    cluster.create(pod("outsider", queue=None, nodeName="b", resourceClaims=entries("part")))
    cluster.make_claims("outsider", "b-0", driver=PARTITIONS)
    whole, *_ = topology_rows(cluster.engine.explain_sources)
    shown = {each["resource"]: (each["capacity"], each["free"]) for each in whole["resources"]}
    assert shown == {"cpu": ("16", "14"), GPU: ("8", "6"), GPU_MEMORY: ("80Gi", "40Gi")}
