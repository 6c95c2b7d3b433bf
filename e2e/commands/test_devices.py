"""What the commands say of jobs with devices, and that the cluster then does what `plan` said."""

import json

import pytest

from e2e.commands.test_apply_warnings import warnings
from e2e.devices.conftest import device_classes  # noqa: F401
from e2e.support.devices import (
    ACCELERATOR,
    API,
    GPUS,
    MAPPINGS,
    UNMAPPED,
    claim_spec,
    claim_template,
    claiming,
    device_queue,
    publish,
    replace_template,
    submit,
    want,
    with_devices,
)
from e2e.support.plans import planned, saved
from e2e.support.world import QUEUE

pytestmark = [pytest.mark.beyond, *with_devices]

CONFIGURATION = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "integrations": {"frameworks": ["batch/job"]},
    "resources": {"deviceClassMappings": MAPPINGS},
}
# It is valid, and ends in an error on every device, which quotes the key.
HOSTILE = f"device.attributes['{GPUS}']['\\x1b[2J[bold]\\nRUNNING {{0}} %s'] == 1"


def template_manifest(world, name, *wanted):
    return world.build("ResourceClaimTemplate", name, api=API, spec=claim_spec(*wanted))


def job_manifest(world, name):
    return world.build("Job", name, {QUEUE: "main"}, api="batch/v1", template=claiming(name))


def test_a_user_is_told_which_request_is_at_fault(world, user, person, tmp_path):
    device_queue(world, {ACCELERATOR: 4})
    publish(world, GPUS, 2)
    claim_template(world, "fpga", want(UNMAPPED))
    claim_template(world, "odd", want(GPUS, where=HOSTILE))
    submit(world, "odd", claiming("odd"))
    text = user.sees("why job/odd", 4, "ResourceClaimTemplate odd", "no published device matches")
    assert "\x1b" not in text and "\nRUNNING" not in text

    jobs = job_manifest(world, "fpga"), job_manifest(world, "later")
    file = saved(tmp_path / "jobs.json", *jobs, template_manifest(world, "later", want(GPUS)))
    assert warnings(world, person("editor", "cluster-admin"), file).keys() == {"job/fpga"}
    [obstacle] = json.loads(user.sees("why job/fpga -o json", 7))["obstacles"]
    assert obstacle["devices"]["cause"] == "ClassNotMapped"
    user.sees("why job/later", 0)

    claim_template(world, "two", want(GPUS, 2))
    submit(world, "taken", claiming("two"))
    user.sees("why job/taken", 8, f"needs 2 of DeviceClass {GPUS}", "more than 1 free")


def test_plan_foresees_what_a_larger_template_evicts(world, planner, admin, tmp_path):
    device_queue(world, {ACCELERATOR: 2})
    publish(world, GPUS, 4)
    old = claim_template(world, "gpus", want(GPUS, 2))
    submit(world, "runs", claiming("gpus"))
    world.runs(1)
    submit(world, "waits", claiming("gpus"))
    admin.sees("why job/waits", 4, "none is free")
    snapshot = tmp_path / "snapshot.json"
    config = saved(tmp_path / "config.json", CONFIGURATION)  # The manager's is in no ConfigMap.
    assert planner.run("snapshot", str(snapshot), "--config", config).returncode == 0
    live = json.loads(admin.sees(f"top -n {world.namespace} -o json", 0))
    assert (
        json.loads(planner.sees(f"top -n {world.namespace} --from {snapshot} -o json", 0)) == live
    )

    same = saved(tmp_path / "same.json", template_manifest(world, "gpus", want(GPUS, 2)))
    assert not planned(world, planner, "--from", str(snapshot), "-f", same)["evicts"]
    larger = saved(tmp_path / "larger.json", template_manifest(world, "gpus", want(GPUS, 3)))
    planner.sees(f"plan --config {config} -f {larger}", 1, "spec: field is immutable")
    found = planned(world, planner, "--config", config, "-f", larger, "--replace-templates")
    assert (set(found["evicts"]), set(found["strands"])) == (
        {"job/runs"},
        {"job/runs", "job/waits"},
    )
    replace_template(world, old, want(GPUS, 3))
    admin.sees("why job/runs", 7, "can never have more than 2", "DeviceRequestsChanged")


def test_a_pod_whose_claim_template_is_gone_is_told_so(world, user):
    device_queue(world, {ACCELERATOR: 2})
    publish(world, GPUS, 2)
    template, pod = claim_template(world, "gpus", want(GPUS)), claiming("gpus")
    pod["metadata"] = {"annotations": {"sim/sigterm-exit-code": "143"}}
    submit(world, "job", pod)
    world.runs(1)
    world.kube.delete(template)
    user.sees("why job/job", 0, "No new pod of it can start until ResourceClaimTemplate gpus")
    world.kube.delete(*world.running())
    user.sees("why job/job", 4, "its ResourceClaimTemplate gpus no longer exists")
    claim_template(world, "gpus", want(GPUS))
    user.sees("why job/job", 0, "1 of 1 pods running")
