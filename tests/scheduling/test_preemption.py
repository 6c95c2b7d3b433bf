"""What the recorded cases do not show: the time while victims stop, and circles of eviction."""

from math import inf

import pytest

from pykueue.api import kinds
from pykueue.scheduling.cache.loop_guard import MAX_ATTEMPTS, SHORT_RUN_SECONDS
from pykueue.scheduling.quota import INFINITE_SHARE
from pykueue.scheduling.reasons import Cause
from tests.scheduling.rig import FAIR, OWN_LOWER, RECLAIM_ANY, Rig, group, pods


@pytest.fixture(params=[None, FAIR], ids=["classic", "fair"])
def lent(request):
    """A guest runs two Workloads on all of an owner's quota, which the owner now wants back."""
    rig = Rig(request.param)
    rig.queue("owner", cpu=2, cohort="all", preemption=OWN_LOWER | RECLAIM_ANY)
    rig.queue("guest", cpu=0, cohort="all")
    rig.submit("quick", "guest", priority=9)
    rig.submit("slow", "guest", priority=9)
    rig.submit("preemptor", "owner", cpu=2, priority=1)
    assert rig.evicted().keys() == {"quick", "slow"}
    return rig


def test_freed_quota_is_earmarked_for_the_preemptor(lent):
    lent.release("quick")
    lent.submit("mate", "owner", priority=1)
    lent.submit("stranger", "guest", priority=99)
    assert lent.reserving() == {"slow"}
    assert [each.meta.name for each in lent.scheduler.explain("preemptor").victims] == ["slow"]
    assert [each.meta.name for each in lent.scheduler.explain("stranger").ahead] == ["preemptor"]
    lent.settle()
    assert lent.reserving() == {"preemptor"}


def test_more_urgent_work_that_comes_meanwhile_gets_the_room(lent):
    lent.submit("hopeless", "owner", cpu=3, priority=9)
    lent.submit("urgent", "owner", cpu=2, priority=5)
    lent.settle()
    assert lent.reserving() == {"urgent"}
    assert len(lent.evictions) == 2


def test_no_room_is_earmarked_for_a_preemptor_behind_a_strict_head_that_cannot_start(lent):
    spec = {"preemption": RECLAIM_ANY, "queueingStrategy": "StrictFIFO"}
    lent.queue("owner", cpu=2, cohort="all", **spec)
    lent.submit("hopeless", "owner", cpu=3, priority=9)
    lent.settle()
    assert lent.reserving() == {"quick", "slow"}
    assert "behind the head" in lent.scheduler.pending_reason("preemptor").message


def test_the_room_is_free_again_once_the_preemptor_is_gone(lent):
    lent.release("quick")
    lent.run()
    lent.delete("preemptor")
    lent.run()
    assert lent.reserving() == {"quick", "slow"}


def test_a_workload_that_is_leaving_anyway_is_counted_on():
    rig = Rig()
    rig.queue(cpu=2, preemption=OWN_LOWER)
    rig.submit("low", priority=1)
    rig.submit("leaving", priority=2)
    rig.edit("leaving", active=False)
    rig.submit("urgent", priority=9)
    rig.release("leaving")
    rig.run()
    assert (rig.reserving(), rig.evictions) == ({"low", "urgent"}, [])


def test_an_eviction_that_was_not_written_is_decided_again():
    rig = Rig()
    rig.queue(cpu=1, preemption=OWN_LOWER)
    rig.submit("low")
    rig.add("high", priority=1)
    for _ in range(2 * MAX_ATTEMPTS):
        (eviction,) = rig.decide()
        rig.scheduler.confirm("low")
    assert "high" in eviction.message


def test_lowering_a_running_workloads_priority_exposes_it():
    rig = Rig()
    rig.queue(cpu=1, preemption=OWN_LOWER)
    rig.submit("running", priority=5)
    rig.submit("waiting", priority=5)
    rig.edit("running", priority=4)
    rig.run()
    assert rig.evicted() == {"running": "InClusterQueue"}


def test_a_strict_head_keeps_its_own_quota_from_borrowers():
    rig = Rig()
    rig.queue("owner", cpu=2, cohort="all", queueingStrategy="StrictFIFO")
    rig.queue("guest", cpu=0, cohort="all")
    rig.submit("first", "guest")
    rig.submit("head", "owner", cpu=2)
    rig.submit("second", "guest")
    assert rig.scheduler.explain("second").obstacles[0].cause is Cause.EARMARKED
    rig.delete("head")
    rig.run()
    assert rig.reserving() == {"first", "second"}


