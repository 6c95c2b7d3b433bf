"""Pods that share a group name are admitted together, by one Workload of that name."""

import pytest

from e2e.support.basics import refused, relabel, set_cpu, uids
from e2e.support.serving import (
    GROUP,
    SERVING,
    SLOW,
    TOTAL,
    drain,
    exits,
    finalized,
    gated,
    group_workload,
    let_stop,
    member,
    pod_sets,
    resume,
    stays_gated,
    stopping,
    usage,
    uses,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, QUEUE, condition, is_true, template

RETRIABLE = PREFIX + "retriable-in-group"
REPLACING = "WaitingForReplacementPods"


def test_a_group_is_queued_once_it_is_complete_and_starts_all_at_once(world):
    queue = world.queue(cpu=2)
    pods = [member(world, name, 3) for name in "ab"]
    consistently(lambda: not world.workloads())
    pods.append(member(world, "c", 3))
    workload = group_workload(world)
    assert {owner["uid"] for owner in workload["metadata"]["ownerReferences"]} == uids(pods)
    assert workload["metadata"]["annotations"][PREFIX + "is-group-workload"] == "true"
    stays_gated(world)
    set_cpu(world, queue, 3)
    world.runs(3)


def test_pods_of_the_same_shape_make_one_pod_set_with_a_flavor_of_its_own(world):
    world.flavor("big", nodeLabels={"example.com/size": "roomy"})
    world.queue(quotas={"small": {"cpu": 2}, "big": {"cpu": 3}})
    pods = [member(world, "driver", 3, cpu=3), member(world, "a", 3), member(world, "b", 3)]
    driver, a, b = (pod["metadata"]["annotations"][PREFIX + "role-hash"] for pod in pods)
    assert a == b != driver
    assert pod_sets(group_workload(world)) == {driver: 1, a: 2}
    selectors = {pod["metadata"]["name"]: pod["spec"].get("nodeSelector") for pod in world.runs(3)}
    assert selectors == {"driver": {"example.com/size": "roomy"}, "a": None, "b": None}


def test_a_pod_beyond_the_size_of_the_group_is_deleted_without_running(world):
    queue = world.queue()
    pods = [member(world, name, 2) for name in "ab"]
    world.runs(2)
    history = world.watch("Pod")
    extra = member(world, "extra", 2)
    eventually(lambda: not world.kube.find(extra))
    assert all(gated(pod) for pod in history.objects() if uids([pod]) == uids([extra]))
    assert uids(world.running()) == uids(pods)
    uses(world, queue, 2)
    eventually(lambda: "ExcessPodDeleted" in world.event_reasons(extra))


def test_a_failed_pod_keeps_its_place_for_a_replacement(world):
    queue = world.queue()
    failing, _ = (member(world, name, 2) for name in "ab")
    world.runs(2)
    workload = group_workload(world)
    uses(world, queue, 2)
    world.end_pod(failing, 1)
    eventually(lambda: world.has(workload, REPLACING))
    assert condition(world.kube.get(workload), REPLACING)["reason"] == "PodsFailed"
    consistently(lambda: usage(world, queue) == 2 and not finalized(world, failing), 1)
    replacement = member(world, "c", 2)
    world.runs(2)
    eventually(lambda: finalized(world, failing) and not world.has(workload, REPLACING))
    assert uids([world.workload_of(replacement)]) == uids([workload])


def test_a_group_gives_back_quota_as_its_pods_succeed_and_then_finishes(world):
    queue = world.queue()
    pods = [member(world, name, 2) for name in "ab"]
    world.runs(2)
    workload = group_workload(world)
    uses(world, queue, 2)
    world.end_pod(pods[0])
    uses(world, queue, 1)
    assert [entry["count"] for entry in world.status(workload)["reclaimablePods"]] == [1]
    assert not world.has(workload, "Finished")
    world.end_pod(pods[1])
    eventually(lambda: world.has(workload, "Finished"))
    assert condition(world.kube.get(workload), "Finished")["reason"] == "Succeeded"
    eventually(lambda: all(finalized(world, pod) for pod in pods))
    uses(world, queue, 0)


def test_a_group_that_is_not_retriable_finishes_when_its_last_pod_has_ended(world):
    queue = world.queue()
    pods = [member(world, "a", 2, annotations={RETRIABLE: "false"}), member(world, "b", 2)]
    world.runs(2)
    workload = group_workload(world)
    with refused():
        world.kube.patch(pods[0], {"metadata": {"annotations": {RETRIABLE: None}}})
    world.end_pod(pods[0], 1)
    consistently(lambda: not world.has(workload, "Finished"))
    world.end_pod(pods[1], 1)
    eventually(lambda: world.has(workload, "Finished"))
    eventually(lambda: all(finalized(world, pod) for pod in pods))
    uses(world, queue, 0)


def test_fast_admission_reserves_for_the_whole_group_when_its_first_pod_appears(world):
    queue = world.queue()
    fast = {PREFIX + "pod-group-fast-admission": "true"}
    member(world, "a", 3, annotations=fast)
    world.runs(1)
    uses(world, queue, 3)
    for name in "bc":
        member(world, name, 3, annotations=fast)
    world.runs(3)
    assert list(pod_sets(group_workload(world)).values()) == [3]


def test_a_serving_group_neither_finishes_nor_gives_back_quota_when_its_pods_succeed(world):
    queue = world.queue()
    pods = [member(world, name, 2, annotations=SERVING) for name in "ab"]
    world.runs(2)
    workload = group_workload(world)
    uses(world, queue, 2)
    for pod in pods:
        world.end_pod(pod)
    world.runs(0)
    consistently(lambda: not world.has(workload, "Finished") and usage(world, queue) == 2, 3)


def test_an_evicted_group_keeps_its_quota_until_it_stops_and_its_replacements_run_later(world):
    queue = world.queue()
    script = SLOW | exits(143)
    for name in "ab":
        member(world, name, 2, annotations=script)
    world.runs(2)
    workload = group_workload(world)
    drain(world, queue)
    eventually(lambda: len(stopping(world)) == 2)
    consistently(lambda: world.has(workload, "QuotaReserved"))
    let_stop(world)
    uses(world, queue, 0)
    eventually(lambda: world.has(workload, REPLACING))
    replacements = [member(world, name, 2) for name in "cd"]
    eventually(lambda: uids(world.pods()) == uids(replacements))
    stays_gated(world, seconds=1)
    resume(world, queue)
    world.runs(2)
    assert uids([group_workload(world)]) == uids([workload])


def test_deleting_the_workload_of_a_group_deletes_all_of_its_pods(world):
    queue = world.queue()
    failing, _ = (member(world, name, 2) for name in "ab")
    world.runs(2)
    world.end_pod(failing, 1)
    world.runs(1)
    world.kube.delete(group_workload(world))
    eventually(lambda: not world.pods() and not world.workloads())
    uses(world, queue, 0)


def test_the_pods_of_an_incomplete_group_can_be_deleted(world):
    world.queue()
    pod = member(world, "a", 2)
    assert not finalized(world, pod)
    world.kube.delete(pod)
    eventually(lambda: not world.pods())


def test_a_group_needs_a_valid_name_and_a_positive_size_and_keeps_its_name(world):
    for name, total in [("team", None), (None, "2"), ("team", "0"), ("team", "two"), ("A_b", "2")]:
        with refused():
            world.pod(
                labels={GROUP: name} if name else {}, annotations={TOTAL: total} if total else {}
            )
    pod = member(world, "a", 2)
    with refused():
        relabel(world, pod, {GROUP: "other"})


def test_a_group_cannot_take_over_the_workload_of_a_job_by_its_name(world):
    world.queue()
    workload = world.admitted(world.workload_of(world.job()))
    world.runs(1)
    history = world.watch("Workload")
    name = workload["metadata"]["name"]
    pod = member(world, "intruder", 1, group=name)
    stays_gated(world, f"{GROUP}={name}")
    world.kube.delete(pod)
    eventually(lambda: not world.kube.find(pod))
    consistently(lambda: len(world.running()) == 1, 1)
    for version in [*history.objects(), world.kube.get(workload)]:
        assert is_true(version, "Admitted") and not is_true(version, "Finished")
        assert version["metadata"]["ownerReferences"] == workload["metadata"]["ownerReferences"]


@pytest.mark.beyond
def test_a_serving_group_made_by_two_controllers_recovers_from_an_eviction(world):
    """The evicted pods exit with 0, and must make way for the ones that replace them."""
    queue = world.queue()
    labels, notes = {QUEUE: "main", GROUP: "team"}, {TOTAL: "2"} | SERVING
    world.deployment("front", None, replicas=1, pod=template({"cpu": 1}, notes, labels))
    world.statefulset("back", None, replicas=1, pod=template({"cpu": 2}, notes, labels))
    old = uids(world.runs(2))
    uses(world, queue, 3)  # or the 0 from before the admission would pass for the eviction
    drain(world, queue)
    uses(world, queue, 0)
    resume(world, queue)
    eventually(lambda: not old & uids(world.pods()), 10)
    new = uids(world.runs(2))
    consistently(lambda: uids(world.pods()) == new)
