"""The gauges behind the alerts about jobs and nodes, under the default Configuration."""

import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.api.times import parse_time
from pykueue.explain import answer_why
from pykueue.explain.top.overview import quota_rows
from pykueue.manager.metrics import backlog
from tests import builders as b
from tests.controllers.devices import device_cluster as devices
from tests.controllers.provisioning import harness as provisioning
from tests.explain.device_site import on
from tests.explain.test_capacity import GPU, node
from tests.manager.metrics.rig import RESOURCES, MeteredCluster, samples
from tests.manager.metrics.test_transitions import run, stop

SPOT = {"key": "spot", "effect": "NoSchedule"}


def own(cluster, metric, **labels):
    """Return the one value of pykueue_<metric> with these labels, or None."""
    found = (each for each in samples(cluster.metrics) if each.name == f"pykueue_{metric}")
    values = [each.value for each in found if labels.items() <= each.labels.items()]
    assert len(values) <= 1
    return values[0] if values else None


def gpu_pod(gpus, **spec):
    pod = b.template(requests={GPU: str(gpus)}, **spec)
    pod["spec"]["containers"][0]["resources"]["limits"] = {GPU: str(gpus)}
    return pod


def unqueued_pod(name, gpus, on, phase="Running"):
    spec = gpu_pod(gpus, nodeName=on)["spec"]
    return b.obj("v1", "Pod", name, b.NAMESPACE, spec=spec, status={"phase": phase})


def test_a_cohorts_quota_is_the_one_that_top_shows_whatever_may_be_lent():
    cluster = MeteredCluster()
    groups = [b.resource_group({"default": {"cpu": 3}})]
    cluster.create(b.obj(b.KUEUE, "Cohort", "lab", spec={"parentName": "all"}))
    cluster.create(b.obj(b.KUEUE, "Cohort", "all", spec={"resourceGroups": groups}))
    cluster.queue(cpu=8, cohortName="lab")
    cluster.queue("serving", cpu={"nominalQuota": 8, "lendingLimit": 4}, cohortName="lab")
    rows = [row for row in quota_rows(cluster.engine.explain_sources) if row["kind"] == "Cohort"]
    shown = {row["name"]: int(row["resources"][0]["quota"]) for row in rows}
    assert shown == {name: own(cluster, "cohort_nominal_quota", cohort=name) for name in shown}
    assert shown == {"all": 19, "lab": 16}
    assert cluster.value("cohort_subtree_quota", cohort="lab") == 12
    assert own(cluster, "flavor_nominal_quota") == 19


def test_what_can_never_start_is_counted_as_why_judges_it_and_is_not_the_oldest_wait():
    cluster = MeteredCluster()
    cluster.queue()
    cluster.create(b.workload("running", cpu=4), b.workload("lost", queue="misspelt"))
    cluster.create(b.workload("huge", cpu=5), b.workload("vast", cpu=5))
    cluster.wait(500)
    assert own(cluster, "oldest_wait_seconds") == 0
    cluster.create(b.workload("waiting"))
    cluster.wait(70)
    sources, names = cluster.engine.explain_sources, ("lost", "huge", "vast", "waiting")
    answers = [answer_why(sources, WORKLOAD, (b.NAMESPACE, n), cluster.now, bool) for n in names]
    assert [answer.verdict for answer in answers] == ["NEVER", "NEVER", "NEVER", "WAITING"]
    assert own(cluster, "never_fitting_workloads", cluster_queue="main") == 2
    assert own(cluster, "never_fitting_workloads", cluster_queue="") == 1
    assert own(cluster, "oldest_wait_seconds") == 70
    [row] = quota_rows(sources)
    assert int(cluster.now - parse_time(row["waitingSince"])) == 70

    cluster.patch(b.cluster_queue(), {"spec": b.cluster_queue(cpu=5)["spec"]})
    assert own(cluster, "never_fitting_workloads", cluster_queue="main") == 0


def test_what_waiting_work_asks_for_is_the_figure_of_top():
    cluster = MeteredCluster(**RESOURCES)
    cluster.queue()
    cluster.create(b.workload("running", cpu=4), b.workload("huge", cpu=5))
    cluster.create(b.workload("first", count=3), b.workload("second", count=3))
    [row] = quota_rows(cluster.engine.explain_sources)
    assert (row["wanted"], own(cluster, "resource_wanted")) == ({"cpu": "6"}, 6)
    assert cluster.value("cluster_queue_resource_pending") == 11


def test_the_engine_goes_on_between_the_steps_of_a_scrape(monkeypatch):
    monkeypatch.setattr(backlog, "STEP_SECONDS", -1)
    cluster = MeteredCluster()
    cluster.queue()
    too_large = [b.workload(f"w{cpu}", cpu=cpu) for cpu in range(5, 9)]
    cluster.create(*too_large)
    steps = cluster.metrics.scrape()
    assert next(steps) is None
    for workload in too_large:
        cluster.delete(workload)
    text = b"".join(next(filter(None, steps)))
    # Only the one class of the first step was seen before it emptied.
    assert b'never_fitting_workloads{cluster_queue="main",replica_role="standalone"} 1.0' in text


