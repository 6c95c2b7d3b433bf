"""Which nodes count, and how much capacity each has left."""

import pytest

from e2e.support.basics import GPU
from e2e.support.topology import AMPLE, POOL, RACK, REQUIRED, UNCONSTRAINED, Site, pod_set, server
from e2e.support.waiting import consistently, eventually
from e2e.support.world import template
from pykueue.sandbox.client import ref
from pykueue.sandbox.nodes import HOSTNAME


def test_nodes_that_are_not_ready_or_cordoned_count_only_once_they_recover(world):
    nodes = {"b1/r1/a": 1, "b1/r1/b": server(2, ready=False)}
    site = Site(world, nodes | {"b1/r1/c": server(3, unschedulable=True)})
    three = site.submit("three", pod_set(3, required=RACK))
    site.waits(three)
    site.set_ready("b", True)
    assert site.assigned(three) == {"a": 1, "b": 2}
    one = site.submit("one", pod_set(1, required=RACK))
    site.waits(one)
    world.kube.patch(site.node("c"), {"spec": {"unschedulable": False}})
    assert site.assigned(one) == {"c": 1}


def test_a_node_counts_only_with_the_flavors_labels_and_a_label_for_every_level(world):
    nodes = {"b1/r1/a": server(2, {POOL: "another"}), "b1/r1/b": server(2, {RACK: None})}
    site = Site(world, nodes | {"b1/r1/c": 1})
    workload = site.submit("two", pod_set(2, unconstrained=True))
    site.waits(workload)
    world.kube.patch(site.node("b"), {"metadata": {"labels": {RACK: "r2"}}})
    assert site.assigned(workload) == {"b": 2}


def test_a_tainted_node_takes_only_pods_that_they_or_their_flavor_tolerate(world):
    def tainted(key, effect):
        return server(1, taints=[{"key": key, "effect": effect}])

    nodes = {
        "b1/r1/a": tainted("mine", "NoSchedule"),
        "b1/r1/b": tainted("pool", "NoSchedule"),
        "b1/r1/c": tainted("soft", "PreferNoSchedule"),
        "b1/r1/d": tainted("hard", "NoExecute"),
    }
    site = Site(world, nodes, flavor={"tolerations": [{"key": "pool", "operator": "Exists"}]})
    site.waits(site.submit("plain", pod_set(3, required=RACK)))
    tolerant = template(tolerations=[{"key": "mine", "operator": "Exists"}])
    workload = site.submit("tolerant", pod_set(3, pod=tolerant, required=RACK))
    assert site.assigned(workload) == {"a": 1, "b": 1, "c": 1}


