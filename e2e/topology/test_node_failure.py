"""A failed node is replaced in the assignment. If it cannot be, the Workload is evicted."""

import pytest

from e2e.support.topology import RACK, REQUIRED, Site, gates, pod_set, server
from e2e.support.waiting import consistently, eventually
from e2e.support.world import condition, is_true, template
from pykueue.sandbox.nodes import HOSTNAME

IN_A_RACK = template(annotations={REQUIRED: RACK})
# Two pods go to a and b. The spare in their rack is c, and the other rack has more room.
WITH_A_SPARE = {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r1/c": 1, "b1/r2/d": 4}
patient = pytest.mark.config(gates="TASFailedNodeReplacementFailFast=false")


def running_pair(world, site):
    statefulset = world.statefulset(replicas=2, pod=IN_A_RACK)
    eventually(lambda: site.pods_by_node() == {"a": 1, "b": 1})
    return world.workload_of(statefulset)


def never_evicted(history):
    return not any(is_true(workload, "Evicted") for workload in history.objects())


def test_a_failed_node_is_replaced_within_the_required_rack_and_other_pods_run_on(world):
    site = Site(world, WITH_A_SPARE)
    job = world.job(pods=2, pod=IN_A_RACK)
    eventually(lambda: site.pods_by_node() == {"a": 1, "b": 1})
    workload, history = world.workload_of(job), world.watch("Workload")
    [survivor], [lost] = site.pods_on("a"), site.pods_on("b")
    site.break_down("b")
    world.end_pod(lost, exit_code=137)
    eventually(lambda: site.assigned(workload) == {"a": 1, "c": 1})
    eventually(lambda: site.pods_by_node() == {"a": 1, "c": 1})
    assert site.pods_on("a")[0]["metadata"]["uid"] == survivor["metadata"]["uid"]
    assert not site.unhealthy(workload)
    assert never_evicted(history)


@pytest.mark.parametrize("fault", ["not ready", "tainted"])
def test_an_unschedulable_node_is_replaced_only_once_the_workloads_pod_there_has_stopped(
    world, fault
):
    site = Site(world, WITH_A_SPARE)
    workload = running_pair(world, site)
    if fault == "tainted":
        site.taint("b")
    else:
        site.set_ready("b", False)
    consistently(lambda: site.assigned(workload) == {"a": 1, "b": 1}, 3)
    assert not site.unhealthy(workload)
    [pod] = site.pods_on("b")
    world.kube.patch(pod, {"metadata": {"annotations": {"sim/stop-seconds": "3"}}})
    world.kube.delete(pod)
    eventually(lambda: site.assigned(workload) == {"a": 1, "c": 1})
    eventually(lambda: site.pods_by_node() == {"a": 1, "c": 1})


def test_a_deleted_node_is_replaced_at_once_and_its_replacement_is_counted(world):
    site = Site(world, {"b1/r1/a": 3, "b1/r1/b": 2, "b1/r1/c": 1, "b1/r1/d": 1})
    workload = site.submit("five", pod_set(5, required=RACK))
    assert site.assigned(workload) == {"a": 3, "b": 2}
    world.kube.delete(site.node("b"))
    eventually(lambda: site.assigned(workload) == {"a": 3, "c": 1, "d": 1})
    site.waits(site.submit("extra", pod_set(1, required=RACK)))


def test_without_a_replacement_in_its_rack_a_job_is_evicted_and_starts_over_elsewhere(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r2/c": 4})
    job = world.job(pods=2, pod=IN_A_RACK)
    eventually(lambda: site.pods_by_node() == {"a": 1, "b": 1})
    workload, history = world.workload_of(job), world.watch("Workload")
    [lost] = site.pods_on("b")
    site.break_down("b")
    world.end_pod(lost, exit_code=137)
    eventually(lambda: site.pods_by_node() == {"c": 2}, 45)
    evictions = [condition(wl, "Evicted") for wl in history.objects() if is_true(wl, "Evicted")]
    assert {eviction["reason"] for eviction in evictions} == {"NodeFailures"}
    assert site.assigned(workload) == {"c": 2}
    assert not site.unhealthy(workload)
    labels = {"cluster_queue": world.name("main"), "reason": "NodeFailures"}
    eventually(lambda: world.metric("kueue_evicted_workloads_total", **labels) == 1)


@pytest.mark.beyond
def test_a_node_deleted_while_the_manager_is_down_is_replaced_afterwards(world):
    site = Site(world, WITH_A_SPARE)
    workload = site.submit("pair", pod_set(2, required=RACK))
    assert site.assigned(workload) == {"a": 1, "b": 1}
    world.manager.stop()
    world.kube.delete(site.node("b"))
    world.manager.start()
    eventually(lambda: site.assigned(workload) == {"a": 1, "c": 1}, 12)


@pytest.mark.beyond
def test_a_node_whose_hostname_label_is_not_its_name_is_replaced_when_it_fails_only(world):
    nodes = {"b1/r1/node-a": server(1, {HOSTNAME: world.name("a")}), "b1/r1/b": 2}
    site = Site(world, nodes)
    history = world.watch("Workload")
    workload = world.workload_of(world.job(pod=IN_A_RACK))
    assert site.assigned(workload) == {"a": 1}
    [pod] = world.runs(1)
    consistently(lambda: site.assigned(workload) == {"a": 1})
    assert not any(wl.get("status", {}).get("unhealthyNodes") for wl in history.objects())
    site.break_down("node-a")
    world.end_pod(pod, exit_code=137)
    eventually(lambda: site.assigned(workload) == {"b": 1}, 12)


@patient
def test_without_fail_fast_a_new_pod_stays_gated_until_a_replacement_node_comes(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r2/d": 4})
    workload, history = running_pair(world, site), world.watch("Workload")
    [pod] = site.pods_on("b")
    world.kube.delete(site.node("b"))
    eventually(lambda: site.unhealthy(workload) == ["b"])
    world.kube.delete(pod)
    eventually(lambda: gates(world.kube.get(pod)))
    consistently(lambda: gates(world.kube.get(pod)))
    site.add("b1/r1/c", 1)
    eventually(lambda: site.pods_by_node() == {"a": 1, "c": 1})
    assert not site.unhealthy(workload)
    assert never_evicted(history)


@patient
def test_without_fail_fast_a_node_may_recover_but_two_failed_nodes_evict(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r1/c": 1})
    workload = world.admitted(site.submit("three", pod_set(3, required=RACK)))
    site.set_ready("a", False)
    eventually(lambda: site.unhealthy(workload) == ["a"])
    site.set_ready("a", True)
    eventually(lambda: not site.unhealthy(workload))
    site.set_ready("b", False)
    eventually(lambda: site.unhealthy(workload) == ["b"])
    assert not world.has(workload, "Evicted")
    site.set_ready("c", False)
    eventually(lambda: world.has(workload, "Evicted"))
    assert condition(world.kube.get(workload), "Evicted")["reason"] == "NodeFailures"
