import pytest

from pykueue.scheduling.quota import Limit, Withheld
from pykueue.scheduling.reasons import Cause
from tests.scheduling.rig import OWN_LOWER, Rig, pods

CAPPED = {"nominalQuota": 2, "borrowingLimit": 1}
STINGY = {"nominalQuota": 4, "lendingLimit": 1}
ALL = Limit("nominalQuota", "Cohort", "all", 6000, lacking=1000)
BORROWING = Limit("borrowingLimit", "ClusterQueue", "main", 1000, lacking=1000)
LENDING = ALL._replace(withheld=(Withheld("ClusterQueue", "lender", 3000),))
BOTH = ALL._replace(amount=2000, lacking=2000), BORROWING
SHORTAGES = {  # its quota, the lender's, its request beside 2 in use; cause, room and limits
    "a full cohort": (2, 4, 5, Cause.QUOTA, 4000, (ALL,)),
    "too big for the cohort": (2, 4, 7, Cause.TOO_BIG, 6000, (ALL,)),
    "at the borrowing limit": (CAPPED, 4, 2, Cause.QUOTA, 1000, (BORROWING,)),
    "too big for that limit": (CAPPED, 4, 4, Cause.TOO_BIG, 3000, (BORROWING,)),
    "another's lending limit": (2, STINGY, 2, Cause.QUOTA, 1000, (LENDING,)),
    "two limits, the tighter first": (CAPPED, 0, 2, Cause.QUOTA, 0, BOTH),
}


@pytest.mark.parametrize(
    ("own", "lent", "cpu", "cause", "available", "limits"), SHORTAGES.values(), ids=SHORTAGES
)
def test_a_shortage_has_its_figures_and_the_limit_that_binds(
    own, lent, cpu, cause, available, limits
):
    rig = Rig()
    rig.queue(cpu=own, cohort="all")
    rig.queue("lender", cpu=lent, cohort="all")
    rig.submit("running", cpu=2)
    rig.submit("w", cpu=cpu)
    explanation = rig.scheduler.explain("w")
    (found,) = explanation.obstacles
    assert (found.cause, found.flavor, found.resource) == (cause, "default", "cpu")
    assert (found.requested, found.available, found.limits) == (cpu * 1000, available, limits)
    assert explanation.could_ever_fit == (cause is Cause.QUOTA)
    assert rig.scheduler.pending_reason("w") == (
        "Pending",
        f"couldn't assign flavors to pod set main: {found}",
    )


def test_a_resource_that_is_not_covered_can_never_fit():
    rig = Rig()
    rig.queue(cpu=1)
    rig.submit("w", sets=[pods(requests={"example.com/{gpu}": 1})])
    explanation = rig.scheduler.explain("w")
    assert [each.cause for each in explanation.obstacles] == [Cause.NOT_COVERED]
    assert not explanation.could_ever_fit
    assert "example.com/{gpu}" in rig.scheduler.pending_reason("w").message


def test_a_workload_behind_a_strict_head_is_told_which():
    rig = Rig()
    rig.queue(cpu=2, queueingStrategy="StrictFIFO")
    for name, cpu in ("running", 1), ("head", 2), ("small", 1):
        rig.submit(name, cpu=cpu)
    explanation = rig.scheduler.explain("small")
    assert [each.cause for each in explanation.obstacles] == [Cause.BEHIND]
    assert [each.meta.name for each in explanation.ahead] == ["head"]
    assert "behind the head" in rig.scheduler.pending_reason("small").message
    assert rig.scheduler.explain("running") is None


def test_explaining_changes_nothing():
    rig = Rig()
    rig.queue(cpu=1, preemption=OWN_LOWER)
    rig.submit("low")
    rig.add("high", priority=1)
    assert [each.meta.name for each in rig.scheduler.explain("high").victims] == ["low"]
    rig.run()
    assert rig.evicted() == {"low": "InClusterQueue"}
