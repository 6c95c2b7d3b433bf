"""Topology together with flavors, preemption and admission checks."""

from e2e.support.basics import assignment, flavor_of
from e2e.support.topology import AMPLE, BLOCK, RACK, REQUIRED, Site, pod_set, server
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, condition, template
from pykueue.sandbox.nodes import HOSTNAME

LOWER = {"withinClusterQueue": "LowerPriority"}


def on_rack(rack):
    return template(nodeSelector={RACK: rack})


def checked_site(world, nodes, controller=PREFIX + "provisioning-request"):
    """The scenario plays the check's controller. ProvisioningRequests are not installed."""
    check = world.make("AdmissionCheck", "check", controllerName=controller)
    world.set_condition(check, "Active", True)
    strategy = {"admissionChecks": [{"name": world.name("check")}]}
    return Site(world, nodes, admissionChecksStrategy=strategy)


def reserved(world, workload):
    eventually(lambda: world.has(workload, "QuotaReserved"))
    eventually(lambda: world.status(workload).get("admissionChecks"))
    return assignment(world.kube.get(workload))


def pass_check(world, workload, **fields):
    def ready(fresh):
        fresh["status"]["admissionChecks"][0] |= {"state": "Ready"} | fields

    world.kube.update(workload, ready, "status")


def test_a_workload_falls_to_the_next_flavor_when_no_domain_of_the_first_fits_it(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r2/b": 2}, name="first", queue=None)
    Site(world, {"b1/r1/c": 4}, name="second", queue=None)
    world.queue(quotas={"first": AMPLE, "second": AMPLE})
    three = site.submit("three", pod_set(3, required=RACK))
    assert (flavor_of(world, three), site.assigned(three)) == ("second", {"c": 3})
    assert flavor_of(world, site.submit("two", pod_set(2, required=RACK))) == "first"


def test_a_request_skips_flavors_that_lack_its_level_and_no_request_skips_those_with_one(world):
    site = Site(world, {"b1/r1/a": 4}, levels=(HOSTNAME,), name="hosts", queue=None)
    Site(world, {"b1/r1/b": 4}, name="racks", queue=None)
    world.queue(quotas={"hosts": AMPLE, "flat": AMPLE, "racks": AMPLE})
    assert flavor_of(world, site.submit("by-rack", pod_set(1, required=RACK))) == "racks"
    assert flavor_of(world, site.submit("by-host", pod_set(1, required=HOSTNAME))) == "hosts"
    silent = site.submit("silent", pod_set(1))
    assert flavor_of(world, silent) == "flat"
    assert "topologyAssignment" not in assignment(world.kube.get(silent))
    site.waits(site.submit("by-row", pod_set(1, preferred="example.com/row")))


def test_quota_still_limits_what_the_nodes_could_fit(world):
    site = Site(world, {"b1/r1/a": 8}, quotas={"racked": {"cpu": 3}})
    first = world.admitted(site.submit("first", pod_set(2, required=RACK)))
    second = site.submit("second", pod_set(2, required=RACK))
    site.waits(second)
    world.finish(first)
    assert site.assigned(second) == {"a": 2}


def test_preemption_for_a_rack_takes_only_the_victims_that_free_one(world):
    """Quota is ample. The lowest priority of all is in a rack that is too small to help."""
    site = Site(world, {"b1/r1/a": 2, "b1/r2/b": 2, "b1/r2/c": 2}, preemption=LOWER)
    useless = site.submit("useless", pod_set(2, pod=on_rack("r1"), required=RACK), priority=1)
    victim = site.submit("victim", pod_set(2, pod=on_rack("r2"), required=RACK), priority=2)
    world.admitted(useless, victim)
    urgent = site.submit("urgent", pod_set(4, required=RACK), priority=9)
    eventually(lambda: world.has(victim, "Evicted"))
    assert condition(world.kube.get(victim), "Preempted")["reason"] == "InClusterQueue"
    world.stays_pending(urgent, seconds=1)
    world.release(victim)
    assert site.assigned(urgent) == {"b": 2, "c": 2}
    assert not world.has(useless, "Evicted")


def test_nothing_is_preempted_if_no_domain_would_be_large_enough(world):
    site = Site(world, {"b1/r1/a": 2, "b1/r2/b": 2}, preemption=LOWER)
    low = world.admitted(site.submit("low", pod_set(4, required=BLOCK), priority=1))
    site.waits(site.submit("hopeless", pod_set(3, required=RACK), priority=9))
    assert not world.has(low, "Evicted")
    site.submit("hopeful", pod_set(3, required=BLOCK), priority=9)
    eventually(lambda: world.has(low, "Evicted"))


def test_a_preempted_job_leaves_its_nodes_and_is_later_placed_afresh(world):
    site = Site(world, {"b1/r1/a": 2}, preemption=LOWER)
    world.priority_class("high", 100)
    pod = template(annotations={REQUIRED: RACK})
    world.job("low", pods=2, pod=pod)
    world.runs(2)
    world.job("high", pods=2, pod=pod, labels={PREFIX + "priority-class": world.name("high")})
    eventually(lambda: site.pods_by_node("job-name=high") == {"a": 2})
    assert not world.running("job-name=low")
    site.add("b1/r2/b", 2)
    eventually(lambda: site.pods_by_node("job-name=low") == {"b": 2})


def test_with_an_ordinary_check_the_nodes_are_assigned_and_counted_from_the_reservation(world):
    site = checked_site(world, {"b1/r1/a": 2}, controller="example.com/approval")
    workload = site.submit("first", pod_set(2, required=RACK))
    assert "topologyAssignment" in reserved(world, workload)
    site.waits(site.submit("second", pod_set(1, required=RACK)))
    assert not world.has(workload, "Admitted")
    pass_check(world, workload)
    assert site.assigned(workload) == {"a": 2}


def test_with_a_provisioning_check_nodes_are_assigned_in_a_second_pass(world):
    site = checked_site(world, {})
    job = world.job(pods=2, pod=template(annotations={REQUIRED: RACK}))
    workload = world.workload_of(job)
    first_pass = reserved(world, workload)
    assert first_pass["delayedTopologyRequest"] == "Pending"
    assert "topologyAssignment" not in first_pass
    site.add("b1/r1/a", 2)
    site.add("b1/r2/b", server(4, {"order": "mine"}))
    site.let_manager_catch_up()
    pass_check(world, workload, podSetUpdates=[{"name": "main", "nodeSelector": {"order": "mine"}}])
    assert site.assigned(workload) == {"b": 2}
    assert assignment(world.kube.get(workload))["delayedTopologyRequest"] == "Ready"
    eventually(lambda: site.pods_by_node() == {"b": 2})


def test_the_second_pass_keeps_its_quota_and_retries_until_the_nodes_come(world):
    site = checked_site(world, {"b1/r1/a": 1})
    workload = site.submit("late", pod_set(2, required=RACK))
    reserved(world, workload)
    pass_check(world, workload)
    consistently(lambda: world.has(workload, "QuotaReserved"))
    assert not world.has(workload, "Admitted")
    world.manager.restart()
    site.add("b1/r1/b", 1)
    assert site.assigned(workload) == {"a": 1, "b": 1}
