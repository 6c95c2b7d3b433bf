"""What a start injects into a job stays while it runs, and a stop removes nothing else."""

import json

import pytest

from pykueue.api.objects import clone, merged
from pykueue.integrations.jobs.injection import ANNOTATION
from pykueue.integrations.registry import built_in_frameworks
from tests import builders
from tests.builders import PREFIX, QUEUE, template
from tests.engine.harness import Cluster, Refused
from tests.integrations.jobs import operators
from tests.integrations.jobs.operators import run, stop, suspended, template_of, with_pods
from tests.integrations.kinds.test_kinds import appwrapper, jobset, mpijob, raycluster, rayjob

MANIFESTS = [
    builders.job(),
    builders.pytorchjob(),
    mpijob(runLauncherAsWorker=True),
    jobset(),
    raycluster(),
    rayjob(),
    appwrapper(),
]
every_kind = pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda each: each["kind"])
each_kind = pytest.mark.parametrize("make", operators.KINDS.values(), ids=operators.KINDS)
OFF, ON = {"spec": {"active": False}}, {"spec": {"active": True}}
SPOT, MINE = {"key": "spot", "operator": "Exists"}, {"key": "mine", "operator": "Exists"}
MINIMUM = {PREFIX + "job-min-parallelism": "1"}
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
NO_RECORD = {"metadata": {"annotations": {ANNOTATION: None}}}
SERVERS_OWN = ("uid", "resourceVersion", "generation", "creationTimestamp")


def new_cluster(cpu=100, pool="spot"):
    cluster = Cluster(frameworks=tuple(built_in_frameworks()))
    cluster.create(builders.flavor(nodeLabels={"pool": pool}, tolerations=[SPOT]))
    cluster.queue(quotas={"default": {"cpu": cpu, "memory": "9Gi"}})
    return cluster


@pytest.fixture
def cluster():
    return new_cluster()


def suspension(manifest):
    field = {"suspend": True}
    return {"spec": {"runPolicy": field} if "kubeflow" in manifest["apiVersion"] else field}


def replace(cluster, manifest, webhooks=True):
    old = cluster.get(manifest)
    new = merged(clone(manifest), {"metadata": {f: old["metadata"][f] for f in SERVERS_OWN}})
    new = cluster._reviewed(new, old) if webhooks else new
    cluster.api.put(cluster.kind_of(old), new | {"status": old.get("status", {})}, cluster.now)
    cluster.settle()


def apply(cluster, manifest):
    noted = {"metadata": {"annotations": {LAST_APPLIED: json.dumps(manifest)}}}
    cluster.patch(manifest, merged(manifest, noted))


def apply_on_server(cluster, manifest):
    def fields(value):
        return {f"f:{k}": fields(v) for k, v in value.items()} if isinstance(value, dict) else {}

    owned = [{"manager": "kubectl", "operation": "Apply", "fieldsV1": fields(manifest)}]
    cluster.patch(manifest, merged(manifest, {"metadata": {"managedFields": owned}}))


each_way = pytest.mark.parametrize("send", [apply, apply_on_server, replace])


def without_operator(cluster):
    for _ in range(2):
        cluster.wait(10)


@every_kind
@each_way
@pytest.mark.parametrize("says_suspend", [False, True])
def test_an_unchanged_manifest_changes_nothing(cluster, manifest, send, says_suspend):
    manifest = merged(manifest, suspension(manifest)) if says_suspend else manifest
    started = cluster.create(manifest)
    send(cluster, manifest)
    assert cluster.get(started)["spec"] == started["spec"]
    assert "Stopped" not in cluster.event_reasons(started)


@every_kind
def test_a_job_that_was_replaced_past_the_webhook_is_started_afresh(cluster, manifest):
    manifest = merged(manifest, {"spec": {"runLauncherAsWorker": None}})
    started = cluster.create(manifest)
    replace(cluster, manifest, webhooks=False)
    without_operator(cluster)
    assert cluster.get(started)["spec"] == started["spec"]


