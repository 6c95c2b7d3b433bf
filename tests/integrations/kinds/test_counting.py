"""Pods are counted, and waited for, as each operator makes them."""

import pytest

from pykueue.integrations.kinds.catalog import built_in_kinds
from pykueue.integrations.registry import built_in_frameworks
from pykueue.planning.object_pruner import ObjectPruner
from tests.builders import queued, template
from tests.engine.harness import Cluster, Refused
from tests.integrations.kinds.test_kinds import jobset, kubeflow, raycluster, rayjob

KINDS = {kind.api.name: kind for kind in built_in_kinds()}


@pytest.fixture
def cluster():
    cluster = Cluster(frameworks=tuple(built_in_frameworks()))
    cluster.queue(quotas={"default": {"cpu": 100, "memory": "9Gi"}})
    return cluster


def counts(cluster, job):
    """They are the same in a snapshot."""
    workload = cluster.record(cluster.workload_of(cluster.create(job)))
    charged = {each.name: each.count for each in workload.admission.assignments}
    kept, _ = ObjectPruner(cluster.engine.settings).prune(cluster.get(job))
    assert {role.name: role.count for role in KINDS[job["kind"]].roles(kept)} == charged
    return charged


def with_group(job, **group):
    spec = job["spec"].get("rayClusterSpec", job["spec"])
    spec["workerGroupSpecs"] = [{"groupName": "g", "template": template()} | group]
    return job


GROUPS = {
    "below its minimum": ({"replicas": 1, "minReplicas": 3, "maxReplicas": 5}, 3),
    "above its maximum": ({"replicas": 9, "maxReplicas": 2}, 2),
    "only a minimum": ({"minReplicas": 2, "numOfHosts": 3}, 6),
    "no size": ({}, 0),
    "no hosts": ({"replicas": 2, "numOfHosts": 0}, 2),
    "suspended": ({"replicas": 2, "minReplicas": 2, "suspend": True}, 0),
}


@pytest.mark.parametrize("make", [raycluster, rayjob])
@pytest.mark.parametrize(("group", "pods"), GROUPS.values(), ids=GROUPS)
def test_a_ray_worker_group(cluster, make, group, pods):
    assert counts(cluster, with_group(make(), **group))["g"] == pods


def test_a_ray_worker_group_that_is_resumed_needs_a_new_admission(cluster):
    job = cluster.create(with_group(raycluster(), replicas=500, suspend=True))
    (group,) = job["spec"]["workerGroupSpecs"]
    job = cluster.patch(job, {"spec": {"workerGroupSpecs": [group | {"suspend": False}]}})
    assert job["spec"]["suspend"]


def wrapping(job, path, replicas):
    component = {"template": job, "podSets": [{"path": path, "replicas": replicas}]}
    api = "workload.codeflare.dev/v1beta2"
    return queued(api, "AppWrapper", "demo", "main", components=[component])


def test_a_wrapped_job_is_charged_for_what_its_own_operator_runs(cluster):
    wrapped = with_group(raycluster(), replicas=1, minReplicas=4)
    wrapper = wrapping(wrapped, "template.spec.workerGroupSpecs[0].template", 1)
    assert counts(cluster, wrapper) == {"demo-0": 4}


TRAINING = {
    "TFJob": "tfReplicaSpecs",
    "PyTorchJob": "pytorchReplicaSpecs",
    "XGBoostJob": "xgbReplicaSpecs",
    "PaddleJob": "paddleReplicaSpecs",
    "JAXJob": "jaxReplicaSpecs",
}
each_training_kind = pytest.mark.parametrize(("kind", "field"), TRAINING.items())
WRONG_ROLES = {"is not a role": {"Worker": 1, "Helper": 4}, "same role": {"Worker": 1, "worker": 4}}


@each_training_kind
def test_a_role_in_another_case_is_charged_and_injected(cluster, kind, field):
    job = kubeflow(kind, field, {"wORKER": 4})
    assert counts(cluster, job) == {"worker": 4}
    assert KINDS[kind].is_injected(cluster.get(job))
    assert list(cluster.get(job)["spec"][field]) == ["wORKER"]


