import pytest

from pykueue.api import kinds
from pykueue.api.settings import Settings
from tests.scheduling.rig import OWN_LOWER, Rig, group, pods

TAINT = {"key": "spot", "effect": "NoSchedule"}
SPOT = {"nodeLabels": {"pool": "spot"}}


def affinity(*terms):
    rules = [{"matchExpressions": [{"key": k, "operator": "In", "values": [v]}]} for k, v in terms]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": rules}}
    return {"affinity": {"nodeAffinity": required}}


SUITABILITY = {
    "a taint": ({"nodeTaints": [TAINT]}, {}, "other"),
    "tolerated by the pod": ({"nodeTaints": [TAINT]}, {"tolerations": [TAINT]}, "spot"),
    "tolerated by the flavor": ({"nodeTaints": [TAINT], "tolerations": [TAINT]}, {}, "spot"),
    "malformed tolerations": ({"nodeTaints": [TAINT]}, {"tolerations": ["spot"]}, "other"),
    "a selector that disagrees": (SPOT, {"nodeSelector": {"pool": "own"}}, "other"),
    "a selector on another label": (SPOT, {"nodeSelector": {"zone": "a"}}, "spot"),
    "affinity that disagrees": (SPOT, affinity(("pool", "own")), "other"),
    "any term will do": (SPOT, affinity(("pool", "own"), ("zone", "a")), "spot"),
}


@pytest.mark.parametrize(("flavor", "pod", "chosen"), SUITABILITY.values(), ids=SUITABILITY)
def test_a_flavor_is_skipped_if_the_pods_could_not_run_on_it(flavor, pod, chosen):
    rig = Rig()
    rig.put(kinds.RESOURCE_FLAVOR, "spot", flavor)
    rig.queue(resourceGroups=[group(spot={"cpu": 1}, other={"cpu": 1})])
    rig.submit("w", sets=[pods(pod=pod)])
    assert rig.flavors("w") == [{"cpu": chosen}]


BORROW_LAST = {"whenCanBorrow": "TryNextFlavor"}
FUNGIBILITY = {  # the first flavor needs preemption, the second borrowing, the third nothing
    "borrows by default": ({}, 1, (), "lent"),
    "may stop at preemption": ({"whenCanPreempt": "MayStopSearch"}, 1, (), "busy"),
    "may look past borrowing": (BORROW_LAST, 1, (), "free"),
    "then prefers to borrow": (BORROW_LAST, 0, (), "lent"),
    "or to preempt": (BORROW_LAST | {"preference": "PreemptionOverBorrowing"}, 0, (), "busy"),
    "the first fit without the gate": (BORROW_LAST, 1, ["FlavorFungibility"], "lent"),
}


@pytest.mark.parametrize(("policy", "free", "off", "chosen"), FUNGIBILITY.values(), ids=FUNGIBILITY)
def test_fungibility_says_where_the_search_stops(policy, free, off, chosen):
    rig = Rig(Settings(disabled_gates=frozenset(off)))
    flavors = group(busy={"cpu": 1}, lent={"cpu": 0}, free={"cpu": free})
    rig.queue(
        cohort="all", resourceGroups=[flavors], preemption=OWN_LOWER, flavorFungibility=policy
    )
    rig.queue("lender", cohort="all", resourceGroups=[group(lent={"cpu": 1})])
    rig.submit("low")
    rig.add("w", priority=1)
    rig.settle(requeue=False)
    assert rig.flavors("w") == [{"cpu": chosen}]


def test_reordering_flavors_is_an_edit():
    rig = Rig()
    rig.queue(resourceGroups=[group(a={"cpu": 1}, b={"cpu": 1})])
    rig.run()
    rig.queue(resourceGroups=[group(b={"cpu": 1}, a={"cpu": 1})])
    rig.submit("w")
    assert rig.flavors("w") == [{"cpu": "b"}]


def test_a_first_pod_set_moves_on_to_leave_room_for_the_second():
    rig = Rig()
    rig.queue(resourceGroups=[group(large={"cpu": 3}, small={"cpu": 1})])
    rig.submit("w", sets=[pods(1, name="driver"), pods(3, name="workers")])
    assert rig.flavors("w") == [{"cpu": "small"}, {"cpu": "large"}]


@pytest.mark.parametrize(
    ("memory", "lenient", "admitted"), [(1, False, False), (0, False, True), (1, True, True)]
)
def test_a_resource_without_quota_matters_unless_it_is_zero_or_ignored(memory, lenient, admitted):
    rig = Rig(Settings(ignore_undeclared_resources=lenient))
    rig.queue(resourceGroups=[group(default={"cpu": 4, "pods": 4})])
    rig.submit("w", sets=[pods(2, {"cpu": 1, "memory": memory})])
    charge = {("default", "cpu"): 2000, ("default", "pods"): 2}
    assert rig.workloads["w"].quota_usage() == (charge if admitted else {})


PARTIAL = {
    "whole if it fits": (9, [(5, 2)], (), [5]),
    "the most that fit": (3, [(5, 2)], (), [3]),
    "never below the minimum": (1, [(5, 2)], (), None),
    "each gives in proportion": (10, [(1, None), (8, 2), (4, 1)], (), [1, 6, 3]),
    "not without the gate": (3, [(5, 2)], ["PartialAdmission"], None),
}


@pytest.mark.parametrize(("cpu", "sizes", "off", "granted"), PARTIAL.values(), ids=PARTIAL)
def test_partial_admission(cpu, sizes, off, granted):
    rig = Rig(Settings(disabled_gates=frozenset(off)))
    rig.queue(cpu=cpu)
    rig.submit("w", sets=[pods(n, name=f"s{n}", minCount=fewest) for n, fewest in sizes])
    admission = rig.workloads["w"].admission
    assert (admission and [each.count for each in admission.assignments]) == granted