@pytest.mark.parametrize("manifest", [raycluster(), appwrapper()], ids=lambda each: each["kind"])
@pytest.mark.parametrize("webhooks", [True, False])
@pytest.mark.parametrize("recorded", [True, False])
def test_a_list_that_an_update_replaces_gets_its_flavor_back(cluster, manifest, webhooks, recorded):
    started = cluster.create(manifest)
    if not recorded:
        cluster.patch(started, NO_RECORD, webhooks=False)
    cluster.patch(started, {"spec": manifest["spec"]}, webhooks=webhooks)
    without_operator(cluster)
    assert cluster.get(started)["spec"] == started["spec"]
    assert ("Stopped" in cluster.event_reasons(started)) is not webhooks


@each_way
def test_a_manifest_with_the_full_size_leaves_a_partly_admitted_job_as_it_is(send):
    cluster, manifest = new_cluster(cpu=2), builders.job(pods=5, annotations=MINIMUM)
    started = cluster.create(manifest)
    send(cluster, manifest)
    assert cluster.get(started)["spec"] == started["spec"]


def test_a_partly_admitted_job_cannot_be_patched_to_its_full_size():
    cluster = new_cluster(cpu=2)
    job = cluster.create(builders.job(pods=5, annotations=MINIMUM))
    with pytest.raises(Refused, match="cannot change"):
        cluster.patch(job, {"spec": {"parallelism": 5}})


def test_a_replaced_job_stays_in_its_default_queue(cluster):
    cluster.create(builders.local_queue("default", "main"))
    manifest = builders.pytorchjob(queue=None)
    started = cluster.create(manifest)
    replace(cluster, manifest)
    assert cluster.get(started)["metadata"]["labels"] == {QUEUE: "default"}


@each_kind
def test_a_manifest_that_changes_the_queue_may_suspend_the_job(cluster, make):
    job, moved = cluster.create(make()), make(queue="other")
    apply(cluster, merged(moved, suspension(moved)))
    without_operator(cluster)
    assert cluster.workload_of(job)["spec"]["queueName"] == "other"


@each_kind
def test_an_update_does_not_resume_a_waiting_job(cluster, make):
    job = cluster.create(make(queue="late"))
    assert suspended(cluster.patch(job, operators.unsuspended(job), settle=False))
    with pytest.raises(Refused, match="immutable"):
        unlabelled = {"metadata": {"labels": {QUEUE: None}}}
        cluster.patch(job, operators.unsuspended(job) | unlabelled)


def edit_template(cluster, job, change, **options):
    patch = with_pods(job)
    template_of(patch | {"kind": job["kind"]}).update(change)
    return cluster.patch(job, patch, **options)


EDITS = {
    "metadata": {"labels": {"budget": "b7"}, "annotations": {"net": "fast"}},
    "spec": {"nodeSelector": {"disk": "ssd"}, "schedulingGates": [{"name": "example.com/mine"}]},
}


@each_kind
@pytest.mark.parametrize("moment", ["waiting", "running"])
def test_a_stop_undoes_no_edit(cluster, make, moment):
    job = cluster.create(make(queue="late" if moment == "waiting" else "main"))
    edit_template(cluster, job, EDITS)
    cluster.create(builders.local_queue("late", "main"))
    run(cluster, job)
    cluster.patch(cluster.workload_of(job), OFF)
    assert template_of(stop(cluster, job)) == merged(template_of(make()), EDITS)


@each_kind
def test_what_the_user_wrote_stays_though_the_flavor_has_it_too(cluster, make):
    manifest = make(pod=template(nodeSelector={"pool": "spot"}, tolerations=[SPOT, MINE]))
    job = cluster.create(manifest)
    cluster.patch(cluster.workload_of(job), OFF)
    assert template_of(stop(cluster, job))["spec"] == template_of(manifest)["spec"]


def test_a_selector_that_is_changed_in_a_running_job_stops_it_and_is_kept(cluster):
    job = cluster.create(builders.pytorchjob())
    assert suspended(cluster.patch(job, with_pods(job, nodeSelector={"pool": "other"})))
    assert template_of(stop(cluster, job))["spec"]["nodeSelector"] == {"pool": "other"}
    assert cluster.condition(cluster.workload_of(job), "QuotaReserved") == ("False", "Pending")


