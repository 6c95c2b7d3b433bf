"""A RayService and its clusters, against a model of KubeRay."""

import pytest

from pykueue.api.objects import clone, dig
from pykueue.integrations.registry import built_in_frameworks
from tests import builders
from tests.builders import PREFIX, queued, template
from tests.engine.harness import Cluster, Refused
from tests.integrations.jobs.test_children import being_deleted, job_of
from tests.integrations.kinds.kuberay import KubeRay
from tests.planning.helpers import plan, snapshot, summary

ON, OFF = {"spec": {"active": True}}, {"spec": {"active": False}}
TIMED_OUT = {"type": "Ready", "status": "False", "reason": "InitializingTimeout"}
NEW_RAY = {"spec": {"rayClusterConfig": {"rayVersion": "2.52.0"}}}


def ray_service(workers=2, cpu="1"):
    group = {"groupName": "serve", "replicas": workers, "template": template(cpu)}
    config = {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [group]}
    spec = {"serveConfigV2": "applications: []", "rayClusterConfig": config}
    return queued("ray.io/v1", "RayService", "demo", "main", **spec)


def set_quota(cluster, **cpus):
    queue = builders.cluster_queue(quotas={name: {"cpu": cpu} for name, cpu in cpus.items()})
    cluster.patch(queue, {"spec": {"resourceGroups": queue["spec"]["resourceGroups"]}})


@pytest.fixture
def cluster():
    cluster = Cluster(frameworks=tuple(built_in_frameworks()))
    cluster.create(builders.flavor("spot", nodeLabels={"pool": "spot"}))
    cluster.create(builders.flavor("fixed", nodeLabels={"zone": "b"}))
    cluster.queue(quotas={"spot": {"cpu": 6}})
    return cluster


@pytest.fixture(params=["1.6", "1.7"])
def kuberay(cluster, request):
    return KubeRay(cluster, request.param)


@pytest.fixture
def service(cluster, kuberay):
    """A service of three pods that serves."""
    service = cluster.create(ray_service())
    kuberay.run()
    assert cluster.condition(cluster.workload_of(service), "PodsReady")[0] == "True"
    return cluster.get(service)


def selectors(pods):
    return [pod["spec"].get("nodeSelector") for pod in pods]


def has_quota(cluster, service):
    return cluster.record(cluster.workload_of(service)).has_quota_reservation


def test_the_cluster_of_a_service_that_had_to_wait_is_resumed_with_its_admission(cluster, kuberay):
    set_quota(cluster, spot=1)
    service = cluster.create(ray_service())
    kuberay.run()
    assert len(kuberay.made) == 1 and not cluster.pods() and len(cluster.workloads()) == 1
    set_quota(cluster, spot=3)
    kuberay.run()
    assert selectors(kuberay.running()) == [{"pool": "spot"}] * 3 and len(kuberay.made) == 1
    assert cluster.condition(cluster.workload_of(service), "PodsReady")[0] == "True"


def test_a_stop_and_a_start_on_another_flavor_keep_the_one_cluster(cluster, kuberay, service):
    workload = cluster.patch(cluster.workload_of(service), OFF)
    assert kuberay.all("RayCluster")[0]["spec"]["suspend"] and has_quota(cluster, service)
    kuberay.run()
    assert not cluster.pods() and not has_quota(cluster, service)
    assert PREFIX + "podset" not in str(cluster.get(service)["spec"])
    set_quota(cluster, fixed=3)
    cluster.patch(workload, ON)
    kuberay.run()
    assert selectors(kuberay.running()) == [{"zone": "b"}] * 3 and len(kuberay.made) == 1


def test_ready_from_the_last_run_does_not_count(cluster, kuberay, service):
    workload = cluster.patch(cluster.workload_of(service), OFF)
    kuberay.run()
    cluster.patch(workload, ON)
    assert cluster.get(service)["status"]["conditions"][0]["status"] == "True"
    assert cluster.condition(workload, "PodsReady")[0] == "False"
    kuberay.run()
    assert cluster.condition(workload, "PodsReady")[0] == "True"


@pytest.mark.parametrize(("workers", "cpu"), [(4, "1"), (2, "2"), (1, "500m")])
def test_an_edit_of_the_pods_queues_it_again_and_reaches_its_cluster(
    cluster, kuberay, service, workers, cpu
):
    cluster.patch(service, {"spec": ray_service(workers, cpu)["spec"]})
    kuberay.run()
    cpus = [
        dig(pod["spec"]["containers"][0], "resources", "requests", "cpu") for pod in cluster.pods()
    ]
    assert sorted(cpus) == sorted(["1", *[cpu] * workers]) and len(kuberay.all("RayCluster")) == 1
    assert cluster.record(cluster.workload_of(service)).pod_sets[1].count == workers


