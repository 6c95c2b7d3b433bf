"""Elastic RayClusters, RayJobs and RayServices, against a model of KubeRay."""

import pytest

from pykueue.api.objects import clone, merged
from pykueue.api.quantity import format_amounts
from pykueue.integrations.registry import built_in_frameworks
from tests import builders
from tests.builders import PREFIX, queued, template
from tests.engine.harness import Cluster, Refused
from tests.integrations.jobs.running_jobs import controlled_by
from tests.integrations.jobs.test_children import being_deleted, job_of
from tests.integrations.kinds.kuberay import KubeRay

ON, OFF = {"spec": {"active": True}}, {"spec": {"active": False}}
ELASTIC, GATE = {PREFIX + "elastic-job": "true"}, {"name": PREFIX + "elastic-job"}
KINDS = "RayCluster", "RayJob", "RayService"
each_kind = pytest.mark.parametrize("kind", KINDS)
each_parent = pytest.mark.parametrize("kind", KINDS[1:])


def elastic(kind, *workers, mode="HTTPMode", **fields):
    """A job with the groups g0, g1 and so on. The head and its autoscaler take one CPU."""
    groups = [
        {"groupName": f"g{index}", "replicas": count, "maxReplicas": 20, "template": template()}
        for index, count in enumerate(workers or (1,))
    ]
    config = {"headGroupSpec": {"template": template("500m")}, "workerGroupSpecs": groups}
    config |= {"enableInTreeAutoscaling": True} | fields
    job = {"rayClusterSpec": config, "shutdownAfterJobFinishes": True, "submissionMode": mode}
    spec = {"RayCluster": config, "RayJob": job, "RayService": {"rayClusterConfig": config}}[kind]
    return queued("ray.io/v1", kind, "demo", "main", annotations=ELASTIC, **spec)


class Site:
    """A queue of six CPUs, with KubeRay and the autoscaler."""

    def __init__(self, frameworks=None):
        self.cluster = Cluster(frameworks=frameworks or tuple(built_in_frameworks()))
        self.cluster.create(builders.flavor(nodeLabels={"pool": "a"}))
        self.cluster.queue(quotas={"default": {"cpu": 6, "memory": "9Gi"}})
        self.kuberay = KubeRay(self.cluster)

    def start(self, job):
        self.job = self.cluster.create(job)
        self.run()
        return self.job

    def run(self):
        job, clusters = self.cluster.get(self.job), self.kuberay.all("RayCluster")
        if job["kind"] == "RayJob" and job["spec"]["suspend"]:
            for each in (*clusters, *self.cluster.pods()):
                self.cluster.delete(each)
            self.cluster.patch(job, {"status": {"jobDeploymentStatus": "Suspended"}})
        elif job["kind"] == "RayJob" and not clusters:
            self.cluster.patch(job, {"status": {"jobDeploymentStatus": "Running"}})
            self.kuberay.child(job, "child", job["spec"]["rayClusterSpec"])
        self.kuberay.run()

    @property
    def ray(self):
        return self.kuberay.all("RayCluster")[0]

    def scale(self, *changes):
        """Edit the groups of the first cluster. A number stands for a change of `replicas`."""
        groups = clone(self.ray["spec"]["workerGroupSpecs"])
        for group, change in zip(groups, changes, strict=False):
            group |= change if isinstance(change, dict) else {"replicas": change}
        self.cluster.patch(self.ray, {"spec": {"workerGroupSpecs": groups}})
        self.run()

    def remove_workers(self, group, count):
        """Return the change to a group by which the autoscaler removes that many of its pods."""
        pods = [pod["metadata"]["name"] for pod in self.cluster.pods()]
        names = [name for name in pods if f"-{group}-" in name]
        return {"replicas": len(names) - count, "scaleStrategy": {"workersToDelete": names[:count]}}

    def slices(self):
        records = map(self.cluster.record, self.cluster.workloads(self.job))
        return sorted((wl for wl in records if not wl.is_finished), key=lambda wl: not wl.admission)

    def sizes(self):
        """Return each unfinished slice's counts, and whether it has quota."""
        return [([p.count for p in wl.pod_sets], wl.has_quota_reservation) for wl in self.slices()]

    def pods(self):
        return len(self.kuberay.running()), len(self.kuberay.gated())

    def edit_slice(self, patch):
        name = self.slices()[0].meta.name
        stored = next(wl for wl in self.cluster.workloads() if wl["metadata"]["name"] == name)
        self.cluster.patch(stored, patch)
        self.run()


@pytest.fixture
def site():
    return Site()


@each_kind
def test_it_grows_as_far_as_the_quota_goes_and_shrinks_again(site, kind):
    site.start(elastic(kind))
    first = site.cluster.pods()
    site.scale(5)
    assert site.sizes() == [([1, 5], True)] and site.pods() == (6, 0)
    site.scale(7)
    assert site.sizes() == [([1, 5], True), ([1, 7], False)] and site.pods() == (6, 2)
    assert all(pod in site.cluster.pods() for pod in first)
    site.scale(site.remove_workers("g0", 5))
    assert site.sizes() == [([1, 2], True)] and site.pods() == (3, 0)
    assert all(wl in site.cluster.workloads(site.job) for wl in site.cluster.workloads())


