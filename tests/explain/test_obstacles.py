"""The cause that an answer names, its figures, and when the verdict is NEVER."""

from collections import Counter

import pytest

from pykueue.scheduling.prospects import counted_under
from tests import builders as b
from tests.explain.gpu_site import GPU, GpuSite, gpu_pod
from tests.scheduling.rig import FAIR

SPOT = {"key": "spot", "effect": "NoSchedule"}


def never(site):
    """Count the Workloads that can never start by ClusterQueue, as the metrics do."""
    prospects = site.engine.scheduler.prospects()
    classes = filter(prospects.is_never, prospects.all_classes())
    return Counter(counted_under(eq_class) for eq_class in classes for _ in eq_class)


@pytest.mark.parametrize(
    ("used_by_b", "rest"),
    [(8, "."), (4, "."), (1, ", of which ClusterQueue b keeps 3 (lendingLimit).")],
)
def test_a_cohorts_quota_is_the_sum_of_the_nominal_quotas_whatever_is_lent(used_by_b, rest):
    site = GpuSite()
    site.gpu_queue("a", 8)
    site.gpu_queue("b", 8, lend=4)
    site.job("b1", "b", used_by_b)
    site.job("a1", "a", 8)
    headline = site.why(site.job("a2", "a", 6))["headline"]
    assert headline.endswith(f"Cohort lab has 16 in all (nominalQuota){rest}")


def test_the_nodes_that_are_listed_are_the_roomiest_and_the_smallest_job_is_offered_for_pausing():
    site = GpuSite(racks=True)
    for index in range(9):
        site.node(f"n{index}")
    site.gpu_queue("a", 100)
    site.job("full", "a", 8, pods=8)
    site.job("tiny", "a", 1)
    answer = site.why(site.job("w", "a", 8))
    assert answer["details"][0] == f"node n8   7 {GPU} free   in the way: job/tiny, 1 on n8"
    assert (answer["blockers"][0]["object"], answer["blockers"][0]["on"]) == ("job/tiny", "n8")
    assert [each["changes"][0]["name"] for each in answer["remedies"]] == ["tiny"]


def two_flavors():
    site = GpuSite()
    site.create(b.flavor("spot", nodeLabels={"pool": "spot"}, nodeTaints=[SPOT]))
    site.queue("a", quotas={"gpu": {GPU: 8}, "spot": {GPU: 8}})
    return site


def test_the_headline_is_about_the_flavor_that_the_job_asks_for():
    site = two_flavors()
    answer = site.why(site.job("w", "a", 1, pod=gpu_pod(1, nodeSelector={"pool": "spot"})))
    assert answer["headline"] == "pod set main does not tolerate the taint spot of flavor spot."
    assert "flavor gpu" not in answer["text"]
    assert answer["remedies"][0]["text"].startswith("It would start now with a toleration for spot")


def test_a_toleration_is_offered_for_a_taint_of_all_the_nodes_and_not_of_some():
    site = GpuSite(racks=True)
    site.node("n0", taints=[SPOT])
    site.gpu_queue("a", 16)
    assert "with a toleration for spot" in site.why(site.job("one", "a", 8))["remedies"][0]["text"]
    site.node("n1")
    site.end(b.job("one"))
    assert "toleration" not in site.why(site.job("two", "a", 8, pods=2))["text"]


def test_a_job_that_does_not_want_a_tainted_flavor_hears_nothing_of_it():
    site = two_flavors()
    site.job("first", "a", 8)
    assert "spot" not in site.why(site.job("w", "a", 8))["text"]


def test_a_selector_that_matches_no_flavor_is_not_blamed_on_a_taint():
    site = two_flavors()
    answer = site.why(site.job("w", "a", 1, pod=gpu_pod(1, nodeSelector={"pool": "sopt"})))
    assert [each["cause"] for each in answer["obstacles"]] == ["NodeSelector"] * 2


def test_work_that_can_never_start_has_no_position_and_takes_none():
    site = GpuSite()
    site.gpu_queue("a", 8)
    site.job("first", "a", 8)
    huge = [site.job(f"huge-{index}", "a", 80) for index in range(3)]
    site.job("lost", "missing", 1)
    assert "Position 1 of 1 in" in site.why(site.job("w", "a", 1))["text"]
    assert "position" not in site.why(huge[0])
    assert never(site) == {"a": 3, "": 1}