def test_a_new_serve_configuration_and_the_same_manifest_disturb_nothing(cluster, kuberay, service):
    pods, written = cluster.pods(), len(cluster.writes())
    manifest = ray_service()["spec"] | {"serveConfigV2": "applications: [{name: new}]"}
    cluster.patch(service, {"spec": manifest})
    kuberay.run()
    assert cluster.pods() == pods and len(kuberay.made) == 1 and len(cluster.writes()) == written


def test_an_upgrade_that_fits_runs_both_clusters_and_is_charged_for_both(cluster, kuberay, service):
    kuberay.can_serve = False
    cluster.patch(service, NEW_RAY)
    kuberay.run()
    cluster.wait(3600)
    rival = cluster.workload_of(cluster.create(builders.job("rival")))
    assert len(kuberay.running()) == 6 and not cluster.record(rival).is_admitted
    cluster.delete(kuberay.all("RayCluster")[0])
    kuberay.run()
    assert cluster.record(rival).is_admitted


def test_an_upgrade_that_does_not_fit_replaces_the_old_cluster(cluster, kuberay, service):
    set_quota(cluster, spot=5)
    kuberay.can_serve = False
    cluster.patch(service, NEW_RAY)
    kuberay.run()
    (left,) = kuberay.all("RayCluster")
    assert left["spec"]["rayVersion"] == "2.52.0" and len(cluster.pods()) == 3
    assert "DeletedCluster" in cluster.event_reasons(service) and has_quota(cluster, service)


def test_a_cluster_that_the_service_does_not_name_costs_it_no_cluster(cluster, kuberay, service):
    set_quota(cluster, spot=3)
    kuberay.child(service, "stranger", service["spec"]["rayClusterConfig"])
    kuberay.run()
    assert len(kuberay.all("RayCluster")) == 2


def test_after_a_stop_in_an_upgrade_only_the_new_cluster_returns(cluster, kuberay, service):
    kuberay.can_serve = False
    cluster.patch(service, NEW_RAY)
    kuberay.run()
    workload = cluster.patch(cluster.workload_of(service), OFF)
    kuberay.run()
    assert not cluster.pods() and not has_quota(cluster, service)
    kuberay.can_serve = True
    cluster.patch(workload, ON)
    kuberay.run()
    assert [each["metadata"]["name"] for each in kuberay.all("RayCluster")] == kuberay.made[1:]
    assert len(cluster.pods()) == 3 and cluster.condition(workload, "PodsReady")[0] == "True"


def test_a_service_returns_in_another_queue_and_with_a_longer_limit(cluster, kuberay, service):
    cluster.queue("other", quotas={"fixed": {"cpu": 3}})
    cluster.patch(service, {"metadata": {"annotations": {"pykueue/paused": "true"}}})
    kuberay.run()
    labels = {PREFIX + "queue-name": "other", PREFIX + "max-exec-time-seconds": "900"}
    cluster.patch(service, {"metadata": {"labels": labels}})
    cluster.patch(service, {"metadata": {"annotations": {"pykueue/paused": None}}})
    kuberay.run()
    assert selectors(kuberay.running()) == [{"zone": "b"}] * 3
    assert labels.items() <= kuberay.all("RayCluster")[0]["metadata"]["labels"].items()


def test_its_own_suspend_flag_gives_the_quota_back(cluster, kuberay, service):
    workload = cluster.workload_of(service)
    cluster.patch(service, {"spec": {"suspend": True}})
    assert has_quota(cluster, service)
    kuberay.run()
    assert cluster.condition(workload, "QuotaReserved") == ("False", "OnHold")
    cluster.patch(service, {"spec": {"suspend": False}})
    kuberay.run()
    assert selectors(kuberay.running()) == [{"pool": "spot"}] * 3


def test_a_service_that_kuberay_has_given_up_on_keeps_no_quota(cluster):
    service = cluster.create(ray_service())
    cluster.patch(service, {"status": {"conditions": [TIMED_OUT]}})
    assert cluster.condition(cluster.workload_of(service), "QuotaReserved") == ("False", "OnHold")


