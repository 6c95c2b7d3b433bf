"""Topology-aware scheduling of pods whose devices the real kube-scheduler allocates."""

from e2e.support.basics import waits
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
from e2e.support.topology import AMPLE, RACK, REQUIRED, Site
from e2e.support.waiting import eventually

pytestmark = with_devices


def test_a_gang_goes_to_the_rack_whose_nodes_have_devices_for_all_its_pods(world):
    nodes = {"b1/r1/few": 64, "b1/r2/left": 64, "b1/r2/right": 64}
    site = Site(world, nodes, quotas={"racked": AMPLE | {ACCELERATOR: 100}})
    for name in ("few", "left", "right"):
        publish(world, GPUS, 4, model=name, node=world.name(name))
    site.let_manager_catch_up()
    claim_template(world, "pair", want(GPUS, 2))
    pod = claiming("pair")
    pod["metadata"]["annotations"][REQUIRED] = RACK
    gang = submit(world, "gang", pod, pods=4)
    assert site.assigned(gang) == {"left": 2, "right": 2}
    eventually(lambda: site.pods_by_node() == {"left": 2, "right": 2})
    assert allocated(world) == {GPUS: 8}
    second = waits(world, submit(world, "second", pod, pods=3))
    for each in world.runs(4):
        world.end_pod(each)
    assert sum(site.assigned(second).values()) == 3
    eventually(lambda: allocated(world) == {GPUS: 6})
