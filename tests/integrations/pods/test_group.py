"""Pod groups: their Workload, and what a success, a failure or a replacement does to it."""

import pytest

from tests import builders
from tests.builders import PREFIX
from tests.integrations.pods.pod_cluster import (
    GRACE,
    SERVING,
    member,
    name_of,
    owned,
    statefulset,
    uid_of,
)

ROLE = PREFIX + "role-hash"
REPLACING = "WaitingForReplacementPods"
TEAM = builders.workload("team")


def start(cluster, **fields):
    pods = [cluster.create(member(name, **fields)) for name in "ab"]
    assert cluster.run() == ["a", "b"]
    return pods


def test_a_group_is_queued_when_complete_with_a_pod_set_for_each_shape(cluster):
    cluster.create(member("a", 3), member("b", 3, cpu=2))
    assert not cluster.workloads()
    cluster.create(member("c", 3))
    assert sorted(cluster.sizes(TEAM).values()) == [1, 2]
    assert (cluster.run(), cluster.charged()) == (["a", "b", "c"], 4)


UNFIT = {
    "too few": ([member("a")], "fewer runnable pods"),
    "two queues": ([member("a"), member("b", queue="other")], "'main' and 'other'"),
    "two sizes": ([member("a", 2), member("b", 3)], "'2' and '3'"),
    "too many roles": ([member(f"p{n}", 19, cpu=n) for n in range(19)], "more than 18 roles"),
    "a role that is no name": ([member("a", 1, annotations={ROLE: "a b"})], "role-hash of pod a"),
    "one role, two shapes": (
        [member(r, annotations={ROLE: "x"}, requests={r: "1"}) for r in ("cpu", "memory")],
        "request different resources",
    ),
}


@pytest.mark.parametrize(("pods", "cause"), UNFIT.values(), ids=UNFIT)
def test_pods_that_make_no_group_are_told_why_and_can_be_deleted(cluster, pods, cause):
    cluster.create(*pods)
    assert cause in cluster.api.events[-1]["message"]
    assert not cluster.workloads()
    for each in pods:
        cluster.delete(each)
    assert not cluster.pods()


def test_an_excess_pod_is_deleted(cluster):
    start(cluster)
    assert cluster.create(member("extra")) is None
    assert cluster.api.events[-1]["reason"] == "ExcessPodDeleted"


def test_a_failed_pod_keeps_its_place_until_replaced(cluster):
    failing, _ = start(cluster)
    cluster.end(failing, "Failed")
    assert cluster.condition(TEAM, REPLACING) == ("True", "PodsFailed")
    assert (cluster.with_finalizer(), cluster.charged()) == (["a", "b"], 2)
    cluster.create(member("c"))
    assert (cluster.run(), cluster.with_finalizer()) == (["b", "c"], ["b", "c"])
    assert cluster.condition(TEAM, REPLACING)[0] == "False"


def test_a_replacement_waits_while_the_pod_it_replaces_still_runs(cluster):
    leaving, _ = start(cluster)
    cluster.delete(leaving)
    cluster.create(member("c"))
    assert cluster.gated() == ["c"]
    cluster.let_stop()
    assert cluster.run() == cluster.names() == ["b", "c"]


def test_a_pod_on_a_lost_node_makes_way_for_its_replacement(cluster):
    lost, _ = start(cluster)
    cluster.delete(lost)
    cluster.create(member("c"))
    cluster.wait(GRACE + 1)
    assert (cluster.gated(), cluster.with_finalizer()) == ([], ["b", "c"])


def test_a_replacement_cannot_be_larger_than_its_role(cluster):
    failing, _ = start(cluster, annotations={ROLE: "worker"})
    cluster.end(failing, "Failed")
    larger = cluster.create(member("c", cpu=2, annotations={ROLE: "worker"}))
    assert (cluster.gated(), cluster.event_reasons(larger)) == (["c"], ["ErrWorkloadCompose"])


def test_successes_give_back_quota_for_good_and_then_finish_the_group(cluster):
    first, second = start(cluster)
    cluster.end(first)
    assert (cluster.charged(), cluster.condition(TEAM, "PodsReady")[0]) == (1, "True")
    assert cluster.create(member("c")) is None
    cluster.end(second)
    assert (cluster.condition(TEAM, "Finished"), cluster.with_finalizer()) == (
        ("True", "Succeeded"),
        [],
    )


def test_pods_left_from_an_earlier_run_do_not_finish_the_next(cluster):
    for each in start(cluster):
        cluster.end(each)
    cluster.create(member("c"), member("d"))
    assert cluster.gated() == ["c", "d"]
    cluster.delete(TEAM)
    assert (cluster.run(), cluster.charged()) == (["c", "d"], 2)


def test_an_unretriable_group_finishes_with_its_last_pod(cluster):
    first, second = start(cluster, annotations={PREFIX + "retriable-in-group": "false"})
    cluster.end(first, "Failed")
    assert cluster.charged() == 2
    cluster.end(second, "Failed")
    assert (cluster.charged(), cluster.with_finalizer()) == (0, [])


