"""Elastic Jobs under crashes and races, at a real size, and as Kueue leaves them."""

import json
import random
import time

import pytest

from e2e.support.basics import (
    answer,
    checked_queue,
    is_active,
    manager_down,
    pod_template,
    refused,
    scale,
    state,
    suspended,
    uids,
    usage,
)
from e2e.support.elastic import (
    ELASTIC,
    FIRST_SLICE,
    GATE,
    REPLACES,
    elastic_job,
    growth,
    holds_at,
    running,
    settled,
    size,
    slices,
    stays_stopped,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, QUEUE, is_true, template
from pykueue.sandbox.client import RequestError
from tests.real_size import real_template


def check_no_pod_ever_ran_without_a_slot(quota, *recordings):
    """Replay Workloads and pods in the order of etcd, in which each chain counts as its largest."""
    events = [event for each in recordings for event in each.events]
    slots, pods = {}, {}
    for kind, obj in sorted(events, key=lambda e: int(e[1]["metadata"]["resourceVersion"])):
        uid, chain = obj["metadata"]["uid"], obj["metadata"]["annotations"][FIRST_SLICE]
        if obj["kind"] == "Workload":
            counts = is_true(obj, "QuotaReserved") and not is_true(obj, "Finished")
            slots[uid] = chain, size(obj) if counts and kind != "DELETED" else 0
        else:
            unbound_and_going = "deletionTimestamp" in obj["metadata"] and not obj["spec"].get(
                "nodeName"
            )
            ended = obj["status"].get("phase") in ("Succeeded", "Failed")
            idle = obj["spec"].get("schedulingGates") or unbound_and_going or ended
            pods[uid] = None if idle or kind == "DELETED" else chain
        charges = {c: max(n for each, n in slots.values() if each == c) for c, _ in slots.values()}
        assert sum(charges.values()) <= quota, charges
        live = list(filter(None, pods.values()))
        assert all(live.count(chain) <= charges[chain] for chain in live), (live, charges)
    assert len(slots) > 3 and pods


@pytest.mark.timeout(240)
def test_resizes_and_crashes_never_start_a_pod_without_quota_or_stop_a_job(world):
    queue, chance = world.queue(cpu=8), random.Random(7)
    recordings = world.watch("Workload"), world.watch("Pod")
    jobs = [elastic_job(world, 1, f"job{n}", backoffLimit=1000) for n in range(3)]
    world.runs(3)
    history = world.watch("Job")
    for step in range(45):
        scale(world, chance.choice(jobs), chance.randrange(6))
        time.sleep(chance.choice((0, 0.02, 0.3)))
        if step % 15 == 7:
            world.manager.restart()
    for job, pods in zip(jobs, (1, 3, 4), strict=True):
        scale(world, job, pods)
    for job, pods in zip(jobs, (1, 3, 4), strict=True):
        settled(world, job, pods)
    holds_at(world, 8, 0)
    eventually(lambda: usage(world, queue) == {"cpu": 8})
    assert not any(map(suspended, history.objects()))
    check_no_pod_ever_ran_without_a_slot(8, *recordings)


@pytest.mark.parametrize("delay", [0, 0.02, 0.05, 0.1])
def test_a_deactivation_that_races_growth_either_lasts_or_is_refused(world, delay):
    world.queue()
    job, first = running(world)
    scale(world, job, 3)
    time.sleep(delay)
    try:
        world.set_active(first, False)
    except RequestError as error:
        assert "replaced" in str(error)
        world.set_active(settled(world, job, 3), False)
    stays_stopped(world, job)
    eventually(lambda: [(size(w), is_active(w)) for w in slices(world, job)] == [(3, False)])


def test_deactivating_the_waiting_slice_stops_the_job(world):
    world.queue(cpu=3)
    job, first = running(world)
    scale(world, job, 5)
    world.set_active(growth(world, job, 5), False)
    stays_stopped(world, job)
    assert [(w["metadata"]["uid"], is_active(w)) for w in slices(world, job)] == [
        (first["metadata"]["uid"], False)
    ]


def test_a_user_cannot_take_the_gate_off_a_waiting_pod(world):
    world.queue(cpu=2)
    job, _ = running(world)
    scale(world, job, 3)
    holds_at(world, 2, 1, 0)
    (waiting,) = (pod for pod in world.pods() if pod["spec"].get("schedulingGates"))
    with refused("comes off by itself"):
        world.kube.patch(waiting, {"spec": {"schedulingGates": None}})


@pytest.mark.timeout(240)
def test_a_job_with_a_real_template_grows_to_many_pods_and_shrinks_again(world):
    queue, pod = world.queue(cpu=1), real_template("elastic", {"cpu": "10m"})
    job = elastic_job(world, 2, pod=pod, completions=1000)
    before = uids(world.runs(2))
    scale(world, job, 100)
    eventually(lambda: len(world.running()) == 100, 90)
    assert before < uids(world.running()) and usage(world, queue) == {"cpu": 1}
    scale(world, job, 10)
    eventually(lambda: [size(each) for each in slices(world, job)] == [10], 90)
    assert len(world.running()) == 10


@pytest.mark.parametrize("verb", [("apply",), ("apply", "--server-side", "--force-conflicts")])
def test_applying_the_manifest_with_another_size_stops_no_pod(world, verb, tmp_path):
    def apply(pods):
        spec = {"parallelism": pods, "completions": 50, "suspend": True}
        spec["template"] = template(restartPolicy="Never")
        job = world.build("Job", "job", {QUEUE: "main"}, ELASTIC, **spec)
        (tmp_path / "job.json").write_text(json.dumps(job))
        world.cluster.kubectl(*verb, "-f", str(tmp_path / "job.json"))
        return world.kube.get(job)

    world.queue()
    apply(2)
    before = uids(world.runs(2))
    settled(world, apply(3), 3)
    assert before < uids(world.runs(3))


def test_new_pods_wait_for_the_admission_check_while_the_old_ones_run(world):
    queue = checked_queue(world, "budget", cpu=4)
    job = elastic_job(world, 2)
    answer(world, world.workload_of(job), "budget", "Ready")
    before = uids(world.runs(2))
    scale(world, job, 4)
    inherited = "False", "InheritedPods"
    (second,) = eventually(
        lambda: [w for w in slices(world, job) if state(w, "Admitted") == inherited]
    )
    holds_at(world, 2, 2)
    assert usage(world, queue, "flavorsReservation") == {"cpu": 4}
    answer(world, second, "budget", "Ready")
    assert before < uids(world.runs(4))


def test_the_pods_of_a_copy_that_is_in_no_queue_are_not_left_gated(world):
    pod = template(schedulingGates=[{"name": GATE}])
    job = elastic_job(world, 2, queue=None, pod=pod)
    world.runs(2)
    assert not world.workloads(job)


# What Kueue leaves behind


def replacement_by_kueue(world, first, pods):
    meta, spec = first["metadata"], first["spec"]
    marks = ELASTIC | {FIRST_SLICE: meta["name"], REPLACES: f"{world.namespace}/{meta['name']}"}
    pod_sets = [spec["podSets"][0] | {"count": pods}]
    new = world.build(
        "Workload", "job-job-0f3a1", meta["labels"], marks, **spec | {"podSets": pod_sets}
    )
    new["metadata"] |= {field: meta[field] for field in ("ownerReferences", "finalizers")}
    return world.create(new)


def without_our_record(world, job):
    world.kube.patch(job, {"metadata": {"annotations": {"pykueue/added-at-start": None}}})


def test_growth_that_waits_under_kueue_is_granted_without_a_stop(world):
    world.queue(cpu=4)
    other = world.admitted(world.workload("other", cpu=2))
    job, first = running(world)
    before = uids(world.running())
    with manager_down(world):
        without_our_record(world, job)
        scale(world, job, 4)
        second = replacement_by_kueue(world, first, 4)
    holds_at(world, 2, 2)
    world.finish(other)
    assert uids([settled(world, job, 4)]) == uids([second])
    assert before < uids(world.runs(4))


def test_pods_that_kueue_has_left_running_without_quota_are_stopped(world):
    """Kueue finishes a slice that is evicted while its replacement waits."""
    world.queue(cpu=3)
    job, first = running(world)
    with manager_down(world):
        without_our_record(world, job)
        scale(world, job, 5)
        second = replacement_by_kueue(world, first, 5)
        world.set_condition(first, "Finished", True, "WorkloadSliceReplaced")
    stays_stopped(world, job)
    scale(world, job, 3)
    assert uids([settled(world, job, 3)]) == uids([second])
    world.runs(3)
    marks = pod_template(world.kube.get(job))["metadata"]["annotations"]
    assert marks[PREFIX + "workload"] == second["metadata"]["name"]
    assert marks[FIRST_SLICE] == first["metadata"]["name"]
    consistently(lambda: len(world.running()) == 3, 1)
