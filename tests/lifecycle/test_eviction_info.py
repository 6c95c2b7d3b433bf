"""What an eviction writes can be read back as data from the stored Workload alone."""

import pytest

from pykueue.api import kueue_messages
from pykueue.api.records.workload import EvictionInfo, Workload
from pykueue.core.decisions import Evict, PreemptedBy
from tests.lifecycle.states import check, condition, context, running, waiting
from tests.lifecycle.test_step import READY, at_rest

UID = "0b6f1c9e-52d7-4a3c-9d1e-7f20c4a8b6e3"


def eviction_after(obj, world, now=5):
    return Workload.parse(at_rest(obj, world, now)).eviction


def preemption_message(reason="InClusterQueue"):
    return kueue_messages.PREEMPTED.format(
        uid=UID,
        job_uid="another-uid",
        cause=kueue_messages.PREEMPTION_CAUSES[reason],
        preemptor_path="/lab/main",
        preemptee_path="/lab/guests",
    )


@pytest.mark.parametrize("reason", kueue_messages.PREEMPTION_CAUSES)
def test_a_preemption_keeps_its_reason_and_its_preemptor(reason):
    victim, message = running(READY), preemption_message(reason)
    preempted_by = PreemptedBy(reason, Workload.parse(waiting(metadata={"uid": UID})), "main")
    decision = Evict(Workload.parse(victim), "Preempted", message, preempted_by)
    assert eviction_after(victim, context(decision=decision)) == EvictionInfo(
        "Preempted", message, 5, preemption_reason=reason, preemptor_uid=UID
    )


@pytest.mark.parametrize(
    ("message", "uid"),
    [
        (kueue_messages.preempted_stub(UID), UID),
        (kueue_messages.preempted_stub("not a UID"), None),
        (f"Some other text (UID: {UID})", None),
        ("", None),
    ],
)
def test_the_preemptor_is_read_only_from_a_preemption_message(message, uid):
    assert kueue_messages.preemptor_uid(message) == uid


def test_a_deactivation_by_the_manager_keeps_its_cause_and_its_detail():
    rejection = check("Rejected", message="refused due to {cost}")
    eviction = eviction_after(running(admissionChecks=[rejection]), context(checked=True))
    assert eviction.deactivation_cause == "AdmissionCheck"
    assert eviction.deactivation_detail == (
        'AdmissionCheck in Rejected state: "check" (refused due to {cost})'
    )


def test_the_cause_of_a_deactivation_does_not_depend_on_its_message():
    obj = waiting(condition("Evicted", True, "DeactivatedDueToRequeuingLimitExceeded"))
    eviction = Workload.parse(obj).eviction
    assert eviction.deactivation_cause == "RequeuingLimitExceeded"
    assert eviction.deactivation_detail is None


def test_a_deactivation_by_a_person_has_no_cause():
    eviction = eviction_after(running(READY, spec={"active": False}), context())
    assert eviction == EvictionInfo("Deactivated", "The workload is deactivated", 5)


def test_an_earlier_preemption_is_not_taken_for_the_cause_of_a_later_eviction():
    earlier = condition("Preempted", True, "InClusterQueue") | {"message": preemption_message()}
    eviction = Workload.parse(waiting(earlier, condition("Evicted", True, "Deactivated"))).eviction
    assert (eviction.preemption_reason, eviction.preemptor_uid) == (None, None)


def test_a_workload_that_has_quota_again_has_no_eviction():
    assert Workload.parse(running(condition("Evicted", False, "QuotaReserved"))).eviction is None
