"""Starting and stopping a TrainJob, its JobSet and that one's Jobs."""

import pytest

from pykueue.api.objects import clone
from tests.builders import PREFIX, template
from tests.integrations.jobs.operators import acknowledge_stop, run, show
from tests.integrations.kinds.trainjob.operators import (
    MANAGER,
    OFF,
    ON,
    SPOT,
    nodes,
    patch,
    pod_of,
    runtime,
    stage,
    train_job,
)

OWN = patch({"spec": {"tolerations": [{"key": "mine"}]}})
DATA = stage("dataset-initializer", "dataset-initializer", cpu=1)
AFTER_DATA = stage(dependsOn=[{"name": "dataset-initializer", "status": "Complete"}])


def running(cluster, **spec):
    job = cluster.create(runtime(), train_job(**spec))
    cluster.apply_jobset(job)
    return cluster.report(job), cluster.workload_of(job)


def nodes_of(cluster, job):
    return pod_of(cluster.jobset(job)["spec"]["replicatedJobs"][0])


def test_a_start_comes_after_every_other_patch_and_keeps_their_tolerations(cluster):
    blockers = cluster.fill()
    job = cluster.create(runtime(), train_job())
    cluster.patch(job, {"spec": {"runtimePatches": [*job["spec"]["runtimePatches"], OWN]}})
    cluster.delete(blockers[0])
    first, last = cluster.get(job)["spec"]["runtimePatches"]
    assert first == OWN and last["manager"] == MANAGER
    spec = {"nodeSelector": {"pool": "spot"}, "tolerations": [{"key": "mine"}, SPOT]}
    assert cluster.injected(job)["node"]["spec"] == spec


def test_a_stop_leaves_the_entry_that_kueue_needs_once_no_job_is_active(cluster):
    job, workload = running(cluster)
    cluster.patch(workload, OFF)
    cluster.patch(job, {"status": {"jobsStatus": [{"name": "node", "active": 0}]}})
    assert cluster.injected(job), "the JobSet still has an active Job"
    cluster.report(job, "Suspended")
    empty = {"manager": MANAGER, "trainingRuntimeSpec": {"template": {"spec": {}}}}
    assert cluster.get(job)["spec"]["runtimePatches"] == [empty]
    assert not cluster.record(workload).has_quota_reservation


def test_the_report_of_an_earlier_suspension_releases_no_quota(cluster):
    blockers = cluster.fill()
    job = cluster.create(runtime(), train_job())
    workload = cluster.workload_of(job)
    cluster.report(job, "Suspended")
    cluster.delete(blockers[0])
    cluster.patch(workload, OFF, settle=False)
    cluster.settle(patience=0)
    assert cluster.record(workload).has_quota_reservation


@pytest.mark.parametrize("entries", [None, [OWN]])
def test_an_update_that_drops_the_admission_leaves_the_patches_as_they_were(cluster, entries):
    job, _ = running(cluster, runtimePatches=entries)
    dropped = {"spec": {"runtimePatches": entries}, "metadata": {"annotations": None}}
    assert cluster.patch(job, dropped)["spec"] == job["spec"]
    assert "Stopped" not in cluster.event_reasons(job)


def test_a_user_cannot_write_the_admission(cluster):
    job, _ = running(cluster)
    forged = patch({"spec": {"nodeSelector": {"pool": "best"}}}, manager=MANAGER)
    assert cluster.patch(job, {"spec": {"runtimePatches": [forged]}})["spec"] == job["spec"]
    cluster.fill()
    assert not cluster.injected(
        cluster.create(train_job("copy", runtimePatches=[forged], trainer={"numNodes": 50}))
    )


def test_a_later_patch_that_overrules_the_flavor_stops_the_job(cluster):
    job, _ = running(cluster)
    entries = [*job["spec"]["runtimePatches"], patch({"spec": {"nodeSelector": {"pool": "best"}}})]
    cluster.patch(job, {"spec": {"runtimePatches": entries}}, webhooks=False)
    assert not cluster.runs(job)


def test_a_job_that_kueue_started_runs_on_and_is_restored(cluster):
    """Kueue records nothing, and its patch has dropped the runtime's tolerations."""
    job = cluster.create(runtime(stage(pod=template(2, tolerations=[{"key": "gpu"}]))), train_job())
    pod = cluster.injected(job)["node"]
    entries = [patch(pod | {"spec": pod["spec"] | {"tolerations": [SPOT]}}, manager=MANAGER)]
    by_kueue = {"metadata": {"annotations": None}, "spec": {"runtimePatches": entries}}
    cluster.patch(job, by_kueue, webhooks=False)
    cluster.report(job)
    assert (
        cluster.patch(job, {"spec": {"runtimePatches": None}})["spec"]["runtimePatches"] == entries
    )
    assert "Stopped" not in cluster.event_reasons(job)
    cluster.patch(cluster.workload_of(job), OFF)
    cluster.report(job, "Suspended")
    assert not cluster.injected(job)