@each_training_kind
@pytest.mark.parametrize(("words", "roles"), WRONG_ROLES.items())
def test_a_role_that_cannot_be_charged_is_refused_or_else_never_runs(
    cluster, kind, field, words, roles
):
    job = kubeflow(kind, field, roles)
    with pytest.raises(Refused, match=words):
        cluster.create(job)
    assert cluster.create(job, webhooks=False)["spec"]["runPolicy"]["suspend"]


def test_an_mpijobs_role_that_its_operator_would_ignore_is_refused(cluster):
    job = kubeflow("MPIJob", "mpiReplicaSpecs", {"Launcher": 1, "worker": 2}, "v2beta1")
    with pytest.raises(Refused, match=r"worker: is not a role .* use Launcher, Worker"):
        cluster.create(job)


def rule(action, **filters):
    return {"action": action} | filters


FOR_EVER = "RestartJobSetAndIgnoreMaxRestarts"
POLICIES = {
    "no restarts": ({"maxRestarts": 0}, 0, 0, True),
    "restarts left": ({"maxRestarts": 2}, 1, 0, False),
    "all used": ({"maxRestarts": 2}, 2, 0, True),
    "the last has only begun": ({"maxRestarts": 2}, 2, 1, False),
    "without a limit": ({"rules": [rule(FOR_EVER, onJobFailureReasons=["X"])]}, 0, 0, False),
    "every failure is final": ({"maxRestarts": 2, "rules": [rule("FailJobSet")]}, 0, 0, True),
    "only the failed Job": ({"maxRestarts": 2, "rules": [rule("RestartJob")]}, 0, 0, True),
    "some are final": (
        {"maxRestarts": 2, "rules": [rule("FailJobSet", targetReplicatedJobs=["a"])]},
        0,
        0,
        False,
    ),
}


@pytest.mark.parametrize(("policy", "used", "failed", "gives"), POLICIES.values(), ids=POLICIES)
def test_a_jobset_gives_quota_back_only_if_it_cannot_restart(cluster, policy, used, failed, gives):
    job = jobset()
    job["spec"]["failurePolicy"] = policy
    statuses = [{"name": "a", "failed": failed}, {"name": "b", "succeeded": 1}]
    status = {"replicatedJobsStatus": statuses, "restartsCountTowardsMax": used}
    job = cluster.patch(cluster.create(job), {"status": status})
    assert cluster.record(cluster.workload_of(job)).reclaimable == ({"b": 3} if gives else {})


STAGES = {
    "the first runs": ("Complete", {"ready": 1}, {}, True),
    "the first is not ready": ("Complete", {}, {}, False),
    "the second is due": ("Complete", {"succeeded": 1}, {"ready": 1}, False),
    "the second runs": ("Complete", {"succeeded": 1}, {"ready": 2}, True),
    "the second is due beside the first": ("Ready", {"ready": 1}, {}, False),
    "a Job has failed": ("Ready", {"ready": 1}, {"ready": 1, "failed": 1}, True),
}


@pytest.mark.parametrize(("needed", "first", "second", "ready"), STAGES.values(), ids=STAGES)
def test_a_jobset_waits_for_the_stages_whose_turn_has_come(cluster, needed, first, second, ready):
    job = jobset()
    job["spec"]["replicatedJobs"][1]["dependsOn"] = [{"name": "a", "status": needed}]
    statuses = [{"name": "a"} | first, {"name": "b"} | second]
    job = cluster.patch(cluster.create(job), {"status": {"replicatedJobsStatus": statuses}})
    assert cluster.record(cluster.workload_of(job)).is_true("PodsReady") is ready


def test_an_interactive_rayjob_that_awaits_its_submission_is_ready(cluster):
    job = cluster.create(rayjob(submissionMode="InteractiveMode"))
    cluster.patch(job, {"status": {"jobDeploymentStatus": "Waiting"}})
    assert cluster.record(cluster.workload_of(job)).is_true("PodsReady")
