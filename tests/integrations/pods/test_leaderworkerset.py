from tests.builders import template
from tests.integrations.pods.pod_cluster import leaderworkerset, name_of, uid_of

FIRST, SECOND = ["llm-0", "llm-0-1"], ["llm-1", "llm-1-1"]


def start(stage, **fields):
    lws = stage.create(leaderworkerset(**fields))
    stage.sync(lws)
    return lws, sorted(stage.workloads(lws), key=name_of)


def test_each_group_is_admitted_on_its_own(stage):
    _, workloads = start(stage, replicas=2, leader=template(2))
    assert [stage.sizes(each) for each in workloads] == [{"leader": 1, "worker": 1}] * 2
    assert (stage.run(), stage.gated(), stage.charged()) == (FIRST, SECOND, 3)


def test_a_group_that_is_scaled_away_is_charged_until_it_stops(stage):
    lws, (first, _) = start(stage, replicas=2)
    stage.scale(lws, 1)
    assert (stage.stopping(), stage.charged()) == (SECOND, 4)
    stage.let_stop()
    assert list(map(uid_of, stage.workloads())) == [uid_of(first)]


def test_a_deactivated_group_is_still_stopped_when_it_comes_back(stage):
    lws, (_, second) = start(stage, replicas=2)
    stage.set_active(second, False)
    stage.let_stop()
    stage.scale(lws, 1)
    assert (stage.scale(lws, 2), stage.gated()) == (FIRST, SECOND)
    stage.set_active(second, True)
    assert stage.run() == FIRST + SECOND


def test_a_surge_group_has_a_workload_while_it_lasts(stage):
    lws, _ = start(stage, labels={"surge": "1"})
    assert (stage.run(), stage.charged()) == (FIRST + SECOND, 4)
    stage.patch(lws, {"metadata": {"labels": {"surge": None}}})
    stage.sync(lws)
    stage.let_stop()
    assert len(stage.workloads()) == 1


def test_a_pause_stops_every_group(stage):
    lws, workloads = start(stage, replicas=2)
    stage.pause(lws)
    stage.let_stop()
    assert (stage.sync(lws), stage.charged()) == ([], 0)
    assert all(stage.record(each).active for each in workloads)
    stage.pause(lws, None)
    assert stage.run() == FIRST + SECOND


def test_the_pods_of_a_deleted_set_never_start_under_its_namesake(stage):
    stage.set_quota(0)
    lws, _ = start(stage)
    stage.delete(lws)
    namesake = stage.create(leaderworkerset())
    stage.set_quota(2)
    assert stage.record(stage.workload_of(namesake)).is_admitted
    assert (stage.gated(), len(stage.workloads())) == (FIRST, 1)


def test_many_groups_all_get_a_workload(stage):
    stage.create(leaderworkerset(replicas=70))
    assert len(stage.workloads()) == 70
