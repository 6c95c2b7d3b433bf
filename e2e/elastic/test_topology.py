"""Elastic Jobs in a queue whose flavor has a Topology, so that every pod is placed."""

import pytest

from e2e.support.basics import scale, scripted, uids
from e2e.support.elastic import growth, holds_at, running, settled, slices
from e2e.support.topology import UNCONSTRAINED, Site, pod_set
from e2e.support.waiting import consistently, eventually
from e2e.support.world import is_true, template
from pykueue.sandbox.nodes import HOSTNAME

THREE_NODES = {"b1/r1/a": 2, "b1/r1/b": 2, "b1/r2/c": 2}
APART = {"labelSelector": {"matchLabels": {"app": "x"}}, "topologyKey": HOSTNAME}


def runs_as_assigned(site, job, pods):
    """Wait until the job's slice has a slot for each running pod and no other. Return the slots."""
    current = settled(site.world, job, pods)
    site.world.runs(pods)
    eventually(lambda: site.assigned(current) == site.pods_by_node())
    return site.assigned(current)


@pytest.mark.parametrize(
    "annotations", [None, {UNCONSTRAINED: "true"}], ids=["implicit", "unconstrained"]
)
def test_growth_places_only_the_new_pods_and_takes_no_more_of_the_nodes(world, annotations):
    site = Site(world, THREE_NODES)
    job, _ = running(world, 3, pod=template(annotations=annotations))
    before = site.node_by_pod()
    scale(world, job, 5)
    runs_as_assigned(site, job, 5)
    assert before.items() < site.node_by_pod().items()
    assert all(HOSTNAME in pod["spec"]["nodeSelector"] for pod in world.running())
    site.waits(site.submit("two", pod_set(2)))
    world.admitted(site.submit("one", pod_set(1)))


def test_growth_waits_for_nodes_also_across_a_restart_and_its_gated_pods_take_no_room(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r1/b": 1})
    job, _ = running(world)
    scale(world, job, 4)
    growth(world, job, 4)
    world.manager.restart()
    holds_at(world, 2, 2)
    assert site.assigned(site.submit("one", pod_set(1))) == {"b": 1}
    site.add("b1/r2/c", 2)
    assert runs_as_assigned(site, job, 4) == {"a": 2, "c": 2}


def test_shrinking_frees_the_nodes_whose_pods_have_stopped(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r1/c": 1})
    job, first = running(world, 3, pod=scripted(stop_seconds=2))
    # The Job controller deletes unready pods first. These two have the first slots.
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    for pod in site.pods_on("a") + site.pods_on("b"):
        world.kube.patch(pod, unready, "status")
    behind = site.submit("behind", pod_set(2))
    site.waits(behind)
    scale(world, job, 1)
    assert site.assigned(behind) == {"a": 1, "b": 1}
    assert runs_as_assigned(site, job, 1) == {"c": 1}
    assert uids(slices(world, job)) == uids([first])


def test_a_job_without_pods_grows_onto_nodes_and_gives_them_all_back(world):
    site = Site(world, THREE_NODES)
    job, _ = running(world, 0)
    scale(world, job, 3)
    runs_as_assigned(site, job, 3)
    assert all(HOSTNAME in pod["spec"]["nodeSelector"] for pod in world.running())
    scale(world, job, 0)
    whole = world.admitted(site.submit("whole", pod_set(6)))
    scale(world, job, 1)
    growth(world, job, 1)
    world.finish(whole)
    runs_as_assigned(site, job, 1)


def test_a_failed_node_of_a_grown_job_is_replaced_while_more_growth_waits(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 1, "b1/r1/c": 1})
    job, _ = running(world, 1)
    scale(world, job, 2)
    assert runs_as_assigned(site, job, 2) == {"a": 1, "b": 1}
    current, history = settled(world, job, 2), world.watch("Workload")
    scale(world, job, 4)
    growth(world, job, 4)
    [lost] = site.pods_on("a")
    site.break_down("a")
    world.end_pod(lost, exit_code=137)
    eventually(lambda: site.assigned(current) == site.pods_by_node() == {"b": 1, "c": 1})
    site.add("b1/r2/d", 2)
    assert runs_as_assigned(site, job, 4) == {"b": 1, "c": 1, "d": 2}
    assert not any(is_true(workload, "Evicted") for workload in history.objects())


def test_new_pods_keep_the_anti_affinity_of_those_that_run(world):
    site = Site(world, THREE_NODES)
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
    job, _ = running(world, 2, pod=template(labels={"app": "x"}, affinity=affinity))
    scale(world, job, 3)
    assert runs_as_assigned(site, job, 3) == {"a": 1, "b": 1, "c": 1}
    scale(world, job, 4)
    waiting = growth(world, job, 4)
    consistently(lambda: not world.has(waiting, "QuotaReserved"))


def test_growth_preempts_for_nodes(world):
    site = Site(world, THREE_NODES, preemption={"withinClusterQueue": "LowerPriority"})
    low = world.admitted(site.submit("low", pod_set(2), priority=-1))
    job, _ = running(world, 3)
    scale(world, job, 6)
    world.release(low)
    assert runs_as_assigned(site, job, 6) == {"a": 2, "b": 2, "c": 2}