@each_kind
def test_workers_keep_their_quota_until_the_autoscaler_has_named_them(site, kind):
    site.start(elastic(kind, 4))
    site.scale(1)
    assert site.sizes() == [([1, 4], True)]
    site.scale(site.remove_workers("g0", 3))
    assert site.sizes() == [([1, 1], True)]


@each_kind
def test_one_group_grows_into_what_another_gives_up(site, kind):
    site.start(elastic(kind, 4, 1))
    site.scale(1, 4)
    assert site.sizes() == [([1, 4, 1], True), ([1, 4, 4], False)] and site.pods() == (6, 3)
    site.scale(site.remove_workers("g0", 3))
    assert site.sizes() == [([1, 1, 4], True)] and site.pods() == (6, 0)


@each_kind
def test_a_group_grows_from_nothing_on_its_flavor(site, kind):
    site.start(elastic(kind, 0))
    site.scale(2)
    assert site.sizes() == [([1, 2], True)]
    assert [pod["spec"]["nodeSelector"] for pod in site.kuberay.running()] == [{"pool": "a"}] * 3


GROUPS = {
    "hosts": ({"replicas": 2, "numOfHosts": 2}, 4),
    "a minimum": ({"minReplicas": 3}, 3),
    "a maximum": ({"replicas": 9, "maxReplicas": 2}, 2),
    "suspended": ({"suspend": True}, 0),
    "a bad count": ({"replicas": -1}, 0),
}


@each_parent
@pytest.mark.parametrize(("change", "pods"), GROUPS.values(), ids=GROUPS)
def test_a_childs_group_counts_as_kuberay_runs_it(site, kind, change, pods):
    site.start(elastic(kind))
    group = site.ray["spec"]["workerGroupSpecs"][0] | change
    site.cluster.patch(site.ray, {"spec": {"workerGroupSpecs": [group]}})
    site.cluster.delete(site.cluster.pods()[-1])
    assert site.sizes() == [([1, pods], True)]


def test_a_group_that_is_copied_in_the_child_takes_the_slots_of_its_original(site):
    site.start(elastic("RayJob", 2))
    (group,) = site.ray["spec"]["workerGroupSpecs"]
    copy = group | {"groupName": "copy", "replicas": 4}
    site.cluster.patch(site.ray, {"spec": {"workerGroupSpecs": [group, copy]}})
    site.run()
    assert site.sizes() == [([1, 2], True), ([1, 6], False)] and site.pods() == (3, 4)


@pytest.mark.parametrize("kind", ["RayCluster", "RayService"])
@pytest.mark.parametrize("groups", [(1,), (1, 1, 2)])
def test_to_add_or_remove_a_group_queues_the_job_again(site, kind, groups):
    job = site.start(elastic(kind, 1, 1))
    site.cluster.patch(job, {"spec": elastic(kind, *groups)["spec"]})
    site.run()
    assert site.sizes() == [([1, *groups], True)] and site.pods() == (1 + sum(groups), 0)


@pytest.mark.parametrize(("kind", "size"), list(zip(KINDS, (4, 1, 1), strict=True)))
def test_a_cluster_returns_at_its_size_and_a_parent_at_that_of_its_spec(site, kind, size):
    site.start(elastic(kind))
    site.scale(4)
    site.edit_slice(OFF)
    assert site.sizes() == [([1, size], False)] and site.pods() == (0, 0)
    site.edit_slice(ON)
    assert site.sizes() == [([1, size], True)] and site.pods() == (1 + size, 0)
    site.scale(5)
    assert site.pods() == (6, 0)


@each_kind
def test_a_waiting_job_is_charged_its_new_requests(site, kind):
    job = site.start(elastic(kind, 9))
    larger = elastic(kind, 1, autoscalerOptions={"resources": {"requests": {"cpu": "3"}}})
    site.cluster.patch(job, {"spec": larger["spec"]})
    assert site.slices()[0].quota_usage() == {("default", "cpu"): 4500}


HEADS = {
    "the default": ({}, {"cpu": "1", "memory": "512Mi"}),
    "only limits": ({"resources": {"limits": {"cpu": "2"}}}, {"cpu": "2500m"}),
    "nothing": ({"resources": {}}, {"cpu": "500m"}),
}


@each_kind
@pytest.mark.parametrize(("options", "charge"), HEADS.values(), ids=HEADS)
def test_the_head_is_charged_for_the_autoscaler(site, kind, options, charge):
    site.start(elastic(kind, autoscalerOptions=options))
    assert format_amounts(site.slices()[0].admission.assignments[0].usage) == charge


@each_kind
def test_only_an_elastic_job_may_autoscale(site, kind):
    job = merged(elastic(kind), {"metadata": {"annotations": None}})
    with pytest.raises(Refused, match=r"enableInTreeAutoscaling.*elastic-job"):
        site.cluster.create(job)


