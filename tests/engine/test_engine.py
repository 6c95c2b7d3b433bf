"""The engine against an API server that is slow, fails or disagrees."""

import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.api.settings import Settings
from pykueue.core.observer import Observer
from pykueue.core.requests import Outcome, Read, Result
from pykueue.engine import request_limits
from pykueue.engine.engine import Engine
from tests import builders
from tests.builders import workload
from tests.engine.harness import Cluster


@pytest.fixture
def cluster():
    cluster = Cluster(Observer())
    cluster.queue(cpu=1)
    return cluster


def take(cluster, room=64):
    """Return the engine's next requests, and leave them unanswered."""
    requests = []
    while cluster.engine.has_work(cluster.now) and len(requests) < room:
        requests += cluster.engine.advance(cluster.now, room - len(requests))
    return requests


def admissions(requests):
    writes = [each for each in requests if not isinstance(each, Read)]
    return [each for each in writes if "admission" in each.body.get("status", {})]


def finish(cluster, obj):
    finished = {"type": "Finished", "status": "True", "reason": "Succeeded", "message": ""}
    cluster.patch(obj, {"status": {"conditions": [finished]}})


def test_nothing_is_written_until_it_leads_and_every_kind_is_loaded():
    engine = Engine(Settings())
    obj = workload()
    obj["metadata"] |= {"uid": "w", "resourceVersion": "1"}
    engine.observe(WORKLOAD, obj)
    engine.start_leading()
    *most, last = engine.kinds
    for kind in most:
        engine.listed(kind, ["w"], 1)
    assert not engine.has_work(0) and not engine.advance(0, 9)
    engine.listed(last, ["w"], 1)
    assert [each.key for now in (1, 2) for each in engine.advance(now, 9)] == [("team", "w")]


def test_a_new_leader_looks_through_a_deep_backlog_in_slices_and_misses_no_change(cluster):
    cluster.create(*(workload(f"big{i}", cpu=2) for i in range(600)))
    cluster.restart()
    assert cluster.engine.advance(cluster.now, 9) == [] and cluster.engine.has_work(cluster.now)
    cluster.delete(workload("big599"), settle=False)
    assert cluster.record(cluster.create(workload("small"))).is_admitted


def test_an_admission_costs_one_write_and_two_events(cluster):
    cluster.requests.clear()
    obj = cluster.create(workload())
    assert [write.kind.name for write in cluster.writes()].count("Workload") == 1
    assert cluster.event_reasons(obj) == ["QuotaReserved", "Admitted"]


def test_quota_is_charged_while_the_write_is_in_flight(cluster):
    cluster.create(workload("a"), workload("b"), settle=False)
    assert len(admissions(take(cluster))) == 1


def test_a_write_without_an_answer_is_sent_again_and_stays_charged_until_its_fate_is_known(cluster):
    cluster.create(workload("a", priority=1), workload("b"), settle=False)
    (write,) = admissions(take(cluster))
    cluster.engine.handle_result(write, Result(Outcome.UNKNOWN), cluster.now)
    cluster.now += 1
    (again,) = admissions(take(cluster))
    assert again == write
    cluster.engine.handle_result(again, Result(Outcome.CONFLICT), cluster.now)
    following = take(cluster)
    assert Read(WORKLOAD, "team", "a") in following and not admissions(following)


def test_after_a_conflict_it_decides_again(cluster):
    first, second = workload("a", priority=1), workload("b")
    cluster.create(first, second, settle=False)
    requests = take(cluster)
    cluster.patch(first, {"spec": {"active": False}}, settle=False)
    for request in requests:
        cluster.engine.handle_result(request, cluster.api.answer(request, cluster.now), cluster.now)
    cluster.settle()
    assert not cluster.record(first).has_quota_reservation and cluster.record(second).is_admitted


def test_a_workload_that_cannot_be_written_keeps_no_quota_and_is_retried_ever_more_rarely(cluster):
    answer, refusals = cluster.api.answer, []

    def forbid(request, now):
        if getattr(request, "key", None) != ("team", "refused"):
            return answer(request, now)
        refusals.append(now)
        return Result(Outcome.REFUSED, message="denied by policy")

    cluster.api.answer = forbid
    cluster.create(workload("refused", priority=9))
    other = cluster.create(workload("other"))
    cluster.wait(600)
    assert cluster.record(other).is_admitted
    assert refusals[1] - refusals[0] < 1 < 50 < refusals[-1] - refusals[-2]
    cluster.api.answer = answer
    finish(cluster, other)
    cluster.wait(60)
    assert cluster.record(workload("refused")).is_admitted


def test_an_admission_goes_before_the_status_that_a_backlog_is_owed(cluster):
    cluster.create(*(workload(f"big{i}", cpu=2) for i in range(300)), settle=False)
    take(cluster)
    cluster.now += 1
    cluster.create(workload("small"), settle=False)
    assert [each.key[1] for each in admissions(take(cluster, room=4))] == ["small"]


def test_a_new_job_is_looked_at_before_a_backlog_whose_queue_was_edited(cluster):
    deep = cluster.queue("deep", cpu=1)
    cluster.create(*(workload(f"big{i}", "deep", cpu=2) for i in range(300)))
    cluster.patch(deep, {"spec": {"stopPolicy": "Hold"}}, settle=False)
    cluster.create(builders.job(), settle=False)
    first_round = cluster.engine.advance(cluster.now, 64)
    assert ("create", WORKLOAD) in [(each.verb, each.kind) for each in first_round]