def test_a_job_that_kueue_undercharged_is_not_stopped_for_that(cluster):
    job = cluster.create(runtime(), train_job())
    cluster.patch(job, {"metadata": {"annotations": None}}, webhooks=False)
    cluster.apply_jobset(job, nodes(2, cpu=3))
    cluster.report(job)
    assert cluster.runs(job) and "Stopped" not in cluster.event_reasons(job)


def test_quota_is_kept_for_the_pods_and_no_longer_while_trainer_is_down(cluster):
    job, workload = running(cluster)
    child = cluster.make_job(job)
    pod = run(cluster, child)
    cluster.patch(workload, OFF)
    assert cluster.jobset(job)["spec"]["suspend"] and cluster.get(child)["spec"]["suspend"]
    cluster.wait(30)
    assert cluster.record(workload).has_quota_reservation
    cluster.delete(pod)
    cluster.wait(11)
    assert not cluster.record(workload).has_quota_reservation


def test_a_job_starts_on_another_flavor_once_the_jobs_of_its_jobset_have_lost_the_old(cluster):
    job, workload = running(cluster)
    child = show(cluster, cluster.make_job(job), None, startTime="2027-01-01T00:00:00Z")
    cluster.patch(workload, OFF)
    cluster.report(job, "Suspended")
    cluster.apply_jobset(job)
    cluster.close_spot()
    cluster.patch(workload, ON)
    assert cluster.record(workload).is_admitted and not cluster.runs(job)
    assert "nodeSelector" not in acknowledge_stop(cluster, child)["spec"]["template"]["spec"]
    assert cluster.runs(job)


@pytest.mark.parametrize("is_applied_again", [True, False])
def test_a_jobset_that_we_suspended_is_resumed_only_with_the_admission(cluster, is_applied_again):
    """Trainer never writes to a JobSet that runs, so it would not add the flavor afterwards."""
    job, workload = running(cluster)
    cluster.patch(workload, OFF)
    cluster.report(job, "Suspended")
    if is_applied_again:
        cluster.apply_jobset(job)
    cluster.close_spot()
    cluster.patch(workload, ON)
    pod = nodes_of(cluster, job)
    assert not cluster.jobset(job)["spec"]["suspend"]
    assert pod["spec"]["nodeSelector"] == {"zone": "b"}
    assert pod["metadata"]["annotations"][PREFIX + "workload"] == workload["metadata"]["name"]


def test_a_job_that_has_failed_keeps_its_quota_while_one_of_its_jobs_may_make_pods(cluster):
    job, workload = running(cluster)
    child = cluster.make_job(job)
    cluster.report(job, "Failed")
    assert not cluster.record(workload).is_finished
    cluster.delete(child)
    assert cluster.condition(workload, "Finished") == ("True", "Failed")


def test_a_stage_need_not_be_ready_before_its_turn(cluster):
    job = cluster.create(runtime(clone(DATA), clone(AFTER_DATA)), train_job())
    workload = cluster.workload_of(job)
    for data, node, is_ready in [
        ("active", "", "False"),
        ("active ready", "", "True"),
        ("succeeded", "active", "False"),
        ("succeeded", "active ready", "True"),
    ]:
        cluster.report(job, dataset_initializer=data, node=node)
        assert cluster.condition(workload, "PodsReady")[0] == is_ready, (data, node)


def test_the_jobs_themselves_can_show_that_it_is_ready(cluster):
    job, workload = running(cluster)
    child = cluster.make_job(job)
    cluster.report(job, node="active")
    assert cluster.condition(workload, "PodsReady")[0] == "False"
    show(cluster, child, None, ready=2)
    assert cluster.condition(workload, "PodsReady")[0] == "True"


@pytest.mark.parametrize(("restarts", "given_back"), [(0, 1), (2, 0)])
def test_an_initializer_gives_back_its_quota_unless_it_may_run_again(cluster, restarts, given_back):
    policy = {"maxRestarts": restarts}
    job = cluster.create(runtime(clone(DATA), stage(), failurePolicy=policy), train_job())
    cluster.report(job, dataset_initializer="succeeded", node="active")
    reclaimable = cluster.record(cluster.workload_of(job)).reclaimable
    assert reclaimable.get("dataset-initializer", 0) == given_back


def test_the_pods_are_read_by_the_name_of_their_jobset_before_a_release(cluster):
    job, _ = running(cluster)
    cluster.report(job, "Complete")
    selectors = {each.selector for each in cluster.requests if each.kind.name == "Pod"}
    assert selectors == {"jobset.sigs.k8s.io/jobset-name=demo"}
