"""Quota for devices that pods get by dynamic resource allocation."""

import pytest

from e2e.support.basics import (
    amounts,
    answer,
    assignment,
    charged,
    checked_queue,
    container,
    reaches,
    stays_stopped,
    suspended,
    usage,
    waits,
)
from e2e.support.devices import (
    ACCELERATOR,
    EXTENDED,
    GPU_MEMORY,
    GPUS,
    MAPPINGS,
    NIC,
    NICS,
    PARTITIONS,
    TPUS,
    UNMAPPED,
    allocated,
    claim_spec,
    claim_template,
    claiming,
    device_queue,
    publish,
    publish_partitions,
    replace_template,
    submit,
    want,
    with_devices,
)
from e2e.support.operations import refusal, with_standby
from e2e.support.waiting import eventually
from e2e.support.world import condition, template

pytestmark = with_devices

WHOLE_GPU = EXTENDED[GPUS]


def why(workload):
    return condition(workload, "QuotaReserved")["message"]


# Claim templates


@pytest.mark.smoke
def test_each_pods_devices_are_charged_under_the_mapped_name(world):
    publish(world, GPUS, 8)
    queue = device_queue(world, {ACCELERATOR: 8})
    claim_template(world, "pair", want(GPUS, 2))
    workload = world.admitted(submit(world, "job", claiming("pair"), pods=3))
    assert charged(workload) == {"cpu": 3, ACCELERATOR: 6}
    assert assignment(workload)["flavors"][ACCELERATOR] == world.name("default")
    world.runs(3)
    assert allocated(world) == {GPUS: 6}
    eventually(lambda: usage(world, queue) == {"cpu": 3, ACCELERATOR: 6})
    labels = {"cluster_queue": world.name("main"), "resource": ACCELERATOR}
    eventually(lambda: world.metric("kueue_cluster_queue_resource_usage", **labels) == 6)


def test_a_job_waits_for_quota_though_devices_are_free_also_across_a_restart(world):
    publish(world, GPUS, 8)
    device_queue(world, {ACCELERATOR: 3})
    claim_template(world, "pair", want(GPUS, 2))
    world.admitted(submit(world, "first", claiming("pair")))
    (pod,) = world.runs(1)
    second = waits(world, submit(world, "second", claiming("pair")))
    assert ACCELERATOR in why(second) and allocated(world) == {GPUS: 2}
    world.manager.restart()
    world.stays_pending(second, seconds=3)
    world.end_pod(pod)
    assert charged(world.admitted(second))[ACCELERATOR] == 2


def test_all_requests_of_all_claims_add_up_and_containers_share_them(world):
    device_queue(world, {ACCELERATOR: 20, NIC: 20})
    claim_template(world, "mixed", want(GPUS, 2), want(TPUS, 1), want(NICS, 1))
    claim_template(world, "link", want(NICS, 2))
    pod = claiming("mixed", "link", "link", containers=2)
    workload = world.admitted(submit(world, "job", pod, pods=2))
    assert charged(workload) == {"cpu": 4, ACCELERATOR: 6, NIC: 10}


def test_devices_decide_the_flavor_and_a_queue_without_them_admits_none(world):
    quotas = {"few": {"cpu": 9, ACCELERATOR: 1}, "many": {"cpu": 9, ACCELERATOR: 4}}
    world.queue(quotas=quotas)
    world.queue("cpu-only")
    claim_template(world, "pair", want(GPUS, 2))
    workload = world.admitted(submit(world, "job", claiming("pair")))
    assert set(assignment(workload)["flavors"].values()) == {world.name("many")}
    assert ACCELERATOR in why(
        waits(world, submit(world, "lost", claiming("pair"), queue="cpu-only"))
    )


def test_a_job_preempts_for_devices_and_its_victim_is_charged_again_later(world):
    publish(world, GPUS, 4)
    device_queue(world, {ACCELERATOR: 2}, preemption={"withinClusterQueue": "LowerPriority"})
    claim_template(world, "pair", want(GPUS, 2))
    victim = world.admitted(submit(world, "victim", claiming("pair")))
    world.runs(1)
    sets = [{"name": "main", "count": 1, "template": claiming("pair")}]
    urgent = world.admitted(world.workload("urgent", priority=10, podSets=sets))
    reaches(world, victim, "Evicted", True, "Preempted")
    eventually(lambda: not allocated(world))
    world.stays_pending(victim)
    world.finish(urgent)
    assert charged(world.admitted(victim))[ACCELERATOR] == 2


