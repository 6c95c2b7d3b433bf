"""Pods wait behind the topology gate, get a node selector, and run where they were assigned."""

import pytest

from e2e.support.basics import GPU
from e2e.support.topology import (
    BLOCK,
    GATE,
    GROUP,
    PREFERRED,
    RACK,
    REQUIRED,
    SLICE_LEVEL,
    SLICE_SIZE,
    UNCONSTRAINED,
    Site,
    gates,
)
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, template
from pykueue.sandbox.nodes import HOSTNAME

IN_A_RACK = template(annotations={REQUIRED: RACK})
IN_A_BLOCK = template(annotations={REQUIRED: BLOCK})
JOB_INDEX = "batch.kubernetes.io/job-completion-index"
# By block and rack the order is z, y, x: ranks follow the tree and not the hostnames.
BACKWARDS = {"b1/r1/z": 2, "b1/r2/y": 1, "b1/r3/x": 2}


def nodes_by_rank(site, label):
    ranked = sorted(site.world.running(label), key=lambda p: int(p["metadata"]["labels"][label]))
    return [site.short(pod["spec"]["nodeName"]) for pod in ranked]


def test_a_jobs_pods_are_created_gated_and_ungated_onto_their_assigned_nodes(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r1/b": 1, "b1/r2/c": 8})
    history = world.watch("Pod")
    job = world.job(pods=3, pod=IN_A_RACK)
    workload = world.workload_of(job)
    assert workload["spec"]["podSets"][0]["topologyRequest"] == {
        "required": RACK,
        "podIndexLabel": JOB_INDEX,
    }
    pods = world.runs(3)
    assert site.pods_by_node() == site.assigned(workload) == {"a": 2, "b": 1}
    assert [gates(pod) for pod in history.objects("ADDED")] == [{GATE}] * 3
    assert all(HOSTNAME in p["spec"]["nodeSelector"] or gates(p) for p in history.objects())
    for pod in pods:
        assert pod["spec"]["nodeSelector"] == site.pool | {HOSTNAME: pod["spec"]["nodeName"]}
        assert pod["metadata"]["annotations"][PREFIX + "workload"] == workload["metadata"]["name"]
        assert pod["metadata"]["labels"][PREFIX + "podset"] == "main"


def test_a_job_without_annotations_is_placed_too_and_restored_when_it_stops(world):
    site = Site(world, {"b1/r1/a": 1, "b2/r2/b": 1})
    job = world.job(pods=2)
    pods = world.runs(2)
    assert site.pods_by_node() == site.assigned(world.workload_of(job)) == {"a": 1, "b": 1}
    assert all(pod["metadata"]["annotations"][UNCONSTRAINED] == "true" for pod in pods)
    world.set_active(world.workload_of(job), False)
    world.runs(0)
    eventually(lambda: not gates(world.kube.get(job)["spec"]["template"]))
    restored = world.kube.get(job)["spec"]["template"]
    assert "nodeSelector" not in restored["spec"]
    assert UNCONSTRAINED not in restored["metadata"].get("annotations", {})


def test_pods_select_a_rack_and_not_a_node_when_the_lowest_level_is_the_rack(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 1, "b2/r1/c": 4}, levels=(BLOCK, RACK))
    world.job(pods=2, pod=IN_A_RACK)
    for pod in world.runs(2):
        assert pod["spec"]["nodeSelector"] == site.pool | {BLOCK: "b1", RACK: "r1"}
    assert site.pods_by_node() == {"a": 1, "b": 1}


def test_an_indexed_jobs_neighbouring_ranks_are_neighbours_in_the_topology(world):
    site = Site(world, BACKWARDS)
    world.job(pods=5, pod=IN_A_BLOCK, completionMode="Indexed")
    world.runs(5)
    assert nodes_by_rank(site, JOB_INDEX) == ["z", "z", "y", "x", "x"]


def test_slice_annotations_keep_consecutive_ranks_on_one_node(world):
    site = Site(world, {"b1/r1/a": 3, "b1/r1/b": 3})
    annotations = {PREFERRED: RACK, SLICE_LEVEL: HOSTNAME, SLICE_SIZE: "2"}
    job = world.job(pods=4, pod=template(annotations=annotations), completionMode="Indexed")
    world.runs(4)
    assert nodes_by_rank(site, JOB_INDEX) == ["a", "a", "b", "b"]
    assert world.workload_of(job)["spec"]["podSets"][0]["topologyRequest"] == {
        "preferred": RACK,
        "podSetSliceRequiredTopology": HOSTNAME,
        "podSetSliceSize": 2,
        "podIndexLabel": JOB_INDEX,
    }


