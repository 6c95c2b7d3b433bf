"""Each group of a LeaderWorkerSet has a Workload of its own."""

from tests.builders import template
from tests.integrations.pods.pod_cluster import leaderworkerset, name_of, uid_of

FIRST, SECOND = ["llm-0", "llm-0-1"], ["llm-1", "llm-1-1"]


def start(cluster, **fields):
    lws = cluster.create(leaderworkerset(**fields))
    cluster.sync(lws)
    return lws, sorted(cluster.workloads(lws), key=name_of)


def test_each_group_is_admitted_on_its_own(cluster):
    _, workloads = start(cluster, replicas=2, leader=template(2))
    assert [cluster.sizes(each) for each in workloads] == [{"leader": 1, "worker": 1}] * 2
    assert (cluster.run(), cluster.gated(), cluster.charged()) == (FIRST, SECOND, 3)


def test_a_group_that_is_scaled_away_is_charged_until_it_stops(cluster):
    lws, (first, _) = start(cluster, replicas=2)
    cluster.scale(lws, 1)
    assert (cluster.stopping(), cluster.charged()) == (SECOND, 4)
    cluster.let_stop()
    assert list(map(uid_of, cluster.workloads())) == [uid_of(first)]


def test_a_deactivated_group_is_still_stopped_when_it_comes_back(cluster):
    lws, (_, second) = start(cluster, replicas=2)
    cluster.set_active(second, False)
    cluster.let_stop()
    cluster.scale(lws, 1)
    assert (cluster.scale(lws, 2), cluster.gated()) == (FIRST, SECOND)
    cluster.set_active(second, True)
    assert cluster.run() == FIRST + SECOND


def test_a_surge_group_has_a_workload_while_it_lasts(cluster):
    lws, _ = start(cluster, labels={"surge": "1"})
    assert (cluster.run(), cluster.charged()) == (FIRST + SECOND, 4)
    cluster.patch(lws, {"metadata": {"labels": {"surge": None}}})
    cluster.sync(lws)
    cluster.let_stop()
    assert len(cluster.workloads()) == 1


def test_a_pause_stops_every_group(cluster):
    lws, workloads = start(cluster, replicas=2)
    cluster.pause(lws)
    cluster.let_stop()
    assert (cluster.sync(lws), cluster.charged()) == ([], 0)
    assert all(cluster.record(each).active for each in workloads)
    cluster.pause(lws, None)
    assert cluster.run() == FIRST + SECOND


def test_the_pods_of_a_deleted_set_never_start_under_its_successor(cluster):
    cluster.set_quota(0)
    lws, _ = start(cluster)
    cluster.delete(lws)
    successor = cluster.create(leaderworkerset())
    cluster.set_quota(2)
    assert cluster.record(cluster.workload_of(successor)).is_admitted
    assert (cluster.gated(), len(cluster.workloads())) == (FIRST, 1)


def test_many_groups_all_get_a_workload(cluster):
    cluster.create(leaderworkerset(replicas=70))
    assert len(cluster.workloads()) == 70


def test_the_templates_of_a_set_in_no_queue_are_not_kept(cluster):
    lws = cluster.create(leaderworkerset(queue=None, replicas=3))
    [record] = cluster.engine.store.all(cluster.kind_of(lws))
    assert record.body == {"spec": {"replicas": 3}}
    assert not cluster.workloads()
