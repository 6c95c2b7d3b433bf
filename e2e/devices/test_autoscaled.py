"""Devices on nodes that an autoscaler adds, whose driver publishes them a little later."""

from e2e.support.devices import (
    ACCELERATOR,
    GPUS,
    allocated,
    claim_template,
    claiming,
    publish,
    submit,
    want,
    with_devices,
)
from e2e.support.provisioning import (
    checks,
    entry,
    provisioning_check,
    request_config,
    request_crd,  # noqa: F401
    request_of,
    say,
)
from e2e.support.topology import AMPLE, Site
from e2e.support.waiting import consistently, eventually

pytestmark = with_devices


def test_pods_are_pinned_only_when_the_new_nodes_have_published_their_devices(world):
    request_config(world, managedResources=[ACCELERATOR])
    check = provisioning_check(world)
    eventually(lambda: world.has(check, "Active"), 30)
    quotas = {"racked": AMPLE | {ACCELERATOR: 100}}
    site = Site(world, {}, quotas=quotas, **checks(world, "capacity"))
    claim_template(world, "pair", want(GPUS, 2))
    workload = submit(world, "train", claiming("pair"), pods=2)
    request = request_of(world, workload)
    for name in ("left", "right"):
        site.add(f"b1/r1/{name}", 64)
    say(world, request, Provisioned=True)
    eventually(lambda: entry(world, workload)["state"] == "Ready")
    consistently(lambda: not world.has(workload, "Admitted"))
    for name in ("left", "right"):
        publish(world, GPUS, 2, model=name, node=world.name(name))
    eventually(lambda: site.pods_by_node() == {"left": 1, "right": 1})
    assert allocated(world) == {GPUS: 4}
