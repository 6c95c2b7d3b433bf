"""Where quota and topology meet. Quota is ample throughout."""

from pykueue.api import kinds
from pykueue.api.names import HOSTNAME_LABEL, PROVISIONING_REQUEST_CONTROLLER
from pykueue.api.topology_assignment import decode
from pykueue.scheduling.reasons import Cause
from tests.scheduling.rig import OWN_LOWER, Rig, group, pods

AMPLE = {"cpu": 99}


def site(nodes, queues=("main",), **spec):
    """`nodes` has the cpus of each flavor/rack/name."""
    rig = Rig()
    rig.put(kinds.TOPOLOGY, "t", {"levels": [{"nodeLabel": "rack"}, {"nodeLabel": HOSTNAME_LABEL}]})
    flavors = dict.fromkeys((path.split("/")[0] for path in nodes), AMPLE)
    for flavor in flavors:
        rig.put(kinds.RESOURCE_FLAVOR, flavor, {"topologyName": "t", "nodeLabels": {"f": flavor}})
    for path, cpu in nodes.items():
        add_node(rig, path, cpu)
    for name in queues:
        rig.queue(name, resourceGroups=[group(**flavors)], **spec)
    return rig


def add_node(rig, path, cpu):
    flavor, rack, name = path.split("/")
    status = {"allocatable": {"cpu": cpu, "pods": 99}}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    labels = {"f": flavor, "rack": rack, HOSTNAME_LABEL: name}
    rig.put(kinds.NODE, name, status=status, labels=labels)


def gang(count, rack=None):
    pod = {"nodeSelector": {"rack": rack}} if rack else {}
    return [pods(count, pod=pod, topologyRequest={"required": "rack"})]


def nodes_of(rig, name):
    (assignment,) = rig.workloads[name].admission.assignments
    return {values[-1]: count for values, count in decode(assignment.topology).domains}


def test_a_gang_falls_to_the_next_flavor_wherever_the_scan_stopped():
    for policy in "MayStopSearch", "TryNextFlavor":
        rig = site({"f1/r1/a": 2, "f2/r2/b": 4})
        flavors = [group(f1={"cpu": 0}, f2={"cpu": 0})]
        rig.cohort("all", resourceGroups=[group(f1=AMPLE, f2=AMPLE)])
        rig.queue(cohort="all", resourceGroups=flavors, flavorFungibility={"whenCanBorrow": policy})
        rig.submit("w", sets=gang(3))
        assert nodes_of(rig, "w") == {"b": 3}


def test_a_gang_that_no_rack_could_take_says_so_and_starts_when_a_node_comes():
    rig = site({"f/r1/a": 2, "f/r2/b": 2})
    rig.submit("w", sets=gang(3))
    explanation = rig.scheduler.explain("w")
    (obstacle,) = explanation.obstacles
    assert (obstacle.cause, obstacle.placement_failure.fitting) == (Cause.NODES_LACKING, 2)
    assert not explanation.could_ever_fit
    add_node(rig, "f/r2/c", 1)
    rig.run()
    assert nodes_of(rig, "w") == {"b": 2, "c": 1}


def test_heads_of_one_cycle_do_not_share_a_place_and_the_urgent_go_first():
    rig = site({"f/r1/a": 2, "f/r2/b": 2}, queues="xyz")
    for priority, name in enumerate("xyz"):
        rig.add(name, name, priority=priority, sets=gang(2))
    rig.run()
    assert nodes_of(rig, "y") | nodes_of(rig, "z") == {"a": 2, "b": 2}
    assert [each.cause for each in rig.scheduler.explain("x").obstacles] == [Cause.NODES_BUSY]
    rig.finish("y")
    assert rig.reserving() == {"x", "z"}


def test_only_victims_that_free_a_rack_are_taken_and_their_nodes_are_kept_from_other_cohorts():
    rig = site({"f/r1/a": 1, "f/r2/b": 2}, queues=["main", "other"], preemption=OWN_LOWER)
    rig.submit("useless", priority=0, sets=gang(1, "r1"))
    rig.submit("quick", priority=1, sets=gang(1, "r2"))
    rig.submit("slow", priority=1, sets=gang(1, "r2"))
    rig.submit("urgent", priority=9, sets=gang(2))
    assert rig.evicted().keys() == {"quick", "slow"}
    rig.release("quick")
    rig.run()
    rig.submit("outsider", "other", sets=gang(1))
    assert rig.reserving() == {"useless", "slow"}
    rig.delete("urgent")
    rig.delete("quick")
    rig.run()
    assert nodes_of(rig, "outsider") == {"b": 1}


def test_placement_waits_for_a_provisioning_check():
    rig = site({"f/r1/a": 1}, admissionChecksStrategy={"admissionChecks": [{"name": "check"}]})
    active = {"conditions": [{"type": "Active", "status": "True"}]}
    spec = {"controllerName": PROVISIONING_REQUEST_CONTROLLER}
    rig.put(kinds.ADMISSION_CHECK, "check", spec, active)
    rig.add("w", sets=gang(2))
    (reservation,) = rig.decide()
    assert reservation.admission.awaits_topology