def test_a_toleration_is_kept_though_the_flavor_was_edited(cluster):
    job = cluster.create(builders.pytorchjob())
    cluster.patch(builders.flavor(), {"spec": {"tolerations": None}})
    cluster.patch(job, with_pods(job, tolerations=[SPOT, MINE]))
    assert template_of(stop(cluster, job))["spec"]["tolerations"] == [MINE]


STRIPPED = {
    "the selector": {"spec": {"nodeSelector": None}},
    "the pod set's label": {"metadata": {"labels": {PREFIX + "podset": None}}},
    "the Workload's name": {"metadata": {"annotations": {PREFIX + "workload": None}}},
    "another Workload's name": {"metadata": {"annotations": {PREFIX + "workload": "other"}}},
}


@pytest.mark.parametrize("change", STRIPPED.values(), ids=STRIPPED)
@pytest.mark.parametrize("webhooks", [True, False])
def test_no_edit_takes_the_admission_out_of_a_running_job(cluster, change, webhooks):
    started = cluster.create(builders.pytorchjob())
    edit_template(cluster, started, change, webhooks=webhooks)
    assert cluster.get(started)["spec"] == started["spec"]
    assert ("Stopped" in cluster.event_reasons(started)) is not webhooks


@pytest.mark.parametrize("forged", [None, "{}", "not JSON", '{"podSets": 1}'])
@pytest.mark.parametrize("webhooks", [True, False])
def test_a_forged_record_does_not_free_a_job_from_its_flavor(cluster, forged, webhooks):
    started = cluster.create(builders.pytorchjob())
    change = {"metadata": {"annotations": {ANNOTATION: forged}}}
    cluster.patch(started, change | with_pods(started, nodeSelector=None), webhooks=webhooks)
    assert cluster.get(started)["spec"] == started["spec"]


def clear_admission(cluster, workload):
    cluster.patch(workload, {"status": {"admission": None, "conditions": None}})


def finish(cluster, workload):
    finished = {"type": "Finished", "status": "True", "reason": "ByHand"}
    cluster.patch(
        workload, {"status": {"conditions": [*workload["status"]["conditions"], finished]}}
    )


def delete(cluster, workload):
    cluster.delete(workload)


def remove_by_force(cluster, workload):
    cluster.patch(workload, {"metadata": {"finalizers": None}}, settle=False)
    cluster.delete(workload)


@pytest.mark.parametrize("end", [clear_admission, finish, delete, remove_by_force])
@pytest.mark.parametrize("answers", [True, False])
def test_a_job_gets_its_size_back_and_loses_its_flavor_however_its_admission_ends(end, answers):
    cluster, manifest = new_cluster(cpu=2), builders.job(pods=3, annotations=MINIMUM)
    job = cluster.create(manifest)
    pod = run(cluster, job)
    cluster.patch(builders.local_queue(), {"spec": {"stopPolicy": "Hold"}})
    end(cluster, cluster.workload_of(job))
    cluster.delete(pod)
    stop(cluster, job) if answers else without_operator(cluster)
    job = cluster.get(job)
    assert (job["spec"]["parallelism"], job["spec"]["template"]["spec"]) == (3, template()["spec"])
    assert cluster.record(cluster.workload_of(job)).pod_sets[0].count == 3


def test_a_job_whose_admission_is_cleared_is_not_admitted_again_until_it_is_restored(cluster):
    job = cluster.create(builders.job())
    run(cluster, job)
    clear_admission(cluster, cluster.workload_of(job))
    assert not cluster.record(cluster.workload_of(job)).has_quota_reservation
    assert not suspended(stop(cluster, job))


def backed_up(obj):
    return clone(merged(obj, {"status": None, "metadata": dict.fromkeys(SERVERS_OWN)}))


@every_kind
@pytest.mark.parametrize("webhooks", [True, False])
def test_a_running_job_that_is_restored_from_a_backup_loses_its_old_flavor(manifest, webhooks):
    saved, cluster = backed_up(new_cluster().create(manifest)), new_cluster(pool="fixed")
    cluster.create(saved, webhooks=webhooks)
    without_operator(cluster)
    spec = str(cluster.get(saved)["spec"])
    assert "'pool': 'fixed'" in spec and "'pool': 'spot'" not in spec
    assert len(cluster.workloads()) == 1


