"""The manager runs under a role that lacks the kinds of DRA, as after an upgrade of the image."""

from e2e.support.devices import (
    ACCELERATOR,
    GPUS,
    allocated,
    claim_template,
    claiming,
    device_queue,
    publish,
    submit,
    want,
    with_devices,
)
from e2e.support.operations import down
from e2e.support.waiting import eventually
from pykueue.sandbox.client import ref

pytestmark = with_devices


def test_jobs_with_devices_wait_for_the_rights_and_nothing_else_is_disturbed(world):
    role = ref("ClusterRole", "kueue-manager-role")
    rules = world.kube.get(role)["rules"]
    fewer = [rule for rule in rules if "resource.k8s.io" not in rule.get("apiGroups", ())]
    device_queue(world, {ACCELERATOR: 4})
    publish(world, GPUS, 4)
    claim_template(world, "pair", want(GPUS, 2, model="basic"))
    running = submit(world, "running", claiming("pair"))
    world.runs(1)
    try:
        with down(world.manager):
            world.kube.patch(role, {"rules": fewer})
        waiting = submit(world, "waiting", claiming("pair"))
        world.admitted(world.workload("plain"))
        eventually(lambda: "may not list and watch" in str(world.status(waiting)))
    finally:
        world.kube.patch(role, {"rules": rules})
    eventually(lambda: allocated(world) == {GPUS: 4}, 60)
    assert not world.has(running, "Evicted") and "schedulingStats" not in world.status(running)
