"""TrainJobs and their runtimes in plans, snapshots and answers."""

import json

import pytest

from pykueue.api.kinds import WORKLOAD
from pykueue.core.view import Unwatched
from pykueue.explain import answer_why
from pykueue.integrations.kinds.trainjob.adapter import TRAIN_JOB
from pykueue.integrations.kinds.trainjob.runtimes import CLUSTER_TRAINING_RUNTIME
from pykueue.planning.cluster_copy import ClusterCopy
from pykueue.planning.cluster_files import PlanningError
from tests import builders as b
from tests.engine.harness import START
from tests.integrations.kinds.trainjob.operators import (
    QUOTA,
    TrainerCluster,
    patch,
    runtime,
    stage,
    train_job,
)
from tests.planning.helpers import dump, plan, snapshot, state_of, summary

SECRET = "hunter2"
QUEUES = [b.flavor(), b.cluster_queue(cpu=8), b.local_queue()]


def busy_cluster():
    """Return a cluster in which `demo` runs and `wide` waits, full of private text."""
    cluster, env = TrainerCluster(), [{"name": "TOKEN", "value": SECRET}]
    pod = b.template(2, annotations={"note": SECRET})
    pod["spec"]["containers"][0] |= {"env": env, "command": [SECRET]}
    own = {"metadata": {"annotations": {"note": SECRET}}}
    own["spec"] = {"containers": [{"name": "node", "env": env}], "serviceAccountName": SECRET}
    job = train_job(
        trainer={"image": "mine:1", "args": [SECRET], "env": env},
        initializer={"model": {"storageUri": f"s3://{SECRET}", "secretRef": {"name": SECRET}}},
        runtimePatches=[patch(own)],
    )
    job = cluster.create(runtime(stage(pod=pod)), job)
    cluster.apply_jobset(job)
    cluster.report(job)
    cluster.patch(job, {"status": {"trainerStatus": {"metrics": [{"name": SECRET}]}}})
    cluster.create(train_job("wide", trainer={"numNodes": 12}))
    return cluster


def why(cluster, name, kind=TRAIN_JOB):
    answer = answer_why(cluster.engine.explain_sources, kind, ("team", name), START, lambda _: True)
    return answer.verdict, answer.headline


def test_a_snapshot_keeps_no_private_text_and_gives_the_same_answers():
    cluster = busy_cluster()
    saved = snapshot(cluster)
    assert SECRET in json.dumps(dump(cluster)) and SECRET not in json.dumps(saved)
    copy = ClusterCopy(state_of(*saved), START)
    for name in ("demo", "wide"):
        assert why(copy, name) == why(cluster, name)
    assert not {each["reason"] for each in copy.api.events} & {"Stopped", "UpdatedWorkload"}


@pytest.mark.parametrize("has_runtimes", [True, False])
def test_more_quota_starts_a_waiting_job_even_in_a_dump_without_runtimes(has_runtimes):
    objects = [o for o in dump(busy_cluster()) if has_runtimes or "Runtime" not in o["kind"]]
    larger = b.cluster_queue(quotas={"spot": QUOTA | {"cpu": 99}, "fixed": QUOTA})
    assert list(summary(plan(objects, larger)).values()) == [["trainjob/wide"]]


def test_an_edit_of_a_runtime_starts_a_waiting_job_and_stops_no_running_one():
    found = plan(snapshot(busy_cluster()), runtime(stage(cpu=1)))
    assert list(summary(found).values()) == [["trainjob/wide"]]


def test_a_job_with_a_jobset_can_be_seen_to_move_to_another_flavor():
    copy = ClusterCopy(state_of(*snapshot(busy_cluster())), START)
    for policy in ("HoldAndDrain", "None"):
        queue = b.cluster_queue(quotas={"fixed": QUOTA}, stopPolicy=policy)
        copy.apply(state_of(queue).items)
    (admitted,) = (each for each in copy.engine.store.all(WORKLOAD) if each.may_run_pods)
    assert list(admitted.admission.flavors) == ["fixed"]


def test_a_file_brings_its_runtime_before_its_job_as_for_kubectl():
    assert list(summary(plan(QUEUES, runtime(), train_job())).values()) == [["trainjob/demo"]]
    with pytest.raises(PlanningError, match="ClusterTrainingRuntime 'torch' does not exist"):
        plan(QUEUES, train_job(), runtime())


def test_why_names_a_runtime_that_is_gone():
    cluster = busy_cluster()
    cluster.delete(runtime())
    cluster.create(train_job("late", suspend=True), webhooks=False)
    workload = cluster.workload_of(cluster.get(train_job("wide")))["metadata"]["name"]
    for verdict, headline in (
        why(cluster, "wide"),
        why(cluster, "late"),
        why(cluster, workload, WORKLOAD),
    ):
        assert verdict == "NEVER"
        assert headline.startswith("its ClusterTrainingRuntime 'torch' does not exist")
    assert why(cluster, "demo")[0] == "RUNNING"
    cluster.engine.set_unwatched(CLUSTER_TRAINING_RUNTIME, Unwatched.NO_RIGHT)
    verdict, headline = why(cluster, "late")
    assert verdict == "WAITING" and "could not be listed" in headline
