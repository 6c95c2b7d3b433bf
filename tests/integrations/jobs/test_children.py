"""Jobs that other jobs have made."""

import pytest

from pykueue.api.objects import clone, dig
from pykueue.api.times import format_time
from pykueue.integrations.registry import built_in_frameworks
from tests import builders
from tests.builders import PREFIX, queued, template
from tests.engine.harness import Cluster
from tests.integrations.jobs.operators import acknowledge_stop, show, suspended
from tests.integrations.kinds.test_kinds import jobset, mpijob, raycluster, rayjob

ON, OFF = {"spec": {"active": True}}, {"spec": {"active": False}}
SPOT = {"key": "spot", "operator": "Exists"}
QUOTA = {"cpu": 100, "memory": "9Gi"}


@pytest.fixture
def cluster():
    cluster = Cluster(frameworks=tuple(built_in_frameworks()))
    cluster.create(builders.flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[SPOT]))
    cluster.create(builders.flavor("fixed", nodeLabels={"zone": "b"}))
    cluster.queue(quotas={"spot": QUOTA, "fixed": QUOTA})
    return cluster


def controlled(child, parent):
    owner = {field: parent[field] for field in ("apiVersion", "kind")}
    owner |= {field: parent["metadata"][field] for field in ("name", "uid")}
    child["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return child


def job_of(parent, pod, name="child", labels=None, **spec):
    job = queued("batch/v1", "Job", name, None, template=clone(pod), **spec)
    job["metadata"]["labels"] = labels or {}
    return controlled(job, parent)


def cluster_of(ray):
    spec = clone(ray["spec"]["rayClusterSpec"])
    return controlled(queued("ray.io/v1", "RayCluster", "child", "main", **spec), ray)


def first_stage(job):
    return job["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]


def launcher(job):
    return job["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]


def close_spot(cluster):
    queue = builders.cluster_queue(quotas={"fixed": QUOTA})
    cluster.patch(queue, {"spec": {"resourceGroups": queue["spec"]["resourceGroups"]}})


@pytest.mark.parametrize(("make", "part"), [(jobset, first_stage), (mpijob, launcher)])
def test_a_parent_starts_on_another_flavor_once_its_job_has_lost_the_old_one(cluster, make, part):
    parent = cluster.create(make())
    workload, pod = cluster.workload_of(parent), clone(part(parent))
    own = {"alpha.jobset.sigs.k8s.io/namespaced-job": "x"}
    pod["spec"]["nodeSelector"] |= own
    pod["spec"]["tolerations"].append({"key": "gpu"})
    pod["spec"]["schedulingGates"] = [{"name": PREFIX + "topology"}, {"name": "other"}]
    child = cluster.create(job_of(parent, pod))
    assert not suspended(child) and len(cluster.workloads()) == 1
    show(cluster, child, None, startTime="2027-01-01T00:00:00Z")

    cluster.patch(workload, OFF)
    assert suspended(cluster.get(child))
    show(cluster, parent, "Suspended")
    close_spot(cluster)
    cluster.patch(workload, ON)
    assert cluster.record(workload).is_admitted and "zone" not in str(cluster.get(parent)["spec"])
    assert "WaitingForChildren" in cluster.event_reasons(parent)

    left = acknowledge_stop(cluster, child)["spec"]["template"]
    assert left["spec"]["nodeSelector"] == own and left["spec"]["tolerations"] == [{"key": "gpu"}]
    assert left["spec"]["schedulingGates"] == [{"name": "other"}]
    assert list(left["metadata"]["labels"]) == [PREFIX + "podset"]
    assert not left["metadata"].get("annotations")
    assert part(cluster.get(parent))["spec"]["nodeSelector"] == {"zone": "b"}
    assert suspended(cluster.get(child))  # its operator resumes it, when its turn has come


@pytest.mark.parametrize(
    "stop", [OFF, {"metadata": {"annotations": {"pykueue/paused": "true"}}}], ids=["off", "paused"]
)
def test_an_interactive_rayjob_stops_and_runs_again_on_another_flavor(cluster, stop):
    job = cluster.create(rayjob(submissionMode="InteractiveMode"))
    workload, child = cluster.workload_of(job), cluster.create(cluster_of(job))
    cluster.patch(job, {"status": {"jobDeploymentStatus": "Waiting"}})
    cluster.patch(workload if stop is OFF else job, stop)
    assert cluster.get(child)["spec"]["suspend"] and "Suspended" in cluster.event_reasons(child)
    assert cluster.get(job)["status"]["jobDeploymentStatus"] == "Suspending"
    cluster.wait(30)
    assert not cluster.record(workload).has_quota_reservation

    close_spot(cluster)
    cluster.patch(workload, ON)
    cluster.patch(job, {"metadata": {"annotations": {"pykueue/paused": None}}})
    child = cluster.get(child)
    head = child["spec"]["headGroupSpec"]["template"]["spec"]
    assert not child["spec"]["suspend"] and not child["metadata"].get("annotations")
    assert head["nodeSelector"] == {"zone": "b"} and "tolerations" not in head


def test_a_child_that_someone_else_has_suspended_is_not_resumed(cluster):
    job = cluster.create(rayjob())
    child = cluster.patch(cluster.create(cluster_of(job)), {"spec": {"suspend": True}})
    cluster.patch(cluster.workload_of(job), OFF)
    cluster.wait(30)
    cluster.patch(cluster.workload_of(job), ON)
    assert not cluster.get(job)["spec"]["suspend"] and cluster.get(child)["spec"]["suspend"]


def failed_mpijob(cluster):
    job = cluster.create(mpijob())
    child = cluster.create(job_of(job, launcher(job)))
    return show(cluster, job, "Failed"), child


def test_a_failed_jobs_launcher_is_left_alone_and_is_charged_between_its_pods_too(cluster):
    job, child = failed_mpijob(cluster)
    cluster.wait(3600)
    assert (
        cluster.get(child) == child
        and cluster.record(cluster.workload_of(job)).has_quota_reservation
    )
    show(cluster, child, "Failed")
    assert cluster.condition(cluster.workload_of(job), "Finished") == ("True", "Failed")


def test_a_worker_that_the_operator_would_make_again_is_not_deleted(cluster):
    job, child = failed_mpijob(cluster)
    worker = job["spec"]["mpiReplicaSpecs"]["Worker"]["template"]
    assert cluster.create(pod_of(job, worker), webhooks=False)
    show(cluster, child, "Failed")
    assert not cluster.pods()


def test_at_an_eviction_it_is_failed_since_its_operator_would_resume_it(cluster):
    job, child = failed_mpijob(cluster)
    cluster.patch(cluster.workload_of(job), OFF)
    child = cluster.get(child)
    assert child["spec"]["activeDeadlineSeconds"] == 1 and not suspended(child)
    show(cluster, child, "Failed")
    assert cluster.record(cluster.workload_of(job)).is_finished


def test_an_ended_rayjobs_cluster_goes_early_only_if_its_quota_is_wanted(cluster):
    job = cluster.create(rayjob(ttlSecondsAfterFinished=9000))
    child = cluster.create(cluster_of(job))
    pod = queued("v1", "Pod", "head", None) | clone(child["spec"]["headGroupSpec"]["template"])
    pod["metadata"] |= {"name": "head", "namespace": "team"}
    cluster.create(controlled(pod, child), webhooks=False)
    cluster.patch(job, {"status": {"jobDeploymentStatus": "Failed"}})
    cluster.wait(3600)
    assert (
        cluster.get(child) == child
        and cluster.record(cluster.workload_of(job)).has_quota_reservation
    )
    cluster.patch(cluster.workload_of(job), OFF)
    assert cluster.get(job)["spec"]["ttlSecondsAfterFinished"] == 0
    assert cluster.get(child)["spec"]["suspend"] and not cluster.pods()


@pytest.mark.parametrize(
    ("spec", "seconds"),
    [({}, 10), ({"ttlSecondsAfterFinished": 300}, 310), ({"deletionStrategy": {}}, None)],
)
def test_an_ended_rayjobs_cluster_is_stopped_if_kuberay_does_not_delete_it(cluster, spec, seconds):
    job = cluster.create(rayjob(**spec))
    child = cluster.create(cluster_of(job))
    cluster.create(pod_of(child, child["spec"]["headGroupSpec"]["template"]), webhooks=False)
    ended = {"jobDeploymentStatus": "Complete", "endTime": format_time(cluster.now)}
    cluster.patch(job, {"status": ended})
    cluster.wait((seconds or 3600) - 1)
    assert cluster.pods() and cluster.get(child) == child
    cluster.wait(1)
    is_stopped = cluster.get(child)["spec"].get("suspend") and not cluster.pods()
    assert cluster.record(cluster.workload_of(job)).is_finished == bool(is_stopped) == bool(seconds)


def being_deleted(cluster, obj):
    cluster.patch(obj, {"metadata": {"finalizers": ["ray.io/redis"]}})
    cluster.delete(obj)
    return cluster.get(obj)


@pytest.mark.parametrize("make", [raycluster, rayjob])
def test_a_clean_up_job_runs_though_nothing_is_admitted_and_after_its_owner_is_gone(cluster, make):
    cluster.create(builders.local_queue("default"))
    top = cluster.create(make())
    ray = top if make is raycluster else cluster.create(cluster_of(top))
    cluster.patch(cluster.workload_of(top), OFF)
    cluster.wait(30)
    child = cluster.create(job_of(being_deleted(cluster, ray), template()))
    cluster.wait(300)
    cluster.patch(ray, {"metadata": {"finalizers": None}}, webhooks=False)
    assert not cluster.get(ray)
    assert cluster.get(child) == child and not suspended(child) and not cluster.workloads(child)


@pytest.mark.parametrize(("cpu", "seconds"), [("500", 0), ("1", 600)])
def test_a_job_that_names_an_ended_owner_is_limited_in_size_and_time(cluster, cpu, seconds):
    parent = show(cluster, cluster.create(jobset()), "Completed")
    child = cluster.create(job_of(parent, template(cpu)))
    assert ("activeDeadlineSeconds" in child["spec"]) is (seconds == 0)
    cluster.wait(seconds)
    assert cluster.get(child)["spec"]["activeDeadlineSeconds"] == 1


def test_the_jobs_that_name_an_ended_owner_share_one_allowance(cluster):
    parent = show(cluster, cluster.create(jobset()), "Completed")
    cluster.wait(1)
    jobs = [cluster.create(job_of(parent, template(), name)) for name in "abc"]
    assert ["activeDeadlineSeconds" in job["spec"] for job in jobs] == [False, False, True]


def test_the_allowance_has_no_devices_that_the_owner_was_not_admitted_for(cluster):
    parent = show(cluster, cluster.create(jobset()), "Completed")
    pod = template(resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "eight"}])
    assert cluster.create(job_of(parent, pod))["spec"]["activeDeadlineSeconds"] == 1


def test_an_owner_that_was_never_admitted_lends_its_size_to_no_child(cluster):
    parent = cluster.create(raycluster(headGroupSpec={"template": template("500")}))
    child = cluster.create(job_of(being_deleted(cluster, parent), template("500")))
    assert child["spec"]["activeDeadlineSeconds"] == 1


def test_a_jobset_does_not_wait_for_an_index_that_has_failed_for_good(cluster):
    job = cluster.create(jobset())
    statuses = [{"name": "a", "ready": 1}, {"name": "b", "ready": 1}]
    cluster.patch(job, {"status": {"replicatedJobsStatus": statuses}})
    labels = {"jobset.sigs.k8s.io/replicatedjob-name": "b"}
    size = {"parallelism": 5, "completions": 3, "completionMode": "Indexed"}
    whole, short = (cluster.create(job_of(job, template(), n, labels, **size)) for n in "xy")
    show(cluster, whole, None, ready=3)
    show(cluster, short, None, ready=2)
    assert not cluster.record(cluster.workload_of(job)).is_true("PodsReady")
    show(cluster, short, None, failedIndexes="1")
    assert cluster.record(cluster.workload_of(job)).is_true("PodsReady")


# Chains of owners


def without(*frameworks, **settings):
    kept = tuple(built_in_frameworks().difference(frameworks))
    cluster = Cluster(frameworks=kept, **settings)
    cluster.queue(quotas={"default": QUOTA})
    cluster.create(builders.local_queue("default"))
    return cluster


def unread(api, kind, name="inner"):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, "uid": name}}


