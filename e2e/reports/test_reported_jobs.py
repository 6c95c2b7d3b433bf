"""A Job runs where its user asked, keeps what they wrote, and is left alone while it is well."""

import pytest

from e2e.support.basics import reaches, uids, waits
from e2e.support.topology import RACK, REQUIRED, Site, pod_set
from e2e.support.waiting import consistently, eventually
from e2e.support.world import PREFIX, template

pytestmark = pytest.mark.beyond
GATED_BY = PREFIX + "admission-gated-by"
quick_recovery = pytest.mark.config(waitForPodsReady={"timeout": "60s", "recoveryTimeout": "4s"})


def runs_undisturbed(world, workload, pods):
    consistently(
        lambda: not world.has(workload, "Evicted") and uids(world.running()) == uids(pods), 8
    )


@quick_recovery
def test_an_index_that_has_failed_for_good_does_not_get_the_others_evicted(world):
    world.queue()
    job = world.job(pods=3, completionMode="Indexed", backoffLimitPerIndex=0)
    workload = reaches(world, world.workload_of(job), "PodsReady", True)
    failing, *others = world.runs(3)
    world.end_pod(failing, exit_code=1)
    eventually(lambda: world.status(job).get("failedIndexes"))
    runs_undisturbed(world, workload, others)


@quick_recovery
def test_a_work_queue_that_winds_down_is_not_evicted_for_a_pod_that_fails(world):
    world.queue()
    job = world.job(pods=3, completions=None)
    workload = reaches(world, world.workload_of(job), "PodsReady", True)
    succeeding, failing, last = world.runs(3)
    world.end_pod(succeeding)
    eventually(lambda: world.status(job).get("succeeded"))
    world.end_pod(failing, exit_code=1)
    eventually(lambda: world.status(job).get("failed"))
    runs_undisturbed(world, workload, [last])


def test_a_job_that_requires_one_rack_does_not_run_on_a_prebuilt_workload_that_spans_two(world):
    site = Site(world, {"b1/r1/a": 1, "b1/r2/b": 1})
    plain = world.build("Job", "probe", template=template(restartPolicy="Never"))
    pod = {"spec": world.kube.create(plain, dryRun="All")["spec"]["template"]["spec"]}
    prebuilt = site.submit("prebuilt", pod_set(2, pod=pod))
    assert site.assigned(prebuilt) == {"a": 1, "b": 1}
    labels = {PREFIX + "prebuilt-workload-name": "prebuilt"}
    world.job(pods=2, pod=template(annotations={REQUIRED: RACK}), labels=labels)
    reaches(world, prebuilt, "Finished", True, "OutOfSync")
    assert not world.pods()


def test_labels_and_annotations_given_to_a_waiting_jobs_pods_outlast_an_eviction(world):
    """Another controller prepares the Job while it is gated, and then lets it be queued."""
    world.queue()
    job = world.job(annotations={GATED_BY: "example.com/preparer"})
    workload = waits(world, world.workload_of(job), "AdmissionGated")
    metadata = {"labels": {"example.com/budget": "b7"}, "annotations": {"example.com/net": "fast"}}
    world.kube.patch(job, {"spec": {"template": {"metadata": metadata}}})
    world.kube.patch(job, {"metadata": {"annotations": {GATED_BY: None}}})
    world.runs(1)
    world.set_active(workload, False)
    reaches(world, workload, "QuotaReserved", False)
    world.set_active(workload, True)
    (pod,) = world.runs(1)
    assert all(metadata[field].items() <= pod["metadata"][field].items() for field in metadata)