def test_with_kuberay_down_the_pods_are_deleted_before_the_quota_goes(cluster, kuberay, service):
    cluster.patch(cluster.workload_of(service), OFF)
    cluster.wait(100)
    assert len(cluster.pods()) == 3 and has_quota(cluster, service)
    cluster.wait(60)
    assert not cluster.pods() and not has_quota(cluster, service)


@pytest.mark.parametrize("is_admitted", [True, False])
def test_the_redis_clean_up_of_a_deleted_service_runs(cluster, kuberay, service, is_admitted):
    cluster.create(builders.local_queue("default"))
    cluster.patch(cluster.workload_of(service), {"spec": {"active": is_admitted}})
    kuberay.run()
    being_deleted(cluster, service)
    ray = being_deleted(cluster, kuberay.all("RayCluster")[0])
    clean_up = cluster.create(job_of(ray, ray["spec"]["headGroupSpec"]["template"]))
    cluster.wait(300)
    assert cluster.get(clean_up) == clean_up and not clean_up["spec"].get("suspend")
    assert not cluster.workloads(clean_up) and has_quota(cluster, service) is is_admitted


def test_a_running_service_cannot_leave_its_queue(cluster, service):
    with pytest.raises(Refused, match="immutable while it runs"):
        cluster.patch(service, {"metadata": {"labels": {PREFIX + "queue-name": None}}})


def test_a_service_that_kueue_started_runs_on_and_can_be_stopped(cluster, kuberay, service):
    """Kueue keeps no record of what it injected, and adds no label for the job's UID."""
    config = clone(service["spec"]["rayClusterConfig"])
    for group in (config["headGroupSpec"], *config["workerGroupSpecs"]):
        group["template"]["metadata"]["labels"].pop("pykueue/job-uid")
    head = {"template": {"metadata": {"labels": {"pykueue/job-uid": None}}}}
    as_kueue = {
        "metadata": {"annotations": {"pykueue/added-at-start": None}},
        "spec": {"rayClusterConfig": config | {"headGroupSpec": head}},
    }
    written = len(cluster.writes())
    cluster.patch(service, as_kueue, webhooks=False)
    assert len(cluster.writes()) == written
    cluster.patch(cluster.workload_of(service), OFF)
    kuberay.run()
    assert "pool" not in str(cluster.get(service)["spec"]) and not has_quota(cluster, service)


def test_on_a_topology_an_upgrade_takes_the_nodes_of_the_old_cluster(cluster, kuberay):
    levels = [{"nodeLabel": "kubernetes.io/hostname"}]
    cluster.create(builders.obj(builders.KUEUE, "Topology", "hosts", spec={"levels": levels}))
    cluster.create(builders.flavor("placed", nodeLabels={"pool": "p"}, topologyName="hosts"))
    node = builders.obj("v1", "Node", "n", labels={"pool": "p", "kubernetes.io/hostname": "n"})
    ready = [{"type": "Ready", "status": "True"}]
    cluster.create(node | {"status": {"allocatable": {"cpu": 9, "pods": 9}, "conditions": ready}})
    set_quota(cluster, placed=9)
    service = cluster.create(ray_service())
    kuberay.run()
    cluster.patch(service, NEW_RAY)
    kuberay.run()
    (left,) = kuberay.all("RayCluster")
    assert left["spec"]["rayVersion"] == "2.52.0" and len(kuberay.running(left)) == 3


def test_a_plan_from_a_snapshot_preempts_a_service(cluster, service):
    preempting = builders.cluster_queue(
        quotas={"spot": {"cpu": 6}},
        preemption={"withinClusterQueue": "LowerPriority"},
    )
    cluster.patch(preempting, {"spec": preempting["spec"]})
    cluster.create(builders.priority_class("high", 9))
    urgent = builders.job("urgent", pods=6, labels={PREFIX + "priority-class": "high"})
    found = summary(plan(snapshot(cluster), urgent))
    assert found["evicts"] == ["rayservice/demo"] and "job/urgent" in found["starts"]


@pytest.mark.parametrize(
    "hold",
    [{"spec": {"suspend": True}}, {"status": {"conditions": [TIMED_OUT]}}],
    ids=["suspended", "timed out"],
)
def test_a_snapshot_keeps_why_a_service_is_on_hold(cluster, hold):
    cluster.patch(cluster.create(ray_service(workers=9)), hold)
    larger = builders.cluster_queue(quotas={"spot": {"cpu": 10}})
    assert summary(plan(snapshot(cluster), larger)) == {}