def test_fast_admission_reserves_for_pods_that_are_yet_to_come(cluster):
    fast = {PREFIX + "pod-group-fast-admission": "true"}
    cluster.create(member("a", 3, annotations=fast))
    assert (cluster.run(), cluster.charged()) == (["a"], 3)
    cluster.create(*(member(name, 3, annotations=fast) for name in "bcd"))
    assert cluster.run() == cluster.names() == ["a", "b", "c"]


@pytest.mark.parametrize("cpu", [1, 2])
def test_an_evicted_group_runs_again_once_replaced_by_pods_of_any_shape(cluster, cpu):
    start(cluster)
    uid = uid_of(cluster.get(TEAM))
    cluster.drain()
    assert (cluster.stopping(), cluster.charged()) == (["a", "b"], 2)
    cluster.let_stop()
    cluster.drain("None")
    cluster.create(member("c", cpu=cpu))
    assert (cluster.gated(), cluster.charged()) == (["c"], 0)
    cluster.create(member("d", cpu=cpu))
    assert cluster.run() == cluster.names() == ["c", "d"]
    assert (uid_of(cluster.get(TEAM)), cluster.charged()) == (uid, 2 * cpu)


@pytest.mark.parametrize("cpu", [1, 3], ids=["running", "waiting"])
@pytest.mark.parametrize("what", ["pods", "Workload"])
def test_a_group_goes_with_its_pods_or_its_workload(cluster, what, cpu):
    pods = [cluster.create(member(name, cpu=cpu)) for name in "ab"]
    running = cluster.run()
    for each in pods if what == "pods" else [TEAM]:
        cluster.delete(each)
    assert cluster.charged() == len(running)
    for name in running:
        cluster.end(cluster.pod(name), "Failed")
    assert (cluster.pods(), cluster.workloads()) == ([], [])


def test_a_serving_group_stays_deactivated_while_its_pods_are_made_anew(cluster):
    maker = cluster.create(statefulset(queue=None))
    served = owned(member("web-0", 1, annotations=SERVING), maker)
    cluster.create(served)
    cluster.run()
    cluster.set_active(TEAM, False)
    cluster.let_stop("Succeeded")
    assert not cluster.pods()
    assert name_of(cluster.workload_of(maker)) == "team"
    cluster.create(served)
    assert (cluster.gated(), cluster.charged()) == (["web-0"], 0)
    cluster.set_active(TEAM, True)
    assert cluster.run() == ["web-0"]


def test_a_group_moves_when_all_of_its_pods_name_the_new_queue(cluster):
    pods = [cluster.create(member(name, queue="nowhere")) for name in "ab"]
    cluster.move(pods[0], "main")
    assert cluster.run() == []
    cluster.move(pods[1], "main")
    assert cluster.run() == ["a", "b"]


def test_a_group_starts_under_a_bare_workload_only_if_it_names_it_as_prebuilt(cluster):
    cluster.create(TEAM)
    intruder = cluster.create(member("a", 1, annotations={ROLE: "main"}))
    assert cluster.event_reasons(intruder) == ["WorkloadNameConflict"]
    cluster.delete(intruder)
    notes = {ROLE: "main", PREFIX + "prebuilt-workload-name": "team"}
    cluster.create(member("b", 1, annotations=notes))
    assert cluster.run() == cluster.names() == ["b"]


PREBUILT = {PREFIX + "prebuilt-workload-name": "team"}


def test_a_larger_replacement_does_not_start_by_calling_the_groups_workload_prebuilt(cluster):
    cluster.create(member("a"), member("b"))
    cluster.run()
    cluster.end(cluster.pod("b"), "Failed")
    role = {PREFIX + "role-hash": cluster.pod("a")["metadata"]["annotations"][PREFIX + "role-hash"]}
    cluster.create(member("c", cpu=3, annotations=PREBUILT | role))
    assert cluster.gated() == ["c"]


@pytest.mark.parametrize(
    ("containers", "starts"),
    [
        ({"main": {"cpu": "1", "memory": "1Gi"}}, True),
        ({"main": {"cpu": "1"}, "proxy": {"cpu": "100m"}}, True),
        ({"main": {"cpu": "3"}}, False),
        ({"renamed": {"cpu": "3"}}, False),
        ({"main": {"cpu": "1", "example.com/gpu": "1"}}, False),
    ],
)
def test_a_prebuilt_workload_covers_defaults_and_sidecars_but_no_other_pod(
    cluster, containers, starts
):
    cluster.create(builders.workload("team"))
    made = member("a", 1, annotations=PREBUILT | {PREFIX + "role-hash": "main"})
    made["spec"]["containers"] = [
        {"name": name, "resources": {"requests": requests}} for name, requests in containers.items()
    ]
    cluster.create(made)
    assert cluster.gated() == ([] if starts else ["a"])