def pod_of(parent, pod):
    obj = queued("v1", "Pod", "pod", None, **pod["spec"])
    obj["metadata"] |= clone(pod["metadata"])
    return controlled(obj, parent)


def is_queued(cluster, obj):
    made = cluster.create(obj)
    return bool(cluster.workloads(made)) or PREFIX + "queue-name" in made["metadata"]["labels"]


@pytest.mark.parametrize("every_job", [False, True])
@pytest.mark.parametrize("known_by", ["its name", "its template"])
def test_a_wrapped_jobsets_job_is_a_child_though_jobsets_are_not_queued(every_job, known_by):
    cluster = without("jobset.x-k8s.io/jobset", manage_jobs_without_queue_name=every_job)
    path = "template.spec.replicatedJobs[0].template.spec.template"
    component = {"template": jobset(), "podSets": [{"path": path, "replicas": 1}]}
    api = "workload.codeflare.dev/v1beta2"
    wrapper = cluster.create(queued(api, "AppWrapper", "outer", "main", components=[component]))
    pod, name = template(), "demo"
    if known_by == "its template":
        (info,) = wrapper["spec"]["components"][0]["podSetInfos"]
        pod["metadata"], name = {field: info[field] for field in ("labels", "annotations")}, "other"
    child = job_of(unread("jobset.x-k8s.io/v1alpha2", "JobSet", name), pod)
    assert not is_queued(cluster, child) and not suspended(cluster.get(child))
    assert not is_queued(cluster, pod_of(cluster.get(child), pod))
    if known_by == "its template":
        cluster.patch(cluster.workload_of(wrapper), OFF)
        assert suspended(cluster.get(child))