def test_an_elastic_rayjob_is_refused_if_its_cluster_could_not_be_seen():
    with pytest.raises(Refused, match=r"needs ray\.io/raycluster"):
        Site(frameworks=("ray.io/rayjob",)).cluster.create(elastic("RayJob"))


def test_a_waiting_rayjob_has_no_gate(site):
    assert "schedulingGates" not in str(site.start(elastic("RayJob", 9))["spec"])


def test_a_rayjobs_submitter_keeps_its_slot_as_the_cluster_grows(site):
    job = site.start(elastic("RayJob", mode="K8sJobMode"))
    pod = job["spec"]["submitterPodTemplate"]
    submitter = site.cluster.create(job_of(job, pod, "submit"))
    site.scale(3)
    made = site.cluster.create(pod_of(submitter, pod), webhooks=False)
    assert site.sizes() == [([1, 3, 1], True)] and not made["spec"].get("schedulingGates")


def pod_of(job, pod):
    metadata = {"name": "pod", "namespace": builders.NAMESPACE}
    metadata["ownerReferences"] = controlled_by(job)
    return merged(clone(pod), {"apiVersion": "v1", "kind": "Pod", "metadata": metadata})


def test_a_rayjob_that_kueue_started_and_grew_goes_on_growing(site):
    """Kueue gates only the cluster, and notes the cluster's size on the RayJob."""
    site.start(elastic("RayJob"))
    site.scale(3)
    spec = clone(site.cluster.get(site.job)["spec"]["rayClusterSpec"])
    spec["headGroupSpec"]["template"]["spec"]["schedulingGates"] = None
    del spec["workerGroupSpecs"][0]["template"]["spec"]["schedulingGates"]
    notes = {
        "pykueue/added-at-start": None,
        PREFIX + "raycluster-podset-replica-sizes": '[{"name":"g0","count":3}]',
        PREFIX + "raycluster-generation": "2",
    }
    written = len(site.cluster.writes())
    as_kueue = {"metadata": {"annotations": notes}, "spec": {"rayClusterSpec": spec}}
    site.cluster.patch(site.job, as_kueue, webhooks=False)
    assert len(site.cluster.writes()) == written
    for each in (site.ray, *site.cluster.pods()):  # KubeRay tries again, with a new cluster.
        site.cluster.delete(each)
    site.run()
    site.scale(7)
    assert site.sizes() == [([1, 1], True), ([1, 7], False)] and site.pods() == (2, 6)


def new_image(site):
    config = clone(site.cluster.get(site.job)["spec"]["rayClusterConfig"])
    config["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["image"] = "next"
    site.cluster.patch(site.job, {"spec": {"rayClusterConfig": config}})
    site.run()


def test_a_services_upgrade_gets_quota_for_its_second_cluster_and_gives_it_back(site):
    site.start(elastic("RayService", 2))
    old = site.cluster.pods()
    new_image(site)
    assert site.sizes() == [([2, 4], True)] and site.pods() == (6, 0)
    assert all(pod in site.cluster.pods() for pod in old)
    site.cluster.delete(site.ray)
    site.run()
    assert site.sizes() == [([1, 2], True)] and site.pods() == (3, 0)


def test_without_that_quota_the_old_cluster_serves_on_and_the_new_one_waits(site):
    site.start(elastic("RayService", 3))
    old = site.cluster.pods()
    new_image(site)
    site.cluster.wait(7200)
    assert site.sizes() == [([1, 3], True), ([2, 6], False)]
    assert site.kuberay.running() == old and site.pods() == (4, 4)


@each_kind
@pytest.mark.parametrize("is_active", [True, False])
def test_the_pod_that_cleans_up_redis_passes_the_gate(site, kind, is_active):
    site.start(elastic(kind, gcsFaultToleranceOptions={}))
    site.cluster.patch(site.ray, {"metadata": {"finalizers": ["ray.io/redis"]}})
    site.cluster.patch(site.cluster.workloads()[0], {"spec": {"active": is_active}})
    for pod in site.cluster.pods():
        site.cluster.delete(pod)
    ray = being_deleted(site.cluster, site.ray)
    head = ray["spec"]["headGroupSpec"]["template"]
    assert GATE in head["spec"]["schedulingGates"]
    clean_up = site.cluster.create(job_of(ray, head))
    pod = site.cluster.create(pod_of(clean_up, head), webhooks=False)
    assert not pod["spec"].get("schedulingGates")


def test_gated_pods_that_kuberay_leaves_behind_keep_no_quota_for_long():
    site = Site()
    cluster, ray = site.cluster, site.start(elastic("RayCluster"))
    site.scale(9)
    (running,) = (w for w in cluster.workloads(ray) if cluster.record(w).is_admitted)
    cluster.patch(running, OFF)
    for pod in cluster.pods():
        if GATE not in (pod["spec"].get("schedulingGates") or ()):
            cluster.delete(pod)
    cluster.patch(ray, {"status": {"state": "suspended"}})
    assert len(cluster.pods()) == 8
    cluster.wait(5)
    assert not cluster.pods() and not cluster.record(running).has_quota_reservation