def test_a_pods_node_selector_and_required_affinity_narrow_the_nodes(world):
    nodes = {"b1/r1/a": server(2, {"gen": "1"}), "b1/r2/b": server(3, {"gen": "2"})}
    site = Site(world, nodes | {"b1/r3/c": server(4, {"gen": "3"})})
    selecting = template(nodeSelector={"gen": "2"})
    assert site.assigned(site.submit("sel", pod_set(2, pod=selecting, required=RACK))) == {"b": 2}
    terms = [{"matchExpressions": [{"key": "gen", "operator": "Gt", "values": ["1"]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    newer = template(affinity={"nodeAffinity": required})
    assert site.assigned(site.submit("aff", pod_set(2, pod=newer, required=RACK))) == {"c": 2}
    site.waits(site.submit("no-room", pod_set(2, pod=selecting, required=RACK)))


def test_a_node_fits_as_many_pods_as_its_scarcest_allocatable_resource_allows(world):
    plenty = {"cpu": 64, "memory": "64Gi", GPU: 8}
    site = Site(
        world,
        {
            "b1/r1/a": plenty | {"cpu": "1600m"},
            "b1/r1/b": plenty | {"memory": "2560Mi"},
            "b1/r1/c": plenty | {GPU: 1},
            "b1/r1/d": plenty | {"pods": 4},
            "b1/r1/e": {"cpu": 64, "memory": "64Gi"},
            "b1/r1/f": plenty,
        },
    )
    world.kube.patch(site.node("f"), {"status": {"allocatable": {"cpu": "500m"}}}, "status")
    site.let_manager_catch_up()
    pod = template({"cpu": "500m", "memory": "1Gi", GPU: 1})
    site.waits(site.submit("twelve", pod_set(12, pod=pod, required=RACK)))
    eleven = site.submit("eleven", pod_set(11, pod=pod, required=RACK))
    assert site.assigned(eleven) == {"a": 3, "b": 2, "c": 1, "d": 4, "f": 1}


def test_pods_that_no_queue_manages_take_capacity_and_count_as_pods_until_they_end(world):
    site = Site(world, {"b1/r1/a": 4, "b1/r1/b": {"cpu": 4, "pods": 2}})
    daemon = site.occupy("a", cpu=3)
    site.occupy("b", cpu=0, name="agent")
    assert site.assigned(site.submit("two", pod_set(2, required=RACK))) == {"a": 1, "b": 1}
    three = site.submit("three", pod_set(3, required=RACK))
    site.waits(three)
    world.end_pod(daemon)
    assert site.assigned(three) == {"a": 3}


def test_running_pods_of_an_admitted_job_are_counted_once(world):
    site = Site(world, {"b1/r1/a": 4})
    world.job(pods=2, pod=template(annotations={REQUIRED: RACK}))
    world.runs(2)
    site.let_manager_catch_up()
    assert site.assigned(site.submit("rest", pod_set(2, required=RACK))) == {"a": 2}
    site.waits(site.submit("extra", pod_set(1, required=RACK)))


def test_a_new_node_is_used_at_once_and_a_deleted_one_no_longer(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r2/b": 3})
    world.kube.delete(site.node("b"))
    site.let_manager_catch_up()
    workload = site.submit("three", pod_set(3, required=RACK))
    site.waits(workload)
    site.add("b1/r1/c", 1)
    assert site.assigned(workload) == {"a": 2, "c": 1}


def test_queues_and_flavors_over_the_same_nodes_share_their_capacity(world):
    site = Site(world, {"b1/r1/a": 2})
    site.make_flavor("twin")
    world.queue("same-flavor", quotas={"racked": AMPLE})
    world.queue("twin-flavor", quotas={"twin": AMPLE})
    running = world.admitted(site.submit("running", pod_set(2, required=RACK)))
    waiting = [
        site.submit(queue, pod_set(1, required=RACK), queue=queue)
        for queue in ("same-flavor", "twin-flavor")
    ]
    for workload in waiting:
        site.waits(workload)
    world.finish(running)
    # Any change to a node has every waiting Workload tried again.
    world.kube.patch(site.node("a"), {"metadata": {"labels": {"touched": "yes"}}})
    assert [site.assigned(workload) for workload in waiting] == [{"a": 1}, {"a": 1}]


@pytest.mark.beyond
def test_capacity_freed_by_one_queue_wakes_an_unrelated_queue_on_the_same_nodes(world):
    site = Site(world, {"b1/r1/a": 2})
    world.queue("other", quotas={"racked": AMPLE})
    running = world.admitted(site.submit("running", pod_set(2, required=RACK)))
    waiting = site.submit("waiting", pod_set(2, required=RACK), queue="other")
    site.waits(waiting)
    site.let_manager_catch_up()
    world.finish(running)
    eventually(lambda: world.has(waiting, "Admitted"), 12)


def test_workloads_that_arrive_together_never_share_the_same_capacity(world):
    site = Site(world, {f"b1/r{i}/n{i}": 3 for i in range(4)}, queue=None)
    names = ["one", "two", "three"]
    for index in range(6):
        site.submit(f"w{index}", pod_set(2, required=RACK), queue=names[index % 3])
    for name in names:
        world.queue(name, quotas={"racked": AMPLE}, active=False)

    def admitted():
        return [wl for wl in world.workloads() if "admission" in wl.get("status", {})]

    eventually(lambda: len(admitted()) == 4)
    consistently(lambda: len(admitted()) == 4)
    assert sorted(node for wl in admitted() for node in site.assigned(wl)) == [
        f"n{i}" for i in range(4)
    ]


@pytest.mark.beyond
def test_after_a_restart_admitted_workloads_and_other_pods_still_take_their_capacity(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r2/b": 3})
    site.occupy("b", cpu=2)
    running = site.submit("running", pod_set(2, required=RACK))
    assert site.assigned(running) == {"a": 2}
    waiting = site.submit("waiting", pod_set(2, required=RACK))
    site.waits(waiting)
    world.manager.restart()
    assert site.assigned(site.submit("small", pod_set(1, required=RACK))) == {"b": 1}
    world.stays_pending(waiting)
    assert site.assigned(running) == {"a": 2}
    world.finish(running)
    assert site.assigned(waiting) == {"a": 2}


@pytest.mark.beyond
def test_a_node_stays_taken_until_the_pod_of_a_finished_workload_has_stopped(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 1})
    job = world.job(pod=template(annotations={UNCONSTRAINED: "true", "sim/stop-seconds": "90"}))
    [pod] = world.runs(1)
    assert site.pods_by_node() == {"a": 1}
    world.kube.delete(pod)
    world.finish(world.workload_of(job))
    eventually(lambda: world.status(site.queue)["admittedWorkloads"] == 0)
    assert site.assigned(site.submit("first", pod_set(1))) == {"b": 1}
    second = site.submit("second", pod_set(1))
    site.waits(second)
    world.kube.patch(pod, {"metadata": {"annotations": {"sim/stop-seconds": "0"}}})
    assert site.assigned(second) == {"a": 1}


@pytest.mark.beyond
def test_a_pod_set_whose_pods_are_all_reclaimable_gives_up_its_nodes(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r2/b": 3})
    sets = pod_set(2, name="prepare", required=RACK), pod_set(3, name="train", required=RACK)
    workload = world.admitted(site.submit("stages", *sets))
    waiting = site.submit("waiting", pod_set(2, required=RACK))
    site.waits(waiting)
    done = {"status": {"reclaimablePods": [{"name": "prepare", "count": 2}]}}
    world.kube.patch(workload, done, "status")
    eventually(lambda: world.has(waiting, "Admitted"), 10)
    assert site.assigned(waiting) == {"a": 2}


@pytest.mark.beyond
def test_a_statefulsets_pod_is_placed_on_the_node_of_its_bound_volume(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r1/b": 2})
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    on_b = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [world.name("b")]}]}
    world.make(
        "PersistentVolume", "disk", api="v1", accessModes=claim["accessModes"],
        capacity={"storage": "1Gi"}, local={"path": "/data"},
        nodeAffinity={"required": {"nodeSelectorTerms": [on_b]}},
        claimRef=ref("PersistentVolumeClaim", "data-db-0", world.namespace, "v1")["metadata"],
    )  # fmt: skip
    bound = world.make(
        "PersistentVolumeClaim", "data-db-0", api="v1", volumeName=world.name("disk"), **claim
    )
    eventually(lambda: world.status(bound).get("phase") == "Bound")
    site.let_manager_catch_up()
    claims = [{"metadata": {"name": "data"}, "spec": claim}]
    statefulset = world.statefulset("db", replicas=1, volumeClaimTemplates=claims)
    assert site.assigned(world.workload_of(statefulset)) == {"b": 1}
    eventually(lambda: site.pods_by_node() == {"b": 1})