def test_what_cannot_be_counted_is_inadmissible_and_holds_nobody_up(world):
    device_queue(world, {ACCELERATOR: 8}, queueingStrategy="StrictFIFO")
    claim_template(world, "unmapped", want(UNMAPPED))
    claim_template(world, "all", {"exactly": {"deviceClassName": GPUS, "allocationMode": "All"}})
    choices = [{"name": "a", "deviceClassName": GPUS}, {"name": "b", "deviceClassName": TPUS}]
    claim_template(world, "either", {"firstAvailable": choices})
    world.make("ResourceClaim", "shared", **claim_spec(want(GPUS)))
    pods = {name: claiming(name) for name in ("unmapped", "all", "either")}
    pods["shared"] = template(resourceClaims=[{"name": "c", "resourceClaimName": "shared"}])
    stuck = {name: submit(world, name, pod) for name, pod in pods.items()}
    stuck = {name: waits(world, w, "Inadmissible", seconds=0) for name, w in stuck.items()}
    assert UNMAPPED in why(stuck["unmapped"])
    world.admitted(world.workload("plain"))
    world.stays_pending(*stuck.values(), seconds=1)


def test_a_job_waits_for_its_template(world):
    device_queue(world, {ACCELERATOR: 2})
    workload = waits(world, submit(world, "job", claiming("late")), "Inadmissible", seconds=0)
    assert "late" in why(workload)
    claim_template(world, "late", want(GPUS, 2))
    assert charged(world.admitted(workload))[ACCELERATOR] == 2


def test_a_job_whose_selector_matches_too_few_devices_waits_until_more_are_published(world):
    publish(world, GPUS, 4, "basic", "16Gi")
    publish(world, GPUS, 1, "big", "80Gi")
    device_queue(world, {ACCELERATOR: 8})
    roomy = f"device.capacity['{GPUS}'].memory.compareTo(quantity('40Gi')) >= 0"
    claim_template(world, "roomy", want(GPUS, 2, where=roomy))
    workload = waits(world, submit(world, "job", claiming("roomy")), "Inadmissible", seconds=0)
    publish(world, GPUS, 1, "medium", "40Gi")
    assert charged(world.admitted(workload))[ACCELERATOR] == 2
    world.runs(1)


def test_a_job_that_returns_after_a_pause_is_charged_for_its_devices(world):
    checked_queue(world, "check", quotas={"default": {"cpu": 9, ACCELERATOR: 2}})
    claim_template(world, "pair", want(GPUS, 2))
    history = world.watch("Workload")
    workload = submit(world, "job", claiming("pair"))
    answer(world, workload, "check", "Retry", requeueAfterSeconds=4)
    eventually(lambda: any(condition(w, "Evicted") for w in history.objects()))
    reaches(world, workload, "Evicted", False)
    assert charged(reaches(world, workload, "QuotaReserved", True)).get(ACCELERATOR) == 2


@pytest.mark.beyond
def test_a_running_job_is_stopped_when_its_template_comes_to_ask_for_more(world):
    """Kueue keeps the old charge, while each new pod gets the devices of the new template."""
    publish(world, GPUS, 8)
    device_queue(world, {ACCELERATOR: 2})
    old = claim_template(world, "gpus", want(GPUS, 1))
    job = world.job(pod=claiming("gpus"), completions=5)
    (pod,) = world.runs(1)
    replace_template(world, old, want(GPUS, 4))
    world.end_pod(pod)

    def stopped():
        assert not allocated(world), f"its pods hold {allocated(world)}"
        return suspended(world.kube.get(job))

    eventually(stopped, 15)
    stays_stopped(world, job)


# Extended resources