def test_own_work_that_justified_an_eviction_is_not_spared():
    rig = Rig(FAIR)
    rig.cohort("all", cpu=10)
    for name in "ab":
        rig.queue(name, cpu=0, cohort="all", preemption=OWN_LOWER | RECLAIM_ANY)
    rig.submit("own", "a", cpu=2, priority=1)
    rig.submit("rival", "b", cpu=7, priority=1)
    rig.add("new", "a", cpu=6, priority=9)
    rig.settle()
    assert sorted(rig.evictions) == [("own", "InClusterQueue"), ("rival", "InCohortFairSharing")]


@pytest.mark.parametrize(("pause", "evictions"), [(1, 2), (SHORT_RUN_SECONDS, 2 * MAX_ATTEMPTS)])
def test_a_loop_ends_says_so_and_stays_ended_until_one_of_its_members_does(pause, evictions):
    """b preempts for its own f2 and then starts on a's f1, which a takes back with f2 besides."""
    rig = Rig(FAIR)
    stop = {"flavorFungibility": {"whenCanPreempt": "MayStopSearch"}}
    for name, f1, f2 in ("a", 1, 0), ("b", 0, 1):
        quotas = [group(f1={"cpu": f1}, f2={"cpu": f2})]
        rig.queue(name, cohort="all", resourceGroups=quotas, preemption=RECLAIM_ANY, **stop)
    rig.queue("bystander", cpu=9, cohort="all")
    rig.submit("a-work", "a", sets=[pods(name="one"), pods(name="two")])
    rig.add("b-work", "b")
    for _ in range(20):
        for decision in rig.scheduler.cycle(rig.now):
            rig.write(decision)
        rig.now += pause
        rig.release(*rig.evicted())
    assert len(rig.evictions) == evictions
    assert "circles" in rig.scheduler.pending_reason("b-work").message
    rig.submit("unrelated", "bystander")
    rig.finish("unrelated")
    assert len(rig.evictions) == evictions
    rig.submit("twin", "b")
    assert rig.evicted().keys() == {"a-work"}
    rig.delete("twin")
    rig.finish("a-work")
    assert rig.reserving() == {"b-work"}


def test_a_workload_may_preempt_again_each_time_a_newcomer_has_displaced_it():
    rig = Rig()
    rounds = MAX_ATTEMPTS + 2
    rig.queue(cpu=rounds + 1, preemption=OWN_LOWER)
    for number in range(rounds + 1):
        rig.submit(f"low{number}")
    rig.add("middle", priority=5)
    rig.settle()
    for number in range(rounds):
        rig.edit("middle", priority=-1)
        rig.submit(f"high{number}", priority=9)
        rig.edit("middle", priority=5)
        rig.settle()
        assert "middle" in rig.reserving()
    assert [name for name, _ in rig.evictions].count("middle") == rounds


def test_shares_are_reported_exactly_and_rounded_up():
    rig = Rig(FAIR)
    rig.cohort("team", parent="root", fairSharing={"weight": 0})
    rig.queue("a", cpu=2, cohort="team", fairSharing={"weight": 2})
    rig.queue("b", cpu=7, cohort="root")
    rig.submit("w", "a", cpu=5)
    assert rig.scheduler.cluster_queue_report("a").weighted_share == 167
    assert rig.scheduler.exact_share("a") == pytest.approx(3 / 9 / 2 * 1000)
    assert rig.scheduler.cohort_report("team").weighted_share == INFINITE_SHARE
    assert rig.scheduler.exact_share("team", cohort=True) == inf


def _close(rig, how):
    spec = {"cpu": 0, "cohort": "all"}
    if how == "stopped":
        rig.queue("borrower", stopPolicy="Hold", **spec)
    elif how == "inactive":
        checks = {"admissionChecks": [{"name": "missing"}]}
        rig.queue("borrower", admissionChecksStrategy=checks, **spec)
    else:
        spec = {"cohortName": "all", "resourceGroups": [group(default={"cpu": 0})]}
        rig.put(kinds.CLUSTER_QUEUE, "borrower", spec, deletionTimestamp="2027-01-01T00:00:00Z")


@pytest.mark.parametrize("settings", [None, FAIR], ids=["classic", "fair"])
@pytest.mark.parametrize("how", ["stopped", "inactive", "deleting"])
def test_a_lender_takes_back_what_a_queue_borrowed_before_it_closed(how, settings):
    rig = Rig(settings)
    rig.queue(cpu=2, cohort="all", preemption=RECLAIM_ANY)
    rig.queue("borrower", cpu=0, cohort="all")
    rig.submit("older", "borrower")
    rig.submit("newer", "borrower")
    _close(rig, how)
    assert not rig.scheduler.cluster_queue_report("borrower").active_condition.active
    rig.submit("own")
    rig.settle()
    assert rig.reserving() == {"older", "own"}