@every_kind
def test_a_deactivated_job_of_any_kind_stays_stopped_after_a_restore(cluster, manifest):
    job = cluster.create(manifest)
    cluster.patch(cluster.workload_of(job), OFF)
    after = new_cluster()
    job = after.create(merged(backed_up(cluster.get(job)), {"metadata": {"uid": "restored"}}))
    assert not after.record(after.workload_of(job)).active and "pool" not in str(job["spec"])


def test_a_partly_admitted_job_that_is_restored_from_a_backup_asks_for_all_its_pods(cluster):
    shrunk = new_cluster(cpu=2).create(builders.job(pods=3, annotations=MINIMUM))
    assert cluster.create(backed_up(shrunk))["spec"]["parallelism"] == 3


@pytest.mark.parametrize("end", [clear_admission, delete])
def test_a_job_that_was_started_without_a_record_is_restored_from_its_workload(end):
    cluster = new_cluster(cpu=2)
    job = cluster.create(builders.job(pods=3, annotations=MINIMUM))
    cluster.patch(job, NO_RECORD, webhooks=False)
    edit_template(cluster, job, {"metadata": EDITS["metadata"]}, webhooks=False)
    run(cluster, job)
    assert not suspended(cluster.get(job))
    cluster.patch(builders.local_queue(), {"spec": {"stopPolicy": "Hold"}})
    end(cluster, cluster.workload_of(job))
    spec = stop(cluster, job)["spec"]
    assert spec["parallelism"] == 3
    assert spec["template"] == template() | {"metadata": EDITS["metadata"]}


@each_kind
def test_a_record_that_kueue_has_left_behind_neither_stops_a_job_nor_hides_its_flavor(make):
    earlier, cluster = new_cluster(pool="earlier"), new_cluster()
    stale = earlier.create(make())["metadata"]["annotations"]
    cluster.wait(60)
    job = cluster.patch(cluster.create(make()), {"metadata": {"annotations": stale}}, False)
    assert "Stopped" not in cluster.event_reasons(job)
    cluster.patch(cluster.workload_of(job), OFF)
    assert template_of(stop(cluster, job))["spec"] == template()["spec"]


@each_kind
def test_a_running_job_that_is_suspended_and_taken_out_of_its_queue_is_not_resumed(cluster, make):
    job = cluster.create(make())
    cluster.patch(job, suspension(job) | {"metadata": {"labels": {QUEUE: None}}})
    assert suspended(stop(cluster, job)) and not cluster.workloads()


def test_a_running_rayjob_that_turns_to_an_existing_cluster_gives_its_quota_back(cluster):
    job = cluster.create(rayjob())
    change = {"rayClusterSpec": None, "clusterSelector": {"ray.io/cluster": "other"}}
    assert cluster.patch(job, {"spec": change})["spec"]["suspend"]
    without_operator(cluster)
    assert not cluster.workloads()


@every_kind
def test_a_copy_of_a_running_job_that_is_not_queued_bears_nothing_of_the_admission(
    cluster, manifest
):
    unqueued = {"metadata": {"name": "copy", "labels": None}}
    copy = str(cluster.create(merged(backed_up(cluster.create(manifest)), unqueued)))
    assert not any(word in copy for word in ("spot", PREFIX + "workload", PREFIX + "podset"))


def test_a_running_job_that_has_lost_all_our_labels_but_kept_its_flavor_is_stopped(cluster):
    job = cluster.create(builders.pytorchjob(pod=template(tolerations=[SPOT])))
    run(cluster, job)
    cluster.patch(job, NO_RECORD, webhooks=False, settle=False)
    assert suspended(edit_template(cluster, job, {"metadata": None}, webhooks=False))


def test_a_job_without_a_record_is_restored_from_the_prebuilt_workload_of_its_backup():
    before, cluster = new_cluster(), new_cluster(pool="fixed")
    manifest = builders.job(labels={PREFIX + "prebuilt-workload-name": "made"})
    saved = merged(backed_up(before.create(builders.workload("made"), manifest)), NO_RECORD)
    job = cluster.create(builders.workload("made"), saved)
    without_operator(cluster)
    assert template_of(cluster.get(job))["spec"]["nodeSelector"] == {"pool": "fixed"}
