"""Deleting, recreating and editing a Topology while queues and Workloads depend on it."""

import pytest

from e2e.support.basics import IN_USE, state
from e2e.support.topology import AMPLE, BLOCK, RACK, REQUIRED, Site, levels_of, pod_set
from e2e.support.waiting import consistently, eventually
from e2e.support.world import condition, template
from pykueue.sandbox.client import RequestError
from pykueue.sandbox.nodes import HOSTNAME

IN_A_RACK = template(annotations={REQUIRED: RACK})


def lacks_its_topology(world, queue):
    return state(world.kube.get(queue), "Active") == ("False", "TopologyNotFound")


def set_levels(world, topology, *labels):
    world.kube.patch(topology, {"spec": {"levels": levels_of(*labels)}})


@pytest.mark.smoke
def test_a_deleted_topology_stays_and_works_until_no_flavor_names_it(world):
    site = Site(world, {"b1/r1/a": 2})
    eventually(lambda: world.kube.get(site.topology)["metadata"].get("finalizers") == [IN_USE])
    world.kube.delete(site.topology)
    consistently(lambda: world.kube.find(site.topology) and world.has(site.queue, "Active"))
    workload = site.submit("still", pod_set(2, required=RACK))
    assert site.assigned(workload) == {"a": 2}
    for obj in (workload, site.queue, site.flavor):
        world.kube.delete(obj)
    eventually(lambda: not world.kube.find(site.topology))


def test_a_queue_is_inactive_until_its_flavors_topology_exists(world):
    site = Site(world, {"b1/r1/a": 2}, queue=None)
    site.make_flavor("early", topologyName=world.name("late"))
    queue = world.queue(quotas={"early": AMPLE}, active=False)
    workload = site.submit("waiting", pod_set(2, required=RACK))
    eventually(lambda: lacks_its_topology(world, queue))
    assert world.name("late") in condition(world.kube.get(queue), "Active")["message"]
    world.stays_pending(workload)
    world.make("Topology", "late", levels=levels_of(RACK, HOSTNAME))
    assert site.assigned(workload) == {"a": 2}
    eventually(lambda: world.has(queue, "Active"))


@pytest.mark.smoke
def test_once_its_topology_is_gone_a_queue_admits_nothing_until_it_is_back(world):
    site = Site(world, {"b1/r1/a": 4})
    running = world.workload_of(world.job(pod=IN_A_RACK))
    world.runs(1)
    site.destroy(site.topology)
    eventually(lambda: lacks_its_topology(world, site.queue))
    waiting = site.submit("asks", pod_set(1, required=RACK)), site.submit("silent", pod_set(1))
    world.stays_pending(*waiting, seconds=3)
    assert site.assigned(running) == site.pods_by_node() == {"a": 1}
    site.make_topology()
    assert [site.assigned(workload) for workload in waiting] == [{"a": 1}, {"a": 1}]
    eventually(lambda: world.has(site.queue, "Active"))


@pytest.mark.parametrize("recreated", ["topology", "flavor"])
@pytest.mark.smoke
def test_a_running_job_still_counts_after_its_topology_or_flavor_is_recreated(world, recreated):
    site = Site(world, {"b1/r1/a": 1})
    world.job("first", pod=IN_A_RACK)
    [pod] = world.runs(1)
    site.destroy(getattr(site, recreated))
    eventually(lambda: not world.has(site.queue, "Active"))
    site.make_topology() if recreated == "topology" else site.make_flavor()
    eventually(lambda: world.has(site.queue, "Active"))
    site.waits(world.workload_of(world.job("second", pod=IN_A_RACK)))
    world.end_pod(pod)
    eventually(lambda: site.pods_by_node("job-name=second") == {"a": 1})


def test_a_topology_recreated_with_other_levels_uses_them_and_counts_what_runs(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r2/b": 3, "b1/r3/c": 3}, levels=(RACK, HOSTNAME))
    running = site.submit("running", pod_set(2, required=RACK))
    assert site.assigned(running) == {"a": 2}
    by_block = site.submit("by-block", pod_set(5, required=BLOCK))
    site.waits(by_block)
    site.destroy(site.topology)
    eventually(lambda: lacks_its_topology(world, site.queue))
    site.make_topology((BLOCK, HOSTNAME))
    assert site.assigned(by_block) == {"b": 3, "c": 2}
    assert site.assigned(running) == {"a": 2}
    site.waits(site.submit("by-rack", pod_set(1, required=RACK)))
    site.waits(site.submit("too-many", pod_set(2, required=BLOCK)))


@pytest.mark.beyond
def test_a_node_stays_counted_when_its_topology_is_recreated_without_the_hostname(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r2/b": 3})
    running = site.submit("running", pod_set(2, required=RACK))
    assert site.assigned(running) == {"a": 2}
    site.destroy(site.topology)
    eventually(lambda: lacks_its_topology(world, site.queue))
    site.make_topology((BLOCK, RACK))
    assert site.assigned(site.submit("next", pod_set(2, required=RACK))) == {"b1/r2": 2}


@pytest.mark.smoke
def test_levels_cannot_be_edited_unless_the_hostname_is_lowest_before_and_after(world):
    refused = [
        ((BLOCK, RACK), (RACK,)),
        ((BLOCK, RACK), (BLOCK, RACK, HOSTNAME)),
        ((RACK, HOSTNAME), (RACK,)),
        ((RACK, HOSTNAME), (HOSTNAME, RACK)),
        ((RACK, HOSTNAME), (RACK, RACK, HOSTNAME)),
    ]
    for index, (before, after) in enumerate(refused):
        topology = world.make("Topology", f"t{index}", levels=levels_of(*before))
        with pytest.raises(RequestError, match="levels"):
            set_levels(world, topology, *after)
        world.kube.patch(topology, {"metadata": {"labels": {"other": "edits-are-fine"}}})


@pytest.mark.beyond
@pytest.mark.smoke
def test_adding_a_level_retries_waiting_workloads_and_leaves_running_ones_counted(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r2/b": 3, "b1/r3/c": 3}, levels=(RACK, HOSTNAME))
    running = world.workload_of(world.job(pods=2, pod=IN_A_RACK))
    eventually(lambda: site.pods_by_node() == {"a": 2})
    nodes_of_pods = site.node_by_pod()
    by_block = site.submit("by-block", pod_set(5, required=BLOCK))
    site.waits(by_block)
    set_levels(world, site.topology, BLOCK, RACK, HOSTNAME)
    assert site.assigned(by_block) == {"b": 3, "c": 2}
    site.waits(site.submit("too-many", pod_set(2, required=BLOCK)))
    assert site.assigned(running) == {"a": 2}
    assert site.node_by_pod() == nodes_of_pods


@pytest.mark.beyond
def test_removing_a_level_leaves_running_workloads_alone_and_new_ones_cannot_ask_for_it(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r2/b": 3})
    running = site.submit("running", pod_set(2, required=RACK))
    assert site.assigned(running) == {"a": 2}
    set_levels(world, site.topology, BLOCK, HOSTNAME)
    site.let_manager_catch_up()
    site.waits(site.submit("by-rack", pod_set(1, required=RACK)))
    assert site.assigned(site.submit("by-block", pod_set(2, required=BLOCK))) == {"b": 2}
    assert site.assigned(running) == {"a": 2}
