"""Admission fair sharing."""

import pytest

from pykueue.api import kinds
from pykueue.api.settings import AdmissionFairSharingSettings, Settings
from tests.scheduling.rig import NAMESPACE, OWN_LOWER, Rig

HALF_LIFE = 600
SETTINGS = Settings(admission_fair_sharing=AdmissionFairSharingSettings(HALF_LIFE, 60, {"cpu": 10}))
BY_USAGE = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}


def tenants(cpu, weight=1, status=None, **spec):
    rig = Rig(SETTINGS)
    rig.queue(cpu=cpu, **spec)
    busy = {"clusterQueue": "main", "fairSharing": {"weight": weight}}
    rig.put(kinds.LOCAL_QUEUE, "busy", busy, status)
    rig.put(kinds.LOCAL_QUEUE, "light", {"clusterQueue": "main"})
    return rig


def pass_time(rig, seconds=HALF_LIFE):
    rig.now += seconds
    rig.run()


def history(rig):
    return rig.scheduler.local_queue_report((NAMESPACE, "busy")).usage_history


def consumed(rig):
    return history(rig)["admissionFairSharingStatus"]["consumedResources"]


def test_usage_rises_and_decays_by_the_half_life_and_survives_a_restart():
    rig = tenants(4)
    rig.now -= 1  # so that the work starts as the queue is made
    rig.submit("work", "busy", cpu=4)
    assert rig.scheduler.next_wake() == rig.now + 60
    pass_time(rig)
    assert consumed(rig) == {"cpu": "2"}
    assert rig.scheduler.past_usage((NAMESPACE, "busy")) == 20
    after = tenants(4, status={"fairSharing": history(rig)})
    pass_time(after, rig.now - after.now + HALF_LIFE)
    assert consumed(after) == {"cpu": "1"}


def test_an_idle_queue_is_not_written_again():
    rig = tenants(4)
    rig.run()
    rig.scheduler.take_changes()
    pass_time(rig)
    assert not rig.scheduler.take_changes().local_queues


@pytest.mark.parametrize(
    ("scope", "weight", "winner"),
    [(BY_USAGE, 1, "humble"), (BY_USAGE, 4, "urgent"), ({}, 1, "urgent")],
    ids=["usage beats priority", "weight divides usage", "only if the queue asks"],
)
def test_the_local_queue_that_used_least_goes_first(scope, weight, winner):
    rig = tenants(4, weight, **scope)
    rig.submit("much", "busy", cpu=3)
    rig.submit("little", "light", cpu=1)
    rig.submit("urgent", "busy", cpu=3, priority=9)
    rig.submit("humble", "light", cpu=3)
    pass_time(rig)
    assert next(rig.scheduler.pending("main")).meta.name == winner
    rig.finish("much")
    assert rig.reserving() == {"little", winner}


def test_an_admission_counts_at_once_unless_it_was_never_written():
    rig = tenants(2, **BY_USAGE)
    for name in "busy", "light":
        rig.add(f"{name}0", name)
        rig.add(f"{name}1", name)
    assert [each.workload.meta.name for each in rig.decide()] == ["busy0", "light0"]
    rig.scheduler.confirm("busy0")
    assert rig.scheduler.past_usage((NAMESPACE, "busy")) == 0


def test_victims_come_from_the_local_queue_that_used_most():
    rig = tenants(5, preemption=OWN_LOWER, **BY_USAGE)
    rig.submit("much", "busy", cpu=4, priority=2)
    rig.submit("little", "light", priority=1)
    rig.submit("urgent", priority=9)
    assert rig.evicted().keys() == {"much"}