def test_a_job_behind_a_head_that_can_never_start_is_told_so():
    site = GpuSite()
    site.gpu_queue("a", 8, queueingStrategy="StrictFIFO")
    site.job("huge", "a", 80)
    answer = site.why(site.job("tiny", "a", 1))
    assert answer["text"].startswith(
        "BLOCKED: behind job/huge, which is at the head of StrictFIFO ClusterQueue a and can never"
    )
    assert [each["changes"][0]["name"] for each in answer["remedies"]] == ["huge", "a"]


def pod_on(node, owner_kind):
    owner = {"apiVersion": "apps/v1", "kind": owner_kind, "name": "x", "uid": "x"}
    pod = b.obj("v1", "Pod", "other", b.NAMESPACE, spec=gpu_pod(1, nodeName=node)["spec"])
    pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return pod


PRESSURE = {"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}
NODE_STATES = {  # how a second node is added, and the verdict for a job that needs two
    "cordoned": (lambda site: site.node("n1", unschedulable=True), "WAITING"),
    "not ready": (lambda site: site.node("n1", ready=False), "WAITING"),
    "short of disk": (lambda site: site.node("n1", taints=[PRESSURE]), "WAITING"),
    "an unqueued pod": (lambda s: s.node("n1") and s.create(pod_on("n1", "ReplicaSet")), "WAITING"),
    "a daemon": (lambda site: site.node("n1") and site.create(pod_on("n1", "DaemonSet")), "NEVER"),
    "tainted by an admin": (lambda site: site.node("n1", taints=[SPOT]), "NEVER"),
    "absent": (lambda site: None, "NEVER"),
}


@pytest.mark.parametrize(("add_node", "verdict"), NODE_STATES.values(), ids=NODE_STATES)
def test_never_is_not_said_of_a_state_that_passes(add_node, verdict):
    site = GpuSite(racks=True)
    site.node("n0")
    site.gpu_queue("a", 99)
    add_node(site)
    waiting, too_wide = site.job("w", "a", 8, pods=2), site.job("wide", "a", 16)
    assert (site.why(waiting)["verdict"], site.why(too_wide)["verdict"]) == (verdict, "NEVER")
    assert never(site) == {"a": 1 + (verdict == "NEVER")}
    assert site.condition(site.workload_of(waiting), "QuotaReserved") == ("False", "Pending")


def test_a_pool_with_no_nodes_just_now_makes_a_job_wait_until_it_shows_what_its_nodes_are():
    site = GpuSite(racks=True)
    site.gpu_queue("a", 99)
    wide = site.job("wide", "a", 16)
    assert site.why(wide)["text"].startswith("WAITING: flavor gpu has no nodes just now")
    assert never(site) == {}
    site.node("n0")
    assert (site.why(wide)["verdict"], never(site)) == ("NEVER", {"a": 1})


def test_quota_that_is_fine_only_by_borrowing_is_said_to_be():
    site = GpuSite(racks=True)
    site.node("n0")
    site.gpu_queue("a", 8)
    site.gpu_queue("b", 8)
    site.job("first", "a", 7)
    assert "Quota is fine: it would borrow 7." in site.why(site.job("w", "a", 8))["headline"]


def test_a_resource_without_quota_is_told_what_has_quota():
    site = GpuSite()
    site.gpu_queue("a", 8)
    headline = site.why(site.create(b.job("w", "a")))["headline"]
    assert headline.endswith(f"has no quota for that. It has quota only for {GPU}.")


def test_under_fair_sharing_the_shares_that_decide_are_those_of_the_status():
    site = GpuSite(fair_sharing=FAIR.fair_sharing)
    site.gpu_queue("idle", 12)
    queues = [site.gpu_queue(name, 2, preemption={"reclaimWithinCohort": "Any"}) for name in "ab"]
    site.job("a1", "a", 7)
    site.job("b1", "b", 9)
    text = site.why(site.job("a2", "a", 3))["text"]
    site.wait(5)
    ours, theirs = (site.get(each)["status"]["fairSharing"]["weightedShare"] for each in queues)
    assert (ours, theirs) == (313, 438)
    assert "a has a share of 313 (500 with this job), and ClusterQueue b has 438." in text