def test_the_pods_of_a_kind_that_is_not_queued_belong_to_the_job_above_it():
    cluster = without("batch/job", "ray.io/raycluster")
    pod = first_stage(cluster.create(jobset()))
    assert not is_queued(cluster, pod_of(unread("batch/v1", "Job"), pod))
    cluster.delete(cluster.pods()[0])
    assert is_queued(cluster, pod_of(unread("ray.io/v1", "RayCluster"), pod))  # not a JobSet's


CHILDLESS = {
    "Job": builders.job(),
    "PyTorchJob": builders.pytorchjob(),
    "StatefulSet": queued("apps/v1", "StatefulSet", "web", "main", template=template()),
    "Pod": queued("v1", "Pod", "solo", "main", **template()["spec"]),
    "RayJob without a cluster": rayjob(rayClusterSpec=None, clusterSelector={"a": "b"}),
}


@pytest.mark.parametrize("parent", CHILDLESS.values(), ids=CHILDLESS)
def test_a_job_that_names_an_owner_whose_quota_covers_no_jobs_is_queued_itself(parent):
    cluster = without()
    child = cluster.create(job_of(cluster.create(parent), template("500")))
    assert suspended(child) and cluster.workloads(child)


def test_a_job_that_names_a_made_up_owner_is_queued_itself():
    cluster = without()
    cluster.create(jobset())
    child = cluster.create(job_of(unread("jobset.x-k8s.io/v1alpha2", "JobSet", "demo"), template()))
    assert cluster.workloads(child)


def test_a_job_that_is_given_an_owner_later_keeps_to_its_own_workload():
    cluster = without()
    parent, job = cluster.create(jobset()), cluster.create(builders.job(pod=template("500")))
    owners = controlled(clone(job), parent)["metadata"]["ownerReferences"]
    job = cluster.patch(job, {"metadata": {"ownerReferences": owners}}, webhooks=False)
    assert suspended(cluster.patch(job, {"spec": {"suspend": False}}, webhooks=False))


def test_a_job_made_by_an_owner_that_is_not_queued_gets_no_default_queue(cluster):
    parent = jobset()
    parent["metadata"]["labels"] = {}
    parent = cluster.create(parent)
    cluster.create(builders.local_queue("default"))
    child = cluster.create(job_of(parent, template()))
    assert not dig(child, "metadata", "labels") and not suspended(child)
    assert not cluster.workloads()
