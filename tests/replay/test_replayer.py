"""Timers, preemption, cohorts, flavors and nodes in a replay."""

import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.replay.replayer import Replayer
from tests import builders as b
from tests.replay.rig import annotated, configuration, log, one_queue, simulate

PREEMPTS = {"withinClusterQueue": "LowerPriority"}
LOW_THEN_HIGH = log("low,0,1000,,4,low", "high,100,50,,2,high", more="priority")
CLASSES = [b.priority_class("low", 1), b.priority_class("high", 2)]
RACK = "example.com/topology-rack"


def two_queues(**spec):
    queues = (b.cluster_queue(name, cpu=2, cohortName="all", **spec) for name in "ab")
    return [b.flavor(), *queues, b.local_queue("a"), b.local_queue("b")]


def racks(**cordoned):
    """Two racks of two nodes with 4 cpu each, under a quota that is larger than they are."""
    levels = [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]
    status = {
        "allocatable": {"cpu": "4", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    objects = [
        b.obj(b.KUEUE, "Topology", "racks", spec={"levels": levels}),
        b.flavor(topologyName="racks", nodeLabels={"pool": "a"}),
        b.cluster_queue(cpu=100),
        b.local_queue(),
    ]
    for name in "a1", "a2", "b1", "b2":
        labels = {"pool": "a", RACK: name[0], "kubernetes.io/hostname": name}
        spec = {"unschedulable": name in cordoned}
        objects.append(b.obj("v1", "Node", name, labels=labels, spec=spec, status=status))
    return objects


def test_a_job_that_outruns_its_limit_is_stopped_there_and_one_that_meets_it_is_not():
    found = simulate(one_queue(), log("over,0,500,100,4", "exact,0,100,100,4", "last,0,1,,4"))
    assert found.waits == {"exact": 0, "last": 100, "over": 101}
    assert found.column("outcome")["exact"] == "finished"
    assert (found.jobs["over"]["outcome"], found.jobs["over"]["ended"]) == ("time limit", "201")


def test_the_default_time_limit_stops_only_jobs_without_their_own():
    queues = one_queue(annotations={"default_time_limit": "1m"})
    found = simulate(queues, log("a,0,500,,4", "b,0,500,600,4", "c,0,60,,4"))
    assert found.waits == {"a": 0, "b": 60, "c": 560}
    assert found.column("outcome") == {"a": "time limit", "b": "finished", "c": "finished"}


def test_a_preempted_job_loses_its_work_and_runs_again():
    found = simulate([*one_queue(preemption=PREEMPTS), *CLASSES], LOW_THEN_HIGH)
    assert found.waits == {"low": 50, "high": 0}
    low = found.jobs["low"]
    assert (low["started"], low["ended"], low["lost"], low["slowdown"]) == (
        *("150", "1150"),
        *("100", "1.15"),
    )
    assert found.report["preemptions"] == 1
    assert found.report["lostHours"] == {"cpu": pytest.approx(400 / 3600)}
    assert found.report["usedHours"] == {"cpu": pytest.approx(4500 / 3600)}


def test_a_lost_run_counts_against_the_time_limit_as_it_does_in_a_cluster():
    text = log("low,0,1000,1000,4,1", "high,100,50,,2,2", more="priority")
    low = simulate(one_queue(preemption=PREEMPTS), text).jobs["low"]
    assert (low["outcome"], low["ended"]) == ("time limit", "1050")


def test_a_preemptor_wakes_when_the_minimum_run_time_ends():
    queues = one_queue(annotations={"min_run_time": "5m"}, preemption=PREEMPTS)
    # The engine allows a second more, for the fraction that a stored time has lost.
    assert simulate([*queues, *CLASSES], LOW_THEN_HIGH).waits == {"low": 50, "high": 201}


def test_a_class_that_is_not_preemptible_is_honoured():
    classes = [annotated(CLASSES[0], preemptible="false"), CLASSES[1]]
    found = simulate([*one_queue(preemption=PREEMPTS), *classes], LOW_THEN_HIGH)
    assert found.waits == {"low": 0, "high": 900}


def test_a_reservation_lets_only_what_ends_in_time_pass():
    text = log("a,0,1000,1000,2", "big,1,10,10,4", "long,100,20,2000,2", "short,200,20,500,2")
    assert simulate(one_queue(), text).waits == {"a": 0, "big": 999, "long": 0, "short": 0}
    found = simulate(one_queue(annotations={"reserve_after": "1m"}), text)
    assert found.waits == {"a": 0, "big": 999, "long": 910, "short": 0}


def test_the_engine_is_told_the_same_of_a_job_however_long_it_will_run(monkeypatch):
    seen, deliver = [], Replayer._deliver

    def spy(self, kind, obj, deleted):
        if kind is WORKLOAD:
            seen.append((obj["metadata"]["name"], obj["metadata"].keys(), obj["spec"]))
        deliver(self, kind, obj, deleted)

    monkeypatch.setattr(Replayer, "_deliver", spy)
    simulate(one_queue(), log("a,0,7,100,2"))
    short, seen[:] = list(seen), []
    simulate(one_queue(), log("a,0,93,100,2"))
    assert seen == short and seen[-1][2]["maximumExecutionTimeSeconds"] == 100


def test_a_queue_reclaims_what_it_has_lent():
    text = log("borrower,0,100,,4,a", "owner,10,20,,2,b", more="queue")
    found = simulate(two_queues(preemption={"reclaimWithinCohort": "Any"}), text)
    assert found.waits == {"borrower": 20, "owner": 0}
    lost = {each["localQueue"]: each["lostHours"] for each in found.report["byQueue"]}
    assert lost == {"a": {"cpu": pytest.approx(40 / 3600)}, "b": {}}
    assert found.report["capacity"] == {"cpu": "4"}


def test_a_change_of_the_configuration_turns_fair_sharing_on():
    lender = b.cluster_queue("lender", cpu=4, cohortName="all")
    objects = [*two_queues(preemption={"reclaimWithinCohort": "Any"}), lender]
    rows = [f"a{n},0,100,,2,a" for n in range(4)] + [f"b{n},10,100,,2,b" for n in range(2)]
    fair = configuration(fairSharing={"preemptionStrategies": ["LessThanOrEqualToFinalShare"]})
    found = simulate(objects, log(*rows, more="queue"), change=[fair])
    assert (found.column("waited_before")["b1"], found.waits["b1"]) == (90, 0)


def test_admission_fair_sharing_serves_the_queue_that_has_used_less_and_the_replay_ends():
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    sharing = {"usageHalfLifeTime": "1h", "usageSamplingInterval": "5m"}
    objects = [*one_queue(admissionScope=scope), b.local_queue("other", "main")]
    rows = "a,0,3600,,4,main", "b,1,10,,4,main", "c,2,10,,4,other", "late,900000000,1,,1,main"
    found = simulate(
        [*objects, configuration(admissionFairSharing=sharing)], log(*rows, more="queue")
    )
    assert found.waits == {"a": 0, "b": 3609, "c": 3598, "late": 0}


def test_flavors_are_chosen_by_selectors_and_taints():
    taint = {"key": "spot", "effect": "NoSchedule"}
    objects = [
        b.flavor("owned", nodeLabels={"pool": "owned"}),
        b.flavor("spot", nodeLabels={"pool": "spot"}, nodeTaints=[taint]),
        b.cluster_queue(quotas={"owned": {"cpu": 2}, "spot": {"cpu": 2}}),
        b.local_queue(),
    ]
    rows = "a,0,10,,2,,", "b,0,10,,2,,", "c,0,30,,2,spot,", "d,0,10,,2,spot,pool=spot"
    found = simulate(objects, log(*rows, more="tolerates,node_selector"))
    assert found.waits == {"a": 0, "b": 10, "c": 0, "d": 30}


def test_a_gang_waits_for_a_whole_rack():
    rows = "a,0,100,,3,2,rack", "b,0,200,,3,1,rack", f"gang,1,10,,4,2,{RACK}", "huge,1,10,,4,3,rack"
    found = simulate(racks(), log(*rows, more="pods,topology"))
    assert found.waits == {"a": 0, "b": 0, "gang": 99}
    assert [each["firstLine"] for each in found.report["leftOut"]] == [5]
    assert (found.report["capacity"], found.report["wide"]["jobs"]) == ({"cpu": "16"}, 1)


def test_a_job_that_needs_a_cordoned_node_does_not_block_a_strict_queue():
    objects = racks(a1=True, b1=True)
    objects[2]["spec"]["queueingStrategy"] = "StrictFIFO"
    found = simulate(objects, log("gang,0,10,,4,2,rack", "b,1,10,,1,1,", more="pods,topology"))
    assert found.waits == {"b": 0} and sum(found.left_out.values()) == 1


def test_a_pod_outside_the_queues_keeps_its_room_and_a_queued_one_does_not():
    def pod(name, node, **labels):
        found = b.obj("v1", "Pod", name, b.NAMESPACE, labels, status={"phase": "Running"})
        found["metadata"] |= {"uid": name, "resourceVersion": "1"}
        return found | {"spec": b.template(cpu=1, nodeName=node)["spec"]}

    pods = pod("daemon", "a1"), pod("queued", "b1", **{b.PREFIX + "podset": "main"})
    text = log("a,0,10,,4,2,rack", "b,0,10,,4,2,rack", more="pods,topology")
    assert simulate(racks(), text).waits == {"a": 0, "b": 0}
    assert simulate([*racks(), *pods], text).waits == {"a": 0, "b": 10}


def test_admission_checks_pass_at_once_and_are_named():
    strategy = {"admissionChecks": [{"name": "budget"}]}
    objects = [*one_queue(admissionChecksStrategy=strategy), b.admission_check("budget")]
    found = simulate(objects, log("a,0,10,,4", "b,0,10,,4"))
    assert found.waits == {"a": 0, "b": 10}
    assert any("pass at once" in each and "budget" in each for each in found.report["warnings"])


def test_a_long_job_is_not_evicted_for_pods_that_never_become_ready():
    objects = [*one_queue(), configuration(waitForPodsReady={"timeout": "1m"})]
    assert simulate(objects, log("a,0,7200,,4")).jobs["a"]["ended"] == "7200"


def test_a_job_that_is_preempted_for_ever_is_given_up(monkeypatch):
    monkeypatch.setattr("pykueue.replay.replayer.MOST_FRUITLESS_PREEMPTIONS", 1)
    found = simulate([*one_queue(preemption=PREEMPTS), *CLASSES], LOW_THEN_HIGH)
    assert found.column("outcome") == {"low": "stranded: endless preemption", "high": "finished"}
    assert found.report["lostHours"] == {"cpu": pytest.approx(400 / 3600)}


def test_an_error_in_the_engine_ends_the_replay(monkeypatch):
    monkeypatch.setattr("pykueue.scheduling.cycle.Cycle._admit", lambda *_: 1 / 0)
    with pytest.raises(AssertionError, match=r"which is a bug: .*division by zero"):
        simulate(one_queue(), log("a,0,10,,4"))