def test_while_busy_the_status_of_a_backlog_goes_out_one_write_at_a_time(cluster, monkeypatch):
    monkeypatch.setattr(request_limits, "SLOW_SECONDS", 60)
    cluster.create(workload("small"), *(workload(f"big{i}", cpu=2) for i in range(9)), settle=False)
    assert len(admissions(take(cluster))) == 1  # it stays in flight
    cluster.now += 1
    assert not take(cluster)
    cluster.now += 2
    assert len(take(cluster)) == 1


def test_status_is_deferred_while_quota_is_being_released(cluster):
    cluster.queue("wide", cpu=20)
    running = [cluster.create(workload(f"w{i}", "wide")) for i in range(20)]
    for each in running:
        cluster.delete(each, settle=False)
        assert not take(cluster)
        cluster.now += 0.05
    cluster.now += 0.1
    assert "ClusterQueue" in [each.kind.name for each in take(cluster)]


def test_the_status_of_a_queue_does_not_wait_behind_the_reasons_of_a_backlog(cluster):
    cluster.queue("other", cpu=1)
    cluster.create(*(workload(f"big{i}", cpu=2) for i in range(300)), settle=False)
    take(cluster)
    cluster.now += 0.01
    cluster.create(workload("late", "other", cpu=2), settle=False)
    take(cluster)
    cluster.now += 3
    first = [(each.kind.name, each.key[1]) for each in take(cluster, room=8)]
    assert ("ClusterQueue", "other") in first
    assert sum(kind == "Workload" for kind, _ in first) >= 3


def test_a_workload_of_a_stopped_queue_shows_no_requests(cluster):
    cluster.queue("stopped", stopPolicy="Hold")
    stopped, evaluated = (
        cluster.create(workload("a", "stopped")),
        cluster.create(workload("b", cpu=2)),
    )
    assert cluster.condition(stopped, "QuotaReserved") == ("False", "Inadmissible")
    assert "resourceRequests" not in stopped["status"]
    assert "resourceRequests" in evaluated["status"]


def test_a_malformed_template_stops_only_its_own_workload(cluster):
    bad = workload("bad")
    bad["spec"]["podSets"][0]["template"]["spec"]["containers"] = "none"
    cluster.create(bad, webhooks=False)
    assert cluster.record(cluster.create(workload())).is_admitted
    assert "malformed template" in cluster.record(bad).conditions["QuotaReserved"].message


LIMITS = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}
UPDATES = {
    "a restart": lambda cluster: cluster.restart(),
    "a LimitRange": lambda c: c.create(builders.obj("v1", "LimitRange", "l", "team", spec=LIMITS)),
    "a RuntimeClass": lambda c: c.create(builders.obj("node.k8s.io/v1", "RuntimeClass", "box")),
}


@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_a_workload_whose_only_condition_is_finished_is_never_queued_again(cluster, update):
    pod_sets = [{"name": "main", "template": builders.template(2, runtimeClassName="box")}]
    obj = cluster.create(workload(podSets=pod_sets))
    finish(cluster, obj)
    cluster.patch(
        builders.cluster_queue(), {"spec": builders.cluster_queue(cpu=9)["spec"]}, webhooks=False
    )
    cluster.requests.clear()
    update(cluster)
    cluster.wait(5)
    assert not cluster.writes()
    assert cluster.get(builders.cluster_queue())["status"]["pendingWorkloads"] == 0


def test_queues_report_their_work_and_keep_what_is_in_use(cluster):
    queue, flavor = builders.cluster_queue(), builders.flavor()
    first = cluster.create(workload("a"))
    cluster.create(workload("b", cpu=2))
    for status in (cluster.get(each)["status"] for each in (queue, builders.local_queue())):
        assert (status["pendingWorkloads"], status["admittedWorkloads"]) == (1, 1)
        assert status["flavorsUsage"][0]["resources"][0]["total"] == "1"
    cluster.delete(flavor)
    cluster.delete(queue)
    assert cluster.get(flavor) and cluster.condition(queue, "Active") == ("False", "Terminating")
    finish(cluster, first)
    assert not cluster.get(queue) and not cluster.get(flavor)


def test_workloads_follow_the_value_of_their_class_but_keep_a_priority_set_by_hand(cluster):
    gold = cluster.create(builders.priority_class("gold", 5))
    job = cluster.create(builders.job(labels={"kueue.x-k8s.io/priority-class": "gold"}))
    obj = cluster.patch(cluster.workload_of(job), {"spec": {"priority": 7}})
    cluster.restart()
    cluster.settle()
    assert cluster.record(obj).priority == 7
    cluster.patch(gold, {"value": 9})
    assert cluster.record(obj).priority == 9


def test_a_check_whose_controller_we_lack_gets_one_event_and_no_condition(cluster):
    check = builders.admission_check("c", "kueue.x-k8s.io/multikueue") | {"status": {}}
    check = cluster.patch(cluster.create(check), {"metadata": {"labels": {"a": "b"}}})
    assert cluster.event_reasons(check) == ["UnsupportedController"] and not check["status"]