def test_an_extended_resource_and_a_claim_draw_on_one_quota(world):
    publish(world, GPUS, 8)
    queue = device_queue(world, {ACCELERATOR: 3})
    plain = world.admitted(submit(world, "plain", template({"cpu": "1", WHOLE_GPU: "2"})))
    assert charged(plain) == {"cpu": 1, ACCELERATOR: 2}
    claim_template(world, "one", want(GPUS))
    world.admitted(submit(world, "claiming", claiming("one")))
    waits(world, submit(world, "third", template({"cpu": "1", WHOLE_GPU: "1"})))
    world.runs(2)
    assert allocated(world) == {GPUS: 3}
    eventually(lambda: usage(world, queue) == {"cpu": 2, ACCELERATOR: 3})


def test_an_extended_resource_of_an_unmapped_class_is_charged_once_under_its_own_name(world):
    fpga = EXTENDED[UNMAPPED]
    device_queue(world, {fpga: 4})
    workload = world.admitted(submit(world, "job", template({"cpu": "1", fpga: "2"}), pods=2))
    assert charged(workload) == {"cpu": 2, fpga: 4}


@pytest.mark.beyond
def test_an_extended_resource_that_is_given_as_a_limit_alone_is_mapped_too(world):
    """That is how GPUs are usually asked for. Kueue looks only at the requests."""
    device_queue(world, {ACCELERATOR: 4, WHOLE_GPU: 4})
    pod = template(containers=[container(requests={"cpu": "1"}, limits={WHOLE_GPU: "2"})])
    assert charged(world.admitted(submit(world, "job", pod))) == {"cpu": 1, ACCELERATOR: 2}


@pytest.mark.beyond
def test_a_sidecars_devices_are_charged_beside_those_of_the_main_container(world):
    """Kueue charges the larger of the two, as if the sidecar had ended."""
    device_queue(world, {ACCELERATOR: 4})
    gpu = {WHOLE_GPU: "1"}
    sidecar = container("sidecar", gpu, limits=gpu) | {"restartPolicy": "Always"}
    pod = template({"cpu": "1", WHOLE_GPU: "2"}, initContainers=[sidecar])
    assert charged(world.admitted(submit(world, "job", pod)))[ACCELERATOR] == 3


# Partitionable devices


def test_a_partition_is_charged_for_the_memory_that_it_takes_from_its_card(world):
    publish_partitions(world)
    queue = device_queue(world, {GPU_MEMORY: "70Gi"})
    claim_template(world, "small", want(PARTITIONS, 2, "small"))
    claim_template(world, "large", want(PARTITIONS, 1, "large"))
    small = world.admitted(submit(world, "small", claiming("small"), pods=2))
    assert charged(small) == amounts({"cpu": 2, GPU_MEMORY: "40Gi"})
    large = waits(world, submit(world, "large", claiming("large")))
    pods = world.runs(2)
    assert allocated(world) == {PARTITIONS: 4}
    for pod in pods:
        world.end_pod(pod)
    world.admitted(large)
    eventually(lambda: usage(world, queue) == amounts({"cpu": 1, GPU_MEMORY: "40Gi"}))


def test_a_claim_for_any_partition_is_charged_for_the_largest(world):
    publish_partitions(world)
    device_queue(world, {GPU_MEMORY: "80Gi"})
    claim_template(world, "any", want(PARTITIONS))
    workload = world.admitted(submit(world, "job", claiming("any")))
    assert charged(workload) == amounts({"cpu": 1, GPU_MEMORY: "40Gi"})


# Configuration


@with_standby
def test_a_class_may_be_counted_under_one_name_only(world):
    again = [*MAPPINGS, {"name": "example.com/again", "deviceClassNames": [GPUS]}]
    assert "deviceClassMappings[3]" in refusal(world, resources={"deviceClassMappings": again})


def test_with_the_gates_off_no_job_with_a_claim_is_admitted(world):
    gates = ("", "ExtendedResource", "PartitionableDevices")
    world.manager.configure({}, ",".join(f"KueueDRAIntegration{g}=false" for g in gates))
    device_queue(world, {ACCELERATOR: 8})
    claim_template(world, "one", want(GPUS))
    waits(world, submit(world, "job", claiming("one")), "Inadmissible")
