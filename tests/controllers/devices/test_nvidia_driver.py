"""Objects like those that NVIDIA's DRA driver publishes: GPUs, MIG devices and ComputeDomains."""

import pytest

from tests import builders
from tests.controllers.devices.device_cluster import (
    API,
    GI,
    DeviceCluster,
    cel,
    claim_template,
    claiming,
    counter,
    want,
)
from tests.controllers.devices.test_node_devices import hosts

GPUS, MIG = "gpu.nvidia.com", "mig.nvidia.com"
DOMAINS, CHANNELS = "compute-domain.nvidia.com", "compute-domain-default-channel.nvidia.com"
OF_GPU, OF_DOMAIN = f"device.attributes['{GPUS}']", f"device.attributes['{DOMAINS}']"
CLASSES = {
    GPUS: f"device.driver == '{GPUS}' && {OF_GPU}.type == 'gpu'",
    MIG: f"device.driver == '{GPUS}' && {OF_GPU}.type == 'mig'",
    CHANNELS: f"device.driver == '{DOMAINS}' && {OF_DOMAIN}.type == 'channel' "
    f"&& {OF_DOMAIN}.id == 0",
}


def gpu(name, memory, **attributes):
    attributes |= {"productName": "NVIDIA A100-SXM4-40GB"}
    described = {key: {"string": value} for key, value in attributes.items()}
    counters = {"memory": {"value": memory}, "memory-slice-0": {"value": "1"}}
    return {
        "name": name,
        "attributes": described | {"cudaComputeCapability": {"version": "8.0.0"}},
        "capacity": {"memory": {"value": memory}},
        "consumesCounters": [{"counterSet": "gpu-0-counter-set", "counters": counters}],
    }


def slices(node):
    """Build what the two drivers publish on a node with one card."""
    card = [gpu("gpu-0", "40Gi", type="gpu")]
    card += [gpu(f"gpu-0-mig-1g-{n}", "4864Mi", type="mig", profile="1g.5gb") for n in range(7)]
    card += [gpu(f"gpu-0-mig-3g-{n}", "19968Mi", type="mig", profile="3g.20gb") for n in range(2)]
    shared = [{"name": "gpu-0-counter-set", "counters": {"memory": {"value": "40Gi"}}}]
    domain = [
        {"name": f"{kind}-0", "attributes": {"type": {"string": kind}, "id": {"int": 0}}}
        for kind in ("channel", "daemon")
    ]
    parts = [(GPUS, 2, "sharedCounters", shared), (GPUS, 2, "devices", card)]
    for driver, count, field, content in [*parts, (DOMAINS, 1, "devices", domain)]:
        pool = {"name": node, "generation": 1, "resourceSliceCount": count}
        spec = {"driver": driver, "nodeName": node, "pool": pool, field: content}
        yield builders.obj(API, "ResourceSlice", f"{node}-{driver}-{field.lower()}", spec=spec)


def site(*mappings, **quota):
    cluster = DeviceCluster(list(mappings))
    cluster.use_topology("a", "b")
    cluster.device_queue(quota=quota)
    for name, expression in CLASSES.items():
        spec = {"selectors": [cel(expression)]}
        spec |= {"extendedResourceName": "nvidia.com/gpu"} if name == GPUS else {}
        cluster.create(builders.obj(API, "DeviceClass", name, spec=spec))
    cluster.create(*slices("a"), *slices("b"))
    return cluster


SIZES = {
    "a card": (GPUS, f"{OF_GPU}.productName.lowerAscii().matches('a100')", 40 * GI),
    "by version": (GPUS, f"{OF_GPU}.cudaComputeCapability.isLessThan(semver('9.0.0'))", 40 * GI),
    "by profile": (MIG, f"{OF_GPU}.profile == '1g.5gb'", 4864 * 2**20),
    "by size": (MIG, f"device.capacity['{GPUS}'].memory.isGreaterThan(quantity('9Gi'))", 19.5 * GI),
}


@pytest.mark.parametrize(("of", "selector", "charge"), SIZES.values(), ids=SIZES)
def test_cards_and_mig_devices_draw_on_one_quota_of_memory(of, selector, charge):
    mapping = {"name": "vram", "deviceClassNames": [GPUS, MIG], "sources": [counter(driver=GPUS)]}
    cluster = site(mapping, vram="80Gi")
    cluster.create(claim_template(want(1, of, selectors=[cel(selector)])))
    assert cluster.admitted_for(cluster.create(builders.job(pod=claiming()))) == {"vram": charge}


def test_a_job_waits_for_its_compute_domain_and_gets_a_node_for_each_channel():
    cluster = site({"name": "channels", "deviceClassNames": [CHANNELS]}, channels=8)
    job = cluster.create(builders.job(pods=2, pod=claiming("domain")))
    assert not cluster.is_admitted(job)
    cluster.create(claim_template({"exactly": {"deviceClassName": CHANNELS}}, name="domain"))
    assert cluster.admitted_for(job) == {"channels": 2} and hosts(cluster, job) == {"a": 1, "b": 1}


def test_a_class_may_be_mapped_to_the_name_of_its_own_extended_resource():
    cluster = site({"name": "nvidia.com/gpu", "deviceClassNames": [GPUS]}, **{"nvidia.com/gpu": 8})
    pod = builders.template(requests={"cpu": "1", "nvidia.com/gpu": "1"})
    job = cluster.running_job(pod=pod)
    assert cluster.admitted_for(job) == {"nvidia.com/gpu": 1}
    assert cluster.usage(resource="nvidia.com/gpu") == 1
