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


def start(stage, **fields):
    pods = [stage.create(member(name, **fields)) for name in "ab"]
    assert stage.run() == ["a", "b"]
    return pods


def test_a_group_is_queued_when_complete_with_a_pod_set_for_each_shape(stage):
    stage.create(member("a", 3), member("b", 3, cpu=2))
    assert not stage.workloads()
    stage.create(member("c", 3))
    assert sorted(stage.sizes(TEAM).values()) == [1, 2]
    assert (stage.run(), stage.charged()) == (["a", "b", "c"], 4)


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
def test_pods_that_make_no_group_are_told_why_and_can_be_deleted(stage, pods, cause):
    stage.create(*pods)
    assert cause in stage.api.events[-1]["message"]
    assert not stage.workloads()
    for each in pods:
        stage.delete(each)
    assert not stage.pods()


def test_an_excess_pod_is_deleted(stage):
    start(stage)
    assert stage.create(member("extra")) is None
    assert stage.api.events[-1]["reason"] == "ExcessPodDeleted"


def test_a_failed_pod_keeps_its_place_until_replaced(stage):
    failing, _ = start(stage)
    stage.end(failing, "Failed")
    assert stage.condition(TEAM, REPLACING) == ("True", "PodsFailed")
    assert (stage.pinned(), stage.charged()) == (["a", "b"], 2)
    stage.create(member("c"))
    assert (stage.run(), stage.pinned()) == (["b", "c"], ["b", "c"])
    assert stage.condition(TEAM, REPLACING)[0] == "False"


def test_a_replacement_waits_while_the_pod_it_replaces_still_runs(stage):
    leaving, _ = start(stage)
    stage.delete(leaving)
    stage.create(member("c"))
    assert stage.gated() == ["c"]
    stage.let_stop()
    assert stage.run() == stage.names() == ["b", "c"]


def test_a_pod_on_a_lost_node_makes_way_for_its_replacement(stage):
    lost, _ = start(stage)
    stage.delete(lost)
    stage.create(member("c"))
    stage.wait(GRACE + 1)
    assert (stage.gated(), stage.pinned()) == ([], ["b", "c"])


def test_a_replacement_cannot_be_larger_than_its_role(stage):
    failing, _ = start(stage, annotations={ROLE: "worker"})
    stage.end(failing, "Failed")
    larger = stage.create(member("c", cpu=2, annotations={ROLE: "worker"}))
    assert (stage.gated(), stage.event_reasons(larger)) == (["c"], ["ErrWorkloadCompose"])


def test_successes_give_back_quota_for_good_and_then_finish_the_group(stage):
    first, second = start(stage)
    stage.end(first)
    assert (stage.charged(), stage.condition(TEAM, "PodsReady")[0]) == (1, "True")
    assert stage.create(member("c")) is None
    stage.end(second)
    assert (stage.condition(TEAM, "Finished"), stage.pinned()) == (("True", "Succeeded"), [])


def test_pods_left_from_an_earlier_run_do_not_finish_the_next(stage):
    for each in start(stage):
        stage.end(each)
    stage.create(member("c"), member("d"))
    assert stage.gated() == ["c", "d"]
    stage.delete(TEAM)
    assert (stage.run(), stage.charged()) == (["c", "d"], 2)


def test_an_unretriable_group_finishes_with_its_last_pod(stage):
    first, second = start(stage, annotations={PREFIX + "retriable-in-group": "false"})
    stage.end(first, "Failed")
    assert stage.charged() == 2
    stage.end(second, "Failed")
    assert (stage.charged(), stage.pinned()) == (0, [])


def test_fast_admission_reserves_for_pods_that_are_yet_to_come(stage):
    fast = {PREFIX + "pod-group-fast-admission": "true"}
    stage.create(member("a", 3, annotations=fast))
    assert (stage.run(), stage.charged()) == (["a"], 3)
    stage.create(*(member(name, 3, annotations=fast) for name in "bcd"))
    assert stage.run() == stage.names() == ["a", "b", "c"]


@pytest.mark.parametrize("cpu", [1, 2])
def test_an_evicted_group_runs_again_once_replaced_by_pods_of_any_shape(stage, cpu):
    start(stage)
    uid = uid_of(stage.get(TEAM))
    stage.drain()
    assert (stage.stopping(), stage.charged()) == (["a", "b"], 2)
    stage.let_stop()
    stage.drain("None")
    stage.create(member("c", cpu=cpu))
    assert (stage.gated(), stage.charged()) == (["c"], 0)
    stage.create(member("d", cpu=cpu))
    assert stage.run() == stage.names() == ["c", "d"]
    assert (uid_of(stage.get(TEAM)), stage.charged()) == (uid, 2 * cpu)


@pytest.mark.parametrize("cpu", [1, 3], ids=["running", "waiting"])
@pytest.mark.parametrize("what", ["pods", "Workload"])
def test_a_group_goes_with_its_pods_or_its_workload(stage, what, cpu):
    pods = [stage.create(member(name, cpu=cpu)) for name in "ab"]
    running = stage.run()
    for each in pods if what == "pods" else [TEAM]:
        stage.delete(each)
    assert stage.charged() == len(running)
    for name in running:
        stage.end(stage.pod(name), "Failed")
    assert (stage.pods(), stage.workloads()) == ([], [])


def test_a_serving_group_stays_deactivated_while_its_pods_are_made_anew(stage):
    maker = stage.create(statefulset(queue=None))
    served = owned(member("web-0", 1, annotations=SERVING), maker)
    stage.create(served)
    stage.run()
    stage.set_active(TEAM, False)
    stage.let_stop("Succeeded")
    assert not stage.pods()
    assert name_of(stage.workload_of(maker)) == "team"
    stage.create(served)
    assert (stage.gated(), stage.charged()) == (["web-0"], 0)
    stage.set_active(TEAM, True)
    assert stage.run() == ["web-0"]


def test_a_group_moves_when_all_of_its_pods_name_the_new_queue(stage):
    pods = [stage.create(member(name, queue="nowhere")) for name in "ab"]
    stage.move(pods[0], "main")
    assert stage.run() == []
    stage.move(pods[1], "main")
    assert stage.run() == ["a", "b"]


def test_a_group_starts_under_a_bare_workload_only_if_it_names_it_as_prebuilt(stage):
    stage.create(TEAM)
    intruder = stage.create(member("a", 1, annotations={ROLE: "main"}))
    assert stage.event_reasons(intruder) == ["WorkloadNameConflict"]
    stage.delete(intruder)
    notes = {ROLE: "main", PREFIX + "prebuilt-workload-name": "team"}
    stage.create(member("b", 1, annotations=notes))
    assert stage.run() == stage.names() == ["b"]


PREBUILT = {PREFIX + "prebuilt-workload-name": "team"}


def test_a_larger_replacement_does_not_start_by_calling_the_groups_workload_prebuilt(stage):
    stage.create(member("a"), member("b"))
    stage.run()
    stage.end(stage.pod("b"), "Failed")
    role = {PREFIX + "role-hash": stage.pod("a")["metadata"]["annotations"][PREFIX + "role-hash"]}
    stage.create(member("c", cpu=3, annotations=PREBUILT | role))
    assert stage.gated() == ["c"]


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
    stage, containers, starts
):
    stage.create(builders.workload("team"))
    made = member("a", 1, annotations=PREBUILT | {PREFIX + "role-hash": "main"})
    made["spec"]["containers"] = [
        {"name": name, "resources": {"requests": requests}} for name, requests in containers.items()
    ]
    stage.create(made)
    assert stage.gated() == ([] if starts else ["a"])
