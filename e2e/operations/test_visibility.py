"""The aggregated API that tells where a pending Workload stands."""

import pytest

from e2e.support.operations import account, client, pending, pending_path
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX


def full_queue(world, **spec):
    """Two LocalQueues, `main` and `side`, feed one ClusterQueue that has no room."""
    world.queue(cpu=1, **spec)
    world.make("LocalQueue", "side", clusterQueue=world.name("main"))
    running = world.admitted(world.workload("running"))
    for name, queue, priority in (("c", "main", 2), ("b", "side", 3), ("d", "side", 1)):
        world.workload(name, queue=queue, priority=priority)
    world.workload("a", priority=4)
    eventually(lambda: len(pending(world, pending_path(world, "main"))) == 4, 60)
    return running


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_pending_workloads_are_listed_in_order_with_both_positions(world, version):
    full_queue(world)
    path = pending_path(world, "main", version=version)
    eventually(lambda: pending(world, path) == [("a", 0, 0), ("b", 1, 0), ("c", 2, 1), ("d", 3, 1)])
    summary = world.kube.request("GET", path)
    assert summary["apiVersion"] == f"visibility.kueue.x-k8s.io/{version}"
    assert summary["kind"] == "PendingWorkloadsSummary"
    side = pending_path(world, "side", local=True, version=version)
    assert pending(world, side) == [("b", 1, 0), ("d", 3, 1)]


def test_limit_and_offset_page_through_the_list_without_renumbering_it(world):
    full_queue(world)
    path, local = pending_path(world, "main"), pending_path(world, "main", local=True)
    eventually(lambda: pending(world, path, limit=1) == [("a", 0, 0)])
    assert pending(world, path, offset=1, limit=2) == [("b", 1, 0), ("c", 2, 1)]
    assert pending(world, path, offset=3) == [("d", 3, 1)]
    assert pending(world, path, offset=4) == []
    assert pending(world, local, limit=1) == [("a", 0, 0)]
    assert pending(world, local, offset=1) == [("c", 2, 1)]


def test_the_list_closes_up_as_workloads_are_admitted_or_deactivated(world):
    running = full_queue(world, queueingStrategy="StrictFIFO")
    path = pending_path(world, "main")
    world.finish(running)
    eventually(lambda: pending(world, path) == [("b", 0, 0), ("c", 1, 0), ("d", 2, 1)])
    world.set_active(world.build("Workload", "b"), False)
    eventually(lambda: pending(world, path) == [("c", 0, 0), ("d", 1, 0)])


def test_an_entry_names_its_workload_job_queue_and_priority(world):
    world.queue(cpu=0)
    world.priority_class("gold", 70)
    job = world.job(labels={PREFIX + "priority-class": world.name("gold")})
    workload = world.workload_of(job)
    path = pending_path(world, "main")
    (item,) = eventually(lambda: world.kube.request("GET", path)["items"], 60)
    assert (item["priority"], item["localQueueName"]) == (70, "main")
    for field in ("name", "namespace", "creationTimestamp"):
        assert item["metadata"][field] == workload["metadata"][field]
    (owner,) = item["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["name"], owner["uid"]) == ("Job", "job", job["metadata"]["uid"])


def test_an_empty_queue_has_an_empty_list_and_an_unknown_one_is_not_found(world):
    world.queue()
    for local in (False, True):
        known, unknown = (pending_path(world, name, local) for name in ("main", "missing"))
        eventually(lambda path=known: pending(world, path) == [], 60)
        answer = world.kube.http.get(unknown)
        assert (answer.status_code, answer.json()["reason"]) == (404, "NotFound")


def test_a_batch_user_sees_a_local_queue_and_only_a_batch_admin_the_cluster_queue(world):
    full_queue(world)
    paths = pending_path(world, "side", local=True), pending_path(world, "main")

    def answers(token):
        return [client(world, token).http.get(path).status_code for path in paths]

    user = account(world, "user", "kueue-batch-user-role")
    admin = account(world, "admin", "kueue-batch-admin-role", everywhere=True)
    eventually(lambda: answers(user) == [200, 403])
    eventually(lambda: answers(admin) == [200, 200])
    assert answers(account(world, "stranger")) == [403, 403]


def test_discovery_lists_the_visibility_resources(world):
    """Clients and the namespace controller stumble over a group whose discovery fails."""
    for version in ("v1beta1", "v1beta2"):
        path = f"/apis/visibility.kueue.x-k8s.io/{version}"
        found = eventually(lambda path=path: world.kube.request("GET", path), 60)
        scopes = {resource["name"]: resource["namespaced"] for resource in found["resources"]}
        assert scopes["clusterqueues/pendingworkloads"] is False
        assert scopes["localqueues/pendingworkloads"] is True
