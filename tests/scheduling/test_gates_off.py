"""The gates that change the scheduler's order and victims, each on and then off."""

import pytest

from pykueue.api.kinds import LOCAL_QUEUE, NODE
from pykueue.api.settings import AdmissionFairSharingSettings, Settings
from tests.scheduling.rig import FINAL, RECLAIM_ANY, Rig, group, pods
from tests.scheduling.topology.site import Site, pod_set
from tests.scheduling.topology.test_second_pass import SPARE, second_pass_outcome


def rig_with(gate, on, **settings):
    return Rig(Settings(disabled_gates=frozenset(() if on else (gate,)), **settings))


@pytest.mark.parametrize("fair_sharing", [(), (FINAL,)])
@pytest.mark.parametrize(("on", "winner"), [(True, "urgent"), (False, "older")])
def test_priority_sorting_within_cohort(on, winner, fair_sharing):
    rig = rig_with("PrioritySortingWithinCohort", on, fair_sharing=fair_sharing)
    rig.cohort("all", cpu=1)
    rig.queue("a", cpu=0, cohort="all")
    rig.queue("b", cpu=0, cohort="all")
    rig.add("older", "a")
    rig.submit("urgent", "b", priority=9)
    assert rig.reserving() == {winner}


def owner_that_borrows_gpus(gate, on):
    """It has all the cpus, and the highest share because of another resource."""
    rig = rig_with(gate, on, fair_sharing=(FINAL,))
    for name, cpu, gpu in (("owner", 2, 0), ("other", 0, 4)):
        groups = [group(default={"cpu": cpu, "gpu": gpu})]
        rig.queue(name, cohort="all", resourceGroups=groups, preemption=RECLAIM_ANY)
    rig.submit("gpus", "owner", sets=[pods(requests={"gpu": 4})])
    return rig


@pytest.mark.parametrize(("on", "victims"), [(True, ["borrower"]), (False, [])])
def test_fair_sharing_preempt_within_nominal(on, victims):
    rig = owner_that_borrows_gpus("FairSharingPreemptWithinNominal", on)
    rig.submit("borrower", "other")
    rig.submit("own", "owner", cpu=2)
    assert list(rig.evicted()) == victims


@pytest.mark.parametrize(("on", "first"), [(True, "own"), (False, "borrower")])
def test_fair_sharing_prioritize_non_borrowing(on, first):
    rig = owner_that_borrows_gpus("FairSharingPrioritizeNonBorrowing", on)
    rig.add("own", "owner")
    rig.add("borrower", "other")
    assert rig.decide()[0].workload.meta.name == first


@pytest.mark.parametrize(("on", "behind"), [(True, "newer"), (False, "victim")])
def test_without_priority_sorting_the_victim_of_a_borrower_goes_to_the_back(on, behind):
    rig = rig_with("PrioritySortingWithinCohort", on)
    rig.queue(cpu=0)
    rig.add("victim")
    rig.add("newer")
    rig.now += 10
    rig.edit("victim", [("Preempted", True, "InCohortReclaimWhileBorrowing")])
    assert list(rig.scheduler.pending("main"))[-1].meta.name == behind


@pytest.mark.parametrize(("on", "first"), [(True, "humble"), (False, "urgent")])
def test_admission_fair_sharing(on, first):
    rig = rig_with(
        "AdmissionFairSharing", on, admission_fair_sharing=AdmissionFairSharingSettings(3600, 60)
    )
    rig.queue(cpu=1, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    rig.put(LOCAL_QUEUE, "light", {"clusterQueue": "main"})
    rig.submit("running")
    rig.submit("urgent", priority=9)
    rig.submit("humble", "light")
    assert next(rig.scheduler.pending("main")).meta.name == first


def test_without_the_skip_even_a_released_lone_pod_is_given_another_node():
    site = Site(SPARE, gates_off=["SkipReassignmentForPodOwnedWorkloads"])
    site.admit("pod", pod_set(1), owner="Pod")
    site.pod("pod", "a", of="pod")
    site.delete(NODE, "a")
    assert second_pass_outcome(site) == "b"