def test_only_a_workload_with_an_unready_check_awaits_checks():
    cluster = MeteredCluster()
    cluster.create(b.admission_check("check"))
    cluster.queue("checked", admissionChecksStrategy={"admissionChecks": [{"name": "check"}]})
    cluster.queue()
    cluster.create(b.workload("checked", queue="checked"))
    cluster.create(b.workload("just-decided"), settle=False)
    assert cluster.engine.advance(cluster.now, room=1)  # Its admission is not stored yet.
    assert cluster.value("reserving_active_workloads", cluster_queue="main") == 1
    assert cluster.value("admitted_active_workloads", cluster_queue="main") == 0
    assert own(cluster, "awaiting_checks_workloads", cluster_queue="main") == 0
    assert own(cluster, "awaiting_checks_workloads", cluster_queue="checked") == 1


def test_a_job_stopped_for_its_time_limit_is_counted_until_it_is_reactivated():
    cluster = MeteredCluster()
    cluster.queue()
    cluster.patch(cluster.create(b.workload("by-hand")), {"spec": {"active": False}})
    job = cluster.create(b.job(labels={b.PREFIX + "max-exec-time-seconds": "8"}))
    run(cluster, job)
    cluster.wait(10)
    stop(cluster, job)
    cluster.restart()
    cause = "MaximumExecutionTimeExceeded"
    assert own(cluster, "deactivated_workloads", namespace=b.NAMESPACE, underlying_cause=cause) == 1
    cluster.patch(cluster.workload_of(job), {"spec": {"active": True}})
    assert own(cluster, "deactivated_workloads") is None


def test_an_admitted_pod_that_has_no_node_is_counted():
    cluster = MeteredCluster()
    cluster.queue()
    pod = b.obj("v1", "Pod", "pod", b.NAMESPACE, {b.QUEUE: "main"}, spec=b.template()["spec"])
    cluster.create(pod)
    assert own(cluster, "unschedulable_workloads") == 0
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    cluster.patch(pod, {"status": {"conditions": [condition]}})
    assert own(cluster, "unschedulable_workloads") == 1


@pytest.mark.parametrize("topology", [{}, {"topologyName": "racks"}], ids=["flat", "topology"])
def test_idle_gpus_are_those_of_usable_nodes_that_no_pod_requests(topology):
    cluster = MeteredCluster()
    cluster.create(
        b.obj(b.KUEUE, "Topology", "racks", spec={"levels": [{"nodeLabel": "rack"}]}),
        b.flavor(nodeLabels={"pool": "gpu"}, **topology),
        *(node("busy"), node("empty"), node("cordoned", unschedulable=True)),
        unqueued_pod("running", 3, on="busy"),
        unqueued_pod("ended", 4, on="busy", phase="Succeeded"),
        unqueued_pod("draining", 2, on="cordoned"),
    )
    cluster.queue(quotas={"default": {GPU: 24, "cpu": 4}})
    figures = "nominal_quota", "usable_capacity", "idle_capacity"
    assert [own(cluster, f"flavor_{name}", resource=GPU) for name in figures] == [24, 16, 13]
    assert own(cluster, "flavor_idle_capacity", resource="cpu") is None


def test_work_waits_only_for_the_flavors_that_it_accepts_and_only_if_it_could_start():
    cluster = MeteredCluster()
    cluster.create(b.flavor("spot", nodeTaints=[SPOT]))
    cluster.queue(quotas={"default": {GPU: 8}, "spot": {GPU: 1}})
    cluster.create(
        b.job("running", pod=gpu_pod(8)),
        b.job("choosy", pods=2, pod=gpu_pod(2)),
        b.job("tolerant", pod=gpu_pod(3, tolerations=[{"operator": "Exists"}])),
        b.job("never", pod=gpu_pod(100)),
    )
    assert own(cluster, "flavor_resource_pending", flavor="default") == 7
    assert own(cluster, "flavor_resource_pending", flavor="spot") == 3


def test_devices_are_compared_with_what_their_slices_publish():
    cluster = MeteredCluster(resources={"deviceClassMappings": devices.MAPPINGS})
    cluster.queue(quotas={"default": {devices.GPU: 8, devices.NIC: 8, "cpu": 4}})
    cluster.create(devices.node("a"), devices.device_class(extended=GPU), on("a", 6))
    cluster.create(unqueued_pod("running", 2, on="a"))
    figures = "flavor_usable_capacity", "flavor_idle_capacity"
    assert [own(cluster, name, resource=devices.GPU) for name in figures] == [6, 4]
    assert [own(cluster, name, resource=devices.NIC) for name in figures] == [None, None]


def test_a_flavor_whose_nodes_come_on_request_has_no_capacity_to_fall_short():
    cluster = MeteredCluster()
    cluster.create(provisioning.config(), provisioning.check())
    rule = {"name": "nodes", "onFlavors": ["new"]}
    cluster.queue(quotas={"default": {GPU: 8}, "new": {GPU: 8}}, **provisioning.checks(rule))
    found = [own(cluster, "flavor_usable_capacity", flavor=each) for each in ("default", "new")]
    assert found == [0, None] and own(cluster, "flavor_nominal_quota", flavor="new") == 8
