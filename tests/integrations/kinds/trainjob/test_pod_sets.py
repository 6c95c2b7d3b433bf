"""The pod sets that a TrainJob gets from its runtime, and the TrainJobs that are refused."""

import pytest

from pykueue.api.objects import clone
from pykueue.core.requests import Read
from pykueue.core.view import Unwatched
from pykueue.integrations.kinds.trainjob.runtimes import CLUSTER_TRAINING_RUNTIME
from pykueue.integrations.kinds.trainjob.strategic_merge import strategically_merged
from tests import builders
from tests.builders import PREFIX, template
from tests.engine.harness import Refused
from tests.integrations.jobs.test_children import controlled
from tests.integrations.kinds.trainjob.operators import STEP, patch, runtime, stage, train_job

DATA = stage("dataset-initializer", "dataset-initializer", cpu=1, replicas=4)
HELPERS = stage("helper", None, cpu=1, replicas=3, job={"parallelism": 2, "completions": 1})
MPI = stage("launcher", cpu=1), stage(step=None)
AS_NODE = {"numNodes": 1, "mpi": {"runLauncherAsNode": True}}
THREE_CPUS = {"resourcesPerNode": {"requests": {"cpu": "3"}}}
SIZES = {
    "the runtime's": (runtime(), {}, {"node": (2, 2)}),
    "the job's": (runtime(), {"numNodes": 5} | THREE_CPUS, {"node": (5, 3)}),
    "no nodes": (runtime(), {"numNodes": 0}, {"node": (0, 2)}),
    "empty resources change nothing": (runtime(), {"resourcesPerNode": {}}, {"node": (2, 2)}),
    "a policy overrules the parallelism": (
        runtime(stage(job={"parallelism": 4}), policy={"torch": {}}),
        {},
        {"node": (1, 2)},
    ),
    "without a policy the parallelism counts": (
        runtime(stage(job={"parallelism": 4}), policy=False),
        {},
        {"node": (4, 2)},
    ),
    "without a policy the job's count still does": (
        runtime(policy=False),
        {"numNodes": 3},
        {"node": (3, 2)},
    ),
    "a step has one Job, and completions are ignored": (
        runtime(DATA, HELPERS, stage(replicas=2)),
        {"numNodes": 3} | THREE_CPUS,
        {"dataset-initializer": (1, 1), "helper": (6, 1), "node": (3, 3)},
    ),
    "zero replicas are one": (
        runtime(stage(), stage("helper", None, replicas=0)),
        {},
        {"node": (2, 2), "helper": (1, 2)},
    ),
    "only the first trainer gets the job's count": (
        runtime(stage(), stage("second")),
        {"numNodes": 3} | THREE_CPUS,
        {"node": (3, 3), "second": (2, 3)},
    ),
    "MPI's launcher gets the resources": (
        runtime(*MPI, policy={"numNodes": 1, "mpi": {}}),
        {"numNodes": 4} | THREE_CPUS,
        {"launcher": (1, 3), "node": (4, 2)},
    ),
    "MPI's launcher is one of the nodes": (
        runtime(*MPI, policy=AS_NODE),
        {"numNodes": 4} | THREE_CPUS,
        {"launcher": (1, 3), "node": (3, 3)},
    ),
    "MPI always has a worker": (
        runtime(*MPI, policy=AS_NODE),
        {"numNodes": 1},
        {"launcher": (1, 1), "node": (1, 2)},
    ),
    "the count of an MPI runtime goes to its launcher": (
        runtime(*MPI, policy={"numNodes": 3, "mpi": {}}),
        {},
        {"launcher": (3, 1), "node": (1, 2)},
    ),
}


@pytest.mark.parametrize(("made_from", "trainer", "sizes"), SIZES.values(), ids=SIZES)
def test_the_size_is_that_of_the_jobset_that_trainer_makes(cluster, made_from, trainer, sizes):
    job = cluster.create(clone(made_from), train_job(trainer=trainer))
    assert cluster.sizes(job) == sizes
    assert cluster.runs(job)


def test_a_patch_can_make_a_stage_the_trainer(cluster):
    promoted = patch({}, "helper", metadata={"labels": {STEP: "trainer"}})
    job = train_job(trainer={"numNodes": 5}, runtimePatches=[promoted])
    job = cluster.create(runtime(stage("helper", None)), job)
    assert cluster.sizes(job) == {"helper": (5, 2)}


def test_only_the_trainers_container_is_resized_and_sidecars_are_charged(cluster):
    pod = template(requests={"cpu": "2", "memory": "8Gi"})
    side = {"image": "log:1", "resources": {"requests": {"cpu": "1"}}}
    pod["spec"]["containers"].append(side | {"name": "metrics"})
    pod["spec"]["initContainers"] = [side | {"name": "proxy", "restartPolicy": "Always"}]
    own = {"resourcesPerNode": {"limits": {"cpu": "4"}}}
    job = cluster.create(runtime(stage(pod=pod)), train_job(trainer=own))
    (assignment,) = cluster.workload_of(job)["status"]["admission"]["podSetAssignments"]
    assert assignment["resourceUsage"] == {"cpu": "12"}


def test_the_containers_are_those_that_kueue_would_compare(cluster):
    pod = template()
    pod["spec"]["containers"][0]["env"] = [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]
    mount = {"name": "data", "mountPath": "/data"}
    job = train_job(
        trainer={"image": "mine:2", "command": ["train"], "env": [{"name": "A", "value": "2"}]},
        initializer={"dataset": {"storageUri": "s3://data", "secretRef": {"name": "key"}}},
        runtimePatches=[
            patch({"spec": {"containers": [{"name": "node", "volumeMounts": [mount]}]}})
        ],
    )
    job = cluster.create(runtime(clone(DATA), stage(pod=pod)), job)
    pod_sets = cluster.workload_of(job)["spec"]["podSets"]
    (data,), (node,) = (each["template"]["spec"]["containers"] for each in pod_sets)
    assert data["env"] == [{"name": "STORAGE_URI", "value": "s3://data"}]
    assert data["envFrom"] == [{"secretRef": {"name": "key"}}]
    assert (node["image"], node["command"], node["volumeMounts"]) == ("mine:2", ["train"], [mount])
    assert node["env"] == [{"name": "A", "value": "2"}, {"name": "B", "value": "1"}]