def test_a_jobs_next_pod_takes_the_slot_that_a_finished_one_left(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r2/c": 8})
    world.job(pods=2, completions=6, pod=IN_A_RACK)
    world.runs(2)
    [done] = site.pods_on("b")
    world.end_pod(done)
    eventually(lambda: len(world.pods()) == 3 and len(world.running()) == 2)
    assert site.pods_by_node() == {"a": 1, "b": 1}


def test_a_pytorchjobs_master_and_workers_get_separate_capacity_and_workers_go_by_rank(world):
    site = Site(world, BACKWARDS | {"b2/r4/m": 1})
    job = world.pytorchjob(workers=5, master=True, pod=IN_A_BLOCK)
    world.runs(6)
    assert site.node_by_pod() == {"train-master-0": "m"} | {
        f"train-worker-{rank}": node for rank, node in enumerate("zzyxx")
    }
    requests = [s["topologyRequest"] for s in world.workload_of(job)["spec"]["podSets"]]
    assert [r["podIndexLabel"] for r in requests] == ["training.kubeflow.org/replica-index"] * 2


def test_a_statefulsets_pods_go_by_ordinal_and_a_recreated_one_returns_to_its_node(world):
    site = Site(world, BACKWARDS)
    world.statefulset(replicas=5, pod=IN_A_BLOCK, podManagementPolicy="Parallel")
    expected = {f"web-{rank}": node for rank, node in enumerate("zzyxx")}
    old = world.runs(5)[2]
    assert site.node_by_pod() == expected
    world.kube.delete(old)
    eventually(lambda: world.kube.get(old)["metadata"]["uid"] != old["metadata"]["uid"])
    eventually(lambda: site.node_by_pod() == expected)


def test_each_leaderworkerset_group_keeps_its_leader_and_workers_in_one_rack(world):
    nodes = {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r1/c": 1, "b1/r2/d": 2}
    site = Site(world, nodes | {"b2/r3/e": 1, "b2/r3/f": 1, "b2/r3/g": 1})
    together = template(annotations={REQUIRED: RACK, GROUP: "replica"})
    lws = world.leaderworkerset(replicas=2, size=3, leader=together, worker=together)
    world.runs(6)
    nodes_of_pods = site.node_by_pod()
    groups = {"".join(nodes_of_pods[f"llm-{g}{rank}"] for rank in ("", "-1", "-2")) for g in (0, 1)}
    assert groups == {"abc", "efg"}
    for workload in world.workloads(lws):
        requests = [s["topologyRequest"] for s in workload["spec"]["podSets"]]
        assert [r["podSetGroupName"] for r in requests] == ["replica"] * 2


@pytest.mark.beyond
def test_a_leader_that_asks_for_nothing_still_joins_its_workers(world):
    site = Site(world, {"b1/r1/a": {GPU: 1}, "b1/r2/b": {GPU: 2}}, quotas={"racked": {GPU: 9}})
    annotations = {REQUIRED: RACK, GROUP: "replica"}
    world.leaderworkerset(
        size=3, leader=template({}, annotations), worker=template({GPU: 1}, annotations)
    )
    eventually(lambda: site.pods_by_node() == {"b": 3})


def test_a_pod_group_waits_behind_both_gates_and_then_goes_by_its_index_label(world):
    site = Site(world, {"b1/r1/z": 1, "b1/r2/y": 1, "b1/r3/x": 1})
    annotations = {
        PREFIX + "pod-group-total-count": "3",
        PREFIX + "pod-group-pod-index-label": "rank",
        REQUIRED: BLOCK,
    }

    def member(name, rank):
        labels = {PREFIX + "pod-group-name": "group", "rank": str(rank)}
        return world.pod(name, labels=labels, annotations=annotations)

    first = member("p", 2)
    member("q", 0)
    consistently(lambda: gates(world.kube.get(first)) == {PREFIX + "admission", GATE}, 1)
    member("r", 1)
    world.runs(3)
    assert site.node_by_pod() == {"q": "z", "r": "y", "p": "x"}


@pytest.mark.parametrize("queue", ["main", "flat"])
def test_a_single_pod_is_pinned_only_if_its_flavor_has_a_topology(world, queue):
    site = Site(world, {"b1/r1/a": 4, "b1/r1/b": 1})
    world.queue("flat")
    world.pod(queue=queue)
    [pod] = world.runs(1)
    pinned = site.pool | {HOSTNAME: world.name("b")}
    assert pod["spec"].get("nodeSelector", {}) == (pinned if queue == "main" else {})


def test_no_more_pods_are_ungated_than_were_assigned_even_across_a_restart(world):
    """Here the scenario plays the job's controller, with pods like the ones that a Job gets."""
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 1})
    workload = world.admitted(world.workload("bare", count=2))
    annotations = {PREFIX + "workload": "bare", UNCONSTRAINED: "true"}
    pod = template(annotations=annotations, labels={PREFIX + "podset": "main"})
    pod["spec"]["schedulingGates"] = [{"name": GATE}]
    world.pod("first", queue=None, pod=pod)
    world.runs(1)
    world.manager.restart()
    world.pod("second", queue=None, pod=pod)
    world.pod("third", queue=None, pod=pod)
    world.runs(2)
    consistently(lambda: site.pods_by_node() == site.assigned(workload) == {"a": 1, "b": 1})
    assert [gates(pod) for pod in world.pods() if gates(pod)] == [{GATE}]
