"""Feature gates that are on by default, and that an admin has turned off."""

import pytest

from e2e.support.basics import usage, waits
from e2e.support.waiting import eventually
from e2e.support.world import PREFIX

pytestmark = pytest.mark.config(
    gates="ReclaimablePods=false,WorkloadIdentifierAnnotations=false,AdmissionGatedBy=false"
)


def test_reclaimable_pods_free_no_quota_whoever_reports_them(world):
    queue = world.queue(cpu=4)
    wide = world.admitted(world.workload("wide", count=4))
    behind = waits(world, world.workload("behind", count=2), seconds=0)
    reclaimable = {"reclaimablePods": [{"name": "main", "count": 2}]}
    world.kube.patch(wide, {"status": reclaimable}, "status")
    world.stays_pending(behind)
    assert usage(world, queue) == {"cpu": 4}


def test_annotations_tie_a_job_to_no_prebuilt_workload_and_no_admission_gate(world):
    world.queue()
    ignored = {
        PREFIX + "prebuilt-workload-name": "left-over",
        PREFIX + "admission-gated-by": "example.com/preparer",
    }
    job = world.job(annotations=ignored)
    eventually(lambda: world.workloads(job))
    world.runs(1)
    assert ignored.items() <= world.kube.get(job)["metadata"]["annotations"].items()


def test_the_pods_of_a_statefulset_name_their_workload_in_a_label(world):
    world.queue()
    workload = world.workload_of(world.statefulset(replicas=2))
    world.runs(2, f"{PREFIX}pod-group-name={workload['metadata']['name']}")