@pytest.mark.parametrize(
    ("before", "patched", "after"),
    [("abc", "b", "abc"), ("abc", "x", "xabc"), ("abc", "ca", "bca"), ("abc", "bx", "abxc")],
)
def test_a_patch_orders_a_merged_list_as_kubernetes_does(before, patched, after):
    old, change = ({"initContainers": [{"name": n} for n in each]} for each in (before, patched))
    result = strategically_merged(old, change)
    assert "".join(each["name"] for each in result["initContainers"]) == after


def test_patches_apply_in_order_and_an_empty_list_changes_nothing(cluster):
    first = {"nodeSelector": {"zone": "a", "disk": "ssd"}, "tolerations": [{"key": "first"}]}
    second = {"nodeSelector": {"zone": "b"}, "tolerations": []}
    changes = [patch({"spec": first}), patch({"spec": second}, manager="example.com/later")]
    made_from = runtime(stage(pod=template(tolerations=[{"key": "runtime"}])))
    job = cluster.create(made_from, train_job(runtimePatches=changes))
    spec = cluster.workload_of(job)["spec"]["podSets"][0]["template"]["spec"]
    assert spec["nodeSelector"] == {"zone": "b", "disk": "ssd"}
    assert spec["tolerations"] == [{"key": "first"}]


def test_pods_are_ranked_by_their_job_and_their_index(cluster):
    rack = patch(
        {"metadata": {"annotations": {PREFIX + "podset-required-topology": "rack"}}}, "helper"
    )
    job = cluster.create(runtime(clone(HELPERS)), train_job(runtimePatches=[rack]))
    assert cluster.workload_of(job)["spec"]["podSets"][0]["topologyRequest"] == {
        "required": "rack",
        "podIndexLabel": "batch.kubernetes.io/job-completion-index",
        "subGroupIndexLabel": "jobset.sigs.k8s.io/job-index",
        "subGroupCount": 3,
    }


def test_the_priority_class_is_the_runtimes(cluster):
    cluster.create(builders.obj("scheduling.k8s.io/v1", "PriorityClass", "high", value=7))
    job = cluster.create(runtime(stage(pod=template(priorityClassName="high"))), train_job())
    assert cluster.workload_of(job)["spec"]["priority"] == 7


TWO_LEVELS = {PREFIX + f"podset-{how}-topology": "rack" for how in ("required", "preferred")}
REFUSED = {
    "ClusterTrainingRuntime 'tf' does not exist": {"runtimeRef": {"name": "tf"}},
    " TrainingRuntime 'torch' does not": {
        "runtimeRef": {"name": "torch", "kind": "TrainingRuntime"}
    },
    "no other can be counted": {"runtimeRef": {"name": "torch", "apiGroup": "example.com"}},
    "runtimeRef.name": {"runtimeRef": None},
    "podTemplateOverrides: is not supported": {"podTemplateOverrides": [{"targetJobs": []}]},
    "numNodes: must be a whole number": {"trainer": {"numNodes": -1}},
    "runtimePatches: must be a list": {"runtimePatches": "none"},
    "wrong type": {"trainer": {"resourcesPerNode": ["cpu"]}},
    r"job\[node\]": {"runtimePatches": [patch({"metadata": {"annotations": TWO_LEVELS}})]},
}


@pytest.mark.parametrize(("message", "spec"), REFUSED.items(), ids=REFUSED)
def test_what_cannot_be_counted_is_refused_by_name(cluster, message, spec):
    cluster.create(runtime())
    with pytest.raises(Refused, match=message):
        cluster.create(train_job(**spec))
    assert "suspend" not in cluster.create(train_job(queue=None, **spec))["spec"]


def review(cluster, job, fetched):
    return cluster.engine.review("TrainJob", "trainer.kubeflow.org", job, None, False, fetched)


def test_a_job_is_refused_if_its_crd_has_pruned_the_patches(cluster):
    cluster.create(runtime())
    (fault,) = review(cluster, train_job(suspend=True), {}).faults
    assert "Trainer has from version 2.2" in fault.message


def test_a_runtime_that_the_watch_has_not_shown_is_read(cluster):
    job = train_job(suspend=True, runtimePatches=[{"manager": PREFIX + "manager"}])
    read = review(cluster, job, {})
    assert read == Read(CLUSTER_TRAINING_RUNTIME, "", "torch")
    assert not review(cluster, job, {read: runtime()}).faults


@pytest.mark.parametrize("cause", Unwatched)
def test_a_job_waits_for_runtimes_that_are_not_watched(cluster, cause):
    cluster.engine.set_unwatched(CLUSTER_TRAINING_RUNTIME, cause)
    job = cluster.create(train_job())
    assert not cluster.runs(job) and not cluster.workloads()
    assert "could not be listed" in cluster.api.events[-1]["message"]
    cluster.engine.set_unwatched(CLUSTER_TRAINING_RUNTIME, None)
    cluster.create(runtime())
    assert cluster.runs(job)


def test_a_job_that_names_a_trainjob_as_its_owner_is_queued_itself(cluster):
    parent = cluster.create(runtime(), train_job())
    child = cluster.create(controlled(builders.job(), parent))
    assert len(cluster.workloads(child)) == 1
